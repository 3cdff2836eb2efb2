"""What a worker starts ends with it, and finding that out is cheap."""

import ctypes
import os
import resource
import subprocess
import time
from pathlib import Path

import pytest

from support.basics import alive, wait_for
from support.services import READY, as_nobody, events, idle, kill, named, shell

UNSHARE = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "--propagation", "private"]
needs_namespaces = pytest.mark.skipif(subprocess.run([*UNSHARE, "true"], capture_output=True).returncode != 0,
                                      reason="making a PID namespace needs root, with CAP_SYS_ADMIN")


def first_child(pid):
    return int(wait_for(Path(f"/proc/{pid}/task/{pid}/children").read_text).split()[0])


@pytest.mark.parametrize("unprivileged", [False, True])
@pytest.mark.parametrize("how", ["kill", "scale"])
def test_descendants_end_with_their_worker_and_no_others_do(cluster, how, unprivileged):
    if unprivileged:
        as_nobody(cluster)
    cluster.script("wrapper", """#!/bin/sh
sleep 600 & echo $! >> pids.$$
(setsid env -i sh -c 'trap "" TERM; echo $$ >> pids.'$$'; exec sleep 60' &)
wait
""")
    cluster.start({"app": idle(command=["./wrapper"], workers=2, stop_timeout="300ms")})

    def family(pid):
        path = cluster.dir / f"pids.{pid}"
        wait_for(lambda: len(path.read_text().split()) == 2)
        return [pid, *map(int, path.read_text().split())]

    spared, doomed = map(family, cluster.pids("app"))
    kill(doomed[0]) if how == "kill" else cluster.run("scale", "app", 1)
    wait_for(lambda: not any(map(alive, doomed)))
    assert all(map(alive, spared))
    cluster.run("shutdown")
    assert not any(map(alive, spared))


def test_stop_scope_and_stop_signal(cluster):
    def noting(name):
        child = f"trap 'echo child >> {name}; exit' USR1; {READY}; while :; do sleep 0.02 & wait; done"
        cluster.script(f"{name}.child", f"#!/bin/sh\n{child}\n")
        main = f"trap 'sleep 0.5; echo main >> {name}; exit' USR1; ./{name}.child & wait; wait"
        return {"command": ["sh", "-c", main], "stop_signal": "USR1", "stop_scope": name}

    cluster.start({"a": noting("main"), "b": noting("tree")})
    cluster.run("stop", "a")
    assert (cluster.dir / "main").read_text().split() == ["main", "child"]
    cluster.run("stop", "b")
    assert sorted((cluster.dir / "tree").read_text().split()) == ["child", "main"]


def test_what_a_handler_starts_in_order_to_clean_up_is_left_to_finish(cluster):
    handler = f"trap 'sh -c \"sleep 0.2; echo >> cleaned\"; exit' TERM; sleep 600 & {READY}; wait"
    cluster.script("inner", f"#!/bin/sh\n{handler}\n")
    cluster.start({"main": shell(handler), "child": shell("./inner; true")})
    cluster.run("stop", "--all")
    assert (cluster.dir / "cleaned").read_text() == "\n\n"


@pytest.mark.parametrize("heir", ["upgrade", "adoption"])
def test_the_next_supervisor_ends_descendants_too(cluster, heir):
    cluster.start({scope: shell(f"(setsid sleep 600 &); {READY}; exec tail -f /dev/null", stop_scope=scope)
                   for scope in ("main", "tree")})
    wait_for(lambda: len(named(cluster, "sleep")) == 2)
    if heir == "upgrade":
        cluster.run("upgrade")
    else:
        kill(cluster.process.pid)
        cluster.start()
    for scope, left in (("main", 1), ("tree", 0)):
        wait_for(lambda: cluster.run("stop", scope, check=None).returncode == 0)
        assert len(named(cluster, "sleep")) == left


