"""graceful.js for gunicorn, which sees to the socket and the signals."""

import os
import time
from pathlib import Path

RELEASE = Path("RELEASE").read_bytes()
if RELEASE == b"crashing":
    raise RuntimeError("this release crashes")
Path(f"/run/workers/{os.getpid()}").touch()


def app(environ, start_response):
    time.sleep(0.015)
    status = "500 Internal Server Error" if RELEASE == b"failing" else "200 OK"
    start_response(status, [("Content-Length", str(len(RELEASE)))])
    return [RELEASE]
