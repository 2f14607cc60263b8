"""Whether a result is more than the same analysis finds in a shuffled response."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pyimp._input.options import check_count, check_flag, check_workers, random_source
from pyimp._runtime.display import Report
from pyimp._runtime.memory import check_memory, chunks
from pyimp._runtime.parallel import Workers, one_thread
from pyimp._runtime.random import RandomSource
from pyimp._runtime.wording import term
from pyimp.workflow._measures import balanced_accuracy
from pyimp.workflow._options import CPFAOptions
from pyimp.workflow._replication import Replication, draw_replication, fit_replications
from pyimp.workflow._result import CPFAResult
from pyimp.workflow._study import Study
from pyimp.workflow.findings._evidence import fitted_values, is_numeric, tests_one_response
from pyimp.workflow.task import Classes, Task

_BATCH, _TRIES, _TIE = 20, 1000, 1e-12
# A shuffle is given up once it would need to rise this many standard deviations to reach the result.
_OUT_OF_REACH = 2.6
_NAMES = {"auc": "AUC", "acc": "accuracy", "balanced_accuracy": "balanced accuracy", "q2": "Q²"}


@dataclass(frozen=True, eq=False, repr=False)
class ChanceTest(Report):
    """What `chance_test` returns.

    Attributes
    ----------
    p_value : float
    metric : {"auc", "balanced_accuracy", "acc", "q2"}
        Q² is the fall in test mean squared error from predicting the training mean, over y's variance.
    observed : float
        Its mean over replications, each with the model that it chose on its training samples.
    null : ndarray of shape (n_shuffles, n_replications)
        The same for each shuffle that was drawn. NaN marks a replication that was not needed.
    n_reached : int
        The shuffles that did at least as well.
    shuffling : str
        How the response was shuffled.
    """

    p_value: float
    metric: str
    observed: float
    null: np.ndarray
    n_reached: int
    shuffling: str

    @property
    def metric_name(self) -> str:
        """The name of `metric` in a sentence."""
        return _NAMES[self.metric]

    def to_frame(self) -> pd.DataFrame:
        """Return one row: metric, observed, null_mean, n_shuffles, n_reached and p_value."""
        # Only each shuffle's first replication was run whatever it gave.
        first = self.null[np.arange(len(self.null)), np.arange(len(self.null)) % self.null.shape[1]]
        row = {"metric": self.metric, "observed": self.observed, "null_mean": first.mean()}
        return pd.DataFrame(
            [row | {"n_shuffles": len(first), "n_reached": self.n_reached, "p_value": self.p_value}]
        )

    def _report(self) -> tuple[str, pd.DataFrame]:
        return f"The analysis repeated with the response {self.shuffling}", self.to_frame()


def chance_test(
    result: CPFAResult,
    X: Any,
    *,
    n_permutations: int = 99,
    stop_early: bool = True,
    random_state: Any = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> ChanceTest:
    """Test whether the predictions beat those that the same analysis makes of a shuffled response.

    All that sees the response is done again for each shuffle, on the same splits: screening, N-PLS, tuning,
    and the choice of `nfac` and method. The measure is AUC, or balanced accuracy if a method has no
    probabilities, or Q² for numbers. Shuffles keep the run's `groups` whole, and samples that were split in
    blocks or in time keep their order. Covariates stay with `X`, so the test is of both together.

    Parameters
    ----------
    result : CPFAResult
    X
        The data that `cpfa` was given.
    n_permutations : int
        The least p-value is ``1 / (n_permutations + 1)``.
    stop_early : bool
        Skip the remaining replications of a shuffle that is far from reaching the result, and stop drawing
        once p is sure to exceed 0.1.
    random_state : int or numpy Generator, optional
    n_jobs : int, optional
    progress : bool

    Returns
    -------
    ChanceTest

    Examples
    --------
    >>> import numpy as np, pyimp
    >>> X, y = np.random.default_rng(0).normal(size=(80, 6, 4)), np.repeat(["ill", "well"], 40)
    >>> X[:40, 2] += 1.5
    >>> result = pyimp.cpfa(X, y, nfac=1, method="RDA")
    >>> pyimp.chance_test(result, X, n_permutations=19, random_state=0).p_value
    0.05
    """
    fitted_values(result, X)
    (study, options), source = result.study(X), random_source(random_state)
    count, stop_early = check_count(n_permutations, "n_permutations"), check_flag(stop_early, "stop_early")
    metric = _metric(result)
    observed = float(
        np.mean([_score(result.task, options, metric, each, result.y) for each in result.replications])
    )
    shuffling, shuffle = _shuffler(result.y, study.groups, options.in_order)
    check_memory(count * (8.0 * len(result.y) + 200), f"n_permutations={count}", "Lower it.")
    shuffles = [_usable(shuffle, result, source.branch(0, number)) for number in range(count)]
    shared = (study, options, metric, result.replications)
    workers, null = check_workers(n_jobs, progress), np.full((count, len(result.splits)), np.nan)
    share = float(np.mean([len(test) / (len(train) + len(test)) for train, test in result.splits]))
    enough = max(math.ceil((count + 1) / 10), 10) if stop_early else count + 1
    reached = np.zeros(0, dtype=np.intp)
    with one_thread:
        for batch in chunks(count, _BATCH):
            rows = np.arange(count)[batch]
            for step in range(null.shape[1]):
                # Each shuffle starts at another replication, so that all of them count in its first scores.
                columns = (rows + step) % null.shape[1]
                tasks = [
                    (shuffles[i], j, source.seed(1, i, j))
                    for i, j in zip(rows, columns.tolist(), strict=True)
                ]
                label = f"shuffles {batch.start + 1} to {batch.stop} of {count}"
                null[rows, columns] = list(
                    workers.map(_rerun, tasks, shared=shared, total=len(tasks), description=label)
                )
                if stop_early and batch.stop >= _BATCH:
                    rows = rows[_best_hope(null[: batch.stop], rows, step + 1, share) >= observed - _TIE]
                if not len(rows):
                    break
            if len(reached := np.flatnonzero(null.mean(axis=1) >= observed - _TIE)) >= enough:
                drawn = int(reached[enough - 1]) + 1
                return ChanceTest(enough / drawn, metric, observed, null[:drawn], enough, shuffling)
    return ChanceTest((len(reached) + 1) / (count + 1), metric, observed, null, len(reached), shuffling)


def _metric(result: CPFAResult) -> str:
    if is_numeric(result):
        return "q2"
    if tests_one_response(result):
        return "acc"
    return "balanced_accuracy" if any(np.isnan(each).any() for each in result.probabilities) else "auc"


def _best_hope(null: np.ndarray, rows: np.ndarray, done: int, test_share: float) -> np.ndarray:
    """Return the highest mean that the shuffles `rows` may still reach, with `done` replications known.

    Replications of one shuffle correlate through the samples that they share: by the test sets' share, or
    up to twice that where the training samples matter as much as the test samples.
    """
    total, first = null.shape[1], null[np.arange(len(null)), np.arange(len(null)) % null.shape[1]]
    known, left, rho = np.nanmean(null[rows], axis=1), total - done, min(2 * test_share, 0.5)
    pull = done * rho / (1 + (done - 1) * rho)
    spread = first.std(ddof=1) * np.sqrt(rho * (1 - pull) + (1 - rho) / max(left, 1))
    rest = first.mean() + pull * (known - first.mean()) + _OUT_OF_REACH * spread
    return (done * known + left * rest) / total


def _shuffler(
    y: np.ndarray, groups: np.ndarray, in_order: bool
) -> tuple[str, Callable[[RandomSource], np.ndarray]]:
    """Say how the response may be shuffled without losing its dependence, and return what does so."""
    units = pd.factorize(groups)[0]
    count, first = units.max() + 1, np.unique(units, return_index=True)[1]
    is_constant = np.array_equal(y[first][units], y)
    if in_order:
        values, places = (y[first], units) if is_constant else (y, np.arange(len(y)))
        return "shifted along the samples' order", lambda source: np.roll(
            values, source.resample(len(values), 1)[0]
        )[places]
    if is_constant:
        how = "shuffled" if count == len(y) else "shuffled between whole groups"
        return how, lambda source: y[first][source.sample(count, count)][units]
    sizes = np.bincount(units)[units]
    places = np.lexsort((units, sizes))

    def within(source: RandomSource) -> np.ndarray:
        order = np.lexsort((source.uniform(len(y)), source.sample(count, count)[units], sizes))
        return y[order][np.argsort(places)]

    return "shuffled within groups, and between groups of one size", within


def _usable(
    shuffle: Callable[[RandomSource], np.ndarray], result: CPFAResult, source: RandomSource
) -> np.ndarray:
    """Draw a shuffle that, like the real response, leaves something to learn in every training set."""
    needed = 2 if is_numeric(result) else len(result.classes)
    for y in map(shuffle, itertools.repeat(source, _TRIES)):
        if all(len(np.unique(y[train])) >= needed for train, _ in result.splits):
            return y
    raise ValueError(
        f"Nearly every shuffle of {term('y')} leaves a training set without one of the classes. Merge or "
        "drop the smallest classes."
    )


def _rerun(
    study: Study,
    options: CPFAOptions,
    metric: str,
    replications: list[Replication],
    y: np.ndarray,
    number: int,
    seed: int,
) -> float:
    """Score one replication on another response. Components that never saw the response are kept."""
    old, task = replications[number], study.layout.task
    # A test set that lost a class would score more evenly than the real one, so it is drawn afresh.
    keeps_split = not isinstance(task, Classes) or set(study.y[old.test]) <= set(y[old.test])
    if keeps_split := keeps_split or options.foldid[number] is not None:  # Given folds belong to their split.
        options = replace(options, splits=[(each.train, each.test) for each in replications])
    study = replace(study, y=y)
    draw = draw_replication(study, options, number, random_source(seed))
    if old.is_supervised or not keeps_split:
        return _score(task, options, metric, fit_replications(study, options, [draw], Workers())[0], y)
    weights = task.weights(y[old.train], options.class_weights, options.prior)
    classifiers = {
        nfac: {
            each.name: each.fit(own.train, y[old.train], draw.folds, weights, seed)
            for each in options.methods
        }
        for nfac, own in old.features.items()
    }
    return _score(task, options, metric, replace(old, classifiers=classifiers), y)


def _score(task: Task, options: CPFAOptions, metric: str, replication: Replication, y: np.ndarray) -> float:
    """Score the model that a replication chooses.

    A shuffle upsets the class shares of the splits. These measures are at chance whatever the shares are.
    """
    nfac, method = replication.choose(task, prefer_sound=options.rules.prefer_sound)
    learner, test, truth = (
        replication.classifiers[nfac][method],
        replication.features[nfac].test,
        y[replication.test],
    )
    predicted, present = learner.predict(test), np.unique(truth)
    if not isinstance(task, Classes):
        # One unit for all test sets, since the variance of a small one can be next to 0.
        error, plain = ((truth - each) / y.std() for each in (predicted, y[replication.train].mean()))
        return float(np.mean(plain**2 - error**2))
    if metric == "acc":
        return float(np.mean(predicted == truth))
    if len(present) < 2 and metric == "auc":
        return 0.5
    if metric == "balanced_accuracy":
        return float(balanced_accuracy(truth, predicted))
    among, codes = Classes(present, np.full(len(present), 1 / len(present))), present.searchsorted(truth)
    return float(
        among.score(codes, codes, learner.predict_proba(test)[:, present])[among.measures.index("auc")]
    )
