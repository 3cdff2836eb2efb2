"""Two hosts share one Redis behind nginx. Each of the three is a network namespace."""

import contextlib
import json
import os
import subprocess
from pathlib import Path

import pytest

from support.basics import SOURCE, SUPERVISOR, alive, wait_for
from support.client import Load, get_json, request
from support.stores import Redis

HUB = "10.77.0.1"
NGINX = """
daemon off; master_process off; pid {dir}/nginx.pid; events {{}}
http {{
    access_log off;
    upstream odunc {{ server 10.77.1.2:8431; server 10.77.2.2:8431; }}
    server {{
        listen unix:{dir}/front;
        add_header Served-By $upstream_addr always;
        location / {{
            proxy_pass http://odunc;
            proxy_connect_timeout 1s;
            proxy_read_timeout 3s;
            proxy_set_header X-Forwarded-For $remote_addr;
        }}
        location = /1 {{ proxy_pass http://10.77.1.2:8431/durum; }}
        location = /2 {{ proxy_pass http://10.77.2.2:8431/durum; }}
    }}
}}
"""


def ip(namespace, command):
    subprocess.run(["ip", "-n", namespace, *command.split()], check=True)


def descendants(pid):
    children = [int(child) for task in Path(f"/proc/{pid}/task").iterdir()
                for child in (task / "children").read_text().split()]
    return children + [further for child in children for further in descendants(child)]


class Site:
    def __init__(self, directory, cleanup):
        self.dir, self.cleanup, self.front = directory, cleanup, directory / "front"
        self.hub = self.namespace("hub")
        ip(self.hub, f"address add {HUB}/32 dev lo")
        self.redis = Redis(directory, HUB, ("ip", "netns", "exec", self.hub))
        cleanup.callback(self.redis.stop)
        self.redis.start()
        (directory / "nginx.conf").write_text(NGINX.format(dir=directory))
        self.spawn(self.hub, "nginx", "-e", "stderr", "-c", directory / "nginx.conf")

    def namespace(self, role):
        name = f"kume-test-{os.getpid()}-{role}"
        if subprocess.run(["ip", "netns", "add", name]).returncode != 0:
            pytest.skip("needs the right to make network namespaces")
        self.cleanup.callback(subprocess.run, ["ip", "netns", "delete", name])
        ip(name, "link set lo up")
        return name

    def spawn(self, namespace, *command, **options):
        process = subprocess.Popen(["ip", "netns", "exec", namespace, *command], **options)
        self.cleanup.callback(process.wait)
        self.cleanup.callback(process.kill)
        return process

    def add_host(self, number):
        """Runs the image's configuration as PID 1, with a /run of its own. It dies with the result."""
        host = self.namespace(number)
        ip(self.hub, f"link add host{number} type veth peer name eth0 netns {host}")
        for namespace, device, last in (self.hub, f"host{number}", 1), (host, "eth0", 2):
            ip(namespace, f"address add 10.77.{number}.{last}/24 dev {device}")
            ip(namespace, f"link set {device} up")
        ip(host, f"route add {HUB} via 10.77.{number}.1")
        env = {**os.environ, "ODUNC_STORE": self.redis.url(), "ODUNC_WORKERS": "2",
               "ODUNC_PROXY": "10.77.0.0/16", "ODUNC_STATE_DIR": str(self.dir / f"state{number}")}
        process = self.spawn(host, "unshare", "--pid", "--kill-child", "--mount-proc",
                             "sh", "-c", 'mount -t tmpfs none /run && exec "$@"', "sh",
                             SUPERVISOR, "-c", SOURCE / "deploy/kume.yaml", env=env)
        wait_for(lambda: request(self.front, f"/{number}").status == 200, what=f"host {number}")
        return process


@pytest.fixture
def site(tmp_path):
    with contextlib.ExitStack() as cleanup:
        yield Site(tmp_path, cleanup)


def test_the_total_and_logins_hold_when_a_host_dies(site):
    first, _ = site.add_host(1), site.add_host(2)
    credentials = json.dumps({"uye": "ali", "parola": "gizli"})
    assert request(site.front, "/uye/kayit", "POST", credentials).status == 201
    logins = [request(site.front, "/uye/giris", "POST", credentials) for _ in range(2)]
    assert {login.headers["Served-By"] for login in logins} == {"10.77.1.2:8431", "10.77.2.2:8431"}
    totals = []

    def record(body):
        totals.append(json.loads(body)["toplam"])
        return True

    with Load(site.front, "/odunc", check=record) as load:
        wait_for(lambda: len(totals) > 200)
        doomed = descendants(first.pid)
        ip(site.hub, "link set host1 down")
        first.kill()
        wait_for(lambda: not any(map(alive, doomed)))
        enough = len(totals) + 200
        wait_for(lambda: len(totals) > enough)

    assert len(doomed) >= 3 and not load.lost
    assert len(set(totals)) == len(totals)
    # nginx repeats a request that was on the dead host, which may have counted it already.
    assert max(totals) < get_json(site.front, "/odunc")["toplam"] <= len(totals) + 4 + 1
    for login in logins:
        member = {"Authorization": "Bearer " + json.loads(login.body)["oturum"]}
        assert request(site.front, "/uye/ben", headers=member).body == b'{"uye":"ali"}'
