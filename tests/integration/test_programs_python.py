"""Python servers lose nothing to rolling restarts."""

from support.client import Load
from support.programs import BODY, assert_lossless_restarts, start_example, start_program


def test_http_server_module(cluster):
    (cluster.dir / "public").mkdir()
    (cluster.dir / "public/index.html").write_bytes(BODY)
    assert_lossless_restarts(cluster, start_example(cluster, "http-server.yaml"))


def test_http_server_with_keep_alive(cluster):
    assert_lossless_restarts(cluster, start_program(cluster, "python3 app.py", workers=2))


def test_a_process_for_each_connection(cluster):
    assert_lossless_restarts(cluster, start_program(cluster, "python3 app.py fork"), restarts=5)


def test_uvicorn_with_its_own_workers(cluster):
    port = start_program(cluster, "uvicorn --workers 2 --no-access-log --port ${PORT} app:app")
    assert_lossless_restarts(cluster, port, restarts=3)


def test_gunicorn_release_whose_import_fails_late_never_replaces_the_old(cluster):
    current = cluster.dir / "current"
    current.symlink_to(".")
    port = start_example(cluster, "gunicorn.yaml", dir="current")
    before = cluster.pids("web")
    cluster.script("broken/app.py", "import time\ntime.sleep(3)\nimport a_missing_module\n")
    current.unlink()
    current.symlink_to("broken")
    with Load(port, check=BODY.__eq__) as load:
        output = cluster.run("restart", "web", check=1).output
    assert "boot" in output or "a_missing_module" in output
    assert cluster.pids("web") == before
    assert load.lost == [] and load.answered > 0
