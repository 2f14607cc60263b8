"""Permutation importance of the components and covariates of a `cpfa` result."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pyimp._input.options import check_choice, check_count, check_number, check_workers, random_source
from pyimp._runtime.display import Report
from pyimp._runtime.memory import check_memory
from pyimp._runtime.wording import term
from pyimp.permutation import (
    forest_expectations,
    replaced_probabilities,
    replication_test,
    ridge_expectations,
    shuffled_columns,
)
from pyimp.workflow._measures import LOWER_IS_BETTER, MEASURES, describe
from pyimp.workflow._methods import Classifier
from pyimp.workflow._result import CPFAResult, product_frame
from pyimp.workflow._screening import screen

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DIRECTION = np.array([-1.0 if metric in LOWER_IS_BETTER else 1.0 for metric in MEASURES])


@dataclass(frozen=True, eq=False, repr=False)
class ComponentImportance(Report):
    """What `pficpfa` returns.

    Attributes
    ----------
    values : dict of ndarray of shape (n_replications, n_features, 11, n_methods)
        By nfac: the intact measure minus its mean over shuffles. NaN where a replication was dropped.
    kept : dict of bool ndarray of shape (n_replications, n_features)
        By nfac: what ``safealign`` kept.
    names : dict of list
        By nfac: the features' names.
    notes : list of str
        What ``safealign`` dropped.
    """

    values: dict[int, np.ndarray]
    kept: dict[int, np.ndarray]
    names: dict[int, list[Any]]
    methods: list[str]
    kind: str
    test_ratio: float
    notes: list[str]

    def _keys(self, nfac: int, **inner: Any) -> pd.DataFrame:
        keys = product_frame(nfac=[nfac], feature=range(1, len(self.names[nfac]) + 1), **inner)
        return keys.assign(name=[self.names[nfac][feature - 1] for feature in keys["feature"]])

    def to_frame(self) -> pd.DataFrame:
        """Return R's nine columns, then ``name`` and ``importance``.

        ``mean``, ``median`` and ``sd`` are over replications and keep R's sign, by which a useful feature
        is negative for err, fpr, fnr, fdr and fom. ``importance`` is the mean with larger always meaning
        more important. ``n`` counts the replications kept, ``nvalid`` those where the measure is defined.
        """
        frames = []
        for nfac, values in self.values.items():
            table = self._keys(nfac, metric=MEASURES, method=self.methods).assign(**describe(values))
            table["n"] = self.kept[nfac].sum(axis=0)[table["feature"] - 1]
            table["importance"] = table["mean"] * np.resize(_DIRECTION.repeat(len(self.methods)), len(table))
            frames.append(table)
        columns = [
            "nfac",
            "feature",
            "method",
            "metric",
            "mean",
            "median",
            "sd",
            "n",
            "nvalid",
            "name",
            "importance",
        ]
        return pd.concat(frames, ignore_index=True)[columns]

    def test(
        self, metric: str = "acc", *, level: float = 0.95, correction: str | None = "holm"
    ) -> pd.DataFrame:
        """Test that each importance exceeds 0, over replications, with Nadeau and Bengio's variance.

        A marginal test says that the model relies on a feature; a conditional one, that the feature adds
        to the others. Twenty replications give much more power than five.

        Parameters
        ----------
        metric : str
        level : float
            Coverage of the two-sided intervals.
        correction : str or None
            A method of statsmodels' ``multipletests``. The family is every nfac, feature and method.

        Returns
        -------
        DataFrame
            nfac, feature, method, name, importance, se, lower, upper, t, df, p_value, p_adjusted.
        """
        place = MEASURES.index(check_choice(metric, "metric", MEASURES))
        values = np.hstack([each[:, :, place].reshape(len(each), -1) for each in self.values.values()])
        keys = pd.concat([self._keys(nfac, method=self.methods) for nfac in self.values], ignore_index=True)
        return keys.join(
            replication_test(
                _DIRECTION[place] * values.T, self.test_ratio, level=level, correction=correction
            )
        )

    def _wide(self, metric: str, column: str) -> dict[int, pd.DataFrame]:
        """Return one column of `to_frame` by nfac, with features in rows and methods in columns."""
        table = self.to_frame()
        table = table[table["metric"] == check_choice(metric, "metric", MEASURES)]
        return {
            nfac: pd.DataFrame(
                table.loc[table["nfac"] == nfac, column].to_numpy().reshape(len(names), -1),
                index=pd.Index(names, tupleize_cols=False),
                columns=self.methods,
            )
            for nfac, names in self.names.items()
        }

    def plot(self, metric: str = "acc") -> "Figure":
        """Draw each feature's importance by method, with its sd over replications, in a panel per nfac."""
        from pyimp.plots.workflow import importance_panels

        label = f"{'rise' if metric in LOWER_IS_BETTER else 'drop'} in {metric} ({self.kind}), mean and sd"
        return importance_panels(self._wide(metric, "importance"), self._wide(metric, "sd"), label)

    def _report(self) -> tuple[str, pd.DataFrame]:
        table = pd.concat(self._wide("acc", "importance"), names=["nfac", "name"]).round(3) + 0.0
        table = table.reset_index(allow_duplicates=True)
        table.insert(
            2, "n", np.concatenate([each.sum(axis=0) for each in self.kept.values()]), allow_duplicates=True
        )
        text = f"Mean drop in test accuracy when a feature is shuffled ({self.kind}), over n replications"
        return "\n".join([text, *self.notes]), table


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
) -> ComponentImportance:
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
    ComponentImportance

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
    return ComponentImportance(
        values,
        kept,
        names={nfac: result.layout.feature_names(nfac) for nfac in kept},
        methods=result.methods,
        kind=f"conditional, {model}" if conditional else "marginal",
        test_ratio=float(np.mean([len(test) / len(train) for train, test in result.splits])),
        notes=notes,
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
