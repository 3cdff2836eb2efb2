"""What a retiring worker waits for, and what it does not."""

import contextlib
import http.client
import signal
import time
from pathlib import Path

import pytest

from support.basics import SANITIZED, alive, free_port, send_signal, wait_for
from support.client import Load, connect, request
from support.programs import (BODY, GET, PIECE, PLAIN_SERVER, UNSEEN_SERVER, accepted, assert_lossless_restarts,
                              begin_restart, dial, end_restart, python, read_until, start_program)

PAUSE = 2.5  # seconds


def cpu_seconds(pid):
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[11:13])) / 100


@pytest.mark.parametrize("command", ["node app.js", [PLAIN_SERVER]], ids=["node", "c"])
def test_first_request_that_comes_late_is_answered_with_connection_close(cluster, command):
    with accepted(cluster, start_program(cluster, command)) as connection:
        restart = begin_restart(cluster)
        time.sleep(1.5)
        connection.sendall(GET)
        head = read_until(connection, BODY)[:-len(BODY)].lower()
    assert head.count(b"connection: close\r\n") == 1 and b"keep-alive" not in head
    assert " cut" not in end_restart(restart)


def test_request_that_arrives_in_parts_is_waited_for(cluster):
    with accepted(cluster, start_program(cluster, "node app.js")) as connection:
        connection.sendall(GET[:9])
        restart = begin_restart(cluster)
        time.sleep(PAUSE)
        connection.sendall(GET[9:])
        read_until(connection, BODY)
    end_restart(restart)


def test_pause_in_a_stream_is_waited_for_and_a_tcp_listener_gets_no_header(cluster):
    port = free_port()
    start_program(cluster, "node app.js", {"address": port, "protocol": "tcp"}, overlap=True)
    connection = connect(port)
    connection.request("GET", "/stream/3000")
    response = connection.getresponse()
    restart = begin_restart(cluster)
    assert response.read() == BODY
    connection.request("GET", "/")
    response = connection.getresponse()
    assert response.read() == BODY and response.headers["Connection"] == "keep-alive"
    connection.close()
    assert " cut" not in end_restart(restart)


def test_large_answer_to_a_slow_reader_is_whole(cluster):
    with accepted(cluster, start_program(cluster, "node app.js")) as connection:
        restart = begin_restart(cluster)
        connection.sendall(GET.replace(b"/", b"/large", 1))
        time.sleep(PAUSE)
        response = http.client.HTTPResponse(connection)
        response.begin()
        whole = response.read() == PIECE * 500000
        assert whole and response.will_close
    end_restart(restart)


def test_only_the_last_of_pipelined_answers_closes(cluster):
    with accepted(cluster, start_program(cluster, "python3 app.py")) as connection:
        restart = begin_restart(cluster)
        connection.sendall(GET * 3)
        received = b""
        while received.count(BODY) < 3:
            received += read_until(connection, BODY)
    assert [b"Connection: close" in head for head in received.split(BODY)] == [False, False, True, False]
    end_restart(restart)


def test_other_protocol_is_waited_for_while_it_owes_an_answer(cluster):
    with accepted(cluster, start_program(cluster, [PLAIN_SERVER, "lines"], "{}")) as connection:
        connection.sendall(b"3500\n")
        restart = begin_restart(cluster)
        assert connection.recv(99) == b"done\n"
    assert " cut" not in end_restart(restart)


def test_idle_connection_lasts_as_long_as_the_program_keeps_it(cluster):
    connection = connect(start_program(cluster, "node app.js"))
    connection.request("POST", "/", "first")
    connection.getresponse().read()
    restart = begin_restart(cluster)
    time.sleep(3)
    connection.request("POST", "/", "second")
    response = connection.getresponse()
    assert response.read() == BODY and response.will_close
    assert end_restart(restart) == "restarted web\n"


