"""The manual's references: its links, and the files that it names."""

import re

from support.basics import SOURCE
from support.machine import install


def pages(root):
    return [*root.glob("*.md"), *root.glob("docs/**/*.md")]


def anchors(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)
    headings = re.findall(r"^#+ (.*)", prose, re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each link within the project."""
    return [((page.parent / path if path else page).resolve(), anchor)
            for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text())]


def broken_links(root):
    found = [(page, *link) for page in pages(root) for link in links(page)]
    assert found
    return [(page, target, anchor) for page, target, anchor in found
            if not target.exists() or anchor and anchor not in anchors(target)]


def test_every_link_resolves():
    assert broken_links(SOURCE) == []


def test_every_link_resolves_in_an_installation(tmp_path):
    install(tmp_path)
    assert broken_links(tmp_path / "share/doc/kume") == []


def test_the_readme_lists_every_page():
    assert set(SOURCE.glob("docs/**/*.md")) <= {target for target, _ in links(SOURCE / "README.md")}


def test_every_example_and_test_that_is_named_exists():
    text = "".join(page.read_text() for page in pages(SOURCE))
    paths = re.findall(r"`((?:conf|deploy|tests)/[\w./-]+)`", text)
    suites = re.findall(r"`(test_[\w*]+\.py)`", text)
    assert paths and suites
    assert [path for path in paths if not (SOURCE / path).exists()] == []
    assert [suite for suite in suites if not any((SOURCE / "tests/integration").glob(suite))] == []


def test_every_source_file_that_the_architecture_names_exists():
    paths = re.findall(r"`(\w+/[\w./]*)`", (SOURCE / "docs/design/architecture.md").read_text())
    assert paths
    assert [path for path in paths if not any((top / path).exists() for top in (SOURCE, SOURCE / "supervisor"))] == []
