"""Shapley values of the loss (SAGE): the model's whole gain, shared among its features."""

import dataclasses
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyimp._input.options import check_count, check_number, check_workers, random_source
from pyimp._runtime.memory import chunks
from pyimp._runtime.random import NumpySource
from pyimp.evaluation.engine import Measured
from pyimp.evaluation.gaps import check_rule
from pyimp.evaluation.losses import RowLoss, named_losses
from pyimp.evaluation.models.data import Replacement
from pyimp.evaluation.models.evaluators import Evaluator
from pyimp.evaluation.response import Truth
from pyimp.evaluation.result import Importance
from pyimp.evaluation.significance.tally import Tally
from pyimp.permutation._binding import Judging
from pyimp.permutation._setups import Given, Setup, held_out
from pyimp.permutation._summary import summarised

_LEAST_ROUNDS = 2


def sage_importance(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    loss: Any = None,
    feature_groups: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    classes: Any = None,
    prior: Any = None,
    prediction_for_missing: str | float = "median",
    X_train: Any = None,
    tol: float = 0.02,
    max_rounds: int = 200,
    random_state: Any = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Importance:
    """Share a fitted model's gain among its features, by Shapley values of the loss.

    The gain is the loss of the model's mean prediction less the model's own. Features are revealed one by
    one in random orders, the prediction being averaged over other rows' values of those still hidden, and
    each is credited with the fall in loss that it brings. So the importances add up to the gain, and
    features that carry the same information share the credit for it.

    Parameters
    ----------
    model : fitted model or function
    loss : str, optional
        A loss of each row's probabilities, scores or numbers. By default "neg_brier_score" or "mse".
    feature_groups : mapping of names to columns, or list of lists of columns, optional
        The columns of a group are revealed together. Groups must not overlap.
    X, y, sample_weight, groups, classes, prior, prediction_for_missing, random_state, n_jobs, progress
        As in `permutation_importance`.
    X_train : like `X`, optional
        The training rows, so that the test can refuse them.
    tol : float, default=0.02
        Rounds go on until every Monte Carlo error is below this share of the largest importance. In a round
        each row gets one order of the features, and its reverse.
    max_rounds : int, default=200

    Returns
    -------
    Importance
        Its draws are the rounds, and the column ``mc_error`` is the Monte Carlo error. The standard errors
        of ``test()`` hold that and the sampling of the rows.

    References
    ----------
    Covert, Lundberg and Lee (2020), Understanding global feature contributions with additive importance
    measures.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(2000, 3))
    >>> result = sage_importance(lambda X: X @ [2, 1, 0], X, X @ [2, 1, 0], random_state=0)
    >>> result.to_frame()["importance"].round().tolist()
    [4.0, 1.0, 0.0]
    """
    judging = Judging(
        named_losses(loss), check_rule(prediction_for_missing), prior, smooth=True, averages=True
    )
    tol, most = (
        check_number(tol, "tol", 0, 1, ends="(]"),
        check_count(max_rounds, "max_rounds", least=_LEAST_ROUNDS),
    )
    source, workers = random_source(random_state), check_workers(n_jobs, progress)
    given = Given(X, y, sample_weight, groups, None, feature_groups, classes, X_train)
    setup, evaluator = held_out(model, given, judging, 32)
    game, truth = _Game.of(setup, evaluator, judging), setup.response.truth
    tasks = ((source.seed(number),) for number in range(most))
    rounds, has_converged = _Rounds(game), False
    for credit in workers.map(_Game.play, tasks, shared=(game,), total=most, description="Rounds"):
        rounds.add(credit)
        if len(rounds.by_class) >= _LEAST_ROUNDS:
            by_row, by_class, errors = rounds.estimates()
            if has_converged := errors.max() <= tol * np.abs(by_row @ truth.weights).max():
                break
    if not has_converged:
        setup.notes.append(f"The Monte Carlo errors are still above tol={tol:g}. Raise max_rounds.")
    return _result(setup, game, by_row, by_class, errors)


@dataclass(frozen=True, eq=False)
class _Game:
    """Reveals features row by row.

    Attributes
    ----------
    values : ndarray of shape (n_columns, n_rows)
        Those of `columns`, each of which belongs to the feature `owner`.
    n_donors : int
        The rows that a hidden feature's values are averaged over.
    intact : ndarray of shape (n_rows, n_outputs)
    hides_all : bool
        Whether every column belongs to a feature. An offset, for one, is always revealed.
    """

    evaluator: Evaluator
    loss: RowLoss
    truth: Truth
    columns: np.ndarray
    owner: np.ndarray
    values: np.ndarray
    n_donors: int
    intact: np.ndarray
    hides_all: bool

    @classmethod
    def of(cls, setup: Setup, evaluator: Evaluator, judging: Judging) -> "_Game":
        (name, loss), *others = setup.losses.items()
        if others or not isinstance(loss, RowLoss) or loss.output == "label" or judging.missing == "omitted":
            raise ValueError(
                f"Shapley values need one loss of every row's averaged prediction; got {list(setup.losses)}"
                f"{' with rows omitted' * (judging.missing == 'omitted')}. Use mse, neg_brier_score or "
                "neg_log_loss."
            )
        features, table = list(setup.features.values()), setup.rows.table
        columns = np.concatenate(features)
        if len(np.unique(columns)) < len(columns):
            raise ValueError(
                "feature_groups overlap, so their credit would not add up. Put a column in one group."
            )
        owner = np.repeat(np.arange(len(features)), [len(each) for each in features])
        values = np.array([table.column(column) for column in columns.tolist()])
        intact = np.concatenate(
            [evaluator.intact(rows)[loss.output] for rows in chunks(table.n_rows, evaluator.capacity)]
        )
        n_donors = 4 if loss.is_quadratic or name == "neg_brier_score" else 32
        return cls(
            evaluator,
            loss,
            setup.response.truth,
            columns,
            owner,
            values,
            n_donors,
            intact,
            len(columns) == table.n_columns,
        )

    @property
    def strata(self) -> np.ndarray:
        """Marks of each row's class."""
        return (
            np.eye(self.truth.n_classes)[self.truth.y]
            if self.truth.task == "classes"
            else np.ones((len(self.intact), 1))
        )

    def play(self, seed: int) -> np.ndarray:
        """Return each feature's credit on each row, from a random order and its reverse."""
        source, n_rows, count = NumpySource(seed), len(self.intact), self.owner[-1] + 1
        turns, credit = source.permutations(count, n_rows).T, np.zeros((count, n_rows))
        donors = np.minimum(
            np.searchsorted(self.truth.weights.cumsum(), source.uniform((self.n_donors, n_rows))), n_rows - 1
        )
        for rows in chunks(
            n_rows, n_rows if self.evaluator.by_copy else max(1, self.evaluator.capacity // self.n_donors)
        ):
            own, hidden = turns[:, rows], self.values.take(donors[:, rows], axis=1)
            [blind] = self._losses(rows, hidden, [own < 0])
            full = self.loss.function(self.intact[None, rows], self.truth.y[rows])[0]
            for order in (own, count - 1 - own):
                losses = [
                    blind,
                    *self._losses(rows, hidden, [order < step for step in range(1, count)]),
                    full,
                ]
                credit[:, rows] -= np.take_along_axis(np.diff(losses, axis=0), order, axis=0) / 2
        return credit

    def _losses(self, rows: slice, hidden: np.ndarray, revealed: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return the loss of the mean prediction under each mask of the features.

        A mean over few donors is noisy, which adds to the loss. Half as many add twice as much, so comparing
        the two takes it out: exactly for a squared error, and to first order for any other.
        """
        parts, losses = chunks(self.n_donors, 1 if self.evaluator.by_copy else self.n_donors), []
        replacements = (
            Replacement(
                self.columns, np.where(mask[self.owner, None], self.values[:, None, rows], hidden[:, part])
            )
            for mask in revealed
            for part in parts
        )
        outputs = self.evaluator.replaced(rows, replacements) if revealed else iter([])
        for _ in revealed:
            predicted = np.concatenate(
                [each[self.loss.output] for each in itertools.islice(outputs, len(parts))]
            )
            halves = predicted.reshape(2, -1, *predicted.shape[1:]).mean(axis=1)
            whole, *half = self.loss.function(
                np.concatenate([halves.mean(axis=0)[None], halves]), self.truth.y[rows]
            )
            losses.append(2 * whole - np.mean(half, axis=0))
        return losses


class _Rounds:
    """Running sums of the credits."""

    def __init__(self, game: _Game) -> None:
        self.game, self.weights = game, game.truth.weights
        self.total, self.squares, self.with_sum = np.zeros((3, game.owner[-1] + 1, len(self.weights)))
        self.by_class: list[np.ndarray] = []
        mean = np.broadcast_to(self.weights @ game.intact, game.intact.shape)
        self.gain = -np.diff(game.loss.function(np.array([mean, game.intact]), game.truth.y), axis=0)[0]

    def add(self, credit: np.ndarray) -> None:
        self.total += credit
        self.squares += credit**2
        self.with_sum += credit * credit.sum(axis=0)
        self.by_class.append((credit * self.weights) @ self.game.strata)

    def estimates(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the mean credit by row, each round's by class, and the Monte Carlo errors.

        Each row's spread over the rounds tells the errors far better than the rounds' means do. The gain is
        known exactly, so what the credits miss of it is noise, and is taken from each by regression.
        """
        count, game, by_class = len(self.by_class), self.game, np.stack(self.by_class, axis=1)
        by_row, scale = self.total / count, self.weights**2 / (count * (count - 1))
        variance = (self.squares - self.total * by_row) @ scale
        covariance = (self.with_sum - self.total * by_row.sum(axis=0)) @ scale
        if game.hides_all and covariance.sum() > 1e-12 * variance.sum() > 0:
            shares = covariance / covariance.sum()
            by_row += np.outer(shares, self.gain - by_row.sum(axis=0))
            by_class += np.multiply.outer(
                shares, (self.gain * self.weights) @ game.strata - by_class.sum(axis=0)
            )
            variance -= shares * covariance
        return by_row, by_class, np.sqrt(variance.clip(0))


def _result(
    setup: Setup, game: _Game, credit: np.ndarray, by_class: np.ndarray, errors: np.ndarray
) -> Importance:
    truth, design = game.truth, setup.design(np.zeros((1, len(game.intact)), dtype=np.int64))
    intact = game.loss.function(game.intact[None], truth.y)[0].astype(float)
    measured = []
    for own, rounds in zip(credit, by_class, strict=True):
        tally = Tally(design, intact)
        tally.add_rows((intact + own)[None], design.donors, slice(0, 1), slice(None))
        measured.append(
            Measured([tally.rise(has_donors=False, keeps=True)._replace(by_class=rounds)], np.nan)
        )
    gain = by_class.mean(axis=1).sum()
    title = f"Shapley values of the loss (SAGE), which add up to {gain:.4g}: {by_class.shape[1]} rounds over"
    result = summarised(
        setup,
        design,
        [truth.weights @ intact],
        measured,
        title,
        draws="shuffles",
        evaluator=game.evaluator.name,
    )
    losses = {
        name: dataclasses.replace(each, quantity=f"Share of the gain in {name}")
        for name, each in result.losses.items()
    }
    return dataclasses.replace(result, keys=result.keys.assign(mc_error=errors), losses=losses)
