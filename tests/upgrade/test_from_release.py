"""A running 0.1.1 becomes this build. `./dev upgrade` builds that release, and names it in KUME_RELEASE."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from support.basics import BUILD, SOURCE, free_port, wait_for
from support.client import Load, get_json, request
from support.machine import boot, install, make_package
from support.programs import (BODY, GET, accepted, begin_restart, copy_apps, end_restart, read_until,
                              without_traffic_note)
from support.services import kill
from support.status_port import IDLE, bearer, post, serve

RELEASE = Path(os.environ["KUME_RELEASE"])
COUNTER = "import itertools, time\nfor n in itertools.count(): print('line', n, flush=True); time.sleep(0.001)"


def install_release(cluster):
    for file in ("bin/supervisor", "bin/worker", "lib/kume/libkume_preload.so"):
        (cluster.dir / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(RELEASE / file, cluster.dir / file)
    cluster.program = cluster.dir / "bin/supervisor"


def all_pids(cluster):
    return {name: cluster.pids(name) for name in ("web", "forking", "odunc", "counter")}


def change_to_this_build(cluster, way):
    install(cluster.dir)
    (cluster.dir / "bin/worker").unlink()  # as dpkg does
    if way == "upgrade":
        cluster.run("upgrade")
    else:
        kill(cluster.process.pid)
        cluster.start()


@pytest.mark.parametrize("way", ["upgrade", "adopt"])
def test_workers_requests_store_and_logs_are_kept(cluster, way):
    install_release(cluster)
    copy_apps(cluster)
    web, forking, odunc = free_port(), free_port(), free_port()
    cluster.start({
        "web": {"command": "node app.js", "listen": f"http://127.0.0.1:{web}", "ready": {"http": "/"}},
        "forking": {"command": "node app.js", "listen": f"http://127.0.0.1:{forking}", "workers": 2,
                    "env": {"CLUSTER": "1"}},
        "odunc": {"command": ["${KUME_BIN}/worker"], "listen": odunc, "workers": 2, "pass": "activation"},
        "counter": {"command": ["python3", "-c", COUNTER]},
    }, logs={"console": False})
    before, totals = all_pids(cluster), []

    def record(body):
        totals.append(json.loads(body)["toplam"])
        return True

    loads = [Load(port, clients=2, keep_alive=reuse, check=BODY.__eq__)
             for port in (web, forking) for reuse in (False, True)] + [Load(odunc, "/odunc", check=record)]
    with loads[0], loads[1], loads[2], loads[3], loads[4], accepted(cluster, web) as halfway:
        halfway.sendall(GET[:9])
        wait_for(lambda: all(load.answered > 100 for load in loads))
        change_to_this_build(cluster, way)
        supervisor = cluster.status()["supervisor"]["pid"]
        assert os.path.samefile(f"/proc/{supervisor}/exe", cluster.program)
        assert all_pids(cluster) == before
        assert cluster.service("web")["answers"]["total"] == 0

        # The workers that the release started are drained by this build.
        restart = begin_restart(cluster)
        halfway.sendall(GET[9:])
        read_until(halfway, BODY)
        halfway.close()
        assert end_restart(restart) == "restarted web\n"
        said = cluster.run("restart", "forking", "odunc").output
        assert without_traffic_note(said) == "restarted forking, odunc\n"
    assert [load.lost for load in loads] == [[]] * 5
    get_json(web, "/pid")
    assert cluster.service("web")["answers"]["total"] > 0
    assert sorted(totals) == list(range(1, get_json(odunc, "/odunc")["toplam"]))
    numbers = list(map(int, re.findall(r"line (\d+)\n", cluster.log("counter"))))
    assert len(numbers) > 100 and numbers == list(range(len(numbers)))
    print(f"{sum(load.answered for load in loads)} requests and {len(numbers)} lines, none lost")


@pytest.mark.parametrize("way", ["upgrade", "adopt"])
def test_the_status_port_goes_on_serving_with_the_same_token(cluster, way):
    install_release(cluster)
    port = serve(cluster, {"web": IDLE})
    token, pids = bearer(cluster), cluster.pids("web")
    change_to_this_build(cluster, way)
    [web] = get_json(port, "/durum")["services"]
    assert [worker["pid"] for worker in web["workers"]] == pids
    assert post(port, "restart", token, all=True).status == 200
    wait_for(lambda: get_json(port, "/api/history?service=web")["points"])


def test_the_events_of_the_release_quote_nothing_without_the_token(cluster):
    install_release(cluster)
    port = serve(cluster, {"web": IDLE, "broken": {"command": [str(cluster.script("hunter2", "#!/no/such\n"))]}})
    cluster.run("restart", "web")
    wait_for(lambda: "hunter2" in cluster.log("@events"))
    cluster.run("stop", "broken")
    change_to_this_build(cluster, "upgrade")
    assert b"hunter2" in request(port, "/api/events", headers=bearer(cluster)).body
    shown = request(port, "/api/events").body
    assert b"rolling out generation 2" in shown and b"hunter2" not in shown


def test_the_package_moves_the_example_worker_while_it_runs(tmp_path):
    old = make_package(RELEASE.parent, RELEASE, tmp_path)
    (tmp_path / "new").mkdir()
    new = make_package(SOURCE, BUILD, tmp_path / "new")
    with boot() as machine:
        def await_replacement(pid):
            return wait_for(lambda: len(pids := machine.workers()) == 3 and pid not in pids and pids, 60)

        machine.dpkg("--install", old)
        machine.systemctl("start", "kume")
        first, second, third = machine.workers()

        # One ends while the old supervisor still looks for /usr/bin/worker.
        machine.dpkg("--unpack", new)
        machine.run("test", "-e", "/usr/bin/worker", check=1)
        machine.run("kill", "-KILL", first)
        wait_for(lambda: "cannot execute /usr/bin/worker" in machine.run("kume", "events").stdout)
        assert "upgraded to Kume" in machine.run("dpkg", "--no-triggers", "--configure", "kume").output
        await_replacement(first)

        machine.run("kill", "-KILL", second)
        pids = await_replacement(second)
        machine.run("kume", "reload")
        assert machine.workers() == pids and third in pids
        with Load(8431, "/odunc", clients=2) as load:
            machine.run("kume", "restart", "odunc")
        assert load.answered and not load.lost
        for pid in await_replacement(third):
            assert machine.run("readlink", f"/proc/{pid}/exe").stdout == "/usr/lib/kume/bin/worker\n"
