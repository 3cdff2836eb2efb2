"""Writes the figures into docs/performance.md, between its markers, and draws its chart.

Each section's last full results are kept in the build directory, so that one can be measured again alone.
"""

import json
import re

from support.basics import BUILD, SOURCE

from . import chart, markdown

PAGE = SOURCE / "docs/performance.md"
KEPT = BUILD / "bench/results"


def keep(name, section):
    KEPT.mkdir(parents=True, exist_ok=True)
    (KEPT / f"{name}.json").write_text(json.dumps(section))


def setting(sections):
    def distinct(key):
        return "; ".join(dict.fromkeys(section[key] for section in sections))

    return "\n".join(f"- **{key.capitalize()}:** {distinct(key)}"
                     for key in ("date", "hardware", "system", "programs"))


def update(names):
    """Gives the sections that have yet to be measured, and writes nothing if there are any."""
    if missing := [name for name in names if not (KEPT / f"{name}.json").exists()]:
        return missing
    sections = {name: json.loads((KEPT / f"{name}.json").read_text()) for name in names}
    blocks = {"setting": setting(sections.values()), "targets": markdown.targets(sections.values()),
              **{name: markdown.details(section) for name, section in sections.items()}}
    page = PAGE.read_text()
    for name, block in blocks.items():
        found = re.search(f"<!-- bench {name} -->\n(.*?)<!-- end -->", page, re.DOTALL)
        if not found:
            raise RuntimeError(f"{PAGE} lacks the markers <!-- bench {name} --> and <!-- end -->")
        page = f"{page[:found.start(1)]}\n{block}\n\n{page[found.end(1):]}"
    PAGE.with_suffix(".svg").write_text(chart.draw(sections))
    PAGE.write_text(page)
    return []
