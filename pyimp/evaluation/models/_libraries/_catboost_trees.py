"""CatBoost's symmetric trees, read from its binary form: its JSON takes longer to read than the shuffles do.

The form is a FlatBuffer of the trees, followed by one for each table of target statistics.
"""

import collections
import functools
import json
import struct
import sys
import tempfile
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyimp._runtime.kernels import inlined, kernel, lean_kernel, pick
from pyimp.evaluation.models.data import SparseTable, Table, as_table
from pyimp.evaluation.models.evaluators import Head, Insider, Link, Output, writable
from pyimp.evaluation.models.oblivious import Derived, Levels, ObliviousEvaluator
from pyimp.evaluation.models.pipelines import behind_encoding

_LEAST_PREDICTIONS = 2000
_MULTIPLIER, _EMPTY = 0x4906BA494954CB65, np.uint64(2**64 - 1)  # Of its hash tables.
_BORDERS, _BUCKETS, _COUNTER = 0, 1, 4  # Kinds of statistics. Those in between are means of the response.
_GAPS_ARE_LARGE = 2
_ITSELF, _EXCEEDS, _EQUALS = range(3)
_BUCKET, *_KEY_TYPES = map(np.dtype, ["<u8,<u4", "<i4", "<i4,<f4", "<i4,<i4"])


class _Record:
    """A FlatBuffers table, whose fields go by their place in CatBoost's schema."""

    def __init__(self, data: bytes, pointer: int) -> None:
        self.data, self.start = data, pointer + struct.unpack_from("<I", data, pointer)[0]
        layout = self.start - struct.unpack_from("<i", data, self.start)[0]
        self.fields = struct.unpack_from(f"<{data[layout] // 2 - 2}H", data, layout + 4) + (0,) * 12

    def number(self, field: int, code: str, default: float = 0) -> Any:
        offset = self.fields[field]
        return struct.unpack_from("<" + code, self.data, self.start + offset)[0] if offset else default

    def record(self, field: int) -> "_Record":
        return _Record(self.data, self.start + self.fields[field])

    def _vector(self, field: int) -> tuple[int, int]:
        at = self.start + self.fields[field] + self.number(field, "I")
        return struct.unpack_from("<I", self.data, at)[0] if self.fields[field] else 0, at + 4

    def array(self, field: int, dtype: Any) -> np.ndarray:
        return np.frombuffer(self.data, dtype, *self._vector(field))

    def records(self, field: int) -> list["_Record"]:
        count, at = self._vector(field)
        return [_Record(self.data, at + 4 * each) for each in range(count)]


class _Key(NamedTuple):
    """What a statistic is looked up by: categories, whether numbers exceed a border, and single values."""

    kind: int
    categories: tuple[int, ...]
    borders: tuple[tuple[int, float], ...]
    values: tuple[tuple[int, int], ...]

    @classmethod
    def of(cls, base: _Record) -> "_Key":
        combination, parts = base.record(0), enumerate(_KEY_TYPES)
        return cls(base.number(1, "b"), *(tuple(combination.array(*each).tolist()) for each in parts))


class _Term(NamedTuple):
    """A term of a key's hash: a column, or how it compares with an `operand`, NaN counting as `gap`."""

    column: int
    kind: int
    operand: float
    gap: float
    factor: np.uint64


def convert(
    model: Any, link: Link, table: Table, wanted: Collection[Output], n_predictions: int
) -> Insider | None:
    """Return the evaluator of symmetric trees on numbers and categories."""
    has_others = model.get_text_feature_indices() or model.get_embedding_feature_indices()
    if has_others or isinstance(table, SparseTable) or n_predictions < _LEAST_PREDICTIONS:
        return None
    (scale, bias), categorical = model.get_scale_and_bias(), model.get_cat_feature_indices()
    if table.n_columns != len(model.feature_names_) or not np.delete(table.numeric, categorical).all():
        return None
    try:
        levels, derived = _read(model._serialize_model())
        levels, offset = (
            levels._replace(value=scale * levels.value),
            np.resize(np.array(bias, float), len(levels.value)),
        )
        evaluator = functools.partial(ObliviousEvaluator, levels, offset, derived, Head(link, wanted))
        return behind_encoding(
            functools.partial(_encoded, model, {}) if categorical else None, table, evaluator
        )
    except (AttributeError, IndexError, KeyError, ValueError, struct.error):  # The form is not public.
        return None


