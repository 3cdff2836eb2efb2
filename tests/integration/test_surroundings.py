"""What a worker's process is given."""

import grp
import os
import pwd
import resource
import shutil
import socket
import stat
import subprocess
import time
from pathlib import Path

import pytest

from support.basics import SANITIZED, free_port, wait_for
from support.client import get_json
from support.services import (READY, all_ready, as_nobody, environment_of, idle, install_copy, named,
                              needs_root, shell, status_of, web)

QEMU = f"qemu-{os.uname().machine}"


def test_directory_umask_nice_and_limits(cluster):
    (cluster.dir / "sub").mkdir()
    cluster.write({"set": idle(dir="sub", umask="027", nice=19, limits={"nofile": 321}), "unset": idle()})
    cluster.launch("prlimit", "--nofile=1000:")
    wait_for(lambda: "every service is ready" in cluster.console())
    (pid,), (plain,) = cluster.pids("set"), cluster.pids("unset")
    assert Path(f"/proc/{pid}/cwd").readlink() == cluster.dir / "sub"
    assert Path(f"/proc/{plain}/cwd").readlink() == cluster.dir
    assert status_of(pid)["Umask"] == "0027" and os.getpriority(os.PRIO_PROCESS, pid) == 19
    assert resource.prlimit(pid, resource.RLIMIT_NOFILE)[0] == 321
    assert resource.prlimit(plain, resource.RLIMIT_NOFILE)[0] == 1000


def test_the_environment(cluster):
    cluster.env.update(KEPT="outer", SECRET="s", LISTEN_FDS="9", WATCHDOG_USEC="5", NOTIFY_SOCKET="@outer",
                       KUME_LEASE="@outer", KUME_EVENT="crash")
    (cluster.dir / ".env").write_text("FROM_FILE=file\nBOTH=file\n")
    port = free_port()
    listen = [{"address": "unix:a.sock", "name": "local"}, port]
    cluster.start({"app": idle(workers=2, listen=listen, inherit_env=["KEPT", "KUME_TEST"], env_file=".env",
                               env={"BOTH": "env", "OWN": "${KUME_WORKER}-${FROM_FILE}"}, **{"pass": "activation"}),
                   "bare": idle()})
    pid = cluster.pids("app")[1]
    given = environment_of(pid)
    assert given.items() >= {
        "KEPT": "outer", "FROM_FILE": "file", "BOTH": "env", "OWN": "1-file", "PORT": str(port),
        "KUME_SERVICE": "app", "KUME_WORKER": "1", "KUME_CONFIG": str(cluster.config), "LISTEN_FDS": "2",
        "LISTEN_PID": str(pid), "LISTEN_FDNAMES": "local:app"}.items()
    assert "SECRET" not in given and stat.S_IMODE(os.stat(given["KUME_STATE_DIR"]).st_mode) == 0o700
    bare = environment_of(cluster.pids("bare")[0])
    assert bare["SECRET"] == "s" and bare["NOTIFY_SOCKET"] != "@outer"
    assert not {"LISTEN_FDS", "LISTEN_PID", "WATCHDOG_USEC", "PORT", "KUME_LEASE", "KUME_EVENT"} & bare.keys()


@needs_root
def test_another_user_inherits_no_secret(cluster):
    cluster.env.update(TOKEN="secret", LC_TIME="C", TZ="UTC")
    probe = {"exec": 'test -z "$TOKEN"', "shell": True}
    cluster.start({"other": idle(user="nobody", env={"NAMED": "${TOKEN}"}, ready=probe), "same": idle(user="root"),
                   "all": idle(user="nobody", inherit_env=True), "one": idle(user="nobody", inherit_env=["TOKEN"])})
    given = environment_of(cluster.pids("other")[0])
    assert given.items() >= {"PATH": cluster.env["PATH"], "LC_TIME": "C", "TZ": "UTC", "NAMED": "secret"}.items()
    assert not {"TOKEN", "XDG_STATE_HOME"} & given.keys()
    for name in ("same", "all", "one"):
        assert environment_of(cluster.pids(name)[0])["TOKEN"] == "secret"


