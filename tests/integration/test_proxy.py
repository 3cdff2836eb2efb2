"""What the proxy passes on, to whom, and what is said about it."""

import contextlib
import http.client
import json
import os
import resource
import shutil
import signal
import socket
import ssl
import subprocess
import time
from pathlib import Path

import pytest

from support.basics import alive, free_port, send_signal, wait_for
from support.client import connect, get_json, request
from support.programs import QUICK, build_go_example, dial, python, read_until, start_program
from support.proxy import PROXY, ask, certificate, connect_tls, go_program, go_service, http_at, https_at, start_go
from support.services import install_copy

FORGED = {"X-Forwarded-For": "6.6.6.6", "X-Forwarded-Proto": "evil", "X-Forwarded-Host": "evil", "X-Real-IP": "evil",
          "Forwarded": "for=evil", "X_Forwarded_For": "evil", "Connection": "X-Forwarded-For"}


def from_address(source, port):
    return http.client.HTTPConnection("127.0.0.1", port, timeout=20, source_address=(source, 0))


def forwarded(answer):
    return {name: values for name, values in json.loads(answer).items()
            if "forwarded" in name.lower() or "real" in name.lower()}


def begin_post(cluster, port, wait):
    connection = connect(port)
    connection.request("POST", f"/record?wait={wait}", "body")
    wait_for((cluster.dir / "delivered").exists)
    return connection


def wait_for_hint(cluster, service, text):
    wait_for(lambda: text in cluster.run("status", service, check=None).stdout, what=text)


def test_the_worker_learns_the_client_and_the_scheme_which_cannot_be_forged(cluster):
    plain, secure = start_go(cluster)
    for connection, client, scheme in [(from_address("127.0.0.9", plain), "127.0.0.9", "http"),
                                       (connect_tls(cluster, secure), "127.0.0.1", "https")]:
        assert forwarded(ask(connection, "/headers", **FORGED)) == {
            "X-Forwarded-For": [client], "X-Real-Ip": [client], "X-Forwarded-Proto": [scheme]}


def test_large_bodies_and_event_streams(cluster):
    plain, secure = start_go(cluster)
    body = os.urandom(40 << 20)
    for connection in (connect(plain), connect_tls(cluster, secure)):
        connection.request("POST", "/echo", body)
        assert connection.getresponse().read() == body
        connection.request("GET", "/events?wait=1h")
        assert connection.getresponse().readline() == b"data: first\n"
        connection.close()
    assert "cut" not in cluster.run("restart", "web", timeout=10).output, "a worker sees that its client has gone"


@pytest.mark.parametrize("protocol", ["auto", "tcp"])
@pytest.mark.parametrize("greeting", ["", "220 hello\r\n"])
def test_plain_tcp(cluster, protocol, greeting):
    port = free_port()
    cluster.start({"web": go_service({"address": port, "protocol": protocol}, env={"GREETING": greeting})})
    with dial(port) as connection:
        read_until(connection, greeting.encode())
        connection.sendall(b"\0\1 no HTTP")
        connection.shutdown(socket.SHUT_WR)
        assert connection.makefile("rb").read() == b"\0\1 no HTTP"


def test_http_is_recognised_on_a_bare_port_even_after_a_silence(cluster):
    port = free_port()
    cluster.start({"web": go_service(port)})
    assert get_json(port, "/headers")["X-Forwarded-For"] == ["127.0.0.1"]
    late = connect(port)
    late.connect()
    time.sleep(0.5)
    assert "evil" not in ask(late, "/headers", **FORGED)
    assert "cut" not in cluster.run("restart", "web", timeout=10).output
    assert "web" in ask(late)


