"""Judging a release by its answers, its health and its crashes."""

import re

import pytest

from support.basics import wait_for
from support.client import Load
from support.releases import Site
from support.services import all_ready, events, idle, kill, shell


@pytest.fixture
def site(cluster):
    return Site(cluster)


def serve(load, count):
    goal = load.answered + len(load.lost) + count
    wait_for(lambda: load.answered + len(load.lost) >= goal, 60)


@pytest.mark.parametrize("way, workers, keep_alive", [
    ("auto", 1, True), ("auto", 4, True), ("auto", 2, False), ("proxy", 1, False), ("proxy", 3, True)])
def test_a_release_that_answers_only_500_is_gone_after_20_errors(cluster, site, way, workers, keep_alive):
    site.start({"web": site.web(workers=workers, min_uptime="1m", health={"http": "/up"}, **{"pass": way})})
    with Load(site.port, keep_alive=keep_alive, clients=2, pause=0.01) as load:
        serve(load, 50)
        said = site.deploy(2, "500", check=1).output
    assert re.search(r"(\d+) of \1 answers were 5xx, against 0 of \d+", said)
    assert 0 < len(load.lost) <= 20 and site.releases() == {"1"}
    assert "5xx" in site.history()[0]["reason"]


def test_a_release_that_drops_every_request_is_refused(cluster, site):
    site.start({"web": site.web(min_uptime="1m")})
    with Load(site.port, clients=2, pause=0.01) as load:
        assert "answers were 5xx" in site.deploy(2, "drops", check=1).output
    assert len(load.lost) <= 20 and cluster.run("status")


def test_a_canary_that_fails_its_health_probe_gets_no_request(cluster, site):
    site.start({"web": site.web(health={"http": "/shop", "failures": 2})}).release(2, "500")
    site.point(2)
    with Load(site.port) as load:
        assert "failed its health probe" in cluster.run("restart", "web", check=1).output
    assert load.lost == []


@pytest.mark.parametrize("way", ["auto", "proxy"])
def test_no_new_worker_gets_a_request_before_its_health_probe_passes(cluster, site, way):
    site.start({"web": site.web(workers=3, health={"http": "/shop", "failures": 50}, **{"pass": way})})
    with Load(site.port, clients=2, pause=0.01) as load:
        site.deploy(2, "cold")
        cluster.run("restart", "web", "--worker", "1")
    assert load.lost == [] and site.releases() == {"2"}


@pytest.mark.parametrize("command", ["restart", "reload"])
def test_a_later_rollback_shows_in_the_status_the_events_and_the_hooks(cluster, site, command):
    hooks = [{"on": ["rollout_failed", "rollback"], "command": "cat >> hooked", "shell": True}]
    site.start({"web": site.web(probation="10m")}, hooks=hooks).release(2)
    site.point(2)
    cluster.write({"web": site.web(probation="10m", env={"CHANGED": "1"})}, hooks=hooks)
    cluster.run(command, *["web"][:command == "restart"])
    site.release(2, "500")
    with Load(site.port):
        wait_for(lambda: events(cluster, "rollback"), 60)
    assert "answers were 5xx" in cluster.run("status", check=1).stdout
    assert cluster.service("web")["release"]["name"] == "releases/1"
    wait_for(lambda: re.search("rollout_failed.*5xx.*rolled back to", (site.dir / "hooked").read_text(), re.S))
    assert site.outcomes() == [(command, "2", "passed"), ("probation", "2", "rolled_back")]
    cluster.run("rollback")
    assert site.releases() == {"1"} and cluster.run("status")


def test_an_outage_a_kill_and_background_errors_condemn_nothing(cluster, site):
    site.start({"web": site.web(probation="10m", env={"ERRORS": "0.02"})}).release(2)
    site.point(2)
    with Load(site.port, keep_alive=True) as load:
        serve(load, 200)
        (site.dir / "outage").touch()
        serve(load, 50)
        cluster.run("restart", "web")
        (site.dir / "outage").unlink()
        site.release(3)
        site.point(3)
        serve(load, 200)
        cluster.run("restart", "web")
        kill(cluster.pids("web")[0])
        serve(load, 200)
        (site.dir / "outage").touch()
        wait_for(lambda: any("the new release stays" in event["message"] for event in events(cluster)), 60)
    (site.dir / "outage").unlink()
    all_ready(cluster, "web", 2)
    assert site.releases() == {"3"} and events(cluster, "rollout_failed") == []


def test_a_service_that_keeps_failing_is_unstable_between_its_failures(cluster):
    app = shell("until rm crash 2>/dev/null; do sleep 0.02; done; exit 3", min_uptime="20ms", backoff={"reset": "10m"})
    cluster.start({"app": app, "other": idle()})
    for _ in range(2):
        assert cluster.service("app")["state"] == "running"
        before = cluster.pids("app")
        (cluster.dir / "crash").touch()
        all_ready(cluster, "app", 1, before)
    said = cluster.run("status", check=1).stdout
    assert "unstable" in said and "keeps failing; the last time it exited with code 3" in said
    cluster.run("restart", "app")
    cluster.run("status")
