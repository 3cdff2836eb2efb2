"""Runs a cluster under load through random kills, deploys and upgrades, and fails if anything is lost."""

import argparse
import collections
import contextlib
import io
import random
import shutil
import signal
import time

from support.basics import BUILD, wait_for
from support.cluster import Cluster

from . import steps, verdicts
from .scene import SERVICES, WORKERS, Scene

STEPS_A_SAMPLE = 6


def disturb(scene, dice, choices, tally):
    step, name = dice.choice(choices), dice.choice(list(SERVICES))
    tally[step.__name__] += 1
    print(time.strftime("%H:%M:%SZ", time.gmtime()), sum(tally.values()), step.__name__, name, flush=True)
    steps.take(step, scene, name, dice)
    time.sleep(dice.random() / 2)


def sample(scene):
    """Always with the same number of workers, as each costs memory and fds."""
    for name in SERVICES:
        scene.cluster.run("scale", name, WORKERS)
    scene.settle()
    return verdicts.measure(scene.managers())


def soak(cluster, seconds, dice):
    scene, tally, samples = Scene(cluster), collections.Counter(), []
    scene.start()
    began = time.monotonic()
    with scene.load(seconds + 600):
        while time.monotonic() < began + seconds * 2 / 3:
            disturb(scene, dice, steps.ROUTINE + steps.UPHEAVALS, tally)
        managers = scene.managers()
        while time.monotonic() < began + seconds:
            for _ in range(STEPS_A_SAMPLE):
                disturb(scene, dice, steps.ROUTINE, tally)
            samples.append(sample(scene))
        assert scene.managers() == managers, "the keeper was replaced for no reason"
    cluster.run("shutdown")
    wait_for(lambda: not cluster.processes(), what="every process to end")
    assert cluster.process.wait() == 0
    assert not scene.site.exists(), f"{scene.site} was left behind"

    print(", ".join(f"{count} {name}" for name, count in tally.most_common()))
    clients = scene.all_clients()
    print(f"{sum(client.answered for client in clients)} requests answered, the slowest in "
          f"{max(client.worst for client in clients):.2f} s; {scene.excused} lost with a killed worker")
    print(f"{verdicts.check_log(cluster)} log lines, none lost or doubled")
    verdicts.check_flat(samples)


def main():
    parser = argparse.ArgumentParser(prog="./dev soak", description=__doc__)
    parser.add_argument("minutes", nargs="?", type=float, default=20, help="default: 20")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="repeats a run's steps")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print(f"seed {arguments.seed}")
    cluster = Cluster()
    try:
        soak(cluster, arguments.minutes * 60, random.Random(arguments.seed))
    except Exception:
        evidence = BUILD / f"soak-{arguments.seed}"
        shutil.copytree(cluster.dir, evidence, ignore=shutil.ignore_patterns("bin", "lib", *SERVICES),
                        dirs_exist_ok=True)
        print(f"failed with seed {arguments.seed}; the cluster's logs are in {evidence}")
        raise
    finally:
        with contextlib.redirect_stdout(io.StringIO()):  # it prints the console
            cluster.close()
    print("passed")


main()
