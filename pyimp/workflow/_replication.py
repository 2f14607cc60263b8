"""Fitting replications: preprocess, decompose and project, then tune each method."""

import copy
import itertools
import warnings
import zlib
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from pyimp._input.cells import Values, take
from pyimp._runtime.estimators import parameters_named
from pyimp._runtime.memory import check_memory
from pyimp._runtime.parallel import Workers, one_thread
from pyimp._runtime.random import RandomSource
from pyimp._runtime.wording import element, position, term
from pyimp.multiway import Decomposition, FitWarning
from pyimp.workflow._methods import Classifier, Method
from pyimp.workflow._options import CPFAOptions
from pyimp.workflow._preprocess import Preprocessor, fit_steps
from pyimp.workflow._splits import Splitter
from pyimp.workflow._study import Study

# Keys of the branches of a replication's random source.
_SPLIT, _FOLDS, _STEPS, _STARTS, _METHOD = range(5)
_FAULTS = {
    "unconverged": "did not converge. Raise maxit, or lower nfac.",
    "degenerate": "are degenerate, so two components largely cancel and cannot be read one by one. "
    "Lower nfac, or constrain a mode.",
    "idle": "have a component that fits nothing. Lower nfac.",
}


@dataclass(frozen=True, eq=False)
class Draw:
    """The ids of one replication, and its source for everything that is still to be drawn."""

    train: np.ndarray
    test: np.ndarray
    folds: np.ndarray
    source: RandomSource


def draw_replication(study: Study, options: CPFAOptions, number: int, source: RandomSource) -> Draw:
    """Return one replication's split and folds: those given, or drawn ones."""
    splitter, folds = Splitter(study.y, study.groups, options.rules.stratify), options.foldid[number]
    train, test = (
        options.splits[number] if options.splits else splitter.split(options.ratio, source.branch(_SPLIT))
    )
    if options.seeds and not len(test):
        cause = f"{element('splits', number)} has" if options.splits else f"ratio={options.ratio} leaves"
        raise ValueError(f"{cause} no test samples. Hold some out, or use {term('tunecpfa')} to fit on all.")
    if folds is None:
        return Draw(train, test, splitter.folds(train, options.nfolds, source.branch(_FOLDS)), source)
    return Draw(train, test, splitter.check_folds(folds, train), source)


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


def fit_components(template: Decomposition, values: Values, source: RandomSource) -> Any:
    """Fit a clone of a component model in silence, with any starts from `source`, which it does not keep."""
    seeds = parameters_named(template, "random_state")
    model = clone(template).set_params(**dict.fromkeys(seeds, source))
    return model.fit_quietly(values, name="nfac").set_params(**dict.fromkeys(seeds))


def _decompose(study: Study, options: CPFAOptions, draw: Draw) -> tuple[Preprocessor, dict[int, Features]]:
    values, labels, z = study.samples.values, study.layout.classes[study.y[draw.train]], study.z
    preprocessor, train = fit_steps(
        options.steps,
        take(values, draw.train),
        labels,
        ragged=study.layout.ragged,
        seed=draw.source.seed(_STEPS),
    )
    test = preprocessor.transform(take(values, draw.test)) if len(draw.test) else None
    # A copy, because a cluster may run this task again, and R's single stream would have moved on.
    source, features = copy.deepcopy(draw.source), {}
    for nfac, template in options.models.items():
        model = fit_components(template, train, source.branch(_STARTS, nfac))
        weights = model.weights_["samples"]
        projected = np.empty((0, nfac)) if test is None else model.transform(test)
        features[nfac] = _standardised(
            model,
            np.hstack([weights, z[draw.train]]),
            np.hstack([projected, z[draw.test]]),
            options.compscale,
        )
    return preprocessor, features


def _check_feasible(study: Study, options: CPFAOptions, draws: list[Draw], workers: Workers) -> None:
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
    if not options.steps:
        for model in options.models.values():
            model.check(values[: min(len(draw.train) for draw in draws)], "nfac")
    at_once = min(workers.count, len(draws))
    check_memory(
        (3 if options.steps else 1.25) * at_once * study.samples.nbytes,
        f"Fitting {at_once} replication(s) at a time",
        f"Lower {term('n_jobs')}, or use fewer samples or levels.",
    )


def fit_replications(
    study: Study, options: CPFAOptions, draws: list[Draw], workers: Workers
) -> list[Replication]:
    """Fit every model and method on each draw's training samples."""
    _check_feasible(study, options, draws, workers)
    weights = [options.weights_for(study.y[draw.train]) for draw in draws]
    # The quick methods come first in the list, and last here, so that the workers finish together.
    keys = list(itertools.product(options.methods[::-1], options.models, range(len(draws))))

    def tuning(method: Method, nfac: int, number: int) -> tuple[Any, ...]:
        draw, features = draws[number], parts[number][1][nfac]
        seed = draw.source.seed(_METHOD, nfac, zlib.crc32(method.name.encode()))
        return method, features.train, study.y[draw.train], draw.folds, weights[number], seed

    # The matrices are small, so BLAS threads cost time, and their rounding would tie results to n_jobs.
    with one_thread:
        parts = list(
            workers.map(
                _decompose, zip(draws), shared=(study, options), total=len(draws), description="components"
            )
        )
        fits = workers.map(
            Method.fit, itertools.starmap(tuning, keys), total=len(keys), description="classifiers"
        )
        tuned = dict(zip(keys, fits, strict=True))
    replications = []
    for number, draw in enumerate(draws):
        classifiers = {
            nfac: {each.name: tuned[each, nfac, number] for each in options.methods}
            for nfac in options.models
        }
        replications.append(
            Replication(draw.train, draw.test, draw.folds, weights[number], *parts[number], classifiers)
        )
    return replications


def fit_problems(replications: list[Replication]) -> list[str]:
    """Describe the component models that did not converge or are degenerate."""
    models = {nfac: [each.features[nfac].model for each in replications] for nfac in replications[0].features}
    return [line for nfac, each in models.items() for line in model_problems(nfac, each)]


def model_problems(nfac: int, models: list[Decomposition]) -> list[str]:
    """Count the faults among the fits of one nfac."""
    counts = Counter(fault for model in models for fault in model.faults())
    return [f"nfac={nfac}: {count} of {len(models)} fits {_FAULTS[fault]}" for fault, count in counts.items()]


def warn_of(problems: list[str]) -> None:
    """Warn the caller of a function that `takes` its arguments."""
    for line in problems:
        warnings.warn(line, FitWarning, stacklevel=4)
