"""The loop over features, shuffles and rows."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pyimp._runtime.memory import check_memory, chunks
from pyimp._runtime.parallel import Workers
from pyimp._runtime.random import RandomSource
from pyimp.evaluation.judge import Predicted, judged, sampler_error, total
from pyimp.evaluation.losses import Loss, RankLoss, RowLoss, SampleLoss
from pyimp.evaluation.models.data import ALL, Table
from pyimp.evaluation.models.evaluators import Evaluator, Outputs, joined
from pyimp.evaluation.models.rewalk import MAX_SHUFFLES
from pyimp.evaluation.samplers import Sampler, StandIn
from pyimp.evaluation.significance.jackknife import MOST_SHUFFLES, Later, jackknife
from pyimp.evaluation.significance.tally import Design, Rise, Tally

_TASK_CELLS = 2**23  # What a task may hold, or its share of a third of the table if that is more.
_TASK_FEATURES = 64
_SHARED_ROWS = 2**10
_CACHED_CELLS = 2**15
_KEPT_CELLS = 2**24  # Predictions that a result may keep until its standard errors are asked for.


@dataclass(frozen=True, eq=False)
class Job:
    """All that a worker needs. `sampler` makes the sampler of some columns, conditional if it `learns`."""

    evaluator: Evaluator
    table: Table
    sampler: Callable[[np.ndarray], Sampler]
    losses: Sequence[Loss]
    design: Design
    learns: bool = False

    def __sizeof__(self) -> int:
        """Tell joblib that this is large, so that a cluster receives it once and not with each task."""
        return 2**20 + self.design.donors.nbytes + 8 * self.table.n_rows * self.table.row_cells


@dataclass(frozen=True)
class _Plan:
    """How many shuffles and rows are predicted at once, and how many rows a loss is taken over at once.

    It does not depend on the number of workers, so neither does any rounding.
    """

    shuffles: int
    rows: int
    span: int
    keeps: bool
    keeps_rows: bool


class _Intact(NamedTuple):
    predicted: Predicted
    losses: list[np.ndarray]


class Measured(NamedTuple):
    """One feature's rise in each loss, and the share of its variance that the other features predict."""

    rises: list[Rise]
    explained: float


