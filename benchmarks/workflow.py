"""The cpfa workflow and its permutation importance, beside R's cpfa."""

import numpy as np

import pyimp
from benchmarks.harness import Row, timed, timed_in_r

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


def both(data, *, warm_up=True, **options):
    """Return pyimp's and R's seconds and mean test accuracy for one replication."""
    seconds, result = timed(lambda: pyimp.cpfa(data.X, data.y, nfac=3, nrep=1, **options), warm_up=warm_up)
    r_seconds, r_accuracy = timed_in_r(
        ["cpfa"],
        f"mean({r_cpfa(nfac=3, nrep=1, **options)}$measure[, 2, ])",
        X=np.moveaxis(data.X, 0, -1),
        y=data.y,
    )
    return seconds, r_seconds, result.measures["acc"].mean(), r_accuracy


def bench_default():
    seconds, r_seconds, ours, theirs = both(simulated(100, 2, seed=100))
    yield Row(
        "cpfa, six default grids, 100 x 20 x 15, one replication",
        seconds,
        "R cpfa",
        r_seconds,
        50,
        f"accuracy {ours:.3f}, R {theirs:.3f}, on different splits",
    )


def bench_many_samples():
    seconds, r_seconds, ours, theirs = both(simulated(2000, 5, seed=101), nfolds=2, warm_up=False)
    yield Row(
        "the same, 2000 samples, 5 classes, 2 folds",
        seconds,
        "R cpfa",
        r_seconds,
        10,
        f"accuracy {ours:.3f}, R {theirs:.3f}, on different splits",
    )


def bench_accuracy():
    """Ten data sets, with pyimp's defaults on R's splits and folds. R takes a quarter of an hour."""
    rows = []
    for seed in range(10):
        data = simulated(100, 2, seed)
        drawn = pyimp.cpfa(data.X, data.y, nrep=1, method="RDA", r_compatible=True)
        result = pyimp.cpfa(data.X, data.y, nfac=3, splits=drawn.splits, foldid=[drawn.replications[0].folds])
        code = f"mean({r_cpfa(nfac=3, nrep=1)}$measure[, 2, ])"
        rows.append(
            [
                result.measures["acc"].mean(),
                timed_in_r(["cpfa"], code, X=np.moveaxis(data.X, 0, -1), y=data.y)[1],
            ]
        )
    (ours, theirs), se = np.mean(rows, axis=0), np.std(np.diff(rows), ddof=1) / np.sqrt(len(rows))
    note = f"mean test accuracy {ours:.3f}, R {theirs:.3f}; se of the difference {se:.3f}"
    yield Row("default cpfa on 10 data sets, accuracy only", note=note)


def bench_importance():
    """The classifiers are tuned on one grid point each, which pficpfa's time does not depend on."""
    data = simulated(100, 2, seed=102)
    grids = {"alpha": 0.5, "gamma": 0.1, "cost": 1, "ntree": 100, "nodesize": 4, "size": 4, "decay": 0.1}
    grids |= {"rda.alpha": 0.5, "delta": 0.1, "eta": 0.1, "max.depth": 2, "subsample": 0.8, "nrounds": 100}
    result = pyimp.cpfa(data.X, data.y, nfac=3, nfolds=3, parameters=grids)
    setup = f"out <- {r_cpfa(nfac=3, nfolds=3, align=True, family='binomial', parameters=grids)}"
    for kind, model in [("marginal", "ridge"), ("conditional", "ridge"), ("conditional", "rf")]:
        seconds, _ = timed(
            lambda kind=kind, model=model: pyimp.pficpfa(
                result, type=kind, conditional_model=model
            ).to_frame()
        )
        code = f"nrow(pficpfa(out, type = '{kind}', conditional.model = '{model}'))"
        r_seconds, _ = timed_in_r(["cpfa"], code, setup=setup, X=np.moveaxis(data.X, 0, -1), y=data.y)
        yield Row(
            f"pficpfa, {kind}{f' by {model}' * (kind != 'marginal')}, six methods, 5 replications",
            seconds,
            "R cpfa",
            r_seconds,
            50,
        )


def bench_four_way_example():
    data = help_page_data()

    def job():
        result = pyimp.cpfa(data.X, data.y, **HELP_PAGE_OPTIONS)
        pyimp.pficpfa(result, nshuffles=5).to_frame()
        return result.measures["acc"].mean()

    seconds, ours = timed(job)
    call = r_cpfa(align=True, family="multinomial", **HELP_PAGE_OPTIONS)
    code = f"out <- {call}; pficpfa(out, nshuffles = 5); mean(out$measure[, 2, ])"
    r_seconds, theirs = timed_in_r(["cpfa"], code, X=data.X, y=data.y)
    yield Row(
        "ragged 4-way Parafac2, six methods, 5 replications, pficpfa",
        seconds,
        "R cpfa",
        r_seconds,
        1,
        f"accuracy {ours:.3f}, R {theirs:.3f}, on different splits",
    )
