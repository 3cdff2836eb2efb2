"""HTTP servers of several workers each."""

import json

from support.basics import WORKER, alive, free_port, wait_for

from .load import APPS, get
from .managers import pm2, pm2_daemon, prepare_kume, prepare_pm2
from .processes import children_by_parent


class Server:
    """A subclass has a `name`, and a `launch` that starts it and gives its manager's pid."""

    def __init__(self, trial, workers=3):
        self.trial, self.count, self.port = trial, workers, free_port()
        self.env = {"PORT": str(self.port)}
        self.pid = self.launch()
        wait_for(lambda: get(self.port, "/durum"), what=self.name)

    def copy_app(self, name):
        return self.trial.write(f"{self.port}/{name}", (APPS / name).read_text())

    def workers(self):
        return children_by_parent()[self.pid]

    def has_replaced(self, old):
        return not any(map(alive, old)) and len(set(self.workers()) - set(old)) == self.count


class UnderKume(Server):
    def launch(self):
        service = {"workers": self.count, "env": self.env, **self.service()}
        self._command = prepare_kume(self.trial, {"web": service}, str(self.port))
        self.trial.run([*self._command, "--detach"])
        return self._status()["supervisor"]["pid"]

    def _status(self):
        return json.loads(self.trial.run([*self._command, "status", "--json"], check=False))

    def slots(self):
        return next(service for service in self._status()["services"] if service["name"] == "web")["workers"]

    def workers(self):
        return [worker["pid"] for worker in self.slots() if worker["pid"]]

    def deploy(self):
        self.trial.run([*self._command, "restart", "web"], check=False)


class KumeWorker(UnderKume):
    name = "Kume's worker"

    def __init__(self, trial, options=(), **settings):
        self._options = [str(option) for option in options]
        super().__init__(trial, **settings)

    def service(self):
        return {"command": [str(WORKER), *self._options], "listen": self.port, "pass": "activation"}


class KumeNode(UnderKume):
    name = "Node under Kume"
    script = "app.js"

    def service(self):
        command = ["node", str(self.copy_app(self.script))]
        return {"command": command, "listen": f"http://127.0.0.1:{self.port}"}


class BareNode(Server):
    name = "Node alone"

    def launch(self):
        return self.trial.start(["node", self.copy_app("app.js")], self.env).pid

    def workers(self):
        return [self.pid]


class NodeCluster(Server):
    name = "Node cluster"

    def launch(self):
        return self.trial.start(["node", self.copy_app("app.js")], self.env | {"FORKS": str(self.count)}).pid


class Pm2Node(Server):
    name = "Node under PM2"
    script = "app.js"

    def launch(self):
        app = {"name": "web", "script": str(self.copy_app(self.script)), "exec_mode": "cluster",
               "instances": self.count, "env": self.env}
        self.trial.run(prepare_pm2(self.trial, app))
        return pm2_daemon(self.trial)

    def deploy(self):
        self.trial.run([pm2(), "reload", "web"], check=False)


def start_nginx(trial, config, workers, http):
    """Writes `config` with these lines in its `http` block."""
    temp_paths = " ".join(f"{use}_temp_path tmp;" for use in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    trial.write(config, f"""
daemon off;
pid nginx.pid;
worker_processes {workers};
events {{}}
http {{
  {temp_paths}
  access_log off;
  keepalive_requests 100000000;{http}
}}
""")
    return trial.start(["nginx", "-p", config.parent, "-c", config, "-e", "stderr"])


class Nginx(Server):
    name = "nginx"

    def launch(self):
        return start_nginx(self.trial, self.trial.dir / f"{self.port}/nginx.conf", self.count, f"""
  default_type "application/json; charset=utf-8";
  server {{
    listen 127.0.0.1:{self.port};
    return 200 '{{"pid":13070,"oduncSayaci":0,"isciler":[13070,13071,13072]}}';
  }}""").pid
