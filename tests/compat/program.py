"""What the suite needs to know of a program, and how to find those under programs/."""

import importlib
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable

from support.basics import BUILD

from .protocols import Http

HERE = Path(__file__).parent
TOOLS = BUILD / "compat"


@dataclass
class Program:
    name: str  # of conf/examples/NAME.yaml and apps/NAME/, unless `app` names another folder
    title: str
    source: "Debian"  # or one of downloads.py
    protocol: Callable = Http  # given the Scratch, makes the object that speaks to the program
    port: int = 8000  # the recipe's, which is moved to a free one
    app: str = None
    stock: str = None  # the package's configuration folder, which is copied with its paths and port moved
    folders: tuple = ()  # those that the package or its unit makes for the program
    root_only: str = None  # matches the lines of `stock` that an ordinary user must leave out
    moves: dict = field(default_factory=dict)  # further text to replace in the recipe and in `stock`
    env: dict = field(default_factory=dict)  # the shell's, both alone and for the supervisor
    prepare: Callable = None  # given the Scratch, builds the app or its data


class Debian:
    """A package of packages/test."""

    origin, path = "Debian", "/usr/sbin:/usr/bin"

    def __init__(self, package):
        self.package = package

    def install(self):
        """./dev has done so."""

    def version(self):
        full = subprocess.check_output(["dpkg-query", "-W", "-f", "${source:Upstream-Version}", self.package],
                                       text=True)
        return full.partition("+")[0]


def groups():
    """The programs of each module under programs/."""
    names = sorted(path.stem for path in HERE.glob("programs/[a-z]*.py"))
    return {name: importlib.import_module(f".programs.{name}", __package__).PROGRAMS for name in names}
