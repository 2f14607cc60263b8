"""scikit-learn's estimators, and whatever follows its conventions: pyimp's own, other objects, functions."""

import functools
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import ensemble, linear_model, tree
from sklearn.base import BaseEstimator, is_outlier_detector, is_regressor
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR
from sklearn.utils.validation import check_array, check_is_fitted

from pyimp.evaluation.models.data import ALL, SparseTable, Table, as_table
from pyimp.evaluation.models.ensembles import Ensemble, category_sets, joined_trees, tree_evaluator
from pyimp.evaluation.models.evaluators import Head, Insider, Link, Output
from pyimp.evaluation.models.linear import LinearEvaluator
from pyimp.evaluation.models.memory import MOST_TREES, fills_leaves, keeps_rows
from pyimp.evaluation.models.model import Model, Training, final_input, last_step, tuned
from pyimp.evaluation.models.neighbours import NeighbourEvaluator
from pyimp.evaluation.models.rewalk import Arithmetic
from pyimp.evaluation.models.smooth import KernelEvaluator, NetworkEvaluator, Votes
from pyimp.trees.table import LEAF, TreeSum

_METHODS: dict[Output, str] = {
    "label": "predict",
    "probability": "predict_proba",
    "score": "decision_function",
}
_KEPT_ROWS = ("support_vectors_", "X_train_", "X_fit_", "_fit_X")
# These libraries' models change nothing when they predict.
_THREAD_SAFE = {"sklearn", "pyimp", "lightgbm", "xgboost", "catboost", "numpy"}
# The other classifiers' probabilities, where they have any, are no softmax of their scores.
_SOFTMAX = (linear_model.LogisticRegression, linear_model.LogisticRegressionCV, LinearDiscriminantAnalysis)
_GENERALISED = (linear_model.PoissonRegressor, linear_model.GammaRegressor, linear_model.TweedieRegressor)


def describe(source: Any) -> Model:
    """Describe an object by the methods and fitted attributes that it has."""
    if is_estimator := isinstance(source, BaseEstimator):
        check_is_fitted(source)
    predict, final = getattr(source, "predict", source), last_step(source)
    if not callable(predict):
        raise ValueError(f"model must be a function or have a predict method; got a {type(source).__name__}.")
    model = Model(
        source,
        {"value": predict},
        columns=_columns(source),
        insider=functools.partial(_insider, tuned(source)),
        recognises=functools.partial(_recognises, source) if is_estimator else None,
        thread_safe=_is_thread_safe(source),
    )
    if (classes := getattr(source, "classes_", None)) is not None and len(classes):
        model = _classifier(model, classes, final)
    elif is_estimator and is_outlier_detector(final):
        model = _classifier(model, [-1, 1], final).but(plain=source.decision_function)
    elif type(final).__module__.startswith("sksurv."):
        # Some predict the time of the event, and the rest its risk.
        sign = 1 if getattr(final, "_predict_risk_score", True) else -1
        model = model.but(methods={"risk": lambda data: sign * predict(data)})
    elif is_estimator:
        model = model.but(is_regressor=is_regressor(source))
    if type(source).__module__.startswith("pyimp.") and hasattr(source, "X_train_"):
        X = source.X_train_ if model.columns is None else pd.DataFrame(source.X_train_, columns=model.columns)
        y = source.y_train_ if model.classes is None else model.classes[source.y_train_]
        names = source.response_names_ if getattr(source, "named_responses_", False) else []
        model = model.but(training=Training(X, y), response=tuple(names))
    return model


def _columns(source: Any) -> list[Any] | None:
    names = [getattr(source, name, None) for name in ("column_labels_", "feature_names_in_")]
    return next((list(labels) for labels in names if labels is not None), None)


def _is_thread_safe(part: Any) -> bool:
    """Say whether an estimator, and all the steps and functions in its parameters, are known to be."""
    if isinstance(part, list | tuple):
        return all(map(_is_thread_safe, part))
    if not callable(part) and not hasattr(part, "predict") and not hasattr(part, "transform"):
        return True
    attributes = vars(part) if isinstance(part, BaseEstimator) else {}
    inner = [value for name, value in attributes.items() if name == name.strip("_")]
    return type(part).__module__.partition(".")[0] in _THREAD_SAFE and _is_thread_safe(inner)


