"""What is said of a worker that does not get ready: the truth, or nothing."""

import pytest

from support.basics import free_port
from support.programs import build_plain_server, python, start_program


def test_port_that_the_old_worker_holds_names_overlap(cluster):
    start_program(cluster, python(f"""
metrics = socket.create_server(("127.0.0.1", {free_port()}))
socket.create_server(("", port)).accept()"""))
    output = cluster.run("restart", "web", check=1).output
    assert "`overlap: false`" in output and "have it use" not in output


def test_port_that_a_worker_goes_without_names_overlap(cluster):
    inspector = free_port()
    start_program(cluster, f"node --inspect={inspector} app.js")
    output = cluster.run("restart", "web").output
    assert f"could not bind port {inspector}" in output and "`overlap: false`" in output


@pytest.mark.parametrize("overlap", [True, False])
def test_pid_file_works_or_names_overlap(cluster, overlap):
    start_program(cluster, "gunicorn --pid web.pid app", overlap=overlap)
    assert ("`overlap: false`" in cluster.run("restart", "web", check=int(overlap)).output) == overlap


def test_release_that_is_just_broken_gets_no_hint(cluster):
    start_program(cluster, "node app.js")
    cluster.script("app.js", "throw new Error('blocked')")
    assert "overlap" not in cluster.run("restart", "web", check=1).output


def test_helper_without_the_library_is_not_blamed_for_a_slow_start(cluster):
    build_plain_server(cluster, "musl-gcc", "-static")
    line = f"PORT={free_port()} ./server & exec sleep 600"
    start_program(cluster, line, shell=True, start_timeout="1s", autostart=False)
    output = cluster.run("start", "web", check=1).output
    assert "was not ready" in output and "statically" not in output
