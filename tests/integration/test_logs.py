"""Workers' output, from their pipes to the files, the console and the `logs` command."""

import json
import os
import pty
import random
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from support.basics import SANITIZED, alive, send_signal, wait_for

MIB = 1 << 20
LINE = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]{15}Z (\w+)\.(\d+)\[(\d+)\] (out|err): (.*)")
FLOOD = {"command": ["yes", "x" * 99], "min_uptime": "50ms"}
# Prints numbers until the file `stop` appears, and then how many.
COUNT = """
count = 0
while not os.path.exists("stop"):
    os.write(1, "".join(f"{count + i}\\n" for i in range(BATCH)).encode())
    count += BATCH
    time.sleep(0.002)
print("total", count)
"""


def python(cluster, code, **keys):
    """A service that runs `code` in the cluster's directory, and then stays."""
    command = [sys.executable, "-uc", f"import os, sys, time\n{code}\ntime.sleep(600)"]
    return {"command": command, "dir": str(cluster.dir), "min_uptime": "50ms", **keys}


def counter(cluster, batch=1, **keys):
    return python(cluster, COUNT.replace("BATCH", str(batch)), **keys)


def stored(cluster, name):
    """Every line of a service's files, oldest first."""
    files = (cluster.dir / "state/logs").glob(f"{name}.log*")
    ordered = sorted(files, key=lambda path: -int(path.suffix[1:].replace("log", "0")))
    return [line for path in ordered for line in path.read_text().split("\n")[:-1]]


def texts(lines):
    return [LINE.fullmatch(line)[5] for line in lines]


def records(cluster, *arguments):
    return [json.loads(line) for line in cluster.run(*arguments, "--json").stdout.splitlines()]


def selected(cluster, *arguments):
    return [record["text"] for record in records(cluster, "logs", *arguments)]


def keeper(cluster):
    return wait_for(lambda: cluster.status()["supervisor"]["keeper_pid"], what="a keeper")


def stop_counting(cluster, name):
    """Gives the lines that `counter` wrote."""
    (cluster.dir / "stop").touch()
    last = wait_for(lambda: re.search(r"total (\d+)\n", cluster.log(name)))
    return [*map(str, range(int(last[1]))), last[0].strip()]


def replace_worker(cluster, name):
    (victim,) = wait_for(lambda: cluster.pids(name))
    send_signal(victim, signal.SIGKILL)
    wait_for(lambda: cluster.pids(name) not in ([], [victim]), what="a replacement")