def test_pipelined_request_does_not_cut_a_slow_download(cluster):
    with accepted(cluster, start_program(cluster, python("""
own = socket.create_server(("", port))
while True:
    with own.accept()[0] as client:
        while client.recv(27):
            client.sendall(b"HTTP/1.1 200 OK\\r\\nContent-Length: 1000000\\r\\n\\r\\n")
            client.sendall(bytes(999997) + b"end")"""))) as client:
        client.sendall(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n" * 2)
        restart = begin_restart(cluster)
        time.sleep(PAUSE)
        received = b""
        while received.count(b"end") < 2:
            received += read_until(client, b"end")
    assert received.count(0) == 2 * 999997
    assert end_restart(restart) == "restarted web\n"


@pytest.mark.parametrize("workers", [1, 2])
def test_http_is_recognised_on_a_listener_that_does_not_declare_it(cluster, workers):
    assert_lossless_restarts(cluster, start_program(cluster, "node app.js", "{}", workers=workers), restarts=3)


def test_proxy_protocol_header_is_no_obstacle(cluster):
    header = b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0c" + bytes(12)
    with accepted(cluster, start_program(cluster, [PLAIN_SERVER])) as connection:
        restart = begin_restart(cluster)
        connection.sendall(header + GET)
        assert b"Connection: close" in read_until(connection, BODY)
    assert end_restart(restart) == "restarted web\n"


def test_lone_worker_of_another_protocol_stops_before_its_replacement_starts(cluster):
    port = start_program(cluster, python("""
import fcntl
lock = open("data", "w")
fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
own = socket.create_server(("", port))
while True:
    with own.accept()[0] as client:
        client.sendall(b"%d\\n" % os.getpid())
        client.sendall(client.recv(9))"""), "{}")
    [old] = cluster.pids("web")
    with accepted(cluster, port) as first:
        assert read_until(first, b"\n") == b"%d\n" % old
        restart = begin_restart(cluster)
        queued = dial(port)
        queued.sendall(b"b")
        first.sendall(b"a")
        assert first.recv(9) == b"a"
    with queued:
        answer = read_until(queued, b"b")
    end_restart(restart)
    assert answer == b"%d\nb" % cluster.pids("web")[0]


def test_lone_web_server_takes_new_clients_while_an_idle_one_holds_it_up(cluster):
    port = start_program(cluster, [PLAIN_SERVER], "{}")
    with accepted(cluster, port) as idle:
        idle.sendall(GET)
        read_until(idle, BODY)
        restart = begin_restart(cluster)
        assert request(port, timeout=10).body == BODY
        assert restart.poll() is None
    assert end_restart(restart) == "restarted web\n"


@pytest.mark.parametrize("sent", [b"", GET[:-2] + b"Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"],
                         ids=["unused", "websocket"])
def test_lone_web_server_takes_new_clients_until_drain_timeout(cluster, sent):
    port = start_program(cluster, "node app.js", "{}", drain_timeout="4s")
    [old] = cluster.pids("web")
    with accepted(cluster, port) as lasting, Load(port, clients=2) as load:
        lasting.sendall(sent)
        restart = begin_restart(cluster)
        time.sleep(2)
        assert int(request(port, "/pid").body) == old
        assert request(port, "/slow/3000").body == BODY  # it outlasts drain_timeout, but came later
        assert "1 connection was" in end_restart(restart)
    assert load.lost == []


def test_clients_that_a_lone_worker_kept_waiting_are_reported(cluster):
    port = start_program(cluster, [PLAIN_SERVER, "lines"], "{}", drain_timeout="6s")
    with accepted(cluster, port) as idle:
        idle.sendall(b"0\n")
        assert idle.recv(9) == b"done\n"
        restart = begin_restart(cluster)
        with dial(port):
            assert "kept new clients waiting" in end_restart(restart)


def test_work_that_follows_the_answer_is_given_time(cluster):
    port = start_program(cluster, ["node", "-e", """
require("http").createServer((request, response) => {
  response.end();
  setTimeout(() => require("fs").appendFileSync("jobs", "."), 200);
}).listen(process.env.PORT)"""], drain_grace="1s")
    with Load(port, clients=2) as load:
        cluster.run("restart", "web")
    cluster.run("stop", "web")
    assert load.lost == [] and (cluster.dir / "jobs").stat().st_size == load.answered > 0


def test_connection_that_was_handed_to_a_spawned_child_is_waited_for(cluster):
    port = start_program(cluster, [UNSEEN_SERVER, "spawn"], env={"HANDLER": 'read line; echo "$line"'})
    with accepted(cluster, port) as connection:
        restart = begin_restart(cluster)
        time.sleep(1)
        connection.sendall(b"still here\n")
        assert read_until(connection, b"\n") == b"still here\n"
    assert end_restart(restart) == "restarted web\n"


def test_program_that_accepts_without_libc_loses_nothing(cluster):
    assert_lossless_restarts(cluster, start_program(cluster, [UNSEEN_SERVER, "accept"]), body=None, restarts=5)


def test_connection_that_was_accepted_without_libc_is_waited_for(cluster):
    with accepted(cluster, start_program(cluster, [UNSEEN_SERVER, "accept"])) as connection:
        restart = begin_restart(cluster)
        time.sleep(1)
        connection.sendall(GET)
        assert connection.recv(99).startswith(b"HTTP/1.1 200")
    assert end_restart(restart) == "restarted web\n"


def test_wake_up_that_only_the_retired_worker_got_is_passed_on(cluster):
    port = start_program(cluster, "python3 strict.py epoll exclusive")
    with accepted(cluster, port):
        restart = begin_restart(cluster)
        assert request(port).body == BODY
    end_restart(restart)


def test_connection_of_a_process_that_died_is_not_waited_for(cluster):
    port = start_program(cluster, "node app.js", env={"CLUSTER": "1"}, drain_timeout="10m")
    connection = connect(port)
    connection.request("GET", "/pid")
    child = int(connection.getresponse().read())
    connection.request("GET", "/stream/600000")
    connection.getresponse()
    assert child in cluster.processes()
    send_signal(child, signal.SIGKILL)
    assert " cut" not in cluster.run("restart", "web").output


@pytest.mark.parametrize("command", ["node app.js", "python3 app.py", [PLAIN_SERVER],
                                     "python3 strict.py poll", "python3 strict.py epoll"],
                         ids=["node", "python", "c", "poll", "epoll"])
def test_retired_worker_neither_spins_nor_dies_when_the_listener_is_shut_down(cluster, command):
    port = start_program(cluster, command)
    [worker] = cluster.pids("web")
    with accepted(cluster, port) as connection:
        connection.sendall(GET[:9])
        send_signal(cluster.process.pid, signal.SIGTERM)
        wait_for(lambda: cluster.pids("web", "draining"))
        before = cpu_seconds(worker)
        time.sleep(1)
        assert cpu_seconds(worker) - before < 0.15
        with pytest.raises(ConnectionRefusedError):
            dial(port)
        connection.sendall(GET[9:])
        read_until(connection, BODY)
    wait_for(lambda: not alive(worker))


def test_workers_that_drain_together_share_the_cost_and_lose_nothing(cluster):
    port = start_program(cluster, [PLAIN_SERVER], workers=100)
    with contextlib.ExitStack() as stack:
        connections = [stack.enter_context(dial(port)) for _ in range(800)]
        for connection in connections:
            connection.sendall(GET[:9])
        wait_for(lambda: cluster.service("web")["queued"] == 0)
        before = cpu_seconds(cluster.process.pid)
        send_signal(cluster.process.pid, signal.SIGTERM)
        wait_for(lambda: cluster.pids("web", "draining"))
        time.sleep(2)
        assert cpu_seconds(cluster.process.pid) - before < 0.4 or SANITIZED
        for connection in connections:
            connection.sendall(GET[9:])
            read_until(connection, BODY)
    assert cluster.process.wait(20) == 0


def test_draining_survives_the_supervisors_death(cluster):
    port = start_program(cluster, "node app.js", env={"CLUSTER": "1"})
    with accepted(cluster, port) as connection:
        connection.sendall(GET[:9])
        cluster.process.kill()
        cluster.process.wait()
        assert {request(port).body for _ in range(4)} == {BODY}
        cluster.start()
        restart = begin_restart(cluster)
        time.sleep(PAUSE)
        connection.sendall(GET[9:])
        read_until(connection, BODY)
    end_restart(restart)


def test_entries_of_connections_closed_by_children_are_reused(cluster):
    port = start_program(cluster, "node app.js", env={"CLUSTER": "1"})
    [worker] = cluster.pids("web")
    with Load(port, pause=0) as load:
        wait_for(lambda: load.answered > 8000, 300)
    after_name = Path(f"/proc/{worker}/smaps").read_text().partition("kume-lease")[2].split()
    kilobytes = int(after_name[after_name.index("Rss:") + 1])
    assert load.lost == [] and kilobytes < 900
