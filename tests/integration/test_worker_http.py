"""A lone worker's HTTP."""

import os
import signal
import socket
import subprocess
import threading
import time

import pytest

from support.basics import SANITIZED, WORKER, wait_for
from support.client import get_json, request
from support.workers import Wire, call

GET = "GET /kitaplar HTTP/1.1\r\nHost: test\r\n"
CHUNKED = GET + "Transfer-Encoding: chunked\r\n\r\n"


def test_answers_are_compact_json(workers):
    pid = workers.alone().pid
    books = request(workers.port, "/kitaplar?sayfa=1")
    assert books.body == b'{"kitaplar":[{"isbn":"978-0262033848","ad":"Algoritmalara Giris","raf":"R-12"}]}'
    assert books.headers["Content-Type"] == "application/json; charset=utf-8"
    assert books.headers["Date"].endswith(" GMT")
    assert [get_json(workers.port, "/odunc")["oduncSayaci"] for _ in range(3)] == [1, 2, 3]
    for _ in range(2):
        status = request(workers.port, "/durum").body
        assert status == b'{"pid":%d,"oduncSayaci":3,"isciler":[%d]}' % (pid, pid)
    missing = request(workers.port, "/kitaplar/")
    assert (missing.status, missing.body) == (404, b'{"hata":"yol_yok"}')
    wrong = request(workers.port, "/kitaplar", "DELETE")
    assert (wrong.status, wrong.headers["Allow"]) == (405, "GET, HEAD")


def test_pipelined_requests_of_every_form_are_answered_in_order(workers):
    workers.alone()
    wire = Wire(workers.port).ask("/odunc").ask("/kitaplar", "HEAD").ask("/odunc", body=b"GET / HTTP/1.1")
    wire.send(CHUNKED + "3;a=b\r\nabc\r\n0\r\nConnection: close\r\n\r\n\r\n")
    wire.ask("http://test/odunc", headers={"Connection": "close"}).ask("/odunc")
    assert wire.answer().json["oduncSayaci"] == 1
    assert wire.answer(has_body=False).headers["Content-Length"] == "80"
    assert wire.answer().json["oduncSayaci"] == 2
    assert "kitaplar" in wire.answer().json
    assert wire.answer().json["oduncSayaci"] == 3
    assert wire.ends()


def test_a_request_may_come_a_byte_at_a_time(workers):
    workers.alone()
    wire = Wire(workers.port)
    for character in CHUNKED + "2\r\nab\r\n0\r\n\r\n":
        assert not wire.has_news()
        wire.send(character)
        time.sleep(0.001)
    assert wire.answer().status == 200


def test_a_client_that_reads_late_gets_every_answer(workers):
    workers.alone()
    wire, count = Wire(workers.port), 40_000  # their answers overfill the kernel's buffers
    requests = (GET + "\r\n") * count
    sender = threading.Thread(target=lambda: wire.send(requests).socket.shutdown(socket.SHUT_WR))
    sender.start()
    sender.join(1)
    assert call(workers.port, "/durum").status == 200
    assert wire.stream.read().count(b'"R-12"}]}') == count
    sender.join()


@pytest.mark.parametrize("size", [100, 16384, 16385, 40_000])
def test_a_request_and_the_end_of_input_may_arrive_together(workers, size):
    process = workers.alone("--request-timeout", "1h", "--idle-timeout", "1h")
    wire = Wire(workers.port)
    assert wire.ask("/durum").answer().status == 200
    process.send_signal(signal.SIGSTOP)
    head = GET + "Content-Length: %05d\r\n\r\n"
    body = "x" * (size - len(head % 0))
    wire.send(head % len(body) + body).socket.shutdown(socket.SHUT_WR)
    process.send_signal(signal.SIGCONT)
    assert wire.answer().status == 200 and wire.ends()


def test_http_1_0_keeps_a_connection_only_on_request(workers):
    workers.alone()
    wire = Wire(workers.port).send("GET /durum HTTP/1.0\r\nConnection: keep-alive\r\n\r\n")
    assert wire.answer().headers["Connection"] == "keep-alive"
    assert wire.send("GET /durum HTTP/1.0\r\n\r\n").answer().status == 200
    assert wire.ends()


