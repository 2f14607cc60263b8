"""Size and power of the tests over refits, beside Nadeau and Bengio's on the same folds and hidimstat's.

python -m benchmarks.refits_level [level] [peers] [pbc] [sage] [--runs N]
"""

import contextlib
import io
import itertools
import os
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import pyimp
from benchmarks.harness import print_rates
from benchmarks.permutation_level import dependent, respond


def learner(name, classes):
    if name == "linear":
        return LogisticRegression() if classes else Ridge()
    if name == "forest":
        return (RandomForestClassifier if classes else RandomForestRegressor)(
            15, max_features=0.5, min_samples_leaf=5
        )
    import lightgbm

    booster = lightgbm.LGBMClassifier if classes else lightgbm.LGBMRegressor
    return booster(n_estimators=30, num_leaves=8, min_child_samples=10, max_bin=63, verbose=-1, n_jobs=1)


def draw(seed, name, classes, n_rows):
    """A linear learner gets a signal that it can express. Features 1 and 4 are null, and 2 is weak."""
    rng = np.random.default_rng([seed, n_rows, classes])
    X, signal = dependent("linear" if name == "linear" or seed % 2 else "square", rng, n_rows, 6)
    return X, respond(signal, rng, classes)


def nadeau_bengio(result, splits):
    by_row = result.by_row().to_numpy()
    folds = np.array([by_row[test].sum(axis=0) for _, test in splits])
    se = folds.std(axis=0, ddof=1) * np.sqrt(1 / len(splits) + 1 / (len(splits) - 1))
    return stats.t.sf(folds.mean(axis=0) / np.where(se > 0, se, np.inf), len(splits) - 1)


def rates(test, name, classes, n_rows, runs, first_seed=0):
    """Return how often the correlated null, the independent null and the weak feature are rejected.

    The second row is Nadeau and Bengio's test of the same importances.
    """
    rejected = []
    for seed in range(first_seed, first_seed + runs):
        X, y = draw(seed, name, classes, n_rows)
        splits = list(KFold(5, shuffle=True, random_state=seed).split(X))
        options = {
            "cv": "oob" if "oob" in test else splits,
            "features": [1, 4, 2],
            "random_state": seed,
            "progress": False,
        }
        if test == "LOCO":
            result = pyimp.loco_importance(learner(name, classes), X, y, **options)
        else:
            result = pyimp.permutation_importance(
                learner(name, classes), X, y, conditional="conditional" in test, **options
            )
        rejected.append([result.test()["p_value"] < 0.05, nadeau_bengio(result, splits) < 0.05])
    return np.mean(rejected, axis=0)


def level(runs, first_seed):
    rows = {}
    jobs = list(itertools.product(["conditional", "LOCO"], ["linear", "forest", "boosting"]))
    for (test, name), classes, n_rows in itertools.product(
        [*jobs, ("oob, conditional", "forest")], [False, True], [200, 400]
    ):
        own, theirs = rates(test, name, classes, n_rows, runs, first_seed)
        rows[test, name, classes, n_rows] = [*own, theirs[2]]
    table = pd.DataFrame(rows, ["null, correlated", "null, independent", "weak", "weak, Nadeau-Bengio"]).T
    yield table.groupby(level=[0, 1], sort=False).mean()
    yield table.groupby(level=[0, 3], sort=False).mean()


def peers(runs, first_seed):
    import hidimstat

    rows = {}
    for test, name, n_rows in itertools.product(["conditional", "LOCO"], ["linear", "boosting"], [200, 400]):
        rejected = []
        for seed in range(first_seed, first_seed + runs):
            X, y = draw(seed, name, False, n_rows)
            shared = {"estimators": learner(name, False), "cv": KFold(5, shuffle=True, random_state=seed)}
            peer = (
                hidimstat.LOCOCV(**shared)
                if test == "LOCO"
                else hidimstat.CFICV(**shared, n_permutations=10, random_state=seed)
            )
            with contextlib.redirect_stderr(io.StringIO()):
                peer.fit(X, y).importance(X, y)
            rejected.append(peer.pvalues_[[1, 4, 2]] < 0.05)
        own, theirs = rates(test, name, False, n_rows, runs, first_seed)[0], np.mean(rejected, axis=0)
        rows[test, name, n_rows] = [own[:2].mean(), own[2], theirs[:2].mean(), theirs[2]]
    yield pd.DataFrame(rows, ["null", "weak", "null, hidimstat", "weak, hidimstat"]).T


def pbc_verdicts(seed):
    """Return the test of a forest on death within three years, with a noise column and a noise category."""
    data, rng = (
        pd.read_csv(Path(os.environ["PYIMP_DATA"], "data/tabular/pbc.csv")),
        np.random.default_rng(seed),
    )
    data = data[(data["time"] >= 1095) | (data["status"] == 2)]
    X = data.drop(columns=["id", "time", "status"]).assign(
        noise=rng.normal(size=len(data)), kind=rng.choice(list("abcd"), len(data))
    )
    encode = make_column_transformer(
        (OneHotEncoder(), ["sex", "kind"]), remainder=SimpleImputer(strategy="median")
    )
    forest = make_pipeline(encode, RandomForestClassifier())
    return (
        pyimp.permutation_importance(forest, X, data["time"] < 1095, cv=5, random_state=seed, progress=False)
        .test()
        .set_index("name")
    )


def pbc(runs, first_seed):
    found = [
        [table["importance"].idxmax() == "bili", *(table["p_adjusted"][["bili", "noise", "kind"]] < 0.05)]
        for table in map(pbc_verdicts, range(first_seed, first_seed + 20))
    ]
    yield (
        pd.DataFrame(found, columns=["bili first", "bili significant", "noise", "noise category"])
        .mean()
        .to_frame("of 20 seeds")
    )


def sage(runs, first_seed):
    """Feature 3 is independent of the response, though the model uses it. The truth is from 100,000 rows."""
    rng, rows = np.random.default_rng(first_seed), {}

    def predict(X):
        return 0.8 * X[:, 0] + 0.2 * X[:, 1] + 0.25 * X[:, 2] + 0.05 * X[:, 3]

    def importance(n_rows, noise):
        X, signal = dependent("linear", rng, n_rows, 4)
        return pyimp.sage_importance(predict, X, signal + noise(X), random_state=rng, progress=False).test()

    noises = {
        "normal": lambda X: rng.normal(size=len(X)),
        "heavy, unequal": lambda X: rng.standard_t(5, len(X)) * np.exp(X[:, 2] / 3),
    }
    for name, noise in noises.items():
        truth = importance(100_000, noise)["importance"]
        tables = [importance(200, noise) for _ in range(runs)]
        covered = np.mean([(each["lower"] < truth) & (truth < each["upper"]) for each in tables], axis=0)
        rows[name] = [np.mean([each["p_value"][3] < 0.05 for each in tables]), covered.min(), covered.mean()]
    yield pd.DataFrame(rows, ["null", "least coverage", "mean coverage"]).T


if __name__ == "__main__":
    print_rates(__doc__, [level, peers, pbc, sage], 60)
