"""`startup`, under a real systemd."""

import json
import re

import pytest

from support.basics import wait_for
from support.login import booted
from support.machine import CONFIG
from support.status_port import IDLE

ODD = "a \"b\" 'c' $d %e \\f\nç"
# It counts its starts in its state directory.
APP = ["sh", "-c", 'echo >>"$KUME_STATE_DIR/starts"; exec sleep 600']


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
        disk = me.disk()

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