def test_continue_is_sent_before_the_body(workers):
    workers.alone()
    wire = Wire(workers.port).send(GET + "Expect: 100-continue\r\nContent-Length: 2\r\n\r\n")
    assert wire.answer(has_body=False).status == 100
    assert wire.send("{}").answer().status == 200


@pytest.mark.parametrize("status, text", [
    (400, "\x16\x03\x01 hello\r\n\r\n"),
    (400, "GET / HTTP/1.1\nHost: test\n\n"),
    (400, GET + "Transfer-Encoding: gzip\r\n\r\n" + GET + "\r\n"),
    (413, GET + "Content-Length: 300000\r\n\r\n" + "x" * 300_000),
    (431, GET + "A: b\r\n" * 20_000),
], ids=["garbage", "bare-lf", "coding", "body", "head"])
def test_a_refusal_reaches_the_client_and_ends_the_connection(workers, status, text):
    workers.alone()
    wire = Wire(workers.port).send(GET + "\r\n" + text)
    assert wire.answer().status == 200
    refusal = wire.answer()
    assert (refusal.status, refusal.headers["Connection"]) == (status, "close")
    assert wire.ends()


def test_slow_and_silent_clients_time_out(workers):
    workers.alone("--request-timeout", "300ms", "--idle-timeout", "500ms")
    silent, idle, slow = Wire(workers.port), Wire(workers.port).ask("/durum"), Wire(workers.port).send(GET)
    wait_for(lambda: slow.has_news() or not slow.send("A: b\r\n"))
    assert slow.answer().status == 408
    assert silent.ends()
    assert idle.answer().status == 200 and idle.ends()


def test_a_client_that_never_reads_is_dropped(workers):
    workers.alone("--request-timeout", "300ms")
    with pytest.raises(ConnectionError):
        Wire(workers.port).send((GET + "\r\n") * 1_000_000)


@pytest.mark.skipif(SANITIZED, reason="UBSan needs descriptors of its own")
def test_accepting_pauses_while_descriptors_run_out(workers):
    pid = workers.alone(script="ulimit -n 32").pid
    wires = [Wire(workers.port).ask("/durum") for _ in range(60)]
    wait_for(lambda: "Too many open files" in workers.stderr())

    def sleeps():
        with open(f"/proc/{pid}/status") as status:
            return int(status.read().split("\nvoluntary_ctxt_switches:")[1].split()[0])

    before = sleeps()
    wait_for(lambda: sleeps() > before + 3, what="a worker that does not spin")
    for wire in wires:
        assert wire.answer().status == 200
        wire.close()
    assert workers.stderr().count("Too many open files") == 1
    wait_for(lambda: len(os.listdir(f"/proc/{pid}/fd")) < 16, what="every connection to be closed")


def test_it_listens_again_on_a_unix_path_after_a_crash(workers):
    path = workers.dir / "socket"
    for _ in range(2):
        process = workers.alone("--listen", f"unix:{path}")
        assert workers.spawn("--listen", f"unix:{path}").wait(20) == 1
        assert get_json(path, "/durum")["pid"] == process.pid
        process.kill()
        process.wait()


def test_a_busy_port_is_a_clear_error(workers):
    workers.alone()
    assert workers.spawn("--listen", workers.port).wait(20) == 1
    assert f"cannot listen on 127.0.0.1:{workers.port}: Address already in use" in workers.stderr()


@pytest.mark.parametrize("arguments, message", [
    (["--pool-threads", "0"], '--pool-threads: "0" is not a whole number from 1 to 256'),
    (["--idle-timeout=5"], '--idle-timeout: "5" is not a time'),
    (["--listen"], "--listen needs a value"),
    (["--lisen", "80"], 'unknown option "--lisen"'),
    (["--store", "mysql://me:secret@db"], "the store must be sqlite:PATH or redis://"),
    (["--store", "redis://:secret/x@db"], "the store's URL is not"),
    (["--store", "redis://:secret@db/one"], "the store's URL is not"),
    (["--stoer=redis://:secret@db"], 'unknown option "--stoer"'),
    (["--trusted-proxy", "10.0.0.0/33"], "is not an IP address"),
    (["8080"], 'unknown option "8080"'),
])
def test_bad_usage_names_the_cause(arguments, message):
    done = subprocess.run([WORKER, *arguments], capture_output=True, text=True, timeout=20)
    assert done.returncode == 2 and message in done.stderr and "secret" not in done.stderr
