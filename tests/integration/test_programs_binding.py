"""How programs come by the socket, and what is said when they can't."""

import os
import re
import shutil
import signal
import socket
import subprocess

import pytest

from support.basics import BUILD, PROGRAMS, SUPERVISOR, alive, free_port, send_signal, wait_for
from support.client import request
from support.programs import (BODY, PLAIN_SERVER, QUICK, assert_lossless_restarts, build_go_example,
                              build_plain_server, copy_apps, python, start_program)

LIBRARY = BUILD / "lib/kume/libkume_preload.so"


def get_from(host, port, path):
    with socket.create_connection((host, port), timeout=20) as connection:
        connection.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
        return connection.makefile("rb").read().partition(b"\r\n\r\n")[2]


def need_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("no IPv6")


@pytest.mark.parametrize("host, peer", [("0.0.0.0", b"127.0.0.1"), ("::", b"::ffff:127.0.0.1"),
                                        ("::1", b"::ffff:127.0.0.1"), ("192.0.2.1", b"127.0.0.1")])
def test_listen_decides_what_is_exposed_whatever_host_the_app_names(cluster, host, peer):
    if ":" in host:
        need_ipv6()
    port = start_program(cluster, "node app.js", env={"HOST": host})
    assert request(port, "/peer").body == peer
    with pytest.raises(ConnectionRefusedError):
        get_from("127.0.0.2", port, "/")


def test_ipv4_app_on_an_ipv6_listener(cluster):
    need_ipv6()
    port = start_program(cluster, "python3 app.py", "http://[::1]:{}")
    assert get_from("::1", port, "/peer") == b"127.0.0.1"


def test_app_that_binds_once_serves_every_listener_with_that_port(cluster):
    copy_apps(cluster)
    for command in ("node app.js", "python3 app.py", PLAIN_SERVER + " stdio"):
        port, hosts = free_port(), ["127.0.0.1", "127.0.0.2"]
        cluster.write({"web": {"command": command, "listen": [f"{host}:{port}" for host in hosts], **QUICK}})
        cluster.run("reload") if cluster.process else cluster.start()
        assert [get_from(host, port, "/") for host in hosts] == [BODY, BODY]
        assert_lossless_restarts(cluster, port, keep_alive=False, restarts=2)


def test_app_that_binds_each_host_keeps_their_clients_apart(cluster):
    port, hosts = free_port(), ["127.0.0.1", "127.0.0.2"]
    command = python(f"""
servers = {{socket.create_server((host, port)): host for host in {hosts}}}
while True:
    for server in select.select(servers, [], [])[0]:
        with server.accept()[0] as client:
            client.recv(99)
            client.send(b"HTTP/1.0 200 OK\\r\\n\\r\\n" + servers[server].encode())""")
    cluster.start({"web": {"command": command, "listen": [f"{host}:{port}" for host in hosts], **QUICK}})
    assert [get_from(host, port, "/").decode() for host in hosts * 3] == hosts * 3


def test_wrapper_that_closes_descriptors_and_unsets_notify_socket(cluster):
    port = start_program(cluster, "exec env -u NOTIFY_SOCKET node app.js 3<&-", shell=True, workers=2)
    assert_lossless_restarts(cluster, port, restarts=2)


def test_unix_path_outlives_an_app_that_unlinks_it(cluster):
    path = cluster.dir / "web.sock"
    command = python(f"import app, socketserver\nos.unlink({str(path)!r})\n"
                     "app.Handler.setup = lambda s: (socketserver.StreamRequestHandler.setup(s),"
                     " setattr(s, 'client_address', ('', 0)))\n"
                     "socketserver.ThreadingUnixStreamServer('web.sock', app.Handler).serve_forever()")
    start_program(cluster, command, f"unix:{path}", env={"PORT": "0"})
    inode = path.stat().st_ino
    assert_lossless_restarts(cluster, path, keep_alive=False, restarts=3)
    assert path.stat().st_ino == inode


def test_app_cannot_shrink_block_or_shut_down_the_shared_listener(cluster):
    start_program(cluster, python("""
import fcntl, struct
def report():
    flags = int(open("/proc/self/fdinfo/3").read().split()[3], 8)
    info = socket.socket(fileno=os.dup(3)).getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 32)
    return bool(flags & os.O_NONBLOCK), info[0], struct.unpack_from("I", info, 28)[0]
before = report()
own = socket.create_server(("", port), backlog=1)
own.setblocking(True)
fcntl.fcntl(own, fcntl.F_SETFL, 0)
select.select([own], [], [], 0)
own.shutdown(socket.SHUT_RDWR)
print("seen", os.get_blocking(own.fileno()), before[0], report() == before, flush=True)
time.sleep(600)"""))
    wait_for(lambda: "seen" in cluster.log("web"))
    assert "seen True True True" in cluster.log("web")


