"""How to speak to a program, and what counts as its answer."""

import contextlib
import itertools
import math
import socket
import struct
import subprocess

from support import client
from support.basics import wait_for

TIMEOUT = 60


class Protocol:
    """A subclass adds:

    - connect(), which gives a context manager;
    - exchange(connection, number, last), which raises unless the answer is right, and tells whether the
      connection can be used again;
    - answers(), which gives a list of what must be the same alone and under Kume.
    """

    keep_alive = math.inf  # the seconds after which the program closes an idle connection
    can_ask_to_close = False
    has_connections = True
    is_database = False

    def __init__(self, scratch):
        self.scratch, self.numbers = scratch, itertools.count(1)

    def missing(self, acknowledged):
        """Those of the acknowledged numbers that the program should still have, and has not."""
        return set()


class Http(Protocol):
    """An app that answers `hello`, the client's address and the request's body."""

    can_ask_to_close = True

    def __init__(self, scratch, keep_alive=5):
        super().__init__(scratch)
        self.keep_alive = keep_alive

    def connect(self):
        connection = client.connect(self.scratch.port, TIMEOUT)
        connection.connect()
        return contextlib.closing(connection)

    def ask(self, connection, method, path="/", body=None, last=False):
        connection.request(method, path, body, {"Connection": "close"} if last else {})
        response = connection.getresponse()
        response.body = response.read().decode()
        return response

    def exchange(self, connection, number, last):
        response = self.ask(connection, "POST", body=f"n={number}", last=last)
        assert self.is_right(response, number), (response.status, response.body[:200])
        return not response.will_close

    def is_right(self, response, number):
        return response.status == 200 and response.body.endswith(f"127.0.0.1 n={number}")

    def answer(self, *request):
        with self.connect() as connection:
            response = self.ask(connection, *request)
        return response.status, [pair for pair in response.getheaders() if pair[0].lower() != "date"], response.body

    def answers(self):
        page = self.answer("GET")
        assert page[0] == 200 and "hello" in page[2], page
        return [page, self.answer("POST", "/", "n=0"), self.answer("GET", "/missing")]


class StaticFiles(Http):
    """A web server's stock site. Its access log, whose lines start with the client's address, tells what it saw."""

    def __init__(self, scratch, log, post_status=200, **options):
        super().__init__(scratch, **options)
        self.log, self.post_status = scratch.path(log), post_status

    def is_right(self, response, number):
        return response.status == self.post_status and ("hello" in response.body or self.post_status != 200)

    def answers(self):
        answers, mark = super().answers(), f"/?mark={next(self.numbers)} "
        self.answer("GET", mark.strip())
        lines = wait_for(lambda: [line for line in self.log.read_text().splitlines() if mark in line],
                         what="a line in the access log")
        return [*answers, lines[0].split()[0]]


class Proxied(Http):
    """The proxy writes the names of headers in lower case, and has its own say on keeping a connection."""

    def answer(self, *request):
        status, headers, body = super().answer(*request)
        return status, {name.lower(): value for name, value in headers
                        if name.lower() not in ("connection", "keep-alive")}, body


class Prometheus(Proxied):
    def exchange(self, connection, number, last):
        response = self.ask(connection, "GET", f"/api/v1/query?query={number}&time=1", last=last)
        assert response.status == 200 and f'[1,"{number}"]' in response.body, (response.status, response.body[:200])
        return not response.will_close

    def answers(self):
        return [self.answer("GET", path) for path in ("/api/v1/query?query=42&time=1", "/missing")]


class SocketIo(Proxied):
    def answers(self):
        working = subprocess.check_output(["node", "clients.js", str(self.scratch.port)], cwd=self.scratch.dir)
        assert int(working) == 30, f"{int(working)} of 30 clients work"
        return super().answers()


class Stream(Protocol):
    """A protocol that is spoken here on a plain socket."""

    @contextlib.contextmanager
    def dial(self, family, address):
        with socket.socket(family) as connection:
            connection.settimeout(TIMEOUT)
            connection.connect(address)
            with connection.makefile("rwb") as stream:
                yield stream

    def connect(self):
        return self.dial(socket.AF_INET, ("127.0.0.1", self.scratch.port))

    @staticmethod
    def send(stream, data):
        stream.write(data)
        stream.flush()


class FastCgi(Stream):
    """Runs hello.php through the recipe's Unix socket."""

    BEGIN, END, PARAMS, STDIN, STDOUT = 1, 3, 4, 5, 6
    HEADER = struct.Struct(">BBHHBx")

    def connect(self):
        return self.dial(socket.AF_UNIX, self.scratch.service["listen"]["address"].removeprefix("unix:"))

    def post(self, stream, body, last):
        params = {"REQUEST_METHOD": "POST", "SCRIPT_FILENAME": f"{self.scratch.dir}/hello.php",
                  "CONTENT_LENGTH": str(len(body))}
        pairs = b"".join(bytes([len(name), len(value)]) + (name + value).encode() for name, value in params.items())
        records = [(self.BEGIN, struct.pack(">HB5x", 1, not last)), (self.PARAMS, pairs), (self.PARAMS, b""),
                   (self.STDIN, body.encode()), (self.STDIN, b"")]
        self.send(stream, b"".join(self.HEADER.pack(1, kind, 1, len(data), 0) + data for kind, data in records))
        output, kind = b"", None
        while kind != self.END:
            header = stream.read(self.HEADER.size)
            assert header, "closed before the end of the answer"
            _, kind, _, size, padding = self.HEADER.unpack(header)
            data = stream.read(size + padding)[:size]
            output += data if kind == self.STDOUT else b""
        return output.decode()

    def exchange(self, connection, number, last):
        output = self.post(connection, f"n={number}", last)
        assert output.endswith(f"hello n={number}"), output
        return True

    def answers(self):
        with self.connect() as connection:
            return [self.post(connection, "n=0", last=True)]
