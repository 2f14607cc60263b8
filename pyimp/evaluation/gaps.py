"""Rows with a missing predictor, for models that cannot predict them."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyimp._input.options import check_choice, check_number
from pyimp._runtime.wording import term
from pyimp.evaluation.models.data import ALL, Replacement, Table
from pyimp.evaluation.models.evaluators import Output, Outputs
from pyimp.evaluation.models.model import Model
from pyimp.evaluation.response import Response


def refused_columns(model: Model, table: Table, wanted: Collection[Output]) -> np.ndarray:
    """Return the columns that have a gap which the model cannot take."""
    gaps = table.gaps(table.data)
    columns = np.flatnonzero(gaps.sum(axis=0))
    if not len(columns) or _predicts(model, table.stack(ALL, 1, []), wanted):
        return columns[:0]
    gaps = gaps[:, columns]
    row = int(gaps.sum(axis=1).argmin())
    if not _predicts(model, table.stack(slice(row, row + 1), 1, []), wanted):
        return columns  # It cannot be asked about one row, and one gap, at a time.
    refused = []
    for column, gap in zip(columns.tolist(), gaps.argmax(axis=0).tolist(), strict=True):
        hole = Replacement(np.array([column]), table.column(column, slice(gap, gap + 1))[None, None])
        refused.append(not _predicts(model, table.stack(slice(row, row + 1), 1, [hole]), wanted))
    return columns[refused]


def _predicts(model: Model, data: object, wanted: Collection[Output]) -> bool:
    try:
        outputs = model.predict(data, wanted)
    except Exception:  # Libraries differ in what they raise. A fault of another kind recurs on complete rows.
        return False
    return not any(_is_missing(name, array).any() for name, array in outputs.items())


def _is_missing(name: Output, array: np.ndarray) -> np.ndarray:
    return array < 0 if name == "label" else np.isnan(array)


def patched(table: Table, data: Any, complete: np.ndarray) -> Any:
    """Return `data` with the last complete row in the place of each other one, so that no row moves."""
    if complete.all():
        return data
    return table.take(
        data, np.maximum.accumulate(np.where(complete, np.arange(len(complete)), complete.argmax()))
    )


@dataclass(frozen=True, eq=False)
class Predictor:
    """The model's `wanted` outputs, none of them missing.

    Attributes
    ----------
    refused : int ndarray
        A row with a gap in one of these columns gets the `fill`, and is marked if it is to be `omitted`.
    excused : bool or bool ndarray of shape (n_rows,)
        The rows that count for nothing, whose prediction may be missing.
    """

    model: Model
    table: Table
    wanted: Collection[Output]
    refused: np.ndarray
    fill: Outputs
    omitted: bool = False
    excused: Any = False

    def __call__(self, data: Any) -> Outputs:
        if not len(self.refused):
            return refuse_missing(self.model.predict(data, self.wanted), self.excused)
        complete = self.table.gaps(data)[:, self.refused].sum(axis=1) == 0
        outputs = {name: np.repeat(fill[None], len(complete), axis=0) for name, fill in self.fill.items()}
        if complete.any():
            predicted = self.model.predict(patched(self.table, data, complete), self.wanted)
            for name, array in refuse_missing(predicted, self.excused).items():
                outputs[name] = np.where(complete, array.T, outputs[name].T).T
        return outputs | {"complete": complete} if self.omitted else outputs


def refuse_missing(outputs: Outputs, excused: Any = False) -> Outputs:
    """Return outputs in which only the `excused` rows were missing, and are now 0."""
    for name, array in outputs.items():
        if (missing := _is_missing(name, array)).any():
            if np.any(excused < missing.T):
                raise ValueError(
                    f"The model predicts {term('NaN')} for rows without a missing predictor, intact or "
                    "shuffled. If it is defined only for some combinations of features, shuffle those "
                    "together with feature_groups. If it cannot predict some rows, set their "
                    f"y to {term('NaN')}."
                )
            outputs[name] = np.where(missing, 0, array)
    return outputs


def check_rule(rule: Any) -> str | float:
    """Check ``prediction_for_missing``."""
    if isinstance(rule, str):
        return check_choice(
            rule, "prediction_for_missing, unless it is a number,", ["median", "mean", "omitted"]
        )
    return check_number(rule, "prediction_for_missing")


def gap_fill(rule: str | float, response: Response, wanted: Collection[Output]) -> tuple[Outputs, str]:
    """Return what to predict for a row with a gap, and a sentence that says so."""
    task, fill = response.truth.task, {"risk": np.zeros(1)}
    if task == "numbers" and isinstance(rule, str):
        fill["value"] = (np.mean if rule == "mean" else np.median)(response.reference, axis=0)
        how = f"predicted by the {rule} response of {response.origin}"
    elif task == "numbers":
        fill["value"], how = np.full(response.reference.shape[1], rule), f"predicted as {rule:g}"
    elif rule != "omitted" and (task == "survival" or "score" in wanted or not isinstance(rule, str)):
        raise ValueError(
            "The model cannot predict rows with a missing predictor, and no number, score or risk can "
            'stand in. Pass prediction_for_missing="omitted", or fill the gaps.'
        )
    elif task != "survival":
        shares = response.reference.mean(axis=0) if response.prior is None else response.prior
        label = (
            shares.argmax() if task == "classes" else [np.bincount(y).argmax() for y in response.reference.T]
        )
        fill |= {"label": np.array(label), "probability": shares, "score": shares}
        how = "predicted by the prior"
    sentence = f"Rows with a missing predictor are {'omitted' if rule == 'omitted' else how}."
    return {name: fill[name] for name in wanted}, sentence
