"""The task of predicting classes."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from pyimp._runtime.kernels import kernel
from pyimp.classifiers import GBM, NN, PLR, RDA, RF, SVM
from pyimp.evaluation.ranks import rows_below
from pyimp.workflow._measures import LOWER_IS_BETTER, MEASURES, measures_of
from pyimp.workflow.task.base import Task

_LEAST_PROBABILITY = np.finfo(float).eps  # As in scikit-learn's log loss.


@dataclass(frozen=True, eq=False)
class Classes(Task):
    """Class labels.

    Attributes
    ----------
    labels : ndarray of shape (n_classes,)
        Sorted. A class's code is its position here.
    shares : ndarray of shape (n_classes,)
        How much each class's rates count: all alike, or with two classes only the positive one's.
    """

    family = "multinomial"
    measures = (*MEASURES, "balanced_accuracy", "auc", "log_loss")
    lower_is_better = (*LOWER_IS_BETTER, "log_loss")
    lead, lead_name, smooth = "acc", "accuracy", "log_loss"
    reference, reference_name = "majority", "majority class"
    methods: ClassVar = {"PLR": PLR, "SVM": SVM, "RF": RF, "NN": NN, "RDA": RDA, "GBM": GBM}

    labels: np.ndarray
    shares: np.ndarray

    def decode(self, y: np.ndarray) -> np.ndarray:
        return self.labels[y]

    def describe(self, y: np.ndarray) -> str:
        labels = self.labels.tolist()
        counts = [f"{label} ({count})" for label, count in zip(labels, np.bincount(y), strict=True)]
        return (
            f"Classes: {', '.join(counts[:8])}"
            + (f" and {len(labels) - 8} more" if len(labels) > 8 else "")
            + (f"; {labels[self.shares.argmax()]} is positive" if len(labels) == 2 else "")
        )

    def strata(self, y: np.ndarray) -> np.ndarray:
        return y

    def targets(self, y: np.ndarray) -> np.ndarray:
        return np.eye(len(self.labels)).take(y, axis=0)

    def check_training(self, y: np.ndarray, where: str) -> None:
        counts = np.bincount(y, minlength=len(self.labels))
        if not counts.all():
            raise ValueError(
                f"{where} hold none of class {self.labels.tolist()[counts.argmin()]!r}. "
                "Change the splits, or leave them to the default stratified draw."
            )

    def weights(self, y: np.ndarray, given: np.ndarray | None, prior: np.ndarray | None) -> np.ndarray:
        if given is not None:
            return given
        prior = np.bincount(y) / len(y) if prior is None else prior
        return prior[y].mean() / prior

    def score(
        self, truth: np.ndarray, predicted: np.ndarray, probabilities: np.ndarray | None = None
    ) -> np.ndarray:
        truth = self.targets(truth) if truth.ndim == 1 else np.array(truth, dtype=np.float64, order="C")
        codes = predicted.reshape(-1, len(truth))
        counts, more = truth.T @ self.targets(codes), np.full((len(codes), 3), np.nan)
        with np.errstate(invalid="ignore"):
            more[:, 0] = (counts.diagonal(axis1=1, axis2=2) / truth.sum(axis=0)).mean(axis=1)
        if probabilities is not None:
            columns = np.ascontiguousarray(probabilities.mT, np.float64).reshape(len(codes), *truth.T.shape)
            # Rounding must not rank probabilities that are equal.
            below = rows_below(columns[:, self.shares > 0].round(12))
            logs = np.log(np.maximum(columns, _LEAST_PROBABILITY))
            _judge_probabilities(truth, self.shares > 0, below, logs, more)
        return np.hstack([measures_of(counts, self.shares), more]).reshape(*predicted.shape[:-1], -1)

    def score_constant(self, train: np.ndarray, test: np.ndarray) -> np.ndarray:
        """Score the best constant answer on the test samples, which noise cannot beat on average.

        The commonest training class would not do: where classes are near equal, it is the one that the
        split left rarest among the test samples.
        """
        counts, trained = (np.bincount(each, minlength=len(self.labels)) for each in (test, train))
        commonest = np.lexsort((-trained, -counts))[0]
        return self.score(test, np.full(len(test), commonest), np.tile(counts / len(test), (len(test), 1)))

    def error_margin(self, error: float, n_rows: int) -> float:
        return float(np.sqrt(max(error * (1 - error), 0) / n_rows))

    def high_side(self, y: np.ndarray, values: np.ndarray) -> Any:
        """Return the class with the highest mean."""
        return self.labels[pd.Series(values).groupby(y).mean().idxmax()]


@kernel
def _judge_probabilities(
    truth: np.ndarray, counted: np.ndarray, below: np.ndarray, logs: np.ndarray, more: np.ndarray
) -> None:
    """Fill in the mean AUC of the `counted` classes, by Mann and Whitney's sum of ranks, and the log loss."""
    n_rows, n_classes = truth.shape
    for at in range(len(more)):
        areas, loss, place = 0.0, 0.0, 0
        for k in range(n_classes):
            size = squares = ranks = 0.0
            for row in range(n_rows):
                size, squares = size + truth[row, k], squares + truth[row, k] ** 2
                loss -= truth[row, k] * logs[at, k, row]
                ranks += truth[row, k] * below[at, place, row] if counted[k] else 0.0
            if counted[k]:
                areas += (ranks - (size**2 - squares) / 2) / (size * (n_rows - size) - size + squares)
                place += 1
        more[at, 1], more[at, 2] = areas / place, loss / n_rows
