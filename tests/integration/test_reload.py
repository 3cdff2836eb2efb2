"""`reload` applies the differences, all or none."""

import signal
import socket
import subprocess

import pytest

from support.basics import alive, free_port, send_signal, wait_for
from support.client import Load, get_json
from support.services import READY, all_ready, environment_of, events, idle, kill, needs_root, shell, web


def everything(cluster):
    return {s["name"]: [w["pid"] for w in s["workers"]] for s in cluster.status()["services"]}


def test_a_file_that_cannot_be_applied_changes_nothing(cluster):
    services = {"a": idle(), "b": idle()}
    before = everything(cluster.start(services))
    for text, words in (("services: [", "kume.yaml:"), ("", "empty"), ("services:\n  a:\n    comand: x\n", "comand")):
        cluster.config.write_text(text)
        assert words in cluster.run("reload", check=2).output
    cluster.write({"a": idle(workers=2)})
    assert "--prune" in cluster.run("reload", check=1).output
    send_signal(cluster.process.pid, signal.SIGHUP)
    wait_for(lambda: len(events(cluster, "reload_failed")) == 5)

    with socket.create_server(("127.0.0.1", busy := free_port())):
        cluster.write({"a": web(spare := free_port()), "b": web(busy)})
        assert "in use" in cluster.run("reload", check=1).output
        cluster.write({**services, "a": web(spare)}, status={"listen": busy})
        assert "in use" in cluster.run("reload", check=1).output
    socket.create_server(("127.0.0.1", spare)).close()
    cluster.write({**services, "b": idle(command=["./missing"])})
    assert "missing" in cluster.run("reload", "--dry-run", check=1).output
    assert "missing" in cluster.run("reload", check=1).output
    assert everything(cluster) == before


def test_shell_syntax_that_no_shell_will_see_is_named(cluster):
    cluster.start({"a": idle()})
    cluster.write({"a": idle(env={"PATH": "/usr/bin:$PATH"})})
    assert "${PATH}" in cluster.run("reload", "--dry-run").output
    assert "${PATH}" in cluster.run("reload").output


def test_only_what_changed_is_touched(cluster):
    services = {"grown": idle(workers=2), "tuned": idle(), "altered": idle(), "removed": idle()}
    before = everything(cluster.start(services))
    cluster.write({"grown": idle(workers=4), "tuned": idle(stop_timeout="5s"), "altered": idle(env={"V": "2"}),
                   "added": idle()})
    plan = cluster.run("reload", "--dry-run", "--prune").output
    assert all(name in plan for name in (*services, "added")) and everything(cluster) == before

    cluster.run("reload", "--prune")
    after = everything(cluster)
    assert after["grown"][:2] == before["grown"] and len(after["grown"]) == 4
    assert after["tuned"] == before["tuned"] and list(after) == ["grown", "tuned", "altered", "added"]
    assert environment_of(after["altered"][0])["V"] == "2" and not alive(before["removed"][0])
    assert "nothing has changed" in cluster.run("reload").output


def test_a_service_that_fails_undoes_the_whole_reload(cluster):
    port = free_port()
    before = everything(cluster.start({"a": web(port, workers=2), "b": web(free_port()), "c": idle()}))
    original = cluster.config.read_text()
    changed = web(port, workers=3)
    changed["env"]["V"] = "2"
    cluster.write({"a": changed, "new": idle(), "b": shell("echo no good; exit 1", overlap=True)})
    with Load(port, "/durum") as load:
        assert "no good" in cluster.run("reload", "--prune", check=1).output
    after = everything(cluster)
    assert load.lost == [] and list(after) == ["a", "b", "c"] and len(after["a"]) == 2
    assert (after["b"], after["c"]) == (before["b"], before["c"]) and "V" not in environment_of(after["a"][0])
    cluster.config.write_text(original)
    assert "nothing has changed" in cluster.run("reload").output


def test_listeners_are_kept_added_and_moved(cluster):
    kept, old, new = free_port(), free_port(), free_port()
    cluster.start({"app": web([kept, old])})
    with Load(kept, "/durum") as load:
        cluster.write({"app": web([kept, new])})
        cluster.run("reload")
        cluster.write({"renamed": web([kept, new])})
        cluster.run("reload", "--prune")
    assert load.lost == [] and get_json(new, "/durum")["pid"] in cluster.pids("renamed")
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", old))


def test_a_scale_or_stop_lasts_until_its_key_changes(cluster):
    cluster.start({"a": idle(), "b": idle()})
    cluster.run("scale", "a", 3)
    cluster.run("stop", "b")
    cluster.write({"a": idle(env={"V": "1"}), "b": idle(env={"V": "1"})})
    cluster.run("reload")
    assert len(cluster.pids("a")) == 3 and cluster.service("b")["state"] == "stopped"
    cluster.write({"a": idle(workers=2), "b": idle(autostart=False)})
    cluster.run("reload")
    cluster.write({"a": idle(workers=2), "b": idle()})
    send_signal(cluster.process.pid, signal.SIGHUP)
    all_ready(cluster, "b", 1)
    assert len(cluster.pids("a")) == 2


