"""What a saved type holds, and the neutral tree that stands between a file and the classes."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Integral, Real
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import numpy as np
from sklearn.base import BaseEstimator

from pyimp.evaluation.significance.jackknife import Later

# Arrays, by NumPy's letters for the kind of element and by the number of axes.
Vector = Annotated[np.ndarray, "f", 1]
Matrix = Annotated[np.ndarray, "f", 2]
Floats = Annotated[np.ndarray, "f", None]
Numbers = Annotated[np.ndarray, "iuf", None]
Integers = Annotated[np.ndarray, "iu", None]
Flags = Annotated[np.ndarray, "b", None]
Labels = Annotated[np.ndarray, "biufUSMmO", 1]

_SCALARS: dict[type, Any] = {bool: (bool, np.bool_), int: Integral, float: Real}


@dataclass(eq=False)
class Record:
    """A saved object before its class is built: the name of its type, and its fields."""

    type: str
    fields: dict[str, Any]


def map_records(tree: Any, change: Callable[[Record], Any]) -> Any:
    """Replace every record in a tree of lists, tuples and dicts by what `change` returns, innermost first."""
    if isinstance(tree, Record):
        return change(Record(tree.type, map_records(tree.fields, change)))
    if isinstance(tree, dict):
        return {map_records(key, change): map_records(item, change) for key, item in tree.items()}
    if isinstance(tree, list | tuple):
        return type(tree)(map_records(item, change) for item in tree)
    return tree


@dataclass(frozen=True)
class Schema:
    """The fields of a saved type, and the class that holds them today.

    A kind is written as a type annotation. One key may name several fields of a kind, parted by spaces.

    Attributes
    ----------
    cls : type
        A dataclass, a named tuple, or an estimator that can be made without arguments.
    fields : dict
        Always there. An estimator's options are of kind `Any`, since they are checked only by ``fit``.
    fitted : dict
        All there after fitting, and none before.
    optional : dict
        There or not.
    """

    cls: type
    fields: dict[str, Any]
    fitted: dict[str, Any] = field(default_factory=dict)
    optional: dict[str, Any] = field(default_factory=dict)

    def problems(self, state: dict[str, Any]) -> str:
        """Say how `state` departs from the schema; an empty string if it does not."""
        fitted = by_name(self.fitted)
        needed = by_name(self.fields) | (fitted if fitted.keys() & state.keys() else {})
        kinds = needed | by_name(self.optional)
        found = {
            "lacks the field(s)": [name for name in needed if name not in state],
            "has the unknown field(s)": [name for name in state if name not in kinds],
            "has the wrong kind of value in": [
                name for name, value in state.items() if not _is_kind(value, kinds.get(name, Any))
            ],
        }
        return " and ".join(f"{problem} {names}" for problem, names in found.items() if names)

    def build(self, state: dict[str, Any]) -> Any:
        """Return the object with these fields."""
        # Constructors check their fields: a node table that pointed outside itself would crash a kernel.
        if not issubclass(self.cls, BaseEstimator):
            return self.cls(**state)
        estimator = self.cls()
        vars(estimator).update(state)
        return estimator


def state_of(value: Any) -> dict[str, Any]:
    """Return the fields that `Schema.build` needs to make `value` again."""
    if dataclasses.is_dataclass(value) and not isinstance(value, BaseEstimator):
        state = {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
        return {name: np.asarray(item) if isinstance(item, Later) else item for name, item in state.items()}
    return value._asdict() if hasattr(value, "_asdict") else vars(value)


def by_name(fields: dict[str, Any]) -> dict[str, Any]:
    """Return the kind of each single field."""
    return {name: kind for names, kind in fields.items() for name in names.split()}


def _is_kind(value: Any, kind: Any) -> bool:
    origin, parts = get_origin(kind), get_args(kind)
    if origin is None:
        return kind is Any or isinstance(value, _SCALARS.get(kind, kind))
    if origin in (Union, UnionType):
        return any(_is_kind(value, each) for each in parts)
    if origin is Annotated:
        return (
            isinstance(value, np.ndarray) and value.dtype.kind in parts[1] and parts[2] in (None, value.ndim)
        )
    if not isinstance(value, origin):
        return False
    if origin is dict:
        return all(_is_kind(key, parts[0]) and _is_kind(item, parts[1]) for key, item in value.items())
    return all(_is_kind(item, parts[0]) for item in value)
