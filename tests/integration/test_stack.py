"""Dependencies, oneshots, schedules and hooks."""

import glob
import json
import shutil
import subprocess
import time

import pytest

from support.basics import SOURCE, WORKER, free_port, wait_for
from support.client import Load, get_json
from support.services import READY, all_ready, events, idle, kill, named, shell, web


def lines(path):
    return path.read_text().splitlines()


@pytest.mark.parametrize("key", ["depends_on", "after"])
def test_both_orders_wait(cluster, key):
    def noting(name, start, stop, **settings):
        return shell(f"trap 'echo {name} stopping >> order; sleep {stop}; echo {name} stopped >> order; exit' TERM;"
                     f"echo {name} starting >> order; sleep {start}; echo {name} ready >> order; {READY};"
                     "sleep 600 & wait", ready="notify", stop_scope="main", **settings)

    cluster.start({"web": noting("web", 0, 1, **{key: ["db"]}), "db": noting("db", 1, 0)})
    cluster.run("shutdown")
    assert lines(cluster.dir / "order") == ["db starting", "db ready", "web starting", "web ready",
                                            "web stopping", "web stopped", "db stopping", "db stopped"]


def test_a_dependant_waits_out_a_failing_dependency(cluster):
    cluster.write({"db": shell(f"test -e go || exit 1; {READY}; exec sleep 600", backoff={"max": "200ms"}),
                   "web": idle(depends_on=["db"])})
    assert "waits for db" in cluster.run("--detach", check=1).stderr
    assert cluster.service("web")["state"] == "waiting"
    (cluster.dir / "go").touch()
    all_ready(cluster, "web", 1)
    cluster.run("stop", "--all")
    cluster.run("start", "web")
    assert len(cluster.pids("db")) == 1


def test_after_needs_nothing_and_starts_nothing(cluster):
    cluster.write({"broken": shell("exit 1"), "manual": idle(autostart=False), "web": idle(after=["broken", "manual"])})
    assert "web" not in cluster.run("--detach", check=1).stderr
    all_ready(cluster, "web", 1)
    cluster.run("stop", "--all")
    cluster.run("start", "web")
    assert [cluster.service(name)["state"] for name in ("broken", "manual")] == ["stopped", "stopped"]


def test_a_failed_migration_leaves_the_old_release_serving(cluster):
    def deploy(name, migration):
        cluster.script(f"{name}/migrate", f"#!/bin/sh\n{migration}\n")
        shutil.copy(WORKER, cluster.dir / name / "app")
        (cluster.dir / "next").symlink_to(name)
        (cluster.dir / "next").replace(cluster.dir / "current")

    def serving():
        return {open(f"/proc/{pid}/maps").read().count(f"{cluster.dir}/one/app") > 0 for pid in cluster.pids("web")}

    deploy("one", "true")
    cluster.start({"web": web(port := free_port(), command=["./app"], dir="current", depends_on=["migrate"]),
                   "migrate": {"command": ["./migrate"], "dir": "current", "type": "oneshot"}})
    deploy("two", "echo column exists; exit 1")
    with Load(port, "/durum") as load:
        assert "column exists" in cluster.run("restart", "--all", check=1).output
    kill(victim := cluster.pids("web")[0])
    all_ready(cluster, "web", 1, without=[victim])
    assert load.lost == [] and serving() == {True}
    deploy("three", "true")
    cluster.run("restart", "--all")
    assert serving() == {False}


def test_a_oneshot_is_stopped_at_its_timeout(cluster):
    cluster.start({"job": idle(type="oneshot", timeout="200ms", autostart=False)})
    assert "did not finish within 200ms" in cluster.run("start", "job", check=1).output
    assert named(cluster, "sleep") == []


def test_a_scheduled_job_neither_runs_at_start_nor_overlaps_nor_is_interrupted(cluster):
    job = shell("echo began >> runs; until test -e go; do sleep 0.02; done; echo ended >> runs",
                schedule="* * * * *", inherit_env=["KUME_TEST", "PATH"])
    cluster.write({"job": job})
    cluster.script("clock", "@2030-01-01 12:00:01")
    cluster.launch("env", f"LD_PRELOAD={glob.glob('/usr/lib/*/faketime/libfaketimeMT.so.1')[0]}",
                   f"FAKETIME_TIMESTAMP_FILE={cluster.dir}/clock", "FAKETIME_NO_CACHE=1", "DONT_FAKE_MONOTONIC=1",
                   "ASAN_OPTIONS=verify_asan_link_order=0")
    wait_for(lambda: "every service is ready" in cluster.console())
    cluster.run("restart", "--all")
    runs = cluster.dir / "runs"
    assert cluster.service("job")["state"] == "scheduled" and not runs.exists()
    cluster.script("clock", "@2030-01-01 12:01:01")
    wait_for(runs.exists)
    cluster.script("clock", "@2030-01-01 12:02:01")
    wait_for(lambda: "skipped a scheduled run" in cluster.console())
    (cluster.dir / "go").touch()
    wait_for(lambda: cluster.service("job")["state"] == "scheduled")
    assert lines(runs) == ["began", "ended"]
    cluster.run("start", "job")
    assert lines(runs) == ["began", "ended"] * 2