def _classifier(model: Model, classes: Any, final: Any) -> Model:
    source = model.source
    methods = {name: getattr(source, method) for name, method in _METHODS.items() if hasattr(source, method)}
    methods.setdefault("label", source)  # A function that carries its classes.
    if np.ndim(classes[0]):
        label_sets = [np.asarray(each) for each in classes]
        is_binary = all(len(each) == 2 for each in label_sets)
        return model.but(methods=methods if is_binary else {"label": methods["label"]}, label_sets=label_sets)
    if getattr(final, "decision_function_shape", None) == "ovo" and len(classes) > 2:
        del methods["score"]  # Its columns are pairs of classes.
    prior = getattr(final, "class_prior_", getattr(final, "priors_", None))
    if hasattr(final, "class_log_prior_"):
        prior = np.exp(final.class_log_prior_)
    return model.but(methods=methods, classes=np.asarray(classes), prior=prior)


def _recognises(source: Any, table: Table) -> bool:
    """Look for the rows among those that the last step keeps, and in the leaves of its trees."""
    final = last_step(source)
    keeper = getattr(final, "base_estimator_", final)  # Where a Gaussian process classifier has its rows.
    kept = next((getattr(keeper, name) for name in _KEPT_ROWS if hasattr(keeper, name)), None)
    if (
        kept is not None
        and np.prod(kept.shape)
        and "precomputed" not in map(str, final.get_params().values())
    ):
        return (data := final_input(source, table)) is not None and keeps_rows(kept, data)
    if (
        _CONVERTERS.get(type(final)) in (_forest, _boosting)
        and (data := final_input(source, table)) is not None
    ):
        data = check_array(data, accept_sparse="csr", dtype=np.float32, ensure_all_finite=False)
        return fills_leaves(_leaves(final, data, False)) or (
            getattr(final, "bootstrap", False) and fills_leaves(_leaves(final, data, True))
        )
    if (
        _CONVERTERS.get(type(final)) is _histogram_boosting
        and (data := final_input(source, table)) is not None
    ):
        return _fills_histogram_leaves(final, data)
    return False


def _leaves(model: Any, data: Any, in_bag: bool) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield some trees' leaves and counts. `in_bag` keeps the rows that were drawn, if in training order."""
    trees = [each.tree_ for each in np.ravel(getattr(model, "estimators_", [model]))[:MOST_TREES]]
    counts = [np.where(each.children_left == LEAF, each.n_node_samples, 0) for each in trees]
    if not in_bag:
        yield from ((each.apply(data), own) for each, own in zip(trees, counts, strict=True))
    elif np.all(np.bincount(trees[0].apply(data), minlength=len(counts[0])) >= counts[0]):
        for each, own, drawn in zip(trees, counts, model.estimators_samples_, strict=False):
            yield each.apply(data)[np.unique(drawn[drawn < data.shape[0]])], own


def _fills_histogram_leaves(model: Any, data: Any) -> bool:
    table = as_table(data, "X")
    is_numeric = table.numeric.all() and model.is_categorical_ is None
    converted = _histogram_boosting(model, table, 2**62) if is_numeric else None
    if converted is None:
        return False
    nodes, trees = (
        converted.trees.nodes,
        [each.nodes for iteration in model._predictors for each in iteration],
    )
    return fills_leaves(
        (
            nodes.tree(number).leaves(np.ascontiguousarray(table.numbers(ALL)))[0],
            own["count"].astype(np.int64) * own["is_leaf"],
        )
        for number, own in enumerate(trees[:MOST_TREES])
    )


def _insider(model: Any, table: Table, wanted: Collection[Output], n_predictions: int) -> Insider | None:
    # A subclass may predict differently, so inheriting does not count.
    convert = _own_trees if "tree_sum" in vars(type(model)) else _CONVERTERS.get(type(model))
    if convert:
        return tree_evaluator(convert, model, table, wanted, n_predictions)
    if not table.is_plain():
        return None
    if type(model) in (SVC, NuSVC, SVR, NuSVR):
        return _kernel_machine(model, table, wanted)
    if type(model) in (KNeighborsClassifier, KNeighborsRegressor):
        return _neighbours(model, table, wanted)
    if type(model) in (MLPClassifier, MLPRegressor):
        link = model.out_activation_
        is_known = (
            model.activation == "relu" and len(model.coefs_) == 2 and not isinstance(table, SparseTable)
        )
        is_known &= link != "logistic" or model.n_outputs_ == 1
        return (
            NetworkEvaluator(model.coefs_, model.intercepts_, Head(link, wanted), table) if is_known else None
        )
    return _linear(model, table, wanted)


