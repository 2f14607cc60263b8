"""A pyimp run beside R's record of it, and the run repeated from R's intermediate results.

Repeating a stage from R's own inputs shows whether a gap arises in it or is inherited.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import clone

from pyimp._input.cells import Values
from pyimp.evaluation import Importance
from pyimp.workflow import (
    MEASURES,
    Classifier,
    CPFAResult,
    Features,
    Replication,
    align_components,
    check_methods,
    pficpfa,
)

EXACT_METHODS = ("PLR", "RDA")
ROUNDING = 1e-10
# Neighbours on glmnet's path differ by a tenth.
_LAMBDA_TOLERANCE = 0.01
_KEYS = ["method", "metric", "nfac", "feature"]


@dataclass(frozen=True, eq=False)
class Fit:
    """One component model of one replication: pyimp's, and R's record of it."""

    number: int
    nfac: int
    replication: Replication
    y: np.ndarray
    theirs: dict[str, Any]

    @property
    def ours(self) -> Features:
        """The component model and the features of pyimp."""
        return self.replication.features[self.nfac]

    def array(self, name: str) -> np.ndarray:
        """Return one of R's matrices."""
        return np.ascontiguousarray(self.theirs[name], dtype=float)

    def refit(self, method: str, point: dict[str, Any], seed: int = 0) -> Any:
        """Fit pyimp's classifier to R's training features, at a grid point that R chose."""
        model = clone(self.replication.classifiers[self.nfac][method].estimator)
        settings = {name: point[name.rstrip("_")] for name in model.parameters}
        if "random_state" in model.get_params():
            settings["random_state"] = seed
        return model.set_params(**settings).fit(self.array("train_features"), self.y)


@dataclass(frozen=True, eq=False)
class Pair:
    """The two sides of one run.

    Attributes
    ----------
    record : dict
        R's `replications`, `alignment` and `importance`, laid out as in the recorded workflows.
    values : ndarray, or list of slices
        The samples, first axis first.
    options, shuffling : dict
        The arguments of R's cpfa, and those of pyimp's pficpfa.
    jittered : function, optional
        Returns R's record for data that differ by rounding alone.
    mimic : bool
        Whether the replays place GBM's cuts as xgboost does.
    """

    result: CPFAResult
    record: dict[str, Any]
    values: Values
    options: dict[str, Any]
    shuffling: dict[str, Any]
    importance: Importance | None
    n_refits: int
    jittered: Callable[[], dict[str, Any]] | None = None
    mimic: bool = False

    def fits(self, nfac: int | None = None) -> Iterator[Fit]:
        """Yield the fits of one nfac, or of all, replication by replication."""
        for number, ours in enumerate(self.result.replications):
            for model in self.record["replications"][number]["models"]:
                if nfac in (None, model["nfac"]):
                    yield Fit(number, int(model["nfac"]), ours, self.result.y[ours.train], model)

    def retune(self, fit: Fit, method: str, seed: int = 0) -> Classifier:
        """Tune pyimp's classifier on R's training features."""
        grids = self.options.get("parameters")
        [search] = check_methods(method, grids, self.result.task, self.result.rules, weights_given=False)
        folds, weights = fit.replication.folds, fit.replication.class_weights
        return search.fit(fit.array("train_features"), fit.y, folds, weights, seed)

    @cached_property
    def replays(self) -> list[CPFAResult]:
        """The result as it is with R's features, tuned parameters and weights; one for each refit."""
        is_exact = set(self.result.methods) <= set(EXACT_METHODS)
        return (
            [self._replay(0)] * self.n_refits if is_exact else list(map(self._replay, range(self.n_refits)))
        )

    @cached_property
    def mimicking(self) -> "Pair":
        """The same pair with `mimic` set."""
        return replace(self, mimic=True)

    @cached_property
    def their_importance(self) -> pd.DataFrame:
        """R's table, indexed by method, metric, nfac and feature."""
        table = pd.DataFrame(self.record["importance"]).assign(feature=lambda rows: rows["feature"] + 1)
        return table.set_index(_KEYS).sort_index()

    def importance_table(self, importance: Importance) -> pd.DataFrame:
        """Lay out pyimp's table as `their_importance` is."""
        table = importance.to_frame().loc[lambda rows: rows["metric"].isin(MEASURES)]
        table = table.set_index(_KEYS).sort_index()[self.their_importance.columns]
        # R drops an nfac of which safealign keeps only the target.
        return table[(table["n"] > 1) | table.index.isin(self.their_importance.index)]

    @cached_property
    def importance_draws(self) -> list[pd.DataFrame]:
        """The importance of each replay, with shuffles of its own."""
        shuffle: Any = partial(pficpfa, **self.shuffling)
        return [
            self.importance_table(shuffle(each, random_state=seed)) for seed, each in enumerate(self.replays)
        ]

    def _replay(self, seed: int) -> CPFAResult:
        replications = [replace(each, features={}, classifiers={}) for each in self.result.replications]
        labels: list[list[Any]] = [[] for _ in replications]
        for fit in self.fits():
            features = replace(fit.ours, train=fit.array("train_features"), test=fit.array("test_features"))
            own_seed = seed * len(replications) + fit.number
            classifiers = {name: _as_in_r(fit, name, own_seed, self.mimic) for name in self.result.methods}
            replications[fit.number].features[fit.nfac] = features
            replications[fit.number].classifiers[fit.nfac] = classifiers
            labels[fit.number].append([each.predict(features.test) for each in classifiers.values()])
        alignment = dict(self.result.alignment)
        for nfac in [int(each["nfac"]) for each in self.record["alignment"]]:
            modes = list(alignment[nfac].congruence)
            weights = [{mode: fit.array(mode) for mode in modes} for fit in self.fits(nfac)]
            fits = [each | {"samples": np.ones((1, nfac))} for each in weights]
            alignment[nfac] = align_components(fits, modes, signs_multiply=False, reorder=True)
        predicted = [np.array(each) for each in labels]
        return replace(self.result, replications=replications, predicted=predicted, alignment=alignment)


