"""Clients that never retry: quick, idle and slow ones. Each notes how every request of its own went."""

import collections
import http.client
import itertools
import random
import socket
import threading
import time

from support.client import connect

from .releases import read_answer

# `opened` is when its connection was made. `error` is None for a whole and right answer, whatever its status.
Request = collections.namedtuple("Request", "client id opened began ended status release error")
IDS = itertools.count()


class Client(threading.Thread):
    """Asks for `path`, each time on a new connection unless `keep_alive`. The answer must contain `mark`."""

    pause, is_quick = (0.05, 0.1), True

    def __init__(self, service, port, keep_alive=False, path=None, mark=None):
        super().__init__(name=f"{service}'s {type(self).__name__}{' with keep-alive' * keep_alive}", daemon=True)
        self.service, self.port, self.keep_alive, self.path, self.mark = service, port, keep_alive, path, mark
        self.requests, self.last_began, self.done = collections.deque(), 0.0, threading.Event()
        self.headers = {} if keep_alive else {"Connection": "close"}

    def exchange(self, connection, number):
        """Gives the status and the release."""
        connection.request("GET", self.path, headers=self.headers)
        response = connection.getresponse()
        body = response.read()
        if self.mark not in body:
            raise ValueError(response.status, body[:200])
        return response.status, None

    def run(self):
        connection, opened = connect(self.port, timeout=60), None
        while not self.done.wait(random.uniform(*self.pause)):
            number, began = next(IDS), time.monotonic()
            opened = opened if connection.sock else began
            try:
                outcome = *self.exchange(connection, number), None
            except (OSError, ValueError, http.client.HTTPException) as error:
                outcome = None, None, repr(error)[:300]
            if outcome[2] or not self.keep_alive:
                connection.close()
            self.requests.append(Request(self, number, opened, began, time.monotonic(), *outcome))
            self.last_began = began
        connection.close()


class SiteClient(Client):
    upload = padding = 0

    def send(self, connection, path):
        connection.request("GET", path, headers=self.headers)

    def receive(self, response):
        return response.read()

    def exchange(self, connection, number):
        self.send(connection, f"/?id={number}&padding={self.padding}")
        response = connection.getresponse()
        answer = read_answer(self.receive(response))
        if (answer.uploaded, answer.padding) != (self.upload, self.padding):
            raise ValueError(response.status, answer)
        return response.status, answer.release


class IdleClient(SiteClient):
    """It sends on its connection without looking, so it stays clear of the servers' own 5 s."""

    pause, is_quick = (1, 3), False


class SlowUploader(SiteClient):
    pause, is_quick, upload = (0.2, 1), False, 20_000

    def send(self, connection, path):
        def pieces():
            for _ in range(10):
                time.sleep(0.3)
                yield b"." * (self.upload // 10)

        connection.request("POST", path, pieces(), {**self.headers, "Content-Length": str(self.upload)})


class SlowReader(SiteClient):
    """The answer is more than the sockets hold, so the server has to wait."""

    pause, is_quick, padding = (0.5, 2), False, 6_000_000

    def send(self, connection, path):
        connection.connect()
        connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 17)
        super().send(connection, path)

    def receive(self, response):
        pieces = []
        while piece := response.read(self.padding // 10):
            pieces.append(piece)
            time.sleep(0.3)
        return b"".join(pieces)


def site_clients(service, port):
    return [SiteClient(service, port), SiteClient(service, port, keep_alive=True),
            IdleClient(service, port, keep_alive=True), SlowUploader(service, port), SlowReader(service, port)]
