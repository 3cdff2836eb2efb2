"""`resources`, against a kernel that has the controllers."""

import os
import statistics
import time

import pytest

from support.basics import alive, free_port, send_signal, wait_for
from support.client import Load, request
from support.services import events, idle, kill, shell, web
from support.status_port import serve

from .common import CGROUPS, PATIENT, cgroup_of, our_cgroups

ALL = {"memory": "32MiB", "cpu": 1, "tasks": 20}


def fresh_pid(cluster, name, old=None):
    return wait_for(lambda: [pid for pid in cluster.pids(name) if pid != old], 120)[0]


def shut_down(cluster, *options):
    cluster.run("shutdown", *options)
    wait_for(lambda: not cluster.processes(), 60)
    assert not our_cgroups()


def test_hogs_are_held_while_a_neighbour_loses_nothing(cluster):
    port = free_port()
    forks = "fork // select(undef, undef, undef, 0.5) while 1"
    status_port = serve(cluster, {
        "web": web(port, **PATIENT),
        "memory": shell("sleep 600 & tail /dev/zero; sleep 600", resources={"memory": "32MiB"}, restart="never",
                        autostart=False, min_uptime="1ms"),
        "cpu": shell("while :; do :; done", resources={"cpu": 0.1}, **PATIENT),
        "forks": {"command": ["perl", "-e", forks], "resources": {"tasks": 10}, **PATIENT}})
    neighbour, busy = cluster.pids("web"), cgroup_of(cluster.pids("cpu")[0])

    def cpu_used():
        return int((busy / "cpu.stat").read_text().split()[1]) / 1e6

    with Load(port, "/durum", clients=1, pause=0.1) as load:
        began, used = time.monotonic(), cpu_used()
        cluster.run("start", "memory", check=None)
        ended = wait_for(lambda: cluster.service("memory")["workers"][0]["last_exit"], 120)
        wait_for(lambda: "throttled" in (text := cluster.run("status", check=None).stdout) and "refused" in text, 120)
        wait_for(lambda: time.monotonic() - began > 5)
        share = (cpu_used() - used) / (time.monotonic() - began)
    assert load.answered and not load.lost and cluster.pids("web") == neighbour
    assert "out of memory" in ended["reason"] and share < 0.12
    event = next(each for each in events(cluster) if each.get("limit"))
    assert event["limit"] == "resources.memory" and event["peak_rss_bytes"] < 36 << 20
    assert cluster.service("forks")["workers"][0]["resources"]["tasks"] == 10
    assert not list(CGROUPS.rglob("memory.0.kume-*"))
    metrics = wait_for(lambda: request(status_port, "/metrics", timeout=120), 120).body.decode()
    for name in 'cpu_throttled_seconds_total{service="cpu"} ', 'tasks_refused_total{service="forks"} ':
        assert float(metrics.split(name)[1].split()[0]) > 0
    print(f"CPU share {share:.3f}; peak {event['peak_rss_bytes']}; {load.answered} answers")
    shut_down(cluster)


def test_limits_outlast_adoption_and_upgrade_and_nothing_escapes(cluster):
    escape = "setsid bash -c 'ulimit -x unlimited; exec setpriv --reuid 65534 sleep 600' & exec sleep 600"
    cluster.start({"app": shell(escape, resources=ALL, **PATIENT)})
    pid = cluster.pids("app")[0]
    cgroup = cgroup_of(pid)
    untagged = wait_for(lambda: [int(each) for each in (cgroup / "cgroup.procs").read_text().split()
                                 if os.stat(f"/proc/{each}").st_uid == 65534], 60)[0]
    kill(cluster.process.pid)
    cluster.start().run("upgrade")
    assert cluster.pids("app") == [pid] and (cgroup / "memory.max").read_text() == f"{32 << 20}\n"
    kill(pid)
    pid = fresh_pid(cluster, "app", pid)
    wait_for(lambda: not alive(untagged) and not cgroup.exists(), 60)

    # The cause is known even of a worker that is not the supervisor's child.
    kill(cluster.process.pid)
    cluster.start()
    (cgroup_of(pid) / "memory.max").write_text("0")
    fresh_pid(cluster, "app", pid)
    assert cluster.service("app")["restarts_by_reason"]["memory"] == 1
    kill(cluster.process.pid)
    shut_down(cluster, "--kill")


JOIN = 'echo $$ >"$0/cgroup.procs" && exec "$@"'
CONTAINER = ["unshare", "--cgroup", "--mount", "sh", "-c",
             'umount /sys/fs/cgroup && mount -t cgroup2 none /sys/fs/cgroup && exec "$@"', "sh"]


@pytest.mark.parametrize("place", ["root", "container"])
def test_it_needs_no_systemd(cluster, place):
    home = CGROUPS if place == "root" else CGROUPS / "container"
    home.mkdir(exist_ok=True)
    (CGROUPS / "cgroup.subtree_control").write_text("+cpu +memory +pids")
    cluster.write({"app": idle(resources=ALL)})
    cluster.launch("sh", "-c", JOIN, home, *(CONTAINER if place == "container" else []))
    wait_for(lambda: "is ready" in cluster.console() or "cannot" in cluster.console(), 120)
    cgroup = cgroup_of(fresh_pid(cluster, "app"))
    assert cgroup.parent == home / "kume.workers" and (cgroup / "cpu.max").read_text() == "100000 100000\n"
    shut_down(cluster)


def test_a_respawn_is_nearly_as_quick(cluster):
    fifo = cluster.dir / "started"
    os.mkfifo(fifo)
    line = f"echo $$ >{fifo}; exec sleep 600"
    quick = {"min_uptime": "1ms", "backoff": {"reset": "1ms"}, "autostart": False}
    cluster.start({"plain": shell(line, **quick),
                   "confined": shell(line, **quick, resources=ALL, sandbox={"writable": "started"})})
    pids, times = {}, {"plain": [], "confined": []}
    with open(fifo, "r+b", buffering=0) as started:
        for name in times:
            cluster.run("start", name)
            pids[name] = int(started.readline())
        for name in [*times] * 25:
            time.sleep(0.4)  # so that the last sweep is over
            began = time.monotonic()
            send_signal(pids[name], 9)
            pids[name] = int(started.readline())
            times[name].append(time.monotonic() - began)
    plain, confined = (statistics.quantiles(each)[0] for each in times.values())
    print(f"a respawn takes {plain * 1000:.1f} ms, and {confined * 1000:.1f} ms with both")
    assert confined <= 1.5 * plain
