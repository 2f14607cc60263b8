"""The Parafac estimator."""

import math
from typing import Any

import numpy as np

from pyimp._input.cells import sum_of_squares
from pyimp._input.samples import Samples
from pyimp.multiway._base import Alternating, arrange
from pyimp.multiway._cp import Complete
from pyimp.multiway._diagnostics import assess
from pyimp.multiway._observed import Incomplete, damping, projection, spread
from pyimp.multiway._projection import Projection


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
    solver : "auto", "tensorly" or an instance of TensorLy's, default "auto"
        By default pyimp searches, and TensorLy iterates from the best start wherever it can. "tensorly"
        leaves it the starts too. A ``CP``, ``CP_NN`` or ``CP_NN_HALS`` runs as it was set up.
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
    solver_ : {"tensorly", "pyimp"}
        The solver that finished the fit.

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

    def _check(self, samples: Samples) -> dict[str, int]:
        sizes = len(samples), *samples.values[0].shape
        return {f"{sizes[0]} samples of {sizes[1:]}": math.prod(sizes) // max(sizes)} | super()._check(
            samples
        )

    def _fit(self, samples: Samples, y: Any) -> None:
        X, settings = np.asarray(samples.values), self._settings()
        modes, (total, cells) = self._modes(samples), sum_of_squares(X)
        # Only pyimp's search damps the weights around gaps, and new samples are placed as the fitted were.
        variation = (spread(X)[1] or total) if self.solver == "auto" else math.inf
        problem = (
            Complete(X, modes, total, {})
            if cells == X.size
            else Incomplete(X, modes, total, variation, cells)
        )
        factors = problem.split(self._solve(problem, settings).weights[0])
        factors = arrange(modes, factors, settings.standardise, list(range(len(modes)))[::-1])
        error, core = assess(X, factors)
        self._record(modes, factors, core)
        freedom = {mode.name: mode.freedom(each) for mode, each in zip(modes, factors, strict=True)}
        self._record_fit(error, total, cells, freedom)
        self.damping_ = float(damping(settings.rank, X[0].size, error / variation))

    def projection(self, X: np.ndarray) -> Projection:
        patterns = self._patterns()
        centre = self.weights_["samples"].mean(axis=0)
        return projection(X, patterns, self.nonneg_samples_, centre, self.damping_)
