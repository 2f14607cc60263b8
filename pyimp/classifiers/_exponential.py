"""The exponential, in arithmetic that vectorises as the library's does not."""

import math

import numpy as np

from pyimp._runtime.kernels import vector_subroutine

LOG_2 = math.log(2)


@vector_subroutine
def exp_fraction(x: float) -> tuple[float, float, float]:
    """Return `scale`, `above` and `below`, where ``exp(x) = scale * above / below`` and |x| < 700.

    That is a power of 2 times ``exp(r)`` with r small, where a Pade fraction is exact to rounding.
    """
    power = np.floor(0.5 + x / LOG_2)
    r = x - power * LOG_2
    square = r * r
    even = 1 + square * (1 / 9 + square / 1008)
    odd = r * (1 / 2 + square * (1 / 72 + square / 30240))
    scale = np.int64((np.int32(power) + 1023) << 52).view(np.float64)
    return scale, even + odd, even - odd
