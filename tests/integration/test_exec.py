"""`exec` and `describe`."""

import contextlib
import fcntl
import json
import os
import pty
import struct
import subprocess
import termios

from support.basics import wait_for
from support.status_port import IDLE

REPORT = 'id -un; pwd; umask; ulimit -n; nice; echo "$FROM_FILE $OWN $INHERITED ${CALLERS-unset}"'


def test_exec_has_what_a_worker_has(me):
    me.write("releases/1/.env", "FROM_FILE=old")
    me.write("releases/2/.env", "FROM_FILE=new")
    me.run("ln", "-s", "releases/1", "current")
    service = {"command": ["sh", "-c", f"{REPORT}; exec sleep 600".replace("$", "$$")], "dir": f"{me.home}/current",
               "user": "nobody", "umask": "027", "nice": 19, "limits": {"nofile": 321}, "env": {"OWN": "own"},
               "env_file": f"{me.home}/current/.env", "inherit_env": True, "min_uptime": "20ms"}
    config = me.write("app/kume.yaml", {"services": {"web": service, "idle": {
        **service, "command": "./missing", "autostart": False}}, "state_dir": "/tmp/state"})
    me.kume("-c", config, "--detach", env={"INHERITED": "inherited"})
    me.run("ln", "-sfn", "releases/2", "current")
    expected = ["nobody", f"{me.home}/releases/1", "0027", "321", "19", "old own inherited unset"]
    wait_for(lambda: [json.loads(line)["text"] for line in me.kume("logs", "web", "--json").stdout.splitlines()]
             == expected)
    assert me.kume("exec", "web", "--", "sh", "-c", REPORT, env={"CALLERS": "x"}).stdout.splitlines() == expected
    assert "new own" in me.kume("exec", "idle", "sh", "-c", REPORT).stdout

    done = me.kume("exec", "web", "-c", config, "--", "sh", "-c", 'cat; echo "$0" >&2; exit 7', "${HOME} $$",
                   input="typed\0", check=7)
    assert (done.stdout, done.stderr) == ("typed\0", "${HOME} $$\n")
    assert "no-such-program" in me.kume("exec", "web", "--", "no-such-program", check=127).stderr
    me.kume("exec", "web", "--", "./.env", check=126)
    assert "web, idle" in me.kume("exec", "*", "--", "true", check=2).stderr
    assert "needs CMD" in me.kume("exec", "web", check=2).stderr


@contextlib.contextmanager
def on_terminal(me, *arguments):
    """Gives the process, its terminal's master, and a function that waits for some text there."""
    master, slave = pty.openpty()
    fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("4H", 31, 97, 0, 0))
    os.set_blocking(master, False)
    modes, shown = termios.tcgetattr(slave), bytearray()
    process = subprocess.Popen(me.command("setsid", "--ctty", "kume", *arguments), env=me.env | {"TERM": "vt100"},
                               stdin=slave, stdout=slave, stderr=slave)

    def expect(text):
        wait_for(lambda: text.encode() in shown or shown.extend(os.read(master, 4096)), what=(text, shown))

    try:
        yield process, master, expect, os.fstat(slave).st_rdev
        assert termios.tcgetattr(slave) == modes
    finally:
        os.close(master)
        os.close(slave)
        process.kill()
        process.wait()


def test_exec_has_a_working_terminal_but_never_gives_the_callers_to_another_user(me):
    me.start(".", {"web": {**IDLE, "user": "nobody"}}, state_dir="/tmp/state")
    program = """if 1:
        import os, signal, sys
        size = lambda *_: os.write(1, b"size %d %d;" % tuple(os.get_terminal_size()))
        signal.signal(signal.SIGWINCH, size)
        signal.signal(signal.SIGINT, lambda *_: sys.exit(5))
        size()
        print("got", open("/dev/tty").readline().strip(), os.environ["TERM"], os.fstat(0).st_rdev == int(sys.argv[1]))
        while True: signal.pause()"""
    line = ["exec", "web", "--", "sh", "-c", 'read -r device; exec /usr/bin/python3 -c "$0" "$device"', program]
    with on_terminal(me, *line) as (process, master, expect, device):
        os.write(master, b"%d\n" % device)
        expect("size 97 31;")
        os.write(master, b"secret\r")
        expect(f"got secret vt100 {me.user == 'nobody'}\r\n")
        fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("4H", 20, 60, 0, 0))
        expect("size 60 20;")
        os.write(master, b"\x03")
        assert process.wait(30) == 5


