"""Random draws inside kernels. Each depends on a key and a step alone, so no state is passed around."""

import numpy as np

from pyimp._runtime.kernels import inlined


@inlined
def mix(key: int, step: int) -> int:
    """Return draw number `step` of the SplitMix64 stream `key`, less its lowest bit."""
    bits = np.uint64(key) + np.uint64(step + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(1))  # type: ignore[return-value]


@inlined
def uniform(key: int, step: int) -> float:
    """Return that draw as a number from 0 up to but not including 1."""
    return (mix(key, step) >> 10) * 2.0**-53
