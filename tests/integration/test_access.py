"""Who may see and do what."""

import http.client
import os
import shutil
import ssl
import stat
import subprocess
from pathlib import Path

import pytest

from support.basics import free_port, wait_for
from support.client import get_json, request
from support.services import install_copy
from support.status_port import (IDLE, await_backoff, bearer, certificate, control_socket, json_lines, link,
                                 post, serve, shell)

VIEWS = ["/", "/durum", "/metrics", "/api/events"]
PRIVATE = ["/api/status", "/api/logs", "/api/log-dirs", "/api/dashboard"]
VERBS = ["start", "stop", "restart", "scale", "signal", "reload", "upgrade", "shutdown"]
STRANGER, TEAM = 54321, 54322

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def over_tls(port, tls, path, headers=None):
    context = ssl.create_default_context(cafile=tls["cert"])
    connection = http.client.HTTPSConnection("127.0.0.1", port, context=context, timeout=20)
    try:
        connection.request("GET", path, headers=headers or {})
        answer = connection.getresponse()
        answer.read()
        return answer.status
    finally:
        connection.close()


def test_on_loopback_looking_is_open_and_the_rest_needs_the_token(cluster):
    port = serve(cluster, {"web": IDLE})
    right, pids = bearer(cluster), cluster.pids("web")
    token = right["Authorization"]
    for path in VIEWS + ["/healthz", "/readyz"]:
        answer = request(port, path)
        assert answer.status == 200 and token[7:].encode() not in answer.body
    for wrong in ("", "Bearer ", "Bearer", token[:-1], token + token[7:], token[7:]):
        headers = {"Authorization": wrong, "Cookie": f"token={token[7:]}"}
        for path in PRIVATE:
            assert request(port, f"{path}?token={token[7:]}", headers=headers).status == 401
        assert {post(port, verb, headers, all=True).status for verb in VERBS} == {401}
    assert cluster.pids("web") == pids
    assert {request(port, path, headers=right).status for path in PRIVATE} == {200}
    assert post(port, "restart", right, all=True).status == 200


def test_another_site_is_refused_even_with_the_token(cluster):
    port = serve(cluster, {"web": IDLE})
    token, pids = bearer(cluster), cluster.pids("web")
    for foreign in ({"Host": f"other.test:{port}"}, {"Host": "127.0.0.1.other.test"},
                    {"Host": "localhost.other.test"}, {"Origin": "http://other.test"}, {"Origin": "null"},
                    {"Origin": f"http://127.0.0.1:{port + 1}"}, {"Sec-Fetch-Site": "cross-site"},
                    {"Sec-Fetch-Site": "same-site"}):
        for path in VIEWS + PRIVATE:
            answer = request(port, path, headers={**token, **foreign})
            assert answer.status == 403 and not answer.getheader("Access-Control-Allow-Origin"), foreign
        assert post(port, "stop", {**token, **foreign}, all=True).status == 403
    assert cluster.pids("web") == pids
    for own in ({"Host": "localhost:9"}, {"Host": "[::1]:9"}, {"Origin": f"http://127.0.0.1:{port}"},
                {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}):
        assert request(port, "/", headers=own).status == 200


def test_the_token_is_private_lasts_and_can_be_rotated(cluster):
    port = serve(cluster, {"web": IDLE})
    file, first = cluster.dir / "state/.token", bearer(cluster)
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    cluster.run("upgrade")
    assert bearer(cluster) == first
    file.unlink()
    cluster.run("reload")
    assert request(port, "/api/logs", headers=first).status == 401
    second = bearer(cluster)
    assert request(port, "/api/logs", headers=second).status == 200
    file.chmod(0o644)
    cluster.run("reload")
    assert bearer(cluster) != second and stat.S_IMODE(file.stat().st_mode) == 0o600


def test_check_tries_the_certificate_the_token_and_the_group(cluster):
    (cluster.dir / "junk").write_text("junk")
    status = {"listen": free_port(), "token_file": "junk", "tls": {"cert": "junk", "key": "junk"}}
    cluster.write({"web": IDLE}, status=status, control={"group": "no-such-group"})
    faults = cluster.run("check", check=2).stderr
    assert all(key in faults for key in ("status.tls", "status.token_file", "control.group"))


