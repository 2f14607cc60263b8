"""Multiway samples with labelled axes, and the matching of other inputs to those labels."""

import re
import string
from collections.abc import Hashable, Sized
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from pyimp._input.cells import Values
from pyimp._input.labels import is_default, keyed, locate, match_rows, row_labels
from pyimp._runtime.memory import check_memory
from pyimp._runtime.wording import either, term

LETTERS = string.ascii_uppercase
FITTED = "what the model was fitted on"


@dataclass(frozen=True)
class Axis:
    """A mode's name, and its levels' labels. Either may be unknown."""

    name: Hashable | None = None
    labels: list[Any] | None = None


@dataclass(frozen=True, eq=False)
class Samples:
    """Checked samples, first axis first.

    Attributes
    ----------
    values : ndarray, or list of ragged slices
    axes : list of Axis
        One for each mode but the samples'.
    about : DataFrame or None
        Indexed by the samples' labels, with whatever else the input says about each sample.
    in_given_order : bool
        Whether the samples stand in the order in which the input first shows them.
    alphabetical : tuple of str
        The letters of the modes whose levels are text in no order but the alphabet's.
    varying : dict
        For each column of a long table that is left out of `about`, a sample within which it varies.
    """

    values: Values
    axes: list[Axis]
    about: pd.DataFrame | None = None
    in_given_order: bool = True
    alphabetical: tuple[str, ...] = ()
    varying: dict[Any, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def nbytes(self) -> int:
        return (
            self.values.nbytes
            if isinstance(self.values, np.ndarray)
            else sum(each.nbytes for each in self.values)
        )

    @property
    def labels(self) -> list[Any] | None:
        """The samples' labels, if the input had any."""
        return None if self.about is None else self.about.index.tolist()

    def match(self, **given: Any) -> list[Any]:
        """Return what arguments such as `y` hold for each sample, in the samples' order."""
        named = {name: self._resolve(values, name) for name, values in given.items()}
        return match_rows(X=np.empty(len(self)) if self.about is None else self.about, **named)[1:]

    def positions(self, ids: Any, name: str) -> Any:
        """Return the positions of the samples that a mask, a pandas Index or text labels pick out."""
        kind = np.asarray(ids).dtype.kind
        if np.ndim(ids) == 1 and kind == "b":
            return np.flatnonzero(self.match(**{name: ids})[0])
        known = row_labels(self.about)
        if known is None or np.ndim(ids) != 1 or (kind in "iuf" and not isinstance(ids, pd.Index)):
            return ids
        advice = "List labels of samples, or their positions as a NumPy array."
        return locate(known.tolist(), pd.Index(ids).tolist(), "X", name, advice, noun="sample", may_add=True)

    def check_order(self) -> None:
        """Refuse samples whose results, which carry no labels, could be read in the wrong order."""
        if not self.in_given_order:
            raise ValueError(
                "The long table is not sorted by sample, so it is ambiguous which result belongs to which. "
                "Sort it by its sample column; results come in that order."
            )

    def match_levels(self, mode: str, matrix: Any, name: str) -> Any:
        """Return a matrix with a row for each level of a mode, or for each sample, in their order."""
        if mode == "samples":
            index = None if self.about is None else self.about.index
        else:
            axis = self.axes[LETTERS.index(mode)]
            index = None if axis.labels is None else pd.Index(axis.labels, name=axis.name)
        if index is None or not hasattr(matrix, "shape"):
            return matrix
        return match_rows(**{f"mode {mode} of X": pd.DataFrame(index=index), name: matrix})[1]

    def _resolve(self, given: Any, name: str) -> Any:
        """Look up the names of columns, and refuse what cannot hold one entry for each sample."""
        if given is None:
            return None
        about = pd.DataFrame() if self.about is None else self.about
        names, known = given if isinstance(given, list) else [given], [*about.columns, *self.varying]
        if 0 < len(names) <= len(known) and all(
            isinstance(each, str | int) and each in known for each in names
        ):
            if varies := [each for each in names if each in self.varying]:
                raise ValueError(
                    f"{name} names the column {varies[0]!r}, which varies within sample "
                    f"{self.varying[varies[0]]!r}. Give all the rows of a sample the same value."
                )
            return about[given]
        if isinstance(given, str):
            raise ValueError(
                f"{name}={given!r} names no column or coordinate of X that has one value for each sample; "
                f"those are {list(about.columns)}."
            )
        if about.index.name in getattr(given := keyed(given), "dims", ()):
            given = given.transpose(about.index.name, ...)
        if row_labels(given) is None and not self.in_given_order:
            raise ValueError(
                f"The order of {name} is ambiguous: the long table is not sorted by sample, or labelled "
                f"arguments differ in order. Give {name} as the name of a column, or as a pandas object "
                "indexed by the samples' labels."
            )
        is_matched = row_labels(given) is not None and row_labels(about) is not None
        if isinstance(given, Sized) and len(given) != len(self) and not is_matched:
            raise ValueError(
                f"{term('X')} has {len(self)} samples but {term(name)} has {len(given)}. {self._hint(given)}"
            )
        return given

    def _hint(self, given: Any) -> str:
        if isinstance(self.values, np.ndarray) and len(given) in self.values.shape[1:]:
            return f"Another axis of {term('X')} has {len(given)} levels: name it with " + either(
                "sample_axis (R keeps samples last, which is sample_axis=-1).", "cmode."
            )
        return "Give one for each sample."


def mode_letter(mode: Any, axes: list[Axis]) -> Any:
    """Return the letter of a mode given by its axis's name, and anything else unchanged."""
    names = [axis.name for axis in axes]
    return LETTERS[names.index(mode)] if mode is not None and mode in names else mode


def is_alphabetical(levels: pd.Index) -> bool:
    """Say whether text levels may owe their order to sorting alone, as "1", "10", "2" do.

    An ordered categorical is trusted, and so are "day 1", "day 2", ..., whose numbers rise.
    """
    labels = levels.tolist()
    if getattr(levels, "ordered", False) or not all(isinstance(label, str) for label in labels):
        return False
    if labels not in (sorted(labels), sorted(labels, key=str.casefold)):
        return False
    number = re.compile(r"(?:(?<!\w)-)?\d+(?:\.\d+)?")
    numbers = [[float(each) for each in number.findall(label)] for label in labels]
    return len({number.sub("0", label) for label in labels}) > 1 or numbers != sorted(numbers)


def label_order(
    new: Axis, known: Axis, name: str, among: str, *, may_lack: bool = False
) -> np.ndarray | None:
    """Return where each known label stands among the new ones (-1 if nowhere), or None to keep the order."""
    if new.labels is None or known.labels is None or new.labels == known.labels:
        return None
    counts_only = any(is_default(pd.Index(each.labels, name=each.name)) for each in (new, known))
    if counts_only and set(new.labels).isdisjoint(known.labels):
        return None
    advice = f"Spell and type them alike, drop those that are new, and add absent ones as {term('NaN')}."
    return locate(new.labels, known.labels, name, among, advice, noun="level", may_lack=may_lack)


def conform(
    samples: Samples, like: list[Axis], name: str = "X", among: str = FITTED, *, may_lack: bool = False
) -> Samples:
    """Put modes and levels in the order of `like`. With `may_lack`, an absent level becomes missing cells."""
    names, wanted = [axis.name for axis in samples.axes], [axis.name for axis in like]
    if len(names) != len(wanted):
        return samples
    modes = list(range(len(names)))
    if None not in names + wanted and names != wanted:
        modes = locate(names, wanted, name, among, "Rename them.", noun="mode").tolist()
    orders = [
        label_order(samples.axes[mode], axis, name, among, may_lack=may_lack)
        for mode, axis in zip(modes, like, strict=True)
    ]

    copies = min(sum(order is not None for order in orders), 2)
    check_memory(
        copies * samples.nbytes, f"Reordering the levels of {name}", "Give them in the fitted order."
    )

    def arrange(stack: np.ndarray) -> np.ndarray:
        stack = stack.transpose(0, *np.add(modes, 1))
        for axis, order in enumerate(orders, start=1):
            if order is not None:
                stack = stack.take(order, axis=axis)
                np.moveaxis(stack, axis, 0)[order < 0] = np.nan
        return stack

    values = samples.values
    values = (
        arrange(values) if isinstance(values, np.ndarray) else [arrange(each[None])[0] for each in values]
    )
    return replace(samples, values=values, axes=like)
