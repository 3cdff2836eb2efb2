"""A program's app, stock configuration and recipe in a scratch directory, and the two ways to run them."""

import contextlib
import os
import re
import shutil
import subprocess
from pathlib import Path

import yaml

from support.basics import free_port, wait_for
from support.cluster import Cluster
from support.programs import EXAMPLES

from .processes import descendants, kill_descendants
from .program import HERE

ROOT = os.geteuid() == 0


class Scratch:
    def __init__(self, program):
        self.program, self.cluster, self.port = program, Cluster(), free_port()
        self.dir, self.env = self.cluster.dir, self.cluster.env
        self.env.update(program.env, PATH=f"{program.source.path}:{self.env['PATH']}")
        self.helpers = []  # the pids of the suite's own servers, such as a queue's broker
        (self.name, self.service), = yaml.safe_load(
            self.moved((EXAMPLES / f"{program.name}.yaml").read_text()))["services"].items()
        if not ROOT:
            self.service.pop("user", None)
            if isinstance(self.service.get("listen"), dict):
                self.service["listen"].pop("owner", None)
        self.user = {"user": self.service["user"]} if "user" in self.service else {}

    def moved(self, text):
        """The text with the system's paths under the scratch directory, and a free port."""
        text = re.sub(rf"\b{self.program.port}\b", str(self.port), text)
        for old, new in self.program.moves.items():
            text = text.replace(old, new)
        paths = filter(None, ["/var", "/run", "/dev/log", self.program.stock])
        return re.sub(rf"(?<![\w/.}}])({'|'.join(paths)})\b", rf"{self.dir}\1", text)

    def path(self, system_path):
        return Path(self.moved(system_path))

    def prepare(self):
        program = self.program
        program.source.install()
        for folder in program.folders:
            self.path(folder).mkdir(parents=True)
        if program.stock:
            self._copy_stock()
        app = HERE / "apps" / (program.app or program.name)
        if app.exists():
            shutil.copytree(app, self.dir, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
            self.dir.chmod(0o755)
        if program.prepare:
            program.prepare(self)

    def _copy_stock(self):
        for source in Path(self.program.stock).rglob("*"):
            if source.is_file() and os.access(source, os.R_OK):
                text = self.moved(source.read_text(errors="surrogateescape"))
                if self.program.root_only and not ROOT:
                    text = re.sub(rf"(?m)^\s*({self.program.root_only})\b.*", "", text)
                copy = self.path(str(source))
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_text(text, errors="surrogateescape")

    def own(self, path):
        """Makes a folder that the service's user can write."""
        path.mkdir(parents=True, exist_ok=True)
        if self.user:
            shutil.chown(path, **self.user)
        return path

    def run(self, *command, **options):
        """Runs a step of the preparation."""
        done = subprocess.run(command, **{"cwd": self.dir, "env": self.env, **options}, timeout=600,
                              stdin=subprocess.DEVNULL, capture_output=True, text=True)
        assert done.returncode == 0, f"{command[0]} failed:\n{done.stdout}{done.stderr}"

    @contextlib.contextmanager
    def alone(self):
        """Runs the recipe's command as a user would in a shell."""
        env = {**self.env, "PORT": str(self.port), "KUME_STATE_DIR": str(self.own(self.dir / "alone")),
               **self.service.get("env", {})}
        (self.dir / "console").write_text("")
        with open(self.dir / "console", "a") as console:
            process = subprocess.Popen(f"exec {self.service['command']}", shell=True, cwd=self.dir, env=env,
                                       stdin=subprocess.DEVNULL, stdout=console, stderr=console, **self.user)
        try:
            yield process
            process.terminate()
            wait_for(lambda: not descendants(self.helpers), 60, "the program to end on SIGTERM")
        finally:
            kill_descendants(self.helpers)
            process.wait()

    @contextlib.contextmanager
    def supervised(self, **changes):
        """Runs the recipe, and waits until each worker is ready."""
        cluster = self.cluster
        shutil.rmtree(self.dir / "state", ignore_errors=True)
        (self.dir / "console").write_text("")
        try:
            cluster.start({self.name: {**self.service, **changes}})
            assert len(cluster.pids(self.name)) == self.service.get("workers", 1), cluster.run(
                "status", check=None).output
            yield cluster
        finally:
            try:
                cluster.run("shutdown", check=None)
            finally:
                kill_descendants(self.helpers)

    def close(self):
        kill_descendants()
        shutil.rmtree(self.dir, ignore_errors=True)
