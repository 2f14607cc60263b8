"""The loop over features, shuffles and rows."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pyimp._runtime.memory import check_memory, chunks
from pyimp._runtime.parallel import Workers
from pyimp._runtime.random import RandomSource
from pyimp.evaluation.losses import Loss, RankLoss, RowLoss, SampleLoss
from pyimp.evaluation.models.data import ALL, Table
from pyimp.evaluation.models.evaluators import Evaluator, Outputs, StackedEvaluator
from pyimp.evaluation.models.linear import LinearEvaluator
from pyimp.evaluation.models.rewalk import MAX_SHUFFLES
from pyimp.evaluation.response import Truth
from pyimp.evaluation.samplers import Sampler
from pyimp.evaluation.tally import Design, Rise, Tally

_TASK_CELLS = 2**23  # What a task may hold, or its share of a third of the table if that is more.
_TASK_FEATURES = 64
_CACHED_CELLS = 2**15


@dataclass(frozen=True, eq=False)
class Job:
    """All that a worker needs.

    `sampler` makes the sampler of some columns. `measure` fills in `intact`, each loss before shuffling.
    """

    evaluator: Evaluator
    table: Table
    sampler: Callable[[np.ndarray], Sampler]
    losses: Sequence[Loss]
    truth: Truth
    design: Design
    intact: Sequence[np.ndarray] = ()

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
    job: Job, features: Sequence[np.ndarray], workers: Workers
) -> tuple[np.ndarray, list[list[Rise]]]:
    """Return each intact loss, and for each feature (a set of columns) the rise in each loss."""
    n_rows, evaluator = job.table.n_rows, job.evaluator
    outputs = _joined([evaluator.intact(rows) for rows in chunks(n_rows, evaluator.capacity)], axis=0)
    if "value" in outputs and outputs["value"].shape != job.truth.y.shape:
        raise ValueError(
            f"y has {job.truth.y.shape[1]} response(s), but the model predicts {outputs['value'].shape[1]}."
        )
    intact = [_intact_loss(job, loss, outputs) for loss in job.losses]
    width = sum(array.size for array in outputs.values()) // n_rows
    plan = _plan(job, width, "complete" in outputs)
    job = dataclasses.replace(job, intact=intact)
    del outputs
    n_tasks = _count_tasks(job, plan, width, len(features), workers.count)
    # Dealt like cards, since neighbouring features tend to cost alike.
    tasks = ((features[first::n_tasks],) for first in range(n_tasks))
    rises: list[list[Rise]] = [[] for _ in features]
    results = workers.map(
        _run,
        tasks,
        shared=(job, plan),
        total=n_tasks,
        description="Shuffling",
    )
    for first, result in enumerate(results):
        rises[first::n_tasks] = result
    return np.array([job.truth.weights @ each if each.ndim else each for each in intact]), rises


def _plan(job: Job, width: int, omits_rows: bool) -> _Plan:
    n_repeats, n_rows = job.design.donors.shape
    needs_all_rows = omits_rows or any(not isinstance(loss, RowLoss) for loss in job.losses)
    most = max(1, _TASK_CELLS // (8 * n_rows * max(1, width))) if needs_all_rows else n_repeats
    shuffles = _even(n_repeats, 1 if job.evaluator.by_copy else min(most, MAX_SHUFFLES))
    rows = _even(n_rows, max(1, job.evaluator.capacity // shuffles))
    return _Plan(shuffles, rows, n_rows if needs_all_rows else rows)


def _even(count: int, most: int) -> int:
    """Return the size of the fewest equal blocks of at most `most` that cover `count`."""
    return math.ceil(count / math.ceil(count / most))


def _count_tasks(job: Job, plan: _Plan, width: int, n_features: int, workers: int) -> int:
    if isinstance(job.evaluator, StackedEvaluator):
        # A prediction's rounding can depend on its place in the stack, so the stacks ignore `workers`.
        return math.ceil(n_features / max(1, job.evaluator.capacity // (plan.shuffles * plan.rows)))
    if isinstance(job.evaluator, LinearEvaluator):
        # Shuffling reads and writes all over a feature's rows, so these should stay in the cache.
        return math.ceil(n_features / max(1, _CACHED_CELLS // job.table.n_rows))
    # Trees walk the intact rows once for each task, so few tasks are best.
    cells = job.table.n_rows * 2 * (len(job.losses) + 1) + plan.span * plan.shuffles * width
    budget = max(_TASK_CELLS, job.table.n_rows * job.table.row_cells // (3 * workers))
    size = min(_TASK_FEATURES, max(1, budget // cells))
    return min(n_features, workers * math.ceil(n_features / size / workers))


def _joined(parts: Sequence[Outputs], axis: int) -> Outputs:
    return {name: np.concatenate([part[name] for part in parts], axis=axis) for name in parts[0]}


def _intact_loss(job: Job, loss: Loss, outputs: Outputs) -> np.ndarray:
    if not isinstance(loss, SampleLoss):
        return _row_losses(loss, {name: array[None] for name, array in outputs.items()}, job.truth, ALL)[0]
    return np.array(_sample_loss(job, loss, outputs, lambda: job.table.stack(ALL, 1, [])))


def _row_losses(loss: RowLoss | RankLoss, outputs: Outputs, truth: Truth, rows: slice) -> np.ndarray:
    if isinstance(loss, RowLoss):
        losses = loss.function(outputs[loss.output], truth.y[rows])
    elif "complete" not in outputs:
        losses = loss.function(outputs[loss.output], truth)
    else:
        weights = outputs["complete"] * truth.weights / _complete_weight(outputs, truth)[:, None]
        pairs = zip(outputs[loss.output], weights, strict=True)
        losses = np.vstack(
            [loss.function(S[None], dataclasses.replace(truth, weights=own)) for S, own in pairs]
        )
    if "complete" in outputs:
        losses = losses * outputs["complete"] / _complete_weight(outputs, truth)[..., None]
    return np.ascontiguousarray(losses, dtype=np.float64)


def _complete_weight(outputs: Outputs, truth: Truth) -> np.ndarray:
    weight = outputs["complete"] @ truth.weights
    if not weight.all():
        raise ValueError(
            'With prediction_for_missing="omitted" no row is left, intact or shuffled. Fill the gaps.'
        )
    return weight


def _sample_loss(job: Job, loss: SampleLoss, outputs: Outputs, data: Callable[[], object]) -> float:
    truth, judged = job.truth, outputs[loss.output] if loss.output else data()
    counts = outputs.get("complete", np.ones(len(truth.y), dtype=bool))
    # A scorer that calls the model gets the rows without a response too, with the weight 0.
    counts = counts & truth.known if loss.output and truth.known is not None else counts
    if not counts.all():
        _complete_weight({"complete": counts}, truth)
        kept = np.flatnonzero(counts)
        judged = outputs[loss.output][kept] if loss.output else job.table.take(judged, kept)
        truth = truth.take(kept)
    value = np.asarray(loss.function(judged, truth))
    if value.size != 1 or value.dtype.kind not in "biuf":
        raise ValueError(f"A custom loss or scorer must return one number; got {value!r}.")
    return loss.sign * float(value.item())


def _predicted(
    job: Job, plan: _Plan, samplers: list[Sampler], donors: np.ndarray, span: slice
) -> Iterator[Outputs]:
    """Yield each sampler's outputs on the rows `span`, whose `donors` these are."""

    def block(part: slice) -> Iterator[Outputs]:
        rows = slice(span.start + part.start, span.start + part.stop)
        return job.evaluator.replaced(rows, (each.replacement(donors[:, part], rows) for each in samplers))

    parts = chunks(donors.shape[1], plan.rows)
    if len(parts) == 1:
        return block(parts[0])
    return (_joined(pieces, axis=1) for pieces in zip(*(list(block(part)) for part in parts), strict=True))


