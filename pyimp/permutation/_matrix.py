"""The engine on a plain float matrix, each column in turn, with permutations that the caller draws."""

from typing import Any

import numpy as np

from pyimp._runtime.memory import chunks
from pyimp.evaluation.models.data import ArrayTable, Replacement
from pyimp.evaluation.models.evaluators import Evaluator, Head, StackedEvaluator
from pyimp.evaluation.models.rewalk import MAX_SHUFFLES, Arithmetic, TreeEvaluator
from pyimp.evaluation.ridge import penalised_inverse
from pyimp.trees.forest import regression_forest


def shuffled_columns(
    X: np.ndarray, permutations: np.ndarray, expected: np.ndarray | None = None
) -> np.ndarray:
    """Return what replaces each column f in each shuffle: ``f[perm]``, or ``g + (f - g)[perm]``.

    Parameters
    ----------
    X : ndarray of shape (n_rows, n_features)
    permutations : int ndarray of shape (n_features, n_shuffles, n_rows)
    expected : ndarray of shape (n_rows, n_features), optional
        g: each column as predicted from the others. Without it the shuffle is marginal.

    Returns
    -------
    ndarray of shape (n_features, n_shuffles, n_rows)

    Examples
    --------
    >>> shuffled_columns(np.array([[1.0], [2.0], [3.0]]), np.array([[[2, 0, 1]]]))
    array([[[3., 1., 2.]]])
    """
    columns = np.arange(X.shape[1])[:, None, None]
    if expected is None:
        return X[permutations, columns]
    return expected.T[:, None] + (X - expected)[permutations, columns]


def ridge_expectations(X: np.ndarray, X_train: np.ndarray | None, *, penalty: float) -> np.ndarray:
    """Predict each column of `X` from the others by ridge regression, in an array shaped like `X`.

    The columns are centred but not scaled, and `penalty` is not multiplied by the number of rows.
    The regressions are fitted on `X_train`, or on `X` itself if that is None.
    """
    train = X if X_train is None else X_train
    mean = train.mean(axis=0)
    inverse = penalised_inverse((train - mean).T @ (train - mean), penalty)
    return X - (X - mean) @ (inverse / np.diag(inverse))


def forest_expectations(
    X: np.ndarray, X_train: np.ndarray | None, *, n_trees: int, node_size: int, seed: int
) -> np.ndarray:
    """Predict each of two or more columns of `X` from the others by a forest, in an array shaped like `X`.

    The forests are grown on `X_train`. If that is None they are grown on `X`, and predict out of bag.
    """
    train = X if X_train is None else X_train
    expected = np.empty(X.shape)
    for column in range(X.shape[1]):
        others = np.flatnonzero(np.arange(X.shape[1]) != column)
        forest, out_of_bag = regression_forest(
            train.take(others, axis=1),
            train.take([column], axis=1),
            n_trees=n_trees,
            node_size=node_size,
            seed=seed,
        )
        expected[:, [column]] = out_of_bag if X_train is None else forest.predict(X.take(others, axis=1))
    return expected


def replaced_probabilities(model: Any, X: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a classifier's probabilities on the intact rows, and with each column replaced in turn.

    A forest's tied votes give exactly equal probabilities, which may miss 0.5 by rounding: compare the
    classes with each other, as ``argmax`` does, and not with 0.5.

    Parameters
    ----------
    model : fitted classifier with ``predict_proba``
    X : float64 ndarray of shape (n_rows, n_features)
    values : ndarray of shape (n_features, n_shuffles, n_rows)
        From `shuffled_columns`, in the order of the columns of `X`.

    Returns
    -------
    intact : ndarray of shape (n_rows, n_classes)
    replaced : ndarray of shape (n_features, n_shuffles, n_rows, n_classes)
    """
    table, rows = ArrayTable(X), slice(None)
    evaluator: Evaluator = StackedEvaluator(lambda data: {"probability": model.predict_proba(data)}, table)
    if hasattr(model, "tree_sum"):
        trees = model.tree_sum()
        evaluator = TreeEvaluator(trees, Arithmetic(), Head(trees.link, ["probability"]), table)
    intact = evaluator.intact(rows)["probability"]
    replaced = np.empty(values.shape + intact.shape[1:])
    for shuffles in chunks(values.shape[1], MAX_SHUFFLES):
        replacements = (Replacement(np.array([j]), values[j, None, shuffles]) for j in range(len(values)))
        for column, outputs in enumerate(evaluator.replaced(rows, replacements)):
            replaced[column, shuffles] = outputs["probability"]
    return intact, replaced
