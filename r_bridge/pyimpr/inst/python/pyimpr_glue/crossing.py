"""Values on their way from R and back.

reticulate is trusted with numbers, strings, lists and numeric arrays only. Everything else crosses as a
dict whose "kind" says how to rebuild it, so no Python object is left in R and pandas' own types never
meet reticulate. R/crossing.R is the other half.
"""

import functools
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

import pyimp
from pyimp._input.containers import read_samples
from pyimp._input.samples import LETTERS, Axis, Samples, is_alphabetical
from pyimp._runtime.random import RSource


class RError(Exception):
    """An error in R code that Python called. Its message is already in R's terms."""


class SessionStream(RSource):
    """R's random stream from where the session stands, given as ``.Random.seed`` without its first entry."""

    def __init__(self, state: np.ndarray) -> None:
        position, key = int(state[0]), state[1:].astype(np.int32).view(np.uint32)
        super().__init__(zlib.crc32(state.tobytes()))
        self._bits.state = {"bit_generator": "MT19937", "state": {"key": key, "pos": position}}

    def state(self) -> np.ndarray:
        """Return where the stream stands now, in the same form."""
        state = self._bits.state["state"]
        return np.r_[state["pos"], state["key"].view(np.int32)].astype(np.int32)


# The last few results, by their bytes, so that the next call need not read them again.
_recent: dict[bytes, Any] = {}
_MOST_RECENT = 3


def _remembered(content: bytes, value: Any) -> Any:
    _recent.pop(content, None)
    _recent[content] = value
    if len(_recent) > _MOST_RECENT:
        del _recent[next(iter(_recent))]
    return value


def packed(value: Any) -> bytearray:
    """Return a pyimp result as the bytes of its saved file, which R keeps as a raw vector."""
    with tempfile.TemporaryDirectory() as folder:
        pyimp.save(value, path := Path(folder, "state"))
        _remembered(content := path.read_bytes(), value)
    return bytearray(content)


def _unpacked(content: bytes) -> Any:
    if content in _recent:
        return _remembered(content, _recent[content])
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "state")).write_bytes(content)
        return _remembered(content, pyimp.load(path))


def from_r_callback(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap an R function that answers with its ``value`` or its ``error``."""

    def call(*arguments: Any) -> Any:
        answer = function(*map(to_r, arguments))
        if "error" in answer:
            raise RError(answer["error"])
        return from_r(answer["value"])

    return call


def _frame(names: list[str], columns: list[Any]) -> pd.DataFrame:
    return pd.DataFrame(dict(enumerate(columns))).set_axis(names, axis=1)


def _factor(codes: np.ndarray, levels: list[Any], ordered: bool = False) -> pd.Categorical:
    return pd.Categorical.from_codes(codes, pd.Index(levels, dtype=object), ordered)


def _samples(
    values: Any, axis: int, ragged: bool, modes: list[dict[str, Any]] | None, names: list[str] | None
) -> Samples:
    """Read an array or slices, and label them by R's dimnames, which do not cross with them."""
    samples = read_samples(values, axis, ragged=ragged)
    axes = [Axis(**mode) for mode in modes] if modes else samples.axes
    pairs = zip(LETTERS, axes, strict=False)
    in_doubt = tuple(
        letter for letter, each in pairs if each.labels and is_alphabetical(pd.Index(each.labels))
    )
    about = pd.DataFrame(index=pd.Index(names, dtype=object)) if names else None
    return Samples(samples.values, axes, about, alphabetical=in_doubt)


_BUILDERS: dict[str, Callable[..., Any]] = {
    "mapping": lambda keys, values: dict(zip(keys, values, strict=True)),
    "factor": _factor,
    "ordered": functools.partial(_factor, ordered=True),
    "sparse": lambda x, i, p, shape: sparse.csc_array((x, i, p), shape=tuple(shape), copy=True),
    "text": lambda codes, levels: np.array([*levels, None], dtype=object)[codes],
    "frame": _frame,
    "square": lambda values, labels: pd.DataFrame(values, labels, labels),
    "state": lambda content: _unpacked(bytes(content)),
    "samples": _samples,
    "stream": SessionStream,
    "callback": from_r_callback,
    "object": lambda name, arguments: getattr(pyimp, name)(**arguments),
}


def from_r(value: Any) -> Any:
    """Rebuild what R sent."""
    if isinstance(value, list):
        return [from_r(each) for each in value]
    if isinstance(value, dict):
        return _BUILDERS[value["kind"]](*from_r(value["parts"]))
    return value


def to_r(value: Any) -> Any:
    """Describe a value for R: a dict becomes a named list, a frame a data frame, without its index."""
    if isinstance(value, pd.DataFrame):
        columns = [_vector(column.to_numpy()) for _, column in value.items()]
        return {"kind": "frame", "names": list(map(str, value.columns)), "values": columns}
    if isinstance(value, dict):
        return {"kind": "list", "names": list(map(str, value)), "values": list(map(to_r, value.values()))}
    if isinstance(value, list | tuple):
        return {"kind": "list", "values": [to_r(each) for each in value]}
    if isinstance(value, np.ndarray):
        return _vector(value) if value.ndim == 1 else {"kind": "array", "values": value}
    if isinstance(value, Path):
        return str(value)
    return value.item() if isinstance(value, np.generic) else value


def _vector(values: np.ndarray) -> dict[str, Any]:
    if values.dtype == object and pd.api.types.infer_dtype(values) != "string":
        values = pd.Series(values, dtype=object).infer_objects().to_numpy()
    if values.dtype.kind in "fb":
        return {"kind": "vector", "values": values}
    if values.dtype.kind in "iu":
        fits = np.abs(values).max(initial=0) < 2**31
        return {"kind": "vector", "values": values.astype(np.int32 if fits else np.float64)}
    codes, levels = pd.factorize(values)
    return {"kind": "text", "codes": codes.astype(np.int32), "levels": [str(each) for each in levels]}


def text(labels: Any) -> np.ndarray:
    """Return labels as what R will see as a character vector, however many there are."""
    return np.array([str(each) for each in labels], dtype=object)
