"""Servers that were never meant to share their listener."""

import pytest

from support.programs import assert_lossless_restarts, dial, start_program


@pytest.mark.parametrize("style", ["Select blocking", "Poll threads", "Epoll", "Poll blocking fork"])
def test_accept_succeeds_once_a_connection_is_announced(cluster, style):
    port = start_program(cluster, f"python3 naive.py {style}", workers=2)
    assert_lossless_restarts(cluster, port, keep_alive="fork" not in style, restarts=3)
    assert "Traceback" not in cluster.console()


def test_accept_blocks_though_the_listener_was_once_polled(cluster):
    cluster.script("once.py", """import os, select, socket
listener = socket.create_server(("", int(os.environ["PORT"])))
select.select([listener], [], [], 0)
while True:
    listener.accept()[0].sendall(b"hello")
""")
    with dial(start_program(cluster, "python3 once.py", restart="never")) as connection:
        assert connection.recv(9) == b"hello"
