"""Each feature called through pyimpr, beside the same call from Python. Start-up is left out of both."""

import functools
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression

import pyimp
from benchmarks.harness import Row, Unavailable, timed, timed_in_r

PACKAGE = Path(__file__).parents[1] / "r_bridge" / "pyimpr"
TEN_PERCENT_LONGER = round(1 / 1.1, 2)
# What a call draws as its seed after set.seed(1).
SEED = 1140350788
BUDGET = 0.5
# The harness's `timed`, in R.
TIMED = f"""timed <- function(f) {{
  value <- f()
  times <- NULL
  while (sum(times) < {BUDGET} && length(times) < 7) {{
    start <- Sys.time()
    f()
    times <- c(times, as.double(Sys.time() - start, units = "secs"))
  }}
  c(median(times), value)
}}"""
TABLE = "d <- as.data.frame(x); X <- names(d); d$y <- y"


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


@dataclass
class Job:
    """The same call in both languages. Each gives one number."""

    name: str
    in_python: Callable[[], float]
    in_r: str
    target: float | None = None


def compare(size, jobs, setup="", **data):
    """Time the jobs, those in R all in one process. Like Python's, each R call runs once beforehand."""
    start = f"library(pyimpr, lib.loc = {Path(library().name).as_posix()!r})\n{setup}\n{TIMED}"
    calls = ", ".join(f"timed(function() {{ set.seed(1); {job.in_r} }})" for job in jobs)
    _, from_r = timed_in_r(["reticulate"], f"list({calls})", setup=start, **data)
    for job, (r_seconds, r_value) in zip(jobs, from_r, strict=True):
        seconds, value = timed(job.in_python, budget=BUDGET)
        note = f"result {r_value:.6g} from R, {value:.6g} from Python"
        yield Row(f"from R: {job.name}, {size}", r_seconds, "pyimp from Python", seconds, job.target, note)


def multiway(shape, corresp=(0.6, 0.3, 0)):
    data = pyimp.simcpfa(shape, nfac=len(corresp), corresp=corresp, smethod="eigende", random_state=0)
    amounts = data.weights["samples"].sum(axis=1)
    return data.X, data.y, amounts, {"x": np.moveaxis(data.X, 0, -1), "y": data.y, "amounts": amounts}


def sized(shape):
    return " x ".join(map(str, shape))


def bench_workflow(small=(20, 15, 100), large=(64, 60, 500), method=("PLR", "SVM", "RF", "NN", "RDA", "GBM")):
    X, y, _, data = multiway(small)
    fit = functools.partial(pyimp.cpfa, X, y, nfac=3, method=method, progress=False)
    tune = functools.partial(pyimp.tunecpfa, X, y, nfac=3, method="PLR", random_state=SEED)
    jobs = [
        Job(
            "default cpfa workflow and pficpfa",
            lambda: pyimp.pficpfa(fit(), random_state=SEED).to_frame()["mean"].abs().sum(),
            f"fit <- pyimp_cpfa(x, y, nfac = 3, method = c({', '.join(map(repr, method))}));"
            "sum(abs(pyimp_pficpfa(fit)$importance$mean), na.rm = TRUE)",
            TEN_PERCENT_LONGER,
        ),
        Job(
            "tunecpfa with PLR, and predict",
            lambda: tune().predict_proba(X)[:, 1].std(ddof=1),
            "sd(predict(pyimp_tunecpfa(x, y, nfac = 3, method = 'PLR'), x, type = 'prob')[[1]])",
        ),
    ]
    yield from compare(sized(small), jobs, **data)
    big, labels, _, data = multiway(large, [0.3] * 5)
    job = Job(
        "cpfa with RDA",
        lambda: pyimp.cpfa(big, labels, nfac=5, method="RDA").measures["acc"].mean(),
        "mean(pyimp_cpfa(x, y, nfac = 5, method = 'RDA')$measures$acc)",
    )
    yield from compare(sized(large), [job], **data)


