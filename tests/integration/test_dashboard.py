"""The dashboard, in a real Chromium."""

import signal

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By

from support.basics import free_port, send_signal, wait_for
from support.browser import OTHER_SITE, emulate, open_browser
from support.status_port import HOSTILE, IDLE, bearer, certificate, failing, lending, link, serve, shell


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


def text(browser, selector="body"):
    return browser.execute_script("return document.querySelector(arguments[0])?.innerText ?? ''", selector)


def shows(browser, wanted, selector="body"):
    wait_for(lambda: str(wanted) in text(browser, selector), what=wanted)


def part(browser, service, name):
    return wait_for(lambda: [found for found in browser.find_elements(
        By.CSS_SELECTOR, f'[aria-label="{service}"] [data-part="{name}"]') if found.is_displayed()])[0]


def test_a_guest_watches_a_worker_die_and_come_back(cluster, browser):
    port = serve(cluster, {"web": lending(free_port(), workers=2), "bad": failing()})
    browser.get(f"http://127.0.0.1:{port}/")
    old = cluster.pids("web")
    shows(browser, old[0], "tbody")
    send_signal(old[0], signal.SIGKILL)
    [new] = wait_for(lambda: set(cluster.pids("web")) - set(old))
    shows(browser, new, "tbody")
    shows(browser, "SIGKILL", "tbody")
    shows(browser, "SIGKILL", "#events")
    page = text(browser)
    assert all(word in page for word in ("read-only", "bad is not as configured", "next try", "Requests"))
    assert "disk is full" not in page
    assert not any(button.is_displayed() for button in browser.find_elements(By.TAG_NAME, "button"))
    fetched = browser.execute_script("return performance.getEntriesByType('resource').map((r) => r.name)")
    assert all(url.startswith(f"http://127.0.0.1:{port}/") for url in fetched)


def test_the_link_signs_in_and_the_actions_work_by_keyboard(cluster, browser):
    serve(cluster, {"web": {**IDLE, "min_uptime": "1s"}})
    browser.get(link(cluster))
    count = part(browser, "web", "count")
    assert "token" not in browser.current_url
    count.send_keys(Keys.ARROW_UP, Keys.ENTER)
    shows(browser, "2 of 2 ready")
    old = set(cluster.pids("web"))
    ActionChains(browser).send_keys(Keys.TAB, Keys.TAB, Keys.ENTER).perform()
    shows(browser, "Generation 2")
    wait_for(lambda: len(set(cluster.pids("web")) - old) == 2)
    ActionChains(browser).send_keys(Keys.TAB, Keys.ENTER).perform()
    shows(browser, "Stop every worker of web?")
    ActionChains(browser).send_keys(Keys.TAB, Keys.ENTER).perform()
    wait_for(lambda: cluster.service("web")["state"] == "stopped")
    part(browser, "web", "start").send_keys(Keys.ENTER)
    wait_for(lambda: len(cluster.pids("web")) == 2)
    browser.find_element(By.ID, "sign-out").click()
    shows(browser, "read-only")


def test_the_log_is_live_searchable_and_only_text(cluster, browser):
    line = 'printf "%s\\n" "$TEXT" "Çay (1+1) from $$"; '
    serve(cluster, {"web": shell(line + "exec sleep 600", env={"TEXT": HOSTILE}),
                    "bad": failing(line + "exit 1", env={"TEXT": HOSTILE})})
    browser.get(link(cluster))
    shows(browser, "<img src=x", "#log")
    shows(browser, "<img src=x", '[aria-label="bad"]')
    assert browser.find_elements(By.TAG_NAME, "img") == [] and browser.title != "run"
    browser.find_element(By.ID, "log-search").send_keys("çAY (1+")
    wait_for(lambda: "<img" not in text(browser, "#log") and "bad.0" in text(browser, "#log"))
    part(browser, "web", "log").click()
    cluster.run("restart", "web")
    shows(browser, f"from {cluster.pids('web')[0]}", "#log")
    assert len(text(browser, "#log").splitlines()) == 2


def test_the_log_catches_up_with_a_flood(cluster, browser):
    flood = shell("echo waiting; until test -e go; do sleep 0.1; done; seq 500000; exec sleep 600")
    serve(cluster, {"web": flood}, logs={"console": False})
    browser.get(link(cluster))
    shows(browser, "waiting", "#log")
    (cluster.dir / "go").touch()
    shows(browser, "500000", "#log")
    assert len(text(browser, "#log").splitlines()) == 500