def _run(job: Job, plan: _Plan, features: Sequence[np.ndarray]) -> list[list[Rise]]:
    samplers = [job.sampler(columns) for columns in features]
    tallies = [[Tally(job.design, each) for each in job.intact] for _ in samplers]
    for shuffles in chunks(len(job.design.donors), plan.shuffles):
        for span in chunks(job.table.n_rows, plan.span):
            donors = job.design.donors[shuffles, span].astype(np.int64)
            predicted = _predicted(job, plan, samplers, donors, span)
            for sampler, own, outputs in zip(samplers, tallies, predicted, strict=True):
                for loss, tally in zip(job.losses, own, strict=True):
                    if not isinstance(loss, SampleLoss):
                        tally.add_rows(_row_losses(loss, outputs, job.truth, span), donors, shuffles, span)
                    else:
                        tally.add_totals(_sample_losses(job, loss, outputs, sampler, donors), shuffles)
    return [
        [tally.rise(each.has_donors) for tally in own] for each, own in zip(samplers, tallies, strict=True)
    ]


def _sample_losses(
    job: Job, loss: SampleLoss, outputs: Outputs, sampler: Sampler, donors: np.ndarray
) -> list[float]:
    def one(shuffle: int) -> float:
        own = {name: array[shuffle] for name, array in outputs.items()}
        return _sample_loss(
            job, loss, own, lambda: job.table.stack(ALL, 1, [sampler.replacement(donors[[shuffle]], ALL)])
        )

    return [one(shuffle) for shuffle in range(len(donors))]
