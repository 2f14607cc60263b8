"""How often the tests of `permutation_importance` reject, and how often its intervals cover.

python -m benchmarks.permutation_level [conditional] [wide] [real] [serial] [scorers] [components] [--runs N]
"""

import itertools

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from sklearn import datasets
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import pyimp
from benchmarks.harness import print_rates

KINDS = ["linear", "square", "sine", "product", "spread", "count", "step", "gaps"]
MODELS = ["forest", "boosting", "polynomial"]


def dependent(kind, rng, n_rows, n_columns):
    """Return features and a signal. Column 1 follows column 0 and adds nothing; column 2 is weak but real."""
    X = rng.normal(size=(n_rows, n_columns))
    u, noise = X[:, 0], rng.normal(size=n_rows)
    shapes = {
        "square": (u**2 - 1) / np.sqrt(2),
        "sine": 1.4 * np.sin(2 * u),
        "product": u * X[:, 3],
        "step": np.sign(u),
        "spread": 1.66 * (np.abs(u) - 0.8),
    }
    signal = shapes.get(kind, u)
    X[:, 1] = 0.8 * signal + 0.6 * noise
    if kind == "spread":
        X[:, 1] = 1.2 * np.abs(u) * noise
    elif kind == "count":
        X[:, 1] = rng.poisson(np.exp(1 + u))
    elif kind == "gaps":
        X[:, 1] = np.where(u + 0.5 * rng.normal(size=n_rows) > 0, noise, np.nan)
    return X, signal + 0.25 * X[:, 2]


def respond(signal, rng, classes):
    """Return the signal plus unit noise; for classes, whether that is positive."""
    y = signal + rng.normal(size=len(signal))
    return y > 0 if classes else y


def polynomial(X):
    """Return lines, squares and marks of the gaps, with the products of the first six columns."""
    filled = np.nan_to_num(X)
    products = [filled[:, a] * filled[:, b] for a, b in itertools.combinations(range(min(6, X.shape[1])), 2)]
    return np.column_stack([filled, filled**2, np.isnan(X[:, 1]), *products])


def fitted(name, X, y):
    """Fit a model that is small enough to lean on whatever follows the signal."""
    import lightgbm

    classes = y.dtype == bool
    if name == "polynomial":
        final = LogisticRegression(C=0.1) if classes else Ridge(40)
        return make_pipeline(FunctionTransformer(polynomial), StandardScaler(), final).fit(X, y)
    settings = {"n_estimators": 30, "num_leaves": 8, "min_child_samples": 10, "colsample_bytree": 0.7}
    if name == "forest":
        from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

        forest = RandomForestClassifier if classes else RandomForestRegressor
        return forest(20, max_features=1 / 3, min_samples_leaf=5, random_state=0).fit(X, y)
    booster = lightgbm.LGBMClassifier if classes else lightgbm.LGBMRegressor
    return booster(**settings, max_bin=63, verbose=-1, n_jobs=1, random_state=0).fit(X, y)


def rejections(model, X, y, seed, n_train=200, **options):
    """Return whether each of the tests rejects at 5%, on the rows after the first `n_train`."""
    options = {"loss": "neg_log_loss" if y.dtype == bool else "mse", "features": [1, 2]} | options
    if options.get("conditional"):
        options = {"X_train": X[:n_train], "y_train": y[:n_train]} | options
    result = pyimp.permutation_importance(
        model, X[n_train:], y[n_train:], random_state=seed, progress=False, **options
    )
    return result.test(correction=None)["p_value"].to_numpy() < 0.05


def conditional_rates(kind, model, classes, n_columns, runs, first_seed=0, conditional=True, **options):
    """Return the share of runs that reject the null feature and the weak one."""
    rejected = []
    for seed in range(first_seed, first_seed + runs):
        rng = np.random.default_rng([seed, KINDS.index(kind), MODELS.index(model), classes, n_columns])
        X, signal = dependent(kind, rng, 400, n_columns)
        y = respond(signal, rng, classes)
        rejected.append(
            rejections(fitted(model, X[:200], y[:200]), X, y, seed, conditional=conditional, **options)
        )
    return np.mean(rejected, axis=0)


