"""A pytest plugin, so that only the suites that name it need Selenium."""

import pytest

from .browser import SIZES, emulate, open_browser


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    made = open_browser(tmp_path_factory.mktemp("profile"))
    yield made
    made.quit()


@pytest.fixture
def browser(chromium, cluster):
    emulate(chromium)
    yield chromium
    chromium.get("about:blank")
    faults = [entry["message"] for entry in chromium.get_log("browser")
              if entry["source"] != "network" and "Uncaught" in entry["message"]]
    assert faults == []


@pytest.fixture(params=SIZES)
def screen(request, browser):
    """The browser, at each size."""
    emulate(browser, *SIZES[request.param])
    return browser
