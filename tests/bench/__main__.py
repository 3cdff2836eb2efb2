"""Measures Kume beside its peers. docs/performance.md has the method."""

import argparse
import dataclasses
import json
import sys
import time
import traceback

from . import markdown, processes
from .results import Results
from .sections import fleet, idle, logs

SECTIONS = {run.__name__: run for run in (
    fleet.respawn, fleet.start, fleet.pss, fleet.status, idle.idle, logs.logs)}


@dataclasses.dataclass(frozen=True)
class Settings:
    sections: tuple
    workers: tuple
    quick: bool

    def rounds(self, usual):
        return 1 if self.quick else usual


def parse_arguments():
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION",
                        help=f"{', '.join(SECTIONS)} (default: all)")
    parser.add_argument("--quick", action="store_true", help="one round and small sizes: rough figures")
    parser.add_argument("--workers", type=int, action="append", metavar="N",
                        help="a size for respawn, start, pss and status (default: 10, 100 and 1000)")
    parser.add_argument("--json", action="store_true", help="print one document, with every sample")
    arguments = parser.parse_args()
    for name in set(arguments.sections) - set(SECTIONS):
        parser.error(f"no section {name!r}; choose from {', '.join(SECTIONS)}")
    return arguments


def main():
    arguments = parse_arguments()
    settings = Settings(tuple(arguments.sections or SECTIONS),
                        tuple(arguments.workers or ([100] if arguments.quick else [10, 100, 1000])),
                        arguments.quick)
    processes.take_charge()
    found, failed = {}, []
    for name in settings.sections:
        print(f"bench: {name}", file=sys.stderr)
        began, results = time.monotonic(), Results()
        try:
            SECTIONS[name](settings, results)
        except Exception:  # the other sections are still worth having
            traceback.print_exc()
            failed.append(name)
            continue
        found[name] = vars(results) | {"seconds": time.monotonic() - began}
        if not arguments.json:
            print(markdown.details(found[name]), end="\n\n", flush=True)
    document = {"sections": found, "failed": failed}
    print(json.dumps(document) if arguments.json else markdown.targets(found.values()))
    return f"bench: failed: {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
