"""Starting, restarting and stopping workers."""

import glob
import os
import signal
import socket
import subprocess
import time

import pytest

from support.basics import alive, free_port, send_signal, wait_for
from support.client import get_json
from support.services import (READY, all_ready, as_nobody, events, idle, kill, named, needs_root, shell,
                              status_of, web)


def test_an_exit_is_logged_with_its_cause_and_its_replacement(cluster):
    status = free_port()
    cluster.start({"app": shell(f"echo hello; {READY}; exec sleep 600", workers=2)}, status={"listen": status})
    first, second = cluster.pids("app")
    kill(first)
    new, same = all_ready(cluster, "app", 2, without=[first])
    assert same == second
    slot = get_json(status, "/durum")["services"][0]["workers"][0]
    assert (slot["pid"], slot["restarts"], slot["last_exit"]["signal"]) == (new, 1, "SIGKILL")
    wait_for(lambda: f"replaced by pid {new}" in cluster.console())
    assert any(f"app.0[{first}]" in line and line.endswith("hello") for line in cluster.console().splitlines())


def test_delays_grow_to_the_cap_and_it_recovers_unaided(cluster):
    line = f"date +%s.%N >> tries; test -e go || exit 3; {READY}; exec sleep 600"
    cluster.start({"app": shell(line, backoff={"min": "100ms", "max": "800ms"})})
    tries = cluster.dir / "tries"
    wait_for(lambda: len(tries.read_text().split()) >= 8)
    assert "exited with code 3" in cluster.run("status", check=1).output
    (cluster.dir / "go").touch()
    all_ready(cluster, "app", 1)
    times = list(map(float, tries.read_text().split()))
    for gap, least in zip([b - a for a, b in zip(times, times[1:])], [0, 0.1, 0.2, 0.4, 0.64, 0.64, 0.64]):
        assert gap >= least
    waits = [e["message"].rpartition("next try in ")[2] for e in events(cluster, "crash")[1:]]
    assert all(wait.endswith("ms") and float(wait[:-2]) <= 800 for wait in waits), waits


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_inherited_signal_settings_and_fds_reach_no_worker(cluster, stop):
    def spoil():
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM, signal.SIGUSR1, signal.SIGCHLD})
        for number in (signal.SIGPIPE, signal.SIGINT, signal.SIGHUP, signal.SIGCHLD):
            signal.signal(number, signal.SIG_IGN)

    cluster.write({"app": idle(listen=free_port(), **{"pass": "activation"})}, status={"listen": free_port()})
    with open(os.devnull) as stray:
        cluster.launch(preexec_fn=spoil, pass_fds=[stray.fileno()])
    wait_for(lambda: "every service is ready" in cluster.console())
    kill(cluster.pids("app")[0])
    (pid,) = all_ready(cluster, "app", 1)
    assert int(status_of(pid)["SigBlk"], 16) == int(status_of(pid)["SigIgn"], 16) == 0
    assert sorted(os.listdir(f"/proc/{pid}/fd")) == ["0", "1", "2", "3"]
    send_signal(cluster.process.pid, stop)
    assert cluster.process.wait(20) == 0
    assert cluster.processes() == []


def test_a_worker_that_ignores_its_signal_is_killed_at_the_deadline(cluster):
    cluster.start({"app": shell(f"trap '' TERM; {READY}; exec sleep 600", stop_timeout="700ms")})
    (pid,) = cluster.pids("app")
    began = time.monotonic()
    cluster.run("stop", "app")
    assert time.monotonic() - began >= 0.7 and not alive(pid)
    assert cluster.service("app")["workers"][0]["last_exit"]["signal"] == "SIGKILL"
    cluster.run("shutdown")
    cluster.run("status", check=3)


