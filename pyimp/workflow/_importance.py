"""Permutation importance of the components and covariates of a `cpfa` result."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from pyimp._input.options import check_choice, check_count, check_number, check_workers, random_source
from pyimp._runtime.memory import check_memory
from pyimp._runtime.wording import term
from pyimp.evaluation.inference import replication_errors
from pyimp.evaluation.result import Importance, LossRise
from pyimp.permutation import (
    forest_expectations,
    replaced_probabilities,
    ridge_expectations,
    shuffled_columns,
)
from pyimp.workflow._measures import LOWER_IS_BETTER, MEASURES
from pyimp.workflow._methods import Classifier
from pyimp.workflow._result import CPFAResult
from pyimp.workflow._screening import feature_keys, screen


def pficpfa(
    result: CPFAResult,
    *,
    nshuffles: int = 10,
    type: str = "marginal",
    conditional_model: str = "ridge",
    ridge_lambda: float = 1e-4,
    ntree: int = 500,
    nodesize: int = 5,
    safealign: bool | str = False,
    safealign_stat: str = "min",
    safealign_threshold: float = 0.9,
    random_state: Any = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Importance:
    """Measure how much test performance falls when each component or covariate is shuffled.

    Nothing is refitted. All methods share each shuffle, and components are numbered as in the target
    replication of the alignment.

    Parameters
    ----------
    result : CPFAResult
    nshuffles : int
    type : {"marginal", "conditional"}
        Marginal replaces feature f by ``f[perm]``. Conditional replaces it by ``g + (f - g)[perm]``, where
        g predicts f from the other features, and so asks what f adds to them. g is fitted on the training
        samples; for an ``r_compatible`` result on the test samples, as in R.
    conditional_model : {"ridge", "rf"}
    ridge_lambda : float
        The ridge penalty.
    ntree, nodesize : int
        The size of the conditioning forest, and the size up to which its nodes are not split.
    safealign : bool or "component"
        True pools only the replications whose components match the target's. "component" decides that
        for each component on its own. A component's congruence is its lowest over the shared modes; for
        an ``r_compatible`` result, that of mode B. Models of one component are not screened.
    safealign_stat : {"min", "mean", "median"}
        How a replication's components are summarised when ``safealign=True``.
    safealign_threshold : float
        The congruence to exceed.
    random_state : int or numpy Generator, optional
    n_jobs : int, optional
    progress : bool

    Returns
    -------
    Importance

    Examples
    --------
    >>> import pyimp
    >>> data = pyimp.simcpfa(nfac=2, corresp=[0.75, 0.1], smethod="eigende", random_state=0)
    >>> result = pyimp.cpfa(data.X, data.y, nfac=2, method="RDA")
    >>> tests = pyimp.pficpfa(result, random_state=0).test()
    >>> int((tests["p_adjusted"] < 0.05).sum())
    1
    """
    nshuffles = check_count(nshuffles, "nshuffles")
    _check_result(result, nshuffles)
    conditional = check_choice(type, "type", ["marginal", "conditional"]) == "conditional"
    model = check_choice(conditional_model, "conditional_model", ["ridge", "rf"])
    ridge = partial(ridge_expectations, penalty=check_number(ridge_lambda, "ridge_lambda", 0))
    forest = partial(
        forest_expectations, n_trees=check_count(ntree, "ntree"), node_size=check_count(nodesize, "nodesize")
    )
    source = random_source(random_state, r_compatible=result.rules.r_stream)
    kept, notes = screen(result, safealign, safealign_stat, safealign_threshold)
    if conditional and min(each.shape[1] for each in kept.values()) == 1:
        warnings.warn(
            "With one feature there is nothing to condition on, so its importance is marginal.", stacklevel=2
        )

    def task(number: int, nfac: int) -> tuple[Any, ...]:
        replication = result.replications[number]
        features, columns = replication.features[nfac], result.feature_order(number, nfac)
        # Drawn feature by feature in the aligned order, then put in the order that the classifiers know.
        drawn = source.branch(number, nfac).permutations(len(features.test), len(columns) * nshuffles)
        permutations = drawn.reshape(len(columns), nshuffles, -1)[np.argsort(columns)]
        expect = ridge if model == "ridge" else partial(forest, seed=source.seed(number, nfac))
        return (
            list(replication.classifiers[nfac].values()),
            features.test,
            features.train if result.rules.condition_on_training else None,
            permutations,
            expect if conditional and len(columns) > 1 else None,
        )

    keys = [
        (number, nfac)
        for number in range(len(result.replications))
        for nfac in kept
        if kept[nfac][number].any()
    ]
    tasks = (task(*key) for key in keys)
    answers = check_workers(n_jobs, progress).map(
        _shuffled_predictions,
        tasks,
        total=len(keys),
        description="shuffles",
    )
    values = {
        nfac: np.full((*mask.shape, len(MEASURES), len(result.methods)), np.nan)
        for nfac, mask in kept.items()
    }
    for (number, nfac), shuffled in zip(keys, answers, strict=True):
        intact = result.score(number, result.predicted[number][result.nfac.index(nfac)])
        drops = (intact - result.score(number, shuffled)).mean(axis=1).transpose(0, 2, 1)
        mask = kept[nfac][number]
        values[nfac][number, mask] = drops[result.feature_order(number, nfac)][mask]
    kind = f"conditional, {model}" if conditional else "marginal"
    falls = np.concatenate(
        [each.transpose(2, 1, 3, 0).reshape(len(MEASURES), -1, len(each)) for each in values.values()], axis=1
    )
    ratio = float(np.mean([len(test) / len(train) for train, test in result.splits]))
    return Importance(
        feature_keys(result, method=result.methods),
        {metric: _rise(metric, own, kind, ratio) for metric, own in zip(MEASURES, falls, strict=True)},
        title=f"Mean drop in test accuracy when a feature is shuffled ({kind}), over n replications",
        draws="replications",
        notes=tuple(notes),
        lead="acc",
        conditional=model if conditional else None,
    )


def _rise(metric: str, falls: np.ndarray, kind: str, test_ratio: float) -> LossRise:
    is_score = metric not in LOWER_IS_BETTER
    quantity = f"{'Drop' if is_score else 'Rise'} in {metric} ({kind}), mean and sd"
    return LossRise(
        falls if is_score else -falls, quantity, is_score, **replication_errors(falls, test_ratio)
    )


def _check_result(result: Any, nshuffles: int) -> None:
    if not isinstance(result, CPFAResult):
        raise TypeError(f"result must be what pyimp.cpfa returns; got {result.__class__.__name__}.")
    sizes = [len(test) for _, test in result.splits]
    if min(sizes) < 2:
        raise ValueError(
            "A replication has one test sample, and shuffling needs two. "
            f"Run {term('cpfa')} with a lower ratio."
        )
    n_features = len(result.layout.feature_names(max(result.nfac)))
    check_memory(
        8.0 * n_features * nshuffles * max(sizes) * (3 + len(result.classes) + 3 * len(result.methods)),
        f"nshuffles={nshuffles}",
        "Lower nshuffles.",
    )


def _shuffled_predictions(
    classifiers: list[Classifier],
    test: np.ndarray,
    train: np.ndarray | None,
    permutations: np.ndarray,
    expect: Callable[[np.ndarray, np.ndarray | None], np.ndarray] | None,
) -> np.ndarray:
    """Return the predicted class codes, of shape (n_features, n_shuffles, n_methods, n_test)."""
    replacements = shuffled_columns(test, permutations, None if expect is None else expect(test, train))
    codes = [
        each.order[replaced_probabilities(each.scorer, test, replacements)[1].argmax(axis=-1)]
        for each in classifiers
    ]
    return np.stack(codes, axis=2)
