"""The manual's references: its links, and the files that it names."""

import re

from support.basics import SOURCE
from support.machine import install


def pages(root):
    return [*root.glob("*.md"), *root.glob("docs/*.md")]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_resolves_in_an_installation(tmp_path):
    install(tmp_path)
    links = [(page, *link) for page in pages(tmp_path / "share/doc/kume")
             for link in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text())]
    assert links
    for page, path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists(), (page.name, path)
        assert not anchor or anchor in anchors(target), (page.name, path, anchor)


def test_every_example_and_test_that_is_named_exists():
    text = "".join(page.read_text() for page in pages(SOURCE))
    paths = re.findall(r"`((?:conf|deploy|tests)/[\w./-]+)`", text)
    suites = re.findall(r"`(test_[\w*]+\.py)`", text)
    assert paths and suites
    assert [path for path in paths if not (SOURCE / path).exists()] == []
    assert [suite for suite in suites if not any((SOURCE / "tests/integration").glob(suite))] == []
