"""The neural network of R's nnet."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
from scipy.special import logit

from pyimp._input.options import check_count, check_flag, check_number, random_source
from pyimp._runtime.memory import check_memory
from pyimp.classifiers._backpropagation import Blocks, count_weights, outputs
from pyimp.classifiers._base import CodedRows, Grid, GridClassifier, Parameter, with_ones


@dataclass(kw_only=True, eq=False, repr=False)
class NN(GridClassifier):
    """Neural network with one hidden layer of logistic units, and a logistic output for each class.

    It minimises the weighted sum of squared differences between the outputs and the class indicators, plus
    `decay` times the sum of all squared weights and biases. BFGS starts from U(-0.5, 0.5) and runs for at
    most 100 iterations. The limit is part of the method, so reaching it raises no warning.

    Parameters
    ----------
    size : int, default 8
        The number of hidden units.
    decay : float, default 0.1
        The strength of the penalty. The features are not standardised.
    class_weight : "balanced", mapping or None, default "balanced"
        The weight of each row of a class. "balanced" gives every class the same total.
    centred_start : bool, default True
        Whether each output's bias is moved so that it starts near its class's share. In R it is not, and with
        many rows the first steps can then drive an output to 0 for good.
    random_state : int, numpy.random.Generator or None, default None
        Draws the start. With one seed, all fits of a size have the same start.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    weights_ : ndarray of shape (size * (n_features + 1) + n_classes * (size + 1),)
        For each hidden unit, then each output: its bias and its incoming weights.
    size_ : int

    Notes
    -----
    The probabilities are the outputs divided by their sum, which R leaves out. With two classes R predicts
    the second when its output exceeds 0.5, and this when it exceeds the first's, as both do in tuning.

    Examples
    --------
    >>> corners = [[-1, -1], [1, 1], [-1, 1], [1, -1]]
    >>> NN(decay=0.001, random_state=0).fit(corners, ["same", "same", "not", "not"]).predict([[0.9, 0.8]])
    array(['same'], dtype=object)
    """

    parameters: ClassVar = {
        "size": Parameter(check_count, (1, 2, 4, 8, 16, 32, 64)),
        "decay": Parameter(partial(check_number, low=0), (0.001, 0.01, 0.1, 1.0, 2.0, 4.0, 8.0, 16.0)),
    }

    size: int = 8
    decay: float = 0.1
    centred_start: bool = True
    random_state: Any = None

    def _start(self, train: CodedRows, size: int) -> np.ndarray:
        count = count_weights(train.X.shape[1], size, train.n_classes)
        check_memory(1700.0 * count, f"A network of {count:,} weights", "Lower its size.")
        start = random_source(self.random_state).branch(size).uniform(count) - 0.5
        if check_flag(self.centred_start, "centred_start"):
            into_outputs = start[-train.n_classes * (size + 1) :].reshape(train.n_classes, -1)
            shares = np.bincount(train.y, train.weights) / train.weights.sum()
            # Hidden units start near one half.
            into_outputs[:, 0] = logit(shares.clip(0.01, 0.99)) - into_outputs[:, 1:].sum(axis=1) / 2
        return start

    def _fit(self, train: CodedRows, settings: dict[str, Any]) -> None:
        self.size_ = settings["size"]
        blocks = Blocks(train.X, train.indicators, train.weights)
        self.weights_ = blocks.train(self._start(train, self.size_), self.size_, settings["decay"])

    def _probabilities(self, X: np.ndarray) -> np.ndarray:
        # A copy, since the weights of a model that was loaded from a file may be read-only.
        values = outputs(self.weights_.copy(), with_ones(X), self.size_, len(self.classes_))
        return (values / values.sum(axis=0)).T

    def _predict_grid(self, train: CodedRows, X: np.ndarray, grid: Grid, fold: int) -> np.ndarray:
        blocks, inputs = Blocks(train.X, train.indicators, train.weights), with_ones(X)
        starts = {size: self._start(train, size) for size in grid["size"]}
        return np.array(
            [
                outputs(blocks.train(start, size, decay), inputs, size, train.n_classes).argmax(axis=0)
                for decay in grid["decay"]
                for size, start in starts.items()
            ]
        )
