"""Picking the fastest evaluator that gives what the model itself would."""

import dataclasses
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from pyimp._runtime.memory import chunks
from pyimp.evaluation.models.data import SparseTable, Table
from pyimp.evaluation.models.describe import tuned
from pyimp.evaluation.models.ensembles import tree_evaluator
from pyimp.evaluation.models.evaluators import Evaluator, Output, Outputs, StackedEvaluator
from pyimp.evaluation.models.linear import LinearEvaluator, linear_evaluator
from pyimp.evaluation.models.model import Model
from pyimp.evaluation.models.rewalk import TreeEvaluator

_PROBED_ROWS = 64
_FINEST = ["score", "probability", "value", "label"]


def fast_evaluator(
    model: Model, table: Table, wanted: Collection[Output], n_predictions: int
) -> Evaluator | None:
    """Return an evaluator that knows the model's insides, and agrees with it on the first rows."""
    source = tuned(model.source)
    if not wanted or not table.numeric.all() or table.has_infinity():
        return None
    # Labels alone would hide a small disagreement.
    compared = set(wanted) if set(wanted) != {"label"} else {"label", min(model.outputs, key=_FINEST.index)}
    rows = slice(0, _PROBED_ROWS)
    evaluator: LinearEvaluator | TreeEvaluator | None = linear_evaluator(source, table, compared)
    if evaluator is None and not isinstance(table, SparseTable):
        evaluator = tree_evaluator(source, table, compared, n_predictions)
    if evaluator is None or not _agree(
        evaluator.intact(rows), model.predict(table.stack(rows, 1, []), compared)
    ):
        return None
    evaluator.head = dataclasses.replace(evaluator.head, wanted=wanted)
    return evaluator


def plain_evaluator(predict: Callable[[Any], Outputs], table: Table) -> Evaluator:
    """Return the evaluator for any model: stacked, unless a row's prediction depends on the other rows."""
    count = min(table.n_rows, _PROBED_ROWS)
    try:
        together = predict(table.stack(slice(0, count), 1, []))
        is_by_row = all(
            _agree(
                predict(table.stack(half, 2, [])),
                {name: each[half].repeat(2, 0) for name, each in together.items()},
            )
            for half in chunks(count, (count + 1) // 2)
        )
    except Exception:  # It may need all rows. A fault of another kind recurs on them.
        is_by_row = False
    return StackedEvaluator(predict, table, by_copy=not is_by_row)


def _agree(outputs: Outputs, expected: Outputs) -> bool:
    """Compare within the rounding of float32, in which some models compute."""
    return all(
        outputs[name].shape == array.shape
        and np.allclose(outputs[name], array, rtol=1e-5, atol=1e-5 * np.abs(array).max(axis=0))
        for name, array in expected.items()
    )
