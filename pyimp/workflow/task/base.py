"""All that the workflow needs to know about its response."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from pyimp._input.options import check_choice


class Task(ABC):
    """A kind of response. Everywhere here `y` is encoded: class codes from 0, or floats.

    Attributes
    ----------
    family : str
        As `cpfa` takes it.
    measures, lower_is_better : tuple of str
    lead, lead_name : str
        The measure that results show by default, and its name in a sentence.
    smooth : str
        The measure that responds to the smallest change in a prediction.
    reference, reference_name : str
        The column and the legend for what a constant answer scores.
    methods : dict
        The built-in estimators by code.
    """

    family: ClassVar[str]
    measures: ClassVar[tuple[str, ...]]
    lower_is_better: ClassVar[tuple[str, ...]]
    lead: ClassVar[str]
    lead_name: ClassVar[str]
    smooth: ClassVar[str]
    reference: ClassVar[str]
    reference_name: ClassVar[str]
    methods: ClassVar[dict[str, Any]]

    def check_measure(self, metric: Any, name: str = "metric") -> str:
        """Return one of `measures`; `lead` for None."""
        return self.lead if metric is None else check_choice(metric, name, self.measures)

    @abstractmethod
    def decode(self, y: np.ndarray) -> np.ndarray:
        """Return responses as the user gave them."""

    @abstractmethod
    def describe(self, y: np.ndarray) -> str:
        """Return a line about the response for a printout."""

    @abstractmethod
    def strata(self, y: np.ndarray) -> np.ndarray:
        """Return the codes whose shares splits and folds keep."""

    @abstractmethod
    def targets(self, y: np.ndarray) -> np.ndarray:
        """Return the response as columns of floats: class indicators, or the numbers."""

    @abstractmethod
    def check_training(self, y: np.ndarray, where: str) -> None:
        """Refuse training responses from which nothing can be learnt."""

    @abstractmethod
    def weights(self, y: np.ndarray, given: np.ndarray | None, prior: np.ndarray | None) -> np.ndarray | None:
        """Return each class's weight in training on `y`, or None if there are no classes."""

    @abstractmethod
    def score(
        self, truth: np.ndarray, predicted: np.ndarray, probabilities: np.ndarray | None = None
    ) -> np.ndarray:
        """Return all `measures`, on a new last axis, of predictions stacked on any leading axes.

        Parameters
        ----------
        truth : ndarray of shape (n_rows,)
            With a second axis it is each row's distribution: the probability of each class, or equally
            likely numbers.
        predicted : ndarray of shape (..., n_rows)
        probabilities : ndarray of shape (..., n_rows, n_classes), optional
            Without them, the measures that need them are NaN.
        """

    @abstractmethod
    def score_constant(self, train: np.ndarray, test: np.ndarray) -> np.ndarray:
        """Return the measures of the constant answer that a model has to beat."""

    @abstractmethod
    def error_margin(self, error: float, n_rows: int) -> float:
        """Return the standard error of a cross-validated error."""

    @abstractmethod
    def high_side(self, y: np.ndarray, values: np.ndarray) -> Any:
        """Say which responses go with high `values`."""
