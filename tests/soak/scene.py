"""The cluster under soak, its clients, and what must hold whenever it is at rest."""

import contextlib
import shutil
import time
from pathlib import Path

from support.basics import PROGRAMS, free_port, wait_for
from support.client import Load
from support.programs import BODY
from support.status_port import control_socket, share_programs

SERVERS = {"odunc": "bin/worker", "plain": "bin/plain_server"}
SERVICES = {**SERVERS, "logger": "bin/numbered_lines"}
WORKERS = 2


class Scene:
    def __init__(self, cluster):
        self.cluster = cluster
        self.ports = {name: free_port() for name in SERVERS}
        self.editions = dict.fromkeys(SERVICES, 0)
        self.clients = {name: [] for name in SERVICES}
        self.excused = 0
        self.status, self.site = None, None

    def start(self):
        """Runs a copy of the programs, so that a build meanwhile changes nothing."""
        share_programs(self.cluster)
        for name in ("plain_server", "numbered_lines"):
            shutil.copy(PROGRAMS / name, self.cluster.dir / "bin")
        self.cluster.env.pop("ODUNC_STORE", None)
        self.cluster.script("bin/broken", "#!/bin/sh\necho this release is broken >&2\nexit 1\n")
        (self.cluster.dir / "counts").mkdir()
        for name, program in SERVICES.items():
            self.install(name, program)
        self.write()
        self.cluster.start()
        self.site = Path(control_socket(self.cluster)).parent
        self.settle()

    def install(self, name, program):
        draft = self.cluster.dir / "draft"
        draft.symlink_to(self.cluster.dir / program)
        draft.replace(self.cluster.dir / name)

    def write(self):
        services = {name: {"command": [str(self.cluster.dir / name)], "workers": WORKERS,
                           "min_uptime": "300ms", "backoff": {"max": "1s"}, "env": {"EDITION": str(edition)}}
                    for name, edition in self.editions.items()}
        services["odunc"].update({"listen": self.ports["odunc"], "pass": "activation", "watchdog": "30s"})
        services["plain"].update(listen=f"http://127.0.0.1:{self.ports['plain']}",
                                 health={"http": "/", "interval": "2s", "timeout": "20s"})
        services["logger"].update(dir="counts")
        self.cluster.write(services, logs={"console": False, "max_size": "2MB", "keep": 1000})

    @contextlib.contextmanager
    def load(self, seconds):
        """Each server gets a client that keeps its connection and one that does not."""
        asks = {"odunc": ("/odunc", lambda body: b'"oduncSayaci"' in body), "plain": ("/", BODY.__eq__)}
        with contextlib.ExitStack() as stack:
            for name, (path, check) in asks.items():
                self.clients[name] = [
                    stack.enter_context(Load(self.ports[name], path, 1, reuse, check, 0.02, seconds))
                    for reuse in (False, True)]
            yield

    def all_clients(self):
        return [client for clients in self.clients.values() for client in clients]

    def await_answers(self):
        """Returns once every client has had an answer to a request that it began after the call."""
        marks = [(client, client.answered + 2) for client in self.all_clients()]
        wait_for(lambda: all(client.answered >= mark for client, mark in marks), 60, "answers")

    def excuse_losses(self, name):
        """A killed worker takes with it the one connection that each client had."""
        self.await_answers()
        for client in self.clients[name]:
            self.excused += len(client.lost[:1])
            del client.lost[:1]

    def workers(self, name=None):
        return [worker for service in self.status["services"] if name in (None, service["name"])
                for worker in service["workers"]]

    def managers(self):
        supervisor = self.status["supervisor"]
        return {"supervisor": supervisor["pid"], "keeper": supervisor["keeper_pid"]}

    def unrest(self):
        """What is not at rest yet, or nothing."""
        self.status = self.cluster.status()
        for service in self.status["services"]:
            states = [worker["state"] for worker in service["workers"]]
            if service["rollout"] or states != ["ready"] * service["wanted"]:
                return service
        expected = {*self.managers().values(), *(worker["pid"] for worker in self.workers())}
        children = Path("/proc/{0}/task/{0}/children".format(self.managers()["supervisor"])).read_text()
        found = {*self.cluster.processes(), *map(int, children.split())}
        return found != expected and f"stray processes {found - expected}, missing ones {expected - found}"

    def settle(self):
        deadline = time.monotonic() + 60
        while unrest := self.unrest():
            assert time.monotonic() < deadline, f"never came to rest: {unrest}"
            time.sleep(0.1)
        self.await_answers()
        lost = {name: losses for name, clients in self.clients.items()
                if (losses := [loss for client in clients for loss in client.lost])}
        assert not lost, f"requests lost: {lost}"
