"""Tuning on one data set, for new samples: as a function, and as scikit-learn estimators."""

import math
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, column_or_1d

from pyimp._input.cells import take
from pyimp._input.options import check_number, check_workers, random_source
from pyimp._input.responses import label_vector
from pyimp._runtime.display import Report
from pyimp.workflow._options import CPFAKeywords, takes
from pyimp.workflow._replication import Replication, draw_replication, fit_problems, fit_replications, warn_of
from pyimp.workflow._splits import read_folds
from pyimp.workflow._study import Layout
from pyimp.workflow.task import Classes


@dataclass(frozen=True, eq=False, repr=False)
class TunedCPFA(Report):
    """Component models and methods fitted to all the samples given to `tunecpfa`.

    Where `nfac` or `method` is left out of a call, the one with the least cross-validated error is used.
    """

    layout: Layout
    fit: Replication
    prefer_sound: bool

    @property
    def classes(self) -> np.ndarray:
        """The class labels, sorted."""
        return self.layout.classes

    @property
    def tuning(self) -> pd.DataFrame:
        """The tuned parameters and their cross-validated error, by nfac and method."""
        return pd.DataFrame(self.fit.tuning_rows())

    def best(self, nfac: int | None = None, method: str | None = None) -> tuple[int, str]:
        """Return the nfac and method of least error, keeping to those given. The first wins a tie.

        A degenerate fit yields to a sound one whose error is within a standard error of it.
        """
        return self.fit.choose(self.layout.task, nfac, method, prefer_sound=self.prefer_sound)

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
        if not isinstance(self.layout.task, Classes):
            raise ValueError("This model predicts numbers, which have no probabilities. Use predict.")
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
        """Return a number or the likeliest label; or the second of two if its chance is over `threshold`."""
        task = self.layout.task
        threshold = check_threshold(threshold, len(task.labels) if isinstance(task, Classes) else 0)
        nfac, method = self.best(nfac, method)
        if threshold is None:
            return task.decode(self.fit.classifiers[nfac][method].predict(self.transform(X, z, nfac=nfac)))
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
        task = self.layout.task
        kind = f" of {len(task.labels)} classes" if isinstance(task, Classes) else "; cv_error is the RMSE"
        text = f"tunecpfa: {len(self.fit.train)} samples{kind}"
        table = table[["nfac", "method", "cv_error"]].assign(parameters=tuned)
        return "\n".join([text, *self.fit.hints, *fit_problems([self.fit])]), table


def check_threshold(threshold: Any, n_classes: int) -> float | None:
    """Return a threshold on the second of two classes' probability, or None."""
    if threshold is not None and n_classes != 2:
        raise ValueError(
            f"threshold={threshold!r} applies to two classes, but there are {n_classes or 'none'}. "
            "Leave it out."
        )
    return None if threshold is None else check_number(threshold, "threshold", 0, 1)


@dataclass(eq=False)
class _TuneCall(CPFAKeywords):
    X: Any
    y: Any
    z: Any = None
    _: KW_ONLY
    family: str | None = None
    foldid: Any = None
    groups: Any = None
    random_state: Any = None


