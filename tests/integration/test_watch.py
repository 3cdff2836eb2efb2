"""`watch`: a saved file restarts the service."""

import http.client
import os
import re
import shutil
import signal
import subprocess
import threading
import urllib.request
from pathlib import Path

import pytest

from support.basics import free_port, send_signal, wait_for
from support.services import all_ready, events, idle, kill, shell

APP = """require('http').createServer((request, response) => {
  if (request.url == '/held') response.write('.'), require('fs').watch('.release', () => response.end('%s'));
  else if (request.url == '/events') response.setHeader('Content-Type', 'text/event-stream').write('\\n');
  else response.end('%s');
}).setTimeout(0).listen(process.env.PORT).keepAliveTimeout = 600000;
"""
# Far longer than any wait here: a save waits for none of them.
PATIENT = {"min_uptime": "10m", "drain_timeout": "10m", "start_timeout": "10m"}


def save(cluster, version):
    cluster.script("app.js", APP % (version, version))


def answer(port):
    return urllib.request.urlopen(f"http://127.0.0.1:{port}/", timeout=30).read().decode()


def serve(cluster, scheme="http://", **settings):
    port = free_port()
    save(cluster, "one")
    cluster.start({"web": {"command": ["node", "app.js"], "listen": f"{scheme}127.0.0.1:{port}", "watch": True,
                           **PATIENT, **settings}})
    return port


def watches(cluster):
    """How many directories the supervisor watches, the runtime directory included."""
    infos = Path(f"/proc/{cluster.process.pid}/fdinfo").iterdir()
    return sum(info.read_text().count("inotify wd:") for info in infos)


def causes(cluster):
    return re.findall(r"watch: restarting, as (.*) changed", cluster.console())


def restarts_for(cluster, path, change=None):
    """Changes the file, and waits for the restart that names it."""
    old, count = all_ready(cluster, "app", 1), len(causes(cluster))
    if change:
        change()
    else:
        (cluster.dir / path).parent.mkdir(parents=True, exist_ok=True)
        (cluster.dir / path).write_text("changed")
    wait_for(lambda: path in causes(cluster)[count:], what=path)
    all_ready(cluster, "app", 1, without=old)


@pytest.mark.parametrize("scheme, workers", [("http://", 2), ("", 1)], ids=["overlapping", "alone"])
def test_saves_reach_clients_who_are_never_refused(any_user, scheme, workers):
    port = serve(any_user, scheme, workers=workers)
    seen, done = [], threading.Event()

    def ask():
        while not done.wait(0.002):
            try:
                seen.append(answer(port))
            except OSError as error:
                seen.append(repr(error))

    client = threading.Thread(target=ask)
    client.start()
    try:
        for version in ("two", "three"):
            save(any_user, version)
            wait_for(lambda: version in seen, what=version)
    finally:
        done.set()
        client.join()
    assert set(seen) <= {"one", "two", "three"}


@pytest.mark.parametrize("scheme", ["http://", ""], ids=["overlapping", "alone"])
def test_a_good_save_follows_one_that_crashes_or_hangs(cluster, scheme):
    port = serve(cluster, scheme)
    cluster.script("app.js", "syntax error")
    wait_for(lambda: "SyntaxError" in cluster.log("web"))
    assert not scheme or answer(port) == "one"
    save(cluster, "two")
    wait_for(lambda: answer(port) == "two")
    cluster.script("app.js", "console.log('never listens'); setInterval(() => {}, 1000)")
    wait_for(lambda: "never listens" in cluster.log("web"))
    save(cluster, "three")
    wait_for(lambda: answer(port) == "three")
    wait_for(lambda: cluster.run("status", check=None).returncode == 0)


def test_the_old_code_finishes_its_requests_and_keeps_no_idle_browser(cluster):
    release = cluster.script(".release", "")
    port = serve(cluster)
    old = cluster.pids("web")
    tab, stream, slow = (http.client.HTTPConnection("127.0.0.1", port, timeout=30) for _ in range(3))
    tab.request("GET", "/")
    tab.getresponse().read()
    stream.request("GET", "/events")
    assert stream.getresponse().status == 200
    save(cluster, "two")
    all_ready(cluster, "web", 1, without=old)
    assert tab.sock.recv(1) == b""

    slow.request("GET", "/held")
    held = slow.getresponse()
    for version in ("three", "four"):
        save(cluster, version)
        wait_for(lambda: answer(port) == version)
    wait_for(lambda: release.write_text("go") and len(cluster.service("web")["workers"]) == 1)
    assert held.read() == b".two"


def test_each_way_that_a_tree_changes(cluster):
    root = cluster.dir
    cluster.script("src/a.py", "")
    cluster.script(".staging/deep/b.py", "")
    cluster.start({"app": idle(watch=["src", "*.{yml,toml}", "dist/**/*.js", ".env"])})
    restarts_for(cluster, "src/a.py")
    for _ in range(2):
        restarts_for(cluster, "src/a.py", lambda: cluster.script("src/a.py", "saved by rename"))
    restarts_for(cluster, "src/a.py", (root / "src/a.py").unlink)
    restarts_for(cluster, "src/new/er/c.py")
    restarts_for(cluster, "src/in/deep/b.py", lambda: (root / ".staging").rename(root / "src/in"))
    restarts_for(cluster, "src/moved/deep/b.py", lambda: (root / "src/in").rename(root / "src/moved"))
    restarts_for(cluster, "src/moved/deep/d.py")
    restarts_for(cluster, "src/moved", lambda: (root / "src/moved").rename(root / ".away"))
    restarts_for(cluster, "config/x.toml")
    restarts_for(cluster, ".env")
    restarts_for(cluster, "dist/x/y.js")
    shutil.rmtree(root / "dist")
    restarts_for(cluster, "dist/z.js")


