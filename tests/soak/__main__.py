"""Runs a cluster under load through random kills, deploys and upgrades, and fails if anything is lost."""

import argparse
import collections
import contextlib
import io
import os
import random
import shutil
import signal
import time

from support.basics import BUILD, wait_for
from support.cluster import Cluster
from support.receivers import Webhook

from . import steps, verdicts
from .scene import SERVICES, WORKERS, Scene

STEPS_A_SAMPLE = 4


def disturb(scene, dice, choices, tally):
    step, names = dice.choice(choices)
    name = dice.choice(names)
    tally[step.__name__] += 1
    print(time.strftime("%H:%M:%SZ", time.gmtime()), sum(tally.values()), step.__name__, name,
          f"(load {os.getloadavg()[0]:.1f})", flush=True)
    steps.take(step, scene, name, dice)
    time.sleep(dice.random() / 2)


def sample(scene):
    """Always with the same number of workers, as each costs memory and fds."""
    for name in SERVICES:
        if len(scene.workers(name)) != WORKERS:
            scene.cluster.run("scale", name, WORKERS)
    scene.settle()
    return verdicts.measure(scene.managers())


def soak(cluster, webhook, seconds, dice):
    scene, tally, samples = Scene(cluster, webhook), collections.Counter(), []
    scene.start()
    began = time.monotonic()
    with scene.traffic.running():
        while time.monotonic() < began + seconds / 2:
            disturb(scene, dice, steps.ROUTINE + steps.UPHEAVALS, tally)
        managers = scene.managers()
        while time.monotonic() < began + seconds:
            for _ in range(STEPS_A_SAMPLE):
                disturb(scene, dice, steps.ROUTINE, tally)
            samples.append(sample(scene))
        assert scene.managers() == managers, f"one of {managers} was replaced for no reason"
    scene.traffic.check()
    cluster.run("shutdown")
    wait_for(lambda: not cluster.processes(), what="every process to end")
    assert cluster.process.wait() == 0
    assert not scene.runtime_dir.exists(), f"{scene.runtime_dir} was left behind"

    print(", ".join(f"{count} {name}" for name, count in tally.most_common()))
    traffic = scene.traffic
    print("requests:", ", ".join(f"{count} {fate}" for fate, count in traffic.tally.most_common()))
    print(f"the longest wait was {traffic.slowest:.2f} s; the worst release gave {traffic.most_errors} errors")
    lines = verdicts.check_log(cluster) + verdicts.check_served(cluster, traffic.served)
    print(f"{lines} log lines, none lost or doubled")
    verdicts.check_flat(samples)


def main():
    parser = argparse.ArgumentParser(prog="./dev soak", description=__doc__)
    parser.add_argument("minutes", nargs="?", type=float, default=20, help="default: 20")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="repeats a run's steps")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print(f"seed {arguments.seed}")
    cluster, webhook = Cluster(), Webhook().up()
    try:
        soak(cluster, webhook, arguments.minutes * 60, random.Random(arguments.seed))
    except Exception:
        evidence = BUILD / f"soak-{arguments.seed}"
        shutil.copytree(cluster.dir, evidence, dirs_exist_ok=True,
                        ignore=shutil.ignore_patterns("bin", "lib", "releases", "current", *SERVICES))
        print(f"failed with seed {arguments.seed}; the cluster's logs are in {evidence}")
        raise
    finally:
        webhook.close()
        with contextlib.redirect_stdout(io.StringIO()):  # it prints the console
            cluster.close()
    print("passed")


main()
