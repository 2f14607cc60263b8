"""The task of predicting numbers."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from pyimp._runtime.wording import term
from pyimp.classifiers import GBMRegressor, NNRegressor, PLRRegressor, RFRegressor, SVMRegressor
from pyimp.workflow.task.base import Task


@dataclass(frozen=True)
class Numbers(Task):
    """A continuous response."""

    family = "gaussian"
    measures = ("rmse", "mae", "r2")
    lower_is_better = ("rmse", "mae")
    lead, lead_name, smooth = "rmse", "RMSE", "rmse"
    reference, reference_name = "training_mean", "training mean"
    methods: ClassVar = {
        "PLR": PLRRegressor,
        "SVM": SVMRegressor,
        "RF": RFRegressor,
        "NN": NNRegressor,
        "GBM": GBMRegressor,
    }

    def decode(self, y: np.ndarray) -> np.ndarray:
        return y

    def describe(self, y: np.ndarray) -> str:
        return f"Response: numbers from {y.min():.4g} to {y.max():.4g}, with mean {y.mean():.4g}"

    def strata(self, y: np.ndarray) -> np.ndarray:
        return np.zeros(len(y), dtype=np.int64)

    def targets(self, y: np.ndarray) -> np.ndarray:
        return y[:, None]

    def check_training(self, y: np.ndarray, where: str) -> None:
        if not np.ptp(y):
            raise ValueError(
                f"{where} all have {term('y')} = {y[0]:g}. A constant response leaves nothing to predict."
            )

    def weights(self, y: np.ndarray, given: np.ndarray | None, prior: np.ndarray | None) -> None:
        return None

    def score(
        self, truth: np.ndarray, predicted: np.ndarray, probabilities: np.ndarray | None = None
    ) -> np.ndarray:
        errors = (predicted[..., None] - truth.reshape(len(truth), -1)).reshape(*predicted.shape[:-1], -1)
        # Unlike a sum of squares, hypot neither overflows nor vanishes in extreme units.
        error = np.hypot.reduce(errors, axis=-1, initial=0)
        spread = np.hypot.reduce((truth - truth.mean()).ravel()) if np.ptp(truth) else np.nan
        measures = error / np.sqrt(truth.size), np.abs(errors).mean(axis=-1), 1 - (error / spread) ** 2
        return np.stack(measures, axis=-1)

    def score_constant(self, train: np.ndarray, test: np.ndarray) -> np.ndarray:
        return self.score(test, np.full(len(test), train.mean()))

    def error_margin(self, error: float, n_rows: int) -> float:
        return float(error / np.sqrt(2 * n_rows))

    def high_side(self, y: np.ndarray, values: np.ndarray) -> str:
        """Return "high y" or "low y", by the sign of the correlation."""
        return "high y" if np.nansum((values - np.nanmean(values)) * (y - y.mean())) >= 0 else "low y"
