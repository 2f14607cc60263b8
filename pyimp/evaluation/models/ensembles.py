"""What the converters of tree ensembles share. A converter returns None for what it does not know."""

import dataclasses
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyimp.evaluation.models.data import SparseTable, Table
from pyimp.evaluation.models.evaluators import Head, Insider, Link, Output
from pyimp.evaluation.models.pipelines import behind_encoding
from pyimp.evaluation.models.rewalk import Arithmetic, Sets, TreeEvaluator
from pyimp.trees.table import LEAF, NodeTable, TreeSum

# Reading one node from a text dump costs about as much as sending this many rows through its tree.
ROWS_PER_DUMPED_NODE = 50


@dataclass(frozen=True, eq=False)
class Ensemble:
    """A converted model. Its constant is whatever makes it agree with `margin`, the model's own sums.

    If it numbers the categories of some columns, `encode` turns its input into what the trees read.
    """

    trees: TreeSum
    arithmetic: Arithmetic
    link: Link
    margin: Callable[[Any], Any] | None = None
    encode: Callable[[Any], np.ndarray] | None = None


def tree_evaluator(
    convert: Callable[[Any, Table, int], Ensemble | None],
    model: Any,
    table: Table,
    wanted: Collection[Output],
    n_predictions: int,
) -> Insider | None:
    """Return the evaluator of an ensemble, if converting it pays for this many predicted rows."""
    converted = None if isinstance(table, SparseTable) else convert(model, table, n_predictions)
    if converted is None or converted.trees.nodes.feature.max(initial=0) >= table.n_columns:
        return None
    head = Head(converted.link, wanted, getattr(model, "class_order_", None))

    def evaluator(numbers: Table) -> TreeEvaluator:
        trees, first = converted.trees, slice(0, 1)
        if converted.margin:
            sums = TreeEvaluator(trees, converted.arithmetic, head, numbers).sums(first)[0]
            trees = dataclasses.replace(
                trees, offset=np.ravel(converted.margin(table.stack(first, 1, []))) - sums
            )
        return TreeEvaluator(trees, converted.arithmetic, head, numbers)

    return behind_encoding(converted.encode, table, evaluator)


def categorical_columns(table: Table) -> list[int]:
    """Return the columns of a pandas frame that are of its categorical type."""
    dtypes = getattr(table, "dtypes", [])
    return [column for column, dtype in enumerate(dtypes) if isinstance(dtype, pd.CategoricalDtype)]


def category_coder(categories: Mapping[int, Sequence[Any]]) -> Callable[[pd.DataFrame], np.ndarray] | None:
    """Return what gives a frame as floats, each of these columns as its place in a list or else as NaN."""

    def encode(frame: pd.DataFrame) -> np.ndarray:
        numbers = np.empty(frame.shape, order="F")
        for column, (_, values) in enumerate(frame.items()):
            if column in categories:
                codes = values.array.set_categories(categories[column]).codes
                numbers[:, column] = np.where(codes < 0, np.nan, codes)
            else:
                numbers[:, column] = values.to_numpy(np.float64, na_value=np.nan)
        return numbers

    return encode if categories else None


def category_sets(is_set: np.ndarray, sizes: Any, members: np.ndarray) -> Sets | None:
    """Return the cuts on categories, whose flags for each code follow each other in `members`.

    Where the `members` are words, their bits are the flags, and `sizes` counts words.
    """
    if not is_set.any():
        return None
    size = np.zeros(len(is_set), dtype=np.int64)
    size[is_set] = sizes
    if members.dtype != bool:
        size, members = 32 * size, np.unpackbits(members.astype("<u4").view(np.uint8), bitorder="little")
    return Sets((size.cumsum() - size) * is_set, size, members.astype(bool))


def is_exactly(model: Any, package: str, names: Sequence[str]) -> bool:
    """Say whether a model is of one of a package's classes. A subclass may predict differently."""
    return any(type(model) is getattr(sys.modules.get(package), name, None) for name in names)


def joined_trees(sizes: Any, columns: Any, n_outputs: int, *arrays: np.ndarray) -> TreeSum:
    """Join feature, threshold, left, right, value and missing_left of trees whose nodes each count from 0."""
    feature, threshold, left, right, value, missing_left = arrays
    roots = np.cumsum([0, *sizes[:-1]])
    start, is_leaf = np.repeat(roots, sizes), left == LEAF
    feature, left, right = (np.where(is_leaf, LEAF, each) for each in (feature, left + start, right + start))
    value = np.where(is_leaf[:, None], value.reshape(len(left), -1), 0)
    return TreeSum(
        NodeTable(feature, threshold, left, right, value, roots, missing_left.astype(bool)),
        np.array(columns),
        np.zeros(n_outputs),
    )
