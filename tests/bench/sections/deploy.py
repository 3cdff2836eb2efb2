"""How long the command takes that deploys an Express app, and what it loses."""

import collections
import contextlib
import time

from ..load import StrictClients
from ..managers import EXPRESS_VERSION, npm_package
from ..processes import Trial
from ..sampling import Samples, interleaved, milliseconds
from ..servers import KumeNode, Pm2Node

CLIENTS, PAUSE_US = 4, 2000  # light enough to leave the CPUs to the workers that start
LOADS = {"idle": None, "keep-alive": True, "new connections": False}
SETTLING = 0.3  # seconds of load before and after the command


class Express:
    script = "express-app.js"

    def launch(self):
        self.env["NODE_PATH"] = str(npm_package("express", EXPRESS_VERSION))
        return super().launch()


class KumeExpress(Express, KumeNode):
    name = "Kume"


class UnguardedKumeExpress(KumeExpress):
    name = "Kume with `min_uptime: 0`, `drain_grace: 0`"

    def service(self):
        return super().service() | {"min_uptime": 0, "drain_grace": 0}


class Pm2Express(Express, Pm2Node):
    name = "PM2"


@contextlib.contextmanager
def load(server, keep_alive, totals):
    """Adds what was sent and lost to `totals`. If `keep_alive` is None, it only waits."""
    idle = keep_alive is None
    clients = None if idle else StrictClients(server.trial, server.port, CLIENTS, keep_alive, PAUSE_US)
    time.sleep(SETTLING)
    yield
    time.sleep(SETTLING)
    if clients:
        found = clients.finish()
        totals.update(sent=found["sent"], lost=found["lost"])


def timed_deploy(server):
    old = server.workers()
    took = milliseconds(server.deploy)
    if not server.has_replaced(old):
        raise RuntimeError(f"{server.name} had not replaced its workers when its command ended")
    return took


def deploy(settings, results):
    times, losses = Samples(), collections.defaultdict(dict)
    with Trial() as trial:
        servers = [kind(trial) for kind in (KumeExpress, Pm2Express, UnguardedKumeExpress)]
        for row, keep_alive in LOADS.items():
            totals = {server: collections.Counter() for server in servers}
            for server in interleaved(servers, settings.rounds(3)):
                with load(server, keep_alive, totals[server]):
                    times.add(row, server.name, timed_deploy(server))
            for server, total in totals.items():
                if total:
                    losses[row][server.name] = f"{total['lost']:,} of {total['sent']:,}"
    results.medians("A deploy, ms", times)
    results.table("Requests lost", losses, on_page=())
    for row in LOADS:
        medians = times.medians(row)
        results.ratio("An Express deploy", medians[KumeExpress.name], "at most", 0.5,
                      {Pm2Express.name: medians[Pm2Express.name]})