def test_the_open_routes_never_quote_the_configuration(cluster):
    env = cluster.dir / "env"
    env.write_text("KEY=hunter2\n")
    port = serve(cluster, {"web": {**IDLE, "env_file": "env"}})
    env.write_text("KEY hunter2\nOTHER='hunter2\n")
    cluster.run("restart", "web", check=None)
    for broken in ({"command": "app --password=hunter2 | tee"}, {**IDLE, "env": {"KEY": "hunter2${UNSET}"}},
                   {"command": "PASSWORD=hunter2 app"}, {**IDLE, "workers": "hunter2"},
                   {"command": ["sh --password=hunter2"]}):
        cluster.write({"web": broken}, status={"listen": port})
        assert cluster.run("reload", check=None).returncode != 0
    assert not any(b"hunter2" in request(port, path).body for path in VIEWS)
    assert b"reload_failed" in request(port, "/api/events").body
    assert b"hunter2" in request(port, "/api/events", headers=bearer(cluster)).body


def test_the_open_routes_never_quote_a_hook(cluster):
    port = free_port()
    hooks = [{"on": ["rollout_done"], "command": ["notify --password=hunter2"]}]
    cluster.start({"web": IDLE}, status={"listen": port}, hooks=hooks)
    cluster.run("restart", "web")
    wait_for(lambda: b'"hook"' in request(port, "/api/events").body)
    assert not any(b"hunter2" in request(port, path).body for path in VIEWS)
    assert b"notify" in request(port, "/api/events", headers=bearer(cluster)).body


def test_the_open_routes_give_the_cause_of_a_failed_start_but_no_path(cluster):
    resting = {"backoff": {"min": "5m", "max": "10m"}, "min_uptime": "20ms"}
    broken = "#!/no/such/interpreter\n"
    cluster.script("hunter2-bad", broken)
    cluster.script("hunter2-app", "#!/bin/sh\nexec sleep 600\n")
    gone = cluster.script("bin/hunter2", "#!/bin/sh\nexec sleep 600\n")
    port = serve(cluster, {
        "bad": {"command": "./hunter2-bad", **resting},
        "once": {"command": "./hunter2-bad", "restart": "never"},
        "rolled": {"command": "./hunter2-app", "overlap": True, **resting},
        "gone": {"command": "hunter2", "env": {"PATH": f"{gone.parent}:/bin"}, **resting}})
    cluster.script("hunter2-app", broken)
    cluster.run("restart", "rolled", check=1)
    gone.unlink()
    cluster.run("signal", "gone", "KILL")
    await_backoff(cluster, "gone")

    assert not any(b"hunter2" in request(port, path).body for path in VIEWS)
    cause = "could not start: cannot execute its program: No such file or directory"
    bad, _, rolled, lost = get_json(port, "/durum")["services"]
    assert bad["workers"][0]["last_exit"]["reason"] == cause and rolled["note"].endswith(cause)
    assert lost["workers"][0]["last_exit"]["reason"] == "could not start: cannot find its program"
    events = json_lines(request(port, "/api/events").body)
    kinds = {event["kind"] for event in events if event["message"].endswith(cause)}
    assert kinds >= {"crash", "ended", "rollout_failed"}
    for path in ("/durum", "/api/status", "/api/events"):
        assert b"hunter2-bad" in request(port, path, headers=bearer(cluster)).body


def test_the_open_routes_never_quote_a_hint(cluster):
    shutil.copy(shutil.which("sleep"), cluster.dir / "hunter2")
    port = serve(cluster, {"web": {"command": "env -u LD_PRELOAD ./hunter2 600", "listen": free_port(),
                                   "ready": "notify", "start_timeout": "300ms"}})
    wait_for(lambda: b"hunter2" in request(port, "/api/events", headers=bearer(cluster)).body)
    assert not any(b"hunter2" in request(port, path).body for path in VIEWS)


def test_a_token_file_is_read_as_people_save_it(cluster):
    port, file = free_port(), cluster.dir / "token"
    file.write_bytes(b"\xef\xbb\xbfa+long/enough&token= \r\n")
    cluster.start({"web": IDLE}, status={"listen": port, "token_file": "token"})
    right = {"Authorization": "bearer a+long/enough&token="}
    assert link(cluster).endswith("#token=a%2Blong%2Fenough%26token%3D")
    for bad in ("", "\n", "short", "two tokens in one file"):
        file.write_text(bad)
        failed = cluster.run("reload", check=None)
        assert failed.returncode != 0 and "token_file" in failed.stderr
        assert request(port, "/api/logs", headers=right).status == 200


