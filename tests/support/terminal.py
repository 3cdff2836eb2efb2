"""A command of the cluster's on a pseudo-terminal."""

import contextlib
import os
import pty
import re
import signal
import subprocess
import termios

from .basics import wait_for


class Terminal:
    def __init__(self, cluster, *arguments, size=(24, 80), **options):
        self.master, self.slave = pty.openpty()
        os.set_blocking(self.master, False)
        termios.tcsetwinsize(self.slave, size)
        self.modes = termios.tcgetattr(self.slave)
        self.unread = b""
        self.process = subprocess.Popen(
            cluster.command(*arguments), env={**cluster.env, "TERM": "xterm", "NO_COLOR": ""},
            stdin=self.slave, stdout=self.slave, stderr=self.slave, **{**cluster.options, **options})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.master)
        os.close(self.slave)
        print(self.unread)

    def shows(self, pattern):
        """Waits for the pattern in what has not been matched yet."""
        def found():
            with contextlib.suppress(BlockingIOError):
                self.unread += os.read(self.master, 65536)
            return re.search(pattern, self.unread)
        match = wait_for(found, what=pattern)
        self.unread = self.unread[match.end():]
        return match

    def type(self, keys):
        os.write(self.master, keys)

    def resize(self, rows, columns):
        termios.tcsetwinsize(self.slave, (rows, columns))
        self.process.send_signal(signal.SIGWINCH)

    def ends_as_it_began(self, status=0):
        assert self.process.wait(20) == status
        assert termios.tcgetattr(self.slave) == self.modes
