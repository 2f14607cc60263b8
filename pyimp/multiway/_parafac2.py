"""The Parafac2 estimator."""

import math
from typing import Any

import numpy as np

from pyimp._input.cells import Values, counted_sample, sum_of_squares
from pyimp._input.samples import Samples
from pyimp.multiway._base import Alternating, arrange
from pyimp.multiway._constrained.codes import INGREDIENTS, Constraint
from pyimp.multiway._constrained.modes import Mode, polar
from pyimp.multiway._cp import khatri_rao
from pyimp.multiway._diagnostics import assess
from pyimp.multiway._observed import damping
from pyimp.multiway._projection import SliceProjection
from pyimp.multiway._sliced.placing import Placer
from pyimp.multiway._sliced.stack import PROJECTION_CODES, Stack, free_rows
from pyimp.multiway._sliced.sweeps import Slices


class Parafac2(Alternating):
    """Parafac2 of slices that share their columns but may differ in their rows.

    The model is ``X[k] ~ P[k] @ G @ diag(samples[k]) @ B.T``, where each ``P[k]`` has orthonormal
    columns. Slices with a third axis get the weights C on it. `X` is an array with samples on axis 0, or
    a list of slices; it is neither centred nor scaled, and may have NaN in missing cells.

    Parameters
    ----------
    n_components : int, default 3
        At most the number of rows of the shortest slice.
    constraints : mapping or list, optional
        A code or a `Constraint` for any of "A", "B", "C" and "samples", or a list of one for each mode
        in that order. "A", the mode of the rows, takes "uncons", "orthog", "ortnon", "ortsmo", "orsmpe",
        "smooth" or "smoper"; its `fixed`, `start` and `structure` apply to G. "samples" is "nonneg" by
        default, because the data cannot tell the sign of a sample's weight.
    n_starts, tol, max_iter, solver, random_state
        As in `Parafac`. An instance for `solver` is TensorLy's ``Parafac2``.
    r_compatible : bool, default False
        Use the starts, sweeps, stopping rule and unconstrained sample mode of R's
        ``multiway::parafac2`` after ``set.seed(random_state)``, and leave signs as they fall.

    Attributes
    ----------
    weights_ : dict of ndarray of shape (levels, n_components)
        For "G", "B", ("C") and "samples". G is symmetric, with columns of length 1. Those of B and C
        have mean square 1 and, where the sign is free, a positive largest entry. The largest component
        comes first.
    projections_ : list of ndarray of shape (rows, n_components)
        ``P[k]`` of each fitted slice. Its weights on the rows are ``P[k] @ G``.
    axes_, sample_labels_, shared_modes_
        As in `Parafac`.
    sse_, r2_, edf_, gcv_, core_consistency_, triple_cosine_, converged_, n_iter_, solver_
        As in `Parafac`.

    Notes
    -----
    Unlike R, `transform` draws nothing and treats each slice alone, so it is repeatable.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> B = rng.normal(size=(6, 2))
    >>> X = [np.linalg.qr(rng.normal(size=(n, 2)))[0] * rng.uniform(1, 2, 2) @ B.T for n in range(4, 12)]
    >>> model = Parafac2(2, random_state=0).fit(X)
    >>> round(model.r2_, 5), model.transform(X[:1]).shape
    (1.0, (1, 2))
    """

    ragged = True

    def _check(self, samples: Samples) -> dict[str, int]:
        limits, columns = super()._check(samples), math.prod(samples.values[0].shape[1:])
        first = self._constraints(samples)["A"]
        _check_rows(samples.values, first, _g_mode(first, int(self.n_components)).rank)
        return {f"slices with {columns} columns": columns} | limits

    def _fit(self, samples: Samples, y: Any) -> None:
        X, settings = samples.values, self._settings()
        first = self._constraints(samples)["A"]
        modes = [_g_mode(first, settings.rank), *self._modes(samples)]
        stack, parts = Stack.of(X, first), [X] if isinstance(X, np.ndarray) else X
        total, cells = map(sum, zip(*map(sum_of_squares, parts), strict=True))
        problem = Slices(stack.shortened(), stack, modes, total, {})
        best = self._solve(problem, settings)
        factors = problem.split(best.weights[0])
        error = problem.error(factors, best.bases[0])
        factors, bases = _arrange(first, modes, factors, best.bases[0], settings.standardise)
        self._record(modes, factors, assess(problem.rotated(factors, bases), factors)[1])
        self.projections_ = [each.copy() for each in stack.lengthened(problem.stack.split(bases))]
        freedom = {"A": _row_freedom(X, first, modes[0], self.projections_)}
        freedom |= {mode.name: mode.freedom(each) for mode, each in zip(modes[1:], factors[1:], strict=True)}
        self._record_fit(error, total, cells, freedom)
        self.row_constraint_ = Constraint(
            first.code, df=first.df, degree=first.degree, intercept=first.intercept
        )
        unexplained = error / total if self.solver == "auto" else 0.0
        self.damping_ = float(damping(settings.rank, problem.cells, unexplained))

    def _project(self, X: Values) -> np.ndarray:
        return self.slice_projection(X).intact.copy()

    def slice_projection(self, X: Values) -> SliceProjection:
        _check_rows(X, self.row_constraint_, self._n_features_out)
        patterns = self._patterns()
        centre = self.weights_["samples"].mean(axis=0)
        placer = Placer(self.weights_["G"], patterns, self.nonneg_samples_, centre, self.damping_)
        return placer.project(Stack.of(X, self.row_constraint_))

    @property
    def decomposition_(self) -> Any:
        """The model as TensorLy's ``Parafac2Tensor``; 4-way slices have their last two axes flattened."""
        from tensorly.parafac2_tensor import Parafac2Tensor

        columns = khatri_rao([self.weights_[name].T for name in self.shared_modes_]).T
        factors = [each.copy() for each in (self.weights_["samples"], self.weights_["G"], columns)]
        # TensorLy wants orthonormal columns even where a slice has no use for a component.
        return Parafac2Tensor((None, factors, [polar(each) for each in self.projections_]))

    @property
    def cp_view_(self) -> Any:
        """The ``CPTensor`` (samples, G, B[, C]) that models the stack of ``P[k].T @ X[k]``, for TLViz."""
        from tensorly.cp_tensor import CPTensor

        return CPTensor(
            (None, [self.weights_[name].copy() for name in ("samples", "G", *self.shared_modes_)])
        )