def test_a_program_that_goes_into_the_background_is_told_so(cluster):
    slow = {"autostart": False, "min_uptime": "10s", "restart_delay": "10m"}
    cluster.start({"daemon": shell("setsid sleep 600 &", **slow), "brief": shell("true", **slow)})
    assert "stay in the foreground" in cluster.run("start", "daemon", check=1).stderr
    assert "foreground" not in cluster.run("start", "brief", check=1).output
    assert [event["service"] for event in events(cluster, "hint")] == ["daemon"]


def test_a_descendant_that_forks_and_exits_over_and_over_is_caught(cluster):
    hop = "hop() { if [ $1 = 0 ]; then exec sleep 600; else hop $(($1 - 1)) & fi; }; hop 200"
    cluster.start({"job": shell(f"trap '' TERM; {hop}", type="oneshot", autostart=False, stop_timeout="100ms")})
    for _ in range(10):
        cluster.run("start", "job")
        cluster.run("stop", "job")
        assert named(cluster, "sh") + named(cluster, "sleep") == []


def test_descendants_end_though_descriptors_have_run_out(cluster):
    stubborn = shell(f"(trap '' TERM; {READY}; exec sleep 600) & wait", workers=40, stop_scope="main",
                     stop_timeout="500ms")
    cluster.start({"app": stubborn})
    wait_for(lambda: len(named(cluster, "sleep")) == 40)
    used = set(map(int, os.listdir(f"/proc/{cluster.process.pid}/fd")))
    limit = [fd for fd in range(1024) if fd not in used][8]
    resource.prlimit(cluster.process.pid, resource.RLIMIT_NOFILE, (limit, limit))
    cluster.run("stop", "app")
    assert named(cluster, "sleep") == []


def test_a_shutdown_ends_the_hook_that_a_dead_supervisor_left(cluster):
    cluster.start({"app": shell("exit 1", restart="never")}, hooks=[{"on": ["crash"], "command": ["sleep", "600"]}])
    (hook,) = wait_for(lambda: named(cluster, "sleep"))
    kill(cluster.process.pid)
    cluster.run("shutdown")
    assert not alive(hook)


@needs_namespaces
@pytest.mark.parametrize("command", ["stop app", "restart app", "shutdown"])
def test_an_orphan_in_another_pid_namespace_is_stopped(cluster, command):
    with subprocess.Popen([*UNSHARE, "tail", "-f", "/dev/null"]) as container:
        try:
            enter = f"nsenter --pid --target {first_child(container.pid)}"
            cluster.script("orphan", "#!/bin/sh\ntrap 'touch gently; exit' TERM; sleep 600 & wait\n")
            cluster.start({"app": shell(f"{enter} sh -c './orphan &'; {READY}; exec tail -f /dev/null")})
            (sleeper,) = wait_for(lambda: named(cluster, "sleep"))
            cluster.run(*command.split())
            assert not alive(sleeper) and (cluster.dir / "gently").exists()
        finally:
            container.kill()


@needs_namespaces
def test_workers_that_leave_nothing_cost_no_scan_each(cluster):
    services = {f"{scope}{n}": idle(stop_scope=scope, min_uptime=0) for scope in ("main", "tree") for n in range(30)}
    daemon = shell(f"(setsid tail -f /dev/null &); {READY}; exec sleep 600", depends_on=list(services))
    cluster.write({**services, "daemon": daemon})
    init = first_child(cluster.launch(*UNSHARE).pid)
    wait_for(lambda: "every service is ready" in cluster.console())

    # Nothing else looks at this namespace's /proc. Closes are watched too, or the opens would be merged.
    libc, opened, closed = ctypes.CDLL(None), 0x20, 0x10
    with open(libc.inotify_init1(os.O_NONBLOCK), "rb", buffering=0) as watch:
        assert libc.inotify_add_watch(watch.fileno(), f"/proc/{init}/root/proc".encode(), opened | closed) > 0

        def scans():
            return len(watch.read(65536) or b"") // 32

        (orphan,) = wait_for(lambda: named(cluster, "tail"))
        began = time.monotonic()
        cluster.run("restart", "--all")
        assert 0 < scans() <= 16 + 12 * (time.monotonic() - began)
        assert not alive(orphan)
