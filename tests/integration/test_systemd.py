"""The units as they are installed, under a real systemd."""

import json
import re
import shutil
import socket
import subprocess

import pytest

from support.basics import SOURCE, wait_for
from support.client import Load, get_json, request
from support.machine import CONFIG, boot

PORT = 8431
ODUNC = {"command": ["${KUME_BIN}/worker"], "user": "kume", "workers": 2, "listen": PORT,
         "pass": "activation"}


@pytest.fixture
def machine():
    with boot() as made:
        made.install()
        yield made


def configure(machine, services, path=CONFIG):
    machine.write(path, json.dumps({"services": services}))


def override(machine, *settings, unit="kume.service"):
    machine.write(f"/etc/systemd/system/{unit}.d/test.conf", "\n".join(["[Service]", *settings, ""]))
    machine.systemctl("daemon-reload")


def shell(text, **keys):
    return {"command": text, "shell": True, "min_uptime": "50ms", **keys}


def ready_after(text):
    return shell(f"{text}; systemd-notify --ready; exec sleep 600", ready="notify")


def lingering(on_term):
    """A service that runs a command on TERM, and then ends."""
    return shell(f"trap '{on_term}; exit' TERM; systemd-notify --ready; while :; do sleep 0.1; done",
                 ready="notify", stop_scope="main", stop_timeout="10m")


def signal_main(machine, name, unit="kume"):
    pid = machine.show("MainPID", unit)
    machine.systemctl("kill", "--kill-whom=main", "--signal", name, unit)
    return pid


def signal_before_a_stop(machine, name, unit="kume"):
    """Has after-stop's pause last until the stop has come, which could else fall between it and a restart."""
    machine.write("/usr/local/bin/sleep", """#!/bin/sh
until [ -z "$SERVICE_RESULT" ] || systemctl ${MANAGERPID:+--user} list-jobs | grep -q ' stop '; do
  /bin/sleep 0.05
done
exec /bin/sleep "$@"
""")
    machine.run("chmod", "755", "/usr/local/bin/sleep")
    signal_main(machine, name, unit)


def await_successor(machine, pid, unit="kume"):
    wait_for(lambda: machine.show("MainPID", unit) not in (pid, "0") and machine.state(unit) == "active", 60)


def await_answers(load):
    wanted = load.answered + 20
    wait_for(lambda: load.answered >= wanted or load.lost)


def assert_stop_leaves_nothing(machine):
    machine.systemctl("stop", "kume")
    assert machine.processes() == []
    assert "unsupervised" not in machine.run("kume", "status", check=3).output


def journal(machine, identifier="kume"):
    lines = machine.run("journalctl", "-t", identifier, "-o", "json").stdout.splitlines()
    return [(int(entry["PRIORITY"]), entry["MESSAGE"]) for entry in map(json.loads, lines)]


