"""The HTTP API, on the control socket and the status port."""

import json
import socket
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from support.basics import SANITIZED, free_port, wait_for
from support.client import connect, get_json, raw, request
from support.status_port import (IDLE, await_backoff, bearer, control_socket, failing, json_lines, post,
                                 serve, shell)

STREAM = {"Accept": "application/x-ndjson"}


def test_durum_has_the_promised_shape_and_no_secret(cluster):
    port = free_port()
    web = {**IDLE, "command": "sleep 600.31415", "env": {"KEY": "hunter2"}, "workers": 2, "listen": port,
           "pass": "activation"}
    status = serve(cluster, {"web": web, "bad": failing()})
    await_backoff(cluster, "bad")
    for target in (status, control_socket(cluster)):
        text = request(target, "/durum").body.decode()
        assert not any(secret in text for secret in ("600.31415", "hunter2", "disk is full"))
        document = json.loads(text)
        assert document["supervisor"]["pid"] == cluster.process.pid
        assert document["supervisor"]["keeper_pid"] in cluster.processes()
        web, bad = document["services"]
        assert (web["name"], web["state"], web["listen"]) == ("web", "running", [f"127.0.0.1:{port}"])
        for slot, worker in enumerate(web["workers"]):
            expected = {"slot": slot, "state": "ready", "generation": 1, "restarts": 0, "last_exit": None}
            assert expected.items() <= worker.items() and worker["rss_bytes"] > 0
        assert bad["workers"][0]["pid"] is None and bad["workers"][0]["last_exit"]["code"] == 7
    full = get_json(control_socket(cluster), "/api/status?service=bad")
    assert full["services"][0]["workers"][0]["last_exit"]["last_lines"] == ["the disk is full"]


def test_an_answer_about_some_services_holds_just_those(cluster):
    cluster.start({"web": IDLE, "db": IDLE, "worker": IDLE})
    path = control_socket(cluster)
    for query, names in [("db", ["db"]), ("db&service=web&service=db", ["web", "db"]),
                         ("w*", ["web", "worker"]), ("worker&service=d?", ["db", "worker"])]:
        assert [each["name"] for each in get_json(path, f"/durum?service={query}")["services"]] == names
        assert [each["service"] for each in get_json(path, f"/api/log-dirs?service={query}")] == ["", *names]
    assert len(get_json(path, "/api/log-dirs?service=removed")) == 4
    for route, status in [("/durum", 404), ("/api/logs", 400)]:
        answer = request(path, f"{route}?service=db&service=wbe")
        assert answer.status == status and b"wbe" in answer.body and b"worker" in answer.body


def test_asking_about_one_service_leaves_the_counters_of_the_others_alone(cluster):
    busy = shell("i=0; while test $i -lt 100000; do i=$((i+1)); done; echo done; exec sleep 600")
    port = serve(cluster, {"busy": busy, "idle": IDLE})
    wait_for(lambda: "done" in cluster.log("busy"))

    def used():
        return float(request(port, "/metrics").body.split(b'cpu_seconds_total{service="busy"} ')[1].split()[0])

    wait_for(lambda: cluster.service("busy")["workers"][0]["cpu_percent"] == 0 and used() > 0)
    before = used()
    get_json(port, "/durum?service=idle")
    assert used() == before


def test_usage_counts_the_whole_process_tree(cluster):
    hog = "import time; held = b'x' * 60_000_000; sum(range(10**8)); time.sleep(600)"
    cluster.start({"tree": shell(f'(setsid /usr/bin/python3 -c "{hog}" &); exec sleep 600'), "idle": IDLE})
    wait_for(lambda: cluster.service("tree")["workers"][0]["cpu_percent"] > 3)
    wait_for(lambda: cluster.service("tree")["workers"][0]["rss_bytes"] > 60e6)
    wait_for(lambda: cluster.service("tree")["workers"][0]["cpu_percent"] == 0, 60)
    assert cluster.service("idle")["workers"][0]["rss_bytes"] < 20e6


