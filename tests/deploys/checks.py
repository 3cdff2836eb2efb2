"""Each check gives a line of figures, and whether it passed. `site` makes a recipe's site from further settings."""

import collections
import contextlib
import os
import random
import re
import time

from support.basics import wait_for
from support.client import request
from support.services import kill

from .sites import Django

MOST_ERRORS = 20
ERROR_RATES = [0.02, 0.02, 0.1, 0.25]
SHORTENED = {"probation": "2s", "min_uptime": "500ms"}


def lost(loads):
    return [error for load in loads for error in load.lost]


def await_answers(loads, count=20):
    wanted = [load.answered + count for load in loads]
    wait_for(lambda: all(load.answered >= each for load, each in zip(loads, wanted)), 90, "answers")


def lossless(site, share):
    """Under default settings: a deploy, another that `rollback` interrupts, and a rollback."""
    bodies = []
    with site() as site:
        django = isinstance(site, Django)
        with site.load("/order" if django else "/", check=lambda body: not bodies.append(body)) as loads:
            await_answers(loads)
            site.cluster.run("deploy", site.new_release(), timeout=300)
            assert site.releases() == {"2"} and (not django or site.run_report() == ["2"])
            deploy = site.background("deploy", site.new_release())
            wait_for(lambda: request(site.port).body == b"3", 120)
            site.cluster.run("rollback")
            assert deploy.wait(120) == 1 and site.releases() == {"2"}
            site.cluster.run("rollback")
            assert site.releases() == {"1"} and (not django or site.run_report() == ["2", "1"])
            await_answers(loads)
        line, errors = f"lost {len(lost(loads))} of {len(bodies) + len(lost(loads))} requests", lost(loads)
        if django:
            runs = site.shipments(list(map(int, bodies)))
            errors += [f"job {order} ran {count} times" for order, count in runs.items() if count != 1]
            line += f", and {list(runs.values()).count(0)} of {len(runs)} jobs"
        return f"{line} {errors[:5] or ''}", not errors


def errors(site, share):
    """Under default settings, a release answers only 500: on every path, or on all but that of its health probe."""
    counts = collections.defaultdict(list)
    with site() as site:
        for workers in 1, 4:
            site.cluster.run("scale", "web", workers)
            for mode in ["500", "healthy-500"] * 2:
                with site.load(clients=4, pause=0.02) as loads:
                    await_answers(loads, 100)
                    site.cluster.run("deploy", site.new_release(mode), check=1, timeout=300)
                    await_answers(loads)
                assert site.releases() == {"1"}
                counts[f"{mode}, workers: {workers}"].append(len(lost(loads)))
    line = "; ".join(f"{case}: {found}" for case, found in counts.items())
    return line, max(map(max, counts.values())) <= MOST_ERRORS


def good(site, share):
    """Good deploys, while a seeded share of the requests gets 500 from every release."""
    chance, rates = random.Random(share.seed), random.Random(share.seed)
    rate, refused, judged = ERROR_RATES[0], [], []
    with site(**SHORTENED) as site:
        if isinstance(site, Django):
            site.cluster.run("stop", "jobs")  # it gives no answers, and its starts would double the time
        with site.load(lambda: "/?fail" if chance.random() < rate else "/", pause=0.1) as loads:
            for _ in range(share.deploys):
                rate = rates.choice(ERROR_RATES)
                await_answers(loads, 5)
                done = site.cluster.run("deploy", site.new_release(), check=None, timeout=300)
                if done.returncode != 0:
                    refused.append(f"\nexit status {done.returncode}, with {rate:.0%} errors: {done.output}")
                judged += [int(count) for count in re.findall(r"web: \d+ of (\d+) answers", done.stdout)]
    other = [error for error in lost(loads) if "(500," not in error]
    return (f"{len(refused)} of {share.deploys} rolled back; {len(judged)} judged, by {sum(judged)} answers; "
            f"{len(lost(loads))} background errors {other[:5] or ''}{''.join(refused)}"), not refused and not other


def reap():
    """PostgreSQL does not start while the pid in its lock file exists, even as a zombie."""
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def settle(site):
    """Gives the one release that everything is on, once the deploy has ended and every service is as configured."""
    wait_for(lambda: "started" not in [outcome for _, _, outcome in site.outcomes()], 120, "the deploy's end")
    release, = wait_for(lambda: len(found := site.releases()) == 1 and found, 120, "one release")
    wait_for(lambda: all(worker["state"] == "ready" for service in site.cluster.status()["services"]
                         for worker in service["workers"] if worker["pid"]), 120, "ready workers")
    assert len(site.cluster.pids("web")) == site.services["web"]["workers"]
    if isinstance(site, Django):
        order = int(request(site.port, "/order").body)
        assert site.shipments([order]) == {order: 1}
        assert site.query(f"SELECT shipped_by FROM shop_order WHERE id = {order}") == [release]
        assert site.run_report()[-1] == release
    return release


def kills(site, share):
    """The supervisor alone, or every process, is killed at a random moment of a good or a bad deploy."""
    chance, tally = random.Random(share.seed), collections.Counter()
    with site(probation=SHORTENED["probation"]) as site, site.load(pause=0.1):
        began = time.monotonic()
        site.cluster.run("deploy", site.new_release(), timeout=300)
        length, last = time.monotonic() - began, "2"
        while tally["supervisor"] + tally["power"] < share.kills:
            mode, victim = chance.choice(["good", chance.choice(site.FAULTS)]), chance.choice(["supervisor", "power"])
            release, moment = site.new_release(mode), chance.random() * length
            deploy = site.background("deploy", release)
            time.sleep(moment)
            if deploy.poll() is None:
                tally[victim] += 1
                kill(site.cluster.process.pid) if victim == "supervisor" else site.cut_power()
                site.cluster.process.wait()
                deploy.poll()
                reap()
                site.cluster.start()
            said = deploy.communicate()[0]
            allowed = {last} if mode != "good" else {release.name} if "deployed rel" in said else {last, release.name}
            last = settle(site)
            assert last in allowed, f"{victim}, {moment:.1f} s into {mode} release {release.name}: on {last}\n{said}"
    return f"{share.kills} ended on one good release ({tally['power']} power cuts)", True
