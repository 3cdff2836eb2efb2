"""What a retiring worker waits for, and what it does not."""

import contextlib
import http.client
import signal
import time
from pathlib import Path

import pytest

from support.basics import SANITIZED, alive, send_signal, wait_for
from support.client import Load, connect, request
from support.programs import (BODY, PIECE, PLAIN_SERVER, begin_restart, dial, end_restart, read_until,
                              start_program)

GET = b"GET / HTTP/1.1\r\nHost: test\r\n\r\n"
LONGER_THAN_QUIET = 2.5  # seconds; a connection that is owed nothing is given up sooner


def accepted(cluster, port):
    connection = dial(port)
    wait_for(lambda: cluster.service("web")["queued"] == 0)
    return connection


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
        time.sleep(LONGER_THAN_QUIET)
        connection.sendall(GET[9:])
        read_until(connection, BODY)
    end_restart(restart)


def test_pause_in_a_stream_is_not_quiet_and_an_undeclared_listener_gets_no_header(cluster):
    connection = connect(start_program(cluster, "node app.js", "{}"))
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
        time.sleep(LONGER_THAN_QUIET)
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


def test_idle_connection_does_not_hold_up_a_restart(cluster):
    with accepted(cluster, start_program(cluster, [PLAIN_SERVER], drain_timeout="10m")) as connection:
        connection.sendall(GET)
        read_until(connection, BODY)
        assert " cut" not in cluster.run("restart", "web").output
        assert connection.recv(1) == b""


def test_upgraded_connection_lasts_until_drain_timeout_and_is_reported(cluster):
    with accepted(cluster, start_program(cluster, "node app.js", drain_timeout="5s")) as connection:
        connection.sendall(GET[:-2] + b"Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
        read_until(connection, b"\r\n\r\n")
        restart = begin_restart(cluster)
        time.sleep(LONGER_THAN_QUIET)
        connection.sendall(PIECE)
        assert read_until(connection, b"\r\n\r\n") == PIECE
        output = end_restart(restart)
        assert connection.recv(1) == b""
    assert "1 connection" in output and " cut" in output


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
        time.sleep(LONGER_THAN_QUIET)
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
