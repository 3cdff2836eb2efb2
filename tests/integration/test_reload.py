"""`reload` applies the differences, all or none."""

import signal
import socket

import pytest

from support.basics import alive, free_port, send_signal, wait_for
from support.client import Load, get_json
from support.services import all_ready, environment_of, events, idle, shell, web


def everything(cluster):
    return {s["name"]: [w["pid"] for w in s["workers"]] for s in cluster.status()["services"]}


def test_a_file_that_cannot_be_applied_changes_nothing(cluster):
    services = {"a": idle(), "b": idle()}
    before = everything(cluster.start(services))
    for text, words in (("services: [", "kume.yaml:"), ("", "empty"), ("services:\n  a:\n    comand: x\n", "comand")):
        cluster.config.write_text(text)
        assert words in cluster.run("reload", check=2).output
    cluster.write({"a": idle(workers=2)})
    assert "--prune" in cluster.run("reload", check=1).output
    send_signal(cluster.process.pid, signal.SIGHUP)
    wait_for(lambda: len(events(cluster, "reload_failed")) == 5)

    with socket.create_server(("127.0.0.1", busy := free_port())):
        cluster.write({"a": web(spare := free_port()), "b": web(busy)})
        assert "in use" in cluster.run("reload", check=1).output
        cluster.write({**services, "a": web(spare)}, status={"listen": busy})
        assert "in use" in cluster.run("reload", check=1).output
    socket.create_server(("127.0.0.1", spare)).close()
    cluster.write({**services, "b": idle(command=["./missing"])})
    assert "missing" in cluster.run("reload", "--dry-run", check=1).output
    assert "missing" in cluster.run("reload", check=1).output
    assert everything(cluster) == before


def test_only_what_changed_is_touched(cluster):
    services = {"grown": idle(workers=2), "tuned": idle(), "altered": idle(), "removed": idle()}
    before = everything(cluster.start(services))
    cluster.write({"grown": idle(workers=4), "tuned": idle(stop_timeout="5s"), "altered": idle(env={"V": "2"}),
                   "added": idle()})
    plan = cluster.run("reload", "--dry-run", "--prune").output
    assert all(name in plan for name in (*services, "added")) and everything(cluster) == before

    cluster.run("reload", "--prune")
    after = everything(cluster)
    assert after["grown"][:2] == before["grown"] and len(after["grown"]) == 4
    assert after["tuned"] == before["tuned"] and list(after) == ["grown", "tuned", "altered", "added"]
    assert environment_of(after["altered"][0])["V"] == "2" and not alive(before["removed"][0])
    assert "nothing has changed" in cluster.run("reload").output


def test_a_service_that_fails_undoes_the_whole_reload(cluster):
    port = free_port()
    before = everything(cluster.start({"a": web(port, workers=2), "b": web(free_port()), "c": idle()}))
    original = cluster.config.read_text()
    changed = web(port, workers=3)
    changed["env"]["V"] = "2"
    cluster.write({"a": changed, "new": idle(), "b": shell("echo no good; exit 1", overlap=True)})
    with Load(port, "/durum") as load:
        assert "no good" in cluster.run("reload", "--prune", check=1).output
    after = everything(cluster)
    assert load.lost == [] and list(after) == ["a", "b", "c"] and len(after["a"]) == 2
    assert (after["b"], after["c"]) == (before["b"], before["c"]) and "V" not in environment_of(after["a"][0])
    cluster.config.write_text(original)
    assert "nothing has changed" in cluster.run("reload").output


def test_listeners_are_kept_added_and_moved(cluster):
    kept, old, new = free_port(), free_port(), free_port()
    cluster.start({"app": web([kept, old])})
    with Load(kept, "/durum") as load:
        cluster.write({"app": web([kept, new])})
        cluster.run("reload")
        cluster.write({"renamed": web([kept, new])})
        cluster.run("reload", "--prune")
    assert load.lost == [] and get_json(new, "/durum")["pid"] in cluster.pids("renamed")
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", old))


def test_a_scale_or_stop_lasts_until_its_key_changes(cluster):
    cluster.start({"a": idle(), "b": idle()})
    cluster.run("scale", "a", 3)
    cluster.run("stop", "b")
    cluster.write({"a": idle(env={"V": "1"}), "b": idle(env={"V": "1"})})
    cluster.run("reload")
    assert len(cluster.pids("a")) == 3 and cluster.service("b")["state"] == "stopped"
    cluster.write({"a": idle(workers=2), "b": idle(autostart=False)})
    cluster.run("reload")
    cluster.write({"a": idle(workers=2), "b": idle()})
    send_signal(cluster.process.pid, signal.SIGHUP)
    all_ready(cluster, "b", 1)
    assert len(cluster.pids("a")) == 2


def test_log_settings_and_the_status_address_change_in_place(cluster):
    talker = {"app": shell("while :; do echo tick; sleep 0.02; done", min_uptime="20ms")}
    before = everything(cluster.start(talker))
    cluster.write(talker, logs={"dir": "elsewhere", "format": "json"}, status={"listen": (status := free_port())})
    cluster.run("reload")
    wait_for(lambda: (cluster.dir / "elsewhere/app.log").read_text().startswith("{"))
    assert get_json(status, "/durum")["supervisor"]["pid"] == cluster.process.pid
    assert everything(cluster) == before
