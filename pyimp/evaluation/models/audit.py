"""Picking the fastest evaluator that is seen to give what the model's own predict gives on shuffled rows."""

import dataclasses
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from pyimp._runtime.memory import chunks
from pyimp.evaluation.models.data import Replacement, Table
from pyimp.evaluation.models.evaluators import Evaluator, Insider, Output, Outputs, StackedEvaluator
from pyimp.evaluation.models.model import Model

Predict = Callable[[Any], Outputs]

_TOLERANCE = 1e-4  # As a share of the predictions' spread.
# An insider is audited on so many rows, or on one for so many that it predicts.
_LEAST_ROWS, _SHARE = 128, 20_000
_LEAST_FEATURES, _CELLS = 16, 2**20  # What is shuffled at once.
_FINEST = ["score", "probability", "value", "risk", "label"]


def finest_output(model: Model) -> Output:
    """Return the output that shows the smallest change. Labels alone would hide one."""
    return min(model.outputs, key=_FINEST.index)


def choose_evaluator(
    model: Model,
    table: Table,
    wanted: Collection[Output],
    features: Sequence[np.ndarray],
    n_repeats: int,
    predict: Predict,
) -> Evaluator:
    """Return the fastest evaluator that passes the audit, or else `predict` on whole tables."""
    return _insider(model, table, wanted, features, n_repeats) or StackedEvaluator(
        predict, table, by_copy=not can_stack(predict, table, features)
    )


def _insider(
    model: Model, table: Table, wanted: Collection[Output], features: Sequence[np.ndarray], n_repeats: int
) -> Insider | None:
    """Return an evaluator that knows the model's insides, if there is one and it passes the audit."""
    if not wanted or not model.insider or model.task not in ("numbers", "classes"):
        return None
    compared = set(wanted) if set(wanted) != {"label"} else {"label", finest_output(model)}
    n_predictions = table.n_rows * n_repeats * len(features)
    evaluator = model.insider(table, compared, n_predictions)
    # Its model is known to predict each row by itself, so rows from all over the table stand for all.
    rows = range(0, table.n_rows, math.ceil(table.n_rows / max(_LEAST_ROWS, n_predictions // _SHARE)))
    if evaluator is None or not passes(
        evaluator, lambda data: model.predict(data, compared), table, features, rows
    ):
        return None
    evaluator.head = dataclasses.replace(evaluator.head, wanted=wanted)
    return evaluator


def can_stack(predict: Predict, table: Table, features: Sequence[np.ndarray]) -> bool:
    """Say whether each row is predicted the same in any company: in the whole table, and in stacks."""
    try:
        return passes(StackedEvaluator(predict, table), predict, table, features, range(table.n_rows))
    except Exception:  # It may need all rows. A fault of another kind recurs on them.
        return False


def passes(
    evaluator: Evaluator, predict: Predict, table: Table, features: Sequence[np.ndarray], rows: range
) -> bool:
    """Shuffle every feature among `rows`, and compare the evaluator with one `predict` of them all."""
    rng = np.random.default_rng(0)
    for some in chunks(len(features), max(_LEAST_FEATURES, _CELLS // len(rows))):
        shuffled = _shuffled(table, features[some], _slice(rows), rng)
        expected = predict(table.stack(_slice(rows), 1, [shuffled[:1, :]]))
        found = {name: np.empty_like(array) for name, array in expected.items()}
        for part in _parts(evaluator, len(rows)):
            for name, array in next(evaluator.replaced(_slice(rows[part]), [shuffled[:, part]])).items():
                if array[0].shape != found[name][part].shape:
                    return False
                found[name][part] = array[0]
        if not all(agree(name, found[name], array) for name, array in expected.items()):
            return False
    return True


def _slice(rows: range) -> slice:
    return slice(rows.start, rows.stop, rows.step)


def _shuffled(
    table: Table, features: Sequence[np.ndarray], rows: slice, rng: np.random.Generator
) -> Replacement:
    """Return two shuffles in which each feature has donors of its own, and a quarter of the rows none."""
    numbers = np.arange(table.n_rows)[rows]
    donors = rng.integers(len(numbers), size=(len(features), 2, len(numbers)))
    donors[..., 3::4] = np.arange(3, len(numbers), 4)
    owners = {column: owner for owner, columns in enumerate(features) for column in columns.tolist()}
    values = [table.column(column, rows).take(donors[owner]) for column, owner in owners.items()]
    return Replacement(np.array(list(owners)), np.array(values), numbers[donors[list(owners.values())]])


def _parts(evaluator: Evaluator, count: int) -> list[slice]:
    """Cut the rows for the evaluator. A stack parts them from neighbours, and from rows at any period."""
    everyone, cut = range(count), count // 3
    runs = (
        [everyone]
        if isinstance(evaluator, Insider)
        else [everyone[:cut], everyone[cut::2], everyone[cut + 1 :: 2]]
    )
    return [_slice(run[block]) for run in runs for block in chunks(len(run), evaluator.capacity // 2 or 1)]


def agree(name: Output, found: np.ndarray, expected: np.ndarray) -> bool:
    """Say whether two outputs differ by less than a small share of their spread."""
    if name in ("label", "complete"):
        return np.array_equal(found, expected)
    scale, rounding = expected.std(axis=0), 8 * np.finfo(float).eps * np.abs(expected)
    if name == "probability":
        # A log loss feels the relative error of a small one, down to the rounding of one less a large one.
        is_single = np.array_equal(expected.astype(np.float32), expected)
        scale, rounding = np.minimum(scale, expected), 2 * np.finfo(np.float32 if is_single else float).eps
    return bool(np.all(np.abs(found - expected) <= _TOLERANCE * scale + rounding))
