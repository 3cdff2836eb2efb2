"""Every command and endpoint, on few and on many services."""

import contextlib
import functools
import os
import pty

from support.basics import SUPERVISOR, free_port, wait_for
from support.receivers import Webhook

from ..load import get
from ..managers import CHILD, prepare_kume
from ..processes import Trial, deadline
from ..sampling import Samples, milliseconds, within

# Jobs whose size does not depend on the number of services. The others may grow in step with it.
# `s0` is one of the services, and a + joins commands that undo each other.
FIXED_COMMANDS = ["--version", "help", "manual", "schema", "completions bash", "dashboard", "test-alert",
                  "status s0", "describe s0", "exec s0 -- true", "logs s0 -n 20", "events -n 20", "signal s0 WINCH",
                  "stop s0 + start s0", "restart s0", "scale s0 2 + scale s0 1"]
FIXED_PATHS = ["/", "/healthz", "/durum?service=s0", "/api/logs?service=s0&lines=20", "/api/events?lines=20",
               "/api/dashboard", "/api/history?service=s0", "/api/history/events"]
LINEAR_COMMANDS = ["check", "status", "status --json", "ls", "logs -n 20", "reload --dry-run", "reload",
                   "restart --all", "stop --all + start --all", "deploy next --dry-run", "deploy next + rollback",
                   "history", "upgrade"]
LINEAR_PATHS = ["/readyz", "/durum", "/api/status", "/metrics", "/api/log-dirs", "/api/releases"]
# The default waits, of 1 s and 30 s, would be all that a start and a deploy showed.
SERVICE = {"command": [str(CHILD)], "min_uptime": 0, "probation": 0, "env": {"BENCH_LINES": "20"}}
SLOW_MS = 50  # the page lists only the jobs that take longer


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
        return get(self.port, path, {"Authorization": "Bearer " + (self.state / ".token").read_text().strip()})

    def first_output(self, command, expected):
        """Runs a command that does not end, on a terminal, until it has shown what is expected."""
        ours, theirs = pty.openpty()
        process = self.trial.start(command, {"TERM": "xterm"}, stdin=theirs, stdout=theirs, stderr=theirs)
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


def report_times(results, samples, large):
    slow = [row for row in samples.rows if samples.medians(row)[large] > SLOW_MS]
    results.medians("Time, ms", samples, on_page=slow)
    results.notes.append(f"The other {len(samples.rows) - len(slow)} jobs take under {SLOW_MS} ms with {large}.")


def check_growth(results, measure, samples, small, large, allowed):
    """Counts the jobs that took over `allowed(job)` times as long, with 3 ms to spare for noise."""
    medians = {row: samples.medians(row) for row in samples.rows}
    outgrown = [row for row, times in medians.items() if times[large] > allowed(row) * times[small] + 3]
    results.limit(measure, len(outgrown), "", "at most", 0)
    if outgrown:
        results.notes.append(f"Grew faster than their job: {', '.join(outgrown)}.")


def time_single_command(kume, samples, column):
    """What `run` starts is a cluster of its own, which the other two commands find by its service's name."""
    trial, name = kume.trial, f"bench-{os.getpid()}"
    trial.at_end.append([SUPERVISOR, "delete", name])
    samples.add("`run --detach`", column,
                milliseconds(trial.run, [SUPERVISOR, "run", "--detach", "--tty", "--name", name, "--", CHILD]))
    samples.add("`attach`", column, milliseconds(kume.first_output, [SUPERVISOR, "attach", name], b"Ctrl-]"))
    samples.add("`delete`", column, milliseconds(trial.run, [SUPERVISOR, "delete", name]))


def init(trial):
    trial.run([SUPERVISOR, "init"])
    (trial.dir / "kume.yaml").unlink()


def time_services(count, samples, column):
    """Gives the rows of the fixed jobs."""
    with Trial() as trial, contextlib.closing(Webhook().up()) as webhook:
        link, names = trial.dir / "current", [f"s{number}" for number in range(count)]
        link.symlink_to(trial.write("first/REVISION", "").parent)
        trial.write("next/REVISION", "")
        kume = RunningKume(trial, dict.fromkeys(names, SERVICE | {"dir": str(link)}),
                           notify=[{"url": f"http://127.0.0.1:{webhook.port}/"}])
        samples.add("`--detach`", column, milliseconds(kume.run, "--detach"))
        wait_for(lambda: kume.get("/api/history?service=s0"), what="the monitor")
        time_single_command(kume, samples, column)
        trial.write("Procfile", "".join(f"{name}: sleep 1\n" for name in names))
        fixed = kume.jobs(FIXED_COMMANDS, FIXED_PATHS)
        time_jobs(samples, column, {
            **fixed,
            # Any other form of `startup` would install a unit on this machine.
            "`startup --if-idle`": lambda: trial.run([*kume.command, "startup", "--if-idle"], check=False),
            "`top`": lambda: kume.first_output([*kume.command, "top"], b"s0"),
            "`import`": lambda: trial.run([SUPERVISOR, "import", "Procfile"]),
            "`init`": lambda: init(trial),
            **kume.jobs([], LINEAR_PATHS), **kume.jobs(LINEAR_COMMANDS, [])})
        samples.add("`shutdown`", column, milliseconds(kume.run, "shutdown"))
    return set(fixed)


def growth(settings, results):
    samples, count = Samples(), 100 if settings.quick else 1000
    one, many = "1 service", f"{count:,} services"
    time_services(1, samples, one)
    fixed = time_services(count, samples, many)
    report_times(results, samples, many)
    check_growth(results, f"Jobs that outgrow {many}", samples, one, many, lambda row: 2 if row in fixed else count)
