"""`supervisor drill`."""

import json
import subprocess

import pytest

from support.basics import WORKER, free_port
from support.programs import PLAIN_SERVER, QUICK, start_program


def answer(cluster, text):
    return subprocess.run(cluster.command("drill", "web"), env=cluster.env, input=text, text=True,
                          capture_output=True, timeout=120)


@pytest.mark.parametrize("command, keys", [([str(WORKER)], {"pass": "activation"}), ("node app.js", {}),
                                           ("gunicorn --workers 2 app:application", {})],
                         ids=["worker", "node", "gunicorn"])
def test_promises_are_kept(cluster, command, keys):
    start_program(cluster, command, workers=2, **keys)
    before = cluster.pids("web")
    report = json.loads(cluster.run("drill", "web", "--yes", "--json").stdout)
    assert report["kept"] and report["keep_alive"]
    assert [step["step"] for step in report["steps"]] == ["kill_one", "kill_all", "restart"]
    for step, most in zip(report["steps"], (8, 16, 0)):
        assert step["lost"] <= most and step["sent"] > step["lost"]
        assert step["recovery_ms"] > 0 and step["worst_latency_ms"] > 0
    assert len(set(cluster.pids("web")) - set(before)) == 2


def test_requests_lost_to_a_restart_break_the_promise(cluster):
    start_program(cluster, "node app.js", drain_timeout="1ms")
    output = cluster.run("drill", "web", "--yes", "--path", "/stream/500", check=1).stdout
    rows = {line[:15].strip(): line.split()[-1]
            for line in output.splitlines() if line.endswith(("kept", "BROKEN"))}
    assert rows == {"kill one worker": "kept", "kill all": "kept", "rolling restart": "BROKEN"}
    assert "lost to a restart" in output and "closed before the answer was complete" in output


def test_keep_alive_is_tried_on_a_listener_that_is_not_declared_as_http(cluster):
    start_program(cluster, [str(WORKER), "--drain-grace", "1ms"], "{}", workers=2, **{"pass": "activation"})
    report = json.loads(cluster.run("drill", "web", "--yes", "--json", check=1).stdout)
    assert report["keep_alive"] and [step["kept"] for step in report["steps"]] == [True, True, False]


def test_it_asks_before_killing(cluster):
    start_program(cluster, [PLAIN_SERVER])
    before = cluster.pids("web")
    for refusal in ("", "\n", "n\n", "yesterday\n"):
        done = answer(cluster, refusal)
        assert done.returncode == 2 and "SIGKILL" in done.stderr and "--yes" in done.stderr
        assert cluster.pids("web") == before
    done = answer(cluster, " Y\r\n")
    assert done.returncode == 0 and "Every promise was kept" in done.stdout
    assert cluster.pids("web") != before


def test_unfit_services_are_left_alone(cluster):
    def server(*arguments, **keys):
        return {"command": [PLAIN_SERVER, *arguments], "listen": free_port(), **QUICK, **keys}

    services = {"idle": {"command": "sleep 600", **QUICK}, "once": server(restart="never"),
                "lines": server("lines"), "off": server(autostart=False), "web": server()}
    cluster.start(services)
    before = [cluster.pids(name) for name in services]
    for arguments, status, text in [(["idle"], 2, "no `listen`"), (["once"], 2, "might stay down"),
                                    (["lines"], 1, "not valid HTTP"), (["off"], 1, "stopped"),
                                    (["wbe"], 2, "wbe"), (["web", "--path", "/a\r\nb: c"], 2, "--path")]:
        assert text in cluster.run("drill", *arguments, "--yes", check=status).stderr
    assert [cluster.pids(name) for name in services] == before


def test_without_a_supervisor(cluster):
    cluster.write({"web": {"command": "sleep 600"}})
    cluster.run("drill", "web", "--yes", check=3)
