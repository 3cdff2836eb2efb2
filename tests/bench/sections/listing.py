"""Listing every service on the machine."""

import time

from support.basics import SUPERVISOR

from ..managers import CHILD, pm2, prepare_kume, prepare_pm2
from ..processes import Trial
from ..sampling import Samples, interleaved, milliseconds

CLUSTERS = 20


def ls(settings, results):
    samples, row = Samples(), f"{CLUSTERS} apps, each a cluster of its own under Kume"
    names = [f"bench-app{number}" for number in range(CLUSTERS)]
    with Trial() as trial:
        trial.env["BENCH_REPORT"] = str(trial.write("report", ""))
        for name in names:
            trial.run([*prepare_kume(trial, {name: {"command": [str(CHILD)], "min_uptime": "20ms"}}, name), "--detach"])
        trial.run(prepare_pm2(trial, *({"name": name, "script": str(CHILD), "interpreter": "none"} for name in names)))
        commands = {"Kume": [SUPERVISOR, "ls"], "PM2": [pm2(), "ls"]}
        for manager, command in commands.items():
            if (count := trial.run(command).count("bench-app")) < CLUSTERS:
                raise RuntimeError(f"{manager} lists {count} of {CLUSTERS} apps")
        for manager in interleaved(commands, settings.rounds(9)):
            # Kume reuses a reading of CPU and memory for a moment, and a user's `ls` would not get that.
            time.sleep(0.8 if manager == "Kume" else 0)
            samples.add(row, manager, milliseconds(trial.run, commands[manager]))
    results.medians("Listing every service on the machine, ms", samples, on_page=())
    medians = samples.medians(row)
    results.ratio(f"`ls`, {CLUSTERS} clusters", medians["Kume"], "faster by", 15, {"PM2": medians["PM2"]})
