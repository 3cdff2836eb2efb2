"""The release's name, and the file `mode` that says what is wrong with it."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
NAME, MODE = ROOT.name, (ROOT / "mode").read_text()


def fail_if(*faults):
    if MODE in faults:
        raise RuntimeError(f"this release is broken: {MODE}")
