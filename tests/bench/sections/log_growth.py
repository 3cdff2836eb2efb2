"""The commands and endpoints that touch logs, on a small log and on a huge one."""

import datetime
import shutil

from ..managers import CHILD
from ..processes import Trial
from ..sampling import Samples, milliseconds
from .growth import RunningKume, check_growth, report_times, time_jobs

FILES = 10
LINE = "{:%Y-%m-%dT%H:%M:%S}.000000Z s0.0[3070] out: " + "x" * 55 + "\n"  # 100 bytes
COMMANDS = ["status", "restart s0", "upgrade", "events -n 20", "logs -n 20", "logs -n 20 --json",
            "logs -n 20 --worker 0", "logs -n 20 --grep x"]
SEARCH = "`logs --grep 'a\\|b'`, no match"


def write_log(directory, size):
    """Rotated files in which each second has up to 1 MB. Gives a time after which there are 20 lines."""
    directory.mkdir(mode=0o700, parents=True)
    lines_a_file = size // FILES // 100
    lines_a_second, second = min(lines_a_file, 10_000), datetime.timedelta(seconds=1)
    when = datetime.datetime.now(datetime.timezone.utc) - datetime.timedelta(days=1)
    for age in reversed(range(FILES)):
        with open(directory / (f"s0.log.{age}" if age else "s0.log"), "wb") as file:
            for _ in range(lines_a_file // lines_a_second):
                file.write(LINE.format(when).encode() * lines_a_second)
                when += second
            if age == 0:
                file.write(LINE.format(when).encode() * 20)
    return f"{when:%Y-%m-%dT%H:%M:%S}Z"


def time_log(size, samples, column):
    with Trial() as trial:
        if shutil.disk_usage(trial.dir).free < 2 * size:
            raise RuntimeError(f"this section needs {2 * size / 1e9:.0f} GB free in {trial.dir.parent}")
        kume = RunningKume(trial, {"s0": {"command": [str(CHILD)], "min_uptime": 0}}, logs={"max_size": "1GB"})
        since = write_log(kume.state / "logs", size)
        samples.add("`--detach`", column, milliseconds(kume.run, "--detach"))
        time_jobs(samples, column, {
            **kume.jobs(COMMANDS, ["/api/logs?lines=20"]),
            "`logs --since`, 20 lines": lambda: kume.run(f"logs --since {since}"),
            "`logs -f`, to its first line": lambda: kume.first_output([*kume.command, "logs", "-f"], b"xxx"),
            SEARCH: lambda: kume.run("logs --grep timeout|refused")})


def log_growth(settings, results):
    size, large = (10**8, "100 MB") if settings.quick else (5 * 10**9, "5 GB")
    samples = Samples()
    time_log(10**4, samples, "10 kB")
    time_log(size, samples, large)
    report_times(results, samples, large)
    check_growth(results, f"Jobs that outgrow a log of {large}", samples, "10 kB", large,
                 lambda row: size / 10**4 if row == SEARCH else 2)
