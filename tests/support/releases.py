"""A site in releases/NAME, behind the symlink `current`."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from .basics import SOURCE, free_port
from .client import request
from .services import shell

QUICK = {"min_uptime": "300ms", "drain_grace": "20ms", "probation": "300ms"}


class Site:
    def __init__(self, cluster):
        self.cluster, self.dir, self.port = cluster, cluster.dir, free_port()
        self.link = self.dir / "current"

    def release(self, name, mode="good"):
        """See apps/release.py for the modes. Under `bad-migration` the migration fails."""
        path = self.dir / "releases" / str(name)
        path.mkdir(parents=True, exist_ok=True)
        shutil.copy(SOURCE / "tests/apps/release.py", path / "app.py")
        (path / "mode.new").write_text(mode)
        (path / "mode.new").replace(path / "mode")
        return path

    def point(self, name):
        (self.dir / "next").symlink_to(f"releases/{name}")
        (self.dir / "next").replace(self.link)

    def web(self, **settings):
        return {"command": ["/usr/bin/python3", "-S", "app.py"], "dir": "current", "workers": 2,
                "listen": f"http://127.0.0.1:{self.port}", **QUICK, **settings}

    def stack(self, **web):
        """Each run of `migrate` or `report` adds a line to `runs`."""
        def job(name, **settings):
            line = f'echo "{name} $(basename "$(pwd -P)")" >> {self.dir}/runs; ! grep -q bad-migration mode'
            return shell(line, dir="current", **settings)
        return {"migrate": job("migrate", type="oneshot"), "web": self.web(depends_on="migrate", **web),
                "queue": {"command": ["sleep", "600"], "dir": "current", **QUICK, "min_uptime": "20ms"},
                "report": job("report", schedule="0 0 29 2 *")}

    def start(self, services=None, **top):
        self.release(1)
        self.point(1)
        self.cluster.start(services or self.stack(), **top)
        return self

    def deploy(self, name, mode="good", *options, check=0):
        return self.cluster.run("deploy", self.release(name, mode), *options, check=check)

    def background(self, *arguments):
        return subprocess.Popen(self.cluster.command(*arguments), env=self.cluster.env, text=True,
                                stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **self.cluster.options)

    def runs(self):
        return (self.dir / "runs").read_text().splitlines()

    def history(self, *services):
        return [json.loads(line) for line in self.cluster.run("history", "--json", *services).stdout.splitlines()]

    def outcomes(self):
        return [(entry["command"], Path(entry["dir"]).name, entry["outcome"]) for entry in self.history()]

    def releases(self):
        """The names of all that the link, the services, their processes and an answer are from."""
        found = {self.link.resolve().name, request(self.port).body.decode()}
        for service in self.cluster.status()["services"]:
            if service["release"] and service["release"]["name"]:
                found.add(Path(service["release"]["dir"]).name)
                found |= {Path(os.readlink(f"/proc/{worker['pid']}/cwd")).name
                          for worker in service["workers"] if worker["pid"]}
        return found
