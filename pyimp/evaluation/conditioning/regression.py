"""Ridge regression on the terms that a search finds, predicting each fold of rows from the others.

All lines share one penalty. Each line, curve or product that stands out against the residuals gets a penalty
of its own, set by MacKay's updates of the evidence.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import nnls

from pyimp.evaluation.conditioning.predictors import CURVE, Predictors, Term
from pyimp.evaluation.conditioning.ridge import add_predictions, coefficients, moments_by_fold
from pyimp.evaluation.conditioning.search import says_anything, strong_lines, strong_shapes
from pyimp.evaluation.models.evaluators import writable

_ROUNDS = 3
_COMPONENTS: Term = ()


@dataclass(frozen=True, eq=False)
class Basis:
    """Functions of the rows, with their products summed over the `known` rows of each fold.

    Attributes
    ----------
    blocks : list of float32 ndarray of shape (n_functions, n_rows)
    terms : list of Term
        What each function belongs to. The first is the constant.
    grams : ndarray of shape (n_folds, len(terms), len(terms))
    """

    predictors: Predictors
    known: np.ndarray
    blocks: list[np.ndarray]
    terms: list[Term]
    grams: np.ndarray

    @classmethod
    def of(cls, predictors: Predictors, known: np.ndarray) -> Self:
        """Return the constant and, unless they are many, all lines."""
        counts = np.array([known[fold].sum() for fold in predictors.folds], dtype=float)
        basis = cls(
            predictors, known, [np.ones((1, len(known)), np.float32)], [_COMPONENTS], counts[:, None, None]
        )
        lines: list[Term] = [(line,) for line in range(len(predictors.lines))]
        return basis if predictors.is_wide else basis._with(predictors.lines, lines)

    def on(self, known: np.ndarray) -> Self:
        """Return this basis of all rows, or its like on some of them."""
        return self if known.all() else self.of(self.predictors, known)

    def _with(self, block: np.ndarray, terms: list[Term]) -> Self:
        old, size = len(self.terms), len(self.terms) + len(terms)
        grams = np.zeros((len(self.grams), size, size))
        grams[:, :old, :old] = self.grams
        for gram, fold in zip(grams, self.predictors.folds, strict=True):
            for rows in (slice(at, min(at + 4096, fold.stop)) for at in range(fold.start, fold.stop, 4096)):
                functions = np.concatenate([each[:, rows] for each in (*self.blocks, block)], dtype=float)
                gram[old:] += (functions[old:] * self.known[rows]) @ functions.T
            gram[:old, old:] = gram[old:, :old].T
        return type(self)(self.predictors, self.known, [*self.blocks, block], self.terms + terms, grams)

    def extended(self, terms: Sequence[Term]) -> Self:
        """Return the basis with those of the terms that it lacks."""
        new, basis = [term for term in terms if term not in self.terms], self
        if single := [term for term in new if term[-1] != CURVE]:
            basis = basis._with(np.concatenate([self.predictors.expand(term) for term in single]), single)
        for term in (term for term in new if term[-1] == CURVE):
            basis = basis._with(self.predictors.expand(term), [term] * self.predictors.n_cosines)
        return basis

    def without(self, allowed: np.ndarray) -> Self:
        """Return the basis with the principal components of the `allowed` lines, if those stand for all."""
        if not self.predictors.is_wide:
            return self
        components = self.predictors.components_of(allowed)
        return self._with(components, [_COMPONENTS] * len(components))

    def predict(self, targets: np.ndarray, allowed: np.ndarray, terms: Sequence[Term]) -> np.ndarray:
        """Fit the chosen `terms`, and under one penalty all other `allowed` lines; predict each fold."""
        number = {term: place + 2 for place, term in enumerate(terms)}
        block = np.array(
            [
                number.get(term, 1 if len(term) < 2 and (not term or allowed[term[0]]) else -1)
                for term in self.terms
            ]
        )
        edges, grams, *blocks = writable(self.predictors.edges, self.grams, *self.blocks)
        block[0], single = 0, np.array(targets, np.float32, order="C")
        moments = np.concatenate([moments_by_fold(each, single, edges) for each in blocks], axis=1)
        coef = coefficients(grams, moments, float(np.vdot(targets, targets)), block)
        predicted, start = np.zeros(targets.shape), 0
        for each in blocks:
            add_predictions(each, coef, start, edges, predicted)
            start += len(each)
        return predicted


def is_allowed(term: Term, allowed: np.ndarray) -> bool:
    """Say whether all of a term's lines are."""
    return all(line <= CURVE or allowed[line] for line in term)


def regress(
    basis: Basis,
    targets: np.ndarray,
    allowed: np.ndarray,
    start: Sequence[Term] | None = None,
    *,
    products: bool = True,
) -> tuple[np.ndarray, list[Term]]:
    """Return predictions from the `allowed` lines, and the terms behind them.

    Parameters
    ----------
    targets : ndarray of shape (n_targets, n_rows)
        Centred on the known rows, and 0 on the others.
    start : list of Term, optional
        Those of an earlier search among more lines. Unless it used a line that is now barred, they stand.
    """
    predicted, predictors = np.zeros(targets.shape), basis.predictors
    if not allowed.any() or not targets.any():
        return predicted, []
    terms = [term for term in start or () if is_allowed(term, allowed)]
    is_settled = start is not None and len(terms) == len(start)
    new = strong_lines(predictors, targets, allowed, []) if start is None else []
    is_dense = start is not None or says_anything(predictors, targets, allowed)
    for turn in range(_ROUNDS + 1):
        if new or (is_dense and not turn):
            terms, basis = terms + new, (basis if predicted.any() else basis.without(allowed)).extended(new)
            predicted = basis.predict(targets, allowed, terms)
        elif turn:
            break
        if is_settled or turn == _ROUNDS:
            break
        left = (targets - predicted) * basis.known
        new = strong_lines(predictors, left, allowed, terms) if terms or is_dense else []
        new += strong_shapes(predictors, left, allowed, terms, products)
    return predicted, terms


def blend(candidates: Sequence[np.ndarray], targets: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return the weighted mean of candidate predictions that lies closest to the `known` targets."""
    if len(candidates) == 2:
        first, step = candidates[0], candidates[1] - candidates[0]
        size = np.vdot(seen := step * known, seen)
        return first + step * (min(max(np.vdot(seen, targets - first) / size, 0), 1) if size else 0)
    stack = np.array(candidates)
    errors = ((stack - targets) * known).reshape(len(stack), -1)
    if not (size := np.sqrt(np.vdot(errors, errors))):
        return stack[0]
    # The errors grow in proportion to the weights, so asking softly for a sum of 1 gives their best ratios.
    system, wanted = np.ones((errors.shape[1] + 1, len(stack))), np.zeros(errors.shape[1] + 1)
    system[1:], wanted[0] = errors.T / size, 1
    weights = nnls(system, wanted, maxiter=200)[0]
    return (weights / weights.sum() @ stack.reshape(len(stack), -1)).reshape(targets.shape)
