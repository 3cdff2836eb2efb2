"""How long `rollback` takes to stop the errors, and `restart` to replace many services or busy workers."""

import json
import time

from support.basics import free_port, wait_for
from support.client import Load, request

from ..load import APPS, get
from ..managers import CHILD, prepare_kume
from ..processes import Trial
from ..sampling import Samples, milliseconds

WEB_WORKERS, SERVICES = 4, 1000
QUEUE_WORKERS, JOB_SECONDS = 8, 5


class Times(list):
    """In place of a load's list of errors, keeps the time of each."""

    def append(self, _):
        super().append(time.monotonic())


def start_alone(trial, command):
    port = free_port()
    process = trial.start(command, {"PORT": str(port)})
    wait_for(lambda: request(port).status == 200)
    process.kill()


def errors_after(trial, command, port):
    """Milliseconds from the start of the command to the last error, with new connections and with keep-alive."""
    loads = Load(port, clients=2, pause=0.005), Load(port, clients=2, pause=0.005, keep_alive=True)
    for load in loads:
        load.lost = Times()
    with loads[0], loads[1]:
        wait_for(lambda: all(len(load.lost) > 20 for load in loads))
        began = time.monotonic()
        trial.run(command)
    get(port, "/")
    return [(max(load.lost) - began) * 1000 for load in loads]


def rollback(settings, results):
    samples, node = Samples(), ["node", str(APPS / "breakable.js")]
    for row, way in ("Direct", "auto"), ("Proxied", "proxy"):
        with Trial() as trial:
            port, link = free_port(), trial.dir / "current"
            link.symlink_to(trial.write("releases/0/REVISION", "").parent)
            kume = prepare_kume(trial, {"web": {"command": node, "dir": str(link), "workers": WEB_WORKERS, "pass": way,
                                                "listen": f"http://127.0.0.1:{port}", "probation": 0}})
            trial.run([*kume, "--detach"])
            for number in range(1, settings.rounds(3) + 1):
                samples.add(row, "A worker's start", milliseconds(start_alone, trial, node))
                trial.run([*kume, "deploy", trial.write(f"releases/{number}/REVISION", "").parent])
                (link / "broken").touch()
                fresh, kept = errors_after(trial, [*kume, "rollback"], port)
                samples.add(row, "New connections", fresh)
                samples.add(row, "Keep-alive", kept)
        medians = samples.medians(row)
        results.limit("`rollback`, beyond a worker's start",
                      max(medians["New connections"], medians["Keep-alive"]) - medians["A worker's start"], "ms",
                      "at most", 1000)
    results.medians("From `rollback` to the last error, ms", samples, on_page=())


def workers(trial, kume):
    services = json.loads(trial.run([*kume, "status", "--json"]))["services"]
    return {worker["pid"] for service in services for worker in service["workers"]}


def timed_restart(trial, kume, *arguments):
    """Gives the old workers, when the command began, and its seconds."""
    old, began = workers(trial, kume), time.monotonic()
    trial.run([*kume, "restart", *arguments])
    took, new = time.monotonic() - began, workers(trial, kume)
    if len(new - old) != len(old):
        raise RuntimeError(f"`restart` replaced {len(new - old)} of {len(old)} workers")
    return old, began, took


def parallel(settings, results):
    samples, row = Samples(), f"{SERVICES:,} services"
    with Trial() as trial:
        trial.env["BENCH_REPORT"] = str(trial.write("report", ""))
        kume = prepare_kume(trial, {f"app{number}": {"command": [str(CHILD)]} for number in range(SERVICES)})
        trial.run([*kume, "--detach"])
        for _ in range(settings.rounds(3)):
            samples.add(row, "Kume", timed_restart(trial, kume, "--all", "--parallel")[2])
    results.medians("`restart --all --parallel`, s", samples, on_page=())
    results.limit(f"`restart --all --parallel`, {row}", samples.medians(row)["Kume"], "s", "under", 10)


def batch(settings, results):
    rows = {}
    for row, setting in ("The default `batch`", {}), ("`batch: all`", {"batch": "all"}):
        with Trial() as trial:
            kume = prepare_kume(trial, {"queue": {"command": f"/usr/bin/python3 -S {APPS}/jobs.py {JOB_SECONDS}",
                                                  "workers": QUEUE_WORKERS, **setting}})
            trial.run([*kume, "--detach"])
            old, began, took = timed_restart(trial, kume, "queue")
            jobs = map(str.split, (trial.dir / "kume/jobs").read_text().splitlines())
            rows[row] = {"Seconds": took,
                         "New jobs on old code": sum(int(pid) in old and float(when) > began for pid, when in jobs)}
    results.table(f"Restarting {QUEUE_WORKERS} queue workers with {JOB_SECONDS} s jobs", rows)
