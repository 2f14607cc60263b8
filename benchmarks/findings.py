"""Level importance and the chance test, beside the run that they explain. Times are processor seconds."""

import time
import warnings

import numpy as np

import pyimp
from benchmarks.findings_level import planted
from benchmarks.harness import Row, shared_file


def spent(function, *args, **options):
    start = time.process_time()
    with warnings.catch_warnings(action="ignore", category=pyimp.FitWarning):
        found = function(*args, progress=False, **options)
    return time.process_time() - start, found


def run(X, y, **options):
    spent(pyimp.cpfa, X, y, **options | {"nrep": 1})  # Loads the kernels.
    return spent(pyimp.cpfa, X, y, **options)


def bench_levels():
    X, y, _ = planted(np.random.default_rng(0), levels=1000, size=1)
    for model in ("parafac", "pca", "npls"):
        peer, result = run(X, y, model=model, nfac=3, method="RDA")
        seconds = min(spent(pyimp.level_importance, result, X, "A", random_state=0)[0] for _ in range(2))
        yield Row(f"level_importance, 150 x 1,000 x 6, {model}", seconds, "the cpfa run", peer)
    slices = X.swapaxes(1, 2).copy()
    gapped = np.where(np.random.default_rng(1).random(slices.shape) < 0.05, np.nan, slices)
    for name, data, mode in [
        ("150 x 1,000 x 6, parafac2", X, "A"),
        ("150 x 6 x 1,000, parafac2", slices, "B"),
        ("150 x 6 x 1,000, parafac2, 5% missing", gapped, "B"),
    ]:
        peer, result = run(data, y, model="parafac2", nfac=3, method="RDA")
        seconds = min(spent(pyimp.level_importance, result, data, mode, random_state=0)[0] for _ in range(2))
        yield Row(f"level_importance, {name}", seconds, "the cpfa run", peer)


def chance_row(name, X, y, **options):
    peer, result = run(X, y, **options)
    seconds, test = spent(pyimp.chance_test, result, X, random_state=0)
    note = f"p = {test.p_value:.2g}; {seconds / peer:.0f} times the run"
    return Row(f"chance_test, 99 shuffles, {name}", seconds, "30 cpfa runs", 30 * peer, note=note)


def bench_chance():
    X, y, _ = planted(np.random.default_rng(0))
    shuffled = np.random.default_rng(0).permutation(y)
    yield chance_row("planted, Parafac, RDA", X, y, nfac=[2, 3], method="RDA")
    yield chance_row("planted, Parafac, PLR and RDA", X, y, nfac=3, method=["PLR", "RDA"])
    yield chance_row("planted, N-PLS, RDA", X, y, model="npls", nfac=2, method="RDA")
    yield chance_row("noise, N-PLS, RDA", X, shuffled, model="npls", nfac=2, method="RDA")


def bench_chance_on_microbiomes():
    for name, first in {
        "shao2019_infant_gut": [pyimp.Screen(prevalence=0.05)],
        "vanderploeg2024_oral": [],
    }.items():
        data, steps = np.load(shared_file(f"data/multiway/{name}.npz")), [pyimp.LogRatio(), pyimp.Center()]
        yield chance_row(name, data["X"], data["y"], nfac=1, method="RDA", preprocess=first + steps)
