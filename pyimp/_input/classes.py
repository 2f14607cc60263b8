"""Values given for each class, or each pair of classes: weights, priors and costs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pyimp._input.labels import is_default, keyed, locate
from pyimp._input.options import as_list, check_choice, check_number
from pyimp._input.tables import as_pandas, column_labels


def per_class(
    values: Any, classes: Sequence[Any] | np.ndarray, name: str, *, ndim: int = 1, default: float = np.nan
) -> np.ndarray:
    """Return finite numbers in the order of `classes`: a vector, or for ``ndim=2`` a square matrix.

    A mapping, Series, frame or xarray is matched by its labels, and anything else by position. With a
    `default`, a labelled vector may leave classes out or, as a fold can lack a class, name more; not both.

    Examples
    --------
    >>> per_class({"b": 3}, ["a", "b"], "class_weight", default=1).tolist()
    [1.0, 3.0]
    """
    labels, given = as_list(classes), keyed(values)
    if hasattr(given, "dims"):
        given = given.to_pandas()
    array = np.asarray(given := as_pandas(given) if column_labels(given) else given)
    if array.dtype == object:
        array = np.array(array.tolist())
    is_valid = array.ndim == ndim and array.dtype.kind in "biuf" and np.isfinite(array).all()
    axes = [_named(index, labels) for index in getattr(given, "axes", [])]
    for axis, own in enumerate(axes if is_valid else []):
        # A matrix labelled on one side only lists the classes in that order on both.
        if own := own or axes[axis - 1]:
            lenient = not np.isnan(default)
            leeway = {"may_lack": lenient, "may_add": lenient and set(labels) <= set(own)}
            advice = "Key it by the labels of the classes."
            order = locate(own, labels, name, f"the classes {labels!r:.200}", advice, noun="key", **leeway)
            is_valid = is_valid and array.shape[axis] == len(own)
            array = np.where(order < 0, default, array.take(order, axis=axis, mode="clip"))
    if not is_valid or array.shape != (len(labels),) * ndim:
        each = "class" if ndim == 1 else "true class (rows) and answer (columns)"
        raise ValueError(f"{name} must hold a finite number for each {each} of {labels}; got {values!r}.")
    return array.astype(np.float64)


def _named(index: pd.Index, classes: list[Any]) -> list[Any]:
    """Return the labels of an axis; none if they only count its entries, and are not the classes."""
    return [] if is_default(index) and not set(index) <= set(classes) else index.tolist()


def check_prior(prior: Any, labels: list[Any], *, name: str = "prior", ends: str = "(]") -> np.ndarray:
    """Return probabilities given in the order of `labels`, or as a mapping from them."""
    values = per_class(prior, labels, name)
    for value in values.tolist():
        check_number(value, f"Each of {name}", 0, 1, ends=ends)
    if abs(values.sum() - 1) > 1e-6:
        raise ValueError(
            f"{name} must hold one probability for each of {labels}, summing to 1; got {prior!r}."
        )
    return values


def weights_by_class(class_weight: Any, classes: np.ndarray) -> np.ndarray:
    """Return the positive weight given for each class; one that is left out weighs 1."""
    is_empty = isinstance(class_weight, dict) and not class_weight
    weights = (
        np.ones(len(classes)) if is_empty else per_class(class_weight, classes, "class_weight", default=1)
    )
    for label, weight in zip(classes.tolist(), weights.tolist(), strict=True):
        check_number(weight, f"class_weight[{label!r}]", 0, ends="()")
    return weights


def weighting_rule(class_weight: Any) -> str | None:
    """Return "balanced", "none" or None if `class_weight` is one of them, and else "given"."""
    if class_weight is not None and not np.isscalar(class_weight):
        return "given"
    return check_choice(class_weight, "class_weight, unless it is a mapping,", ["balanced", "none", None])


def class_weights(class_weight: Any, classes: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return the weight of each class under a classifier's `class_weight`."""
    rule = weighting_rule(class_weight)
    if rule == "given":
        return weights_by_class(class_weight, classes)
    return len(codes) / len(classes) / np.bincount(codes) if rule == "balanced" else np.ones(len(classes))
