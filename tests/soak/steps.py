"""What the soak does to the cluster. Each step is given the scene, a service's name and the dice."""

import shutil
import signal
import subprocess
import time

from support.basics import alive, send_signal, wait_for
from support.client import get_json
from support.monitor import the_monitor
from support.proxy import PROXY

from .clients import SlowReader, SlowUploader
from .releases import SITE
from .scene import OWN_PROGRAMS, SERVICES


def kill(pid):
    send_signal(pid, signal.SIGKILL)
    wait_for(lambda: not alive(pid))


def pids(scene, name=None):
    return {worker["pid"] for worker in scene.workers(name)}


def kill_one_of(scene, name, dice, clients):
    """Each of these clients may lose the one connection that it had. The monitor must hear of the crash."""
    victim = dice.choice(scene.workers(name))["pid"]
    with scene.traffic.losing(clients):
        kill(victim)
        wait_for(lambda: victim not in scene.cluster.pids(name))
        scene.come_to_rest()
    wait_for(lambda: victim in [event["pid"] for event in get_json(
        scene.ports["monitor"], "/api/history/events?kind=crash&limit=10")["events"]], what="the crash's event")


def kill_worker(scene, name, dice):
    """The proxy sends a GET again if its answer has not begun."""
    kill_one_of(scene, name, dice, [client for client in scene.clients(name)
                                    if name != "go" or isinstance(client, (SlowReader, SlowUploader))])


def kill_proxy(scene, name, dice):
    kill_one_of(scene, PROXY, dice, scene.clients("go"))


def kill_monitor(scene, name, dice):
    victim = scene.managers()["monitor"]
    with scene.traffic.losing(scene.clients("monitor")):
        kill(victim)
    the_monitor(scene.cluster, other_than=victim)


def restart(scene, name, dice):
    scene.cluster.run("restart", name)
    assert pids(scene, name).isdisjoint(scene.cluster.pids(name)), "an old worker is left"


def broken_restart(scene, name, dice):
    scene.install(name, "bin/broken")
    scene.cluster.run("restart", name, check=1)
    scene.settle()
    if dice.random() < 0.5:  # the replacement must come from the last good release
        kill_worker(scene, name, dice)
        scene.settle()
    scene.install(name, OWN_PROGRAMS[name])


def reload(scene, name, dice):
    scene.editions[name] += 1
    scene.write()
    scene.cluster.run("reload")
    assert pids(scene, name).isdisjoint(scene.cluster.pids(name)), "an old worker is left"


def broken_reload(scene, name, dice):
    scene.cluster.config.write_text(f"services: {{{name}: {{wokers: 1}}}}")
    scene.cluster.run("reload", check=2)
    scene.write()


def scale(scene, name, dice):
    scene.cluster.run("scale", name, dice.randint(1, 3 if name in SITE else 5))


def upgrade(scene, name, dice):
    program = scene.cluster.program
    shutil.copy(program, program.with_suffix(".new")).replace(program)
    scene.cluster.run("upgrade")


def kill_supervisor(scene, name, dice):
    scene.cluster.process.kill()
    scene.cluster.process.wait()
    time.sleep(dice.random())
    scene.cluster.start()


def kill_keeper(scene, name, dice):
    victim = scene.managers()["keeper"]
    kill(victim)
    wait_for(lambda: scene.cluster.status()["supervisor"]["keeper_pid"] not in (victim, None))


def background(scene, *arguments):
    return subprocess.Popen(scene.cluster.command(*arguments), env=scene.cluster.env, stdout=subprocess.DEVNULL,
                            stderr=subprocess.DEVNULL)


def interrupted_restart(scene, name, dice):
    with background(scene, "restart", name):
        time.sleep(dice.random() * 0.6)
        dice.choice([kill_supervisor, kill_keeper])(scene, name, dice)


def offer_release(scene, name, fault):
    path = scene.releases.make(**{name: fault})
    scene.traffic.admit(path.name, failing=fault == "500" and name)
    return path


def note_outcome(scene, path, passed):
    scene.traffic.dismiss(scene.releases.current if passed else path.name)
    if passed:
        scene.releases.passed.append(path.name)


def deploy(scene, name, dice):
    path = offer_release(scene, name, "")
    assert f"deployed releases/{path.name} " in scene.cluster.run("deploy", path, "--keep", 4, timeout=300).stdout
    note_outcome(scene, path, True)


def deploy_bad(scene, name, fault):
    """Only one service is at fault, so the others have to go back too."""
    path, alerts = offer_release(scene, name, fault), scene.webhook.kinds(name).count("rollout_failed")
    output = scene.cluster.run("deploy", path, check=1, timeout=300).output
    note_outcome(scene, path, False)
    assert f"leads to releases/{scene.releases.current} again" in output, output
    wait_for(lambda: scene.webhook.kinds(name).count("rollout_failed") > alerts, what="an alert")


def deploy_crashing(scene, name, dice):
    deploy_bad(scene, name, "crash")


def deploy_500(scene, name, dice):
    deploy_bad(scene, name, "500")


def rollback(scene, name, dice):
    releases = scene.releases
    if len(releases.passed) < 2 or not releases.path(releases.passed[-2]).exists():
        deploy(scene, name, dice)
    scene.traffic.admit(releases.passed[-2])
    output = scene.cluster.run("rollback", timeout=300).stdout
    scene.traffic.dismiss(releases.passed.pop())
    assert f"back to releases/{releases.current}\n" in output, output


def interrupted_deploy(scene, name, dice):
    """A kill changes no verdict: a good release passes, and a bad one is refused."""
    fault = dice.choice(["", "", "crash", "500"])
    path = offer_release(scene, name, fault)

    def outcome():
        return next((entry["outcome"] for entry in scene.releases.history() if entry["dir"] == str(path)), None)

    with background(scene, "deploy", path):
        wait_for(outcome, 60, "the deploy's start")
        time.sleep(0.5 + dice.random() * 4)
        dice.choice([kill_supervisor, kill_keeper, kill_monitor])(scene, name, dice)
    ended = wait_for(lambda: time.sleep(0.3) or (found := outcome()) != "started" and found, 300, "the deploy's end")
    assert ended in (["refused", "rolled_back"] if fault else ["passed"]), f"{fault or 'a good release'}: {ended}"
    scene.come_to_rest()  # the verdict comes before the workers have drained
    note_outcome(scene, path, not fault)


def on(names, *steps):
    return [(step, list(names)) for step in steps]


DEPLOYS = [deploy, deploy_crashing, deploy_500, rollback]
# These leave the supervisor, the keeper, the monitor and the proxy running, so that a leak in one adds up.
ROUTINE = (on(SERVICES, kill_worker, kill_worker, restart, reload, broken_reload, scale, scale)
           + on(OWN_PROGRAMS, broken_restart) + on(SITE, *DEPLOYS))
UPHEAVALS = (on(SERVICES, interrupted_restart) + on(SITE, interrupted_deploy, interrupted_deploy)
             + on([PROXY], restart, kill_proxy) + on([""], upgrade, kill_supervisor, kill_keeper, kill_monitor))


def take(step, scene, name, dice):
    """Takes the step, and fails if it cost a worker that it had no business with."""
    touched = SITE if step in (*DEPLOYS, interrupted_deploy) else [] if step is broken_reload else [name]
    spared = pids(scene).difference(*(pids(scene, each) for each in touched))
    step(scene, name, dice)
    scene.settle()
    assert spared <= pids(scene), f"workers {spared - pids(scene)} were replaced for no reason"
