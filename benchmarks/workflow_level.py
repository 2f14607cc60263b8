"""Whether the verdicts of `cpfa` hold: on noise, between disjoint halves, and in the weights' intervals.

python -m benchmarks.workflow_level [noise] [shuffled] [halves] [intervals] [outliers] [--runs N]
"""

import argparse
import itertools
import warnings

import numpy as np
import pandas as pd

import pyimp

QUICK = {"nstart": 2, "nfolds": 3, "progress": False}
ONE_FIT = QUICK | {"nfolds": 2, "method": "RDA", "parameters": {"rda_alpha": 0.5, "delta": 0}}


def on_noise(counts, seed):
    """Return the accuracy of the selected and of the best model on pure noise, and the majority rate."""
    y = np.repeat(range(len(counts)), counts)
    X = np.random.default_rng(seed).normal(size=(len(y), 6, 5))
    result = pyimp.cpfa(
        X, y, model="pca", nfac=[1, 2, 3], method=["PLR", "RDA"], parameters={"alpha": 0.5}, **QUICK
    )
    table = result.summary().query("metric == 'acc'")
    return result.selected["acc"].mean(), table["mean"].max(), table["majority"].iloc[0]


def noise(runs, first_seed):
    rows = {}
    for counts in [(14, 14, 13), (25, 25), (14, 14), (40, 12)]:
        found = np.array([on_noise(counts, first_seed + run) for run in range(runs)])
        rows[str(counts)] = [*found.mean(axis=0), found[:, 0].std() / np.sqrt(runs)]
    yield pd.DataFrame(rows, ["selected", "best", "majority", "se of selected"]).T


def on_shuffled(task, way, seed, nrep=5):
    """Fit 4,000 cells of 40 samples to a response that has nothing to do with them.

    Return the tuning error of a fixed model and the test error of the selected one, each over that of a
    constant answer, and the share of tests that reject: marginal, marginal by a smooth loss, conditional.
    """
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(40, 200, 20))
    y = rng.permutation(np.arange(40) % 2) if task == "classes" else rng.normal(size=40)
    model = {"model": "npls"} if way == "npls" else {"model": "pca", "preprocess": pyimp.Screen("A", keep=10)}
    grid = {"alpha": 0, "lambda": 0.1}
    result = pyimp.cpfa(X, y, nfac=[2, 3], method="PLR", parameters=grid, nrep=nrep, **QUICK, **model)
    error = "err" if task == "classes" else "rmse"
    constant = result.summary().query("metric == @error").iloc[0, -1]
    marginal, conditional = (
        pyimp.pficpfa(result, type=kind, random_state=seed, progress=False)
        for kind in ("marginal", "conditional")
    )
    tests = marginal.test(), marginal.test(result.task.smooth), conditional.test()
    errors = result.tuning["cv_error"].mean(), result.selected[error].mean()
    return *np.divide(errors, constant), *((each["p_value"] < 0.05).mean() for each in tests)


def shuffled(runs, first_seed):
    rows = {
        key: np.mean([on_shuffled(*key, first_seed + run) for run in range(runs)], axis=0)
        for key in itertools.product(["classes", "numbers"], ["npls", "screen"])
    }
    yield pd.DataFrame(rows, ["tuning error", "test error", "marginal", "smooth", "conditional"]).T


def planted(seed, sd, n=60, kind="normal"):
    """Return an array of two components with noise, their weights in mode A, and any groups."""
    rng = np.random.default_rng(seed)
    A, B = (np.linalg.qr(rng.normal(size=(size, 2)))[0] @ [[1, 0.3], [0, 1]] for size in (12, 8))
    A, B = (each / np.sqrt((each**2).mean(axis=0)) for each in (A, B))
    errors = rng.standard_t(3, (n, 12, 8)) / np.sqrt(3) if kind == "heavy" else rng.normal(size=(n, 12, 8))
    groups = np.arange(n) // 3 if kind == "grouped" else None
    scores = rng.normal(size=(n, 2)) * [1, 0.6]
    if kind == "uneven":
        errors *= np.exp(rng.normal(-0.25, 0.5, (n, 1, 1)))
    if groups is not None:
        errors, scores = 0.8 * errors[groups] + 0.6 * errors[::-1], scores[groups]
    return np.einsum("kr,ir,jr->kij", scores, A, B) + sd * errors, A, groups


