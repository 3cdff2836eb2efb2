"""Programs that Debian lacks. They are installed into build/compat, once for each version."""

import shutil
import subprocess

from .program import TOOLS


class Download:
    """A subclass names its `tool`, and adds `arguments`, which install the packages into `dir`."""

    def __init__(self, versions, programs):
        """The first of `versions` is the program itself. `programs` is the folder to add to the PATH."""
        self.versions = versions
        self.dir = TOOLS / "+".join(f"{name}-{version}" for name, version in versions.items())
        self.path = self.dir / programs

    def version(self):
        return next(iter(self.versions.values()))

    def install(self):
        done, name = self.dir / "installed", next(iter(self.versions))
        if done.exists():
            return
        if not shutil.which(self.tool):
            raise RuntimeError(f"{name} comes from {self.origin}, which needs `{self.tool}` on the PATH")
        print(f"installing {name} {self.version()} from {self.origin}\n", end="", flush=True)
        shutil.rmtree(self.dir, ignore_errors=True)
        TOOLS.mkdir(parents=True, exist_ok=True)
        run = subprocess.run([self.tool, *self.arguments()], stdin=subprocess.DEVNULL, capture_output=True, text=True)
        if run.returncode != 0:
            raise RuntimeError(f"`{self.tool}` failed:\n{run.stdout}{run.stderr}")
        done.touch()


class Npm(Download):
    origin = tool = "npm"

    def __init__(self, versions):
        super().__init__(versions, "node_modules/.bin")

    def arguments(self):
        return ["install", "--prefix", self.dir, "--no-audit", "--no-fund",
                *(f"{name}@{version}" for name, version in self.versions.items())]


class CondaForge(Download):
    origin, tool = "conda-forge", "micromamba"

    def arguments(self):
        return ["create", "--yes", "--prefix", self.dir, "--override-channels", "--channel", "conda-forge",
                *(f"{name}=={version}" for name, version in self.versions.items())]
