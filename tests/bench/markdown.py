"""Results as Markdown, aligned so that it reads well on a terminal too."""

import math

TARGET_COLUMNS = ["Measure", "Kume", "Target", "Result"]


def figure(value):
    """Three significant digits, with no exponent."""
    if isinstance(value, str):
        return value
    if isinstance(value, int) or value == 0:
        return f"{value:,.0f}"
    decimals = min(2 - math.floor(math.log10(abs(value))), 3)
    return f"{round(value, decimals):,.{max(decimals, 0)}f}"


def grid(header, rows):
    widths = [max(3, *map(len, column)) for column in zip(header, *rows)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]

    def line(cells):
        padded = [cells[0].ljust(widths[0]), *map(str.rjust, cells[1:], widths[1:])]
        return f"| {' | '.join(padded)} |"

    return "\n".join(map(line, [header, rule, *rows]))


def rows_of(text):
    """The cells of a grid, without its header."""
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.strip().splitlines()[2:]]


def table(data, labels):
    rows = {label: data["rows"][label] for label in labels}
    columns = list(dict.fromkeys(column for cells in rows.values() for column in cells))
    return grid([data["title"], *columns],
                [[label, *(figure(cells.get(column, "")) for column in columns)] for label, cells in rows.items()])


def target_row(target):
    if "other" in target:
        than = "faster than " * (target["relation"] == "faster by")
        found, limit = f"{figure(target['value'])}x {than}{target['other']}", f"{target['limit']:.3g}x"
    else:
        found, limit = (f"{figure(target[key])} {target['unit']}".strip() for key in ("value", "limit"))
    return [target["measure"], found, f"{target['relation']} {limit}", "met" if target["met"] else "**missed**"]


def target_rows(sections):
    return [target_row(target) for section in sections for target in section["targets"]]


def targets(sections):
    rows = target_rows(sections)
    return grid(TARGET_COLUMNS, rows) if rows else ""


def tables(section, which):
    """`which` is the key under which each table names the rows to show."""
    return [table(data, data[which]) for data in section["tables"] if data[which]]


def details(section, which="rows"):
    return "\n\n".join([*tables(section, which), *section["notes"]])
