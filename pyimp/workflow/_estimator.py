"""The workflow as one scikit-learn classifier."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, column_or_1d

from pyimp._input.responses import label_vector
from pyimp.workflow._options import CPFAKeywords
from pyimp.workflow._tune import check_threshold, tunecpfa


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
