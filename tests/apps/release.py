"""A site that answers with its release's name. The file `mode` beside it says what is wrong with the release.

While a file `outage` lies beside the releases' folder, every release answers 500.
"""

import http.server
import os
import random
import threading
import time
from pathlib import Path

HERE = Path(os.path.abspath(__file__)).parent
STARTED = time.monotonic()


def mode():
    return (HERE / "mode").read_text()


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def do_GET(self):
        if mode() == "drops":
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

    def log_message(self, *_):
        pass


if mode() == "crash":
    raise SystemExit("this release cannot start")
if mode() == "dies":
    threading.Timer(1.5, os._exit, [7]).start()
http.server.ThreadingHTTPServer.request_queue_size = 128
http.server.ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
