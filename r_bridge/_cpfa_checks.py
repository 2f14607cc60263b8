"""The stages of the cpfa workflow, pyimp's against R's."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pyimp.evaluation import Importance
from pyimp.workflow import Classifier, CPFAResult, pficpfa
from r_bridge._random_checks import (
    TWO_PLACINGS,
    check_random_importance,
    check_random_measures,
    check_random_tuning,
)
from r_bridge._replay import EXACT_METHODS, ROUNDING, Fit, Pair, grid_row, listed_measures, predicted_labels
from r_bridge._report import DIFFERENT, KNOWN, Check, largest_gap, within
from r_bridge._weight_checks import TOLERANCE, check_weights

# glmnet's default tolerance leaves its coefficients up to 1e-3 from the optimum.
_PROBABILITY_TOLERANCE = {"PLR": 5e-3, "RDA": 1e-8}
_TIE = "grid points tie in their cross-validated error, and R's rounding chose a later one"
_GLMNET = "glmnet stops early, and run to convergence it gives pyimp's result"
_FOLLOWS = "follows from the above: given R's weights and tuning, pyimp gives R's numbers"
_BOUNDARY = "a prediction lies within the tolerance of the boundary: given R's fit, pyimp gives R's numbers"
_ABSENT = "R's importance leaves out classes that a test set lacks, so only err and acc were compared"


def check_workflow(pair: Pair) -> list[Check]:
    """Compare every stage of one run. Nothing after the splits is compared unless they are equal."""
    checks = list(_splits(pair))
    if any(each.verdict == DIFFERENT for each in checks):
        return checks
    weights = [check for fit in pair.fits() for check in check_weights(pair, fit)]
    checks += weights
    tuning = {method: list(_tuning(pair, method, weights)) for method in pair.result.methods}
    for method, own in tuning.items():
        checks += [*own, *_measures(pair, method, weights + own)]
    if pair.importance is not None:
        checks += [*_alignment(pair, weights), *_importance(pair, pair.importance, weights, tuning)]
    return checks


def _inherits(earlier: list[Check]) -> bool:
    verdicts = {each.verdict for each in earlier}
    return KNOWN in verdicts and DIFFERENT not in verdicts


def _splits(pair: Pair) -> Iterator[Check]:
    for ours, theirs in zip(pair.result.replications, pair.record["replications"], strict=True):
        for part, name in {"train": "train_ids", "test": "test_ids", "folds": "fold_ids"}.items():
            yield within("splits", part, largest_gap(getattr(ours, part), theirs[name]), 0)
        yield within(
            "splits", "class weights", largest_gap(ours.class_weights, theirs["class_weights"]), ROUNDING
        )


def _regret(classifier: Classifier, point: dict[str, Any]) -> float:
    """Return by how much the CV error of R's point exceeds the least, both as pyimp finds them."""
    row = grid_row(classifier, point)
    return np.inf if row is None else classifier.grid["cv_error"].iloc[row] - classifier.error_rate


def _tuning(pair: Pair, method: str, weights: list[Check]) -> Iterator[Check]:
    if method not in (*EXACT_METHODS, "SVM"):
        yield from (check_random_tuning(pair, method, nfac) for nfac in pair.result.nfac)
        return
    for fit in pair.fits():
        ours, point = fit.replication.classifiers[fit.nfac][method], fit.theirs[method]
        check = within("tuning", f"{method} choice", grid_row(ours, point) != ours.best, 0)
        check = check.unless(_regret(ours, point) <= ROUNDING, _TIE)
        check = check.unless("converged" in point and _regret(ours, point["converged"]) <= ROUNDING, _GLMNET)
        if check.verdict == DIFFERENT and _inherits([each for each in weights if each.part == "training"]):
            again = pair.retune(fit, method)
            regret = min(_regret(again, each) for each in (point, point.get("converged", point)))
            check = check.unless(regret <= ROUNDING, _FOLLOWS)
        grids = pair.options.get("parameters", {})
        is_constant = point.get("gamma") == 0 and "gamma" not in grids
        check = check.unless(
            is_constant, "R chose gamma = 0, a constant that pyimp's default grid leaves out"
        )
        is_off_grid = method == "PLR" and "lambda" in grids and grid_row(ours, point) is None
        yield check.unless(
            is_off_grid and fit.replication.folds.max() == 1, "with two folds, R ignores the given lambda"
        )


