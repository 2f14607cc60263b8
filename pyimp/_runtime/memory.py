"""Keeping work within memory: cutting it into chunks, and refusing what cannot fit before it starts."""

import numpy as np
import psutil

_ALWAYS_FITS = 2**26


def chunks(count: int, size: int) -> list[slice]:
    """Cut range(count) into slices of at most `size`."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def _fits(size: float) -> bool:
    if size > psutil.virtual_memory().available + psutil.swap_memory().free:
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
