"""Each manager as its own manual sets it up for production: under systemd, on a throwaway machine of its own."""

import json
import shlex
import shutil
from pathlib import Path

from support.basics import BUILD, wait_for
from support.proxy import go_program

from .load import APPS
from .managers import pm2

WORKERS, PORT = 3, 8000
ADDRESS = f"127.0.0.1:{PORT}"
NODE, PYTHON, GO = "Node", "Python", "Go"
RELEASES = OLD, NEW, CRASHING, FAILING = "old", "new", "crashing", "failing"


def stage(directory):
    """Copies what the machines need, since they see neither the checkout nor the build. Each changes its own copy."""
    for name in "bin", "lib/kume":
        shutil.copytree(BUILD / name, directory / name, symlinks=True)
    shutil.copytree(pm2().parents[1], directory / "node_modules", symlinks=True)
    for release in RELEASES:
        (directory / release).mkdir()
        (directory / release / "RELEASE").write_text(release)
        for app in APPS / "graceful.js", APPS / "graceful.py", go_program("graceful"):
            shutil.copy(app, directory / release)
    shutil.copy(go_program("steady"), directory)
    (directory / "current").symlink_to(OLD)


class Setup:
    """A subclass has a `name`, a `unit`, an `install` that writes that unit, and the shell command `restart`."""

    languages = NODE, PYTHON, GO
    killable = True

    def __init__(self, machine, directory, language):
        self.machine, self.dir, self.language = machine, directory, language
        self.current, self.count = directory / "current", WORKERS
        self._root = Path(f"/proc/{machine.init}/root")

    def start(self):
        self.machine.run("mkdir", "/run/workers")
        self.install()
        self.machine.systemctl("daemon-reload")
        self.machine.systemctl("start", self.unit)
        wait_for(lambda: len(self.workers()) == self.count, 60, f"{self.language} under {self.name}")

    def command(self, gunicorn_options):
        return {NODE: f"{shutil.which('node')} graceful.js", GO: f"{self.current}/go_graceful",
                PYTHON: f"{shutil.which('gunicorn')} {gunicorn_options} graceful:app"}[self.language]

    def workers(self):
        """When each live worker began to serve, by its pid on the machine."""
        return {file.name: file.stat().st_mtime for file in (self._root / "run/workers").iterdir()
                if (self._root / "proc" / file.name).exists()}

    def deploy_command(self, release):
        return ["sh", "-c", f"ln -sfn {release} {self.current} && {self.restart}"]


class Kume(Setup):
    name = "Kume"

    def install(self):
        self._kume = [self.dir / "bin/kume", "-c", self.dir / "kume.yaml"]
        service = {"command": self.command("--bind 127.0.0.1:${PORT}"), "dir": "current", "workers": WORKERS,
                   "listen": f"http://{ADDRESS}"}
        self.machine.write(self._kume[-1], json.dumps({"services": {"web": service}}))
        self.machine.run(*self._kume, "startup")
        self.unit = next((self._root / "etc/systemd/system").glob("kume-*.service")).name

    def deploy_command(self, release):
        return [*self._kume, "deploy", self.dir / release]


class Pm2(Setup):
    """Only Node has cluster mode. Any other program is one process, which `reload` stops and then starts."""

    name, unit = "PM2", "pm2-root"

    def install(self):
        program = self.dir / "node_modules/.bin/pm2"
        self.restart = f"{program} reload web"
        app = {"name": "web", "cwd": str(self.current), "env": {"PORT": PORT}}
        if self.language == NODE:
            app.update(script="graceful.js", exec_mode="cluster", instances=WORKERS, wait_ready=True)
        else:
            script, *arguments = shlex.split(self.command(f"--bind {ADDRESS} --workers {WORKERS}"))
            app.update(script=script, args=arguments, interpreter="none")
            # PM2's own signal, SIGINT, would make gunicorn drop its requests.
            self.machine.write(f"/etc/systemd/system/{self.unit}.service.d/signal.conf",
                               "[Service]\nEnvironment=PM2_KILL_SIGNAL=SIGTERM\n")
            self.count = WORKERS if self.language == PYTHON else 1
        self.machine.write("/root/.pm2/touch", "0")  # as in managers.prepare_pm2
        self.machine.write(self.dir / "pm2.json", json.dumps({"apps": [app]}))
        self.machine.run(program, "startup", "systemd", "-u", "root", "--hp", "/root")
        self.machine.systemctl("start", self.unit)
        self.machine.run(program, "start", self.dir / "pm2.json")
        self.machine.run(program, "save")


class Supervisord(Setup):
    """An `fcgi-program` shares a socket in any protocol, and keeps it open while one of its processes runs.

    The processes are restarted one by one, up to the first failure. A gunicorn whose app crashes needs --preload,
    and a second more than the default `startsecs`, or it would often count as started.
    """

    name, unit = "supervisord", "supervisor"
    restart = " && ".join(f"supervisorctl restart web:{number}" for number in range(WORKERS))

    def install(self):
        self.machine.copy("/usr/lib/systemd/system/supervisor.service", "/etc/systemd/system/supervisor.service")
        self.machine.run("mkdir", "/var/log/supervisor")
        self.machine.write("/etc/supervisor/conf.d/web.conf", f"""
[fcgi-program:web]
command={self.command("--bind fd://0 --preload")}
directory={self.current}
socket=tcp://{ADDRESS}
numprocs={WORKERS}
process_name=%(process_num)d
autorestart=true
startsecs={2 if self.language == PYTHON else 1}
""")


class Systemd(Setup):
    """A socket and one service, whose connections wait in the socket's queue while it restarts."""

    name, unit = "systemd", "web"
    restart = "systemctl restart web"
    killable = False

    def install(self):
        self.count = WORKERS if self.language == PYTHON else 1
        for_gunicorn = "Type=notify\nKillMode=mixed\nExecReload=kill -s HUP $MAINPID"
        self.machine.write("/etc/systemd/system/web.socket", f"[Socket]\nListenStream={ADDRESS}\n")
        self.machine.write("/etc/systemd/system/web.service", f"""
[Unit]
Requires=web.socket
After=web.socket
[Service]
WorkingDirectory={self.current}
ExecStart={self.command(f"--workers {WORKERS} --chdir {self.current}")}
Restart=on-failure
{for_gunicorn if self.language == PYTHON else ""}
""")


class Gunicorn(Systemd):
    """The same units, which are those of gunicorn's manual, but its master replaces the workers, on SIGHUP."""

    name, languages = "gunicorn", (PYTHON,)
    restart = "systemctl reload web"
    killable = True


SETUPS = [(kind, language) for language in (NODE, PYTHON, GO) for kind in (Kume, Pm2, Supervisord, Gunicorn, Systemd)
          if language in kind.languages]