def conditional(runs, first_seed):
    rows = [
        (
            kind,
            model,
            "classes" if classes else "numbers",
            width,
            *conditional_rates(kind, model, classes, width, runs, first_seed),
        )
        for kind, model, classes, width in itertools.product(KINDS, MODELS, [False, True], [6, 50])
    ]
    table = pd.DataFrame(rows, columns=["dependence", "model", "response", "columns", "null", "weak"])
    for key in table.columns[:4]:
        yield table.groupby(key, sort=False).agg(
            null=("null", "mean"), worst=("null", "max"), weak=("weak", "mean")
        )
    yield table.nlargest(4, "null").set_index("dependence")


def wide(runs, first_seed):
    """With so many columns, each is conditioned on its closest relatives only."""
    rows = {kind: conditional_rates(kind, "boosting", False, 1000, runs, first_seed) for kind in KINDS}
    table = pd.DataFrame(rows, ["null", "weak"]).T
    yield pd.concat([table, table.mean().to_frame("all").T])


def real(runs, first_seed):
    """Test the column that follows the simulated signal most closely, and plays no part in it."""
    rows = {}
    for name, model, classes in itertools.product(
        ["diabetes", "breast_cancer", "wine"], MODELS, [False, True]
    ):
        data = StandardScaler().fit_transform(getattr(datasets, f"load_{name}")().data)
        rejected = []
        for seed in range(first_seed, first_seed + runs):
            rng = np.random.default_rng([seed, MODELS.index(model), classes])
            X = rng.permutation(rng.permutation(data, axis=1))
            signal = np.abs(X[:, 0]) * (1 + 0.3 * np.tanh(X[:, 3])) + np.tanh(2 * X[:, 4])
            closest = 5 + np.abs(np.corrcoef(signal, X[:, 5:].T)[0, 1:]).argmax()
            X[:, [1, closest]] = X[:, [closest, 1]]
            y, half = respond(signal - signal.mean() + 0.25 * X[:, 2], rng, classes), len(X) // 2
            rejected.append(rejections(fitted(model, X[:half], y[:half]), X, y, seed, half, conditional=True))
        rows[name, model, "classes" if classes else "numbers"] = np.mean(rejected, axis=0)
    table = pd.DataFrame(rows, ["null", "weak"]).T
    yield table.groupby(level=0).agg(null=("null", "mean"), worst=("null", "max"), weak=("weak", "mean"))


def series(rng, phi, n_rows):
    """Return a stationary autoregression with variance 1."""
    return lfilter([np.sqrt(1 - phi**2)], [1, -phi], rng.normal(size=n_rows + 200))[200:]


def serial_rates(phi, noise_phi, runs, first_seed=0, model="forest", classes=False, **options):
    """Return the share of runs that reject an independent series and a weak one, in the following year."""
    rejected = []
    for seed in range(first_seed, first_seed + runs):
        rng = np.random.default_rng(seed)
        X = np.column_stack(
            [series(rng, each, 730) for each in (0.6 * (phi > 0), phi, 0.3 * (phi > 0), phi, 0)]
        )
        y = 0.7 * X[:, 0] + 0.2 * X[:, 2] + series(rng, noise_phi, 730)
        y = y > 0 if classes else y
        own = fitted(model, X[:365], y[:365])
        rejected.append(rejections(own, X, y, seed, 365, features=[1, 3, 2], **options))
    rates = np.mean(rejected, axis=0)
    return rates[:2].mean(), rates[2]


def serial(runs, first_seed):
    ways = {
        "marginal": {},
        "marginal, polynomial": {"model": "polynomial"},
        "conditional": {"conditional": True},
        "classes": {"classes": True},
        "AUC": {"classes": True, "loss": "roc_auc"},
    }
    rows = {
        (way, phi, noise_phi): serial_rates(phi, noise_phi, runs, first_seed, **options)
        for (way, options), (phi, noise_phi) in itertools.product(
            ways.items(), [(0, 0), (0.6, 0.6), (0.95, 0.9)]
        )
    }
    yield pd.DataFrame(rows, ["null", "weak"]).T.rename_axis(["test", "feature", "noise"])