def memory_kb(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return sum(int(re.search(rf"{kind}:\s*(\d+)", status)[1]) for kind in ("RssAnon", "RssShmem"))


def answering(cluster):
    return cluster.run("status", check=None).returncode in (0, 1)


def test_lines_carry_their_origin_and_stay_private(cluster):
    cluster.start({"web": python(cluster, "print('hello'); print('oops', file=sys.stderr)", workers=2)})
    wait_for(lambda: len(stored(cluster, "web")) == 4)
    workers = cluster.service("web")["workers"]
    assert {LINE.fullmatch(line).groups() for line in stored(cluster, "web")} == {
        ("web", str(worker["slot"]), str(worker["pid"]), *rest)
        for worker in workers for rest in (("out", "hello"), ("err", "oops"))}
    wait_for(lambda: f"web.0[{workers[0]['pid']}] out: hello\n" in cluster.console())
    assert "\x1b" not in cluster.console()
    assert workers[1]["pid"] in [json.loads(line)["pid"] for line in stored(cluster, "@events")]
    logs = cluster.dir / "state/logs"
    assert [path for path in (logs, *logs.iterdir()) if path.stat().st_mode & 0o007] == []


def test_numbered_lines_come_through_many_rotations_once_and_in_order(cluster):
    service = python(cluster, "for n in range(100_000): print(n)", workers=2)
    cluster.start({"web": service}, logs={"max_size": "100KB", "keep": 1000, "console": False})
    wait_for(lambda: len(records(cluster, "logs", "web", "-n", 2, "--grep", "99999")) == 2, 60)
    lines = [LINE.fullmatch(line) for line in stored(cluster, "web")]
    for slot in "01":
        assert [line[5] for line in lines if line[2] == slot] == list(map(str, range(100_000)))
    sizes = [path.stat().st_size for path in (cluster.dir / "state/logs").glob("web.log*")]
    assert len(sizes) > 50 and max(sizes) <= 102_400


def test_the_log_is_renamed_or_deleted_from_outside(cluster):
    cluster.start({"web": counter(cluster)})
    log, descriptors = cluster.dir / "state/logs/web.log", f"/proc/{keeper(cluster)}/fd"
    wait_for(log.read_text)
    before = len(os.listdir(descriptors))
    for turn in range(100):
        log.rename(cluster.dir / "moved") if turn % 2 else log.unlink()
        wait_for(log.read_text)
    log.parent.rename(cluster.dir / "moved-dir")
    wait_for(log.read_text)
    wait_for(lambda: len(os.listdir(descriptors)) <= before)


@pytest.mark.parametrize("form", ["text", "json", "raw"])
def test_long_partial_and_binary_lines(cluster, form):
    code = f"""
for piece in (b"a" * {MIB}, b"\\nsl", b"ow\\n", bytes(range(11, 256)) + b"\\0\\n", b"last words"):
    os.write(2, b"between\\n")
    while piece:
        piece = piece[os.write(1, piece):]
    time.sleep(0.02)
os.kill(os.getpid(), 9)"""
    cluster.start({"web": python(cluster, code, restart="never")}, logs={"format": form})
    wait_for(lambda: "last words" in cluster.log("web"))
    found = [text for text in selected(cluster, "web", "-n", 100) if text != "between"]
    assert [len(found), found[0] == "a" * MIB, found[1], found[3]] == [4, True, "slow", "last words"]
    assert r"\xfe\xff" in found[2]

    content = (cluster.dir / "state/logs/web.log").read_bytes()
    shown = [cluster.run("logs", "web", *option).stdout for option in ([], ["--json"])]
    if form == "raw":
        assert bytes(range(11, 256)) + b"\0\n" in content
    else:
        shown += [content.decode(), cluster.console()]
    assert not re.search("[\0-\x08\x0b-\x1f\x7f-\x9f\ufffd]", "".join(shown))


def test_a_flood_starves_nobody(cluster):
    flood = {**FLOOD, "workers": 2, "logs": {"max_size": "1MB", "keep": 1, "console": False}}
    cluster.start({"flood": flood, "quiet": counter(cluster), "victim": python(cluster, "")})
    replace_worker(cluster, "victim")
    assert stop_counting(cluster, "quiet") == texts(stored(cluster, "quiet"))
    assert SANITIZED or memory_kb(keeper(cluster)) < 30_000


def test_the_console_stalls_and_then_closes(cluster):
    flood = {**counter(cluster, batch=1000), "logs": {"keep": 100}}
    cluster.write({"flood": flood, "victim": python(cluster, "")})
    supervisor = cluster.launch(stdout=subprocess.PIPE)
    wait_for(lambda: answering(cluster))
    wait_for(lambda: (cluster.dir / "state/logs/flood.log").stat().st_size > 12 * MIB, 60)
    replace_worker(cluster, "victim")
    first_keeper = keeper(cluster)
    assert SANITIZED or memory_kb(first_keeper) < 30_000

    supervisor.stdout.close()
    wait_for(lambda: re.search(r"dropped \d+ lines from the console", cluster.log("@events")))
    replace_worker(cluster, "victim")
    assert stop_counting(cluster, "flood") == texts(stored(cluster, "flood"))
    assert keeper(cluster) == first_keeper


def test_a_stalled_console_does_not_hold_up_a_shutdown(cluster):
    cluster.write({"flood": FLOOD}, logs={"files": False})
    supervisor = cluster.launch(stdout=subprocess.PIPE)
    with supervisor.stdout:
        wait_for(lambda: answering(cluster) and cluster.pids("flood"))
        cluster.run("shutdown", timeout=30)
        assert supervisor.wait(30) == 0


def test_a_console_that_is_the_only_log_slows_the_worker(cluster):
    code = "sys.stdout.write(''.join(f'{n:099}\\n' for n in range(100_000)) + 'done\\n')"
    cluster.write({"web": python(cluster, code)}, logs={"files": False})
    seen = []
    with cluster.launch(stdout=subprocess.PIPE, text=True).stdout as console:
        time.sleep(0.5)  # falls behind on purpose
        while not (line := console.readline()).endswith(" out: done\n"):
            assert line
            seen += re.findall(r" out: (\d+)$", line)
    assert list(map(int, seen)) == list(range(100_000))
    assert not (cluster.dir / "state/logs").exists()


def test_the_journal_gets_priorities_and_no_time(cluster):
    ours, theirs = socket.socketpair()
    status = os.fstat(theirs.fileno())
    cluster.env["JOURNAL_STREAM"] = f"{status.st_dev}:{status.st_ino}"
    cluster.write({"web": python(cluster, "print('plain'); print('<2>own'); exit(3)", restart="never")})
    with ours, theirs, ours.makefile() as journal:
        ours.settimeout(20)
        cluster.launch(stdout=theirs)
        expected = [r"<6>web\.0\[\d+\] out: plain\n", r"<2>web\.0\[\d+\] out: own\n",
                    r"<[34]>web crash: .*\n"]
        while expected:
            line = journal.readline()
            assert re.match(r"<\d>(web|kume)", line)
            expected = [pattern for pattern in expected if not re.fullmatch(pattern, line)]


@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_gets_colour_from_us_alone(cluster, no_color):
    cluster.env.update(NO_COLOR=no_color, TERM="xterm")
    cluster.write({"web": python(cluster, r"print('\033[2Jhello')")})
    master, terminal = pty.openpty()
    cluster.launch(stdout=terminal)
    os.close(terminal)
    with open(master) as screen:
        line = next(line for line in screen if "hello" in line)
    assert line.endswith("\\x1b[2Jhello\n") and ("\033[" in line) == (not no_color)


def test_the_disk_fills_and_space_returns(cluster):
    if subprocess.run(["unshare", "-m", "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    state = cluster.dir / "state"
    state.mkdir()
    cluster.write({"web": counter(cluster, batch=20), "victim": python(cluster, "print('up')")})
    mount = 'mount -t tmpfs -o size=32m none "$0" && exec "$@"'
    supervisor = cluster.launch("unshare", "-m", "sh", "-c", mount, state)
    inside = Path(f"/proc/{supervisor.pid}/root{state}")
    log = inside / "logs/web.log"
    wait_for(log.read_text)

    with pytest.raises(OSError), open(inside / "ballast", "wb", buffering=0) as ballast:
        for _ in range(33):
            ballast.write(bytes(MIB))
    wait_for(lambda: re.search("web log_failed: .*No space left", cluster.console()))
    replace_worker(cluster, "victim")
    for command in (["restart", "victim"], ["scale", "victim", 2], ["reload"], ["status"]):
        cluster.run(*command)

    (inside / "ballast").unlink()
    wait_for(lambda: "kume: dropped" in log.read_text())
    (cluster.dir / "stop").touch()
    content = wait_for(lambda: re.fullmatch(r"(?s).* total \d+\n", log.read_text()))[0]
    expected = 0
    for line in content.splitlines()[:-1]:
        if note := re.search(r" web kume: dropped (\d+) lines?: .*No space left", line):
            expected += int(note[1])
        else:
            assert LINE.fullmatch(line)[5] == str(expected)
            expected += 1
    assert content.endswith(f" total {expected}\n")


def test_logs_selects_lines_with_or_without_a_supervisor(cluster):
    code = "for n in range(500): print(os.environ['KUME_SERVICE'], n)"
    cluster.start({"a": python(cluster, code, workers=2),
                   "b": python(cluster, code, logs={"format": "json"}, depends_on=["a"])},
                  logs={"max_size": "20KB"})
    wait_for(lambda: len(records(cluster, "logs", "-n", 5000)) == 1500)

    for _ in ("running", "stopped"):
        assert selected(cluster, "b", "-n", 2) == ["b 498", "b 499"]
        assert selected(cluster, "a", "--worker", 1, "-n", 500) == [f"a {n}" for n in range(500)]
        assert sorted(selected(cluster, "--grep", " 7$")) == ["a 7", "a 7", "b 7"]
        everything = records(cluster, "logs", "-n", 5000)
        times = [record["time"] for record in everything]
        assert times == sorted(times)
        recent = records(cluster, "logs", "-n", 5000, "--since", times[700])
        assert recent == everything[times.index(times[700]):]
        assert cluster.run("logs", "b", "-n", 1).stdout.endswith(" out: b 499\n")
        assert {"a", "b"} <= {event["service"] for event in records(cluster, "events")}
        cluster.run("shutdown", check=None)
    assert "regular expression" in cluster.run("logs", "--grep", "(", check=2).output
    assert "not a time" in cluster.run("logs", "--since", "soon", check=2).output


def test_a_raw_log_among_others_is_skipped_aloud(cluster):
    cluster.start({"a": python(cluster, "print('stamped')"),
                   "b": python(cluster, "print('bare')", logs={"format": "raw"})})
    wait_for(lambda: len(records(cluster, "logs")) == 2)
    for option in ("--since", "1h"), ("--worker", 0):
        assert selected(cluster, *option) == ["stamped"]
        assert "skipped: the log of b is in the raw format" in cluster.run("logs", *option).stderr
        assert "raw format" in cluster.run("logs", "b", *option, check=2).stderr


def test_a_workers_last_lines_outlast_the_keeper(cluster):
    cluster.start({"web": python(cluster, "print('I am', os.getpid())", workers=2, restart="never")})
    wait_for(lambda: len(records(cluster, "logs")) == 2)
    victim, old_keeper = cluster.pids("web")[0], keeper(cluster)
    send_signal(old_keeper, signal.SIGKILL)
    wait_for(lambda: not alive(old_keeper) and keeper(cluster) != old_keeper, what="a new keeper")
    send_signal(victim, signal.SIGKILL)
    shown = wait_for(lambda: re.findall(r"\| (.*)", cluster.run("status", "web", check=None).stdout))
    assert shown == [f"I am {victim}"]


def test_following_goes_across_rotations_and_restarts(cluster):
    cluster.start({"web": counter(cluster, batch=10)}, logs={"max_size": "20KB", "keep": 1000})
    seen = []
    with subprocess.Popen(cluster.command("logs", "web", "-f", "-n", 10**9, "--json"), env=cluster.env,
                          stdout=subprocess.PIPE) as follower:
        arriving = (json.loads(line)["text"] for line in follower.stdout)
        reader = threading.Thread(target=lambda: [seen.append(text) for text in arriving])
        reader.start()
        try:
            wait_for(lambda: len(seen) > 2000)
            cluster.run("restart", "web")
            cluster.run("shutdown")
            cluster.start()
            stop_counting(cluster, "web")
            wait_for(lambda: seen[-1].startswith("total"))
        finally:
            follower.terminate()
            reader.join()
    assert seen == texts(stored(cluster, "web"))


@pytest.mark.parametrize("tty", [False, True])
@pytest.mark.parametrize("victims", [("keeper_pid",), ("keeper_pid", "pid", "upgrade")])
def test_kills_and_upgrades_lose_and_double_no_line(cluster, victims, tty):
    cluster.start({"web": counter(cluster, batch=100, tty=tty)},
                  logs={"max_size": "300KB", "keep": 1000, "console": False})
    workers = cluster.pids("web")
    for turn in range(30):
        victim, old_keeper = victims[turn % len(victims)], keeper(cluster)
        time.sleep(random.random() / 100)
        if victim == "upgrade":
            cluster.run("upgrade")
        elif victim == "pid":
            cluster.process.kill()
            cluster.process.wait()
            cluster.start()
        else:
            send_signal(old_keeper, signal.SIGKILL)
            wait_for(lambda: not alive(old_keeper) and keeper(cluster) != old_keeper, what="a new keeper")
    assert cluster.pids("web") == workers
    assert stop_counting(cluster, "web") == texts(stored(cluster, "web"))
