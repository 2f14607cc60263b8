"""Fitting replications: preprocess, decompose and project, then tune each method."""

import copy
import itertools
import warnings
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from pyimp._input.cells import Values, take
from pyimp._runtime.memory import check_memory
from pyimp._runtime.parallel import Workers, one_thread
from pyimp._runtime.random import RandomSource
from pyimp._runtime.wording import position, term
from pyimp.multiway import DEGENERATE, PCA, FitWarning
from pyimp.workflow._methods import Classifier, Method
from pyimp.workflow._plan import Plan
from pyimp.workflow._preprocess import Preprocessor, fit_steps
from pyimp.workflow._study import Study

# Keys of the branches of a replication's random source.
SPLIT, FOLDS, _STEPS, _STARTS, _METHOD = range(5)


@dataclass(frozen=True, eq=False)
class Draw:
    """The ids of one replication, and its source for everything that is still to be drawn."""

    train: np.ndarray
    test: np.ndarray
    folds: np.ndarray
    source: RandomSource


@dataclass(frozen=True, eq=False)
class Features:
    """One component model fitted to one training set, and the features ``[weights, z]`` that it gives.

    Attributes
    ----------
    model : fitted Parafac, Parafac2 or PCA
    center, scale : ndarray of shape (n_features,)
        Learnt from the training rows.
    train, test : ndarray of shape (n_rows, n_features)
        Centred and scaled, in the model's own order of components.
    """

    model: Any
    center: np.ndarray
    scale: np.ndarray
    train: np.ndarray
    test: np.ndarray

    def of(self, values: Values, z: np.ndarray) -> np.ndarray:
        """Return the features of new, preprocessed samples."""
        return (np.hstack([self.model.transform(values), z]) - self.center) / self.scale


@dataclass(frozen=True, eq=False)
class Replication:
    """All that was fitted on one training set.

    Attributes
    ----------
    train, test : int ndarray
        Positions of the samples.
    folds : int ndarray
        The fold of each training sample.
    features : dict of Features
        By nfac.
    classifiers : dict of dict of Classifier
        By nfac, then by method.
    """

    train: np.ndarray
    test: np.ndarray
    folds: np.ndarray
    class_weights: np.ndarray
    preprocessor: Preprocessor
    features: dict[int, Features]
    classifiers: dict[int, dict[str, Classifier]]

    def sample_weights(self, nfac: int, n_samples: int) -> np.ndarray:
        """Return the unscaled component weights of all samples; 0 for those in neither set."""
        features, weights = self.features[nfac], np.zeros((n_samples, nfac))
        scaled = np.vstack([features.train, features.test])
        weights[np.r_[self.train, self.test]] = (scaled * features.scale + features.center)[:, :nfac]
        return weights

    def tuning_rows(self) -> list[dict[str, Any]]:
        """Return the winning grid point and its error for each nfac and method."""
        return [
            {"nfac": nfac, "method": name, "cv_error": None}
            | {key: column.iloc[classifier.best] for key, column in classifier.grid.items()}
            for nfac, by_method in self.classifiers.items()
            for name, classifier in by_method.items()
        ]


def _standardised(model: Any, train: np.ndarray, test: np.ndarray, compscale: bool) -> Features:
    center, scale = np.zeros(train.shape[1]), np.ones(train.shape[1])
    if compscale:
        # Unlike a sum of squares, hypot neither overflows nor vanishes in extreme units.
        center = train.mean(axis=0)
        spread = np.hypot.reduce(train - center, axis=0) / np.sqrt(len(train) - 1)
        # The spread of a constant column is only the rounding of its mean.
        scale = np.where(spread > 1e-14 * np.abs(center), spread, 1.0)
    return Features(model, center, scale, (train - center) / scale, (test - center) / scale)


def fit_components(template: Any, values: Values, source: RandomSource) -> Any:
    """Fit a clone of a component model in silence, with starts from `source`, which it does not keep."""
    if isinstance(template, PCA):
        return clone(template).fit_quietly(values)
    return clone(template).set_params(random_state=source).fit_quietly(values).set_params(random_state=None)


