"""What the store's endpoints promise. Every test runs against SQLite and against Redis."""

import collections
import hashlib
import re
import select
import signal

import pytest

from support.basics import wait_for
from support.stores import BOOK, CHEAP_PASSWORDS, log_in, new_member, register
from support.workers import POOLED, Wire, call, is_deriving


@pytest.fixture
def serve(workers, store):
    def start(*arguments):
        for _ in range(3):
            workers.join(*CHEAP_PASSWORDS, "--store-timeout", "20s", *arguments, env={"ODUNC_STORE": store})
        return workers.port
    return start


def reserve(port, member, isbn=BOOK):
    return call(port, "/rezervasyon", "POST", {"isbn": isbn}, member)


def held(port, member):
    return [hold["isbn"] for hold in call(port, "/rezervasyon", headers=member).json["rezervasyonlar"]]


def test_concurrent_loans_get_each_total_once(serve):
    port = serve()
    wires = [Wire(port) for _ in range(60)]
    for wire in wires * 10:
        wire.ask("/odunc")
    assert sorted(wire.answer().json["toplam"] for wire in wires * 10) == list(range(1, 601))


def test_a_member_registers_logs_in_and_logs_out(serve):
    port, name = serve(), "Ayşe \"'; --\\ 📚"
    member = new_member(port, name)
    assert register(port, name, "another").status == 409
    for wrong in log_in(port, name, "another"), log_in(port, "nobody"):
        assert (wrong.status, wrong.json) == (401, {"hata": "giris_yanlis"})
    second = {"Authorization": "bearer " + log_in(port, name).json["oturum"]}
    assert [call(port, "/uye/ben", headers=member).json for _ in range(3)] == [{"uye": name}] * 3
    assert call(port, "/uye/cikis", "POST", headers=member).status == 200
    assert call(port, "/uye/ben", headers=second).status == 200
    for headers in member, {}, {"Authorization": "Bearer"}, {"Authorization": "Basic abc"}:
        for method, path in ("GET", "/uye/ben"), ("POST", "/uye/cikis"), ("GET", "/rezervasyon"):
            refusal = call(port, path, method, headers=headers)
            assert (refusal.status, refusal.headers["WWW-Authenticate"]) == (401, "Bearer")


def test_one_of_many_who_want_a_name_gets_it(serve):
    port = serve()
    wires = [Wire(port) for _ in range(20)]
    for number, wire in enumerate(wires):
        wire.ask("/uye/kayit", "POST", {"uye": "ali", "parola": str(number)})
    statuses = [wire.answer().status for wire in wires]
    assert collections.Counter(statuses) == {201: 1, 409: 19}
    assert log_in(port, "ali", str(statuses.index(201))).status == 200


def test_passwords_are_salted_and_no_secret_is_stored(workers, store):
    workers.join("--store", store)
    tokens = [new_member(workers.port, name)["Authorization"].split()[1] for name in ("ali", "veli")]
    stored = b"".join(path.read_bytes() for path in workers.dir.rglob("*") if path.is_file())
    for secret in "gizli", *tokens:
        assert secret.encode() not in stored
    records = set(re.findall(rb"14:([0-9a-f]{64}):([0-9a-f]{64})", stored))
    assert len(records) == 2
    for salt, key in records:
        assert hashlib.scrypt(b"gizli", salt=salt, n=2**14, r=8, p=5, dklen=32).hex() == key.decode()


def test_a_login_expires(serve):
    port = serve("--login-lifetime", "200ms")
    member = new_member(port, "ali")
    wait_for(lambda: call(port, "/uye/ben", headers=member).status == 401)


def test_of_fifty_members_who_reserve_one_book_one_gets_it(serve):
    port = serve()
    members = [new_member(port, f"uye{number}") for number in range(50)]
    wires = [Wire(port) for _ in members]
    for wire, member in zip(wires, members):
        wire.ask("/rezervasyon", "POST", {"isbn": BOOK}, member)
    statuses = [wire.answer().status for wire in wires]
    assert collections.Counter(statuses) == {201: 1, 409: 49}
    assert [held(port, member) for member in members] == [[BOOK] * (status == 201) for status in statuses]


def test_only_its_holder_releases_a_book(serve):
    port = serve()
    ali, veli = new_member(port, "ali"), new_member(port, "veli")
    assert reserve(port, ali).json == {"isbn": BOOK, "kalanSaniye": 900}
    assert reserve(port, ali, "0-8044-2957-X").status == 201
    assert reserve(port, veli, "080442957x").status == 409
    assert held(port, ali) == ["0-8044-2957-X", BOOK]
    statuses = [call(port, f"/rezervasyon/{BOOK}", "DELETE", headers=who).status for who in (veli, ali, ali)]
    assert statuses == [403, 200, 404]
    assert reserve(port, veli).status == 201
    assert (held(port, ali), held(port, veli)) == (["0-8044-2957-X"], [BOOK])


