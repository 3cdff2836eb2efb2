"""The monitor's history, and what an event says of a worker's end."""

import contextlib
import json
import sqlite3
import subprocess
from pathlib import Path

import pytest

from support.basics import free_port, wait_for
from support.client import get_json, request
from support.monitor import fill_history, history_file
from support.services import events, kill, needs_root
from support.status_port import IDLE, bearer, control_socket, serve, shell

RESTING = {"backoff": {"min": "5m", "max": "10m"}, "min_uptime": "1m"}


def history(port, query="since=10m", service="web"):
    return get_json(port, f"/api/history?service={service}&{query}")


def python(code, **keys):
    return {"command": ["/usr/bin/python3", "-c", code], "min_uptime": "20ms", **keys}


def test_a_climb_a_crash_and_a_deploy_are_found_after_a_restart(cluster):
    climb = ("import os, time\nwhile not os.path.exists('go'): time.sleep(0.01)\n"
             "os.remove('go'); held = b'x' * 80_000_000; sum(range(10**7)); time.sleep(600)")
    port = serve(cluster, {"web": python(climb), "other": IDLE})
    (cluster.dir / "go").touch()
    wait_for(lambda: any(point["rss_bytes"] > 80e6 and point["cpu_percent"] > 0 for point in history(port)["points"]))
    kill(cluster.pids("web")[0])
    wait_for(lambda: sum(point["restarts"] for point in history(port)["points"]) == 1)
    cluster.run("restart", "web")
    cluster.run("shutdown")
    cluster.start()

    for since in ("10m", "1h", "1d", "30d"):
        found = history(port, f"since={since}")
        assert max(point["rss_bytes"] for point in found["points"]) > 80e6
        assert sum(point["restarts"] for point in found["points"]) == 1
        assert {point["requests"] for point in found["points"]} == {None}
        crash, deploy = found["events"]
        assert (crash["kind"], crash["count"], deploy["kind"]) == ("crash", 1, "rollout_done")
        assert crash["peak_rss_bytes"] > 80e6
    assert history(port, f"until={crash['time']}")["events"] == history(port, service="other")["events"] == []
    assert history(control_socket(cluster))["events"] == [crash, deploy]
    for query, status in [("", 400), ("service=wbe", 404), ("service=web&since=soon", 400), ("service=web&step=1", 400),
                          ("service=web&since=1h&until=2h", 400), ("service=w'--", 404)]:
        assert request(port, f"/api/history?{query}").status == status, query


def test_a_month_is_kept_with_its_peaks_and_no_more(cluster):
    port = serve(cluster, {"web": IDLE})
    wait_for(lambda: history(port)["points"])
    cluster.run("shutdown")
    times = fill_history(cluster.dir / "state", ["web"], days=40)
    with contextlib.closing(sqlite3.connect(history_file(cluster.dir / "state"))) as database:
        with database:
            database.execute("UPDATE points SET rss_bytes = 7e9, cpu_permille = 990 WHERE time_ms = ?", [times[2000]])
        cluster.start()
        points = history(port, "since=30d")["points"]
        assert 500 < len(points) <= 722 and [point["time"] for point in points] == sorted(p["time"] for p in points)
        [peak] = [point for point in points if point["rss_bytes"] == 7e9]
        assert (peak["cpu_percent"], peak["cpu_percent_max"], peak["requests"]) == (10, 99, 1000 * peak["span_s"] / 900)
        [(oldest,)] = database.execute("SELECT min(time_ms) FROM points")
        assert times[8 * 96] < oldest < times[10 * 96]


