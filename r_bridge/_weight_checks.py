"""The component weights of pyimp against those of R."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import khatri_rao
from scipy.optimize import minimize

from pyimp.multiway import Parafac2
from r_bridge._replay import Fit, Pair
from r_bridge._report import DIFFERENT, Check, largest_gap, within

TOLERANCE = 1e-4
# R stops placing Parafac2's test samples this far short of the optimum.
_PLACING_TOLERANCE = 5e-3
_SAME_STARTS = {"uncons", "nonneg", "orthog"}
_STARTS = "R draws other starts under this constraint, and pyimp's model fits the training data no worse"
_UNSTABLE = "R's own Parafac2 weights move when the data change in the 13th digit, and pyimp's fit no worse"
_PLACING = "R places Parafac2's test samples from a random start; signs aside, pyimp's weights fit no worse"
_BATCH = (
    "R applies the sample mode's constraint across the test samples, and pyimp's weights fit each no worse"
)


def check_weights(pair: Pair, fit: Fit) -> Iterator[Check]:
    """Compare the shared modes' weights and the features, up to the signs of components."""
    model, const = fit.ours.model, list(pair.options.get("const", ["uncons"]))
    ours = {mode: model.weights_[mode] for mode in model.shared_modes_} | {"train_features": fit.ours.train}
    signs = {name: _signs(values, fit.array(name)) for name, values in ours.items()}
    gap = max(_relative_gap(values * signs[name], fit.array(name)) for name, values in ours.items())
    training = within("weights", "training", gap, TOLERANCE)
    if training.verdict == DIFFERENT and not set(const) <= _SAME_STARTS:
        training = training.unless(_fits_no_worse(pair, fit), _STARTS)
    if training.verdict == DIFFERENT and isinstance(model, Parafac2) and "nonneg" in const:
        training = training.unless(_r_is_unstable(pair, fit) and _fits_no_worse(pair, fit), _UNSTABLE)
    yield training

    theirs = fit.array("test_features") * signs["train_features"]
    tolerance = _PLACING_TOLERANCE if isinstance(model, Parafac2) else TOLERANCE
    test = within("weights", "test", _relative_gap(fit.ours.test, theirs, fit.ours.train), tolerance)
    if training.reason:
        test = test.unless(True, training.reason)
    elif test.verdict == DIFFERENT and (isinstance(model, Parafac2) or const[-1] not in ("uncons", "nonneg")):
        is_better = training.verdict != DIFFERENT and _places_no_worse(pair, fit, theirs)
        test = test.unless(is_better, _PLACING if isinstance(model, Parafac2) else _BATCH)
    yield test


def _signs(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    return np.where(np.sum(ours * theirs, axis=0) < 0, -1, 1)


def _relative_gap(ours: np.ndarray, theirs: np.ndarray, like: np.ndarray | None = None) -> float:
    """Return the largest gap, in units of each column's root mean square."""
    size = np.sqrt(np.mean((ours if like is None else like) ** 2, axis=0))
    unit = np.where(size > 0, size, 1)
    return largest_gap(ours / unit, theirs / unit)


def _patterns(weights: list[np.ndarray]) -> np.ndarray:
    """Return each component over the cells of the modes, the last mode varying fastest."""
    return weights[0] if len(weights) == 1 else khatri_rao(weights[0], _patterns(weights[1:]))


def _loss(sample: np.ndarray, scores: np.ndarray, patterns: np.ndarray, G: np.ndarray | None) -> float:
    """Return a sample's residual sum of squares; for Parafac2, with the best projection for these scores."""
    if G is None:
        return np.sum((sample.ravel() - patterns @ scores) ** 2)
    fitted = (G * scores) @ patterns.T
    overlap = np.linalg.norm(sample.reshape(len(sample), -1) @ fitted.T, "nuc")
    return np.sum(sample**2) + np.sum(fitted**2) - 2 * overlap


def _places_no_worse(pair: Pair, fit: Fit, theirs: np.ndarray) -> bool:
    features, model = fit.ours, fit.ours.model
    if largest_gap(features.test[:, fit.nfac :], theirs[:, fit.nfac :]) > TOLERANCE:
        return False
    patterns, G = _patterns([model.weights_[mode] for mode in model.shared_modes_]), model.weights_.get("G")
    both = [(each * features.scale + features.center)[:, : fit.nfac] for each in (features.test, theirs)]
    if G is not None:
        # Each pattern of signs is an optimum of its own, and R's start picks one.
        both[1] = np.copysign(both[1], both[0])
    for position, *scores in zip(fit.replication.test, *both, strict=True):
        sample = pair.values[position]
        our_loss, their_loss = (_loss(sample, each, patterns, G) for each in scores)
        if our_loss > their_loss + 1e-7 * np.sum(sample**2):
            return False
    return True


def _r_is_unstable(pair: Pair, fit: Fit) -> bool:
    """Ask R again. Where a sample's weight touches 0, its projection is not unique and rounding picks one."""
    if pair.jittered is None:
        return False
    [again] = [
        each for each in pair.jittered()["replications"][fit.number]["models"] if each["nfac"] == fit.nfac
    ]
    return _relative_gap(fit.array("train_features"), again["train_features"]) > TOLERANCE


def _fits_no_worse(pair: Pair, fit: Fit) -> bool:
    """Compare R2, to within ten times the change at which the two searches stop."""
    model, samples = fit.ours.model, [pair.values[position] for position in fit.replication.train]
    if isinstance(model, Parafac2):
        roots, vectors = np.linalg.eigh(fit.array("Phi"))
        G = (vectors * np.sqrt(np.maximum(roots, 0))).T
    else:
        G = None
    patterns = _patterns([fit.array(mode) for mode in model.shared_modes_])
    features = fit.array("train_features")[:, : fit.nfac]

    def loss(scaling: np.ndarray) -> float:
        scores = features * scaling[: fit.nfac] + scaling[fit.nfac :]
        return sum(_loss(sample, each, patterns, G) for sample, each in zip(samples, scores, strict=True))

    # R keeps its sample weights only as centred and scaled features, so the best scaling is searched for.
    total = sum(np.sum(sample**2) for sample in samples)
    unit = np.sqrt(total / len(samples) / np.sum(patterns**2))
    best = minimize(lambda scaling: loss(scaling * unit) / total, np.ones(2 * fit.nfac))
    return model.r2_ >= 1 - best.fun - 10 * pair.options.get("ctol", 1e-4)