def test_a_second_interrupt_kills(cluster):
    cluster.start({"app": shell(f"trap '' TERM; sleep 600 & {READY}; wait", stop_timeout="10m")})
    send_signal(cluster.process.pid, signal.SIGINT)
    wait_for(lambda: cluster.pids("app", "stopping"))
    send_signal(cluster.process.pid, signal.SIGINT)
    cluster.process.wait(20)
    assert cluster.processes() == []


def test_a_start_that_cannot_work_is_one_error_and_leaves_nothing(cluster):
    def refused(services, *words, **top):
        cluster.write({"fine": idle(listen="unix:fine.sock"), **services}, **top)
        done = cluster.run(check=None)
        assert done.returncode in (1, 2) and len(done.output.splitlines()) == 1, done.output
        assert all(word in done.stderr for word in words), done.stderr
        assert cluster.processes() == [] and not list(cluster.dir.glob("*sock*"))

    with socket.create_server(("127.0.0.1", port := free_port())):
        refused({"app": web(port, essential=True)}, "app", str(port), "Address already in use")
        refused({}, str(port), "in use", status={"listen": port})
    refused({"app": idle(command=["./missing"], essential=True)}, "app", "missing", "No such file")
    refused({"app": idle(command=["no-such-program"], essential=True)}, "no-such-program", "PATH")
    refused({"app": idle(dir="nowhere", essential=True)}, "nowhere", "No such file")
    refused({"app": idle(user="no-such-user", essential=True)}, "no-such-user")
    refused({"app": idle(env_file="no.env", essential=True)}, "app", "no.env", "No such file")
    refused({"db": idle(dir="nowhere"), "app": idle(depends_on="db", essential=True)}, "db", "nowhere")
    refused({"app": idle(wokers=2)}, "kume.yaml:", "wokers", "workers")


def test_a_second_supervisor_on_the_file_is_refused(cluster):
    before = cluster.start({"app": idle()}).pids("app")
    assert f"another supervisor (pid {cluster.process.pid})" in cluster.run(check=1).stderr
    assert cluster.pids("app") == before == named(cluster, "sleep")


def test_a_failed_spawn_names_the_step_and_its_errno(cluster):
    cluster.script("crlf", "#!/bin/sh\r\necho\r\n")
    cluster.script("plain", "echo\n")
    cluster.write({"crlf": {"command": ["./crlf"]}, "plain": {"command": ["./plain"]}, "good": idle()})
    said = cluster.run("--detach", check=1).stderr
    assert "CRLF" in said and "Exec format error" in said
    assert "cannot execute" in cluster.run("status", "plain", check=1).stdout
    assert len(cluster.pids("good")) == 1


def test_restart_policies_and_autostart(cluster):
    def counted(name, code, **settings):
        return shell(f"echo >> {name}; exit {code}", backoff={"min": "10ms", "max_restarts": 2}, **settings)

    cluster.start({"always": counted("always", 0), "never": counted("never", 1, restart="never"),
                   "failing": counted("failing", 1, restart="on-failure"),
                   "fine": counted("fine", 4, restart="on-failure", success_codes=[4]),
                   "manual": idle(autostart=False)})
    expected = {"always": "failed", "never": "failed", "failing": "failed", "fine": "done", "manual": "stopped"}
    wait_for(lambda: {s["name"]: s["state"] for s in cluster.status()["services"]} == expected)
    wait_for(lambda: len(events(cluster, "ended")) == 3)  # a service also shows as failed between its tries
    runs = {name: len((cluster.dir / name).read_text()) for name in ("always", "never", "failing", "fine")}
    assert runs == {"always": 3, "never": 1, "failing": 3, "fine": 1}
    cluster.run("start", "manual", "fine")
    assert len(cluster.pids("manual")) == 1 and len((cluster.dir / "fine").read_text()) == 2


