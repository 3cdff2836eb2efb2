"""Runs in the boot that follows the last test of test_units.py."""

import os

from support.basics import wait_for
from support.client import request

from .common import cgroup_of, workers


def test_the_last_good_release_serves_within_its_limits():
    pid, = wait_for(lambda: workers().get("web"), 300)
    assert request(80).body == b"2" and os.readlink("/srv/site/current").endswith("2")
    assert (cgroup_of(pid) / "pids.max").read_text() == "30\n"
