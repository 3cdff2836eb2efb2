"""A store that is down, slow, full, cut off or not ours."""

import contextlib
import fcntl
import os
import re
import resource
import select
import signal
import socket
import sqlite3
import threading

import pytest

from support.basics import free_port, wait_for
from support.stores import CHEAP_PASSWORDS, log_in, new_member
from support.workers import Wire, call

IMPATIENT = ("--store-timeout", "500ms")
OBEY_FILE_MODES = '[ "$(id -u)" != 0 ] || set -- setpriv --bounding-set -dac_override "$@"'


def lend(port):
    """The total, once the store works."""
    return wait_for(lambda: call(port, "/odunc").json.get("toplam"))


def assert_outage(port):
    loans = [Wire(port).ask("/odunc") for _ in range(10)]
    assert call(port, "/kitaplar").status == call(port, "/durum").status == 200
    for refusal in log_in(port, "ali"), *(loan.answer() for loan in loans):
        assert (refusal.status, refusal.json) == (503, {"hata": "depo_yok"})
        assert refusal.headers["Retry-After"] == "1"


def database(workers):
    return contextlib.closing(sqlite3.connect(workers.dir / "odunc.db", isolation_level=None))


def test_a_lone_worker_keeps_its_store_in_memory_and_says_so(workers):
    workers.alone()
    assert [lend(workers.port) for _ in range(2)] == [1, 2]
    assert "the store is in memory" in workers.stderr()


def test_workers_that_start_together_make_one_private_database(workers):
    ports = [free_port() for _ in range(8)]
    for port in ports:
        workers.spawn("--listen", port, "--store-timeout", "20s", env={"KUME_STATE_DIR": str(workers.dir)})
    assert [lend(port) for port in ports] == list(range(1, 9))
    assert "cannot" not in workers.stderr()
    assert {path.stat().st_mode & 0o777 for path in workers.dir.glob("odunc.db*")} == {0o600}


def test_sqlite_locked_by_another_program(workers):
    workers.join(*IMPATIENT)
    assert lend(workers.port) == 1
    with database(workers) as other:
        other.execute("BEGIN IMMEDIATE")
        assert_outage(workers.port)
    assert lend(workers.port) > 1
    assert "the store works again" in workers.stderr()


def test_a_stuck_store_delays_neither_the_503_nor_the_exit(workers):
    process = workers.join(*IMPATIENT)
    assert lend(workers.port) == 1
    with open(workers.dir / "odunc.db-turns") as turns:
        fcntl.flock(turns, fcntl.LOCK_EX)  # as a peer does that is stopped in a commit
        assert_outage(workers.port)
        process.terminate()
        assert process.wait(20) == 0
    workers.join()
    assert lend(workers.port) == 2


def test_sqlite_full(workers):
    pid = workers.join().pid
    assert lend(workers.port) == 1
    size = (workers.dir / "odunc.db-wal").stat().st_size
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
    assert_outage(workers.port)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert lend(workers.port) == 2


def test_nothing_is_acknowledged_into_a_file_that_has_lost_its_name(workers):
    database, aside = workers.dir / "odunc.db", workers.dir / "aside"
    workers.join()
    assert call(workers.port, "/odunc").json["toplam"] == 1
    database.rename(aside)
    assert call(workers.port, "/odunc").status == 503
    database.touch()
    assert call(workers.port, "/odunc").status == 503
    assert workers.stderr().count("has been deleted or replaced") == 1
    aside.replace(database)
    assert call(workers.port, "/odunc").json["toplam"] == 2


def test_sqlite_forgets_what_has_expired(workers):
    workers.join(*CHEAP_PASSWORDS, "--attempt-window", "1ms")
    for number in range(50):
        assert log_in(workers.port, f"uye{number}").status == 401
    with database(workers) as other:
        assert other.execute("SELECT count(*) FROM entries").fetchone()[0] < 25