@pytest.mark.parametrize("unit", ["kume.service", "kume@.service", "kume.socket", "user/kume.service"])
def test_systemd_accepts_the_units_of_the_checkout(unit):
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd is not installed")
    done = subprocess.run(["systemd-analyze", "verify", SOURCE / "systemd" / unit], text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert done.returncode == 0 and "kume" not in done.stdout, done.stdout


def test_the_shipped_configuration_serves_without_root(machine):
    machine.systemctl("start", "kume")
    assert get_json(PORT, "/odunc")["toplam"] == 1
    users = machine.run("ps", "-o", "user=", *machine.workers()).stdout.split()
    assert users == ["kume"] * 3
    assert machine.run("stat", "-c", "%U", "/var/lib/kume/services/odunc").stdout == "kume\n"
    assert_stop_leaves_nothing(machine)
    assert machine.show("Result") == "success"
    assert "is ready" in machine.run("kume", "events").stdout


def test_an_unmodified_program_gets_port_80_as_another_user(machine):
    machine.write("/srv/site/index.html", "hello")
    configure(machine, {"web": {"command": "/usr/bin/python3 -m http.server -b 127.0.0.1 80", "user": "kume",
                                "dir": "/srv/site", "listen": 80, "workers": 2}})
    machine.systemctl("start", "kume")
    assert request(80).body == b"hello"


def begin_slow_start(machine):
    """Begins a start that lasts until /tmp/go exists."""
    override(machine, "TimeoutStartSec=3s")
    configure(machine, {"odunc": ODUNC, "late": ready_after("until [ -e /tmp/go ]; do sleep 0.05; done")})
    machine.systemctl("start", "--no-block", "kume")
    wait_for(lambda: machine.show("StatusText") == "1 of 2 services ready; not ready: late")


def test_ready_only_when_the_services_are_however_long_that_takes(machine):
    begin_slow_start(machine)
    wait_for(lambda: machine.status()["supervisor"]["uptime_s"] > 4)
    assert machine.state() == "activating"
    machine.run("touch", "/tmp/go")
    wait_for(lambda: machine.state() == "active")
    assert machine.show("StatusText") == "2 of 2 services ready"
    assert machine.show("NRestarts") == "0"


def test_a_supervisor_that_hangs_while_starting_is_replaced(machine):
    begin_slow_start(machine)
    workers = machine.workers()
    pid = signal_main(machine, "STOP")
    machine.run("touch", "/tmp/go")
    await_successor(machine, pid)
    assert set(workers) < set(machine.workers())


def test_a_reload_may_outlast_the_start_timeout(machine):
    override(machine, "TimeoutStartSec=3s")
    configure(machine, {"odunc": ODUNC})
    machine.systemctl("start", "kume")
    configure(machine, {"odunc": ODUNC, "late": ready_after("sleep 4")})
    machine.systemctl("reload", "kume")
    assert len(machine.workers()) == 3


def test_a_broken_file_fails_the_start_once(machine):
    configure(machine, {"web": {"command": "true", "wokers": 2}})
    machine.systemctl("start", "kume", check=1)
    assert (machine.state(), machine.show("NRestarts")) == ("failed", "0")
    wait_for(lambda: any("wokers" in message for _, message in journal(machine)))


def test_a_busy_port_is_tried_again(machine):
    with socket.create_server(("127.0.0.1", PORT)):
        machine.systemctl("start", "kume")
    wait_for(lambda: len(get_json(PORT, "/durum")["isciler"]) == 3)


def test_reload_reports_its_outcome(machine):
    configure(machine, {"odunc": ODUNC})
    machine.systemctl("start", "kume")
    workers = machine.workers()
    for broken in {**ODUNC, "wokers": 3}, {**ODUNC, "command": "false"}:
        configure(machine, {"odunc": broken})
        machine.systemctl("reload", "kume", check=1)
        assert (machine.state(), machine.workers()) == ("active", workers)
    configure(machine, {"odunc": {**ODUNC, "workers": 3}})
    machine.systemctl("reload", "kume")
    assert len(machine.workers()) == 3


def test_journal_lines_have_a_priority_and_no_time_of_their_own(machine):
    configure(machine, {"talk": shell("echo plain; echo '<2>grave'; exit 7", restart="never")})
    machine.systemctl("start", "kume")
    wait_for(lambda: any("start-up has ended" in message for _, message in journal(machine)))
    wait_for(lambda: len(journal(machine, "talk")) == 2)
    entries = journal(machine) + journal(machine, "talk")
    assert sum(message.endswith(" plain") for _, message in entries) == 1
    assert "out: plain" in machine.run("journalctl", "-u", "kume").stdout

    def priority(pattern):
        return next(priority for priority, message in entries if re.search(pattern, message))

    assert (priority(r"talk.* plain$"), priority(r"talk.* grave$")) == (6, 2)
    assert priority("code 7") in (3, 4)
    assert not [message for _, message in entries if re.search(r"\d\d:\d\d:\d\d", message)]
    assert machine.show("StatusText") == "0 of 1 services ready; not ready: talk"


def test_a_drain_may_outlast_the_stop_timeout(machine):
    override(machine, "TimeoutStopSec=2s", "WatchdogSec=10s")
    configure(machine, {"slow": lingering("sleep 12; touch /tmp/drained")})
    machine.systemctl("start", "kume")
    machine.systemctl("stop", "kume")
    machine.run("test", "-e", "/tmp/drained")
    assert machine.show("Result") == "success"


@pytest.mark.parametrize("death", ["KILL", "STOP"])
def test_a_killed_or_hung_supervisor_is_replaced_and_no_request_is_lost(machine, death):
    override(machine, "WatchdogSec=3s", "LimitCORE=0")
    machine.systemctl("start", "kume")
    workers = machine.workers()
    with Load(PORT, "/kitaplar") as load:
        for _ in range(5 if death == "KILL" else 1):
            await_successor(machine, signal_main(machine, death))
            await_answers(load)
    assert (load.lost, machine.workers()) == ([], workers)
    cause = "signal" if death == "KILL" else "watchdog"
    assert f"Failed with result '{cause}'" in machine.run("journalctl", "-u", "kume").stdout
    machine.run("kume", "restart", "odunc")
    assert_stop_leaves_nothing(machine)


def test_upgrade_keeps_the_main_pid_and_feeds_the_watchdog(machine):
    override(machine, "WatchdogSec=3s")
    machine.systemctl("start", "kume")
    pid, workers = machine.show("MainPID"), machine.workers()
    machine.run("sh", "-c", "cd /usr/local/bin && cp supervisor new && mv new supervisor")
    with Load(PORT, "/kitaplar") as load:
        machine.run("kume", "upgrade")
        then = machine.status()["supervisor"]["uptime_s"]
        wait_for(lambda: machine.status()["supervisor"]["uptime_s"] > then + 4)
    assert load.answered and not load.lost
    assert machine.run("readlink", f"/proc/{pid}/exe").stdout == "/usr/local/bin/supervisor\n"
    assert (machine.state(), machine.show("MainPID"), machine.workers()) == ("active", pid, workers)


def begin_slow_stop(machine):
    """Begins a stop that lasts until /tmp/go exists. It must be under way before the supervisor is held,
    since systemd follows its TERM with a CONT."""
    override(machine, "TimeoutStopSec=4s")
    drain = "touch /tmp/told; until [ -e /tmp/go ]; do sleep 0.05; done; touch /tmp/drained"
    configure(machine, {"odunc": ODUNC, "slow": lingering(drain)})
    machine.systemctl("start", "kume")
    machine.systemctl("stop", "--no-block", "kume")
    wait_for(lambda: machine.run("test", "-e", "/tmp/told", check=None).returncode == 0)


@pytest.mark.parametrize("death", ["KILL", "STOP"])
def test_a_stop_is_finished_gently_when_the_supervisor_dies_or_hangs(machine, death):
    begin_slow_stop(machine)
    signal_main(machine, death)
    wait_for(lambda: any(line.endswith(" shutdown") for line in machine.processes()))
    machine.run("touch", "/tmp/go")
    assert_stop_leaves_nothing(machine)
    machine.run("test", "-e", "/tmp/drained")


def test_a_stop_leaves_no_process_when_all_of_them_hang(machine):
    begin_slow_stop(machine)
    machine.systemctl("kill", "--signal=STOP", "kume")
    assert_stop_leaves_nothing(machine)


@pytest.mark.parametrize("death", ["KILL", "STOP"])
def test_a_stop_just_after_the_supervisor_died_or_hung_leaves_no_process(machine, death):
    machine.systemctl("start", "kume")
    signal_before_a_stop(machine, death)
    assert_stop_leaves_nothing(machine)


def test_stop_ends_a_descendant_that_shed_its_mark(machine):
    configure(machine, {"sly": shell("setsid -f prlimit --locks=1:1 sleep 601; exec sleep 600")})
    machine.systemctl("start", "kume")
    wait_for(lambda: "sleep 601" in machine.processes())
    assert_stop_leaves_nothing(machine)


def test_shutdown_by_command_stays_down(machine):
    machine.systemctl("start", "kume")
    machine.run("kume", "shutdown")
    wait_for(lambda: machine.state() == "inactive")
    assert (machine.processes(), machine.show("NRestarts")) == ([], "0")


def test_the_unit_spares_a_supervisor_started_by_hand(machine):
    machine.run("kume", "--detach")
    workers = machine.workers()
    machine.systemctl("start", "kume", check=1)
    machine.systemctl("stop", "kume")
    assert machine.workers() == workers


def test_the_socket_unit_starts_the_service_and_bridges_a_restart(machine):
    machine.systemctl("start", "kume.socket")
    assert machine.state() == "inactive"
    with Load(PORT, "/kitaplar") as load:
        await_answers(load)
        wait_for(lambda: machine.state() == "active")
        workers = machine.workers()
        await_successor(machine, signal_main(machine, "KILL"))
        assert machine.workers() == workers
        machine.systemctl("restart", "kume")
        await_answers(load)
    assert not load.lost
    assert not set(machine.workers()) & set(workers)


def test_instances_of_the_template_are_independent(machine):
    for name, port in ("shop", 9001), ("my-blog", 9002):
        configure(machine, {"odunc": {**ODUNC, "listen": port}}, f"/etc/kume/{name}.yaml")
        machine.systemctl("start", f"kume@{name}")
        assert get_json(port, "/odunc")["toplam"] == 1
    workers = machine.workers("/etc/kume/shop.yaml")
    await_successor(machine, signal_main(machine, "KILL", "kume@shop"), "kume@shop")
    signal_before_a_stop(machine, "KILL", "kume@my-blog")
    machine.systemctl("stop", "kume@my-blog")
    assert machine.processes("kume@my-blog.service") == []
    assert sorted(get_json(9001, "/durum")["isciler"]) == workers


def test_the_user_unit_adopts_reloads_and_stops(machine):
    machine.run("useradd", "--create-home", "--home-dir", "/home/app", "--uid", 4321, "kume-test")
    machine.run("install", "-d", "-o", "kume-test", "-m", "700", "/run/user/4321")
    variables = ["XDG_RUNTIME_DIR=/run/user/4321", "HOME=/home/app"]
    machine.run("systemd-run", "--uid=kume-test", "-p", "Delegate=yes", "-p", "Type=notify",
                *(f"--setenv={variable}" for variable in variables), "/usr/lib/systemd/systemd", "--user")

    def systemctl(*arguments, check=0):
        return machine.run("setpriv", "--reuid=4321", "--regid=kume-test", "--clear-groups", "env",
                           *variables, "systemctl", "--user", *arguments, check=check)

    machine.systemctl = systemctl
    config = "/home/app/.config/kume/kume.yaml"
    configure(machine, {"odunc": {key: value for key, value in ODUNC.items() if key != "user"}}, config)
    systemctl("start", "kume")
    workers = machine.workers(config)
    with Load(PORT, "/odunc") as load:
        await_successor(machine, signal_main(machine, "KILL"))
        systemctl("reload", "kume")
        await_answers(load)
    assert (load.lost, machine.workers(config)) == ([], workers)
    signal_before_a_stop(machine, "KILL")
    systemctl("stop", "kume")
    assert machine.processes() == []
