"""The proxy's CPU time a request, and a rollout behind it with busy TLS clients."""

import contextlib
import statistics
import sys
import time

from support.proxy import clients

from ..load import Bursts
from ..processes import Trial, cpu_seconds, pinned, split_cpus
from ..proxies import CONNECTIONS, BareHaproxy, Caddy, KumeProxy, NginxProxy, Traefik
from ..sampling import Samples, interleaved
from .deploy import SETTLING, timed_deploy

URLS = {"plain": "http://127.0.0.1:{0.port}/", "TLS": "https://127.0.0.1:{0.tls_port}/"}
WARM_UP, BURST = 20, 80  # requests on each connection


def measure_requests(settings, results):
    rates, costs = Samples(), Samples()
    # On a CPU of its own, a fast proxy would sleep between requests, and its figure would include waking up.
    with Trial() as trial, pinned(split_cpus()[0]):
        kume = KumeProxy(trial, workers=2)
        proxies = [kume, *(kind(kume) for kind in (BareHaproxy, NginxProxy, Caddy, Traefik))]
        for row, url in URLS.items():
            loads = {each: Bursts(trial, url.format(each), CONNECTIONS) for each in proxies}
            for load in loads.values():
                load.send(WARM_UP)
            for each in interleaved(proxies, settings.rounds(11)):
                pids = each.own_processes()
                before, began = cpu_seconds(pids), time.perf_counter()
                requests = loads[each].send(BURST)
                rates.add(row, each.name, requests / (time.perf_counter() - began))
                costs.add(row, each.name, (cpu_seconds(pids) - before) / requests * 1e6)
    results.medians("The proxy's CPU time a request, µs", costs)
    results.medians("Requests a second, all on one CPU", rates, on_page=())
    for row in URLS:
        cost = costs.medians(row)
        for measure, limit, peers in (("The proxy's CPU, beside others", 1 / 3, (Caddy, Traefik)),
                                      ("The proxy's CPU, beside HAProxy", 1.2, (BareHaproxy,))):
            results.ratio(measure, cost[kume.name], "at most", limit, {peer.name: cost[peer.name] for peer in peers})


def measure_rollouts(settings, results):
    with Trial() as trial:
        kume = KumeProxy(trial)
        arguments = [f"{kind}=https://127.0.0.1:{kume.tls_port}/?wait=50ms" for kind in ("busy", "post", "h2")]
        with contextlib.redirect_stdout(sys.stderr), clients(arguments) as tallies:
            time.sleep(SETTLING)
            times = [timed_deploy(kume) for _ in range(settings.rounds(3))]
            time.sleep(SETTLING)
    if not all(tally["answered"] for tally in tallies.values()):
        raise RuntimeError(f"some clients got no answer at all: {tallies}")
    lost = sum(len(tally["lost"]) for tally in tallies.values())
    sent = lost + sum(tally["answered"] for tally in tallies.values())
    results.table("A rollout behind the proxy", {"Busy TLS clients": {
        "Median, ms": statistics.median(times), "Slowest, ms": max(times), "Requests lost": f"{lost:,} of {sent:,}"}},
        times, on_page=())
    results.limit("A rollout with TLS clients", max(times), "ms", "at most", 5000)
    results.limit("Lost to those rollouts", lost, "", "at most", 0)


def proxy(settings, results):
    measure_requests(settings, results)
    measure_rollouts(settings, results)
