"""What `logs` shows: colours, the program's own bytes, periods, nested JSON and logrotate's files."""

import gzip
import http.client
import json
import re
import shutil
import socket
import subprocess
from datetime import datetime, timedelta

import pytest

from support.basics import wait_for
from support.services import shell
from support.status_port import control_socket
from support.terminal import Terminal

COLOURED = b"\x1b[1;31mERROR\x1b[m\x1b[K: disk \x1b[38;5;208mfull"
OUTPUT = [COLOURED, b"\x1b]0;title\x07\x1b[2J\xc2\x9b31m", rb"typed \x1b[31m \x5c \\x00 C:\x41", b"\xff\x00\rend"]


def print_once(cluster, lines, **logs):
    (cluster.dir / "lines").write_bytes(b"".join(line + b"\n" for line in lines))
    cluster.start({"app": shell("cat lines; echo oops >&2", type="oneshot")}, logs=logs)
    wait_for(lambda: (cluster.dir / "state/logs/app.log").read_bytes().count(b"\n") == len(lines) + 1)


def raw(cluster, *options):
    line = cluster.command("logs", "--raw", *options)
    return subprocess.run(line, env=cluster.env, capture_output=True, check=True, **cluster.options).stdout


def stamp(number):
    return f"{datetime(2026, 1, 1) + timedelta(seconds=number):%FT%T}.000000Z"


def numbered(start, end, padding=0):
    return "".join(f"{stamp(n)} web.0[7] out: {n}{' ' * padding}\n" for n in range(start, end)).encode()


def numbers(cluster, *options):
    return list(map(int, raw(cluster, "--dir", cluster.dir, *options).split()))


@pytest.mark.parametrize("kind", ["text", "json", "raw"])
def test_colours_show_on_a_terminal_and_nothing_else_does(cluster, kind):
    print_once(cluster, OUTPUT, format=kind)
    with Terminal(cluster, "logs") as terminal:
        terminal.shows(re.escape(b"\x1b[1;31mERROR\x1b[m: disk \x1b[38;5;208mfull\x1b[0m\r\n"))
        terminal.shows(re.escape(rb"\x1b]0;title\x07\x1b[2J\xc2\x9b31m"))
        terminal.shows(re.escape(OUTPUT[2]))
    piped = cluster.run("logs").stdout
    assert ": ERROR: disk full\n" in piped and "\x1b" not in piped
    for pattern, count in (("ERROR: disk full", 1), ("^ERROR.*full$", 1), ("208", 0), ("x1b.1;", 0), ("title.x07", 1)):
        for lines in ("all", 5):
            found = cluster.run("logs", "--grep", pattern, "-n", lines).stdout.count("\n")
            assert found == count, pattern


def test_raw_gives_the_bytes_of_one_stream(any_user):
    print_once(any_user, OUTPUT)
    assert raw(any_user, "--stream", "out") == (any_user.dir / "lines").read_bytes()
    assert raw(any_user, "--stream", "err") == b"oops\n"
    assert "out: ERROR: disk full\n" in wait_for(lambda: "end" in any_user.console() and any_user.console())
    assert "out or err" in any_user.run("logs", "--stream", "both", check=2).stderr
    any_user.run("logs", "--raw", "--json", check=2)


@pytest.mark.parametrize("kind", ["text", "json"])
def test_json_lines_are_nested(cluster, kind):
    objects = ['{"level":30,"kind":"x","big":12345678901234567890.10,"msg":"a\\"\u011f"}', '{"a":[{"b":null}]} \r']
    others = ['{"cut":', '{"a":1} x', '{"a":1},"pid":1,"x":{}', "[1]", '{"a":"\x7f"}', '{"a":' * 32 + "1" + "}" * 32]
    print_once(cluster, [line.encode() for line in objects + others], format=kind)
    outputs = [cluster.run("logs", "--json").stdout, *[cluster.log("app")] * (kind == "json")]
    for output in outputs:
        records = [record for record in map(json.loads, output.splitlines()) if record["stream"] == "out"]
        assert [record.get("json") for record in records] == [*map(json.loads, objects), *[None] * len(others)]
        assert records[0]["text"] == objects[0] and '"big":12345678901234567890.10' in output


