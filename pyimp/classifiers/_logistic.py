"""Penalised logistic regression, tuned as glmnet tunes it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
from scipy.special import log_softmax

from pyimp._input.options import check_number
from pyimp.classifiers._base import (
    CodedRows,
    Grid,
    GridClassifier,
    Parameter,
    Tuning,
    cross_validate,
    deal_folds,
    softmax,
    with_ones,
)
from pyimp.classifiers._elastic_net import LogisticProblem

OWN_FOLDS = 10


def _check_lambda(value: Any, name: str) -> float | None:
    return None if value is None else check_number(value, name, 0)


@dataclass(kw_only=True, eq=False, repr=False)
class PLR(GridClassifier):
    """Logistic regression with an elastic-net penalty, binary or multinomial.

    It minimises the weighted mean of ``-log P(y | x)`` plus
    ``lambda_ (alpha sum(|b|) + (1 - alpha) sum(b^2) / 2)``. Intercepts are free, and the features are not
    standardised.

    Parameters
    ----------
    alpha : float in [0, 1], default 0.5
        0 is ridge regression and 1 is the lasso.
    lambda_ : float or None, default None
        The strength of the penalty. None searches glmnet's path of up to 100 values: `fit` then takes the
        one with the least weighted log loss in 10 stratified folds.
    class_weight : "balanced", mapping or None, default "balanced"
        The weight of each row of a class. "balanced" gives every class the same total.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (n_classes, n_features)
        With two classes it has one row, for the log odds of the second.
    intercept_ : ndarray of shape (n_classes,) or (1,)
    penalty_ : float
        The value of lambda used.

    Notes
    -----
    The coefficients are those of R's ``glmnet(standardize = FALSE)`` run to convergence; its default
    tolerance leaves them up to 1e-3 away. One feature and classes of one row are allowed.

    Examples
    --------
    >>> X = [[-2, 1], [-1, -1], [1, -1], [2, 1]]
    >>> PLR(alpha=1, lambda_=0.1).fit(X, [0, 0, 1, 1]).coef_.round(2)
    array([[1.78, 0.  ]])
    """

    parameters: ClassVar = {
        "alpha": Parameter(partial(check_number, low=0, high=1), (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)),
        "lambda_": Parameter(_check_lambda, (None,), ascending=False),
    }
    is_costly = False

    alpha: float = 0.5
    lambda_: float | None = None

    @classmethod
    def check_grid(cls, grid: Mapping[str, Any]) -> Grid:
        """Return the default grid with the values in `grid` checked and put in, the largest lambda first."""
        checked = super().check_grid(grid)
        lambdas = checked["lambda_"]
        if None in lambdas and len(lambdas) > 1:
            raise ValueError(f"The grid for lambda_ is {lambdas}. Give numbers, or None alone for the path.")
        return {**checked, "lambda_": sorted(lambdas, reverse=True)}

    def _fit(self, train: CodedRows, settings: dict[str, Any]) -> None:
        alpha, penalty = settings["alpha"], settings["lambda_"]
        mean, problem = _centred_problem(train)
        if penalty is None:
            penalty = _choose_penalty(train, alpha, problem.automatic_path(alpha)[0])
        coef = problem.solve(alpha, np.array([penalty]))[0]
        intercept = coef[:, 0] - coef[:, 1:] @ mean
        self.coef_ = coef[:, 1:].copy()
        self.intercept_ = intercept - intercept.mean() if len(coef) > 1 else intercept
        self.penalty_ = penalty

    def _probabilities(self, X: np.ndarray) -> np.ndarray:
        return softmax(_for_every_class(self.coef_ @ X.T + self.intercept_[:, None]))

    def _tune(self, train: CodedRows, folds: np.ndarray, grid: Grid, weights: np.ndarray | None) -> Tuning:
        """Score every alpha's penalties, by glmnet's rules or, as it needs three folds, by cpfa's for two."""
        automatic = grid["lambda_"][0] is None
        _, whole = _centred_problem(train)
        paths = {
            alpha: whole.automatic_path(alpha)[0] if automatic else np.array(grid["lambda_"])
            for alpha in grid["alpha"]
        }
        points = [{"alpha": alpha, "lambda_": each} for alpha in paths for each in paths[alpha].tolist()]
        as_glmnet = folds.max() > 1

        def predict(fold: int, held_out: np.ndarray) -> np.ndarray:
            own = train.in_fold(fold)
            present, rest = own.without(held_out)
            scores = _path_scores(rest, own.X[held_out], paths, interpolate=automatic and as_glmnet)
            return present[np.concatenate([each.argmax(axis=1) for each in scores])]

        weights = train.weights if weights is None and as_glmnet else weights
        return Tuning(points, cross_validate(predict, train.y, folds, len(points), weights))


def _centred_problem(train: CodedRows) -> tuple[np.ndarray, LogisticProblem]:
    mean, centred = train.centred()
    return mean, LogisticProblem(centred, train.indicators, train.weights)


def _for_every_class(scores: np.ndarray) -> np.ndarray:
    """Put in the first of two classes, whose score is 0. Classes lie along the last axis but one."""
    return scores if scores.shape[-2] > 1 else np.concatenate([np.zeros(scores.shape), scores], axis=-2)


def _path_scores(
    train: CodedRows, X: np.ndarray, paths: dict[float, np.ndarray], *, interpolate: bool
) -> Iterator[np.ndarray]:
    """Yield the scores of `X` at each alpha's penalties, of shape (n_lambdas, n_classes, n_rows)."""
    mean, problem = _centred_problem(train)
    design = with_ones(X - mean)
    for alpha, lambdas in paths.items():
        if interpolate:
            yield _for_every_class(_interpolate(lambdas, *problem.automatic_path(alpha)) @ design)
        else:
            yield _for_every_class(problem.solve(alpha, lambdas) @ design)


def _choose_penalty(train: CodedRows, alpha: float, lambdas: np.ndarray) -> float:
    """Return the penalty with the least log loss on held-out rows, the weakest on a tie.

    The error rate would not do: on well separated classes it accepts probabilities shrunk almost to equal.
    """
    folds, losses = deal_folds(train.y, OWN_FOLDS), np.zeros(len(lambdas))
    for fold in range(folds.max() + 1):
        held_out = folds == fold
        _, rest = train.without(held_out)
        if rest.n_classes == train.n_classes:
            [scores] = _path_scores(rest, train.X[held_out], {alpha: lambdas}, interpolate=True)
            own = log_softmax(scores, axis=1)[:, train.y[held_out], np.arange(held_out.sum())]
            losses -= own @ train.weights[held_out]
    return float(lambdas[losses == losses.min()][-1])


def _interpolate(wanted: np.ndarray, lambdas: np.ndarray, coef: np.ndarray) -> np.ndarray:
    """Return the coefficients at `wanted`: linear in lambda along the path, and constant beyond its ends."""
    position = np.interp(-wanted, -lambdas, np.arange(len(lambdas)))
    before = np.minimum(position.astype(np.int64), len(lambdas) - 2)
    return coef[before] + (position - before)[:, None, None] * (coef[before + 1] - coef[before])
