"""A network with one hidden layer: its outputs, its loss and gradient, and BFGS.

The weights are one flat vector: for each hidden unit, then each output, its bias and its incoming weights.
Arrays hold one unit to a row, so that samples lie side by side in vector lanes, and each layer that feeds
another has a first row of ones.
"""

import math

import numpy as np

from pyimp._runtime.kernels import dot, vector_kernel, vector_subroutine
from pyimp.classifiers._base import row_blocks, with_ones
from pyimp.classifiers._exponential import exp_fraction

# The stopping rules of R's nnet, which counts the start as the first of its 100 iterations.
MAX_STEPS, LEAST_LOSS, LEAST_GAIN = 99, 1e-4, 1e-8
BACKTRACK, SUFFICIENT_DECREASE = 0.2, 1e-4
BLOCK_ROWS, LANES = 128, 8
OPERATIONS_PER_CALL = 2 * 10**9

# The inputs, targets, row weights, hidden units and outputs, each of shape (n_blocks, n_units, width).
Arrays = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def count_weights(n_features: int, size: int, n_classes: int) -> int:
    """Return the number of weights and biases."""
    return size * (n_features + 1) + n_classes * (size + 1)


def outputs(theta: np.ndarray, inputs: np.ndarray, size: int, n_classes: int) -> np.ndarray:
    """Return the network's outputs, of shape (n_classes, n_rows), for inputs from `with_ones`."""
    result = np.empty((n_classes, inputs.shape[1]))
    for rows in row_blocks(inputs.shape[1], size):
        block = np.ascontiguousarray(inputs[:, rows])
        hidden, output = np.ones((size + 1, block.shape[1])), np.empty((n_classes, block.shape[1]))
        _forward(theta, block, hidden, output)
        result[:, rows] = output
    return result


