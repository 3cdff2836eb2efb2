"""Real programs, run from the files under conf/examples."""

import re
import shutil
import socket
import subprocess

import yaml
from pathlib import Path

from .basics import PROGRAMS, SOURCE, free_port, wait_for
from .client import Load

APPS = SOURCE / "tests/apps"
EXAMPLES = SOURCE / "conf/examples"
PLAIN_SERVER = str(PROGRAMS / "plain_server")
PIECE = b"HTTP/1.1 200 OK\r\nConnection: keep-alive\r\n\r\n"
BODY = PIECE * 3
GET = b"GET / HTTP/1.1\r\nHost: test\r\n\r\n"
UNSEEN_SERVER = str(PROGRAMS / "unseen_server")
QUICK = {"min_uptime": "50ms", "drain_grace": "10ms"}


def copy_apps(cluster):
    for app in APPS.glob("*.*"):
        shutil.copy(app, cluster.dir)


def start_example(cluster, name, workers=2, **changes):
    """Starts conf/examples/NAME on free ports, with `changes` to its service `web`, whose port it gives."""
    copy_apps(cluster)
    ports = {"8000": free_port(), "8001": free_port()}

    def moved(path):
        return re.sub("800[01]", lambda found: str(ports[found[0]]), path.read_text())

    example = EXAMPLES / name
    for beside in example.parent.glob("*.conf"):
        (cluster.dir / beside.name).write_text(moved(beside))
    services = yaml.safe_load(moved(example))["services"]
    for service in services.values():
        service.update(QUICK, workers=min(workers, service.get("workers", 1)))
    services["web"].update(changes)
    cluster.start(services)
    assert cluster.service("web")["state"] == "running", cluster.console()
    return ports["8000"]


def start_program(cluster, command, listen="http://127.0.0.1:{}", **keys):
    """Starts the service `web`, and gives its port."""
    copy_apps(cluster)
    port = free_port()
    listen = listen.format(port) if isinstance(listen, str) else listen
    cluster.start({"web": {"command": command, "listen": listen, **QUICK, **keys}})
    return port


def build_plain_server(cluster, *compiler):
    source = SOURCE / "tests/programs/plain_server.c"
    subprocess.run([*compiler, "-D_GNU_SOURCE", "-o", cluster.dir / "server", source], check=True)


def build_go_example(cluster):
    subprocess.run(["go", "build", "-o", cluster.dir / "app", EXAMPLES / "go/main.go"], check=True)


def assert_lossless_restarts(cluster, target, keep_alive=True, body=BODY, service="web", restarts=20):
    """Restarts under one load with a request a connection, and one that keeps connections busy."""
    loads = [Load(target, clients=2, keep_alive=reuse, check=body and body.__eq__, pause=0.005)
             for reuse in (False, keep_alive)]
    with loads[0], loads[1]:
        for _ in range(restarts):
            before, answered = set(cluster.pids(service)), [load.answered for load in loads]
            assert " cut" not in cluster.run("restart", service).output
            assert before.isdisjoint(cluster.pids(service))
            wait_for(lambda: all(load.answered > count or load.lost for load, count in zip(loads, answered)))
    assert [load.lost for load in loads] == [[], []]


def python(code):
    return ["python3", "-c", "import os, select, socket, sys, time\nport = int(os.environ['PORT'])\n" + code]


def accepted(cluster, port):
    connection = dial(port)
    ends = f":{port:04X} \\S+:{connection.getsockname()[1]:04X} "

    def has_owner():
        """The server's end gets an inode when it is accepted. The queue may hold one of Kume's knocks too."""
        table = "".join(path.read_text() for path in Path("/proc/net").glob("tcp*"))
        return any(int(line.split()[9]) for line in table.splitlines() if re.search(ends, line))

    wait_for(lambda: has_owner() or cluster.service("web")["queued"] == 0)
    return connection


def dial(port):
    return socket.create_connection(("127.0.0.1", port), timeout=30)


def read_until(connection, end):
    received = b""
    while not received.endswith(end):
        more = connection.recv(1 << 16)
        assert more, f"closed after {received[-200:]!r}"
        received += more
    return received


def begin_restart(cluster):
    """Gives the running command once the old worker has been retired."""
    command = subprocess.Popen(cluster.command("restart", "web"), env=cluster.env, text=True,
                               stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    wait_for(lambda: cluster.pids("web", "draining"), what="a draining worker")
    return command


def end_restart(command, status=0):
    output = command.communicate(timeout=60)[0]
    assert command.returncode == status, output
    return without_traffic_note(output)


def without_traffic_note(output):
    return "".join(line for line in output.splitlines(True) if "too little traffic to judge by" not in line)
