"""What the dashboard shows of the past, in a real Chromium: charts, events, the log and releases."""

import json
import re
import signal
import time
from datetime import datetime
from urllib.parse import unquote

from selenium.webdriver import ActionChains, Keys

from support.basics import free_port, send_signal, wait_for
from support.client import request
from support.dashboard import await_looks, card, every, find, is_in_view, point_at, press, shows, text, too_wide
from support.monitor import fill_history
from support.releases import Site
from support.status_port import HOSTILE, IDLE, link, serve, shell

pytest_plugins = ["support.browser_fixtures"]

LEAK = """#!/usr/bin/python3 -S
import os, time
while not os.path.exists("leak"):
    time.sleep(0.05)
os.remove("leak")
held = b"x" * 80_000_000
print("the cache is full", flush=True)
time.sleep(600)
"""
COUNTER = """#!/usr/bin/python3 -S
import itertools, time
print("\\n".join(f"line {number}" for number in range(1000)), flush=True)
for number in itertools.count(1000):
    print(f"line {number}", flush=True)
    time.sleep(0.02)
"""
SERVER = """#!/usr/bin/python3 -S
import http.server, os
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(500)
http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""


def points(port, service="web"):
    return json.loads(request(port, f"/api/history?service={service}").body).get("points", [])


def chart(browser, label):
    return find(browser, f'canvas[aria-label^="{label}: from"]')


def memory_range(browser):
    return map(float, re.findall(r"[\d.]+", chart(browser, "Memory").get_attribute("aria-label")))


def mark_offset(browser, canvas):
    """How far from the middle of the chart a crash has been painted, if one has."""
    return browser.execute_script("""
        const canvas = arguments[0], row = canvas.getContext("2d").getImageData(0, 3, canvas.width, 1).data;
        const red = [...Array(canvas.width).keys()].filter((x) => row[4 * x] > 150 && row[4 * x + 1] < 80);
        return red.length ? Math.round(red[red.length >> 1] - canvas.width / 2) : null;""", canvas)


def moment(browser):
    return datetime.fromisoformat(unquote(browser.current_url.partition("at=")[2]).replace("Z", "+00:00")).timestamp()


def test_a_climb_and_a_crash_from_before_the_page_was_opened_are_found(cluster, screen):
    port = serve(cluster, {"web": {**IDLE, "command": [str(cluster.script("leak.py", LEAK))]}, "other": IDLE})
    wait_for(lambda: any(point["rss_bytes"] for point in points(port)))
    (cluster.dir / "leak").touch()
    wait_for(lambda: points(port)[-1]["rss_bytes"] > 80e6 and "cache is full" in cluster.log("web"))
    send_signal(cluster.pids("web")[0], signal.SIGKILL)
    wait_for(lambda: points(port)[-1]["rss_bytes"] < 40e6)

    screen.get(link(cluster))
    shows(screen, "web: crash", "#incidents")
    assert is_in_view(screen, "#incidents")
    press(screen, card("web") + " h2 a")
    wait_for(lambda: every(screen, "article h2") == ["web"])
    shows(screen, "crash", '[data-part="marks"]')
    await_looks(screen)
    memory = chart(screen, "Memory")
    low, high = memory_range(screen)
    assert low < 40 and high > 80

    def click_on_the_mark():  # it moves as time passes
        point_at(screen, memory).move_by_offset(mark_offset(screen, memory) or 0, 0).perform()
        return "SIGKILL" in text(screen, '[data-part="reading"]') and not ActionChains(screen).click().perform()

    wait_for(click_on_the_mark)
    wait_for(lambda: "SIGKILL" in "".join(every(screen, "#events .chosen")))
    shows(screen, "the cache is full", "#log:has(.chosen)")
    wait_for(lambda: is_in_view(screen, "#events .chosen"))
    assert too_wide(screen) == []
    assert "other" not in text(screen, "#events")
    screen.get("about:blank")
    screen.get(link(cluster) + "&service=web&range=30d")
    shows(screen, "crash", '[data-part="marks"]')
    low, high = memory_range(screen)
    assert low < 40 and high > 80, "a short history keeps its detail in a long range"


def test_a_month_can_be_narrowed_to_a_moment_of_it(cluster, browser):
    port = serve(cluster, {"web": IDLE})
    wait_for(lambda: points(port))
    fill_history(cluster.dir / "state", ["web"])
    browser.get(link(cluster) + "&service=web")
    assert "50.0 MB" not in chart(browser, "Memory").get_attribute("aria-label")
    press(browser, '#ranges [href$="30d"]')
    press(browser, 'canvas[aria-label$="to 50.0 MB"]')
    wait_for(lambda: "at=" in browser.current_url)
    assert 10 < (time.time() - moment(browser)) / 86400 < 20
    shows(browser, "There are no events", "#timeline")
    press(browser, "#ranges :first-child")
    find(browser, 'canvas[aria-label="Memory: from 50.0 MB to 50.0 MB"]')
    press(browser, "#to-present")
    shows(browser, "is ready", "#events")


def test_a_service_that_answers_with_errors_is_in_trouble(cluster, browser):
    port = free_port()
    serve(cluster, {"web": {**IDLE, "command": [str(cluster.script("server.py", SERVER))],
                            "listen": f"http://127.0.0.1:{port}"}})
    browser.get(link(cluster))
    wait_for(lambda: request(port).status == 500 and "web answers 100% of its requests with 5xx" in text(browser))
    wait_for(lambda: request(port) and not any(
        chart(browser, label).get_attribute("aria-label").endswith("to 0/s") for label in ("Requests", "5xx")))
    assert chart(browser, "Latency") and chart(browser, "Queue") and chart(browser, "CPU")


def numbers(browser):
    return [int(line.split()[1]) for line in every(browser, "#log bdi", "textContent")]


def top_line(browser):
    return browser.execute_script("""
        const log = document.getElementById("log");
        return [...log.children].find((line) => line.offsetTop >= log.scrollTop).textContent;""")


def test_the_log_keeps_its_place_and_has_ways_back_and_forth(cluster, screen):
    serve(cluster, {"web": {**IDLE, "command": [str(cluster.script("count.py", COUNTER))]}}, logs={"console": False})
    screen.get(link(cluster))
    wait_for(lambda: len(found := numbers(screen)) == 500 and found[-1] > 1010)
    log = find(screen, "#log")
    point_at(screen, log)
    screen.execute_script("""
        window.states = [];
        document.addEventListener("visibilitychange", () => states.push(document.visibilityState));
        arguments[0].scrollTop -= 2000;""", log)
    shows(screen, "held", "#log-mode")
    place, held = top_line(screen), numbers(screen)

    tab = screen.current_window_handle
    screen.switch_to.new_window("tab")
    written = cluster.log("web").count("\n")
    wait_for(lambda: cluster.log("web").count("\n") > written + 25)
    screen.close()
    screen.switch_to.window(tab)
    await_looks(screen)
    assert screen.execute_script("return states") == ["hidden", "visible"]
    assert (top_line(screen), numbers(screen)) == (place, held)

    for _ in range(2):
        first = numbers(screen)[0]
        press(screen, "#older-lines")
        wait_for(lambda: numbers(screen)[0] == first - 200)
        assert top_line(screen).endswith(f"line {first}")
    assert numbers(screen) == list(range(held[0] - 400, held[-1] + 1))
    log.send_keys(Keys.END)
    wait_for(lambda: max(numbers(screen), default=0) > written + 50)
    assert text(screen, "#log-mode") == "live"


def test_colours_are_shown_and_do_not_break_the_search(cluster, browser):
    line = r"printf 'a \033[1;31mred\033[0m alert\n\033[38;5;46mgreen\033[m\n'; " + 'echo "$TEXT" >&2; exec sleep 600'
    serve(cluster, {"web": shell(line, env={"TEXT": HOSTILE})})
    browser.get(link(cluster))
    shows(browser, r"\x1b]0;title\x07<img", "#log")
    shows(browser, "green", "#log bdi .good")
    assert find(browser, "#log b").value_of_css_property("color") == "rgba(191, 44, 38, 1)"
    search = find(browser, "#log-search")
    search.send_keys("a red alert")
    wait_for(lambda: every(browser, "#log bdi") == ["a red alert"])
    find(browser, "#log-stream").send_keys("stderr")
    shows(browser, "No line matches.", "#output")


def test_events_can_be_filtered_searched_and_read_further_back(cluster, browser):
    serve(cluster, {"first": shell("exit 4", restart="never"), "web": {**IDLE, "workers": 30}})
    for _ in range(3):
        cluster.run("restart", "web")
    browser.get(link(cluster))
    shows(browser, "The last 200 events. There are older ones.")
    assert "code 4" not in text(browser, "#events")
    while "older ones" in text(browser, "#events-note"):
        count = len(every(browser, "#events li"))
        press(browser, "#older-events")
        wait_for(lambda: len(every(browser, "#events li")) > count)
    assert "code 4" in text(browser, "#events")
    find(browser, "#event-level").send_keys("Errors")
    wait_for(lambda: "web" not in (found := every(browser, "#events b")) and "first" in found)
    search = find(browser, "#event-search")
    search.send_keys("CODE 4")
    wait_for(lambda: (found := every(browser, "#events li")) and all("code 4" in event for event in found))
    search.send_keys("4")
    shows(browser, "No event matches.")


def test_the_release_and_its_history_are_shown_and_it_can_be_rolled_back(cluster, screen):
    site = Site(cluster)
    site.start(status={"listen": free_port()})
    site.deploy("<i>2")
    site.deploy(3, "crash", check=1)
    screen.get(link(cluster) + "&service=web")
    shows(screen, "releases/<i>2", '[data-part="facts"]')
    shows(screen, "refused", "#release-rows tr:first-child")
    shows(screen, "passed", "#release-rows tr:nth-child(2)")
    shows(screen, "deploy", '[data-part="marks"] .good')
    assert "<i>2" in text(screen, "#releases") and too_wide(screen) == []
    press(screen, '[data-part="rollback"]')
    shows(screen, "queue", "#question")
    press(screen, "#yes")
    shows(screen, "releases/1", '[data-part="facts"]')
    find(screen, '[data-part="outcome"].good')
    shows(screen, "rollback", "#release-rows tr:first-child")
    assert site.releases() == {"1"}
