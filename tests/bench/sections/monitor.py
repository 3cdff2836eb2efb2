"""What the monitor costs, and how quickly it gives a month's history."""

import statistics
import time
from pathlib import Path

from support.basics import free_port, wait_for
from support.client import get_json, request
from support.monitor import fill_history

from ..managers import CHILD, Kume, Manager, Pm2, prepare_kume
from ..processes import Trial, cpu_seconds, pss_bytes
from ..sampling import milliseconds

WORKERS = 100
SERVICES = [f"child{number}" for number in range(20)]


class Monitored(Manager):
    name = "Kume with the monitor"

    def prepare(self):
        self.port = free_port()
        service = {"command": [str(CHILD)], "workers": self.workers // len(SERVICES)}
        return prepare_kume(self.trial, dict.fromkeys(SERVICES, service), "monitored", status={"listen": self.port},
                            notify=[{"url": f"https://127.0.0.1:{free_port()}/"}])


def monitors_among(pids):
    return [pid for pid in pids if Path(f"/proc/{pid}/comm").read_text() == "kume-monitor\n"]


def monitor(settings, results):
    window = 10 if settings.quick else 30
    # Apart from the others, with which it would share its pages.
    with Trial() as trial:
        plain = Kume(trial, WORKERS)
        plain.launch()
        unwanted = len(monitors_among(plain.own_processes()))
    with Trial() as trial:
        kume, pm2 = Monitored(trial, WORKERS), Pm2(trial, WORKERS)
        for manager in (kume, pm2):
            manager.launch()
            manager.mains(WORKERS)
        history = f"/api/history?service={SERVICES[0]}"
        wait_for(lambda: len(get_json(kume.port, history)["points"]) > 1)
        stored = len(fill_history(trial.dir / "monitored/state", SERVICES))
        month = statistics.median(milliseconds(request, kume.port, history + "&since=30d") for _ in range(9))
        points = get_json(kume.port, history + "&since=30d")["points"]
        if sum(point["requests"] or 0 for point in points) != 1000 * stored:
            raise RuntimeError("the month's history is not whole")

        own = kume.own_processes()
        groups = {"Monitor": monitors_among(own), "With supervisor and keeper": own}
        before = {name: cpu_seconds(pids) for name, pids in groups.items()}
        time.sleep(window)
        cpu = {name: (cpu_seconds(pids) - before[name]) * 100 / window for name, pids in groups.items()}
        memory = {name: pss_bytes(pids) / 1e6 for name, pids in (groups | {"PM2": pm2.own_processes()}).items()}
    results.table(f"{WORKERS} idle workers in {len(SERVICES)} services", {"CPU, % of a core": cpu, "PSS, MB": memory},
                  on_page=())
    whole = "With supervisor and keeper"
    results.limit("Idle CPU with the monitor", cpu[whole], "%", "under", 0.5)
    results.ratio("Memory with the monitor", memory[whole], "under", 1 / 3, {"PM2": memory["PM2"]})
    results.limit("A month's history", month, "ms", "under", 100)
    results.limit("Monitors started needlessly", unwanted, "", "at most", 0)
