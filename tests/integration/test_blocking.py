"""What a filesystem or a worker can hold up: its own service, and nothing else."""

import fcntl
import os
import shutil
import signal
import socket
import struct
import subprocess
import time

import pytest

from support.basics import alive, free_port, send_signal, wait_for
from support.services import all_ready, environment_of, events, idle, kill, needs_root, shell


class Mount:
    """A FUSE mirror of a directory, which caches nothing and can be frozen."""

    def __init__(self, cluster):
        self.source, self.path = cluster.dir / "source", cluster.dir / "mount"
        self.source.mkdir()
        self.path.mkdir()
        self.daemon = subprocess.Popen(["bindfs", "-f", "-o", "attr_timeout=0,entry_timeout=0", self.source, self.path])
        wait_for(lambda: os.path.ismount(self.path) or self.daemon.poll() is not None)

    def freeze(self):
        send_signal(self.daemon.pid, signal.SIGSTOP)

    def thaw(self):
        send_signal(self.daemon.pid, signal.SIGCONT)


@pytest.fixture
def mount(cluster):
    made = Mount(cluster)
    if made.daemon.poll() is not None:
        pytest.skip("FUSE cannot be mounted here")
    yield made
    made.thaw()
    cluster.run("shutdown", check=None)
    made.daemon.terminate()
    made.daemon.wait(10)


def others_are_supervised(cluster):
    """Every step has far less time than any limit of the supervisor's own."""
    began = time.monotonic()
    (before,) = all_ready(cluster, "other", 1)
    kill(before)
    all_ready(cluster, "other", 1, without=[before])
    cluster.run("restart", "other", timeout=10)
    assert time.monotonic() - began < 10


@needs_root
def test_a_frozen_directory_holds_up_only_its_service(cluster, mount):
    shutil.copy("/bin/sleep", mount.source / "app")
    app = idle(command=["./app", "600"], dir=str(mount.path), listen=f"unix:{mount.path}/app.sock", health={
        "exec": "true", "interval": "100ms", "failures": 1000}, **{"pass": "activation"})
    cluster.start({"app": app, "other": idle()}, hooks=[{"on": ["crash"], "command": "true"}])
    (before,) = cluster.pids("app")
    mount.freeze()
    send_signal(before, signal.SIGKILL)
    wait_for(lambda: cluster.pids("app", "starting") or not cluster.pids("app"))
    others_are_supervised(cluster)
    time.sleep(2.2)  # the listeners are checked every two seconds
    others_are_supervised(cluster)
    assert "a call on a filesystem hangs" in cluster.run("upgrade", check=1).stderr
    mount.thaw()
    all_ready(cluster, "app", 1, without=[before])


@needs_root
def test_a_frozen_directory_stops_no_other_service_at_boot(cluster, mount):
    mount.freeze()
    cluster.write({"app": idle(dir=str(mount.path)), "other": idle()})
    cluster.launch()
    wait_for(lambda: cluster.run("status", "other", check=None).returncode == 0)
    others_are_supervised(cluster)
    mount.thaw()
    all_ready(cluster, "app", 1)


@needs_root
def test_a_command_on_a_frozen_directory_gives_up_and_changes_nothing(cluster, mount):
    before = cluster.start({"app": idle(dir=str(mount.path)), "other": idle()}).pids("app")
    mount.freeze()
    restart = subprocess.Popen(cluster.command("restart", "app"), env=cluster.env, stderr=subprocess.PIPE, text=True)
    others_are_supervised(cluster)
    assert "app: its directory or files did not answer within 20s" in restart.communicate(timeout=40)[1]
    assert restart.returncode == 1 and cluster.pids("app") == before


