"""What the decompositions share as estimators, and what Parafac and Parafac2 share as models."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from pyimp._input.cells import blocks, check_signal
from pyimp._input.containers import read_samples
from pyimp._input.options import check_choice, check_count, check_flag, check_number, random_source
from pyimp._input.samples import LETTERS, Axis, Samples
from pyimp._runtime.memory import check_memory
from pyimp._runtime.random import RandomSource
from pyimp._runtime.wording import either, term
from pyimp.multiway._constrained.codes import INGREDIENTS, Constraint, match_constraints
from pyimp.multiway._constrained.modes import Mode, divide
from pyimp.multiway._cp import khatri_rao
from pyimp.multiway._diagnostics import FitWarning, consistency, generalised_cv
from pyimp.multiway._projection import Projection, SliceProjection
from pyimp.multiway._search import AS_IN_R, DEGENERATE, Problem, Settings, Starts, search, triple_cosine
from pyimp.multiway._tables import weight_tables
from pyimp.multiway._tensorly import finish, fit_alone, nonneg_axes, solver_kind

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TOL, MAX_ITER = 1e-10, 5000
R_TOL, R_MAX_ITER = 1e-4, 500


class Decomposition(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator, ABC):
    """A transformer from multiway samples to their weights on a few components.

    A subclass says what it offers: with `ragged`, samples may differ in their number of rows; with
    `unfolded`, all the cells of a sample form one mode; and with `supervised`, the fit sees the response.
    """

    ragged: ClassVar[bool] = False
    unfolded: ClassVar[bool] = False
    supervised: ClassVar[bool] = False
    nested: ClassVar[bool] = False  # Whether the first components are the same however many follow.
    n_components: int
    weights_: dict[str, np.ndarray]
    shared_modes_: tuple[str, ...]
    converged_: bool
    n_iter_: int
    triple_cosine_: float

    @abstractmethod
    def _check(self, samples: Samples) -> dict[str, int]:
        """Refuse faulty options, and return what limits the number of components, with each limit."""

    @abstractmethod
    def _fit(self, samples: Samples, y: Any) -> None:
        """Fit checked samples, and if `supervised` their response."""

    @abstractmethod
    def _forget(self, samples: Samples, unseen: np.ndarray) -> None:
        """Set to NaN the weights of the levels that lie wholly in the cells that no sample has."""

    def check(self, X: Any, name: str = "n_components") -> None:
        """Raise ValueError if a fit to `X` is ruled out. `name` is the caller's for `n_components`."""
        rank, samples = check_count(self.n_components, name), self._read(X)
        for reason, most in self._check(samples).items():
            if rank > most:
                raise ValueError(
                    f"{term(name)}={rank} is more than {reason} can carry. Ask for at most {most}."
                )
        check_signal(samples.values)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the model to `X`, which has samples on axis 0 and NaN in missing cells. `y` is ignored."""
        for fault in self.fit_quietly(X, y).faults().values():
            warnings.warn(f"{type(self).__name__} {fault}", FitWarning, stacklevel=2)
        return self

    def fit_quietly(self, X: Any, y: Any = None, *, name: str = "n_components") -> Self:
        """Fit with no `FitWarning`, for a caller that reports the `faults`. `name` is as in `check`.

        If the model is `supervised`, `y` holds numbers or class indicators, in the order of the samples.
        """
        self.check(samples := self._read(X), name)
        self._fit(samples, y)
        X, (first, *others) = samples.values, samples.axes
        self.sample_shape_ = X[0].shape[self.ragged :]
        self.n_features_in_ = int(np.prod(self.sample_shape_))
        self.axes_ = [Axis(first.name) if self.ragged else first, *others]
        self.sample_labels_ = samples.labels
        if np.isnan(X[0]).any():
            peaks = np.fmax.reduce([np.fmax.reduce(each) for each in X] if self.ragged else X)
            self._forget(samples, np.isnan(peaks))
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit the model, and return the fitted weights of the samples, (n_samples, n_components)."""
        samples = self._read(X)
        samples.check_order()
        return self.fit(samples, y).weights_["samples"].copy()

    def transform(self, X: Any) -> np.ndarray:
        """Return the weights of new samples, (n_samples, n_components), each found by itself.

        Labelled modes and levels are matched to those of the fit, in `axes_`.
        """
        return self._scores_of(X)

    def _scores_of(self, X: Any) -> np.ndarray:
        """Return what `transform` does, as an array whatever ``set_output`` says."""
        check_is_fitted(self)
        samples = self._read(X, like=self.axes_)
        samples.check_order()
        shape = samples.values[0].shape[self.ragged :]
        if shape != self.sample_shape_:
            raise ValueError(
                f"{term('X')} has {int(np.prod(shape))} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input: the shape {self.sample_shape_} in each "
                f"{'row of a slice' if self.ragged else 'sample'}, not {shape}."
                + either(" A single sample is [sample].", "")
            )
        return self._project(samples.values)

    def projection(self, X: np.ndarray) -> Projection | None:
        """Return how the weights of checked samples, one to a row, follow their cells, if by sums."""
        return None

    def slice_projection(self, X: Any) -> SliceProjection | None:
        """Return how the weights of checked slices follow their cells, if by sums over each row."""
        return None

    def _project(self, X: Any) -> np.ndarray:
        """Return the weights of checked samples. A model without a `projection` has its own way."""
        parts = (cast(Projection, self.projection(block)) for _, block in blocks(X))
        return np.vstack([each.weights(np.zeros((1, len(each.patterns), 1)))[0].T for each in parts])

    def _read(self, X: Any, like: list[Axis] | None = None) -> Samples:
        return read_samples(X, ragged=self.ragged, like=like, unstack=not self.unfolded)

    def faults(self) -> dict[str, str]:
        """Say what is wrong with the fit, under the keys "unconverged", "degenerate" and "idle"."""
        faults = {}
        if not self.converged_:
            faults["unconverged"] = (
                f"did not converge in {self.n_iter_} sweeps. Raise {term('max_iter')}, or fit fewer "
                "components."
            )
        if self.triple_cosine_ < DEGENERATE:
            faults["degenerate"] = (
                f"is degenerate: two components largely cancel (triple cosine {self.triple_cosine_:.3f}), so "
                "neither can be read alone. Fit fewer components, or make a mode 'nonneg' or 'orthog'."
            )
        if not self.weights_["samples"].any(axis=0).all():
            faults["idle"] = "has a component that fits nothing. Fit fewer, or relax the constraints."
        return faults

    def weight_tables(self, modes: Mapping[Any, Any] | None = None) -> dict[Any, pd.DataFrame]:
        """Return the weights of each shared mode under its name, as a frame of levels by components.

        Names and labels are those of the fitted data. `modes` replaces them: it maps a name for each of
        A, B (and C), in that order, to the labels of its levels or to None.
        """
        check_is_fitted(self)
        return weight_tables(self, modes)

    def plot(self, kind: str = "heatmap", *, modes: Mapping[Any, Any] | None = None) -> "Figure":
        """Draw the `weight_tables` as a "heatmap", as "lines" or as "bars", like ``plotcpfa``."""
        from pyimp.plots.weights import KINDS, weights_figure

        tables = {mode: table.dropna() for mode, table in self.weight_tables(modes).items()}
        return weights_figure(check_choice(kind, "kind", KINDS), tables, tables, tables)

    @property
    def decomposition_(self) -> Any:
        """The model as TensorLy's ``CPTensor``, samples first. For PCA, of the centred, unfolded matrix."""
        from tensorly.cp_tensor import CPTensor

        return CPTensor((None, [self.weights_[name].copy() for name in ("samples", *self.shared_modes_)]))

    @property
    def _n_features_out(self) -> int:
        return self.weights_["samples"].shape[1]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        return tags