def test_commands_answer_whole_or_as_a_stream(cluster):
    cluster.start({"web": IDLE})
    path = control_socket(cluster)
    answer = post(path, "scale", services=["web"], workers=2)
    assert (answer.status, json.loads(answer.body)["status"], len(cluster.pids("web"))) == (200, 0, 2)
    assert post(path, "restart", services=["nope"]).status == 400
    *progress, outcome = json_lines(post(path, "restart", STREAM, all=True).body)
    assert progress and all("progress" in line for line in progress) and outcome["status"] == 0


def test_a_bad_request_is_refused_and_changes_nothing(cluster):
    cluster.start({"web": IDLE})
    path, pids = control_socket(cluster), cluster.pids("web")
    for verb, body, complaint in [
        ("stop", "", "needs either"),
        ("stop", '{"services": []}', "needs either"),
        ("stop", '{"services": "web"}', "list of names"),
        ("stop", '{"all": "false"}', "true or false"),
        ("stop", "[" * 60000, "JSON object"),
        ("reload", '{"dryrun": true}', 'takes no "dryrun"'),
        ("scale", '{"services": ["web"]}', 'needs "workers"'),
        ("scale", '{"services": ["web"], "workers": 4294967296}', "from 0 to 4096"),
        ("signal", '{"services": ["web"], "signal": "NOPE"}', "NOPE"),
    ]:
        answer = request(path, f"/api/{verb}", "POST", body)
        assert answer.status == 400 and complaint in json.loads(answer.body)["error"], (verb, body)
    for data, status in [
        (b"GET /api/shutdown HTTP/1.1\r\n\r\n", 405),
        (b"GET /healthz HTTP/1.0\n\n", 200),
        (b"GET http://localhost/healthz HTTP/1.1\r\n\r\n", 200),
        (b"GET /api/logs?grep=[a|b]+%C4%9F HTTP/1.1\r\n\r\n", 200),
        (b"GET /healthz HTTP/1.1\r\n" + b"Cookie: %b\r\n" % (b"c" * 8000) * 100 + b"\r\n", 200),
        (b"GET /api/logs?grep=50% HTTP/1.1\r\n\r\n", 400),
        (b"\x16\x03\x01", 400),
        (b"GET /nope HTTP/1.1\r\n\r\n", 404),
        (b"GET /%zz HTTP/1.1\r\n\r\n", 400),
        (b"GET /api/logs?lines=-1 HTTP/1.1\r\n\r\n", 400),
        (b"GET /" + b"a" * 20000 + b" HTTP/1.1\r\n\r\n", 400),
        (b"GET /durum HTTP/1.1\r\n" + b"A: b\r\n" * 500 + b"\r\n", 400),
        (b"POST /api/stop HTTP/1.1\r\nContent-Length: 999999999\r\n\r\n", 413),
        (b"POST /api/stop HTTP/1.1\r\nContent-Length: many\r\n\r\n", 400),
        (b"POST /api/shutdown HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n", 411),
        (b"\x00" * 100 + b"\r\n\r\n", 400),
    ]:
        with raw(path, data) as connection:
            assert connection.recv(12, socket.MSG_WAITALL) == b"HTTP/1.1 %d" % status, data[:40]
    assert cluster.pids("web") == pids


def test_a_connection_serves_several_requests(cluster):
    connection = connect(serve(cluster, {"web": IDLE}))
    for method, body in [("GET", b"ok\n"), ("HEAD", b""), ("GET", b"ok\n")]:
        connection.request(method, "/healthz")
        answer = connection.getresponse()
        assert (answer.read(), answer.will_close) == (body, False)
    connection.close()


def test_the_status_server_can_be_a_unix_socket(cluster):
    cluster.start({"web": IDLE}, status={"listen": "unix:status.sock"})
    cluster.process.kill()
    cluster.process.wait()
    cluster.start()
    path = cluster.dir / "status.sock"
    assert (request(path, "/metrics").status, request(path, "/api/logs").status) == (200, 401)
    assert path.stat().st_mode & 0o777 == 0o600
    cluster.run("shutdown")
    assert not path.exists()


def test_a_dropped_client_abandons_nothing(cluster):
    cluster.start({"web": {**IDLE, "workers": 3, "min_uptime": "500ms"}})
    old = set(cluster.pids("web"))
    connection = connect(control_socket(cluster))
    connection.request("POST", "/api/restart", '{"all": true}', STREAM)
    with connection.getresponse() as answer:
        assert b"progress" in answer.readline()
    connection.close()
    wait_for(lambda: len(set(cluster.pids("web")) - old) == 3)


