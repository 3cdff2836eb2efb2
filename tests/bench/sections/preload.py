"""What the preloaded library costs a Node app.

The cost is smaller than the noise. So the two servers take short turns, each turn is compared only with its
neighbour, and several pairs of processes take part, since two runs of Node are never equally fast.
"""

import statistics
import time

from ..load import StrictClients
from ..processes import Trial, cpu_seconds, pinned, split_cpus
from ..sampling import Samples, interleaved
from ..servers import BareNode, KumeNode

MODES = {"keep-alive": True, "new connections": False}
LIMITS = {"keep-alive": 2, "new connections": 5}  # per cent
TURN, WARM_UP, TURNS = 0.05, 0.5, 10


def cpu_a_request(server, pids, keep_alive, seconds):
    before = cpu_seconds(pids)
    with pinned(split_cpus()[1]):
        clients = StrictClients(server.trial, server.port, 16, keep_alive)
    time.sleep(seconds)
    totals = clients.finish()
    if totals["lost"]:
        raise RuntimeError(f"{server.name} lost requests")
    if not totals["sent"]:  # on a busy machine, the turn can end before the clients have started
        return cpu_a_request(server, pids, keep_alive, seconds * 2)
    return (cpu_seconds(pids) - before) / totals["sent"] * 1e6


def measure_pair(kinds, samples):
    with Trial() as trial:
        with pinned(split_cpus()[0]):
            servers = {server: server.workers() for server in (kind(trial, workers=1) for kind in kinds)}
        for row, keep_alive in MODES.items():
            for server, pids in servers.items():
                cpu_a_request(server, pids, keep_alive, WARM_UP)
            costs = {BareNode.name: [], KumeNode.name: []}
            for server in interleaved(servers, TURNS):
                costs[server.name].append(cpu_a_request(server, servers[server], keep_alive, TURN))
            for name, values in costs.items():
                samples.add(row, name, statistics.median(values))
            ratios = [lent / bare for lent, bare in zip(costs[KumeNode.name], costs[BareNode.name])]
            samples.add(row, "Paired difference, %", (statistics.median(ratios) - 1) * 100)


def preload(settings, results):
    samples, kinds = Samples(), [BareNode, KumeNode]
    for _ in range(settings.rounds(15)):
        measure_pair(kinds, samples)
        kinds.reverse()
    results.medians("Node's CPU time a request, µs", samples, on_page=())
    for row in MODES:
        differences = samples.rows[row]["Paired difference, %"]
        results.limit(f"The preload's cost, {row}", statistics.median(differences), "%", "under", LIMITS[row])
    spread = [value for row in MODES for value in samples.rows[row]["Paired difference, %"]]
    results.notes.append(f"Single pairs of processes differed by {min(spread):+.1f}% to {max(spread):+.1f}%.")
