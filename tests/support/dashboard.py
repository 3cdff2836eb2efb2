"""The dashboard, as a test sees it."""

from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By

from .basics import wait_for


def text(browser, selector="body"):
    return browser.execute_script("return document.querySelector(arguments[0])?.innerText ?? ''", selector)


def shows(browser, wanted, selector="body"):
    wait_for(lambda: str(wanted) in text(browser, selector), what=wanted)


def part(browser, service, name):
    return wait_for(lambda: [found for found in browser.find_elements(
        By.CSS_SELECTOR, f'[aria-label="{service}"] [data-part="{name}"]') if found.is_displayed()])[0]


def card(service):
    return f'article[aria-label="{service}"]'


def find(browser, selector):
    return wait_for(lambda: [found for found in browser.find_elements(By.CSS_SELECTOR, selector)
                             if found.is_displayed()], what=selector)[0]


def every(browser, selector, member="innerText"):
    return browser.execute_script("return [...document.querySelectorAll(arguments[0])].map((e) => e[arguments[1]])",
                                  selector, member)


def point_at(browser, target):
    """Puts the mouse on the middle of the target, and gives its further actions."""
    def arrived():  # the page may grow while the mouse is on its way
        browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", target)
        ActionChains(browser, duration=0).move_to_element(target).perform()
        return browser.execute_script("return arguments[0].matches(':hover')", target)

    wait_for(arrived)
    return ActionChains(browser, duration=0)


def press(browser, selector):
    """Clicks the element once nothing covers it. It is one step, so the page cannot change in between."""
    wait_for(lambda: browser.execute_script("""
        const wanted = document.querySelector(arguments[0]);
        wanted?.scrollIntoView({block: "center"});
        const box = wanted?.getClientRects()[0];
        const at = box && {clientX: box.x + box.width / 2, clientY: box.y + box.height / 2};
        if (!at || !wanted.contains(document.elementFromPoint(at.clientX, at.clientY))) return false;
        wanted.dispatchEvent(new MouseEvent("click", {...at, bubbles: true, cancelable: true}));
        return true;""", selector), what=selector)


def await_idle(browser, service):
    """Waits until the service takes another command."""
    find(browser, card(service) + ' [data-part="restart"][aria-disabled="false"]')


def await_looks(browser, count=2):
    """Waits until the page has had so many more answers about the status."""
    browser.execute_script("performance.clearResourceTimings()")
    wait_for(lambda: count <= browser.execute_script(
        r"return performance.getEntriesByType('resource').filter((r) => /\/(durum|api\/status)/.test(r.name)).length"))


def is_in_view(browser, selector):
    """Whether the middle of the element is on the screen, with nothing over it."""
    return browser.execute_script("""
        const wanted = document.querySelector(arguments[0]), box = wanted?.getBoundingClientRect();
        return wanted?.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2));""", selector)


def too_wide(browser):
    """The texts that reach beyond the right edge of the screen or of their card."""
    return browser.execute_script("""
        const edge = (e) => Math.min(e.closest(".card").getBoundingClientRect().right, innerWidth);
        return [...document.querySelectorAll(".card :is(td, p, li, button, input, figure)")]
          .filter((e) => e.getBoundingClientRect().right > edge(e)).map((e) => e.outerHTML);""")
