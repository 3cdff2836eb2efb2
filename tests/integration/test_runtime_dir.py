"""The runtime directory is deleted, as a cleaner of /tmp would."""

import shutil
import socket
from pathlib import Path

from support.basics import alive, free_port, wait_for
from support.services import all_ready, environment_of, events, idle, kill, named, web
from support.workers import call


def start(cluster):
    port = free_port()
    cluster.start({"app": idle(watchdog="1h"), "web": web(port, workers=2)})
    notify = Path(environment_of(cluster.pids("app")[0])["NOTIFY_SOCKET"])
    return port, notify, {name: cluster.pids(name) for name in ("app", "web")}


def answers(cluster):
    return cluster.run("status", check=None).returncode == 0


def test_it_is_made_again(cluster):
    port, notify, before = start(cluster)
    for _ in range(2):
        names = sorted(notify.parent.iterdir())
        shutil.rmtree(notify.parent)
        wait_for(lambda: notify.parent.exists() and sorted(notify.parent.iterdir()) == names)
    assert "already running" in cluster.run("--detach", check=1).stderr
    assert len(events(cluster, "runtime_dir")) == 2

    keeper = cluster.status()["supervisor"]["keeper_pid"]
    kill(keeper)
    wait_for(lambda: cluster.status()["supervisor"]["keeper_pid"] not in (None, keeper))
    cluster.run("upgrade")
    kill(cluster.process.pid)
    cluster.start()
    assert {name: cluster.pids(name) for name in before} == before

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
        sender.sendto(b"WATCHDOG=trigger", str(notify))
    all_ready(cluster, "app", 1, without=before["app"])
    cluster.run("restart", "web")
    assert call(port, "/odunc").status == 200


def test_each_of_its_files_is_made_again(cluster):
    _, notify, _ = start(cluster)
    for path in sorted(notify.parent.iterdir()):
        path.unlink()
        wait_for(path.exists, what=path.name)
    assert answers(cluster)


def test_a_second_start_at_that_moment_doubles_nothing(cluster):
    _, notify, before = start(cluster)
    shutil.rmtree(notify.parent)
    cluster.run("--detach", check=1)
    wait_for(lambda: answers(cluster))
    assert named(cluster, "sleep") == before["app"]
    kill(cluster.process.pid)
    assert cluster.start().pids("app") == before["app"]


def test_the_keeper_makes_it_again_while_there_is_no_supervisor(cluster):
    _, notify, before = start(cluster)
    kill(cluster.process.pid)
    shutil.rmtree(notify.parent)
    wait_for((notify.parent / "keeper.sock").exists)
    cluster.start()
    assert {name: cluster.pids(name) for name in before} == before and all(map(alive, before["web"]))
    wait_for(notify.exists)
