"""Judging a release by the requests that it does not answer."""

import contextlib
import http.client
import re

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


def start(site, services, **common):
    """Each service answers 100 requests, which is the old release's record. It gives their ports."""
    ports = {name: free_port() for name in services}
    site.start({name: site.web(listen=f"http://127.0.0.1:{ports[name]}", **SETTINGS, **common, **own)
                for name, own in services.items()})
    for port in ports.values():
        assert all(request(port).status == 200 for _ in range(100))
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
