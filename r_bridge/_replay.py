"""A pyimp run beside R's record of it, and the run repeated from R's intermediate results.

Repeating a stage from R's own inputs shows whether a gap arises in it or is inherited.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from pyimp.workflow import ComponentImportance, CPFAResult
from pyimp.workflow._alignment import align_components
from pyimp.workflow._methods import Classifier, check_methods
from pyimp.workflow._replication import Features, Replication
from pyimp.workflow._samples import Values

EXACT_METHODS = ("PLR", "RDA")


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
    """

    result: CPFAResult
    record: dict[str, Any]
    values: Values
    options: dict[str, Any]
    shuffling: dict[str, Any]
    importance: ComponentImportance | None
    n_refits: int

    def fits(self, nfac: int | None = None) -> Iterator[Fit]:
        """Yield the fits of one nfac, or of all, replication by replication."""
        for number, ours in enumerate(self.result.replications):
            for model in self.record["replications"][number]["models"]:
                if nfac in (None, model["nfac"]):
                    yield Fit(number, int(model["nfac"]), ours, self.result.y[ours.train], model)

    def retune(self, fit: Fit, method: str, seed: int = 0) -> Classifier:
        """Tune pyimp's classifier on R's training features."""
        grids = self.options.get("parameters")
        [search] = check_methods(method, grids, self.result.classes, weights_given=False)
        folds, weights = fit.replication.folds, fit.replication.class_weights
        return search.fit(fit.array("train_features"), fit.y, folds, weights, seed)

    @cached_property
    def replays(self) -> list[CPFAResult]:
        """The result as it is with R's features, tuned parameters and weights; one for each refit."""
        is_exact = set(self.result.methods) <= set(EXACT_METHODS)
        return (
            [self._replay(0)] * self.n_refits if is_exact else list(map(self._replay, range(self.n_refits)))
        )

    def _replay(self, seed: int) -> CPFAResult:
        replications = [replace(each, features={}, classifiers={}) for each in self.result.replications]
        labels: list[list[Any]] = [[] for _ in replications]
        for fit in self.fits():
            features = replace(fit.ours, train=fit.array("train_features"), test=fit.array("test_features"))
            own_seed = seed * len(replications) + fit.number
            classifiers = {name: _as_in_r(fit, name, own_seed) for name in self.result.methods}
            replications[fit.number].features[fit.nfac] = features
            replications[fit.number].classifiers[fit.nfac] = classifiers
            labels[fit.number].append(
                [each.predict_proba(features.test).argmax(1) for each in classifiers.values()]
            )
        alignment = dict(self.result.alignment)
        for nfac in [int(each["nfac"]) for each in self.record["alignment"]]:
            modes = list(alignment[nfac].congruence)
            weights = [{mode: fit.array(mode) for mode in modes} for fit in self.fits(nfac)]
            fits = [each | {"samples": np.ones((1, nfac))} for each in weights]
            alignment[nfac] = align_components(fits, modes, signs_multiply=False, reorder=True)
        predicted = [np.array(each) for each in labels]
        return replace(self.result, replications=replications, predicted=predicted, alignment=alignment)


def _as_in_r(fit: Fit, method: str, seed: int) -> Classifier:
    model = fit.refit(method, fit.theirs[method], seed)
    if method == "PLR":
        # glmnet stops a little short of the optimum, which can turn a prediction near the boundary.
        coefficients = np.atleast_2d(fit.theirs["PLR"]["coef"])
        model.intercept_, model.coef_ = coefficients[:, 0], coefficients[:, 1 : model.n_features_in_ + 1]
    return Classifier(model, pd.DataFrame(), 0)
