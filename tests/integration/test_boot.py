"""What a supervisor checks as it starts, and what one fault may stop."""

import os
import shutil
import signal

import pytest

from support.basics import alive, send_signal, wait_for
from support.cluster import Cluster
from support.services import idle, named


@pytest.fixture
def other():
    made = Cluster()
    yield made
    made.close()


def end(*pids):
    """Kills them as if at one moment, so that neither replaces the other."""
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in pids:
            send_signal(pid, number)
    wait_for(lambda: not any(map(alive, pids)))


def keeper_of(cluster):
    return cluster.status()["supervisor"]["keeper_pid"]


def test_a_second_cluster_on_a_state_directory_is_refused(cluster, other):
    before = cluster.start({"app": idle()}).pids("app")
    other.config = cluster.dir / "link.yaml"
    other.config.symlink_to(cluster.config)

    def refused():
        assert f"the cluster of {cluster.config} is using" in other.run("--detach", check=1).stderr
        assert named(cluster, "sleep") == before
        wait_for(lambda: not other.processes())

    refused()
    other.config = other.dir / "kume.yaml"
    (other.dir / "state").symlink_to(cluster.dir / "state")
    other.write({"job": idle()})
    refused()
    cluster.run("upgrade")
    refused()
    end(cluster.process.pid)
    refused()
    cluster.start()
    refused()
    end(cluster.process.pid, keeper_of(cluster))
    refused()
    cluster.run("shutdown")
    other.run("--detach")


def test_a_copied_or_stale_lock_file_stops_no_start(cluster, other):
    workers = cluster.start({"app": idle()}).pids("app")
    shutil.copytree(cluster.dir / "state", other.dir / "state")
    other.start({"app": idle()}).run("shutdown")

    end(cluster.process.pid, keeper_of(cluster), *workers)
    assert os.path.getsize(cluster.dir / "state/.lock") > 0
    other.start({"app": idle()}, state_dir=str(cluster.dir / "state"))
    cluster.run("shutdown")
