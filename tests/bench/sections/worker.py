"""The worker's requests a second, and CPU time a request."""

from ..load import wrk
from ..processes import Trial, cpu_seconds, pinned, split_cpus, tree
from ..sampling import Samples, interleaved
from ..servers import KumeWorker, Nginx, NodeCluster

KEEP_ALIVE, NEW = "keep-alive", "new connections"


def worker(settings, results):
    rates, costs = Samples(), Samples()
    with Trial() as trial:
        with pinned(split_cpus()[0]):
            servers = [kind(trial) for kind in (KumeWorker, NodeCluster, Nginx)]
        node = servers[1]
        for row, warm_up in ((KEEP_ALIVE, 2), (NEW, 1)):
            wrk(trial, node.port, "/durum", keep_alive=row == KEEP_ALIVE, seconds=warm_up)  # for the JIT
            for server in interleaved(servers, settings.rounds(5)):
                pids = tree(server.pid)
                before = cpu_seconds(pids)
                requests, seconds = wrk(trial, server.port, "/durum", keep_alive=row == KEEP_ALIVE)
                rates.add(row, server.name, requests / seconds)
                costs.add(row, server.name, (cpu_seconds(pids) - before) / requests * 1e6)
    results.medians("`/durum`, requests a second", rates)
    results.medians("The server's CPU time a request, µs", costs)
    for row, times_node in ((KEEP_ALIVE, 3), (NEW, 4)):
        rate, cost = rates.medians(row), costs.medians(row)
        results.ratio(f"Requests, {row}", rate[KumeWorker.name], "at least", times_node,
                      {NodeCluster.name: rate[NodeCluster.name]})
        results.ratio(f"CPU a request, {row}", cost[KumeWorker.name], "at most", 1,
                      {Nginx.name: cost[Nginx.name]})
