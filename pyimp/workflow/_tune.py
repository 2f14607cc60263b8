"""Tuning on one data set, for new samples."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pyimp._input.cells import take
from pyimp._input.options import check_choice, check_number, check_workers, random_source
from pyimp._runtime.display import Report
from pyimp.workflow._options import CPFAKeywords, takes
from pyimp.workflow._replication import Replication, draw_replication, fit_problems, fit_replications, warn_of
from pyimp.workflow._splits import read_folds
from pyimp.workflow._study import Layout


@dataclass(frozen=True, eq=False, repr=False)
class TunedCPFA(Report):
    """Component models and classifiers fitted to all the samples given to `tunecpfa`.

    Where `nfac` or `method` is left out of a call, the one with the least cross-validated error is used.
    """

    layout: Layout
    fit: Replication

    @property
    def classes(self) -> np.ndarray:
        """The class labels, sorted."""
        return self.layout.classes

    @property
    def tuning(self) -> pd.DataFrame:
        """The tuned parameters and their cross-validated error, by nfac and method."""
        return pd.DataFrame(self.fit.tuning_rows())

    def best(self, nfac: int | None = None, method: str | None = None) -> tuple[int, str]:
        """Return the nfac and method of least error, keeping to those given. The first wins a tie."""
        errors = {
            (count, name): round(classifier.error_rate, 12)
            for count, by_method in self.fit.classifiers.items()
            if nfac is None or count == check_choice(nfac, "nfac", self.fit.classifiers)
            for name, classifier in by_method.items()
            if method is None or name == check_choice(method, "method", by_method)
        }
        return min(errors, key=errors.__getitem__)

    def transform(self, X: Any, z: Any = None, *, nfac: int | None = None) -> np.ndarray:
        """Return the features of new samples, of shape (n_samples, nfac + n_covariates)."""
        samples, covariates = self.layout.read(X, z)
        values = samples.values
        if self.fit.preprocessor.steps:
            values = self.fit.preprocessor.transform(take(values, np.arange(len(samples))))
        return self.fit.features[self.best(nfac)[0]].of(values, covariates)

    def predict_proba(
        self, X: Any, z: Any = None, *, nfac: int | None = None, method: str | None = None
    ) -> np.ndarray:
        """Return probabilities of shape (n_samples, n_classes), in the order of `classes`."""
        nfac, method = self.best(nfac, method)
        return self.fit.classifiers[nfac][method].predict_proba(self.transform(X, z, nfac=nfac))

    def predict(
        self,
        X: Any,
        z: Any = None,
        *,
        nfac: int | None = None,
        method: str | None = None,
        threshold: float | None = None,
    ) -> np.ndarray:
        """Return the most probable label, or the second of two if its probability exceeds `threshold`."""
        threshold = check_threshold(threshold, len(self.classes))
        nfac, method = self.best(nfac, method)
        if threshold is None:
            return self.classes[self.fit.classifiers[nfac][method].predict(self.transform(X, z, nfac=nfac))]
        probabilities = self.predict_proba(X, z, nfac=nfac, method=method)
        # Comparing the two classes keeps a tie a tie, where either alone may miss 0.5 by rounding.
        return self.classes[
            (probabilities[:, 1] * (1 - threshold) > probabilities[:, 0] * threshold).astype(int)
        ]

    def _report(self) -> tuple[str, pd.DataFrame]:
        table = self.tuning
        tuned = [
            ", ".join(
                f"{key}={value:.4g}" if isinstance(value, float) else f"{key}={value}"
                for key, value in list(row.items())[3:]
            )
            for row in self.fit.tuning_rows()
        ]
        text = f"tunecpfa: {len(self.fit.train)} samples of {len(self.classes)} classes"
        table = table[["nfac", "method", "cv_error"]].assign(parameters=tuned)
        return "\n".join([text, *fit_problems([self.fit])]), table


def check_threshold(threshold: Any, n_classes: int) -> float | None:
    """Return a threshold on the second of two classes' probability, or None."""
    if threshold is not None and n_classes > 2:
        raise ValueError(
            f"threshold={threshold!r} applies to two classes, but there are {n_classes}. Leave it out."
        )
    return None if threshold is None else check_number(threshold, "threshold", 0, 1)


@dataclass(eq=False)
class _TuneCall(CPFAKeywords):
    X: Any
    y: Any
    z: Any = None
    _: KW_ONLY
    foldid: Any = None
    groups: Any = None
    random_state: Any = None


@takes(_TuneCall)
def tunecpfa(given: _TuneCall) -> TunedCPFA:
    """Fit component models to all the samples, and tune classifiers on their weights.

    The arguments are those of `cpfa`, with `random_state` for ``seeds`` and one vector for `foldid`.
    Preprocessing and components are fitted once, not in each fold, so the cross-validated errors serve
    to choose parameters. For the error on new samples use `cpfa`.

    Returns
    -------
    TunedCPFA

    Examples
    --------
    >>> import pyimp
    >>> data = pyimp.simcpfa(corresp=[0.75, 0.1], smethod="eigende", random_state=0)
    >>> tuned = pyimp.tunecpfa(data.X[:80], data.y[:80], nfac=2, method="RDA", random_state=0)
    >>> tuned.predict_proba(data.X[80:]).shape
    (20, 2)
    """
    study, options = given.prepare(given.X, given.y, given.z, given.groups)
    everyone, folds = np.arange(len(study.y)), read_folds(given.foldid, study.samples)
    options = replace(options, splits=[(everyone, everyone[:0])], foldid=[folds])
    draw = draw_replication(
        study, options, 0, random_source(given.random_state, r_compatible=given.r_compatible)
    )
    fits = fit_replications(study, options, [draw], check_workers(given.n_jobs, given.progress))
    warn_of(fit_problems(fits))
    return TunedCPFA(study.layout, fits[0])