def test_older_events_are_paged_and_filtered_and_quote_nothing_without_the_token(cluster):
    port = serve(cluster, {"web": {**IDLE, "workers": 3}, "bad": {"command": "./hunter2", **RESTING}})

    def ask(query, headers=None):
        return json.loads(request(port, f"/api/history/events?{query}", headers=headers).body)

    logged = wait_for(lambda: events(cluster, "started")) and events(cluster)
    wait_for(lambda: ask("", bearer(cluster)) == {"more": False, "events": logged})
    page = ask("limit=3")
    paged = page["events"]
    while page["more"]:
        page = ask(f"limit=3&until={paged[0]['time']}")
        paged = page["events"] + paged
    assert paged == ask("")["events"] and "hunter2" not in str(paged)
    assert [event["kind"] for event in ask("service=w*&kind=ready,nothing")["events"]] == ["ready"] * 3
    assert {event["service"] for event in ask("level=error")["events"]} == {"bad"}
    assert ask("search=HUNTER2", bearer(cluster))["events"] and not ask("search=hunter2")["events"]
    assert all("error" in ask(query) for query in ("limit=0", "level=loud", "grep=x"))


@pytest.mark.parametrize("harm", ["no database", "damaged page", "later version"])
def test_a_file_that_cannot_be_read_stops_nothing(cluster, harm):
    port = serve(cluster, {"web": IDLE})
    wait_for(lambda: history(port)["points"])
    cluster.run("shutdown")
    file = history_file(cluster.dir / "state")
    sound = file.read_bytes()
    spoilt = {"no database": b"junk" * 5000, "damaged page": sound[:4096].ljust(len(sound), b"\xff"),
              "later version": sound[:63] + b"\x63" + sound[64:]}[harm]
    file.write_bytes(spoilt)
    cluster.start()
    assert request(port, "/readyz").status == 200
    wait_for(lambda: history(port)["points"])
    [report] = wait_for(lambda: events(cluster, "monitor"))
    if harm == "later version":
        assert "format 99" in report["message"] and history(port)["fault"] and file.read_bytes() == spoilt
    else:
        assert "damaged" in report["message"] and history(port)["fault"] is None
        assert file.with_suffix(".db.damaged").read_bytes() == spoilt


@needs_root
def test_a_full_disk_stops_nothing_and_loses_nothing_once_there_is_room(cluster):
    if subprocess.run(["unshare", "-m", "true"], capture_output=True).returncode:
        pytest.skip("cannot make a mount namespace")
    small, port = cluster.dir / "state/monitor", free_port()
    small.mkdir(parents=True)
    cluster.write({"web": IDLE}, status={"listen": port})
    cluster.launch("unshare", "-m", "sh", "-c", 'mount -t tmpfs -o size=1m none "$0" && exec "$@"', small)
    wait_for(lambda: "every service is ready" in cluster.console() and history(port)["points"])
    filler = Path(f"/proc/{cluster.process.pid}/root{small}/filler")
    with pytest.raises(OSError):
        filler.write_bytes(bytes(2 << 20))
    kill(cluster.pids("web")[0])
    wait_for(lambda: "full" in (history(port)["fault"] or ""))
    assert request(port, "/durum").status == 200 and history(port)["points"]
    filler.unlink()
    wait_for(lambda: history(port)["fault"] is None and history(port)["events"])


def test_an_exit_names_the_peak_and_the_limit_without_a_monitor(cluster):
    cluster.write({
        "peak": python("held = b'x' * 70_000_000; del held; exit(1)", **RESTING),
        "spin": shell("while :; do :; done", limits={"cpu": 1}, **RESTING),
        "file": shell("head -c 9000 /dev/zero > big", limits={"fsize": 1000}, **RESTING),
        "hog": python("import time; held = b'x' * 70_000_000; time.sleep(600)", max_memory="40MB"),
    })
    cluster.launch()

    def end_of(service, kind="crash"):
        return wait_for(lambda: [each for each in events(cluster, kind) if each["service"] == service], 90)[0]

    wait_for(lambda: "started as pid" in cluster.console())
    assert 70e6 < end_of("peak")["peak_rss_bytes"] < 100e6 and "limit" not in end_of("peak")
    for service, limit in (("spin", "limits.cpu"), ("file", "limits.fsize")):
        assert end_of(service)["limit"] == limit and limit in end_of(service)["message"]
    assert end_of("hog", "stop")["limit"] == "max_memory" and end_of("hog", "stop")["peak_rss_bytes"] > 40e6
