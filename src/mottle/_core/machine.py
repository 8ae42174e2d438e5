"""The cores and memory that this process can count on, within any container's limits."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(count, _core_quota() or count)


def idle_seconds() -> float:
    """How long all the machine's cores together have lain idle."""
    import psutil  # Only long runs ask.

    with suppress(OSError, psutil.Error):
        return float(psutil.cpu_times().idle)
    return 0.0


def free_bytes() -> int:
    import psutil

    with suppress(OSError, psutil.Error):
        free = int(psutil.virtual_memory().available)
        if limit := _numbers("memory.max") or _numbers("memory/memory.limit_in_bytes"):
            return min(free, limit[0] - int(psutil.Process().memory_info().rss))
        return free
    return 0


@cache
def _core_quota() -> int | None:
    """A container sees all its host's cores, though it may have the time of only a few."""
    found = _numbers("cpu.max") or _numbers("cpu/cpu.cfs_quota_us") + _numbers("cpu/cpu.cfs_period_us")
    return -(-found[0] // found[1]) if len(found) == 2 and min(found) > 0 else None


def _numbers(setting: str) -> list[int]:
    """Those of a control group's file. There are none if it is absent or sets no limit."""
    with suppress(OSError, ValueError):
        return list(map(int, (_CGROUP / setting).read_text().split()))
    return []