def centred_limit(X: Any) -> dict[str, int]:
    """Return how many components the samples can carry once they are centred, as `_check` does."""
    if len(X) > 1 and np.array_equal(np.fmin.reduce(X), np.fmax.reduce(X), equal_nan=True):
        raise ValueError(f"All samples of {term('X')} are equal, so there are no components to find.")
    return {f"n_samples={len(X)} and n_features={X[0].size}, once centred,": min(len(X) - 1, X[0].size)}


def leading_signs(rows: np.ndarray) -> np.ndarray:
    """Return, as a column, the signs that make the largest entry of each row positive."""
    return np.where(rows.max(axis=1) >= -rows.min(axis=1), 1.0, -1.0)[:, None]


@dataclass(eq=False, repr=False)
class Alternating(Decomposition):
    """A model fitted by alternating least squares from many starts. Factors are (R, levels) inside."""

    n_components: int = 3
    _: KW_ONLY
    constraints: Any = None
    n_starts: int = 10
    tol: float | None = None
    max_iter: int | None = None
    solver: Any = "auto"
    random_state: Any = None
    r_compatible: bool = False

    def _settings(self) -> Settings:
        as_r = check_flag(self.r_compatible, "r_compatible")
        # A seed can be tried out without using it up, unlike a generator.
        if np.isscalar(self.random_state):
            random_source(self.random_state, r_compatible=as_r)
        if isinstance(self.solver, str) or solver_kind(self.solver) != (
            "parafac2" if self.ragged else "parafac"
        ):
            check_choice(self.solver, "solver, unless it is TensorLy's for this model,", ["auto", "tensorly"])
        elif any(each is not None for each in (self.constraints, self.tol, self.max_iter)):
            raise ValueError("A TensorLy instance has its own constraints and stopping rule. Set them there.")
        if as_r and self.solver != "auto":
            raise ValueError("r_compatible follows R's sweeps, and TensorLy its own. Choose one of them.")
        tol, max_iter = (R_TOL, R_MAX_ITER) if as_r else (TOL, MAX_ITER)
        return Settings(
            rank=check_count(self.n_components, "n_components"),
            n_starts=check_count(self.n_starts, "n_starts"),
            tol=tol if self.tol is None else check_number(self.tol, "tol", 0, 1),
            max_iter=max_iter if self.max_iter is None else check_count(self.max_iter, "max_iter"),
            **AS_IN_R if as_r else {"stop_degenerate": self.tol is None},
        )

    def _constraints(self, samples: Samples) -> dict[str, Constraint]:
        """Return the constraint on each of A, B, (C) and samples."""
        if len(samples.axes) not in (2, 3):
            raise ValueError(
                f"{type(self).__name__} needs 3- or 4-way data, in which each sample has 2 or 3 axes; got "
                f"samples of shape {samples.values[0].shape}. For a matrix use PCA."
            )
        names = [*LETTERS[: len(samples.axes)], "samples"]
        nonneg = [] if isinstance(self.solver, str) else nonneg_axes(self.solver, len(names))
        if self.ragged and not self.r_compatible:
            nonneg = [0, *(axis for axis in nonneg if axis > 1)]
        # The samples are the first axis of the data, and the last of the modes.
        chosen = {
            name: Constraint("nonneg" if (m + 1) % len(names) in nonneg else "uncons")
            for m, name in enumerate(names)
        }
        return chosen | match_constraints(self.constraints, samples, ragged=self.ragged)

    def _modes(self, samples: Samples) -> list[Mode]:
        """Return the modes A (unless it is ragged), B, (C) and samples."""
        settings, chosen = self._settings(), self._constraints(samples)
        sized = list(zip(chosen, (*samples.values[0].shape, len(samples)), strict=True))[self.ragged :]
        return [Mode(name, chosen[name], size, settings.rank, settings.exact_shapes) for name, size in sized]

    def _check(self, samples: Samples) -> dict[str, int]:
        bound = [mode for mode in self._modes(samples) if "O" in mode.parts and mode.fixed is None]
        return {f"the orthogonal mode {mode.name!r}": mode.dimension for mode in bound}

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

    def _solve(self, problem: Problem, settings: Settings) -> Starts:
        """Return the best fit, and record which solver finished it."""
        source = random_source(self.random_state, r_compatible=self.r_compatible)
        # Beside the starts' own weights, a sweep holds a few arrays for one start or for a batch of them.
        cells = 2 * settings.n_starts * settings.rank * problem.edges[-1] + 4 * problem.cells_per_start
        check_memory(
            8.0 * (cells + (self.solver != "auto") * 4 * problem.size),
            f"Fitting {settings.rank} component(s) from {settings.n_starts:,} start(s)",
            "Use fewer components, starts or levels.",
        )
        if self.solver == "auto":
            start = search(problem, _draw_starts(problem, settings, source), settings, source)
            best = (finish(problem, start, settings) if settings.hand_over else None) or start
        else:
            start, best = None, fit_alone(problem, self.solver, settings, source)
        self.solver_ = "pyimp" if best is start else "tensorly"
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


def _draw_starts(problem: Problem, settings: Settings, source: RandomSource) -> np.ndarray:
    """Draw the starting weights in R's order. Mode A needs none if it is solved before use."""
    undrawn = int(problem.modes[0].name == "A" and not (problem.holds_shapes and problem.modes[0].leads))
    drawn = any(mode.fixed is None and mode.start is None for mode in problem.modes[undrawn:])
    first = np.empty((settings.n_starts if drawn else 1, settings.rank, sum(m.size for m in problem.modes)))
    for start in first:
        for m, (mode, part) in enumerate(zip(problem.modes, problem.split(start), strict=True)):
            part[:] = 1 if m < undrawn and mode.fixed is None else mode.first_weights(source)
    return first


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
