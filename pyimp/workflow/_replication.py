"""Fitting replications: preprocess, decompose and project, then tune each method."""

import copy
import itertools
import warnings
import zlib
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from pyimp._input.cells import Values, take
from pyimp._input.options import check_choice, random_source
from pyimp._runtime.estimators import parameters_named
from pyimp._runtime.memory import check_memory
from pyimp._runtime.parallel import Workers, one_thread
from pyimp._runtime.random import RandomSource
from pyimp._runtime.wording import element, position, term
from pyimp.multiway import Decomposition, FitWarning
from pyimp.workflow._methods import Classifier, Method
from pyimp.workflow._options import CPFAOptions
from pyimp.workflow._preprocess import Preprocessor, fit_steps, sees_response
from pyimp.workflow._splits import Splitter
from pyimp.workflow._study import Study
from pyimp.workflow.task import Task
from pyimp.workflow.views.hints import preprocessing_hints
from pyimp.workflow.views.samples import mean_squared_residuals

# Keys of the branches of a replication's random source.
_SPLIT, _FOLDS, _STEPS, _STARTS, _METHOD, _REFIT = range(6)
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
    splitter = Splitter(study.strata, study.groups, options.rules.stratify, options.in_order)
    folds = options.foldid[number]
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
    model : fitted Parafac, Parafac2, PCA or NPLS
    center, scale : ndarray of shape (n_features,)
        Learnt from the training rows.
    train, test : ndarray of shape (n_rows, n_features)
        Centred and scaled, in the model's own order of components.
    residuals : ndarray of shape (n_train + n_test,)
        The mean square of what the components leave of each sample. Results saved by pyimp 0.1.0 have None.
    """

    model: Any
    center: np.ndarray
    scale: np.ndarray
    train: np.ndarray
    test: np.ndarray
    residuals: np.ndarray | None

    def sample_weights(self, nfac: int, ids: np.ndarray, n_samples: int) -> np.ndarray:
        """Return the unscaled weights of the training and test samples in the rows `ids`; 0 elsewhere."""
        weights = np.zeros((n_samples, nfac))
        weights[ids] = (np.vstack([self.train, self.test]) * self.scale + self.center)[:, :nfac]
        return weights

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
    hints : list of str
        What the preprocessed training samples seem to lack. Only the first replication has any.
    """

    train: np.ndarray
    test: np.ndarray
    folds: np.ndarray
    class_weights: np.ndarray | None
    preprocessor: Preprocessor
    features: dict[int, Features]
    classifiers: dict[int, dict[str, Classifier]]
    hints: list[str]

    @property
    def is_supervised(self) -> bool:
        """Whether the response had a part in making the features."""
        model = next(iter(self.features.values())).model
        return model.supervised or any(map(sees_response, self.preprocessor.steps))

    def choose(
        self, task: Task, nfac: Any = None, method: Any = None, *, prefer_sound: bool
    ) -> tuple[int, str]:
        """Return the nfac and method of least cross-validated error, keeping to those given.

        The first wins a tie. With `prefer_sound`, a degenerate fit yields to one within a standard error.
        """
        errors = {
            (count, name): classifier.error_rate
            for count, by_method in self.classifiers.items()
            if nfac is None or count == check_choice(nfac, "nfac", self.classifiers)
            for name, classifier in by_method.items()
            if method is None or name == check_choice(method, "method", by_method)
        }
        limit = min(errors.values()) + task.error_margin(min(errors.values()), len(self.train))
        sound = {
            key: error
            for key, error in errors.items()
            if prefer_sound and error <= limit and "degenerate" not in self.features[key[0]].model.faults()
        }
        errors = sound or errors
        return next(key for key, error in errors.items() if error <= min(errors.values()) * (1 + 1e-12))

    def sample_weights(self, nfac: int, n_samples: int) -> np.ndarray:
        """Return the unscaled component weights of all samples; 0 for those in neither set."""
        return self.features[nfac].sample_weights(nfac, np.r_[self.train, self.test], n_samples)

    def tuning_rows(self) -> list[dict[str, Any]]:
        """Return the winning grid point and its error for each nfac and method."""
        return [
            {"nfac": nfac, "method": name, "cv_error": None}
            | {key: column.iloc[classifier.best] for key, column in classifier.grid.items()}
            for nfac, by_method in self.classifiers.items()
            for name, classifier in by_method.items()
        ]


