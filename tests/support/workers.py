"""The real worker without a supervisor, and a client that shows every byte."""

import collections
import http.client
import json
import os
import select
import socket
import struct
import subprocess
from pathlib import Path

from .basics import WORKER, free_port, wait_for

BLOCKING, POOLED = "/uye/dogrula-bloklayan", "/uye/dogrula-havuzda"
DIGEST = "06c63ab260472f39"
# The rest of the environment is left out: it may name a real store.
SANITIZERS = {name: value for name, value in os.environ.items() if name.endswith("SAN_OPTIONS")}
Entry = collections.namedtuple("Entry", "pid flags busy_since requests connections lag_us pool_queue")


class Workers:
    """Starts workers on one port: alone, or sharing a listener and a peer table as under a supervisor."""

    def __init__(self, directory):
        self.dir, self.port = directory, free_port()
        self.processes, self.listener = [], None
        self.table = directory / "peers"
        self.notify = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.notify.bind("")
        self.notify.settimeout(30)

    def spawn(self, *arguments, script="", env=None, stdin=subprocess.DEVNULL):
        """`script` runs in the shell that then becomes the worker."""
        notify = "@" + self.notify.getsockname()[1:].decode()
        with open(self.dir / "stderr", "ab") as stderr:
            process = subprocess.Popen(
                ["sh", "-c", f'{script}\nexec "$@"', "sh", WORKER, *map(str, arguments)], stdin=stdin,
                stderr=stderr, env={"PATH": os.defpath, "NOTIFY_SOCKET": notify, **SANITIZERS, **(env or {})})
        self.processes.append(process)
        return process

    def wait_until_ready(self):
        while self.notify.recv(100) != b"READY=1":
            pass

    def alone(self, *arguments, **options):
        process = self.spawn("--listen", self.port, *arguments, **options)
        self.wait_until_ready()
        return process

    def join(self, *arguments, env=None):
        """Adds a worker to the shared listener."""
        self.listener = self.listener or socket.create_server(("127.0.0.1", self.port), backlog=4096)
        index = len(self.processes)
        table = os.open(self.table, os.O_RDWR | os.O_CREAT)
        os.ftruncate(table, 64 * (index + 2))
        os.pwrite(table, b"KMP1" + struct.pack("I", index + 1), 0)
        env = {"KUME_PEERS": str(self.table), "KUME_PEER": str(index), "KUME_STATE_DIR": str(self.dir),
               **(env or {})}
        process = self.spawn(*arguments, env=env, stdin=self.listener,
                             script="export LISTEN_PID=$$ LISTEN_FDS=1; exec 3<&0 </dev/null")
        os.pwrite(table, struct.pack("i", process.pid), 64 * (index + 1))
        os.close(table)
        self.wait_until_ready()
        return process

    def entries(self):
        return [Entry(*fields) for fields in struct.iter_unpack("iIQQIII28x", self.table.read_bytes()[64:])]

    def stderr(self):
        return (self.dir / "stderr").read_text()

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()
        for held in filter(None, (self.listener, self.notify)):
            held.close()


def is_waiting(pid):
    """Whether the process's event loop is asleep."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("S")


def wait_until_idle(pids):
    """A worker's turn at accept passes to the next unless it is waiting."""
    wait_for(lambda: all(map(is_waiting, pids)), what="idle workers")


def is_deriving(pid):
    """Whether it holds a good part of the 64 MiB that one of the scrypt endpoints needs."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("RssAnon:")[1].split()[0]) > 16 * 1024


Answer = collections.namedtuple("Answer", "status headers json")


class Wire:
    """One connection."""

    def __init__(self, port, source="127.0.0.1"):
        self.socket = socket.create_connection(("127.0.0.1", port), 120, (source, 0))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.stream = self.socket.makefile("rb")

    def send(self, data):
        self.socket.sendall(data.encode() if isinstance(data, str) else data)
        return self

    def ask(self, path, method="GET", body=None, headers=None):
        """Sends a request without waiting. A body other than bytes is sent as JSON."""
        body = b"" if body is None else body if isinstance(body, bytes) else json.dumps(body).encode()
        fields = {"Host": "test", **({"Content-Length": len(body)} if body else {}), **(headers or {})}
        head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        return self.send(f"{method} {path} HTTP/1.1\r\n{head}\r\n".encode() + body)

    def answer(self, has_body=True):
        line = self.stream.readline()
        if not line:
            raise ConnectionError("closed without an answer")
        assert line.startswith(b"HTTP/1.1 "), line
        headers = http.client.parse_headers(self.stream)
        body = json.loads(self.stream.read(int(headers["Content-Length"]))) if has_body else None
        return Answer(int(line.split()[1]), headers, body)

    def has_news(self):
        """Whether bytes, or the end of the stream, have come since the last answer was read."""
        poll = select.poll()
        poll.register(self.socket, select.POLLIN)
        return bool(poll.poll(0))

    def ends(self):
        """Waits for the worker to close, and tells whether it did so without sending more."""
        return self.stream.read() == b""

    def close(self):
        self.stream.close()
        self.socket.close()


def call(port, path, method="GET", body=None, headers=None, source="127.0.0.1"):
    """One request on a new connection."""
    wire = Wire(port, source)
    try:
        return wire.ask(path, method, body, headers).answer()
    finally:
        wire.close()


def is_refused(port):
    try:
        socket.create_connection(("127.0.0.1", port), 20).close()
    except ConnectionRefusedError:
        return True
    return False


def get_in_turn(port, pids, count, path="/odunc"):
    """One request after another, each on a new connection once the workers are idle."""
    answers = []
    for _ in range(count):
        wait_until_idle(pids)
        answers.append(call(port, path, headers={"Connection": "close"}).json)
    return answers


def serve(cluster, *arguments, **keys):
    """Starts the supervisor with the worker as the service `odunc`, and gives its port."""
    port = free_port()
    cluster.env.pop("ODUNC_STORE", None)
    command = [str(WORKER), *arguments]
    cluster.start({"odunc": {"command": command, "workers": 3, "listen": port, "pass": "activation", **keys}})
    return port
