"""The counts of answers and their latency, in the status of real programs."""

import contextlib
import signal

import pytest
from support.basics import WORKER, free_port, send_signal, wait_for
from support.client import connect, get_json, request
from support.programs import GET, QUICK, begin_restart, dial, end_restart, python, read_until, start_program
from support.proxy import go_program

BOUNDS_MS = [(64 + 16 * (index % 4) << index // 4) / 1000 for index in range(81)]
NODE, PYTHON = ["node", "app.js"], ["python3", "app.py"]
BARE, HTTP = "127.0.0.1:{}", "http://127.0.0.1:{}"
PROXIED = {"pass": "proxy"}


def counts(cluster):
    answers = cluster.service("web")["answers"]
    return answers and (answers["total"], answers["errors"], sum(answers["latency"]))


def expect(cluster, total, errors):
    """Every answer is also in the histogram."""
    with contextlib.suppress(AssertionError):  # the assertion below says more
        wait_for(lambda: (counts(cluster) or (0, 0, 0))[2] >= total)
    assert counts(cluster) == (total, errors, total)


def send(port, paths):
    """Gives the statuses. It keeps its connection for as long as it may."""
    statuses = []
    with contextlib.closing(connect(port)) as connection:
        for path in paths:
            connection.request("GET", path)
            response = connection.getresponse()
            response.read()
            statuses.append(response.status)
    return statuses


def start(cluster, program, listen=HTTP, **keys):
    command = {"node": NODE, "python": PYTHON, "forking": [*PYTHON, "fork"]}.get(program) or [go_program("server")]
    return start_program(cluster, command, listen, **keys, **(PROXIED if program == "go" else {}))


@pytest.mark.parametrize("program, listen", [("node", BARE), ("python", HTTP), ("forking", HTTP), ("go", HTTP),
                                             ("go", BARE)])
def test_answers_are_counted_without_probes_and_outlive_their_workers(cluster, program, listen):
    probe = {"http": "/", "headers": {"User-Agent": "other"}, "interval": "50ms", "timeout": "10s"}
    port = start(cluster, program, listen, workers=2, ready=probe, health=probe)
    assert counts(cluster) == (None if listen == BARE else (0, 0, 0))
    assert send(port, ["/"] * 7 + ["/fail"] * 3) == [200] * 7 + [500] * 3
    expect(cluster, 10, 3)

    cluster.run("restart", "web")
    assert request(port, "/fail").status == 500
    expect(cluster, 11, 4)
    killed = cluster.pids("web")
    for pid in killed:
        send_signal(pid, signal.SIGKILL)
    wait_for(lambda: len(set(cluster.pids("web")) - set(killed)) == 2)
    assert request(port).status == 200
    expect(cluster, 12, 4)


@pytest.mark.parametrize("program, path", [("node", "/slow/150"), ("go", "/?wait=150ms")])
def test_latency_is_the_time_until_the_answer_begins(cluster, program, path):
    port = start(cluster, program)
    send(port, ["/"] * 20 + [path] * 3)
    expect(cluster, 23, 0)
    buckets = cluster.service("web")["answers"]["latency"]
    assert len(buckets) == len(BOUNDS_MS) + 1
    times = [bound for bound, count in zip(BOUNDS_MS, buckets) for _ in range(count)]
    assert times[10] < 100 and 149 < times[20] < 3000


def test_a_busy_proxied_service_has_exact_counts_though_few_requests_are_timed(cluster):
    port = start(cluster, "go", workers=2)
    send(port, (["/"] * 9 + ["/fail"]) * 200)
    expect(cluster, 2000, 200)
    cluster.run("restart", "@proxy")
    send(port, ["/", "/fail"])
    expect(cluster, 2002, 201)


def test_the_proxys_own_answers_are_not_counted(cluster):
    port = start(cluster, "go")
    send(port, ["/"])
    cluster.run("stop", "web")
    wait_for(lambda: request(port).status == 503)
    cluster.run("start", "web")
    send(port, ["/"])
    expect(cluster, 2, 0)


def test_only_final_answers_count_even_when_pipelined(cluster):
    port = start(cluster, "node")
    with dial(port) as connection:
        connection.sendall(b"POST /pid HTTP/1.1\r\nHost: test\r\nExpect: 100-continue\r\nContent-Length: 1\r\n\r\nx"
                           + GET * 2 + GET.replace(b"/ ", b"/fail "))
        assert b" 100 Continue" in read_until(connection, b"failed")
    expect(cluster, 4, 1)


def test_a_service_that_does_not_speak_http_has_no_counts(cluster):
    port = start_program(cluster, python("""
server = socket.create_server(('', port))
while True:
    with server.accept()[0] as client:
        client.sendall(client.recv(99))"""), BARE)
    with dial(port) as connection:
        connection.sendall(b"PING\n")
        read_until(connection, b"PING\n")
    assert counts(cluster) is None


def test_counters_that_could_shrink_under_the_supervisor_are_refused(cluster):
    start_program(cluster, python("""
counters = os.memfd_create('counters')
os.write(counters, b'1' * 680)
supervisor = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
supervisor.connect(os.environ['NOTIFY_SOCKET'].replace('@', '\\0', 1))
socket.send_fds(supervisor, [b'KUME_COUNTERS'], [counters])
supervisor.send(b'READY=1')
time.sleep(600)"""), ready="notify", **{"pass": "activation"})
    assert cluster.service("web")["state"] == "running" and counts(cluster) is None


@pytest.mark.parametrize("passing", ["activation", "auto", "proxy"])
def test_the_model_worker_is_counted_once_and_across_an_upgrade(cluster, passing):
    port, status_port = free_port(), free_port()
    command = [str(WORKER), *(["--listen", "127.0.0.1:${PORT}"] if passing == "proxy" else [])]
    cluster.start({"web": {"command": command, "listen": HTTP.format(port), "pass": passing, "ready": "notify", **QUICK,
                           "health": {"http": "/", "interval": "50ms", "timeout": "10s", "failures": 1000}}},
                  status={"listen": f"127.0.0.1:{status_port}"})
    assert send(port, ["/none"] * 4) == [404] * 4
    # The worker answers with 501, unless the proxy has refused the request first.
    request(port, headers={"Transfer-Encoding": "gzip, chunked"}, body=b"0\r\n\r\n")
    errors = int(passing != "proxy")
    expect(cluster, 4 + errors, errors)
    cluster.run("upgrade")
    wait_for(lambda: cluster.run("status", check=None).returncode == 0)
    send(port, ["/none"])
    expect(cluster, 5 + errors, errors)
    assert get_json(status_port, "/durum")["services"][-1]["answers"]["total"] == 5 + errors


@pytest.mark.parametrize("program", ["node", "go"])
def test_a_keep_alive_client_gets_at_most_one_more_answer_from_a_draining_worker(cluster, program):
    port = start(cluster, program, drain_timeout="60s")
    old, = cluster.pids("web")
    path = "/pid" if program == "node" else "/"
    with dial(port) as holder, contextlib.closing(connect(port)) as connection:
        def answerer():
            connection.request("GET", path)
            return int(connection.getresponse().read().split()[-1])

        # A request that does not end keeps the old worker draining.
        holder.sendall(GET.replace(b"/ ", b"/slow/60000 " if program == "node" else b"/?wait=60s "))
        assert answerer() == old
        restart = begin_restart(cluster)
        assert [answerer() for _ in range(20)].count(old) <= 1
    end_restart(restart)