def test_until(cluster):
    (cluster.dir / "web.log.1").write_bytes(numbered(0, 1000))
    (cluster.dir / "web.log").write_bytes(numbered(1000, 2000))
    assert numbers(cluster, "--until", stamp(2)) == [0, 1, 2]
    assert numbers(cluster, "--since", stamp(998), "--until", stamp(1001)) == [998, 999, 1000, 1001]
    for end in (999, 1000, 1500, 1999):
        assert numbers(cluster, "--until", stamp(end), "-n", 2) == [end - 1, end]
    assert numbers(cluster, "--until", stamp(1500), "-n", 2, "--grep", "77") == [1377, 1477]
    assert numbers(cluster, "--until", stamp(-1), "-n", 2) == []
    assert numbers(cluster, "--until", "1s", "-n", 1) == [1999]
    for options in (["-f", "--until", "1m"], ["--since", "1m", "--until", "2m"], ["--until", "soon"]):
        cluster.run("logs", "--dir", cluster.dir, *options, check=2)


def test_the_api_takes_the_same_filters(cluster):
    print_once(cluster, OUTPUT)

    def get(target):
        with socket.socket(socket.AF_UNIX) as control:
            control.connect(str(control_socket(cluster)))
            connection = http.client.HTTPConnection("localhost")
            connection.sock = control
            connection.request("GET", target)
            return [json.loads(line) for line in connection.getresponse().read().splitlines()]

    assert [line["text"] for line in get("/api/logs?stream=err&until=0s")] == ["oops"]
    assert get("/api/logs?stream=out&raw=1")[0]["text"] == COLOURED.decode()
    assert get("/api/logs?stream=out")[0]["text"].startswith(r"\x1b[1;31mERROR")
    assert get("/api/logs?until=1h") == get("/api/events?until=1h") == []
    first = get("/api/events")[0]
    assert get(f"/api/events?until={first['time']}") == [first]


def test_compressed_files_are_read_in_order(cluster):
    files = {"web.log-20260101.gz": numbered(0, 10), "web.log-20260102": numbered(10, 20),
             "web.log.2": numbered(20, 30),  # Kume's own, which logrotate has overtaken
             "web.log.10.gz": numbered(30, 1030, padding=9000), "web.log.2.gz": numbered(1030, 1040),
             "web.log.1": numbered(1040, 1050), "web.log.1.gz": numbered(1040, 1045),  # being compressed
             "web.log": numbered(1050, 1060)}
    for name, lines in files.items():
        halves = lines[:100], lines[100:]
        (cluster.dir / name).write_bytes(b"".join(map(gzip.compress, halves)) if name.endswith("gz") else lines)
    assert numbers(cluster) == list(range(1060))
    assert numbers(cluster, "-n", 1055) == list(range(5, 1060))
    assert numbers(cluster, "--since", stamp(492), "--until", stamp(495)) == [492, 493, 494, 495]
    assert numbers(cluster, "--until", stamp(960), "-n", 2) == [959, 960]

    (cluster.dir / "web.log.20.xz").write_text("x")
    (cluster.dir / "web.log.21.gz").write_text("this is no gzip file")
    shown = cluster.run("logs", "--dir", cluster.dir, "-n", 1)
    assert "web.log.20.xz" in shown.stderr and "web.log.21.gz: it is damaged" in shown.stderr
    (cluster.dir / "web.log.10.gz").write_bytes(gzip.compress(files["web.log.10.gz"])[:-100])
    assert "web.log.10.gz: it is cut short" in cluster.run("logs", "--dir", cluster.dir, check=1).stderr


@pytest.mark.skipif(not shutil.which("logrotate"), reason="needs logrotate")
@pytest.mark.parametrize("settings", ["create", "delaycompress", "copytruncate", "dateext"])
def test_logrotate(cluster, settings):
    cluster.start({"app": shell("cat next", type="oneshot", autostart=False)})
    rules = cluster.dir / "rules"
    rules.write_text(f"{cluster.dir}/state/logs/app.log {{\nrotate 9\ncompress\n{settings}\n}}\n")
    rules.chmod(0o644)
    rounds = 1 if settings == "dateext" else 3
    for number in range(rounds):
        (cluster.dir / "next").write_text(f"{number}\n")
        cluster.run("start", "app")
        wait_for(lambda: f"out: {number}" in cluster.log("app"))
        subprocess.run(["logrotate", "-f", "-s", cluster.dir / "rotated", rules], check=True)
    assert list((cluster.dir / "state/logs").glob("*.gz"))
    with Terminal(cluster, "logs", "--raw", "-f") as terminal:
        terminal.shows(b"^" + b"".join(b"%d\r\n" % number for number in range(rounds)))
        (cluster.dir / "next").write_text("live\n")
        cluster.run("start", "app")
        terminal.shows(b"^live\r\n$")
