"""`deploy`, `rollback` and `history`."""

import json
import os
import pwd
import subprocess

import pytest

from support.basics import free_port, wait_for
from support.client import Load, request
from support.releases import QUICK, Site
from support.services import all_ready, as_nobody, idle, kill, shell
from support.status_port import bearer


@pytest.fixture
def site(cluster):
    return Site(cluster)


@pytest.mark.parametrize("way", ["auto", "proxy"])
def test_a_deploy_and_a_rollback_move_everything_and_lose_nothing(cluster, site, way):
    site.start(site.stack(**{"pass": way}))
    (site.release(2) / "REVISION").write_text("1a2b3c4d5e\n")
    with Load(site.port) as fresh, Load(site.port, keep_alive=True) as kept:
        said = site.deploy(2).stdout
        assert "deployed releases/2, commit 1a2b3c4 to migrate, web, queue, report" in said
        assert "web: 0 of " in said and site.releases() == {"2"}
        assert "releases/2 (1a2b3c4)" in cluster.run("status").stdout
        cluster.run("start", "report")
        assert "back to releases/1" in cluster.run("rollback").stdout
    assert fresh.lost == kept.lost == [] and site.releases() == {"1"}
    assert site.runs() == ["migrate 1", "migrate 2", "report 2"]
    assert os.readlink(site.link) == "releases/1"
    assert site.outcomes() == [("deploy", "2", "passed"), ("rollback", "1", "passed")]
    assert {entry["user"] for entry in site.history("web")} == {pwd.getpwuid(os.geteuid()).pw_name}
    assert "no earlier release" in cluster.run("rollback", check=1).output


@pytest.mark.parametrize("mode, reason", [
    ("bad-migration", "migrate: failed"), ("crash", "this release cannot start"), ("dies", "exited with code 7")])
def test_a_bad_release_leaves_everything_on_the_old_one(cluster, site, mode, reason):
    site.start(site.stack(probation="60s"))
    said = site.deploy(2, mode, check=1).output
    assert reason in said and "leads to releases/1 again" in said
    assert site.releases() == {"1"} and site.outcomes() == [("deploy", "2", "refused")]
    cluster.run("start", "report")
    assert site.runs()[-1] == "report 1"


def test_a_dry_run_shows_the_plan_and_changes_nothing(cluster, site):
    site.start()
    plan = site.deploy(2, "good", "--dry-run").stdout.splitlines()
    assert plan[1:5] == ["migrate: run", "web: replace 2 workers, then watch for 300ms",
                         "queue: replace 1 worker, then watch for 300ms", "report: move, without running it"]
    assert site.releases() == {"1"} and site.history() == []
    outcome = json.loads(site.deploy(2, "good", "--json").stdout)
    assert outcome["status"] == 0 and outcome["release"]["dir"] == str(site.dir / "releases/2")
    assert "too little traffic to judge by" in outcome["message"]


def test_the_first_deploy_makes_the_link_as_an_ordinary_user(cluster, site):
    as_nobody(cluster)
    cluster.start({"web": site.web()})
    site.deploy(1, "crash", check=1)
    assert not site.link.is_symlink()
    site.deploy(1)
    assert site.releases() == {"1"}


def test_what_is_no_release_is_refused_with_the_link_untouched(cluster, site):
    (site.dir / "other").symlink_to(".")
    (site.release(1) / "site").mkdir()
    (site.dir / "second").symlink_to("releases/1")
    site.start({"web": site.web(), "deep": idle(dir="current/site"), "apart": idle(dir="second", **QUICK),
                "home": idle(dir="other")})
    link = ["--link", site.link]
    for arguments, cause in [(["releases/1"], "name one with --link"), (["releases/9", *link], "No such file"),
                             (["kume.yaml", *link], "Not a directory"), (["releases", *link], "overlaps"),
                             ([site.release(2), *link], "deep: cannot enter"),
                             (["releases/2", "--link", site.dir / "other"], "no service's release symlink"),
                             (["releases/2", "--keep", "1", *link], "from 2 to")]:
        assert cause in cluster.run("deploy", site.dir / arguments[0], *arguments[1:], check=2).output
    assert site.history() == []
    site.deploy(2, "good", "--link", f"{site.dir}/second/")
    assert [os.readlink(site.dir / name) for name in ("current", "second")] == ["releases/1", "releases/2"]


def test_a_rollback_interrupts_a_deploy_and_then_goes_on_back(cluster, site):
    site.start(site.stack(probation="1s"))
    site.deploy(2)
    cluster.write(site.stack(probation="10m"))
    cluster.run("reload")
    with Load(site.port) as load:
        deploy = site.background("deploy", site.release(3))
        wait_for(lambda: request(site.port).body == b"3")
        cluster.run("rollback", "web")
        assert "interrupted by a `rollback`" in deploy.communicate()[0] and deploy.returncode == 1
        assert site.releases() == {"2"}
    assert load.lost == []
    cluster.run("shutdown")
    assert site.outcomes()[-2:] == [("deploy", "3", "rolled_back"), ("rollback", "2", "passed")]
    cluster.start()
    cluster.run("rollback")
    assert site.releases() == {"1"}


def test_without_a_link_a_rollback_restores_the_env_file(cluster):
    (cluster.dir / ".env").write_text("WORD=old\n")
    cluster.start({"app": shell("echo $WORD > word; exec sleep 600", env_file=".env", min_uptime="20ms")})
    cluster.run("restart", "app")
    assert "no earlier release" in cluster.run("rollback", "app", check=1).output
    for word, command in [("new", "restart"), ("old", "rollback")]:
        (cluster.dir / ".env").write_text("WORD=new\n")
        cluster.run(command, "app")
        wait_for(lambda: (cluster.dir / "word").read_text() == word + "\n")


