"""The monitor's process and its history's file."""

import contextlib
import os
import sqlite3
import time
from pathlib import Path

from .basics import alive, wait_for

DAY_MS = 86_400_000


def monitors(cluster):
    """The pids of the cluster's monitors, known by their state directory."""
    found = []
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(OSError):
            words = Path(f"/proc/{pid}/cmdline").read_text(errors="replace").split("\0")
            if words[0] == "kume-monitor" and words[2] == str(cluster.dir / "state") and alive(pid):
                found.append(pid)
    return found


def the_monitor(cluster, other_than=None):
    return wait_for(lambda: len(found := monitors(cluster)) == 1 and found[0] != other_than and found)[0]


def history_file(state_dir):
    return state_dir / "monitor/data/history.db"


def fill_history(state_dir, services, days=30):
    """Adds the 15-minute points of so many days, up to an hour ago, to a history that exists. Gives their times."""
    now = int(time.time() * 1000)
    times = range(now - days * DAY_MS + 1_800_000, now - 3_600_000, 900_000)
    latency = " ".join(f"{bucket}:50" for bucket in range(16, 36))
    with contextlib.closing(sqlite3.connect(history_file(state_dir), timeout=20)) as database, database:
        database.executemany(
            "INSERT INTO points VALUES (900000, ?, ?, 900000, 90000, 0, 1000, 1, 200, 50000000, 0, 30000, 1, ?)",
            ((service, each, latency) for service in services for each in times))
    return times
