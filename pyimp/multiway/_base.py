"""What the three decompositions share as estimators, and what Parafac and Parafac2 share as models."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from pyimp._input.cells import Values
from pyimp._input.containers import read_samples
from pyimp._input.options import check_count, check_flag, check_number, random_source
from pyimp._input.samples import Axis, Samples
from pyimp._runtime.wording import either, term
from pyimp.multiway._constraints import INGREDIENTS, Constraint, match_constraints, read_constraints
from pyimp.multiway._cp import khatri_rao
from pyimp.multiway._diagnostics import FitWarning, consistency, generalised_cv
from pyimp.multiway._modes import Mode, divide
from pyimp.multiway._search import DEGENERATE, Problem, Settings, Starts, search, triple_cosine

TOL, MAX_ITER = 1e-10, 5000
R_TOL, R_MAX_ITER = 1e-4, 500
# TensorLy copies the data several times, which only an array up to this size can afford.
LARGEST_FINISHED = 2**23


class Decomposition(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator, ABC):
    """A transformer from multiway samples to their weights on a few components."""

    _ragged = False
    _unstack = True
    weights_: dict[str, np.ndarray]
    converged_: bool
    n_iter_: int
    triple_cosine_: float

    @abstractmethod
    def _check(self, samples: Samples) -> None:
        """Raise ValueError if the options, or their match with the samples, rule out a fit."""

    @abstractmethod
    def _fit(self, samples: Samples) -> None:
        """Fit checked samples."""

    @abstractmethod
    def _project(self, X: Any) -> np.ndarray:
        """Return the weights of checked samples."""

    @abstractmethod
    def _forget(self, samples: Samples, unseen: np.ndarray) -> None:
        """Set to NaN the weights of the levels that lie wholly in the cells that no sample has."""

    def check(self, X: Any) -> None:
        """Raise ValueError if the options, or their match with `X`, rule out a fit."""
        self._check(self._read(X))

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the model to `X`, which has samples on axis 0 and NaN in missing cells. `y` is ignored."""
        return self.fit_quietly(X)._warn()

    def fit_quietly(self, X: Any) -> Self:
        """Fit the model with no `FitWarning`, for a caller that reports its `problems` itself."""
        return self._fit_samples(self._read(X))

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit the model, and return the fitted weights of the samples, (n_samples, n_components)."""
        samples = self._read(X)
        samples.check_order()
        return self._fit_samples(samples)._warn().weights_["samples"].copy()

    def transform(self, X: Any) -> np.ndarray:
        """Return the weights of new samples, (n_samples, n_components), each found by itself.

        Labelled modes and levels are matched to those of the fit, in `axes_`.
        """
        check_is_fitted(self)
        samples = self._read(X, like=self.axes_)
        samples.check_order()
        shape = samples.values[0].shape[self._ragged :]
        if shape != self.sample_shape_:
            raise ValueError(
                f"{term('X')} has {int(np.prod(shape))} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input: the shape {self.sample_shape_} in each "
                f"{'row of a slice' if self._ragged else 'sample'}, not {shape}."
                + either(" A single sample is [sample].", "")
            )
        return self._project(samples.values)

    def _read(self, X: Any, like: list[Axis] | None = None) -> Samples:
        return read_samples(X, ragged=self._ragged, like=like, unstack=self._unstack)

    def _fit_samples(self, samples: Samples) -> Self:
        self._check(samples)
        self._fit(samples)
        X, (first, *others) = samples.values, samples.axes
        self.sample_shape_ = X[0].shape[self._ragged :]
        self.n_features_in_ = int(np.prod(self.sample_shape_))
        self.axes_ = [Axis(first.name) if self._ragged else first, *others]
        self.sample_labels_ = samples.labels
        if np.isnan(X[0]).any():
            peaks = np.fmax.reduce([np.fmax.reduce(each) for each in X] if self._ragged else X)
            self._forget(samples, np.isnan(peaks))
        return self

    def _warn(self) -> Self:
        for problem in self.problems():
            warnings.warn(f"{type(self).__name__} {problem}", FitWarning, stacklevel=3)
        return self

    def problems(self) -> list[str]:
        """Describe what is wrong with the fit: the text of each `FitWarning`."""
        problems = []
        if not self.converged_:
            problems.append(
                f"did not converge in {self.n_iter_} sweeps. Raise max_iter, or fit fewer components."
            )
        if self.triple_cosine_ < DEGENERATE:
            problems.append(
                f"is degenerate: two components largely cancel (triple cosine {self.triple_cosine_:.3f}), so "
                "neither can be read alone. Fit fewer components, or make a mode 'nonneg' or 'orthog'."
            )
        if not self.weights_["samples"].any(axis=0).all():
            problems.append("has a component that fits nothing. Fit fewer, or relax the constraints.")
        return problems

    @property
    def _n_features_out(self) -> int:
        return self.weights_["samples"].shape[1]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        return tags


def leading_signs(rows: np.ndarray) -> np.ndarray:
    """Return, as a column, the signs that make the largest entry of each row positive."""
    return np.where(rows.max(axis=1) >= -rows.min(axis=1), 1.0, -1.0)[:, None]


class Alternating(Decomposition):
    """A model fitted by alternating least squares from many starts. Factors are (R, levels) inside."""

    def __init__(
        self,
        n_components: int = 3,
        *,
        constraints: Any = None,
        n_starts: int = 10,
        tol: float | None = None,
        max_iter: int | None = None,
        random_state: Any = None,
        r_compatible: bool = False,
    ) -> None:
        self.n_components = n_components
        self.constraints = constraints
        self.n_starts = n_starts
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.r_compatible = r_compatible

    def _settings(self) -> Settings:
        as_r = check_flag(self.r_compatible, "r_compatible")
        # A seed can be tried out without using it up, unlike a generator.
        if np.isscalar(self.random_state):
            random_source(self.random_state, r_compatible=as_r)
        tol, max_iter = (R_TOL, R_MAX_ITER) if as_r else (TOL, MAX_ITER)
        return Settings(
            rank=check_count(self.n_components, "n_components"),
            n_starts=check_count(self.n_starts, "n_starts"),
            tol=tol if self.tol is None else check_number(self.tol, "tol", 0, 1),
            max_iter=max_iter if self.max_iter is None else check_count(self.max_iter, "max_iter"),
            accelerate=not as_r,
            stop_degenerate=self.tol is None and not as_r,
            standardise=not as_r,
        )

    def _constraints(self, samples: Samples, sample_code: str = "uncons") -> dict[str, Constraint]:
        matched = match_constraints(self.constraints, samples, ragged=self._ragged)
        return read_constraints(matched, len(samples.axes) + 1, sample_code)

    def _forget(self, samples: Samples, unseen: np.ndarray) -> None:
        for axis, name in enumerate(self.shared_modes_):
            constraint = self._constraints(samples)[name]
            # Given weights are known, and a smooth curve spans a gap.
            if constraint.fixed is None and "S" not in INGREDIENTS[constraint.code]:
                levels = np.moveaxis(unseen, axis, 0).reshape(unseen.shape[axis], -1)
                self.weights_[name][levels.all(axis=1)] = np.nan

    def _patterns(self) -> np.ndarray:
        """Return each component's cells, (R, cells). Levels without a weight have no say in a projection."""
        return np.nan_to_num(khatri_rao([self.weights_[name].T for name in self.shared_modes_]))

    def _check_ways(self, X: Values) -> None:
        if X[0].ndim not in (2, 3):
            raise ValueError(
                f"{type(self).__name__} needs 3- or 4-way data, in which each sample has 2 or 3 axes; got "
                f"samples of shape {X[0].shape}. For a matrix use PCA."
            )

    def _check_rank(self, rank: int, most: int, reason: str) -> None:
        if rank > most:
            raise ValueError(
                f"{term('n_components')}={rank} is more than {reason} can carry. Ask for at most {most}."
            )

    def _search(self, problem: Problem, settings: Settings, undrawn: int) -> Starts:
        """Draw the starts in R's order, but not the first `undrawn` modes, which are solved before use."""
        source = random_source(self.random_state, r_compatible=self.r_compatible)
        drawn = any(mode.fixed is None and mode.start is None for mode in problem.modes[undrawn:])
        first = np.empty(
            (settings.n_starts if drawn else 1, settings.rank, sum(m.size for m in problem.modes))
        )
        for start in first:
            for m, (mode, part) in enumerate(zip(problem.modes, problem.split(start), strict=True)):
                part[:] = 1 if m < undrawn and mode.fixed is None else mode.first_weights(source)
        best = search(problem, first, settings, source)
        self.converged_, self.n_iter_ = bool(best.converged[0]), int(best.sweeps[0])
        return best

    def _record(self, modes: list[Mode], factors: list[np.ndarray], core: np.ndarray) -> None:
        self.weights_ = {mode.name: each.T.copy() for mode, each in zip(modes, factors, strict=True)}
        self.shared_modes_ = tuple(mode.name for mode in modes[:-1] if mode.name != "G")
        self.nonneg_samples_ = modes[-1].nonneg
        self.core_consistency_ = consistency(core)
        self.triple_cosine_ = float(triple_cosine(factors))

    def _record_fit(self, error: float, total: float, cells: int, freedom: dict[str, int]) -> None:
        """Record the fit. Each free mode but the last gives up one scale for each component."""
        for name in [name for name, count in freedom.items() if count][:-1]:
            freedom[name] -= self._n_features_out
        self.edf_, self.sse_, self.r2_ = freedom, error, 1 - error / total
        self.gcv_ = generalised_cv(error, cells, sum(freedom.values()))


