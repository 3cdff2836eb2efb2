"""Alerts, sent to real servers on loopback."""

import base64
import json
from pathlib import Path

import pytest

from support.basics import free_port, wait_for
from support.client import request
from support.monitor import the_monitor
from support.receivers import MailServer, Webhook
from support.releases import Site
from support.services import events, kill
from support.status_port import IDLE, bearer, certificate, failing, json_lines, post, serve, shell

SOON = {"recover_after": "1s"}
SECRET = Webhook.SECRET


@pytest.fixture
def keep():
    """Closes the receivers that it is given."""
    kept = []
    yield lambda receiver: kept.append(receiver) or receiver
    for receiver in kept:
        receiver.close()


@pytest.fixture
def hook(keep):
    return keep(Webhook()).up()


def reports(cluster):
    return "\n".join(event["message"] for event in events(cluster, "monitor"))


def test_a_crash_loop_sends_one_message_and_one_on_recovery(cluster, hook):
    web = shell("test -e mended && exec sleep 600; exit 3", min_uptime="300ms",
                backoff={"min": "10ms", "max": "50ms", "reset": "1s"})
    cluster.start({"web": web, "calm": IDLE}, notify=[{"url": hook.url, **SOON}])
    wait_for(lambda: len(events(cluster, "crash")) > 7)
    cluster.run("upgrade")  # the next monitor knows what this one has said
    (cluster.dir / "mended").touch()
    wait_for(lambda: "recovered" in hook.kinds(), 90)
    crash, recovered = hook.received
    assert events(cluster, "crash")[0].items() <= crash.items()
    assert crash["text"] == f"[{crash['host']}] web: {crash['message']}" and "code 3" in crash["text"]
    assert recovered["service"] == "web" and "failures" in recovered["text"]
    assert hook.last_request.path == hook.url.partition(str(hook.port))[2]
    assert hook.last_request.headers["Content-Type"] == "application/json"


def test_each_kind_of_trouble_is_sent_and_on_chooses(cluster, hook, keep):
    chosen = keep(Webhook()).up()
    cluster.script("app", "#!/bin/sh\nexec sleep 600\n")
    cluster.start({
        "hopeless": shell("exit 1", backoff={"max_restarts": 1, "min": "10ms"}, min_uptime="5s"),
        "job": {"command": "false", "type": "oneshot"},
        "stubborn": shell("trap '' TERM; echo up; exec sleep 600", stop_timeout="50ms"),
        "rolled": {"command": "./app", "overlap": True, "min_uptime": "20ms"},
    }, notify=[{"url": hook.url}, {"url": chosen.url, "on": ["gave_up", "rollout_done"]}])
    wait_for(lambda: "up" in cluster.log("stubborn"))
    cluster.run("restart", "stubborn", check=4)
    cluster.script("app", "#!/no/such/interpreter\n")
    cluster.run("restart", "rolled", check=1)
    wait_for(lambda: "rollout_failed" in hook.kinds("rolled") and len(chosen.received) == 2)
    assert hook.kinds("hopeless") == ["crash", "gave_up"]
    assert (hook.kinds("job"), hook.kinds("stubborn")) == (["crash"], ["killed"])
    assert sorted(chosen.kinds()) == ["gave_up", "rollout_done"]


def test_the_death_and_return_of_the_supervisor_are_sent_but_no_upgrade_or_shutdown(cluster, hook):
    cluster.start({"web": IDLE}, notify=[{"url": hook.url, **SOON}])
    cluster.run("upgrade")
    cluster.run("test-alert")
    kill(cluster.process.pid)
    wait_for(lambda: hook.kinds() == ["test", "supervisor_lost"])
    cluster.start()
    wait_for(lambda: "recovered" in hook.kinds())
    cluster.run("shutdown")
    assert hook.kinds() == ["test", "supervisor_lost", "recovered"]


def test_an_essential_service_is_reported_before_the_supervisor_exits(cluster, hook):
    cluster.write({"web": shell("exit 3", essential=True, restart="never")}, notify=[{"url": hook.url}])
    assert cluster.launch().wait(60) == 3
    assert hook.kinds()[0] == "crash" and hook.kinds()[-1] == "ended"


