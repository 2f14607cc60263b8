"""Kernel machines and networks: a shuffle changes one factor of a kernel, or one term of a first layer."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from pyimp._runtime.kernels import vector_kernel
from pyimp.evaluation.models.data import Replacement, Table
from pyimp.evaluation.models.evaluators import UPDATE_CELLS, Head, Insider, Output, Outputs, first_largest

_CELLS = 2**23  # Of a kernel matrix.


@dataclass(frozen=True)
class Votes(Head):
    """The head of a machine for each pair of classes. A positive sum is a vote for the pair's first."""

    def _output(self, name: Output, totals: np.ndarray) -> np.ndarray:
        count = int(np.ceil(np.sqrt(2 * totals.shape[-1])))
        first, second = np.eye(count)[np.array(np.triu_indices(count, 1))]
        votes = (totals > 0) @ first + (totals <= 0) @ second
        if name == "label":
            return first_largest(votes)
        margins = totals @ (first - second)
        return votes + margins / (3 * (np.abs(margins) + 1))


@vector_kernel
def _kernel_sums(rest: np.ndarray, factors: np.ndarray, which: np.ndarray, coef: np.ndarray) -> np.ndarray:
    """Return the sums by output, shuffle and row. A row's kernel is `rest` times one of the `factors`."""
    sums, weighted = np.empty((len(coef), *which.shape)), np.empty(rest.shape[1])
    for row in range(len(rest)):
        for output in range(len(coef)):
            for vector in range(len(weighted)):
                weighted[vector] = rest[row, vector] * coef[output, vector]
            for shuffle in range(len(which)):
                own, total = factors[which[shuffle, row]], 0.0
                for vector in range(len(weighted)):
                    total += weighted[vector] * own[vector]
                sums[output, shuffle, row] = total
    return sums


class KernelEvaluator(Insider):
    """Evaluates ``head(exp(-gamma * squared distances to the vectors) @ coef.T + intercept)``."""

    name = "kernel"

    def __init__(
        self,
        vectors: np.ndarray,
        gamma: float,
        coef: np.ndarray,
        intercept: np.ndarray,
        head: Head,
        table: Table,
    ) -> None:
        self.vectors, self.gamma, self.intercept, self.head, self.table = (
            vectors,
            gamma,
            intercept,
            head,
            table,
        )
        self.coef = np.array(coef, dtype=np.float64, order="C")
        self.capacity = (
            32 * table.n_rows if table.n_rows * len(vectors) <= _CELLS else max(32, _CELLS // len(vectors))
        )

    def _exponents(self, X: np.ndarray, columns: np.ndarray | slice = slice(None)) -> np.ndarray:
        own = self.vectors[:, columns]
        if own.shape[1] > 1:
            return -self.gamma * cdist(X, own, "sqeuclidean")
        differences = np.sqrt(self.gamma) * X - np.sqrt(self.gamma) * own.T
        return np.negative(np.square(differences, out=differences), out=differences)

    def intact(self, rows: slice) -> Outputs:
        return self.head(np.exp(self._exponents(self.table.numbers(rows))) @ self.coef.T + self.intercept)

    def replaced(self, rows: slice, replacements: Iterable[Replacement]) -> Iterator[Outputs]:
        X = self.table.numbers(rows)
        whole = self._exponents(X)
        for each in replacements:
            own = self._exponents(X[:, each.columns], each.columns)
            rest = np.subtract(whole, own)
            if each.donors is not None and len(each.donors) == 1 and len(X) == self.table.n_rows:
                which = each.donors[0].astype(np.int64)
            else:
                own = self._exponents(each.values.reshape(len(each.columns), -1).T, each.columns)
                which = np.arange(len(own)).reshape(-1, len(X))
            sums = _kernel_sums(np.exp(rest, out=rest), np.exp(own, out=own), which, self.coef.copy())
            yield self.head(sums.transpose(1, 2, 0) + self.intercept)


@vector_kernel
def _network_sums(
    hidden: np.ndarray, changes: np.ndarray, first: np.ndarray, second: np.ndarray
) -> np.ndarray:
    """Return the sums by output, shuffle and row, after `changes` in the inputs whose weights are `first`."""
    sums, moved = np.empty((len(second), *changes.shape[1:])), np.empty(hidden.shape[1])
    for row in range(len(hidden)):
        for shuffle in range(changes.shape[1]):
            for unit in range(len(moved)):
                moved[unit] = hidden[row, unit] + changes[0, shuffle, row] * first[0, unit]
            for column in range(1, len(first)):
                for unit in range(len(moved)):
                    moved[unit] += changes[column, shuffle, row] * first[column, unit]
            for output in range(len(second)):
                total = 0.0
                for unit in range(len(moved)):
                    total += (moved[unit] + abs(moved[unit])) * second[output, unit]
                sums[output, shuffle, row] = total / 2
    return sums


class NetworkEvaluator(Insider):
    """Evaluates a network with one hidden layer of rectifiers."""

    name, capacity = "network", UPDATE_CELLS

    def __init__(self, weights: list[np.ndarray], biases: list[np.ndarray], head: Head, table: Table) -> None:
        self.weights, self.biases, self.head, self.table = weights, biases, head, table

    def intact(self, rows: slice) -> Outputs:
        hidden = self.table.numbers(rows) @ self.weights[0] + self.biases[0]
        return self.head(hidden.clip(0) @ self.weights[1] + self.biases[1])

    def replaced(self, rows: slice, replacements: Iterable[Replacement]) -> Iterator[Outputs]:
        X, second = self.table.numbers(rows), np.array(self.weights[1].T, dtype=np.float64, order="C")
        hidden = np.ascontiguousarray(X @ self.weights[0] + self.biases[0])
        for each in replacements:
            changes = np.ascontiguousarray(each.values - X.T[each.columns, None])
            sums = _network_sums(
                hidden, changes, np.array(self.weights[0][each.columns], np.float64, order="C"), second
            )
            yield self.head(sums.transpose(1, 2, 0) + self.biases[1])
