"""Whenever the supervisor or the machine dies, the link and the services end on one release that passed."""

import os
import random
import signal
import time

import pytest

from support.basics import send_signal, wait_for
from support.releases import Site
from support.services import kill

KILLS = int(os.environ.get("KUME_DEPLOY_KILLS", 8))


@pytest.fixture
def site(cluster):
    return Site(cluster)


def cut_power(cluster):
    """Every process stands still before any is killed, so that none reacts."""
    for number in signal.SIGSTOP, signal.SIGKILL:
        for pid in [cluster.process.pid, *cluster.processes(), *cluster.processes()]:
            try:
                send_signal(pid, number)
            except ProcessLookupError:
                pass
    wait_for(lambda: not cluster.processes())


@pytest.mark.parametrize("mode", ["crash", "bad-migration"])
def test_a_refused_release_does_not_boot_though_the_link_was_moved_by_hand(cluster, site, mode):
    site.start().release(2, mode)
    site.point(2)
    cluster.run("restart", "migrate", "web", check=1)
    cut_power(cluster)
    cluster.start()
    assert site.releases() == {"1"} and "releases/2, which was refused" in cluster.console()
    site.deploy(2)
    cluster.run("shutdown")
    assert cluster.start() and site.releases() == {"2"}


def test_a_shutdown_undoes_a_deploy(cluster, site):
    site.start(site.stack(probation="10m"))
    deploy = site.background("deploy", site.release(2))
    wait_for(lambda: "migrate 2" in site.runs())
    cluster.run("shutdown")
    assert deploy.wait(60) == 1 and os.readlink(site.link) == "releases/1"
    assert site.outcomes() == [("deploy", "2", "interrupted")]


def test_a_deploy_that_cannot_be_recorded_does_not_begin(cluster, site):
    site.start()
    (site.dir / "state/history.jsonl").write_text('{"version":2}\n')
    assert "format version 2" in site.deploy(2, check=1).output
    assert site.releases() == {"1"} and (site.dir / "state/history.jsonl").read_text() == '{"version":2}\n'


def test_kills_at_random_moments_of_a_deploy_end_on_one_good_release(cluster, site):
    chance = random.Random(KILLS)
    site.start()
    began = time.monotonic()
    site.deploy(1.5)
    length = time.monotonic() - began
    last = "1.5"
    for name in map(str, range(2, 2 + KILLS)):
        mode = chance.choice(["good", "good", "crash", "bad-migration"])
        deploy = site.background("deploy", site.release(name, mode))
        time.sleep(chance.random() ** 2 * 1.2 * length)
        kill(cluster.process.pid) if chance.random() < 0.5 else cut_power(cluster)
        cluster.process.wait()
        cluster.start()
        deploy.communicate()
        wait_for(lambda: "started" not in [outcome for _, _, outcome in site.outcomes()], 60)
        good = {name} if deploy.returncode == 0 else {last, name} if mode == "good" else {last}
        last, = wait_for(lambda: len(found := site.releases()) == 1 and found, 60)
        assert last in good
