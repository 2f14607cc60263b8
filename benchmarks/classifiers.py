"""Each method's default grid in 10 folds, against R's package and the fastest Python library.

Where a peer is slow, the first few folds are run and the time is scaled up to 10.
"""

import warnings
from functools import partial

import numpy as np

from benchmarks.harness import Row, Unavailable, timed, timed_in_r
from pyimp.classifiers import GBM, NN, PLR, RDA, RF, SVM, SVMRegressor
from pyimp.classifiers._base import CodedRows, deal_folds, grid_points

N_FOLDS = 10
SHAPES = [(80, 2), (1600, 5)]
# The R code of each method gives the labels of `new` at grid point `at`, as cpfa would fit it.
R_LOOP = """
points <- expand.grid({grid})
rowMeans(sapply(seq_len(n_run) - 1, function(fold) {{
  x <- X[folds != fold, ]; codes <- y[folds != fold]; labels <- factor(codes); new <- X[folds == fold, ]
  sapply(seq_len(nrow(points)), function(row) {{
    at <- points[row, ]
    mean({{ {code} }} != y[folds == fold])
  }})
}}))"""


def problem(n_rows, n_classes):
    """Return three standardised features, overlapping classes of one size (so of weight 1), and folds."""
    rng = np.random.default_rng(1)
    y = rng.permutation(np.arange(n_rows) % n_classes)
    X = rng.normal(size=(n_classes, 3))[y] + rng.normal(size=(n_rows, 3))
    return (X - X.mean(axis=0)) / X.std(axis=0), y, deal_folds(y, N_FOLDS)


def fold_errors(predict_grid, X, y, folds, n_run):
    """Return each point's mean error, given a function that predicts held-out rows at every point."""
    masks = [folds == fold for fold in range(n_run)]
    with warnings.catch_warnings(action="ignore"):
        return np.mean([np.mean(predict_grid(X[~out], y[~out], X[out]) != y[out], 1) for out in masks], 0)


def own_errors(method, X, y, folds, n_run):
    model, grid = method(), method.check_grid({})
    if "random_state" in model.get_params():
        model.set_params(random_state=0)
    if n_run == N_FOLDS:
        return model.tune(X, y, folds, grid).errors

    def predict_grid(X, y, new):
        return model._predict_grid(CodedRows(X, y, np.ones(y.max() + 1)), new, grid, 0)

    return fold_errors(predict_grid, X, y, folds, n_run)


def in_r(package, code):
    def run(grid, X, y, folds, n_run):
        values = ", ".join(f"{name} = c{tuple(each)}" for name, each in grid.items())
        job = R_LOOP.format(grid=values, code=code)
        return timed_in_r([package], job, X=X, y=y, folds=folds, n_run=n_run)

    return run


def in_python(predict_grid, scale=1):
    def run(grid, X, y, folds, n_run):
        job = partial(fold_errors, partial(predict_grid, grid), X, y, folds, n_run)
        seconds, errors = timed(job, warm_up=False)
        return scale * seconds, errors

    return run


def compare(method, peers, folds_run=(N_FOLDS, N_FOLDS)):
    """Yield a row for each shape and peer. `folds_run` is the number of folds run at each shape."""
    grid = method.check_grid({})
    for (n_rows, n_classes), n_run in zip(SHAPES, folds_run, strict=True):
        data = problem(n_rows, n_classes)
        own_run = N_FOLDS if method is SVM else n_run  # Its folds share their kernel.
        own_errors(method, *problem(20, n_classes), 1 if method in (RF, GBM) else N_FOLDS)
        seconds, errors = timed(partial(own_errors, method, *data, own_run), warm_up=False)
        for peer, run in peers.items():
            peer_seconds, peer_errors = run(grid, *data, n_run)
            yield Row(
                f"{method.__name__} grid, {n_rows} rows, {n_classes} classes",
                seconds * N_FOLDS / own_run,
                peer,
                peer_seconds * N_FOLDS / n_run,
                note=f"least CV error {min(errors):.3f} against {min(peer_errors):.3f}; "
                f"folds run: {own_run} and {n_run}",
            )


def bench_plr():
    def in_cv_glmnet(grid, X, y, folds, n_run):
        code = """sapply(alphas, function(alpha) min(cv.glmnet(
            X, factor(y), family = if (max(y) > 1) "multinomial" else "binomial", foldid = folds + 1,
            alpha = alpha, type.measure = "class", standardize = FALSE)$cvm))"""
        return timed_in_r(["glmnet"], code, X=X, y=y, folds=folds, alphas=np.array(grid["alpha"]))

    def paths(grid, X, y, new):
        try:
            from glmnet import LogitNet
        except ImportError:
            raise Unavailable("python-glmnet is not installed") from None
        predicted = []
        for alpha in grid["alpha"]:
            model = LogitNet(alpha=alpha, n_splits=0, standardize=False).fit(X, y)
            labels = model.predict(new, lamb=model.lambda_path_).T
            predicted.append(np.pad(labels, [(0, 100 - len(labels)), (0, 0)], mode="edge"))
        return np.concatenate(predicted)

    yield from compare(PLR, {"R glmnet": in_cv_glmnet, "python-glmnet": in_python(paths)})


