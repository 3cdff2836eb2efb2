"""`sandbox`, and the refusal of limits that a machine cannot enforce. tests/vm has those that need cgroups."""

import ctypes
import os
import shutil
from pathlib import Path

import pytest
import yaml

from compat.program import groups
from compat.scratch import Scratch
from support.basics import SOURCE, free_port, wait_for
from support.client import Load, request
from support.services import all_ready, events, idle, kill, needs_root, shell, status_of
from support.status_port import control_socket, serve

LANDLOCK = ctypes.CDLL(None).syscall(444, None, ctypes.c_size_t(0), 1)
needs_landlock = pytest.mark.skipif(LANDLOCK < 2, reason="this kernel has no Landlock of version 2 or later")


def attempts(cluster, prelude="", **statements):
    """Runs each statement of Python in the surroundings of the service `app`, and gives those that succeeded."""
    code = f"""import os, socket\n{prelude}
for name, statement in {statements!r}.items():
    try:
        exec(statement)
        print(name)
    except OSError:
        pass"""
    return set(cluster.run("exec", "app", "--", "/usr/bin/python3", "-S", "-c", code).stdout.split())


def open_to_all(cluster, *names):
    for name in names:
        (cluster.dir / name).mkdir()
        (cluster.dir / name).chmod(0o777)
        cluster.script(f"{name}/file", "kept").chmod(0o666)


@needs_landlock
def test_it_changes_only_its_own_paths(any_user):
    cluster = any_user
    open_to_all(cluster, "data", "other")
    probe = {"exec": ["sh", "-c", "! touch other/probe && touch data/probe"], "interval": "100ms"}
    cluster.start({"app": shell("touch other/worker; touch data/worker; exec sleep 600", ready=probe,
                                min_uptime="20ms", sandbox={"writable": "data"})})
    wait_for((cluster.dir / "data/worker").exists)
    assert (cluster.dir / "data/probe").exists()
    allowed = {
        "write": "open('data/new', 'w').write('x')", "move": "os.mkdir('data/d'); os.rename('data/new', 'data/d/new')",
        "state": "open(os.environ['KUME_STATE_DIR'] + '/x', 'w')", "temp": "open(os.environ['TMPDIR'] + '/x', 'w')",
        "null": "open('/dev/null', 'w')", "read": "open('other/file').read()", "terminal": "os.openpty()"}
    assert attempts(
        cluster, **allowed, append="open('other/file', 'a')", create="open('other/new', 'w')",
        delete="os.unlink('other/file')", truncate="os.truncate('other/file', 0)",
        truncate_on_open="os.open('other/file', os.O_RDONLY | os.O_TRUNC)", take="os.rename('other/file', 'data/f')",
        link="os.link('other/file', 'data/link')", config="open('kume.yaml', 'a')",
        through_symlink="os.symlink('../other/file', 'data/s'); open('data/s', 'w')",
        device="os.mknod('data/null', 0o20666, os.makedev(1, 3))") == set(allowed)
    assert os.listdir(cluster.dir / "other") == ["file"] and (cluster.dir / "other/file").read_text() == "kept"
    status = status_of(cluster.pids("app")[0])
    assert status["NoNewPrivs"] == "1" and int(status["CapPrm"], 16) & ~0x4eb == 0
    assert str(cluster.dir / "data") in cluster.run("describe", "app").stdout


@needs_landlock
def test_readable_limits_reading_and_executing(cluster):
    open_to_all(cluster, "code", "other")
    shutil.copy("/bin/true", cluster.dir / "other")
    cluster.start({"app": idle(sandbox={"readable": ["code"]})})
    assert attempts(
        cluster, read="open('code/file').read()", system="open('/etc/passwd').read()", write="open('code/file', 'a')",
        other="open('other/file')", listing="os.listdir('other')", execute="os.execv('other/true', ['true'])",
        end="pass") == {"read", "system", "end"}


@needs_landlock
def test_it_cannot_command_a_supervisor_of_its_own_user(any_user):
    cluster = any_user
    serve(cluster, {"app": idle(sandbox=True), "other": idle()})
    before = cluster.pids("other")
    shed_mark = 'ulimit -x unlimited; exec "$0" -c "$KUME_CONFIG" "$@"'
    for command in ["stop", "other"], ["dashboard"]:
        done = cluster.run("exec", "app", "--", "bash", "-c", shed_mark, cluster.program, *command, check=None)
        assert done.returncode != 0 and "sandbox" in done.stderr, done.output
    keeper = Path(control_socket(cluster)).with_name("keeper.sock")
    assert (cluster.dir / "state/.token").exists()
    assert attempts(
        cluster, token="open('state/.token')", config="open('kume.yaml').read()",
        memory=f"open('/proc/{cluster.process.pid}/mem', 'rb')", signal=f"os.kill({cluster.process.pid}, 0)",
        keeper_hangs_up=f"s = socket.socket(socket.AF_UNIX); s.connect('{keeper}');"
                        "s.settimeout(10); assert s.recv(1) == b''",
    ) == {"config", "keeper_hangs_up"} | ({"signal"} if LANDLOCK < 6 else set())
    assert cluster.pids("other") == before


