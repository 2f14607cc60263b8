"""Values as JSON and plain arrays.

JSON's own null, booleans, finite numbers, strings and lists stand for themselves. Anything else is an
object of one key, which names its kind.
"""

import datetime
import decimal
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from pyimp.storage._schema import Record, map_records, state_of
from pyimp.storage._types import SCHEMAS

_PLAIN_KINDS = "biufUSMm"
_NAMES = {schema.cls: name for name, schema in SCHEMAS.items()}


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
            return self._record(_NAMES[cls], state_of(value), where)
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
            "or pickle it with joblib.dump."
        )

    def _record(self, name: str, state: dict[str, Any], where: str) -> Any:
        fields = {field: self.encode(item, f"{where}.{field}") for field, item in state.items()}
        if problems := SCHEMAS[name].problems(state):
            raise TypeError(f"{where} {problems}, so it could not be loaded. Save it as pyimp made it.")
        return {"object": [name, fields]}


class Decoder:
    """Reads JSON into a tree of plain values and records, reading each array's bytes once."""

    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._read = read
        self._used: set[int] = set()
        self._n_records = 0

    def decode(self, node: Any) -> Any:
        """Return the tree of the value that `Encoder.encode` turned into `node`."""
        if isinstance(node, list):
            return [self.decode(item) for item in node]
        if not isinstance(node, dict):
            return node
        ((kind, parts),) = node.items()
        if kind == "object":
            self._n_records += 1
            return Record(parts[0], {name: self.decode(item) for name, item in parts[1].items()})
        before, parts = self._n_records, self.decode(parts)
        if self._n_records > before and kind not in ("dict", "tuple"):
            # Migrations do not look inside arrays and frames, so one that holds results is put together last.
            return Record(kind, {"parts": parts})
        make = self._array if kind == "array" else _SMALL[kind][2] if kind in _SMALL else _CONTAINERS[kind]
        return make(*parts)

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


def build(tree: Any) -> Any:
    """Turn the records of a tree in today's format into objects, each checked against its schema."""
    return map_records(tree, _instance)


def _instance(record: Record) -> Any:
    if record.type in _CONTAINERS:
        return _CONTAINERS[record.type](*record.fields["parts"])
    if record.type not in SCHEMAS:
        raise ValueError(f"it holds the unknown type {record.type!r}")
    if problems := SCHEMAS[record.type].problems(record.fields):
        raise ValueError(f"its {record.type} {problems}")
    return SCHEMAS[record.type].build(record.fields)