@pytest.mark.parametrize("data", [
    b"", b"GET /durum HTTP/1.1\r\nHo", b"GET /api/events?follow=1 HTTP/1.1\r\n\r\n",
    b"GET / HTTP/1.1\r\n\r\n" * 20], ids=["silent", "half", "follow", "deaf"])
def test_stalled_clients_starve_nobody(cluster, data):
    port = serve(cluster, {"web": IDLE})
    fds = Path(f"/proc/{cluster.process.pid}/fd")
    before = len(list(fds.iterdir()))
    with ExitStack() as stack:
        for target in (port, control_socket(cluster)):
            for _ in range(300):
                stack.enter_context(raw(target, data))
        [pid] = cluster.pids("web")
        cluster.run("restart", "web", timeout=9)  # before the server would give up on any of them
        wait_for(lambda: get_json(port, "/durum")["services"][0]["workers"][0]["pid"] != pid, 5)
    wait_for(lambda: len(list(fds.iterdir())) <= before + 2)


@pytest.mark.skipif(SANITIZED, reason="ThreadSanitizer has a thread of its own")
def test_no_thread_of_the_servers_wakes_while_nobody_asks(cluster):
    port = serve(cluster, {"web": IDLE})
    get_json(port, "/durum")

    def asleep_for_a_while():
        def switches():
            tasks = Path(f"/proc/{cluster.process.pid}/task").iterdir()
            return [(task / "status").read_text().split("\nvoluntary_ctxt_switches:")[1].split()[0]
                    for task in tasks if task.name != str(cluster.process.pid)]
        before = switches()
        time.sleep(1.2)
        return len(before) >= 2 and switches() == before

    wait_for(asleep_for_a_while)


def test_logs_and_events_can_be_searched_and_followed(cluster):
    port = serve(cluster, {"web": shell("echo one $$; echo two; exec sleep 600")})
    wait_for(lambda: "two" in cluster.log("web"))
    connection = connect(port)
    connection.request("GET", "/api/logs?service=w*&grep=%5Eone+&follow=1", headers=bearer(cluster))
    with connection.getresponse() as answer:
        for _ in range(2):
            assert json.loads(answer.readline())["text"] == f"one {cluster.pids('web')[0]}"
            cluster.run("restart", "web")
    connection.close()

    def events():
        return json_lines(request(port, "/api/events?service=web&lines=all").body)

    before = events()
    cluster.run("upgrade")
    assert before and wait_for(events)[:len(before)] == before, "the timeline outlives the process"


@pytest.mark.parametrize("route, files", [
    ("/api/events?", True), ("/api/events?", False), ("/api/logs?events=1&", True)])
def test_events_refuse_a_misspelt_service_but_not_a_removed_one(cluster, route, files):
    kept = {"web": IDLE, "unstarted": {**IDLE, "autostart": False}}
    cluster.start({**kept, "old": IDLE}, logs={"files": files})
    cluster.write(kept, logs={"files": files})
    cluster.run("reload", "--prune")

    def ask(name):
        return request(control_socket(cluster), f"{route}service={name}")

    for name in ("old", "ol*"):
        assert {event["service"] for event in json_lines(ask(name).body)} == {"old"}
    assert (ask("unstarted").status, ask("unstarted").body) == (200, b"")
    for name in ("wbe", "old&service=wbe", "wbe&follow=1"):
        answer = ask(name)
        assert answer.status == 400 and 'no service matches "wbe"' in json.loads(answer.body)["error"]


def test_reload_moves_the_status_port_or_changes_nothing(cluster):
    old = serve(cluster, {"web": IDLE})
    new = free_port()
    cluster.write({"web": IDLE}, status={"listen": new})
    with socket.create_server(("127.0.0.1", new)):
        failed = cluster.run("reload", check=None)
        assert failed.returncode != 0 and "already in use" in failed.stderr
    assert request(old, "/healthz").status == 200
    cluster.run("reload")
    assert request(new, "/healthz").status == 200
    with pytest.raises(ConnectionRefusedError):
        request(old, "/healthz")
    cluster.write({"web": IDLE})
    cluster.run("reload")
    assert "status.listen" in cluster.run("dashboard", check=2).stderr
