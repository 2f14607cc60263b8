"""Rows in time order: noticing that neighbours are alike, and the variance of a sum over them."""

import numpy as np
from scipy.fft import dct

from pyimp._runtime.kernels import kernel

_CLEAR = 2.0  # Standard errors.


@kernel
def memory(series: np.ndarray) -> float:
    """Return the correlation of a centred series with its recent past, or 0 unless that is clearly positive.

    The past is the last value, and a fading mean of about ten. Each product is taken as its own measure of
    noise, so that a few large values do not pass for a correlation.
    """
    last = faded = total = near = near_noise = far = far_noise = 0.0
    for value in series:
        total += value * value
        near += value * last
        near_noise += (value * last) ** 2
        far += value * faded
        far_noise += (value * faded) ** 2
        last, faded = value, 0.9 * faded + 0.1 * value
    if near > _CLEAR * np.sqrt(near_noise) or far > _CLEAR * np.sqrt(far_noise):
        return min(max(near, far) / total, 0.999)
    return 0.0


def long_run_variance(series: np.ndarray, correlation: float) -> tuple[float, int]:
    """Return the variance of the series' sum, and its degrees of freedom, from its slowest cosines.

    This is the equal-weighted cosine estimate. The longer the memory, the fewer cosines are slow enough.
    """
    n = len(series)
    count = int(min(n - 1, max(4, min(np.sqrt(n) / 2, n * (1 - correlation) / (1 + correlation) / 4))))
    return n * float(np.mean(dct(series, norm="ortho")[1 : count + 1] ** 2)), count
