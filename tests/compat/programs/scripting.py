"""Application servers for Python, Ruby and Perl."""

from functools import partial

from ..program import Debian, Program
from ..protocols import Http

PROGRAMS = [
    Program("django", "Django, on gunicorn", Debian("python3-django"), partial(Http, keep_alive=2)),
    Program("uvicorn", "uvicorn", Debian("uvicorn")),
    Program("uwsgi", "uWSGI", Debian("uwsgi-core"), app="django"),
    Program("puma", "Puma", Debian("puma")),
    Program("puma-cluster", "Puma, in cluster mode", Debian("puma"), app="puma"),
    Program("starman", "Starman", Debian("starman"), partial(Http, keep_alive=1)),
]
