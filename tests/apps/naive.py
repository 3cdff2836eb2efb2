"""A server as tutorials write it: once told of a connection, it counts on accept. Any error ends it."""

import os
import select
import selectors
import socket
import sys
import threading

PIECE = b"HTTP/1.1 200 OK\r\nConnection: keep-alive\r\n\r\n"
BODY = PIECE * 3
HEAD = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(BODY)

listener = socket.create_server(("", int(os.environ["PORT"])))
listener.setblocking("blocking" in sys.argv)
selector = getattr(selectors, sys.argv[1] + "Selector")()
selector.register(listener, selectors.EVENT_READ)


def wait():
    ready = [key.fileobj for key, _ in selector.select(600)]
    assert ready, "woken for nothing"
    return ready


def answer(connection):
    if not connection.recv(4096):
        return False
    connection.sendmsg([HEAD, *(bytes([byte]) for byte in BODY)])
    return True


def wait_for_other_things():
    while True:
        select.select([], [], [], 0.0002)


if "threads" in sys.argv:
    threading.Thread(target=wait_for_other_things).start()
while True:
    for ready in wait():
        if ready is not listener:
            if not answer(ready):
                selector.unregister(ready)
                ready.close()
        elif "fork" not in sys.argv:
            assert listener in wait()
            selector.register(listener.accept()[0], selectors.EVENT_READ)
        elif os.fork() == 0:
            connection = listener.accept()[0]
            while answer(connection):
                pass
            os._exit(0)
        else:
            os.wait()
