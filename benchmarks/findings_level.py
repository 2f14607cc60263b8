"""Size and power of the tests of levels and of chance: ``python -m benchmarks.findings_level [pattern]``."""

import re
import sys
import warnings

import numpy as np

import pyimp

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
    """Return the share of planted levels in the top 8, and the rejections of them and of the others."""
    rng, found = np.random.default_rng(0), []
    for _ in range(runs):
        X, y, groups = planted(rng, **data)
        X = np.where(rng.random(X.shape) < gaps, np.nan, X)
        y = rng.permutation(y) if shuffled else y
        result = pyimp.cpfa(X, y, groups=groups, progress=False, **{"nfac": 3, "method": "RDA"} | options)
        tests = pyimp.level_importance(result, X, "A", random_state=rng, progress=False).test()
        rejected, adjusted = (tests[each].to_numpy() < 0.05 for each in ("p_value", "p_adjusted"))
        null = slice(0 if shuffled else PLANTED, None)
        top = np.mean(tests["importance"].nlargest(PLANTED).index < PLANTED)
        found.append([top, rejected[:PLANTED].mean(), rejected[null].mean(), adjusted[null].any()])
    return np.mean(found, axis=0)


WIDE = {"n": 40, "levels": 667}
LEVEL_SETTINGS = {
    "planted": (60, {}, {}),
    "planted, 20 replications": (30, {}, {"nrep": 20}),
    "planted, heavy tails and 20% gaps": (20, {"tails": True}, {"gaps": 0.2}),
    "planted, groups of three": (40, {"twins": True}, {}),
    "planted, PCA and a forest": (
        20,
        {},
        {"model": "pca", "method": "RF", "parameters": {"ntree": 100, "nodesize": 8}},
    ),
    "shuffled": (100, {}, {"shuffled": True}),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", pyimp.FitWarning)
    pattern = "".join(sys.argv[1:])
    print(
        "| levels | runs | planted in top 8 | power | false rejections | any after Holm |\n"
        + "| --- " * 6
        + "|"
    )
    for name, (runs, data, options) in LEVEL_SETTINGS.items():
        if re.search(pattern, name):
            rates = " | ".join(f"{rate:.1%}" for rate in level_rates(runs, data, **options))
            print(f"| {name} | {runs} | {rates} |", flush=True)
