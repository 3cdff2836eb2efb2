"""Readiness and health probes, the watchdog and max_memory."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

from support.basics import BUILD, WORKER, free_port, send_signal, wait_for
from support.client import Load

# Both answer 503 while the file sick-PID exists, and note each request in asked-PID.
PYTHON = """
import http.server, os

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        with open(f"asked-{os.getpid()}", "a") as asked:
            asked.write(".")
        sick = self.path == "/health" and (os.path.exists(f"sick-{os.getpid()}") or BROKEN)
        self.send_response(503 if sick else 200)
        self.end_headers()

    def log_request(self, *_):
        pass

BROKEN = os.path.exists("broken")
http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""
NODE = """
const fs = require("fs");
require("http").createServer((request, response) => {
  fs.appendFileSync("asked-" + process.pid, ".");
  response.statusCode = request.url == "/health" && fs.existsSync("sick-" + process.pid) ? 503 : 200;
  response.end();
}).listen(process.env.PORT, "127.0.0.1");
"""
COMMANDS = {"python": [sys.executable, "-c", PYTHON], "node": ["node", "-e", NODE]}
HEALTH = {"http": "/health", "interval": "50ms", "failures": 2}
IDLE = {"command": ["sleep", "600"], "min_uptime": "100ms"}


def server(cluster, language="python", **keys):
    if not shutil.which(COMMANDS[language][0]):
        pytest.skip(f"needs {language}")
    cluster.dir.chmod(0o777)
    return {"command": COMMANDS[language], "dir": str(cluster.dir), "listen": free_port(),
            "min_uptime": "100ms", **keys}


def unhealthy(cluster):
    events = map(json.loads, cluster.run("events", "--json", "-n", 1000).stdout.splitlines())
    return [event for event in events if event["kind"] == "unhealthy"]


def expect_only_replaced(cluster, before, victim, reason):
    def replaced():
        now = set(cluster.pids("web"))
        return len(now) == len(before) and victim not in now and now

    assert set(before) - wait_for(replaced, 60) == {victim}
    (event,) = wait_for(lambda: unhealthy(cluster))
    assert event["pid"] == victim and reason in event["message"]


def wait_until_probed(cluster, pids, times):
    wait_for(lambda: all((cluster.dir / f"asked-{pid}").stat().st_size >= times for pid in pids), 60)


def sicken_one(cluster):
    before = cluster.pids("web")
    wait_until_probed(cluster, before, 1)
    (cluster.dir / f"sick-{before[-1]}").touch()
    expect_only_replaced(cluster, before, before[-1], "503")


def test_a_worker_that_fails_its_probe_is_replaced_with_no_request_lost(cluster):
    service = server(cluster, health=HEALTH)
    cluster.start({"web": service})
    with Load(service["listen"], clients=2) as load:
        sicken_one(cluster)
    assert load.answered and not load.lost
    (cluster.dir / f"asked-{cluster.pids('web')[0]}").unlink(missing_ok=True)
    wait_until_probed(cluster, cluster.pids("web"), 5)
    assert len(unhealthy(cluster)) == 1


@pytest.mark.parametrize("language, workers", [("python", 12), ("node", 4)])
def test_only_the_sick_worker_of_many_is_replaced(cluster, language, workers):
    cluster.start({"web": server(cluster, language, workers=workers, health=HEALTH)})
    sicken_one(cluster)
    assert cluster.run("logs", "web").stdout == ""  # the connections that went to siblings made no noise


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_attribution_needs_no_root(cluster):
    for part in ("bin", "lib"):
        shutil.copytree(BUILD / part, cluster.dir / part, symlinks=True)
    cluster.program = cluster.dir / "bin/supervisor"
    cluster.options = {"user": 65534, "group": 65534, "extra_groups": [], "cwd": cluster.dir}
    cluster.start({"web": server(cluster, workers=3, health=HEALTH)})
    sicken_one(cluster)