def scorer_rates(loss, share, conditional, runs, first_seed=0):
    """Return how often a null and a weak feature are rejected, and the strong one's interval covers."""
    rng, classes = np.random.default_rng(first_seed), share is not None

    def draw(n_rows):
        X, signal = dependent("square", rng, n_rows, 4)
        X[:, 1] = X[:, 1] if conditional else rng.normal(size=n_rows)
        y = signal + 0.25 * X[:, 2] + rng.normal(size=n_rows)
        return X, y > {0.5: -0.15, 0.12: 1.6}[share] if classes else y

    outcomes = []
    for seed in range(runs):
        if seed % 20 == 0:
            model, options = (
                fitted("polynomial", *draw(200)),
                {"loss": loss, "conditional": conditional, "progress": False},
            )
            truth = pyimp.permutation_importance(
                model, *draw(40_000), features=[0], n_repeats=2, random_state=0, **options
            )
        table = pyimp.permutation_importance(
            model, *draw(200), features=[0, 1, 2], random_state=seed, **options
        ).test()
        covers = table.lower[0] < truth.importances.mean() < table.upper[0]
        outcomes.append([*(table.p_value[1:] < 0.05), covers])
    return np.mean(outcomes, axis=0)


def scorers(runs, first_seed):
    losses = [
        ("roc_auc", 0.5),
        ("roc_auc", 0.12),
        ("neg_log_loss", 0.12),
        ("mse", None),
        ("neg_mean_absolute_error", None),
    ]
    slow = [("f1", 0.5), ("average_precision", 0.12), ("neg_median_absolute_error", None)]
    rows = {
        (loss, share or "", "conditional" if how else "marginal"): scorer_rates(
            loss, share, how, runs // 5 if (loss, share) in slow else runs, first_seed
        )
        for (loss, share), how in itertools.product(losses + slow, [False, True])
    }
    yield pd.DataFrame(rows, ["null", "weak", "coverage"]).T.rename_axis(["loss", "events", "shuffle"])


def component_rates(kind, n_samples, n_covariates, runs, first_seed=0, **options):
    """Return how often `pficpfa` rejects a null component, and the one that it follows."""
    rejected = []
    for seed in range(first_seed, first_seed + runs):
        rng = np.random.default_rng([seed, KINDS.index(kind), n_covariates])
        features, signal = dependent(kind, rng, n_samples, 2 + n_covariates)
        # Two components with their own, known weights: the source, and the null one that follows it.
        weights = [np.linalg.qr(rng.normal(size=(6, 2)))[0] for _ in range(2)]
        X = np.einsum("ir,jr,kr->ijk", (features[:, :2] / features[:, :2].std(axis=0) + 3) * [2, 1], *weights)
        X += 0.001 * rng.normal(size=X.shape)
        y = respond(2 * (signal - np.median(signal)), rng, True)
        settings = {
            "nfac": 2,
            "nstart": 1,
            "nfolds": 3,
            "method": ["RDA", "RF"],
            "nrep": 10,
            "progress": False,
        }
        grids = {"rda.alpha": 0.5, "delta": 0, "ntree": 30, "nodesize": 2}
        result = pyimp.cpfa(X, y, features[:, 2:], parameters=grids, **settings)
        table = pyimp.pficpfa(result, type="conditional", random_state=seed, progress=False, **options).test()
        rejected.append((table["p_value"][:4] < 0.05).to_numpy().reshape(2, 2).mean(axis=1)[::-1])
    return np.mean(rejected, axis=0)


def components(runs, first_seed):
    sizes = [(200, 2), (50, 30)]
    rows = {
        (kind, n, 2 + more): component_rates(kind, n, more, runs // 2, first_seed)
        for (n, more), kind in itertools.product(sizes, ["linear", "square", "sine", "step"])
    }
    yield pd.DataFrame(rows, ["null", "source"]).T.rename_axis(["dependence", "samples", "features"])


if __name__ == "__main__":
    print_rates(__doc__, [conditional, wide, real, serial, scorers, components], 100)
