"""Size and power of the tests of levels and of chance: ``python -m benchmarks.findings_level [pattern]``."""

import re
import sys
import warnings
from functools import partial

import numpy as np
from scipy.signal import lfilter

import pyimp
from pyimp.evaluation.significance.inference import replication_errors, verdicts

PLANTED = 8


def planted(rng, *, n=150, levels=60, size=0.5, numbers=False, twins=False, tails=False):
    """Return n x levels x 6 data, y and groups. The first 8 levels carry y; two components do not."""
    units = np.arange(n) // 3 if twins else np.arange(n)
    y = rng.normal(size=n)[units] if numbers else (units % 2)
    profile = np.r_[rng.choice([-1, 1], PLANTED), np.zeros(levels - PLANTED)]
    scores = size * (y if numbers else 2 * y - 1) + 0.4 * rng.normal(size=n)[units]
    X = np.einsum("k,i,j->kij", scores, profile, rng.uniform(0.5, 1.5, 6))
    nuisance = [rng.normal(size=(n, 2))[units], rng.normal(size=(levels, 2)), rng.normal(size=(6, 2))]
    noise = rng.standard_t(3, X.shape) / np.sqrt(3) if tails else rng.normal(size=X.shape)
    noise = (noise + rng.normal(size=X.shape)[units]) / np.sqrt(2) if twins else noise
    return X + 0.5 * np.einsum("kr,ir,jr->kij", *nuisance) + noise, y, units


def level_rates(runs, data, *, gaps=0.0, shuffled=False, **options):
    """Return the share of planted levels in the top 8, and rejections: of them, of others, of any other."""
    rng, found = np.random.default_rng(0), []
    for _ in range(runs):
        X, y, groups = planted(rng, **data)
        X = np.where(rng.random(X.shape) < gaps, np.nan, X)
        y = rng.permutation(y) if shuffled else y
        method = "PLR" if data.get("numbers") else "RDA"
        result = pyimp.cpfa(X, y, groups=groups, progress=False, **{"nfac": 3, "method": method} | options)
        levels = pyimp.level_importance(result, X, "A", random_state=rng, progress=False)
        tests, null = levels.test(), slice(0 if shuffled else PLANTED, None)
        rejected, adjusted = (tests[each].to_numpy() < 0.05 for each in ("p_value", "p_adjusted"))
        top = np.mean(tests["importance"].nlargest(PLANTED).index < PLANTED)
        errors = replication_errors(levels.importances, 0.25)
        plain = verdicts(tests["importance"].to_numpy(), **errors, p_value=None, level=0.95, correction=None)
        powers = [rejected[:PLANTED].mean(), np.mean(plain["p_value"][:PLANTED] < 0.05)]
        found.append([top, powers[0], rejected[null].mean(), adjusted[null].any(), powers[1]])
    return np.mean(found, axis=0)


def noise(rng, kind):
    """Return 48 samples, a response that owes nothing to them, and the options that the data call for."""
    X, units = rng.normal(size=(48, 6, 4)), np.arange(48) // 3
    if kind == "groups":
        return X + 2 * X[units * 3], units % 2, {"groups": units}
    if kind == "time":
        X, y = (lfilter([1], [1, -0.8], each, axis=0) for each in (X, rng.normal(size=48)))
        return X, y, {"splits": "blocks"}
    responses = {"numbers": rng.standard_t(4, 48), "unequal": np.repeat([0, 1, 2], [30, 12, 6])}
    return X, responses.get(kind, np.arange(48) % 2), {}


def chance_rates(runs, kind, **options):
    """Return the rejections of the chance test, and the mean score of the selected models."""
    rng, found = np.random.default_rng(0), []
    for _ in range(runs):
        X, y, own = noise(rng, kind)
        result = pyimp.cpfa(X, y, progress=False, **SMALL | own | options)
        test = pyimp.chance_test(result, X, n_permutations=39, random_state=rng, progress=False)
        found.append([test.p_value <= 0.05, test.observed])
    return np.mean(found, axis=0)


