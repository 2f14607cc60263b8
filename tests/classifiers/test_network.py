import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import BFGS, minimize
from scipy.special import expit

from benchmarks.narrowing import KINDS
from pyimp.classifiers import NN, _backpropagation
from pyimp.classifiers._backpropagation import Blocks, count_weights
from pyimp.classifiers._base import CodedRows
from tests.classifiers.support import blobs


def plain_outputs(theta, X, size):
    first, second = np.split(theta, [size * (X.shape[1] + 1)])
    first, second = first.reshape(size, -1), second.reshape(-1, size + 1)
    return expit(second[:, 0] + expit(first[:, 0] + X @ first[:, 1:].T) @ second[:, 1:].T)


def plain_loss(theta, train, size, decay):
    errors = plain_outputs(theta, train.X, size) - np.eye(train.n_classes)[train.y]
    return train.weights @ (errors**2).sum(axis=1) + decay * theta @ theta


def plain_gradient(theta, *problem):
    shifts = 1e-5 * np.eye(len(theta))
    rises = [plain_loss(theta + shift, *problem) - plain_loss(theta - shift, *problem) for shift in shifts]
    return np.array(rises) / 2e-5


def problem(sizes, size, decay):
    train = CodedRows(*blobs(sizes, spread=0.7), np.linspace(0.5, 2, len(sizes)))
    start = np.random.default_rng(0).uniform(-0.5, 0.5, count_weights(3, size, len(sizes)))
    return start, train, size, decay


def path(start, train, size, decay, *, steps):
    with pytest.MonkeyPatch.context() as patch:
        for count in range(1, steps + 1):
            patch.setattr(_backpropagation, "MAX_STEPS", count)
            yield Blocks(train.X, train.indicators, train.weights).train(start, size, decay)


@pytest.mark.parametrize(("sizes", "size"), [((10, 7), 1), ((20, 11, 14), 4), ((150, 120, 33), 3)])
def test_steps_are_those_of_textbook_bfgs_on_finite_differences(sizes, size):
    theta, *rest = problem(sizes, size, 0.1)
    inverse = BFGS(init_scale=1.0, min_curvature=0.0)
    inverse.initialize(len(theta), "inv_hess")

    for reached in path(theta, *rest, steps=6):
        gradient = plain_gradient(theta, *rest)
        step = -inverse.dot(gradient)
        while plain_loss(theta + step, *rest) > plain_loss(theta, *rest) + 1e-4 * step @ gradient:
            step *= 0.2
        assert_allclose(reached, theta + step, atol=1e-6)
        change = plain_gradient(reached, *rest) - gradient
        if step @ change > 0:
            inverse.update(reached - theta, change)
        else:
            inverse.initialize(len(theta), "inv_hess")
        theta = reached


@pytest.mark.parametrize("size", [1, 4])
def test_the_fit_is_a_minimum_that_scipy_cannot_improve(size):
    start, *rest = problem((30, 20, 25), size, 0.3)

    theta = Blocks(rest[0].X, rest[0].indicators, rest[0].weights).train(start, size, 0.3)

    assert plain_loss(theta, *rest) == pytest.approx(minimize(plain_loss, theta, tuple(rest)).fun, rel=1e-6)


def test_the_logistic_function_is_exact_to_rounding():
    z = np.linspace(-40, 40, 100_001)
    inputs, hidden, output = np.stack([np.ones_like(z), z]), np.ones((2, len(z))), np.empty((1, len(z)))

    _backpropagation._forward(np.array([0.0, 1.0, 0.0, 0.0]), inputs, hidden, output)

    assert_allclose(hidden[1], expit(z), rtol=1e-14)


def test_probabilities_are_the_outputs_over_their_sum_even_far_out():
    X, y = blobs([20, 20, 20])
    model = NN(size=3, decay=0.01, random_state=0).fit(X, y)
    new = np.vstack([X, 1e200 * X])

    values = plain_outputs(model.weights_, new, 3)

    assert_allclose(model.predict_proba(new), values / values.sum(axis=1, keepdims=True), atol=1e-12)


def test_a_fit_made_in_short_calls_is_the_same(monkeypatch):
    X, y = blobs([30, 30], spread=0.5)
    expected = NN(decay=0.01, random_state=0).fit(X, y).weights_

    monkeypatch.setattr(_backpropagation, "OPERATIONS_PER_CALL", 1)

    assert_array_equal(NN(decay=0.01, random_state=0).fit(X, y).weights_, expected)


def test_the_seed_decides_the_start():
    X, y = blobs([20, 20])
    first, again, other = (NN(random_state=seed).fit(X, y).weights_ for seed in (1, 1, 2))

    assert_array_equal(first, again)
    assert not np.allclose(first, other)


@pytest.mark.parametrize("seed", range(4))
def test_no_output_dies_in_the_first_steps_on_many_rows(seed):
    X, y = KINDS["five grades"](3000, np.random.default_rng(0))

    model = NN(size=32, decay=0.001, random_state=seed).fit(X, y)

    assert_allclose(model.predict_proba(X).mean(axis=0), 0.2, atol=0.02)