@needs_landlock
def test_a_token_file_is_hidden_and_sockets_fit_in_the_temporary_directory(cluster):
    app = {"command": ["sleep", "600"], "min_uptime": "20ms", "sandbox": {"readable": ["."]}}
    cluster.start({"app": app}, state_dir="s" * 70, status={"listen": free_port(), "token_file": "token"})
    assert (cluster.dir / "token").exists()
    assert attempts(cluster, token="open('token')", config="open('kume.yaml')",
                    bind="socket.socket(socket.AF_UNIX).bind(os.environ['TMPDIR'] + '/' + 'x' * 32)") == {
        "config", "bind"}

    # A sandbox cannot be changed, so only new workers can be kept from another token.
    old = cluster.pids("app")
    cluster.write({"app": app}, state_dir="s" * 70, status={"listen": free_port(), "token_file": "other"})
    cluster.run("reload")
    assert (cluster.dir / "other").exists() and cluster.pids("app") != old
    assert attempts(cluster, token="open('other')", config="open('kume.yaml')") == {"config"}


@needs_landlock
def test_a_symlink_out_of_a_writable_directory_is_named(cluster):
    open_to_all(cluster, "data", "shared")
    (cluster.dir / "data/uploads").symlink_to("../shared")
    cluster.write({"app": {"command": "true", "sandbox": {"writable": ["data", "data/uploads"]}}})
    assert f"name its target, {cluster.dir}/shared" in cluster.run("check", "--strict", check=None).output


@needs_landlock
@pytest.mark.parametrize("passing", ["preload", "proxy"])
def test_a_server_restarts_without_loss_and_stays_sandboxed_after_adoption(cluster, passing):
    port = free_port()
    cluster.script("site/app.py", (SOURCE / "tests/apps/release.py").read_text())
    cluster.script("site/mode", "good")
    cluster.start({"app": {"command": "/usr/bin/python3 -S site/app.py", "listen": f"http://127.0.0.1:{port}",
                           "pass": passing, "min_uptime": "100ms", "probation": "0s", "ready": {"http": "/"},
                           "sandbox": {"readable": "site"}}})
    with Load(port, clients=2, keep_alive=True, pause=0.02) as load:
        cluster.run("restart", "app")
    assert load.answered and not load.lost
    kill(cluster.process.pid)
    old = cluster.start().pids("app")
    kill(old[0])
    assert status_of(all_ready(cluster, "app", 1, old)[0])["NoNewPrivs"] == "1"
    assert request(port).body == b"site"


@needs_landlock
@needs_root
@pytest.mark.parametrize("name, writable", [
    ("django", []), ("express", []), ("postgresql", ["/var/lib/postgresql/data", "/run/postgresql"])])
def test_real_programs_run_in_it(name, writable):
    program = next(each for group in groups().values() for each in group if each.name == name)
    scratch = Scratch(program)
    try:
        scratch.prepare()
        protocol = program.protocol(scratch)
        sandbox = {"writable": [scratch.moved(path) for path in writable], "readable": "."}
        with scratch.supervised(sandbox=sandbox) as cluster, protocol.connect() as connection:
            protocol.exchange(connection, 1, True)
            assert status_of(cluster.pids(scratch.name)[0])["NoNewPrivs"] == "1"
            assert not events(cluster, "crash")
    finally:
        scratch.close()


@needs_landlock
def test_a_missing_path_is_named(cluster):
    cluster.write({"app": idle(sandbox={"writable": "uploads"})})
    assert f"sandbox.writable names {cluster.dir}/uploads" in cluster.run("check", "--strict", check=2).stderr


@pytest.mark.parametrize("keys, message", [
    ({"resources": {"cpu": "50%"}}, "number of cores"), ({"resources": {"cpu": 0}}, "number of cores"),
    ({"resources": {"cpu": "nan"}}, "number of cores"), ({"resources": {"memory": "1kB"}}, "resources.memory"),
    ({"resources": {"tasks": 0}}, "resources.tasks"), ({"sandbox": "strict"}, "writable and readable"),
    ({"sandbox": {"writeable": "."}}, 'did you mean "writable"')])
def test_bad_values_are_refused(cluster, keys, message):
    cluster.write({"app": idle(**keys)})
    assert message in cluster.run("check", check=2).stderr


@pytest.mark.parametrize("key, value, way_out", [("resources", {"tasks": 9}, "cgroup"), ("sandbox", True, "Landlock")])
def test_a_limit_that_cannot_be_enforced_is_refused(any_user, key, value, way_out):
    cluster = any_user
    if (os.path.exists("/sys/fs/cgroup/cgroup.controllers") and not cluster.options) if key == "resources" else (
            LANDLOCK >= 2):
        pytest.skip(f"this user may be able to enforce {key} here")
    cluster.start({"app": shell("touch ran; exec sleep 600", **{key: value}), "other": idle()})
    assert way_out in cluster.run("check", check=2).stderr
    assert way_out in cluster.run("start", "app", check=1).output
    assert cluster.pids("other") and not (cluster.dir / "ran").exists()


def test_import_maps_the_settings_of_a_unit(cluster):
    unit = cluster.script("app.service", """[Service]
ExecStart=/bin/sleep 600
MemoryMax=512M
CPUQuota=150%
TasksMax=15%
ProtectSystem=strict
ReadWritePaths=/srv/a -/nonexistent/b
StateDirectory=app
""")
    done = cluster.run("import", unit)
    service = yaml.safe_load(done.stdout)["services"]["app"]
    assert service["resources"] == {"memory": "512MiB", "cpu": 1.5}
    assert service["sandbox"] == {"writable": ["/srv/a", "/var/lib/app"]}
    assert "TasksMax=15% is left out" in done.stderr and "no equivalent" not in done.stderr
