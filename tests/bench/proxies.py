"""Kume's proxy in front of a Go server, and other proxies in front of the same workers."""

import contextlib
import functools
import json
import sys
from pathlib import Path

from compat.downloads import CondaForge
from support.basics import free_port, wait_for
from support.proxy import certificate, go_program, http_at, https_at

from .load import get
from .processes import tree
from .servers import UnderKume, start_nginx

CADDY = CondaForge({"caddy": "2.11.2"}, "bin")
TRAEFIK = CondaForge({"traefik": "3.7.1"}, "bin")
CONNECTIONS = 64  # the load's, and so the most that a proxy needs to keep open to the workers


@functools.cache
def installed(download):
    """Gives its program."""
    with contextlib.redirect_stdout(sys.stderr):
        download.install()
    return download.path / next(iter(download.versions))


class KumeProxy(UnderKume):
    name = "Kume"

    def __init__(self, trial, **settings):
        self.tls, self.tls_port = certificate(trial), free_port()
        super().__init__(trial, **settings)

    def service(self):
        return {"command": [go_program("server")], "env": {"HOST": "127.0.0.1"},
                "listen": [http_at(self.port), https_at(self.tls_port, self.tls)]}

    def worker_addresses(self):
        return [f"127.0.0.1:{worker['port']}" for worker in self.slots()]

    def own_processes(self):
        return set(tree(self.pid)) - set(self.workers())


class Peer:
    """A subclass has a `name`, and a `launch` that starts it on `port` and `tls_port`, and gives the process."""

    def __init__(self, kume):
        self.trial, self.cert, self.key = kume.trial, kume.tls["cert"], kume.tls["key"]
        self.port, self.tls_port = free_port(), free_port()
        self.pid = self.launch(kume.worker_addresses()).pid
        wait_for(lambda: get(self.port, "/"), what=self.name)

    def own_processes(self):
        return tree(self.pid)


class BareHaproxy(Peer):
    name = "Bare HAProxy"

    def launch(self, workers):
        pem = self.trial.write("haproxy.pem", Path(self.cert).read_text() + Path(self.key).read_text())
        servers = "\n".join(f"  server w{number} {address}" for number, address in enumerate(workers))
        return self.trial.start(["haproxy", "-f", self.trial.write("haproxy.cfg", f"""
global
  maxconn 1000
defaults
  mode http
  timeout client 60s
  timeout connect 30s
  timeout server 60s
listen web
  bind 127.0.0.1:{self.port}
  bind 127.0.0.1:{self.tls_port} ssl crt {pem}
{servers}
""")])


class NginxProxy(Peer):
    name = "nginx"

    def launch(self, workers):
        servers = " ".join(f"server {address};" for address in workers)
        return start_nginx(self.trial, self.trial.dir / "nginx/nginx.conf", 1, f"""
  upstream web {{ {servers} keepalive {CONNECTIONS}; keepalive_requests 100000000; }}
  server {{
    listen 127.0.0.1:{self.port};
    listen 127.0.0.1:{self.tls_port} ssl;
    ssl_protocols TLSv1.3;
    ssl_certificate {self.cert};
    ssl_certificate_key {self.key};
    location / {{ proxy_pass http://web; proxy_http_version 1.1; proxy_set_header Connection ""; }}
  }}""")


class Caddy(Peer):
    name = "Caddy"

    def launch(self, workers):
        routes = [{"handle": [{
            "handler": "reverse_proxy", "upstreams": [{"dial": address} for address in workers],
            "transport": {"protocol": "http", "keep_alive": {"max_idle_conns_per_host": CONNECTIONS}}}]}]
        common = {"routes": routes, "automatic_https": {"disable": True}}
        config = self.trial.write("caddy.json", json.dumps({"admin": {"disabled": True}, "apps": {
            "tls": {"certificates": {"load_files": [{"certificate": self.cert, "key": self.key}]}},
            "http": {"servers": {
                "plain": {"listen": [f"127.0.0.1:{self.port}"], **common},
                "tls": {"listen": [f"127.0.0.1:{self.tls_port}"], **common,
                        "tls_connection_policies": [{"default_sni": "a.test", "fallback_sni": "a.test"}]}}}}}))
        return self.trial.start([installed(CADDY), "run", "--config", config])


class Traefik(Peer):
    name = "Traefik"

    def launch(self, workers):
        router = {"rule": "PathPrefix(`/`)", "service": "web"}
        routes = self.trial.write("routes.yaml", json.dumps({
            "http": {"routers": {"plain": {**router, "entryPoints": ["plain"]},
                                 "tls": {**router, "entryPoints": ["tls"], "tls": {}}},
                     "services": {"web": {"loadBalancer": {
                         "servers": [{"url": f"http://{address}"} for address in workers]}}}},
            "tls": {"stores": {"default": {"defaultCertificate": {"certFile": self.cert, "keyFile": self.key}}}}}))
        return self.trial.start([installed(TRAEFIK), "--global.checkNewVersion=false",
                                 "--global.sendAnonymousUsage=false", f"--providers.file.filename={routes}",
                                 f"--entryPoints.plain.address=127.0.0.1:{self.port}",
                                 f"--entryPoints.tls.address=127.0.0.1:{self.tls_port}"])
