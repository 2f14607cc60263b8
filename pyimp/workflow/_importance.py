"""Permutation importance of the components and covariates of a `cpfa` result."""

import dataclasses
import functools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from pyimp._input.options import check_choice, check_count, check_number, check_workers, random_source
from pyimp._runtime.memory import check_memory
from pyimp._runtime.random import NumpySource
from pyimp._runtime.wording import term
from pyimp.evaluation.conditioning.conditioner import Conditioner
from pyimp.evaluation.conditioning.learners import Learner
from pyimp.evaluation.conditioning.residuals import forest_expectations, ridge_expectations
from pyimp.evaluation.engine import Job, draw_donors, measure
from pyimp.evaluation.losses import SampleLoss
from pyimp.evaluation.models.data import ArrayTable
from pyimp.evaluation.response import Truth
from pyimp.evaluation.result import Importance, LossRise
from pyimp.evaluation.samplers import Sampler
from pyimp.evaluation.significance.inference import describe, replication_errors
from pyimp.evaluation.significance.tally import Design
from pyimp.workflow._methods import Classifier
from pyimp.workflow._panel import Panel, audited
from pyimp.workflow._replication import Features
from pyimp.workflow._result import CPFAResult
from pyimp.workflow._screening import feature_keys, screen
from pyimp.workflow.task import Classes, Task

_ERROR_QUANTILES = (np.arange(16) + 0.5) / 16


@dataclasses.dataclass(frozen=True)
class _Conditioning:
    """How a feature is predicted from the others: by R's rule and settings, or by pyimp's."""

    model: str
    as_r: bool
    penalty: float
    n_trees: int
    node_size: int