def test_exec_gives_nobody_a_right_that_they_lack(shell_of):
    root, nobody, member = map(shell_of, ("root", "nobody", "daemon"))
    config = root.start("site", {"web": {**IDLE, "env": {"PLAIN": "for-root-alone"}}}, control={"group": "daemon"})
    assert "control.group gives no right" in member.kume("exec", "web", "--", "id", check=1).stderr
    described = member.kume("describe", "web")
    assert "sleep 600" in described.stdout and "for-root-alone" not in described.output
    assert "for-root-alone" not in member.kume("describe", "web", "--secrets", check=1).output
    [socket] = root.path("/run/kume").glob("*/control.sock")
    answer = member.run("curl", "-sf", "--unix-socket", f"/run/kume/{socket.parent.name}/control.sock",
                        "http://localhost/api/setup?service=web").stdout
    assert "sleep" in answer and "for-root-alone" not in answer and root.env["PATH"] not in answer
    assert nobody.kume("-c", config, "exec", "web", "--", "id", check=None).stdout == ""

    nobody.start("own", {"theirs": IDLE})
    inside = root.run("sh", "-c", "kume exec theirs -- sh -c 'id -un; id -G; ls /proc/$$/fd' 7</etc/shadow")
    assert inside.stdout.split() == ["nobody", str(nobody.account.pw_gid), "0", "1", "2"]


def test_describe_masks_secrets_unless_asked(me):
    me.write(".env", "HARMLESS_NAME=from-the-file")
    env = {"MODE": "fast", "API_TOKEN": "tok-value", "DB": "postgres://app:p@ss@db/shop", "COPY": "x ${HARMLESS_NAME}",
           "ODD": "\x1b[2J"}
    command = ["sh", "-c", "exec sleep 600", "--password", "two words", "--api-key=abc123", "--level", "3"]
    config = me.start(".", {"web": {**IDLE, "command": command, "env": env, "env_file": ".env", "workers": 2,
                                    "listen": "unix:web.sock", "ready": {"exec": "true"},
                                    "limits": {"nofile": "100:200"}}})
    secrets = ["from-the-file", "tok-value", "p@ss", "words", "abc123"]
    text, document = me.kume("describe", "web").stdout, me.kume("describe", "web", "--json").stdout
    assert [secret for secret in secrets if secret in text + document] == [] and "\x1b" not in text
    for part in (config, me.user, "2 of 2 ready", "web.sock", "nofile 100:200", "MODE=fast", "@db/shop", "--level 3"):
        assert part in text
    assert json.loads(document)["environment"]["KUME_SERVICE"] == "web"
    assert all(secret in me.kume("describe", "web", "--secrets").stdout for secret in secrets)


def test_ls_and_describe_name_the_release_in_service(me):
    for number in (1, 2):
        me.write(f"releases/{number}/.git/HEAD", f"{number}abcdef".ljust(40, "0") + "\n")
    me.run("ln", "-s", "releases/1", "current")
    me.start(".", {"web": {**IDLE, "dir": "current", "probation": "0"}})
    assert "releases/1 (1abcdef)" in me.kume("ls").stdout
    me.run("ln", "-sfn", "releases/2", "current")
    assert "releases/1 (1abcdef)" in me.kume("describe", "web", cwd="/").stdout
    me.kume("restart", "web", cwd="/")
    assert "releases/2 (2abcdef)" in me.kume("describe", "web", cwd="/").stdout
    assert me.listed()[0]["release"]["dir"] == f"{me.home}/releases/2"
