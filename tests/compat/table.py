"""The table of programs, versions and results in the manual."""

import re

from support.basics import SOURCE

from .checks import NAMES

PAGE = SOURCE / "docs/compatibility.md"
BEGIN, END = "<!-- compat -->\n", "<!-- end -->"


def row(program, results):
    return [program.title, program.source.version(), program.source.origin, f"`{program.name}.yaml`",
            *("**fails**" if results[name].failure else "ok" for name in NAMES)]


def write(programs, results):
    header = ["Program", "Version", "From", "Recipe", *map(str.capitalize, NAMES)]
    rows = [row(program, results[program.name]) for program in sorted(programs, key=lambda each: each.title.lower())]
    text = "".join(f"| {' | '.join(cells)} |\n" for cells in [header, ["---"] * len(header), *rows])
    page, found = re.subn(f"{BEGIN}.*?{END}", lambda _: BEGIN + text + END, PAGE.read_text(), flags=re.DOTALL)
    if not found:
        raise SystemExit(f"{PAGE} lacks the markers {BEGIN.strip()} and {END}")
    PAGE.write_text(page)
