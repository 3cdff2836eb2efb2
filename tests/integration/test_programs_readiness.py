"""When a worker counts as ready, and that no user reaches it before."""

import collections
import re
import signal
import subprocess
import time

import pytest

from support.basics import PROGRAMS, WORKER, free_port, send_signal, wait_for
from support.client import Load, connect, request
from support.programs import (BODY, GET, PLAIN_SERVER, UNSEEN_SERVER, assert_lossless_restarts, build_go_example,
                              dial, end_restart, python, start_program)
from support.services import READY, events, kill, shell

# Each answers 500 if the file `broken` was there when it started, and says so.
NODE = """
const broken = require("fs").existsSync("broken");
require("http").createServer((request, response) => {
  if (broken) console.log("refused", request.socket.localPort == process.env.PORT);
  response.writeHead(broken ? 500 : 200).end();
}).listen(process.env.SOCKET ?? process.env.PORT);"""
WSGI = """
import os
broken = os.path.exists("broken")
def application(environ, start_response):
    if broken:
        print("refused true")
    start_response("500 Broken" if broken else "200 OK", [("Content-Length", "0")])
    return []
if __name__ == "__main__":
    import wsgiref.simple_server as simple
    simple.WSGIRequestHandler.log_message = lambda *_: None
    simple.make_server("", int(os.environ["PORT"]), application).serve_forever()"""
