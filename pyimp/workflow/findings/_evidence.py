"""What all findings start from: a result, the data that it was fitted on, and each replication's model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pyimp._input.cells import Values, take
from pyimp._runtime.wording import term
from pyimp.workflow._replication import Features, Replication
from pyimp.workflow._result import CPFAResult
from pyimp.workflow.task import Numbers
from pyimp.workflow.views.samples import mean_squared_residuals

# A Parafac2 slice between two minima can fall into either, so this share of samples may be placed otherwise.
STRAY_SHARE = 0.1


def is_numeric(result: CPFAResult) -> bool:
    """Say whether the response is a number, not a class."""
    return isinstance(result.task, Numbers)


def tests_one_response(result: CPFAResult) -> bool:
    """Say whether most test sets hold a single class or number, as when one sample or group is left out."""
    return bool(np.mean([not np.ptp(result.y[test]) for _, test in result.splits]) > 0.5)


def fitted_values(result: Any, X: Any) -> Values:
    """Return the samples of `X` in the order of the run, refusing any data but the run's."""
    if not isinstance(result, CPFAResult):
        raise TypeError(f"result must be what {term('cpfa')} returns; got {type(result).__name__}.")
    values, nfac = result.samples(X).values, result.nfac[0]
    refusal = ValueError(
        f"{term('X')} is not the data that {term('cpfa')} was given. Pass the same samples, in the same "
        "order and before any preprocess step."
    )
    # One replication's residuals speak for every sample that it holds; results of pyimp 0.1.0 have none.
    first = result.replications[0]
    is_enough = first.features[nfac].residuals is not None and len(first.train) + len(first.test) == len(
        values
    )
    try:
        is_same = all(
            _reproduces(each, nfac, values) for each in ([first] if is_enough else result.replications)
        )
    except ValueError as error:
        raise refusal from error
    if not is_same:
        raise refusal
    return values


def _reproduces(replication: Replication, nfac: int, values: Values) -> bool:
    """Say whether the samples give the test weights and the residuals that a replication recorded."""
    features, ids = replication.features[nfac], np.r_[replication.train, replication.test]
    known = features.sample_weights(nfac, np.arange(len(ids)), len(ids))
    samples, count = replication.preprocessor.transform(take(values, ids)), len(replication.train)
    recorded, close = known[count:], 1e-4 * np.abs(known).max()
    strays = ~(np.abs(features.model.transform(samples[count:]) - recorded) <= close).all(axis=1)
    if strays.mean() > STRAY_SHARE * features.model.ragged:
        return False
    if features.residuals is None:
        # Nothing else would show a changed sample. But a weight of 0.1.0 could stick at 0, and now moves on.
        return bool((np.abs(recorded[strays]) <= close).any(axis=1).all())
    rounding = 1e-12 * np.nanmean(samples[0] ** 2)
    residuals = mean_squared_residuals(features.model, samples, known)
    return np.allclose(residuals, features.residuals, 1e-5, rounding, equal_nan=True)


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

    def placed(self, values: Values) -> np.ndarray:
        """Return `test_weights` as the model finds them now, which is what changed samples compare with."""
        if not self.features.model.ragged:
            return self.test_weights
        test = self.replication.preprocessor.transform(take(values, self.replication.test))
        return self.features.model.transform(test).T

    def predict(self, weights: np.ndarray) -> np.ndarray:
        """Turn versions of `test_weights`, stacked, into predictions (n_versions, n_test, n_responses)."""
        features, nfac = self.features, self.nfac
        table = np.tile(features.test, (len(weights), 1, 1))
        table[..., :nfac] = ((weights - features.center[:nfac, None]) / features.scale[:nfac, None]).mT
        learner = self.replication.classifiers[nfac][self.method]
        predict = learner.predict if self.numeric else learner.predict_proba
        return predict(table.reshape(-1, table.shape[2])).reshape(*table.shape[:2], -1)


def chosen_fits(result: CPFAResult, nfac: Any, method: Any) -> list[Fit]:
    """Return each replication's model. What is not given, it chooses by its training samples alone."""
    pairs = zip(result.replications, result.choices(nfac, method), strict=True)
    return [Fit(each, *choice, is_numeric(result)) for each, choice in pairs]


def describe_fits(fits: list[Fit]) -> str:
    """Name the model that the replications used."""
    if len({(fit.nfac, fit.method) for fit in fits}) > 1:
        return "each replication's own choice of model"
    return f"{fits[0].method} on {fits[0].nfac} component(s)"
