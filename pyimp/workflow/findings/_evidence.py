"""What all findings start from: a result, the data that it was fitted on, and each replication's model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pyimp._input.cells import Values, take
from pyimp._runtime.wording import term
from pyimp.workflow._replication import Features, Replication
from pyimp.workflow._result import CPFAResult


def is_numeric(result: CPFAResult) -> bool:
    """Say whether the response is a number, not a class."""
    return result.y.dtype.kind == "f"


def responses(result: CPFAResult) -> np.ndarray:
    """Return the response as a column, or a column of 0 and 1 for each class."""
    return result.task.targets(result.y)


def fitted_values(result: Any, X: Any) -> Values:
    """Return the samples of `X` in the order of the run, refusing any data but the run's."""
    if not isinstance(result, CPFAResult):
        raise TypeError(f"result must be what {term('cpfa')} returns; got {type(result).__name__}.")
    values, nfac = result.samples(X).values, result.nfac[0]
    for each in result.replications:
        features = each.features[nfac]
        try:
            weights = features.model.transform(each.preprocessor.transform(take(values, each.test)))
        except ValueError as error:
            raise ValueError(_other_data()) from error
        known = (features.test * features.scale + features.center)[:, :nfac]
        if not np.allclose(weights, known, rtol=0, atol=1e-4 * np.abs(known).max()):
            raise ValueError(_other_data())
    return values


def _other_data() -> str:
    return (
        f"{term('X')} is not the data that {term('cpfa')} was given. Pass the same samples, in the same "
        "order and before any preprocess step."
    )


@dataclass(frozen=True, eq=False)
class Fit:
    """One replication's way from component weights to predictions."""

    replication: Replication
    nfac: int
    method: str
    numeric: bool

    @property
    def features(self) -> Features:
        return self.replication.features[self.nfac]

    @property
    def test_weights(self) -> np.ndarray:
        """The component weights of the test samples, (nfac, n_test)."""
        return (self.features.test * self.features.scale + self.features.center)[:, : self.nfac].T

    def predict(self, weights: np.ndarray) -> np.ndarray:
        """Turn versions of `test_weights`, stacked, into predictions (n_versions, n_test, n_responses)."""
        features, nfac = self.features, self.nfac
        table = np.tile(features.test, (len(weights), 1, 1))
        table[..., :nfac] = (weights.mT - features.center[:nfac]) / features.scale[:nfac]
        learner = self.replication.classifiers[nfac][self.method]
        predict = learner.predict if self.numeric else learner.predict_proba
        return predict(table.reshape(-1, table.shape[2])).reshape(*table.shape[:2], -1)


def chosen_fits(result: CPFAResult, nfac: Any, method: Any) -> list[Fit]:
    """Return each replication's model. What is not given, it chooses by its training samples alone."""
    return [
        Fit(
            each,
            *each.choose(result.task, nfac, method, prefer_sound=result.rules.prefer_sound),
            is_numeric(result),
        )
        for each in result.replications
    ]


def describe_fits(fits: list[Fit]) -> str:
    """Name the model that the replications used."""
    if len({(fit.nfac, fit.method) for fit in fits}) > 1:
        return "each replication's own choice of model"
    return f"{fits[0].method} on {fits[0].nfac} component(s)"
