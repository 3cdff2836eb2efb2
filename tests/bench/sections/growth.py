"""Every command and endpoint, on few and on many services."""

import functools
import os
import pty
import time

from support.basics import SUPERVISOR, free_port

from ..load import get
from ..managers import CHILD, prepare_kume
from ..processes import Trial, deadline
from ..sampling import Samples, milliseconds, within

# Jobs whose size does not depend on the number of services. The others may grow in step with it.
# `s0` is one of the services, and a + joins commands that undo each other.
FIXED_COMMANDS = ["--version", "schema", "completions bash", "dashboard", "status s0", "logs s0 -n 20",
                  "events -n 20", "signal s0 WINCH", "stop s0 + start s0", "restart s0",
                  "scale s0 2 + scale s0 1"]
FIXED_PATHS = ["/", "/healthz", "/durum?service=s0", "/api/logs?service=s0&lines=20", "/api/events?lines=20",
               "/api/dashboard"]
LINEAR_COMMANDS = ["check", "status", "status --json", "logs -n 20", "reload --dry-run", "reload", "upgrade",
                   "restart --all", "stop --all + start --all"]
LINEAR_PATHS = ["/readyz", "/durum", "/api/status", "/metrics", "/api/log-dirs"]


class RunningKume:
    """A running supervisor, whose commands and endpoints can be timed."""

    def __init__(self, trial, services, **top):
        self.trial, self.port = trial, free_port()
        self.command = prepare_kume(trial, services, status={"listen": self.port}, **top)
        self.state = trial.dir / "kume/state"

    def run(self, commands):
        for command in commands.split(" + "):
            self.trial.run([*self.command, *command.split()])

    def get(self, path):
        get(self.port, path, {"Authorization": "Bearer " + (self.state / ".token").read_text().strip()})

    def first_output(self, command, expected):
        """Runs a command that does not end, on a terminal, until it has shown what is expected."""
        ours, theirs = pty.openpty()
        process = self.trial.start([*self.command, *command.split()], {"TERM": "xterm"},
                                   stdin=theirs, stdout=theirs)
        os.close(theirs)
        with open(ours, "rb", buffering=0) as terminal, deadline(60, command):
            shown = b""
            while expected not in shown:
                shown += terminal.read(65536)
            process.kill()

    def jobs(self, commands, paths):
        return {**{f"`{command}`": functools.partial(self.run, command) for command in commands},
                **{f"`GET {path}`": functools.partial(self.get, path) for path in paths}}


def time_jobs(samples, column, jobs):
    for row, job in jobs.items():
        samples.add(row, column, *(milliseconds(job) for _ in within(0.15, range(5))))


def check_growth(results, measure, samples, small, large, allowed):
    """Counts the jobs that took over `allowed(job)` times as long, with 3 ms to spare for noise."""
    medians = {row: samples.medians(row) for row in samples.rows}
    outgrown = [row for row, times in medians.items() if times[large] > allowed(row) * times[small] + 3]
    results.limit(measure, len(outgrown), "", "at most", 0)
    if outgrown:
        results.notes.append(f"Grew faster than their job: {', '.join(outgrown)}.")


def time_services(count, samples, column):
    """Gives the rows of the fixed jobs."""
    # With the default min_uptime, every start would show that second and nothing else.
    service = {"command": [str(CHILD)], "min_uptime": 0, "env": {"BENCH_LINES": "20"}}
    with Trial() as trial:
        kume = RunningKume(trial, {f"s{number}": service for number in range(count)})
        procfile = trial.write("Procfile", "".join(f"s{number}: sleep 1\n" for number in range(count)))
        samples.add("`--detach`", column, milliseconds(kume.run, "--detach"))
        time.sleep(0.2)
        fixed = kume.jobs(FIXED_COMMANDS, FIXED_PATHS)
        time_jobs(samples, column, {
            **fixed,
            "`top`, to its first screen": lambda: kume.first_output("top", b"s0"),
            "`import Procfile`": lambda: trial.run([SUPERVISOR, "import", procfile]),
            **kume.jobs([], LINEAR_PATHS), **kume.jobs(LINEAR_COMMANDS, [])})
        samples.add("`shutdown`", column, milliseconds(kume.run, "shutdown"))
    return set(fixed)


def growth(settings, results):
    samples = Samples()
    columns = {count: f"{count:,} service{'s' * (count > 1)}"
               for count in ((1, 10, 100) if settings.quick else (1, 100, 1000))}
    for count, column in columns.items():
        fixed = time_services(count, samples, column)
    results.medians("Time, ms", samples)
    _, tenth, most = columns.values()
    check_growth(results, f"Jobs that outgrow their work, to {most}", samples, tenth, most,
                 lambda row: 2 if row in fixed else 20)
