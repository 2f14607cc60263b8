"""SCE beside scikit-learn's default forest, and its intervals: ``python -m benchmarks.stepwise_accuracy``.

Name "regression", "classes", "later", "shift", "ranks", "errors" or "leaks" to print only that table.
"""

import sys

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from sklearn import datasets
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from benchmarks.harness import shared_file
from benchmarks.stepwise import friedman
from benchmarks.wilks_level import ar, moderate_data
from pyimp.stepwise import SCE, SCEClassifier, goodness_of_fit, wilks_importance

SEEDS = range(100, 106)
N_TEST = 2000
MONTHS = np.arange(420)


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
            rows[-1].append(covered(model, X_test, y_test).mean())
        if len(X) >= 10_000:
            break
    return f"{len(X):,} x {X.shape[1]}", np.mean(rows, axis=0)


def accuracy(sets, ours, theirs):
    for name, draw in sets.items():
        size, figures = compare(draw, ours, theirs)
        yield f"{name} | {size}", figures


def series(rng, phi, effect=0.0, n=300):
    X = np.column_stack([ar(rng, phi, n) for _ in range(5)])
    return X, effect * X[:, 0] + ar(rng, phi, n)


def river(rng, hidden=0.0, warming=0.0):
    """Seasonal flows from heat and stored rain, times a slow state that no predictor shows."""
    season, n = np.sin(2 * np.pi * MONTHS / 12), len(MONTHS)
    heat, rain = 2 * season + 0.5 * ar(rng, 0.3, n) + warming * MONTHS / n, np.exp(0.5 * ar(rng, 0.2, n))
    X = np.column_stack([heat, rain, np.roll(rain, 1), *(ar(rng, 0.92, n) for _ in range(12))])
    noise = hidden * ar(rng, 0.95, n) + 0.2 * rng.normal(size=n)
    return X, np.exp(0.6 * heat + noise) * lfilter([0.3], [1, -0.7], rain)


def moved(rng, change):
    X, y = series(rng, 0.5, 1, len(MONTHS))
    return X, y + change


def walk(rng):
    *X, hidden = rng.normal(size=(6, len(MONTHS))).cumsum(axis=1) / 7
    return np.transpose(X), 0.6 * X[0] + 0.5 * hidden + 0.5 * rng.normal(size=len(MONTHS))


LATER = {
    **{f"AR({phi})": lambda rng, phi=phi: series(rng, phi, 0.8, len(MONTHS)) for phi in (0.5, 0.9, 0.97)},
    "random walk": walk,
    "a trend in the noise": lambda rng: moved(rng, MONTHS / len(MONTHS)),
    "a step in the noise": lambda rng: moved(rng, rng.integers(150, 360) < MONTHS),
    "river": river,
    "river with a hidden state": lambda rng: river(rng, hidden=0.25),
    "river that warms": lambda rng: river(rng, hidden=0.15, warming=0.8),
}


def covered(model, X, y):
    lower, upper = model.predict_interval(X)
    return (lower <= y) & (y <= upper)


def later_coverage(draw, runs):
    data = ((s, *draw(np.random.default_rng(s))) for s in range(1000, 1000 + runs))
    return [covered(SCE(random_state=s).fit(X[:300], y[:300]), X[300:], y[300:]).mean() for s, X, y in data]


def later(runs=150):
    """The coverage of the 120 rows after the 300 of training: its mean, and its SD between records."""
    for name, draw in LATER.items():
        shares = later_coverage(draw, runs)
        yield name, [np.mean(shares), np.std(shares)]


def shift():
    """How far Streamflow 22's test flows lie above their predictions, and the coverage without that."""
    X, y, X_test, y_test = streamflow(22)(0)
    X_all, y_all, rows = np.vstack([X, X_test]), np.append(y, y_test), []
    for seed in SEEDS:
        model = SCE(random_state=seed).fit(X, y)
        own = np.log(y / model.oob_prediction_)
        factor = np.exp(np.log(y_test / model.predict(X_test)).mean() - own.mean())
        windows = np.exp(pd.Series(own - own.mean()).rolling(len(y_test)).mean())
        level = covered(model, X_test, y_test / factor).mean()
        yearly = [
            covered(model.fit(X_all[:n], y_all[:n]), X_all[n : n + 12], y_all[n : n + 12])
            for n in range(len(y), len(y_all), 12)
        ]
        rows.append([factor, windows.max(), level, np.concatenate(yearly).mean()])
    labels = ["factor", "largest in training", "coverage without it", "coverage with yearly refits"]
    return zip(labels, np.mean(rows, axis=0)[:, None], strict=True)


def ranks(runs=3000):
    """How often the moderate signal's two main drivers come first and second, and the paired difference."""
    data = [(s, moderate_data(np.random.default_rng(1000 + s))) for s in range(runs)]
    ours, theirs = (
        np.array(
            [
                max(np.argsort(-kind(random_state=s).fit(*rows).feature_importances_)[:2]) == 1
                for s, rows in data
            ]
        )
        for kind in (SCE, RandomForestRegressor)
    )
    gaps = 1.0 * ours - theirs
    yield "SCE, forest, difference, its SE", [ours.mean(), theirs.mean(), gaps.mean(), gaps.std() / runs**0.5]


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
        held = ((lower <= share.mean(axis=0)) & (share.mean(axis=0) <= upper)).mean(axis=0)
        yield name, [*held[:3], held[3:].mean()]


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
    "later": later,
    "shift": shift,
    "ranks": ranks,
    "errors": errors,
    "leaks": leaks,
}

if __name__ == "__main__":
    for table in sys.argv[1:] or TABLES:
        print(table)
        for label, values in TABLES[table]():
            print(f"| {label} | {' | '.join(f'{value:.3f}' for value in values)} |", flush=True)
