"""The tutorial's commands, taken from the page and run in one shell. A `console` block also gives their output."""

import re

from support.basics import SOURCE, free_port, wait_for
from support.login import booted

# The parts of the output that differ from run to run. A count of 0 is compared as it is.
VARYING = [
    (r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", "TIME"),
    (r"\b[\d.]+(%|[kKMG]B\b)|\b([\d.]+m?s|\d+m(\d+s)?)\b", "FIGURE"),
    (r"(?<=^web\.\d) +\d+", " PID"),
    (r"\b[1-9]\d*(?= of )|(?<= of )[1-9]\d*|^ +[1-9]\d*(?= Hello)", "COUNT"),
    (r"-[0-9a-f]+\.service", "-HASH.service"),
    (r" +", " "),
]
SEPARATOR = "--- next step ---\n"


def steady(output):
    for pattern, replacement in VARYING:
        output = re.sub(pattern, replacement, output, flags=re.M)
    return output


def sections(user, home, ports=()):
    """Each heading's steps: a command, and the output shown for it or None."""
    page = (SOURCE / "docs/tutorial.md").read_text()
    page = re.sub(r"\bwww\b", user, page.replace("/home/www", home))
    for shown, free in ports:
        page = page.replace(f":{shown}", f":{free}")
    found = {}
    for heading, text in re.findall(r"^## (.*?)\n(.*?)(?=^## |\Z)", page, re.M | re.S):
        steps = found[heading] = []
        for kind, block in re.findall(r"^```(\w*)\n(.*?)^```", text, re.M | re.S):
            assert kind in ("sh", "console"), f"nothing would run this block:\n{block}"
            steps += [(block, None)] if kind == "sh" else re.findall(r"^\$ (.*\n)((?:(?!\$ ).*\n)*)", block, re.M)
        assert steps, heading
    return found


def follow(shell, steps):
    script = "set -e; exec 2>&1\n" + "".join(f"{command}printf %s '{SEPARATOR}'\n" for command, _ in steps)
    outputs = shell.run("bash", "-c", script).stdout.split(SEPARATOR)
    assert len(outputs) == len(steps) + 1
    for (command, shown), output in zip(steps, outputs):
        assert shown is None or steady(output) == steady(shown), command


def test_every_step_before_boot_prints_what_the_page_shows(shell_of):
    me = shell_of("nobody")
    page = sections(me.user, me.home, [(8000, free_port()), (8443, free_port())])
    del page["Start at boot"], page["Clean up"]
    follow(me, [step for steps in page.values() for step in steps])
    me.kume("shutdown", cwd=f"{me.home}/shop")


def test_the_app_comes_back_after_a_reboot_and_can_be_cleaned_up():
    with booted("app") as me:
        page, shop = sections(me.user, me.home), f"{me.home}/shop"
        me.machine.run("chown", "app", "/var/lib/systemd/linger")
        follow(me, page["Run an app"] + page["Add HTTPS"] + page["Start at boot"])
        disk = me.disk()

    with booted("app", disk) as me:
        fetch = ["curl", "-s", "--cacert", "cert.pem", "https://localhost:8443"]
        wait_for(lambda: me.run(*fetch, cwd=shop, check=None).stdout == "Hello from release 1\n", 60)
        follow(me, [("cd ~/shop\n", None), *page["Clean up"]])
        assert me.running() == {}
        assert me.machine.run("find", me.home, "-name", "kume-*.service*").stdout == ""
