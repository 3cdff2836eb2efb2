"""Services that tests put in their configurations, and ways to look at them."""

import json
import os
import pwd
import shutil
import signal
from pathlib import Path

import pytest

from .basics import BUILD, PROGRAMS, WORKER, alive, send_signal, wait_for

READY = f"{PROGRAMS}/notify READY=1"
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def idle(**settings):
    return {"command": ["sleep", "600"], "min_uptime": "20ms", **settings}


def shell(line, **settings):
    return {"command": line, "shell": True, **settings}


def web(port, **settings):
    """Our worker, or with `command` something that ends up as it."""
    return {"command": [str(WORKER)], "listen": port, "pass": "activation", "ready": "notify",
            "min_uptime": "50ms", "env": {"ODUNC_STORE": "sqlite::memory:"}, **settings}


def events(cluster, kind=None):
    found = map(json.loads, cluster.run("events", "--json", "-n", 100000).stdout.splitlines())
    return [event for event in found if kind in (None, event["kind"])]


def environment_of(pid):
    entries = Path(f"/proc/{pid}/environ").read_bytes().decode().split("\0")[:-1]
    return dict(entry.split("=", 1) for entry in entries)


def status_of(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def named(cluster, name):
    """The cluster's live processes whose program is called `name`."""
    def called(pid):
        try:
            return Path(f"/proc/{pid}/comm").read_text() == name + "\n"
        except OSError:
            return False
    return [pid for pid in cluster.processes() if called(pid)]


def kill(pid):
    send_signal(pid, signal.SIGKILL)
    wait_for(lambda: not alive(pid))


def all_ready(cluster, name, count, without=()):
    """Waits until the service has just `count` workers, all ready and none of them in `without`."""
    def pids():
        workers = cluster.service(name)["workers"]
        good = [w["pid"] for w in workers if w["state"] == "ready" and w["pid"] not in without]
        return len(workers) == len(good) == count and good
    return wait_for(pids, what=f"{count} ready workers of {name}")


def install_copy(cluster):
    """Makes the cluster use a copy of the programs, which any user can run and a test may replace."""
    for part in ("bin", "lib"):
        shutil.copytree(BUILD / part, cluster.dir / part, symlinks=True)
    cluster.program = cluster.dir / "bin/supervisor"


def as_nobody(cluster):
    """Under root, makes the supervisor and its commands run as another user."""
    if os.geteuid() == 0:
        install_copy(cluster)
        nobody = pwd.getpwnam("nobody")
        os.chown(cluster.dir, nobody.pw_uid, nobody.pw_gid)
        cluster.options = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": [], "cwd": "/"}
