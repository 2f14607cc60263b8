"""Ways to part some predictors from the responses, and keep all else that the rows have in common."""

import numpy as np
import pandas as pd
from scipy.fft import rfft
from scipy.ndimage import median_filter
from scipy.special import ndtri
from scipy.stats import yeojohnson, zscore

from pyimp._runtime.random import RandomSource
from pyimp.stepwise._dependence import Dependence, centred_ranks, is_laid_out, remainder, trend_basis

_LEAST_GROUPS = 5  # Fewer have too few orders for a p-value of 0.01.
_SEASONS, _HARMONICS = 3, 4
_FINER = 16  # Frequencies are located this many times more finely than the series resolves them.


class UnitShuffle:
    """Gives each unit the predictors of another, row for row.

    A unit that is longer than its donor is filled up with rows that other donors have to spare, moved to the
    level of its own donor. Repeated rows would make the refits' trees smaller than the model's.
    """

    def __init__(self, values: np.ndarray, units: np.ndarray) -> None:
        self.values, self.units, self.sizes = values, units, np.bincount(units)
        if len(self.sizes) < min(_LEAST_GROUPS, len(units)):
            raise ValueError(
                f"P-values exchange whole groups, and need at least {_LEAST_GROUPS}; this model has "
                f"{len(self.sizes)}. Fit a model to each group, or give smaller groups."
            )
        self.rows, self.starts = units.argsort(kind="stable"), self.sizes.cumsum() - self.sizes
        self.places = self.rows.argsort() - self.starts[units]
        self.levels = pd.DataFrame(values.T).groupby(units).median().to_numpy().T
        self.movable = np.ones(len(values), dtype=bool)
        self.notes = []
        if len(self.sizes) < len(units):
            self.notes = [
                f"Rows of one group, and copies of a row, were shuffled as {len(self.sizes)} units."
            ]

    def __call__(self, columns: np.ndarray, fraction: float, source: RandomSource) -> np.ndarray:
        donors = source.sample(len(self.sizes), len(self.sizes))[self.units]
        paired, moved, levels = self.places < self.sizes[donors], self.values[columns], self.levels[columns]
        given = self.rows[(self.starts[donors] + self.places)[paired]]
        spare, short = self.rows[~np.isin(self.rows, given)], self.rows[~paired[self.rows]]
        fill = moved[:, spare] - levels[:, self.units[spare]] + levels[:, donors[short]]
        moved[:, paired], moved[:, short] = moved[:, given], fill
        return moved


