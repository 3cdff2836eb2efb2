"""What heavy work does to light requests, and what threads and workers do for heavy work."""

import select
import statistics
import time

from ..load import paced_latencies, send, status_of
from ..processes import Trial
from ..sampling import Samples, interleaved
from ..servers import KumeWorker

BLOCKING, POOLED = "/uye/dogrula-bloklayan", "/uye/dogrula-havuzda"
TARGETED = "4 pooled calls: every thread busy"
BESIDE = {  # workers, the heavy path, and how many calls of it
    "Nothing": (1, POOLED, 0),
    "A blocking call": (1, BLOCKING, 1),
    "A blocking call, in one worker of 3": (3, BLOCKING, 1),
    "A pooled call": (1, POOLED, 1),
    TARGETED: (1, POOLED, 4),
    "36 pooled calls: the queue full": (1, POOLED, 36),
    "100 pooled calls": (1, POOLED, 100),
}
SHAPES = [(1, 1), (1, 2), (1, 4), (2, 1), (4, 1)]  # workers, and pool threads in each


def light_requests(workers, path, calls):
    """Gives their latencies, and how many of the heavy calls were refused."""
    with Trial() as trial:
        port = KumeWorker(trial, workers=workers).port
        heavy = [send(port, path) for _ in range(calls)]
        time.sleep(0.05)
        latencies = paced_latencies(port, "/kitaplar")
        refused = [status_of(call) for call in select.select(heavy, [], [], 0)[0]].count(503)
        for call in heavy:
            call.close()
        return latencies, refused


def scrypt_calls_a_second(workers, threads):
    with Trial() as trial:
        port = KumeWorker(trial, ["--pool-threads", threads], workers=workers).port
        began, calls = time.monotonic(), []
        for _ in range(workers * threads):
            calls.append(send(port, POOLED))
            time.sleep(0.003)  # so that the workers take them in turn
        if {status_of(call) for call in calls} != {200}:
            raise RuntimeError("a scrypt call failed")
        return len(calls) / (time.monotonic() - began)


def scaling(settings, results):
    latency, rate = Samples(), Samples()
    for row in interleaved(BESIDE, settings.rounds(3)):
        latencies, refused = light_requests(*BESIDE[row])
        latency.add(row, "Median, ms", statistics.median(latencies))
        latency.add(row, "Worst of 100, ms", max(latencies))
        latency.add(row, "Heavy calls refused", refused)
    for workers, threads in SHAPES:
        rate.add(f"{workers} × {threads}", "scrypt calls a second", scrypt_calls_a_second(workers, threads))
    results.medians("A light request beside", latency, on_page=["Nothing", "A blocking call", "100 pooled calls"])
    results.medians("Workers × pool threads", rate, on_page=())
    results.limit("A light request beside pooled scrypt", latency.medians(TARGETED)["Median, ms"], "ms",
                  "under", 1)