def test_a_hold_expires(serve):
    port = serve("--hold-lifetime", "300ms")
    ali, veli = new_member(port, "ali"), new_member(port, "veli")
    assert reserve(port, ali).status == 201
    wait_for(lambda: reserve(port, veli).status == 201)
    assert held(port, ali) == []


def test_a_member_holds_at_most_a_hundred_books(serve):
    port = serve()
    ali = new_member(port, "ali")
    assert [reserve(port, ali, str(number)).status for number in range(101)] == [201] * 100 + [403]
    assert len(held(port, ali)) == 100


def test_attempts_are_limited_across_workers_and_lock_nobody_else_out(serve):
    port = serve("--member-attempts", 4, "--client-attempts", 8)
    for name in "ali", "veli":
        assert register(port, name, source="127.0.0.2").status == 201
    guesses = [log_in(port, "ali", "guess", headers={"X-Forwarded-For": f"192.0.2.{n}"}) for n in range(20)]
    assert [guess.status for guess in guesses] == [401] * 4 + [429] * 16
    assert 1 <= int(guesses[-1].headers["Retry-After"]) <= 60
    assert log_in(port, "ali").status == 429
    assert log_in(port, "veli").status == 200
    assert [register(port, f"uye{n}").status for n in range(10)] == [201] * 8 + [429] * 2
    assert [log_in(port, f"uye{n}", "guess").status for n in range(6)] == [401] * 4 + [429] * 2
    assert [log_in(port, "ali", source="127.0.0.3").status for _ in range(6)] == [200] * 6


def log_in_together(port, passwords):
    wires = [Wire(port) for _ in passwords]
    for wire, password in zip(wires, passwords):
        wire.ask("/uye/giris", "POST", {"uye": "Şükrü", "parola": password})
    return collections.Counter(wire.answer().status for wire in wires)


def test_right_passwords_use_up_no_limit_and_parallel_guesses_do(serve):
    port = serve("--client-attempts", 40, "--password-cost", 8)
    assert register(port, "Şükrü", "çığ").status == 201
    for _ in range(3):
        assert log_in_together(port, ["çığ"] * 30) == {200: 30}
    assert log_in_together(port, ["cig"] * 30) == {401: 10, 429: 20}


def test_logins_that_die_with_their_worker_use_up_no_limit(workers, store):
    options = ("--store", store, "--store-timeout", "20s", "--password-cost", 15, "--pool-threads", 1,
               "--member-attempts", 3, "--client-attempts", 4)
    victim = workers.join(*options)
    assert register(workers.port, "Şükrü", "çığ").status == 201
    for _ in range(3):
        wires = [Wire(workers.port).ask("/uye/giris", "POST", {"uye": "Şükrü", "parola": "çığ"})
                 for _ in range(4)]
        wait_for(lambda: workers.entries()[-1].pool_queue >= 2)
        victim.kill()
        victim.wait()
        for wire in wires:
            wire.close()
        victim = workers.join(*options)
    assert log_in(workers.port, "Şükrü", "çığ").status == 200
    assert log_in_together(workers.port, ["cig"] * 6) == {401: 3, 429: 3}


def test_a_right_guess_is_refused_if_the_limit_is_reached_while_it_is_checked(workers, store):
    options = (*CHEAP_PASSWORDS, "--store", store, "--store-timeout", "20s", "--member-attempts", 2)
    slow = workers.join(*options, "--pool-threads", 1)
    assert register(workers.port, "ali").status == 201
    heavy = Wire(workers.port).ask(POOLED)
    wait_for(lambda: is_deriving(slow.pid))
    right = Wire(workers.port).ask("/uye/giris", "POST", {"uye": "ali", "parola": "gizli"})
    wait_for(lambda: workers.entries()[0].pool_queue == 1)
    slow.send_signal(signal.SIGSTOP)
    workers.join(*options)
    assert [log_in(workers.port, "ali", "guess").status for _ in range(3)] == [401, 401, 429]
    slow.send_signal(signal.SIGCONT)
    assert (heavy.answer().status, right.answer().status) == (200, 429)


