"""The table of programs, versions and results in the manual."""

import re

from support.basics import SOURCE

from .checks import NAMES

PAGE = SOURCE / "docs/recipes/compatibility.md"
BEGIN, END = "<!-- compat -->\n", "<!-- end -->"


def row(program, results):
    failed = ", ".join(name for name in NAMES if results[name].failure)
    return [program.title, f"{program.source.version()} ({program.source.origin})", f"`{program.name}.yaml`",
            f"**fails** {failed}" if failed else "pass"]


def write(programs, results):
    header = ["Program", "Version", "Recipe", "Checks"]
    rows = [row(program, results[program.name]) for program in sorted(programs, key=lambda each: each.title.lower())]
    text = "".join(f"| {' | '.join(cells)} |\n" for cells in [header, ["---"] * len(header), *rows])
    page, found = re.subn(f"{BEGIN}.*?{END}", lambda _: BEGIN + text + END, PAGE.read_text(), flags=re.DOTALL)
    if not found:
        raise SystemExit(f"{PAGE} lacks the markers {BEGIN.strip()} and {END}")
    PAGE.write_text(page)
