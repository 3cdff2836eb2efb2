"""The supervisor repairs a listener that a worker has damaged."""

import socket
import stat
import subprocess

import pytest

from support.basics import WORKER, free_port, wait_for
from support.client import get_json
from support.services import all_ready, events, idle, web


def vandal(cluster, deed):
    """Our worker, which the first time it starts does `deed` to its listener `s` beforehand."""
    cluster.script("vandal", f"""#!/usr/bin/python3
import os, socket
if not os.path.exists("done"):
    open("done", "w").close()
    s = socket.socket(fileno=os.dup(3))
    {deed}
os.execv("{WORKER}", ["worker"])
""")
    return ["./vandal"]


@pytest.mark.parametrize("kind", ["tcp", "unix"])
def test_one_that_was_shut_down(cluster, kind):
    target = free_port() if kind == "tcp" else cluster.dir / "s.sock"
    listen = target if kind == "tcp" else f"unix:{target}"
    cluster.start({"app": web(listen, command=vandal(cluster, "s.shutdown(socket.SHUT_RD)"))})
    wait_for(lambda: events(cluster, "listener"))
    assert get_json(target, "/durum")["pid"] in all_ready(cluster, "app", 1)


def test_connections_that_wait_on_a_path_are_counted(cluster):
    cluster.start({"app": idle(listen="unix:s.sock", **{"pass": "activation"})})
    with socket.socket(socket.AF_UNIX) as first, socket.socket(socket.AF_UNIX) as second:
        for client in first, second:
            client.connect(str(cluster.dir / "s.sock"))
        wait_for(lambda: cluster.service("app")["queued"] == 2)


def test_one_whose_backlog_was_shrunk(cluster):
    port = free_port()
    cluster.start({"app": web({"address": port, "backlog": 77}, command=vandal(cluster, "s.listen(1)"))})
    wait_for(lambda: subprocess.check_output(["ss", "-Hltn", f"sport = {port}"]).split()[2] == b"77")


def test_a_path_survives_unlinking_a_restart_and_an_upgrade(cluster):
    path = cluster.dir / "s.sock"
    cluster.start({"app": web({"address": "unix:s.sock", "mode": "0606"})})
    owner = path.stat().st_uid
    for command in (["status"], ["restart", "app"], ["upgrade"], ["restart", "app"]):
        cluster.run(*command)
        pids = cluster.pids("app")
        path.unlink()
        assert wait_for(lambda: get_json(path, "/durum"))["pid"] in pids
        assert (stat.S_IMODE(path.stat().st_mode), path.stat().st_uid) == (0o606, owner)


def test_a_path_whose_directory_was_emptied_is_bound_anew(cluster):
    cluster.start({"app": web("unix:run/s.sock", workers=2)})
    before = cluster.pids("app")
    for _ in range(100):
        subprocess.run(["find", cluster.dir / "run", "-mindepth", "1", "-delete"], check=False)
        if any("destroyed" in event["message"] for event in events(cluster, "listener")):
            break
    after = all_ready(cluster, "app", 2, without=before)
    assert get_json(cluster.dir / "run/s.sock", "/durum")["pid"] in after


def test_repair_follows_no_symlink(cluster):
    victim = cluster.dir / "victim"
    victim.write_text("mine")
    victim.chmod(0o600)
    path = cluster.dir / "s.sock"
    cluster.start({"app": web({"address": "unix:s.sock", "mode": "0666"})})
    (cluster.dir / "link").symlink_to(victim)
    (cluster.dir / "link").replace(path)
    wait_for(lambda: not path.is_symlink() and get_json(path, "/durum"))
    assert (victim.read_text(), stat.S_IMODE(victim.stat().st_mode)) == ("mine", 0o600)


def test_a_file_at_the_path_is_never_replaced_at_start(cluster):
    (cluster.dir / "data").write_text("precious")
    cluster.write({"app": idle(listen="unix:data")})
    assert "not a socket" in cluster.run("--detach", check=1).stderr
    assert (cluster.dir / "data").read_text() == "precious"
