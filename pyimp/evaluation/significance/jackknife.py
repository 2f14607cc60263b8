"""Standard errors of losses that have no value for each row, by leaving out one block of rows at a time."""

import dataclasses
import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pyimp.evaluation.judge import Predicted, judged
from pyimp.evaluation.losses import SampleLoss
from pyimp.evaluation.models.evaluators import joined
from pyimp.evaluation.response import Truth
from pyimp.evaluation.samplers import StandIn
from pyimp.evaluation.significance.tally import Design

MOST_SHUFFLES = 10


def jackknife(
    loss: SampleLoss,
    shuffled: Sequence[Predicted],
    intact: Predicted,
    baseline: float,
    design: Design,
    stand_in: StandIn | None,
) -> float:
    """Return the standard error of the mean rise over some single shuffles.

    After a marginal shuffle a block takes with it the rows that it gave values to, so that donors count.
    """
    truth, blocks = design.truth, design.blocks
    if not loss.output and not np.isclose(judged(loss, intact, truth)[0], baseline, rtol=1e-9, atol=0):
        raise ValueError("the model or its data have changed since the importance was measured")
    terms = [(1, shuffled, [truth] * len(shuffled)), (-1, [intact] * len(shuffled), [truth] * len(shuffled))]
    if stand_in:
        terms += [
            (-sign, predicted, list(map(stand_in.drawn, range(len(shuffled)))))
            for sign, predicted, _ in terms
        ]
    if loss.pools:
        terms = [
            (sign, [Predicted(joined([each.outputs for each in predicted], 1), 1)], [_pooled(truths)])
            for sign, predicted, truths in terms
        ]
    rises = np.zeros(blocks.max() + 1)
    for block in range(len(rises)):
        counts = np.tile(blocks != block, (len(shuffled), 1))
        if stand_in is None and len(rises) > 3:
            counts &= counts[0][design.donors[: len(shuffled)]]
        for sign, predicted, truths in terms:
            parts = zip(predicted, truths, counts.reshape(len(truths), -1), strict=True)
            rises[block] += sign * np.mean(
                [judged(loss, each, own, counts=rows) for each, own, rows in parts]
            )
    return float(np.sqrt(design.inflation * (len(rises) - 1) * rises.var()))


def _pooled(truths: Sequence[Truth]) -> Truth:
    names = [name for name in ("y", "weights", "held", "known") if getattr(truths[0], name) is not None]
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(each, name) for each in truths]) for name in names
    }
    arrays |= {"weights": arrays["weights"] / len(truths), "folds": None}
    return dataclasses.replace(truths[0], **arrays)


class Later:
    """Figures that are worked out when they are first read as an array, tested, saved or pickled."""

    def __init__(self, parts: Sequence[float | Callable[[], float]], name: str) -> None:
        self.parts, self.name = parts, name

    @functools.cached_property
    def _values(self) -> np.ndarray:
        try:
            return np.array([each() if callable(each) else each for each in self.parts])
        except (
            Exception
        ) as error:  # The user's function may need all rows. The importances stand all the same.
            warnings.warn(
                f"{self.name!r} cannot be tested, since resampling it failed: {error}", stacklevel=5
            )
            return np.full(len(self.parts), np.nan)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array(self._values, dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return np.array, (self._values,)