def test_plain_http_does_not_shut_out_the_clients_of_a_server_with_its_own_tls(cluster):
    port, tls = free_port(), certificate(cluster)
    cluster.start({"web": go_service(port, env={"CERT": tls["cert"], "KEY": tls["key"]})})
    assert request(port).status == 400
    assert "web" in ask(connect_tls(cluster, port))
    with dial(port) as late:
        time.sleep(0.5)
        ssl.create_default_context(cafile=tls["cert"]).wrap_socket(late, server_hostname="a.test").close()


def test_other_bytes_reach_a_worker_that_has_answered_in_http(cluster):
    port = free_port()
    cluster.start({"web": go_service(port)})
    assert request(port).status == 200
    with dial(port) as connection:
        connection.sendall(b"\0\1 no HTTP\r\n\r\n")
        assert connection.makefile("rb").read().endswith(b"\r\n\r\n400 Bad Request"), "Go's answer, not HAProxy's"


def test_a_unix_listener_and_a_worker_on_ipv6_loopback(cluster):
    cluster.start({"web": go_service({"address": "unix:web.sock", "protocol": "http"}, env={"HOST": "::1"})})
    assert request(cluster.dir / "web.sock").status == 200


def test_services_share_an_address_by_host_name(cluster):
    plain, secure = free_port(), free_port()

    def site(host, *more):
        return go_service([http_at(plain, hosts=[host, *more], redirect=host == "a.test"),
                           https_at(secure, certificate(cluster, host), hosts=host)])

    cluster.start({"a": site("a.test"), "ş.b": site("b.test", "*.b.test")})
    assert ask(connect_tls(cluster, secure, "a.test"), Host="a.test").startswith("a ")
    assert ask(connect_tls(cluster, secure, "b.test"), Host=f"B.test.:{secure}").startswith("ş.b ")
    assert ask(connect(plain), Host="x.y.b.test").startswith("ş.b ")
    assert request(plain, headers={"Host": "notb.test"}).status == 404
    moved = request(plain, "/a%20b?c=d", "POST", headers={"Host": f"a.test:{plain}"})
    assert (moved.status, moved.getheader("Location")) == (308, f"https://a.test:{secure}/a%20b?c=d")


def test_a_kept_connection_to_a_service_that_has_gone_is_answered_at_once(cluster):
    port = free_port()
    web = go_service(http_at(port), start_timeout="60s")
    cluster.start({"old": web})
    kept = http.client.HTTPConnection("127.0.0.1", port, timeout=5)
    assert ask(kept).startswith("old ")
    cluster.write({"new": go_service(http_at(port, hosts="127.0.0.1"))})  # other routes, so no mere renaming
    cluster.run("reload", "--prune")
    assert "503" in ask(kept)
    assert ask(kept).startswith("new ")
    cluster.write({"old": web})
    cluster.run("reload", "--prune")
    assert ask(connect(port)).startswith("old ")


def test_an_acme_client_can_fetch_the_first_certificate(cluster):
    plain, secure, acme = free_port(), free_port(), free_port()
    tls = {"cert": "a.test.crt", "key": "a.test.key"}
    cluster.start({"web": go_service([http_at(plain, redirect=True, acme_challenge=acme), https_at(secure, tls)]),
                   "acme": {"command": [go_program("server"), str(acme)], **QUICK}})
    assert wait_for(lambda: request(plain, "/.well-known/acme-challenge/token").body.startswith(b"acme "))
    certificate(cluster)
    assert "web" in ask(wait_for(lambda: connect_tls(cluster, secure)))


def test_sticky_clients_stay_through_scaling_and_a_new_proxy(cluster):
    port = free_port()
    cluster.start({"web": go_service(http_at(port, sticky=True), workers=3)})

    def workers(first):
        return [ask(from_address(f"127.0.1.{number}", port)) for number in range(first, first + 60)]

    before = workers(1)
    assert len(set(before)) == 3 and workers(1) == before
    for command in (["scale", "web", 6], ["upgrade"], ["restart", PROXY]):
        cluster.run(*command)
        assert workers(1) == before, command
    assert len(set(workers(100))) > 3