@takes(_TuneCall)
def tunecpfa(given: _TuneCall) -> TunedCPFA:
    """Fit component models to all the samples, and tune methods on their weights.

    The arguments are those of `cpfa`, with `random_state` for ``seeds`` and one vector for `foldid`.
    ``foldid="blocks"`` makes each fold a run of neighbouring samples, as is the default for serially
    correlated numbers. Whatever sees `y` is refitted in each fold. The errors shown are the least of each
    grid, so for the error on new samples use `cpfa`.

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
    study, options = given.prepare(given.X, given.y, given.z, given.groups, given.family)
    is_column = study.samples.about is not None and "blocks" in study.samples.about
    in_order = isinstance(given.foldid, str) and given.foldid == "blocks" and not is_column
    in_order = in_order or (given.foldid is None and not given.r_compatible and study.is_series)
    everyone, folds = np.arange(len(study.y)), None if in_order else read_folds(given.foldid, study.samples)
    options = replace(options, splits=[(everyone, everyone[:0])], foldid=[folds], in_order=in_order)
    draw = draw_replication(
        study, options, 0, random_source(given.random_state, r_compatible=given.r_compatible)
    )
    fits = fit_replications(study, options, [draw], check_workers(given.n_jobs, given.progress))
    tuned = TunedCPFA(study.layout, fits[0], options.rules.prefer_sound)
    warn_of(fit_problems(fits, tuned.best()[:1] if given.searches_nfac else None))
    return tuned


@dataclass(kw_only=True, eq=False, repr=False)
class _CPFAEstimator(BaseEstimator, CPFAKeywords):
    """What the classifier and the regressor share."""

    _family: ClassVar[str]
    _metric: ClassVar[Any]
    method: Any = "PLR"
    random_state: Any = None
    progress: bool = False

    def fit(self, X: Any, y: Any, z: Any = None, groups: Any = None, foldid: Any = None) -> Self:
        """Fit to samples, responses and covariates; `groups` or `foldid` govern the folds."""
        if getattr(y, "ndim", 1) == 2:
            column_or_1d(y, warn=True)
        options = self.get_params(deep=False)
        check_threshold(options.pop("threshold", None), n_classes=2)
        self.tuned_ = tunecpfa(X, y, z, family=self._family, groups=groups, foldid=foldid, **options)
        self.nfac_, self.method_ = self.tuned_.best()
        if isinstance(self, ClassifierMixin):
            self.classes_ = self.tuned_.classes
        return self

    @property
    def n_features_in_(self) -> int:
        """The number of cells in a sample, or in one row of a ragged one, if the steps let it be traced."""
        levels = self.tuned_.fit.preprocessor.levels[self.tuned_.layout.ragged :]
        if any(mask is None for mask in levels):
            raise AttributeError("n_features_in_")
        return math.prod(len(mask) for mask in levels if mask is not None)

    def predict(self, X: Any, z: Any = None) -> np.ndarray:
        """Return a label or a number for each sample."""
        check_is_fitted(self)
        return self.tuned_.predict(X, z, threshold=getattr(self, "threshold", None))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy, or R². As in `fit`, `y` is matched by label or names a column of `X`."""
        predicted = self.predict(X)
        y, sample_weight = self.tuned_.layout.read(X, None)[0].match(y=y, sample_weight=sample_weight)
        return float(self._metric(label_vector(y, "y"), predicted, sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = tags.input_tags.allow_nan = True
        return tags


@dataclass(kw_only=True, eq=False, repr=False)
class CPFAClassifier(ClassifierMixin, _CPFAEstimator):
    """Preprocessing, components and a tuned classifier, fitted to all the samples given.

    It takes the keywords of `tunecpfa`, but defaults to PLR. Of several `nfac` or methods it keeps
    the pair with the least cross-validated error.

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

    _family, _metric, score = "multinomial", staticmethod(accuracy_score), _CPFAEstimator.score
    threshold: float | None = None

    def predict_proba(self, X: Any, z: Any = None) -> np.ndarray:
        """Return probabilities of shape (n_samples, n_classes), in the order of `classes_`."""
        check_is_fitted(self)
        return self.tuned_.predict_proba(X, z)


class CPFARegressor(RegressorMixin, _CPFAEstimator):
    """Preprocessing, components and a tuned regressor, fitted to all the samples given.

    It takes the keywords of `tunecpfa`, but defaults to PLR, the elastic net. Of several `nfac` or methods
    it keeps the pair with the least cross-validated RMSE.

    Attributes
    ----------
    nfac_ : int
    method_ : str
    tuned_ : TunedCPFA

    Examples
    --------
    >>> import pyimp
    >>> data = pyimp.simcpfa(nfac=2, random_state=0)
    >>> y = data.weights["samples"] @ [2.0, -1.0]
    >>> model = pyimp.CPFARegressor(model="npls", random_state=0).fit(data.X[:80], y[:80])
    >>> model.score(data.X[80:], y[80:]) > 0.9
    True
    """

    _family, _metric, score = "gaussian", staticmethod(r2_score), _CPFAEstimator.score
