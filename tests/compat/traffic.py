"""Clients that never retry: on new connections, on busy ones, and on ones that fall idle."""

import itertools
import math
import random
import threading
import time

from support.basics import wait_for

KINDS = ["new", "busy", "busy", "idle", "idle", "idle"]
SHORT_PAUSE = 0.04
LIMIT = 900


class Traffic:
    """Runs the clients during its `with` block. `lost` names each exchange that failed."""

    def __init__(self, protocol):
        self.protocol, self.lost, self.acknowledged = protocol, [], []
        self._kinds = KINDS if protocol.has_connections else ["idle"] * 3
        self._counts = [0] * len(self._kinds)
        self._done = threading.Event()
        self._threads = [threading.Thread(target=self._client, args=pair) for pair in enumerate(self._kinds)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        for thread in self._threads:
            thread.join()

    def wait_for_each_client(self, exchanges=1):
        wanted = [count + exchanges for count in self._counts]
        wait_for(lambda: all(map(int.__ge__, self._counts, wanted)), 90, "each client to have its turn")

    def _client(self, index, kind):
        deadline = time.monotonic() + LIMIT
        while not self._done.wait(SHORT_PAUSE) and time.monotonic() < deadline:
            try:
                with self.protocol.connect() as connection:
                    self._converse(connection, index, kind)
            except Exception as error:  # whatever a client library raises, the exchange is lost
                self.lost.append(f"{kind}: {error!r}")
                self._counts[index] += 1

    def _converse(self, connection, index, kind):
        # An idle client gives up its connection well before the program would close it by itself.
        patience = self.protocol.keep_alive * 0.8
        # Only HTTP lets a server ask a client to reconnect, so the other clients do so every few seconds.
        end = time.monotonic() + (math.inf if self.protocol.can_ask_to_close else 2)
        for turn in itertools.count():
            began, number = time.monotonic(), next(self.protocol.numbers)
            reusable = self.protocol.exchange(connection, number, last=kind == "new")
            self.acknowledged.append(number)
            self._counts[index] += 1
            if kind == "new" or (turn and not reusable) or time.monotonic() > end:
                return
            pause = random.uniform(0.5, min(3, patience * 0.8)) if kind == "idle" else SHORT_PAUSE
            if self._done.wait(pause) or not reusable or (kind == "idle" and time.monotonic() - began > patience):
                return
