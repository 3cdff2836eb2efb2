"""What is judged at the end: the logs, and the growth of Kume's own processes and the proxy."""

import collections
import os
import re
import statistics
import sys
from pathlib import Path

LINE = re.compile(r"\S+ logger\.\d+\[\d+\] (out|err): (?:(count-\w+) (\d+)|this release is broken)\n")
NOISE = {
    # A heap grows in steps of 128 kB, and the supervisor reads a history that grows up to its limit.
    # The monitor's and the proxy's caches take long to fill.
    "kB": {"supervisor": 256, "keeper": 128, "monitor": 512, "proxy": 512},
    # Probes and clients come and go.
    "fds": {"supervisor": 2, "keeper": 1, "monitor": 1, "proxy": 4},
    # Each of the six services may hold its previous generation's program.
    "held programs": {"supervisor": 6, "keeper": 6}}


def log_files(cluster, service):
    """The oldest comes first."""
    return sorted((cluster.dir / "state/logs").glob(f"{service}.log*"),
                  key=lambda path: -int(path.name.partition(".log.")[2] or 0))


def check_served(cluster, served):
    """Each request that the site answered must be in its log, and once for a worker. Gives their number."""
    for service, ids in served.items():
        lines = [(int(number), pid) for path in log_files(cluster, service)
                 for pid, number in re.findall(r"\[(\d+)\] out: served (\d+)$", path.read_text(), re.M)]
        missing = ids - {number for number, _ in lines}
        assert not missing, f"{service}'s log lacks the requests {sorted(missing)[:20]}"
        assert len(set(lines)) == len(lines), f"{service}'s log has a line twice"
    return sum(map(len, served.values()))


def check_log(cluster):
    """Every line that a logger wrote must be there once, in its stream's order. Gives their number."""
    seen = collections.Counter()
    for path in log_files(cluster, "logger"):
        with path.open() as lines:
            for line in lines:
                found = LINE.fullmatch(line)
                assert found, f"{path.name}: a damaged line: {line!r}"
                stream, name, number = found.groups()
                if name:
                    due = 2 * seen[name, stream] + (stream == "err")
                    assert int(number) == due, f"{path.name}: line {due} was due, not {line!r}"
                    seen[name, stream] += 1
    for path in (cluster.dir / "counts").iterdir():
        written = int.from_bytes(path.read_bytes(), sys.byteorder)
        logged = seen[path.name, "out"] + seen[path.name, "err"]
        # A logger can end between writing a line and counting it.
        assert logged - written in (0, 1), f"{path.name} wrote {written} lines, and the log has {logged}"
    assert seen, "the log is empty"
    return sum(seen.values())


def is_program(fd):
    try:
        return fd.readlink().is_file() and os.access(fd, os.X_OK)
    except OSError:
        return False


def measure(managers):
    figures = {}
    for role, pid in managers.items():
        memory = Path(f"/proc/{pid}/smaps_rollup").read_text()
        figures[role, "kB"] = sum(map(int, re.findall(r"^(?:Anonymous|Swap): +(\d+)", memory, re.M)))
        fds = list(Path(f"/proc/{pid}/fd").iterdir())
        figures[role, "held programs"] = programs = sum(map(is_program, fds))
        figures[role, "fds"] = len(fds) - programs
    return figures


def check_flat(samples):
    """Compares the last third of the samples with the middle one; the first is left for buffers to fill."""
    third, grown = len(samples) // 3, []
    if third < 8:  # the supervisor keeps its last 1,000 events
        print("too short a run to judge memory and fds")
        return
    for role, unit in samples[0]:
        series = [sample[role, unit] for sample in samples]
        before, after = statistics.median_low(series[-2 * third:-third]), statistics.median_low(series[-third:])
        if any(series):
            print(f"{role}: {series[0]}, then {before}, then {after} {unit}")
        if after > before + NOISE[unit].get(role, 0):
            grown.append(f"the {role}'s {unit} grow: {series}")
    assert not grown, "\n".join(grown)
