"""The models of several splits as one model, of which each predicts its own test rows."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from pyimp.evaluation.models.data import Replacement
from pyimp.evaluation.models.evaluators import Evaluator, Outputs, joined
from pyimp.permutation._rows import Rows
from pyimp.permutation._splits import Split


def rows_tested(rows: Rows, splits: Sequence[Split]) -> Rows:
    """Return the test rows of one split after another. A row that is tested twice is still one unit."""
    tested = np.concatenate([test for _, test in splits])
    if rows.clusters is None and np.bincount(tested).max() > 1:
        rows = dataclasses.replace(rows, clusters=np.arange(len(rows.known)))
    times = np.arange(len(rows.known)) if rows.times is None else rows.times
    return dataclasses.replace(rows, times=times).take(tested)


def is_crossed(splits: Sequence[Split]) -> bool:
    """Say whether two splits each train on rows that the other tests."""
    size = 1 + max(each.max() for pair in splits for each in pair)
    train, test = (
        np.array([np.bincount(pair[side], minlength=size) for pair in splits], np.float32) for side in (0, 1)
    )
    teaches = test @ train.T > 0
    return bool(np.any(teaches & teaches.T))


class FoldEvaluator(Evaluator):
    """Sends consecutive runs of rows, of the given `sizes`, to an evaluator each."""

    def __init__(self, members: Sequence[Evaluator], sizes: Sequence[int]) -> None:
        self.members, self.ends = members, np.cumsum([0, *sizes]).tolist()
        self.name, self.by_copy = members[0].name, any(each.by_copy for each in members)
        self.capacity = self.ends[-1] if self.by_copy else min(each.capacity for each in members)
        self.spread = members[0].spread

    def _runs(self, rows: slice) -> Iterator[tuple[Evaluator, slice, slice]]:
        """Yield each member with the rows that it has to see, and the part of those that is its own."""
        for member, start, stop in zip(self.members, self.ends, self.ends[1:], strict=False):
            own = slice(max(start, rows.start), min(stop, rows.stop))
            if own.start < own.stop:
                yield (member, rows, own) if self.by_copy else (member, own, slice(None))

    def intact(self, rows: slice) -> Outputs:
        """Return the outputs for unchanged rows."""
        runs = self._runs(rows)
        return joined(
            [{name: array[own] for name, array in each.intact(seen).items()} for each, seen, own in runs], 0
        )

    def replaced(self, rows: slice, replacements: Iterable[Replacement]) -> Iterator[Outputs]:
        """Yield the outputs under each replacement."""
        replacements, parts = list(replacements), []
        for member, seen, own in self._runs(rows):
            within = slice(seen.start - rows.start, seen.stop - rows.start)
            outputs = member.replaced(seen, [each[:, within] for each in replacements])
            parts.append([{name: array[:, own] for name, array in each.items()} for each in outputs])
        return (joined(pieces, 1) for pieces in zip(*parts, strict=True))
