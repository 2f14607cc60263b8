"""Tuning on one data set, for new samples: as a function, and as a scikit-learn classifier."""

import math
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, column_or_1d

from pyimp._input.cells import take
from pyimp._input.options import check_choice, check_number, check_workers, random_source
from pyimp._input.responses import label_vector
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


@dataclass(kw_only=True, eq=False, repr=False)
class CPFAClassifier(ClassifierMixin, BaseEstimator, CPFAKeywords):
    """Preprocessing, components and a tuned classifier, fitted to all the samples given.

    It takes the keywords of `tunecpfa`, but defaults to PLR and 3 components. Given several `nfac` or
    methods, it keeps the pair with the least cross-validated error.

    Parameters
    ----------
    threshold : float, optional
        With two classes, predict the second where its probability exceeds this.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    nfac_ : int
    method_ : str
    tuned_ : TunedCPFA

    Examples
    --------
    >>> import pyimp
    >>> from sklearn.model_selection import cross_val_score
    >>> data = pyimp.simcpfa(corresp=[0.75, 0.1], smethod="eigende", random_state=0)
    >>> model = pyimp.CPFAClassifier(nfac=2, method="RDA", random_state=0)
    >>> bool(cross_val_score(model, data.X, data.y).mean() > 0.8)
    True
    """

    method: Any = "PLR"
    threshold: float | None = None
    random_state: Any = None
    progress: bool = False

    def fit(self, X: Any, y: Any, z: Any = None, groups: Any = None, foldid: Any = None) -> Self:
        """Fit to samples, labels and covariates; `groups` or `foldid` govern the folds."""
        if getattr(y, "ndim", 1) == 2:
            column_or_1d(y, warn=True)
        options = self.get_params(deep=False)
        check_threshold(options.pop("threshold"), n_classes=2)
        if self.nfac is None and isinstance(self.model, str):
            options["nfac"] = 3
        self.tuned_ = tunecpfa(X, y, z, groups=groups, foldid=foldid, **options)
        self.classes_ = self.tuned_.classes
        self.nfac_, self.method_ = self.tuned_.best()
        return self

    @property
    def n_features_in_(self) -> int:
        """The number of cells in a sample, or in one row of a ragged one, if the steps let it be traced."""
        levels = self.tuned_.fit.preprocessor.levels[self.tuned_.layout.ragged :]
        if any(mask is None for mask in levels):
            raise AttributeError("n_features_in_")
        return math.prod(len(mask) for mask in levels if mask is not None)

    def predict_proba(self, X: Any, z: Any = None) -> np.ndarray:
        """Return probabilities of shape (n_samples, n_classes), in the order of `classes_`."""
        check_is_fitted(self)
        return self.tuned_.predict_proba(X, z)

    def predict(self, X: Any, z: Any = None) -> np.ndarray:
        """Return a label for each sample."""
        check_is_fitted(self)
        return self.tuned_.predict(X, z, threshold=self.threshold)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy. As in `fit`, `y` is matched by label or names a column of `X`."""
        predicted = self.predict(X)
        y, sample_weight = self.tuned_.layout.read(X, None)[0].match(y=y, sample_weight=sample_weight)
        return float(accuracy_score(label_vector(y, "y"), predicted, sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = tags.input_tags.allow_nan = True
        return tags
