"""`supervisor top`, in a tmux of its own."""

import re
import shlex
import signal
import subprocess

import pytest

from support.basics import send_signal, wait_for
from support.status_port import HOSTILE, IDLE, await_backoff, failing, shell


class Tmux:
    def __init__(self, cluster):
        self.cluster = cluster
        self("new-session", "-d", "-x", 110, "-y", 30, "env PS1='$ ' HISTFILE= bash --norc")

    def __call__(self, *arguments):
        line = ["tmux", "-u", "-f", "/dev/null", "-S", self.cluster.dir / "tmux", *map(str, arguments)]
        return subprocess.run(line, capture_output=True, text=True, check=True).stdout

    def screen(self):
        return self("capture-pane", "-p")

    def shows(self, pattern):
        try:
            return wait_for(lambda: re.search(pattern, self.screen(), re.M), what=pattern)
        except AssertionError:
            print(self.screen())
            raise

    def keys(self, *keys):
        self("send-keys", *keys)

    def top(self):
        line = shlex.join(map(str, self.cluster.command("top")))
        self.keys(f"clear; before=$(stty -g); sh -c 'echo $$ >{self.cluster.dir}/pid; exec {line}'", "Enter")
        self.shows("q quit")
        return int((self.cluster.dir / "pid").read_text())

    def assert_restored(self):
        wait_for(lambda: self("display", "-p", "#{alternate_on}#{cursor_flag}") == "01\n")
        self.keys('test "$before" = "$(stty -g)"; echo "same=$?"', "Enter")
        self.shows("same=0")


@pytest.fixture
def tmux(cluster):
    made = Tmux(cluster)
    yield made
    made("kill-server")


def test_it_shows_a_replacement_and_why_a_worker_is_down(cluster, tmux):
    cluster.start({"web": {**IDLE, "workers": 2}, "bad": failing()})
    tmux.top()
    old = cluster.pids("web")[0]
    tmux.shows(rf"web\.0 +{old} +ready")
    send_signal(old, signal.SIGKILL)
    tmux.shows(rf"web\.0 +(?!{old})\d+ +ready.*SIGKILL")
    tmux.keys("Down")
    tmux.shows(r"^> bad")
    tmux.shows(r"\| the disk is full")


def test_a_long_cause_is_folded(cluster, tmux):
    program = cluster.script("ç" * 60 + "/app", "#!/no/such/interpreter\n")
    cluster.start({"web": {"command": [str(program)], "backoff": {"min": "10m", "max": "10m"}}})
    await_backoff(cluster, "web")
    cause = "web.0: " + cluster.service("web")["workers"][0]["last_exit"]["reason"]
    tmux.top()
    assert len(cause) > 110
    wait_for(lambda: "".join(cause.split()) in "".join(tmux.screen().split()))


def test_keys_restart_scale_stop_and_show_the_log(cluster, tmux):
    cluster.start({"web": shell('printf "%s\\n" "$TEXT"; exec sleep 600', env={"TEXT": HOSTILE})})
    tmux.top()
    old = cluster.pids("web")
    tmux.keys("s")
    tmux.shows(r"stop web\? y/n")
    tmux.keys("n", "+", "+")
    tmux.shows("3/3")
    assert cluster.pids("web")[:1] == old
    tmux.keys("-")
    tmux.shows("2/2")
    tmux.keys("r", "y")
    wait_for(lambda: len(set(cluster.pids("web")) - set(old)) == 2)
    tmux.keys("l")
    tmux.shows(re.escape("\\x1b]0;title\\x07<img"))
    assert tmux("display", "-p", "#{pane_title}") != "title\n"
    tmux.keys("l", "s", "y")
    tmux.shows("web +stopped")
    tmux.keys("s", "y")
    tmux.shows("web +running")


def test_a_crash_loop_can_be_stopped(cluster, tmux):
    cluster.start({"bad": failing()})
    tmux.top()
    tmux.shows(r"bad +failed")
    tmux.keys("s")
    tmux.shows(r"stop bad\? y/n")
    tmux.keys("y")
    tmux.shows("bad +stopped")


def test_it_fits_any_size(cluster, tmux):
    cluster.start({"web": {**IDLE, "workers": 40}})
    tmux.top()
    for columns, rows in [(30, 12), (2, 2), (120, 20)]:
        tmux("resize-window", "-x", columns, "-y", rows)
        wait_for(lambda: tmux.screen().splitlines()[-1].startswith("up"))
    tmux.shows(r"\Akume .*\n(.*\n){18}.*q quit")
    tmux.keys(*["PageDown"] * 10)
    tmux.shows(r"web\.39 ")


@pytest.mark.parametrize("how", ["q", "C-c", "C-z", signal.SIGTERM])
def test_it_restores_the_terminal(cluster, tmux, how):
    cluster.start({"web": IDLE})
    pid = tmux.top()
    tmux.keys(how) if isinstance(how, str) else send_signal(pid, how)
    tmux.assert_restored()
    if how == "C-z":
        tmux.keys("fg", "Enter")
        tmux.shows("web +running")
        tmux.keys("q")
        tmux.assert_restored()


def test_it_outlasts_the_supervisor(cluster, tmux):
    cluster.start({"web": IDLE})
    assert "needs a terminal" in cluster.run("top", check=2).stderr
    tmux.top()
    cluster.run("shutdown")
    tmux.shows("lost the supervisor")
    cluster.start()
    tmux.shows(f"pid {cluster.process.pid}")
