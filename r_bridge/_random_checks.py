"""The methods that draw at random: whether R's result is one that pyimp's refits could have given."""

from collections.abc import Callable, Iterator

import numpy as np

from pyimp.workflow import CPFAResult
from r_bridge._replay import ROUNDING, Fit, Pair, grid_row, listed_measures, predicted_labels
from r_bridge._report import DIFFERENT, Check, among, largest_gap, within

TWO_PLACINGS = "R scores one random placing of the test samples and keeps another, which scores otherwise"
_PROBABILITY_STEP = 0.01
_OTHER_CUTS = "xgboost cuts at a training value and pyimp halfway between two; with cuts as there, they agree"


def check_random_tuning(pair: Pair, method: str, nfac: int) -> Check:
    """Ask whether R's choices are as good, by the mean CV error of pyimp's refits, as those refits' own."""
    draws, theirs, steps = [], [], []
    for fit in pair.fits(nfac):
        own = fit.replication.classifiers[nfac][method]
        seeds = range(fit.number * pair.n_refits, (fit.number + 1) * pair.n_refits)
        refits = [own if len(own.grid) == 1 else pair.retune(fit, method, seed) for seed in seeds]
        errors = np.array([each.grid["cv_error"] for each in refits])
        others = (errors.sum(axis=0) - errors) / (len(errors) - 1)
        draws.append([mean[each.best] for mean, each in zip(others, refits, strict=True)])
        row = grid_row(own, fit.theirs[method])
        theirs.append(np.inf if row is None else errors[:, row].mean())
        steps.append(1 / len(fit.y))
    return among("tuning", f"{method} CV error", np.mean(draws, axis=0), np.mean(theirs), min(steps))


def check_random_measures(pair: Pair, method: str) -> Iterator[Check]:
    """Compare the test probabilities, the accuracy, and the formulas of the other measures."""
    return _or_mimicked(_measures, pair, method)


def check_random_importance(pair: Pair, method: str) -> Iterator[Check]:
    """Compare each feature's mean drop in accuracy."""
    return _or_mimicked(_importance, pair, method)


def _or_mimicked(compare: Callable[[Pair, str], Iterator[Check]], pair: Pair, method: str) -> Iterator[Check]:
    checks = list(compare(pair, method))
    if method != "GBM" or all(each.verdict != DIFFERENT for each in checks):
        return iter(checks)
    both = zip(checks, compare(pair.mimicking, method), strict=True)
    return (own.unless(again.verdict != DIFFERENT, _OTHER_CUTS) for own, again in both)


def _importance(pair: Pair, method: str) -> Iterator[Check]:
    theirs = pair.their_importance["mean"]
    means = [each["mean"].reindex(theirs.index)[method, "acc"] for each in pair.importance_draws]
    yield among("importance", method, means, theirs[method, "acc"], _sample_step(pair))


def _sample_step(pair: Pair) -> float:
    """Return what one test sample adds to a mean accuracy, with room for rounding."""
    return 1 / sum(len(test) for _, test in pair.result.splits) + ROUNDING


def _measures(pair: Pair, method: str) -> Iterator[Check]:
    for nfac in pair.result.nfac:
        yield from _measures_of(pair, method, list(pair.fits(nfac)))


def _measures_of(pair: Pair, method: str, fits: list[Fit]) -> Iterator[Check]:
    def probabilities(result: CPFAResult, fit: Fit) -> np.ndarray:
        classifier = result.replications[fit.number].classifiers[fit.nfac][method]
        return classifier.predict_proba(fit.array("test_features"))

    draws = np.array([np.vstack([probabilities(each, fit) for fit in fits]) for each in pair.replays])
    theirs = np.vstack([fit.theirs[method]["test_prob"] for fit in fits])
    others = (draws.sum(axis=0) - draws) / (len(draws) - 1)
    distances, distance = np.abs(draws - others).mean(axis=(1, 2)), np.abs(theirs - draws.mean(axis=0)).mean()
    yield among("measures", f"{method} probabilities", distances, distance, _PROBABILITY_STEP)

    truths = [pair.result.y[fit.replication.test] for fit in fits]
    accuracies = [
        np.mean([predicted_labels(each, fit, method) for fit in fits] == np.array(truths))
        for each in pair.replays
    ]
    reported = np.mean([fit.theirs[method]["measures"]["acc"] for fit in fits])
    stored = np.mean([fit.theirs[method]["stored_measures"]["acc"] for fit in fits])
    check, kept = (
        among("measures", f"{method} accuracy", accuracies, each, _sample_step(pair))
        for each in (reported, stored)
    )
    yield check.unless(pair.result.layout.ragged and kept.verdict != DIFFERENT, TWO_PLACINGS)

    for fit in fits:
        record = fit.theirs[method]
        gap = largest_gap(
            pair.result.score(fit.number, np.asarray(record["test_pred"])),
            listed_measures(record["stored_measures"]),
        )
        yield within("measures", f"{method} formulas", gap, ROUNDING)
