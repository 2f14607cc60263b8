"""The cpfa workflow and its permutation importance, beside R's cpfa and TensorLy."""

from functools import partial

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from tensorly.regression import CP_PLSR

import pyimp
from benchmarks.harness import Row, shared_file, timed, timed_in_r

# The settings of the example on the help page of R's pficpfa.
HELP_PAGE_OPTIONS = {
    "model": "parafac2",
    "nfac": 3,
    "ratio": 0.9,
    "const": ["orthog", "uncons", "uncons", "nonneg"],
    "parameters": {
        **{"alpha": np.linspace(0, 1, 20).tolist(), "gamma": [0, 1], "cost": [0.1, 5]},
        **{"ntree": [200, 300], "nodesize": [1, 2], "size": [1, 2], "decay": [0, 1]},
        **{"rda.alpha": [0.1, 0.9], "delta": [0.1, 2], "eta": [0.3, 0.7], "max.depth": [1, 2]},
        **{"subsample": [0.75], "nrounds": [100]},
    },
}


def help_page_data():
    technical = {
        "distA": {"dname": "poisson", "lambda": 3},
        "distG": {"dname": "gamma", "shape": 2, "scale": 4},
    }
    return pyimp.simcpfa(
        (10, 11, 12, 100),
        model="parafac2",
        nfac=3,
        nclass=3,
        corresp=0.6,
        meanpred=2,
        corrpred=0.6,
        technical=technical,
        smethod="eigende",
        random_state=5,
    )


def simulated(n_samples, n_classes, seed):
    return pyimp.simcpfa(
        (20, 15, n_samples),
        nfac=3,
        nclass=n_classes,
        corresp=[0.6, 0.4, 0.1],
        smethod="eigende",
        random_state=seed,
    )


def in_r(value):
    if isinstance(value, dict):
        return f"list({', '.join(f'{key} = {in_r(each)}' for key, each in value.items())})"
    if isinstance(value, list):
        return f"c({', '.join(map(in_r, value))})"
    return str(value).upper() if isinstance(value, bool) else repr(value)


def r_cpfa(**options):
    options = {"model": "parafac"} | options
    return f"do.call(cpfa, c(list(X, factor(y), verbose = FALSE, type.out = 'measures'), {in_r(options)}))"


def on_splits_of_r(data, **options):
    """Return `options` with the splits and folds that R draws, so that accuracies can be compared."""
    drawing = {key: options[key] for key in ("nrep", "ratio", "nfolds") if key in options}
    drawn = pyimp.cpfa(
        np.c_[data.y, -data.y], data.y, model="pca", method="RDA", r_compatible=True, **drawing
    )
    return options | {"splits": drawn.splits, "foldid": [each.folds for each in drawn.replications]}


def both(data, *, warm_up=True, **options):
    """Return pyimp's and R's seconds and mean test accuracy for one replication."""
    options |= {"nfac": 3, "nrep": 1}
    given = on_splits_of_r(data, **options)
    seconds, result = timed(lambda: pyimp.cpfa(data.X, data.y, **given), warm_up=warm_up)
    code = f"mean({r_cpfa(**options)}$measure[, 2, ])"
    r_seconds, r_accuracy = timed_in_r(["cpfa"], code, X=np.moveaxis(data.X, 0, -1), y=data.y)
    return seconds, r_seconds, result.measures["acc"].mean(), r_accuracy


def row(job, target, seconds, r_seconds, ours, theirs):
    return Row(job, seconds, "R cpfa", r_seconds, target, f"accuracy {ours:.3f} against {theirs:.3f}")


def bench_default():
    yield row("default cpfa, 100 samples, 2 classes", 100, *both(simulated(100, 2, seed=100)))


def bench_many_samples():
    """R takes several minutes for these."""
    yield row("default cpfa, 400 samples, 3 classes", 100, *both(simulated(400, 3, seed=103)))
    yield row(
        "default cpfa, 2,000 samples, 5 classes, 2 folds", 100, *both(simulated(2000, 5, seed=101), nfolds=2)
    )


def bench_accuracy():
    """R takes several minutes for these."""
    pairs = [both(simulated(100, 2, seed), warm_up=False)[2:] for seed in range(10)]
    (ours, theirs), se = np.mean(pairs, axis=0), np.std(np.diff(pairs), ddof=1) / np.sqrt(len(pairs))
    note = f"mean test accuracy {ours:.3f}, R {theirs:.3f}; se of the difference {se:.3f}"
    yield Row("default cpfa on 10 data sets, accuracy only", note=note)


