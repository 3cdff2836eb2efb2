"""Runs real programs alone and under Kume. A run of them all rewrites the table in docs/recipes/compatibility.md."""

import argparse
import multiprocessing
import sys
import textwrap

from . import table
from .checks import NAMES, run_checks
from .program import groups

GROUPS = groups()
PROGRAMS = {program.name: program for group in GROUPS.values() for program in group}


def parse_arguments():
    parser = argparse.ArgumentParser(prog="./dev compat", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME",
                        help=f"a program ({', '.join(PROGRAMS)}) or a group ({', '.join(GROUPS)})")
    parser.add_argument("--check", action="append", choices=NAMES, help="run only this check, after `alone`")
    parser.add_argument("-j", "--jobs", type=int, default=6, help="how many programs run side by side (6)")
    arguments = parser.parse_args()
    for name in arguments.names:
        if name not in PROGRAMS and name not in GROUPS:
            parser.error(f"there is no program or group named {name}; see --help")
    if arguments.jobs < 1:
        parser.error("--jobs must be 1 or more")
    return arguments


def run(job):
    name, checks = job
    return name, run_checks(PROGRAMS[name], checks)


def report(name, results):
    cells = [f"{check} {'FAILED' if result.failure else 'ok'}" for check, result in results.items()]
    print(f"{name:14}{', '.join(cells)} ({sum(result.seconds for result in results.values()):.0f} s)")
    for check, result in results.items():
        if result.failure:
            print(textwrap.indent(f"{check}: {result.failure}", "    "))
    sys.stdout.flush()


def main():
    arguments = parse_arguments()
    chosen = {program.name: program for name in arguments.names or GROUPS
              for program in GROUPS.get(name) or [PROGRAMS[name]]}
    checks = [name for name in NAMES if name in ["alone", *(arguments.check or NAMES)]]
    results = {}
    with multiprocessing.Pool(arguments.jobs, maxtasksperchild=1) as pool:
        for name, outcome in pool.imap_unordered(run, [(name, checks) for name in chosen]):
            results[name] = outcome
            report(name, outcome)
    if not arguments.names and not arguments.check:
        table.write(PROGRAMS.values(), results)
    failed = [name for name in chosen if any(result.failure for result in results[name].values())]
    print(f"{len(chosen) - len(failed)} of {len(chosen)} programs pass")
    if failed:
        print("Failed:", *failed)
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
