"""conf/examples/https.yaml, with certbot and a certificate authority on loopback."""

import contextlib
import http.client
import json
import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.basics import SOURCE, free_port, wait_for
from support.client import request
from support.cluster import Cluster
from support.programs import QUICK
from support.proxy import PROXY, ask, certificate, connect_tls, go_program

DOMAIN = "shop.test"


class Pebble:
    """Let's Encrypt's test server, with a name server of its own that gives 127.0.0.1 for every name."""

    def __init__(self, cluster):
        self.cluster, self.tls = cluster, certificate(cluster, "localhost")
        self.port, self.management_port, self.challenge_port = free_port(), free_port(), free_port()

    def start(self, days):
        """Its certificates last so many days. Gives its root certificate."""
        dns = f"127.0.0.1:{free_port()}"
        (self.cluster.dir / "pebble.json").write_text(json.dumps({"pebble": {
            "listenAddress": f"127.0.0.1:{self.port}", "managementListenAddress": f"127.0.0.1:{self.management_port}",
            "certificate": self.tls["cert"], "privateKey": self.tls["key"], "httpPort": self.challenge_port,
            "certificateValidityPeriod": days * 86400}}))
        self.cluster.start({
            "dns": {"command": ["pebble-challtestsrv", f"-dns01={dns}", f"-management=127.0.0.1:{free_port()}",
                                "-defaultIPv6=", "-http01=", "-https01=", "-tlsalpn01="], "ready": {"tcp": dns}},
            "pebble": {"command": ["pebble", "-config=pebble.json", f"-dnsserver={dns}"], **QUICK,
                       "env": {"PEBBLE_VA_NOSLEEP": "1", "PEBBLE_WFE_NONCEREJECT": "0", "PEBBLE_AUTHZREUSE": "0"}}})
        return ask(wait_for(lambda: connect_tls(self.cluster, self.management_port, "localhost")), "/roots/0")


@pytest.fixture
def pebble():
    made = Pebble(Cluster())
    yield made
    made.cluster.close()


def start_example(cluster, pebble):
    """Runs the file unchanged but for its domain, addresses and folder. Gives the port of HTTPS."""
    secure, text = free_port(), (SOURCE / "conf/examples/https.yaml").read_text()
    for old, new in {"8402": str(free_port()), "example.com": DOMAIN, "/var/lib": str(cluster.dir),
                     "0.0.0.0:80": f"127.0.0.1:{pebble.challenge_port}", "0.0.0.0:443": f"127.0.0.1:{secure}",
                     "acme-v02.api.letsencrypt.org/directory": f"localhost:{pebble.port}/dir"}.items():
        assert old in text
        text = text.replace(old, new)
    cluster.config.write_text(text)
    (cluster.dir / "app").symlink_to(go_program("server"))
    cluster.env |= {"REQUESTS_CA_BUNDLE": pebble.tls["cert"], "no_proxy": "*"}
    cluster.run("check", "--strict")
    cluster.start()
    return secure


def connect(port, root):
    """Fails unless the proxy's chain leads from DOMAIN to `root`. The connection never reopens itself."""
    connection = http.client.HTTPConnection(DOMAIN)
    connection.auto_open = False
    connection.sock = ssl.create_default_context(cadata=root).wrap_socket(
        socket.create_connection(("127.0.0.1", port), 20), server_hostname=DOMAIN)
    return contextlib.closing(connection)


def served_serial(port, root):
    with connect(port, root) as connection:
        assert ask(connection).startswith("web ")
        return connection.sock.getpeercert()["serialNumber"]


@contextlib.contextmanager
def load(port, root):
    """Clients with new and kept connections, which never retry. Gives the serial numbers that they have seen."""
    serials, done = set(), threading.Event()

    def reconnect():
        while not done.wait(0.002):
            serials.add(served_serial(port, root))

    def keep_alive():
        with connect(port, root) as connection:
            while not done.is_set():
                assert ask(connection, "/?wait=10ms").startswith("web ")

    with ThreadPoolExecutor(4) as pool:
        clients = [pool.submit(client) for client in (reconnect, keep_alive) * 2]
        try:
            yield serials
        finally:
            done.set()
            for client in clients:
                client.result()


def test_a_first_boot_gets_a_certificate_and_its_renewal_loses_nothing(cluster, pebble):
    root = pebble.start(days=1)  # so it is due for renewal at once
    secure = start_example(cluster, pebble)
    first = wait_for(lambda: served_serial(secure, root))
    assert request(pebble.challenge_port, "/", headers={"Host": DOMAIN}).status == 308
    processes = cluster.pids("web"), cluster.pids(PROXY)
    with load(secure, root) as serials:
        wait_for(lambda: first in serials)
        cluster.run("start", "renewal")
        wait_for(lambda: serials - {first}, what="the renewed certificate")
    assert (cluster.pids("web"), cluster.pids(PROXY)) == processes


def test_the_schedule_makes_up_for_a_failed_first_try_and_then_keeps_the_certificate(cluster, pebble):
    secure = start_example(cluster, pebble)
    wait_for(lambda: cluster.service("certificate")["state"] == "failed")
    root = pebble.start(days=90)
    cluster.run("start", "renewal")
    wait_for(lambda: served_serial(secure, root))
    assert "not yet due for renewal" not in cluster.console()
    cluster.run("start", "certificate")
    wait_for(lambda: "not yet due for renewal" in cluster.console())