def test_a_worker_on_every_interface_is_confined_to_loopback(cluster):
    start_go(cluster)
    worker, = cluster.service("web")["workers"]
    sockets = subprocess.check_output(["ss", "-Hltn", f"sport = {worker['port']}"], text=True)
    assert f"%lo:{worker['port']}" in sockets and not worker["exposed"]
    environment = Path(f"/proc/{worker['pid']}/environ").read_text()
    assert "LD_PRELOAD" not in environment and "LISTEN_FDS" not in environment


def test_a_port_that_another_process_took_gets_no_request(cluster):
    port = free_port()
    cluster.write({"web": go_service(http_at(port), command="sleep 600", start_timeout="2s", restart="never")})
    cluster.launch()
    own = wait_for(lambda: cluster.run("status", check=None).returncode != 3 and
                   [worker["port"] for worker in cluster.service("web")["workers"] if worker.get("port")])[0]
    with socket.create_server(("127.0.0.1", own)) as squatter:
        assert request(port).status == 503
        squatter.setblocking(False)
        pytest.raises(BlockingIOError, squatter.accept)
    wait_for_hint(cluster, "web", "another process")


def test_a_worker_that_listens_is_ready_only_once_it_accepts(cluster):
    code = "s = socket.create_server(('127.0.0.1', port)); time.sleep(600)"
    # On a busy machine the first try may end before Python listens.
    start_program(cluster, python(code), start_timeout="2s", **{"pass": "proxy"})
    assert not cluster.pids("web")
    wait_for_hint(cluster, "web", "has not accepted a connection")


def test_a_program_that_ignores_its_port_is_told_the_way_out(cluster):
    fixed, port = free_port(), free_port()
    once = {"start_timeout": "1s", "restart": "never"}
    cluster.start({"own": go_service(free_port(), command=[go_program("server"), str(fixed)], **once),
                   "public": go_service(port, command=[go_program("server"), str(port)], **once)})
    wait_for_hint(cluster, "own", f"listens on port {fixed}, not on $PORT")
    wait_for_hint(cluster, "public", "put ${PORT} in its command")
    for service in ("own", "public"):
        wait_for_hint(cluster, service, "`pass: preload`")


def test_auto_chooses_the_proxy_for_go_and_says_so(cluster):
    port = start_program(cluster, [go_program("server")], workers=2)
    assert request(port).status == 200 and len(cluster.pids(PROXY)) == 1
    assert "is a Go program" in cluster.console() and "proxy" in cluster.run("check", "--strict").output


def test_auto_leaves_a_go_program_that_uses_activation_alone_on_a_bare_address(cluster):
    build_go_example(cluster)
    assert request(start_program(cluster, "./app", "{}")).body == b"hello\n"
    assert [service["name"] for service in cluster.status()["services"]] == ["web"]


@pytest.mark.parametrize("launcher, passing", [("go", "auto"), ("go", "preload"), ("static", "auto")])
def test_a_launcher_that_cannot_listen_is_left_alone(cluster, launcher, passing):
    port = free_port()
    cluster.script("serve.js", f"require('http').createServer((_, answer) => answer.end()).listen({port})")
    program = go_program("launcher") if launcher == "go" else str(cluster.dir / "launcher")
    if launcher == "static":
        source = cluster.script("launcher.c", '#include <unistd.h>\nint main() { execlp("node", "", "serve", NULL); }')
        subprocess.run(["musl-gcc", "-static", "-o", program, source], check=True)
    cluster.start({"web": {"command": [program, "serve"], "listen": port, "pass": passing, **QUICK}})
    assert [service["name"] for service in cluster.status()["services"]] == ["web"]
    assert request(port).status == 200