def _kernel_machine(model: Any, table: Table, wanted: Collection[Output]) -> Insider | None:
    is_dense = not isinstance(table, SparseTable) and not sparse.issparse(model.support_vectors_)
    if (
        model.kernel != "rbf"
        or not is_dense
        or "probability" in wanted
        or getattr(model, "break_ties", False)
    ):
        return None
    coef, count = model.dual_coef_, len(getattr(model, "classes_", []))
    head = Head("logistic" if count else "identity", wanted)
    if count > 2:
        # A support vector has a coefficient against each of the other classes.
        own, (first, second) = np.repeat(np.arange(count), model.n_support_), np.triu_indices(count, 1)
        coef = (own == first[:, None]) * coef[second - 1] + (own == second[:, None]) * coef[first]
        head = Votes("identity", wanted)
    gamma = getattr(model, "_gamma", model.gamma)  # What "scale" came to has no public name.
    return (
        None
        if isinstance(gamma, str) or not coef.size
        else KernelEvaluator(model.support_vectors_, gamma, coef, model.intercept_, head, table)
    )


def _neighbours(model: Any, table: Table, wanted: Collection[Output]) -> Insider | None:
    # The training rows have no public name.
    points, y, k = getattr(model, "_fit_X", None), getattr(model, "_y", None), model.n_neighbors
    is_known = model.effective_metric_ == "euclidean" and model.weights in (None, "uniform", "distance")
    if not is_known or not isinstance(points, np.ndarray) or y is None or isinstance(table, SparseTable):
        return None
    if not k < len(points) <= 200 * 2**table.n_columns:  # In few dimensions its own search tree is faster.
        return None
    targets, predict = y, model.predict
    if hasattr(model, "classes_"):
        targets, predict = y[:, None] == np.arange(len(model.classes_)), model.predict_proba
    head = Head("identity", wanted)
    evaluator = NeighbourEvaluator(points, targets, k, model.weights == "distance", predict, head, table)
    return evaluator if evaluator.pays else None


def _linear(model: Any, table: Table, wanted: Collection[Output]) -> LinearEvaluator | None:
    """Return the evaluator of a linear model, perhaps behind scalers and PCA; None for any other."""
    *steps, model = list(model) if type(model) is Pipeline else [model]
    if not all(type(step) in (StandardScaler, PCA) for step in steps):
        return None
    kind = type(model)
    is_known = kind in (getattr(linear_model, kind.__name__, None), LinearSVC, LinearSVR, *_SOFTMAX)
    if not is_known or not hasattr(model, "coef_") or ("probability" in wanted and kind not in _SOFTMAX):
        return None
    coef = np.atleast_2d(model.coef_.toarray() if sparse.issparse(model.coef_) else model.coef_)
    intercept = model.intercept_
    for step in reversed(steps):
        if type(step) is PCA:
            coef = coef / (np.sqrt(step.explained_variance_) if step.whiten else 1) @ step.components_
        elif step.with_std:
            coef = coef / step.scale_
        intercept = intercept - (coef @ step.mean_ if getattr(step, "with_mean", True) else 0)
    return LinearEvaluator(coef, intercept, Head(_link(model, len(coef)), wanted), table)


def _link(model: Any, n_outputs: int) -> Link:
    if hasattr(model, "classes_"):
        return "logistic" if n_outputs == 1 else "softmax"
    if not isinstance(model, _GENERALISED):
        return "identity"
    link = getattr(model, "link", "log")
    return "exp" if link == "log" or (link == "auto" and model.power > 0) else "identity"


def _own_trees(model: Any, table: Table, n_predictions: int) -> Ensemble:
    trees = model.tree_sum()
    return Ensemble(trees, Arithmetic(), trees.link)


