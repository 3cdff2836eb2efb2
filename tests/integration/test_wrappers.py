"""A shell or another wrapper between Kume and the program: who gets the pid, and who gets the stop signal."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.basics import free_port, wait_for
from support.services import READY, all_ready, events, kill, named, shell

# Notes each SIGTERM, and takes a while to stop. With `once`, a second one kills it.
APP = """
const fs = require('fs'), name = process.env.KUME_SERVICE;
const note = text => fs.appendFileSync(name + '.notes', text + '\\n');
process[process.env.HOW || 'on']('SIGTERM', () => {
  note('signal');
  setTimeout(() => { note('finished'); process.exit(); }, 800);
});
setInterval(() => {}, 10);
require('child_process').execSync(process.env.READY);
"""
FORWARD = "trap 'kill $pid' TERM; node app.js & pid=$!; wait"
RUN = "import signal, subprocess as s, sys; "
WRAPPERS = {
    "npm": shell("npm start"),
    "npm-direct": {"command": "npm start"},
    "npm-exec": shell("npm run replacing"),
    "npm-then": shell("npm start; true"),
    "npm-script": shell("npm run script"),
    "then": shell("node app.js; true"),
    "pipeline": shell("true | node app.js"),
    "background": shell("node app.js & wait"),
    "trap": shell(FORWARD),
    "trap-waits": shell(FORWARD + "; wait"),
    "trap-keeps-it": shell("trap exit TERM; node app.js & wait"),
    "trap-foreground": shell("trap true TERM; node app.js"),
    "trap-group": shell("trap 'trap \"\" TERM; kill -- -$$' TERM; (node app.js; true) & wait"),
    "trap-nested": shell("trap 'kill $pid' TERM; ./forward & pid=$!; wait"),
    "bash-exit-trap": {"command": ["bash", "-c", "trap true EXIT; node app.js & wait"]},
    "bash-input": shell("bash -c 'trap \"kill \\$!\" TERM; node app.js <&0 & wait'"),
    "script": {"command": "./forward"},
    "script-then": shell("./forward; true"),
    "tini": shell("tini -s -- node app.js; true"),
    "tini-script": {"command": "tini -s -- ./forward", "env": {"HOW": "once"}},
    "ignoring": shell(f"{sys.executable} -c '{RUN}signal.signal(15, signal.SIG_IGN); s.run(sys.argv[1:])' node app.js"),
    "awaits-output": shell(f"{sys.executable} -c '{RUN}p = s.Popen(sys.argv[1], shell=True, stdout=s.PIPE); "
                           "signal.signal(15, lambda *_: p.terminate()); p.stdout.read()' 'node app.js; true'"),
    "forwards-and-ends": {"command": [sys.executable, "-c", RUN + "import os, time; p = s.Popen(['node', 'app.js']); "
                                      "signal.signal(15, lambda *_: (p.terminate(), os._exit(0))); "
                                      "time.sleep(600)"], "env": {"HOW": "once"}},
}


@pytest.mark.parametrize("name", WRAPPERS)
def test_a_wrapped_program_gets_one_signal(cluster, name):
    if name.startswith("tini") and not shutil.which("tini"):
        pytest.skip("needs tini")
    (cluster.dir / "app.js").write_text(APP)
    scripts = {"start": "node app.js", "replacing": "exec node app.js", "script": "./forward"}
    (cluster.dir / "package.json").write_text(json.dumps({"scripts": scripts}))
    cluster.script("forward", f"#!/bin/sh\n{FORWARD}\n")
    cluster.env.update(READY=READY, npm_config_update_notifier="false")
    cluster.start({name: {**WRAPPERS[name], "ready": "notify", "stop_timeout": "10m"}})
    cluster.run("stop", name, timeout=30)
    assert (cluster.dir / f"{name}.notes").read_text().split() == ["signal", "finished"]


@pytest.mark.parametrize("line", ["./runner", "./runner; true", "sh -c './runner &' | cat"])
def test_a_programs_own_child_is_left_to_finish(cluster, line):
    job = f"{READY}; until test -e stopping; do sleep 0.02; done; sleep 0.5; touch finished"
    cluster.script("runner", f"#!{sys.executable}\n{RUN}signal.signal(15, lambda *_: open('stopping', 'w'))\n"
                             f"s.run({job!r}, shell=True)\n")
    cluster.start({"app": shell(line, ready="notify")})
    cluster.run("stop", "app")
    assert (cluster.dir / "finished").exists()


@pytest.mark.parametrize("line", ["trap true TERM; ./child & wait; wait", "./runner; true"])
def test_what_nobody_passes_the_signal_to_gets_it_before_the_kill(cluster, line):
    cluster.script("child", f"#!/bin/sh\ntrap 'touch gently; exit' TERM; sleep 600 & {READY}; wait\n")
    cluster.script("runner", f"#!{sys.executable}\n{RUN}signal.signal(15, lambda *_: 0); s.run('./child')\n")
    cluster.start({"app": shell(line, ready="notify", stop_timeout="3s")})
    cluster.run("stop", "app")
    assert (cluster.dir / "gently").exists() and events(cluster, "kill") == []


def test_what_a_crash_leaves_gets_one_signal(cluster):
    (cluster.dir / "app.js").write_text(APP)
    cluster.script("forward", f"#!/bin/sh\n{FORWARD}\n")
    cluster.start({"app": shell("./forward; true", ready="notify", restart="never", env={"READY": READY})})
    kill(cluster.pids("app")[0])
    wait_for(lambda: not named(cluster, "node"))
    assert (cluster.dir / "app.notes").read_text().split() == ["signal", "finished"]


def test_the_last_command_takes_the_pid_and_the_listener(cluster):
    cluster.script("sub/app", f'#!/bin/sh\ntest "$LISTEN_PID $A" = "$$ b c" -a -S /dev/fd/3 && {READY}; exec sleep 600')
    lines = ["sub/app", "A='b c' PATH=sub:$PATH app --port $PORT 2>&1 >/dev/null # why", '"$PROGRAM" "$(echo ")")"',
             "${NONE:-sub/app}", "2>>errors $PWD/sub/app", "cd sub && ./app", "true | cat; false || sub/app;\n",
             "until true; do sleep 1; done\nsub/app \\\n  --flag"]
    services = {f"s{n}": shell(line, listen=free_port(), ready="notify", start_timeout="10s", **{"pass": "activation"},
                               env={"PROGRAM": "sub/app", "A": "no" if line.startswith("A=") else "b c"})
                for n, line in enumerate(lines)}
    cluster.start(services)
    for name in services:
        (pid,) = all_ready(cluster, name, 1)
        wait_for(lambda: Path(f"/proc/{pid}/comm").read_text() == "sleep\n")


def test_a_line_means_what_it_does_to_the_shell(cluster):
    (cluster.dir / "defs").write_text("ls() { echo mine; }\n")
    lines = ["trap 'echo bye' EXIT; /bin/echo a", ". ./defs; ls", "ls() { echo mine; }; ls", "! /bin/false",
             "/bin/echo a | tr a b", "cat <<E\n/bin/echo a\nE", "/bin/echo a # ; b", "/bin/echo 'a; b' a\\;b a#b",
             "for x in a b; do /bin/echo $x; done", "if true; then /bin/echo a; fi", "cd /", "A=b", "$NONE",
             "$NONE /bin/echo a", "X=cd; $X /", "X='exec /bin/echo a'; $X", "A=b printenv A", "no-such-program",
             "{ /bin/echo a; /bin/echo b; }", "case a in a) /bin/echo a;; esac", "/bin/echo a\\", "/bin/echo '"]
    services = {f"s{n}": shell(line, type="oneshot", autostart=False) for n, line in enumerate(lines)}
    cluster.start(services, logs={"format": "json"})
    for name, line in zip(services, lines):
        alone = subprocess.run(["/bin/sh", "-c", line], cwd=cluster.dir, capture_output=True, text=True)
        cluster.run("start", name, check=None)
        assert wait_for(lambda: cluster.service(name)["workers"][0]["last_exit"])["code"] == alone.returncode, line
        records = map(json.loads, cluster.run("logs", name, "--json").stdout.splitlines())
        assert [each["text"] for each in records if each["stream"] == "out"] == alone.stdout.splitlines(), line
