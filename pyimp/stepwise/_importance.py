"""Wilks' Lambda importance, and its permutation test."""

import copy
import functools
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from pyimp._input.options import check_count, check_flag, check_workers, random_source
from pyimp._runtime.random import NumpySource
from pyimp._runtime.wording import term
from pyimp.evaluation.result import Importance, LossRise, named
from pyimp.stepwise._base import StepwiseModel
from pyimp.stepwise._grower import Sample
from pyimp.stepwise._scores import shares


def wilks_importance(
    model: Any,
    /,
    *,
    oob_weight: bool = True,
    n_permutations: int = 0,
    random_state: Any = None,
    n_jobs: int | None = None,
    progress: bool = True,
    method: str | None = None,
    safealign: bool | str = False,
    safealign_stat: str = "min",
    safealign_threshold: float = 0.9,
) -> Importance:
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
    method, safealign, safealign_stat, safealign_threshold
        For a `cpfa` result: which of its methods, if several are SCE, and the screening of `pficpfa`. Its
        importance is the mean over replications, and takes no `n_permutations`.

    Returns
    -------
    Importance
        The shares sum to 1, or are all 0 if nothing was cut.

    Examples
    --------
    >>> import pandas as pd
    >>> from pyimp.stepwise import SCA
    >>> a = np.arange(1.0, 9.0)
    >>> tree = SCA(min_samples=3).fit(pd.DataFrame({"a": a, "b": a**2}), [1, 2, 1, 2, 11, 12, 11, 12])
    >>> wilks_importance(tree).to_frame()
      name  importance
    0    a         0.5
    1    b         0.5
    """
    screening = {"safealign": safealign, "statistic": safealign_stat, "threshold": safealign_threshold}
    if not isinstance(model, StepwiseModel):
        return of_replications(model, oob_weight, n_permutations, method, screening)
    if method is not None or safealign is not False:
        raise ValueError(f"method and safealign apply to a result of {term('cpfa')}. Leave them out.")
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
    return Importance(
        named(model.column_labels_ or model._feature_names()),
        {"wilks": LossRise(shares(model._importance(oob_weight)), "Share of Wilks importance", null=null)},
        title="Wilks' Lambda importance"
        + f", with p-values from {count} refits on shuffled responses" * bool(count),
        untestable=None
        if count
        else "The test needs refits on shuffled responses. Pass n_permutations, such as 199.",
    )


@functools.singledispatch
def of_replications(result: Any, *options: Any) -> Importance:
    """Return the Wilks importance of a result that holds many ensembles. The workflow registers its own."""
    raise TypeError(
        "model must be a fitted SCA, SCE or SCEClassifier, or a cpfa result with method='SCE'; "
        f"got a {type(result).__name__}. For other models, use permutation_importance."
    )


def _refit(blank: StepwiseModel, X: np.ndarray, sample: Sample, oob_weight: bool, seed: int) -> np.ndarray:
    model, source = copy.copy(blank), NumpySource(seed)
    model.X_train_ = X
    model._regrow(replace(sample, Y=sample.Y.take(source.sample(len(X), len(X)), axis=1)), source)
    return shares(model._importance(oob_weight))
