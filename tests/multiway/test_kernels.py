"""The compiled solvers against NumPy's and SciPy's."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import null_space
from scipy.optimize import isotonic_regression, nnls

from pyimp.multiway._constrained.codes import INGREDIENTS, Constraint
from pyimp.multiway._constrained.modes import polar
from pyimp.multiway._constrained.shapes import Shape
from pyimp.multiway._kernels import orthonormalise, solve_levels
from pyimp.multiway._sliced import newton
from pyimp.multiway._sliced.placing import Placer
from pyimp.multiway._sliced.stack import Stack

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

    shape = Shape(Constraint("uninon" if floor == 0 else "unimod"), np.ones(size, bool), (0, size - 1))

    assert_allclose(shape.project(y[None])[0], curves[wanted.argmin()], atol=1e-12)


@pytest.mark.parametrize(
    "code", [code for code, parts in INGREDIENTS.items() if set(parts) - set("N") and "O" not in parts]
)
@settings(max_examples=40)
@given(seeds, st.integers(2, 30), st.sampled_from([1, 0.8]), st.sampled_from([0, 3, 30]))
def test_a_shape_is_the_best_of_scipys_projections_on_the_cone_of_each_peak(code, seed, size, share, reach):
    rng, parts, eye = np.random.default_rng(seed), INGREDIENTS[code], np.eye(size)
    y, allowed = rng.normal(size=size).cumsum() + rng.normal(size=size), rng.random(size) < share
    allowed[centre := rng.integers(size)] = True
    low, high = max(centre - reach, 0), min(centre + reach, size - 1)
    shape = Shape(Constraint(code), allowed, (int(low), int(high)))
    ties = [np.zeros(size), *eye[~allowed], *[eye[0] - eye[-1]] * ("P" in parts)]
    basis = shape.basis if "S" in parts else null_space(ties)
    errors = []
    for peak in range(low, high + 1) if "U" in parts else [size - 1]:
        steps = np.diff(eye, axis=0) * np.where(np.arange(size - 1) < peak, 1, -1)[:, None]
        cone = (np.vstack([steps * shape.ordered, eye * ("N" in parts)]) @ basis).T
        cone[np.abs(cone) < 1e-13] = 0
        gain = nnls(cone, -y @ basis, maxiter=10**4)[1] ** 2 if basis.size else 0
        errors.append(y @ y - gain)

    fit = shape.project(y[None])[0]

    assert_allclose(((fit - y) ** 2).sum(), min(errors), atol=1e-9 * y @ y)
    assert_allclose(basis @ (fit @ basis), fit, atol=1e-10)


@pytest.mark.parametrize("nonneg", [False, True])
@pytest.mark.parametrize("rank", [1, 2, 5])
def test_newton_steps_end_in_a_minimum_of_numpys_nuclear_norm(rank, nonneg):
    rng = np.random.default_rng(rank)
    G, B, slices = rng.normal(size=(rank, rank)), rng.normal(size=(8, rank)), rng.normal(size=(70, 6, 8))
    H, scores, weights = (G.T @ G) * (B.T @ B), slices @ B, np.ones((rank, 70))
    moments = newton.moments_of(scores.reshape(-1, rank, 1), np.arange(71) * 6)[..., 0]

    errors = newton.minimise(np.ascontiguousarray(moments), G, H, weights, nonneg, 200)

    def error(c, own):
        return c @ H @ c - 2 * np.linalg.norm(own * c @ G.T, "nuc")

    assert_allclose(errors, [error(*pair) for pair in zip(weights.T, scores, strict=True)], 1e-7)
    is_smooth = np.sum(weights == 0, axis=0) < 2  # Two zeros make a kink, which no gradient describes.
    assert is_smooth.mean() > 0.6
    for c, own in zip(weights.T[is_smooth], scores[is_smooth], strict=True):
        nearby = c + 1e-4 * rng.normal(size=(20, rank))
        assert min(error(each, own) for each in (abs(nearby) if nonneg else nearby)) > error(c, own)


@pytest.mark.parametrize("seed", range(3))
def test_no_weight_of_a_placed_slice_is_left_at_0_that_should_rise(seed):
    rng = np.random.default_rng(seed)
    G, B, slices = rng.normal(size=(5, 5)), rng.normal(size=(8, 5)), rng.normal(size=(1000, 6, 8))
    H = (G.T @ G) * (B.T @ B)

    weights = Placer(G, B.T, True, np.ones(5), 0.0).project(Stack.of(slices, Constraint())).intact

    def errors(c):
        return (c @ H * c).sum(axis=1) - 2 * np.linalg.norm(slices @ B * c[:, None] @ G.T, "nuc", axis=(1, 2))

    assert np.sum(np.sum(weights == 0, axis=1) > 1) > 10
    for step in 1e-4 * np.eye(5):
        assert np.all(errors(weights + step) > errors(weights))
