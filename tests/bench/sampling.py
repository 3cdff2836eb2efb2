"""Repeats measurements, in an order that favours nobody."""

import collections
import statistics
import time


def interleaved(contenders, rounds, allowance=float("inf")):
    """Gives each contender once a round, and starts each round with the next one.

    One whose turns have taken `allowance` seconds sits out the remaining rounds.
    """
    contenders, spent = list(contenders), collections.Counter()
    for number in range(rounds):
        first = number % len(contenders)
        for contender in contenders[first:] + contenders[:first]:
            if spent[contender] < allowance:
                began = time.monotonic()
                yield contender
                spent[contender] += time.monotonic() - began


def within(seconds, items):
    """Gives the first item, and further ones until the time is up."""
    end = time.monotonic() + seconds
    for item in items:
        yield item
        if time.monotonic() > end:
            return


def milliseconds(action, *arguments):
    began = time.perf_counter()
    action(*arguments)
    return (time.perf_counter() - began) * 1000


class Samples:
    """A table whose cells hold repeated measurements."""

    def __init__(self):
        self.rows = collections.defaultdict(lambda: collections.defaultdict(list))

    def add(self, row, column, *values):
        self.rows[row][column].extend(values)

    def medians(self, row):
        return {column: statistics.median(values) for column, values in self.rows[row].items()}
