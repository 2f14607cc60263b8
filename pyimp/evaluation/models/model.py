"""A fitted model as the engine sees it: what it can predict, and what it remembers of its training."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyimp.evaluation.models.evaluators import Output, Outputs, first_largest


@dataclass(frozen=True, eq=False)
class Training:
    """The rows that a model was fitted on."""

    X: Any
    y: Any
    weights: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Model:
    """A fitted model.

    Attributes
    ----------
    source : object
        What the user passed.
    methods : dict
        For each output that the model serves, the function that gives it. Until the role of a plain
        function has been read from what it returns, it is listed as giving a "value".
    is_regressor : bool
        Whether the model is known to predict numbers.
    classes, prior : ndarray of shape (n_classes,) or None
    columns : list or None
        The labels of the columns that it needs, in its order.
    fixed : tuple
        Those of them that are no features, such as an offset.
    response : tuple of str
        The columns that the response comes from, if the model knows them.
    transforms_response : bool
        Whether it predicts a function of those, as with the formula ``log(y) ~ x``.
    """

    source: Any
    methods: dict[Output, Callable[[Any], Any]]
    is_regressor: bool = False
    classes: np.ndarray | None = None
    prior: np.ndarray | None = None
    columns: list[Any] | None = None
    fixed: tuple[Any, ...] = ()
    response: tuple[str, ...] = ()
    transforms_response: bool = False
    training: Training | None = None

    @property
    def outputs(self) -> set[Output]:
        """What the model serves. Labels can be read from probabilities or scores."""
        return set(self.methods) | (set() if self.classes is None else {"label"})

    def predict(self, data: Any, wanted: Collection[Output]) -> Outputs:
        """Return the `wanted` outputs, calling each method once."""
        basis = next(iter(self.methods))
        needed = [name for name in self.methods if name in wanted]
        if is_derived := "label" in wanted and "label" not in self.methods:
            needed = [basis]
        # A model may overwrite its input, so all but the last method get a copy.
        copies = [data.clone() if hasattr(data, "clone") else data.copy() for _ in needed[1:]]
        outputs = {
            name: self._checked(name, self.methods[name](each), data.shape[0])
            for name, each in zip(needed, [*copies, data], strict=False)
        }
        if is_derived:
            scores = outputs[basis]
            outputs["label"] = np.where(np.isnan(scores[:, 0]), -1, first_largest(scores))
        return {name: outputs[name] for name in wanted}

    def _checked(self, name: Output, returned: Any, n_rows: int) -> np.ndarray:
        array = np.asarray(returned)
        if array.ndim not in (1, 2) or len(array) != n_rows:
            raise ValueError(
                f"The model returned the shape {array.shape} for {n_rows} rows. It must give one prediction, "
                "or one row of them, for each row."
            )
        array = array.reshape(n_rows, -1)
        if self.classes is None:
            return array.astype(np.float64, copy=False)
        if name == "label":
            return class_codes(array[:, 0], self.classes, "The model predicts")
        array = array.astype(np.float64, copy=False)
        if array.shape[1] == 1 and len(self.classes) == 2:
            return np.hstack([1 - array if name == "probability" else -array, array])
        if array.shape[1] != len(self.classes):
            raise ValueError(
                f"The model returned {array.shape[1]} column(s) for the {len(self.classes)} classes "
                f"{self.classes.tolist()!r:.200}. For a function, list its columns' classes in classes=."
            )
        return array


def class_codes(labels: np.ndarray, classes: np.ndarray, subject: str) -> np.ndarray:
    """Return each label's position among the classes, -1 for a missing one."""
    codes, distinct = pd.factorize(labels)
    position = {label: code for code, label in enumerate(classes.tolist())}
    if unknown := [label for label in distinct.tolist() if label not in position]:
        raise ValueError(
            f"{subject} the unknown label(s) {unknown[:5]}; the classes are {classes.tolist()!r:.200}. "
            "Use the labels that the model was fitted on or, for a function, list all of them in classes=."
        )
    return np.array([position[label] for label in distinct.tolist()] + [-1])[codes]
