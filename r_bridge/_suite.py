"""The standard comparisons: simulated data, and the real data sets that R can fit."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import pyimp
from r_bridge._compare_cpfa import compare_cpfa
from r_bridge._compare_sce import compare_sce
from r_bridge._report import Comparison

Cases = dict[str, Callable[[], Comparison]]

SMALL_GRIDS = {
    "alpha": [0, 0.5, 1],
    "gamma": [0.1, 1],
    "cost": [1, 8],
    "ntree": [100],
    "nodesize": [1, 16],
    "size": [1, 4],
    "decay": [0.1, 2],
    "rda_alpha": [0, 0.6],
    "delta": [0, 0.5],
    "eta": [0.3],
    "max_depth": [1, 3],
    "subsample": [0.8],
    "nrounds": [25],
}
_workflow = partial(compare_cpfa, parameters=SMALL_GRIDS, nrep=3, nfolds=3, nshuffles=5, progress=False)


def simulate_samples(
    shape: tuple[int, ...], n_classes: int = 2, *, ragged: bool = False
) -> tuple[Any, np.ndarray]:
    """Return samples of two components with positive weights, the first of which follows the class."""
    rng = np.random.default_rng(sum(shape))
    y = np.arange(shape[0]) % n_classes
    weights = 4 + rng.normal(0, 0.6, (shape[0], 2)) + np.outer(y, [1.2, 0.3])
    first, *shared = (rng.normal(size=(size, 2)) for size in shape[1:])
    samples = []
    for number, scores in enumerate(weights):
        cells = 3 * np.linalg.qr(rng.normal(size=(shape[1] + number % 3, 2)))[0] if ragged else first
        for mode in shared:
            cells = cells[..., None, :] * mode
        samples.append(cells @ scores + rng.normal(0, 0.3, cells.shape[:-1]))
    return samples if ragged else np.array(samples), np.array(["control", "mild", "severe"])[y]


def _table(n_responses: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(n_responses)
    X = rng.random((150, 6))
    return X, 5 + np.sin(4 * X[:, :n_responses]) + (X[:, [3]] > 0.5) + rng.normal(0, 0.2, (150, n_responses))


def simulated_cases() -> Cases:
    """Return the comparisons that need no files."""
    covariate = np.random.default_rng(0).normal(size=90)
    positive: dict[str, Any] = {"model": "parafac2", "nfac": 2, "nstart": 2, "const": {"samples": "nonneg"}}
    return {
        "parafac": lambda: _workflow(*simulate_samples((100, 8, 7)), nfac=[1, 2], safealign=True),
        "parafac-4way": lambda: _workflow(
            *simulate_samples((90, 5, 4, 3), 3), covariate, nfac=2, type="conditional"
        ),
        "parafac2": lambda: _workflow(*simulate_samples((72, 7, 6), ragged=True), **positive),
        "parafac2-defaults": lambda: _workflow(
            *simulate_samples((72, 7, 6), ragged=True), model="parafac2", nstart=2, method=["PLR", "RDA"]
        ),
        "pca": lambda: _workflow(*simulate_samples((90, 6, 5), 3), model="pca", nfac=2, pcarot="varimax"),
        "sca": lambda: compare_sce(*_table(1), ensemble=False),
        "sce": lambda: compare_sce(*_table(1), n_estimators=20),
        "sce-two-responses": lambda: compare_sce(*_table(2), n_estimators=12, min_samples=8, resolution=40),
    }


def _serology(folder: Path) -> Comparison:
    data = np.load(folder / "multiway/covid19_serology.npz")
    # With 7 mild cases, R's unstratified folds leave glmnet too few of them.
    kept = data["y"] != "Mild"
    return _workflow(data["X"][kept], data["y"][kept], nfac=2, nstart=3)


def _vowels(folder: Path) -> Comparison:
    table = pd.read_csv(folder / "multiway/japanese_vowels.csv").query("split == 'train'")
    # Four of the nine speakers, since R takes minutes for them all.
    table = table[table["speaker"].isin(table["speaker"].unique()[:4])]
    X = pyimp.LongTable(table, sample="utterance", modes="frame", value=table.filter(like="lpc").columns)
    return _workflow(X, "speaker", model="parafac2", nfac=2, nstart=2, nrep=2, const={"samples": "nonneg"})


def _infant_gut(folder: Path) -> Comparison:
    data = np.load(folder / "multiway/shao2019_infant_gut.npz")
    # R takes no missing cells, which leaves the infants of one time point.
    counts = data["X"][:, :, 1]
    seen = ~np.isnan(counts).any(axis=1)
    common = (counts[seen] > 0).mean(axis=0) > 0.05
    return _workflow(np.log1p(counts[seen][:, common]), data["y"][seen], model="pca", nfac=3)


def _streamflow(folder: Path, size: int) -> Comparison:
    train, test = (
        pd.read_csv(folder / f"sce/Streamflow_{part}_{size}var.csv") for part in ("training", "testing")
    )
    X = train.drop(columns=["Flow", "Date", "X"], errors="ignore").select_dtypes("number")
    return compare_sce(X, train["Flow"], X_test=test, n_estimators=10)


def real_cases(folder: Path) -> Cases:
    """Return the comparisons on the data sets in `folder`."""
    return {
        "serology": partial(_serology, folder),
        "vowels": partial(_vowels, folder),
        "infant-gut": partial(_infant_gut, folder),
        "streamflow-10": partial(_streamflow, folder, 10),
        "streamflow-22": partial(_streamflow, folder, 22),
    }
