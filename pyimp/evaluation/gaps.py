"""Rows with a missing predictor, for models that cannot predict them."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyimp._input.options import check_choice, check_number
from pyimp.evaluation.models.data import ALL, Replacement, Table
from pyimp.evaluation.models.evaluators import Output, Outputs
from pyimp.evaluation.models.model import Model
from pyimp.evaluation.response import Response


def refused_columns(model: Model, table: Table, wanted: Collection[Output]) -> np.ndarray:
    """Return the columns that have a gap which the model cannot take."""
    gaps = table.gaps(table.data)
    columns = np.flatnonzero(gaps.sum(axis=0))
    gaps = gaps[:, columns]
    if not len(columns) or _predicts(
        model, table.subset(np.unique(gaps.argmax(axis=0))).stack(ALL, 1, []), wanted
    ):
        return columns[:0]
    row = int(gaps.sum(axis=1).argmin())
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
    return all(_is_defined(name, array) for name, array in outputs.items())


def _is_defined(name: Output, array: np.ndarray) -> bool:
    return bool(array.min() >= 0 if name == "label" else not np.isnan(array.min()))


def strict_predict(model: Model, wanted: Collection[Output], data: object) -> Outputs:
    """Return the model's outputs, none of which may be missing."""
    outputs = model.predict(data, wanted)
    if not all(_is_defined(name, array) for name, array in outputs.items()):
        raise ValueError(
            "The model predicts NaN for rows without a missing predictor, intact or shuffled. If it is "
            "defined only for some combinations of features, shuffle those together with feature_groups."
        )
    return outputs


@dataclass(frozen=True, eq=False)
class GapRule:
    """Predicts `fill` for the rows with a gap in `columns`, and marks them if they are `omitted`."""

    model: Model
    table: Table
    columns: np.ndarray
    fill: Outputs
    omitted: bool

    def __call__(self, data: object) -> Outputs:
        complete = self.table.gaps(data)[:, self.columns].sum(axis=1) == 0
        outputs = {name: np.repeat(fill[None], len(complete), axis=0) for name, fill in self.fill.items()}
        if complete.any():
            predicted = strict_predict(self.model, self.fill, self.table.take(data, np.flatnonzero(complete)))
            for name, array in predicted.items():
                outputs[name][complete] = array
        return outputs | {"complete": complete} if self.omitted else outputs


def check_rule(rule: Any) -> str | float:
    """Check ``prediction_for_missing``."""
    if isinstance(rule, str):
        return check_choice(
            rule, "prediction_for_missing, unless it is a number,", ["median", "mean", "omitted"]
        )
    return check_number(rule, "prediction_for_missing")


def gap_fill(rule: str | float, response: Response, wanted: Collection[Output]) -> tuple[Outputs, str]:
    """Return what to predict for a row with a gap, and a sentence that says so."""
    fill: Outputs
    if response.prior is not None:
        if rule != "omitted" and ("score" in wanted or not isinstance(rule, str)):
            raise ValueError(
                "The classifier cannot predict rows with a missing predictor, and neither a number nor a "
                'score can stand in. Pass prediction_for_missing="omitted", or fill the gaps.'
            )
        fill = {
            "label": np.array(response.prior.argmax()),
            "probability": response.prior,
            "score": response.prior,
        }
        how = "predicted by the prior"
    elif isinstance(rule, str):
        fill = {"value": (np.mean if rule == "mean" else np.median)(response.reference, axis=0)}
        how = f"predicted by the {rule} response of {response.origin}"
    else:
        fill, how = {"value": np.full(response.reference.shape[1], rule)}, f"predicted as {rule:g}"
    sentence = f"Rows with a missing predictor are {'omitted' if rule == 'omitted' else how}."
    return {name: fill[name] for name in wanted}, sentence
