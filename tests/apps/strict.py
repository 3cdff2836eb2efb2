"""A server that waits with poll or epoll, and takes any event but input on its listener for a fatal error."""

import os
import select
import socket
import sys
import threading

from app import Handler

listener = socket.create_server(("", int(os.environ["PORT"])))
waiter = getattr(select, sys.argv[1])()
waiter.register(listener, select.POLLIN | (select.EPOLLEXCLUSIVE if "exclusive" in sys.argv else 0))
while True:
    assert waiter.poll() == [(listener.fileno(), select.POLLIN)]
    try:
        threading.Thread(target=Handler, args=(*listener.accept(), None)).start()
    except ConnectionAbortedError:
        pass
