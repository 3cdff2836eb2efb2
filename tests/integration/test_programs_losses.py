"""What is cut or killed is counted truly, and told by the command, an event and a hook."""

import json
import socket
import ssl
import subprocess

import pytest

from support.basics import free_port, wait_for
from support.programs import (BODY, GET, PLAIN_SERVER, QUICK, accepted, begin_restart, copy_apps, dial, end_restart,
                              without_traffic_note, python, read_until, start_program)
from support.services import READY, events, shell

HOOKS = [{"on": ["cut", "killed", "gave_up"], "command": "cat >>hooked", "shell": True}]
UPGRADE = GET[:-2] + b"Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"


def hooked(cluster):
    return json.loads(wait_for((cluster.dir / "hooked").read_text))


@pytest.mark.parametrize("sent, awaited, words, status", [
    (GET.replace(b"/", b"/slow/60000", 1), b"", "1 request was cut", 4),
    (GET[:9], b"", "1 request was cut", 4),
    (UPGRADE, b"\r\n\r\n", "1 connection was cut", 0),
    (GET, BODY, "1 connection was closed", 0),
    (b"", b"", "1 connection was closed", 0),
], ids=["answer", "request", "websocket", "idle", "unused"])
def test_connection_that_outlasts_drain_timeout_is_reported(cluster, sent, awaited, words, status):
    copy_apps(cluster)
    port = free_port()
    service = {"command": "node app.js", "listen": f"http://127.0.0.1:{port}", "drain_timeout": "1s", **QUICK}
    cluster.start({"web": service}, hooks=HOOKS)
    with accepted(cluster, port) as connection:
        connection.sendall(sent)
        read_until(connection, awaited)
        output = cluster.run("restart", "web", check=status).output
        assert connection.recv(1) == b""
    event = hooked(cluster)
    assert words in output and output.count(" was ") == 2
    assert event["kind"] == "cut" and event["message"] in output


def test_request_that_a_handler_drops_is_counted(cluster):
    port = start_program(cluster, ["node", "-e", """
const server = require("http").createServer(() => console.log("asked")).listen(process.env.PORT);
process.on("SIGTERM", () => { server.closeAllConnections(); server.close(); });"""], drain_timeout=0)
    with accepted(cluster, port) as connection:
        connection.sendall(GET)
        wait_for(lambda: "asked" in cluster.log("web"))
        assert "1 request was cut" in cluster.run("restart", "web", check=4).output


def test_request_whose_client_has_left_is_not_counted(cluster):
    port = start_program(cluster, "node app.js", drain_timeout="1s")
    with accepted(cluster, port) as connection:
        connection.sendall(GET.replace(b"/", b"/slow/60000", 1))
    assert without_traffic_note(cluster.run("restart", "web").output) == "restarted web\n"


def test_client_that_has_only_finished_sending_is_counted(cluster):
    port = start_program(cluster, python("""
client = socket.create_server(("", port)).accept()[0]
while client.recv(99):
    pass
print("asked")
time.sleep(600)"""), drain_timeout=0)
    with dial(port) as connection:
        connection.sendall(GET)
        connection.shutdown(socket.SHUT_WR)
        wait_for(lambda: "asked" in cluster.log("web"))
        assert "1 connection was cut" in cluster.run("restart", "web").output


@pytest.mark.parametrize("answer", [
    'client.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\nwhole")',
    'ctypes.CDLL(None).dprintf(client.fileno(), b"HTTP/1.0 200 OK\\r\\n\\r\\nwhole"); client.close()',
], ids=["ended_by_exit", "written_unseen"])
def test_whole_answer_after_the_signal_is_no_cut(cluster, answer):
    port = start_program(cluster, python(f"""
import ctypes, signal
client = socket.create_server(("", port)).accept()[0]
client.recv(99)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
print("asked")
signal.sigwait([signal.SIGTERM])
{answer}
os._exit(0)"""), drain_timeout=0)
    with dial(port) as connection:
        connection.sendall(GET)
        wait_for(lambda: "asked" in cluster.log("web"))
        assert without_traffic_note(cluster.run("restart", "web").output) == "restarted web\n"
        read_until(connection, b"whole")


def test_pause_in_another_protocol_gets_drain_timeout(cluster):
    with accepted(cluster, start_program(cluster, [PLAIN_SERVER, "lines"], "{}")) as connection:
        connection.sendall(b"0\n")
        assert connection.recv(99) == b"done\n"
        restart = begin_restart(cluster)
        connection.settimeout(3)
        with pytest.raises(TimeoutError):
            connection.recv(1)
    assert end_restart(restart) == "restarted web\n"


def test_tls_app_that_drains_itself_is_signalled_at_once_and_loses_nothing(cluster):
    subprocess.run("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=a".split() +
                   ["-keyout", "pem", "-out", "pem"], cwd=cluster.dir, check=True, capture_output=True)
    port = start_program(cluster, ["node", "-e", """
const pem = require("fs").readFileSync("pem");
const server = require("https").createServer({key: pem, cert: pem}, (request, response) => {
  console.log("asked");
  process.on("SIGTERM", () => setTimeout(() => response.setHeader("Connection", "close").end("whole"), 300));
}).listen(process.env.PORT);
process.on("SIGTERM", () => server.close());"""], "{}", workers=1, overlap=True, drain_timeout=0)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with context.wrap_socket(accepted(cluster, port)) as connection:
        connection.sendall(GET)
        wait_for(lambda: "asked" in cluster.log("web"))
        assert without_traffic_note(cluster.run("restart", "web").output) == "restarted web\n"
        read_until(connection, b"whole")
    assert events(cluster, "cut") == []


@pytest.mark.parametrize("line", [f"trap '' TERM; {READY}; exec sleep 600",
                                  f"(trap '' TERM; {READY}; exec sleep 600) & wait"], ids=["main", "descendant"])
def test_job_that_outlasts_stop_timeout_is_named(cluster, line):
    cluster.start({"jobs": shell(line, stop_timeout="300ms", min_uptime="50ms", ready="notify")}, hooks=HOOKS)
    output = cluster.run("restart", "jobs", check=4).output
    event = hooked(cluster)
    assert "SIGKILL went to sleep (pid" in output and "stop_timeout" in output
    assert event["kind"] == "killed" and event["message"] in output
    assert "SIGKILL went to sleep" in cluster.run("shutdown").output


def test_giving_up_runs_a_hook(cluster):
    cluster.start({"app": {"command": ["false"], "backoff": {"min": "1ms", "max_restarts": 2}}}, hooks=HOOKS)
    event = hooked(cluster)
    assert event["kind"] == "gave_up" and "exited with code 1" in event["message"]
    assert len(events(cluster, "crash")) == 3
