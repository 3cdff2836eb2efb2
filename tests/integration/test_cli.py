"""The command line: parsing, what it prints, and how it finds and outlasts a supervisor."""

import json
import os
import pty
import re
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.basics import SOURCE, SUPERVISOR, alive, send_signal, wait_for
from support.status_port import HOSTILE, IDLE, await_backoff, failing, json_lines, shell


def bare(cluster, *arguments, cwd=None, **env):
    """Runs a command with no -c."""
    return subprocess.run([SUPERVISOR, *arguments], cwd=cwd or cluster.dir, env={**cluster.env, **env},
                          capture_output=True, text=True, timeout=60)


def on_terminal(cluster, *arguments, **env):
    master, slave = pty.openpty()
    env = {**cluster.env, "TERM": "xterm", "NO_COLOR": "", **env}
    with subprocess.Popen(cluster.command(*arguments), stdout=slave, stderr=slave, env=env):
        os.close(slave)
        shown = b""
        try:
            while True:
                shown += os.read(master, 4096)
        except OSError:
            os.close(master)
    return shown.decode()


@contextmanager
def following(cluster, *arguments):
    """Gives the file that takes the output of a command that does not end."""
    path = cluster.dir / "followed"
    with open(path, "w") as out:
        process = subprocess.Popen(cluster.command(*arguments), stdout=out, env=cluster.env)
    try:
        yield path
    finally:
        process.kill()
        process.wait()


