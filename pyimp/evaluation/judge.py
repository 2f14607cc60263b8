"""A loss applied to predictions, less what a conditional sampler's error alone would add to it."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from pyimp.evaluation.losses import Loss, RankLoss, RowLoss, SampleLoss
from pyimp.evaluation.models.data import ALL
from pyimp.evaluation.models.evaluators import Outputs, joined
from pyimp.evaluation.response import Truth
from pyimp.evaluation.samplers import StandIn

# A scorer that calls the model itself gets the data in place of outputs: given a shuffle and rows, or None.
Data = Callable[[int, np.ndarray | None], Any]


@dataclasses.dataclass(frozen=True, eq=False)
class Predicted:
    """The outputs of `count` shuffles, each of shape (count, n_rows, ...), and the data behind them."""

    outputs: Outputs
    count: int
    data: Data | None = None

    @classmethod
    def once(cls, outputs: Outputs, data: Data | None = None) -> "Predicted":
        """Return a single prediction of each row as one shuffle."""
        return cls({name: array[None] for name, array in outputs.items()}, 1, data)

    def one(self, shuffle: int) -> "Predicted":
        """Return one of the shuffles."""
        outputs, data = (
            {name: array[shuffle : shuffle + 1] for name, array in self.outputs.items()},
            self.data,
        )
        return Predicted(outputs, 1, data and (lambda _, rows: data(shuffle, rows)))

    def within(self, rows: slice) -> "Predicted":
        """Return the outputs of some rows."""
        return dataclasses.replace(
            self, outputs={name: array[:, rows] for name, array in self.outputs.items()}
        )


def judged(
    loss: Loss, predicted: Predicted, truth: Truth, rows: slice = ALL, counts: Any = True
) -> np.ndarray:
    """Return each shuffle's loss: by row, or for a `SampleLoss` over the rows that `counts` marks."""
    outputs = predicted.outputs
    if isinstance(loss, SampleLoss):
        if loss.is_table and loss.output:
            return np.asarray(loss.function(outputs[loss.output], truth))
        return np.array(
            [_sample_loss(loss, predicted, each, truth, counts) for each in range(predicted.count)]
        )
    shares = None
    if "complete" in outputs:
        shares = outputs["complete"] / _weight_of(outputs["complete"], truth)[:, None]
    if isinstance(loss, RowLoss):
        losses = loss.function(outputs[loss.output], truth.y[rows])
    elif shares is None:
        losses = loss.function(outputs[loss.output], truth)
    else:
        truths = (dataclasses.replace(truth, weights=each * truth.weights) for each in shares)
        losses = np.vstack(
            [loss.function(own[None], each) for own, each in zip(outputs[loss.output], truths, strict=True)]
        )
    return np.ascontiguousarray(losses if shares is None else losses * shares, dtype=np.float64)


def total(loss: Loss, losses: np.ndarray, truth: Truth) -> Any:
    """Return the loss of all rows, from one shuffle's part of what `judged` returns."""
    return losses if isinstance(loss, SampleLoss) else truth.weights @ losses


def _weight_of(complete: np.ndarray, truth: Truth) -> np.ndarray:
    if not (weight := complete @ truth.weights).all():
        raise ValueError(
            'With prediction_for_missing="omitted" no row is left, intact or shuffled. Fill the gaps.'
        )
    return weight


def _sample_loss(loss: SampleLoss, predicted: Predicted, shuffle: int, truth: Truth, counts: Any) -> float:
    outputs, kept = predicted.outputs, None
    counts = counts & outputs["complete"][shuffle] if "complete" in outputs else counts
    # A scorer that calls the model gets the rows without a response too, with the weight 0.
    counts = counts & truth.known if loss.output and truth.known is not None else counts
    if not np.all(counts):
        _weight_of(counts, truth)
        truth = truth.take(kept := np.flatnonzero(counts))
    if loss.output:
        given: Any = outputs[loss.output][shuffle, ALL if kept is None else kept]
    else:
        given = predicted.data and predicted.data(shuffle, kept)
    value = np.asarray(loss.function(given, truth))
    if value.size != 1 or value.dtype.kind not in "biuf":
        raise ValueError(f"A custom loss or scorer must return one number; got {value!r}.")
    return loss.sign * float(value.item())


def sampler_error(
    loss: Loss,
    shuffled: Predicted,
    intact: Predicted,
    stand_in: StandIn,
    first: int,
    rows: slice = ALL,
) -> np.ndarray:
    """Return the rise in loss against a stand-in for the response, shaped like `judged`.

    The shuffles count from `first`. Where the loss allows, its expectation is taken in place of a draw.
    """
    truth = stand_in.truth

    def rise(predicted: Predicted, other: Truth) -> np.ndarray:
        return judged(loss, predicted, other, rows) - judged(loss, intact, other, rows)

    if isinstance(loss, SampleLoss) and loss.is_table:
        both = joined([intact.outputs, shuffled.outputs], axis=0)
        other = dataclasses.replace(truth, expected=stand_in.mean)
        losses = judged(loss, Predicted(both, 1 + shuffled.count), other)
        return losses[1:] - losses[0]
    if isinstance(loss, RowLoss) and truth.task == "classes":
        each_class = (
            dataclasses.replace(truth, y=np.broadcast_to(k, len(truth.y))) for k in range(truth.n_classes)
        )
        shares = zip(stand_in.mean[rows].T, each_class, strict=True)
        return np.asarray(sum(share * rise(shuffled, each) for share, each in shares))
    if isinstance(loss, RowLoss) and loss.is_quadratic:
        return rise(shuffled, dataclasses.replace(truth, y=stand_in.mean))
    drawn = [stand_in.drawn(first + each) for each in range(shuffled.count)]
    rises = np.concatenate([rise(shuffled.one(each), other) for each, other in enumerate(drawn)])
    if isinstance(loss, RankLoss):
        rises *= np.array([other.weights for other in drawn]) / np.where(truth.weights > 0, truth.weights, 1)
    return rises
