"""From the response as it was given to a task and its encoded values."""

from typing import Any

import numpy as np
import pandas as pd

from pyimp._input.labels import is_categorical
from pyimp._input.options import check_choice
from pyimp._input.responses import encode_labels, label_vector, numeric_responses
from pyimp._runtime.wording import term
from pyimp.workflow._measures import class_shares
from pyimp.workflow.task.base import Task
from pyimp.workflow.task.classes import Classes
from pyimp.workflow.task.numbers import Numbers

_SMALLEST_CLASS = 3


def holds_numbers(y: Any, family: Any) -> bool:
    """Say whether `y` is a continuous response: by `family`, or if it is not whole and mostly distinct."""
    if check_choice(family, "family", ["gaussian", "binomial", "multinomial", None]):
        return bool(family == "gaussian")
    values = label_vector(y, "y")
    if values.dtype.kind != "f" or is_categorical(y):
        return False
    return bool((values != np.floor(values)).any()) and len(np.unique(values)) > len(values) / 2


def read_task(y: Any, groups: np.ndarray, family: Any, positive: Any) -> tuple[Task, np.ndarray]:
    """Return the task and the encoded response, given each sample's group code."""
    if holds_numbers(y, family):
        if positive is not None:
            raise ValueError(f"positive={positive!r} applies to classes, but y holds numbers. Leave it out.")
        return _read_numbers(y)
    classes, codes = encode_labels(y, "y")
    _check_classes(classes, codes, groups)
    labels = classes.tolist()
    for name, value in {"positive": positive, "family": family if family == "binomial" else None}.items():
        if value is not None and len(labels) > 2:
            raise ValueError(
                f"{name}={value!r} applies to two classes, but y has {len(labels)}. Leave it out."
            )
    place = 1 if positive is None else labels.index(check_choice(positive, "positive", labels))
    return Classes(classes, class_shares(len(labels), place)), codes


def _read_numbers(y: Any) -> tuple[Task, np.ndarray]:
    values = label_vector(y, "y")
    if text := [each for each in values.tolist() if isinstance(each, str | bytes)]:
        raise ValueError(
            f'family="gaussian" needs numbers, but {term("y")} holds text, such as {text[0]!r}. Convert it '
            "to numbers, or leave family out to predict classes."
        )
    numbers = np.array(numeric_responses(pd.Series(values), "y")[0])
    Numbers().check_training(numbers, f"The {len(numbers)} sample(s)")
    return Numbers(), numbers


def _check_classes(classes: np.ndarray, y: np.ndarray, groups: np.ndarray) -> None:
    labels, counts = classes.tolist(), np.bincount(y)
    if len(labels) < 2:
        raise ValueError(
            f"y holds one class only, {labels[0]!r}. A constant response leaves nothing to predict."
        )
    needs = (
        f"needs {_SMALLEST_CLASS}: two to tune on and one to test. Merge it with another class, or drop it."
    )
    if classes.dtype.kind in "iuf" or all(str(each).isdigit() for each in labels):  # R sends labels as text.
        needs += ' If y is an amount and no class, say family="gaussian".'
    if counts.min() < _SMALLEST_CLASS:
        if classes.dtype.kind == "f" and (classes != np.floor(classes)).any():
            raise ValueError(
                f"y holds continuous values, such as {labels[0]:g}, which are no class labels. To predict "
                'numbers say family="gaussian".'
            )
        raise ValueError(
            f"Class {labels[counts.argmin()]!r} of y has {counts.min()} sample(s), and each of the "
            f"{len(labels)} classes {needs}"
        )
    spread = np.bincount(np.unique(np.column_stack([y, groups]), axis=0)[:, 0])
    if spread.min() < _SMALLEST_CLASS:
        raise ValueError(
            f"Class {labels[spread.argmin()]!r} of y lies in {spread.min()} of the groups, and each "
            f"class {needs}"
        )