def test_a_child_that_is_held_before_its_exec_holds_up_only_its_service(cluster):
    script = cluster.script("app", "#!/bin/sh\nexec sleep 600\n")
    (before,) = cluster.start({"app": idle(command=[str(script)], min_uptime=0), "other": idle()}).pids("app")
    handler = signal.signal(signal.SIGIO, signal.SIG_IGN)
    with open(script) as leased:
        fcntl.fcntl(leased, fcntl.F_SETLEASE, fcntl.F_WRLCK)  # whoever opens the file now waits
        kill(before)
        (child,) = wait_for(lambda: [pid for pid in cluster.pids("app", "starting") if pid])
        others_are_supervised(cluster)
        send_signal(child, signal.SIGSTOP)
    signal.signal(signal.SIGIO, handler)
    others_are_supervised(cluster)
    send_signal(child, signal.SIGCONT)
    assert all_ready(cluster, "app", 1) == [child]


def lingering_socket(server):
    """Whoever closes it last waits a minute, as its data cannot be sent."""
    client = socket.create_connection(server.getsockname())
    client.setblocking(False)
    with pytest.raises(BlockingIOError):
        while True:
            client.send(bytes(65536))
    client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 60))
    return client


@pytest.mark.parametrize("then", ["is read", "is left unread"])
def test_a_lingering_socket_in_a_notification_holds_up_nothing(cluster, then):
    cluster.start({"app": shell("exec sleep 600", min_uptime="20ms"), "other": idle()})
    (pid,) = cluster.pids("app")
    path = environment_of(pid)["NOTIFY_SOCKET"]
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
        sender.connect(path)
        send_signal(cluster.process.pid, signal.SIGSTOP)  # so that ours is not the last copy
        for _ in range(2):
            with lingering_socket(server) as client:
                socket.send_fds(sender, [b"STATUS=x"], [client.fileno()])
        if then == "is left unread":
            kill(pid)
        send_signal(cluster.process.pid, signal.SIGCONT)
        others_are_supervised(cluster)
        assert alive(pid) == (then == "is read")
        cluster.run("restart", "app", timeout=10)
        cluster.run("shutdown", timeout=10)


@needs_root
def test_a_service_on_a_frozen_directory_can_be_stopped_and_moved(cluster, mount):
    shutil.copy("/bin/sleep", mount.source / "app")
    app = idle(command=["./app", "600"], dir=str(mount.path), listen=free_port(), ready={"exec": "true"})
    (before,) = cluster.start({"app": app}).pids("app")
    mount.freeze()
    send_signal(before, signal.SIGKILL)
    wait_for(lambda: events(cluster, "crash"))
    assert "no further try" not in cluster.run("status", check=1).output
    cluster.run("stop", "app", timeout=10)
    cluster.write({"app": {**app, "dir": str(mount.source)}})
    cluster.run("reload", timeout=10)
    cluster.run("start", "app", timeout=10)


@needs_root
def test_time_spent_waiting_for_a_mount_is_not_uptime(cluster, mount):
    cluster.start({"app": shell("test $KUME_WORKER = 0 && exec sleep 600; sleep 0.2; exit 1", dir=str(mount.path))})
    mount.freeze()
    scale = subprocess.Popen(cluster.command("scale", "app", 2), env=cluster.env)
    time.sleep(1.3)
    mount.thaw()
    assert scale.wait(20) == 1


@needs_root
def test_an_upgrade_does_not_wait_for_a_keeper_that_is_stuck(cluster, mount):
    cluster.start({"app": shell("while sleep 0.05; do echo; done", min_uptime="20ms")}, logs={"dir": str(mount.path)})
    mount.freeze()
    time.sleep(0.3)
    assert "the keeper does not answer" in cluster.run("upgrade", check=1, timeout=6).stderr


def test_no_file_lies_among_the_descriptors_that_a_child_must_close(cluster):
    """Closing a file on a network mount can hang, and a child begins with a copy of the lowest descriptors."""
    cluster.write({"app": idle()})
    cluster.run("--detach")
    for _ in range(2):
        pid = cluster.status()["supervisor"]["pid"]
        assert {os.readlink(f"/proc/{pid}/fd/{fd}") for fd in range(3, 64)} == {"/dev/null"}
        cluster.run("upgrade")