def importance_rows(n_samples):
    """The classifiers are tuned on one grid point each, which saves R minutes of tuning."""
    data = simulated(n_samples, 2, seed=102)
    grids = {"alpha": 0.5, "gamma": 0.1, "cost": 1, "ntree": 100, "nodesize": 4, "size": 4, "decay": 0.1}
    grids |= {"rda.alpha": 0.5, "delta": 0.1, "eta": 0.1, "max.depth": 2, "subsample": 0.8, "nrounds": 100}
    options = {"nfac": 3, "nfolds": 3, "align": True, "parameters": grids}
    setup = f"out <- {r_cpfa(family='binomial', **options)}"
    for job, kind, model, as_r in [
        ("marginal", "marginal", "ridge", False),
        ("conditional by ridge", "conditional", "ridge", False),
        ("conditional by forest", "conditional", "rf", False),
        ("conditional by forest, r_compatible", "conditional", "rf", True),
    ]:
        result = pyimp.cpfa(data.X, data.y, r_compatible=as_r, **options)
        shuffle = partial(pyimp.pficpfa, result, conditional_model=model if kind == "conditional" else None)
        seconds, _ = timed(lambda shuffle=shuffle: shuffle().to_frame())
        code = f"nrow(pficpfa(out, type = '{kind}', conditional.model = '{model}'))"
        r_seconds, _ = timed_in_r(["cpfa"], code, setup=setup, X=np.moveaxis(data.X, 0, -1), y=data.y)
        yield Row(f"pficpfa, {n_samples:,} samples, {job}", seconds, "R cpfa", r_seconds, 50)


def bench_importance():
    yield from importance_rows(100)
    yield from importance_rows(1000)


def bench_four_way_example():
    data = help_page_data()
    options = on_splits_of_r(data, **HELP_PAGE_OPTIONS)

    def job():
        result = pyimp.cpfa(data.X, data.y, **options)
        pyimp.pficpfa(result, nshuffles=5).to_frame()
        return result.measures["acc"].mean()

    seconds, ours = timed(job)
    call = r_cpfa(align=True, family="multinomial", **HELP_PAGE_OPTIONS)
    code = f"out <- {call}; pficpfa(out, nshuffles = 5); mean(out$measure[, 2, ])"
    r_seconds, theirs = timed_in_r(["cpfa"], code, X=data.X, y=data.y)
    yield row(
        "ragged 4-way Parafac2, six methods, 5 replications, pficpfa", 1, seconds, r_seconds, ours, theirs
    )


class TensorLyNPLS(RegressorMixin, BaseEstimator):
    def __init__(self, n_components=1):
        self.n_components = n_components

    def fit(self, X, y):
        self.model_ = CP_PLSR(self.n_components).fit(X, y)
        return self

    def predict(self, X):
        return self.model_.predict(X).ravel()


def sugar():
    """Return the spectra, with NaN for scatter, and the ash content."""
    data = np.load(shared_file("data/multiway/sugar_fluorescence.npz"))
    scatter = data["emission"][:, None] < data["excitation"] + 20
    return np.where(scatter, np.nan, data["X"].astype(float)), data["ash"].astype(float)


def rmse_by_grid_search(X, y, result):
    """Return the mean test RMSE of TensorLy's N-PLS, tuned on the splits and folds of a result."""
    X, errors = np.nan_to_num(X), []  # The gaps are alike in all samples, so centring leaves them 0.
    for each in result.replications:
        grid, folds = {"n_components": result.nfac}, PredefinedSplit(each.folds)
        search = GridSearchCV(TensorLyNPLS(), grid, cv=folds, scoring="neg_mean_squared_error")
        search.fit(X[each.train], y[each.train])
        errors.append(root_mean_squared_error(y[each.test], search.predict(X[each.test])))
    return np.mean(errors)


def bench_npls():
    X, y = sugar()
    seconds, result = timed(
        lambda: pyimp.cpfa(X, y, family="gaussian", model="npls", method="PLR", splits="random")
    )
    peer_seconds, theirs = timed(lambda: rmse_by_grid_search(X, y, result), warm_up=False)
    note = f"RMSE {result.selected['rmse'].mean():.3f} against {theirs:.3f}"
    job = "N-PLS of the sugar data, 1 to 8 components, 10 folds, 5 replications"
    yield Row(job, seconds, "TensorLy, GridSearchCV", peer_seconds, 3, note)
