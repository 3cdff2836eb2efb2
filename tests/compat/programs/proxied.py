"""Programs from Debian that run behind the proxy."""

from ..program import Debian, Program
from ..protocols import Prometheus

PROGRAMS = [Program("prometheus", "Prometheus", Debian("prometheus"), Prometheus)]
