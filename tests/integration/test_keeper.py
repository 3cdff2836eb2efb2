"""The supervisor's own death, and the keeper's."""

import os
import re
import shutil
import signal
import subprocess
import time

import pytest

from support.basics import SUPERVISOR, alive, free_port, send_signal, wait_for
from support.client import Load, get_json
from support.services import (READY, all_ready, as_nobody, environment_of, events, idle, install_copy, kill,
                              named, needs_root, shell, web)


def keeper(cluster):
    return cluster.status()["supervisor"]["keeper_pid"]


def summary(cluster):
    return {s["name"]: (s["state"], s["wanted"], [(w["pid"], w["restarts"]) for w in s["workers"]])
            for s in cluster.status()["services"]}


def test_the_next_supervisor_adopts_everything(cluster):
    talker = shell("while :; do echo tick; sleep 0.01; done", min_uptime="20ms")
    cluster.start({"web": web(port := free_port(), watchdog="400ms"), "off": idle(), "talker": talker})
    kill(victim := cluster.pids("web")[0])
    all_ready(cluster, "web", 1, without=[victim])
    cluster.run("scale", "web", 3)
    cluster.run("stop", "off")
    before = summary(cluster)
    with Load(port, "/durum") as load:
        kill(cluster.process.pid)
        assert "unsupervised" in cluster.run("status", check=3).output
        goal = cluster.log("talker").count("tick") + 150
        wait_for(lambda: cluster.log("talker").count("tick") > goal)
        assert summary(cluster.start()) == before
    assert load.lost == [] and named(cluster, "kume-keeper") == [keeper(cluster)]
    kill(victim := cluster.pids("web")[1])
    all_ready(cluster, "web", 3, without=[victim])


def test_it_replaces_those_that_died_and_applies_the_file(cluster):
    job = shell("echo >> runs; exec sleep 600", type="oneshot", restart="on-failure", autostart=False)
    cluster.start({"app": idle(workers=2), "job": job})
    starting = subprocess.Popen(cluster.command("start", "job"), env=cluster.env)
    wait_for((cluster.dir / "runs").exists)
    (dead, kept), (running,) = cluster.pids("app"), cluster.pids("job")
    for pid in (cluster.process.pid, dead, running):
        kill(pid)
    assert starting.wait(20) != 0
    cluster.start({"app": idle(workers=3), "job": job, "new": idle()})
    assert all_ready(cluster, "app", 3, without=[dead])[1] == kept and len(cluster.pids("new")) == 1
    assert cluster.service("job")["state"] == "failed" and (cluster.dir / "runs").read_text() == "\n"


@pytest.mark.skipif(tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < (6, 15), reason="needs Linux 6.15")
def test_an_adopted_oneshot_that_succeeds_lets_its_dependant_start(cluster):
    cluster.write({"job": shell("until test -e go; do sleep 0.02; done", type="oneshot"),
                   "app": idle(depends_on=["job"])})
    cluster.launch()
    wait_for(lambda: "started, generation" in cluster.console())
    kill(cluster.process.pid)
    cluster.launch()
    wait_for(lambda: "has adopted 1" in cluster.console())
    (cluster.dir / "go").touch()
    all_ready(cluster, "app", 1)


def test_a_broken_file_does_not_keep_it_from_adopting(cluster):
    before = summary(cluster.start({"app": idle()}))
    kill(cluster.process.pid)
    cluster.config.write_text("services: [")
    assert "not applied" in cluster.run("--detach", check=1).stderr
    assert summary(cluster) == before


def test_readiness_said_to_no_supervisor_is_not_lost(cluster):
    line = f"until test -e go; do sleep 0.02; done; for i in $(seq 30); do {READY}; done; touch said; sleep 600"
    cluster.write({"app": shell(line, ready="notify", start_timeout="2s")})
    cluster.launch()
    wait_for(lambda: "started, generation" in cluster.console())
    pids = cluster.pids("app", "starting")
    kill(cluster.process.pid)
    (cluster.dir / "go").touch()
    wait_for((cluster.dir / "said").exists)
    time.sleep(2)  # away for longer than start_timeout
    assert cluster.start().pids("app") == pids


SLOW_KEEPER = """#include <string.h>
#include <unistd.h>
__attribute__((constructor)) static void hold(int count, char** words) {
  while (strcmp(words[0], "kume-keeper") == 0 && access(RELEASE, F_OK) != 0) usleep(1000);
}"""


def slow_keeper(cluster):
    """A library to preload, and a file without which a keeper that has the library does not get going."""
    slow, release = cluster.dir / "slow.so", cluster.dir / "release"
    subprocess.run(["cc", "-shared", "-fPIC", f'-DRELEASE="{release}"', "-o", slow, "-xc", "-"],
                   input=SLOW_KEEPER, text=True, check=True)
    return slow, release


