"""What takes the place of a feature's values in a shuffle, and of the response in the correction."""

import dataclasses
import functools
from dataclasses import dataclass
from typing import Self

import numpy as np

from pyimp.evaluation.conditioning.cells import draw_in_cells
from pyimp.evaluation.conditioning.regression import blend
from pyimp.evaluation.models.data import Replacement, Table
from pyimp.evaluation.models.evaluators import Outputs
from pyimp.evaluation.response import Truth


@dataclass(frozen=True, eq=False)
class StandIn:
    """Responses that follow the other features as the real ones do, and owe nothing to the shuffled feature.

    A shuffle can raise the loss against them only through the sampler's error, so that rise is subtracted.

    Attributes
    ----------
    expected : ndarray of shape (n_columns, n_rows)
        The responses, or the probabilities of the classes, as predicted from the other features.
    typical : int ndarray of shape (1, n_rows)
        The donor whose value is the most usual in each row's cell.
    units, order : int ndarray
        Each row's group, and a random permutation; both may go on past the evaluated rows.
    """

    truth: Truth
    expected: np.ndarray
    typical: np.ndarray
    units: np.ndarray
    order: np.ndarray
    n_repeats: int

    def informed(self, outputs: Outputs) -> Self:
        """Blend in what the model predicts with the `typical` values, as far as that is better."""
        truth, counts = self.truth, self.truth.weights > 0
        if any(
            array.ndim > (2 if name == "label" else 3)
            for name, array in outputs.items()
            if name != "label" or len(outputs) == 1
        ):
            return self  # Several models predict each row.
        if truth.task == "classes" and outputs:
            marks, name = (
                np.eye(truth.n_classes),
                min(outputs, key=["probability", "label", "score", "complete"].index),
            )
            own = outputs[name][0]
            own, y = (
                own if name == "probability" else marks[own if name == "label" else own.argmax(axis=1)],
                marks[truth.y],
            )
        elif "value" in outputs:
            own, y = outputs["value"][0], truth.y
        else:
            return self
        scale = np.where((extent := np.ptp(y, axis=0)) > 0, extent, 1)[:, None]
        expected = blend([self.expected / scale, own.T / scale], y.T / scale, counts) * scale
        return dataclasses.replace(self, expected=expected)

    @functools.cached_property
    def _class_weights(self) -> np.ndarray:
        truth, size = self.truth, self.truth.n_classes
        counts = np.bincount(truth.y, truth.weights > 0, size)
        return np.bincount(truth.y, truth.weights, size) / np.maximum(counts, 1)

    @functools.cached_property
    def mean(self) -> np.ndarray:
        """The expected responses, or each class's expected share of a row's weight; a row for each row."""
        if self.truth.task != "classes":
            return self.expected.T
        shares = (self.expected.T + 1e-12) * self._class_weights
        return shares / shares.sum(axis=1, keepdims=True)

    @functools.cached_property
    def _donors(self) -> np.ndarray:
        truth, rows = self.truth, np.flatnonzero(self.truth.weights)
        y = np.eye(truth.n_classes)[truth.y] if truth.task == "classes" else truth.y
        points = self.expected[:, rows]
        # Survival times are predicted by rank, so their own spread has to do for the error.
        errors = points if truth.task == "survival" else points - y[rows].T
        points = (points - points.mean(axis=1, keepdims=True)) / (
            errors.std(axis=1, keepdims=True) + 1e-12 * np.ptp(points) + 1e-300
        )
        order = np.random.default_rng(self.order[:8]).permutation(len(rows))
        donors = np.tile(np.arange(len(y)), (self.n_repeats, 1))
        donors[:, rows] = rows[draw_in_cells(points, self.units[rows], order, (self.n_repeats, len(rows)))[1]]
        return donors

    def drawn(self, shuffle: int) -> Truth:
        """Return responses, each from a row that is expected to have a like one."""
        truth, weights = self.truth.take(self._donors[shuffle]), self.truth.weights
        if truth.task == "numbers":  # Only the donor's residual, since a cell's expectations differ.
            y = (truth.y - self.mean[self._donors[shuffle]] + self.mean).clip(
                self.truth.y.min(axis=0), self.truth.y.max(axis=0)
            )
            truth = dataclasses.replace(truth, y=y)
        elif truth.task == "classes":
            weights = weights * self._class_weights[truth.y] / (self._class_weights[self.truth.y] + 1e-300)
        return dataclasses.replace(
            truth, weights=weights / weights.sum(), known=self.truth.known, folds=self.truth.folds
        )


@dataclass(frozen=True, eq=False)
class Sampler:
    """Replaces columns by what a donor has `given`, of shape (n_columns, n_donors).

    Attributes
    ----------
    donors : int ndarray of shape (n_repeats, n_rows), optional
        By default, the shuffles that all features share.
    kept : ndarray of shape (n_columns, n_rows), optional
        Added to what is given. R keeps a feature's expectation and shuffles the residuals.
    explained : float
        The share of the feature's variance that the other features predict.
    """

    columns: np.ndarray
    given: np.ndarray
    donors: np.ndarray | None = None
    kept: np.ndarray | None = None
    stand_in: StandIn | None = None
    explained: float = np.nan

    @classmethod
    def marginal(cls, table: Table, columns: np.ndarray) -> Self:
        """Return the sampler that shuffles `columns` as they are."""
        return cls(columns, np.array([table.column(column) for column in columns.tolist()]))

    def replacement(self, donors: np.ndarray, rows: slice) -> Replacement:
        """Return the values for `rows`, whose `donors` have the shape (n_shuffles, n_rows)."""
        values = self.given.take(donors, axis=1)
        if self.kept is not None:
            values += self.kept[:, None, rows]
        is_own = self.kept is None and (self.donors is None or self.donors.shape[1] == self.given.shape[1])
        return Replacement(self.columns, values, donors[None] if is_own else None)
