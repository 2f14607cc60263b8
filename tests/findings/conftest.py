import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr

import pyimp

TAXA = ["$a^$", "<b>b</b>", "_c", "d & e", "f", "g", "h", "i"]


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def study():
    """Labelled data in which the first taxon is high in the ill and the second in the well, and its run."""
    rng, y = np.random.default_rng(0), np.tile(["ill", "well"], 40)
    X = rng.normal(size=(80, 8, 3))
    X[:, :2] += np.multiply.outer(np.where(y == "ill", 0.6, -0.6), [[1], [-1]])
    coords = {"id": [f"s{k}" for k in range(80)], "taxon": TAXA, "day": [1, 7, 21]}
    X = xr.DataArray(X, coords, list(coords))
    return X, y, pyimp.cpfa(X, y, model="pca", nfac=[1, 2], method="RDA", nfolds=3)
