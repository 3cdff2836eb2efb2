"""Starts, measures and ends the benchmark's processes.

The benchmark is a subreaper, so whatever it starts remains its descendant, even a daemon.
"""

import collections
import contextlib
import ctypes
import os
import resource
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36
INTERRUPTS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}


def become_subreaper():
    """Also makes SIGTERM and SIGHUP unwind as Ctrl-C does, and raises the limit on open files."""
    if ctypes.CDLL(None, use_errno=True).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0:
        raise OSError(ctypes.get_errno(), "cannot become a subreaper")
    for number in INTERRUPTS:
        signal.signal(number, signal.default_int_handler)
    # supervisord's own way to more descriptors, minfds, would slow each of its spawns.
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 16384), hard))


def all_pids():
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def children_by_parent():
    children = collections.defaultdict(list)
    for pid in all_pids():
        with contextlib.suppress(OSError), open(f"/proc/{pid}/stat", "rb") as stat:
            children[int(stat.read().rpartition(b") ")[2].split()[1])].append(pid)
    return children


def tree(root):
    """A process and its descendants."""
    children, pids = children_by_parent(), [root]
    for pid in pids:
        pids.extend(children[pid])
    return pids


def cpu_seconds(pids):
    """The CPU time of all their threads, to the nanosecond. The id is clock_getcpuclockid's."""
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)


def pss_bytes(pids):
    rollups = (Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
    return sum(int(rollup.partition("\nPss:")[2].split()[0]) * 1024 for rollup in rollups)


def split_cpus():
    """One CPU for a server and another for its load, so that neither takes time from the other."""
    cpus = sorted(os.sched_getaffinity(0))
    return {cpus[0]}, {cpus[-1]}


@contextlib.contextmanager
def pinned(cpus):
    """What is started meanwhile stays on these CPUs."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cpus)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


class Trial:
    """A scratch directory. Leaving it ends every descendant, so there is one trial at a time."""

    def __enter__(self):
        # /tmp may be in memory, where a durable write would cost nothing.
        self.dir = Path(tempfile.mkdtemp(prefix="kume-bench-", dir="/var/tmp"))
        self.dir.chmod(0o755)
        self.env = {"PATH": os.environ["PATH"] + ":/usr/sbin", "HOME": str(self.dir), "LANG": "C.UTF-8"}
        self.at_end = []  # commands that let a manager remove what it keeps outside the directory
        self._started = []
        return self

    def __exit__(self, *_):
        signal.pthread_sigmask(signal.SIG_BLOCK, INTERRUPTS)
        try:
            for command in self.at_end:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self.start(command).wait(20)
        finally:
            self._end_descendants()
            shutil.rmtree(self.dir)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, INTERRUPTS)

    def _end_descendants(self):
        """Parents go first, so nothing is respawned. A child's pid cannot be reused until it is reaped."""
        for process in self._started:
            process.kill()
            process.wait()
        while children := children_by_parent()[os.getpid()]:
            for pid in children:
                os.kill(pid, signal.SIGKILL)
            for pid in children:
                os.waitpid(pid, 0)

    def write(self, name, text):
        path = self.dir / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def start(self, command, env=None, **streams):
        streams = {name: subprocess.DEVNULL for name in ("stdin", "stdout", "stderr")} | streams
        process = subprocess.Popen([str(word) for word in command], env=self.env | (env or {}), cwd=self.dir,
                                   start_new_session=True, text=True, **streams)
        self._started.append(process)
        return process

    def run(self, command, env=None, check=True):
        """Gives a command's output."""
        process = self.start(command, env, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        # With a timeout, communicate() would poll for the exit, and blur the times of short commands.
        with deadline(120, process.args):
            output, errors = process.communicate()
        if check and process.returncode != 0:
            raise RuntimeError(f"{' '.join(process.args)}: exit {process.returncode}: {errors or output}")
        return output


@contextlib.contextmanager
def deadline(seconds, what):
    def expire(*_):
        raise RuntimeError(f"{what} took over {seconds} s")

    signal.signal(signal.SIGALRM, expire)
    signal.alarm(seconds)
    try:
        yield
    finally:
        signal.alarm(0)
