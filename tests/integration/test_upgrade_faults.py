"""Upgrades and adoptions that meet trouble, and what must still hold after them."""

import pytest

from support.basics import wait_for
from support.programs import BODY, GET, PLAIN_SERVER, accepted, dial, read_until, start_program
from support.services import kill


@pytest.mark.parametrize("change", ["upgrade", "adoption"])
def test_a_later_shutdown_refuses_new_clients_while_it_finishes_a_request(cluster, change):
    port = start_program(cluster, [PLAIN_SERVER])
    if change == "upgrade":
        cluster.run("upgrade")
    else:
        kill(cluster.process.pid)
        cluster.start()
    with accepted(cluster, port) as connection:
        connection.sendall(GET[:9])
        cluster.process.terminate()
        wait_for(lambda: cluster.pids("web", "draining"))
        with pytest.raises(ConnectionRefusedError):
            dial(port)
        connection.sendall(GET[9:])
        read_until(connection, BODY)
