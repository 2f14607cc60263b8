"""The workflow as one scikit-learn classifier."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from pyimp._input.responses import label_vector
from pyimp.workflow._tune import check_threshold, tunecpfa


class CPFAClassifier(ClassifierMixin, BaseEstimator):
    """Preprocessing, components and a tuned classifier, fitted to all the samples given.

    It takes the keywords of `tunecpfa`. Given several `nfac` or methods, it keeps the pair with the
    least cross-validated error.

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

    def __init__(
        self,
        *,
        model: str = "parafac",
        nfac: Any = 3,
        nfolds: int = 10,
        method: Any = "PLR",
        parameters: Any = None,
        const: Any = None,
        nstart: int = 10,
        ctol: float | None = None,
        maxit: int | None = None,
        prior: Any = None,
        class_weight: Any = None,
        compscale: bool = True,
        pcarot: str = "unrotated",
        preprocess: Any = None,
        sample_axis: Any = 0,
        threshold: float | None = None,
        r_compatible: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        progress: bool = False,
    ) -> None:
        self.model = model
        self.nfac = nfac
        self.nfolds = nfolds
        self.method = method
        self.parameters = parameters
        self.const = const
        self.nstart = nstart
        self.ctol = ctol
        self.maxit = maxit
        self.prior = prior
        self.class_weight = class_weight
        self.compscale = compscale
        self.pcarot = pcarot
        self.preprocess = preprocess
        self.sample_axis = sample_axis
        self.threshold = threshold
        self.r_compatible = r_compatible
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.progress = progress

    def fit(self, X: Any, y: Any, z: Any = None, groups: Any = None, foldid: Any = None) -> Self:
        """Fit to samples, labels and covariates; `groups` or `foldid` govern the folds."""
        options = self.get_params(deep=False)
        check_threshold(options.pop("threshold"), n_classes=2)
        self.tuned_ = tunecpfa(X, y, z, groups=groups, foldid=foldid, **options)
        self.classes_ = self.tuned_.classes
        self.nfac_, self.method_ = self.tuned_.best()
        return self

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
