"""How much memory this process may use. A batch job or a container has a limit of its own."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

MEMBERSHIP = Path("/proc/self/cgroup")
CGROUPS = Path("/sys/fs/cgroup")


def total_memory() -> int:
    """Return the machine's bytes, or the limit on this process if that is lower."""
    return min([psutil.virtual_memory().total, *_cgroup_limits()])


def available_memory() -> int:
    """Return the bytes that this process can take beyond those that it has."""
    unused = total_memory() - psutil.Process().memory_info().rss
    return max(min(psutil.virtual_memory().available, unused), 0)


def _cgroup_limits() -> Iterator[int]:
    """Slurm limits the job's group and not the task's, so every group above this one counts."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controllers, group = line.split(":", 2)
        name = "memory.limit_in_bytes" if controllers else "memory.max"  # version 1 or 2
        innermost = Path(group.lstrip("/"))
        for folder in (innermost, *innermost.parents):
            with suppress(OSError, ValueError):  # there is no limit here
                yield int((CGROUPS / controllers / folder / name).read_text())
