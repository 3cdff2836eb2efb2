"""Judges every request by what the steps that it overlapped had promised."""

import collections
import contextlib
import math
import time

from support.basics import wait_for

# What one service may answer before its bad release is gone. Its clients send about 30 requests a second, and a
# release that is caught on probation serves on through a comparison of 3 s and two rounds of starts.
MOST_ERRORS = 150


class Period:
    """It begins when it is made. `clients` may each lose one connection that they had in it."""

    def __init__(self, clients=(), failing=None):
        self.began, self.ended = time.monotonic(), math.inf
        self.clients, self.failing, self.errors = set(clients), failing, 0

    def end(self):
        self.ended = time.monotonic()

    def overlaps(self, began, ended):
        return began <= self.ended and ended >= self.began


class Traffic:
    def __init__(self, clients):
        self.clients, self.kills = clients, []
        self.periods = collections.defaultdict(list)  # in which a release may serve, by its name
        self.served = collections.defaultdict(set)  # the ids of the site's answered requests, by service
        self.tally, self.most_errors, self.slowest = collections.Counter(), 0, 0.0

    @contextlib.contextmanager
    def running(self):
        for client in self.clients:
            client.start()
        try:
            yield
        finally:
            for client in self.clients:
                client.done.set()
            for client in self.clients:
                client.join()

    def admit(self, release, failing=None):
        """From now on this release may answer: with 500, in the service that is `failing`."""
        self.periods[release].append(Period(failing=failing))

    def dismiss(self, release):
        self.periods[release][-1].end()

    @contextlib.contextmanager
    def losing(self, clients):
        self.kills.append(Period(clients))
        yield
        self.kills[-1].end()

    def await_answers(self):
        """Returns once each quick client has finished a request that it began after the call."""
        now, quick = time.monotonic(), [each for each in self.clients if each.is_alive() and each.is_quick]
        wait_for(lambda: all(client.last_began > now for client in quick), 90, "answers")

    def fault_of(self, request):
        client = request.client
        if request.error:
            for kill in self.kills:
                if client in kill.clients and kill.overlaps(request.opened, request.ended):
                    kill.clients.remove(client)
                    self.tally["lost with a killed process"] += 1
                    return None
            return request.error
        if client.is_quick:
            self.slowest = max(self.slowest, request.ended - request.began)
        if request.release:
            self.served[client.service].add(request.id)
            period = next((each for each in self.periods[request.release]
                           if each.overlaps(request.began, request.ended)), None)
            if not period:
                return f"release {request.release} answered"
            if request.status == 500 and period.failing == client.service:
                period.errors += 1
                self.most_errors = max(self.most_errors, period.errors)
                self.tally["given 500 by a bad release"] += 1
                return period.errors > MOST_ERRORS and f"release {request.release} gave too many errors"
        self.tally["answered"] += 1
        return request.status != 200 and f"status {request.status}"

    def check(self):
        faults, now = [], time.monotonic()
        for client in self.clients:
            while client.requests:
                request = client.requests.popleft()
                if fault := self.fault_of(request):
                    faults.append(f"{client.name}, request {request.id}, connected {now - request.opened:.2f} s ago, "
                                  f"sent {now - request.began:.2f}, ended {now - request.ended:.2f}: {fault}")
        assert not faults, "\n".join([time.strftime("at %H:%M:%SZ", time.gmtime()), *faults[:20]])