def split_halves(seed, sd, nfac):
    """Return the estimated and the measured split-half congruence, and that of the replications."""
    X = planted(seed, sd)[0]
    result = pyimp.cpfa(X, np.arange(60) % 2, nfac=nfac, **ONE_FIT)
    table = result.diagnostics().iloc[0]
    return table["split_half"], result.diagnostics(X)["split_half"][0], table.filter(like="congruence").min()


def halves(runs, first_seed):
    rows = {}
    for sd, nfac in [(0.5, 2), (1, 2), (1.5, 2), (2, 2), (3, 2), (1, 3)]:
        found = np.array([split_halves(first_seed + run, sd, nfac) for run in range(max(runs // 10, 2))])
        rows[sd, nfac] = [*found.mean(axis=0), *(found >= 0.9).mean(axis=0)]
    columns = itertools.product(["mean", "passes 0.9"], ["estimated", "measured", "replications"])
    yield pd.DataFrame(rows, pd.MultiIndex.from_tuples(columns)).T.rename_axis(["noise", "nfac"])


def coverage(seed, sd, kind, nrep):
    """Return the share of the true weights of mode A that the intervals hold, and the replications' range."""
    X, A, groups = planted(seed, sd, kind=kind)
    result = pyimp.cpfa(X, np.arange(60) // 3 % 2, nfac=2, nrep=nrep, groups=groups, **ONE_FIT)
    table = result.weight_intervals().query("mode == 'A'")
    weight, lower, upper = (table[name].to_numpy().reshape(-1, 2) for name in ("weight", "lower", "upper"))
    products = A.T @ weight
    order = max([0, 1], [1, 0], key=lambda order: np.abs(products[order, [0, 1]]).sum())
    truth = A[:, order] * np.sign(products[order, [0, 1]])
    each = result.weights().query("mode == 'A'")["weight"].to_numpy().reshape(nrep, -1, 2)
    return ((lower <= truth) & (truth <= upper)).mean(), (
        (each.min(0) <= truth) & (truth <= each.max(0))
    ).mean()


def intervals(runs, first_seed):
    settings = [(1, kind) for kind in ("normal", "heavy", "uneven", "grouped")] + [(3, "normal")]
    rows = {
        (sd, kind, nrep): np.mean([coverage(first_seed + run, sd, kind, nrep) for run in range(runs // 2)], 0)
        for (sd, kind), nrep in itertools.product(settings, [5, 20])
    }
    yield pd.DataFrame(rows, ["95% interval", "range"]).T.rename_axis(["noise", "kind", "nrep"])


def outliers(runs, first_seed):
    def flagged(seed, kind):
        result = pyimp.cpfa(planted(seed, 1, kind=kind)[0], np.arange(60) % 2, nfac=2, **ONE_FIT)
        return result.outliers()["outlier"].mean()

    kinds = ["normal", "heavy", "uneven"]
    rates = [np.mean([flagged(first_seed + run, kind) for run in range(runs // 2)]) for kind in kinds]
    yield pd.DataFrame({"samples flagged": rates}, kinds)


def main():
    parts = {each.__name__: each for each in (noise, shuffled, halves, intervals, outliers)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=10_000, help="The tests use seeds below 1,000.")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", pyimp.FitWarning)
    for name in arguments.parts:
        for table in parts[name](arguments.runs, arguments.first_seed):
            print(table.to_string(float_format="{:.3f}".format), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