FETCH = ["python3", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:${PORT}/', timeout=3)"]


def restart_in_background(cluster):
    return subprocess.Popen(cluster.command("restart", "web"), env=cluster.env, text=True,
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


@pytest.mark.parametrize("ready", ["auto", {"http": "/"}], ids=["auto", "probe"])
@pytest.mark.parametrize("style", ["epoll", "edge", "poll"])
def test_program_that_waits_without_libc_gets_ready_with_no_traffic(cluster, style, ready):
    port = start_program(cluster, [UNSEEN_SERVER, style], workers=2, ready=ready)
    assert cluster.service("web")["state"] == "running"
    cluster.run("restart", "web")
    if ready == "auto":
        assert "accepted" not in cluster.console()  # it saw nothing of how that was found out
    assert_lossless_restarts(cluster, port, body=None, restarts=3)


@pytest.mark.parametrize("ready", ["auto", {"http": "/"}], ids=["auto", "probe"])
def test_program_that_accepts_without_libc_gets_ready(cluster, ready):
    port = start_program(cluster, [UNSEEN_SERVER, "accept"], ready=ready)
    cluster.run("restart", "web")
    assert [int(request(port).body)] == cluster.pids("web")


def test_program_that_listens_long_before_it_accepts_is_not_ready_and_disturbs_no_sibling(cluster):
    start_program(cluster, [UNSEEN_SERVER, "epoll"])
    old = cluster.pids("web")
    (cluster.dir / "hold").touch()
    restart = restart_in_background(cluster)
    wait_for(lambda: cluster.pids("web", "starting"))
    time.sleep(1)
    assert cluster.pids("web") == old
    (cluster.dir / "hold").unlink()
    end_restart(restart)
    assert "accepted" not in cluster.console()


@pytest.mark.parametrize("command, probe", [
    (["node", "-e", NODE], {"http": "/"}),
    (["node", "-e", NODE], {"exec": FETCH}),
    ("python3 wsgi.py", {"http": "/"}),
    ("gunicorn --workers 3 wsgi", {"http": "/"}),
], ids=["node", "exec", "wsgiref", "gunicorn"])
def test_no_user_reaches_a_release_that_fails_its_probe(cluster, command, probe):
    cluster.script("wsgi.py", WSGI)
    port = start_program(cluster, command, workers=2, ready=probe, start_timeout="20s")
    with Load(port, clients=2) as load, Load(port, clients=2, keep_alive=True) as kept:
        cluster.run("restart", "web")
        (cluster.dir / "broken").touch()
        restart = restart_in_background(cluster)
        wait_for(lambda: cluster.log("web").count("refused true") >= 4)
        [canary] = cluster.pids("web", "starting")
        answered = load.answered
        wait_for(lambda: load.answered > answered + 100)
    kill(canary)
    end_restart(restart, 1)
    assert load.lost == kept.lost == []


def test_unix_listener_has_a_gate_too(cluster):
    path = cluster.dir / "web.sock"
    start_program(cluster, ["node", "-e", NODE], f"unix:{path}", ready={"http": "/"}, overlap=True,
                  env={"SOCKET": str(path)}, start_timeout="3s")
    (cluster.dir / "broken").touch()
    with Load(path, clients=2) as load:
        assert "500" in cluster.run("restart", "web", check=1).output
    assert load.answered and load.lost == []


@pytest.mark.parametrize("ordeal", [None, "kill", "upgrade"])
def test_first_clients_wait_until_the_worker_says_that_it_is_ready(cluster, ordeal):
    port = free_port()
    line = f"(until [ -e go ]; do sleep 0.02; done; {READY}) & exec {PLAIN_SERVER}"
    cluster.write({"web": shell(line, listen=port, ready="notify")})
    cluster.launch()
    with wait_for(lambda: dial(port)) as connection:
        connection.sendall(GET)
        connection.settimeout(1)
        with pytest.raises(TimeoutError):
            connection.recv(1)
        if ordeal == "kill":
            kill(cluster.process.pid)
            cluster.launch()
        elif ordeal == "upgrade":
            cluster.run("upgrade")
        (cluster.dir / "go").touch()
        connection.settimeout(20)
        assert connection.recv(999).endswith(BODY)


def test_every_process_of_a_worker_is_admitted(cluster):
    port = start_program(cluster, python("""
import selectors
own = socket.create_server(("", port))
os.fork(), os.fork()
selector = selectors.DefaultSelector()
selector.register(own, selectors.EVENT_READ)
selector.select()
client = own.accept()[0]
client.sendall(b"%d" % os.getpid())
time.sleep(600)"""), ready={"exec": "sleep 1"}, drain_timeout=0)
    clients = [dial(port) for _ in range(4)]
    assert len({client.recv(99) for client in clients}) == 4


def test_worker_that_calls_itself_before_it_is_ready_gets_its_own_answer(cluster):
    start_program(cluster, ["node", "-e", """
const http = require("http");
http.createServer((request, response) => response.end(String(process.pid))).listen(process.env.PORT, () =>
  http.get("http://127.0.0.1:" + process.env.PORT, {agent: false}, (response) =>
    response.on("data", (pid) => pid == process.pid && process.send("ready"))));"""], ready="node-ipc", workers=2)
    assert cluster.service("web")["state"] == "running"
    cluster.run("restart", "web")


def test_probe_that_cannot_be_redirected_does_not_wait_for_ever(cluster):
    port = start_program(cluster, [PLAIN_SERVER], ready={"exec": ["env", "-u", "LD_PRELOAD", *FETCH], "timeout": "1s"})
    assert request(port).body == BODY
    assert "takes connections before it is ready" in events(cluster, "hint")[0]["message"]


def test_slow_probe_that_fails_lets_no_user_in(cluster):
    port = free_port()
    cluster.write({"web": {"command": [PLAIN_SERVER], "listen": port, "ready": {"exec": "sh -c 'sleep 1; false'"}}})
    cluster.launch()
    with wait_for(lambda: dial(port)) as connection:
        connection.sendall(GET)
        connection.settimeout(2.5)
        with pytest.raises(TimeoutError):
            connection.recv(1)


def test_probe_to_any_local_address_of_a_wildcard_listener_reaches_the_new_worker(cluster):
    fetch = [*FETCH[:2], FETCH[2].replace("127.0.0.1", "127.0.1.1")]
    start_program(cluster, ["node", "-e", NODE], "http://0.0.0.0:{}", ready={"exec": fetch}, start_timeout="4s")
    (cluster.dir / "broken").touch()
    assert "was not ready" in cluster.run("restart", "web", check=1).output


PLACEHOLDER = """
const http = require("http");
const first = http.createServer((request, response) => {
  response.writeHead(503, {Connection: "close"}).end();
  first.close(() => http.createServer((request, response) => response.end("real")).listen(process.env.PORT));
}).listen(process.env.PORT);"""
HAND_OVER = """
if (process.send) {
  process.on("message", (name, server) =>
    require("http").createServer((request, response) => response.end("real")).listen(server));
} else {
  const server = require("net").createServer((client) => client.destroy()).listen(process.env.PORT);
  const child = require("child_process").fork(__filename);
  setTimeout(() => child.send("server", server, () => server.close()), 200);
}"""


@pytest.mark.parametrize("code", [PLACEHOLDER, HAND_OVER], ids=["bound_again", "handed_over"])
def test_listener_that_changes_hands_before_the_worker_is_ready(cluster, code):
    cluster.script("changing.js", code)
    port = start_program(cluster, "node changing.js", ready={"http": "/", "timeout": "1s"})
    assert request(port).body == b"real"


def test_children_that_are_replaced_before_the_worker_is_ready_get_the_probes(cluster):
    cluster.script("wsgi.py", WSGI)
    (cluster.dir / "broken").touch()
    cluster.write({"web": {"command": "gunicorn --max-requests 1 wsgi", "listen": free_port(), "ready": {"http": "/"}}})
    cluster.launch()
    wait_for(lambda: cluster.log("web").count("refused") >= 3)
    (cluster.dir / "broken").unlink()
    wait_for(lambda: cluster.pids("web"))


def test_master_that_waits_while_its_children_accept_is_admitted_too(cluster):
    port = start_program(cluster, python("""
own = socket.create_server(("", port))
waiter = select.epoll()
waiter.register(own, select.EPOLLIN | select.EPOLLET)
while True:
    if waiter.poll(0.1) and os.fork() == 0:
        client = own.accept()[0]
        client.sendall(b"hello")
        time.sleep(600)"""), ready={"exec": "sleep 0.5"}, drain_timeout=0)
    time.sleep(0.5)
    for _ in range(4):
        with dial(port) as connection:
            assert connection.recv(9) == b"hello"


def test_go_program_under_a_wrapper_passes_its_probe(cluster):
    build_go_example(cluster)
    port = start_program(cluster, "./app; exit", shell=True, ready={"http": "/"})
    cluster.run("restart", "web")
    assert request(port).body == b"hello\n"


def test_worker_may_ask_for_more_time(cluster):
    more = f"{PROGRAMS}/notify EXTEND_TIMEOUT_USEC=20000000"
    line = f"trap '{more}; sleep 2; exit 0' TERM; {more}; sleep 2; {READY}; while :; do sleep 0.05; done"
    cluster.start({"app": shell(line, ready="notify", start_timeout="1s", stop_timeout="1s", stop_scope="main")})
    assert cluster.service("app")["state"] == "running" and events(cluster, "crash") == []
    assert cluster.run("stop", "app").output == "stopped app\n"


@pytest.mark.parametrize("command", ["node app.js", "uvicorn app:app --lifespan off --port ${PORT}",
                                     [UNSEEN_SERVER, "edge"]], ids=["node", "uvicorn", "edge"])
def test_burst_of_connections_is_spread_evenly(cluster, command):
    port = start_program(cluster, command, workers=4)
    connections = [dial(port) for _ in range(64)]
    for connection in connections:
        connection.sendall(GET)
    for connection in connections:
        assert connection.recv(999)
    listing = subprocess.run(["ss", "-Htnp", "state", "established", "sport", "=", str(port)], text=True,
                             capture_output=True, check=True).stdout
    held = collections.Counter(re.findall(r"pid=(\d+)", listing))
    for connection in connections:
        connection.close()
    assert sum(held.values()) == 64 and max(held.values()) <= 20, held


def test_stopped_peer_strands_no_connection(cluster):
    port = start_program(cluster, [UNSEEN_SERVER, "edge"], workers=2)
    stopped, running = cluster.pids("web")
    send_signal(stopped, signal.SIGSTOP)
    connections = [connect(port) for _ in range(30)]
    for connection in connections:
        connection.request("GET", "/")
        assert int(connection.getresponse().read()) == running
    send_signal(stopped, signal.SIGCONT)
    for connection in connections:
        connection.close()


def test_no_connection_is_reserved_for_a_wait_that_would_not_report_it(cluster):
    port = start_program(cluster, python("""
own = socket.create_server(("", port))
own.setblocking(False)
waiter = select.epoll()
waiter.register(own, select.EPOLLIN | select.EPOLLEXCLUSIVE)
while True:
    select.select([own], [], [], 0.05)
    if waiter.poll(0):
        own.accept()[0].sendall(b"hello")"""))
    with dial(port) as connection:
        assert connection.recv(9) == b"hello"


def test_our_worker_needs_no_pass_key(cluster):
    port = start_program(cluster, [str(WORKER)], workers=3, env={"ODUNC_STORE": "sqlite::memory:"})
    with Load(port, "/durum") as load:
        cluster.run("restart", "web")
    assert load.answered and load.lost == []