def draw_donors(n_rows: int, n_repeats: int, source: RandomSource) -> np.ndarray:
    """Return the row that gives its value to each row, in each shuffle. All features share these."""
    check_memory(
        4.0 * n_rows * n_repeats, f"Shuffling {n_rows:,} rows {n_repeats:,} times", "Lower n_repeats."
    )
    donors = np.empty((n_repeats, n_rows), dtype=np.uint32)
    for part in chunks(n_repeats, max(1, 2**20 // n_rows)):
        donors[part] = source.permutations(n_rows, part.stop - part.start)
    return donors


def measure(
    job: Job, features: Sequence[np.ndarray], workers: Workers | None
) -> tuple[list[Any], list[Measured]]:
    """Return each intact loss, and what shuffling does to each feature (a set of columns).

    Without `workers`, all is done at once in this thread.
    """
    if workers and _shares_rows(job, workers):
        with workers.lent() as alone:
            return measure(job, features, alone)
    n_rows, truth, outputs = job.table.n_rows, job.design.truth, _intact_outputs(job, workers)
    if "value" in outputs and outputs["value"].shape[-1] != truth.y.shape[-1]:
        raise ValueError(
            f"y has {truth.y.shape[1]} response(s), but the model predicts {outputs['value'].shape[-1]}."
        )
    predicted = Predicted.once(outputs, _data(job, None, None))
    intact = _Intact(predicted, [judged(loss, predicted, truth)[0] for loss in job.losses])
    baselines = [total(loss, each, truth) for loss, each in zip(job.losses, intact.losses, strict=True)]
    width = sum(array.size for array in outputs.values()) // n_rows
    plan = _plan(job, width, "complete" in outputs, len(features))
    if workers is None:
        return baselines, _run(job, plan, intact, features)
    n_tasks = _count_tasks(job, plan, width, len(features), workers.count)
    # Dealt like cards, since neighbouring features tend to cost alike.
    tasks = ((features[first::n_tasks],) for first in range(n_tasks))
    results = workers.map(_run, tasks, shared=(job, plan, intact), total=n_tasks, description="Shuffling")
    measured: list[Any] = [None] * len(features)
    for first, result in enumerate(results):
        measured[first::n_tasks] = result
    return baselines, measured


def _shares_rows(job: Job, workers: Workers) -> bool:
    """Say whether predicting is all the work, and each prediction has rows enough for all threads."""
    if (
        job.learns
        or not job.evaluator.shared_rows
        or not all(isinstance(each, RowLoss) for each in job.losses)
    ):
        return False
    rows = min(job.table.n_rows, job.evaluator.capacity // min(len(job.design.donors), MAX_SHUFFLES))
    return workers.are_threads and rows >= 2 * workers.count * job.evaluator.shared_rows


def _intact_outputs(job: Job, workers: Workers | None) -> Outputs:
    """Predict the intact rows. Where that is real work the workers share it, in blocks that ignore them."""
    evaluator, count = job.evaluator, workers.count if workers else 1
    # Trees add exactly, so their blocks may differ, and lent threads need large ones.
    is_shared = (
        evaluator.spread == "workers" and not evaluator.by_copy and (count > 1 or not evaluator.shared_rows)
    )
    parts = chunks(
        job.table.n_rows, min(evaluator.capacity, _SHARED_ROWS) if is_shared else evaluator.capacity
    )
    if not is_shared or workers is None or min(count, len(parts)) == 1:
        return joined([evaluator.intact(rows) for rows in parts], axis=0)
    done = workers.map(_predict_intact, zip(parts), shared=(job,), total=len(parts), description="Predicting")
    return joined(list(done), axis=0)


def _predict_intact(job: Job, rows: slice) -> Outputs:
    return job.evaluator.intact(rows)


def _plan(job: Job, width: int, omits_rows: bool, n_features: int) -> _Plan:
    n_repeats, n_rows = job.design.donors.shape
    needs_all_rows = omits_rows or any(not isinstance(loss, RowLoss) for loss in job.losses)
    most = max(1, _TASK_CELLS // (8 * n_rows * max(1, width))) if needs_all_rows else n_repeats
    shuffles = _even(n_repeats, 1 if job.evaluator.by_copy else min(most, MAX_SHUFFLES))
    rows = _even(n_rows, max(1, job.evaluator.capacity // shuffles))
    keeps = n_features * n_rows * min(n_repeats, MOST_SHUFFLES) * (width + 1) <= _KEPT_CELLS
    return _Plan(
        shuffles, rows, n_rows if needs_all_rows else rows, keeps, n_features * n_rows <= _KEPT_CELLS // 4
    )


def _even(count: int, most: int) -> int:
    """Return the size of the fewest equal blocks of at most `most` that cover `count`."""
    return math.ceil(count / math.ceil(count / most))


def _count_tasks(job: Job, plan: _Plan, width: int, n_features: int, workers: int) -> int:
    if job.evaluator.spread == "stack":
        # A prediction's rounding can depend on its place in the stack, so the stacks ignore `workers`.
        return math.ceil(n_features / max(1, job.evaluator.capacity // (plan.shuffles * plan.rows)))
    if job.evaluator.spread == "cache":
        # Shuffling reads and writes all over a feature's rows, so these should stay in the cache.
        return math.ceil(n_features / max(1, _CACHED_CELLS // job.table.n_rows))
    # Trees walk the intact rows once for each task, so few tasks are best.
    cells = job.table.n_rows * 2 * (len(job.losses) + 1) + plan.span * plan.shuffles * width
    budget = max(_TASK_CELLS, job.table.n_rows * job.table.row_cells // (3 * workers))
    size = min(_TASK_FEATURES, max(1, budget // cells))
    return min(n_features, workers * math.ceil(n_features / size / workers))


def _data(job: Job, sampler: Sampler | None, donors: Any) -> Any:
    """Return the function that builds shuffled rows, if a scorer needs them."""
    return (
        None
        if all(loss.output for loss in job.losses)
        else functools.partial(_rows, job.table, sampler, donors)
    )


def _rows(
    table: Table, sampler: Sampler | None, donors: np.ndarray, shuffle: int, rows: np.ndarray | None
) -> Any:
    data = table.stack(ALL, 1, [sampler.replacement(donors[[shuffle]], ALL)] if sampler else [])
    return data if rows is None else table.take(data, rows)


def _predicted(
    job: Job, plan: _Plan, samplers: Sequence[Sampler], donors: Sequence[np.ndarray], span: slice
) -> Iterator[Outputs]:
    """Yield each sampler's outputs on the rows `span`, whose `donors` these are."""

    def block(part: slice) -> Iterator[Outputs]:
        rows, pairs = (
            slice(span.start + part.start, span.start + part.stop),
            zip(samplers, donors, strict=True),
        )
        return job.evaluator.replaced(rows, (each.replacement(own[:, part], rows) for each, own in pairs))

    parts = chunks(span.stop - span.start, plan.rows)
    if len(parts) == 1:
        return block(parts[0])
    return (joined(pieces, axis=1) for pieces in zip(*(list(block(part)) for part in parts), strict=True))


def _stand_ins(job: Job, plan: _Plan, samplers: list[Sampler]) -> list[StandIn | None]:
    """Return the stand-ins for the response, which learn from one more prediction with typical values."""
    blank = [each.stand_in for each in samplers if each.stand_in]
    if not blank:
        return [None] * len(samplers)
    plan = dataclasses.replace(plan, rows=min(job.table.n_rows, plan.rows * plan.shuffles))
    predicted = _predicted(job, plan, samplers, [each.typical for each in blank], slice(0, job.table.n_rows))
    return [each.informed(outputs) for each, outputs in zip(blank, predicted, strict=True)]


class _Ledger:
    """All that is noted of one feature."""

    def __init__(self, job: Job, intact: _Intact, sampler: Sampler, stand_in: StandIn | None) -> None:
        self.job, self.intact, self.sampler, self.stand_in = job, intact, sampler, stand_in
        self.tallies: list[Any] = [
            [] if isinstance(loss, SampleLoss) else Tally(job.design, each)
            for loss, each in zip(job.losses, intact.losses, strict=True)
        ]
        self.resamples = any(isinstance(loss, SampleLoss) and not loss.is_table for loss in job.losses)
        self.kept: list[Predicted] = []

    def add(
        self, outputs: Outputs, donors: np.ndarray, shared: np.ndarray, shuffles: slice, span: slice
    ) -> None:
        """Note the losses of some shuffles on some rows."""
        predicted = Predicted(outputs, len(donors), _data(self.job, self.sampler, donors))
        for loss, tally in zip(self.job.losses, self.tallies, strict=True):
            losses = judged(loss, predicted, self.job.design.truth, span)
            if self.stand_in:
                intact = self.intact.predicted.within(span)
                losses = losses - sampler_error(loss, predicted, intact, self.stand_in, shuffles.start, span)
            if isinstance(tally, Tally):
                tally.add_rows(losses, shared, shuffles, span)
            else:
                tally.append(losses)
        if self.resamples:
            self.kept += map(predicted.one, range(min(predicted.count, MOST_SHUFFLES - len(self.kept))))

    def close(self, plan: _Plan) -> Measured:
        """Return the outcome. Resampling is slow, so it waits if the result keeps the predictions."""
        design, rises = self.job.design, []
        for loss, tally, intact in zip(self.job.losses, self.tallies, self.intact.losses, strict=True):
            if not isinstance(loss, SampleLoss):
                rises.append(
                    tally.rise(
                        has_donors=self.sampler.donors is None,
                        keeps=plan.keeps_rows,
                        of_pairs=isinstance(loss, RankLoss),
                    )
                )
                continue
            rise = Rise((np.concatenate(tally) - intact).reshape(len(design.donors), -1))
            if not loss.is_table and design.n_units > 1:
                se = functools.partial(
                    jackknife, loss, self.kept, self.intact.predicted, float(intact), design, self.stand_in
                )
                rise = Rise(
                    rise.by_class,
                    se if plan.keeps else np.asarray(Later([se], "A loss"))[0],
                    design.blocks.max(),
                    design.is_serial,
                )
            rises.append(rise)
        return Measured(rises, self.sampler.explained)


def _run(job: Job, plan: _Plan, intact: _Intact, features: Sequence[np.ndarray]) -> list[Measured]:
    samplers, n_repeats = [job.sampler(columns) for columns in features], len(job.design.donors)
    is_whole = plan.rows == job.table.n_rows and plan.shuffles == n_repeats < MAX_SHUFFLES
    if job.learns and is_whole and not job.evaluator.by_copy:
        return list(_run_at_once(job, plan, intact, samplers))
    ledgers = [
        _Ledger(job, intact, *each) for each in zip(samplers, _stand_ins(job, plan, samplers), strict=True)
    ]
    for shuffles in chunks(n_repeats, plan.shuffles):
        for span in chunks(job.table.n_rows, plan.span):
            shared = job.design.donors[shuffles, span].astype(np.int64)
            donors = [shared if each.donors is None else each.donors[shuffles, span] for each in samplers]
            for ledger, own, outputs in zip(
                ledgers, donors, _predicted(job, plan, samplers, donors, span), strict=True
            ):
                ledger.add(outputs, own, shared, shuffles, span)
    return [ledger.close(plan) for ledger in ledgers]


def _run_at_once(job: Job, plan: _Plan, intact: _Intact, samplers: list[Any]) -> Iterator[Measured]:
    """Predict the stand-ins' typical values as one more shuffle, which saves a pass over the model."""
    shared, span = job.design.donors.astype(np.int64), slice(0, job.table.n_rows)
    donors = [np.concatenate([each.stand_in.typical, each.donors]) for each in samplers]
    for each, own, outputs in zip(
        samplers, donors, _predicted(job, plan, samplers, donors, span), strict=True
    ):
        typical, shuffled = ({name: array[part] for name, array in outputs.items()} for part in np.s_[:1, 1:])
        ledger = _Ledger(job, intact, each, each.stand_in.informed(typical))
        ledger.add(shuffled, own[1:], shared, slice(0, len(shared)), span)
        yield ledger.close(plan)