def finding_jobs(X, y, amounts, path):
    fit, seeded = pyimp.cpfa(X, y, nfac=3, nrep=3, method="RDA"), {"random_state": SEED, "progress": False}
    return [
        Job(
            "level importance",
            lambda: pyimp.level_importance(fit, X, "A", **seeded).to_frame()["importance"].max(),
            "max(pyimp_level_importance(fit, x, 'A')$importance$importance)",
        ),
        Job(
            "cell effects",
            lambda: pyimp.cell_effects(fit, X).effects.max(),
            "max(pyimp_cell_effects(fit, x)$effects)",
        ),
        Job(
            "chance test",
            lambda: pyimp.chance_test(fit, X, n_permutations=19, **seeded).to_frame()["null_mean"][0],
            "pyimp_chance_test(fit, x, 19)$table$null_mean",
        ),
        Job(
            "baselines",
            lambda: pyimp.baselines(fit, X, **seeded).to_frame()["mean"].sum(),
            "sum(pyimp_baselines(fit, x)$table$mean)",
        ),
        Job(
            "report, less its chance test",
            lambda: pyimp.report(fit, X, path, n_permutations=0, **seeded).read_text("utf-8").count("<h2"),
            "page <- readLines(pyimp_report(fit, x, tempfile(), n_permutations = 0), warn = FALSE);"
            "sum(unlist(gregexpr('<h2', page)) > 0)",
        ),
        Job(
            "selected, ROC, scores, outliers and weight intervals",
            lambda: sum(
                map(len, [fit.selected, fit.roc(), fit.scores(), fit.outliers(), fit.weight_intervals()])
            ),
            "sum(sapply(c(pyimp_selected, pyimp_roc, pyimp_scores, pyimp_outliers, pyimp_weight_intervals),"
            "function(f) nrow(f(fit))))",
        ),
        Job(
            "cpfa of numbers with N-PLS",
            lambda: pyimp.cpfa(X, amounts, model="npls", nfac=3, method="PLR").measures["rmse"].mean(),
            "mean(pyimp_cpfa(x, amounts, model = 'npls', nfac = 3, method = 'PLR')$measures$rmse)",
        ),
    ]


def bench_findings(shapes=((10, 8, 60), (10, 8, 600))):
    with tempfile.TemporaryDirectory() as folder:
        for shape in shapes:
            *arrays, data = multiway(shape)
            setup = "fit <- pyimp_cpfa(x, y, nfac = 3, nrep = 3, method = 'RDA')"
            yield from compare(
                sized(shape), finding_jobs(*arrays, Path(folder, "report.html")), setup, **data
            )


def bench_decompositions(shapes=((20, 15, 50), (20, 15, 500))):
    models = {
        "parafac(x, 3)": pyimp.Parafac(3, random_state=SEED),
        "parafac2(x, 3, nstart = 2, ctol = 1e-5)": pyimp.Parafac2(3, n_starts=2, tol=1e-5, random_state=SEED),
        "pca(x, 3)": pyimp.PCA(3),
        "npls(x, amounts, 3)": pyimp.NPLS(3),
    }
    for shape in shapes:
        X, _, amounts, data = multiway(shape)
        jobs = [
            Job(
                f"{type(model).__name__} and new scores",
                lambda model=model, X=X, y=amounts: model.fit(X, y).transform(X).max(),
                f"max(predict(pyimp_{call}, x, 'scores'))",
            )
            for call, model in models.items()
        ]
        yield from compare(sized(shape), jobs, **data)


def regression(n_rows, n_columns):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((n_rows, n_columns)), columns=[f"V{j + 1}" for j in range(n_columns)])
    return X, 3 * X["V1"] + X["V2"] ** 2 + rng.normal(0, 0.2, n_rows)