def test_readiness_said_between_two_keepers_is_not_lost(cluster):
    slow, release = slow_keeper(cluster)
    line = f"touch up; until test -e go; do sleep 0.01; done; {READY}; touch said; exec sleep 600"
    cluster.write({"app": shell(line, ready="notify")})
    cluster.launch()
    wait_for((cluster.dir / "up").exists)
    pids, old = cluster.pids("app", "starting"), keeper(cluster)
    kill(cluster.process.pid)
    cluster.launch("env", f"LD_PRELOAD={slow}")
    wait_for(lambda: cluster.run("status", check=None).returncode == 1 and keeper(cluster) != old)
    kill(cluster.process.pid)
    (cluster.dir / "go").touch()
    wait_for((cluster.dir / "said").exists)
    release.touch()
    wait_for(lambda: not alive(old))
    cluster.launch()
    wait_for(lambda: cluster.run("status", check=None).returncode == 0)
    assert cluster.pids("app") == pids


def test_killing_the_new_keeper_of_an_upgrade_leaves_just_one(cluster):
    slow, release = slow_keeper(cluster)
    release.touch()
    cluster.env["LD_PRELOAD"] = str(slow)
    before, old = summary(cluster.start({"app": idle()})), keeper(cluster)
    release.unlink()
    cluster.run("upgrade")
    kill(new := keeper(cluster))
    release.touch()
    wait_for(lambda: keeper(cluster) not in (old, new) and named(cluster, "kume-keeper") == [keeper(cluster)])
    kill(cluster.process.pid)
    assert summary(cluster.start()) == before


@pytest.mark.parametrize("options", [[], ["--kill"]])
def test_shutdown_stops_unsupervised_workers(cluster, options):
    cluster.start({"app": shell(f"trap 'touch gently; exit' TERM; setsid sleep 600 & {READY}; wait")})
    kill(cluster.process.pid)
    cluster.run("shutdown", *options)
    assert cluster.processes() == [] and (cluster.dir / "gently").exists() == (not options)
    assert "unsupervised" not in cluster.run("status", check=3).output


def test_a_killed_keeper_is_replaced_by_one_that_holds_everything(cluster):
    before = summary(cluster.start({"web": web(port := free_port(), workers=2)}))
    with Load(port, "/durum") as load:
        kill(old := keeper(cluster))
        wait_for(lambda: keeper(cluster) not in (old, None) and events(cluster, "keeper"))
        kill(cluster.process.pid)
        assert summary(cluster.start()) == before
    assert load.lost == []


def test_a_stopped_keeper_is_replaced_and_no_line_is_lost(cluster):
    line = "until test -e go; do sleep 0.02; done; seq 100000; touch written; exec sleep 600"
    before = summary(cluster.start({"app": shell(line, min_uptime="20ms")}, logs={"console": False}))
    send_signal(stopped := keeper(cluster), signal.SIGSTOP)
    (cluster.dir / "go").touch()
    wait_for((cluster.dir / "written").exists, 8)
    wait_for(lambda: cluster.log("app").count("\n") == 100000)
    assert not alive(stopped) and "was stopped" in events(cluster, "keeper")[0]["message"]
    kill(cluster.process.pid)
    assert summary(cluster.start()) == before


def test_a_keeper_that_was_stopped_with_no_supervisor_still_hands_over(cluster):
    before, stopped = summary(cluster.start({"app": idle()})), keeper(cluster)
    kill(cluster.process.pid)
    send_signal(stopped, signal.SIGSTOP)
    assert summary(cluster.start()) == before


def test_no_worker_starts_before_a_slow_keeper_is_sure_to_learn_of_it(cluster):
    slow, release = slow_keeper(cluster)
    cluster.write({"app": idle()})
    cluster.launch("env", f"LD_PRELOAD={slow}")
    wait_for(lambda: named(cluster, "sleep"))
    scaling = subprocess.Popen(cluster.command("scale", "app", 400), env=cluster.env)
    counts = []

    def no_more_start():
        time.sleep(0.3)
        counts.append(len(named(cluster, "sleep")))
        return counts[-1] > 1 and counts[-3:] == [counts[-1]] * 3

    wait_for(no_more_start)
    kill(cluster.process.pid)
    scaling.wait(20)
    started = named(cluster, "sleep")
    release.touch()
    wait_for(lambda: "unsupervised" in cluster.run("status", check=None).output)
    assert set(started) <= set(all_ready(cluster.start(), "app", 400))