def test_auto_leaves_a_static_wrapper_of_another_program_alone(cluster):
    source = cluster.script("wrapper.c", "#include <unistd.h>\nint main(int n, char** v) { execvp(v[1], v + 1); }")
    subprocess.run(["musl-gcc", "-static", "-o", cluster.dir / "wrapper", source], check=True)
    assert request(start_program(cluster, "./wrapper node app.js")).status == 200
    assert [service["name"] for service in cluster.status()["services"]] == ["web"]


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_the_proxy_is_not_root(cluster):
    start_go(cluster)
    status = Path(f"/proc/{cluster.pids(PROXY)[0]}/status").read_text()
    ids = [line.split()[1:] for line in status.splitlines() if line.startswith(("Uid", "Gid", "Groups"))]
    assert ids[0] and not any("0" in each for each in ids) and "CapEff:\t0000000000000000" in status


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
@pytest.mark.parametrize("who", ["worker", "supervisor"])
def test_under_an_ordinary_user(cluster, who):
    install_copy(cluster)
    server, port = shutil.copy(go_program("server"), cluster.dir), free_port()
    if who == "supervisor":
        os.chown(cluster.dir, 54321, 54321)
        cluster.options = {"user": 54321, "group": 54321, "extra_groups": []}
    keys = {"user": "nobody"} if who == "worker" else {}
    cluster.start({"web": go_service(http_at(port), command=f"{server}; exit", shell=True, **keys)})
    cluster.run("restart", "web")
    assert request(port).status == 200 and not cluster.service("web")["workers"][0]["exposed"]


def test_a_certificate_that_is_missing_at_start_fails_only_its_own_service(cluster):
    plain, secure = free_port(), free_port()
    cluster.start({"plain": go_service(http_at(plain)),
                   "web": go_service(https_at(secure, {"cert": "a.test.crt", "key": "a.test.key"}))})
    assert request(plain).status == 200 and "a.test.crt" in cluster.run("status", check=1).stdout
    certificate(cluster)
    cluster.run("start", "web")
    assert "web" in ask(wait_for(lambda: connect_tls(cluster, secure)))


def test_probes_go_to_the_workers_own_port(cluster):
    port = free_port()
    cluster.start({"web": go_service(http_at(port), workers=2, ready={"tcp": "${PORT}"},
                                     health={"http": "/record", "interval": "50ms"})})
    wait_for(lambda: (cluster.dir / "delivered").read_text().count("GET") > 30)
    assert len(cluster.pids("web")) == 2 and cluster.service("web")["proxy"]["requests"] == 0


def test_check_names_what_is_missing(cluster):
    tls = certificate(cluster)
    for wrong, text in [({"cert": "missing.crt"}, "missing.crt"), ({"key": certificate(cluster, "b")["key"]}, "b.key")]:
        cluster.write({"web": go_service(https_at(free_port(), {**tls, **wrong}))})
        assert text in cluster.run("check", check=2).output
    cluster.write({"web": go_service(https_at(free_port(), tls))})
    cluster.run("check", "--strict")
    cluster.env["KUME_HAPROXY"] = str(cluster.dir / "haproxy")
    assert "apt install haproxy" in cluster.run("check", check=2).output


def test_a_proxy_that_cannot_start_says_why(cluster):
    cluster.env["KUME_HAPROXY"] = str(cluster.script("haproxy", '#!/bin/sh\nulimit -n 50\nexec haproxy -N 9 "$@"'))
    cluster.start({"web": go_service(free_port())})
    wait_for_hint(cluster, PROXY, "FD limit")


def test_a_proxy_that_cannot_be_reached_finishes_its_requests(cluster):
    plain, _ = start_go(cluster)
    old, = cluster.pids(PROXY)
    slow = begin_post(cluster, plain, "5s")
    time.sleep(1.1)  # for the request to be in the statistics
    shutil.rmtree(Path(f"/proc/{old}/cwd").resolve().parent)
    assert slow.getresponse().status == 200
    wait_for(lambda: not alive(old))
    assert request(plain).status == 200
    cluster.run("restart", "web", timeout=10)
    assert " cut" not in cluster.console()


