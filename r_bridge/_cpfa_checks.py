"""The stages of the cpfa workflow, pyimp's against R's."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from pyimp.workflow import MEASURES, ComponentImportance, CPFAResult, pficpfa
from pyimp.workflow._methods import Classifier
from r_bridge._replay import EXACT_METHODS, Fit, Pair
from r_bridge._report import DIFFERENT, KNOWN, Check, among, largest_gap, within
from r_bridge._weight_checks import TOLERANCE, check_weights

ROUNDING = 1e-10
# glmnet's default tolerance leaves its coefficients up to 1e-3 from the optimum.
_PROBABILITY_TOLERANCE = {"PLR": 5e-3, "RDA": 1e-8}
# Neighbours on glmnet's path differ by a tenth.
_LAMBDA_TOLERANCE = 0.01
_PROBABILITY_STEP = 0.01
_TIE = "grid points tie in their cross-validated error, and R's rounding chose a later one"
_GLMNET = "glmnet stops early, and run to convergence it gives pyimp's result"
_FOLLOWS = "follows from the above: given R's weights and tuning, pyimp gives R's numbers"
_BOUNDARY = "a prediction lies within the tolerance of the boundary: given R's fit, pyimp gives R's numbers"
_TWO_PLACINGS = "R scores one random placing of the test samples and keeps another, which scores otherwise"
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


def _row(classifier: Classifier, point: dict[str, Any]) -> int | None:
    """Return the row of pyimp's grid that holds a point of R's."""
    grid = classifier.grid.drop(columns="cv_error").rename(columns={"rda_alpha": "alpha"})
    wanted = np.array([point[name] for name in grid])
    gaps = np.abs(grid.to_numpy(float) - wanted) / np.where(wanted > 0, wanted, 1)
    is_near = (gaps <= np.where(grid.columns == "lambda", _LAMBDA_TOLERANCE, 1e-9)).all(axis=1)
    return int(np.argmin(np.where(is_near, gaps.sum(axis=1), np.inf))) if is_near.any() else None


def _regret(classifier: Classifier, point: dict[str, Any]) -> float:
    """Return by how much the CV error of R's point exceeds the least, both as pyimp finds them."""
    row = _row(classifier, point)
    return np.inf if row is None else classifier.grid["cv_error"].iloc[row] - classifier.error_rate


def _tuning(pair: Pair, method: str, weights: list[Check]) -> Iterator[Check]:
    if method not in (*EXACT_METHODS, "SVM"):
        yield from (_random_tuning(pair, method, nfac) for nfac in pair.result.nfac)
        return
    for fit in pair.fits():
        ours, point = fit.replication.classifiers[fit.nfac][method], fit.theirs[method]
        check = within("tuning", f"{method} choice", _row(ours, point) != ours.best, 0)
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
        is_off_grid = method == "PLR" and "lambda" in grids and _row(ours, point) is None
        yield check.unless(
            is_off_grid and fit.replication.folds.max() == 1, "with two folds, R ignores the given lambda"
        )


def _random_tuning(pair: Pair, method: str, nfac: int) -> Check:
    """Ask whether R's choices are as good, by the mean CV error of pyimp's refits, as those refits' own."""
    draws, theirs, steps = [], [], []
    for fit in pair.fits(nfac):
        own = fit.replication.classifiers[nfac][method]
        seeds = range(fit.number * pair.n_refits, (fit.number + 1) * pair.n_refits)
        refits = [own if len(own.grid) == 1 else pair.retune(fit, method, seed) for seed in seeds]
        errors = np.array([each.grid["cv_error"] for each in refits])
        others = (errors.sum(axis=0) - errors) / (len(errors) - 1)
        draws.append([mean[each.best] for mean, each in zip(others, refits, strict=True)])
        row = _row(own, fit.theirs[method])
        theirs.append(np.inf if row is None else errors[:, row].mean())
        steps.append(1 / len(fit.y))
    return among("tuning", f"{method} CV error", np.mean(draws, axis=0), np.mean(theirs), np.mean(steps))


def _listed(measures: dict[str, Any]) -> np.ndarray:
    return np.array([measures[name] for name in MEASURES], dtype=float)


def _labels(result: CPFAResult, fit: Fit, method: str) -> np.ndarray:
    return result.predicted[fit.number][result.nfac.index(fit.nfac), result.methods.index(method)]


def _measures(pair: Pair, method: str, earlier: list[Check]) -> Iterator[Check]:
    if method not in EXACT_METHODS:
        for nfac in pair.result.nfac:
            yield from _random_measures(pair, method, list(pair.fits(nfac)))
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

        labels, replayed = (_labels(each, fit, method) for each in (pair.result, pair.replays[0]))
        scores, reported = pair.result.score(fit.number, labels), _listed(theirs["measures"])
        check = within("measures", method, largest_gap(scores, reported), ROUNDING)
        stored = _listed(theirs.get("stored_measures", theirs["measures"]))
        is_replayed = largest_gap(pair.result.score(fit.number, replayed), stored) <= ROUNDING
        if largest_gap(stored, reported) > ROUNDING:
            yield check.unless(is_replayed and pair.result.layout.ragged, _TWO_PLACINGS)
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


def _random_measures(pair: Pair, method: str, fits: list[Fit]) -> Iterator[Check]:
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
        np.mean([_labels(each, fit, method) for fit in fits] == np.array(truths)) for each in pair.replays
    ]
    reported = np.mean([fit.theirs[method]["measures"]["acc"] for fit in fits])
    stored = np.mean([fit.theirs[method]["stored_measures"]["acc"] for fit in fits])
    check, kept = (
        among("measures", f"{method} accuracy", accuracies, each, 1.5 / len(theirs))
        for each in (reported, stored)
    )
    yield check.unless(pair.result.layout.ragged and kept.verdict != DIFFERENT, _TWO_PLACINGS)

    for fit in fits:
        record = fit.theirs[method]
        gap = largest_gap(
            pair.result.score(fit.number, np.asarray(record["test_pred"])), _listed(record["stored_measures"])
        )
        yield within("measures", f"{method} formulas", gap, ROUNDING)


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
    pair: Pair, own: ComponentImportance, weights: list[Check], tuning: dict[str, list[Check]]
) -> Iterator[Check]:
    result, keys = pair.result, ["method", "metric", "nfac", "feature"]
    theirs = pd.DataFrame(pair.record["importance"]).assign(feature=lambda rows: rows["feature"] + 1)
    theirs = theirs.set_index(keys).sort_index()

    def table(importance: ComponentImportance) -> pd.DataFrame:
        # R drops an nfac of which safealign keeps only the target.
        frame = importance.to_frame().set_index(keys).sort_index()[theirs.columns]
        return frame[(frame["n"] > 1) | frame.index.isin(theirs.index)]

    options = pair.shuffling | {"progress": False}
    has_forest = options.get("type") == "conditional" and options.get("conditional_model") == "rf"
    if has_forest or not set(result.methods) <= set(EXACT_METHODS):
        draws = [
            table(pficpfa(each, **options | {"random_state": seed})) for seed, each in enumerate(pair.replays)
        ]
        step = 1.5 / sum(len(test) for _, test in result.splits)
        for method in result.methods:
            means = [each["mean"].reindex(theirs.index)[method, "acc"] for each in draws]
            yield among("importance", method, means, theirs["mean"][method, "acc"], step)
        return
    ours, replayed = table(own), table(pficpfa(pair.replays[0], **options))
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