class Blocks:
    """Training rows in equal blocks that fit the processor's cache, padded with rows of weight 0.

    `targets`, between 0 and 1, has the shape (n_outputs, n_rows).
    """

    def __init__(self, X: np.ndarray, targets: np.ndarray, weights: np.ndarray | float) -> None:
        n_rows = len(X)
        n_blocks = math.ceil(n_rows / BLOCK_ROWS)
        width = LANES * math.ceil(n_rows / n_blocks / LANES)

        def cut(layer: np.ndarray) -> np.ndarray:
            padded = np.zeros((len(layer), n_blocks * width))
            padded[:, :n_rows] = layer
            return padded.reshape(len(layer), n_blocks, width).swapaxes(0, 1).copy()

        self.inputs = cut(with_ones(X))
        self.targets = cut(targets)
        self.weights = cut(np.broadcast_to(weights, targets.shape))

    def train(self, start: np.ndarray, size: int, decay: float) -> np.ndarray:
        """Return the weights that BFGS reaches from `start`."""
        n_blocks, _, width = self.inputs.shape
        theta, direction = start.copy(), np.empty(len(start))
        hidden, output = np.ones((n_blocks, size + 1, width)), np.empty(self.targets.shape)
        arrays = self.inputs, self.targets, self.weights, hidden, output
        updates, n_updates = np.empty((MAX_STEPS, 2, len(start))), 0
        batch = max(OPERATIONS_PER_CALL // (n_blocks * width * (5 * len(start) + 30 * size)), 1)
        for done in range(0, MAX_STEPS, batch):
            steps = min(batch, MAX_STEPS - done)
            n_updates = _descend(arrays, decay, theta, direction, updates, n_updates, steps)
            if n_updates < 0:
                break
        return theta


@vector_subroutine
def _squash(layer: np.ndarray) -> None:
    """Apply the logistic function."""
    flat = layer.reshape(layer.size)
    for i in range(len(flat)):
        z = flat[i] if flat[i] < 40 else 40.0
        scale, above, below = exp_fraction(-(z if z > -40 else -40.0))
        flat[i] = below / (below + scale * above)


@vector_subroutine
def _layers(theta: np.ndarray, n_inputs: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return views of the weights into the hidden layer and into the outputs."""
    split = size * n_inputs
    return theta[:split].reshape(size, n_inputs), theta[split:].reshape(-1, size + 1)


@vector_kernel
def _forward(theta: np.ndarray, inputs: np.ndarray, hidden: np.ndarray, output: np.ndarray) -> None:
    first, second = _layers(theta, len(inputs), len(hidden) - 1)
    _squash(np.dot(first, inputs, hidden[1:]))
    _squash(np.dot(second, hidden, output))


@vector_subroutine
def _loss(arrays: Arrays, decay: float, theta: np.ndarray) -> float:
    """Return the penalised squared error, and leave the units' values in `hidden` and `output`."""
    inputs, targets, weights, hidden, output = arrays
    loss = decay * dot(theta, theta)
    for block in range(len(inputs)):
        _forward(theta, inputs[block], hidden[block], output[block])
        for k in range(output.shape[1]):
            for i in range(output.shape[2]):
                error = output[block, k, i] - targets[block, k, i]
                loss += weights[block, k, i] * error * error
    return loss


@vector_subroutine
def _fill_gradient(
    arrays: Arrays,
    decay: float,
    theta: np.ndarray,
    back: np.ndarray,
    part: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """Propagate the errors of the last `_loss` backwards, overwriting `output`, `back` and `part`."""
    inputs, targets, weights, hidden, output = arrays
    n_inputs, size = inputs.shape[1], hidden.shape[1] - 1
    second = _layers(theta, n_inputs, size)[1]
    first_part, second_part = _layers(part, n_inputs, size)
    for a in range(len(theta)):
        gradient[a] = 2 * decay * theta[a]
    for block in range(len(inputs)):
        for k in range(output.shape[1]):
            for i in range(output.shape[2]):
                value = output[block, k, i]
                error = value - targets[block, k, i]
                output[block, k, i] = 2 * weights[block, k, i] * error * value * (1 - value)
        np.dot(output[block], hidden[block].T, second_part)
        slopes = np.dot(second.T, output[block], back).reshape(back.size)
        values = hidden[block].reshape(back.size)
        for i in range(len(slopes)):
            slopes[i] *= values[i] * (1 - values[i])
        np.dot(back[1:], inputs[block].T, first_part)
        for a in range(len(theta)):
            gradient[a] += part[a]


@vector_subroutine
def _turn(
    gradient: np.ndarray,
    previous: np.ndarray,
    length: float,
    updates: np.ndarray,
    n_updates: int,
    direction: np.ndarray,
) -> int:
    """Update the inverse Hessian H after a step of `length`, and set `direction` to ``-H @ gradient``.

    H is the identity plus ``s u' + u s'`` for each (s, u) in `updates`. With at most 99 of them that is far
    cheaper than the matrix. Return their new number, which is 0 if the curvature was not positive.
    """
    n_weights = len(gradient)
    step, partner = updates[n_updates, 0], updates[n_updates, 1]
    curvature = 0.0
    for a in range(n_weights):
        previous[a] = gradient[a] - previous[a]
        step[a], partner[a], direction[a] = length * direction[a], direction[a], -gradient[a]
        curvature += step[a] * previous[a]
    if not curvature > 0:
        return 0
    for each in range(n_updates + 1):
        if each == n_updates:
            # H times the change in gradient is the old direction less the new one.
            for a in range(n_weights):
                partner[a] = (partner[a] - direction[a]) / curvature
            share = (1 + dot(partner, previous)) / (2 * curvature)
            for a in range(n_weights):
                partner[a] = share * step[a] - partner[a]
        along_step = along_partner = 0.0
        for a in range(n_weights):
            along_step += updates[each, 0, a] * gradient[a]
            along_partner += updates[each, 1, a] * gradient[a]
        for a in range(n_weights):
            direction[a] -= along_partner * updates[each, 0, a] + along_step * updates[each, 1, a]
    return n_updates + 1


@vector_kernel
def _descend(
    arrays: Arrays,
    decay: float,
    theta: np.ndarray,
    direction: np.ndarray,
    updates: np.ndarray,
    n_updates: int,
    steps: int,
) -> int:
    """Take BFGS steps with backtracking (Nash, 1990, algorithm 21). Return `n_updates`, or -1 when done."""
    n_weights = len(theta)
    gradient, previous, trial = np.empty(n_weights), np.empty(n_weights), np.empty(n_weights)
    back = np.empty(arrays[3].shape[1:])
    loss = _loss(arrays, decay, theta)
    _fill_gradient(arrays, decay, theta, back, trial, gradient)
    while steps:
        if n_updates == 0 or n_updates > 2 * n_weights:
            n_updates = 0
            for a in range(n_weights):
                direction[a] = -gradient[a]
        slope, length, reached = dot(gradient, direction), 1.0, loss
        while -np.inf < length * slope < -1e-15 * loss:
            for a in range(n_weights):
                trial[a] = theta[a] + length * direction[a]
            value = _loss(arrays, decay, trial)
            if value <= loss + SUFFICIENT_DECREASE * length * slope:
                reached = value
                for a in range(n_weights):
                    theta[a] = trial[a]
                break
            length *= BACKTRACK
        gain, loss = loss - reached, reached
        if loss > LEAST_LOSS and gain > LEAST_GAIN * (loss + gain + LEAST_GAIN):
            gradient, previous = previous, gradient
            _fill_gradient(arrays, decay, theta, back, trial, gradient)
            n_updates = _turn(gradient, previous, length, updates, n_updates, direction)
            steps -= 1
        elif n_updates:
            n_updates = 0
        else:
            return -1
    return n_updates
