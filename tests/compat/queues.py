"""How to give jobs to a queue's worker, and learn which it has done."""

import base64
import contextlib
import json

from support.basics import wait_for
from support.stores import Redis

from .protocols import TIMEOUT, Protocol


class Queue(Protocol):
    """Jobs go through a Redis of the suite's own. Each takes a moment, then adds its number to the file `done`."""

    has_connections = False

    def __init__(self, scratch):
        super().__init__(scratch)
        self.broker = Redis(scratch.dir).start()
        scratch.helpers.append(self.broker.process.pid)
        scratch.env["REDIS_URL"] = self.broker.url()
        (scratch.dir / "done").touch()

    def connect(self):
        return contextlib.nullcontext()

    def enqueue(self, number):
        answer = self.broker.run("LPUSH", self.LIST, json.dumps(self.job(number)))
        assert answer.isdigit(), answer

    def exchange(self, connection, number, last):
        self.enqueue(number)
        return False

    def answers(self):
        number = next(self.numbers)
        self.enqueue(number)
        assert not self.missing({number}), "the job was not done"
        return ["done"]

    def missing(self, acknowledged):
        def undone():
            return acknowledged - set(map(int, (self.scratch.dir / "done").read_text().split()))

        with contextlib.suppress(AssertionError):
            wait_for(lambda: not undone(), TIMEOUT)
        return undone()


class Celery(Queue):
    LIST = "celery"

    def job(self, number):
        return {"body": base64.b64encode(json.dumps([[number], {}, {}]).encode()).decode(),
                "content-type": "application/json", "content-encoding": "utf-8",
                "headers": {"task": "tasks.record", "id": str(number)},
                "properties": {"body_encoding": "base64", "delivery_tag": str(number),
                               "delivery_info": {"exchange": "", "routing_key": self.LIST}}}


class Sidekiq(Queue):
    LIST = "queue:default"

    def job(self, number):
        return {"class": "Record", "args": [number], "jid": str(number), "queue": "default", "retry": False}
