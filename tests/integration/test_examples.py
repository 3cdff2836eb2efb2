"""Every shipped configuration passes `supervisor drill`, or restarts cleanly if it does not speak HTTP."""

import json
import re
import subprocess

import pytest

from support.basics import SOURCE, free_port
from support.client import get_json
from support.programs import APPS, build_go_example, copy_apps, dial, read_until

CONF = SOURCE / "conf"
FASTCGI = "examples/fastcgi.yaml"
HTTPS = "examples/https.yaml"  # test_certificates.py runs it
# The services to drill in each file.
DRILLED = {"kume.yaml": ["odunc"], "examples/nginx/kume.yaml": ["app", "web"], **{
    f"examples/{name}.yaml": ["web"]
    for name in ("go/kume", "gunicorn", "http-server", "java", "node", "node-ipc", "npm", "stack", "uvicorn")}}


def start(cluster, name):
    """Runs the file unchanged but for its ports. Gives the port that took the place of each."""
    copy_apps(cluster)
    ports = {port: free_port() for port in (8000, 8001, 8431, 8432, 8433)}

    def moved(path):
        return re.sub("|".join(map(str, ports)), lambda found: str(ports[int(found[0])]), path.read_text())

    example = CONF / name
    for beside in example.parent.glob("*.conf"):
        (cluster.dir / beside.name).write_text(moved(beside))
    cluster.config.write_text(moved(example))
    if name == "examples/go/kume.yaml":
        build_go_example(cluster)
    if name == "examples/java.yaml":
        subprocess.run(["javac", "-d", ".", APPS / "App.java"], cwd=cluster.dir, check=True)
        subprocess.run(["jar", "cfe", "app.jar", "App", "App.class"], cwd=cluster.dir, check=True)
    (cluster.dir / "public").mkdir()
    cluster.run("check", "--strict")
    cluster.start()
    return ports


def assert_clean_restart(cluster, service):
    before = cluster.pids(service)
    output = cluster.run("restart", service).output
    assert before and set(before).isdisjoint(cluster.pids(service))
    assert not re.search(r"SIGKILL|\bkilled|\bcut\b", output + cluster.console())


@pytest.mark.parametrize("name", DRILLED)
def test_it_passes_its_drill(cluster, name):
    start(cluster, name)
    for service in DRILLED[name]:
        report = json.loads(cluster.run("drill", service, "--yes", "--json").stdout)
        assert report["kept"] and report["keep_alive"] and len(report["steps"]) == 3


def test_fastcgi_restarts_cleanly(cluster):
    start(cluster, FASTCGI)
    assert_clean_restart(cluster, "web")


def test_the_stack_restarts_its_database_cleanly_beside_an_idle_client(cluster):
    ports = start(cluster, "examples/stack.yaml")
    assert get_json(ports[8431], "/odunc")["toplam"] == 1
    with dial(ports[8433]) as idle:
        idle.sendall(b"PING\r\n")
        read_until(idle, b"+PONG\r\n")
        assert_clean_restart(cluster, "redis")
    assert get_json(ports[8431], "/odunc")["toplam"] == 2


def test_no_example_goes_untested():
    """The compatibility suite names each of its recipes without the suffix, and the deploy suite with it."""
    suites = [*(SOURCE / "tests/compat/programs").glob("*.py"), SOURCE / "tests/deploys/sites.py"]
    recipes = "".join(path.read_text() for path in suites).replace('.yaml"', '"')
    others = [path for path in (CONF / "examples").rglob("*.yaml")
              if str(path.relative_to(CONF)) not in (*DRILLED, FASTCGI, HTTPS)]
    assert [path.name for path in others if f'"{path.stem}"' not in recipes] == []
