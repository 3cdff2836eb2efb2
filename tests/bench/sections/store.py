"""Durable writes, one at a time and committed in groups."""

import statistics

from support.basics import free_port, wait_for

from ..load import paced_latencies, wrk, wrk_command
from ..processes import Trial
from ..sampling import Samples, interleaved
from ..servers import KumeWorker

ONE, MANY = "1 connection", "64 connections"
GAINS = {"SQLite": 10, "Redis": 3}


def start_redis(trial):
    port = free_port()
    trial.start(["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "",
                 "--appendonly", "yes", "--appendfsync", "always"])
    wait_for(lambda: "PONG" in trial.run(["redis-cli", "-p", port, "PING"], check=False), what="Redis")
    return f"redis://127.0.0.1:{port}"


def store(settings, results):
    rates, latency = Samples(), Samples()
    with Trial() as trial:
        ports = {"SQLite": KumeWorker(trial).port,
                 "Redis": KumeWorker(trial, ["--store", start_redis(trial)]).port}
        for name in interleaved(ports, settings.rounds(3)):
            for column, connections in ((ONE, 1), (MANY, 64)):
                requests, seconds = wrk(trial, ports[name], "/odunc", connections)
                rates.add(name, column, requests / seconds)
            latency.add(name, "Store idle", statistics.median(paced_latencies(ports[name], "/durum", 50)))
            writers = trial.start(wrk_command(ports[name], "/odunc", 64, 60))
            latency.add(name, "Beside 64 writers", statistics.median(paced_latencies(ports[name], "/durum")))
            writers.kill()
    results.medians("Durable `/odunc`, requests a second", rates, on_page=())
    results.medians("Median latency of `/durum`, ms", latency, on_page=())
    for name, gain in GAINS.items():
        rate = rates.medians(name)
        results.ratio(f"`/odunc` on {name}, {MANY}", rate[MANY], "at least", gain, {ONE: rate[ONE]})
