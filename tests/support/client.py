"""HTTP clients that never retry."""

import http.client
import json
import socket
import threading
import time


def connect(target, timeout=20):
    """`target` is a loopback port or the path of a Unix socket."""
    if isinstance(target, int):
        return http.client.HTTPConnection("127.0.0.1", target, timeout=timeout)
    connection = http.client.HTTPConnection("localhost", timeout=timeout)
    connection.sock = socket.socket(socket.AF_UNIX)
    connection.sock.settimeout(timeout)
    connection.sock.connect(str(target))
    return connection


def request(target, path="/", method="GET", body=None, headers=None, timeout=20):
    """One request on a new connection. The response has its bytes in `.body`."""
    connection = connect(target, timeout)
    try:
        connection.request(method, path, body, {"Connection": "close", **(headers or {})})
        response = connection.getresponse()
        response.body = response.read()
        return response
    finally:
        connection.close()


def raw(target, data):
    """A connection on which these bytes have been sent."""
    connection = connect(target)
    if connection.sock is None:
        connection.connect()
    connection.sock.sendall(data)
    return connection.sock


def get_json(target, path):
    response = request(target, path)
    assert response.status == 200, (response.status, response.body)
    return json.loads(response.body)


class Load:
    """Sends requests while its `with` block runs, for `limit` seconds at most.

    A request is lost unless it gets a whole 200 answer whose body passes `check`. `path` may be a function.
    """

    def __init__(self, target, path="/", clients=4, keep_alive=False, check=None, pause=0.002, limit=600):
        self.answered, self.lost, self.worst = 0, [], 0.0
        self._done, self._lock = threading.Event(), threading.Lock()
        arguments = (target, path, keep_alive, check, pause, limit)
        self._threads = [threading.Thread(target=self._run, args=arguments) for _ in range(clients)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        for thread in self._threads:
            thread.join()

    def _run(self, target, path, keep_alive, check, pause, limit):
        connection, deadline = None, time.monotonic() + limit
        while not self._done.wait(pause) and (began := time.monotonic()) < deadline:
            try:
                connection = connection or connect(target)
                connection.request("GET", path() if callable(path) else path,
                                   headers={} if keep_alive else {"Connection": "close"})
                response = connection.getresponse()
                body = response.read()
                if response.status != 200 or (check and not check(body)):
                    raise http.client.HTTPException(response.status, body[:200])
                reusable = keep_alive and not response.will_close
                with self._lock:
                    self.answered += 1
                    self.worst = max(self.worst, time.monotonic() - began)
            except (OSError, http.client.HTTPException) as error:
                self.lost.append(repr(error))
                reusable = False
            if connection and not reusable:
                connection.close()
                connection = None
        if connection:
            connection.close()