def test_a_path_through_the_link_stays_with_its_generation(cluster, site):
    site.start({"web": site.web(command=["/usr/bin/python3", "-S", f"{site.link}/app.py"], workers=1)})
    site.release(2, "crash")
    site.point(2)
    before = cluster.pids("web")
    kill(before[0])
    all_ready(cluster, "web", 1, before)
    assert request(site.port).body == b"1"


def test_restart_all_moves_scheduled_jobs_without_running_them(cluster, site):
    site.start().release(2)
    site.point(2)
    cluster.run("restart", "--all")
    assert site.releases() == {"2"} and site.runs() == ["migrate 1", "migrate 2"]


def test_only_releases_that_kume_deployed_and_nothing_needs_are_deleted(cluster, site):
    site.start({"app": idle(dir="current", probation=0)})
    for name in "2", "3", "4", "4a", "4b", "4c", "5":
        site.deploy(name)
    cluster.write({"app": idle(dir="current", probation=0), "old": idle(dir="releases/4c", autostart=False),
                   "check": shell("test -e mode", dir="current", type="oneshot")})
    cluster.run("reload")
    (site.dir / "releases/uploads").mkdir()
    cluster.run("deploy", site.dir / "releases/uploads", check=1)
    (site.dir / "releases/5/app.py").unlink()
    (site.dir / "releases/5/mode").unlink()
    (site.dir / "releases/5").rmdir()
    site.release(5)  # another directory, by the same name
    site.deploy(6)
    (site.release(7) / "deep").mkdir()
    for name, target in ("7/deep/modules", "../../4a/modules"), ("4a/modules", "../4b/modules"), ("4b/modules", "../4"):
        (site.dir / "releases" / name).symlink_to(target)
    user = subprocess.Popen(["sleep", "600"], cwd=site.dir / "releases/3")
    try:
        assert "deleted releases/2\n" in site.deploy(7, "good", "--keep", 2).stdout
    finally:
        user.kill()
        user.wait()
    assert sorted(os.listdir(site.dir / "releases")) == "1 3 4 4a 4b 4c 5 6 7 uploads".split()


def slow_queue(site, **settings):
    """Once asked to stop, it goes on for as long as the file `busy` is there."""
    return shell(f"trap 'while test -e {site.dir}/busy; do sleep 0.02; done; exit' TERM; sleep 600 & wait",
                 min_uptime="300ms", stop_scope="main", stop_timeout="5m", probation=0, **settings)


@pytest.mark.parametrize("then", ["stop", "shutdown", "deploy"])
def test_a_rollback_that_waits_for_a_drain_is_not_undone_and_holds_nothing_up(cluster, site, then):
    site.start({"queue": slow_queue(site, dir="current"), "web": site.web()}).deploy(2)
    (site.dir / "busy").touch()
    rollback = site.background("rollback")
    wait_for(lambda: cluster.pids("queue", "stopping") and request(site.port).body == b"1")
    command = site.background(then, *{"stop": ["queue"], "shutdown": [], "deploy": [site.release(3)]}[then])
    if then == "deploy":
        wait_for(lambda: request(site.port).body == b"3")
    else:
        wait_for(lambda: cluster.service("queue")["state"] == "stopping")
    (site.dir / "busy").unlink()
    assert command.wait(60) == 0 and rollback.wait(60) == (then == "shutdown")
    if then == "shutdown":
        cluster.start()
    assert site.link.resolve().name == request(site.port).body.decode() == ("3" if then == "deploy" else "1")


def test_nothing_is_deployed_to_services_that_are_all_stopped(cluster, site):
    site.start({"web": site.web()}).cluster.run("stop", "web")
    assert "nothing would try the release" in site.deploy(2, check=1).output
    assert os.readlink(site.link) == "releases/1"


def test_a_restart_waits_behind_no_other_drain(cluster, site):
    site.start({"queue": slow_queue(site), "web": site.web()})
    (site.dir / "busy").touch()
    first = site.background("restart", "--all")
    wait_for(lambda: cluster.pids("queue", "stopping"))
    cluster.run("restart", "web")
    site.deploy(2)
    assert first.poll() is None
    (site.dir / "busy").unlink()
    assert first.wait(60) == 0 and request(site.port).body == b"2"


def test_one_worker_can_be_restarted_and_stopped(cluster, site):
    before = site.start({"web": site.web(workers=3)}).cluster.pids("web")
    with Load(site.port) as load:
        cluster.run("restart", "web", "--worker", 1)
        cluster.run("stop", "web", "--worker", 2)
    after = cluster.pids("web")
    assert load.lost == [] and len(after) == 2 and after[0] == before[0] and after[1] not in before
    assert "1 worker stopped by command" in cluster.run("status").stdout
    assert "no such worker" in cluster.run("stop", "web", "--worker", 3, check=1).output
    cluster.run("start", "web")
    assert len(cluster.pids("web")) == 3


def test_events_name_a_release_only_with_the_token_even_after_an_upgrade(cluster, site):
    port = free_port()
    site.start({"web": site.web()}, status={"listen": port})
    site.deploy("hunter2")
    cluster.run("rollback")
    before = request(port, "/api/events?lines=all").body
    cluster.run("upgrade")
    after = wait_for(lambda: b"rollback has ended" in (body := request(port, "/api/events?lines=all").body) and body)
    assert b"rolling out generation 2" in before and after.startswith(before) and b"hunter2" not in after
    for text in (request(port, "/api/events", headers=bearer(cluster)).body.decode(),
                 cluster.run("events", "--json", "-n", 100).stdout):
        assert "(releases/hunter2)" in text and "public_message" not in text
