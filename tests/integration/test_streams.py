"""A worker's standard input and output: `stdin`, `tty`, and the buffers of real runtimes."""

import json
import re
import shutil
import sys

import pytest

from support.basics import wait_for
from support.services import all_ready, environment_of, idle, kill, needs_root, shell

UNTIL_INPUT_ENDS = {
    "cat": ["cat"],
    "by-name": ["cat", "/dev/stdin"],
    "python": [sys.executable, "-c", "import sys; sys.stdin.read()"],
    "node": ["node", "-e", "process.stdin.on('end', () => process.exit()).resume()"],
    "esbuild": ["esbuild", "in.js", "--watch", "--outfile=out.js"],
}
PRINT_AND_WAIT = {
    "python": [sys.executable, "-c", "import time; print('hello'); time.sleep(600)"],
    "node": ["node", "-e", "console.log('hello'); setInterval(() => {}, 1000)"],
    "php": ["php", "-r", 'echo "hello\\n"; sleep(600);'],
    "ruby": ["ruby", "-e", "puts 'hello'; sleep"],
    "perl": ["perl", "-e", 'print "hello\\n"; sleep'],
    "stdio": ["sh", "-c", "(echo hello; sleep 600) | tr a b"],
}


def installed(commands):
    return {name: command for name, command in commands.items() if shutil.which(command[0])}


def logged(cluster, name):
    path = cluster.dir / f"state/logs/{name}.log"
    return path.read_bytes().decode() if path.exists() else ""


def test_open_input_outlasts_the_supervisor_and_the_keeper(cluster):
    (cluster.dir / "in.js").write_text("1\n")
    services = {name: idle(command=command, stdin="open", min_uptime="500ms")
                for name, command in installed(UNTIL_INPUT_ENDS).items()}
    cluster.start({**services, "null": {"command": ["cat"], "type": "oneshot"}})
    assert cluster.service("null")["state"] == "done"
    before = {name: all_ready(cluster, name, 1) for name in services}
    cluster.run("upgrade")
    kill(keeper := cluster.status()["supervisor"]["keeper_pid"])
    wait_for(lambda: cluster.status()["supervisor"]["keeper_pid"] not in (None, 0, keeper))
    kill(cluster.process.pid)
    cluster.start()
    assert {name: cluster.pids(name) for name in services} == before


def test_lines_appear_at_once(cluster):
    cluster.env.pop("PYTHONUNBUFFERED", None)
    commands = installed(PRINT_AND_WAIT)
    services = {name: idle(command=commands[name]) for name in ("python", "node", "php") if name in commands}
    services.update({f"{name}-tty": idle(command=command, tty=True) for name, command in commands.items()})
    cluster.start({**services, "buffered": idle(env={"PYTHONUNBUFFERED": ""})})
    for name in services:
        wait_for(lambda: "out: hello\n" in logged(cluster, name), what=name)
    assert environment_of(cluster.pids("buffered")[0])["PYTHONUNBUFFERED"] == ""


def test_a_terminal_has_a_size_and_changes_no_byte(cluster):
    cluster.env.pop("TERM", None)
    line = r"test -t 1 && test -t 2 && ! test -t 0 && stty size <&1; printf 'a\tb\r\n\003\004\n'; echo $TERM >&2"
    cluster.start({"app": shell(line, tty=True, stdin="null", type="oneshot")}, logs={"format": "json"})
    wait_for(lambda: logged(cluster, "app").count("\n") == 4)
    lines = [json.loads(line) for line in logged(cluster, "app").splitlines()]
    assert [line["text"] for line in lines if line["stream"] == "out"] == ["40 120", "a\tb\r", "\3\4"]
    assert [line["text"] for line in lines if line["stream"] == "err"] == ["xterm-256color"]


def test_a_terminal_loses_nothing_at_the_exit(cluster):
    job = shell("seq 50000; printf unfinished; exit 3", tty=True, restart="never")
    cluster.write({"job": job, "other": idle()}, logs={"format": "raw", "console": False})
    cluster.launch()
    wait_for(lambda: "unfinished" in logged(cluster, "job"))
    assert logged(cluster, "job").split("\n") == [*map(str, range(1, 50001)), "unfinished", ""]


@needs_root
@pytest.mark.parametrize("tty", [False, True])
def test_another_user_opens_its_streams_by_name(cluster, tty):
    line = "echo out > /dev/stdout && echo err > /dev/stderr && exec cat /dev/stdin"
    cluster.start({"app": shell(line, user="nobody", tty=tty, stdin="open", min_uptime="200ms")})
    wait_for(lambda: sorted(re.findall(r"(\w+): \1\n", logged(cluster, "app"))) == ["err", "out"])
    assert cluster.service("app")["workers"][0]["restarts"] == 0