def _as_in_r(fit: Fit, method: str, seed: int, mimic: bool) -> Classifier:
    model = fit.refit(method, fit.theirs[method], seed)
    if method == "PLR":
        # glmnet stops a little short of the optimum, which can turn a prediction near the boundary.
        coefficients = np.atleast_2d(fit.theirs["PLR"]["coef"])
        # R predicts from the probability, in which a coefficient of 1e-16 leaves an exact tie.
        coefficients = np.where(expit(np.abs(coefficients)) == 0.5, 0, coefficients)
        model.intercept_, model.coef_ = coefficients[:, 0], coefficients[:, 1 : model.n_features_in_ + 1]
    elif mimic and method == "GBM":
        model = _RoundedDown(model, np.sort(fit.array("train_features"), axis=0))
    return Classifier(model, np.unique(fit.y), pd.DataFrame(), 0)


@dataclass(frozen=True, eq=False)
class _RoundedDown:
    """Trees that see each feature as the next training value below, as if they cut at the one above."""

    model: Any
    ranked: np.ndarray

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        ranks = [np.searchsorted(*both, side="right") for both in zip(self.ranked.T, X.T, strict=True)]
        below = np.maximum(np.transpose(ranks) - 1, 0)
        return self.model.predict_proba(np.take_along_axis(self.ranked, below, axis=0))

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.predict_proba(X).argmax(axis=1)


def grid_row(classifier: Classifier, point: dict[str, Any]) -> int | None:
    """Return the row of pyimp's grid that holds a point of R's."""
    grid = classifier.grid.drop(columns="cv_error").rename(columns={"rda_alpha": "alpha"})
    wanted = np.array([point[name] for name in grid])
    gaps = np.abs(grid.to_numpy(float) - wanted) / np.where(wanted > 0, wanted, 1)
    is_near = (gaps <= np.where(grid.columns == "lambda", _LAMBDA_TOLERANCE, 1e-9)).all(axis=1)
    return int(np.argmin(np.where(is_near, gaps.sum(axis=1), np.inf))) if is_near.any() else None


def listed_measures(measures: dict[str, Any]) -> np.ndarray:
    """Return R's eleven measures in pyimp's order."""
    return np.array([measures[name] for name in MEASURES], dtype=float)


def predicted_labels(result: CPFAResult, fit: Fit, method: str) -> np.ndarray:
    """Return the class codes that a result predicts for one fit's test samples."""
    return result.predicted[fit.number][result.nfac.index(fit.nfac), result.methods.index(method)]
