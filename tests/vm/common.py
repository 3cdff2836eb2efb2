"""What the tests in the emulated machine share."""

import json
import subprocess
from pathlib import Path

CGROUPS = Path("/sys/fs/cgroup")
PATIENT = {"start_timeout": "5m", "min_uptime": "20ms"}


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, f"{command}: {done.stdout}{done.stderr}"
    return done.stdout


def cgroup_of(pid):
    return CGROUPS / Path(f"/proc/{pid}/cgroup").read_text().strip().removeprefix("0::/")


def our_cgroups():
    return [path for pattern in ("*.workers", "kume.main") for path in CGROUPS.rglob(pattern)]


def workers(*kume):
    """The pids of the ready workers of a cluster in a unit, by service."""
    answer = subprocess.run([*(kume or ["kume"]), "status", "--json"], capture_output=True, text=True).stdout
    return {service["name"]: [worker["pid"] for worker in service["workers"] if worker["state"] == "ready"]
            for service in json.loads(answer or "{}").get("services", [])}
