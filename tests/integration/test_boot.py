"""What a supervisor checks as it starts, and what one fault may stop."""

import os
import shutil
import signal
import socket
import subprocess

import pytest

from support.basics import alive, free_port, send_signal, wait_for
from support.cluster import Cluster
from support.services import events, idle, named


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


def states(cluster):
    return {service["name"]: service["state"] for service in cluster.status()["services"]}


def test_a_service_that_cannot_start_fails_alone_and_starts_later(cluster):
    port = free_port()
    causes = {"dir": "later: No such file", "program": "app: No such file", "env": "app.env: No such file",
              "user": "no-such-user", "port": "Address already in use", "job": "later: No such file"}
    cluster.write({
        "db": idle(),
        "dir": idle(dir="later", workers=2),
        "program": idle(command=["./app"]),
        "env": idle(env_file="app.env", command="sleep ${TIME}", workers="${COUNT}"),
        "user": idle(user="no-such-user"),
        "port": idle(listen=port, ready={"exec": "true"}),
        "job": {"command": "true", "dir": "later", "schedule": "0 0 1 1 *"},
        "needs": idle(depends_on="dir"),
        "follows": idle(after="dir"),
    }, hooks=[{"on": "crash", "command": "touch crash-${KUME_SERVICE}"}])
    with socket.create_server(("127.0.0.1", port)):
        said = cluster.run("--detach", check=1).stderr
        wait_for(lambda: all((cluster.dir / f"crash-{name}").exists() for name in causes))
        db = cluster.pids("db")
        cluster.run("upgrade")

        assert states(cluster) == {**dict.fromkeys(causes, "failed"), "db": "running", "follows": "running",
                                   "needs": "waiting"}
        assert sorted(event["service"] for event in events(cluster, "crash")) == sorted(causes)
        for name, cause in causes.items():
            assert cause in said and cause in cluster.run("status", name, check=1).stdout
    for name in ("dir", "env"):
        assert causes[name] in cluster.run("start", name, check=1).output

    (cluster.dir / "later").mkdir()
    cluster.script("app", "#!/bin/sh\nexec sleep 600\n")
    (cluster.dir / "app.env").write_text("TIME=600\nCOUNT=3\n")
    cluster.run("start", "dir", "env")
    cluster.run("restart", "program")
    # The others start by themselves.
    expected = {**dict.fromkeys(states(cluster), "running"), "user": "failed", "job": "scheduled"}
    wait_for(lambda: states(cluster) == expected)
    assert len(cluster.pids("env")) == 3 and cluster.pids("db") == db


def test_a_reload_starts_all_that_failed_at_boot_or_none(cluster):
    def services(directory):
        return {"app": idle(dir=directory), "env": idle(env_file="app.env"),
                "migrate": {"command": "touch migrated", "type": "oneshot", "dir": directory},
                "job": {"command": "true", "dir": directory, "schedule": "0 0 1 1 *"},
                "web": idle(depends_on="migrate")}

    before = states(cluster.start(services("typo")))
    assert "app.env" in cluster.run("reload", check=2).output
    (cluster.dir / "app.env").touch()
    wait_for(lambda: states(cluster)["env"] == "running")
    assert "typo" in cluster.run("reload", check=1).output
    cluster.write({**services("."), "bad": idle(command="false", depends_on="migrate")})
    assert "undone" in cluster.run("reload", check=1).output
    assert {**states(cluster), "env": "failed", "web": "waiting"} == before

    cluster.write(services("."))
    cluster.run("reload")
    expected = {"app": "running", "env": "running", "migrate": "done", "job": "scheduled", "web": "running"}
    wait_for(lambda: states(cluster) == expected)


def test_retries_show_the_latest_cause_and_end_at_a_stop(cluster):
    cluster.start({"app": idle(command=["./app"], dir="later"), "stopped": idle(dir="later")})
    cluster.run("stop", "stopped")
    (cluster.dir / "later").mkdir()
    wait_for(lambda: "cannot execute" in cluster.run("status", "app", check=1).stdout)
    cluster.script("later/app", "#!/bin/sh\nexec sleep 600\n")
    wait_for(lambda: states(cluster) == {"app": "running", "stopped": "stopped"})


def test_a_missing_env_file_hides_no_other_service_s_error(cluster):
    cluster.write({"env": idle(env_file="app.env"), "app": idle(wokers=2)})
    assert "wokers" in cluster.run(check=2).stderr


def test_a_lone_command_that_cannot_listen_ends_the_supervisor(cluster):
    with socket.create_server(("127.0.0.1", port := free_port())):
        done = subprocess.run([cluster.program, "run", "--listen", str(port), "--", "sleep", "600"],
                              env=cluster.env, cwd=cluster.dir, capture_output=True, text=True, timeout=30)
    assert done.returncode == 1 and "Address already in use" in done.stderr
