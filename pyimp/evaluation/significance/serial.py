"""Rows in time order: noticing that neighbours are alike, and the variance of a sum over them."""

import numpy as np
from scipy.fft import dct, idct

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


def is_time_series(y: np.ndarray) -> bool:
    """Say whether a response follows its own last values, beyond what sorting the rows would explain.

    Rows that are sorted by a feature give the response a slow drift, so the slowest waves are taken out.
    """
    steps = np.diff(y)
    if (
        len(y) < 30
        or np.all(steps >= 0)
        or np.all(steps <= 0)
        or np.count_nonzero(steps) < len(np.unique(y[:10_000])) < len(y[:10_000]) / 4
    ):
        return False
    waves = dct(y[: 2**16] / np.ptp(y), norm="ortho")
    waves[:6] = 0
    return bool(memory(idct(waves, norm="ortho")) > max(0.1, 3 / np.sqrt(len(waves))))


def long_run_variance(series: np.ndarray, correlation: float) -> tuple[float, int]:
    """Return the variance of the series' sum, and its degrees of freedom, from its slowest cosines.

    This is the equal-weighted cosine estimate. The longer the memory, the fewer cosines are slow enough.
    """
    n = len(series)
    count = int(min(n - 1, max(4, min(np.sqrt(n) / 2, n * (1 - correlation) / (1 + correlation) / 4))))
    return n * float(np.mean(dct(series, norm="ortho")[1 : count + 1] ** 2)), count
