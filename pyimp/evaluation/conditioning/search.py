"""Finding the lines, curves and products that stand out against a regression's residuals."""

import numpy as np

from pyimp._runtime.kernels import kernel, vector_kernel
from pyimp.evaluation.conditioning.predictors import CURVE, MOST_LINES, N_BINS, Predictors, Term

_MOST_CURVES, _MOST_PRODUCTS = 4, 6  # Added in one round.
_SHORTLIST = 24  # Products that are looked at on all rows.
_MOST_DIRECTIONS = 3  # Of several targets, in which curves and products are looked for.
_DEGREES = np.array([2, 4, 8, 16])
_SHARES = np.arange(1, N_BINS) / N_BINS
_COSINES = np.sqrt(2) * np.cos(np.pi * np.outer((np.arange(N_BINS) + 0.5) / N_BINS, np.arange(1, 17)))


def _evidence(statistic: np.ndarray, degrees: float | np.ndarray) -> np.ndarray:
    """Return the most that terms with this chi-squared statistic can add to the log marginal likelihood."""
    ratio = np.maximum(statistic / degrees, 1)
    return degrees * (ratio - 1 - np.log(ratio)) / 2


def _best(predictors: Predictors, evidence: np.ndarray, most: int) -> list[int]:
    """Return the positions whose evidence outweighs that they were picked from so many."""
    strong = np.flatnonzero(evidence > 1 + np.log(max(evidence.size + predictors.n_passed_over, 3)))
    return strong[np.argsort(-evidence[strong], kind="stable")[:most]].tolist()


def _statistics(lines: np.ndarray, left: np.ndarray) -> np.ndarray:
    """Return the chi-squared statistic of each standardised line, over all targets."""
    left = left.astype(np.float32)
    return (lines @ left.T) ** 2 @ (1 / (np.einsum("ij,ij->i", left, left) + 1e-30))


def says_anything(predictors: Predictors, targets: np.ndarray, allowed: np.ndarray) -> bool:
    """Say whether all lines together, or the components that stand for them, predict the targets."""
    if not predictors.is_wide:
        return bool(
            _evidence(_statistics(predictors.lines, targets) @ allowed, len(targets) * allowed.sum()) > 1
        )
    components = predictors.components_of(allowed)
    statistics = _statistics(components, targets) / (np.mean(components**2, axis=1) + 1e-30)
    return bool(_evidence(statistics.sum(), len(targets) * len(components)) > 1)


def strong_lines(
    predictors: Predictors, left: np.ndarray, allowed: np.ndarray, terms: list[Term]
) -> list[Term]:
    """Return the new lines that stand out."""
    statistic = _statistics(predictors.lines, left) * allowed
    statistic[[term[0] for term in terms if len(term) == 1]] = 0
    most = min(256, max(6, predictors.n_rows // 60))
    return [(line,) for line in _best(predictors, _evidence(statistic, len(left)), most)]


@kernel
def _sum_by_bin(bins: np.ndarray, which: np.ndarray, values: np.ndarray) -> np.ndarray:
    sums = np.zeros((len(which), N_BINS + 1))
    for place in range(len(which)):
        own, total = bins[which[place]], sums[place]
        for row in range(len(values)):
            total[own[row]] += values[row]
    return sums


def strong_shapes(
    predictors: Predictors, left: np.ndarray, allowed: np.ndarray, terms: list[Term], products: bool
) -> list[Term]:
    """Return the new curves, and if asked products, that stand out."""
    if len(left) > 1:
        left = np.linalg.eigh(left @ left.T)[1][:, ::-1][:, : min(_MOST_DIRECTIONS, len(left))].T @ left
    found: list[Term] = []
    which = np.flatnonzero(allowed[predictors.curved])
    for direction in left:
        if (total := direction @ direction) < 1e-10 * len(direction):
            break
        unit = direction / np.sqrt(total)
        sums = _sum_by_bin(predictors.bins, which, unit)[:, :-1]
        parts = (sums @ _COSINES) ** 2
        evidence = _evidence(parts.cumsum(axis=1)[:, _DEGREES - 1], _DEGREES).max(axis=1)
        curves = [
            (int(predictors.curved[which[each]]), CURVE)
            for each in _best(predictors, evidence, len(terms) + _MOST_CURVES)
        ]
        curves, steps = [term for term in curves if term not in terms][:_MOST_CURVES], []
        for line, _ in curves:
            # Cosines round off a step, so each curve comes with its best one.
            below = sums[predictors.curved[which].searchsorted(line)].cumsum()
            cut = 1 + np.argmax((below[:-1] - _SHARES * below[-1]) ** 2 / (_SHARES * (1 - _SHARES)))
            steps.append((line, CURVE - int(cut)))
        found += curves + steps
        if products:
            found += _strong_products(predictors, unit.astype(np.float32), allowed, terms)
    return list(dict.fromkeys(found))


def _strong_products(
    predictors: Predictors, unit: np.ndarray, allowed: np.ndarray, terms: list[Term]
) -> list[Term]:
    which, few = np.flatnonzero(allowed), unit[predictors.some]
    if predictors.is_wide:
        # A factor of a product widens the residuals where it is large, or is in the model already.
        promise = predictors.few_squares @ (few**2 - np.mean(few**2))
        promise[[term[0] for term in terms]] = np.inf
        which = np.sort(which[np.argsort(-promise[which], kind="stable")[: MOST_LINES // 2]])
    lines = predictors.few[which]
    sums = np.triu(np.abs((lines * few) @ lines.T)).ravel()
    count = min(_SHORTLIST, len(which) * (len(which) + 1) // 2)
    first, second = which[np.array(np.divmod(np.argpartition(-sums, count - 1)[:count], len(which)))]
    statistic = _product_statistics(predictors.lines, first, second, unit)
    # This is where the evidence of one term outweighs the choice among all pairs.
    strong = np.flatnonzero(statistic > 2 * np.log(len(which) * (len(which) + 1) / 2 + 1) + 4)
    pairs: list[Term] = [
        (int(first[each]), int(second[each]))
        for each in strong[np.argsort(-statistic[strong], kind="stable")]
    ]
    return [pair for pair in pairs if pair[0] <= pair[1] and pair not in terms][:_MOST_PRODUCTS]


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
