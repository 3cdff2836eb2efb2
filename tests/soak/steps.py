"""What the soak does to the cluster. Each step is given the scene, a service's name and the dice."""

import shutil
import signal
import subprocess
import time

from support.basics import alive, send_signal, wait_for

from .scene import SERVICES


def kill(pid):
    send_signal(pid, signal.SIGKILL)
    wait_for(lambda: not alive(pid))


def pids(scene, name=None):
    return {worker["pid"] for worker in scene.workers(name)}


def kill_worker(scene, name, dice):
    victim = dice.choice(scene.workers(name))["pid"]
    kill(victim)
    scene.excuse_losses(name)
    wait_for(lambda: victim not in scene.cluster.pids(name))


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
    scene.install(name, SERVICES[name])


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
    scene.cluster.run("scale", name, dice.randint(1, 5))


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


def interrupted_restart(scene, name, dice):
    cluster = scene.cluster
    with subprocess.Popen(cluster.command("restart", name), env=cluster.env, stdout=subprocess.DEVNULL,
                          stderr=subprocess.DEVNULL):
        time.sleep(dice.random() * 0.6)
        dice.choice([kill_supervisor, kill_keeper])(scene, name, dice)


# These leave the supervisor and the keeper running, so that a leak in either adds up.
ROUTINE = [kill_worker, kill_worker, restart, broken_restart, reload, broken_reload, scale, scale]
UPHEAVALS = [upgrade, kill_supervisor, kill_keeper, interrupted_restart]
SPARING_WORKERS = [broken_reload, upgrade, kill_supervisor, kill_keeper]


def take(step, scene, name, dice):
    """Takes the step, and fails if it cost a worker that it had no business with."""
    spared = pids(scene) if step in SPARING_WORKERS else pids(scene) - pids(scene, name)
    step(scene, name, dice)
    scene.settle()
    assert spared <= pids(scene), f"workers {spared - pids(scene)} were replaced for no reason"
