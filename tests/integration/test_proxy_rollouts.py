"""Clients that never retry lose nothing when workers, the proxy or the supervisor are replaced."""

import collections
import shutil
import signal
import socket
import threading
import time
from pathlib import Path

from support.basics import alive, free_port, send_signal, wait_for
from support.client import connect, request
from support.programs import QUICK, begin_restart, dial, end_restart, read_until, start_program
from support.proxy import (PROXY, ask, certificate, clients, connect_tls, every_client, go_program, go_service,
                           http_at, https_at, nothing_lost, start_go)

ROLLOUTS = 50


def roll(cluster, times=ROLLOUTS):
    for _ in range(times):
        before = set(cluster.pids("web"))
        assert " cut" not in cluster.run("restart", "web").output
        assert before and before.isdisjoint(cluster.pids("web"))


def kill(pids):
    for pid in pids:
        send_signal(pid, signal.SIGKILL)
    wait_for(lambda: not any(map(alive, pids)))


def open_socket(port):
    connection = dial(port)
    connection.sendall(b"GET /socket HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
                       b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n")
    assert b" 101 " in read_until(connection, b"\r\n\r\n")
    return connection


def assert_echoes(connection):
    connection.sendall(b"ping")
    read_until(connection, b"ping")


def test_a_static_go_server(cluster):
    with nothing_lost(every_client(*start_go(cluster, workers=2), "/?wait=5ms")):
        roll(cluster)


def test_a_grpc_server(cluster):
    plain, secure = free_port(), free_port()
    cluster.start({"web": go_service([plain, https_at(secure, certificate(cluster))], workers=2,
                                     command=[go_program("grpc")])})
    with nothing_lost([f"http://127.0.0.1:{plain}", f"https://127.0.0.1:{secure}"], "grpc"):
        roll(cluster)
        cluster.run("restart", PROXY)


def test_prometheus_pushgateway(cluster):
    ports = start_go(cluster, command="prometheus-pushgateway --persistence.file= --web.listen-address=:${PORT}")
    with nothing_lost([each for each in every_client(*ports, "/-/ready") if not each.startswith(("post", "idle"))]):
        roll(cluster)


def test_with_default_settings_a_rollout_under_tls_takes_seconds(cluster):
    ports = start_go(cluster, workers=2, min_uptime="1s", drain_grace="1s")
    with nothing_lost(every_client(*ports)):
        began = time.monotonic()
        roll(cluster, 1)
        assert time.monotonic() - began < 5


def test_without_overlap_requests_wait_for_the_replacement(cluster):
    with nothing_lost(every_client(*start_go(cluster, overlap=False, env={"DELAY": "200ms"}))):
        roll(cluster, 3)


def test_a_release_that_fails_gets_no_request(cluster):
    app = cluster.script("app", f"#!/bin/sh\nexec {go_program('server')}")
    ports = start_go(cluster, command=[str(app)], ready={"http": "/", "interval": "50ms"}, start_timeout="1s")
    cluster.script("app", "#!/bin/sh\nGREETING=nonsense exec " + go_program("server"))
    with nothing_lost(every_client(*ports)):
        cluster.run("restart", "web", check=1)


def test_a_killed_worker_loses_no_get_and_no_post_is_delivered_twice(cluster):
    plain, secure = start_go(cluster, workers=3, backoff={"min": "1ms", "max": "1ms"})
    with clients(every_client(plain, secure, "/record?wait=20ms")) as tallies:
        for turn in range(20):
            pids = wait_for(lambda: len(ready := cluster.pids("web")) == 3 and ready)
            time.sleep(0.05)
            kill([pids[turn % 3]])
    assert [tally["lost"] for kind, tally in tallies.items() if not kind.startswith(("post", "idle"))] == [[]] * 6
    assert tallies["post http"]["lost"], "no POST was in a killed worker's hands, so nothing was shown"
    posts = collections.Counter(line for line in (cluster.dir / "delivered").read_text().splitlines() if "POST" in line)
    assert set(posts.values()) == {1}


def test_a_get_that_crashes_workers_is_sent_to_two_at_most(cluster):
    plain, _ = start_go(cluster, workers=4)
    assert request(plain, "/crash").status == 502
    assert (cluster.dir / "delivered").read_text().count("GET") == 2


def test_with_every_worker_dead_requests_wait(cluster):
    plain, _ = start_go(cluster, workers=3, restart_delay="1500ms")
    for method in ("GET", "POST"):
        kill(wait_for(lambda: len(ready := cluster.pids("web")) == 3 and ready))
        wait_for(lambda: not cluster.pids("web"))
        began = time.monotonic()
        assert request(plain, method=method).status == 200 and time.monotonic() - began > 0.5


def test_a_request_that_finds_the_last_worker_dead_before_the_supervisor_does_waits_too(cluster):
    plain, _ = start_go(cluster, restart_delay="1500ms")
    pids = cluster.pids("web")
    send_signal(cluster.process.pid, signal.SIGSTOP)
    threading.Timer(0.3, send_signal, (cluster.process.pid, signal.SIGCONT)).start()
    kill(pids)
    wait_for(lambda: len(list(Path(f"/proc/{pids[0]}").glob("task/*"))) <= 1)  # its last thread closes the socket
    assert request(plain, method="POST").status == 200


def test_a_request_gets_past_dead_workers_that_the_supervisor_has_not_seen_yet(cluster):
    plain, _ = start_go(cluster, workers=4)
    pids = cluster.pids("web")[1:]
    send_signal(cluster.process.pid, signal.SIGSTOP)
    try:
        kill(pids)
        wait_for(lambda: all(len(list(Path(f"/proc/{pid}").glob("task/*"))) <= 1 for pid in pids))
        assert [request(plain, method=method).status for method in ("GET", "POST") * 4] == [200] * 8
    finally:
        send_signal(cluster.process.pid, signal.SIGCONT)


def test_a_stream_holds_its_worker_until_it_ends_or_is_cut(cluster):
    plain, _ = start_go(cluster, drain_timeout="1s")
    with open_socket(plain) as held:
        restart = begin_restart(cluster)
        time.sleep(0.3)
        assert_echoes(held)
    assert "cut" not in end_restart(restart)
    with open_socket(plain):
        assert "1 connection" in cluster.run("restart", "web").output


def test_a_request_that_outlasts_the_drain_is_reported(cluster):
    slow = connect(start_go(cluster, drain_timeout="200ms")[0])
    slow.request("POST", "/record?wait=1h", "late")
    wait_for((cluster.dir / "delivered").exists)
    assert "1 request" in cluster.run("restart", "web", check=4).output
    assert slow.getresponse().status == 502


def test_the_proxy_is_replaced_when_its_configuration_changes(cluster):
    plain, secure = free_port(), free_port()
    web = go_service([http_at(plain), https_at(secure, certificate(cluster))], workers=2)
    cluster.start({"web": web})
    workers = cluster.pids("web")
    with open_socket(plain) as held, nothing_lost(every_client(plain, secure)):
        for turn in range(5):
            before = cluster.pids(PROXY)
            cluster.write({"web": web, "other": go_service(http_at(plain, hosts=f"{turn}.test"))})
            cluster.run("reload")
            assert cluster.pids(PROXY) != before
            assert request(plain, headers={"Host": f"{turn}.test"}).body.startswith(b"other")
        assert_echoes(held)
        before = cluster.pids(PROXY)
        cluster.run("reload")
    assert (cluster.pids(PROXY), cluster.pids("web")) == (before, workers)
    wait_for(lambda: len(cluster.service(PROXY)["workers"]) == 1, what="the old instances to end")


def test_the_proxy_comes_and_goes_with_the_services_that_need_it(cluster):
    port, idle = free_port(), {"idle": {"command": "sleep 600", **QUICK}}
    cluster.start(idle)
    cluster.write({**idle, "web": go_service(port)})
    cluster.run("reload")
    assert request(port).status == 200
    cluster.write(idle)
    cluster.run("reload", "--prune")
    assert [service["name"] for service in cluster.status()["services"]] == ["idle"]


def test_a_killed_proxy_is_replaced_and_new_clients_wait_for_it(cluster):
    plain, _ = start_go(cluster)
    workers = cluster.pids("web")
    kill(cluster.pids(PROXY))
    assert request(plain).status == 200 and cluster.pids("web") == workers


def test_a_proxy_that_has_lost_its_files_is_replaced(cluster):
    _, secure = start_go(cluster)
    before = cluster.pids(PROXY)
    shutil.rmtree(Path(f"/proc/{before[0]}/cwd").resolve().parent)
    wait_for(lambda: not alive(before[0]))
    assert "web" in ask(connect_tls(cluster, secure)) and "admin socket" in cluster.console()


def test_a_service_moves_behind_the_proxy_without_loss(cluster):
    port = start_program(cluster, "node app.js", workers=2)
    with nothing_lost([f"{kind}=http://127.0.0.1:{port}/" for kind in ("new", "busy")]):
        direct = cluster.config.read_text()
        cluster.write({"web": go_service(http_at(port), command=["sh", "-c", "sleep 0.5; exit 1"], workers=2)})
        cluster.run("reload", check=1)
        cluster.write({"web": go_service(http_at(port), command="node app.js", workers=2)})
        cluster.run("reload")
        assert cluster.pids(PROXY)
        cluster.config.write_text(direct)
        assert "taking it from there would lose requests" in cluster.run("reload", check=1).stderr
    for command in (["stop", "web"], ["reload"], ["start", "web"]):
        cluster.run(*command)
    assert [service["name"] for service in cluster.status()["services"]] == ["web"]


def test_killing_or_upgrading_the_supervisor_loses_nothing(cluster):
    plain, secure = start_go(cluster, workers=2)
    before = cluster.pids(PROXY), cluster.pids("web")
    with nothing_lost(every_client(plain, secure)):
        for _ in range(2):
            cluster.process.kill()
            cluster.process.wait()
            time.sleep(0.2)
            cluster.start()
            cluster.run("upgrade")
        assert (cluster.pids(PROXY), cluster.pids("web")) == before
        roll(cluster, 2)


def test_the_next_supervisor_finishes_a_drain(cluster):
    plain, _ = start_go(cluster)
    with open_socket(plain) as held:
        cluster.run("restart", PROXY)
        restart = begin_restart(cluster)
        cluster.process.kill()
        restart.communicate()
        cluster.launch()
        wait_for(lambda: "has adopted" in cluster.console())
        time.sleep(0.5)
        assert_echoes(held)
    wait_for(lambda: [len(cluster.service(name)["workers"]) for name in ("web", PROXY)] == [1, 1])


def test_a_renewed_certificate_is_taken_up_and_a_broken_one_is_not(cluster):
    plain, secure = start_go(cluster)
    before = cluster.pids(PROXY)
    with nothing_lost(every_client(plain, secure)):
        certificate(cluster)
        assert "web" in ask(wait_for(lambda: connect_tls(cluster, secure)))
        (cluster.dir / "a.test.key").write_text("half written")
        wait_for(lambda: "a.test.key" in cluster.console())
        assert "a.test.key" in cluster.run("reload", check=2).output
    assert cluster.pids(PROXY) == before
    kill(before)
    assert "web" in ask(connect_tls(cluster, secure))


def test_stopping_finishes_requests_and_waits_for_no_idle_client(cluster):
    plain, _ = start_go(cluster)
    idle, busy = connect(plain), connect(plain)
    ask(idle)
    busy.request("GET", "/record?wait=500ms")
    wait_for((cluster.dir / "delivered").exists)
    cluster.run("stop", "web")
    assert busy.getresponse().status == 200 and request(plain, timeout=2).status == 503
    cluster.run("start", "web")
    assert "web" in ask(idle)
    cluster.run("shutdown", timeout=4)


def test_a_port_that_is_taken_at_boot_fails_only_its_own_service(cluster):
    free = free_port()
    with socket.create_server(("127.0.0.1", 0)) as holder:
        taken = holder.getsockname()[1]
        cluster.start({"a": go_service(http_at(free)), "b": go_service(http_at(taken))})
        assert request(free, "/").status == 200
        assert "Address already in use" in cluster.service("b")["workers"][0]["last_exit"]["reason"]
        cluster.run("upgrade")
    with nothing_lost([f"busy=http://127.0.0.1:{free}/"]):
        wait_for(lambda: cluster.pids("b"))
        assert request(taken, "/").status == 200


def test_a_reload_that_fails_leaves_the_routes_alone(cluster):
    port = free_port()
    cluster.start({"web": go_service(http_at(port))})
    with nothing_lost([f"{kind}=http://127.0.0.1:{port}/" for kind in ("new", "busy")]):
        moved = http_at(port, hosts="other.test")
        cluster.write({"web": go_service(moved, command=["sh", "-c", "sleep 0.5; exit 1"])})
        cluster.run("reload", check=1)


def test_a_move_that_cannot_be_undone_does_not_show_as_running(cluster):
    listen, fails = http_at(free_port()), ["sh", "-c", "exit 1"]
    cluster.start({"a": {"command": fails, "listen": listen}})
    cluster.write({"a": go_service(listen), "z": {"command": fails, "after": ["a"]}})
    assert "a: the previous release could not be restored" in cluster.run("reload", check=1).stderr
    assert cluster.service("a")["state"] == "stopped"


def test_a_reload_that_renames_a_service_loses_no_request_of_a_kept_connection(cluster):
    port = free_port()
    cluster.start({"web": go_service(http_at(port))})
    kept = connect(port)
    ask(kept)
    for name in ("shop", "store"):
        cluster.write({name: go_service(http_at(port))})
        cluster.run("reload", "--prune")
    kept.request("POST", "/", "order")
    assert kept.getresponse().status == 200
    kept.close()
