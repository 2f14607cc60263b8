"""Recursive elimination for any learner, judged on rows that did not steer it."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pyimp._input.options import check_choice, check_count, check_workers, random_source
from pyimp._input.tables import column_labels
from pyimp.evaluation.elimination import HELD_OUT, FeatureElimination, eliminated
from pyimp.evaluation.judge import Predicted, judged, total
from pyimp.evaluation.losses import named_losses
from pyimp.evaluation.models.evaluators import Outputs, joined
from pyimp.evaluation.models.model import last_step
from pyimp.evaluation.significance.jackknife import Later
from pyimp.permutation._binding import Judging, wanted_outputs
from pyimp.permutation._importance import permutation_importance
from pyimp.permutation._loco import loco_importance, measure_refits, refit_and_predict, refuse_scorers
from pyimp.permutation._refits import NOTHING, Refitter
from pyimp.permutation._sage import sage_importance
from pyimp.permutation._setups import Given, Setup, over_splits
from pyimp.permutation._splits import make_splits
from pyimp.stepwise import wilks_importance

_INNER_FOLDS = 3


def eliminate(
    learner: Any,
    X: Any,
    y: Any,
    *,
    importance: str = "permutation",
    cv: Any = 5,
    step: float = 0.2,
    min_features: int = 1,
    loss: Any = None,
    feature_groups: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    random_state: Any = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> FeatureElimination:
    """Refit a learner again and again, each time without its least important features.

    The whole elimination is repeated on the training rows of each split, and judged on its test rows. So the
    loss of each round is that of choosing so many features, and is not flattered by the choice. The features
    named are those of one more elimination, on all rows.

    Parameters
    ----------
    learner : scikit-learn estimator or pipeline
    importance : {"permutation", "conditional", "loco", "sage", "wilks"}, default="permutation"
        What ranks the features. Each is measured in three folds of the rows that steer, "sage" on one of
        them. "wilks" needs SCA, SCE or SCEClassifier, and no folds.
    cv : int, splitter or list of splits, default=5
    step : int or float, default=0.2
        How many features to drop in each round or, if below 1, what share of those left.
    min_features : int, default=1
        The features of the last round.
    loss : str, scorer or CustomLoss, optional
    X, y, feature_groups, sample_weight, groups, random_state, n_jobs, progress
        As in `loco_importance`.

    Returns
    -------
    FeatureElimination

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> X = np.random.default_rng(0).normal(size=(200, 6))
    >>> eliminate(LinearRegression(), X[:, :5], X[:, 1] + X[:, 3] + X[:, 5], random_state=0).selected
    ['x1', 'x3']
    """
    judging = refuse_scorers(Judging(named_losses(loss), smooth=True))
    if len(judging.losses) > 1:
        raise ValueError(f"One loss has to steer the elimination; got {list(judging.losses)}.")
    kind = check_choice(importance, "importance", ["permutation", "conditional", "loco", "sage", "wilks"])
    is_share = isinstance(step, Real) and 0 < step < 1
    step, least = (
        step if is_share else check_count(step, "step, unless it is below 1,"),
        check_count(min_features, "min_features"),
    )
    seed, workers = random_source(random_state).seed(2), check_workers(n_jobs, progress)
    given = Given(X, y, sample_weight, groups, feature_groups=feature_groups)
    refitter, chosen = given.for_refits(learner, seed)
    if least >= len(chosen):
        raise ValueError(f"min_features is {least}, but there are only {len(chosen)} features. Lower it.")
    splits, notes = make_splits(cv, refitter.rows, refitter.codes, seed)
    setup, _ = over_splits(refitter, chosen, splits, [refitter.fit(splits[0][0])], given, judging, notes)
    path = _Path(refitter, setup, kind, loss, step, least, seed)
    tasks = [*splits, (np.flatnonzero(refitter.rows.known), NOTHING)]
    *folds, (table, _) = workers.map(
        _Path.follow, tasks, shared=(path,), total=len(tasks), description="Eliminating"
    )
    rounds = [joined(each, 0) for each in zip(*(outputs for _, outputs in folds), strict=True)]
    return FeatureElimination(table, _measures(setup, rounds, table), next(iter(setup.losses)))


def _measures(setup: Setup, rounds: list[Outputs], table: pd.DataFrame) -> pd.DataFrame:
    (name, loss), sizes = next(iter(setup.losses.items())), table.groupby("round").size()
    truth = setup.response.truth
    best = np.argmin([total(loss, judged(loss, Predicted.once(each), truth)[0], truth) for each in rounds])
    _, [baseline], measured = measure_refits(setup, rounds[best], rounds)
    worse = np.array([each.rises[0].by_class.sum() for each in measured])
    errors = [each.rises[0].se for each in measured]
    columns = {
        "round": sizes.index,
        "n_features": sizes.to_numpy(),
        "rows": HELD_OUT,
        name: loss.sign * (baseline + worse),
    }
    return pd.DataFrame(columns | {"worse": worse, "se": np.asarray(Later(errors, name))})


@dataclass(frozen=True, eq=False)
class _Path:
    """One way to eliminate, which can be followed on any rows."""

    refitter: Refitter
    setup: Setup
    kind: str
    loss: Any
    step: float
    least: int
    seed: int

    def follow(self, train: np.ndarray, test: np.ndarray) -> tuple[pd.DataFrame, list[Outputs]]:
        """Eliminate on the rows `train`. Return the rounds, and each one's predictions of the rows `test`."""
        features, wanted, predicted = (
            list(self.setup.features.values()),
            wanted_outputs(self.setup.losses.values()),
            [],
        )

        def one_round(_: int, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            own = [features[each] for each in kept]
            without = np.setdiff1d(np.concatenate(features), np.concatenate(own))
            if len(test):
                predicted.append(
                    refit_and_predict(self.refitter, self.setup.model, wanted, (train, test), without)
                )
            count = min(
                len(kept) - self.least, math.ceil(self.step * len(kept)) if self.step < 1 else int(self.step)
            )
            values = self._importance(train, own, without) if count or not len(test) else np.zeros(len(kept))
            return values, np.argsort(np.argsort(values, kind="stable")) < count

        return eliminated(list(self.setup.features), self.least, one_round), predicted

    def _importance(self, train: np.ndarray, features: list[np.ndarray], without: np.ndarray) -> np.ndarray:
        refitter, rows = self.refitter, self.refitter.rows
        if refitter.drops:
            features = [own - np.searchsorted(without, own) for own in features]
        if self.kind == "wilks":
            shares = wilks_importance(last_step(refitter.fit(train, without).source)).importances
            if len(shares) != rows.table.n_columns - refitter.drops * len(without):
                raise ValueError(
                    'importance="wilks" needs a tree for the columns as they are. Use "permutation".'
                )
            return np.array([shares[own].sum() for own in features])
        fitted = None
        if self.kind == "sage":
            inner = make_splits(
                _INNER_FOLDS,
                rows.take(train),
                None if refitter.codes is None else refitter.codes[train],
                self.seed,
            )
            fitted, tested = refitter.fit(train[inner[0][0][0]], without).source, train[inner[0][0][1]]
        else:
            tested = train
        data = refitter.take(without, tested, train)
        labels = column_labels(data) or range(rows.table.n_features)
        options = {
            "loss": self.loss,
            "feature_groups": {
                ("kept", at): [labels[each] for each in own if each < len(labels)]
                for at, own in enumerate(features)
            },
            "sample_weight": rows.weights[tested],
            "groups": None if rows.clusters is None else rows.clusters[tested],
            "random_state": self.seed,
            "progress": False,
        }
        if fitted is not None:
            return (
                sage_importance(fitted, data, refitter.y[tested], tol=0.05, **options)
                .to_frame()["importance"]
                .to_numpy()[: len(features)]
            )
        function: Any = loco_importance if self.kind == "loco" else permutation_importance
        options |= {} if self.kind == "loco" else {"conditional": self.kind == "conditional", "n_repeats": 5}
        result = function(refitter.learner, data, refitter.y[tested], cv=_INNER_FOLDS, features=[], **options)
        return result.losses[result.loss].summary()["mean"]
