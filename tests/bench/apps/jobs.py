"""A queue's worker that always has a job. It notes when each begins, and on SIGTERM finishes the one that it has."""

import os
import signal
import sys
import time

stopping = []
signal.signal(signal.SIGTERM, lambda *_: stopping.append(True))
seconds = float(sys.argv[1])
while not stopping:
    with open("jobs", "a") as jobs:
        print(os.getpid(), time.monotonic(), file=jobs)
    time.sleep(seconds)
