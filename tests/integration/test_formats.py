"""Small files of each stored format, as each release wrote them, open whole."""

import json
import shutil
import subprocess

import pytest

from support.basics import SOURCE, SUPERVISOR
from support.services import idle
from support.stores import CHEAP_PASSWORDS, log_in
from support.workers import call

RELEASES = sorted((SOURCE / "tests/formats").iterdir())
each_release = pytest.mark.parametrize("written", RELEASES, ids=lambda path: path.name)


@each_release
def test_store(workers, tmp_path, written):
    shutil.copy(written / "odunc.db", tmp_path / "old.db")
    workers.alone(*CHEAP_PASSWORDS, env={"ODUNC_STORE": f"sqlite:{tmp_path}/old.db"})
    assert call(workers.port, "/odunc").json["toplam"] == 4
    assert [log_in(workers.port, "ali", password).status for password in ("gizli", "wrong")] == [200, 401]


@each_release
def test_logs_and_events(cluster, written):
    shutil.copytree(written / "logs", cluster.dir / "state/logs")
    cluster.write({"text": idle(), "json": idle(logs={"format": "json"})})
    for service in ("text", "json"):
        lines = map(json.loads, cluster.run("logs", service, "--json").stdout.splitlines())
        assert [(line["stream"], line["text"]) for line in lines] == [("out", "first"), ("err", "ikinci satır")]
    stored = (written / "logs/@events.log").read_text().splitlines()
    shown = cluster.run("events", "--json", "-n", 1000).stdout.splitlines()
    assert list(map(json.loads, shown)) == list(map(json.loads, stored))


@each_release
def test_handover_state(written):
    def check(text):
        return subprocess.run([SUPERVISOR, "--check-handover-state"], input=text, text=True, capture_output=True)

    state = (written / "handover.json").read_text()
    assert check(state).returncode == 0
    assert check(state.replace("active", "unheard of")).returncode == 1


@pytest.mark.parametrize("fields, compiles", [("a, b", True), ("a", False)])
def test_a_field_that_is_not_saved_does_not_compile(fields, compiles):
    source = f'#include "keeper/codec.h"\nstruct State {{ int a; int b; }};\nKUME_SAVED(State, {fields})\n'
    includes = [f"-I{SOURCE}", f"-I{SOURCE}/supervisor"]
    done = subprocess.run(["c++", "-std=c++20", "-fsyntax-only", *includes, "-xc++", "-"], input=source, text=True,
                          capture_output=True)
    assert (done.returncode == 0) == compiles, done.stderr
    assert compiles or "structured binding" in done.stderr or "decompos" in done.stderr