def test_a_slow_down_or_refusing_server_delays_nobody_and_gets_the_alert_later(cluster, hook, keep):
    slow, down, busy, mail = keep(Webhook()).up(), keep(Webhook()), keep(Webhook()).up(), keep(MailServer())
    slow.answering.clear()
    busy.refusals, mail.refusals = [503], ["451 later"]
    targets = [{"url": each.url} for each in (slow, down, busy, hook)]
    cluster.start({"web": failing()}, notify=[*targets, {"url": f"smtp://127.0.0.1:{mail.port}", "to": "a@b.test"}])
    wait_for(lambda: hook.received and slow.attempts and "entry 5 (mail)" in reports(cluster))
    assert not slow.received
    slow.answering.set()
    wait_for(lambda: slow.received and busy.received)
    assert "entry 2 (webhook): connection refused" in reports(cluster) and "status 503" in reports(cluster)

    cluster.run("shutdown")  # what is unsent is kept for the next start
    down.up(), mail.up()
    cluster.start({"web": IDLE}, notify=json.loads(cluster.config.read_text())["notify"])
    wait_for(lambda: down.received and mail.received, 60)
    assert down.received == slow.received == busy.received == hook.received
    assert mail.received[0]["Subject"] == hook.received[0]["text"]


def test_certificates_and_names_are_verified(cluster, keep):
    trusted, unknown = certificate(cluster.dir), certificate(cluster.dir, "unknown")
    cluster.env["SSL_CERT_FILE"] = trusted["cert"]
    good, bad, bad_mail = keep(Webhook(trusted)).up(), keep(Webhook(unknown)).up(), keep(MailServer(unknown)).up()
    cluster.start({"web": IDLE}, notify=[
        {"url": good.url.replace("//", "//me:p%2Fw@")}, {"url": bad.url},
        {"url": good.url.replace("127.0.0.1", "localhost")},
        {"url": f"smtp://me:{SECRET}@127.0.0.1:{bad_mail.port}", "to": "a@b.test"}])
    first, *others = cluster.run("test-alert", check=1).stderr.splitlines()
    assert first == "notify entry 1 (webhook): sent"
    assert len(others) == 3 and all("certificate verify failed" in line for line in others), others
    assert (good.kinds(), bad.attempts, bad_mail.logins) == (["test"], 0, [])
    assert good.last_request.headers["Authorization"] == "Basic " + base64.b64encode(b"me:p/w").decode()


def test_mail_goes_over_tls_and_a_password_never_without(cluster, keep):
    tls, login = certificate(cluster.dir), ["me@b.test", f"{SECRET}/x"]
    cluster.env["SSL_CERT_FILE"] = tls["cert"]
    servers = [keep(each).up() for each in (MailServer(tls, login=login), MailServer(tls, True, login),
                                            MailServer(login=login), MailServer(tls, login=["other", "word"]))]
    starttls, implicit, clear, wrong = servers
    cluster.start({"web": IDLE}, notify=[
        {"url": f"smtp{'s' * each.implicit_tls}://me@b.test:{SECRET}%2Fx@127.0.0.1:{each.port}",
         "to": ["a@b.test", "c@b.test"], "from": "kume@b.test"} for each in servers])
    output = cluster.run("test-alert", check=1).output
    assert [line.partition(": ")[2] for line in output.splitlines()] == [
        "sent", "sent", "failed: it does not offer STARTTLS, so nothing was sent", "failed: it answered with code 535"]
    for server in (starttls, implicit):
        [message] = server.received
        assert server.logins == [(login, True)] and message.encrypted
        assert (message["From"], message.recipients) == ("kume@b.test", ["a@b.test", "c@b.test"])
        assert "test alert" in message["Subject"] and str(cluster.config) in message.get_content()
    assert not (clear.logins or clear.received or wrong.received)


def test_a_url_shows_nowhere(cluster, hook):
    hook.refusals = [404] * 100
    port = serve(cluster, {"web": failing()}, notify=[{"url": hook.url}])
    wait_for(lambda: "status 404" in reports(cluster))
    shown = [cluster.run(*command, check=None).output.encode()
             for command in (["test-alert"], ["status"], ["check"], ["reload"], ["events"])]
    shown += [request(port, path, headers=bearer(cluster)).body
              for path in ("/api/status", "/api/events", "/api/history/events", "/metrics")]
    shown += [Path(f"/proc/{pid}/cmdline").read_bytes() for pid in (the_monitor(cluster), *cluster.processes())]
    for entry, complaint in [
        (hook.url, "write each entry as"), ({"url": f"ftp://{SECRET}"}, "must start with"),
        ({"url": f"http://{SECRET}.test/"}, "use https://"), ({"url": f"https://a.test/{SECRET} x"}, "blanks"),
        ({"url": f"smtp://me:{SECRET}/x@a.test", "to": "a@b.test"}, "%2F"),
        ({"url": f"smtp://me:{SECRET}@a.test"}, 'needs "to"'), ({"url": hook.url, "to": "a@b.test"}, "for mail"),
        ({"url": "smtp://a.test", "to": "a@b.test\r\nBcc: c@b.test"}, "not a plain mail address"),
        ({"url": hook.url, "on": "crashes"}, "crash"), ({"url": hook.url + "${UNSET}"}, "UNSET"),
        ({"url": hook.url + "${"}, "url"), ({f"url:{hook.url}": None}, "write each entry as"),
    ]:
        cluster.write({"web": IDLE}, notify=[entry])
        refused = cluster.run("reload", check=None)
        assert refused.returncode != 0 and complaint in refused.stderr, refused.stderr
        shown.append(refused.output.encode())
    cluster.run("shutdown")
    shown += [file.read_bytes() for file in (cluster.dir / "state").rglob("*") if file.is_file()]
    assert [text for text in shown if SECRET.encode() in text] == [] and SECRET not in cluster.console()


