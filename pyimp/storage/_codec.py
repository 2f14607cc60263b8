"""Values as JSON and plain arrays.

JSON's own null, booleans, finite numbers, strings and lists stand for themselves. Anything else is an
object of one key, which names its kind.
"""

import dataclasses
import datetime
import decimal
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from pyimp.storage._classes import CLASSES

_PLAIN_KINDS = "biufUSMm"
_NAMES = {cls: name for name, cls in CLASSES.items()}


def _zoned(stamp: Any) -> list[Any]:
    # pandas 2 takes its time zones from pytz, which calls the name "zone".
    return [stamp.isoformat(), getattr(stamp.tzinfo, "key", getattr(stamp.tzinfo, "zone", None))]


def _timestamp(text: str, zone: str | None) -> pd.Timestamp:
    return pd.Timestamp(text).tz_convert(zone) if zone else pd.Timestamp(text)


# Small values, mostly types of labels: the class, its parts, and how to make it from them.
_SMALL: dict[str, tuple[type, Callable[[Any], list[Any]], Callable[..., Any]]] = {
    "tuple": (tuple, list, lambda *items: items),
    "float": (float, lambda value: [repr(value)], float),
    "bytes": (bytes, lambda value: [value.hex()], bytes.fromhex),
    "decimal": (decimal.Decimal, lambda value: [str(value)], decimal.Decimal),
    "date": (datetime.date, lambda value: [value.isoformat()], datetime.date.fromisoformat),
    "time": (datetime.time, lambda value: [value.isoformat()], datetime.time.fromisoformat),
    "datetime": (datetime.datetime, _zoned, lambda *parts: _timestamp(*parts).to_pydatetime()),
    "timedelta": (
        datetime.timedelta,
        lambda value: [value.days, value.seconds, value.microseconds],
        datetime.timedelta,
    ),
    "Timestamp": (pd.Timestamp, _zoned, _timestamp),
    "Timedelta": (pd.Timedelta, lambda value: [value.to_timedelta64()], pd.Timedelta),
    "Period": (pd.Period, lambda value: [str(value), value.freqstr], pd.Period),
    "Interval": (pd.Interval, lambda value: [value.left, value.right, value.closed], pd.Interval),
}
_SMALL_KINDS = {cls: kind for kind, (cls, _, _) in _SMALL.items()}


class Encoder:
    """Turns a value into JSON's types, collecting its arrays in `arrays`."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []

    def encode(self, value: Any, where: str) -> Any:
        """Encode `value`; `where` is its path from the saved object, for the error if it is foreign."""
        cls = type(value)
        if value is None or cls in (bool, int, str) or (cls is float and math.isfinite(value)):
            return value
        if cls in (list, range):
            return [self.encode(item, f"{where}[{place}]") for place, item in enumerate(value)]
        if cls is dict:
            return {
                "dict": [
                    [self.encode(key, where), self.encode(item, f"{where}[{key!r}]")]
                    for key, item in value.items()
                ]
            }
        if cls in _SMALL_KINDS:
            return {_SMALL_KINDS[cls]: self.encode(_SMALL[_SMALL_KINDS[cls]][1](value), where)}
        if cls in _NAMES:
            fields = _state(value).items()
            return {
                "object": [_NAMES[cls], {name: self.encode(item, f"{where}.{name}") for name, item in fields}]
            }
        if isinstance(value, np.generic):
            return {"scalar": [self.encode(np.asarray(value), where)]}
        if isinstance(value, np.ndarray) and value.dtype == object:
            return {"objects": [list(value.shape), self.encode(value.ravel().tolist(), where)]}
        if (
            isinstance(value, np.ndarray)
            and value.dtype.kind in _PLAIN_KINDS
            and not np.ma.isMaskedArray(value)
        ):
            self.arrays.append(value.astype(value.dtype.newbyteorder("<"), copy=False))
            return {
                "array": [
                    len(self.arrays) - 1,
                    self.arrays[-1].dtype.str,
                    list(value.shape),
                    bool(np.isfortran(value)),
                ]
            }
        if cls is pd.DataFrame:
            return {
                "frame": self.encode(
                    [value.index, value.columns, [each.to_numpy() for _, each in value.items()]], where
                )
            }
        if cls is pd.Series:
            return {"series": self.encode([value.to_numpy(), value.index, value.name], where)}
        if isinstance(value, pd.Index):
            return {"index": self.encode([value.to_numpy(), list(value.names)], where)}
        raise TypeError(
            f"{where} is {getattr(value, '__name__', cls.__name__)}, from "
            f"{getattr(value, '__module__', cls.__module__)}, which "
            "pyimp.save cannot store without pickle. Use pyimp's own methods and steps, and integer seeds; "
            "or "
            "pickle it with joblib.dump."
        )


def _state(value: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return vars(value)


class Decoder:
    """Rebuilds a value, reading each array's bytes once. It makes only the classes in `CLASSES`."""

    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._read = read
        self._used: set[int] = set()

    def decode(self, node: Any) -> Any:
        """Return the value that `Encoder.encode` turned into `node`."""
        if isinstance(node, list):
            return [self.decode(item) for item in node]
        if not isinstance(node, dict):
            return node
        ((kind, parts),) = node.items()
        if kind == "object":
            return _instance(CLASSES[parts[0]], {name: self.decode(item) for name, item in parts[1].items()})
        build = self._array if kind == "array" else _SMALL[kind][2] if kind in _SMALL else _CONTAINERS[kind]
        return build(*self.decode(parts))

    def _array(self, number: int, dtype: str, shape: list[int], fortran: bool) -> np.ndarray:
        if type(number) is not int or number in self._used or np.dtype(dtype).kind not in _PLAIN_KINDS:
            raise ValueError(f"array {number!r} is used twice, or is not of a plain type")
        self._used.add(number)
        array = np.frombuffer(self._read(number), dtype).reshape(shape)
        # The memory order decides how BLAS rounds, so keeping it keeps predictions the same to the bit.
        return array.astype(array.dtype.newbyteorder("="), order="F" if fortran else "C")


def _index(values: np.ndarray, names: list[Any]) -> pd.Index:
    if len(names) > 1:
        return pd.MultiIndex.from_tuples(values, names=names)
    return pd.Index(values, name=names[0], tupleize_cols=False)


def _frame(index: pd.Index, labels: pd.Index, columns: list[np.ndarray]) -> pd.DataFrame:
    return (
        pd.DataFrame(dict(enumerate(columns)), index=range(len(index)))
        .set_axis(index)
        .set_axis(labels, axis=1)
    )


_CONTAINERS: dict[str, Callable[..., Any]] = {
    "dict": lambda *pairs: dict(pairs),
    "scalar": lambda array: array[()],
    "objects": lambda shape, items: np.fromiter(items, dtype=object).reshape(shape),
    "index": _index,
    "series": lambda values, index, name: pd.Series(values, index=index, name=name),
    "frame": _frame,
}


def _instance(cls: Any, state: dict[str, Any]) -> Any:
    # Constructors check their fields: a node table that pointed outside itself would crash a kernel.
    if hasattr(cls, "__dataclass_fields__"):
        return cls(**state)
    if hidden := [name for name in state if hasattr(cls, name)]:
        raise ValueError(f"{cls.__name__} cannot hold {hidden}")
    estimator = cls()
    vars(estimator).update(state)
    return estimator
