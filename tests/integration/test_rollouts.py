"""`restart`, and releases that fail."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support.basics import WORKER, alive, free_port, wait_for
from support.client import Load, get_json
from support.services import READY, all_ready, environment_of, events, idle, kill, shell, web

GOOD = f"#!/bin/sh\nexec {WORKER}\n"
GATED = f"#!/bin/sh\nuntil test -e go; do sleep 0.02; done\nexec {WORKER}\n"


def background(cluster, *arguments):
    return subprocess.Popen(cluster.command(*arguments), env=cluster.env, text=True, stdout=subprocess.PIPE,
                            stderr=subprocess.STDOUT)


@pytest.fixture
def port(cluster):
    number = free_port()
    cluster.script("app", GOOD)
    cluster.start({"app": web(number, command=["./app"], workers=3, start_timeout="3s", min_uptime="1s")})
    return number


@pytest.mark.parametrize("release, reason", [
    ("exit 3", "exited with code 3"),
    ("exec sleep 600", "was not ready within 3s"),
    (f"{READY}; sleep 0.3; exit 4", "exited with code 4"),
])
def test_a_broken_release_is_rolled_back(cluster, port, release, reason):
    before = cluster.pids("app")
    cluster.script("app", f"#!/bin/sh\necho the new one says so >&2\n{release}\n")
    with Load(port, "/durum") as load:
        said = cluster.run("restart", "app", check=1).output
    assert reason in said and "the new one says so" in said
    assert load.lost == [] and cluster.pids("app") == before
    assert "previous release is still running" in cluster.run("status", check=1).stdout
    cluster.script("app", GOOD)
    cluster.run("restart", "app")
    assert "previous" not in cluster.run("status").stdout


def test_no_old_worker_is_signalled_before_a_slow_release_is_ready(cluster):
    port = free_port()
    cluster.script("app", GOOD)
    before = cluster.start({"app": web(port, command=["./app"], workers=3)}).pids("app")
    cluster.script("app", GATED)
    with Load(port, "/durum") as load:
        restart = background(cluster, "restart", "app")
        wait_for(lambda: cluster.pids("app", "starting"))
        goal = load.answered + 500
        wait_for(lambda: load.answered > goal)
        assert cluster.pids("app") == before and len(cluster.pids("app", "starting")) == 1
        (cluster.dir / "go").touch()
        while restart.poll() is None:
            assert len(cluster.pids("app")) >= 3
    assert restart.returncode == 0 and load.lost == [] and not any(map(alive, before))


def test_a_failure_after_the_canary_restores_the_old_program_from_its_held_file(cluster):
    port = free_port()
    shutil.copy(WORKER, cluster.dir / "app")
    cluster.start({"app": web(port, command=["./app"], workers=3)})
    cluster.script("app", f'#!/bin/sh\ntest "$KUME_WORKER" = 2 && exit 5\nexec {WORKER}\n')
    with Load(port, "/durum") as load:
        assert "previous release is still running" in cluster.run("restart", "app", check=1).output
    assert load.lost == []
    kill(victim := cluster.pids("app")[2])
    for pid in all_ready(cluster, "app", 3, without=[victim]):
        assert os.readlink(f"/proc/{pid}/exe") == f"{cluster.dir}/app (deleted)"


def test_a_generation_keeps_to_the_target_that_its_symlink_had(cluster):
    def deploy(name):
        (cluster.dir / name).mkdir()
        shutil.copy(WORKER, cluster.dir / name / "app")
        (cluster.dir / "next").symlink_to(name)
        (cluster.dir / "next").replace(cluster.dir / "current")

    def after_a_kill():
        kill(victim := cluster.pids("app")[0])
        (pid,) = all_ready(cluster, "app", 1, without=[victim])
        return Path(f"/proc/{pid}/exe").readlink().parent.name, Path(f"/proc/{pid}/cwd").readlink().name

    deploy("one")
    cluster.start({"app": web(free_port(), command=[f"{cluster.dir}/current/app"], dir="current")})
    deploy("two")
    assert after_a_kill() == ("one", "one")
    cluster.run("restart", "app")
    shutil.rmtree(cluster.dir / "one")
    assert after_a_kill() == ("two", "two")
    deploy("three")
    shutil.rmtree(cluster.dir / "two")
    assert after_a_kill() == ("three", "three")


def test_restart_reads_the_env_file_again_and_a_respawn_does_not(cluster):
    (cluster.dir / ".env").write_text("V=1\n")
    (pid,) = cluster.start({"app": idle(env_file=".env")}).pids("app")
    (cluster.dir / ".env").write_text("V=2\n")
    kill(pid)
    assert environment_of(all_ready(cluster, "app", 1, without=[pid])[0])["V"] == "1"
    cluster.run("restart", "app")
    assert environment_of(cluster.pids("app")[0])["V"] == "2"


def test_workers_that_may_not_overlap_stop_first(cluster):
    line = f"trap 'sleep 0.2; echo stop >> order; exit' TERM; echo start >> order; {READY}; sleep 600 & wait"
    cluster.start({"app": shell(line, min_uptime="20ms", stop_scope="main")})
    cluster.run("restart", "app")
    assert (cluster.dir / "order").read_text().split() == ["start", "stop", "start"]


def test_commands_during_a_rollout(cluster):
    cluster.script("app", GOOD)
    cluster.start({"app": web(port := free_port(), command=["./app"], workers=2), "other": idle()})
    cluster.script("app", GATED)

    dropped = background(cluster, "restart", "app")
    wait_for(lambda: cluster.pids("app", "starting"))
    dropped.kill()
    dropped.wait()
    queued = background(cluster, "scale", "app", 3)
    cluster.run("restart", "other")
    assert queued.poll() is None and cluster.service("app")["wanted"] == 2
    (cluster.dir / "go").touch()
    assert queued.wait(30) == 0
    assert [worker["generation"] for worker in cluster.service("app")["workers"]] == [2, 2, 2]
    assert get_json(port, "/durum")["pid"] in cluster.pids("app")

    for interruption in (["stop", "app"], ["shutdown"]):
        (cluster.dir / "go").touch()
        cluster.run("start", "app")
        (cluster.dir / "go").unlink()
        restart = background(cluster, "restart", "app")
        wait_for(lambda: cluster.pids("app", "starting"))
        cluster.run(*interruption)
        assert restart.wait(30) == 1 and "interrupted" in restart.stdout.read()
    assert len(events(cluster, "rollout_done")) == 2


def test_a_stop_is_not_undone_by_an_earlier_command_that_had_yet_to_reach_the_service(cluster):
    cluster.script("app", GOOD)
    cluster.start({"app": web(free_port(), command=["./app"]), "later": idle(autostart=False)})
    cluster.script("app", GATED)
    restart = background(cluster, "restart", "app", "later")
    wait_for(lambda: cluster.pids("app", "starting"))
    cluster.run("stop", "later")
    (cluster.dir / "go").touch()
    assert restart.wait(30) == 1 and cluster.service("later")["state"] == "stopped"