def _read(data: bytes) -> tuple[Levels, list[Derived]]:
    """Return the levels and the features. A split is a place among the borders of all features in turn."""
    trees = _Record(data, 8).record(1)
    if len(trees.array(10, "<u4")):
        raise ValueError("The trees are not symmetric.")
    categories = {each.number(0, "i", -1): each.number(1, "i", -1) for each in trees.records(4)}
    numbers, derived, borders = {}, [], []
    for each in trees.records(5):
        column, gap = each.number(2, "i", -1), np.inf if each.number(5, "b") == _GAPS_ARE_LARGE else -np.inf
        numbers[each.number(1, "i", -1)] = column, gap
        derived.append(Derived([column], 1, functools.partial(_write_number, column, gap)))
        borders.append(each.array(3, "<f4"))
    for each in trees.records(6):
        column, values = categories[each.number(0, "i", -1)], each.array(1, "<i4")
        derived.append(Derived([column], len(values), functools.partial(_write_flags, column, values)))
        borders += [np.array([0.5])] * len(values)
    statistics = collections.defaultdict(list)
    for each in trees.records(7):
        statistics[_Key.of(each.record(0).record(0))].append((len(borders), each.record(0)))
        borders.append(each.array(1, "<f4"))
    order = list(range(sum(each.size for each in derived)))
    tables = {_Key.of(each.record(0)): each for each in _tables(data)} if statistics else {}
    for key, own in statistics.items():
        order += [place for place, _ in own]
        derived.append(_statistics(key, tables[key], [each for _, each in own], categories, numbers))
    splits, depths = trees.array(1, "<i4"), trees.array(2, "<i4").astype(np.int64)
    feature = np.repeat(np.argsort(order), list(map(len, borders)))
    value = trees.array(8, "<f8").reshape(np.sum(2**depths), -1).T.copy()
    border = np.concatenate(borders).astype(np.float32)
    return Levels(
        feature[splits], border[splits], np.cumsum([0, *depths]), np.cumsum(2**depths) - 2**depths, value
    ), derived


def _tables(data: bytes) -> Iterator[_Record]:
    """Yield the tables of statistics. They come after their number, and each FlatBuffer after its size."""
    at = 12 + struct.unpack_from("<I", data, 4)[0]
    for _ in range(struct.unpack_from("<I", data, at - 4)[0]):
        yield _Record(data, at + 4)
        at += 4 + struct.unpack_from("<I", data, at)[0]


def _single(values: np.ndarray, gap: float) -> np.ndarray:
    values = values.astype(np.float32)
    return np.where(np.isnan(values), gap, values) if gap > 0 else values  # NaN exceeds no border.


def _write_number(column: int, gap: float, columns: Mapping[int, np.ndarray], out: np.ndarray) -> None:
    out[0] = _single(columns[column], gap)


def _write_flags(column: int, values: np.ndarray, columns: Mapping[int, np.ndarray], out: np.ndarray) -> None:
    np.equal(values[:, None, None], columns[column], out=out)


def _statistics(
    key: _Key,
    table: _Record,
    priors: list[_Record],
    categories: dict[int, int],
    numbers: dict[int, tuple[int, float]],
) -> Derived:
    """Return the features that one table gives under several priors. A last entry serves for unseen keys."""
    buckets, width = table.array(1, "u1").view(_BUCKET), 1 if key.kind >= _COUNTER else table.number(4, "i")
    counts = (
        table.array(2, "u1")
        .view("<i4")
        .reshape(-1, width if key.kind <= _BUCKETS or key.kind >= _COUNTER else 2)
    )
    counts, values = np.vstack([counts, 0 * counts[:1]]), []
    for prior in priors:
        cut = prior.number(1, "i")
        if key.kind >= _COUNTER:
            part, whole = counts[:, 0], table.number(3, "i")
        elif key.kind > _BUCKETS:
            part, whole = counts[:, 0].view(np.float32), counts[:, 1]
        else:
            part, whole = (
                counts[:, cut + 1 :].sum(axis=1) if key.kind == _BORDERS else counts[:, cut],
                counts.sum(axis=1),
            )
        share = (np.float32(part) + prior.number(2, "f")) / (np.float32(whole) + prior.number(3, "f", 1))
        values.append((share + prior.number(4, "f")) * prior.number(5, "f", 1))
    buckets = buckets[buckets["f0"] != _EMPTY]
    keys, found = (
        np.append(buckets["f0"], _EMPTY),
        np.array(values, np.float32).T[np.append(buckets["f1"], len(counts) - 1)],
    )
    slots = _slots(keys, 8 << len(keys).bit_length())

    parts = [(categories[each], _ITSELF, 0.0, 0.0) for each in key.categories]
    parts += [(numbers[each][0], _EXCEEDS, border, numbers[each][1]) for each, border in key.borders]
    parts += [(categories[each], _EQUALS, float(value), 0.0) for each, value in key.values]
    # Its hash is a polynomial in the parts.
    terms = [
        _Term(*each, np.uint64(pow(_MULTIPLIER, len(parts) + 1 - at, 2**64))) for at, each in enumerate(parts)
    ]
    write = functools.partial(_write_statistics, terms, slots, keys, found)
    return Derived([each.column for each in terms], len(priors), write)