@needs_root
def test_as_pid_1_another_user_inherits_everything(cluster):
    cluster.env.update(TOKEN="meant")
    cluster.write({"app": shell("echo token $TOKEN; sleep 600", user="nobody")})
    cluster.launch("unshare", "--pid", "--fork", "--kill-child", "--mount-proc")
    wait_for(lambda: "token meant" in cluster.console())


@pytest.mark.skipif(SANITIZED or not shutil.which(QEMU), reason="needs qemu-user, and a build with no sanitizer")
def test_it_runs_under_qemu_user(cluster):
    broken = idle(command=[str(cluster.script("broken", "no first line\n"))], autostart=False)
    cluster.write({"web": web(port := free_port(), **{"pass": "auto"}), "broken": broken,
                   "app": shell(f"(setsid sleep 600 &); {READY}; tail -f /dev/null", tty=True, stdin="open")})
    cluster.launch(QEMU)
    wait_for(lambda: "every service is ready" in cluster.console(), 60)
    cluster.run("restart", "web")
    assert get_json(port, "/durum")["pid"] == cluster.pids("web")[0]
    assert "a script needs a #! line" in cluster.run("start", "broken", check=1).output
    cluster.run("stop", "app")
    assert named(cluster, "sleep") == []


def test_workers_auto_counts_the_cpus_that_it_may_use(cluster):
    cluster.write({"app": idle(workers="auto")})
    cluster.launch("taskset", "-c", str(min(os.sched_getaffinity(0))))
    wait_for(lambda: "every service is ready" in cluster.console())
    assert len(cluster.pids("app")) == 1


@needs_root
def test_a_user_gets_its_ids_groups_and_home(cluster):
    (cluster.dir / "passwd").write_text(Path("/etc/passwd").read_text() + "ayse:x:4321:4321::/home/ayse:/bin/sh\n")
    (cluster.dir / "group").write_text(Path("/etc/group").read_text() + "ayse:x:4321:\nextra:x:4322:ayse\n")
    line = "echo by name > /dev/stdout; touch $KUME_STATE_DIR/mine; exec sleep 600"
    cluster.write({"app": shell(line, user="ayse", min_uptime="200ms")})
    mount = f"mount --bind {cluster.dir}/passwd /etc/passwd && mount --bind {cluster.dir}/group /etc/group"
    cluster.launch("unshare", "--mount", "sh", "-c", mount + ' && exec "$@"', "sh")
    wait_for(lambda: "every service is ready" in cluster.console())
    (pid,) = cluster.pids("app")
    wait_for(lambda: status_of(pid)["Name"] == "sleep")
    ids = status_of(pid)
    assert set(ids["Uid"].split()) == set(ids["Gid"].split()) == {"4321"}
    assert sorted(ids["Groups"].split()) == ["4321", "4322"] and int(ids["CapEff"], 16) == 0
    given = environment_of(pid)
    assert (given["HOME"], given["USER"]) == ("/home/ayse", "ayse")
    assert (Path(given["KUME_STATE_DIR"]) / "mine").exists()
    wait_for(lambda: "by name" in cluster.log("app"))


@needs_root
def test_a_worker_of_another_user_can_touch_nothing_of_the_supervisors(cluster):
    install_copy(cluster)
    cluster.start({"app": idle(user="nobody"), "other": idle(command="sh -c 'echo x; exec sleep 600'")})
    site = Path(environment_of(cluster.pids("app")[0])["KUME_PEERS"]).parent
    wait_for(lambda: cluster.log("other"))
    private = [site, cluster.dir / "state", *site.iterdir(), *(cluster.dir / "state").rglob("*")]
    nobody = {"user": "nobody", "group": "nogroup", "extra_groups": []}
    writable = [path.name for path in private if subprocess.run(["test", "-w", path], **nobody).returncode == 0]
    # These check who is calling.
    sockets = {"control.sock", *(path.name for path in site.glob("*.notify"))}
    assert sorted(set(writable) - sockets) == ["app", "app.peers"]
    assert subprocess.run(cluster.command("stop", "other"), capture_output=True, **nobody).returncode != 0
    assert len(cluster.pids("other")) == 1


