"""The cluster under soak, its clients, and what must hold whenever it is at rest."""

import shutil
import time
from pathlib import Path

from support.basics import PROGRAMS, free_port
from support.monitor import monitors
from support.programs import BODY
from support.proxy import PROXY
from support.services import install_copy
from support.status_port import control_socket

from .clients import Client, site_clients
from .releases import SITE, Releases
from .traffic import Traffic

OWN_PROGRAMS = {"odunc": "bin/worker", "plain": "bin/plain_server", "logger": "bin/numbered_lines"}
SERVICES = [*OWN_PROGRAMS, *SITE]
WORKERS = 2


def children(pid):
    return set(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))


class Scene:
    def __init__(self, cluster, webhook):
        self.cluster, self.webhook = cluster, webhook
        self.ports = {name: free_port() for name in ("odunc", "plain", "monitor", *SITE)}
        self.editions = dict.fromkeys(SERVICES, 0)
        pages = {"odunc": ("/odunc", b'"oduncSayaci"'), "plain": ("/", BODY)}
        self.traffic = Traffic(
            [Client(name, self.ports[name], reuse, *page) for name, page in pages.items() for reuse in (False, True)]
            + [Client("monitor", self.ports["monitor"], False, "/api/history/events?limit=1", b'"events"')]
            + [client for name in SITE for client in site_clients(name, self.ports[name])])
        self.releases, self.status, self.runtime_dir = None, None, None

    def start(self):
        """Runs a copy of the programs, so that a build meanwhile changes nothing."""
        install_copy(self.cluster)
        for name in ("plain_server", "numbered_lines"):
            shutil.copy(PROGRAMS / name, self.cluster.dir / "bin")
        self.cluster.env.pop("ODUNC_STORE", None)
        self.cluster.script("bin/broken", "#!/bin/sh\necho this release is broken >&2\nexit 1\n")
        (self.cluster.dir / "counts").mkdir()
        for name, program in OWN_PROGRAMS.items():
            self.install(name, program)
        self.releases = Releases(self.cluster)
        self.traffic.admit(self.releases.current)
        self.write()
        self.cluster.start()
        self.runtime_dir = Path(control_socket(self.cluster)).parent
        self.settle()

    def install(self, name, program):
        draft = self.cluster.dir / "draft"
        draft.symlink_to(self.cluster.dir / program)
        draft.replace(self.cluster.dir / name)

    def write(self):
        services = {name: {"command": [str(self.cluster.dir / name)], "workers": WORKERS, "min_uptime": "300ms",
                           "probation": "3s", "backoff": {"max": "1s"}, "env": {"EDITION": str(edition)}}
                    for name, edition in self.editions.items()}
        services["odunc"].update({"listen": self.ports["odunc"], "pass": "activation", "watchdog": "30s"})
        services["plain"].update(listen=f"http://127.0.0.1:{self.ports['plain']}",
                                 health={"http": "/", "interval": "2s", "timeout": "20s"})
        services["logger"].update(dir="counts")
        for name, settings in SITE.items():
            services[name].update(settings, dir="current", listen=f"http://127.0.0.1:{self.ports[name]}",
                                  min_uptime="1s")
        self.cluster.write(services, logs={"console": False, "max_size": "2MB", "keep": 1000},
                           status={"listen": self.ports["monitor"]}, notify={"url": self.webhook.url})

    def clients(self, service):
        return [client for client in self.traffic.clients if client.service == service]

    def workers(self, name=None):
        return [worker for service in self.status["services"] if name in (None, service["name"])
                for worker in service["workers"]]

    def managers(self):
        supervisor = self.status["supervisor"]
        return {"supervisor": supervisor["pid"], "keeper": supervisor["keeper_pid"],
                "monitor": min(monitors(self.cluster), default=None), "proxy": self.workers(PROXY)[0]["pid"]}

    def unrest(self):
        """What is not at rest yet, or nothing."""
        self.status = self.cluster.status()
        for service in self.status["services"]:
            states = [worker["state"] for worker in service["workers"]]
            if service["rollout"] or states != ["ready"] * service["wanted"]:
                return service
        managers = self.managers()
        expected = {*managers.values(), *(worker["pid"] for worker in self.workers())}
        for worker in self.workers("gunicorn"):
            expected.add(min(children(worker["pid"]), default=None))
        found = {*self.cluster.processes(), *children(managers["supervisor"]), *monitors(self.cluster)}
        return found != expected and f"stray processes {found - expected}, missing ones {expected - found}"

    def come_to_rest(self):
        deadline = time.monotonic() + 90
        while unrest := self.unrest():
            assert time.monotonic() < deadline, f"never came to rest: {unrest}"
            time.sleep(0.2)

    def settle(self):
        self.come_to_rest()
        self.releases.check(self.status)
        self.traffic.await_answers()
        self.traffic.check()