@pytest.mark.parametrize("arguments, complaint", [
    (["statsu"], 'did you mean "status"?'),
    (["kume.yaml"], "put -c before"),
    (["logs", "--folow"], 'did you mean "--follow"?'),
    (["logs", "-n", "ten"], "whole number"),
    (["logs", "--grep"], "--grep needs a value"),
    (["-c", "", "shutdown"], "empty"),
    (["restart"], "either a SERVICE or --all"),
    (["stop", "web", "--all"], "either a SERVICE or --all"),
    (["scale", "web"], "needs N"),
    (["scale", "web", "-1"], "from 0 to 4096"),
    (["scale", "web", "99999999999999999999"], "from 0 to 4096"),
    (["signal", "web", "NOPE"], "NOPE"),
    (["shutdown", "web"], 'does not expect "web"'),
    (["reload", "web"], "`restart` replaces"),
    (["--detach", "status"], "does not go with status"),
    (["run"], "needs CMD"),
    (["run", "-n", "many", "--", "sleep", "1"], "many"),
    (["completions", "csh"], "csh"),
])
def test_bad_usage_exits_with_2_and_names_the_cause(cluster, arguments, complaint):
    done = bare(cluster, *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert complaint in done.stderr and "run-" not in done.stderr


def test_every_command_and_option_is_in_the_help_the_manual_and_the_docs(cluster):
    listing = bare(cluster, "--help").stdout.split("Commands:")[1].split("Options:")[0]
    names = re.findall(r"^  ([a-z]+) ", listing, re.M)
    assert {"run", "status", "drill", "upgrade", "import"} <= set(names)
    manual = subprocess.run(["groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=999n"], text=True,
                            input=bare(cluster, "manual").stdout, capture_output=True)
    assert manual.stderr == ""
    docs = (SOURCE / "docs/reference/commands.md").read_text()
    for name in names:
        text = bare(cluster, name, "--help").stdout
        assert text == bare(cluster, "help", name).stdout and "Examples:\n  supervisor " in text
        assert f"supervisor {name}" in manual.stdout or f" {name}\n" in manual.stdout
        assert f"`{name}" in docs
        for option in re.findall(r"^  (?:-\w, |    )(--[a-z-]+)", text, re.M):
            assert option in manual.stdout and option in docs
    assert re.fullmatch(r"kume \d+\.\d+\.\d+\n", bare(cluster, "--version").stdout)


def completed(cluster, shell_name, line):
    script = cluster.dir / "completion"
    script.write_text(bare(cluster, "completions", shell_name).stdout)
    program = {
        "bash": f'. {script}; COMP_WORDS=({line}); COMP_CWORD={len(line.split()) - 1}; _kume supervisor; '
                'printf "%s\\n" "${COMPREPLY[@]}"',
        "fish": f"source {script}; complete -C '{line}'",
        "zsh": f'zmodload zsh/zpty; zpty z zsh -f; zpty -w z "autoload compinit; compinit -uD; . {script}"; '
               f'zpty -w z "{line}\t\x01print -r -- GOT\\\\:"; zpty -r z out "*GOT:*\n"; print ${{=out}}',
    }[shell_name]
    env = {**cluster.env, "PATH": f"{SUPERVISOR.parent}:{os.environ['PATH']}", "HOME": str(cluster.dir),
           "TERM": "xterm", "EDITOR": "", "VISUAL": ""}
    return subprocess.run([shell_name, "-c", program], env=env, capture_output=True, text=True, cwd="/",
                          timeout=30).stdout.split()


@pytest.mark.parametrize("shell_name", ["bash", "fish", "zsh"])
def test_completion_offers_commands_options_and_services(cluster, shell_name):
    cluster.start({"webapp": IDLE})
    assert "restart" in completed(cluster, shell_name, "supervisor rest")
    assert "--dry-run" in completed(cluster, shell_name, "supervisor reload --dr")
    assert "webapp" in completed(cluster, shell_name, f"supervisor -c {cluster.config} restart web")


def test_without_a_supervisor_commands_exit_with_3(cluster):
    cluster.write({"web": IDLE})
    for command in ("status", "stop web", "reload", "upgrade", "shutdown", "dashboard", "top", "drill web"):
        assert "no supervisor is running" in cluster.run(*command.split(), check=3).stderr


def test_the_path_alone_finds_the_supervisor(cluster):
    cluster.start({"web": shell("echo hello; exec sleep 600")})
    cluster.config.write_text("services: [")
    assert bare(cluster, "status", KUME_CONFIG="").returncode == 0
    assert bare(cluster, "status", cwd="/", KUME_CONFIG=str(cluster.config)).returncode == 0
    assert bare(cluster, "status", "-c", "../kume.yaml", cwd=cluster.dir / "state").returncode == 0
    assert subprocess.run(cluster.command("status"), env={}, capture_output=True).returncode == 0
    wait_for(lambda: "hello" in cluster.run("logs").stdout)
    cluster.config.unlink()
    assert bare(cluster, "status", KUME_CONFIG="").returncode == 0


def test_status_is_aligned_and_says_why_a_worker_is_down(cluster):
    bad = failing('printf "%s\\n" "$TEXT" "the disk is full"; exit 7', env={"TEXT": HOSTILE}, workers=2)
    cluster.start({"a-long-name": {**IDLE, "workers": 2}, "bad": bad})
    await_backoff(cluster, "bad")
    shown = cluster.run("status", check=1).stdout
    header, *rows = shown.split("\n\n")[1].splitlines()
    assert [row[header.index("STATE"):].split()[0] for row in rows] == ["ready"] * 2 + ["backoff"] * 2
    assert re.search(r"bad\.0 and 1 more: .*7.*next try in \d+m", shown)
    assert shown.count("  | the disk is full") == 1 and "\\x1b]0;title" in shown and "\x1b" not in shown
    assert "bad" not in cluster.run("status", "a-*").stdout
    assert cluster.run("status", "--names", "[a,b]*", check=1).stdout == "a-long-name\nbad\n"
    assert "a-long-name, bad" in cluster.run("status", "nope", check=2).stderr
    assert "\x1b[31m" in on_terminal(cluster, "status")
    assert "\x1b" not in on_terminal(cluster, "status", NO_COLOR="1")


def test_status_marks_a_scale_and_a_stop(cluster):
    cluster.start({"web": IDLE, "job": IDLE})
    cluster.run("scale", "web", 3)
    cluster.run("stop", "j*")
    shown = cluster.run("status", check=None).stdout
    assert re.search(r"web +running +3/3 .*scaled to 3 \(the file says 1\)", shown)
    assert re.search(r"job +stopped .*stopped by command", shown)
    cluster.run("start", "--all")
    assert len(cluster.pids("job")) == 1


def test_signal_can_choose_one_slot(cluster):
    cluster.start({"web": {**IDLE, "workers": 2}})
    first, second = cluster.pids("web")
    cluster.run("signal", "web", "kill", "--worker", 1)
    wait_for(lambda: not alive(second))
    assert alive(first)


def test_progress_is_for_a_terminal_and_a_failed_restart_shows_the_output(cluster):
    cluster.script("app", "#!/bin/sh\nexec sleep 600\n")
    cluster.start({"web": {"command": "./app", "workers": 2, "min_uptime": "500ms", "overlap": True}})
    piped = cluster.run("restart", "web")
    assert piped.stderr == ""
    assert on_terminal(cluster, "restart", "web").count("\n") > piped.stdout.count("\n")
    cluster.script("app", "#!/bin/sh\nprintf 'no \\033[2Jmodule\\n'; exit 1\n")
    assert "  | no \\x1b[2Jmodule" in cluster.run("restart", "web", check=1).stderr


def test_upgrade_and_shutdown_return_when_they_are_done(cluster):
    cluster.start({"web": shell("trap 'sleep 0.3; exit' TERM; sleep 600 & wait")})
    for count in (1, 2):
        cluster.run("upgrade")
        assert cluster.status()["supervisor"]["upgrades"] == count
    pids = [cluster.process.pid, *cluster.pids("web")]
    cluster.run("shutdown")
    assert not any(map(alive, pids))


def test_shutdown_kill_does_not_wait(cluster):
    cluster.start({"web": shell("trap '' TERM; echo armed; exec sleep 600", stop_timeout="10m")})
    wait_for(lambda: "armed" in cluster.log("web"))
    cluster.run("shutdown", "--kill", timeout=30)
    assert cluster.process.poll() is not None


def test_a_supervisor_that_does_not_answer_is_an_error(cluster):
    cluster.start({"web": IDLE})
    pids = cluster.pids("web")
    send_signal(cluster.process.pid, signal.SIGSTOP)
    try:
        assert "has not answered" in cluster.run("shutdown", "--kill", check=1).stderr
    finally:
        send_signal(cluster.process.pid, signal.SIGCONT)
    assert cluster.pids("web") == pids, "a command that was reported as failed must not happen later"


def test_unsupervised_workers_are_reported_and_can_be_stopped(cluster):
    cluster.start({"web": IDLE})
    [pid] = cluster.pids("web")
    cluster.process.kill()
    cluster.process.wait()
    assert "running unsupervised" in cluster.run("status", check=3).stderr
    cluster.run("shutdown")
    assert not alive(pid)


def test_logs_filter_and_need_no_supervisor(cluster):
    web = shell("seq 30 | sed s/^/w$KUME_WORKER-/; exec sleep 600", workers=2)
    cluster.start({"web": web, "quiet": IDLE})
    wait_for(lambda: cluster.log("web").count("\n") == 60)

    def texts(*arguments):
        return [line["text"] for line in json_lines(cluster.run("logs", "--json", *arguments).stdout)]

    assert texts("web", "--worker", 1, "-n", 2) == ["w1-29", "w1-30"]
    assert "regular expression" in cluster.run("logs", "--grep", "(", check=2).stderr
    assert "nope" in cluster.run("logs", "nope", check=2).stderr
    cluster.run("shutdown")
    assert len(texts()) == len(texts("w*", "--since", "1h")) == 60 and texts("quiet") == []
    assert sorted(texts("--grep", "[7]$", "--worker", 0)) == ["w0-17", "w0-27", "w0-7"]
    events = json_lines(cluster.run("events", "web", "--json").stdout)
    assert {event["service"] for event in events} == {"web"}
    cluster.config.write_text("services: [")
    assert "--dir" in cluster.run("logs", check=2).stderr
    assert len(texts("--dir", cluster.dir / "state/logs")) == 60


def test_an_empty_log_is_explained_if_lines_were_dropped(cluster):
    cluster.start({"web": shell("seq 3; exec sleep 600"), "quiet": IDLE}, logs={"dir": "/proc/no/logs"})
    wait_for(lambda: cluster.service("web")["dropped_lines"] == 3)
    done = cluster.run("logs")
    assert done.stdout == "" and re.match(r"note: 3 lines were dropped: .*/proc/no/logs", done.stderr)
    assert cluster.run("logs", "quiet").stderr == ""
    assert "web start:" in cluster.run("events").stdout


def test_a_long_cause_stands_below_the_table_only(cluster):
    cluster.script("app", "#!/no/such/interpreter\n")
    cluster.start({"web": {"command": "./app"}})
    _, workers, trouble = cluster.run("status", check=1).stdout.split("\n\n")
    assert "could not start, " in workers and "No such file" not in workers
    assert "could not start: cannot execute" in trouble and "No such file" in trouble


def test_options_may_stand_before_the_command(cluster):
    cluster.start({"status": shell("echo status; echo other; exec sleep 600")})
    wait_for(lambda: "other" in cluster.log("status"))
    assert json.loads(cluster.run("--json", "status").stdout)["services"][0]["name"] == "status"
    [line] = json_lines(cluster.run("--grep", "status", "-n", 5, "logs", "status", "--json").stdout)
    assert line["text"] == "status"


def test_events_know_a_removed_service_from_a_misspelt_one(cluster):
    cluster.start({"web": IDLE, "old": IDLE})
    cluster.write({"web": IDLE})
    cluster.run("reload", "--prune")
    assert "old start:" in cluster.run("events", "old").stdout
    assert 'no service matches "wbe"' in cluster.run("events", "web", "wbe", check=2).stderr


def test_a_quiet_follower_ends_with_its_reader(cluster):
    cluster.start({"web": shell("echo once; exec sleep 600")})
    follower = subprocess.Popen(cluster.command("logs", "-f"), stdout=subprocess.PIPE, env=cluster.env)
    try:
        assert b"once" in follower.stdout.readline()
        follower.stdout.close()
        assert follower.wait(30) == 128 + signal.SIGPIPE
    finally:
        follower.kill()


def test_logs_in_the_default_place_survive_a_broken_file(cluster):
    cluster.config.write_text("services: {web: {command: echo last words, type: oneshot}}")
    cluster.start().run("shutdown")
    cluster.config.write_text("services: [")
    assert "last words" in cluster.run("logs", "web").stdout


@pytest.mark.parametrize("files", [True, False])
def test_events_are_followed_across_an_upgrade(cluster, files):
    cluster.start({"web": IDLE}, logs={"files": files})
    with following(cluster, "events", "-f", "--json") as output:
        wait_for(lambda: f'"pid":{cluster.pids("web")[0]},' in output.read_text())
        cluster.run("upgrade")
        cluster.run("restart", "web")
        wait_for(lambda: f'"pid":{cluster.pids("web")[0]},' in output.read_text())
        lines = output.read_text().splitlines()
    assert len(lines) == len(set(lines))


def test_output_that_cannot_be_written_is_a_failure():
    with open("/dev/full", "w") as full:
        done = subprocess.run([SUPERVISOR, "schema"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1 and "No space left" in done.stderr


def test_run_keeps_arguments_literal_and_adopts_after_a_crash(cluster):
    words = ["${HOME}", "$$", "$x", "", "[a,b]", "--", "-n", "it's \"ç\"\n#no", "010", "\\", "\u2028\x7f\x85"]
    home = cluster.dir / "a $dir"
    cluster.script("a $dir/my app", '#!/bin/sh\nprintf "%s\\0" "$@" >given; exec "$KUME_BIN/worker"\n')
    line = ["run", "--detach", "-n", "2", "--listen", "unix:app.sock", "--", "./my app", *words]

    def launch():
        with open(cluster.dir / "console", "w") as out:
            subprocess.run([SUPERVISOR, *line], cwd=home, env=cluster.env, stdout=out, check=True, timeout=60)
        cluster.config = Path(re.search(r"-c (\S+) status", cluster.console())[1])
        return cluster.pids("myapp")

    pids = launch()
    assert (home / "given").read_bytes().decode().split("\0")[:-1] == words
    assert Path(f"/proc/{pids[1]}/cwd").readlink() == home and (home / "app.sock").is_socket()
    supervisor = cluster.status()["supervisor"]["pid"]
    send_signal(supervisor, signal.SIGKILL)
    wait_for(lambda: not alive(supervisor))
    assert launch() == pids
    cluster.run("shutdown")
    assert not cluster.config.exists()


def test_run_can_give_a_terminal_and_an_open_input(cluster):
    line = ["run", "--detach", "--tty", "--stdin", "open", "--overlap", "no", "--", "sh", "-c", "test -t 1 && exec cat"]
    with open(cluster.dir / "console", "w") as out:
        done = subprocess.run([SUPERVISOR, *line], cwd=cluster.dir, env=cluster.env, stdout=out, timeout=60)
    cluster.config = Path(re.search(r"-c (\S+) status", cluster.console())[1])
    assert done.returncode == 0 and len(cluster.pids("sh")) == 1
    cluster.run("shutdown")


@pytest.mark.parametrize("key", ["command", "dir", "user", "group"])
def test_what_the_machine_lacks_is_a_warning_for_check_alone(cluster, key):
    cluster.write({"fine": IDLE, "app": {**IDLE, key: "not-here"}})
    lenient = cluster.run("check")
    [warning] = lenient.stderr.splitlines()
    assert "warning: cannot start here: app: " in warning and "not-here" in warning
    assert "2 services" in lenient.stdout
    strict = cluster.run("check", "--strict", check=2)
    assert (strict.stdout, strict.stderr) == ("", lenient.stderr.replace("warning: ", ""))
    assert "not-here" in cluster.run("--detach", check=1).stderr
    assert len(cluster.pids("fine")) == 1


def test_check_schema_and_import(cluster):
    cluster.config.write_text("services:\n  web:\n    command: sleep 1\n    wokers: 2\n    nice: high\n")
    faults = cluster.run("check", check=2).stderr.splitlines()
    assert [fault.split(": ")[0] for fault in faults] == [f"{cluster.config}:4:5", f"{cluster.config}:5:11"]
    assert "services" in json.loads(cluster.run("schema").stdout)["properties"]
    assert "`workers`" in cluster.run("schema", "--markdown").stdout
    (cluster.dir / "Procfile").write_text("clock: sleep 600\n")
    cluster.config.write_text(bare(cluster, "import", "Procfile").stdout)
    assert "1 service" in cluster.run("check").stdout
    assert not cluster.processes()