def test_blocking_accept_honours_sa_restart(cluster):
    port = start_program(cluster, [PLAIN_SERVER])
    [worker] = cluster.pids("web")
    for _ in range(20):
        send_signal(worker, signal.SIGUSR1)
        assert request(port).body == BODY
    assert cluster.pids("web") == [worker]
    wait_for(lambda: not alive(worker) or send_signal(worker, signal.SIGUSR2))
    wait_for(lambda: "accept: Interrupted system call" in cluster.log("web"))


def test_listening_is_not_ready_until_it_waits(cluster):
    copy_apps(cluster)
    command = python("own = socket.create_server(('', port))\nprint('listening', flush=True)\n"
                     "while not os.path.exists('go'): select.select([], [], [], 0.02)\nown.accept()")
    cluster.write({"web": {"command": command, "listen": free_port(), **QUICK}})
    cluster.launch()
    wait_for(lambda: "listening" in cluster.log("web"))
    assert [len(cluster.pids("web", "starting")) for _ in range(10)] == [1] * 10
    (cluster.dir / "go").touch()
    wait_for(lambda: cluster.pids("web"))


def test_worker_that_binds_while_the_supervisor_is_dead_waits_for_the_next(cluster):
    copy_apps(cluster)
    port = free_port()
    command = "echo up; until [ -e go ]; do sleep 0.02; done; echo binding; exec " + PLAIN_SERVER
    cluster.write({"web": {"command": command, "shell": True, "listen": port, **QUICK}})
    cluster.launch()
    wait_for(lambda: "up" in cluster.log("web"))
    before = cluster.pids("web", "starting")
    cluster.process.kill()
    cluster.process.wait()
    (cluster.dir / "go").touch()
    wait_for(lambda: "binding" in cluster.log("web"))
    cluster.start()
    assert request(port).body == BODY
    assert wait_for(lambda: cluster.pids("web")) == before


def failed_release(cluster, command, **keys):
    """What `reload` says when a working service is changed to this command."""
    port = start_program(cluster, [PLAIN_SERVER])
    cluster.write({"web": {"command": command, "listen": f"http://127.0.0.1:{port}", "start_timeout": "3s", **keys}})
    output = cluster.run("reload", check=1).output
    assert request(port).body == BODY
    return " ".join(output.split())


def test_static_program_is_told_to_use_activation(cluster):
    build_plain_server(cluster, "musl-gcc", "-static")
    output = failed_release(cluster, "./server", **{"pass": "preload"})
    assert "statically linked" in output and "pass: proxy" in output and "pass: activation" in output


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_setuid_program_is_told_to_use_activation(cluster):
    if os.statvfs(cluster.dir).f_flag & os.ST_NOSUID:
        pytest.skip("setuid has no effect here")
    server = shutil.copy(PLAIN_SERVER, cluster.dir / "server")
    shutil.chown(server, "nobody")
    server.chmod(0o4700)
    assert "is setuid" in failed_release(cluster, "./server")


def test_program_built_with_address_sanitizer(cluster):
    build_plain_server(cluster, "gcc", "-fsanitize=address")
    assert_lossless_restarts(cluster, start_program(cluster, "./server"), restarts=2)


def test_go_program_that_binds_is_told_to_use_activation(cluster):
    source = cluster.script("main.go", """package main
import ("log"; "net/http"; "os")
func main() { log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Getenv("PORT"), nil)) }""")
    subprocess.run(["go", "build", "-o", cluster.dir / "server", source], check=True)
    output = failed_release(cluster, "./server", **{"pass": "preload"})
    assert "Go program" in output and "pass: proxy" in output and "pass: activation" in output


def test_go_program_that_takes_the_socket_needs_no_pass_key(cluster):
    build_go_example(cluster)
    port = start_program(cluster, "./app; exit", shell=True)
    assert len(cluster.pids("web")) == 1 and request(port).body == b"hello\n"


def test_wrapper_that_drops_the_library_is_named(cluster):
    assert "clears the environment" in failed_release(cluster, ["env", "-u", "LD_PRELOAD", PLAIN_SERVER])


def test_app_on_another_port_is_told_both_ports(cluster):
    other = free_port()
    output = failed_release(cluster, python(f"socket.create_server(('127.0.0.1', {other})).accept()"))
    assert re.search(rf"listens on port {other}, not port \d+ \(\$PORT\)", output)


def test_installation_with_a_space_in_its_path_that_only_root_can_read(cluster):
    home = cluster.dir / "my kume"
    shutil.copytree(LIBRARY.parent, home / "lib/kume", symlinks=True)
    (home / "bin").mkdir()
    cluster.program = shutil.copy(SUPERVISOR, home / "bin")
    home.chmod(0o700)
    shutil.copy(PLAIN_SERVER, cluster.dir / "server")
    port = start_program(cluster, "./server", **({"user": "nobody"} if os.geteuid() == 0 else {}))
    assert_lossless_restarts(cluster, port, restarts=2)


