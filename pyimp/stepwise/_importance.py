"""Wilks' Lambda importance, and its permutation test."""

import copy
import functools
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from pyimp._input.options import check_count, check_flag, check_workers, random_source
from pyimp._runtime.display import Report
from pyimp._runtime.random import NumpySource
from pyimp.stepwise._base import StepwiseModel
from pyimp.stepwise._grower import Sample
from pyimp.stepwise._scores import shares

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_TIE = 1e-12


@dataclass(frozen=True, eq=False, repr=False)
class WilksImportance(Report):
    """Each predictor's share of the scatter that the cuts explain.

    Attributes
    ----------
    features : tuple of str
    importances : ndarray of shape (n_features,)
        In column order. They sum to 1, or are all 0 if nothing was cut.
    null_importances : ndarray of shape (n_features, n_permutations)
        The same, from refits on shuffled responses.
    """

    features: tuple[str, ...]
    importances: np.ndarray
    null_importances: np.ndarray

    @property
    def p_values(self) -> np.ndarray | None:
        """``(1 + refits with at least this importance) / (1 + refits)``; None without permutations."""
        n_permutations = self.null_importances.shape[1]
        reached = (self.null_importances >= self.importances[:, None] - _TIE).sum(axis=1)
        return (1 + reached) / (1 + n_permutations) if n_permutations else None

    def to_frame(self) -> pd.DataFrame:
        """Return `name` and `importance` in column order, and after permutations `null_mean`, `p_value`."""
        frame = pd.DataFrame({"name": self.features, "importance": self.importances})
        if self.null_importances.size:
            return frame.assign(null_mean=self.null_importances.mean(axis=1), p_value=self.p_values)
        return frame

    def plot(self, *, max_features: int = 30, ax: "Axes | None" = None) -> "Figure":
        """Draw the `max_features` largest importances; after permutations, with what noise reaches."""
        from pyimp.plots.stepwise import wilks_bars

        frame = self.to_frame()
        if self.null_importances.size:
            frame["null_bound"] = np.quantile(self.null_importances, 0.95, axis=1, method="higher")
        return wilks_bars(_ranked(frame).head(check_count(max_features, "max_features")), ax=ax)

    def _report(self) -> tuple[str, pd.DataFrame]:
        refits = self.null_importances.shape[1]
        test = f", with p-values from {refits} refits on shuffled responses" if refits else ""
        return f"Wilks' Lambda importance{test}", _ranked(self.to_frame())


def _ranked(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.sort_values("importance", ascending=False, kind="stable")


@functools.singledispatch
def wilks_importance(
    model: Any,
    /,
    *,
    oob_weight: bool = True,
    n_permutations: int = 0,
    random_state: Any = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Any:
    """Return the Wilks' Lambda importance of every predictor of a fitted model.

    A cut scores ``rows in the node / rows in the root * (1 - Lambda)``. Predictors that make the same
    partition share the score, and a cut that is repeated after a merge counts once. A model fitted with
    ``r_compatible=True`` is scored as in R, though unused predictors are still listed, with 0.

    Parameters
    ----------
    model : fitted SCA, SCE or SCEClassifier, or the result of ``cpfa(..., method="SCE")``
    oob_weight : bool, default=True
        How an ensemble's trees are combined: by their out-of-bag weights, or by the median over the trees
        that were given the predictor.
    n_permutations : int, default=0
        Refit this many times on shuffled responses, for p-values: noise gets a share of the importance too.
        Each tests whether a predictor's share exceeds what it gets when no predictor matters, assuming
        exchangeable rows. Strong predictors leave weak ones little share, and so little power.
    random_state : int, numpy.random.Generator or None
        Seeds the shuffles and the refits.
    n_jobs : int, optional
        Workers for the refits. The result does not depend on it.
    progress : bool, default=True
        Show a bar once the refits have taken two seconds.

    Returns
    -------
    WilksImportance

    Examples
    --------
    >>> from pyimp.stepwise import SCA
    >>> a = np.arange(1.0, 9.0)
    >>> tree = SCA(min_samples=3).fit(pd.DataFrame({"a": a, "b": a**2}), [1, 2, 1, 2, 11, 12, 11, 12])
    >>> wilks_importance(tree).to_frame()
      name  importance
    0    a         0.5
    1    b         0.5
    """
    raise TypeError(
        "model must be a fitted SCA, SCE or SCEClassifier, or a cpfa result with method='SCE'; "
        f"got a {type(model).__name__}. For other models, use permutation_importance."
    )


@wilks_importance.register
def _of_model(
    model: StepwiseModel,
    /,
    *,
    oob_weight: bool = True,
    n_permutations: int = 0,
    random_state: Any = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> WilksImportance:
    check_is_fitted(model)
    oob_weight = check_flag(oob_weight, "oob_weight")
    count = check_count(n_permutations, "n_permutations", least=0)
    null = np.empty((model.n_features_in_, count))
    if count:
        source, sample = random_source(random_state), model._sample()
        # Workers need the settings, but not the grown trees.
        blank = copy.copy(model)
        del blank.trees_, blank.X_train_, blank.y_train_
        tasks = ((source.seed(number),) for number in range(count))
        refits = check_workers(n_jobs, progress).map(
            _refit,
            tasks,
            shared=(blank, model.X_train_, sample, oob_weight),
            total=count,
            description="Refits",
        )
        null[:] = np.column_stack(list(refits))
    return WilksImportance(tuple(model._feature_names()), shares(model._importance(oob_weight)), null)


def _refit(blank: StepwiseModel, X: np.ndarray, sample: Sample, oob_weight: bool, seed: int) -> np.ndarray:
    model, source = copy.copy(blank), NumpySource(seed)
    model.X_train_ = X
    model._regrow(replace(sample, Y=sample.Y.take(source.sample(len(X), len(X)), axis=1)), source)
    return shares(model._importance(oob_weight))
