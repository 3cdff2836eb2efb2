"""The store outlives workers that the supervisor replaces."""

import contextlib
import json
import random
import signal

from support.basics import free_port, send_signal, wait_for
from support.client import Load
from support.stores import BOOK, CHEAP_PASSWORDS, new_member
from support.workers import Wire, call, get_in_turn, serve


def test_each_worker_counts_four_and_the_store_twelve(cluster, store):
    port = serve(cluster, env={"ODUNC_STORE": store})
    loans = get_in_turn(port, cluster.pids("odunc"), 12)
    assert [loan["toplam"] for loan in loans] == list(range(1, 13))
    assert [loan["oduncSayaci"] for loan in loans[-3:]] == [4, 4, 4]


def test_random_kills_lose_no_acknowledged_loan_and_repeat_no_total(cluster, store):
    port = serve(cluster, "--store-timeout", "20s", env={"ODUNC_STORE": store},
                 backoff={"min": "1ms", "max": "5ms"})
    totals, chance = [], random.Random(1)

    def record(body):
        totals.append(json.loads(body)["toplam"])
        return True

    with Load(port, "/odunc", 12, keep_alive=True, check=record, pause=0) as load:
        for _ in range(40):
            enough = len(totals) + chance.randint(10, 100)
            wait_for(lambda: len(totals) >= enough)
            with contextlib.suppress(ProcessLookupError):
                send_signal(chance.choice(wait_for(lambda: cluster.pids("odunc"))), signal.SIGKILL)
    assert load.lost and not [failure for failure in load.lost if "Refused" in failure or "503" in failure]
    assert len(set(totals)) == len(totals)
    total = wait_for(lambda: call(port, "/odunc").json["toplam"]) - 1
    assert max(totals) <= total <= len(totals) + len(load.lost)


def test_a_login_and_a_hold_are_known_to_all_workers_and_outlive_them(cluster, store):
    port = serve(cluster, *CHEAP_PASSWORDS, env={"ODUNC_STORE": store})
    member = new_member(port, "ali")
    assert call(port, "/rezervasyon", "POST", {"isbn": BOOK}, member).status == 201
    victims = cluster.pids("odunc")
    for pid in victims:
        send_signal(pid, signal.SIGKILL)
    unasked = wait_for(lambda: len(new := set(cluster.pids("odunc")) - set(victims)) == 3 and new)

    def ask_one():
        with contextlib.closing(Wire(port)) as wire:
            assert wire.ask("/uye/ben", headers=member).answer().json == {"uye": "ali"}
            assert wire.ask("/rezervasyon", headers=member).answer().json["rezervasyonlar"][0]["isbn"] == BOOK
            unasked.discard(wire.ask("/durum").answer().json["pid"])
        return not unasked

    wait_for(ask_one)


def test_the_default_store_outlives_the_supervisor(cluster):
    port = serve(cluster)
    assert call(port, "/odunc").json["toplam"] == 1
    cluster.run("shutdown")
    cluster.process.wait(30)
    cluster.start()
    assert call(port, "/odunc").json["toplam"] == 2


def test_a_release_on_a_replica_is_rolled_back(cluster, redis):
    settings = cluster.dir / "env"
    settings.write_text(f"ODUNC_STORE=sqlite:{cluster.dir}/odunc.db\n")
    port = serve(cluster, env_file="env")
    assert redis.start().run("REPLICAOF", "127.0.0.1", str(free_port())) == "OK"
    settings.write_text(f"ODUNC_STORE={redis.url()}\n")
    assert "read only replica" in cluster.run("restart", "odunc", check=1).output
    assert [call(port, "/odunc").status for _ in range(6)] == [200] * 6


def test_a_release_that_refuses_its_store_is_rolled_back(cluster):
    settings = cluster.dir / "env"
    settings.write_text(f"ODUNC_STORE=sqlite:{cluster.dir}/odunc.db\n")
    port = serve(cluster, env_file="env")
    settings.write_text(f"ODUNC_STORE=sqlite:{cluster.dir}/misspelt/odunc.db\n")
    with Load(port, "/odunc") as load:
        assert "misspelt/odunc.db: No such file" in cluster.run("restart", "odunc", check=1).output
    assert not load.lost