def stopping(runs):
    """Return how often stopping early changes p, and the verdict, where the signal is on the border."""
    rng, found = np.random.default_rng(0), []
    for seed in range(runs):
        X, y, _ = noise(rng, "classes")
        X[:, 0] += 0.9 * y[:, None]
        result = pyimp.cpfa(X, y, progress=False, **SMALL | {"nrep": 5, "nfac": 2, "method": "RDA"})
        early, full = (
            pyimp.chance_test(result, X, stop_early=each, random_state=seed, progress=False)
            for each in (True, False)
        )
        missed = np.sum(full.null[: len(early.null)].mean(axis=1) >= full.observed - 1e-12) - early.n_reached
        cost = np.isfinite(early.null).sum() / full.null.size
        found.append(
            [full.p_value <= 0.05, missed > 0, (early.p_value <= 0.05) != (full.p_value <= 0.05), cost]
        )
    return np.mean(found, axis=0)


def baseline_misses(runs):
    """Return how often each baseline's 95% interval misses the true difference in AUC, which is 0."""
    rng, found = np.random.default_rng(0), []
    for _ in range(runs):
        X, y, _ = noise(rng, "classes")
        result = pyimp.cpfa(X, y, progress=False, **SMALL | {"nrep": 5})
        found.append(pyimp.baselines(result, X, progress=False).to_frame("auc")["p_value"][1:] < 0.05)
    return np.mean(found, axis=0)


GRIDS = {"alpha": 0, "lambda": [1, 0.01], "rda_alpha": 0.5, "delta": 0}
SMALL = {
    "model": "pca",
    "nfac": [1, 3],
    "method": ["RDA", "PLR"],
    "nrep": 3,
    "nfolds": 3,
    "parameters": GRIDS,
}
LINEAR = {"method": "PLR", "parameters": {"alpha": 0, "lambda": [1, 0.01]}}
WIDE, NPLS = {"n": 40, "levels": 667}, {"model": "npls", "nfolds": 4}
FOREST = {"model": "pca", "method": "RF", "parameters": {"ntree": 100, "nodesize": 8}, "nfolds": 2}
LEVELS = {
    "planted": (60, {}, {}),
    "weaker, 20 replications": (25, {"size": 0.4}, {"nrep": 20}),
    "planted, heavy tails and 20% gaps": (20, {"tails": True}, {"gaps": 0.2}),
    "planted, groups of three": (40, {"twins": True}, {}),
    "planted, PCA and a forest": (20, {}, FOREST),
    "planted, numbers and N-PLS": (40, {"numbers": True}, NPLS),
    "shuffled": (100, {}, {"shuffled": True}),
    "shuffled, 40 x 4,002, N-PLS": (100, WIDE, NPLS | {"shuffled": True}),
    "shuffled, 40 x 4,002, N-PLS, numbers": (100, WIDE | {"numbers": True}, NPLS | {"shuffled": True}),
}
CHANCE = {
    "two classes": (120, "classes", {}),
    "unequal classes": (600, "unequal", {"method": "RDA"}),
    "groups of three": (240, "groups", {"method": "RDA"}),
    "numbers with heavy tails": (600, "numbers", LINEAR),
    "numbers in time order": (240, "time", LINEAR),
    "N-PLS": (40, "classes", {"model": "npls", "method": "RDA"}),
}


def show(columns, jobs, pattern):
    """Print a Markdown table of the jobs whose names match."""
    chosen = {name: job for name, job in jobs.items() if re.search(pattern, f"{columns[0]}: {name}")}
    if chosen:
        print(
            f"\n| {' | '.join([columns[0], 'runs', *columns[1:]])} |\n" + "| --- " * (len(columns) + 1) + "|"
        )
    for name, job in chosen.items():
        print(f"| {name} | {job.args[0]} | {' | '.join(f'{rate:.1%}' for rate in job())} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", pyimp.FitWarning)
    tables = {
        ("levels", "in top 8", "power", "false", "any after Holm", "power over replications"): {
            name: partial(level_rates, runs, data, **options)
            for name, (runs, data, options) in LEVELS.items()
        },
        ("chance", "rejected", "mean AUC or Q2"): {
            name: partial(chance_rates, runs, kind, **options)
            for name, (runs, kind, options) in CHANCE.items()
        },
        ("stopping", "rejected", "p changed", "verdict changed", "share of the work"): {
            "weak": partial(stopping, 40)
        },
        ("baselines", "logistic", "PLS-DA", "forest"): {"noise": partial(baseline_misses, 80)},
    }
    for columns, jobs in tables.items():
        show(columns, jobs, "".join(sys.argv[1:]))
