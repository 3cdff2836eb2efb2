"""deploy/playbook.yml, on two clusters of this machine."""

import json
import os
import subprocess

import pytest

from support.basics import SOURCE
from support.cluster import Cluster
from support.releases import Site
from support.services import idle, shell


@pytest.fixture
def sites(cluster):
    """Each has deployed release 2 after 1, so a rollback too many would show. A release may have a script `step`."""
    other = Cluster()
    try:
        made = [Site(cluster), Site(other)]
        for site in made:
            site.start({"step": shell("test ! -e step || . ./step", dir="current", type="oneshot"),
                        "app": shell("test ! -e stubborn || trap '' TERM; exec sleep 600", dir="current",
                                     min_uptime="50ms", probation=0, stop_timeout="200ms", depends_on="step"),
                        "apart": idle()})
            site.deploy(2)
            site.release(3)
        yield made
    finally:
        other.close()


def play(sites, passes, pipelining=True):
    home = sites[0].dir
    hosts = {f"host{number}": {
        "ansible_connection": "local", "ansible_python_interpreter": "/usr/bin/python3",
        "ansible_pipelining": pipelining or number == 0, "ansible_remote_tmp": str(site.dir / "ansible/tmp"),
        "kume_program": str(site.cluster.program), "kume_config": str(site.cluster.config),
        "kume_release": str(site.dir / "releases/3")}
        for number, site in enumerate(sites)}
    (home / "hosts.json").write_text(json.dumps({"all": {"hosts": hosts}}))
    done = subprocess.run(["ansible-playbook", "-i", home / "hosts.json", SOURCE / "deploy/playbook.yml"],
                          env={**os.environ, "ANSIBLE_HOME": home / "controller", "LC_ALL": "C.UTF-8"}, timeout=200,
                          stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    print(done.stdout)
    assert (done.returncode == 0) == passes
    return done.stdout


def moves(site):
    """Those after the fixture's own. The link and the service must be on one release, which comes last."""
    assert site.cluster.service("app")["release"]["dir"] == str(site.link.resolve())
    return [f"{command} {outcome}" for command, _, outcome in site.outcomes()[1:]] + [site.link.resolve().name]


def test_a_failure_takes_back_the_host_that_moved_though_it_killed_a_worker(sites):
    for name in "23":
        (sites[0].release(name) / "stubborn").touch()
    sites[0].cluster.run("restart", "app")
    (sites[1].release(3) / "step").write_text("echo no such column; exit 1")
    said = play(sites, passes=False)
    assert "SIGKILL went to" in said and "no such column" in said
    assert moves(sites[0]) == ["restart passed", "deploy passed", "rollback passed", "2"]
    assert moves(sites[1]) == ["deploy refused", "2"]


def test_a_host_that_runs_the_release_already_is_neither_deployed_nor_taken_back(sites):
    sites[0].deploy(3)
    (step := sites[1].release(3) / "step").write_text("exit 1")
    play(sites, passes=False)
    step.unlink()
    play(sites, passes=True)
    assert list(map(moves, sites)) == [["deploy passed", "3"], ["deploy refused", "deploy passed", "3"]]


def test_a_host_that_is_lost_on_the_way_takes_the_others_back(sites):
    """Ansible calls a host unreachable if it cannot make its temporary folder there, which pipelining skips."""
    folder = sites[1].dir / "ansible"
    (sites[0].release(3) / "step").write_text(f"rm -r {folder}; touch {folder}")
    assert "could not be reached" in play(sites, passes=False, pipelining=False)
    assert list(map(moves, sites)) == [["deploy passed", "rollback passed", "2"], ["2"]]
    assert "UNREACHABLE" in play(sites, passes=False, pipelining=False)  # now before any host has moved
    assert list(map(moves, sites)) == [["deploy passed", "rollback passed", "2"], ["2"]]


def test_a_deploy_that_outlives_its_client_is_taken_back_and_no_further_host_moves(sites):
    """The wrapper stands for a connection that breaks: the deploy passes, and Ansible is told otherwise."""
    cluster, program = sites[0].cluster, sites[0].cluster.program
    cluster.program = cluster.script("wrapper", f'#!/bin/sh\n"{program}" "$@" || exit\n[ "$3 $5" != "deploy " ]\n')
    play(sites, passes=False)
    assert list(map(moves, sites)) == [["deploy passed", "rollback passed", "2"], ["2"]]