def test_a_proxy_that_hangs_is_not_waited_for(cluster):
    plain, _ = start_go(cluster)
    old, = cluster.pids(PROXY)
    send_signal(old, signal.SIGSTOP)
    wait_for(lambda: all("(stopped)" in each.read_text() for each in Path(f"/proc/{old}/task").glob("*/status")))
    assert request(plain, timeout=20).status == 200
    wait_for(lambda: not alive(old), timeout=10)


@pytest.mark.parametrize("command", [["stop", PROXY], ["shutdown"]], ids=["stop", "shutdown"])
def test_a_request_that_is_cut_by_the_end_of_the_proxy_is_reported_once(cluster, command):
    slow = begin_post(cluster, start_go(cluster, drain_timeout="7s")[0], "1h")
    assert "1 request" in cluster.run(*command).output
    assert cluster.console().count("1 request was cut") == 1
    slow.close()


def test_the_log_has_failed_requests_but_no_failed_handshakes(cluster):
    plain, secure = start_go(cluster)
    with dial(secure) as connection, contextlib.suppress(ConnectionError):
        connection.sendall(b"GET / HTTP/1.1\r\n\r\n")
        connection.recv(100)
    for connection in (connect(plain), connect_tls(cluster, secure)):
        for path in ("/", "/fail", "/fail"):
            ask(connection, path)
    log = wait_for(lambda: (text := cluster.run("logs", PROXY).stdout).count("status 500") == 4 and text)
    assert "handshake" not in log and "status 200" not in log


def test_requests_errors_and_latency_are_shown(cluster):
    port, status = free_port(), free_port()
    (cluster.dir / "token").write_text("t" * 32)
    (cluster.dir / "token").chmod(0o600)
    cluster.start({"web": go_service(http_at(port))}, status={"listen": status, "token_file": "token"})
    for path in ["/?wait=50ms"] * 4 + ["/fail"]:
        request(port, path)
    traffic = wait_for(lambda: (seen := cluster.service("web")["proxy"])["requests"] == 5 and seen)
    assert traffic["errors"] == 1 and 20 < traffic["latency_ms"] < 1000
    assert "5 requests, 1 error" in cluster.run("status").stdout
    cluster.run("restart", PROXY)
    request(port)
    bearer = {"Authorization": "Bearer " + "t" * 32}
    wait_for(lambda: b'kume_proxy_requests_total{service="web"} 6' in request(status, "/metrics", headers=bearer).body)
    durum = json.loads(request(status, "/durum", headers=bearer).body)
    assert [each["proxy"]["errors"] for each in durum["services"] if each["name"] == "web"] == [1]


def test_slow_and_idle_clients_cannot_exhaust_it(cluster):
    """The proxy gets few descriptors, so that one address can try to take them all."""
    cluster.options = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))}
    plain, secure = start_go(cluster)
    with contextlib.ExitStack() as held:
        for port, start in [(plain, b""), (plain, b"GET / HTTP/1.1\r\nHo"), (secure, b"\x16\3\1")] * 250:
            with contextlib.suppress(ConnectionError):
                held.enter_context(socket.create_connection(("127.0.0.1", port), 5, ("127.0.0.7", 0))).send(start)
        assert request(plain, timeout=3).status == 200 and "web" in ask(connect_tls(cluster, secure))
        cluster.run("restart", "web", timeout=10)


@pytest.mark.parametrize("listener", [0, 1], ids=["http", "https"])
def test_it_passes_its_drill(cluster, listener):
    listen = [http_at(free_port(), hosts="a.test"), https_at(free_port(), certificate(cluster), hosts="a.test")]
    cluster.start({"web": go_service(listen[listener], workers=2)})
    report = json.loads(cluster.run("drill", "web", "--yes", "--json").stdout)
    assert report["kept"] and report["keep_alive"] and all(step["sent"] for step in report["steps"])
