"""Requests lost and time taken when a release is deployed or a process is killed, under each manager."""

import collections
import concurrent.futures
import contextlib
import io
import json
import subprocess
import time

import pytest
from support.machine import boot

from ..processes import Trial
from ..production import ADDRESS, CRASHING, FAILING, NEW, NODE, OLD, PYTHON, SETUPS, Gunicorn, Kume, stage

RATE = 100  # requests a second
WARM_UP, WINDOW = 2, 15  # seconds of load before and after the event
GAP = 0.7  # seconds between one machine's event and the next one's, so that they seldom need the CPUs at once


class Event:
    """A subclass has a `name`, and a `command` that is run on the machine."""

    def __init__(self, setup):
        self.setup = setup

    def ended(self, requests, command_ended):
        """Gives when the event's own work was over, or else words for what is left undone."""
        return 0


class GoodDeploy(Event):
    name = "Good deploy"

    def command(self):
        return self.setup.deploy_command(NEW)

    def ended(self, requests, command_ended):
        last_old = max((request["ended"] for request in requests if request["body"] == OLD), default=0)
        return last_old if last_old < requests[-RATE]["sent"] else "unfinished"


class CrashingRelease(Event):
    name, release = "Release crashes", CRASHING

    def command(self):
        return self.setup.deploy_command(self.release)

    def ended(self, requests, command_ended):
        return command_ended or "unfinished"


class FailingRelease(CrashingRelease):
    name, release = "Release answers 500", FAILING


class KilledWorker(Event):
    name = "Worker killed"

    def command(self):
        return ["kill", "-KILL", min(self.setup.workers())]


class KilledManager(Event):
    name = "Manager killed"

    def command(self):
        self._pid = self.setup.machine.show("MainPID", self.setup.unit)
        if int(self._pid) <= 1:
            raise RuntimeError(f"{self.setup.name} is not running")
        return ["kill", "-KILL", self._pid]

    def ended(self, requests, command_ended):
        machine, unit = self.setup.machine, self.setup.unit
        if machine.state(unit) != "active" or machine.show("MainPID", unit) == self._pid:
            return "unsupervised"
        return int(machine.show("ActiveEnterTimestampMonotonic", unit)) / 1e6 + time.time() - time.monotonic()


EVENTS = GoodDeploy, CrashingRelease, FailingRelease, KilledWorker, KilledManager


def under_load(trial, event):
    """Gives the window's requests in the order sent, when the event's command began, and when it ended, if it has."""
    machine, command = event.setup.machine, event.command()
    load = trial.start(machine.command(trial.dir / "go_steady", ADDRESS, RATE, RATE * (WARM_UP + WINDOW + 1)),
                       stdout=subprocess.PIPE, stderr=None)
    time.sleep(WARM_UP)
    began, command_ended = time.time(), None
    with contextlib.suppress(subprocess.TimeoutExpired):
        trial.start(machine.command(*command), {"HOME": "/root"}).wait(WINDOW)
        command_ended = time.time()
    requests = sorted(map(json.loads, load.communicate(timeout=60)[0].splitlines()), key=lambda each: each["sent"])
    if not requests or any(request["body"] != OLD for request in requests if request["ended"] < began):
        raise RuntimeError(f"{label(event.setup)} did not serve before the event")
    return [request for request in requests if request["ended"] >= began][:RATE * WINDOW], began, command_ended


def measure(trial, event, delay):
    """Gives how many requests were lost, and the seconds until all was well, or else words for what was not."""
    time.sleep(delay)
    requests, began, command_ended = under_load(trial, event)
    lost, workers = [request for request in requests if request["body"] is None], event.setup.workers()
    ended = event.ended(requests, command_ended)
    if any(request["body"] is None for request in requests[-RATE:]):
        return len(lost), "keeps failing"
    if len(workers) < event.setup.count:
        return len(lost), "a worker short"
    if isinstance(ended, str):
        return len(lost), ended
    return len(lost), max(ended, *workers.values(), *(request["sent"] for request in lost)) - began


def label(setup):
    return f"{setup.name}, {setup.language}"


@contextlib.contextmanager
def machines(count):
    # Each prints its journal as it ends, and one that cannot be made asks pytest to skip.
    try:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.ExitStack() as stack:
            yield [stack.enter_context(boot()) for _ in range(count)]
    except pytest.skip.Exception as reason:
        raise RuntimeError(reason) from None


def measure_everywhere(trial, kind, wanted):
    """Gives the outcome for each setup, every one on a fresh machine."""
    wanted = [(manager, language) for manager, language in wanted if manager.killable or kind is not KilledManager]
    with concurrent.futures.ThreadPoolExecutor(len(wanted)) as pool, machines(len(wanted)) as booted:
        setups = [manager(machine, trial.dir, language) for (manager, language), machine in zip(wanted, booted)]
        list(pool.map(lambda setup: setup.start(), setups))
        outcomes = [pool.submit(measure, trial, kind(setup), number * GAP) for number, setup in enumerate(setups)]
        return {label(setup): outcome.result() for setup, outcome in zip(setups, outcomes)}


def cell(lost, took):
    return f"{lost:,} ({took})" if isinstance(took, str) else f"{lost:,} ({took:.{1 if took >= 1 else 2}f} s)"


def choice(settings, results):
    wanted = [(manager, language) for manager, language in SETUPS if language == NODE or not settings.quick]
    rows, promised = collections.defaultdict(lambda: dict.fromkeys((kind.name for kind in EVENTS), "n/a")), 0
    with Trial() as trial:
        stage(trial.dir)
        for kind in EVENTS:
            for row, (lost, took) in measure_everywhere(trial, kind, wanted).items():
                rows[row][kind.name] = cell(lost, took)
                if row.startswith(Kume.name) and kind in (GoodDeploy, CrashingRelease, KilledManager):
                    promised += lost
    in_readme = [f"{manager.name}, {language}" for manager, language in wanted
                 if language == NODE or (manager in (Kume, Gunicorn) and language == PYTHON)]
    results.table(f"Requests lost of {RATE * WINDOW:,} (time taken)", rows, in_readme=in_readme)
    results.limit("Lost to deploys and a killed manager", promised, "", "at most", 0)
