"""Start, respawn, status and memory. One run of a manager serves all four sections."""

import collections
import contextlib
import functools
import os
import signal
import time

from support.basics import send_signal

from ..managers import PEERS, RELEASE_BUILD, S6, Floor, Kume, LastRelease, Pm2, Runit, Supervisord
from ..processes import Trial, all_pids, pss_bytes
from ..sampling import Samples, interleaved, milliseconds, within

MINIMUM_AGE = 1.2  # seconds; every peer holds back the restart of a worker that lived for less than 1
BETWEEN_KILLS = 0.04


def label(workers):
    return f"{workers:,} workers"


def respawn_times(manager):
    times = []
    for pid, _ in within(0.8, manager.mains(manager.workers)[:10]):
        killed = time.monotonic_ns()
        send_signal(pid, signal.SIGKILL)
        time.sleep(BETWEEN_KILLS)
        times.append((manager.mains(manager.workers + len(times) + 1)[-1][1] - killed) / 1e6)
    return times


def measure_once(kind, workers, wanted):
    """Gives the samples of each wanted section."""
    with Trial() as trial:
        manager = kind(trial, workers)
        launched = time.monotonic_ns()
        manager.launch()
        last_main = max(when for _, when in manager.mains(workers))
        found = {"start": [(last_main - launched) / 1e6]}
        if wanted & {"respawn", "status", "pss"}:
            time.sleep(max(0, last_main / 1e9 + MINIMUM_AGE - time.monotonic()))
        if "status" in wanted and manager.status:
            # supervisorctl exits with 3 until its next tick has seen the workers run.
            list_workers = functools.partial(trial.run, manager.status, check=issubclass(kind, Kume))
            found["status"] = [milliseconds(list_workers) for _ in within(0.2, range(7))]
        if "respawn" in wanted:
            found["respawn"] = respawn_times(manager)
        if "pss" in wanted and kind is not Floor:
            found["pss"] = [pss_bytes(manager.own_processes()) / 1e6]
        return found


@functools.cache
def all_samples(settings):
    samples = collections.defaultdict(Samples)
    if settings.regression:
        kinds, rounds, allowance = [Kume, LastRelease], 10, 20
    else:
        kinds, rounds, allowance = [Kume, *([LastRelease] if RELEASE_BUILD else []), *PEERS, Floor], 3, 7
    for workers in settings.workers:
        for kind in interleaved(kinds, settings.rounds(rounds), allowance):
            for section, values in measure_once(kind, workers, set(settings.sections)).items():
                samples[section].add(label(workers), kind.name, *values)
    return samples


def compare(results, samples, measure, sizes, relation, limit, kinds=PEERS):
    """Sets one target for those of the sizes that were run, against those of `kinds` that ran."""
    name = f"{measure}, {' and '.join(f'{workers:,}' for workers in sizes)} workers"
    for row in samples.rows.keys() & map(label, sizes):
        medians = samples.medians(row)
        if others := {kind.name: medians[kind.name] for kind in kinds if kind.name in medians}:
            results.ratio(name, medians[Kume.name], relation, limit, others)


def compare_with_release(settings, results, samples, measure):
    for workers in settings.workers if settings.regression else ():
        compare(results, samples, measure, [workers], "at most", 1, [LastRelease])


def respawn(settings, results):
    samples = all_samples(settings)["respawn"]
    results.medians("SIGKILL to the replacement's `main`, ms", samples)
    compare(results, samples, "Respawn", [100, 1000], "at most", 1.1, [Floor])
    compare_with_release(settings, results, samples, "Respawn")


def start(settings, results):
    samples = all_samples(settings)["start"]
    results.medians("Launch to the last worker's `main`, ms", samples)
    compare(results, samples, "Start", [10], "at most", 0.5, [S6])
    compare(results, samples, "Start", [100, 1000], "at most", 0.5)
    compare_with_release(settings, results, samples, "Start")


def status(settings, results):
    samples = all_samples(settings)["status"]
    results.medians("Listing every worker, ms", samples)
    compare(results, samples, "`status`", [100], "at most", 0.7, [Runit])
    compare(results, samples, "`status`", [1000], "faster by", 15, [Supervisord, Pm2])
    compare_with_release(settings, results, samples, "`status`")


def other_kume_programs():
    count = 0
    for pid in all_pids():
        with contextlib.suppress(OSError):
            count += os.path.basename(os.readlink(f"/proc/{pid}/exe")) in ("supervisor", "worker")
    return count


def pss(settings, results):
    samples = all_samples(settings)["pss"]
    results.medians("PSS of the manager's own processes, MB", samples)
    if label(10) in samples.rows and not settings.regression:
        results.limit(f"Memory, {label(10)}", samples.medians(label(10))[Kume.name], "MB", "at most", 3)
    compare(results, samples, "Memory", [100], "at most", 0.4, [Runit])
    compare(results, samples, "Memory", [1000], "at most", 0.5)
    compare_with_release(settings, results, samples, "Memory")
    if count := other_kume_programs():
        results.notes.append(f"Kume's figures are too low: {count} other Kume programs shared its pages.")