def _scaling(train: np.ndarray, compscale: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the centre and the scale of the features."""
    if not compscale:
        return np.zeros(train.shape[1]), np.ones(train.shape[1])
    # Unlike a sum of squares, hypot neither overflows nor vanishes in extreme units.
    center = train.mean(axis=0)
    spread = np.hypot.reduce(train - center, axis=0) / np.sqrt(len(train) - 1)
    # The spread of a constant column is only the rounding of its mean.
    return center, np.where(spread > 1e-14 * np.abs(center), spread, 1.0)


def fit_components(
    template: Decomposition, values: Values, source: RandomSource, targets: np.ndarray | None = None
) -> Any:
    """Fit a clone of a component model in silence, with any starts from `source`, which it does not keep."""
    seeds = parameters_named(template, "random_state")
    model = clone(template).set_params(**dict.fromkeys(seeds, source))
    return model.fit_quietly(values, targets, name="nfac").set_params(**dict.fromkeys(seeds))


def decompose(
    study: Study, options: CPFAOptions, draw: Draw, hinting: bool = False
) -> tuple[Preprocessor, dict[int, Features], list[str]]:
    """Fit the steps and each component model to a draw's training samples, and project its test samples."""
    values, y, task = study.samples.values, study.y[draw.train], study.layout.task
    preprocessor, train = fit_steps(
        options.steps,
        take(values, draw.train),
        task.decode(y),
        ragged=study.layout.ragged,
        seed=draw.source.seed(_STEPS),
    )
    test = preprocessor.transform(take(values, draw.test)) if len(draw.test) else None
    # A copy, because a cluster may run this task again, and R's single stream would have moved on.
    source, features = copy.deepcopy(draw.source), {}
    for nfac, template in options.models.items():
        model = fit_components(template, train, source.branch(_STARTS, nfac), task.targets(y))
        parts = [(train, model.weights_["samples"])] + (
            [] if test is None else [(test, model.transform(test))]
        )
        rows = np.hstack([np.vstack([each for _, each in parts]), study.z[np.r_[draw.train, draw.test]]])
        center, scale = _scaling(rows[: len(y)], options.compscale)
        residuals = np.concatenate([mean_squared_residuals(model, *each) for each in parts])
        rows = (rows - center) / scale
        features[nfac] = Features(model, center, scale, rows[: len(y)], rows[len(y) :], residuals)
    hints = preprocessing_hints(train, study.layout.axes, options.steps) if hinting else []
    return preprocessor, features, hints


def _features_by_fold(study: Study, options: CPFAOptions, draw: Draw) -> dict[int, np.ndarray]:
    """Remake the training features without each fold, from the first step or model that sees the response.

    Each nfac gets an array of shape (n_folds, n_train, n_features).
    """
    task, y, ragged = study.layout.task, study.y[draw.train], study.layout.ragged
    blind = list(itertools.takewhile(lambda step: not sees_response(step), options.steps))
    values = take(study.samples.values, draw.train)
    values = fit_steps(blind, values, task.decode(y), ragged=ragged, seed=draw.source.seed(_STEPS))[1]
    z, largest = study.z[draw.train], max(options.models)
    found = {nfac: np.zeros((draw.folds.max() + 1, len(y), nfac + z.shape[1])) for nfac in options.models}
    for fold in range(draw.folds.max() + 1):
        held_out, rest = np.flatnonzero(draw.folds == fold), np.flatnonzero(draw.folds != fold)
        if not np.ptp(y[rest]):
            continue  # Tuning answers with that one response, whatever the features.
        source = random_source(draw.source.seed(_REFIT, fold))
        steps, train = fit_steps(
            options.steps[len(blind) :],
            take(values, rest),
            task.decode(y[rest]),
            ragged=ragged,
            seed=source.seed(),
        )
        new, weights = steps.transform(take(values, held_out)), np.empty((len(y), largest))
        for nfac, template in reversed(options.models.items()):
            if nfac == largest or not template.nested:
                model = fit_components(template, train, source.branch(nfac), task.targets(y[rest]))
                weights[rest, :nfac], weights[held_out, :nfac] = (
                    model.weights_["samples"],
                    model.transform(new),
                )
            rows = np.hstack([weights[:, :nfac], z])
            center, scale = _scaling(rows[rest], options.compscale)
            found[nfac][fold] = (rows - center) / scale
    return found


def _prepare(study: Study, options: CPFAOptions, draw: Draw, number: int) -> tuple[Any, ...]:
    sees = any(map(sees_response, options.steps)) or any(each.supervised for each in options.models.values())
    return *decompose(study, options, draw, number == 0), _features_by_fold(
        study, options, draw
    ) if sees else {}


def _check_feasible(study: Study, options: CPFAOptions, draws: list[Draw], workers: Workers) -> None:
    """Refuse, before anything is fitted, what would fail in some replication."""
    values = study.samples.values
    for number, draw in enumerate(draws):
        where = f"The training samples of replication {position(number)}"
        study.layout.task.check_training(study.y[draw.train], where)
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
    weights = [
        study.layout.task.weights(study.y[draw.train], options.class_weights, options.prior) for draw in draws
    ]
    # The quick methods come first in the list, and last here, so that the workers finish together.
    keys = list(itertools.product(options.methods[::-1], options.models, range(len(draws))))

    def tuning(method: Method, nfac: int, number: int) -> tuple[Any, ...]:
        draw, (_, features, _, by_fold) = draws[number], parts[number]
        seed = draw.source.seed(_METHOD, nfac, zlib.crc32(method.name.encode()))
        y = study.y[draw.train]
        return method, features[nfac].train, y, draw.folds, weights[number], seed, by_fold.get(nfac)

    # The matrices are small, so BLAS threads cost time, and their rounding would tie results to n_jobs.
    with one_thread:
        parts = list(
            workers.map(
                _prepare,
                zip(draws, itertools.count()),
                shared=(study, options),
                total=len(draws),
                description="components",
            )
        )
        fits = workers.map(
            Method.fit, itertools.starmap(tuning, keys), total=len(keys), description="methods"
        )
        tuned = dict(zip(keys, fits, strict=True))
    replications = []
    for number, draw in enumerate(draws):
        classifiers = {
            nfac: {each.name: tuned[each, nfac, number] for each in options.methods}
            for nfac in options.models
        }
        steps, features, hints, _ = parts[number]
        replications.append(
            Replication(
                draw.train, draw.test, draw.folds, weights[number], steps, features, classifiers, hints
            )
        )
    return replications


def fit_problems(replications: list[Replication], only: Collection[int] | None = None) -> list[str]:
    """Describe the component models that did not converge or are degenerate, of all nfac or `only` some."""
    models = {
        nfac: [each.features[nfac].model for each in replications]
        for nfac in only or replications[0].features
    }
    return [line for nfac, each in models.items() for line in model_problems(nfac, each)]


def model_problems(nfac: int, models: list[Decomposition]) -> list[str]:
    """Count the faults among the fits of one nfac."""
    counts = Counter(fault for model in models for fault in model.faults())
    return [f"nfac={nfac}: {count} of {len(models)} fits {_FAULTS[fault]}" for fault, count in counts.items()]


def warn_of(problems: list[str]) -> None:
    """Warn the caller of a function that `takes` its arguments."""
    for line in problems:
        warnings.warn(line, FitWarning, stacklevel=4)