def pficpfa(
    result: CPFAResult,
    *,
    nshuffles: int = 10,
    type: str | None = None,
    conditional_model: str | None = None,
    ridge_lambda: float | None = None,
    ntree: int | None = None,
    nodesize: int | None = None,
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
    type : {"marginal", "conditional"}, optional
        Marginal, the default unless `conditional_model` is named, gives each test sample another's value.
        Conditional gives it the value of a sample that is alike in the other features, and so asks what the
        feature adds to them; see `permutation_importance`. For an ``r_compatible`` result it replaces f by
        ``g + (f - g)[perm]``, where g predicts f from the other features of the test samples, as in R.
    conditional_model : {"ridge", "rf"}, optional
        What predicts a feature from the others; "ridge" by default.
    ridge_lambda : float, optional
        The ridge penalty for an ``r_compatible`` result, 1e-4 by default. Otherwise it is learnt.
    ntree, nodesize : int, optional
        The size of the conditioning forest, and the size up to which its nodes are not split: 100 and 20,
        or R's 500 and 5 for an ``r_compatible`` result.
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
        With every measure of the result. Its test and plot are those of "acc", or "rmse" for numbers.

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
    conditioning = _conditioning(result, type, conditional_model, ridge_lambda, ntree, nodesize)
    source = random_source(random_state, r_compatible=result.rules.r_stream)
    kept, notes = screen(result, safealign, safealign_stat, safealign_threshold)
    if conditioning and min(each.shape[1] for each in kept.values()) == 1:
        warnings.warn(
            "With one feature there is nothing to condition on, so its importance is marginal.", stacklevel=2
        )

    def task(number: int, nfac: int) -> tuple[Any, ...]:
        replication, columns = result.replications[number], result.feature_order(number, nfac)
        count, own = len(replication.test), source.branch(number, nfac)
        # Drawn feature by feature in the aligned order, then put in the order that the classifiers know.
        donors = draw_donors(count, len(columns) * nshuffles, own).reshape(-1, nshuffles, count)[
            np.argsort(columns)
        ]
        return (
            replication.features[nfac],
            list(replication.classifiers[nfac].values()),
            result.y[replication.train],
            result.y[replication.test],
            result.units[replication.test] if result.is_grouped else None,
            donors,
            source.seed(number, nfac),
        )

    keys = [
        (number, nfac)
        for number in range(len(result.replications))
        for nfac in kept
        if kept[nfac][number].any()
    ]
    first, widest = result.replications[0], max(result.nfac)
    rows = ArrayTable(first.features[widest].test)
    ways = [audited(each, rows, nshuffles).name for each in first.classifiers[widest].values()]
    answers = check_workers(n_jobs, progress).map(
        _falls,
        (task(*key) for key in keys),
        shared=(conditioning, result.task, ways),
        total=len(keys),
        description="shuffles",
    )
    measures = result.task.measures
    values = {
        nfac: np.full((*mask.shape, len(measures), len(result.methods)), np.nan)
        for nfac, mask in kept.items()
    }
    explained = {nfac: np.full(mask.shape, np.nan) for nfac, mask in kept.items()}
    for (number, nfac), (own, predictable) in zip(keys, answers, strict=True):
        mask, order = kept[nfac][number], result.feature_order(number, nfac)
        values[nfac][number, mask], explained[nfac][number, mask] = own[order][mask], predictable[order][mask]
    table = feature_keys(result, method=result.methods)
    if conditioning:
        table["explained"] = describe(np.hstack(list(explained.values())))["mean"].repeat(len(result.methods))
    kind = f"conditional, {conditioning.model}" if conditioning else "marginal"
    falls = np.concatenate(
        [each.transpose(2, 1, 3, 0).reshape(len(measures), -1, len(each)) for each in values.values()], axis=1
    )
    errors = replication_errors(np.concatenate(falls), result.test_ratio)
    se, df = (errors[name].reshape(len(measures), -1) for name in ("se", "df"))
    change = "rise" if result.task.lead in result.task.lower_is_better else "drop"
    return Importance(
        table,
        {
            name: _rise(result.task, name, kind, *own)
            for name, *own in zip(measures, falls, se, df, strict=True)
        },
        title=f"Mean {change} in test {result.task.lead_name} when a feature is shuffled ({kind}), "
        "over n replications",
        draws="replications",
        notes=tuple(notes),
        lead=result.task.lead,
        conditional=conditioning.model if conditioning else None,
    )


def _rise(task: Task, metric: str, kind: str, falls: np.ndarray, se: np.ndarray, df: np.ndarray) -> LossRise:
    is_score = metric not in task.lower_is_better
    quantity = f"{'Drop' if is_score else 'Rise'} in {metric} ({kind}), mean and sd"
    return LossRise(falls if is_score else -falls, quantity, is_score, se=se, df=df)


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
        8.0 * n_features * nshuffles * (max(sizes) + len(result.task.measures)),
        f"nshuffles={nshuffles}",
        "Lower nshuffles.",
    )


def _conditioning(
    result: CPFAResult, kind: Any, model: Any, penalty: Any, ntree: Any, nodesize: Any
) -> _Conditioning | None:
    """Check the options of a conditional shuffle; None means a marginal one."""
    as_r = not result.rules.condition_on_training
    kind = check_choice(kind, "type", ["marginal", "conditional", None])
    named = check_choice(model, "conditional_model", ["ridge", "rf", None])
    model = None if kind == "marginal" else named or (kind and "ridge")
    checked = _Conditioning(
        model,
        as_r,
        1e-4 if penalty is None else check_number(penalty, "ridge_lambda", 0),
        (500 if as_r else Learner.n_trees) if ntree is None else check_count(ntree, "ntree"),
        (5 if as_r else Learner.node_size) if nodesize is None else check_count(nodesize, "nodesize"),
    )
    unused = {"conditional_model": None if model else named}
    unused |= {"ridge_lambda": None if model == "ridge" and as_r else penalty}
    unused |= {} if model == "rf" else {"ntree": ntree, "nodesize": nodesize}
    if names := [term(name) for name, value in unused.items() if value is not None]:
        how = f"this {model} conditioning" if model else "a marginal shuffle"
        warnings.warn(f"{' and '.join(names)} plays no part in {how}.", stacklevel=3)
    return checked if model else None


