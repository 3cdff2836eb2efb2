"""Rolling restarts under slow requests."""

from support.client import Load
from support.programs import BODY, start_example


def test_twenty_restarts_under_two_second_requests(cluster):
    port = start_example(cluster, "node.yaml", 1)
    with Load(port, "/slow/2000", check=BODY.__eq__) as whole, \
            Load(port, "/stream/2000", check=BODY.__eq__) as streamed:
        for _ in range(20):
            cluster.run("restart", "web")
    assert whole.lost == streamed.lost == []
    assert whole.answered > 0 and streamed.answered > 0
