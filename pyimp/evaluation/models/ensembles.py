"""What the converters of tree ensembles share. A converter returns None for what it does not know."""

import dataclasses
import sys
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyimp.evaluation.models.data import SparseTable, Table
from pyimp.evaluation.models.evaluators import Head, Link, Output
from pyimp.evaluation.models.rewalk import Arithmetic, TreeEvaluator
from pyimp.trees.table import LEAF, NodeTable, TreeSum

# Reading one node from a text dump costs about as much as sending this many rows through its tree.
ROWS_PER_DUMPED_NODE = 50


@dataclass(frozen=True, eq=False)
class Ensemble:
    """A converted model. Its constant is whatever makes it agree with `margin`, the model's own sums."""

    trees: TreeSum
    arithmetic: Arithmetic
    link: Link
    margin: Callable[[Any], Any] | None = None


def tree_evaluator(
    convert: Callable[[Any, Table, int], Ensemble | None],
    model: Any,
    table: Table,
    wanted: Collection[Output],
    n_predictions: int,
) -> TreeEvaluator | None:
    """Return the evaluator of an ensemble, if converting it pays for this many predicted rows."""
    converted = None if isinstance(table, SparseTable) else convert(model, table, n_predictions)
    if converted is None or converted.trees.nodes.feature.max(initial=0) >= table.n_columns:
        return None
    head = Head(converted.link, wanted, getattr(model, "class_order_", None))
    evaluator = TreeEvaluator(converted.trees, converted.arithmetic, head, table)
    if converted.margin is None:
        return evaluator
    first = slice(0, 1)
    offset = np.ravel(converted.margin(table.stack(first, 1, []))) - evaluator.sums(first)[0]
    return TreeEvaluator(
        dataclasses.replace(converted.trees, offset=offset), converted.arithmetic, head, table
    )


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
