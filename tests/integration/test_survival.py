"""Fifty kills and fifty upgrades under load, at random moments."""

import collections
import contextlib
import os
import random
import re
import signal
import subprocess
import time

import pytest

from support.basics import free_port, wait_for
from support.client import Load
from support.services import all_ready, idle, kill, named, web

COUNTER = """#!/usr/bin/python3
import itertools, signal, sys, time
signal.signal(signal.SIGTERM, lambda *_: globals().update(done=True))
done = False
for number in itertools.takewhile(lambda _: not done, itertools.count()):
    print("line", number, flush=True)
    time.sleep(0.0005)
open("count", "w").write(str(number + 1))
"""


@pytest.fixture
def chance():
    seed = random.randrange(1 << 32)
    print("seed", seed)
    return random.Random(seed)


def in_background(cluster, *arguments):
    return subprocess.Popen(cluster.command(*arguments), env=cluster.env, stdout=subprocess.DEVNULL,
                            stderr=subprocess.DEVNULL)


@pytest.mark.parametrize("ordeal", ["kill", "upgrade"])
def test_no_request_worker_or_line_is_lost_or_doubled(cluster, chance, ordeal):
    cluster.script("counter", COUNTER)
    cluster.start({"web": web(port := free_port(), workers=3, min_uptime="10ms"),
                   "counter": idle(command=["./counter"])}, logs={"console": False})
    counter = cluster.pids("counter")
    with Load(port, "/durum", clients=2) as fresh, Load(port, "/durum", clients=2, keep_alive=True) as kept:
        for turn in range(50):
            restart = in_background(cluster, "restart", "web") if turn % 2 else None
            time.sleep(chance.uniform(0, 0.08))
            if ordeal == "upgrade":
                cluster.run("upgrade")
            else:
                kill(cluster.process.pid)
                if turn % 3 == 0:  # and the next one, somewhere in its adoption
                    cluster.launch()
                    time.sleep(chance.uniform(0, 0.02))
                    kill(cluster.process.pid)
                cluster.start()
            if restart:
                restart.wait(60)
            pids = all_ready(cluster, "web", 3)
            wait_for(lambda: sorted(named(cluster, "worker")) == sorted(pids))
    assert fresh.lost == kept.lost == [] and fresh.answered > 50 and kept.answered > 50
    assert cluster.pids("counter") == counter and len(named(cluster, "kume-keeper")) == 1
    assert [worker["restarts"] for worker in cluster.service("web")["workers"]] == [0, 0, 0]
    cluster.run("shutdown")
    logged = list(map(int, re.findall(r"line (\d+)$", cluster.log("counter"), re.M)))
    assert logged == list(range(int((cluster.dir / "count").read_text())))


def test_killing_the_keeper_at_any_moment_of_an_upgrade_replaces_no_worker(cluster, chance):
    pids = cluster.start({"app": idle(workers=100)}).pids("app")
    began = time.monotonic()
    cluster.run("upgrade")
    duration = time.monotonic() - began
    for _ in range(48):
        keeper = cluster.status()["supervisor"]["keeper_pid"]
        wait_for(lambda: named(cluster, "kume-keeper") == [keeper])
        handle = os.pidfd_open(keeper)
        upgrade = in_background(cluster, "upgrade")
        time.sleep(chance.uniform(0, duration))
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(handle, signal.SIGKILL)
        os.close(handle)
        assert upgrade.wait(30) == 0 and cluster.pids("app") == pids


def test_a_kill_during_start_up_doubles_no_worker(cluster, chance):
    line = "echo $KUME_WORKER >> started; exec sleep 600"
    cluster.write({"app": idle(command=["sh", "-c", line], workers=30)})
    for _ in range(15):
        cluster.launch()
        time.sleep(chance.uniform(0, 0.06))
        kill(cluster.process.pid)
        pids = all_ready(cluster.start(), "app", 30)
        wait_for(lambda: sorted(named(cluster, "sleep")) == sorted(pids))
        cluster.run("shutdown")
        starts = collections.Counter((cluster.dir / "started").read_text().split())
        assert starts == {str(slot): 1 for slot in range(30)}
        (cluster.dir / "started").unlink()


def test_a_kill_during_shutdown_leaves_nothing_behind(cluster, chance):
    slow = ["sh", "-c", "trap 'sleep 0.03; exit' TERM; sleep 600 & wait"]
    cluster.write({"db": idle(command=slow), "web": web(free_port(), workers=3, depends_on=["db"])})
    for turn in range(15):
        cluster.start()
        cluster.process.terminate()
        time.sleep(chance.uniform(0, 0.05))
        cluster.process.kill()
        cluster.process.wait()
        if turn % 2:
            cluster.start()
            assert sorted(all_ready(cluster, "web", 3)) == sorted(named(cluster, "worker"))
        assert cluster.run("shutdown", check=None).returncode in (0, 3)
        wait_for(lambda: cluster.processes() == [])
