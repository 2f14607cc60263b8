"""Standard errors of losses that have no value for each row, by leaving out one block of rows at a time."""

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pyimp.evaluation.judge import Predicted, judged, sampler_error
from pyimp.evaluation.losses import SampleLoss
from pyimp.evaluation.samplers import StandIn
from pyimp.evaluation.tally import Design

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
    rises = np.empty((blocks.max() + 1, len(shuffled)))
    for block, shuffle in np.ndindex(rises.shape):
        counts = blocks != block
        if stand_in is None and len(rises) > 3:
            counts = counts & counts[design.donors[shuffle]]
        rise = judged(loss, shuffled[shuffle], truth, counts=counts) - judged(
            loss, intact, truth, counts=counts
        )
        if stand_in:
            rise -= sampler_error(loss, shuffled[shuffle], intact, stand_in, shuffle, counts=counts)
        rises[block, shuffle] = rise[0]
    return float(np.sqrt((len(rises) - 1) * rises.mean(axis=1).var()))


class Later:
    """Standard errors that are worked out when they are first read as an array, tested, saved or pickled."""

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
                f"{self.name!r} has no standard errors, since resampling it failed: {error}", stacklevel=5
            )
            return np.full(len(self.parts), np.nan)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array(self._values, dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return np.array, (self._values,)
