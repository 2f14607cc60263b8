"""Wilks' Lambda importance, its permutation test and its intervals."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from pyimp._input.labels import locate
from pyimp._input.options import as_list, check_count, check_flag, check_number, check_workers, random_source
from pyimp._runtime.wording import term
from pyimp.evaluation.result import Importance, LossRise, named
from pyimp.evaluation.significance.inference import permutation_p_values
from pyimp.stepwise._base import StepwiseModel
from pyimp.stepwise._ensemble import shares
from pyimp.stepwise._refits import half_sample_errors, null_scores
from pyimp.stepwise._shuffles import choose_shuffle

_TITLE = "Wilks' Lambda importance"
_UNTESTABLE = (
    "The test needs refits. Pass n_permutations, such as 199, or for intervals n_resamples, such as 30."
)


def wilks_importance(
    model: Any,
    /,
    *,
    oob_weight: bool = True,
    response_range: Any = None,
    n_permutations: int = 0,
    n_resamples: int = 0,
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
    response_range : (low, high), optional
        Count only the training rows whose response lies in this range, ends included; None leaves an end
        open. With several responses, give a dict from their names to ranges.
    n_permutations : int, default=0
        The refits behind each p-value: noise gets a share of the importance too. Each tests whether a
        predictor scores more than it does when parted from the responses, while stronger predictors stay
        intact. That takes a few rounds of so many refits, the clear-cut ones with few trees.
        Groups are shuffled whole, and rows in time
        order are shifted, which keeps their autocorrelation, trend and season.
    n_resamples : int, default=0
        Refit on this many random halves of the rows, for each share's standard error and interval.
    random_state : int, numpy.random.Generator or None
        Seeds the shuffles and the halves.
    n_jobs : int, optional
        Workers for the refits. The result does not depend on it.
    progress : bool, default=True
        Show a bar once the refits have taken two seconds.
    method, safealign, safealign_stat, safealign_threshold
        For a `cpfa` result: which of its methods, if several are SCE, and the screening of `pficpfa`. Its
        importance is the mean over replications, and takes no range or refits.

    Returns
    -------
    Importance
        The shares sum to 1, or are all 0 if nothing was cut. Its ``test()`` gives p-values and intervals,
        and its `notes` say how groups and time order were allowed for.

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
        if response_range is not None or n_resamples:
            raise ValueError("response_range and n_resamples apply to a fitted SCA or SCE. Leave them out.")
        return of_replications(model, oob_weight, n_permutations, method, screening)
    if method is not None or safealign is not False:
        raise ValueError(f"method and safealign apply to a result of {term('cpfa')}. Leave them out.")
    check_is_fitted(model)
    oob_weight = check_flag(oob_weight, "oob_weight")
    n_permutations = check_count(n_permutations, "n_permutations", least=0)
    n_resamples = check_count(n_resamples, "n_resamples", least=2 if n_resamples else 0)
    source, workers = random_source(random_state), check_workers(n_jobs, progress)
    scores, recipe, title, notes = model._importance(oob_weight), model._recipe(oob_weight), _TITLE, []
    tests: dict[str, Any] = {"null": np.empty((len(scores), 0))}
    if response_range is not None or n_permutations or n_resamples:
        sample = model._sample()
        dependence = model._dependence(sample)
    if response_range is not None:
        # The same draws give the same trees, now with the rows outside the range left out of the count.
        sample = replace(sample, counted=_rows_within(model, response_range))
        scores, title = (
            recipe.scores(sample),
            f"{title} for the {sample.counted.sum()} rows in response_range",
        )
    if n_resamples:
        seeds = [source.seed(1, number) for number in range(n_resamples)]
        tests["se"], tests["df"] = half_sample_errors(recipe, sample, dependence.clusters, seeds, workers)
        tests["p_values"] = np.full(len(scores), np.nan)  # Noise has a share above 0 too, so t tests nothing.
        notes.append(f"test() gives intervals, from {n_resamples} refits on halves of the data.")
    if n_permutations:
        shuffle = choose_shuffle(sample.values, sample.Y, dependence)
        seeds = [source.seed(0, number) for number in range(n_permutations)]
        null = tests["null"] = null_scores(recipe, sample, scores, shuffle, seeds, workers) / (
            scores.sum() or 1
        )
        tests["p_values"] = np.where(shuffle.movable, permutation_p_values(shares(scores), null), np.nan)
        title, notes = f"{title}, with p-values from {n_permutations} refits", notes + shuffle.notes
    return Importance(
        named(model.column_labels_ or model._feature_names()),
        {"wilks": LossRise(shares(scores), "Share of Wilks importance", **tests)},
        title=title,
        notes=tuple(notes),
        untestable=None if n_permutations or n_resamples else _UNTESTABLE,
    )


def _rows_within(model: StepwiseModel, response_range: Any) -> np.ndarray:
    """Mark the training rows whose responses lie in the range."""
    names = model.response_names_
    if is_classifier(model):
        raise ValueError("response_range needs numeric responses, and this model predicts classes.")
    if not isinstance(response_range, Mapping) and len(names) > 1:
        raise ValueError(f"With the responses {names}, response_range must be a dict of (low, high) by name.")
    ranges = response_range if isinstance(response_range, Mapping) else {names[0]: response_range}
    places = locate(list(map(str, ranges)), names, "response_range", "the responses", may_lack=True)
    Y, within = model.y_train_.reshape(-1, len(names)), np.ones(len(model.y_train_), dtype=bool)
    for y, place in zip(Y.T[places >= 0], places[places >= 0], strict=True):
        ends = as_list(list(ranges.values())[place])
        if len(ends) != 2:
            raise ValueError(f"response_range must be (low, high); got {response_range!r}.")
        low, high = (
            open_end if end in (None, open_end) else check_number(end, "Each end of response_range")
            for end, open_end in zip(ends, (-np.inf, np.inf), strict=True)
        )
        within &= (low <= y) & (y <= high)
    if not within.any():
        raise ValueError(
            f"No training row lies in response_range={response_range!r}; the responses run from "
            f"{Y.min(axis=0)} to {Y.max(axis=0)}. Give the range in their units, low end first."
        )
    return within


@functools.singledispatch
def of_replications(result: Any, *options: Any) -> Importance:
    """Return the Wilks importance of a result that holds many ensembles. The workflow registers its own."""
    raise TypeError(
        "model must be a fitted SCA, SCE or SCEClassifier, or a cpfa result with method='SCE'; "
        f"got a {type(result).__name__}. For other models, use permutation_importance."
    )
