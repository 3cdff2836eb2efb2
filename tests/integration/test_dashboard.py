"""The dashboard, in a real Chromium."""

import contextlib
import ctypes
import signal
import subprocess

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By

from support.basics import free_port, send_signal, wait_for
from support.browser import OTHER_SITE, SIZES, emulate, open_browser
from support.dashboard import (await_idle, await_looks, card, every, find, is_in_view, part, point_at, press, shows,
                               text, too_wide)
from support.status_port import HOSTILE, IDLE, bearer, certificate, failing, lending, link, serve, shell

pytest_plugins = ["support.browser_fixtures"]


def test_a_guest_watches_a_worker_die_and_come_back(cluster, browser):
    port = serve(cluster, {"web": lending(free_port(), workers=2), "bad": failing()})
    browser.get(f"http://127.0.0.1:{port}/")
    old = cluster.pids("web")
    shows(browser, old[0], card("web") + " tbody")
    send_signal(old[0], signal.SIGKILL)
    [new] = wait_for(lambda: set(cluster.pids("web")) - set(old))
    shows(browser, new, card("web") + " tbody")
    shows(browser, "SIGKILL", card("web") + " tbody")
    shows(browser, "SIGKILL", "#events")
    page = text(browser)
    assert all(word in page for word in ("read-only", "bad is down", "next try", "Requests"))
    assert "disk is full" not in page
    assert not any(button.is_displayed() for button in browser.find_elements(By.CSS_SELECTOR, "article button"))
    fetched = browser.execute_script("return performance.getEntriesByType('resource').map((r) => r.name)")
    assert all(url.startswith(f"http://127.0.0.1:{port}/") for url in fetched)


def test_the_link_signs_in_and_the_actions_work_by_keyboard(cluster, browser):
    serve(cluster, {"web": {**IDLE, "min_uptime": "1s"}})
    browser.get(link(cluster))
    count = part(browser, "web", "count")
    assert "token" not in browser.current_url
    count.send_keys(Keys.ARROW_UP, Keys.ENTER)
    shows(browser, "2 of 2 ready")
    await_idle(browser, "web")
    old = set(cluster.pids("web"))
    ActionChains(browser).send_keys(Keys.TAB, Keys.TAB, Keys.ENTER).perform()
    shows(browser, "Generation 2")
    wait_for(lambda: len(set(cluster.pids("web")) - old) == 2)
    ActionChains(browser).send_keys(Keys.TAB, Keys.ENTER).perform()
    shows(browser, "Stop every worker of web?")
    ActionChains(browser).send_keys(Keys.TAB, Keys.ENTER).perform()
    wait_for(lambda: cluster.service("web")["state"] == "stopped")
    find(browser, '[data-part="start"][aria-disabled="false"]').send_keys(Keys.ENTER)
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
    press(browser, card("web") + ' [data-part="log"]')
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
        assert too_wide(browser) == []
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
    press(browser, '[data-part="more"]')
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


def test_a_dead_supervisor_leaves_its_last_known_workers(cluster, screen):
    serve(cluster, {"web": IDLE})
    [pid] = cluster.pids("web")
    screen.get(link(cluster))
    shows(screen, "All as configured")
    find(screen, 'canvas[aria-label^="Memory: from"]')
    send_signal(cluster.process.pid, signal.SIGKILL)
    shows(screen, "The supervisor is gone", "header")
    screen.refresh()
    shows(screen, "last known workers, as of", "#banner")
    assert all(words in text(screen, card("web")) for words in ("Last known workers", "was running", str(pid)))
    assert part(screen, "web", "restart").get_attribute("aria-disabled") == "true"
    shows(screen, "loss of the supervisor", "#incidents")
    cluster.start()
    shows(screen, "All as configured")
    assert "ast known" not in text(screen)


def test_services_in_trouble_are_named_linked_and_first(cluster, screen):
    services = {f"fine{number}": IDLE for number in range(22)}
    troubled = {"paused": IDLE, "mailer": failing(), "backup": failing(type="oneshot", restart="never")}
    serve(cluster, {**services, **troubled})
    cluster.run("stop", "paused")
    screen.get(link(cluster))
    shows(screen, "3 need attention", "header")
    assert sorted(every(screen, "header a")) == sorted(every(screen, "article h2")[:3]) == sorted(troubled)
    problems = text(screen, "#problems")
    assert all(words in problems for words in ("mailer is down – worker 0 exited with code 7", "backup has failed",
                                               "paused was stopped by a command"))
    assert is_in_view(screen, "#problems") and "not as configured" not in text(screen)
    press(screen, '#problems a[href$="mailer"]')
    wait_for(lambda: every(screen, "article h2") == ["mailer"])
    shows(screen, "the disk is full", card("mailer"))
    screen.back()
    find(screen, "#filter").send_keys("zebra")
    shows(screen, "No service has “zebra” in its name.")