def _decompose(study: Study, plan: Plan, draw: Draw) -> tuple[Preprocessor, dict[int, Features]]:
    values, labels, z = study.samples.values, study.layout.classes[study.y[draw.train]], study.z
    preprocessor, train = fit_steps(
        plan.steps,
        take(values, draw.train),
        labels,
        ragged=study.layout.ragged,
        seed=draw.source.seed(_STEPS),
    )
    test = preprocessor.transform(take(values, draw.test)) if len(draw.test) else None
    # A copy, because a cluster may run this task again, and R's single stream would have moved on.
    source, features = copy.deepcopy(draw.source), {}
    for nfac, template in plan.models.items():
        model = fit_components(template, train, source.branch(_STARTS, nfac))
        weights = model.weights_["samples"]
        projected = np.empty((0, nfac)) if test is None else model.transform(test)
        features[nfac] = _standardised(
            model, np.hstack([weights, z[draw.train]]), np.hstack([projected, z[draw.test]]), plan.compscale
        )
    return preprocessor, features


def _check_feasible(study: Study, plan: Plan, draws: list[Draw], workers: Workers) -> None:
    """Refuse, before anything is fitted, what would fail in some replication."""
    values, classes = study.samples.values, study.layout.classes.tolist()
    for number, draw in enumerate(draws):
        counts = np.bincount(study.y[draw.train], minlength=len(classes))
        if not counts.all():
            raise ValueError(
                f"The training samples of replication {position(number)} hold none of class "
                f"{classes[counts.argmin()]!r}. "
                "Change the splits, or leave them to the default stratified draw."
            )
    # Steps can change the shape, so then each model checks what it is given, still before it fits.
    if not plan.steps:
        for model in plan.models.values():
            try:
                model.check(values[: min(len(draw.train) for draw in draws)])
            except ValueError as error:
                message = str(error).replace("n_components", "nfac").replace("constraints", "const")
                raise ValueError(message) from None
    at_once = min(workers.count, len(draws))
    check_memory(
        (3 if plan.steps else 1.25) * at_once * study.samples.nbytes,
        f"Fitting {at_once} replication(s) at a time",
        f"Lower {term('n_jobs')}, or use fewer samples or levels.",
    )


def fit_replications(study: Study, plan: Plan, draws: list[Draw], workers: Workers) -> list[Replication]:
    """Fit every model and method of the plan on each draw's training samples."""
    _check_feasible(study, plan, draws, workers)
    weights = [plan.weighting.for_training(study.y[draw.train]) for draw in draws]
    # The quick methods come first in the list, and last here, so that the workers finish together.
    keys = list(itertools.product(plan.methods[::-1], plan.models, range(len(draws))))

    def tuning(method: Method, nfac: int, number: int) -> tuple[Any, ...]:
        draw, features = draws[number], parts[number][1][nfac]
        seed = draw.source.seed(_METHOD, nfac, zlib.crc32(method.name.encode()))
        return method, features.train, study.y[draw.train], draw.folds, weights[number], seed

    # The matrices are small, so BLAS threads cost time, and their rounding would tie results to n_jobs.
    with one_thread:
        parts = list(
            workers.map(
                _decompose, zip(draws), shared=(study, plan), total=len(draws), description="components"
            )
        )
        fits = workers.map(
            Method.fit, itertools.starmap(tuning, keys), total=len(keys), description="classifiers"
        )
        tuned = dict(zip(keys, fits, strict=True))
    replications = []
    for number, draw in enumerate(draws):
        classifiers = {
            nfac: {each.name: tuned[each, nfac, number] for each in plan.methods} for nfac in plan.models
        }
        replications.append(
            Replication(draw.train, draw.test, draw.folds, weights[number], *parts[number], classifiers)
        )
    for line in fit_problems(replications):
        warnings.warn(line, FitWarning, stacklevel=3)
    return replications


def fit_problems(replications: list[Replication]) -> list[str]:
    """Describe the component models that did not converge or are degenerate."""
    lines = []
    for nfac in replications[0].features:
        models = [each.features[nfac].model for each in replications]
        if count := sum(not model.converged_ for model in models):
            lines.append(
                f"nfac={nfac}: {count} of {len(models)} fits did not converge. Raise maxit, or lower nfac."
            )
        if count := sum(model.triple_cosine_ < DEGENERATE for model in models):
            lines.append(
                f"nfac={nfac}: {count} of {len(models)} fits are degenerate, so two components largely "
                "cancel and "
                "cannot be read one by one. Lower nfac, or constrain a mode."
            )
    return lines
