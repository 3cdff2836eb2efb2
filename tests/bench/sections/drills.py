"""What a deploy, a crash and a broken release cost a client that never retries."""

import collections
import signal
import time

from support.basics import send_signal, wait_for

from ..load import StrictClients
from ..processes import Trial
from ..servers import Gunicorn, KumeNode, KumeWorker, Nginx, Pm2Node

CLIENTS = 4  # of each kind
DELAY_MS = 10  # so that the apps hold requests at any moment, as real ones do
KILL_ONE, KILL_ALL = "Kill one worker", "Kill every worker"


def await_replacement(server, old):
    wait_for(lambda: server.has_replaced(old), 40, f"new workers of {server.name}")


def restart(server, times):
    for _ in range(times):
        old = server.workers()
        server.deploy()
        await_replacement(server, old)
        time.sleep(0.2)


def kill(pids):
    for pid in pids:
        send_signal(pid, signal.SIGKILL)
    time.sleep(0.7)


def deploy_broken(server):
    server.break_release()
    server.deploy()
    time.sleep(1)


def under_load(server, step):
    """Gives the totals of the clients with new connections, and of those with keep-alive."""
    loads = [StrictClients(server.trial, server.port, CLIENTS, keep_alive=False, pause_us=1000),
             StrictClients(server.trial, server.port, CLIENTS, keep_alive=True)]
    time.sleep(0.1)
    step(server)
    return [load.finish() for load in loads]


def together(totals):
    return {"sent": sum(each["sent"] for each in totals), "lost": sum(each["lost"] for each in totals),
            "worst_ms": max(each["worst_ms"] for each in totals)}


def drill(kind, restarts):
    """Gives the totals of each step. The last two may leave a server down, so each has its own."""
    steps = {}
    with Trial() as trial:
        server = kind(trial, delay_ms=DELAY_MS)
        await_replacement(server, [])
        new, kept = under_load(server, lambda server: restart(server, restarts))
        steps[f"{restarts} restarts, new connections"], steps[f"{restarts} restarts, keep-alive"] = new, kept
        steps[KILL_ONE] = together(under_load(server, lambda server: kill(server.workers()[:1])))
        steps[KILL_ALL] = together(under_load(server, lambda server: kill(server.workers())))
        steps["Kill the manager"] = together(under_load(server, lambda server: kill([server.pid])))
    with Trial() as trial:
        server = kind(trial, delay_ms=DELAY_MS)
        await_replacement(server, [])
        steps["A broken release"] = together(under_load(server, deploy_broken))
    return steps


def drills(settings, results):
    losses, latencies = collections.defaultdict(dict), collections.defaultdict(dict)
    for kind in (KumeWorker, KumeNode, Pm2Node, Gunicorn, Nginx):
        steps = drill(kind, 2 if settings.quick else 5)
        for step, totals in steps.items():
            losses[step][kind.name] = f"{totals['lost']:,} of {totals['sent']:,}"
            latencies[step][kind.name] = totals["worst_ms"]
        if kind in (KumeWorker, KumeNode):
            lost = sum(totals["lost"] for step, totals in steps.items() if step not in (KILL_ONE, KILL_ALL))
            results.limit(f"Lost to deploys and a killed manager, {kind.name}", lost, "", "at most", 0)
    results.table("Requests lost", losses)
    results.table("Worst latency, ms", latencies)
