"""Java, C, Go, nginx and FastCGI programs lose nothing to rolling restarts."""

import select
import struct
import subprocess
import threading

import pytest

from support.basics import free_port, wait_for
from support.client import connect, request
from support.programs import (APPS, PLAIN_SERVER, assert_lossless_restarts, build_go_example,
                              build_plain_server, dial, start_example, start_program)


def test_java(cluster):
    subprocess.run(["javac", "-d", ".", APPS / "App.java"], cwd=cluster.dir, check=True)
    subprocess.run(["jar", "cfe", "app.jar", "App", "App.class"], cwd=cluster.dir, check=True)
    assert_lossless_restarts(cluster, start_example(cluster, "java.yaml"))


def test_blocking_accept(cluster):
    assert_lossless_restarts(cluster, start_program(cluster, [PLAIN_SERVER], workers=3))


def test_blocking_accept_through_stdio(cluster):
    port = start_program(cluster, [PLAIN_SERVER, "stdio"], workers=2)
    assert_lossless_restarts(cluster, port, keep_alive=False)


def test_musl(cluster):
    build_plain_server(cluster, "musl-gcc")
    assert_lossless_restarts(cluster, start_program(cluster, "./server", workers=2), restarts=5)


def test_go_by_activation(cluster):
    build_go_example(cluster)
    port = start_example(cluster, "go/kume.yaml")
    assert_lossless_restarts(cluster, port, body=b"hello\n")


def test_go_that_takes_descriptor_3_has_its_answers_judged(cluster):
    build_go_example(cluster)
    port = free_port()
    cluster.start({"web": {"command": "./app", "workers": 2, "listen": f"http://127.0.0.1:{port}",
                           "min_uptime": "50ms", "drain_grace": 0}})
    assert "descriptor 3" in cluster.run("check").output
    assert_lossless_restarts(cluster, port, body=b"hello\n")
    assert cluster.service("web")["answers"]["total"] > 0


@pytest.mark.parametrize("settings", [{}, {"pass": "activation"}, {"pass": "proxy"}])
def test_go_that_takes_only_descriptor_3_runs_behind_any_proxied_listener(cluster, settings):
    build_go_example(cluster)
    port = free_port()
    cluster.start({"web": {"command": "./app", "listen": {"address": f"http://127.0.0.1:{port}", "sticky": True},
                           **settings}})
    assert request(port).body == b"hello\n"


def test_go_outside_the_proxy_is_said_not_to_be_judged(cluster):
    build_go_example(cluster)
    cluster.env["KUME_HAPROXY"] = "/nowhere"
    cluster.start({"web": {"command": "./app", "listen": f"http://127.0.0.1:{free_port()}", "min_uptime": "50ms"}})
    assert "answers were not judged" in cluster.run("restart", "web").output


def test_go_keeps_an_idle_connection_until_it_is_used(cluster):
    build_go_example(cluster)
    client = connect(start_example(cluster, "go/kume.yaml", 1))
    client.request("GET", "/")
    assert client.getresponse().read() == b"hello\n"
    restart = subprocess.Popen(cluster.command("restart", "web"), env=cluster.env)
    wait_for(lambda: cluster.pids("web", "stopping"))
    assert not select.select([client.sock], [], [], 3)[0]
    client.request("POST", "/", b"late")
    answer = client.getresponse()
    assert (answer.read(), answer.will_close) == (b"hello\n", True)
    assert restart.wait(60) == 0


def test_listener_on_standard_input(cluster):
    port = start_program(cluster, [PLAIN_SERVER, "stdin"], "{}", workers=2, **{"pass": "stdin"})
    assert_lossless_restarts(cluster, port, keep_alive=False)


@pytest.mark.parametrize("service", ["app", "web"])
def test_behind_nginx_with_upstream_keep_alive(cluster, service):
    assert_lossless_restarts(cluster, start_example(cluster, "nginx/kume.yaml"), service=service)


def fastcgi_get(port, script):
    def record(kind, content=b""):
        return struct.pack(">BBHHH", 1, kind, 1, len(content), 0) + content

    fields = {b"SCRIPT_FILENAME": bytes(script), b"REQUEST_METHOD": b"GET"}
    parameters = b"".join(bytes([len(name), len(value)]) + name + value for name, value in fields.items())
    try:
        with dial(port) as connection:
            begin = record(1, struct.pack(">H6x", 1))
            connection.sendall(begin + record(4, parameters) + record(4) + record(5))
            return connection.makefile("rb").read()
    except OSError as error:
        return repr(error).encode()


def test_php_cgi(cluster):
    script = cluster.script("index.php", "<?php usleep(20000); echo 6 * 7, ' it is';")
    port, answers, done = start_example(cluster, "fastcgi.yaml"), [], threading.Event()

    def ask():
        while not done.wait(0.002):
            answers.append(fastcgi_get(port, script))

    client = threading.Thread(target=ask)
    client.start()
    try:
        for _ in range(20):
            cluster.run("restart", "web")
    finally:
        done.set()
        client.join()
    cluster.run("stop", "web")
    assert "SIGKILL" not in cluster.console()
    assert answers and [answer for answer in answers if b"42 it is" not in answer] == []
