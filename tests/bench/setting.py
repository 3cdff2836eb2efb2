"""The machine and the programs that the figures belong to."""

import os
import platform
import re
import subprocess
from pathlib import Path

from support.basics import SUPERVISOR

from .managers import EXPRESS_VERSION, PM2_VERSION
from .proxies import CADDY, TRAEFIK

PACKAGES = {"runit": "runit", "s6": "s6", "supervisord": "supervisor", "gunicorn": "gunicorn",
            "systemd": "systemd", "nginx": "nginx", "HAProxy": "haproxy", "Redis": "redis-server", "wrk": "wrk"}


def version(*command):
    try:
        output = subprocess.run(command, capture_output=True, text=True).stdout
    except FileNotFoundError:
        output = ""
    return (re.findall(r"\d+(?:\.\d+)+", output) or ["(unknown version)"])[0]


def describe():
    cpuinfo = Path("/proc/cpuinfo").read_text()
    model = (re.findall(r"model name\s*: (.*)", cpuinfo) or [platform.machine()])[0]
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    cpus = f"{len(os.sched_getaffinity(0))} {'virtual ' * (' hypervisor' in cpuinfo)}CPUs"
    system = platform.freedesktop_os_release()["PRETTY_NAME"]
    programs = {"Kume": version(SUPERVISOR, "--version"), "Node": version("node", "--version"),
                "PM2": PM2_VERSION, "Express": EXPRESS_VERSION, "Caddy": CADDY.version(),
                "Traefik": TRAEFIK.version(),
                **{name: version("dpkg-query", "-W", package) for name, package in PACKAGES.items()}}
    return {"hardware": f"{cpus} ({model}), {memory:.0f} GiB",
            "system": f"{system}, Linux {platform.release().partition('-')[0]}",
            "programs": ", ".join(map(" ".join, programs.items()))}
