"""The site that is deployed: one app each for Express, gunicorn and Go, behind the symlink `current`.

Given `/?id=ID&padding=N`, an app logs "served ID", and answers with its release's name, the size of the
request's body, and N dots. If the file SERVICE.fault holds "crash" or "500", it does that instead.
"""

import collections
import json
import os
import shutil
import subprocess
from pathlib import Path

APPS = Path(__file__).parent / "apps"
SITE = {"express": {"command": "node app.js"},
        "gunicorn": {"command": "gunicorn --threads 4 --keep-alive 5 app:application"},
        "go": {"command": "./app", "pass": "proxy"}}
Answer = collections.namedtuple("Answer", "release uploaded padding")


def read_answer(body):
    release, uploaded, padding = body.split(b" ")
    return Answer(release.decode(), int(uploaded), padding.count(b"."))


class Releases:
    def __init__(self, cluster):
        self.cluster, self.made = cluster, 0
        cluster.env["NODE_PATH"] = "/usr/share/nodejs"
        subprocess.run(["go", "build", "-o", cluster.dir / "bin/app", APPS / "main.go"], check=True,
                       env={**os.environ, "CGO_ENABLED": "0"})
        self.passed = [self.make().name]  # the last is the one that should serve
        (cluster.dir / "current").symlink_to(self.path(self.current))

    @property
    def current(self):
        return self.passed[-1]

    def path(self, name):
        return self.cluster.dir / "releases" / name

    def make(self, **faults):
        self.made += 1
        path = self.path(str(self.made))
        shutil.copytree(APPS, path)
        os.link(self.cluster.dir / "bin/app", path / "app")
        for service in SITE:
            (path / f"{service}.fault").write_text(faults.get(service, ""))
        return path

    def history(self):
        return [json.loads(line) for line in self.cluster.run("history", "--json").stdout.splitlines()]

    def check(self, status):
        """The symlink, the status and each worker's directory must agree with what the commands reported."""
        found = {"current": (self.cluster.dir / "current").resolve()}
        for service in status["services"]:
            if service["name"] in SITE:
                found[service["name"]] = Path(service["release"]["dir"])
                for worker in service["workers"]:
                    found[worker["pid"]] = Path(f"/proc/{worker['pid']}/cwd").readlink()
        assert set(found.values()) == {self.path(self.current)}, f"release {self.current} is due: {found}"
