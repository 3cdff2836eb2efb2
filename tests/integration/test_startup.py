"""`startup`, under a real systemd. A reboot carries only /etc/systemd/system, /home and /srv to a new machine."""

import contextlib
import json
import re
import subprocess

import pytest

from support.basics import wait_for
from support.machine import CONFIG, boot
from support.status_port import IDLE

KEPT = ["etc/systemd/system", "home/app", "srv/test"]
ODD = "a \"b\" 'c' $d %e \\f\nç"
# It counts its starts in its state directory.
APP = ["sh", "-c", 'echo >>"$KUME_STATE_DIR/starts"; exec sleep 600']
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


def enabled_unit(done):
    return re.search(r"Enabled (\S+):", done.stdout)[1]


@pytest.mark.parametrize("user", ["root", "app"])
def test_a_file_and_a_run_come_back_after_a_reboot_until_that_is_undone(user):
    with booted(user) as me:
        project = f"{me.home}/my $hop 100%"
        me.machine.write(f"{project}/kume.yaml", json.dumps({"services": {"web": {**IDLE, "workers": 2}}}))
        me.run("kume", "--detach", cwd=project)
        me.run(f"ODD={ODD}", "SSH_AUTH_SOCK=/gone", "sh", "-c", 'umask 027; ulimit -Sn 777; exec "$@"', "sh",
               "kume", "run", "--name", "api", "--detach", "--", *APP)
        before = me.running()
        if user != "root":
            assert "as that user" in me.machine.run("kume", "startup", "api", check=1).stderr
            assert "sudo loginctl enable-linger app" in me.run("kume", "startup", "api", check=1).stderr
            me.machine.run("chown", "app", "/var/lib/systemd/linger")
        units = [enabled_unit(me.run("kume", "startup", cwd=project)), enabled_unit(me.run("kume", "startup", "api"))]
        assert enabled_unit(me.run("kume", "startup", "web")) == units[0]
        me.systemctl("start", *units)
        assert me.running() == before and me.sleepers() == sorted(before["web"] + before["api"])
        disk = subprocess.run(me.machine.command("tar", "-c", "-C", "/", *KEPT), stdout=subprocess.PIPE).stdout

    with booted(user, disk) as me:
        wait_for(lambda: me.systemctl("is-active", *units, check=None).split() == ["active"] * 2, 60)
        after = me.running()
        assert (len(after["web"]), len(after["api"])) == (2, 1)
        report = 'printf %s "$ODD${SSH_AUTH_SOCK-}"; cat "$KUME_STATE_DIR/starts"; umask; ulimit -n'
        assert me.run("kume", "exec", "api", "--", "sh", "-c", report).stdout == ODD + "\n\n0027\n777\n"

        me.run("kume", "startup", "--undo", "web")
        first = me.systemctl("show", "--value", "-p", "MainPID", units[0])
        me.systemctl("kill", "--kill-whom=main", "--signal=KILL", units[0])
        wait_for(lambda: me.systemctl("show", "--value", "-p", "MainPID", units[0]) not in (first, "0"), 60)
        wait_for(lambda: me.running() == after, 60)
        me.systemctl("stop", *units)
        assert me.sleepers() == []
        me.run("kume", "startup", "--undo", "api")
        assert me.machine.run("find", "/etc/systemd/system", "/home/app", "-name", "kume-*.service*").stdout == ""
        assert "No unit starts" in me.run("kume", "startup", "--undo", cwd=project).stdout


def test_the_shipped_unit_is_used_for_its_file_and_delete_undoes_startup():
    with booted("root") as me:
        me.machine.write("/srv/test/kume.yaml", "services: [")
        me.run("kume", "startup", cwd="/srv/test", check=2)
        me.machine.write(CONFIG, json.dumps({"services": {"web": IDLE}}))
        assert enabled_unit(me.run("kume", "startup")) == "kume.service"
        me.systemctl("start", "kume")
        assert enabled_unit(me.run("kume", "startup", "web")) == "kume.service"
        me.run("kume", "unstartup")
        assert me.systemctl("is-enabled", "kume", check=1) == "disabled" and len(me.running()["web"]) == 1

        me.run("kume", "run", "--name", "api", "--detach", "--", *APP)
        me.run("kume", "startup", "api")
        me.run("kume", "delete", "api")
        assert me.machine.run("find", "/etc/systemd/system", "-name", "kume*").stdout == ""
        assert list(me.running()) == ["web"]


def test_without_systemd_startup_says_so(me):
    me.write("kume.yaml", {"services": {"web": IDLE}})
    assert "not started by systemd" in me.kume("startup", check=1).stderr
