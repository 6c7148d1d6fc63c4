"""Times whole commands side by side. Only a ratio from one run means anything."""

import json
import os
import statistics
import subprocess
import time
from typing import NamedTuple

TABLE = "EVX_BENCHMARK_TABLE"  # Names the file in which a run of all benchmarks collects its targets.
_TABLE_FILE = os.environ.get(TABLE)  # Read now, since a benchmark may clear its environment.


class Timing(NamedTuple):
    seconds: float
    mebibytes: float  # The peak of its largest process.


def timed(argv, folder, env):
    with (folder / "printed.txt").open("w") as printed:
        started = time.perf_counter()
        process = subprocess.Popen(argv, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=printed, stderr=printed)
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, (folder / "printed.txt").read_text()[-2000:]
    return Timing(time.perf_counter() - started, usage.ru_maxrss / 1024)


def side_by_side(title, contenders, rounds=3):
    """Each contender is a function that returns a Timing. They take turns, and the medians are printed."""
    found = [{name: contender() for name, contender in contenders.items()} for _ in range(rounds)]
    medians = {
        name: Timing(*map(statistics.median, zip(*(each[name] for each in found), strict=True))) for name in contenders
    }
    print(title)
    for name, timing in medians.items():
        print(f"  {name:24}{timing.seconds:8.3f} s{timing.mebibytes:7.0f} MiB", flush=True)
    return medians


def target(work, goal, measured, holds):
    """One row of the table that `python -m tests.benchmarks` ends with."""
    print(f"  {'Met' if holds else 'MISSED'}: {work}: {goal}. Measured: {measured}", flush=True)
    if _TABLE_FILE:
        with open(_TABLE_FILE, "a") as table:
            print(json.dumps([work, goal, measured, "yes" if holds else "**no**"]), file=table)