def test_beyond_loopback_needs_tls_and_the_token(cluster):
    port = free_port()
    cluster.write({"web": IDLE}, status={"listen": f"0.0.0.0:{port}"})
    assert "tls" in cluster.run("check", check=2).stderr
    cluster.start({"web": IDLE}, status={"listen": port})
    assert "libssl" not in Path(f"/proc/{cluster.process.pid}/maps").read_text()

    tls = certificate(cluster.dir)
    cluster.write({"web": IDLE}, status={"listen": f"0.0.0.0:{port}", "tls": tls})
    cluster.run("reload")
    assert link(cluster).startswith("https://")
    named = {**bearer(cluster), "Host": "kume.test"}
    for path in VIEWS + PRIVATE:
        assert (over_tls(port, tls, path), over_tls(port, tls, path, named)) == (401, 200), path
    assert over_tls(port, tls, "/healthz") == over_tls(port, tls, "/readyz") == 200
    with pytest.raises((OSError, http.client.HTTPException)):
        request(port, "/healthz")


def test_reload_renews_the_certificate_and_refuses_a_bad_one(cluster):
    port, tls = free_port(), certificate(cluster.dir)
    cluster.start({"web": IDLE}, status={"listen": port, "tls": tls})
    certificate(cluster.dir)
    cluster.run("reload")
    assert over_tls(port, tls, "/durum") == 200
    Path(certificate(cluster.dir, "other")["key"]).replace(tls["key"])
    assert "status.tls" in cluster.run("reload", check=None).stderr
    assert over_tls(port, tls, "/durum") == 200


def as_stranger(cluster, *arguments, groups=()):
    return subprocess.run(cluster.command(*arguments), user=STRANGER, group=STRANGER, extra_groups=groups,
                          env={}, capture_output=True, text=True, timeout=60)


@needs_root
def test_the_control_socket_is_for_the_owner_root_and_the_group(cluster):
    install_copy(cluster)
    services = {"web": shell("echo private words; exec sleep 600")}
    cluster.start(services)
    refused = as_stranger(cluster, "status", groups=[TEAM])
    assert refused.returncode == 1 and "control.group" in refused.stderr
    os.chmod(control_socket(cluster), 0o666)
    assert "control.group" in as_stranger(cluster, "shutdown").stderr, "the mode is not the only guard"

    cluster.write(services, control={"group": str(TEAM)})
    cluster.run("reload")
    assert as_stranger(cluster, "status").returncode == 1
    assert as_stranger(cluster, "restart", "web", groups=[TEAM]).returncode == 0
    wait_for(lambda: cluster.log("web").count("private words") == 2)
    for command in (["logs"], ["logs", "--json"], ["events", "web"]):
        assert as_stranger(cluster, *command, groups=[TEAM]).stdout == cluster.run(*command).stdout != ""
    assert as_stranger(cluster, "logs").stdout == ""

    cluster.write(services)
    cluster.run("reload")
    assert as_stranger(cluster, "status", groups=[TEAM]).returncode == 1


@needs_root
def test_a_group_member_is_told_of_a_skipped_log(cluster):
    install_copy(cluster)
    web = shell("echo words; exec sleep 600")
    cluster.start({"web": web, "bare": {**web, "logs": {"format": "raw"}}}, control={"group": str(TEAM)})
    wait_for(lambda: cluster.run("logs").stdout.count("words") == 2)
    shown = as_stranger(cluster, "logs", "--since", "1h", groups=[TEAM])
    assert shown.stdout == cluster.run("logs", "web").stdout
    assert "skipped: the log of bare" in shown.stderr


@needs_root
def test_a_user_who_is_not_root_runs_a_cluster_that_root_can_reach(cluster):
    install_copy(cluster)
    os.chown(cluster.dir, STRANGER, STRANGER)
    cluster.options = {"user": STRANGER, "group": STRANGER, "extra_groups": []}
    port = serve(cluster, {"web": shell("echo hello; exec sleep 600")})
    assert post(port, "restart", bearer(cluster), all=True).status == 200
    assert "hello" in cluster.run("logs").stdout and cluster.service("web")["workers"][0]["rss_bytes"] > 0
    cluster.options = {}
    cluster.run("shutdown")
