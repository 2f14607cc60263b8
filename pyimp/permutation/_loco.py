"""Importance by refitting without a feature: leave one covariate out."""

import dataclasses
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from pyimp._input.options import check_workers, random_source
from pyimp._runtime.parallel import Workers
from pyimp.evaluation.engine import Job, measure
from pyimp.evaluation.gaps import refuse_missing
from pyimp.evaluation.losses import named_losses
from pyimp.evaluation.models.audit import agree
from pyimp.evaluation.models.data import ALL, Replacement, SparseTable
from pyimp.evaluation.models.evaluators import Evaluator, Output, Outputs, joined
from pyimp.evaluation.models.model import Model
from pyimp.evaluation.result import Importance
from pyimp.evaluation.samplers import Sampler
from pyimp.permutation._binding import Judging, wanted_outputs
from pyimp.permutation._refits import NOTHING, Refitter
from pyimp.permutation._setups import Given, over_splits
from pyimp.permutation._splits import Split, make_splits
from pyimp.permutation._summary import summarised

_CAVEAT = (
    "This is what the learner loses without each feature. One that cannot express the signal also gains from "
    "a feature that only stands in for the missing shape."
)


def loco_importance(
    learner: Any,
    X: Any,
    y: Any,
    *,
    cv: Any = 5,
    loss: Any = None,
    features: Any = None,
    feature_groups: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    prior: Any = None,
    cost: Any = None,
    random_state: Any = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Importance:
    """Measure how much the cross-validated loss rises when a learner is refitted without each feature.

    Features that can stand in for each other all score about 0, so put those in one of `feature_groups`.

    Parameters
    ----------
    learner : scikit-learn estimator or pipeline
        It is cloned, and never fitted itself. Where it may pick columns by name or position, a feature is
        made constant in place of being left out.
    cv : int, splitter or list of splits, default=5
    loss : str, scorer or CustomLoss, or a list or mapping of them, optional
        By default "neg_brier_score" for a classifier with probabilities, and "mse" for numbers.
    X, y, features, feature_groups, sample_weight, groups, prior, cost, random_state, progress
        As in `permutation_importance`.
    n_jobs : int, optional
        The refits are spread over this many joblib workers. The result does not depend on it.

    Returns
    -------
    Importance

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(500, 2))
    >>> loco_importance(LinearRegression(), X, X @ [3, 1], random_state=0).importances.round().tolist()
    [9.0, 1.0]
    """
    judging = Judging(named_losses(loss), prior=prior, cost=cost, smooth=True)
    if any(getattr(each, "form", None) == "scorer" for each in judging.losses.values()):
        raise ValueError(
            'A CustomLoss of the form "scorer" cannot tell which refit to call. Use another form.'
        )
    seed, workers = random_source(random_state).seed(2), check_workers(n_jobs, progress)
    given = Given(X, y, sample_weight, groups, features, feature_groups)
    refitter, chosen = given.for_refits(learner, seed)
    splits, notes = make_splits(cv, refitter.rows, refitter.codes, seed)
    first = refitter.fit(splits[0][0])
    setup, _ = over_splits(refitter, chosen, splits, [first], given, judging, [*notes, _CAVEAT])
    left_out, wanted = [NOTHING, *chosen.values()], wanted_outputs(setup.losses.values())
    evaluator = _closed_form(refitter, setup.model, splits, left_out) or _refitted(
        refitter, setup.model, splits, left_out, wanted, workers
    )
    nobody = np.zeros((1, setup.rows.table.n_rows), dtype=np.uint32)
    design = setup.design(np.arange(nobody.size)[None])
    job = Job(
        evaluator,
        setup.rows.table,
        lambda columns: Sampler(columns, np.zeros((1, 1)), nobody),
        list(setup.losses.values()),
        design,
    )
    result = summarised(
        setup,
        design,
        *measure(job, left_out[1:], None),
        "Importance by refitting without each feature:",
        evaluator=evaluator.name,
    )
    return dataclasses.replace(
        result, losses={name: each.of_one_draw() for name, each in result.losses.items()}
    )


class _Recorded(Evaluator):
    """Looks up what the refits predicted without the columns that a replacement names."""

    capacity = 2**62

    def __init__(self, name: str, left_out: Sequence[np.ndarray], outputs: Iterable[Outputs]) -> None:
        self.name, self.outputs = (
            name,
            {tuple(own): each for own, each in zip(left_out, outputs, strict=True)},
        )

    def intact(self, rows: slice) -> Outputs:
        return {name: array[rows] for name, array in self.outputs[()].items()}

    def replaced(self, rows: slice, replacements: Iterable[Replacement]) -> Iterator[Outputs]:
        for each in replacements:
            yield {name: array[None, rows] for name, array in self.outputs[tuple(each.columns)].items()}


def _predicted(
    refitter: Refitter, role: Model, wanted: Collection[Output], split: Split, without: np.ndarray
) -> Outputs:
    model = refitter.fit(split[0], without)
    if role.task != model.task:  # The role of such a learner was read from y.
        model = role.but(methods=dict.fromkeys(role.methods, model.methods["value"]))
    return refuse_missing(model.predict(refitter.take(without, split[1], split[0]), wanted))


def _refitted(
    refitter: Refitter,
    role: Model,
    splits: Sequence[Split],
    left_out: Sequence[np.ndarray],
    wanted: Collection[Output],
    workers: Workers,
) -> Evaluator:
    tasks = [(split, without) for without in left_out for split in splits]
    results = workers.map(
        _predicted, tasks, shared=(refitter, role, wanted), total=len(tasks), description="Refitting"
    )
    outputs = list(results)
    return _Recorded(
        "refits",
        left_out,
        (joined(outputs[at : at + len(splits)], 0) for at in range(0, len(tasks), len(splits))),
    )


def _closed_form(
    refitter: Refitter, first: Model, splits: Sequence[Split], left_out: Sequence[np.ndarray]
) -> Evaluator | None:
    """Return the refits of least squares or ridge regression by algebra, if a real one is seen to agree.

    With P the inverse of the penalised scatter matrix, leaving out the columns S takes
    ``P[:, S] @ inv(P[S, S]) @ coef[S]`` from the coefficients.
    """
    steps, table = (
        list(first.source) if type(first.source) is Pipeline else [first.source],
        refitter.rows.table,
    )
    *before, final = steps
    is_plain = type(final) in (LinearRegression, Ridge) and final.fit_intercept and not final.positive
    if (
        not is_plain
        or [type(each) for each in before] not in ([], [StandardScaler])
        or np.ndim(getattr(final, "alpha", 0))
    ):
        return None
    if isinstance(table, SparseTable) or not table.numeric.all() or table.n_columns > 2000:
        return None
    X, Y, parts = table.numbers(ALL), np.reshape(refitter.y, (table.n_rows, -1)).astype(float), []
    for train, test in splits:
        weights = (
            refitter.rows.weights[train] if np.ptp(refitter.rows.weights[train]) else np.ones(len(train))
        )
        scale, centre, level = (
            X[train].std(axis=0),
            weights @ X[train] / weights.sum(),
            weights @ Y[train] / weights.sum(),
        )
        Z, new = ((X[own] - centre) / np.where(scale > 0, scale, 1) for own in (train, test))
        penalty = getattr(final, "alpha", 0.0) / (1 if before else np.where(scale > 0, scale, 1) ** 2)
        eigenvalues, vectors = np.linalg.eigh((Z.T * weights) @ Z + penalty * np.eye(len(scale)))
        if not eigenvalues[0] > 1e-9 * eigenvalues[-1]:
            return None
        inverse = vectors / eigenvalues @ vectors.T
        coef, pulls = inverse @ ((Z.T * weights) @ Y[train]), new @ inverse
        full = new @ coef + level
        parts.append(
            [
                full
                - (
                    pulls[:, own] @ np.linalg.solve(inverse[np.ix_(own, own)], coef[own])
                    if len(own) != 1
                    else pulls[:, own] * coef[own] / inverse[own, own]
                )
                for own in left_out
            ]
        )
    real = _predicted(refitter, first, ["value"], splits[0], left_out[1])["value"]
    if not agree("value", parts[0][1], real):
        return None
    return _Recorded("linear", left_out, ({"value": np.vstack(each)} for each in zip(*parts, strict=True)))