def _falls(
    conditioning: _Conditioning | None,
    task: Task,
    ways: list[str],
    features: Features,
    classifiers: list[Classifier],
    y_train: np.ndarray,
    y: np.ndarray,
    groups: np.ndarray | None,
    donors: np.ndarray,
    seed: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return a replication's falls by feature, measure and method, and how predictable each feature is."""
    table, columns = ArrayTable(features.test), list(np.arange(len(donors))[:, None])
    weights = np.full(len(y), 1 / len(y))
    if isinstance(task, Classes):
        truth = Truth("classes", y, weights, np.arange(len(task.labels)))
    else:
        truth = Truth("numbers", y[:, None], weights)
    conditioning = conditioning if len(columns) > 1 else None
    sampler: Callable[[np.ndarray], Sampler]
    if conditioning is None or conditioning.as_r:
        sampler = functools.partial(_pick, _as_in_r(features.test, donors, conditioning, seed))
    else:
        name = "forest" if conditioning.model == "rf" else "ridge"
        learner = Learner(name, seed, n_trees=conditioning.n_trees, node_size=conditioning.node_size)
        clusters = None if groups is None else np.unique(groups, return_inverse=True)[1]
        tables, source = [table, ArrayTable(features.train)], NumpySource(seed)
        sampler = Conditioner(
            tables, truth, 1.0 * y_train, learner, donors.shape[1], source, clusters=clusters
        )
    panel = Panel(classifiers, ways, table, learns := isinstance(sampler, Conditioner))
    loss = SampleLoss("score", functools.partial(_negated_measures, task, y), is_table=True)
    measured = measure(Job(panel, table, sampler, [loss], Design(donors[0], truth), learns), columns, None)[1]
    falls = np.array([each.rises[0].by_class.mean(axis=0) for each in measured])
    return falls.reshape(len(columns), len(classifiers), -1).swapaxes(1, 2), np.array(
        [each.explained for each in measured]
    )


def _pick(samplers: list[Sampler], columns: np.ndarray) -> Sampler:
    return samplers[columns[0]]


def _as_in_r(
    X: np.ndarray, donors: np.ndarray, conditioning: _Conditioning | None, seed: int
) -> list[Sampler]:
    """Return samplers that shuffle each column, or its residuals, by `donors` of its own."""
    if conditioning is None:
        return [Sampler(np.array([j]), X.T[[j]], own) for j, own in enumerate(donors)]
    if conditioning.model == "ridge":
        expected = ridge_expectations(X, conditioning.penalty)
    else:
        expected = forest_expectations(X, conditioning.n_trees, conditioning.node_size, seed)
    explained = 1 - np.divide(
        (X - expected).var(axis=0), X.var(axis=0), out=np.full(len(donors), np.nan), where=X.var(axis=0) > 0
    )
    return [
        Sampler(np.array([j]), (X - expected).T[[j]], own, expected.T[[j]], explained=explained[j].clip(0))
        for j, own in enumerate(donors)
    ]


def _negated_measures(task: Task, y: np.ndarray, scores: np.ndarray, truth: Truth) -> np.ndarray:
    """Return minus the measures of each shuffle and method, so that a rise is a measure's fall."""
    scores, judge = scores.swapaxes(1, 2), y if truth.expected is None else truth.expected
    if isinstance(task, Classes):
        return -task.score(judge, scores[..., 0].astype(np.int64), scores[..., 1:])
    if truth.expected is not None:
        # These measures are not linear in y, so its stand-in needs its spread as well as its mean.
        judge = judge + np.quantile(y - judge[:, 0], _ERROR_QUANTILES)
    return -task.score(judge, scores[..., 0])
