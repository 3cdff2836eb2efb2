"""`cmake --install` and the Debian package, on a machine that has neither the checkout nor the build."""

import json
import os
import shutil
import subprocess

import pytest

from support.basics import BUILD, SOURCE, SUPERVISOR, wait_for
from support.client import Load, get_json, request
from support.machine import CONFIG, boot, install, make_package
from support.services import environment_of, idle

PORT = 8431
HOOK = {"on": ["rollout_done"], "command": ["/bin/sh", "-c", '"$$0" --version && "$$1" --version && echo both ran',
                                            "${KUME_BIN}/supervisor", "${KUME_BIN}/kume"]}


@pytest.fixture
def machine():
    with boot() as made:
        made.run("test", "-e", SUPERVISOR, check=1)
        yield made


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    return make_package(SOURCE, BUILD, tmp_path_factory.mktemp("deb"))


def assert_does_its_job(machine, kume="kume"):
    """Needs each installed part: the worker, KUME_BIN's links, the preloaded library and the TLS module."""
    machine.run("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=localhost",
                "-keyout", "/etc/kume/key.pem", "-out", "/etc/kume/cert.pem")
    status = "status: {listen: 8432, tls: {cert: cert.pem, key: key.pem}}"
    machine.run("tee", "-a", CONFIG, input=f"{status}\nhooks: [{json.dumps(HOOK)}]")
    machine.write("/etc/kume/conf.d/web.yaml", json.dumps({"services": {"web": {
        "command": "/usr/bin/python3 -m http.server -b 127.0.0.1 8000", "user": "kume", "listen": 8000}}}))
    machine.systemctl("start", "kume")
    assert len(get_json(PORT, "/durum")["isciler"]) == 3
    with Load(PORT, "/odunc", clients=2) as odunc, Load(8000, clients=2) as web:
        machine.run(kume, "restart", "--all")
        machine.systemctl("reload", "kume")
    assert odunc.answered and web.answered and odunc.lost + web.lost == []
    wait_for(lambda: "both ran" in machine.run(kume, "logs", "web").stdout)
    assert "CN" in machine.run("openssl", "s_client", "-connect", "127.0.0.1:8432").stdout
    machine.systemctl("kill", "--kill-whom=main", "--signal=KILL", "kume")
    machine.systemctl("stop", "kume")
    assert machine.processes() == []


def test_the_build_tree_has_the_same_programs_in_kume_bin(cluster):
    cluster.start({"app": idle()}, hooks=[HOOK])
    assert sorted(os.listdir(environment_of(cluster.pids("app")[0])["KUME_BIN"])) == ["kume", "supervisor", "worker"]
    cluster.run("restart", "app")
    wait_for(lambda: "both ran" in cluster.log("app"))


def test_every_part_is_installed_for_its_prefix(tmp_path):
    install("/opt/kume", tmp_path)
    prefix = tmp_path / "opt/kume"
    assert subprocess.check_output([prefix / "bin/kume", "schema"]) == (
        prefix / "share/kume/kume.schema.json").read_bytes()
    assert sorted(os.listdir(prefix / "bin")) == ["kume", "supervisor"]
    for path, text in {"share/man/man1/kume.1": ".TH ", "share/zsh/site-functions/_kume": "#compdef",
                       "share/bash-completion/completions/supervisor": "complete -F",
                       "share/fish/vendor_completions.d/kume.fish": "complete ",
                       "share/doc/kume/docs/recipes/systemd.md": "systemctl",
                       "share/doc/kume/examples/node.yaml": "services:",
                       "lib/systemd/user/kume.service": "ExecStart=/opt/kume/bin/supervisor "}.items():
        assert text in (prefix / path).read_text(), path
    for unit in prefix.glob("lib/systemd/*/*"):
        assert "/usr/" not in unit.read_text() and str(tmp_path) not in unit.read_text(), unit


@pytest.mark.parametrize("prefix", ["/usr/local", "/opt/100% kume"])
def test_an_installation_does_its_job(machine, prefix):
    machine.install(prefix)
    machine.systemctl("link", f"{prefix}/lib/systemd/system/kume.service")
    assert_does_its_job(machine, f"{prefix}/bin/kume")


def test_lintian_accepts_the_package(package):
    if not shutil.which("lintian"):
        pytest.skip("lintian is not installed")
    done = subprocess.run(["lintian", "--allow-root", "--fail-on", "error,warning", package], text=True,
                          stdout=subprocess.PIPE)
    assert done.returncode == 0, done.stdout


def test_the_package_starts_nothing_and_then_does_its_job(machine, package):
    machine.dpkg("--install", package)
    assert machine.run("ss", "--no-header", "--all", "--tcp", "--udp").stdout == ""
    assert machine.systemctl("is-enabled", "kume", "kume.socket", check=1).stdout.split() == ["disabled"] * 2
    # These belong to Debian's `supervisor` and `worker`.
    files = machine.run("dpkg", "--listfiles", "kume").stdout
    assert "/supervisor.1.gz" not in files and "/usr/bin/worker" not in files and "/worker.1" not in files
    assert "Conflicts:" not in machine.run("dpkg", "--status", "kume").stdout
    assert_does_its_job(machine)


def test_upgrading_the_package_keeps_every_unit_serving(machine, package):
    machine.dpkg("--install", package)
    other = "/etc/kume/other.yaml"
    machine.write(other, machine.run("cat", CONFIG).stdout.replace(str(PORT), "9001"))
    machine.systemctl("start", "kume", "kume@other")

    def processes():
        return [machine.show("MainPID"), machine.show("MainPID", "kume@other"), *machine.workers(),
                *machine.workers(other)]

    before = processes()
    with Load(PORT, "/odunc", clients=2) as one, Load(9001, "/odunc", clients=2) as two:
        output = machine.dpkg("--install", package)
    assert one.answered and two.answered and one.lost + two.lost == []
    assert output.count("upgraded to Kume") == 2, output
    assert processes() == before
    for pid in before[:2]:
        assert machine.run("readlink", f"/proc/{pid}/exe").stdout == "/usr/bin/supervisor\n"


def test_purging_the_package_stops_everything_and_keeps_the_data(machine, package):
    machine.dpkg("--install", package)
    machine.systemctl("enable", "--now", "kume.socket", "kume")
    assert request(PORT, "/odunc").status == 200
    machine.run("dpkg", "--no-triggers", "--purge", "kume")
    wait_for(lambda: machine.run("ss", "--no-header", "--listening", "--tcp").stdout == "")
    assert machine.processes() == []
    assert machine.run("find", "/etc/systemd", "-name", "kume*").stdout == ""
    assert machine.run("ls", "/var/lib/kume/services/odunc").stdout
