"""The monitor's process: its rights, and its life beside the supervisor's."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support.basics import alive, free_port, send_signal, wait_for
from support.client import Load, connect, get_json, raw, request
from support.monitor import monitors, the_monitor
from support.services import all_ready, events, kill, needs_root, status_of
from support.status_port import IDLE, bearer, certificate, control_socket, link, post, serve, shell


def test_it_runs_only_when_needed_and_is_no_service(cluster):
    cluster.start({"web": IDLE})
    assert monitors(cluster) == [] and not (cluster.dir / "state/monitor").exists()
    cluster.write({"web": IDLE}, status={"listen": (port := free_port())})
    cluster.run("reload")
    pid = the_monitor(cluster)
    cluster.run("restart", "--all")
    cluster.run("reload")
    assert monitors(cluster) == [pid]
    assert not any(b"monitor" in request(port, path).body for path in ("/durum", "/metrics", "/api/events"))
    assert "Poco" not in Path(f"/proc/{cluster.process.pid}/maps").read_text()
    cluster.write({"web": IDLE})
    cluster.run("reload")
    wait_for(lambda: not alive(pid))


@needs_root
def test_it_has_no_privileges_even_below_a_closed_directory(cluster):
    cluster.dir.chmod(0o700)
    port = serve(cluster, {"web": IDLE})
    assert wait_for(lambda: get_json(port, "/api/history?service=web")["points"])
    assert get_json(port, "/api/history?service=web")["fault"] is None
    status = status_of(the_monitor(cluster))
    assert "0" not in (status["Uid"] + " " + status["Gid"] + " " + status["Groups"]).split()
    assert (int(status["CapPrm"], 16), status["NoNewPrivs"]) == (0, "1")
    private = control_socket(cluster).replace("control.sock", "@link.sock")
    assert request(private, "/durum").status == 403
    key = {"X-Monitor-Key": Path(private).with_name("@monitor.key").read_text().strip()}
    assert (request(private, "/durum", headers=key).status, post(private, "stop", key, all=True).status) == (200, 401)


@pytest.mark.parametrize("keeper_too", [False, True])
def test_it_outlives_the_supervisor_until_the_next(cluster, keeper_too):
    port = serve(cluster, {"web": {**IDLE, "workers": 2}, "other": IDLE})
    token, pids, first = bearer(cluster), cluster.pids("web"), the_monitor(cluster)
    keeper = cluster.status()["supervisor"]["keeper_pid"]
    wait_for(lambda: any(point["ready_workers"] == 2 for point in get_json(port, "/api/history?service=web")["points"]))
    kill(cluster.process.pid)
    if keeper_too:
        kill(keeper)

    for path in ("/healthz", "/readyz", "/metrics"):
        answer = request(port, path)
        assert answer.status == 503 and b"supervisor is gone" in answer.body
    known = get_json(port, "/durum?service=web")
    assert known["supervisor"]["state"] == "lost" and known["supervisor"]["last_seen"]
    assert [[worker["pid"] for worker in each["workers"]] for each in known["services"]] == [pids]
    assert (request(port, "/").status, request(port, "/api/status").status) == (200, 401)
    assert post(port, "restart", token, all=True).status == 503
    assert get_json(port, "/api/history/events?limit=1")["events"][0]["kind"] == "supervisor_lost"

    cluster.start()
    assert request(port, "/healthz").status == 200
    assert get_json(port, "/durum")["supervisor"]["last_seen"] is None
    the_monitor(cluster, other_than=first)


@pytest.mark.parametrize("options", [[], ["--kill"]])
def test_shutdown_ends_it_without_a_supervisor(cluster, options):
    port = serve(cluster, {"web": IDLE})
    assert request(port, "/healthz").status == 200
    kill(cluster.process.pid)
    cluster.run("shutdown", *options)
    assert monitors(cluster) == []


def test_a_stopped_or_dead_monitor_delays_no_restart_and_is_replaced(cluster):
    port = serve(cluster, {"web": IDLE})
    assert request(port, "/healthz").status == 200
    first = the_monitor(cluster)
    send_signal(first, signal.SIGSTOP)
    kill(old := cluster.pids("web")[0])
    all_ready(cluster, "web", 1, without=[old])
    cluster.run("restart", "web")
    with raw(port, b"GET /healthz HTTP/1.1\r\n\r\n") as waiting:
        kill(first)
        assert waiting.recv(12) == b"HTTP/1.1 200"
    wait_for(lambda: "SIGKILL" in str(events(cluster, "monitor")))
    assert get_json(port, "/api/history/events?kind=crash")["events"], "it has caught up"


def test_replacing_it_loses_no_request_and_answers_the_command_that_did_so(cluster):
    port = serve(cluster, {"web": IDLE})
    token, first = bearer(cluster), the_monitor(cluster)
    with Load(port, "/durum", clients=2) as load:
        wait_for(lambda: load.answered > 5)
        cluster.write({"web": IDLE}, status={"listen": port}, notify=[{"url": f"http://127.0.0.1:{free_port()}"}])
        assert post(port, "reload", token).status == 200
        the_monitor(cluster, other_than=first)
    assert load.lost == []
    assert post(port, "upgrade", token).status == 200
    wait_for(lambda: json.loads(request(port, "/durum").body).get("supervisor", {}).get("upgrades") == 1)
    assert post(port, "shutdown", token).status == 200
    assert cluster.process.wait(30) == 0 and monitors(cluster) == []


def test_revoking_the_token_closes_its_streams(cluster):
    port = serve(cluster, {"web": shell("echo one; exec sleep 600")})
    connection = connect(port)
    connection.request("GET", "/api/logs?follow=1", headers=bearer(cluster))
    with connection.getresponse() as answer:
        assert b"one" in answer.readline()
        (cluster.dir / "state/.token").unlink()
        cluster.run("reload")
        assert answer.fp.read().strip() == b""
    connection.close()


def test_a_bad_request_is_refused(cluster):
    port = serve(cluster, {"web": IDLE})
    for data, status in [
        (b"GET /healthz HTTP/1.0\n\n", 200),
        (b"GET http://localhost/healthz HTTP/1.1\r\n\r\n", 200),
        (b"GET /durum?service=w[e]b&service=%0D%0A%26 HTTP/1.1\r\n\r\n", 404),
        (b"GET /healthz HTTP/1.1\r\n" + b"Cookie: %b\r\n" % (b"c" * 8000) * 99 + b"\r\n", 200),
        (b"POST /durum HTTP/1.1\r\n\r\n", 405),
        (b"GET /api/feed HTTP/1.1\r\n\r\n", 404),
        (b"GET /%zz HTTP/1.1\r\n\r\n", 400),
        (b"GET /" + b"a" * 20000 + b" HTTP/1.1\r\n\r\n", 400),
        (b"GET /durum HTTP/1.1\r\n" + b"A: b\r\n" * 500 + b"\r\n", 400),
        (b"POST /api/test-alert HTTP/1.1\r\n\r\n", 401),
        (b"POST /api/stop HTTP/1.1\r\nContent-Length: 999999999\r\n\r\n", 413),
        (b"POST /api/stop HTTP/1.1\r\nContent-Length: many\r\n\r\n", 400),
        (b"POST /api/stop HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n", 411),
        (b"\x00" * 100 + b"\r\n\r\n", 400),
    ]:
        with raw(port, data) as connection, connection.makefile("rb") as answer:
            assert answer.read(12) == b"HTTP/1.1 %d" % status, data[:40]


CLIENT = """
import http.client, json, ssl, sys, urllib.parse
link = urllib.parse.urlsplit(sys.argv[1])
context = ssl.create_default_context(cafile=sys.argv[2])
connection = http.client.HTTPSConnection(link.netloc, context=context, timeout=20)
def ask(path, token, body=None):
    connection.request("POST" if body else "GET", path, body, {"Authorization": "Bearer " + token})
    with connection.getresponse() as answer:
        return answer.read() and answer.status
print(json.dumps([[ask("/healthz", token), ask("/durum", token), ask("/api/history?service=web", token),
                   ask("/api/restart", token, '{"all": true}')] for token in ("wrong", link.fragment[6:])]))
"""


@needs_root
def test_sign_in_over_tls_beyond_loopback(cluster):
    if subprocess.run(["unshare", "--net", "true"]).returncode:
        pytest.skip("cannot make a network namespace")
    address = "192.0.2.7"  # it exists only in the namespace, which has no way out
    tls = certificate(cluster.dir, address=address)
    cluster.write({"web": IDLE}, status={"listen": f"{address}:8432", "tls": tls})
    set_up = f'ip link set lo up && ip addr add {address} dev lo && exec "$@"'
    cluster.launch("unshare", "--net", "sh", "-c", set_up, "-")
    wait_for(lambda: "every service is ready" in cluster.console())
    asked = subprocess.run(["nsenter", "--net", "--target", str(cluster.process.pid), sys.executable, "-c", CLIENT,
                            link(cluster), tls["cert"]], stdout=subprocess.PIPE, check=True, timeout=100)
    assert json.loads(asked.stdout) == [[200, 401, 401, 401], [200] * 4]
