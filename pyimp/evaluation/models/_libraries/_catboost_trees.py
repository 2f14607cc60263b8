"""CatBoost's symmetric trees, read from its binary form: its JSON takes longer to read than the shuffles do.

The form is a FlatBuffer of the trees, followed by one for each table of target statistics.
"""

import functools
import json
import struct
import sys
import tempfile
from collections.abc import Collection, Iterable, Iterator, Sized
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyimp.evaluation.models._libraries._catboost_features import (
    EQUALS,
    EXCEEDS,
    ITSELF,
    TERM,
    Features,
    slots_of,
)
from pyimp.evaluation.models.data import SparseTable, Table, as_table
from pyimp.evaluation.models.evaluators import Head, Insider, Link, Output
from pyimp.evaluation.models.oblivious import Levels, ObliviousEvaluator
from pyimp.evaluation.models.pipelines import behind_encoding

_LEAST_PREDICTIONS = 2000
_MULTIPLIER, _EMPTY = 0x4906BA494954CB65, np.uint64(2**64 - 1)  # Of its hash tables.
_BORDERS, _BUCKETS, _COUNTER = 0, 1, 4  # Kinds of statistics. Those in between are means of the response.
_GAPS_ARE_LARGE = 2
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

    def terms(self, categories: dict[int, int], numbers: dict[int, tuple[int, float]]) -> list[Any]:
        """Return the terms of its hash, given the columns of categories, and of numbers with their gaps."""
        parts: list[Any] = [(categories[each], ITSELF, 0, 0) for each in self.categories]
        parts += [(numbers[each][0], EXCEEDS, border, numbers[each][1]) for each, border in self.borders]
        parts += [(categories[each], EQUALS, value, 0) for each, value in self.values]
        return [(*each, pow(_MULTIPLIER, len(parts) + 1 - at, 2**64)) for at, each in enumerate(parts)]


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


def _read(data: bytes) -> tuple[Levels, Features]:
    """Return the levels and the features. A split is a place among the borders of all features in turn."""
    trees = _Record(data, 8).record(1)
    if len(trees.array(10, "<u4")):
        raise ValueError("The trees are not symmetric.")
    features, borders = _features(data, trees)
    splits, depths = trees.array(1, "<i4"), trees.array(2, "<i4").astype(np.int64)
    feature = np.repeat(np.arange(len(borders)), list(map(len, borders)))[splits]
    border = np.concatenate(borders, dtype=np.float32)[splits]
    value = trees.array(8, "<f8").reshape(np.sum(2**depths), -1).T.copy()
    return Levels(feature, border, np.cumsum([0, *depths]), np.cumsum(2**depths) - 2**depths, value), features


def _features(data: bytes, trees: _Record) -> tuple[Features, list[np.ndarray]]:
    """Return the numbers, the flags and the statistics, in that order, and the borders of each."""
    categories = {each.number(0, "i", -1): each.number(1, "i", -1) for each in trees.records(4)}
    numbers, terms, borders = {}, [], []
    for each in trees.records(5):
        column, gap = each.number(2, "i", -1), np.inf if each.number(5, "b") == _GAPS_ARE_LARGE else -np.inf
        numbers[each.number(1, "i", -1)] = column, gap
        terms.append([(column, ITSELF, 0, gap, 0)])
        borders.append(each.array(3, "<f4"))
    for each in trees.records(6):
        for value in each.array(1, "<i4").tolist():
            terms.append([(categories[each.number(0, "i", -1)], EQUALS, value, 0, 0)])
            borders.append(np.array([0.5]))
    tables = {_Key.of(each.record(0)): each for each in _tables(data)} if trees.records(7) else {}
    numbered = {key: number for number, key in enumerate(tables)}
    entries = [_entries(key, each) for key, each in tables.items()]
    table, values = [-1] * len(terms), [np.empty(0)] * len(terms)
    for each in trees.records(7):
        prior = each.record(0)
        key = _Key.of(prior.record(0))
        table.append(numbered[key])
        terms.append(key.terms(categories, numbers))
        values.append(_statistic(key, tables[key], entries[table[-1]][1], prior))
        borders.append(each.array(1, "<f4"))
    runs = [each for each, _ in entries]
    keys, first_key = np.concatenate([np.empty(0, np.uint64), *runs]), _starts(runs)
    features = Features(
        np.array([term for own in terms for term in own], TERM),
        _starts(terms),
        np.array(table),
        _starts(values),
        np.concatenate(values, dtype=np.float32),
        first_key,
        keys,
        slots_of(keys, first_key),
    )
    return features, borders


def _starts(runs: Iterable[Sized]) -> np.ndarray:
    return np.cumsum([0, *map(len, runs)])


def _tables(data: bytes) -> Iterator[_Record]:
    """Yield the tables of statistics. They come after their number, and each FlatBuffer after its size."""
    at = 12 + struct.unpack_from("<I", data, 4)[0]
    for _ in range(struct.unpack_from("<I", data, at - 4)[0]):
        yield _Record(data, at + 4)
        at += 4 + struct.unpack_from("<I", data, at)[0]


def _entries(key: _Key, table: _Record) -> tuple[np.ndarray, np.ndarray]:
    """Return a table's keys, and a row of counts for each. A last entry serves for unseen keys."""
    buckets = table.array(1, "u1").view(_BUCKET)
    width = 1 if key.kind >= _COUNTER else table.number(4, "i") if key.kind <= _BUCKETS else 2
    used = buckets["f0"] != _EMPTY
    counts = table.array(2, "u1").view("<i4").reshape(-1, width)[buckets["f1"][used]]
    return np.concatenate([buckets["f0"][used], [_EMPTY]]), np.concatenate([counts, 0 * counts[:1]])


def _statistic(key: _Key, table: _Record, counts: np.ndarray, prior: _Record) -> np.ndarray:
    """Return the feature that each row of a table's counts gives under a prior."""
    cut = prior.number(1, "i")
    if key.kind >= _COUNTER:
        part, whole = counts[:, 0], table.number(3, "i")
    elif key.kind > _BUCKETS:
        part, whole = counts[:, 0].view(np.float32), counts[:, 1]
    else:
        part = counts[:, cut + 1 :].sum(axis=1) if key.kind == _BORDERS else counts[:, cut]
        whole = counts.sum(axis=1)
    share = (np.float32(part) + prior.number(2, "f")) / (np.float32(whole) + prior.number(3, "f", 1))
    return np.asarray((share + prior.number(4, "f")) * prior.number(5, "f", 1))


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
    numbers = np.empty((table.n_columns, table.n_rows))
    for column in np.delete(np.arange(table.n_columns), list(texts)).tolist():
        numbers[column] = table.column(column)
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
