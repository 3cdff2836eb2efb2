"""What a section found, as the plain data that --json prints."""

import operator

RELATIONS = {"at most": operator.le, "at least": operator.ge, "under": operator.lt, "faster by": operator.ge}


class Results:
    def __init__(self):
        self.tables, self.targets, self.notes = [], [], []

    def table(self, title, rows, samples=None, on_page=None):
        """`rows` maps a label to its cells by column. A cell is a number or text.

        The terminal shows every row. The manual's page shows those that `on_page` names, by default all.
        """
        self.tables.append({"title": title, "rows": rows, "samples": samples,
                            "on_page": list(rows if on_page is None else on_page)})

    def medians(self, title, samples, on_page=None):
        self.table(title, {row: samples.medians(row) for row in samples.rows}, samples.rows, on_page)

    def limit(self, measure, value, unit, relation, limit):
        """A target for the figure itself."""
        self.targets.append({"measure": measure, "value": value, "unit": unit, "relation": relation,
                             "limit": limit, "met": RELATIONS[relation](value, limit)})

    def ratio(self, measure, value, unit, relation, limit, others):
        """A target for the ratio to the best of `others`, which maps names to figures."""
        best = (max if relation == "at least" else min)(others, key=others.get)
        ratio = others[best] / value if relation == "faster by" else value / others[best]
        self.limit(measure, value, unit, relation, limit)
        self.targets[-1].update(other=best, other_value=others[best], ratio=ratio,
                                met=RELATIONS[relation](ratio, limit))
