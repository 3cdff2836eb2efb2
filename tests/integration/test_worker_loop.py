"""The event loop, the pool, turns at accept and draining, without a supervisor."""

import collections
import resource
import signal
import socket
import time

import pytest

from support.basics import SANITIZED, wait_for
from support.workers import BLOCKING, DIGEST, POOLED, Wire, call, is_deriving, is_refused, wait_until_idle


def test_blocking_work_holds_up_light_requests_and_pooled_work_does_not(workers):
    pid = workers.alone().pid
    for path, light_ones_wait in (BLOCKING, True), (POOLED, False):
        heavy = Wire(workers.port).ask(path)
        wait_for(lambda: is_deriving(pid))
        for light in [Wire(workers.port).ask("/kitaplar") for _ in range(4)]:
            assert light.answer().status == 200
            assert heavy.has_news() == light_ones_wait
        assert heavy.answer().json == {"ozet": DIGEST, "yol": path}


def test_a_full_pool_refuses_the_excess_and_drops_the_jobs_of_departed_clients(workers):
    pid = workers.join("--pool-threads", 1, "--pool-queue", 2).pid
    running = Wire(workers.port).ask(POOLED)
    wait_for(lambda: is_deriving(pid))
    queued = [Wire(workers.port).ask(POOLED) for _ in range(2)]
    wait_for(lambda: workers.entries()[0].pool_queue == 2)
    excess = call(workers.port, POOLED)
    assert (excess.status, excess.headers["Retry-After"], excess.json) == (503, "1", {"hata": "havuz_dolu"})
    assert call(workers.port, "/kitaplar").status == 200

    # Closing one half looks the same to the worker as closing both, and lets the test see the outcome.
    for wire in running, *queued:
        wire.socket.shutdown(socket.SHUT_WR)
    assert running.answer().json["ozet"] == DIGEST
    assert [wire.answer().status for wire in queued] == [503, 503]
    assert workers.entries()[0].pool_queue == 0


def test_departed_clients_make_room_in_a_full_pool(workers):
    pid = workers.join("--pool-threads", 1, "--pool-queue", 1).pid
    running = Wire(workers.port).ask(POOLED)
    wait_for(lambda: is_deriving(pid))
    departing = Wire(workers.port).ask(POOLED)
    wait_for(lambda: workers.entries()[0].pool_queue == 1)
    departing.close()
    running.close()
    assert call(workers.port, "/durum").status == 200
    assert call(workers.port, POOLED).status == 200


@pytest.mark.parametrize("path", [BLOCKING, POOLED])
@pytest.mark.skipif(SANITIZED, reason="a sanitizer cannot work within a limit on memory")
def test_a_failed_derivation_is_a_500(workers, path):
    pid = workers.alone().pid
    with open(f"/proc/{pid}/statm") as statm:
        room = int(statm.read().split()[0]) * resource.getpagesize() + (40 << 20)
    resource.prlimit(pid, resource.RLIMIT_AS, (room, room))
    failed = call(workers.port, path)
    assert (failed.status, failed.json) == (500, {"hata": "turetme"})


def test_a_blocked_loop_shows_in_the_table_and_times_nobody_out(workers):
    pid = workers.join("--request-timeout", "400ms").pid
    patient = Wire(workers.port)
    heavy = Wire(workers.port).ask(BLOCKING)
    wait_for(lambda: is_deriving(pid))
    patient.ask("/durum")
    assert 0 < workers.entries()[0].busy_since < time.monotonic_ns()
    assert heavy.answer().status == patient.answer().status == 200
    wait_for(lambda: workers.entries()[0].lag_us > 50_000)
    wait_for(lambda: workers.entries()[0].lag_us < 50_000)
    wait_for(lambda: workers.entries()[0][:5] == (pid, 3, 0, 2, 2))


def test_the_watchdog_is_fed_by_the_loop_and_a_full_socket_does_not_block_it(workers):
    pid = workers.alone(env={"WATCHDOG_USEC": "4000"}).pid
    assert [workers.notify.recv(100) for _ in range(3)] == [b"WATCHDOG=1"] * 3
    heavy = Wire(workers.port).ask(BLOCKING)
    wait_for(lambda: is_deriving(pid))
    workers.notify.settimeout(0.05)
    with pytest.raises(TimeoutError):
        while not heavy.has_news():
            workers.notify.recv(100)
    assert heavy.answer().status == 200
    time.sleep(0.7)  # more messages than the socket holds
    assert call(workers.port, "/durum").status == 200


def test_a_broken_peer_table_is_done_without(workers):
    workers.table.write_text("not a table")
    pid = workers.alone(env={"KUME_PEERS": str(workers.table), "KUME_PEER": "0"}).pid
    assert call(workers.port, "/durum").json["isciler"] == [pid]
    assert "is not a peer table" in workers.stderr()


@pytest.mark.parametrize("stop", [signal.SIGSTOP, signal.SIGKILL])
def test_a_peer_whose_entry_outlives_it_is_not_waited_for(workers, stop):
    frozen, live = workers.join(), workers.join()
    wait_until_idle([frozen.pid])
    frozen.send_signal(stop)
    wires = [Wire(workers.port).ask("/durum") for _ in range(40)]
    assert collections.Counter(wire.answer().json["pid"] for wire in wires) == {live.pid: 40}


def test_draining_serves_all_that_was_accepted(workers):
    process = workers.alone("--request-timeout", "1m", "--drain-grace", "2s")
    unspoken, halfway = Wire(workers.port), Wire(workers.port).send("GET /durum HTTP/1.1\r\n")
    idle, busy, pooled = Wire(workers.port), Wire(workers.port), Wire(workers.port).ask(POOLED)
    assert idle.ask("/durum").answer().status == busy.ask("/durum").answer().status == 200
    process.terminate()
    wait_for(lambda: is_refused(workers.port))

    busy.send("GET /durum HTTP/1.1\r\nHost: test\r\n\r\n" * 2)
    assert busy.answer().headers["Connection"] is None
    assert idle.ends()
    for wire in busy, pooled, unspoken.ask("/durum"), halfway.send("Host: test\r\n\r\n"):
        last = wire.answer()
        assert (last.status, last.headers["Connection"]) == (200, "close")
        assert wire.ends()
        wire.close()
    assert process.wait(20) == 0


def test_a_pipeline_that_is_kept_full_does_not_hold_up_a_drain(workers):
    process = workers.alone("--store", f"sqlite:{workers.dir}/odunc.db")
    wire = Wire(workers.port).send("GET /odunc HTTP/1.1\r\nHost: test\r\n\r\n" * 200)
    assert wire.answer().status == 200
    process.terminate()
    wait_for(lambda: is_refused(workers.port))
    assert any(wire.ask("/odunc").answer().headers["Connection"] == "close" for _ in range(1000))
    wire.close()
    assert process.wait(20) == 0


def test_a_lone_worker_serves_its_queue_before_it_closes_the_listener(workers):
    process = workers.alone("--drain-grace", "100ms")
    process.send_signal(signal.SIGSTOP)
    wires = [Wire(workers.port).ask("/durum") for _ in range(20)]
    process.terminate()
    process.send_signal(signal.SIGCONT)
    assert [wire.answer().status for wire in wires] == [200] * 20
    assert process.wait(20) == 0


def test_a_second_interrupt_ends_it_at_once(workers):
    process = workers.alone("--request-timeout", "1m")
    held = Wire(workers.port)
    process.send_signal(signal.SIGINT)
    wait_for(lambda: is_refused(workers.port))
    process.send_signal(signal.SIGINT)
    assert process.wait(20) == 130 and held.ends()
