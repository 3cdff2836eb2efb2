"""The supervisor's two HTTP servers, and services to look at through them."""

import json
import re
import subprocess
from pathlib import Path

from .basics import WORKER, free_port, wait_for
from .client import request

IDLE = {"command": "sleep 600", "min_uptime": "20ms"}
HOSTILE = "\x1b]0;title\x07<img src=x onerror=document.title='run'>"


def shell(line, **keys):
    return {"command": line, "shell": True, "min_uptime": "20ms", **keys}


def failing(line="echo the disk is full >&2; exit 7", **keys):
    """A service that fails at once, and then waits out a long back-off."""
    return shell(line, **{"min_uptime": "5s", "backoff": {"min": "5m", "max": "10m"}, **keys})


def lending(port, **keys):
    return {"command": [str(WORKER)], "listen": port, "pass": "activation", "min_uptime": "20ms", **keys}


def await_backoff(cluster, name):
    wait_for(lambda: all(worker["state"] == "backoff" for worker in cluster.service(name)["workers"]))


def serve(cluster, services, **top):
    """Starts the cluster with a status port, and gives the port."""
    port = free_port()
    cluster.start(services, status={"listen": port}, **top)
    return port


def link(cluster):
    return cluster.run("dashboard").stdout.strip()


def bearer(cluster):
    return {"Authorization": "Bearer " + link(cluster).partition("#token=")[2]}


def control_socket(cluster):
    """Found among the supervisor's own sockets."""
    fds = Path(f"/proc/{cluster.process.pid}/fd")
    listed = re.findall(r" (\d+) (/\S+/control\.sock)$", Path("/proc/net/unix").read_text(), re.M)
    held = wait_for(lambda: {str(fd.readlink()) for fd in fds.iterdir()})
    return next(path for inode, path in listed if f"socket:[{inode}]" in held)


def post(target, verb, headers=None, **fields):
    return request(target, f"/api/{verb}", "POST", json.dumps(fields), headers)


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def certificate(directory, name="site", address="127.0.0.1"):
    """The `status.tls` setting for a new self-signed certificate."""
    cert, key = str(directory / f"{name}.crt"), str(directory / f"{name}.key")
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
                    "-nodes", "-subj", "/CN=kume", "-addext", f"subjectAltName=IP:{address}",
                    "-keyout", key, "-out", cert], check=True, capture_output=True)
    return {"cert": cert, "key": key}