class TimeShift:
    """Moves predictors along the series, round its end, while their trends and seasons stay in place.

    Each series is read as ``calendar + spread * anomaly``, once freed of skew, with the first two fitted to a
    trend and to the seasons. Only the anomalies move. The predictor's own values are then dealt out in the
    order of the new series, so that its ties, range and gaps are as before.
    """

    def __init__(self, values: np.ndarray, Y: np.ndarray, units: np.ndarray) -> None:
        self.values, self.starts = values, np.flatnonzero(np.diff(units, prepend=-1))
        self.movable = np.array([not is_laid_out(x) for x in values])
        self.basis, periods = _calendar(_normal_scores(np.vstack([Y, values[self.movable]])))
        self.parts = {j: self._split(values[j]) for j in np.flatnonzero(self.movable)}
        seasons = f" and the season of {' and '.join(f'{each:.3g}' for each in periods)} rows" * bool(periods)
        self.notes = [
            "The rows are in time order, so predictors were shifted in time and not shuffled. That keeps all "
            f"autocorrelation, and leaves the trend{seasons} in place."
        ]
        if not self.movable.all():
            self.notes.append(
                "A predictor that only follows the calendar cannot be shifted, and has no p-value."
            )

    def _split(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        basis, x = self.basis[~np.isnan(x)], x[~np.isnan(x)]
        # Ranks would tame the skew too, but they roughen a smooth series.
        scores = yeojohnson(zscore(x / np.abs(x).max()))[0]
        rest = remainder(scores, basis)
        # A persistent series would jump where its ends meet, so the gap between them counts as trend.
        persistence = rest[1:] @ rest[:-1] / (rest @ rest + 1e-12)
        rest -= persistence**2 * (rest[-1] - rest[0]) * np.linspace(-0.5, 0.5, len(rest))
        # The sizes of a persistent series' steps are nearly independent, unlike those of its values.
        size = np.abs(np.gradient(rest))
        noise = remainder(size, basis)
        pattern = size - noise - size.mean()
        # Shrunk as by James and Stein, a pattern that chance could give is no pattern.
        trust = max(1 - 3 * basis.shape[1] * noise.var() / (pattern @ pattern + 1e-12), 0)
        spread = np.maximum(size.mean() + trust * pattern, 0.1 * size.mean() + 1e-12)
        return scores - rest, spread, rest / spread

    def __call__(self, columns: np.ndarray, fraction: float, source: RandomSource) -> np.ndarray:
        # Evenly spaced shifts are as exchangeable as random ones, and fewer of them are nearly no shift.
        shift, moved = (
            self.starts[round(fraction * len(self.starts)) % len(self.starts)],
            self.values[columns],
        )
        for j, x in zip(columns, moved, strict=True):
            rows, (calendar, spread, anomaly) = np.flatnonzero(~np.isnan(x)), self.parts[j]
            rest = spread * np.roll(anomaly, shift * len(rows) // len(x))
            x[rows[np.argsort(calendar + rest)]] = np.sort(x[rows])
        return moved


Shuffle = UnitShuffle | TimeShift


def choose_shuffle(values: np.ndarray, Y: np.ndarray, dependence: Dependence) -> Shuffle:
    """Return a function of the columns to move, how far through the refits it is, and a source of draws."""
    if dependence.block_length:
        return TimeShift(values, Y, dependence.units)
    return UnitShuffle(values, dependence.units)


def _normal_scores(series: np.ndarray) -> np.ndarray:
    scores = ndtri(0.5 + centred_ranks(series) / (np.isfinite(series).sum(axis=1, keepdims=True) + 1))
    return scores - scores.mean(axis=1, keepdims=True)


def _calendar(series: np.ndarray) -> tuple[np.ndarray, list[float]]:
    """Return a basis for the trends and seasons of all `series`, and the seasons' lengths in rows."""
    n = series.shape[1]
    basis = trend_basis(n)
    periods: list[float] = []
    while len(periods) < _SEASONS and 4 * (basis.shape[1] + 2 * _HARMONICS) <= n:
        frequency = _strongest_cycle(remainder(series, basis))
        if frequency is None:
            break
        periods.append(1 / frequency)
        angles = 2 * np.pi * frequency * np.outer(np.arange(n), np.arange(1, _HARMONICS + 1))
        basis = np.column_stack([basis, np.cos(angles), np.sin(angles)])
    return basis, periods


def _strongest_cycle(series: np.ndarray) -> float | None:
    """Return the frequency of the sharpest peak in the periodograms, if noise would hardly reach it."""
    count, n = series.shape
    # Without its lag-1 correlation a spectrum is flat enough for a running median to follow it.
    lag_1 = (series[:, 1:] * series[:, :-1]).sum(axis=1) / (np.square(series).sum(axis=1) + 1e-12)
    power = np.abs(rfft(series[:, 1:] - lag_1[:, None] * series[:, :-1], 2 * n)) ** 2
    heights = power / (median_filter(power, (1, min(n // 2, 200)), mode="reflect") / np.log(2) + 1e-12)
    heights[:, :3] = 0  # Under one and a half cycles are a trend.
    which, peak = np.unravel_index(heights.argmax(), heights.shape)
    # In noise, heights are exponential with mean 1.
    if heights[which, peak] < np.log(count * n / 0.005):
        return None
    near = np.arange((peak - 1) * _FINER, min(peak + 1, n) * _FINER + 1)
    return near[np.abs(rfft(series[which], 2 * n * _FINER))[near].argmax()] / (2 * n * _FINER)
