"""The soak's site, for gunicorn. releases.py says what it must do."""

import os
from pathlib import Path
from urllib.parse import parse_qsl

FAULT, RELEASE = Path("gunicorn.fault").read_text(), Path.cwd().name
if FAULT == "crash":
    raise RuntimeError("this release cannot start")


def application(environ, start_response):
    query, uploaded = dict(parse_qsl(environ["QUERY_STRING"])), len(environ["wsgi.input"].read())
    os.write(1, f"served {query['id']}\n".encode())
    body = f"{RELEASE} {uploaded} ".encode() + b"." * int(query["padding"])
    start_response("500 Failed" if FAULT else "200 OK", [("Content-Length", str(len(body)))])
    return [body]
