"""`attach`, with Python's debugger and a shell at the other end."""

import grp
import os
import pwd
import re
import socket
import sys
from pathlib import Path

from support.basics import wait_for
from support.services import all_ready, events, idle, install_copy, kill, needs_root, shell
from support.status_port import control_socket
from support.terminal import Terminal

DETACH = b"\x1d"
ECHO = "echo ready $KUME_WORKER; while read line; do echo \"$$ got $line\"; done"


def talker(line=ECHO, **settings):
    return shell(line, tty=True, min_uptime="20ms", **settings)


def test_a_debugger_that_was_already_waiting(any_user):
    cluster = any_user
    cluster.script("app.py", "import time\nanswer = 6 * 7\nbreakpoint()\nprint('went on')\ntime.sleep(600)\n")
    cluster.start({"app": idle(command=[sys.executable, "app.py"], tty=True)})
    wait_for(lambda: "-> " in cluster.log("app"))
    pids = cluster.pids("app")
    with Terminal(cluster, "attach", "app") as terminal:
        terminal.shows(rb"(?s)Ctrl-\] detaches.*app\.py.*\(Pdb\) ")
        terminal.type(b"p answer\r")
        terminal.shows(rb"(?s)p answer.*42\r\n.*\(Pdb\) ")
        terminal.type(b"\x03")
        terminal.shows(b"KeyboardInterrupt")
        terminal.type(b"c\r")
        terminal.shows(b"went on")
        terminal.type(DETACH)
        terminal.ends_as_it_began()
    assert cluster.pids("app") == pids
    assert "out: 42\n" in cluster.log("app")
    assert f"uid {cluster.options.get('user', os.geteuid())} " in events(cluster, "attach")[0]["message"]


def test_the_size_follows_and_a_signal_restores_the_terminal(cluster):
    cluster.start({"app": talker("trap 'stty size' WINCH; echo ready; while :; do sleep 0.02; done")})
    wait_for(lambda: "ready" in cluster.log("app"))
    with Terminal(cluster, "attach", "app", size=(31, 97)) as terminal:
        terminal.shows(b"31 97")
        terminal.resize(50, 132)
        terminal.shows(b"50 132")
        terminal.process.terminate()
        terminal.ends_as_it_began()


def test_it_outlasts_a_restart_and_an_upgrade_and_ends_with_the_service(cluster):
    cluster.start({"app": talker()})

    def answers(terminal):
        """Keys that are typed between two connections are lost, so it tries again."""
        expected = f"{cluster.pids('app')[0]} got again"
        count = cluster.log("app").count(expected)
        wait_for(lambda: terminal.type(b"again\r") or cluster.log("app").count(expected) > count)
        terminal.shows(expected.encode())

    with Terminal(cluster, "attach", "app") as terminal:
        terminal.shows(b"ready")
        for change in (["restart", "app"], ["upgrade"]):
            cluster.run(*change)
            answers(terminal)
        kill(cluster.status()["supervisor"]["keeper_pid"])
        answers(terminal)
        cluster.run("stop", "app")
        terminal.shows(rb"app\.0 has ended")
        terminal.ends_as_it_began()


def test_choosing_a_worker_and_the_refusals(cluster):
    cluster.start({"two": talker(workers=2), "plain": idle(), "off": talker(autostart=False)})
    for arguments, status, message in ((["plain"], 1, "`tty: true`"), (["off"], 1, "not running"),
                                       (["two"], 2, "--worker, from 0 to 1"), (["two", "-w", 2], 2, "0 to 1"),
                                       (["*"], 2, "takes one"), (["two", "-w", 0], 2, "needs a terminal")):
        assert message in cluster.run("attach", *arguments, check=status).stderr
    with Terminal(cluster, "attach", "two", "--worker", 1) as terminal:
        terminal.shows(b"ready 1")
        terminal.type(b"hello\r")
        terminal.shows(b"got hello")
    wait_for(lambda: re.findall(r"two\.(\d).* got hello", cluster.log("two")) == ["1"])


def test_a_terminal_that_reads_nothing_holds_up_no_log(cluster):
    cluster.start({"app": talker("echo ready; read line; seq 300000; read line")}, logs={"console": False})
    with Terminal(cluster, "attach", "app") as terminal:
        terminal.shows(b"ready")
        terminal.type(b"\r")
        wait_for(lambda: cluster.run("logs", "-n", 1, "--raw").stdout == "300000\n", 60)


@needs_root
def test_only_those_who_may_command_the_cluster(cluster):
    install_copy(cluster)
    nobody = pwd.getpwnam("nobody")
    cluster.start({"app": talker()}, control={"group": grp.getgrgid(1).gr_name})
    all_ready(cluster, "app", 1)
    stranger = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": [], "cwd": "/"}
    with Terminal(cluster, "attach", "app", **stranger) as terminal:
        terminal.ends_as_it_began(1)

    path = str(Path(control_socket(cluster)).with_name("attach.sock"))
    with socket.socket(socket.AF_UNIX) as direct:
        os.seteuid(nobody.pw_uid)
        try:
            direct.connect(path)
        finally:
            os.seteuid(0)
        direct.settimeout(20)
        assert direct.recv(1) == b""
    assert events(cluster, "attach") == []

    with Terminal(cluster, "attach", "app", **{**stranger, "extra_groups": [1]}) as terminal:
        terminal.shows(b"ready")
        terminal.type(b"member\r")
        terminal.shows(b"got member")