def attempt(finish: Callable[[], Any]) -> Any:
    """Return what TensorLy's finishing gives, or None if it meets a singular system."""
    try:
        with np.errstate(all="raise", under="ignore"):
            return finish()
    except (np.linalg.LinAlgError, FloatingPointError):
        return None


def arrange(
    modes: list[Mode], factors: list[np.ndarray], standardise: bool, sign_order: list[int]
) -> list[np.ndarray]:
    """Fix the scale, sign and order of the components without changing the model.

    The last free mode takes the scale, and the first of `sign_order` whose sign is free takes the signs.
    """
    factors, free = list(factors), [m for m, mode in enumerate(modes) if mode.fixed is None]
    for m in free[:-1] if standardise or len(free) == len(modes) else ():
        sizes = np.linalg.norm(factors[m], axis=1, keepdims=True)
        sizes /= 1 if modes[m].name == "G" else np.sqrt(modes[m].size)
        factors[m], factors[free[-1]] = divide(factors[m], sizes), factors[free[-1]] * sizes
    signed = [m for m in sign_order if modes[m].sign_free]
    for m in signed[1:] if standardise else ():
        signs = leading_signs(factors[m])
        factors[m], factors[signed[0]] = factors[m] * signs, factors[signed[0]] * signs
    order = np.arange(len(factors[0]))
    if not any(mode.labelled for mode in modes):
        order = np.argsort(-(factors[-1] ** 2).sum(axis=1), kind="stable")
    return [each[order] for each in factors]
