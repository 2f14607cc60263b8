"""SCE beside scikit-learn's default forest, and its intervals: ``python -m benchmarks.stepwise_accuracy``.

Name "regression", "classes", "ranks", "errors" or "leaks" to print only that table.
"""

import sys

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from benchmarks.harness import shared_file
from benchmarks.stepwise import friedman
from benchmarks.wilks_level import ar, moderate_data
from pyimp.stepwise import SCE, SCEClassifier, goodness_of_fit, wilks_importance

SEEDS = range(100, 106)
N_TEST = 2000


def simulated(make, n):
    """Turn a function of the number of rows and a seed into one of the seed that gives both sets of rows."""

    def draw(seed):
        X, y = make(n + N_TEST, seed)
        return X[:n], y[:n], X[n:], y[n:]

    return draw


def normal(d, response):
    def make(n, seed):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(n, d))
        return X, response(X, rng.normal(size=n))

    return make


def real(load):
    def draw(seed):
        X, y = load()
        train, test = np.split(np.random.default_rng(seed).permutation(len(y)), [2 * len(y) // 3])
        return X[train], y[train], X[test], y[test]

    return draw


def streamflow(count):
    def draw(seed):
        for part in ("training", "testing"):
            table = pd.read_csv(shared_file(f"data/sce/Streamflow_{part}_{count}var.csv"))
            yield from (
                table.select_dtypes("number").drop(columns="Flow").to_numpy(),
                table["Flow"].to_numpy(),
            )

    return draw


def pbc(response):
    table = pd.read_csv(shared_file("data/tabular/pbc.csv")).query("time >= 1095 or status == 2")
    X = table.drop(columns=["id", "time", "status", "sex"])
    if response == "bilirubin":
        return X.drop(columns="bili").to_numpy(), np.log(X["bili"].to_numpy())
    return X.to_numpy(), (table["time"] < 1095).to_numpy()


def with_gaps(make):
    def gappy(n, seed):
        X, y = make(n, seed)
        return np.where(np.random.default_rng([seed, 1]).random(X.shape) < 0.2, np.nan, X), y

    return gappy


def in_classes(draw, count):
    def classes(seed):
        X, y, X_test, y_test = draw(seed)
        edges = np.quantile(y, np.arange(1, count) / count)
        return X, np.digitize(y, edges), X_test, np.digitize(y_test, edges)

    return classes


def friedman_1(d):
    return lambda n, seed: friedman(n, d, seed)


def made_by(function, **options):
    return lambda n, seed: function(n, random_state=seed, **options)


MODERATE = normal(12, lambda X, e: 0.6 * X[:, 0] + 0.5 * X[:, 1] + 0.25 * X[:, 2] + e)
# A star marks the kinds of data that were looked at, with other seeds, when the defaults were chosen.
REGRESSION = {
    "moderate signal*": simulated(MODERATE, 250),
    "Friedman 1, small*": simulated(friedman_1(22), 300),
    "Streamflow, 10 variables*": streamflow(10),
    "Streamflow, 22 variables*": streamflow(22),
    "diabetes*": real(lambda: datasets.load_diabetes(return_X_y=True)),
    "Friedman 1, large": simulated(friedman_1(22), 10_000),
    "Friedman 1, very large": simulated(friedman_1(6), 100_000),
    "Friedman 1, a fifth missing": simulated(with_gaps(friedman_1(10)), 500),
    "Friedman 2": simulated(made_by(datasets.make_friedman2, noise=125), 100),
    "Friedman 3": simulated(made_by(datasets.make_friedman3, noise=0.1), 200),
    "sparse linear": simulated(made_by(datasets.make_regression, n_informative=5, noise=30), 200),
    "weak step": simulated(normal(6, lambda X, e: 0.6 * (X[:, 0] > 0) + e), 1000),
    "skewed, with growing noise": simulated(normal(8, lambda X, e: np.exp(0.6 * X[:, 0] + 0.3 * e)), 400),
    "PBC, log bilirubin, with gaps": real(lambda: pbc("bilirubin")),
}
CLASSES = {
    "moderate signal*": in_classes(REGRESSION["moderate signal*"], 2),
    "Friedman 1, small*": in_classes(REGRESSION["Friedman 1, small*"], 3),
    "wine*": real(lambda: datasets.load_wine(return_X_y=True)),
    "digits*": real(lambda: datasets.load_digits(return_X_y=True)),
    "Streamflow, 10 variables": in_classes(streamflow(10), 3),
    "Streamflow, 22 variables": in_classes(streamflow(22), 3),
    "Friedman 1, large": in_classes(REGRESSION["Friedman 1, large"], 3),
    "Friedman 1, very large": in_classes(REGRESSION["Friedman 1, very large"], 3),
    "nested spheres": simulated(made_by(datasets.make_hastie_10_2), 1000),
    "two moons": simulated(made_by(datasets.make_moons, noise=0.3), 100),
    "iris": real(lambda: datasets.load_iris(return_X_y=True)),
    "breast cancer": real(lambda: datasets.load_breast_cancer(return_X_y=True)),
    "PBC, death in three years, with gaps": real(lambda: pbc("death")),
}


def compare(draw, ours, theirs):
    """Return the size, the mean test score of each model, and for numbers the coverage of 90% intervals."""
    rows = []
    for seed in SEEDS:
        X, y, X_test, y_test = draw(seed)
        model, forest = ours(random_state=seed, progress=False).fit(X, y), theirs(random_state=seed).fit(X, y)
        rows.append([model.score(X_test, y_test), forest.score(X_test, y_test)])
        if ours is SCE:
            lower, upper = model.predict_interval(X_test)
            rows[-1].append(np.mean((lower <= y_test) & (y_test <= upper)))
        if len(X) >= 10_000:
            break
    return f"{len(X):,} x {X.shape[1]}", np.mean(rows, axis=0)


def accuracy(sets, ours, theirs):
    for name, draw in sets.items():
        size, figures = compare(draw, ours, theirs)
        yield f"{name} | {size}", figures


def ranks(runs=300):
    """The share of runs in which the two main drivers of the moderate signal come first and second."""
    for kind in (SCE, RandomForestRegressor):
        fits = (
            kind(random_state=s).fit(*moderate_data(np.random.default_rng(1000 + s))) for s in range(runs)
        )
        yield kind.__name__, [np.mean([max(np.argsort(-fit.feature_importances_)[:2]) == 1 for fit in fits])]


def errors(runs=50):
    """How often 95% intervals hold the mean share over all runs: three predictors, then the rest."""
    kinds = {
        "moderate signal": moderate_data,
        "Friedman 1": lambda rng: friedman(300, 10, rng),
        "AR(0.9) series": lambda rng: series(rng, 0.9, effect=0.8),
    }
    for name, draw in kinds.items():
        models = (
            SCE(n_estimators=30, random_state=s).fit(*draw(np.random.default_rng(s))) for s in range(runs)
        )
        tests = [
            wilks_importance(each, n_resamples=20, random_state=s).test() for s, each in enumerate(models)
        ]
        lower, share, upper = (np.array([t[key] for t in tests]) for key in ("lower", "importance", "upper"))
        covered = ((lower <= share.mean(axis=0)) & (share.mean(axis=0) <= upper)).mean(axis=0)
        yield name, [*covered[:3], covered[3:].mean()]


def series(rng, phi, effect=0.0):
    X = np.column_stack([ar(rng, phi) for _ in range(5)])
    return X, effect * X[:, 0] + ar(rng, phi)


def leaks(runs=20):
    """The out-of-bag NSE on pure noise, as it is and with the rows drawn one by one."""
    kinds = {
        "independent rows": lambda rng: series(rng, 0),
        "each row twice": lambda rng: [np.concatenate([each, each]) for each in series(rng, 0)],
        "AR(0.9) series": lambda rng: series(rng, 0.9),
    }
    for name, draw in kinds.items():
        fits = [
            [SCE(random_state=s, r_compatible=r).fit(*draw(np.random.default_rng(s))) for r in (False, True)]
            for s in range(runs)
        ]
        yield (
            name,
            np.mean([[goodness_of_fit(fit).measures["nse"][1] for fit in pair] for pair in fits], axis=0),
        )


TABLES = {
    "regression": lambda: accuracy(REGRESSION, SCE, RandomForestRegressor),
    "classes": lambda: accuracy(CLASSES, SCEClassifier, RandomForestClassifier),
    "ranks": ranks,
    "errors": errors,
    "leaks": leaks,
}

if __name__ == "__main__":
    for table in sys.argv[1:] or TABLES:
        print(table)
        for label, values in TABLES[table]():
            print(f"| {label} | {' | '.join(f'{value:.3f}' for value in values)} |", flush=True)
