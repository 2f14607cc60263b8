"""Which training rows are not independent: given groups, copies of a row, and neighbours in time."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.fft import irfft, next_fast_len, rfft
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.special import chdtrc
from scipy.stats import rankdata

_LEVEL = 0.05
_LEAST_SERIES = 30  # Fewer units cannot show a serial correlation.
_LAGS = 24
_LEAST_BLOCKS = 12
_BLOCK_SPANS = 5  # A block is this many times as long as the correlation lasts.


@dataclass(frozen=True, eq=False)
class Dependence:
    """How the training rows hang together.

    Attributes
    ----------
    units : int64 ndarray of shape (n_rows,)
        Rows of one group, and copies of one row, form a unit. Units are numbered as they first occur.
    block_length : int
        The consecutive units that a bootstrap draws together; 0 unless they are in time order.
    """

    units: np.ndarray
    block_length: int

    @classmethod
    def find(
        cls, values: np.ndarray, Y: np.ndarray, groups: np.ndarray | None, time_order: bool | None
    ) -> "Dependence":
        """Examine predictors and responses, each given one variable to a row."""
        units = _copies(np.vstack([values, Y]))
        if groups is not None:
            links = coo_array((np.ones(len(units)), (units, len(units) + groups)), (2 * len(units),) * 2)
            units = pd.factorize(connected_components(links, directed=False)[1][units])[0]
        first = np.unique(units, return_index=True)[1] if units.max() + 1 < len(units) else slice(None)
        if time_order is None:
            time_order = _in_time_order(values[:, first], Y[:, first])
        return cls(units.astype(np.int64), _block_length(Y[:, first]) if time_order else 0)

    @property
    def clusters(self) -> np.ndarray:
        """A number for each row, shared by the rows that are drawn or left out together."""
        return self.units // max(self.block_length, 1)


def _copies(table: np.ndarray) -> np.ndarray:
    """Give one number to equal rows, unless their values are so common that they are equal by chance."""
    n_rows = table.shape[1]
    alike, expected = np.zeros(n_rows, dtype=np.int64), np.full(n_rows, float(n_rows))
    for variable in table[::-1]:
        codes = pd.factorize(variable, use_na_sentinel=False)[0]
        alike = pd.factorize(alike * n_rows + codes)[0]
        if alike[-1] == n_rows - 1:
            return alike
        expected *= np.bincount(codes)[codes] / n_rows
    return pd.factorize(np.where(expected < _LEVEL, alike, n_rows + np.arange(n_rows)))[0]


def is_sorted(x: np.ndarray) -> bool:
    """Tell whether a series only rises or only falls."""
    steps = np.diff(x[~np.isnan(x)])
    return bool((steps >= 0).all() or (steps <= 0).all())


def is_laid_out(x: np.ndarray) -> bool:
    """Tell whether a series is sorted or repeats itself exactly, as a date, a month or a design does."""
    data = x.tobytes()
    period = data.find(data[: len(x) // 2 * x.itemsize], x.itemsize)
    return is_sorted(x) or (period > 0 and data[period:] == data[:-period])


def centred_ranks(series: np.ndarray) -> np.ndarray:
    """Return each row's ranks less their mean, and 0 where it is missing."""
    ranks = rankdata(series, axis=1, nan_policy="omit")
    return np.nan_to_num(ranks - (np.isfinite(series).sum(axis=1, keepdims=True) + 1) / 2)


def trend_basis(n_rows: int) -> np.ndarray:
    """Return the polynomials of time up to the cubic, of shape (n_rows, 4)."""
    return np.polynomial.legendre.legvander(np.linspace(-1, 1, n_rows), 3)


def remainder(series: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Return what least squares on the columns of `basis` leaves of a series, or of each row of several."""
    return series - (basis @ np.linalg.lstsq(basis, series.T, rcond=1e-8)[0]).T


def _autocorrelations(series: np.ndarray, lags: int) -> np.ndarray:
    length = next_fast_len(series.shape[1] + lags, real=True)
    sums = irfft(np.abs(rfft(series, length)) ** 2, length)
    return sums[:, 1 : lags + 1] / np.maximum(sums[:, :1], np.finfo(float).tiny)


def _is_serial(series: np.ndarray) -> bool:
    """Test centred series by Ljung and Box's statistic, of the first lag alone and of enough for a season."""
    count, n = series.shape
    lags = np.arange(1, min(_LAGS, n // 4) + 1)
    statistics = np.cumsum(n * (n + 2) * _autocorrelations(series, len(lags)) ** 2 / (n - lags), axis=1)
    return bool(chdtrc(lags, statistics)[:, [0, -1]].min() < _LEVEL / (2 * count))


def _in_time_order(values: np.ndarray, Y: np.ndarray) -> bool:
    """Tell whether both a response and a predictor are serially correlated, and not just by sorting.

    With either one free of it, neighbours neither leak into each other nor look related by chance.
    """
    Y = Y[np.ptp(Y, axis=1) > 0]
    if Y.shape[1] < _LEAST_SERIES or not len(Y) or not _is_serial(centred_ranks(Y)):
        return False
    # For class indicators, the last of these series numbers the classes as they occur.
    if any(map(is_laid_out, [*Y, np.arange(1, len(Y) + 1) @ Y])):
        return False
    measured = centred_ranks(values[[not is_laid_out(x) for x in values]])
    if any(is_sorted(x) and np.nanmax(x, initial=-np.inf) > np.nanmin(x, initial=np.inf) for x in values):
        # Sorting by one predictor gives a trend to all that are related to it.
        measured = remainder(measured, trend_basis(Y.shape[1]))
    return bool(len(measured)) and _is_serial(measured)


def _block_length(Y: np.ndarray) -> int:
    """Return a length that is long beside the lag at which the responses' autocorrelation fades."""
    longest = max(Y.shape[1] // _LEAST_BLOCKS, 1)
    faded = _autocorrelations(centred_ranks(Y), longest).max(axis=0) < 2 / np.sqrt(Y.shape[1])
    return min(_BLOCK_SPANS * (int(faded.argmax()) + 1), longest) if faded.any() else longest
