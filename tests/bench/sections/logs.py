"""Stamped lines from a child's standard output to a file."""

import os
import time

from ..managers import S6, Kume, Pm2, Runit
from ..processes import Trial, deadline
from ..sampling import Samples, interleaved

BUFFERED, UNBUFFERED = "Written 64 kB at a time", "Written a line at a time"
LINES = {BUFFERED: 1_500_000, UNBUFFERED: 300_000}
LAST_LINE = b"the end\n"


def has_ended(log):
    try:
        with open(log, "rb") as file:
            file.seek(-len(LAST_LINE), os.SEEK_END)
            return file.read() == LAST_LINE
    except OSError:  # not there yet, or being rotated
        return False


def lines_a_second(kind, lines, lines_a_write):
    with Trial() as trial, deadline(60, f"{kind.name}'s logging"):
        env = {"BENCH_LINES": str(lines), "BENCH_LINES_A_WRITE": str(lines_a_write)}
        manager = kind(trial, 1, stamped=True, env=env)
        manager.launch()
        while not has_ended(manager.log):
            time.sleep(0.002)
        seconds = time.monotonic() - manager.mains(1)[0][1] / 1e9
        files = manager.log.parent.glob(manager.log.name + "*")
        if sum(file.read_bytes().count(b"\n") for file in files) <= lines:
            raise RuntimeError(f"{kind.name} lost lines")
        return lines / seconds


def logs(settings, results):
    samples = Samples()
    for row, lines_a_write in ((BUFFERED, 640), (UNBUFFERED, 1)):
        for kind in interleaved([Kume, Runit, S6, Pm2], settings.rounds(7), allowance=3):
            lines = LINES[row] // (5 if settings.quick or kind is Pm2 else 1)
            samples.add(row, kind.name, lines_a_second(kind, lines, lines_a_write) / 1e6)
    results.medians("Stamped lines, millions a second", samples)
    peers = samples.medians(UNBUFFERED)
    results.ratio("Log lines, one a write", peers[Kume.name], "at least", 2, {S6.name: peers[S6.name]})
    peers = samples.medians(BUFFERED)
    results.ratio("Log lines, large writes", peers.pop(Kume.name), "at least", 5, peers)
