"""The supervisor as PID 1 of a PID namespace."""

import signal
import subprocess
from pathlib import Path

import pytest

from support.basics import free_port, send_signal, wait_for
from support.client import Load, get_json
from support.machine import install

UNSHARE = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "--propagation", "private"]
# What `docker run --read-only` gives. With `bind`, a remount changes only this namespace's view.
READ_ONLY = """findmnt -rno TARGET | grep -vE '^/(proc|sys|dev)' | xargs -n 1 mount -o remount,bind,ro
mount -t tmpfs -o noexec,nosuid,nodev shm /dev/shm && ! touch /tmp /run 2>/dev/null && exec "$@" """


@pytest.fixture(autouse=True)
def namespaces():
    if subprocess.run([*UNSHARE, "true"], capture_output=True).returncode != 0:
        pytest.skip("making a PID namespace needs root, with CAP_SYS_ADMIN")


def children(pid):
    tasks = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for task in tasks for child in task.read_text().split()]


def launch(cluster, *wrapper):
    """Gives the supervisor's pid as seen from outside."""
    outer = cluster.launch(*UNSHARE, *wrapper)
    return wait_for(lambda: children(outer.pid))[0]


def await_start(cluster):
    wait_for(lambda: "every service is ready" in cluster.console(), 60)


def polite(name, **keys):
    text = f"trap 'sleep 0.2; echo {name} >>order; exit' TERM; sleep 600 & touch {name}.up; wait"
    return {"command": text, "shell": True, "ready": {"exec": f"test -e {name}.up"}, **keys}


def test_orphans_are_reaped(cluster):
    cluster.write({"idle": {"command": "sleep 600", "min_uptime": "50ms"}})
    init = launch(cluster)
    await_start(cluster)
    before = set(children(init))
    # As `docker exec` would leave them: no worker's descendants.
    subprocess.run(["nsenter", "--pid", "--target", str(init), "sh", "-c",
                    "for i in $(seq 100); do sleep 600 & done"], check=True)
    orphans = set(children(init)) - before
    assert len(orphans) == 100
    for pid in orphans:
        send_signal(pid, signal.SIGKILL)
    wait_for(lambda: set(children(init)) == before)
    send_signal(init, signal.SIGTERM)
    assert cluster.process.wait(30) == 0


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_the_services_in_order(cluster, number):
    cluster.write({"db": polite("db"), "api": polite("api", depends_on=["db"]),
                   "web": polite("web", depends_on=["api"])})
    init = launch(cluster)
    await_start(cluster)
    send_signal(init, number)
    assert cluster.process.wait(30) == 0
    assert (cluster.dir / "order").read_text().split() == ["web", "api", "db"]
    assert "everything has stopped" in cluster.console()


@pytest.mark.parametrize("ending, status", [("exit 0", 0), ("exit 42", 42), ("kill -KILL $$", 137)])
def test_an_essential_service_ends_the_container_with_its_status(cluster, ending, status):
    main = {"command": f"echo last words; {ending}", "shell": True, "essential": True, "depends_on": ["api"]}
    cluster.write({"db": polite("db"), "api": polite("api", depends_on=["db"]), "main": main})
    launch(cluster)
    assert cluster.process.wait(60) == status
    assert (cluster.dir / "order").read_text().split() == ["api", "db"]
    assert "last words" in cluster.console()


@pytest.mark.parametrize("uid", [0, 54321])
def test_a_read_only_root_serves_logs_and_deploys(cluster, uid):
    install(cluster.dir / "usr")
    cluster.program = cluster.dir / "usr/bin/kume"
    port, other = free_port(), free_port()
    cluster.config.write_text(f"""
services:
  odunc: {{command: ["${{KUME_BIN}}/worker"], workers: 2, listen: {port}, pass: activation}}
  plain: {{command: /usr/bin/python3 -m http.server -b 127.0.0.1 {other}, listen: {other}}}
""")
    del cluster.env["XDG_STATE_HOME"]
    cluster.env["HOME"] = "/"
    become = ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]
    init = launch(cluster, "sh", "-c", READ_ONLY, "sh", *become)
    await_start(cluster)
    assert get_json(port, "/odunc")["toplam"] == 1

    inside = ["nsenter", "--pid", "--mount", "--target", str(init)]
    with Load(other, "/kume.yaml") as load:
        for command in ["restart", "plain"], ["upgrade"], ["status"]:
            subprocess.run([*inside, *become, *cluster.command(*command)], check=True, env=cluster.env)
        wait_for(lambda: "GET /kume.yaml" in cluster.console())
    assert load.answered and not load.lost
    assert not list(Path(f"/proc/{init}/root/dev/shm").rglob("*.log"))
    send_signal(init, signal.SIGTERM)
    assert cluster.process.wait(60) == 0
