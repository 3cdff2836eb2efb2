"""What a manager costs while nothing happens."""

import time

from ..managers import PEERS, Kume
from ..processes import Trial, cpu_seconds

WORKERS = 100


def idle(settings, results):
    window = 2 if settings.quick else 10
    with Trial() as trial:
        managers = [kind(trial, WORKERS) for kind in (Kume, *PEERS)]
        for manager in managers:
            manager.launch()
        for manager in managers:
            manager.mains(WORKERS)
        time.sleep(2)
        pids = {manager.name: manager.own_processes() for manager in managers}
        before = {name: cpu_seconds(pids[name]) for name in pids}
        time.sleep(window)
        used = {name: (cpu_seconds(pids[name]) - before[name]) * 1000 * 60 / window for name in pids}
    results.table("The manager's CPU time, ms a minute", {f"{WORKERS} idle workers": used})
