"""From a saved file to the new code answering, and what watching a large tree costs."""

import time
from pathlib import Path

from support.basics import free_port, wait_for

from ..load import get
from ..managers import npm_package, prepare_kume, prepare_pm2
from ..processes import Trial, cpu_seconds, tree
from ..sampling import Samples, interleaved, milliseconds

NODEMON_VERSION = "3.1.10"
APP = "require('http').createServer((_, response) => response.end('%d')).listen(%d, '127.0.0.1');\n"
ROW = "A Node app"
FLOOR = "Node's start alone"


class Watcher:
    def __init__(self, trial, name):
        self.trial, self.name, self.port, self.version = trial, name, free_port(), 0
        self.script = self.write()
        dir = str(self.script.parent)
        if name == "Kume":
            service = {"command": ["node", "app.js"], "dir": dir, "listen": f"http://127.0.0.1:{self.port}",
                       "watch": True}
            trial.start(prepare_kume(trial, {"app": service}))
        elif name == "PM2":
            trial.run(prepare_pm2(trial, {"script": "app.js", "cwd": dir, "watch": True}))
        elif name == FLOOR:
            self.process = trial.start(["node", self.script])
        else:
            nodemon = npm_package("nodemon", NODEMON_VERSION) / ".bin/nodemon"
            trial.start([nodemon, "--no-update-notifier", "--no-stdin", "--cwd", dir, "app.js"])
        self.await_version()

    def write(self):
        return self.trial.write(f"{self.name}-app/app.js", APP % (self.version, self.port))

    def await_version(self):
        for _ in range(30_000):
            try:
                if int(get(self.port, "/")) == self.version:
                    return
            except OSError:
                pass
            time.sleep(0.002)
        raise RuntimeError(f"{self.name} did not restart")

    def save(self):
        self.version += 1
        self.write()
        if self.name == FLOOR:
            self.process = self.trial.start(["node", self.script])
        self.await_version()


def save_to_answer(settings, results):
    samples = Samples()
    with Trial() as trial:
        watchers = [Watcher(trial, name) for name in ("Kume", "PM2", "nodemon", FLOOR)]
        for watcher in interleaved(watchers, settings.rounds(7)):
            if watcher.name == FLOOR:
                watcher.process.kill()
            time.sleep(1)  # for the last restart to end
            samples.add(ROW, watcher.name, milliseconds(watcher.save))
    results.medians("From a saved file to the new code answering, ms", samples)
    others = samples.medians(ROW)
    del others[FLOOR]
    results.ratio("A saved file to new code", others.pop("Kume"), "at most", 0.5, others)


def idle_tree(settings, results):
    directories, window = (200, 2) if settings.quick else (5000, 10)
    with Trial() as trial:
        for number in range(directories * 20):
            trial.write(f"tree/{number % 50}/{number % directories}/{number}.js", "")
        service = {"command": ["sleep", "600"], "dir": str(trial.dir / "tree"), "watch": True}
        pid = trial.start(prepare_kume(trial, {"app": service})).pid

        def watching():
            infos = Path(f"/proc/{pid}/fdinfo").iterdir()
            return sum(info.read_text().count("inotify wd:") for info in infos) > directories + 50

        wait_for(watching, 120, "the walk")
        time.sleep(3)
        pids = tree(pid)
        before = cpu_seconds(pids)
        time.sleep(window)
        used = (cpu_seconds(pids) - before) * 1000 * 60 / window
    results.limit(f"CPU, watching {directories * 20:,} files", used, "ms a minute", "under", 1)


def watch(settings, results):
    save_to_answer(settings, results)
    idle_tree(settings, results)
