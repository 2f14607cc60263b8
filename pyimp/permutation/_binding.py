"""A fitted model bound to the rows that judge it: its role, its losses, and how it is called."""

import dataclasses
import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyimp._runtime.memory import chunks
from pyimp._runtime.wording import either
from pyimp.evaluation.gaps import Predictor, gap_fill, refused_columns
from pyimp.evaluation.losses import DEFAULT_LOSS, Loss, build_loss
from pyimp.evaluation.models.audit import can_stack, choose_evaluator, finest_output
from pyimp.evaluation.models.evaluators import Evaluator, Output, Outputs, StackedEvaluator
from pyimp.evaluation.models.model import Model, Training
from pyimp.evaluation.ranks import concordance
from pyimp.evaluation.response import Response, Truth, describe_response
from pyimp.permutation._rows import Rows


@dataclass(frozen=True, eq=False)
class Judging:
    """The options that say what a prediction costs.

    Attributes
    ----------
    losses : dict
        By name, as the user gave them; empty for the default.
    missing : str or float
        ``prediction_for_missing``.
    smooth : bool
        Whether the default for a classifier is the Brier score, where it has probabilities and no `cost`.
    averages : bool
        Whether predictions will be averaged, so that a label has to count as a probability of 1.
    """

    losses: Mapping[str, Any]
    missing: str | float = "median"
    prior: Any = None
    cost: Any = None
    smooth: bool = False
    averages: bool = False

    def served(self, model: Model) -> Model:
        """Return the model with the outputs that it takes."""
        if not self.averages or model.task != "classes" or "probability" in model.outputs:
            return model
        marks = np.eye(len(np.asarray(model.classes)))
        return model.but(
            methods=model.methods | {"probability": lambda X: marks[model.predict(X, ["label"])["label"]]},
            insider=None,
        )

    def bind(
        self, model: Model, rows: Rows, training: Training | None, folds: np.ndarray | None = None
    ) -> tuple[Response, dict[str, Loss]]:
        """Return the response in the model's terms, and the losses."""
        response = describe_response(model, rows.y, rows.weights, training, self.prior, self.cost)
        held = rows.y if rows.records is None and model.task in ("labels", "survival") else rows.records
        truth = dataclasses.replace(
            response.truth, held=held, folds=folds, known=None if rows.known.all() else rows.known
        )
        is_smooth = self.smooth and "probability" in model.outputs and self.cost is None
        default = "neg_brier_score" if is_smooth else DEFAULT_LOSS[model.task]
        asked = self.losses or {default: default}
        forms = [getattr(each, "form", each) for each in asked.values()]
        if self.cost is not None and not any(
            form in ("classifcost", "mincost", "classification") for form in forms
        ):
            raise ValueError(
                f"None of the losses {list(asked)} uses cost. Ask for 'classifcost' or 'mincost'."
            )
        losses = {name: build_loss(name, each, model, truth) for name, each in asked.items()}
        return dataclasses.replace(response, truth=truth), losses

    def evaluator(
        self,
        model: Model,
        rows: Rows,
        response: Response,
        losses: Collection[Loss],
        features: Sequence[np.ndarray],
        n_repeats: int,
    ) -> tuple[Evaluator, list[str]]:
        """Return the fastest evaluator that passes the audit, and what it does about gaps."""
        table, wanted, notes = rows.table, wanted_outputs(losses), []
        fill: Outputs = {}
        if len(refused := refused_columns(model, table, wanted)):
            fill, note = gap_fill(self.missing, response, wanted)
            model, notes = model.but(insider=None), [note]
        elif self.missing != "median" and table.gaps(table.data).sum():
            warnings.warn(
                "prediction_for_missing is not used: the model predicts rows with gaps itself.", stacklevel=5
            )
        predict = Predictor(model, table, wanted, refused, fill, self.missing == "omitted")
        evaluator: Evaluator
        if rows.known.all():
            evaluator = choose_evaluator(model, table, wanted, features, n_repeats, predict)
        else:
            evaluator = StackedEvaluator(
                dataclasses.replace(predict, excused=~rows.known), table, by_copy=True
            )
        if model.doubt and "risk" in wanted:
            _refuse_backward_risks(evaluator, response.truth)
        return evaluator, notes


def wanted_outputs(losses: Collection[Loss]) -> list[Output]:
    """Return the outputs that some loss judges."""
    return list(dict.fromkeys(each.output for each in losses if each.output))


def without_unneeded(rows: Rows, model: Model, features: Sequence[np.ndarray]) -> tuple[Rows, list[str]]:
    """Drop the rows without a response or a weight, unless the model is seen to read them for other rows."""
    if rows.known.all():
        return rows, []
    wanted, count = [finest_output(model)], f"{np.sum(~rows.known):,} row(s) without a response or a weight"
    refused = refused_columns(model, rows.table, wanted)
    predict = Predictor(model, rows.table, wanted, refused, {wanted[0]: np.zeros(())}, excused=True)
    if can_stack(predict, rows.table, features):
        return rows.take(np.flatnonzero(rows.known)), [f"{count} were dropped."]
    return rows, [f"{count} are shuffled with the rest, since the model reads across rows, and have no loss."]


def _refuse_backward_risks(evaluator: Evaluator, truth: Truth) -> None:
    """Refuse a function whose values clearly rise with the time survived."""
    risk = np.concatenate(
        [evaluator.intact(rows)["risk"] for rows in chunks(len(truth.y), evaluator.capacity)]
    )
    values = concordance(risk.T, truth.y[:, 0], truth.y[:, 1] > 0, truth.weights)[0]
    index = truth.weights @ values
    if index + 2 * np.linalg.norm(truth.weights * (values - index)) < 0.5:
        raise ValueError(
            f"The model's concordance is {index:.2f}, so its values grow with the time survived. Pass a "
            "function that is larger for an earlier event, such as "
            + either("lambda X: -model.predict(X).", "function(rows) -predict(model, rows).")
        )