@needs_root
def test_another_users_notification_is_ignored(cluster):
    cluster.write({"app": shell(f"until test -e go; do sleep 0.02; done; {READY}; sleep 600", ready="notify")})
    cluster.launch()
    wait_for(lambda: "started, generation" in cluster.console())
    name = environment_of(cluster.pids("app", "starting")[0])["NOTIFY_SOCKET"]
    send = f"import socket as s; s.socket(s.AF_UNIX, s.SOCK_DGRAM).sendto(b'READY=1', '{name}')"
    tag = resource.prlimit(cluster.pids("app", "starting")[0], 10)[0]  # RLIMIT_LOCKS, which anyone can copy
    subprocess.run(["prlimit", f"--locks={tag}:", "/usr/bin/python3", "-c", send], user="nobody", cwd="/", check=True)
    assert cluster.pids("app") == []
    (cluster.dir / "go").touch()
    all_ready(cluster, "app", 1)


@needs_root
@pytest.mark.parametrize("listens", [False, True])
def test_the_notify_socket_is_a_file_that_goes_with_its_worker(cluster, listens):
    # It opens the name as a path, as Puma and Sidekiq do, and gives up root first.
    code = ("import os, socket, time; os.setuid(65534); s = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM); "
            "s.connect(os.environ['NOTIFY_SOCKET']); s.send(b'READY=1')\n"
            "while True: s.send(b'WATCHDOG=1'); time.sleep(0.02)")
    listen = {"listen": free_port()} if listens else {}
    cluster.start({"app": idle(command=["/usr/bin/python3", "-c", code], workers=2, ready="notify", watchdog="1s",
                               **listen)})
    pids = all_ready(cluster, "app", 2)
    paths = {Path(environment_of(pid)["NOTIFY_SOCKET"]) for pid in pids}
    assert len(paths) == 2 and all(path.is_socket() for path in paths)
    cluster.run("upgrade")
    time.sleep(1.5)  # past the watchdog
    assert cluster.pids("app") == pids
    cluster.run("stop", "app")
    wait_for(lambda: not any(path.exists() for path in paths))


@needs_root
def test_the_listener_is_lent_in_a_chroot(cluster):
    (cluster.dir / "empty").mkdir()
    code = ("import os, socket; os.chroot('empty'); s = socket.socket(); "
            "s.bind((b'127.0.0.1', int(os.environ['PORT']))); s.listen()\n"
            "while True: s.accept()[0].sendall(b'hello')")
    cluster.start({"app": idle(command=["/usr/bin/python3", "-c", code], listen=(port := free_port()))})
    with socket.create_connection(("127.0.0.1", port), 10) as connection:
        assert connection.recv(5) == b"hello"


def test_a_days_work_without_root(cluster):
    as_nobody(cluster)
    port = free_port()
    cluster.write({"app": web(port, command=["${KUME_BIN}/worker"], workers=2, env={})})
    cluster.run("--detach")
    assert get_json(port, "/odunc")["toplam"] == 1
    for command in (["restart", "app"], ["scale", "app", 3], ["reload"], ["upgrade"], ["stop", "app"],
                    ["start", "app"], ["status"], ["logs"], ["events"]):
        cluster.run(*command)
    assert get_json(port, "/odunc")["toplam"] == 2
    cluster.write({"app": idle(user="root")})
    assert "root" in cluster.run("reload", check=1).output


def test_several_listeners_of_every_family(cluster):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("no IPv6 on loopback")
    four, six = free_port(), free_port()
    group = grp.getgrgid(os.getgid() or 1).gr_name
    path = {"address": "unix:run/app.sock", "mode": "0640", "owner": f"{pwd.getpwuid(os.getuid()).pw_name}:{group}"}
    cluster.start({"app": web([four, f"[::1]:{six}", path])})
    (pid,) = cluster.pids("app")
    made = (cluster.dir / "run/app.sock").stat()
    assert (stat.S_IMODE(made.st_mode), made.st_gid) == (0o640, os.getgid() or 1)
    assert get_json(four, "/durum")["pid"] == get_json(cluster.dir / "run/app.sock", "/durum")["pid"] == pid
    with socket.create_connection(("::1", six), 10) as connection:
        connection.sendall(b"GET /durum HTTP/1.1\r\nHost: x\r\n\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 200")
    cluster.run("stop", "app")
    assert list((cluster.dir / "run").iterdir()) == []
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", four))