def test_what_is_skipped(any_user):
    cluster = any_user
    skipped = [".git/index", "node_modules/x/a.js", "lib/__pycache__/a.pyc", ".a.js.swp", "a.js~", "4913", "#a#",
               "out.log", "db.sqlite3-journal", "state/x", "docs/a.js", "lib/a.md"]
    for path in skipped:
        cluster.script(path, "")
    shutil.rmtree(cluster.dir / "state")
    chatty = shell("while :; do echo line; sleep 0.01; done", min_uptime="20ms", watch=[".", "!docs", "!*.md"])
    cluster.start({"app": chatty})
    restarts_for(cluster, "first.js")
    cluster.config.touch()
    for path in skipped:
        (cluster.dir / path).write_text("changed")
        cluster.run("status", check=None)  # longer than the pause after which a change would count
    restarts_for(cluster, "last.js")
    assert set(causes(cluster)) == {"first.js", "last.js"}


def test_a_burst_is_one_restart_and_an_overflow_loses_nothing(cluster):
    cluster.script("src/a", "")
    cluster.start({"app": idle(watch="src")})
    restarts_for(cluster, "src/a")
    count = len(causes(cluster))

    def while_stopped(files, last):
        send_signal(cluster.process.pid, signal.SIGSTOP)
        try:
            for number in range(files):
                os.utime(cluster.dir / ("src/a" if number % 2 else "src"))
            cluster.script(last, "")
        finally:
            send_signal(cluster.process.pid, signal.SIGCONT)

    restarts_for(cluster, "src/b", lambda: while_stopped(200, "src/b"))
    assert causes(cluster)[count:] == ["src/b"]
    queue = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    restarts_for(cluster, "many files", lambda: while_stopped(queue + 10, "src/unseen/c"))
    restarts_for(cluster, "src/unseen/d")


def test_it_survives_reload_upgrade_and_adoption_and_respects_stop(cluster):
    cluster.script("a", "")
    cluster.start({"app": idle()})
    pids = cluster.pids("app")
    cluster.write({"app": idle(watch="a")})
    cluster.run("reload")
    assert cluster.pids("app") == pids
    restarts_for(cluster, "a")
    cluster.run("upgrade")
    restarts_for(cluster, "a")

    def save_unsupervised():
        kill(cluster.process.pid)
        cluster.script("a", "missed")
        cluster.start()

    restarts_for(cluster, "a", save_unsupervised)
    cluster.run("stop", "app")
    cluster.script("a", "while stopped")
    wait_for(lambda: watches(cluster) == 1)
    assert cluster.service("app")["state"] == "stopped"
    cluster.run("start", "app")
    restarts_for(cluster, "a")


def test_a_job_runs_again_and_a_missing_program_is_reported(cluster):
    job = cluster.script("job", "#!/bin/sh\necho first; exit 1\n")
    cluster.start({"app": {"command": ["./job"], "type": "oneshot", "watch": "job"}})
    cluster.script("job", "#!/bin/sh\necho second\n")
    wait_for(lambda: cluster.service("app")["state"] == "done")
    job.unlink()
    wait_for(lambda: [event for event in events(cluster, "watch") if event["level"] == "error"])
    cluster.script("job", "#!/bin/sh\necho third\n")
    wait_for(lambda: "third" in cluster.log("app"))


def test_the_limit_on_watches_is_named(cluster):
    # The limit is lowered in a user namespace of our own.
    limited = ["unshare", "-c", "--keep-caps", "sh", "-c",
               'echo 5 > /proc/sys/user/max_inotify_watches && exec "$@"', "-"]
    if subprocess.run([*limited, "true"], capture_output=True).returncode != 0:
        pytest.skip("needs user namespaces")
    for number in range(10):
        (cluster.dir / f"src/{number}").mkdir(parents=True)
    cluster.write({"app": idle(watch=True)})
    cluster.launch(*limited)
    wait_for(lambda: "fs.inotify.max_user_watches" in cluster.console())
    cluster.script("a", "")
    wait_for(lambda: "a" in causes(cluster))
    cluster.process.terminate()


@pytest.mark.parametrize("options", [["--watch"], ["--watch", "--"], ["--watch", "*.sh", "--"], ["--watch=app.sh"]])
def test_run(cluster, options):
    cluster.script("app.sh", "echo version one $1; exec sleep 600")
    with open(cluster.dir / "console", "wb") as console:
        line = [cluster.program, "run", *options, "sh", "app.sh", "--watch"]
        process = subprocess.Popen(line, cwd=cluster.dir, env=cluster.env, stdout=console, stderr=console)
    try:
        wait_for(lambda: "version one --watch" in cluster.console())
        cluster.script("app.sh", "echo version two; exec sleep 600")
        wait_for(lambda: "version two" in cluster.console())
    finally:
        process.terminate()
        assert process.wait(30) == 0


def test_a_bad_glob_is_refused(cluster):
    for glob, message in (("*.{js", "not closed"), ("!", "excludes"), ("~/src", "~")):
        cluster.write({"app": idle(watch=[glob])})
        assert message in cluster.run("check", check=2).stderr