def test_a_service_that_keeps_crashing_is_in_trouble_between_its_crashes(cluster, browser):
    line = "echo >> starts; test $(wc -l < starts) -gt 4 && exec sleep 600; sleep 0.3; echo out of disk; exit 3"
    serve(cluster, {"web": shell(line, backoff={"min": "10ms", "max": "20ms"})})
    wait_for(lambda: (cluster.dir / "starts").read_text().count("\n") == 5 and cluster.pids("web"))
    browser.get(link(cluster))
    shows(browser, "web keeps failing", "header")
    assert "exited with code 3" in text(browser, "#problems")
    assert all(words in text(browser, card("web")) for words in ("unstable", "1 of 1 ready", "out of disk"))


def test_nothing_moves_under_the_pointer(cluster, screen):
    serve(cluster, {f"s{number:02}": IDLE for number in range(24)})
    cluster.run("stop", "s01")
    screen.get(link(cluster))
    button = part(screen, "s15", "restart")
    point_at(screen, button)

    def place():
        return screen.execute_script("return arguments[0].getBoundingClientRect().toJSON()", button)

    before, others = place(), {name: cluster.pids(name) for name in ("s14", "s16")}
    for change in (("stop", "s22", "s23"), ("scale", "s03", 4), ("start", "s01", "s22", "s23")):
        old = cluster.pids("s15")
        ActionChains(screen).click().perform()
        cluster.run(*change)
        wait_for(lambda: cluster.pids("s15") not in (old, []))
        await_idle(screen, "s15")
        await_looks(screen)
        assert place() == pytest.approx(before, abs=1)
    assert {name: cluster.pids(name) for name in others} == others


def test_commands_go_one_at_a_time_and_leave_the_page_live(cluster, browser):
    names = [f"job{number}" for number in range(6)]
    job = shell("echo $KUME_SERVICE >> runs; until test -e go; do sleep 0.2; done", type="oneshot", autostart=False)
    serve(cluster, {**dict.fromkeys(names, job), "web": IDLE})
    browser.get(link(cluster))
    for name in names:
        point_at(browser, part(browser, name, "restart")).double_click().perform()
        shows(browser, "running", card(name) + " .state")
    for name in names[0], names[-1]:
        press(browser, card(name) + ' [data-part="restart"]')
    press(browser, card("web") + ' [data-part="stop"]')
    press(browser, "#yes")
    shows(browser, "web was stopped by a command", "header")
    assert text(browser, "#banner") == ""
    (cluster.dir / "go").touch()
    wait_for(lambda: every(browser, '[data-part="restart"]', "ariaDisabled") == ["false"] * 7)
    assert sorted((cluster.dir / "runs").read_text().split()) == names


def test_a_failure_goes_when_the_command_line_succeeds(cluster, browser):
    serve(cluster, {"web": shell("test -e broken && exit 9; exec sleep 600", min_uptime="2s", overlap=True)})
    (cluster.dir / "broken").touch()
    browser.get(link(cluster))
    press(browser, '[data-part="restart"]')
    shows(browser, "web failed its last deploy", "header")
    await_looks(browser)
    shows(browser, "code 9", '[data-part="outcome"].bad')
    (cluster.dir / "broken").unlink()
    cluster.run("restart", "web")
    wait_for(lambda: all(every(browser, "article .callout", "hidden")))
    shows(browser, "All as configured")


def test_a_wrong_token_is_explained_and_the_right_one_can_be_pasted(cluster, browser):
    port = serve(cluster, {"web": IDLE})
    browser.get(f"http://127.0.0.1:{port}/#token=yanlış%0A")
    shows(browser, "That token is wrong")
    shows(browser, "1 of 1 ready")
    find(browser, "#token").send_keys(link(cluster), Keys.ENTER)
    part(browser, "web", "restart")
    assert "wrong" not in text(browser)


@contextlib.contextmanager
def in_network_of(pid):
    """This thread, and what it starts, use that process's network namespace."""
    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net") as own, open(f"/proc/{pid}/ns/net") as other:
        assert libc.setns(other.fileno(), 0) == 0
        try:
            yield
        finally:
            assert libc.setns(own.fileno(), 0) == 0


def test_sign_in_over_tls_beyond_loopback(cluster, tmp_path):
    if subprocess.run(["unshare", "--net", "true"]).returncode:
        pytest.skip("cannot make a network namespace")
    address = "192.0.2.7"  # it exists only in the namespace, which has no way out
    cluster.write({"webapp": shell("echo hello; exec sleep 600")},
                  status={"listen": f"{address}:8432", "tls": certificate(cluster.dir, address=address)})
    set_up = f'ip link set lo up && ip addr add {address} dev lo && exec "$@"'
    cluster.launch("unshare", "--net", "sh", "-c", set_up, "-")
    wait_for(lambda: "every service is ready" in cluster.console())
    with in_network_of(cluster.process.pid), open_browser(tmp_path, address) as browser:
        for size in SIZES.values():
            emulate(browser, *size)
            browser.get(f"https://{address}:8432/")
            shows(browser, "needs the token")
            find(browser, "#token").send_keys("not-the-token", Keys.ENTER)
            shows(browser, "That token is wrong")
            assert "webapp" not in browser.page_source
            browser.get(link(cluster))
            shows(browser, "hello", "#log")
            old = cluster.pids("webapp")
            press(browser, '[data-part="restart"]')
            find(browser, ".callout.good")
            assert cluster.pids("webapp") != old
            press(browser, "#sign-out")
            shows(browser, "needs the token")
            assert "webapp" not in browser.page_source