def test_log_settings_and_the_status_address_change_in_place(cluster):
    talker = {"app": shell("while :; do echo tick; sleep 0.02; done", min_uptime="20ms")}
    before = everything(cluster.start(talker))
    cluster.write(talker, logs={"dir": "elsewhere", "format": "json"}, status={"listen": (status := free_port())})
    cluster.run("reload")
    wait_for(lambda: (cluster.dir / "elsewhere/app.log").read_text().startswith("{"))
    assert get_json(status, "/durum")["supervisor"]["pid"] == cluster.process.pid
    assert everything(cluster) == before


def test_an_essential_service_that_fails_in_a_reload_fails_only_the_reload(cluster):
    before = everything(cluster.start({"a": idle()}))
    cluster.write({"a": idle(), "new": shell("exit 1", essential=True)})
    assert "undone" in cluster.run("reload", check=1).output and everything(cluster) == before
    cluster.write({"a": idle(), "new": idle(essential=True)})
    cluster.run("reload")
    cluster.run("signal", "new", "KILL")
    assert cluster.process.wait(20) == 128 + signal.SIGKILL


@pytest.mark.parametrize("old, new", [(idle(min_uptime="1m", autostart=True), {"type": "oneshot"}),
                                      ({"command": ["sleep", "600"], "schedule": "@yearly"}, {})])
def test_a_service_that_a_reload_stops_starts_nothing_on_the_way(cluster, old, new):
    cluster.write({"app": old})
    cluster.launch()
    wait_for(lambda: "started as pid" in cluster.console())
    cluster.write({"app": {"command": ["touch", "ran"], "autostart": False, "workers": 2, **new}})
    cluster.run("reload")
    assert cluster.service("app")["state"] == "stopped"
    assert len(events(cluster, "start")) == ("schedule" not in old)


def test_old_workers_are_stopped_and_judged_by_their_own_settings(cluster):
    line = f"trap 'sleep 0.4; touch gently; exit' USR1; {READY}; sleep 600 & wait"
    old = idle(command=["sh", "-c", line], overlap=True)
    cluster.start({"app": old})
    cluster.write({"app": {**old, "stop_signal": "USR1"}})
    cluster.run("reload")
    before = everything(cluster)
    cluster.write({"app": idle(command=["sleep", "1.5"], min_uptime="2s", overlap=True, max_memory="1MB")})
    cluster.run("reload", check=1)
    assert everything(cluster) == before
    cluster.write({"app": {**old, "stop_signal": "USR1"}})
    cluster.run("reload")
    cluster.run("status")
    cluster.write({"app": idle(stop_timeout="10ms", overlap=True)})
    cluster.run("reload")
    assert (cluster.dir / "gently").exists()


def test_a_manual_or_finished_job_is_run_by_no_side_effect(cluster):
    (cluster.dir / ".env").write_text("V=1\n")
    services = {"reset": shell("echo >> runs", type="oneshot", autostart=False, env_file=".env"),
                "done": {"command": ["true"], "type": "oneshot"}}
    cluster.start(services).run("start", "reset")
    cluster.run("restart", "--all")
    (cluster.dir / ".env").write_text("V=2\n")
    services["done"]["workers"] = 2
    cluster.write(services)
    cluster.run("reload")
    assert (cluster.dir / "runs").read_text() == "\n" and cluster.service("done")["state"] == "done"


def test_a_long_job_holds_up_no_reload(cluster):
    job = shell("until test -e go; do sleep 0.02; done", type="oneshot", autostart=False)
    cluster.start({"job": job})
    running = subprocess.Popen(cluster.command("start", "job"), env=cluster.env)
    wait_for(lambda: cluster.pids("job"))
    cluster.write({"job": job, "new": idle()})
    cluster.run("reload", timeout=20)
    (cluster.dir / "go").touch()
    assert running.wait(20) == 0


def test_a_reload_that_a_kill_interrupts_still_waits_for_its_migration(cluster):
    cluster.start({"migrate": shell("true", type="oneshot"), "web": idle(depends_on=["migrate"])})
    before = cluster.pids("web")
    cluster.write({"migrate": shell("until test -e go; do sleep 0.02; done; exit 1", type="oneshot"),
                   "web": idle(depends_on=["migrate"], env={"V": "2"})})
    send_signal(cluster.process.pid, signal.SIGHUP)
    wait_for(lambda: cluster.pids("migrate"))
    kill(cluster.process.pid)
    cluster.launch()
    wait_for(lambda: "has adopted 2" in cluster.console())
    (cluster.dir / "go").touch()
    wait_for(lambda: events(cluster, "reload_failed"))
    assert cluster.pids("web") == before


@needs_root
def test_a_failed_change_of_user_leaves_the_state_directory_to_the_old_one(cluster):
    cluster.start({"app": idle(user="nobody", overlap=True)})
    owner = (cluster.dir / "state/services/app").stat().st_uid
    cluster.write({"app": idle(user="daemon", overlap=True, command=["false"])})
    cluster.run("reload", check=1)
    assert (cluster.dir / "state/services/app").stat().st_uid == owner
