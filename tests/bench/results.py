"""What a section found, as the plain data that --json prints."""

import operator

RELATIONS = {"at most": operator.le, "at least": operator.ge, "under": operator.lt, "faster by": operator.ge}


class Results:
    def __init__(self):
        self.tables, self.targets, self.notes = [], {}, []

    def table(self, title, rows, samples=None, on_page=None, in_readme=()):
        """`rows` maps a label to its cells by column. A cell is a number or text.

        The terminal shows every row, the performance page those in `on_page` (by default all), and the README those
        in `in_readme`.
        """
        self.tables.append({"title": title, "rows": rows, "samples": samples,
                            "on_page": list(rows if on_page is None else on_page), "in_readme": list(in_readme)})

    def medians(self, title, samples, on_page=None):
        self.table(title, {row: samples.medians(row) for row in samples.rows}, samples.rows, on_page)

    def limit(self, measure, value, unit, relation, limit):
        """A target for the figure itself."""
        self._add(measure=measure, value=value, unit=unit, relation=relation, limit=limit)

    def ratio(self, measure, value, relation, limit, others):
        """A target for the ratio to the best of `others`, which maps names to figures."""
        best = (max if relation == "at least" else min)(others, key=others.get)
        self._add(measure=measure, value=others[best] / value if relation == "faster by" else value / others[best],
                  other=best, relation=relation, limit=limit)

    def _add(self, **target):
        """A measure that is given more than once keeps its worst figure."""
        holds = RELATIONS[target["relation"]]
        earlier = self.targets.get(target["measure"])
        if not earlier or holds(earlier["value"], target["value"]):
            self.targets[target["measure"]] = target | {"met": holds(target["value"], target["limit"])}
