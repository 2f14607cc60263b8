"""Importance by refitting without a feature: leave one covariate out."""

import dataclasses
import functools
import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from pyimp._input.options import check_workers, random_source
from pyimp._runtime.parallel import Workers
from pyimp._runtime.random import NumpySource
from pyimp.evaluation.conditioning.conditioner import Conditioner
from pyimp.evaluation.conditioning.learners import Learner
from pyimp.evaluation.engine import Job, Measured, measure
from pyimp.evaluation.gaps import refuse_missing
from pyimp.evaluation.losses import named_losses
from pyimp.evaluation.models.audit import agree
from pyimp.evaluation.models.data import Replacement, SparseTable, as_table
from pyimp.evaluation.models.evaluators import Evaluator, Output, Outputs, joined
from pyimp.evaluation.models.model import Model
from pyimp.evaluation.result import Importance, LossRise
from pyimp.evaluation.samplers import Sampler, StandIn
from pyimp.evaluation.significance.inference import t_test
from pyimp.evaluation.significance.jackknife import Later
from pyimp.evaluation.significance.tally import Design
from pyimp.permutation._binding import Judging, wanted_outputs
from pyimp.permutation._least_squares import closed_form
from pyimp.permutation._refits import NOTHING, Refitter
from pyimp.permutation._setups import Given, Setup, over_splits
from pyimp.permutation._splits import Split, make_splits
from pyimp.permutation._summary import summarised

