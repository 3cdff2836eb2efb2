"""Results as Markdown, aligned so that it reads well on a terminal too."""

import math

TARGET_COLUMNS = ["Measure", "Kume", "Against", "Ratio", "Target", "Result"]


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


def table(data):
    columns = list(dict.fromkeys(column for cells in data["rows"].values() for column in cells))
    rows = [[label, *(figure(cells.get(column, "")) for column in columns)]
            for label, cells in data["rows"].items()]
    return grid([data["title"], *columns], rows)


def target_row(target):
    def amount(key):
        return f"{figure(target[key])} {target['unit']}".strip()

    if "ratio" in target:
        against = [f"{target['other']}: {amount('other_value')}", f"{figure(target['ratio'])}x",
                   f"{target['relation']} {target['limit']:.3g}x"]
    else:
        against = ["", "", f"{target['relation']} {amount('limit')}"]
    return [target["measure"], amount("value"), *against, "met" if target["met"] else "**missed**"]


def target_rows(sections):
    return [target_row(target) for section in sections for target in section["targets"]]


def targets(sections):
    rows = target_rows(sections)
    return grid(TARGET_COLUMNS, rows) if rows else ""


def details(section):
    return "\n\n".join([*map(table, section["tables"]), *section["notes"]])
