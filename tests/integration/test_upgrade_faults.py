"""Upgrades and adoptions that meet trouble, and what must still hold after them."""

import os
import resource
import signal
import subprocess

import pytest

from support.basics import SUPERVISOR, alive, free_port, send_signal, wait_for
from support.client import Load
from support.programs import BODY, GET, PLAIN_SERVER, accepted, dial, read_until, start_program
from support.services import all_ready, idle, install_copy, kill, named, web


@pytest.mark.parametrize("change", ["upgrade", "adoption"])
def test_a_later_shutdown_refuses_new_clients_while_it_finishes_a_request(cluster, change):
    port = start_program(cluster, [PLAIN_SERVER])
    if change == "upgrade":
        cluster.run("upgrade")
    else:
        kill(cluster.process.pid)
        cluster.start()
    with accepted(cluster, port) as connection:
        connection.sendall(GET[:9])
        cluster.process.terminate()
        wait_for(lambda: cluster.pids("web", "draining"))
        with pytest.raises(ConnectionRefusedError):
            dial(port)
        connection.sendall(GET[9:])
        read_until(connection, BODY)


@pytest.mark.parametrize("harm", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "stopped"])
def test_losing_the_keeper_as_the_new_program_starts_loses_nothing(cluster, harm):
    install_copy(cluster)
    pids = cluster.start({"web": web(port := free_port(), workers=2)}).pids("web")
    (old,) = named(cluster, "kume-keeper")
    cluster.script("bin/supervisor", f"""#!/bin/sh
        test "$1" = -c && touch {cluster.dir}/executed && until test -e {cluster.dir}/go; do sleep 0.01; done
        exec {SUPERVISOR} "$@"
        """)
    cluster.program = SUPERVISOR
    with Load(port, "/durum") as load, subprocess.Popen(cluster.command("upgrade"), env=cluster.env) as upgrade:
        wait_for((cluster.dir / "executed").exists)
        kill(old) if harm == signal.SIGKILL else send_signal(old, harm)
        (cluster.dir / "go").touch()
        assert upgrade.wait(90) == 0
        wait_for(lambda: not alive(old))
    assert load.lost == [] and cluster.pids("web") == pids
    cluster.run("restart", "web")
    pids = all_ready(cluster, "web", 2, without=pids)
    kill(cluster.process.pid)
    assert cluster.start().pids("web") == pids


def start_with_1024_files(cluster, service):
    cluster.write({"app": service})
    cluster.launch("prlimit", "--nofile=1024")
    wait_for(lambda: cluster.run("status", check=None).returncode == 0, 60)
    return all_ready(cluster, "app", service["workers"])


@pytest.mark.parametrize("listens", [False, True])
def test_an_upgrade_needs_no_more_files_for_each_worker(cluster, listens):
    server = {"command": [str(PLAIN_SERVER)], "listen": free_port(), "workers": 170}
    pids = start_with_1024_files(cluster, server if listens else idle(workers=250))
    for _ in range(2):
        cluster.run("upgrade")
        assert cluster.pids("app") == pids
    kill(pids[0])
    all_ready(cluster, "app", len(pids), without=pids[:1])
    assert cluster.service("app")["workers"][0]["last_exit"]["signal"] == "SIGKILL"
    cluster.run("shutdown")


def test_an_upgrade_with_too_few_files_to_spare_is_refused(cluster):
    pids = start_with_1024_files(cluster, idle(workers=50))
    used = set(map(int, os.listdir(f"/proc/{cluster.process.pid}/fd")))
    limit = sorted(set(range(1024)) - used)[8]  # eight numbers below it are free
    resource.prlimit(cluster.process.pid, resource.RLIMIT_NOFILE, (limit, limit))
    assert f"limit on open files is {limit}" in cluster.run("upgrade", check=1).output
    assert cluster.pids("app") == pids


def test_an_adoption_with_too_few_files_is_refused_and_harms_no_worker(cluster):
    pids = start_with_1024_files(cluster, idle(workers=250))
    kill(cluster.process.pid)
    assert cluster.launch("prlimit", "--nofile=1024").wait(30) == 1
    assert "limit on open files is 1024" in cluster.console()
    assert cluster.start().pids("app") == pids
