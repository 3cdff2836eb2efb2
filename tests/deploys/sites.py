"""The two deploy recipes of conf/examples, each with its app in a scratch directory."""

import collections
import contextlib
import os
import re
import shutil
import signal
import subprocess
import time

import psycopg2
import yaml

from compat.downloads import CondaForge
from compat.processes import descendants, kill_descendants
from compat.programs.downloaded import NEXT
from compat.programs.stores import POSTGRES
from support.basics import free_port, send_signal
from support.client import Load
from support.cluster import Cluster
from support.programs import EXAMPLES
from support.releases import Site

from .builds import APP, EDITIONS, next_build

DJANGO = CondaForge({"django": "6.0.3", "gunicorn": "25.3.0", "psycopg2": "2.9.11", "celery": "5.6.3",
                     "redis-py": "6.4.0"}, "bin")
IDLE_LIMIT = 30  # seconds
MIGRATION = """from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("shop", "{last}")]
    operations = [migrations.AddField("Order", "note_{name}", models.TextField(null=True))]
"""


class Recipe(Site):
    """A subclass has the recipe's `FILE`, its `WEB_PORT`, the `FAULTS` of its releases, `install`, `prepare`
    and `fill`.

    Releases are numbered from 1. The recipe is run as it is, but for its paths and ports, and for `settings`, which
    are given to each service that is deployed.
    """

    def __init__(self, proxied, **settings):
        super().__init__(Cluster())
        self.ports = {port: free_port() for port in (5432, 6379, 8000, 8001)} | {self.WEB_PORT: self.port}
        self.services = yaml.safe_load(self.moved(self.FILE))["services"]
        self.count = 0
        if proxied:
            self.services["web"]["pass"] = "proxy"
        for service in self.services.values():
            if service.get("dir") == "current" and service.get("type") != "oneshot" and "schedule" not in service:
                service.update(settings)
            if os.geteuid() != 0:
                service.pop("user", None)

    def moved(self, example):
        text = (EXAMPLES / example).read_text().replace("postgresql/15/", f"postgresql/{POSTGRES}/")
        text = re.sub("|".join(map(str, self.ports)), lambda found: str(self.ports[int(found[0])]), text)
        return re.sub(r" /(var|run)/", rf" {self.dir}/\1/", text)

    def __enter__(self):
        self.prepare()
        self.point(self.new_release().name)
        self.cluster.start(self.services)
        self.cluster.run("status")
        return self

    def __exit__(self, failure, *_):
        try:
            if failure:
                print(self.cluster.console()[-6000:], flush=True)
            self.cluster.run("shutdown", check=None)
        finally:
            kill_descendants()
            shutil.rmtree(self.dir)

    def new_release(self, mode="good"):
        self.count += 1
        path = self.dir / f"releases/{self.count}"
        self.fill(path, mode)
        (path / "mode").write_text(mode)
        return path

    @contextlib.contextmanager
    def load(self, path="/", clients=2, pause=0.05, **options):
        """So many clients that connect for each request, and as many with keep-alive. Gives both loads."""
        options.update(path=path, clients=clients, pause=pause, limit=7200)
        with Load(self.port, **options) as fresh, Load(self.port, keep_alive=True, **options) as kept:
            yield fresh, kept

    def cut_power(self):
        """Every process stands still before any is killed, so that none reacts."""
        for pid in descendants() + descendants():
            with contextlib.suppress(ProcessLookupError):
                send_signal(pid, signal.SIGSTOP)
        kill_descendants()


class Django(Recipe):
    FILE, WEB_PORT = "django-deploy.yaml", 8000
    FAULTS = ["500", "healthy-500", "crash", "bad-migration"]

    install = DJANGO.install

    def prepare(self):
        self.cluster.env["PATH"] = f"{DJANGO.path}:{self.cluster.env['PATH']}"
        self.source, self.migration = shutil.copytree(APP.with_name("django"), self.dir / "source"), "initial"
        user, data = self.services["postgres"].get("user", os.geteuid()), self.dir / "var/lib/postgresql/data"
        for folder in data, self.dir / "run/postgresql":
            folder.mkdir(parents=True)
            shutil.chown(folder, user)
        subprocess.run([f"/usr/lib/postgresql/{POSTGRES}/bin/initdb", "--no-sync", "--username=postgres", data],
                       user=user, cwd=self.dir, check=True, capture_output=True)

    def fill(self, path, mode):
        """Each release adds a column, which its code reads."""
        with open(self.source / "shop/models.py", "a") as models:
            models.write(f"    note_{path.name} = models.TextField(null=True)\n")
        text, self.migration = MIGRATION.format(last=self.migration, name=path.name), f"note_{path.name}"
        migration = f"shop/migrations/{self.migration}.py"
        (self.source / migration).write_text(text)
        shutil.copytree(self.source, path)
        if mode == "bad-migration":
            (path / migration).write_text(text + '    operations += [migrations.RunSQL("SELECT 1 / 0")]\n')

    def query(self, sql):
        with contextlib.closing(psycopg2.connect(host="127.0.0.1", port=self.ports[5432], user="postgres")) as database:
            cursor = database.cursor()
            cursor.execute(sql)
            return [value for value, in cursor.fetchall()]

    def shipments(self, orders):
        """How often each order's Celery job has run, once all have or the worker has done nothing for a while."""
        done, patience = collections.Counter(), time.monotonic() + IDLE_LIMIT
        while not done.keys() >= set(orders) and time.monotonic() < patience:
            time.sleep(0.5)
            before, done = done, collections.Counter(self.query(
                "SELECT shop_order.id FROM shop_order, generate_series(1, shipments)"))
            if done != before:
                patience = time.monotonic() + IDLE_LIMIT
        return {order: done[order] for order in orders}

    def run_report(self):
        """Starts the scheduled job by hand. Gives the release of each run so far."""
        self.cluster.run("start", "report")
        return self.query("SELECT release FROM shop_report ORDER BY id")


class Next(Recipe):
    FILE, WEB_PORT = "next-deploy.yaml", 8001
    FAULTS = ["500", "healthy-500", "crash"]

    @staticmethod
    def install():
        for edition in range(EDITIONS):
            next_build(edition)

    def prepare(self):
        self.cluster.env["NEXT_TELEMETRY_DISABLED"] = "1"
        (self.dir / "next-deploy.conf").write_text(self.moved("next-deploy.conf"))

    def fill(self, path, mode):
        shutil.copytree(next_build(self.count % EDITIONS), path, symlinks=True)
        (path / "node_modules").symlink_to(NEXT.dir / "node_modules")
        if mode == "crash":
            (path / ".next/BUILD_ID").unlink()