def test_other_descendants_are_undisturbed(cluster):
    start_program(cluster, python("""
import subprocess
datagrams = socket.socket(type=socket.SOCK_DGRAM)
datagrams.bind(("127.0.0.1", port))
datagrams.sendto(b"udp", ("127.0.0.1", port))
private = socket.create_server(("127.0.0.1", 0))
client = socket.create_connection(private.getsockname())
client.send(b"tcp")
piped = subprocess.getoutput("echo pipe | gzip | gunzip")
print("seen", datagrams.recv(9).decode(), private.accept()[0].recv(9).decode(), piped, flush=True)
socket.create_server(("", port)).accept()"""))
    wait_for(lambda: "seen udp tcp pipe\n" in cluster.log("web"))


def test_library_makes_no_system_call_in_a_descendant_without_the_socket(cluster):
    start_program(cluster, f"{PROGRAMS}/sandboxed; echo status $?; exec {PLAIN_SERVER}", shell=True)
    wait_for(lambda: "status" in cluster.log("web"))
    assert "undisturbed\n" in cluster.log("web") and "status 0" in cluster.log("web")


@pytest.mark.parametrize("unix", [False, True])
def test_address_is_free_until_the_worker_has_bound_it(cluster, unix):
    path = cluster.dir / "web.sock"
    family, address = ("AF_UNIX", repr(str(path))) if unix else ("AF_INET", "('127.0.0.1', port)")
    command = python(f"""
def answers():
    with socket.socket(socket.{family}) as client:
        return client.connect_ex({address}) == 0
assert not answers(), "another instance is listening"
own = socket.create_server({address}, family=socket.{family})
assert answers()
while True:
    own.accept()""")
    start_program(cluster, command, f"unix:{path}" if unix else "{}", workers=2, env={"PORT": "0"} if unix else {})
    cluster.run("restart", "web")


@pytest.mark.parametrize("hosts", [["0.0.0.0", "::"], ["::1", "127.0.0.1"]])
@pytest.mark.parametrize("listen", ["127.0.0.1", "[::]"])
def test_app_that_binds_both_families_sees_each_client_in_its_own(cluster, hosts, listen):
    need_ipv6()
    port = start_program(cluster, python(f"""
servers = [socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
           for host in {hosts}]
while True:
    for server in select.select(servers, [], [])[0]:
        client, peer = server.accept()
        client.recv(99)
        client.send(b"HTTP/1.0 200 OK\\r\\n\\r\\n" + peer[0].encode())
        client.close()"""), listen + ":{}")
    for host in ["127.0.0.1", "::1"] if listen == "[::]" else ["127.0.0.1"]:
        assert {get_from(host, port, "/").decode() for _ in range(10)} == {host}


SHOW_ACTIVATION = python("print('offered', [name for name in os.environ if 'LISTEN_' in name] != [])\n"
                         "socket.create_server(('', port)).accept()")


@pytest.mark.parametrize("command, keys, offered", [
    (SHOW_ACTIVATION, {}, True),
    (SHOW_ACTIVATION, {"pass": "preload"}, False),
    ([*SHOW_ACTIVATION, "--bind=:${PORT}"], {}, False),
    ([*SHOW_ACTIVATION, "--id=1${PORT}"], {}, True),
    (["sh", "-c", '"$@"; exit', "sh", *SHOW_ACTIVATION], {}, False),
    (["bash", "-c", 'exec "$@"', "bash", *SHOW_ACTIVATION], {}, True),
    (["timeout", "600", "bash", "-c", '"$@"; exit', "bash", *SHOW_ACTIVATION], {}, False),
])
def test_activation_is_offered_only_to_a_main_process_that_is_not_told_to_bind(cluster, command, keys, offered):
    start_program(cluster, command, **keys)
    wait_for(lambda: f"offered {offered}" in cluster.log("web"))


def test_gunicorn_keeps_its_other_sockets(cluster):
    port = start_program(cluster, "gunicorn -b 127.0.0.1:${PORT} -b unix:own.sock app", overlap=False)
    assert request(port).body == request(cluster.dir / "own.sock").body == BODY


def test_address_is_free_again_once_the_worker_has_closed_it(cluster):
    start_program(cluster, python("""
socket.create_server(("", port)).close()
assert socket.socket().connect_ex(("127.0.0.1", port)) != 0
socket.create_server(("", port)).accept()"""))
    assert cluster.service("web")["state"] == "running"


def test_worker_does_not_remove_the_pid_file_of_its_replacement(cluster):
    start_program(cluster, python("""
import signal
open("web.pid", "w").write("%d\\n" % os.getpid())
signal.signal(signal.SIGTERM, lambda *_: os._exit(os.unlink("web.pid") or 0))
socket.create_server(("", port)).accept()"""))
    cluster.run("restart", "web")
    assert [int((cluster.dir / "web.pid").read_text())] == cluster.pids("web")
    cluster.run("stop", "web")
    assert not (cluster.dir / "web.pid").exists()


def test_library_needs_libc_alone():
    dynamic = subprocess.run(["readelf", "-d", LIBRARY], capture_output=True, text=True, check=True).stdout
    needed = re.findall(r"NEEDED.*\[(.*)\]", dynamic)
    assert [name for name in needed if not name.startswith("ld-")] == ["libc.so.6"]
