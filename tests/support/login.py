"""A user's login under a real systemd. A reboot carries only /etc/systemd/system, /home and /srv to a new machine."""

import contextlib
import json
import subprocess

from .machine import boot

KEPT = ["etc/systemd/system", "home/app", "srv/test"]
# Stands in for logind, which this machine lacks: lingering is a file, and starts the user's manager.
LOGINCTL = """#!/bin/sh
[ "$*" = "enable-linger app" ] && [ -w /var/lib/systemd/linger ] && exec touch /var/lib/systemd/linger/app
echo Access denied >&2; exit 1
"""


class Login:
    def __init__(self, machine, user):
        self.machine, self.user = machine, user
        self.home = "/srv/test" if user == "root" else "/home/app"

    def run(self, *arguments, check=0, cwd="/"):
        return self.machine.run("setpriv", f"--reuid={self.user}", f"--regid={self.user}", "--clear-groups", "env",
                                "-C", cwd, f"HOME={self.home}", *arguments, check=check)

    def systemctl(self, *arguments, check=0):
        words = ["systemctl"] if self.user == "root" else ["XDG_RUNTIME_DIR=/run/user/4321", "systemctl", "--user"]
        return self.run(*words, *arguments, check=check).stdout.strip()

    def running(self):
        return {each["name"]: each["pids"] for each in json.loads(self.run("kume", "ls", "--json").stdout)
                if each["state"] == "running"}

    def sleepers(self):
        return sorted(map(int, self.machine.run("pgrep", "-fx", "sleep 600", check=None).stdout.split()))

    def disk(self):
        """What `booted` needs to come back as this machine."""
        return subprocess.run(self.machine.command("tar", "-c", "-C", "/", *KEPT), stdout=subprocess.PIPE).stdout


@contextlib.contextmanager
def booted(user, disk=None):
    with boot() as machine:
        machine.install()
        machine.run("useradd", "--user-group", "--create-home", "--home-dir", "/home/app", "--uid", 4321, "app")
        machine.run("mkdir", "-p", "/srv/test", "/var/lib/systemd/linger")
        machine.write("/usr/local/bin/loginctl", LOGINCTL)
        machine.run("chmod", "755", "/usr/local/bin/loginctl")
        if disk:
            subprocess.run(machine.command("tar", "-x", "-C", "/"), input=disk, check=True)
            machine.systemctl("daemon-reload")
            machine.systemctl("start", "multi-user.target")
        if user != "root":
            machine.run("install", "-d", "-o", "app", "-m", "700", "/run/user/4321")
            machine.run("systemd-run", "--uid=app", "-p", "Delegate=yes", "-p", "Type=notify",
                        "--setenv=XDG_RUNTIME_DIR=/run/user/4321", "/usr/lib/systemd/systemd", "--user")
        yield Login(machine, user)
