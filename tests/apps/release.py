"""A site that answers with its release's name. The file `mode` beside it says what is wrong with the release.

While a file `outage` lies beside the releases' folder, every release answers 500. Under the mode `varies`, each
service takes its mode from $MODE. /poll never answers, /events is an event stream, and /socket is upgraded.
`?sleep=SECONDS` delays an answer.
"""

import http.server
import itertools
import os
import random
import threading
import time
from pathlib import Path

HERE = Path(os.path.abspath(__file__)).parent
STARTED = time.monotonic()
REQUESTS = itertools.count()


def mode():
    text = (HERE / "mode").read_text()
    return os.environ["MODE"] if text == "varies" else text


STREAMS = {"/poll": b"", "/events": b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n",
           "/socket": b"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"}


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def handle(self):
        if mode() == "never-reads":
            threading.Event().wait()
        super().handle()

    def do_GET(self):
        if mode() == "hangs" or (mode() == "leaks" and next(REQUESTS) >= 30):
            threading.Event().wait()
        if seconds := self.path.partition("?sleep=")[2]:
            print("asleep", flush=True)
            time.sleep(float(seconds))
        if self.path in STREAMS:
            self.connection.sendall(STREAMS[self.path])
            self.rfile.read()
        if mode() == "drops" or self.path in STREAMS:
            self.close_connection = True
            return
        broken = mode() == "500" and self.path != "/up"
        failing = broken or (HERE / "../../outage").exists() or random.random() < float(os.environ.get("ERRORS", 0))
        body = HERE.name.encode()
        cold = mode() == "cold" and time.monotonic() < STARTED + 0.5
        self.send_response(500 if failing else 503 if cold else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_):
        pass


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 128

    def service_actions(self):
        if mode() == "stops-accepting":
            threading.Event().wait()


if mode() == "crash":
    raise SystemExit("this release cannot start")
if mode() == "dies":
    threading.Timer(1.5, os._exit, [7]).start()
Server(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
