"""The processes that this one has started. Many servers overwrite their environment, so only ancestry finds them."""

import contextlib
import ctypes
import os
import signal
from pathlib import Path

from support.basics import BUILD, alive, send_signal, wait_for

PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans():
    """From now on, a process stays a descendant of this one when its parent ends."""
    if ctypes.CDLL(None, use_errno=True).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0:
        raise OSError(ctypes.get_errno(), "cannot become a subreaper")


def descendants(but=()):
    children = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            parent = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].split()[1]
            children.setdefault(int(parent), []).append(int(pid))
    found = [os.getpid()]
    for pid in found:
        found += [child for child in children.pop(pid, []) if child not in but]
    return list(filter(alive, found[1:]))


def kill_descendants(but=()):
    def none_left():
        pids = descendants(but)
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                send_signal(pid, signal.SIGKILL)
        return not pids

    wait_for(none_left, what="the killed processes to end")


def is_kume(pid):
    return Path(os.path.realpath(f"/proc/{pid}/exe")).is_relative_to(BUILD.resolve() / "bin")


def describe(pids):
    """Their command lines."""
    return [Path(f"/proc/{pid}/cmdline").read_bytes().replace(b"\0", b" ").decode()[:80] for pid in pids]
