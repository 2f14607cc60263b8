"""The compiled solvers against NumPy's and SciPy's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import isotonic_regression, nnls

from pyimp.multiway._constrained.modes import polar
from pyimp.multiway._kernels import fit_unimodal, orthonormalise, solve_levels

seeds = st.integers(0, 10**6)


@given(seeds, st.integers(1, 8), st.booleans())
def test_level_solves_equal_least_squares_and_nnls(seed, rank, nonneg):
    rng = np.random.default_rng(seed)
    X, Y, allowed = rng.random((12, rank)), rng.normal(size=(12, 20)), rng.random((rank, 20)) < 0.8
    allowed[0] = True

    found = solve_levels((X.T @ X)[None, None], (X.T @ Y)[None], allowed, nonneg)[0]

    assert not found[~allowed].any()
    for weights, y, free in zip(found.T, Y.T, allowed.T, strict=True):
        assert_allclose(weights[free], (nnls if nonneg else np.linalg.lstsq)(X[:, free], y)[0], atol=1e-9)


@pytest.mark.parametrize("nonneg", [False, True])
def test_a_singular_system_still_gets_the_best_fit(nonneg):
    X, y = np.array([[1.0, 1, 0], [2, 2, 0]]), np.array([[3.0], [6]])

    found = solve_levels((X.T @ X)[None, None], (X.T @ y)[None], np.ones((3, 1), bool), nonneg)[0]

    assert_allclose(X @ found, y)


@given(seeds, st.integers(1, 6), st.integers(0, 60), st.sampled_from([1e-120, 1.0, 1e120]))
def test_orthonormalising_equals_the_polar_factor_from_the_svd(seed, rank, extra, unit):
    rng = np.random.default_rng(seed)
    edges = np.cumsum([0, *rng.integers(rank, rank + extra + 1, 30)])
    stack = rng.normal(size=(edges[-1], 3, rank)) * unit
    wanted = np.hstack([polar(each) for each in np.split(stack.swapaxes(0, 1), edges[1:-1], axis=1)])

    orthonormalise(stack, edges, np.argsort(-np.diff(edges)))

    assert_allclose(stack.swapaxes(0, 1), wanted, atol=1e-10)


def test_orthonormalising_leaves_out_null_directions():
    stack = np.array([[3.0, 6], [4, 8], [0, 0], [0, 0], [0, 0]])[:, None]

    orthonormalise(stack, np.array([0, 3, 5]), np.arange(2))

    assert_allclose(stack[:, 0], np.outer([3, 4, 0, 0, 0], [1, 2]) / np.sqrt(125), atol=1e-14)


@given(seeds, st.integers(2, 15), st.sampled_from([0.0, -np.inf]))
def test_unimodal_fits_equal_two_isotonic_regressions_at_the_best_turn(seed, size, floor):
    y = np.random.default_rng(seed).normal(size=size)
    halves = [(y[:cut], y[cut:]) for cut in range(1, size + 1)]
    curves = np.maximum(
        [
            np.r_[isotonic_regression(up).x, -isotonic_regression(-down).x if down.size else []]
            for up, down in halves
        ],
        floor,
    )
    wanted = ((curves - y) ** 2).sum(axis=1)

    fits, errors = fit_unimodal(y[None], 0, size - 1, floor)

    assert_allclose(errors[0], wanted, atol=1e-12)
    assert_allclose(fits[0], curves[wanted.argmin()], atol=1e-12)
