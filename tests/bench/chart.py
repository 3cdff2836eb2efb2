"""Draws the headline figures as an SVG of small bar charts."""

import math
from html import escape
from typing import NamedTuple

from .managers import LastRelease
from .markdown import figure

COLUMNS, WIDTH, HEIGHT, MARGIN = 2, 430, 186, 20
LABEL, BAR, STEP = 112, 230, 21
INK, FAINT, OURS, THEIRS = "#1f2328", "#59636e", "#0969da", "#afb8c1"


class Panel(NamedTuple):
    title: str
    unit: str
    more_is_better: bool
    section: str  # whose first table has the row
    row: str
    off_scale: float = math.inf  # longer bars are cut, so that the others can be told apart


PANELS = [
    Panel("SIGKILL to the replacement's main", "ms, 100 workers", False, "respawn", "100 workers", 200),
    Panel("Starting 100 workers", "ms", False, "start", "100 workers"),
    Panel("The manager's memory", "MB of PSS, 1,000 workers", False, "pss", "1,000 workers"),
    Panel("Listing 100 workers", "ms", False, "status", "100 workers"),
    Panel("Stamped log lines", "millions a second", True, "logs", "Written 64 kB at a time"),
    Panel("HTTP requests", "a second, with keep-alive", True, "worker", "keep-alive"),
]


def text(x, y, words, style=""):
    return f'<text x="{x:.0f}" y="{y}" {style}>{escape(words)}</text>'


def draw_panel(panel, row):
    values = {name: value for name, value in row.items() if name != LastRelease.name}
    yield text(0, 14, panel.title, 'font-size="15" font-weight="bold"')
    yield text(0, 32, f"{panel.unit}; {'more' if panel.more_is_better else 'less'} is better",
               f'fill="{FAINT}"')
    on_scale = max(value for value in values.values() if value < panel.off_scale)
    full = on_scale * (1.3 if on_scale < max(values.values()) else 1)
    for index, name in enumerate(sorted(values, key=values.get, reverse=panel.more_is_better)):
        y, length = 44 + index * STEP, max(1, min(values[name] / full, 1) * BAR)
        colour, weight = (OURS, 'font-weight="bold"') if "Kume" in name else (THEIRS, "")
        yield text(LABEL - 8, y + 12, name, f'text-anchor="end" {weight}')
        yield f'<rect x="{LABEL}" y="{y}" width="{length:.1f}" height="15" fill="{colour}"/>'
        if values[name] > full:
            yield f'<path d="M{LABEL + BAR - 16} {y - 1}l-6 17m13 -17l-6 17" stroke="#fff" stroke-width="3"/>'
        yield text(LABEL + length + 6, y + 12, figure(values[name]), weight)


def draw(sections):
    width, height = COLUMNS * WIDTH + MARGIN, math.ceil(len(PANELS) / COLUMNS) * HEIGHT - MARGIN
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
             f'font-family="Helvetica, Arial, sans-serif" font-size="13" fill="{INK}" role="img">',
             "<title>Kume beside its peers</title>", '<rect width="100%" height="100%" fill="#fff"/>']
    for index, panel in enumerate(PANELS):
        row, column = divmod(index, COLUMNS)
        values = sections[panel.section]["tables"][0]["rows"][panel.row]
        parts += [f'<g transform="translate({MARGIN + column * WIDTH} {MARGIN + row * HEIGHT})">',
                  *draw_panel(panel, values), "</g>"]
    return "\n".join([*parts, "</svg>\n"])