@pytest.mark.parametrize("sql, message", [
    ("PRAGMA user_version = 2", "has schema version 2, and this worker knows only version 1"),
    ("CREATE TABLE invoices (amount)", "is another program's database"),
    (None, "not a database"),
])
def test_a_file_that_is_newer_or_not_ours_is_refused_untouched(workers, sql, message):
    path = workers.dir / "odunc.db"
    if sql:
        with database(workers) as other:
            other.execute(sql)
    else:
        path.write_text("a letter\n" * 100)
    before = path.read_bytes()
    assert workers.spawn("--listen", workers.port, "--store", f"sqlite:{path}").wait(20) == 1
    assert message in workers.stderr()
    assert path.read_bytes() == before and sorted(os.listdir(workers.dir)) == ["odunc.db", "stderr"]


def test_a_missing_directory_fails_the_start(workers):
    assert workers.spawn("--listen", workers.port, "--store", f"sqlite:{workers.dir}/no/db").wait(20) == 1
    assert "no/db: No such file or directory" in workers.stderr()


def test_a_schema_that_becomes_newer_is_written_no_more(workers):
    workers.join()
    assert lend(workers.port) == 1
    with database(workers) as other:
        other.execute("PRAGMA user_version = 2")
        assert_outage(workers.port)
        assert other.execute("SELECT key, count FROM entries").fetchall() == [("loans", 1)]


def test_a_newer_schema_in_redis_is_refused_untouched(workers, redis):
    workers.join("--store", redis.start().url())
    redis.run("SET", "odunc:schema", "2")
    assert_outage(workers.port)
    assert workers.spawn("--listen", free_port(), "--store", redis.url()).wait(20) == 1
    assert "has schema version 2" in workers.stderr()
    assert (redis.run("KEYS", "*"), redis.run("GET", "odunc:schema")) == ("odunc:schema", "2")


@pytest.mark.parametrize("login, message", [(":yanlis@", "WRONGPASS"), ("", "NOAUTH")])
def test_a_wrong_redis_password_fails_the_start(workers, redis, login, message):
    url = f"redis://{login}127.0.0.1:{redis.start().port}"
    assert workers.spawn("--listen", workers.port, "--store", url).wait(20) == 1
    assert message in workers.stderr() and "yanlis" not in workers.stderr()


def refusal_at_the_start(workers, store, **options):
    """What a worker says that exits without having been ready."""
    assert workers.spawn("--listen", free_port(), "--store", store, **options).wait(20) == 1
    assert not select.select([workers.notify], [], [], 0)[0]
    return workers.stderr().splitlines()[-1]


@pytest.mark.parametrize("command, message", [("REPLICAOF 127.0.0.1 {}", "read only replica"),
                                              ("CONFIG SET min-replicas-to-write 1", "NOREPLICAS")])
def test_a_redis_that_takes_no_writes_fails_the_start(workers, redis, command, message):
    workers.join("--store", redis.start().url())
    assert lend(workers.port) == 1
    assert redis.run(*command.format(free_port()).split()) == "OK"
    assert message in refusal_at_the_start(workers, redis.url())
    assert_outage(workers.port)


@pytest.mark.parametrize("rights", ["-@write", "-@scripting", "-evalsha", "-incrby", "-hset", "-hget", "-del",
                                    "-pexpire", "-sadd", "-srem", "resetkeys %R~*",
                                    "resetkeys ~odunc:schema ~odunc:key:*"])
def test_a_redis_user_who_lacks_a_right_fails_every_start(workers, redis, rights):
    redis.start().run("SET", "odunc:schema", "1")
    assert redis.run("ACL", "SETUSER", "odunc", "on", ">gizli", "~*", "+@all", *rights.split()) == "OK"
    url = f"redis://odunc:gizli@127.0.0.1:{redis.port}/{redis.DATABASE}"
    for _ in range(2):
        assert re.search("refused: .*(user|NOPERM|ACL)", refusal_at_the_start(workers, url))


