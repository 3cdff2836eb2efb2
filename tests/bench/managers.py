"""Each process manager, set up to run copies of one idle program with as few settings as it needs."""

import functools
import json
import os
import struct
import subprocess
from pathlib import Path

from support.basics import BUILD, PROGRAMS, SUPERVISOR, wait_for

from .processes import tree

CHILD = PROGRAMS / "bench_child"
RELEASE_BUILD = os.environ.get("KUME_RELEASE")  # `./dev bench` builds the last release there
PM2_VERSION = "7.0.4"
EXPRESS_VERSION = "5.3.0"
REPORT = struct.Struct("qq")  # what bench_child appends: its pid, and the time in nanoseconds


@functools.cache
def npm_package(name, version):
    """Installs it in the build directory, once. Gives the node_modules that holds it."""
    prefix = BUILD / f"bench/{name}-{version}"
    if not (prefix / "node_modules/.package-lock.json").exists():  # npm writes it last
        subprocess.run(["npm", "install", "--silent", "--no-audit", "--no-fund", "--ignore-scripts",
                        "--prefix", prefix, f"{name}@{version}"], check=True, stdout=subprocess.DEVNULL)
    return prefix / "node_modules"


def pm2():
    return npm_package("pm2", PM2_VERSION) / ".bin/pm2"


def prepare_pm2(trial, *apps):
    """Gives the command that starts PM2's daemon and the apps."""
    trial.write(".pm2/touch", "0")  # or else its first start shows a banner and asks online for updates
    trial.env["PM2_DISABLE_VERSION_CHECK"] = "true"
    return [pm2(), "start", trial.write("pm2.json", json.dumps({"apps": apps}))]


def pm2_daemon(trial):
    return int((trial.dir / ".pm2/pm2.pid").read_text())


def prepare_kume(trial, services, name="kume", program=SUPERVISOR, **top):
    """Gives the command that runs the supervisor, to which a subcommand can be added."""
    config = trial.write(f"{name}/kume.yaml", json.dumps({"state_dir": "state", **top, "services": services}))
    command = [program, "-c", config]
    trial.at_end.append([*command, "shutdown", "--kill"])
    return command


class Manager:
    """A subclass has a `name`, and a `prepare` that writes its files and gives the command to launch.

    With `stamped`, the child's output goes to the file `log`, each line after its time.
    """

    status = None  # the command that lists every worker

    def __init__(self, trial, workers, stamped=False, env=None):
        self.trial, self.workers, self.stamped = trial, workers, stamped
        self._report = trial.write(f"{self.name}.report", "")
        self._env = {"BENCH_REPORT": str(self._report), **(env or {})}
        self._command = self.prepare()

    def launch(self):
        self._process = self.trial.start(self._command, self._env)

    def root(self):
        return self._process.pid

    def mains(self, count):
        """Waits until so many children have reached main. Gives the pid and time of each."""
        wait_for(lambda: self._report.stat().st_size >= count * REPORT.size, 120, f"{self.name}'s workers")
        return list(REPORT.iter_unpack(self._report.read_bytes()))

    def own_processes(self):
        workers = {pid for pid, _ in self.mains(self.workers)}
        return [pid for pid in tree(self.root()) if pid not in workers]


class Floor(Manager):
    name = "vfork loop"

    def prepare(self):
        return [PROGRAMS / "bench_floor", self.workers, CHILD]


class Kume(Manager):
    name = "Kume"
    program = SUPERVISOR

    def prepare(self):
        command = prepare_kume(self.trial, {"child": {"command": [str(CHILD)], "workers": self.workers}},
                               program=self.program)
        self.status = [*command, "status"]
        self.log = self.trial.dir / "kume/state/logs/child.log"
        return command


class LastRelease(Kume):
    name = "Kume 0.1.1"

    @property
    def program(self):
        return Path(RELEASE_BUILD) / "bin/supervisor"


class ScanDirectory(Manager):
    def make_services(self, logger):
        self.scanned = self.trial.dir / self.name
        services = [self.scanned / str(number) for number in range(self.workers)]
        for service in services:
            service.mkdir(parents=True)
            (service / "run").symlink_to(CHILD)
        if self.stamped:
            self.trial.write(services[0] / "log/run", f"#!/bin/sh\nexec {logger} ./lines\n").chmod(0o755)
            self.log = services[0] / "log/lines/current"
            self.log.parent.mkdir()
        return services


class Runit(ScanDirectory):
    name = "runit"

    def prepare(self):
        self.status = ["sv", "status", *self.make_services("svlogd -tt -b 65536")]
        if self.stamped:
            self.log.with_name("config").write_text("s0\n")
        return ["runsvdir", self.scanned]


class S6(ScanDirectory):
    name = "s6"

    def prepare(self):
        self.make_services("s6-log -b t s268435455")
        return ["s6-svscan", "-c", max(500, self.workers + 1), self.scanned]


class Supervisord(Manager):
    name = "supervisord"

    def prepare(self):
        config = self.trial.write("supervisord/supervisord.conf", f"""
[supervisord]
nodaemon=true
childlogdir=%(here)s
[unix_http_server]
file=%(here)s/socket
[supervisorctl]
serverurl=unix://%(here)s/socket
[rpcinterface:supervisor]
supervisor.rpcinterface_factory=supervisor.rpcinterface:make_main_rpcinterface
[program:child]
command={CHILD}
numprocs={self.workers}
process_name=%(process_num)d
""")
        self.status = ["supervisorctl", "-c", config, "status"]
        return ["supervisord", "-c", config]


class Pm2(Manager):
    name = "PM2"

    def prepare(self):
        app = {"name": "child", "script": str(CHILD), "interpreter": "none", "exec_mode": "fork",
               "instances": self.workers}
        self.status = [pm2(), "list"]
        self.log = self.trial.dir / "pm2.out"
        if self.stamped:
            app.update(time=True, out_file=str(self.log), merge_logs=True)
        return prepare_pm2(self.trial, app)

    def mains(self, count):
        mains = super().mains(count)
        self._process.wait(120)  # `pm2 start` goes on to list the workers, which keeps the daemon busy
        return mains

    def root(self):
        return pm2_daemon(self.trial)


PEERS = [Runit, S6, Supervisord, Pm2]
