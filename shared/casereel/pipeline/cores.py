"""How many workers this machine can keep busy."""

import math
import os
from contextlib import suppress
from pathlib import Path

_WORKER_BYTES = 600 << 20


def usable_cores(cgroups: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> int:
    """The cores that this process may run on, within any container's quota of CPU and memory."""
    import psutil

    limits = [os.process_cpu_count() or 1, psutil.virtual_memory().total // _WORKER_BYTES]
    for folder in _own_cgroups(cgroups, membership):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):  # absent, or "max"
                quota, period = (int(word) for name in names for word in (folder / name).read_text().split())
                limits += [math.ceil(quota / period)] if quota > 0 else []
        for name in ("memory.max", "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):
                limits.append(int((folder / name).read_text()) // _WORKER_BYTES)
    return max(min(limits), 1)


def _own_cgroups(cgroups: Path, membership: Path) -> list[Path]:
    """A limit can be set on this process's group or on any above it, in version 1 or 2 of cgroups."""
    folders = []
    with suppress(OSError):
        for line in membership.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            own = Path(group.lstrip("/"))
            folders += [cgroups / controllers / level for level in (own, *own.parents)]
    return folders
