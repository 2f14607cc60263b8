"""The error rates of Wilks p-values, by simulation: ``python -m benchmarks.wilks_level [pattern] [runs]``."""

import re
import sys

import numpy as np
from scipy.signal import lfilter

from pyimp.stepwise import SCA, SCE, SCEClassifier, wilks_importance

N_ROWS, N_NULL = 300, 4
TIME = np.arange(N_ROWS)


def ar(rng, phi, n=N_ROWS):
    return lfilter([np.sqrt(1 - phi**2)], [1, -phi], rng.normal(size=n + 200))[200:]


def season(period):
    return np.sqrt(2) * np.sin(2 * np.pi * TIME / period)


# Each draws one series. The predictors and the response's noise are separate draws, so a trend or a season
# is all that they share.
SERIES = {
    "independent rows": lambda rng: ar(rng, 0),
    "AR(0.3)": lambda rng: ar(rng, 0.3),
    "AR(0.6)": lambda rng: ar(rng, 0.6),
    "AR(0.9)": lambda rng: ar(rng, 0.9),
    "AR(0.97)": lambda rng: ar(rng, 0.97),
    "random walk": lambda rng: rng.normal(size=N_ROWS).cumsum() / 7,
    "season of 12": lambda rng: season(12) + ar(rng, 0.3),
    "season of 121.7": lambda rng: season(121.7) + ar(rng, 0.6),
    "season with a dry half": lambda rng: np.maximum(season(12) + 0.5 * ar(rng, 0.3), 0) ** 2,
    "linear trend": lambda rng: 4 * TIME / N_ROWS + ar(rng, 0),
    "curved trend and season": lambda rng: np.exp(1.5 * TIME / N_ROWS) + season(12) + ar(rng, 0.5),
}


def series_data(rng, kind, effect):
    """Return a driver and then unrelated predictors, and the response."""
    *columns, noise = (SERIES[kind](rng) for _ in range(N_NULL + 2))
    return np.column_stack(columns), effect * columns[0] + noise


def grouped_data(rng, effect):
    """Return 30 groups of unequal size, in no order. Two unrelated predictors are constant in a group."""
    groups = rng.integers(30, size=N_ROWS)
    X = rng.normal(size=(30, 5))[groups] + rng.normal(size=(N_ROWS, 5)) * [1, 0, 0, 1, 1]
    return X, effect * X[:, 0] + rng.normal(size=30)[groups] + rng.normal(size=N_ROWS), groups


def moderate_data(rng):
    X = rng.normal(size=(250, 12))
    return X, 0.6 * X[:, 0] + 0.5 * X[:, 1] + 0.25 * X[:, 2] + rng.normal(size=250)


def rejections(model, draw, runs, refits=19):
    """Return the share of runs in which each predictor has p <= 0.05."""
    rejected = []
    for seed in range(runs):
        if "random_state" in model.get_params():
            model.set_params(random_state=seed, progress=False)
        X, y, *groups = draw(np.random.default_rng(seed))
        model.fit(X, y > np.median(y) if isinstance(model, SCEClassifier) else y, *groups)
        result = wilks_importance(model, n_permutations=refits, random_state=seed, progress=False)
        rejected.append(result.p_values <= 0.05)
    return np.mean(rejected, axis=0)


def level_and_power(draw, runs, **options):
    """For numbers and then classes: false rejections alone and beside a driver, and that driver's power."""
    for kind in (SCE, SCEClassifier):
        model = kind(n_estimators=15, **options)
        alone, beside = (rejections(model, lambda rng, b=b: draw(rng, b), runs) for b in (0, 0.6))
        yield from (alone.mean(), beside[1:].mean(), beside[0])


def on_moderate_signal(model, runs):
    rates = rejections(model, moderate_data, runs)
    yield from (*rates[:3], rates[3:].mean())


def taken_for_series(runs):
    data = (series_data(np.random.default_rng(seed), "independent rows", 0.6) for seed in range(runs))
    yield np.mean([SCE(n_estimators=1).fit(X, y).block_length_ > 0 for X, y in data])


def jobs(runs):
    for kind in SERIES:
        yield kind, level_and_power(lambda rng, b, kind=kind: series_data(rng, kind, b), runs)
    shuffled = level_and_power(lambda rng, b: series_data(rng, "AR(0.9)", b), runs, time_order=False)
    yield "AR(0.9), time_order=False", shuffled
    yield "independent rows taken for a series", taken_for_series(20 * runs)
    yield "30 groups", level_and_power(grouped_data, runs)
    few = [SCE(n_estimators=25, alpha=alpha) for alpha in (1e-3, 1e-5)]
    for model in (SCE(), *few, SCEClassifier(n_estimators=25), SCA(), SCA(alpha=1e-3)):
        yield f"moderate signal, {model}", on_moderate_signal(model, runs)


if __name__ == "__main__":
    pattern, n_runs = [*sys.argv[1:], *["", "200"][len(sys.argv) - 1 :]]
    for name, rates in jobs(int(n_runs)):
        if re.search(pattern, name):
            print(f"| {name} | {' | '.join(f'{100 * rate:.1f}' for rate in rates)} |", flush=True)
