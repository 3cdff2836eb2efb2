"""Judging a release by the requests that it does not answer."""

import contextlib
import http.client
import re
import threading

import pytest

from support.basics import free_port, wait_for
from support.client import Load, raw, request
from support.releases import Site
from support.services import events

# With this start_timeout, a release may leave its requests unanswered for 5 s.
SETTINGS = {"start_timeout": "30s", "drain_timeout": "200ms", "workers": 1}


@pytest.fixture
def site(cluster):
    return Site(cluster)


def start(site, services, record=100, **common):
    """Each service answers `record` requests, which are the old release's record. It gives their ports."""
    ports = {name: free_port() for name in services}
    site.start({name: site.web(listen=f"http://127.0.0.1:{ports[name]}", **(SETTINGS | common | own))
                for name, own in services.items()})
    for port in ports.values():
        assert all(request(port).status == 200 for _ in range(record))
    return ports


def ask(port, path):
    upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\n" if path == "/socket" else ""
    return raw(port, f"GET {path} HTTP/1.1\r\nHost: site\r\n{upgrade}\r\n".encode())


def test_a_canary_that_answers_nothing_is_refused(site):
    faults = [("auto", "hangs"), ("auto", "never-reads"), ("proxy", "hangs"), ("proxy", "drops")]
    services = {f"{way}-{mode}": {"pass": way, "env": {"MODE": mode}} for way, mode in faults}
    ports = start(site, services, min_uptime="4s")
    site.release(2, "varies")
    site.point(2)
    with contextlib.ExitStack() as stack:
        for port in ports.values():
            stack.enter_context(Load(port, clients=2, pause=0.05))
        restarts = {name: site.background("restart", name) for name in ports}
        said = {name: restart.communicate(timeout=120)[0] for name, restart in restarts.items()}
    for name, port in ports.items():
        assert restarts[name].returncode == 1 and re.search(r"(\d+) of \1 requests went unanswered", said[name]), said
        assert request(port).body == b"1"


def test_a_release_that_drops_posts_behind_the_proxy_is_refused_after_a_few(site):
    port = start(site, {"web": {"pass": "proxy"}}, min_uptime="1m")["web"]
    deploy, statuses = site.background("deploy", site.release(2, "drops")), []

    def has_ended():
        statuses.append(request(port, method="POST").status)
        return deploy.poll() is not None
    wait_for(has_ended, 60)
    assert deploy.returncode == 1 and "answers were 5xx" in deploy.communicate()[0]
    assert statuses.count(502) >= 8 and request(port).body == b"1"


def test_a_release_that_stops_accepting_on_probation_is_rolled_back(cluster, site):
    port = start(site, {"web": {}}, probation="10m")["web"]
    site.release(2)
    site.point(2)
    cluster.run("restart", "web")
    site.release(2, "stops-accepting")
    with Load(port, clients=6, pause=0.05):
        wait_for(lambda: events(cluster, "rollback"), 60)
    assert "requests went unanswered" in cluster.run("status", check=1).stdout
    assert request(port).body == b"1"


def keep_asking(port, path, done):
    """A client that never gives up on a request, and sends no other while it waits."""
    while not done.is_set():
        with contextlib.suppress(OSError, http.client.HTTPException):
            request(port, path, timeout=300)


def test_a_release_is_rolled_back_while_all_its_clients_wait(cluster, site):
    """`leaks` answers at first, `hangs` gets a single request, and `good` only a few slow ones."""
    names = {f"{mode}-{way}": {"pass": way, "env": {"MODE": mode}}
             for mode in ("leaks", "hangs", "good") for way in ("auto", "proxy")}
    ports = start(site, names, record=30, probation="10m", drain_timeout="2s", drain_grace="300ms")
    site.release(2, "varies")
    site.point(2)
    done, bad = threading.Event(), [name for name in names if not name.startswith("good")]
    with contextlib.ExitStack() as stack:
        stack.callback(done.set)
        cluster.run("restart", *(name for name in names if not name.startswith("leaks")))
        slow = [stack.enter_context(ask(ports[f"good-{way}"], "/?sleep=8")) for way in ("auto", "proxy") * 5]
        for way in ("auto", "proxy"):
            stack.enter_context(ask(ports[f"hangs-{way}"], "/"))
            for _ in range(6):  # these keep the old release busy too, which must not pass for long polls
                threading.Thread(target=keep_asking, args=(ports[f"leaks-{way}"], "/?sleep=0.3", done),
                                 daemon=True).start()
        cluster.run("restart", "leaks-auto", "leaks-proxy")
        wait_for(lambda: {event["service"] for event in events(cluster, "rollback")} >= set(bad), 90)
        assert all(connection.recv(4096).startswith(b"HTTP/1.1 200") for connection in slow)
    assert {event["service"] for event in events(cluster, "rollout_failed")} == set(bad)
    for name, port in ports.items():
        assert request(port).body == (b"1" if name in bad else b"2")


def test_a_request_whose_client_has_stopped_sending_still_counts_as_cut(cluster, site):
    port = start(site, {"web": {}}, record=1)["web"]
    with ask(port, "/?sleep=600"):
        wait_for(lambda: "asleep" in cluster.log("web"))
    assert "1 request was cut" in cluster.run("restart", "web", check=4).output


def test_long_polls_streams_and_clients_that_give_up_condemn_nothing(cluster, site):
    """The busy services get all of those beside plain requests; the quiet ones, only what the old release held."""
    names = {f"{kind}-{way}": {"pass": way} for kind in ("busy", "quiet") for way in ("auto", "proxy")}
    ports = start(site, names, probation="7s", min_uptime="500ms")
    held = {(port, path, index): ask(port, path)
            for port in ports.values() for path in ("/poll", "/events", "/socket") for index in range(5)}
    for port in ports.values():
        request(port)  # so those have been accepted
    deploy = site.background("deploy", site.release(2))

    def has_ended():
        for key, connection in held.items():
            connection.setblocking(False)
            with contextlib.suppress(BlockingIOError):
                with contextlib.suppress(ConnectionError):
                    if connection.recv(4096):
                        continue
                connection.close()
                held[key] = ask(*key[:2])
        for way in ("auto", "proxy"):
            with contextlib.suppress(TimeoutError, ConnectionError, http.client.HTTPException):
                request(ports[f"busy-{way}"], "/poll", timeout=0.1)
            for _ in range(2):
                request(ports[f"busy-{way}"])
        return deploy.poll() is not None
    wait_for(has_ended, 120)
    for connection in held.values():
        connection.close()
    said = deploy.communicate()[0]
    assert deploy.returncode in (0, 4), said  # the old release's long polls were cut
    assert events(cluster, "probation") == [] and {request(port).body for port in ports.values()} == {b"2"}
