"""Writes the figures into docs/design/performance.md, between its markers, and draws its chart.

The README gets some rows of the section `choice`. A section that has only targets needs no markers.
Each section's last full results are kept in the build directory, so that one can be measured again alone.
"""

import json
import re

from support.basics import BUILD, SOURCE

from . import chart, markdown

PAGE = SOURCE / "docs/design/performance.md"
README = SOURCE / "README.md"
KEPT = BUILD / "bench/results"


def keep(name, section):
    KEPT.mkdir(parents=True, exist_ok=True)
    (KEPT / f"{name}.json").write_text(json.dumps(section))


def setting(sections):
    def distinct(key):
        return "; ".join(dict.fromkeys(section[key] for section in sections))

    return "\n".join(f"- **{key.capitalize()}:** {distinct(key)}"
                     for key in ("date", "hardware", "system", "programs"))


def find_block(path, name):
    found = re.search(f"<!-- bench {name} -->\n(.*?)<!-- end -->", path.read_text(), re.DOTALL)
    if not found:
        raise RuntimeError(f"{path} lacks the markers <!-- bench {name} --> and <!-- end -->")
    return found


def write_block(path, name, block):
    found = find_block(path, name)
    path.write_text(f"{found.string[:found.start(1)]}\n{block}\n\n{found.string[found.end(1):]}")


def merged_targets(sections):
    """The page's targets, with new rows in place of those of the same measure, or else at the end."""
    new = markdown.target_rows(sections)
    rows = markdown.rows_of(find_block(PAGE, "targets")[1])
    for measure in dict.fromkeys(row[0] for row in new):
        place = next((index for index, row in enumerate(rows) if row[0] == measure), len(rows))
        rows = [row for row in rows if row[0] != measure]
        rows[place:place] = [row for row in new if row[0] == measure]
    return markdown.grid(markdown.TARGET_COLUMNS, rows)


def update(names):
    """A section that has no kept results keeps the page's figures."""
    sections = {name: json.loads(path.read_text())
                for name in names if (path := KEPT / f"{name}.json").exists()}
    blocks = {name: block for name, section in sections.items() if (block := markdown.details(section, "on_page"))}
    if len(sections) == len(names):
        blocks.update(setting=setting(sections.values()), targets=markdown.targets(sections.values()))
    else:
        blocks["targets"] = merged_targets(sections.values())
        stated = find_block(PAGE, "setting")[1].splitlines()
        for name in blocks.keys() & sections.keys():
            if differences := [line for line in setting([sections[name]]).splitlines() if line not in stated]:
                blocks[name] += "\n\nMeasured apart from the rest:\n\n" + "\n".join(differences)
    for name, block in blocks.items():
        write_block(PAGE, name, block)
    for name, section in sections.items():
        for table in markdown.tables(section, "in_readme"):
            write_block(README, name, table)
    if all(panel.section in sections for panel in chart.PANELS):
        PAGE.with_suffix(".svg").write_text(chart.draw(sections))
