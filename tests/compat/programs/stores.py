"""Databases, a cache, and a worker that takes jobs from a queue."""

import contextlib
import re
from pathlib import Path

import psycopg2

from ..program import Debian, Program
from ..protocols import TIMEOUT, Protocol, Stream
from ..queues import Sidekiq

POSTGRES = max((path.parents[1].name for path in Path("/usr/lib/postgresql").glob("*/bin/initdb")), key=float,
               default="15")


class Redis(Stream):
    is_database, CLEAN_END = True, "ready to exit"

    def ask(self, stream, command):
        self.send(stream, f"{command}\r\n".encode())
        line = stream.readline()
        return stream.read(int(line[1:]) + 2).decode().strip() if line.startswith(b"$") else line.decode().strip()

    def exchange(self, connection, number, last):
        answer = self.ask(connection, f"APPEND numbers {number},")
        assert answer.startswith(":"), answer or "closed"
        return True

    def answers(self):
        with self.connect() as connection:
            client = self.ask(connection, "CLIENT INFO")
        addresses = re.search(r" addr=(\S+):\d+ laddr=(\S+)", client)
        assert addresses, client
        return list(addresses.groups())

    def missing(self, acknowledged):
        with self.connect() as connection:
            return acknowledged - set(map(int, self.ask(connection, "GETRANGE numbers 0 -2").split(",")))


class Postgres(Protocol):
    is_database, CLEAN_END = True, "database system is shut down"

    def connect(self):
        try:
            connection = psycopg2.connect(host="127.0.0.1", port=self.scratch.port, user="postgres",
                                          sslmode="disable", gssencmode="disable", connect_timeout=TIMEOUT)
        except psycopg2.OperationalError as error:
            raise ConnectionError(error) from error
        connection.autocommit = True
        return contextlib.closing(connection)

    def ask(self, connection, query, *values):
        with connection.cursor() as cursor:
            cursor.execute(query, values)
            return cursor.fetchall()

    def exchange(self, connection, number, last):
        assert self.ask(connection, "INSERT INTO numbers VALUES (%s) RETURNING n", number) == [(number,)]
        return True

    def answers(self):
        with self.connect() as connection:
            return self.ask(connection, "SELECT inet_client_addr(), inet_server_addr(), inet_server_port()")

    def missing(self, acknowledged):
        with self.connect() as connection:
            return acknowledged - {number for number, in self.ask(connection, "SELECT n FROM numbers")}


def prepare_postgres(scratch):
    programs, data = f"/usr/lib/postgresql/{POSTGRES}/bin", scratch.own(scratch.path("/var/lib/postgresql/data"))
    scratch.own(scratch.path("/run/postgresql"))
    scratch.run(f"{programs}/initdb", "--no-sync", "--username=postgres", data, **scratch.user)
    scratch.run("sh", "-c", f"echo 'CREATE TABLE numbers (n int)' | {programs}/postgres --single -D {data} postgres",
                **scratch.user)


class Memcached(Stream):
    """It keeps nothing across a restart, so only the answers count."""

    def exchange(self, connection, number, last):
        self.send(connection, f"set n{number} 0 0 1\r\nx\r\n".encode())
        answer = connection.readline()
        assert answer == b"STORED\r\n", answer or "closed"
        return True

    def answers(self):
        with self.connect() as connection:
            self.send(connection, b"stats conns\r\nquit\r\n")
            stats = connection.read().decode()
        descriptor = re.search(r"STAT (\d+):state conn_parse_cmd", stats)[1]
        return [re.search(rf"STAT {descriptor}:addr (.*):\d+", stats)[1]]


PROGRAMS = [
    Program("redis", "Redis", Debian("redis-server"), Redis, port=6379),
    Program("postgresql", "PostgreSQL", Debian(f"postgresql-{POSTGRES}"), Postgres, port=5432,
            moves={"postgresql/15/": f"postgresql/{POSTGRES}/"}, prepare=prepare_postgres),
    Program("memcached", "memcached", Debian("memcached"), Memcached, port=11211),
    Program("sidekiq", "Sidekiq", Debian("ruby-sidekiq"), Sidekiq),
]
