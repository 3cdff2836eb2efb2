"""A real Redis, and the lending service's members."""

import subprocess
import urllib.parse

from .basics import free_port, wait_for
from .workers import call

CHEAP_PASSWORDS = ("--password-cost", "4")
BOOK = "978-0262033848"


class Redis:
    """Durable, with a password that needs escaping, and used in a database other than the first."""

    PASSWORD, DATABASE = "p@ss:w/rd%", "3"

    def __init__(self, directory, host="127.0.0.1", wrapper=()):
        self.dir, self.host, self.wrapper = directory, host, wrapper
        self.port, self.process = free_port(), None

    def start(self):
        self.process = subprocess.Popen(
            [*self.wrapper, "redis-server", "--bind", self.host, "--port", str(self.port), "--dir", self.dir,
             "--requirepass", self.PASSWORD, "--save", "", "--appendonly", "yes", "--appendfsync", "always"],
            stdout=subprocess.DEVNULL)
        wait_for(lambda: self.run("PING") == "PONG", what="Redis")
        return self

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def url(self, port=None):
        password = urllib.parse.quote(self.PASSWORD, safe="")
        return f"redis://:{password}@{self.host}:{port or self.port}/{self.DATABASE}"

    def run(self, *command):
        return subprocess.run(
            [*self.wrapper, "redis-cli", "-h", self.host, "-p", str(self.port), "-a", self.PASSWORD,
             "-n", self.DATABASE, *command], capture_output=True, text=True, timeout=20).stdout.strip()


def register(port, name, password="gizli", **options):
    return call(port, "/uye/kayit", "POST", {"uye": name, "parola": password}, **options)


def log_in(port, name, password="gizli", **options):
    return call(port, "/uye/giris", "POST", {"uye": name, "parola": password}, **options)


def new_member(port, name):
    """Registers and logs in. Gives the header that bears the token."""
    assert register(port, name).status == 201
    return {"Authorization": "Bearer " + log_in(port, name).json["oturum"]}
