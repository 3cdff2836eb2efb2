"""Workers that end with success, to be replaced."""

from support.basics import wait_for
from support.services import events, idle, shell


def test_short_runs_are_a_healthy_service(cluster):
    queue = shell("sleep 0.2; echo >> runs", min_uptime="10s", backoff={"max_restarts": 2})
    cluster.start({"queue": queue, "later": idle(depends_on=["queue"])})
    wait_for(lambda: len((cluster.dir / "runs").read_text()) >= 10)
    assert [cluster.service(name)["state"] for name in ("queue", "later")] == ["running", "running"]
    cluster.run("restart", "queue")
    (worker,) = cluster.service("queue")["workers"]
    assert (worker["failures"], worker["generation"]) == (0, 2)
    assert events(cluster, "crash") == events(cluster, "crash_loop") == []


def test_a_program_that_is_slow_to_go_into_the_background_backs_off(cluster):
    cluster.start({"app": shell("sleep 0.2; setsid sleep 600 &", min_uptime="10s", autostart=False)})
    assert "stay in the foreground" in cluster.run("start", "app", check=1).stderr
    wait_for(lambda: cluster.service("app")["workers"][0]["failures"] >= 3)
