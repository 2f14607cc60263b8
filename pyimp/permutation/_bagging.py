"""Bagged models, whose members each judge the training rows that they did not draw."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_array

from pyimp._input.tables import check_matrix
from pyimp.evaluation.losses import Loss, RowLoss
from pyimp.evaluation.models.data import Replacement, Table
from pyimp.evaluation.models.evaluators import STACK_CELLS, Evaluator, Output, Outputs, first_largest
from pyimp.evaluation.models.model import Model, last_step, transformed
from pyimp.permutation._rows import Rows
from pyimp.stepwise import SCE, SCEClassifier
from pyimp.trees.table import LEAF, NodeTable

_NOT_THOSE_ROWS = 'With cv="oob", X and y must be the rows that the model was fitted on, in the same order.'


class Member(NamedTuple):
    """A function of the prepared features that gives values or probabilities, and the rows that it drew."""

    predict: Callable[[Any], np.ndarray]
    drawn: np.ndarray


class Bag(Evaluator):
    """Gives each row's predictions by the members that did not draw it, on a third axis; NaN fills up."""

    name = "members"

    def __init__(self, model: Model, table: Table, wanted: Iterable[Output]) -> None:
        self.source, self.final, self.table, self.wanted = (
            model.source,
            last_step(model.source),
            table,
            wanted,
        )
        self.members, self.prepare = _members(
            self.final, transformed(self.source, table.stack(slice(None), 1, []))
        )
        self.is_out = np.array(
            [np.bincount(each.drawn, minlength=table.n_rows) == 0 for each in self.members]
        )
        self.slots, self.depth = self.is_out.cumsum(axis=0) - 1, max(1, self.is_out.sum(axis=0).max())
        self.capacity = max(512, STACK_CELLS // max(self.depth, table.row_cells))

    def intact(self, rows: slice) -> Outputs:
        """Return the outputs for unchanged rows."""
        return {name: array[0] for name, array in self._predict(rows, 1, []).items()}

    def replaced(self, rows: slice, replacements: Iterable[Replacement]) -> Iterator[Outputs]:
        """Yield the outputs under each replacement."""
        return (self._predict(rows, each.values.shape[1], [each]) for each in replacements)

    def _predict(self, rows: slice, copies: int, replacements: list[Replacement]) -> Outputs:
        data, values = (
            self.prepare(transformed(self.source, self.table.stack(rows, copies, replacements))),
            None,
        )
        for member, is_out, slots in zip(
            self.members, self.is_out[:, rows], self.slots[:, rows], strict=True
        ):
            own = np.flatnonzero(is_out) if is_out.any() else np.zeros(1, dtype=np.int64)
            predicted = member.predict(data[(own[:, None] * copies + np.arange(copies)).ravel()])
            predicted = predicted.reshape(len(own), copies, -1)
            if values is None:
                values = np.full((len(is_out), self.depth, *predicted.shape[1:]), np.nan)
            if is_out.any():
                values[own, slots[own]] = predicted
        array = np.asarray(values).transpose(2, 0, 1, 3)
        return {
            name: np.where(np.isnan(array[..., 0]), -1, first_largest(array)) if name == "label" else array
            for name in self.wanted
        }


def over_members(name: str, loss: Loss) -> RowLoss:
    """Return the loss of a row as the mean over the members that did not draw it."""
    if not isinstance(loss, RowLoss) or loss.output == "score":
        raise ValueError(
            f'cv="oob" judges each tree row by row, which {name!r} cannot. Use a number of folds.'
        )
    return dataclasses.replace(loss, function=functools.partial(_mean_loss, loss))


def _mean_loss(loss: RowLoss, predicted: np.ndarray, y: np.ndarray) -> np.ndarray:
    predicted = predicted.swapaxes(1, 2)
    counts = predicted >= 0 if loss.output == "label" else ~np.isnan(predicted[..., 0])
    with np.errstate(invalid="ignore"):
        losses = loss.function(predicted.clip(0) if loss.output == "label" else predicted, y)
    return np.where(counts, losses, 0).sum(axis=1) / np.maximum(counts.sum(axis=1), 1)


def refuse_split_groups(bag: Bag, rows: Rows) -> None:
    """Refuse a bag whose members drew part of a group, and so have seen the rest."""
    if rows.clusters is None:
        return
    if any(
        np.isin(rows.clusters[own], rows.clusters[~own]).mean() > 0.5 for own in bag.is_out[:5] if own.any()
    ):
        raise ValueError(
            'The model drew single rows, so with cv="oob" a group would be on both sides. '
            "Use a number of folds."
        )


def _members(final: Any, data: Any) -> tuple[list[Member], Callable[[Any], Any]]:
    if isinstance(final, SCE | SCEClassifier):
        prepare = functools.partial(check_matrix, name="X", allow_nan=True)
        if not np.array_equal(prepare(data), final.X_train_, equal_nan=True):
            raise ValueError(_NOT_THOSE_ROWS)
        nodes = final.trees_.weighted_sum(np.ones(len(final.weights_))).nodes
        return [
            Member(functools.partial(_leaf_values, nodes.tree(each)), final.draws_.bootstrap(each))
            for each in range(len(nodes.roots))
        ], prepare
    if not hasattr(final, "estimators_samples_") or np.ndim(getattr(final, "classes_", [0])[0]):
        raise ValueError(
            f'cv="oob" needs a random forest, a bagged model or SCE; got a {type(final).__name__}. '
            "Use a number of folds."
        )
    samples, is_forest = final.estimators_samples_, not hasattr(final, "estimators_features_")
    prepare = functools.partial(
        check_array, accept_sparse="csr", dtype=np.float32 if is_forest else None, ensure_all_finite=False
    )
    if all(len(np.unique(each)) == data.shape[0] for each in samples[:3]):
        raise ValueError(
            f'Every member of this {type(final).__name__} saw all rows. For cv="oob", set bootstrap=True.'
        )
    if (
        max(each.max() for each in samples) >= data.shape[0]
        or getattr(final, "_n_samples", data.shape[0]) != data.shape[0]
    ):
        raise ValueError(_NOT_THOSE_ROWS)
    if not is_forest:
        parts = zip(final.estimators_, final.estimators_features_, samples, strict=True)
        n_classes = len(getattr(final, "classes_", []))
        return [
            Member(functools.partial(_of_member, each, own, n_classes), drawn) for each, own, drawn in parts
        ], prepare
    tree = final.estimators_[0].tree_
    counts = np.bincount(tree.apply(prepare(data))[np.unique(samples[0])], minlength=tree.node_count)
    if np.any((counts < tree.n_node_samples) & (tree.children_left == LEAF)):
        raise ValueError(_NOT_THOSE_ROWS)
    return [
        Member(each.tree_.predict, drawn) for each, drawn in zip(final.estimators_, samples, strict=True)
    ], prepare


def _leaf_values(nodes: NodeTable, X: np.ndarray) -> np.ndarray:
    return nodes.value[nodes.leaves(X)[0]]


def _of_member(member: Any, columns: np.ndarray, n_classes: int, X: Any) -> np.ndarray:
    if not n_classes:
        return member.predict(X[:, columns])
    if not hasattr(member, "predict_proba"):
        return np.eye(n_classes)[member.predict(X[:, columns])]
    return member.predict_proba(X[:, columns]) @ np.eye(n_classes)[member.classes_]
