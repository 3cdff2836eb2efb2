"""/metrics, the health checks, the alert rules, and the figures that workers report."""

import os
import re
import signal
import socket
import subprocess
from pathlib import Path

from support.basics import SOURCE, free_port, send_signal, wait_for
from support.client import request
from support.services import all_ready, kill
from support.status_port import IDLE, await_backoff, failing, lending, serve


def scrape(port):
    lines = request(port, "/metrics").body.decode().splitlines()
    return {line.rpartition(" ")[0]: float(line.rpartition(" ")[2]) for line in lines if line[0] != "#"}


def test_metrics_pass_promtool_and_follow_the_cluster(cluster):
    web = free_port()
    port = serve(cluster, {"web": lending(web, workers=2), "bad": failing()})
    await_backoff(cluster, "bad")
    for _ in range(10):
        request(web, "/kitaplar")
    requests = 'kume_requests_total{service="web"}'
    wait_for(lambda: scrape(port)[requests] == 10)
    before = scrape(port)
    assert before['kume_workers{service="web",state="ready"}'] == 2
    assert before['kume_workers{service="bad",state="backoff"}'] == 1
    assert before['kume_service_as_configured{service="bad"}'] == 0
    assert before['kume_resident_memory_bytes{service="web"}'] > 1e6

    send_signal(cluster.pids("web")[0], signal.SIGKILL)
    wait_for(lambda: scrape(port)['kume_restarts_total{service="web",reason="crash"}'] == 1)
    cluster.run("restart", "web")
    request(web, "/kitaplar")
    wait_for(lambda: scrape(port)[requests] == 11)
    after = scrape(port)
    assert after['kume_rollouts_total{service="web",outcome="done"}'] == 1
    assert after.keys() == before.keys(), "new workers bring no new series"
    assert all(after[name] >= before[name] for name in before if "_total" in name)
    checked = subprocess.run(["promtool", "check", "metrics"], input=request(port, "/metrics").body,
                             capture_output=True)
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, b"")


def test_the_alerts_and_the_docs_name_the_real_metrics(cluster):
    rules = SOURCE / "conf/alerts.yaml"
    subprocess.run(["promtool", "check", "rules", rules], check=True, capture_output=True)
    text = request(serve(cluster, {"web": IDLE}), "/metrics").body.decode()
    served = set(re.findall(r"^# TYPE (\w+)", text, re.M))
    assert set(re.findall(r"kume_\w+", rules.read_text())) <= served
    assert set(re.findall(r"`(kume_\w+)", (SOURCE / "docs/reference/monitoring.md").read_text())) == served


def test_the_listener_queue_is_counted(cluster):
    web = free_port()
    port = serve(cluster, {"web": {**IDLE, "listen": web, "pass": "activation"}})
    with socket.create_connection(("127.0.0.1", web)), socket.create_connection(("127.0.0.1", web)):
        wait_for(lambda: scrape(port)['kume_listener_queue_length{service="web"}'] == 2)


def test_readyz_follows_the_services_and_healthz_the_supervisor(cluster):
    port = serve(cluster, {"web": failing("test -e mended && exec sleep 600", min_uptime="300ms")})
    await_backoff(cluster, "web")
    assert (request(port, "/healthz").status, request(port, "/readyz").status) == (200, 503)
    (cluster.dir / "mended").touch()
    cluster.run("restart", "web")
    assert request(port, "/readyz").status == 200


def test_a_blocked_worker_shows_as_blocked(cluster):
    web = free_port()
    port = serve(cluster, {"web": lending(web, stop_timeout="100ms")})
    [pid] = cluster.pids("web")
    with socket.create_connection(("127.0.0.1", web)) as client:
        client.sendall(b"GET /uye/dogrula-bloklayan HTTP/1.1\r\nHost: x\r\n\r\n" * 3)
        wait_for(lambda: cluster.service("web")["workers"][0]["blocked"])
        send_signal(pid, signal.SIGSTOP)
        try:
            assert re.search(rf"{pid} +blocked", cluster.run("status", check=None).stdout)
            metrics = scrape(port)
            assert metrics['kume_workers_blocked{service="web"}'] == 1
            assert metrics['kume_event_loop_lag_seconds{service="web"}'] >= 0.2
        finally:
            send_signal(pid, signal.SIGCONT)
        wait_for(lambda: not cluster.service("web")["workers"][0]["blocked"], 60)


def test_the_documented_example_reports_figures_and_garbage_does_no_harm(cluster):
    example = re.search(r"```python\n(.*?)```", (SOURCE / "docs/reference/monitoring.md").read_text(), re.S)[1]
    cluster.script("app.py", example + "report(41, 5, 2500, 3)\nimport time\ntime.sleep(600)\n")
    port = serve(cluster, {"app": {**IDLE, "command": "/usr/bin/python3 app.py", "workers": 2}})
    expected = {"requests": 41, "connections": 5, "loop_lag_ms": 2.5, "pool_queue": 3, "busy_ms": 0}
    wait_for(lambda: [worker["figures"] for worker in cluster.service("app")["workers"]] == [expected] * 2)

    pids = cluster.pids("app")
    environment = Path(f"/proc/{pids[0]}/environ").read_text()
    table = Path(re.search("KUME_PEERS=([^\0]+)", environment)[1])
    for content in (b"\xff" * 4096, b"\x7f" * 100, b"", None):
        if content is None:
            table.unlink()
            os.mkfifo(table)
        else:
            table.write_bytes(content)
        assert cluster.pids("app") == pids and "ready" in cluster.run("status").stdout and scrape(port)


def test_a_service_that_keeps_failing_is_unstable_between_failures(cluster):
    port = serve(cluster, {"web": {**IDLE, "backoff": {"min": "10ms", "reset": "5m"}}})
    unstable = 'kume_service_unstable{service="web"}'
    assert scrape(port)[unstable] == 0
    for _ in range(3):
        [pid] = cluster.pids("web")
        kill(pid)
        all_ready(cluster, "web", 1, without=[pid])
    assert scrape(port)[unstable] == 1
