"""Node apps with no signal handler lose nothing to rolling restarts."""

import pytest

from support.programs import assert_lossless_restarts, start_example


@pytest.mark.parametrize("example, workers", [("node.yaml", 2), ("node-ipc.yaml", 2), ("npm.yaml", 1)])
def test_twenty_restarts(cluster, example, workers):
    assert_lossless_restarts(cluster, start_example(cluster, example, workers))


def test_cluster_module_passes_connections_to_its_children(cluster):
    port = start_example(cluster, "node.yaml", 1, env={"CLUSTER": "1"})
    assert_lossless_restarts(cluster, port, restarts=5)
