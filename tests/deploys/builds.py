"""Real builds of the Next.js app, which are kept beside the downloaded packages until the app changes."""

import hashlib
import os
import shutil
import subprocess
from pathlib import Path

from compat.programs.downloaded import NEXT

APP = Path(__file__).with_name("apps") / "next"
EDITIONS = 3


def next_build(edition):
    """Gives the folder of a build. Its scripts' hashes differ from those of the other editions."""
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(APP.rglob("*.js*")))).hexdigest()
    folder = NEXT.dir / f"builds/{digest[:12]}-{edition}"
    if not (folder / "built").exists():
        NEXT.install()
        print(f"building edition {edition} of the Next.js app", flush=True)
        shutil.copytree(APP, folder, dirs_exist_ok=True)
        (folder / "mode").write_text("good")
        env = {**os.environ, "NEXT_TELEMETRY_DISABLED": "1", "NEXT_PUBLIC_EDITION": f"edition {edition}"}
        done = subprocess.run([NEXT.path / "next", "build"], cwd=folder, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        shutil.rmtree(folder / ".next/cache")
        (folder / "built").touch()
    return folder
