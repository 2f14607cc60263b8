"""The support vector machine: one machine for each pair of classes, their votes and probabilities."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from pyimp._input.options import check_flag, check_number, random_source
from pyimp.classifiers._base import (
    CodedRows,
    Grid,
    GridClassifier,
    Parameter,
    Tuning,
    cross_validate,
    deal_folds,
    grid_points,
    row_blocks,
)
from pyimp.classifiers._elastic_net import LogisticProblem
from pyimp.classifiers._smo import Dual, Problem, decisions

PLATT_FOLDS = 5
# The precision of a normal prior on a sigmoid's slope: weak, but enough to ignore the solver's noise.
SLOPE_PRECISION = 1e-3
LEAST_PROBABILITY = 1e-7


@dataclass(kw_only=True, eq=False, repr=False)
class SVM(GridClassifier):
    """Support vector machine with the kernel ``exp(-gamma |x - x'|^2)``.

    Each pair of classes has one machine, in which a row's coefficient is at most `cost` times its class
    weight. Tuning counts the machines' votes. For prediction, a sigmoid fitted to decision values from five
    inner folds turns each machine's decision into a probability (Platt, 1999), and the pairs are coupled by
    the second method of Wu, Lin and Weng (2004).

    Parameters
    ----------
    gamma : float, default 0.1
        Larger values give a more local kernel. The features are not standardised.
    cost : float, default 1
        Larger values fit the training rows more closely.
    class_weight : "balanced", mapping or None, default "balanced"
        The weight of each row of a class. "balanced" gives every class the same total.
    weighted_sigmoid : bool, default True
        Whether the sigmoids follow the class weights too. In R they do not, which undoes the weights.
    random_state : int, numpy.random.Generator or None, default None
        Draws the inner folds.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    support_vectors_ : ndarray of shape (n_vectors, n_features)
    dual_coef_ : ndarray of shape (n_pairs, n_vectors)
        The pairs are (0, 1), (0, 2), ..., (1, 2), ...; a positive decision favours the first of a pair.
    intercept_ : ndarray of shape (n_pairs,)
    sigmoids_ : ndarray of shape (n_pairs, 2)
        The offset and slope that turn a decision value into log odds.
    gamma_ : float

    Notes
    -----
    The machines are those of R's ``e1071::svm(scale = FALSE)``. The sigmoids differ: their folds are
    stratified and their slope is always positive. In R, on little data, a sigmoid can reverse its machine.

    Examples
    --------
    >>> ring = [[0, 0], [0.1, 0], [0, 0.1], [2, 0], [0, 2], [-2, 0], [0, -2]]
    >>> SVM(gamma=1, random_state=0).fit(ring, [0, 0, 0, 1, 1, 1, 1]).predict([[0.1, 0.1], [1.5, 1.5]])
    array([0, 1])
    """

    parameters: ClassVar = {
        "gamma": Parameter(partial(check_number, low=0), (0.01, 0.1, 1.0, 10.0, 100.0, 1000.0)),
        "cost": Parameter(partial(check_number, low=0, ends="()"), (1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0)),
    }

    gamma: float = 0.1
    cost: float = 1.0
    weighted_sigmoid: bool = True
    random_state: Any = None

    def _fit(self, train: CodedRows, settings: dict[str, Any]) -> None:
        source, cost = random_source(self.random_state), settings["cost"]
        weighted = check_flag(self.weighted_sigmoid, "weighted_sigmoid")
        n_pairs = train.n_classes * (train.n_classes - 1) // 2
        coef = np.zeros((n_pairs, len(train.y)))
        self.intercept_, self.sigmoids_ = np.empty(n_pairs), np.empty((n_pairs, 2))
        for pair, (_, _, rows, signs) in enumerate(_pairs(train)):
            dual, weights = Dual(train.X[rows], settings["gamma"]), train.weights[rows]
            [coef[pair, rows]], [self.intercept_[pair]] = dual.solve(
                Problem.of_classes(signs, weights), [cost]
            )
            order = source.sample(len(rows), len(rows))
            self.sigmoids_[pair] = _calibrate(dual, signs, weights, cost, order, weighted)
        support = coef.any(axis=0)
        self.support_vectors_, self.dual_coef_ = train.X[support], coef.compress(support, axis=1)
        self.gamma_ = settings["gamma"]

    def _probabilities(self, X: np.ndarray) -> np.ndarray:
        n_classes = len(self.classes_)
        probabilities = np.empty((len(X), n_classes))
        for rows in row_blocks(len(X), n_classes**2):
            values = decisions(X[rows], self.support_vectors_, self.gamma_, self.dual_coef_, self.intercept_)
            log_odds = self.sigmoids_[:, :1] + self.sigmoids_[:, 1:] * values
            pairwise = np.clip((1 + np.tanh(log_odds / 2)) / 2, LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
            probabilities[rows] = _couple(pairwise, n_classes)
        return probabilities

    def _tune(self, train: CodedRows, folds: np.ndarray, grid: Grid, weights: np.ndarray | None) -> Tuning:
        """Score the grid by votes. All costs of a pair and a gamma share one kernel."""
        by_gamma = [_vote(train, folds, gamma, grid["cost"]) for gamma in grid["gamma"]]
        predicted = np.stack(by_gamma, axis=1).reshape(-1, len(folds))
        errors = cross_validate(
            lambda _, held_out: predicted[:, held_out], train.y, folds, len(predicted), weights
        )
        return Tuning(grid_points(grid), errors)


def _pairs(train: CodedRows) -> Iterator[tuple[int, int, np.ndarray, np.ndarray]]:
    """Yield each pair of classes, their rows, and those rows' signs: 1 in the first class, -1 otherwise."""
    for first, second in itertools.combinations(range(train.n_classes), 2):
        rows = np.flatnonzero((train.y == first) | (train.y == second))
        yield first, second, rows, np.where(train.y[rows] == first, 1.0, -1.0)


def _vote(train: CodedRows, folds: np.ndarray, gamma: float, costs: Sequence[float]) -> np.ndarray:
    """Return the class that each row is voted when its fold is held out, of shape (n_costs, n_rows)."""
    votes = np.zeros((train.n_classes, len(costs), len(folds)), dtype=np.int32)
    # Folds that train on nearly the same rows share one kernel, in which held-out rows have no weight.
    shares = train.by_fold is None and folds.max() > 1
    for first, second, pair, signs in _pairs(train):
        dual = None
        for fold in range(folds.max() + 1):
            X, held_out, kept = train.in_fold(fold).X, np.flatnonzero(folds == fold), folds[pair] != fold
            used, present = kept | shares, signs[kept]
            if abs(present.sum()) == len(present):
                votes[first if present.sum() > 0 else second, :, held_out] += 1
                continue
            if dual is None or not shares:
                dual = Dual(X[pair[used]], gamma)
            coef, intercept = dual.solve(
                Problem.of_classes(signs[used], (train.weights[pair] * kept)[used]), costs
            )
            wins = decisions(X[held_out], dual.X, gamma, coef, intercept) > 0
            votes[first][:, held_out] += wins
            votes[second][:, held_out] += ~wins
    return votes.argmax(axis=0)


def _calibrate(
    dual: Dual, signs: np.ndarray, weights: np.ndarray, cost: float, order: np.ndarray, weighted: bool
) -> tuple[float, float]:
    """Return the offset and slope of the log odds, fitted on inner folds that are dealt in `order`.

    With no evidence for a positive slope, the decision value itself stands for the log odds.
    """
    codes = (signs > 0).astype(np.int64)
    counts = np.bincount(codes)
    if counts.min() < 2:
        return 0.0, 1.0
    folds, values = np.empty(len(order), dtype=np.int64), np.empty(len(order))
    folds[order] = deal_folds(codes[order], PLATT_FOLDS)
    for fold in range(folds.max() + 1):
        kept = folds != fold
        # Each class keeps its total weight. Otherwise the intercept leans against the class held out.
        own = weights * kept * (counts / np.bincount(codes[kept]))[codes]
        coef, intercept = dual.solve(Problem.of_classes(signs, own), [cost])
        values[~kept] = decisions(dual.X[~kept], dual.X, dual.gamma, coef, intercept)[0]
    targets = np.array([1, counts[1] + 1]) / (counts + 2)
    problem = LogisticProblem(
        values[:, None],
        np.stack([1 - targets[codes], targets[codes]]),
        weights if weighted else np.ones(len(order)),
    )
    offset, slope = problem.solve(0.0, np.array([SLOPE_PRECISION / len(order)]))[0, 0]
    return (offset, slope) if slope > 0 else (0.0, 1.0)


def _couple(pairwise: np.ndarray, n_classes: int) -> np.ndarray:
    """Turn each pair's chance r of its first class, of shape (n_pairs, n_rows), into class probabilities.

    They minimise the sum over pairs of ``((1 - r) p_first - r p_second)^2``, and add up to 1.
    """
    if n_classes == 2:
        return np.column_stack([pairwise[0], 1 - pairwise[0]])
    first, second = np.triu_indices(n_classes, 1)
    beats = np.zeros((n_classes, n_classes, pairwise.shape[1]))
    beats[first, second], beats[second, first] = pairwise, 1 - pairwise
    # Adding 1 throughout leaves the minimum where it is, and makes the quadratic form definite.
    form = 1 - beats * beats.swapaxes(0, 1)
    form[np.diag_indices(n_classes)] += (beats**2).sum(axis=0)
    solution = np.linalg.solve(form.T, np.ones(n_classes)).clip(min=0)
    return solution / solution.sum(axis=1, keepdims=True)
