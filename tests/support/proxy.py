"""The Go programs, certificates and clients of the proxy's tests."""

import contextlib
import functools
import http.client
import json
import os
import ssl
import subprocess

from .basics import PROGRAMS, free_port
from .programs import APPS, QUICK

PROXY = "@proxy"


@functools.cache
def go_program(name):
    """Builds tests/apps/go/NAME, statically and against Debian's libraries."""
    program, draft = PROGRAMS / f"go_{name}", PROGRAMS / f"go_{name}.{os.getpid()}"
    env = {**os.environ, "GO111MODULE": "off", "GOPATH": "/usr/share/gocode", "CGO_ENABLED": "0"}
    subprocess.run(["go", "build", "-o", draft, APPS / "go" / name / "main.go"], env=env, check=True)
    return str(draft.replace(program))


def certificate(cluster, host="a.test"):
    """Makes or renews a self-signed one. Gives the value for `tls`."""
    cert, key = cluster.dir / f"{host}.crt", cluster.dir / f"{host}.key"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
                    "-subj", f"/CN={host}", "-addext", f"subjectAltName=DNS:{host}", "-out", cert, "-keyout", key],
                   check=True, capture_output=True)
    return {"cert": str(cert), "key": str(key)}


def http_at(port, **keys):
    return {"address": f"http://127.0.0.1:{port}", **keys}


def https_at(port, tls, **keys):
    return {"address": f"https://127.0.0.1:{port}", "tls": tls, **keys}


def go_service(listen, **keys):
    return {"command": [go_program("server")], "listen": listen, "pass": "proxy", **QUICK, **keys}


def start_go(cluster, **keys):
    """Starts the service `web` on a plain and a TLS port, and gives them."""
    plain, secure = free_port(), free_port()
    cluster.start({"web": go_service([http_at(plain), https_at(secure, certificate(cluster))], **keys)})
    assert cluster.service("web")["state"] == "running", cluster.console()
    return plain, secure


def connect_tls(cluster, port, host="a.test"):
    """A connection that asks for `host`, and trusts only the certificate that is now in its file."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=20)
    connection.connect()
    context = ssl.create_default_context(cafile=cluster.dir / f"{host}.crt")
    connection.sock = context.wrap_socket(connection.sock, server_hostname=host)
    return connection


def ask(connection, path="/", **headers):
    connection.request("GET", path, headers=headers)
    return connection.getresponse().read().decode()


def every_client(plain, secure, path="/"):
    """The arguments for tests/apps/go/clients."""
    return [f"{kind}={url}{path}" for kind in ("new", "busy", "idle", "post", "h2")
            for url in (f"http://127.0.0.1:{plain}", f"https://127.0.0.1:{secure}")]


@contextlib.contextmanager
def clients(arguments, program="clients"):
    """They run during the `with` block. After it, the dictionary has each one's `answered` and `lost`."""
    process = subprocess.Popen([go_program(program), *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    tallies = {}
    try:
        yield tallies
        tallies.update(json.loads(process.communicate(timeout=60)[0]))
        print({kind: {**tally, "lost": len(tally["lost"])} for kind, tally in tallies.items()})
    finally:
        process.kill()
        process.wait()


@contextlib.contextmanager
def nothing_lost(arguments, program="clients"):
    with clients(arguments, program) as tallies:
        yield
    assert {kind: tally["lost"][:5] for kind, tally in tallies.items() if tally["lost"]} == {}
    assert all(tally["answered"] for tally in tallies.values())
