"""One small study, in the containers that people hold it in."""

import numpy as np
import pandas as pd
import pytest

import pyimp

xr = pytest.importorskip("xarray")

N = 36
_data = pyimp.simcpfa(
    (4, 5, N), corresp=[0.75, 0], corrpred=0, technical={"distE": {"sd": 0.2}}, random_state=0
)
IDS, TAXA, DAYS = [f"s{k:02d}" for k in range(N)], list("abcd"), [1, 2, 5, 10, 20]
X, Y = _data.X, pd.Series(np.array(["case", "control"])[_data.y], IDS)
CUBE = xr.DataArray(X, {"id": IDS, "taxon": TAXA, "day": DAYS})
TABLE = CUBE.to_series().rename("value").reset_index()
QUICK = {"nfac": 2, "method": "RDA", "nstart": 1, "nfolds": 3, "parameters": {"delta": 0}}


def long(table=TABLE):
    return pyimp.LongTable(table, sample="id", modes=["taxon", "day"], value="value")


def run(X=CUBE, y=Y, z=None, **options):
    return pyimp.cpfa(X, y, z, **QUICK | {"nrep": 1} | options)


def fit(X=CUBE, y=Y, z=None):
    return pyimp.CPFAClassifier(**QUICK, random_state=0).fit(X, y, z)