def test_chat_markup_in_a_message_stays_text(cluster, hook):
    cluster.start({"web": {"command": ["./<!channel> @all"], "restart": "never"}}, notify=[{"url": hook.url}])
    alert = wait_for(lambda: hook.received)[0]
    assert "<!channel> @all" in alert["message"] and "&lt;!channel&gt; @\u200ball" in alert["text"]


APP = """
import http.server, os
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(int(self.path[1:] or 200))
        self.end_headers()
    def log_message(self, *_): pass
http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""


@pytest.mark.parametrize("way", ["auto", "proxy"])
def test_a_rise_in_5xx_is_sent_and_recorded(cluster, hook, way):
    cluster.script("app.py", APP)
    web = free_port()
    port = serve(cluster, {"web": {"command": "/usr/bin/python3 app.py", "listen": f"http://127.0.0.1:{web}",
                                   "pass": way, "min_uptime": "20ms"}},
                 notify=[{"url": hook.url, **SOON}])

    def points():
        return json.loads(request(port, "/api/history?service=web&since=10m").body)["points"]

    wait_for(points)
    for status in [200] * 10 + [503] * 10:
        assert request(web, f"/{status}").status == status
    wait_for(lambda: hook.kinds() == ["error_rate"], 60)
    wait_for(lambda: sum(point["errors"] or 0 for point in points()) == 10)
    busy = [point for point in points() if point["requests"]]
    assert sum(point["requests"] for point in busy) == 20
    assert all(0 < point["latency_p50_ms"] <= point["latency_p99_ms"] for point in busy)
    assert b'kume_http_errors_total{service="web"} 10\n' in request(port, "/metrics").body
    assert hook.kinds() == ["error_rate"]
    wait_for(lambda: request(web, "/200") and hook.kinds() == ["error_rate", "recovered"], 60)


def test_alerts_that_wait_go_to_a_corrected_url(cluster, hook, keep):
    cluster.start({"web": failing()}, notify=[{"url": keep(Webhook()).url}])
    wait_for(lambda: "connection refused" in reports(cluster))
    cluster.write({"web": failing()}, notify=[{"url": hook.url}])
    cluster.run("reload")
    assert wait_for(hook.kinds, 60)[0] == "crash"
    assert hook.received[0]["pid"] == events(cluster, "crash")[0]["pid"]


def test_a_test_needs_somewhere_to_go(cluster):
    cluster.start({"web": IDLE})
    assert "notify" in cluster.run("test-alert", check=2).stderr
    cluster.write({"web": IDLE}, status={"listen": free_port()})
    cluster.run("reload")
    assert "set notify" in cluster.run("test-alert", check=2).stderr


def test_a_rollback_by_token_is_sent_marked_and_put_down_to_the_token(cluster, hook):
    site, port = Site(cluster), free_port()
    site.start({"web": site.web()}, status={"listen": port}, notify=[{"url": hook.url}])
    token = bearer(cluster)
    site.deploy(2)
    assert post(port, "rollback", token, user="root").status == 400
    assert post(port, "rollback", token).status == 200
    assert request(port, "/api/releases?service=web").status == 401
    deploy, rollback = json_lines(request(port, "/api/releases?service=web", headers=token).body)[-2:]
    assert deploy["user"] != "token" == rollback["user"]
    wait_for(lambda: hook.kinds() == ["rollback"])
    wait_for(lambda: {"rollout_done", "rollback"} <= {
        event["kind"] for event in json.loads(request(port, "/api/history?service=web").body)["events"]})
