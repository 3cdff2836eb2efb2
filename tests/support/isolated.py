"""A view of this machine with its own /run, /tmp and processes, where commands find only a test's own clusters."""

import contextlib
import json
import os
import pwd
import subprocess
from pathlib import Path

import pytest

from .basics import BUILD

BIN = "/run/build/bin"

# It ends with its input, and the kernel then ends every other process of the PID namespace.
_SET_UP = """
mount -t tmpfs -o mode=755 tmpfs /run
for part in bin lib; do mkdir -p /run/build/$part; mount --bind "$0/$part" /run/build/$part; done
for dir in /tmp /dev/shm; do mount -t tmpfs tmpfs $dir; done
mkdir -p /run/etc/upper/kume /run/etc/work
mount -t overlay overlay -o lowerdir=/etc,upperdir=/run/etc/upper,workdir=/run/etc/work /etc
mount -t tmpfs -o mode=755 tmpfs /etc/kume
echo ready
read -r _
"""


@contextlib.contextmanager
def isolate():
    """Gives a function from a user's name to that user's Shell."""
    if os.geteuid() != 0:
        pytest.skip("private namespaces need root")
    command = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc", "bash", "-ec", _SET_UP, BUILD]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                          text=True, cwd="/", umask=0o022) as process:
        if (said := process.stdout.readline()) != "ready\n":
            pytest.skip(f"cannot make private namespaces: {said}")
        init = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().strip()
        yield lambda user: Shell(init, user)


class Shell:
    """One user's commands. Paths and pids are those inside."""

    def __init__(self, init, user):
        self._init, self.user, self.account = init, user, pwd.getpwnam(user)
        self.home = f"/tmp/home-{user}"
        self.env = {"PATH": f"{BIN}:{os.environ['PATH']}", "HOME": self.home}
        self.groups = []
        self.run("mkdir", "-p", self.home, cwd="/")

    def path(self, name):
        """How the test itself reaches a file. A relative name starts at the home."""
        return Path(f"/proc/{self._init}/root{Path(self.home, name)}")

    def write(self, name, text):
        """Gives the path inside."""
        path = f"{Path(self.home, name)}"
        self.run("install", "-D", "-m", "644", "/dev/null", path)
        self.path(name).write_text(text if isinstance(text, str) else json.dumps(text))
        return path

    def command(self, *arguments, cwd=None):
        groups = f"--groups={','.join(self.groups)}" if self.groups else "--clear-groups"
        return ["nsenter", "--mount", "--pid", "--target", self._init, "setpriv", f"--reuid={self.account.pw_uid}",
                f"--regid={self.account.pw_gid}", groups, "env", "-C", cwd or self.home, *map(str, arguments)]

    def run(self, *arguments, check=0, cwd=None, env=None, input=""):
        done = subprocess.run(self.command(*arguments, cwd=cwd), env=self.env | (env or {}), input=input,
                              capture_output=True, text=True, timeout=120, umask=0o022)
        done.output = done.stdout + done.stderr
        assert check is None or done.returncode == check, f"{arguments}: {done.returncode}\n{done.output}"
        return done

    def kume(self, *arguments, **options):
        return self.run("kume", *arguments, **options)

    def start(self, name, services, **top):
        """Runs a cluster from NAME/kume.yaml, and gives that file's path."""
        config = self.write(f"{name}/kume.yaml", {"services": services, **top})
        self.kume("-c", config, "--detach")
        return config

    def listed(self, *globs):
        return json.loads(self.kume("ls", "--json", *globs).stdout)

    def pids(self, name):
        return [pid for service in self.listed(name) for pid in service["pids"]]
