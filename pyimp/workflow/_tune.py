"""Tuning on one data set, for new samples."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyimp._input.cells import take
from pyimp._input.options import check_choice, check_number, check_workers, random_source
from pyimp._runtime.display import Report
from pyimp.workflow._cpfa import draw_folds
from pyimp.workflow._methods import DEFAULT_METHODS
from pyimp.workflow._plan import prepare
from pyimp.workflow._replication import Replication, fit_problems, fit_replications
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


def tunecpfa(
    X: Any,
    y: Any,
    z: Any = None,
    *,
    model: str = "parafac",
    nfac: Any = 1,
    nfolds: int = 10,
    method: Any = DEFAULT_METHODS,
    parameters: Any = None,
    const: Any = None,
    nstart: int = 10,
    ctol: float | None = None,
    maxit: int | None = None,
    prior: Any = None,
    class_weight: Any = None,
    compscale: bool = True,
    pcarot: str = "unrotated",
    foldid: Any = None,
    groups: Any = None,
    preprocess: Any = None,
    sample_axis: Any = 0,
    r_compatible: bool = False,
    random_state: Any = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> TunedCPFA:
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
    study, plan = prepare(X, y, z, locals())
    everyone = np.arange(len(study.y))
    source = random_source(random_state, r_compatible=plan.rules.r_stream)
    draw = draw_folds(study, plan, everyone, everyone[:0], foldid, source)
    return TunedCPFA(study.layout, fit_replications(study, plan, [draw], check_workers(n_jobs, progress))[0])
