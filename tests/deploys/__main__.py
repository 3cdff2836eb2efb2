"""Deploys a real Django project and a real Next.js app, direct and proxied. See docs/recipes/django-and-nextjs.md."""

import argparse
import collections
import functools
import multiprocessing
import sys
import time
import traceback

from compat.processes import adopt_orphans, kill_descendants

from . import checks, pages
from .sites import Django, Next

SETUPS = {"django": (Django, False), "django-proxied": (Django, True), "next": (Next, False),
          "next-proxied": (Next, True)}
CHECKS = {check.__name__: check for check in (checks.lossless, checks.errors, pages.pages, checks.good, checks.kills)}
Share = collections.namedtuple("Share", "seed deploys kills")  # one set-up's part of the work


def parse_arguments():
    parser = argparse.ArgumentParser(prog="./dev deploys", description=__doc__)
    parser.add_argument("setups", nargs="*", metavar="SETUP", help=f"{', '.join(SETUPS)} (default: all)")
    parser.add_argument("--check", action="append", choices=CHECKS, help="run only this check")
    parser.add_argument("--deploys", type=int, default=200, help="good deploys, shared among the set-ups (200)")
    parser.add_argument("--kills", type=int, default=50, help="kills, shared among the set-ups (50)")
    parser.add_argument("--seed", type=int, default=1, help="for the background errors and the kills (1)")
    parser.add_argument("-j", "--jobs", type=int, default=4, help="how many checks run side by side (4)")
    arguments = parser.parse_args()
    for name in set(arguments.setups) - set(SETUPS):
        parser.error(f"there is no set-up named {name}; choose from {', '.join(SETUPS)}")
    if min(arguments.jobs, arguments.deploys, arguments.kills) < 1:
        parser.error("--jobs, --deploys and --kills must be 1 or more")
    return arguments


def run(job):
    check, setup, share = job
    began = time.monotonic()
    adopt_orphans()
    try:
        line, passed = CHECKS[check](functools.partial(*SETUPS[setup]), share)
    except Exception:
        line, passed = traceback.format_exc(), False
    finally:
        kill_descendants()
    print(f"{check:9}{setup:15}{'ok' if passed else 'FAILED':7}{line.strip()} ({time.monotonic() - began:.0f} s)",
          flush=True)
    return passed


def main():
    arguments = parse_arguments()
    setups = list(dict.fromkeys(arguments.setups or SETUPS))
    jobs = []
    for check in arguments.check or CHECKS:
        for index, setup in enumerate(setups):
            parts = [len(range(index, total, len(setups))) for total in (arguments.deploys, arguments.kills)]
            if check != "pages" or SETUPS[setup][0] is Next:
                SETUPS[setup][0].install()
                jobs.append((check, setup, Share(f"{arguments.seed} {setup}", *parts)))
    with multiprocessing.Pool(arguments.jobs, maxtasksperchild=1) as pool:
        passed = list(pool.imap_unordered(run, jobs))
    print(f"{sum(passed)} of {len(jobs)} checks pass")
    return not jobs or not all(passed)


if __name__ == "__main__":
    sys.exit(main())
