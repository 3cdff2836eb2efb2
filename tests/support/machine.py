"""A throwaway copy of this machine under a real systemd. `boot`, beside this file, makes it."""

import contextlib
import ctypes
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from .basics import BUILD, SOURCE, wait_for

CONFIG = "/etc/kume/kume.yaml"
_ENVIRONMENT = {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin", "HOME": "/root"}


def install(prefix, destdir=""):
    subprocess.run(["cmake", "--install", BUILD, "--prefix", prefix], check=True, stdout=subprocess.DEVNULL,
                   env={**os.environ, "DESTDIR": str(destdir)}, umask=0o022)


def make_package(source, build, directory):
    if not shutil.which("dpkg-shlibdeps"):
        pytest.skip("dpkg-dev is not installed")
    return subprocess.run([source / "scripts/package", build, directory], check=True, stdout=subprocess.PIPE,
                          text=True).stdout.strip()


def _join_network(namespace):
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), 0) != 0:
        raise OSError(ctypes.get_errno(), "setns")


def _make_cgroup():
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    top = next((mount[1] for mount in mounts if mount[2] == "cgroup2"), None)
    if top is None:
        pytest.skip("a private systemd needs cgroup v2")
    own = Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip()
    try:
        return tempfile.mkdtemp(prefix="kume-test-", dir=top + own)
    except OSError as error:
        pytest.skip(f"a private systemd needs a cgroup: {error}")


def _remove_cgroup(cgroup):
    for directory, _, _ in os.walk(cgroup, topdown=False):
        os.rmdir(directory)
    return True


@contextlib.contextmanager
def boot():
    """Gives a Machine without the checkout or the build. Meanwhile, 127.0.0.1 is the machine's."""
    if os.geteuid() != 0:
        pytest.skip("a private systemd needs root")
    if not os.path.exists("/usr/lib/systemd/systemd"):
        pytest.skip("systemd is not installed")
    with contextlib.ExitStack() as stack:
        cgroup = _make_cgroup()
        stack.callback(wait_for, lambda: _remove_cgroup(cgroup), what="the machine's processes to end")
        os.chmod(cgroup, 0o755)
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="kume-test-"))
        errors = stack.enter_context(tempfile.TemporaryFile("w+"))
        process = stack.enter_context(subprocess.Popen(
            ["setpriv", "--pdeathsig", "KILL", "unshare", "--mount", "--propagation", "private",
             Path(__file__).with_name("boot"), scratch, cgroup, BUILD.resolve(), SOURCE],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, start_new_session=True))
        stack.callback(process.kill)

        def init():
            if process.poll() is not None:
                errors.seek(0)
                pytest.skip(f"cannot make the namespaces for a private systemd: {errors.read()}")
            children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
            return children and Path(f"/proc/{children[0]}/comm").read_text() == "systemd\n" and children[0]

        if process.stdout.readline():
            for kind in "uid", "gid":
                Path(f"/proc/{process.pid}/{kind}_map").write_text("0 0 65536")
            os.write(process.stdin.fileno(), b"mapped\n")
        machine = Machine(wait_for(init, 60))
        wait_for(lambda: machine.state("multi-user.target") == "active", 60, "systemd to start")

        stack.callback(_join_network, stack.enter_context(open("/proc/thread-self/ns/net")))
        with open(f"/proc/{machine.init}/ns/net") as network:
            _join_network(network)
        stack.callback(lambda: print(machine.run("journalctl", "-n", 80, check=None).output))
        yield machine


class Machine:
    """Its pids mean nothing outside, so signal them only with `run("kill", ...)`."""

    def __init__(self, init):
        self.init = init

    def command(self, *arguments):
        return [shutil.which("nsenter"), "--all", "--target", self.init, *map(str, arguments)]

    def run(self, *arguments, check=0, **options):
        """Runs a command as root and asserts its exit status, unless `check` is None."""
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        done = subprocess.run(self.command(*arguments), env=_ENVIRONMENT, capture_output=True, text=True,
                              timeout=120, **options)
        done.output = done.stdout + done.stderr
        assert check is None or done.returncode == check, f"{arguments}: {done.returncode}\n{done.output}"
        return done

    def write(self, path, text):
        self.run("install", "-D", "-m", "644", "/dev/stdin", path, input=text)

    def copy(self, source, path):
        with open(source, "rb") as file:
            self.run("sh", "-c", 'cat >"$0"', path, stdin=file)

    def install(self, prefix="/usr/local"):
        """Does what `cmake --install` and docs/recipes/install.md would do here."""
        with tempfile.TemporaryDirectory() as scratch:
            install(prefix, f"{scratch}/files")
            subprocess.run(["tar", "-cf", f"{scratch}/all.tar", "-C", f"{scratch}/files", "."], check=True)
            with open(f"{scratch}/all.tar", "rb") as archive:
                self.run("tar", "-x", "-C", "/", "--no-overwrite-dir", stdin=archive)
        self.run("systemd-sysusers", f"{prefix}/lib/sysusers.d/kume.conf")
        self.run("install", "-D", "-m", "644", f"{prefix}/share/doc/kume/examples/system.yaml", CONFIG)

    def dpkg(self, action, package):
        self.copy(package, "/tmp/kume.deb")
        return self.run("dpkg", "--no-triggers", action, "/tmp/kume.deb").output

    def systemctl(self, *arguments, check=0):
        return self.run("systemctl", *arguments, check=check)

    def show(self, name, unit="kume"):
        return self.systemctl("show", "--value", "-p", name, unit, check=None).stdout.strip()

    def state(self, unit="kume"):
        return self.show("ActiveState", unit)

    def status(self, config=CONFIG):
        return json.loads(self.run("kume", "-c", config, "status", "--json", check=None).stdout)

    def workers(self, config=CONFIG):
        return sorted(worker["pid"] for service in self.status(config)["services"]
                      for worker in service["workers"] if worker["state"] == "ready")

    def processes(self, unit="kume.service"):
        """The command lines of the live processes in a unit."""
        lines = self.run("ps", "-eww", "-o", "stat=,cgroup:200=,args=").stdout.splitlines()
        rows = [line.split(None, 2) for line in lines]
        return [args for state, cgroup, args in rows if f"/{unit}" in cgroup and state[0] != "Z"]
