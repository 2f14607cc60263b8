"""Keeping work within memory: cutting it into chunks, and refusing what cannot fit before it starts."""

import contextlib
import math
from pathlib import Path

import numpy as np
import psutil

_ALWAYS_FITS = 2**26
_MEMBERSHIP, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# For versions 2 and 1 of Linux's control groups: the file of the limit, and what counts against it for good.
_LIMITS = {
    "": ("memory.max", "anon", "shmem"),
    "memory": ("memory.limit_in_bytes", "total_rss", "total_shmem"),
}


def chunks(count: int, size: int) -> list[slice]:
    """Cut range(count) into slices of at most `size`."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def _left_in_container() -> float:
    """Return the least room under the limits of this process's control group and of those above it."""
    left = math.inf
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controller, path = line.split(":", 2)
        for group in (Path(path[1:]), *Path(path[1:]).parents) if controller in _LIMITS else ():
            folder, (limit, *used) = _GROUPS / controller / group, _LIMITS[controller]
            # A group may be hidden, or have the limit "max".
            with contextlib.suppress(OSError, ValueError):
                sizes = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                left = min(
                    left, int((folder / limit).read_text()) - sum(int(sizes.get(key, 0)) for key in used)
                )
    return left


def _fits(size: float) -> bool:
    if size > min(psutil.virtual_memory().available + psutil.swap_memory().free, _left_in_container()):
        return False
    try:
        np.empty(int(size), dtype=np.uint8)  # Touches no page, but meets any cap on the process.
    except MemoryError:
        return False
    return True


def check_memory(size: float, what: str, advice: str) -> None:
    """Raise MemoryError with the estimate unless `size` more bytes can be had."""
    if size > _ALWAYS_FITS and not _fits(size):
        raise MemoryError(
            f"{what} needs about {size / 1e9:,.2f} GB more memory than is in use, which is not free. {advice}"
        )
