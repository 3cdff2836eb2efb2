"""Our worker under the real supervisor."""

import collections
import resource
import signal

import pytest

from support.basics import alive, send_signal, wait_for
from support.client import Load
from support.workers import BLOCKING, DIGEST, POOLED, Wire, call, is_deriving, is_refused, get_in_turn, serve


def test_requests_land_in_turn(cluster):
    port = serve(cluster)
    pids = cluster.pids("odunc")
    loans = get_in_turn(port, pids, 16)
    assert collections.Counter(loan["pid"] for loan in loans[:12]) == dict.fromkeys(pids, 4)
    assert [loan["oduncSayaci"] for loan in loans[12:]] == [5, 5, 5, 6]
    assert sorted(call(port, "/durum").json["isciler"]) == sorted(pids)


def test_a_killed_worker_is_replaced_by_one_that_counts_from_zero(cluster):
    port = serve(cluster)
    before = cluster.pids("odunc")
    get_in_turn(port, before, 12)
    victim = call(port, "/durum").json["pid"]
    send_signal(victim, signal.SIGKILL)
    [new] = wait_for(lambda: set(cluster.pids("odunc")) - set(before))
    after = cluster.pids("odunc")
    answers = get_in_turn(port, after, 6, "/durum")
    expected = {**{pid: 4 for pid in before if pid != victim}, new: 0}
    assert {answer["pid"]: answer["oduncSayaci"] for answer in answers} == expected
    assert sorted(answers[0]["isciler"]) == sorted(expected)


@pytest.mark.parametrize("count", [1, 3])
def test_no_connection_is_refused_when_every_worker_is_killed(cluster, count):
    port = serve(cluster, workers=count)
    for _ in range(3):
        victims = wait_for(lambda: len(ready := cluster.pids("odunc")) == count and ready)
        for pid in victims:
            send_signal(pid, signal.SIGKILL)
        for wire in [Wire(port).ask("/durum") for _ in range(6)]:
            assert wire.answer().json["pid"] not in victims
            wire.close()
        wait_for(lambda: not set(victims) & set(cluster.pids("odunc")))


def test_new_connections_avoid_a_blocked_worker(cluster):
    port = serve(cluster)
    pids = cluster.pids("odunc")
    heavy = Wire(port).ask(BLOCKING)
    [blocked] = wait_for(lambda: list(filter(is_deriving, pids)))
    wires = [Wire(port).ask("/durum") for _ in range(40)]  # enough that it is the least loaded by far
    assert {wire.answer().json["pid"] for wire in wires} == set(pids) - {blocked}
    assert not heavy.has_news()
    assert heavy.answer().json["ozet"] == DIGEST


def test_a_burst_of_connections_spreads_evenly(cluster):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    port = serve(cluster, workers=4)
    wires = [Wire(port) for _ in range(1000)]
    held = collections.Counter(wire.ask("/durum").answer().json["pid"] for wire in wires)
    for wire in wires:
        wire.close()
    assert len(held) == 4 and all(225 <= count <= 275 for count in held.values()), held


def test_a_shutdown_finishes_the_request_under_way_and_refuses_the_next(cluster):
    port = serve(cluster, "--request-timeout", "1m")
    pids = cluster.pids("odunc")
    unfinished = Wire(port).send("GET /kitaplar HTTP/1.1\r\n")
    heavy = Wire(port).ask(POOLED)
    wait_for(lambda: any(map(is_deriving, pids)))
    cluster.process.terminate()
    wait_for(lambda: is_refused(port))
    assert heavy.answer().json["ozet"] == DIGEST
    assert unfinished.send("Host: test\r\n\r\n").answer().status == 200
    assert cluster.process.wait(30) == 0
    assert not any(map(alive, pids))


def test_the_watchdog_replaces_a_stopped_worker(cluster):
    port = serve(cluster, workers=2, watchdog="2s", stop_timeout="500ms")
    stopped, healthy = cluster.pids("odunc")
    send_signal(stopped, signal.SIGSTOP)
    with Load(port, "/durum") as load:
        wait_for(lambda: not alive(stopped) and len(cluster.pids("odunc")) == 2)
    assert not load.lost and healthy in cluster.pids("odunc")


def test_a_hundred_rolling_restarts_lose_no_request(cluster):
    port = serve(cluster, "--store-timeout", "20s", min_uptime="10ms")
    seen = set()
    with Load(port, "/durum", 3) as fresh, Load(port, "/odunc", 3, keep_alive=True) as kept:
        for _ in range(100):
            cluster.run("restart", "odunc")
            seen.update(call(port, "/durum").json["isciler"])
    assert (fresh.lost, kept.lost) == ([], [])
    assert len(seen) >= 300 and fresh.answered > 100
    assert call(port, "/odunc").json["toplam"] == kept.answered + 1
