"""The checks that each program gets. Each starts the program afresh."""

import collections
import contextlib
import re
import time
import traceback

from support.basics import wait_for

from .processes import adopt_orphans, descendants, describe, is_kume
from .scratch import Scratch
from .traffic import Traffic

RESTARTS = 5
NAMES = ["alone", "ready", "shell", "answers", "restarts", "stop"]
Result = collections.namedtuple("Result", "failure seconds")


def assert_not_reported(words, output):
    assert not re.search(rf"\b({words})\b", output), output


class Checks:
    def __init__(self, scratch):
        scratch.prepare()
        self.scratch, self.protocol, self.expected = scratch, scratch.program.protocol(scratch), None

    def alone(self):
        """Without Kume, the program answers and the clients lose nothing. Its answers are the reference."""
        with self.scratch.alone() as process:
            def serving():
                assert process.poll() is None, f"it exited with {process.returncode}"
                try:
                    with self.protocol.connect() as connection:
                        self.protocol.exchange(connection, next(self.protocol.numbers), last=True)
                except AssertionError as wrong:  # some answer with errors while they start up
                    raise ConnectionError(wrong) from wrong
                return True

            wait_for(serving, 60, "the program to answer")
            self.expected = self.protocol.answers()
            with Traffic(self.protocol) as traffic:
                traffic.wait_for_each_client(2)
            self._assert_nothing_lost(traffic)

    def ready(self):
        with self.scratch.supervised() as cluster:
            self._assert_no_crash(cluster)

    def shell(self):
        with self.scratch.supervised(shell=True) as cluster:
            self._assert_same_answers()
            self._assert_no_crash(cluster)
            self._assert_clean_stop(cluster)

    def answers(self):
        with self.scratch.supervised():
            self._assert_same_answers()

    def restarts(self):
        name = self.scratch.name
        with self.scratch.supervised() as cluster:
            with Traffic(self.protocol) as traffic:
                traffic.wait_for_each_client()
                for _ in range(RESTARTS):
                    before = set(cluster.pids(name))
                    assert_not_reported("cut|killed|SIGKILL", cluster.run("restart", name, timeout=240).output)
                    assert before.isdisjoint(cluster.pids(name)), "an old worker is still in service"
                    traffic.wait_for_each_client()
            self._assert_nothing_lost(traffic)
            self._assert_no_crash(cluster)
            self._assert_same_answers()

    def stop(self):
        with self.scratch.supervised() as cluster:
            with self.protocol.connect() as connection:
                self.protocol.exchange(connection, next(self.protocol.numbers), last=False)
                if self.protocol.is_database:
                    # Its clients stay for ever. Their connections may be cut, but the server must end by itself.
                    self._assert_clean_stop(cluster, "killed|SIGKILL")
                    assert self.protocol.CLEAN_END in cluster.log(self.scratch.name), "it did not shut down cleanly"
                    return
            self._assert_clean_stop(cluster)

    def _assert_same_answers(self):
        assert self.expected, "there is nothing to compare with, since it did not answer alone"
        for answer, expected in zip(self.protocol.answers(), self.expected, strict=True):
            assert answer == expected, f"it answers\n  {answer}\nbut alone\n  {expected}"

    def _assert_nothing_lost(self, traffic):
        lost, total = traffic.lost, len(traffic.lost) + len(traffic.acknowledged)
        assert not lost, f"{len(lost)} of {total} lost: {collections.Counter(lost).most_common(5)}"
        missing = self.protocol.missing(set(traffic.acknowledged))
        assert not missing, f"{len(missing)} of {total} were acknowledged, and are gone"

    def _assert_no_crash(self, cluster):
        workers = cluster.service(self.scratch.name)["workers"]
        assert not any(worker["restarts"] for worker in workers), f"a worker has ended by itself: {workers}"

    def _assert_clean_stop(self, cluster, losses="cut|killed|SIGKILL"):
        assert_not_reported(losses, cluster.run("stop", self.scratch.name).output)
        proxies = [worker["pid"] for service in cluster.status()["services"] if service["name"] == "@proxy"
                   for worker in service["workers"]]
        left = [pid for pid in descendants(self.scratch.helpers) if not is_kume(pid) and pid not in proxies]
        assert not left, f"left after the stop: {describe(left)}"


def explain(error, scratch):
    text = str(error) if isinstance(error, (AssertionError, RuntimeError)) else traceback.format_exc(limit=3)
    with contextlib.suppress(OSError):
        text += "\nIts last output:\n" + "\n".join(line[:240] for line in scratch.cluster.console().splitlines()[-12:])
    return text or repr(error)


def run_checks(program, names):
    """Gives a Result by the name of each check. It needs a process of its own, whose descendants it ends."""
    adopt_orphans()
    results = {}
    with contextlib.closing(Scratch(program)) as scratch:
        try:
            checks = Checks(scratch)
        except Exception as error:
            return dict.fromkeys(names, Result(f"cannot prepare it: {explain(error, scratch)}", 0))
        for name in names:
            if "ready" in results and results["ready"].failure:
                results[name] = Result("not run, since it does not get ready", 0)
                continue
            began, failure = time.monotonic(), None
            try:
                getattr(checks, name)()
            except Exception as error:
                failure = explain(error, scratch)
            results[name] = Result(failure, time.monotonic() - began)
    return results