def test_stepping_the_wall_clock_moves_no_timer_and_no_uptime(cluster):
    offset = cluster.dir / "offset"
    offset.write_text("+0")
    stubborn = shell(f"trap '' TERM; {READY}; exec sleep 600", inherit_env=["KUME_TEST", "PATH"])
    cluster.write({"app": {**stubborn, "stop_timeout": "2s"}, "other": {**stubborn, "stop_signal": "KILL"}})
    cluster.launch("env", f"LD_PRELOAD={glob.glob('/usr/lib/*/faketime/libfaketimeMT.so.1')[0]}",
                   f"FAKETIME_TIMESTAMP_FILE={offset}", "FAKETIME_NO_CACHE=1", "DONT_FAKE_MONOTONIC=1",
                   "ASAN_OPTIONS=verify_asan_link_order=0")
    born = time.monotonic()
    wait_for(lambda: "every service is ready" in cluster.console())
    for step in ("+1h", "-1h"):
        cluster.run("start", "app")
        began = time.monotonic()
        stopping = subprocess.Popen(cluster.command("stop", "app"), env=cluster.env)
        wait_for(lambda: cluster.pids("app", "stopping"))
        cluster.script("offset", step)
        assert 0 <= cluster.service("other")["workers"][0]["uptime_s"] <= time.monotonic() - born + 0.2
        assert stopping.wait(30) == 0 and time.monotonic() - began >= 2


@needs_root
def test_it_outlasts_running_out_of_fds(cluster):
    cluster.write({"app": idle(workers=2, backoff={"max": "200ms"})})
    cluster.launch("prlimit", "--nofile=200:200")
    wait_for(lambda: "every service is ready" in cluster.console())
    kept = cluster.pids("app")
    assert "Too many open files" in cluster.run("scale", "app", 100, check=1).output
    cluster.run("scale", "app", 3)
    assert all_ready(cluster, "app", 3)[:2] == kept


@needs_root
def test_a_failing_fork_backs_off_and_recovers(cluster):
    as_nobody(cluster)
    # The limit counts a user's processes, so this takes a uid that nothing else has.
    uid = 40000 + os.getpid() % 20000
    os.chown(cluster.dir, uid, uid)
    cluster.options.update(user=uid, group=uid)
    cluster.write({"app": idle(workers=2, backoff={"max": "200ms"}), "filler": idle(workers=20)})
    cluster.launch("prlimit", "--nproc=40:40")
    wait_for(lambda: "every service is ready" in cluster.console())
    cluster.options = {}
    assert "cannot create a process" in cluster.run("scale", "app", 25, check=1).output
    # The slots that still fail take whatever is free, so that no thread can be had for a client.
    wait_for(lambda: len(events(cluster, "crash_loop")) > 0)
    cluster.run("stop", "filler")
    all_ready(cluster, "app", 25)


def test_a_stop_does_not_wait_for_a_probe(cluster):
    cluster.start({"app": idle(health={"exec": "tail -f /dev/null", "interval": "10ms", "timeout": "10m"})})
    wait_for(lambda: named(cluster, "tail"))
    cluster.run("shutdown", timeout=20)


def test_a_port_can_be_bound_again_as_soon_as_its_service_has_ended(cluster):
    cluster.start({"app": web(free_port(), command=["sleep", "0.2"], restart="never", autostart=False)})
    starts = [subprocess.Popen(cluster.command("start", "app"), env=cluster.env) for _ in range(3)]
    assert [start.wait(20) for start in starts] == [0, 0, 0]


def test_a_deleted_state_directory_is_made_again(cluster):
    (pid,) = cluster.start({"app": idle(dir="${KUME_STATE_DIR}")}).pids("app")
    (cluster.dir / "state/services/app").rmdir()
    kill(pid)
    all_ready(cluster, "app", 1, without=[pid])


def test_a_probe_that_cannot_start_shows_its_command_to_no_open_page(cluster):
    health = {"exec": ["curl -u me:SECRET"], "interval": "10ms", "failures": 1}
    cluster.start({"app": idle(health=health)}, status={"listen": (port := free_port())})
    wait_for(lambda: events(cluster, "crash_loop"))
    assert "SECRET" not in str([get_json(port, "/durum"), events(cluster)])