def stepwise_jobs(X, y, n_trees):
    fit = functools.partial(pyimp.SCE, n_estimators=n_trees, random_state=SEED, progress=False)
    model, seeded = fit().fit(X, y), {"random_state": SEED, "progress": False}
    return [
        Job(
            "SCE and Wilks importance",
            lambda: pyimp.wilks_importance(fit().fit(X, y)).importances.max(),
            "max(pyimp_importance(fit())$importance$importance)",
        ),
        Job(
            "prediction intervals",
            lambda: model.predict_interval(X)[1].mean(),
            "mean(predict(model, d, interval = 'prediction')$upr)",
        ),
        Job(
            "Wilks importance in a range, with intervals",
            lambda: (
                pyimp.wilks_importance(model, response_range=(2, None), n_resamples=2, **seeded)
                .test()["se"]
                .max()
            ),
            "max(pyimp_test(pyimp_importance(model, response_range = c(2, Inf), n_resamples = 2))$se)",
        ),
        Job(
            "permutation importance of an SCE",
            lambda: pyimp.permutation_importance(model, X, y, **seeded).importances.max(),
            "max(pyimp_permutation_importance(model, d)$shuffles$mse)",
        ),
        Job(
            "out-of-bag importance of an SCE",
            lambda: pyimp.permutation_importance(model, cv="oob", n_repeats=2, **seeded).importances.max(),
            "max(pyimp_permutation_importance(model, cv = 'oob', n_repeats = 2)$shuffles$mse)",
        ),
        Job(
            "rfe_sce",
            lambda: pyimp.rfe_sce(X, y, step=8, n_estimators=n_trees, **seeded).to_frame().oob_r2.max(),
            f"max(pyimp_RFE_SCE(d, NULL, X, 'y', Ntree = {n_trees}, step = 8, parallel = "
            "FALSE)$summary$oob_r2)",
        ),
    ]


def bench_stepwise(shapes=((300, 22), (3000, 22)), n_trees=100):
    fit = f"fit <- function() pyimp_SCE(y ~ ., d, Ntree = {n_trees}, parallel = FALSE)"
    setup = f"{TABLE}; {fit}; set.seed(1); model <- fit()"
    for shape in shapes:
        X, y = regression(*shape)
        yield from compare(sized(shape), stepwise_jobs(X, y, n_trees), setup, x=X, y=y)


def linear_jobs(X, y):
    slopes = np.linalg.lstsq(np.c_[np.ones(len(X)), X], y)[0]
    seeded = {"random_state": SEED, "progress": False}

    def line(rows):
        return slopes[0] + rows @ slopes[1:]

    def largest(name, function, model, in_r="", **options):
        return Job(
            name,
            lambda: function(model, X, y, **options, **seeded).to_frame()["importance"].max(),
            f"max(pyimp_{function.__name__}(model, d, {in_r})$importance$importance)",
        )

    def side_by_side():
        result = pyimp.permutation_importance(line, X, y, **seeded)
        ranks = pyimp.compare_importance({"a": result, "b": result}).table["rank"]
        return result.by_row().max(axis=None) + result.to_frame(ratio=True)["ratio"].max() + ranks.max()

    shuffle, learner = pyimp.permutation_importance, LinearRegression()
    return [
        largest("permutation importance of lm, against a NumPy function", shuffle, line),
        largest("conditional importance of lm", shuffle, line, "conditional = TRUE", conditional=True),
        largest("SAGE of lm", pyimp.sage_importance, line, "tol = 0.1", tol=0.1),
        largest("cross-validated importance of lm", shuffle, learner, "cv = 5", cv=5),
        largest("LOCO of lm, against least squares in closed form", pyimp.loco_importance, learner),
        Job(
            "elimination with lm",
            lambda: pyimp.eliminate(learner, X, y, cv=3, step=0.5, **seeded).measures["mse"].min(),
            "min(pyimp_eliminate(model, d, cv = 3, step = 0.5)$measures$mse)",
        ),
        Job(
            "importance, with ratios, rows and a comparison",
            side_by_side,
            "r <- pyimp_permutation_importance(model, d); max(pyimp_contributions(r)) +"
            "max(as.data.frame(r, ratio = TRUE)$ratio) + max(pyimp_compare_importance(a = r, b = "
            "r)$table$rank)",
        ),
    ]


def bench_permutation(shapes=((300, 10), (3000, 10))):
    for shape in shapes:
        X, y = regression(*shape)
        yield from compare(sized(shape), linear_jobs(X, y), f"{TABLE}; model <- lm(y ~ ., d)", x=X, y=y)
