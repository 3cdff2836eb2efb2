"""A real supervisor in a scratch directory."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from .basics import SUPERVISOR, alive, send_signal, wait_for


class Cluster:
    def __init__(self):
        self.dir = Path(tempfile.mkdtemp(prefix="kume-test-"))
        self.dir.chmod(0o755)
        self.config = self.dir / "kume.yaml"
        self.program = SUPERVISOR
        self.env = {**os.environ, "XDG_STATE_HOME": str(self.dir / "xdg"), "KUME_TEST": str(self.dir)}
        self.options = {}  # for subprocess, such as user=
        self.process = None
        self._started = []

    def write(self, services, **top):
        """Writes the configuration. Logs go to dir/state/logs."""
        self.config.write_text(json.dumps({"state_dir": "state", **top, "services": services}, indent=1))

    def launch(self, *wrapper, **options):
        """Starts the supervisor in the foreground, with its output in `console()`."""
        with open(self.dir / "console", "ab") as console:
            streams = {"stdin": subprocess.DEVNULL, "stdout": console, "stderr": console}
            options = {**streams, **self.options, **options}
            self.process = subprocess.Popen([*wrapper, *self.command()], env=self.env, **options)
        self._started.append(self.process)
        return self.process

    def start(self, services=None, **top):
        """Writes the configuration if one is given, launches, and waits until start-up has ended."""
        if services is not None:
            self.write(services, **top)
        self.launch()

        def started():
            assert self.process.poll() is None, self.console()
            answer = self.run("status", "--json", check=None).stdout
            return answer.startswith("{") and (json.loads(answer).get("supervisor") or {}).get(
                "state") == "running"

        wait_for(started, 60, "start-up")
        return self

    def command(self, *arguments):
        return [self.program, "-c", self.config, *map(str, arguments)]

    def run(self, *arguments, check=0, timeout=120):
        """Runs a command and asserts its exit status, unless `check` is None. `.output` has both streams."""
        done = subprocess.run(self.command(*arguments), env=self.env, stdin=subprocess.DEVNULL,
                              timeout=timeout, capture_output=True, errors="replace", **self.options)
        done.output = done.stdout + done.stderr
        assert check is None or done.returncode == check, f"{arguments}: {done.returncode}\n{done.output}"
        return done

    def status(self):
        return json.loads(self.run("status", "--json", check=None).stdout)

    def service(self, name):
        return next(service for service in self.status()["services"] if service["name"] == name)

    def pids(self, name, state="ready"):
        return [worker["pid"] for worker in self.service(name)["workers"] if worker["state"] == state]

    def console(self):
        return (self.dir / "console").read_text(errors="replace")

    def log(self, name):
        return (self.dir / f"state/logs/{name}.log").read_text(errors="replace")

    def script(self, name, text):
        """Puts an executable file in place in one step, as a deploy should."""
        path = self.dir / name
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(path.name + ".new")
        draft.write_text(text)
        draft.chmod(0o755)
        return draft.replace(path)

    def processes(self):
        """Every live process with this cluster's environment. Another user's worker has only KUME_CONFIG of it."""
        marks, found = {f"KUME_TEST={self.dir}".encode(), f"KUME_CONFIG={self.config}".encode()}, []
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            try:
                if marks.intersection(Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")) and alive(pid):
                    found.append(pid)
            except OSError:
                pass
        return found

    def close(self):
        """Shuts down, and fails if a process is left."""
        try:
            if self.processes():
                self.run("shutdown", check=None, timeout=45)
            wait_for(lambda: not self.processes(), 10, "every process to end")
            assert not self._started or "terminate called" not in self.console(), "a process of ours aborted"
        finally:
            for pid in self.processes() * 2:
                if alive(pid):
                    send_signal(pid, signal.SIGKILL)
            for process in self._started:
                process.wait(10)
            if (self.dir / "console").exists():
                print(self.console()[-6000:])
            shutil.rmtree(self.dir, ignore_errors=True)