def kill_both(cluster):
    pids = [cluster.process.pid, keeper(cluster)]
    send_signal(pids[0], signal.SIGSTOP)
    for pid in reversed(pids):
        kill(pid)


def test_after_both_die_the_next_start_cleans_up_and_serves(cluster):
    family = shell(f"setsid sleep 600 & {READY}; wait")
    cluster.start({"web": web(port := free_port(), workers=2), "family": family})
    kill_both(cluster)
    left = cluster.processes()
    cluster.start()
    assert len(left) == 4 and not any(map(alive, left))
    assert get_json(port, "/durum")["pid"] in cluster.pids("web")


def test_after_both_die_a_worker_lasts_only_until_it_writes(cluster):
    writer = shell("until test -e go; do sleep 0.02; done; echo line; exec sleep 600", min_uptime="20ms")
    cluster.start({"quiet": idle(), "writer": writer})
    (quiet,), (writing,) = cluster.pids("quiet"), cluster.pids("writer")
    kill_both(cluster)
    assert alive(writing)
    (cluster.dir / "go").touch()
    wait_for(lambda: not alive(writing))
    assert alive(quiet)


@needs_root
@pytest.mark.parametrize("dead", ["$supervisor", "$keeper $supervisor"])
def test_a_stale_pid_that_is_now_another_programs_is_never_signalled(cluster, dead):
    cluster.write({"app": idle()})
    script = f"""
        "$@" --detach
        field() {{ "$@" status --json | grep -o "\\"$name\\":[0-9]*" | sed -n "${{n}}s/.*://p"; }}
        supervisor=$(name=pid n=1 field "$@") worker=$(name=pid n=2 field "$@")
        keeper=$(name=keeper_pid n=1 field "$@")
        kill -STOP $supervisor && kill -9 $worker {dead}
        while test -e /proc/$worker; do sleep 0.05; done
        sleep 0.05
        echo $((worker - 1)) > /proc/sys/kernel/ns_last_pid
        sleep 600 &
        test $! = $worker
        "$@" --detach && "$@" restart app && "$@" shutdown
        grep -q 'S (sleeping)' /proc/$worker/status"""
    subprocess.run(["unshare", "--pid", "--fork", "--mount-proc", "bash", "-ec", script, "bash", *cluster.command()],
                   env=cluster.env, check=True, timeout=60)


@needs_root
def test_only_its_own_user_or_root_can_take_over_from_a_keeper(cluster):
    as_nobody(cluster)
    (pid,) = cluster.start({"app": idle()}).pids("app")
    site = os.path.dirname(environment_of(pid)["KUME_PEERS"])
    kill(cluster.process.pid)
    os.chmod(f"{site}/keeper.sock", 0o666)
    ask = (f"import socket as s; c = s.socket(s.AF_UNIX); c.connect('{site}/keeper.sock')\n"
           "try: c.send(bytes([0, 0, 0, 0, 0, 0, 5, 0])); print(len(c.recv(100)))\nexcept OSError: print(0)")
    for user, answered in (("daemon", False), ("nobody", True)):
        got = subprocess.check_output(["/usr/bin/python3", "-c", ask], user=user, cwd="/")
        assert (int(got) > 0) == answered
    cluster.options = {"user": "daemon", "cwd": "/"}
    cluster.run("shutdown", check=1)
    assert alive(pid)
    cluster.options = {}
    cluster.run("shutdown")
    assert not alive(pid)


def test_an_upgrade_keeps_pid_workers_and_exit_statuses(cluster):
    install_copy(cluster)
    before = summary(cluster.start({"web": web(port := free_port(), workers=2)}))
    for broken, words in (("#!/bin/sh\nexit 0\n", "not a Kume"), ("#!/bin/sh\necho no; exit 9\n", "code 9"),
                          ("junk", "Exec format")):
        cluster.script("bin/supervisor", broken)
        cluster.program = SUPERVISOR
        assert words in cluster.run("upgrade", check=1).output
    shutil.copy(SUPERVISOR, cluster.dir / "bin/new")
    (cluster.dir / "bin/new").replace(cluster.dir / "bin/supervisor")
    with Load(port, "/durum") as load:
        cluster.run("upgrade")
    assert load.lost == [] and summary(cluster) == before
    assert cluster.status()["supervisor"]["pid"] == cluster.process.pid
    for pid in (cluster.process.pid, keeper(cluster)):
        assert os.readlink(f"/proc/{pid}/exe") == f"{cluster.dir}/bin/supervisor"
    kill(victim := cluster.pids("web")[0])
    all_ready(cluster, "web", 2, without=[victim])
    assert cluster.service("web")["workers"][0]["last_exit"]["signal"] == "SIGKILL"