_CAVEAT = (
    "This is what the learner loses without each feature. One that cannot express the signal also gains "
    "from a feature that only stands in for the missing shape, so a p-value is small only if the feature "
    "also tells something that the others do not."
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
    >>> from sklearn.linear_model import LinearRegression
    >>> X = np.random.default_rng(0).normal(size=(500, 2))
    >>> loco_importance(LinearRegression(), X, X @ [3, 1], random_state=0).importances.round().tolist()
    [9.0, 1.0]
    """
    judging = refuse_scorers(Judging(named_losses(loss), prior=prior, cost=cost, smooth=True))
    seed, workers = random_source(random_state).seed(2), check_workers(n_jobs, progress)
    given = Given(X, y, sample_weight, groups, features, feature_groups)
    refitter, chosen = given.for_refits(learner, seed)
    splits, notes = make_splits(cv, refitter.rows, refitter.codes, seed)
    columns = list(chosen.values())
    closed = closed_form(refitter, splits, columns)
    # One real fit tells the learner's role, and audits the algebra.
    without = NOTHING if closed is None else columns[0]
    first = refitter.fit(splits[0][0], without)
    setup, _ = over_splits(refitter, chosen, splits, [first], given, judging, [*notes, _CAVEAT])
    if closed is not None and agree(
        "value",
        closed[1, : len(splits[0][1])],
        _predict(refitter, first, ["value"], splits[0], without, first)["value"],
    ):
        outputs: list[Outputs] = [{"value": each} for each in closed]
        evaluator = "linear"
    else:
        outputs, evaluator = _refitted(refitter, setup, splits, [first] * (closed is None), workers), "refits"
    title = "Importance by refitting without each feature:"
    result = summarised(setup, *measure_refits(setup, outputs[0], outputs[1:]), title, evaluator=evaluator)
    corrected = _Corrected(setup, outputs, seed)
    losses = {
        name: dataclasses.replace(
            own,
            importances=own.importances[:, 0],
            p_values=Later(
                [functools.partial(corrected.p_value, name, own, each) for each in range(len(chosen))], name
            ),
        )
        for name, own in result.losses.items()
    }
    return dataclasses.replace(result, losses=losses)


@dataclasses.dataclass(frozen=True, eq=False)
class _Corrected:
    """The same rises, less those against a stand-in for the response, as in a conditional shuffle.

    What is left has mean 0 for a feature that adds nothing, however much it helps the learner.
    """

    setup: Setup
    outputs: Sequence[Outputs]
    seed: int

    @functools.cached_property
    def _measured(self) -> list[Measured]:
        rows, features = self.setup.rows, list(self.setup.features.values())
        table = (
            as_table(rows.table.data.toarray(), "X") if isinstance(rows.table, SparseTable) else rows.table
        )
        learner, source = Learner("ridge", self.seed), NumpySource(self.seed)
        conditioner = Conditioner(
            [table], self.setup.response.truth, None, learner, 1, source, clusters=rows.clusters
        )
        stand_ins = [conditioner.stand_in(each, np.zeros(table.n_rows, dtype=np.int64)) for each in features]
        return measure_refits(self.setup, self.outputs[0], self.outputs[1:], stand_ins)[2]

    def p_value(self, name: str, plain: LossRise, feature: int) -> float:
        """Return the larger of the p-values of the plain rise and of the corrected one."""
        rise = self._measured[feature].rises[list(self.setup.losses).index(name)]
        se = np.array([np.asarray(plain.se)[feature], rise.se() if callable(rise.se) else rise.se])
        means, df = (
            np.array([plain.importances[feature, 0], rise.by_class.sum()]),
            [np.asarray(plain.df)[feature], rise.df],
        )
        return float(t_test(means, se, df)[1].max())


def refuse_scorers(judging: Judging) -> Judging:
    """Return the options, unless a loss would call the model itself."""
    if any(getattr(each, "form", None) == "scorer" for each in judging.losses.values()):
        raise ValueError(
            'A CustomLoss of the form "scorer" cannot tell which refit to call. Use another form.'
        )
    return judging


def refit_and_predict(
    refitter: Refitter, role: Model, wanted: Collection[Output], split: Split, without: np.ndarray
) -> Outputs:
    """Fit on a split's training rows without some columns, and predict its test rows as `role` does."""
    return _predict(refitter, role, wanted, split, without, refitter.fit(split[0], without))


def _predict(
    refitter: Refitter,
    role: Model,
    wanted: Collection[Output],
    split: Split,
    without: np.ndarray,
    model: Model,
) -> Outputs:
    if role.task != model.task:  # The role of such a learner was read from y.
        model = role.but(methods=dict.fromkeys(role.methods, model.methods["value"]))
    return refuse_missing(model.predict(refitter.take(without, split[1], split[0]), wanted))


def _refitted(
    refitter: Refitter, setup: Setup, splits: Sequence[Split], fitted: list[Model], workers: Workers
) -> list[Outputs]:
    """Return the predictions with all features, and then without each. The first splits' models are `fitted`.

    A fit that ignored a feature needs no refit without it, once one such refit is seen to change nothing.
    """
    shared, features = (
        (refitter, setup.model, wanted_outputs(setup.losses.values())),
        list(setup.features.values()),
    )
    tasks = [(train,) for train, _ in splits[len(fitted) :]]
    fits = workers.map(Refitter.fit, tasks, shared=(refitter,), total=len(tasks), description="Fitting")
    full, needed, spare = [], [], []
    for fold, model in enumerate(itertools.chain(fitted, fits)):
        full.append(_predict(*shared, splits[fold], NOTHING, model))
        is_ignored = model.ignores() if model.ignores else np.zeros(setup.rows.table.n_columns, dtype=bool)
        spare += [(fold, at) for at, own in enumerate(features) if is_ignored[own].all()]
        needed += [(fold, at) for at, own in enumerate(features) if not is_ignored[own].all()]

    def refit(pairs: list[tuple[int, int]]) -> dict[tuple[int, int], Outputs]:
        tasks = [(splits[fold], features[at]) for fold, at in pairs]
        done = workers.map(refit_and_predict, tasks, shared=shared, total=len(tasks), description="Refitting")
        return dict(zip(pairs, done, strict=True))

    parts = refit(needed + spare[:1])
    if spare and not all(
        agree(name, array, parts[spare[0]][name]) for name, array in full[spare[0][0]].items()
    ):
        parts |= refit(spare[1:])
    others = ([parts.get((fold, at), own) for fold, own in enumerate(full)] for at in range(len(features)))
    return [joined(each, 0) for each in (full, *others)]


def measure_refits(
    setup: Setup, full: Outputs, others: Sequence[Outputs], stand_ins: Sequence[StandIn] = ()
) -> tuple[Design, list[Any], list[Measured]]:
    """Return the design, the losses of the `full` predictions, and their rise in each of the `others`."""
    nobody = np.zeros((1, setup.rows.table.n_rows), dtype=np.uint32)

    def sampler(number: np.ndarray) -> Sampler:
        return Sampler(number, np.zeros((1, 1)), nobody, stand_in=stand_ins[number[0]] if stand_ins else None)

    design = setup.design(np.arange(nobody.size)[None])
    job = Job(_Recorded(full, others), setup.rows.table, sampler, list(setup.losses.values()), design)
    return design, *measure(job, list(np.arange(len(others))[:, None]), None)


class _Recorded(Evaluator):
    """Looks up predictions. The column of a replacement is only the number of the refit."""

    name, capacity = "refits", 2**62

    def __init__(self, full: Outputs, others: Sequence[Outputs]) -> None:
        self.full, self.others = full, others

    def intact(self, rows: slice) -> Outputs:
        return {name: array[rows] for name, array in self.full.items()}

    def replaced(self, rows: slice, replacements: Iterable[Replacement]) -> Iterator[Outputs]:
        for each in replacements:
            yield {name: array[None, rows] for name, array in self.others[each.columns[0]].items()}