def _is_orthogonal(first: Constraint) -> bool:
    return "O" in INGREDIENTS[first.code]


def _g_mode(first: Constraint, rank: int) -> Mode:
    if first.code not in PROJECTION_CODES:
        raise ValueError(
            f"Mode 'A' of Parafac2 differs from slice to slice, and takes only "
            f"{', '.join(PROJECTION_CODES)}; got {first.code!r}."
        )
    given = {"fixed": first.fixed, "start": first.start, "structure": first.structure}
    if not _is_orthogonal(first):
        return Mode("G", Constraint(**given), rank, rank)
    if first.fixed is not None or first.structure is not None:
        raise ValueError(f"{first.code!r} on mode 'A' makes G the identity. Drop its fixed and structure.")
    return Mode("G", Constraint(fixed=np.eye(rank)), rank, rank)


def _check_rows(X: Values, first: Constraint, rank: int) -> None:
    rows = free_rows(X, first)
    if rows.min() < rank:
        what = "splines" if "S" in INGREDIENTS[first.code] else "rows with data"
        raise ValueError(
            f"{counted_sample(int(rows.argmin()))} has {rows.min()} {what}, fewer than "
            f"the {rank} components. Drop such short slices, or fit fewer components."
        )


def _arrange(
    first: Constraint, modes: list[Mode], factors: list[np.ndarray], bases: np.ndarray, standardise: bool
) -> tuple[list[np.ndarray], np.ndarray]:
    """Arrange the components. The projections take up any rotation of G, so G is made symmetric."""
    rank, signed = modes[0].rank, [0, *range(len(modes) - 1, 0, -1)]
    orthogonal = _is_orthogonal(first)
    if orthogonal:
        modes = [
            Mode("G", Constraint("nonneg" if first.code == "ortnon" else "uncons"), rank, rank),
            *modes[1:],
        ]
    G, *others = arrange(modes, factors, standardise, signed)
    if orthogonal:
        return [np.eye(rank), *others], bases @ G.T
    turn = polar(G) if standardise and not modes[0].labelled else np.eye(rank)
    return [G @ turn.T, *others], bases @ turn.T


def _row_freedom(X: Values, first: Constraint, G: Mode, bases: list[np.ndarray]) -> int:
    """Count the free entries of the projections, and those of G'G."""
    pairs = G.rank * (G.rank + 1) // 2
    if first.code == "ortnon":
        return int(sum(np.count_nonzero(each) - each.any(axis=0).sum() for each in bases)) + G.rank
    return int((free_rows(X, first) * G.rank - pairs).sum()) + (pairs if G.fixed is None else G.rank)
