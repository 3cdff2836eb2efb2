"""Paths, ports, waiting and processes."""

import os
import socket
import time
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("KUME_BUILD", SOURCE / "build"))
SUPERVISOR = BUILD / "bin/supervisor"
WORKER = BUILD / "bin/worker"
PROGRAMS = BUILD / "tests/bin"

# Debian leaves nginx out of an ordinary user's PATH.
os.environ["PATH"] += ":/usr/sbin"

# A sanitizer's own memory and threads make the programs' figures meaningless.
SANITIZED = "KUME_SANITIZED" in os.environ

_reservations = []


def free_port():
    """A port below the ephemeral range, which no other running test will be given."""
    for port in range(20000 + os.getpid() % 100 * 100, 32000):
        reservation = socket.socket(socket.AF_UNIX)
        try:
            reservation.bind(f"\0kume-test-port-{port}")
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
        except OSError:
            reservation.close()
            continue
        _reservations.append(reservation)
        return port
    raise RuntimeError("no free port")


def wait_for(condition, timeout=20, what=None):
    """Gives the first true value of condition(). An OSError counts as false."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            value = condition()
        except OSError as error:
            value = error
        else:
            if value:
                return value
        assert time.monotonic() < deadline, f"timed out waiting for {what or condition}: {value!r}"
        time.sleep(0.01)


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2][:1] not in b"ZX"
    except OSError:
        return False


def send_signal(pid, number):
    """Signals one process that the test started, directly or through a supervisor."""
    assert isinstance(pid, int) and pid > 1, f"not a pid: {pid!r}"
    os.kill(pid, number)
