import pytest

from support.cluster import Cluster


@pytest.fixture
def cluster():
    made = Cluster()
    yield made
    made.close()
