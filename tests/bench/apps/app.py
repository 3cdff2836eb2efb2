"""app.js for gunicorn."""

import json
import os
import time


def app(environ, start_response):
    time.sleep(int(os.environ["DELAY_MS"]) / 1000)
    body = json.dumps({"pid": os.getpid()}).encode()
    start_response("200 OK", [("Content-Type", "application/json"), ("Content-Length", str(len(body)))])
    return [body]
