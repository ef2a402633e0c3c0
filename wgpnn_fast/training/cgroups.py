"""The limits that a container or a scheduler sets through Linux control groups, version 1 or 2."""

import math
from collections.abc import Iterator
from pathlib import Path

MOUNT = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")


def memory_quota() -> float:
    """Bytes; infinite without a limit."""
    limits = (_numbers(group, "memory.max", "memory.limit_in_bytes") for group in _groups("memory"))
    return min((numbers[0] for numbers in limits if numbers), default=math.inf)


def cpu_quota() -> float:
    """CPUs' worth of time; infinite without a limit."""
    limits = (_numbers(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us") for group in _groups("cpu"))
    return min((numbers[0] / numbers[1] for numbers in limits if len(numbers) == 2), default=math.inf)


def _groups(controller: str) -> Iterator[Path]:
    """This process's group and those above it: Slurm limits the job, and runs a task two levels below."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else []:
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(group.lstrip("/"))
            yield from (MOUNT / controllers / level for level in (own, *own.parents))


def _numbers(group: Path, *names: str) -> list[int]:
    """The numbers in those of these files that exist. No limit is written as `max` or -1."""
    texts = [(group / name).read_text() for name in names if (group / name).is_file()]
    return [int(word) for word in " ".join(texts).split() if word.isdecimal()]
