"""HTTP clients. All of them talk to loopback only."""

import http.client
import json
import selectors
import socket
import subprocess
import time
from pathlib import Path

from support.basics import PROGRAMS
from support.proxy import go_program

from .processes import deadline, pinned, split_cpus

APPS = Path(__file__).with_name("apps")


def get(port, path, headers=None):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request("GET", path, headers=headers or {})
        response = connection.getresponse()
        body = response.read()
    finally:
        connection.close()
    if response.status != 200:
        raise ConnectionError(f"GET {path}: {response.status} {body[:200]}")
    return body


def wrk_command(port, path, connections, seconds):
    return ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "-s", APPS / "totals.lua",
            f"http://127.0.0.1:{port}{path}"]


def wrk(trial, port, path, connections=64, keep_alive=True, seconds=1):
    """Gives how many requests were answered, and in how many seconds."""
    options = [] if keep_alive else ["-H", "Connection: close"]
    with pinned(split_cpus()[1]):
        output = trial.run([*wrk_command(port, path, connections, seconds), *options])
    totals = json.loads(output.splitlines()[-1])
    if totals["errors"] or not totals["requests"]:
        raise RuntimeError(f"requests failed:\n{output}")
    return totals["requests"], totals["seconds"]


class StrictClients:
    """Clients that never retry, from now until `finish`."""

    def __init__(self, trial, port, clients, keep_alive, pause_us=0):
        mode = "keep-alive" if keep_alive else "close"
        self._process = trial.start([PROGRAMS / "bench_client", port, clients, mode, pause_us],
                                    stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def finish(self):
        return json.loads(self._process.communicate()[0])


class Bursts:
    """Keep-alive connections that stay open between bursts of requests."""

    def __init__(self, trial, url, connections):
        self._url, self._connections = url, connections
        self._process = trial.start([go_program("bursts"), url, connections],
                                    stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=None)

    def send(self, each):
        """Sends so many requests on each connection. Gives their total, once all are answered."""
        print(each, file=self._process.stdin, flush=True)
        with deadline(60, self._url):
            if not self._process.stdout.readline():
                raise RuntimeError(f"a request to {self._url} failed")
        return each * self._connections


def send(port, path):
    """Sends a request on a new connection, and gives the connection."""
    connection = socket.create_connection(("127.0.0.1", port), timeout=60)
    connection.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
    return connection


def status_of(connection):
    with connection:
        return int(connection.recv(4096).split()[1])


def paced_latencies(port, path, count=100, gap=0.003):
    """Milliseconds to each answer. Requests keep their pace, so a stall counts for all that it delays."""
    latencies, sent, began = [], 0, time.perf_counter()
    with selectors.DefaultSelector() as waiting:
        while len(latencies) < count:
            now = time.perf_counter()
            until_next = began + sent * gap - now if sent < count else 60
            if until_next <= 0:
                waiting.register(send(port, path), selectors.EVENT_READ, now)
                sent += 1
                continue
            answered = waiting.select(until_next)
            if not answered and sent == count:
                raise TimeoutError(f"GET {path}")
            for key, _ in answered:
                latencies.append((time.perf_counter() - key.data) * 1000)
                waiting.unregister(key.fileobj)
                if (status := status_of(key.fileobj)) != 200:
                    raise ConnectionError(f"GET {path}: {status}")
    return latencies
