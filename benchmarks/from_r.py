"""Each feature called through pyimpr, beside the same call from Python. Start-up is left out of both."""

import functools
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import pyimp
from benchmarks.harness import Row, Unavailable, timed, timed_in_r

PACKAGE = Path(__file__).parents[1] / "r_bridge" / "pyimpr"
TEN_PERCENT_LONGER = round(1 / 1.1, 2)
# What a call draws as its seed after set.seed(1).
SEED = 1140350788


@functools.cache
def library():
    """Install the checkout's pyimpr in a folder that lasts as long as this process."""
    if not shutil.which("R"):
        raise Unavailable("R is not on PATH")
    folder = tempfile.TemporaryDirectory()
    command = ["R", "CMD", "INSTALL", "--no-docs", "-l", folder.name, str(PACKAGE)]
    if subprocess.run(command, capture_output=True, check=False).returncode:
        raise Unavailable("pyimpr did not install; it needs the R package reticulate")
    os.environ["RETICULATE_PYTHON"] = sys.executable
    return folder


def compare(job, in_python, in_r, *, setup="", target=None, **data):
    """Time two calls that each give one number. The R call runs once beforehand, as the Python one does."""
    call = f"{{ set.seed(1); {in_r} }}"
    start = f"library(pyimpr, lib.loc = {Path(library().name).as_posix()!r})\n{setup}\n{call}"
    r_seconds, r_value = timed_in_r(["reticulate"], call, setup=start, **data)
    seconds, value = timed(in_python)
    note = f"result {r_value:.6g} from R, {value:.6g} from Python"
    return Row(f"from R: {job}", r_seconds, "pyimp from Python", seconds, target, note)


def bench_workflow(small=(20, 15, 100), large=(64, 60, 500), method=("PLR", "SVM", "RF", "NN", "RDA", "GBM")):
    methods = f"c({', '.join(map(repr, method))})"
    data = pyimp.simcpfa(small, nfac=3, corresp=[0.6, 0.3, 0], smethod="eigende", random_state=0)
    arrays = {"x": np.moveaxis(data.X, 0, -1), "y": data.y}
    fit = functools.partial(pyimp.cpfa, data.X, data.y, nfac=3, progress=False)
    yield compare(
        "default cpfa workflow and pficpfa",
        lambda: pyimp.pficpfa(fit(method=method), random_state=SEED).to_frame()["mean"].abs().sum(),
        f"fit <- pyimp_cpfa(x, y, nfac = 3, method = {methods});"
        "sum(abs(pyimp_pficpfa(fit)$importance$mean), na.rm = TRUE)",
        target=TEN_PERCENT_LONGER,
        **arrays,
    )
    tune = functools.partial(pyimp.tunecpfa, data.X, data.y, nfac=3, method="PLR", random_state=SEED)
    yield compare(
        "tunecpfa with PLR, and predict",
        lambda: tune().predict_proba(data.X)[:, 1].std(ddof=1),
        "sd(predict(pyimp_tunecpfa(x, y, nfac = 3, method = 'PLR'), x, type = 'prob')[[1]])",
        **arrays,
    )
    data = pyimp.simcpfa(large, nfac=5, corresp=0.3, smethod="eigende", random_state=0)
    yield compare(
        f"cpfa with RDA, {' x '.join(map(str, large))}",
        lambda: pyimp.cpfa(data.X, data.y, nfac=5, method="RDA").measures["acc"].mean(),
        "mean(pyimp_cpfa(x, y, nfac = 5, method = 'RDA')$measures$acc)",
        x=np.moveaxis(data.X, 0, -1),
        y=data.y,
    )


def regression(n_rows, n_columns):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((n_rows, n_columns)), columns=[f"V{j + 1}" for j in range(n_columns)])
    y = 3 * X["V1"] + X["V2"] ** 2 + rng.normal(0, 0.2, n_rows)
    return X, y, {"setup": "d <- as.data.frame(x); X <- names(d); d$y <- y", "x": X, "y": y}


def bench_stepwise(shapes=((300, 22), (5000, 22)), n_trees=100):
    for shape in shapes:
        X, y, data = regression(*shape)
        model = pyimp.SCE(n_estimators=n_trees, random_state=SEED)
        yield compare(
            f"SCE and Wilks importance, {shape[0]} x {shape[1]}",
            lambda model=model, X=X, y=y: pyimp.wilks_importance(model.fit(X, y)).importances.max(),
            f"model <- pyimp_SCE(d, X, 'y', Ntree = {n_trees}, parallel = FALSE);"
            "max(pyimp_importance(model)$importance$importance)",
            **data,
        )
    X, y, data = regression(*shapes[0])
    yield compare(
        "feature elimination",
        lambda: pyimp.rfe_sce(X, y, step=3, n_estimators=n_trees, random_state=SEED).to_frame().oob_r2.max(),
        f"max(pyimp_RFE_SCE(d, NULL, X, 'y', Ntree = {n_trees}, step = 3, parallel = FALSE)$summary$oob_r2)",
        **data,
    )


def bench_permutation(shape=(2000, 20), n_trees=100):
    X, y, data = regression(*shape)
    slopes = np.linalg.lstsq(np.c_[np.ones(len(X)), X], y)[0]
    fit_sce = f"set.seed(1); model <- pyimp_SCE(d, X, 'y', Ntree = {n_trees})"
    models = {
        "an SCE": (pyimp.SCE(n_estimators=n_trees, random_state=SEED).fit(X, y), fit_sce),
        "lm, against a NumPy function": (lambda rows: slopes[0] + rows @ slopes[1:], "model <- lm(y ~ ., d)"),
    }
    for name, (model, fit) in models.items():
        yield compare(
            f"permutation importance of {name}",
            lambda model=model: pyimp.permutation_importance(
                model, X, y, random_state=SEED
            ).importances.max(),
            "max(pyimp_permutation_importance(model, d)$shuffles$mse)",
            **data | {"setup": f"{data['setup']}; {fit}"},
        )
