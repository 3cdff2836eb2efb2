"""Measures Kume beside its peers. docs/design/performance.md has the method."""

import argparse
import dataclasses
import json
import sys
import time
import traceback

from . import docs, markdown, processes, setting
from .managers import RELEASE_BUILD
from .results import Results
from .sections import (choice, deploy, fleet, growth, idle, listing, log_growth, logs, monitor, preload, proxy,
                       rollouts, scaling, store, watch, worker)

SECTIONS = {run.__name__: run for run in (
    fleet.respawn, fleet.start, fleet.pss, fleet.status, idle.idle, logs.logs, worker.worker, scaling.scaling,
    store.store, choice.choice, deploy.deploy, preload.preload, proxy.proxy, growth.growth, log_growth.log_growth,
    watch.watch, listing.ls, monitor.monitor, rollouts.rollback, rollouts.parallel, rollouts.batch)}
REGRESSION_SECTIONS = ("respawn", "start", "pss", "status")


@dataclasses.dataclass(frozen=True)
class Settings:
    sections: tuple
    workers: tuple
    quick: bool
    regression: bool

    def rounds(self, usual):
        return 1 if self.quick else usual


def parse_arguments():
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION",
                        help=f"{', '.join(SECTIONS)} (default: all, in about 13 minutes)")
    parser.add_argument("--quick", action="store_true", help="one round and small sizes: rough figures")
    parser.add_argument("--regression", action="store_true",
                        help="only respawn, start, pss and status, and only beside the last release, at 10 and "
                             "100 workers: about a minute")
    parser.add_argument("--workers", type=int, action="append", metavar="N",
                        help="a size for respawn, start, pss and status (default: 10, 100 and 1000)")
    parser.add_argument("--json", action="store_true", help="print one document, with the samples")
    parser.add_argument("--update-docs", action="store_true",
                        help="rewrite the figures and chart of docs/design/performance.md; sections that are not "
                             "named keep those of their last full run in this build directory, or else the "
                             "page's")
    arguments = parser.parse_args()
    for name in set(arguments.sections) - set(SECTIONS):
        parser.error(f"no section {name!r}; choose from {', '.join(SECTIONS)}")
    if not all(1 <= count <= 1000 for count in arguments.workers or []):
        parser.error("--workers must be from 1 to 1000, the most that runit takes")
    if arguments.regression and not set(arguments.sections) <= set(REGRESSION_SECTIONS):
        parser.error(f"--regression takes only these sections: {', '.join(REGRESSION_SECTIONS)}")
    if arguments.regression and not RELEASE_BUILD:
        parser.error("--regression needs the last release, which ./dev bench builds from the git history")
    arguments.full = not (arguments.quick or arguments.workers or arguments.regression)
    if arguments.update_docs and not arguments.full:
        parser.error("--update-docs takes full runs only, without --quick, --workers or --regression")
    return arguments


def measure(name, settings):
    """Gives nothing if the section fails: the others are still worth having."""
    print(f"bench: {name}", file=sys.stderr)
    began, results = time.monotonic(), Results()
    try:
        SECTIONS[name](settings, results)
    except Exception:
        traceback.print_exc()
        return None
    return vars(results) | {"targets": list(results.targets.values()), "date": time.strftime("%Y-%m-%d"),
                            "seconds": round(time.monotonic() - began, 1)}


def main():
    arguments = parse_arguments()
    sections = arguments.sections or (REGRESSION_SECTIONS if arguments.regression else SECTIONS)
    sizes = [100] if arguments.quick else [10, 100] if arguments.regression else [10, 100, 1000]
    settings = Settings(tuple(dict.fromkeys(sections)), tuple(arguments.workers or sizes), arguments.quick,
                        arguments.regression)
    processes.become_subreaper()
    machine, found = setting.describe(), {}
    for name in settings.sections:
        if section := measure(name, settings):
            found[name] = section
            if arguments.full:
                docs.keep(name, section | machine)
            if not arguments.json:
                print(markdown.details(section), end="\n\n", flush=True)
    failed = [name for name in settings.sections if name not in found]
    document = {**machine, "sections": found, "failed": failed}
    print(json.dumps(document) if arguments.json else markdown.targets(found.values()))
    if failed:
        return f"bench: these sections failed, and can be run again by name: {' '.join(failed)}"
    if arguments.update_docs:
        docs.update(SECTIONS)
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