def _write_statistics(
    terms: list[_Term],
    slots: np.ndarray,
    keys: np.ndarray,
    found: np.ndarray,
    columns: Mapping[int, np.ndarray],
    out: np.ndarray,
) -> None:
    """Look up each row's key. The terms that are the same in all shuffles are added first."""
    hashes, (slots, keys, found) = np.zeros((1, out.shape[2]), np.uint64), writable(slots, keys, found)
    *others, last = sorted(terms, key=lambda each: len(columns[each.column]))
    for term in others:
        hashes = _add_term(hashes, columns[term.column], term)
    if last.kind == _EXCEEDS and len(hashes) == 1 and out.shape[1] > 2:  # All shuffles choose among two keys.
        both = np.empty((len(out), 2, out.shape[2]), np.float32)
        _look_up(
            np.concatenate([hashes[0], hashes[0] + last.factor]),
            slots,
            keys,
            found,
            both.reshape(len(out), -1),
        )
        _choose(columns[last.column], last, both, out)
    else:
        hashes = _add_term(hashes, columns[last.column], last)
        _look_up(hashes.ravel(), slots, keys, found, out.reshape(len(out), -1))


@inlined
def _holds(term: _Term, value: float) -> Any:
    single = np.float32(value) if value == value else term.gap
    return value == term.operand if term.kind == _EQUALS else single > term.operand


@lean_kernel
def _choose(values: np.ndarray, term: _Term, both: np.ndarray, out: np.ndarray) -> None:
    for each in range(len(out)):
        for shuffle in range(len(values)):
            for row in range(values.shape[1]):
                holds = _holds(term, values[shuffle, row])
                out[each, shuffle, row] = pick(holds, both[each, 1, row], both[each, 0, row])


@kernel
def _add_term(hashes: np.ndarray, values: np.ndarray, term: _Term) -> np.ndarray:
    out = np.empty(values.shape, np.uint64)
    for shuffle in range(len(values)):
        old, new, own = hashes[shuffle % len(hashes)], out[shuffle], values[shuffle]
        for row in range(len(own)):
            part = np.int64(own[row]) if term.kind == _ITSELF else np.int64(_holds(term, own[row]))
            new[row] = old[row] + np.uint64(part) * term.factor
    return out


@inlined
def _search(wanted: int, slots: np.ndarray, keys: np.ndarray) -> np.uint32:
    """Return the slot that points to the `wanted` key or, being free, to the last."""
    mask = np.uint32(len(slots) - 1)
    at = np.uint32(wanted >> np.uint64(32)) & mask
    while (keys[slots[at]] != wanted) & (slots[at] != len(keys) - 1):
        at = np.uint32(at + 1) & mask
    return at


@kernel
def _slots(keys: np.ndarray, size: int) -> np.ndarray:
    """Return a hash table far emptier than CatBoost's own, so that a search seldom takes a second step."""
    slots = np.full(size, len(keys) - 1, np.uint32)
    for place in range(len(keys) - 1):
        slots[_search(keys[place], slots, keys)] = place
    return slots


@lean_kernel
def _look_up(
    hashes: np.ndarray, slots: np.ndarray, keys: np.ndarray, values: np.ndarray, out: np.ndarray
) -> None:
    for place in range(len(hashes)):
        hashes[place] = slots[_search(hashes[place], slots, keys)]
    for each in range(len(out)):
        for place in range(len(hashes)):
            out[each, place] = values[hashes[place], each]


def _encoded(model: Any, hashes: dict[str, int], data: Any) -> np.ndarray:
    """Return the data as floats, with each category as the hash of its text. `hashes` keeps those known."""
    table, texts = as_table(data, "X"), {}
    for column in model.get_cat_feature_indices():
        codes, values = pd.factorize(table.raw(column), use_na_sentinel=False)
        texts[column] = (
            codes,
            [f"{each:.0f}" if isinstance(each, float | bool) else str(each) for each in values],
        )
    while new := {text for _, own in texts.values() for text in own} - hashes.keys():
        hashes.update(_hashes(model, new))  # Of two texts with one hash, it lists one at a time.
        if new.isdisjoint(hashes):
            raise KeyError(f"CatBoost does not tell the hash of the category {new.pop()!r}.")
    numbers = np.array([table.column(column) for column in range(table.n_columns)])
    for column, (codes, own) in texts.items():
        numbers[column] = np.array([hashes[text] for text in own], np.uint32).view(np.int32)[codes]
    return numbers.T


def _hashes(model: Any, texts: Collection[str]) -> dict[str, int]:
    """Return CatBoost's hashes, which it tells only in the export of a model with a pool."""
    small, categorical = model.copy(), model.get_cat_feature_indices()
    small.shrink(1)
    rows = np.zeros((len(texts), len(model.feature_names_)), dtype=object)
    rows[:, categorical] = np.array(list(texts), dtype=object)[:, None]
    pool = sys.modules["catboost"].Pool(
        rows, cat_features=categorical, feature_names=model.feature_names_, thread_count=1
    )
    with tempfile.TemporaryDirectory() as folder:
        small.save_model(path := Path(folder, "model.json"), "json", pool=pool)
        listed = json.loads(path.read_bytes())["features_info"]["cat_features_hash"]
    return {each["value"]: each["hash"] for each in listed}
