"""What a model predicts once columns are replaced: the interface, and the way that suits any model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy.special import expit, softmax

from pyimp.evaluation.models.data import FrameTable, Replacement, Table

# A "label" is one class code for each row, and "complete" marks the rows that count in the loss.
# The others have a last axis of classes or responses. A larger "risk" means an earlier event.
Output = Literal["label", "probability", "score", "value", "risk", "complete"]
Outputs = dict[Output, np.ndarray]
Link = Literal["identity", "exp", "logistic", "softmax"]

# One prediction gets enough rows to hide its overhead, and few enough that its arrays stay in the cache.
STACK_ROWS = 2**13
FRAME_STACK_ROWS = 2**15  # Models spend far longer on taking a frame apart.
STACK_CELLS = 2**21
UPDATE_CELLS = 2**16  # The same for the evaluators that build no stack.


def joined(parts: Sequence[Outputs], axis: int) -> Outputs:
    """Concatenate outputs."""
    return {name: np.concatenate([part[name] for part in parts], axis=axis) for name in parts[0]}


class Evaluator(ABC):
    """A model bound to the rows that it is judged on.

    Attributes
    ----------
    name : str
    capacity : int
        How many rows, counting each shuffle's, to evaluate at once.
    spread : {"stack", "cache", "workers"}
        What limits the features of one task: what a stack holds, what the cache does, or that all workers
        should have some.
    shared_rows : int
        If threads had better share the rows than the features, the rows that each takes at a time; else 0.
    """

    name: str
    capacity: int
    spread = "workers"
    shared_rows = 0
    by_copy = False  # Whether the model must see all rows, in their order, and nothing else.

    @abstractmethod
    def intact(self, rows: slice) -> Outputs:
        """Return the outputs for unchanged rows, each of shape (n_rows, ...)."""

    @abstractmethod
    def replaced(self, rows: slice, replacements: Iterable[Replacement]) -> Iterator[Outputs]:
        """Yield the outputs under each replacement, each of shape (n_shuffles, n_rows, ...)."""


class StackedEvaluator(Evaluator):
    """Predicts many shuffled copies of the rows in one call, or one whole copy at a time."""

    spread = "stack"

    def __init__(self, predict: Callable[[Any], Outputs], table: Table, *, by_copy: bool = False) -> None:
        self.predict, self.table, self.by_copy = predict, table, by_copy
        self.name = "copies" if by_copy else "stacked"
        most = FRAME_STACK_ROWS if isinstance(table, FrameTable) else STACK_ROWS
        self.capacity = (
            table.n_rows if by_copy else min(most, max(table.n_rows, STACK_CELLS // table.row_cells))
        )

    def intact(self, rows: slice) -> Outputs:
        return self.predict(self.table.stack(rows, 1, []))

    def replaced(self, rows: slice, replacements: Iterable[Replacement]) -> Iterator[Outputs]:
        waiting: list[Replacement] = []
        for each in replacements:
            if waiting and (len(waiting) + 1) * each.values[0].size > self.capacity:
                yield from self._together(rows, waiting)
                waiting = []
            waiting.append(each)
        yield from self._together(rows, waiting)

    def _together(self, rows: slice, replacements: list[Replacement]) -> Iterator[Outputs]:
        _, n_shuffles, n_rows = replacements[0].values.shape
        outputs = self.predict(self.table.stack(rows, len(replacements) * n_shuffles, replacements))
        shape = (n_rows, len(replacements), n_shuffles)
        for index in range(len(replacements)):
            yield {
                name: array.reshape(shape + array.shape[1:])[:, index].swapaxes(0, 1)
                for name, array in outputs.items()
            }


@dataclass(frozen=True)
class Head:
    """The last step of a linear model or a tree ensemble, from its sums to the `wanted` outputs.

    A tie goes to the class that comes first in `tie_order`, or else to the lowest code.
    """

    link: Link
    wanted: Collection[Output]
    tie_order: np.ndarray | None = None

    def __call__(self, totals: np.ndarray) -> Outputs:
        return {name: self._output(name, totals) for name in self.wanted}

    def _output(self, name: Output, totals: np.ndarray) -> np.ndarray:
        if name == "label" and self.link == "logistic":
            return (totals[..., 0] > 0).astype(np.int64)
        if name == "label":
            order = self.tie_order
            return first_largest(totals) if order is None else order[first_largest(totals[..., order])]
        if self.link == "logistic":
            totals = np.concatenate([-totals, totals], axis=-1)
        if name == "score" or self.link == "identity":
            return totals
        if self.link == "softmax":
            return softmax(totals, axis=-1)
        return np.exp(totals) if self.link == "exp" else expit(totals)


class Insider(Evaluator):
    """An evaluator that knows a model's insides, and so that it predicts each row by itself."""

    head: Head


def first_largest(scores: np.ndarray) -> np.ndarray:
    """Return ``scores.argmax(axis=-1)``, which NumPy finds slowly along a short or strided axis."""
    best, label = scores[..., 0].copy(), np.zeros(scores.shape[:-1], dtype=np.int64)
    for code in range(1, scores.shape[-1]):
        np.maximum(label, (scores[..., code] > best) * code, out=label)
        np.maximum(best, scores[..., code], out=best)
    return label


def exact_step(bound: Any) -> Any:
    """Return the step of a grid on which sums up to `bound` are exact in any order, so that ties stay."""
    return np.ldexp(1.0, np.maximum(np.frexp(bound)[1] - 52, -1074))


def writable(*arrays: np.ndarray) -> list[np.ndarray]:
    """Return arrays for a kernel, which would compile again for the read-only ones that workers receive."""
    return [
        each if each.flags.carray and type(each) is np.ndarray else np.array(each, order="C")
        for each in arrays
    ]