def test_attribution_sees_another_users_worker_as_root_in_a_container(cluster):
    confined = ["setpriv", "--bounding-set", "-sys_ptrace"]
    if os.geteuid() != 0 or subprocess.run([*confined, "true"]).returncode:
        pytest.skip("needs root")
    cluster.write({"web": server(cluster, workers=3, user="nobody", health=HEALTH)})
    cluster.launch(*confined)
    wait_for(lambda: cluster.run("status", check=None).returncode == 0 and len(cluster.pids("web")) == 3)
    sicken_one(cluster)


def test_an_old_workers_answer_does_not_make_a_new_one_ready(cluster):
    cluster.start({"web": server(cluster, workers=2, ready={"http": "/health"}, start_timeout="3s")})
    before = cluster.pids("web")
    (cluster.dir / "broken").touch()
    assert "503" in cluster.run("restart", "web", check=1).output
    assert cluster.pids("web") == before
    (cluster.dir / "broken").unlink()
    cluster.run("restart", "web")
    assert not set(cluster.pids("web")) & set(before)


def our_workers(listen, **keys):
    return {"command": [str(WORKER)], "workers": 3, "listen": listen, "pass": "activation",
            "min_uptime": "100ms", "stop_timeout": "1s", **keys}


@pytest.mark.parametrize("unix", [False, True])
def test_a_probe_catches_a_stopped_worker_among_healthy_ones(cluster, unix):
    listen = f"unix:{cluster.dir}/web.sock" if unix else free_port()
    probe = {"http": "/durum", "interval": "100ms", "timeout": "1s"}
    cluster.start({"web": our_workers(listen, ready=probe, health={**probe, "failures": 2})})
    before = cluster.pids("web")
    send_signal(before[1], signal.SIGSTOP)
    expect_only_replaced(cluster, before, before[1], "")


def test_the_watchdog_catches_a_stopped_worker(cluster):
    cluster.start({"web": our_workers(free_port(), watchdog="2s")})
    before = cluster.pids("web")
    send_signal(before[0], signal.SIGSTOP)
    expect_only_replaced(cluster, before, before[0], "watchdog")


def test_max_memory_counts_the_whole_tree(cluster):
    hog = "import time; held = b'x' * (40 << 20); time.sleep(600)"
    script = f"""until rm "grow-$$" 2>/dev/null; do sleep 0.05; done
        for i in 1 2; do "{sys.executable}" -c "{hog}" & done; wait"""
    service = {"command": str(cluster.script("grow", f"#!/bin/sh\n{script}\n")), "dir": str(cluster.dir)}
    cluster.start({"web": {**service, "workers": 2, "max_memory": "70MB", "min_uptime": "100ms"}})
    before = cluster.pids("web")
    (cluster.dir / f"grow-{before[0]}").touch()
    expect_only_replaced(cluster, before, before[0], "memory")


def test_tcp_and_url_probes_reach_a_port_of_the_workers_own(cluster):
    port = free_port()
    service = server(cluster, env={"PORT": str(port)}, ready={"tcp": port},
                     health={**HEALTH, "http": "http://localhost:%d/health" % port})
    del service["listen"]
    cluster.start({"web": service})
    sicken_one(cluster)


def test_failures_count_only_in_a_row(cluster):
    cluster.script("check", """#!/bin/sh
        printf . >>tries
        [ ! -e sick ] && [ $(($(wc -c <tries) % 3)) = 0 ]""")
    health = {"exec": "./check", "interval": "20ms", "failures": 3}
    cluster.start({"web": {**IDLE, "dir": str(cluster.dir), "health": health}})
    before = cluster.pids("web")
    wait_for(lambda: (cluster.dir / "tries").stat().st_size > 12)
    assert cluster.pids("web") == before and not unhealthy(cluster)
    (cluster.dir / "sick").touch()
    assert wait_for(lambda: unhealthy(cluster))[0]["pid"] == before[0]