@pytest.mark.parametrize("name", ["odunc.db", "odunc.db-wal", "odunc.db-shm", "odunc.db-turns"])
def test_a_read_only_sqlite_file_fails_the_start(workers, name):
    workers.join()
    assert lend(workers.port) == 1
    (workers.dir / name).chmod(0o400)
    message = refusal_at_the_start(workers, f"sqlite:{workers.dir}/odunc.db", script=OBEY_FILE_MODES)
    assert re.search("odunc.db.*(Permission denied|must be writable)", message)


def test_a_read_only_directory_fails_the_start(workers):
    process = workers.join()
    process.terminate()
    process.wait(20)
    workers.dir.chmod(0o500)
    message = refusal_at_the_start(workers, f"sqlite:{workers.dir}/odunc.db", script=OBEY_FILE_MODES)
    workers.dir.chmod(0o700)
    assert "must be writable" in message


def test_another_kind_of_server_fails_the_start(workers):
    workers.alone()
    assert "another kind of server" in refusal_at_the_start(workers, f"redis://127.0.0.1:{workers.port}")


def test_redis_with_a_user_of_its_own(workers, redis):
    rights = "~odunc:* +@read +@write +@scripting +select"
    redis.start().run("ACL", "SETUSER", "odunc", "on", ">gizli", *rights.split())
    workers.join("--store", f"redis://odunc:gizli@127.0.0.1:{redis.port}/{redis.DATABASE}")
    assert lend(workers.port) == 1
    assert sorted(redis.run("KEYS", "*").split()) == ["odunc:key:loans", "odunc:schema"]


def test_redis_down_at_the_start_and_later(workers, redis):
    workers.join(*CHEAP_PASSWORDS, "--store", redis.url())
    assert_outage(workers.port)
    assert workers.stderr().count("Connection refused") == 1
    redis.start()
    member = new_member(workers.port, "ali")
    assert lend(workers.port) == 1

    redis.stop()
    redis.start()  # while the worker is idle, which costs no request
    assert call(workers.port, "/odunc").json["toplam"] == 2
    redis.run("SCRIPT", "FLUSH")
    assert call(workers.port, "/uye/ben", headers=member).json == {"uye": "ali"}


def test_redis_frozen(workers, redis):
    workers.join(*IMPATIENT, "--store", redis.start().url())
    assert lend(workers.port) == 1
    redis.process.send_signal(signal.SIGSTOP)
    workers.join(*IMPATIENT, "--store", redis.url())
    assert_outage(workers.port)
    redis.process.send_signal(signal.SIGCONT)
    assert lend(workers.port) > 1


def test_redis_full(workers, redis):
    workers.join("--store", redis.start().url())
    assert lend(workers.port) == 1
    redis.run("CONFIG", "SET", "maxmemory", "1")
    workers.join("--store", redis.url())
    assert_outage(workers.port)
    assert "OOM" in workers.stderr()
    redis.run("CONFIG", "SET", "maxmemory", "0")
    assert lend(workers.port) == 2


@pytest.mark.parametrize("then_close", [True, False])
def test_a_reply_that_is_cut_off_is_neither_believed_nor_asked_for_again(workers, redis, then_close):
    listener, cut = socket.create_server(("127.0.0.1", free_port())), threading.Event()

    def relay():
        for _ in range(2):
            worker = listener.accept()[0]
            with worker, socket.create_connection(("127.0.0.1", redis.port)) as server:
                while command := worker.recv(65536):
                    server.sendall(command)
                    reply = server.recv(65536)
                    cutting = cut.is_set()
                    cut.clear()
                    worker.sendall(reply[:len(reply) // 2] if cutting else reply)
                    if cutting and then_close:
                        break

    redis.start()
    threading.Thread(target=relay, daemon=True).start()
    workers.join("--store", redis.url(listener.getsockname()[1]))
    assert lend(workers.port) == 1
    cut.set()
    assert call(workers.port, "/odunc").status == 503
    assert lend(workers.port) == 3
