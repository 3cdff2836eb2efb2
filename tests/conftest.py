import os

import pytest

from support.cluster import Cluster
from support.isolated import isolate
from support.services import as_nobody
from support.stores import Redis
from support.workers import Workers


@pytest.fixture
def cluster():
    made = Cluster()
    yield made
    made.close()


@pytest.fixture
def workers(tmp_path):
    made = Workers(tmp_path)
    yield made
    made.close()


@pytest.fixture
def redis(tmp_path):
    made = Redis(tmp_path)
    yield made
    made.stop()


@pytest.fixture(params=["sqlite", "redis"])
def store(request, tmp_path):
    """The location of an empty store of each kind."""
    if request.param == "sqlite":
        return f"sqlite:{tmp_path}/odunc.db"
    return request.getfixturevalue("redis").start().url()


@pytest.fixture(params=["own user", "nobody"])
def any_user(request, cluster):
    """The cluster as we are and, under root, as an ordinary user too."""
    if request.param == "nobody":
        if os.geteuid() != 0:
            pytest.skip("we are an ordinary user already")
        as_nobody(cluster)
    return cluster


@pytest.fixture
def shell_of():
    with isolate() as made:
        yield made


@pytest.fixture(params=["root", "nobody"])
def me(request, shell_of):
    """The shell of root, or of an ordinary user, on a machine that has no other test's clusters."""
    return shell_of(request.param)
