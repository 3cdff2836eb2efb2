"""What processes were started with, as the program self_report tells it."""

import shutil
from types import SimpleNamespace

from .basics import PROGRAMS, wait_for


class Reports:
    def __init__(self, cluster):
        # A copy, since another user may not be able to reach the build directory.
        self.program = shutil.copy(PROGRAMS / "self_report", cluster.dir)
        self.dir = cluster.dir / "reports"
        self.dir.mkdir()
        self.dir.chmod(0o777)
        cluster.env["REPORTS"] = str(self.dir)

    def take(self, count):
        """Waits for this many new reports, and gives them in the order of their arguments."""
        wait_for(lambda: len(list(self.dir.glob("*.report"))) >= count, what=f"{count} reports")
        found = []
        for path in self.dir.glob("*.report"):
            uid, gid, umask, cwd, length, *rest = path.read_bytes().decode(errors="replace").split("\0")[:-1]
            env = dict(entry.split("=", 1) for entry in rest[int(length):])
            found.append(SimpleNamespace(uid=int(uid), gid=int(gid), umask=umask, cwd=cwd,
                                         argv=rest[:int(length)], env=env))
            path.unlink()
        assert len(found) == count
        return sorted(found, key=lambda report: report.argv)