def test_hooks_get_their_events_as_json(cluster):
    kinds = ["crash", "crash_loop", "unhealthy", "rollout_done", "rollout_failed"]
    cluster.script("app", "#!/bin/sh\nexec sleep 600\n")
    cluster.start({"app": idle(command=["./app"], min_uptime="300ms", overlap=True,
                               health={"exec": "sh -c '! rm sick'", "interval": "50ms", "failures": 1}),
                   "loop": shell("exit 1", backoff={"min": "5ms", "max_restarts": 5})},
                  hooks=[{"on": kinds, "command": ["sh", "-c", "cat >> seen"]}])
    (first,) = cluster.pids("app")
    (cluster.dir / "sick").touch()
    all_ready(cluster, "app", 1, without=[first])
    cluster.run("restart", "app")
    cluster.script("app", "#!/bin/sh\nexit 1\n")
    cluster.run("restart", "app", check=1)
    wait_for(lambda: {json.loads(line)["kind"] for line in lines(cluster.dir / "seen")} == set(kinds))
    seen = list(map(json.loads, lines(cluster.dir / "seen")))
    assert [(e["service"], e["pid"]) for e in seen if e["kind"] == "unhealthy"] == [("app", first)]


def test_an_upgrade_waits_for_hooks(cluster):
    script = "touch began; until [ -e go ]; do sleep 0.02; done; touch ended"
    cluster.start({"app": idle()}, hooks=[{"on": ["crash"], "command": script, "shell": True, "timeout": "1m"}])
    kill(cluster.pids("app")[0])
    wait_for((cluster.dir / "began").exists)
    upgrade = subprocess.Popen(cluster.command("upgrade"), env=cluster.env)
    with pytest.raises(subprocess.TimeoutExpired):
        upgrade.wait(0.5)
    (cluster.dir / "go").touch()
    assert upgrade.wait(60) == 0
    assert (cluster.dir / "ended").exists() and cluster.status()["supervisor"]["upgrades"] == 1


def test_hooks_are_bounded_in_time_and_number(cluster):
    cluster.start({"loop": shell("exit 1", workers=100, restart="never"), "app": idle()},
                  hooks=[{"on": ["crash"], "command": ["tail", "-f", "/dev/null"], "timeout": "100ms"}])
    deadline = time.monotonic() + 1
    while time.monotonic() < deadline:
        assert len(named(cluster, "tail")) <= 8  # a look at /proc can span two batches of four
    wait_for(lambda: any("did not finish within 100ms" in e["message"] for e in events(cluster, "hook")))
    wait_for(lambda: any("skipped" in e["message"] for e in events(cluster, "hook")))


def test_the_example_stack_comes_up_heals_and_goes_down_in_order(cluster):
    shutil.copy(SOURCE / "conf/examples/stack.yaml", cluster.config)
    cluster.env.update(WEB_PORT=str(port := free_port()), REDIS_PORT=str(free_port()))
    cluster.run("--detach")
    assert [get_json(port, "/odunc")["toplam"] for _ in range(3)] == [1, 2, 3]
    for name, count in (("redis", 1), ("web", 3)):
        kill(victim := cluster.pids(name)[0])
        all_ready(cluster, name, count, without=[victim])

    def total():
        try:
            return get_json(port, "/odunc")["toplam"]
        except AssertionError:
            return None

    assert wait_for(total) >= 4
    cluster.run("start", "snapshot")
    cluster.run("shutdown")
    order = [(event["service"], event["kind"]) for event in events(cluster) if event["service"]]
    assert order.index(("redis", "ready")) < order.index(("prepare", "start"))
    assert order.index(("prepare", "exit")) < order.index(("web", "start"))
    assert [name for name, kind in order if kind == "stop"] == ["web", "web", "web", "redis"]
