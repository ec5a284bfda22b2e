"""Timing and reporting that all benchmarks share. Each module's `measure()` yields rows."""

import os
import subprocess
import sys
import timeit
from pathlib import Path
from typing import NamedTuple

MILLION_STUDY = Path(__file__).with_name("narx-million.toml")
# A process's peak memory starts at its parent's, so a small process stands between.
STOPWATCH = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Row(NamedTuple):
    work: str
    ours: str
    against: str
    ratio: float
    target: str
    met: bool


class Process(NamedTuple):
    seconds: float
    peak_bytes: int
    output: str


class Skip(Exception):
    """A peer or a data set is missing. The message says how to get it."""


def faster(work, ours, peer, theirs, target):
    """A row for two times in seconds, of which ours should be `target` times shorter."""
    ratio = theirs / ours
    against = f"{peer}: {duration(theirs)}"
    return Row(
        work,
        duration(ours),
        against,
        ratio,
        f"≥ {target:g}" if target else "",
        ratio >= (target or 0),
    )


def within(work, ours, reference, theirs, limit, shown=None):
    """A row for a time, or another quantity, that may be at most `limit` times a reference."""
    shown = shown or duration
    ratio = ours / theirs
    against = f"{reference}: {shown(theirs)}"
    if limit is None:
        return Row(work, shown(ours), against, ratio, "", True)
    return Row(work, shown(ours), against, ratio, f"≤ {limit:.3g}", ratio <= limit)


def side_by_side(*functions, rounds=5, seconds=0.1):
    """Each function's best time for one call, on one thread, warmed up and taking turns."""
    from threadpoolctl import threadpool_limits

    for function in functions:
        function()  # loads its libraries, which the limit must see
    with threadpool_limits(1):
        calls = [max(int(seconds / timeit.timeit(f, number=1)), 1) for f in functions]
        times = [
            [timeit.timeit(f, number=n) / n for f, n in zip(functions, calls, strict=True)]
            for _ in range(rounds)
        ]
    return [min(column) for column in zip(*times, strict=True)]


def python_process(*arguments, **environment):
    """Run `python arguments...` from start to exit."""
    command = [sys.executable, "-c", STOPWATCH, sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    if done.returncode:
        raise RuntimeError(f"{arguments} failed:\n{done.stderr}")
    seconds, peak = map(float, done.stdout.split())
    return Process(seconds, int(peak) * (1 if sys.platform == "darwin" else 1024), done.stderr)


def same_answer(agree, work):
    if not agree:
        raise AssertionError(f"The two sides disagree on: {work}")


def reference_file(name):
    if "TERMSIFT_REFERENCE_DATA" not in os.environ:
        raise Skip(f"set TERMSIFT_REFERENCE_DATA to a folder that holds {name}")
    return Path(os.environ["TERMSIFT_REFERENCE_DATA"], name)


def duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:.{3 if seconds < 999 * size else 6}g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


def megabytes(count):
    return f"{count / 1e6:,.0f} MB"