def bench_svm():
    from sklearn.svm import SVC

    def machines(grid, X, y, new):
        return [SVC(gamma=at["gamma"], C=at["cost"]).fit(X, y).predict(new) for at in grid_points(grid)]

    code = "predict(svm(x, labels, gamma = at$gamma, cost = at$cost, scale = FALSE, fitted = FALSE), new)"
    yield from compare(SVM, {"R e1071": in_r("e1071", code), "scikit-learn": in_python(machines)}, (10, 1))


def bench_svm_for_numbers():
    from sklearn.model_selection import GridSearchCV, PredefinedSplit
    from sklearn.svm import SVR

    grid, rng = SVMRegressor.check_grid({}), np.random.default_rng(0)
    for n_rows in (80, 1600):
        X, folds = rng.normal(size=(n_rows, 3)), np.arange(n_rows) % N_FOLDS
        y = np.sin(X[:, 0]) + 0.5 * X[:, 1] * X[:, 2] + 0.5 * rng.normal(size=n_rows)
        seconds, ours = timed(partial(SVMRegressor().tune, X, y, folds, grid))
        points, score = {"gamma": grid["gamma"], "C": grid["cost"]}, "neg_mean_squared_error"
        search = GridSearchCV(SVR(), points, cv=PredefinedSplit(folds), scoring=score, refit=False)
        peer_seconds, _ = timed(partial(search.fit, X, y / y.std()), warm_up=False)
        note = f"least RMSE {ours.errors.min():.3f} against {y.std() * np.sqrt(-search.best_score_):.3f}"
        yield Row(f"SVM grid, {n_rows} rows, numbers", seconds, "scikit-learn", peer_seconds, 5, note)


def bench_nn():
    from sklearn.neural_network import MLPClassifier

    def networks(grid, X, y, new):
        make = partial(MLPClassifier, activation="logistic", solver="lbfgs", max_iter=100, random_state=0)
        return [make([at["size"]], alpha=at["decay"]).fit(X, y).predict(new) for at in grid_points(grid)]

    code = """fit <- nnet(x, class.ind(labels), size = at$size, decay = at$decay, rang = 0.5, trace = FALSE)
        max.col(predict(fit, new)) - 1"""
    peers = {"R nnet": in_r("nnet", code), "scikit-learn (log loss)": in_python(networks)}
    yield from compare(NN, peers, (10, 1))


def bench_rda():
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    def discriminants(grid, X, y, new):
        make = partial(LinearDiscriminantAnalysis, solver="lsqr")
        return [make(shrinkage=1 - alpha).fit(X, y).predict(new) for alpha in grid["alpha"]]

    code = """equal <- rep(1, max(y) + 1) / (max(y) + 1)
        fit <- rda(t(x), codes, prior = equal, alpha = at$alpha, delta = at$delta)
        predict(fit, x = t(x), y = codes, xnew = t(new)) - 1"""
    peers = {
        "R rda": in_r("rda", code),
        "scikit-learn (alpha only; it has no delta)": in_python(discriminants),
    }
    yield from compare(RDA, peers)


def bench_rf():
    from sklearn.ensemble import RandomForestClassifier

    def forests(grid, X, y, new):
        make = partial(RandomForestClassifier, max(grid["ntree"]) // 16, random_state=0)
        return [make(min_samples_split=size + 1).fit(X, y).predict(new) for size in grid["nodesize"]]

    code = "predict(randomForest(x, labels, ntree = at$ntree, nodesize = at$nodesize), new)"
    peers = {
        "R randomForest": in_r("randomForest", code),
        "scikit-learn (largest ntree only, from 1/16 of its trees)": in_python(forests, scale=16),
    }
    yield from compare(RF, peers, (2, 1))


def bench_gbm():
    import xgboost

    def boosters(grid, X, y, new):
        train, test, predicted = xgboost.DMatrix(X, y), xgboost.DMatrix(new), []
        loss = {"objective": "multi:softmax", "num_class": y.max() + 1}
        for at in grid_points({name: grid[name] for name in grid if name != "nrounds"}):
            settings = at | (loss if y.max() > 1 else {"objective": "binary:logistic"}) | {"nthread": 1}
            model = xgboost.train(settings, train, max(grid["nrounds"]))
            predicted += [model.predict(test, iteration_range=(0, end)).round() for end in grid["nrounds"]]
        return predicted

    code = """loss <- if (max(y) > 1) list(objective = "multi:softmax", num_class = max(y) + 1) else
          list(objective = "binary:logistic")
        settings <- c(loss, eta = at$eta, max_depth = at$max_depth, subsample = at$subsample, nthread = 1)
        round(predict(xgb.train(settings, xgb.DMatrix(x, label = codes, nthread = 1), at$nrounds), new))"""
    peers = {"R xgboost": in_r("xgboost", code), "xgboost (rounds reused)": in_python(boosters)}
    yield from compare(GBM, peers, (1, 1))