def test_it_says_when_it_has_lost_the_supervisor(cluster, browser):
    serve(cluster, {"web": shell("echo I am $$; exec sleep 600")})
    browser.get(link(cluster))
    shows(browser, "All as configured")
    cluster.run("shutdown")
    shows(browser, "Lost the supervisor")
    cluster.start()
    shows(browser, f"I am {cluster.pids('web')[0]}", "#log")
    assert "Lost" not in text(browser)


def test_a_phone_needs_no_sideways_scrolling_and_dark_is_dark(cluster, browser):
    serve(cluster, {"a" * 60: lending(free_port()), "bad": failing(f"echo {'x' * 300}; exit 1")})
    browser.get(link(cluster))
    shows(browser, "xxx", "#log")
    brightness = {}
    for scheme in ("light", "dark"):
        emulate(browser, 360, 740, scheme)
        assert browser.execute_script("return document.documentElement.scrollWidth") <= 360
        brightness[scheme] = browser.execute_script(
            r"return +getComputedStyle(document.body).backgroundColor.match(/\d+/)[0]")
    assert brightness["dark"] < 50 and brightness["light"] > 200


def test_among_many_workers_the_one_that_died_comes_first(cluster, browser):
    port = serve(cluster, {"web": {**IDLE, "workers": 100}})
    browser.get(f"http://127.0.0.1:{port}/")
    shows(browser, "100 of 100 ready")
    assert len(browser.find_elements(By.CSS_SELECTOR, "tbody tr")) == 12
    send_signal(cluster.pids("web")[77], signal.SIGKILL)
    wait_for(lambda: text(browser, "tbody").startswith("77"))
    part(browser, "web", "more").click()
    assert len(browser.find_elements(By.CSS_SELECTOR, "tbody tr")) == 100


def test_beyond_loopback_the_page_is_empty_without_the_token(cluster, browser):
    port = free_port()
    cluster.start({"webapp": IDLE}, status={"listen": f"0.0.0.0:{port}", "tls": certificate(cluster.dir)})
    browser.get(f"https://127.0.0.1:{port}/")
    shows(browser, "needs the token")
    assert "webapp" not in browser.page_source
    browser.get(f"https://127.0.0.1:{port}/#{link(cluster).partition('#')[2]}")
    part(browser, "webapp", "restart")


def test_a_late_refusal_does_not_take_away_a_newer_token(cluster, browser):
    port = serve(cluster, {"web": IDLE})
    hold_the_first_answer = """
        const real = fetch;
        window.fetch = async (...call) => {
          window.fetch = real;
          const answer = await real(...call);
          const copy = new Response(await answer.text(), answer);
          await new Promise((release) => (window.held = { status: copy.status, release }));
          return copy;
        };"""
    script = browser.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": hold_the_first_answer})
    browser.get(f"http://127.0.0.1:{port}/#token=outdated")
    browser.execute_cdp_cmd("Page.removeScriptToEvaluateOnNewDocument", script)
    assert wait_for(lambda: browser.execute_script("return window.held?.status")) == 401
    browser.get(link(cluster))
    wait_for(lambda: "token" not in browser.current_url)
    browser.execute_script("held.release()")
    shows(browser, "All as configured")
    assert "read-only" not in text(browser)
    part(browser, "web", "restart")


def test_another_sites_page_can_neither_read_nor_act(cluster, browser):
    site = free_port()
    port = serve(cluster, {"webapp": IDLE, "site": lending(site, stop_timeout="100ms")})
    pids = cluster.pids("webapp")
    browser.get(link(cluster))
    shows(browser, "webapp")
    browser.get(f"http://{OTHER_SITE}:{port}/durum")
    assert "not by another name" in text(browser)
    browser.get(f"http://127.0.0.1:{site}/kitaplar")
    outcomes = browser.execute_async_script("""
        const [base, headers, done] = arguments;
        const stop = { method: "POST", body: '{"all": true}', credentials: "include" };
        Promise.allSettled([
          fetch(`${base}/durum`),
          fetch(`${base}/api/stop`, { ...stop, mode: "no-cors" }),
          fetch(`${base}/api/stop`, { ...stop, headers }),
        ]).then((all) => done(all.map((each) => each.value?.ok ?? false)));
        """, f"http://127.0.0.1:{port}", bearer(cluster))
    assert outcomes == [False] * 3 and cluster.pids("webapp") == pids
