"""Finding the lines, curves and products that stand out against a regression's residuals."""

import functools
import math

import numpy as np

from pyimp._runtime.kernels import dot, kernel, vector_kernel
from pyimp.evaluation.conditioning.predictors import CURVE, MOST_LINES, N_BINS, Predictors, Term

_MOST_CURVES, _MOST_PRODUCTS = 4, 6  # Added in one round.
_SHORTLIST = 24  # Products that are looked at on all rows.
_MOST_DIRECTIONS = 3  # Of several targets, in which curves and products are looked for.
_DEGREES = np.array([2, 4, 8, 16])
_SHARES = np.arange(1, N_BINS) / N_BINS
_COSINES = np.sqrt(2) * np.cos(np.pi * np.outer(np.arange(1, 17), (np.arange(N_BINS) + 0.5) / N_BINS))


@kernel
def _evidence(statistic: float, degrees: int) -> float:
    """Return the most that terms with this chi-squared statistic can add to the log marginal likelihood."""
    ratio = max(statistic / degrees, 1.0)
    return degrees * (ratio - 1 - np.log(ratio)) / 2


@kernel
def _strong(statistics: np.ndarray, degrees: np.ndarray, n_passed_over: int) -> np.ndarray:
    """Return each row's best evidence, or 0 unless that outweighs that it was picked from so many."""
    least, found = 1 + np.log(max(len(statistics) + n_passed_over, 3)), np.zeros(len(statistics))
    for row in range(len(statistics)):
        for column in range(len(degrees)):
            evidence = _evidence(statistics[row, column], degrees[column])
            found[row] = max(found[row], evidence if evidence > least else 0.0)
    return found


def _best(values: np.ndarray, most: int) -> list[int]:
    """Return the positions of the largest values that are not 0."""
    strong = values.nonzero()[0]
    return strong[(-values[strong]).argsort(kind="stable")[:most]].tolist() if len(strong) else []


def _statistics(lines: np.ndarray, left: np.ndarray) -> np.ndarray:
    """Return the chi-squared statistic of each standardised line, over all targets."""
    left = left.astype(np.float32)
    return (lines @ left.T) ** 2 @ (1 / (np.einsum("ij,ij->i", left, left) + 1e-30))


def says_anything(predictors: Predictors, targets: np.ndarray, allowed: np.ndarray) -> bool:
    """Say whether all lines together, or the components that stand for them, predict the targets."""
    if predictors.is_wide:
        components = predictors.components_of(allowed)
        statistics = _statistics(components, targets) / (np.mean(components**2, axis=1) + 1e-30)
    else:
        statistics = _statistics(predictors.lines, targets)[allowed]
    return _evidence(float(statistics.sum()), len(targets) * len(statistics)) > 1


def strong_lines(
    predictors: Predictors, left: np.ndarray, allowed: np.ndarray, terms: list[Term]
) -> list[Term]:
    """Return the new lines that stand out."""
    statistic = np.multiply(_statistics(predictors.lines, left), allowed, dtype=float)
    for term in terms:
        statistic[term[0]] *= len(term) > 1
    evidence = _strong(statistic[:, None], np.array([len(left)]), predictors.n_passed_over)
    return [(line,) for line in _best(evidence, min(256, max(6, predictors.n_rows // 60)))]


@vector_kernel
def _sum_by_bin(bins: np.ndarray, which: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sums in each line's bins, and the chi-squared statistics of its first `_DEGREES` cosines."""
    sums, statistics = np.zeros((len(which), N_BINS + 1)), np.zeros((len(which), len(_DEGREES)))
    for place in range(len(which)):
        own, total = bins[which[place]], sums[place]
        for row in range(len(values)):
            total[own[row]] += values[row]
        for number in range(len(_COSINES)):
            part = dot(_COSINES[number], total) ** 2
            for at in range(len(_DEGREES)):
                statistics[place, at] += part * (number < _DEGREES[at])
    return sums, statistics


def strong_shapes(
    predictors: Predictors, left: np.ndarray, allowed: np.ndarray, terms: list[Term], products: bool
) -> list[Term]:
    """Return the new curves, and if asked products, that stand out."""
    if len(left) > 1:
        left = np.linalg.eigh(left @ left.T)[1][:, ::-1][:, : min(_MOST_DIRECTIONS, len(left))].T @ left
    found: list[Term] = []
    which = allowed[predictors.curved].nonzero()[0]
    for direction in left:
        if (total := direction @ direction) < 1e-10 * len(direction):
            break
        unit = direction / math.sqrt(total)
        sums, statistics = _sum_by_bin(predictors.bins, which, unit)
        best = _best(_strong(statistics, _DEGREES, predictors.n_passed_over), len(terms) + _MOST_CURVES)
        curves = [(int(predictors.curved[which[each]]), CURVE) for each in best]
        curves, steps = [term for term in curves if term not in terms][:_MOST_CURVES], []
        for line, _ in curves:
            # Cosines round off a step, so each curve comes with its best one.
            below = sums[predictors.curved[which].searchsorted(line), :-1].cumsum()
            cut = 1 + np.argmax((below[:-1] - _SHARES * below[-1]) ** 2 / (_SHARES * (1 - _SHARES)))
            steps.append((line, CURVE - int(cut)))
        found += curves + steps
        if products:
            found += _strong_products(predictors, unit.astype(np.float32), allowed, terms)
    return list(dict.fromkeys(found))


_all_pairs = functools.cache(np.triu_indices)


def _strong_products(
    predictors: Predictors, unit: np.ndarray, allowed: np.ndarray, terms: list[Term]
) -> list[Term]:
    which, few = allowed.nonzero()[0], unit[predictors.some]
    if predictors.is_wide:
        # A factor of a product widens the residuals where it is large, or is in the model already.
        promise = predictors.few_squares @ (few**2 - np.mean(few**2))
        promise[[term[0] for term in terms]] = np.inf
        which = np.sort(which[np.argsort(-promise[which], kind="stable")[: MOST_LINES // 2]])
    first, second = _all_pairs(len(which))
    # This is where the evidence of one term outweighs the choice among all pairs.
    least = 2 * math.log(len(first) + 1) + 4
    if len(first) > _SHORTLIST:
        lines = predictors.few[which]
        chosen = np.argpartition(-np.abs(((lines * few) @ lines.T)[first, second]), _SHORTLIST)[:_SHORTLIST]
        first, second = first[chosen], second[chosen]
    first, second = which[first], which[second]
    statistic = _product_statistics(predictors.lines, first, second, unit)
    best = _best(statistic * (statistic > least), _SHORTLIST)
    pairs: list[Term] = [(int(first[each]), int(second[each])) for each in best]
    return [pair for pair in pairs if pair not in terms][:_MOST_PRODUCTS]


@vector_kernel
def _product_statistics(
    lines: np.ndarray, first: np.ndarray, second: np.ndarray, left: np.ndarray
) -> np.ndarray:
    """Return each product's chi-squared statistic, each row being its own measure of noise."""
    statistics = np.empty(len(first))
    for pair in range(len(first)):
        one, other, total, squares = lines[first[pair]], lines[second[pair]], np.float32(0), np.float32(0)
        for row in range(len(left)):
            value = one[row] * other[row] * left[row]
            total += value
            squares += value * value
        statistics[pair] = total * total / (squares + 1e-12)
    return statistics