def test_limits_are_shared_with_workers_that_count_before_they_check(workers, redis):
    """The keys are those of version 0.1.1."""
    on_name, failed = "odunc:key:attempts:127.0.0.1/ali", "odunc:key:failed-attempts:127.0.0.1/ali"
    workers.join(*CHEAP_PASSWORDS, "--store", redis.start().url(), "--member-attempts", 3)
    assert register(workers.port, "ali").status == 201
    assert log_in(workers.port, "ali", "guess").status == 401
    wait_for(lambda: redis.run("MGET", on_name, failed).split() == ["1", "1"])
    redis.run("INCRBY", on_name, "2")  # two logins are under way there
    waiting = Wire(workers.port).ask("/uye/giris", "POST", {"uye": "ali", "parola": "gizli"})
    assert not select.select([waiting.socket], [], [], 0.3)[0]
    redis.run("DEL", on_name)  # and one was right
    assert waiting.answer().status == 200
    redis.run("MSET", on_name, "3", failed, "3")
    assert log_in(workers.port, "ali").status == 429


def test_attempts_that_a_full_pool_refused_use_up_no_limit(workers, store):
    workers.join(*CHEAP_PASSWORDS, "--store", store, "--pool-threads", 1, "--pool-queue", 0,
                 "--member-attempts", 1, "--client-attempts", 1)
    assert register(workers.port, "ali").status == 201
    heavy = Wire(workers.port).ask(POOLED)
    wait_for(lambda: is_deriving(workers.processes[0].pid))
    statuses = [log_in(workers.port, "ali").status for _ in range(3)]
    assert statuses[0] == 503 and 429 not in statuses
    assert heavy.answer().status == log_in(workers.port, "ali").status == 200


def test_the_limit_ends_with_its_window(serve):
    port = serve("--member-attempts", 1, "--attempt-window", "500ms")
    wait_for(lambda: log_in(port, "ali").status == 429)
    wait_for(lambda: log_in(port, "ali").status == 401)


def test_clients_behind_a_trusted_proxy_are_told_apart(serve):
    port = serve("--member-attempts", 1, "--trusted-proxy", "127.0.0.1", "--trusted-proxy", "10.0.0.0/9")
    for forwarded_for, source, status in [
        ("192.0.2.1", "127.0.0.1", 401),
        ("192.0.2.2", "127.0.0.1", 401),
        ("192.0.2.9, 192.0.2.1:4711, 10.127.0.1", "127.0.0.1", 429),
        ("192.0.2.1, 10.128.0.1", "127.0.0.1", 401),
        ("::ffff:192.0.2.2", "127.0.0.1", 429),
        ("2001:db8::1", "127.0.0.1", 401),
        ("[2001:db8::2]:4711", "127.0.0.1", 429),
        ("2001:db8:0:1::1", "127.0.0.1", 401),
        ("192.0.2.3", "127.0.0.2", 401),
        ("192.0.2.4", "127.0.0.2", 429),
    ]:
        answer = log_in(port, "ali", headers={"X-Forwarded-For": forwarded_for}, source=source)
        assert answer.status == status, forwarded_for


def test_bad_json_names_the_field(serve):
    port = serve()
    ali = new_member(port, "ali")
    for path, body, field in [
        ("/uye/kayit", b"", "govde"),
        ("/uye/kayit", b'{"uye": "a", ', "govde"),
        ("/uye/kayit", b"[" * 60_000, "govde"),
        ("/uye/kayit", b'{"uye": "\xff", "parola": "b"}', "govde"),
        ("/uye/kayit", ["ali"], "govde"),
        ("/uye/kayit", {"parola": "b"}, "uye"),
        ("/uye/kayit", {"uye": "ali ", "parola": "b"}, "uye"),
        ("/uye/kayit", {"uye": "a\nb", "parola": "b"}, "uye"),
        ("/uye/giris", {"uye": "a" * 65, "parola": "b"}, "uye"),
        ("/uye/giris", {"uye": "ali", "parola": 1234}, "parola"),
        ("/uye/giris", {"uye": "ali", "parola": "gizli\0"}, "parola"),
        ("/rezervasyon", {"isbn": None}, "isbn"),
        ("/rezervasyon", {"isbn": 'a"b'}, "isbn"),
        ("/rezervasyon", {"isbn": ""}, "isbn"),
    ]:
        refusal = call(port, path, "POST", body, ali)
        assert (refusal.status, refusal.json["alan"]) == (400, field), body
    from_notepad = b'\xef\xbb\xbf{"uye":"ali",\r\n"parola":"gizli"}\r\n'
    assert call(port, "/uye/giris", "POST", from_notepad).status == 200
