"""The package's units under a real systemd. Each test goes on from the one before; after_reboot.py comes last."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from support.basics import BUILD, SOURCE, alive, send_signal, wait_for
from support.client import Load, request
from support.services import idle, status_of

from .common import PATIENT, cgroup_of, our_cgroups, run, workers

SITE = Path("/srv/site")
WEB = {"command": "/usr/bin/python3 -S app.py", "dir": f"{SITE}/current", "user": "kume",
       "listen": "http://127.0.0.1:80", **PATIENT}
LIMITS = {"resources": {"memory": "64MiB", "cpu": 1, "tasks": 30}, "sandbox": True}


def install(which):
    run("dpkg", "--force-confold", "--no-triggers", "-i", *(BUILD / "vm" / which).glob("*.deb"))


def configure(**keys):
    Path("/etc/kume/kume.yaml").write_text(json.dumps({"services": {"web": {**WEB, **keys}}}))


def release(name):
    path = SITE / "releases" / name
    path.mkdir(parents=True)
    shutil.copy(SOURCE / "tests/apps/release.py", path / "app.py")
    (path / "mode").write_text("good")
    return path


def kill_supervisor(*systemctl):
    def main_pid():
        return int(run(*systemctl, "show", "--value", "-p", "MainPID", "kume"))
    old = main_pid()
    send_signal(old, 9)
    wait_for(lambda: main_pid() not in (0, old), 120)
    run(*systemctl, "start", "kume")


def test_the_package_upgrades_the_last_release_under_load():
    install("old")
    (SITE / "current").symlink_to(release("1"))
    configure()
    run("systemctl", "enable", "--now", "kume")
    before = wait_for(lambda: workers().get("web"), 120)
    with Load(80, clients=1, pause=0.1) as load:
        install("new")
    assert load.answered and not load.lost and workers()["web"] == before
    assert json.loads(run("kume", "status", "--json"))["supervisor"]["upgrades"] == 1
    assert not os.path.lexists("/usr/bin/worker") and os.access("/usr/lib/kume/bin/worker", os.X_OK)

    # The unit still has the old release's read-only cgroups.
    configure(**LIMITS)
    refused = subprocess.run(["kume", "reload"], capture_output=True, text=True)
    assert refused.returncode != 0 and "restart the unit" in refused.stderr and workers()["web"] == before


def test_the_system_unit_keeps_limited_workers_when_the_supervisor_is_killed():
    run("systemctl", "restart", "kume")
    pid, = wait_for(lambda: workers().get("web"), 120)
    assert not status_of(pid)["Uid"].startswith("0")
    with Load(80, clients=1, pause=0.1) as load:
        run("systemctl", "daemon-reload")
        kill_supervisor("systemctl")
    assert load.answered and not load.lost and workers()["web"] == [pid]
    assert (cgroup_of(pid) / "cpu.max").read_text() == "100000 100000\n"
    assert (cgroup_of(pid) / "memory.max").read_text() == f"{64 << 20}\n"
    run("systemctl", "stop", "kume")
    assert not alive(pid) and not our_cgroups()


def test_the_user_unit_does_too():
    run("useradd", "--create-home", "--uid", 4321, "ada")
    config = Path("/home/ada/.config/kume/kume.yaml")
    config.parent.mkdir(parents=True)
    config.write_text(json.dumps({"services": {"app": idle(**LIMITS)}}))
    run("systemctl", "start", "user@4321")
    systemctl = ["setpriv", "--reuid=4321", "--regid=4321", "--clear-groups", "env", "XDG_RUNTIME_DIR=/run/user/4321",
                 "systemctl", "--user"]
    run(*systemctl, "start", "kume")
    pid, = wait_for(lambda: workers("kume", "-c", config).get("app"), 120)
    kill_supervisor(*systemctl)
    assert workers("kume", "-c", config)["app"] == [pid] and (cgroup_of(pid) / "pids.max").read_text() == "30\n"
    run(*systemctl, "stop", "kume")
    assert not alive(pid) and not our_cgroups()


def test_a_deploy_is_on_probation_when_the_machine_goes_down():
    configure(**LIMITS, probation="1s")
    run("systemctl", "start", "kume")
    run("kume", "deploy", release("2"))
    configure(**LIMITS, probation="1h")
    run("kume", "reload")
    subprocess.Popen(["kume", "deploy", release("3")], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    wait_for(lambda: request(80).body == b"3", 300)
    assert os.readlink(SITE / "current").endswith("3")
    Path("/reboot").touch()