def _cart(fitted: Sequence[Any], n_columns: int, scale: float, divisor: int) -> tuple[TreeSum, Arithmetic]:
    """Convert scikit-learn's trees, which add to `n_columns` outputs in turn."""
    trees = [each.tree_ for each in fitted]
    names = ["feature", "threshold", "children_left", "children_right", "value", "missing_go_to_left"]
    *arrays, value, missing_left = (np.concatenate([getattr(each, name) for each in trees]) for name in names)
    sizes, columns = [each.node_count for each in trees], np.arange(len(trees)) % n_columns
    joined = joined_trees(sizes, columns, n_columns * value[0].size, *arrays, value * scale, missing_left)
    return joined, Arithmetic(np.float32, divisor)


def _forest(model: Any, table: Table, n_predictions: int) -> Ensemble | None:
    fitted = getattr(model, "estimators_", [model])
    if n_predictions < fitted[0].tree_.node_count:
        return None
    return Ensemble(*_cart(fitted, 1, 1, len(fitted)), "identity")


def _link_and_margin(model: Any, n_outputs: int) -> tuple[Link, Callable[[Any], Any]]:
    if hasattr(model, "classes_"):
        return "logistic" if n_outputs == 1 else "softmax", model.decision_function
    if model.loss in ("poisson", "gamma"):
        return "exp", lambda data: np.log(model.predict(data))
    return "identity", model.predict


def _boosting(model: Any, table: Table, n_predictions: int) -> Ensemble | None:
    is_known = model.init in (None, "zero") and model.loss != "exponential"
    if not is_known or n_predictions < model.estimators_[0, 0].tree_.node_count:
        return None
    n_outputs = model.estimators_.shape[1]
    converted = _cart(model.estimators_.ravel(), n_outputs, model.learning_rate, 1)
    return Ensemble(*converted, *_link_and_margin(model, n_outputs))


def _histogram_boosting(model: Any, table: Table, n_predictions: int) -> Ensemble | None:
    # These trees have no public view. If their layout changes, the plain path takes over: here, or in
    # the audit.
    try:
        predictors = [each for iteration in model._predictors for each in iteration]
        trees, is_category = [each.nodes for each in predictors], model.is_categorical_
        if n_predictions < len(trees[0]):
            return None
        nodes, n_outputs = np.concatenate(trees, dtype=trees[0].dtype), model.n_trees_per_iteration_
        left = np.where(nodes["is_leaf"], LEAF, nodes["left"].astype(np.int64))
        # Its encoder puts the categorical columns first.
        order = (
            np.arange(model.n_features_in_)
            if is_category is None
            else np.argsort(~is_category, kind="stable")
        )
        words = np.concatenate([each.raw_left_cat_bitsets for each in predictors])
        sets = category_sets(nodes["is_categorical"] > nodes["is_leaf"], words.shape[1], words.ravel())
        preprocess = model._preprocess_X
        arrays = order[nodes["feature_idx"]], nodes["num_threshold"], left, nodes["right"], nodes["value"]
        joined = joined_trees(
            [len(each) for each in trees],
            np.arange(len(trees)) % n_outputs,
            n_outputs,
            *arrays,
            nodes["missing_go_to_left"],
        )
    except (AttributeError, IndexError, TypeError, ValueError):
        return None
    encode = None if is_category is None else lambda data: preprocess(data, reset=False)[:, order.argsort()]
    return Ensemble(joined, Arithmetic(sets=sets), *_link_and_margin(model, n_outputs), encode)


_CONVERTERS: dict[type, Callable[[Any, Table, int], Ensemble | None]] = {
    **dict.fromkeys([tree.DecisionTreeClassifier, tree.DecisionTreeRegressor], _forest),
    **dict.fromkeys([tree.ExtraTreeClassifier, tree.ExtraTreeRegressor], _forest),
    **dict.fromkeys([ensemble.RandomForestClassifier, ensemble.RandomForestRegressor], _forest),
    **dict.fromkeys([ensemble.ExtraTreesClassifier, ensemble.ExtraTreesRegressor], _forest),
    **dict.fromkeys([ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor], _boosting),
    ensemble.HistGradientBoostingClassifier: _histogram_boosting,
    ensemble.HistGradientBoostingRegressor: _histogram_boosting,
}