def _measures(pair: Pair, method: str, earlier: list[Check]) -> Iterator[Check]:
    if method not in EXACT_METHODS:
        yield from check_random_measures(pair, method)
        return
    for fit in pair.fits():
        theirs, tolerance = fit.theirs[method], _PROBABILITY_TOLERANCE[method]
        probabilities = within(
            "measures", f"{method} probabilities", _probability_gap(fit, method, theirs), tolerance
        )
        if probabilities.verdict == DIFFERENT and "converged" in theirs:
            probabilities = probabilities.unless(
                _probability_gap(fit, method, theirs["converged"]) <= tolerance, _GLMNET
            )
        yield probabilities

        labels, replayed = (predicted_labels(each, fit, method) for each in (pair.result, pair.replays[0]))
        scores, reported = pair.result.score(fit.number, labels), listed_measures(theirs["measures"])
        check = within("measures", method, largest_gap(scores, reported), ROUNDING)
        stored = listed_measures(theirs.get("stored_measures", theirs["measures"]))
        is_replayed = largest_gap(pair.result.score(fit.number, replayed), stored) <= ROUNDING
        if largest_gap(stored, reported) > ROUNDING:
            yield check.unless(is_replayed and pair.result.layout.ragged, TWO_PLACINGS)
            continue
        top = np.sort(theirs["test_prob"], axis=1)[labels != replayed, -2:]
        check = check.unless(is_replayed and _inherits([*earlier, probabilities]), _FOLLOWS)
        yield check.unless(
            is_replayed and (np.diff(top) <= 2 * _PROBABILITY_TOLERANCE["PLR"]).all(), _BOUNDARY
        )


def _probability_gap(fit: Fit, method: str, theirs: dict[str, Any]) -> float:
    """Compare probabilities on R's features and at R's grid point, so that nothing is inherited."""
    return largest_gap(
        fit.refit(method, theirs).predict_proba(fit.array("test_features")), theirs["test_prob"]
    )


def _alignment(pair: Pair, weights: list[Check]) -> Iterator[Check]:
    if not pair.record["alignment"]:
        yield within("alignment", "one component", 0, 0)
    for theirs in pair.record["alignment"]:
        both = (_aligned(each, theirs) for each in (pair.result, pair.replays[0]))
        for own, replayed in zip(*both, strict=True):
            is_inherited = _inherits([each for each in weights if each.part == "training"])
            yield own.unless(is_inherited and replayed.verdict != DIFFERENT, _FOLLOWS)


def _aligned(result: CPFAResult, theirs: dict[str, Any]) -> list[Check]:
    ours, rows = result.alignment[theirs["nfac"]], np.asarray(theirs["replications"])
    return [
        within("alignment", "target", abs(ours.target - theirs["target"]), 0),
        within("alignment", "order", largest_gap(ours.order[rows], theirs["changeorders"]), 0),
        within("alignment", "congruence", largest_gap(ours.congruence["B"][rows], theirs["tccb"]), TOLERANCE),
    ]


def _importance(
    pair: Pair, own: Importance, weights: list[Check], tuning: dict[str, list[Check]]
) -> Iterator[Check]:
    result, options = pair.result, pair.shuffling
    has_forest = options.get("type") == "conditional" and options.get("conditional_model") == "rf"
    if has_forest or not set(result.methods) <= set(EXACT_METHODS):
        for method in result.methods:
            yield from check_random_importance(pair, method)
        return
    theirs, ours = pair.their_importance, pair.importance_table(own)
    replayed = pair.importance_table(pficpfa(pair.replays[0], **pair.shuffling))
    lacks_class = any(len(set(result.y[test])) < len(result.classes) for _, test in result.splits)
    for method in result.methods:
        gap, replay_gap = (largest_gap(each.loc[method], theirs.loc[method]) for each in (ours, replayed))
        earlier, check = weights + tuning[method], within("importance", method, gap, ROUNDING)
        is_sound = all(each.verdict != DIFFERENT for each in earlier)
        check = check.unless(
            is_sound and replay_gap <= ROUNDING, _FOLLOWS if _inherits(earlier) else _BOUNDARY
        )
        plain = largest_gap(*(each.loc[method].loc[["acc", "err"]] for each in (replayed, theirs)))
        yield check.unless(is_sound and lacks_class and plain <= ROUNDING, _ABSENT)
