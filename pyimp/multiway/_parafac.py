"""The Parafac estimator."""

import math
from typing import Any

import numpy as np

from pyimp._input.cells import check_signal, sum_of_squares
from pyimp._input.samples import Samples
from pyimp.multiway._base import LARGEST_FINISHED, Alternating, arrange, attempt
from pyimp.multiway._cp import Complete
from pyimp.multiway._diagnostics import assess
from pyimp.multiway._modes import Mode
from pyimp.multiway._observed import Incomplete, damping, project, spread
from pyimp.multiway._search import Settings


class Parafac(Alternating):
    """Parallel factor analysis (CP) of a 3- or 4-way array, with samples on axis 0.

    The model is ``X[k, i, j] ~ sum_r samples[k, r] A[i, r] B[j, r]``, times ``C[l, r]`` for a fourth
    axis. `X` is neither centred nor scaled, and may have NaN in missing cells.

    Parameters
    ----------
    n_components : int, default 3
    constraints : mapping or list, optional
        A code or a `Constraint` for any of "A", "B", "C", "samples" and the names of labelled axes, or a
        list of one for each mode in that order. Modes are unconstrained by default.
    n_starts : int, default 10
        Random starts, of which the best is kept.
    tol : float, optional
        Stop once a sweep lowers the squared error by less than `tol` times the data's sum of squares.
        1e-10 by default, or until a degenerate fit stalls; 1e-4 with `r_compatible`.
    max_iter : int, optional
        Most sweeps of one start. 5000 by default; 500 with `r_compatible`.
    random_state : int or Generator, optional
    r_compatible : bool, default False
        Use the starts, sweeps and stopping rule of R's ``multiway::parafac`` after
        ``set.seed(random_state)``, and leave signs as they fall.

    Attributes
    ----------
    weights_ : dict of ndarray of shape (levels, n_components)
        For "A", "B", ("C") and "samples". The columns of the shared modes have mean square 1 and, where
        the sign is free, a positive largest entry. The largest component comes first. A level that no
        sample has gets NaN.
    axes_ : list
        The `name` and `labels` of each mode but the samples', None where `X` had none.
    sample_labels_ : list or None
        The labels of the rows of ``weights_["samples"]``.
    shared_modes_ : tuple of str
        The keys of `weights_` that do not depend on which samples were fitted.
    sse_, r2_ : float
        Squared error over the observed cells, and 1 less its share of their sum of squares.
    edf_ : dict of int
        Effective degrees of freedom of each mode.
    gcv_ : float
        Generalised cross-validation criterion.
    core_consistency_ : float
        See `core_consistency`.
    triple_cosine_ : float
        Lowest product over modes of the cosines between two components. Below `DEGENERATE`, two
        components largely cancel and a `FitWarning` is given.
    converged_ : bool
    n_iter_ : int
        Sweeps of the best start.

    Notes
    -----
    Unlike R, the default `tol` is tight enough to separate collinear components, periodic codes bind
    every component, and a component that dies is restarted.

    Examples
    --------
    >>> A, B, C = np.random.default_rng(0).random((3, 8, 2))
    >>> X = np.einsum("ir,jr,kr->kij", A, B, C)
    >>> model = Parafac(2, constraints={"samples": "nonneg"}, random_state=0).fit(X)
    >>> round(model.r2_, 6), model.transform(X[:1]).shape
    (1.0, (1, 2))
    """

    def _check(self, samples: Samples) -> None:
        X = samples.values
        self._modes(samples, self._settings())
        check_signal(X)

    def _modes(self, samples: Samples, settings: Settings) -> list[Mode]:
        self._check_ways(X := samples.values)
        sizes = (*X[0].shape, len(X))
        self._check_rank(settings.rank, math.prod(sizes) // max(sizes), f"{len(X)} samples of {X[0].shape}")
        chosen = self._constraints(samples).items()
        return [
            Mode(name, constraint, size, settings.rank, exact=not settings.accelerate)
            for (name, constraint), size in zip(chosen, sizes, strict=True)
        ]

    def _fit(self, samples: Samples) -> None:
        X = np.asarray(samples.values)
        settings = self._settings()
        modes, (total, cells) = self._modes(samples, settings), sum_of_squares(X)
        variation = spread(X)[1] or total
        problem = Complete(X, modes, total, {}) if cells == X.size else Incomplete(X, modes, total, variation)
        best = self._search(problem, settings, undrawn=1)
        candidates = [problem.split(best.weights[0])]
        if settings.accelerate and cells == X.size <= LARGEST_FINISHED and all(mode.plain for mode in modes):
            candidates += attempt(lambda: [_finish(X, modes, candidates[0])]) or []
        for factors in reversed(candidates):
            factors = arrange(modes, factors, settings.standardise, list(range(len(modes)))[::-1])
            error, core = assess(X, factors)
            if error <= best.errors[0] + 1e-13 * total:
                break
        self._record(modes, factors, core)
        freedom = {mode.name: mode.freedom(each) for mode, each in zip(modes, factors, strict=True)}
        self._record_fit(error, total, cells, freedom)
        self.damping_ = float(damping(settings.rank, X[0].size, error / variation))

    def _project(self, X: np.ndarray) -> np.ndarray:
        patterns = self._patterns()
        centre = self.weights_["samples"].mean(axis=0)
        return project(X, patterns, self.nonneg_samples_, centre, self.damping_)

    @property
    def decomposition_(self) -> Any:
        """The model as TensorLy's ``CPTensor``, with the modes in the order of the axes of `X`."""
        from tensorly.cp_tensor import CPTensor

        return CPTensor((None, [self.weights_[name].copy() for name in ("samples", *self.shared_modes_)]))


def _finish(X: np.ndarray, modes: list[Mode], factors: list[np.ndarray]) -> list[np.ndarray]:
    """Give the searched solution its last sweep in TensorLy, the sample mode last."""
    from tensorly.decomposition import non_negative_parafac_hals, parafac

    if modes[-1].fixed is not None:
        return factors
    options = {
        "init": (np.ones(modes[0].rank), [each.T for each in factors]),
        "fixed_modes": [m for m, mode in enumerate(modes) if mode.fixed is not None],
        "n_iter_max": 1,
        "tol": 0,
    }
    if nonneg := {m for m, mode in enumerate(modes) if mode.nonneg}:
        finished = non_negative_parafac_hals(np.moveaxis(X, 0, -1), modes[0].rank, nn_modes=nonneg, **options)
    else:
        finished = parafac(np.moveaxis(X, 0, -1), modes[0].rank, **options)
    return [each.T for each in finished.factors]
