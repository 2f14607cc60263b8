"""The signed effect of each cell on the predictions."""

import itertools
import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pyimp._input.cells import BLOCK_CELLS, Values, mode_sizes, take
from pyimp._input.samples import Axis
from pyimp._runtime.display import Report
from pyimp._runtime.memory import check_memory, chunks
from pyimp._runtime.parallel import one_thread
from pyimp.workflow._result import CPFAResult
from pyimp.workflow.findings._blocks import level_labels, mode_title
from pyimp.workflow.findings._evidence import Fit, chosen_fits, describe_fits, fitted_values, is_numeric
from pyimp.workflow.task import Classes

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class CellEffects(Report):
    """What `cell_effects` returns.

    Attributes
    ----------
    effects : ndarray of shape (n_responses, levels of A, ...)
        The mean over replications. NaN marks a cell that none of them used.
    responses : list
        The classes, or ``["y"]``. Of two classes it holds the positive one, whose effects mirror the other's.
    axes : list of Axis
        The name and the labels of each further axis of `effects`.
    """

    effects: np.ndarray
    responses: list[Any]
    axes: list[Axis]
    quantity: str
    title: str

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each response and cell: ``response``, a column for each mode, and ``effect``."""
        cells = itertools.product(self.responses, *(axis.labels or [] for axis in self.axes))
        table = pd.DataFrame(cells, columns=["response", *(axis.name for axis in self.axes)])
        table.insert(table.shape[1], "effect", self.effects.ravel(), allow_duplicates=True)
        return table

    def plot(self) -> "Figure":
        """Draw a map for each response, with the longest mode down and the others across."""
        from pyimp.plots.levels import effect_maps

        down = int(np.argmax(self.effects.shape[1:]))
        rows, others = self.axes[down], self.axes[:down] + self.axes[down + 1 :]
        across = [
            ", ".join(map(str, each)) for each in itertools.product(*(axis.labels or [] for axis in others))
        ]
        index = pd.Index(rows.labels, name=rows.name, tupleize_cols=False)
        columns = pd.Index(
            others[0].labels if len(others) == 1 else across,
            name=", ".join(str(axis.name) for axis in others),
            tupleize_cols=False,
        )
        maps = {
            response: pd.DataFrame(np.moveaxis(each, down, 0).reshape(len(index), -1), index, columns)
            for response, each in zip(self.responses, self.effects, strict=True)
        }
        if not others:  # With one mode, a single map has room for all the responses.
            names = pd.Index(self.responses, name="response", tupleize_cols=False)
            maps = {"": pd.DataFrame(self.effects.T, index, names)}
        return effect_maps(maps, self.quantity)

    def _report(self) -> tuple[str, pd.DataFrame]:
        order = np.argsort(-np.abs(self.effects.ravel()), kind="stable")
        return f"{self.quantity}, {self.title}", self.to_frame().iloc[order]


def cell_effects(
    result: CPFAResult, X: Any, *, nfac: int | None = None, method: str | None = None
) -> CellEffects:
    """Map how the prediction moves when one cell rises by its standard deviation and the others stay.

    The effect is the slope of a class's probability, or of the predicted number, through the components. It
    is averaged over the test samples that have the cell, and over replications. Cells count after
    preprocessing. Parafac2's rows do not correspond between samples, so there a whole column rises.

    Parameters
    ----------
    result : CPFAResult
    X
        The data that `cpfa` was given.
    nfac, method : optional
        By default each replication uses those that did best on its training samples.

    Returns
    -------
    CellEffects

    Examples
    --------
    >>> import numpy as np, pyimp
    >>> X, y = np.random.default_rng(0).normal(size=(80, 6, 4)), np.repeat(["ill", "well"], 40)
    >>> X[:40, 2, 1] += 4
    >>> effects = pyimp.cell_effects(pyimp.cpfa(X, y, nfac=1, method="RDA"), X).to_frame()
    >>> effects.nsmallest(1, "effect")[["response", "A", "B"]].to_numpy().tolist()
    [['well', 2, 1]]
    """
    values, fits = fitted_values(result, X), chosen_fits(result, nfac, method)
    with one_thread:
        maps = [_effects(fit, values) for fit in fits]
    if len({each.shape for each in maps}) > 1:
        raise ValueError(
            "A preprocess step leaves other cells in each replication, and does not say which. Give it a "
            "get_support method, or use level_importance."
        )
    counts = sum(~np.isnan(each) for each in maps)
    # A replication that screened a level out gives it no effect.
    effects = np.where(counts, np.nansum(maps, axis=0) / len(maps), np.nan)
    layout, kept = result.layout, fits[0].replication.preprocessor.levels
    axes = []
    for number, size in enumerate(effects.shape[1:], start=layout.ragged):
        known = layout.axes if kept[number] is not None else [Axis()] * len(kept)
        axes.append(Axis(mode_title(number, known), level_labels(known[number], size)))
    names, what = (["y"], "prediction") if is_numeric(result) else (result.classes.tolist(), "probability")
    shown = np.flatnonzero(result.task.shares).tolist() if isinstance(result.task, Classes) else [0]
    quantity = f"Change in {what} for a rise of 1 sd"
    return CellEffects(
        effects[shown], [names[k] for k in shown], axes, quantity, f"through {describe_fits(fits)}"
    )


def _effects(fit: Fit, values: Values) -> np.ndarray:
    """Return one replication's effects, (n_responses, *levels), on the levels of the input."""
    steps, model = fit.replication.preprocessor, fit.features.model
    train, test = (
        steps.transform(take(values, ids)) for ids in (fit.replication.train, fit.replication.test)
    )
    check_memory(2.2 * sum(each.nbytes for each in train), "cell_effects", "Use fewer samples or levels.")
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # Of cells that no sample has.
        spread = np.nanstd(np.concatenate(train) if model.ragged else np.asarray(train), axis=0)
    if model.ragged:
        effects = _by_columns(fit, test, spread)
    else:
        effects = _by_sums(fit, np.reshape(test, (len(test), -1))) * spread.ravel()
    masks = zip(steps.levels[model.ragged :], mode_sizes(test)[model.ragged :], strict=True)
    kept = [np.ones(size, dtype=bool) if mask is None else mask for mask, size in masks]
    full = np.full((len(effects), *map(len, kept)), np.nan)
    full[np.ix_(np.arange(len(effects)), *kept)] = effects.reshape(-1, *spread.shape)
    return full


def _slopes(fit: Fit) -> np.ndarray:
    """Return each prediction's slope in each weight, (nfac, n_test, n_responses).

    It is taken over half a standard deviation, so that the steps of a forest have one too.
    """
    steps = fit.features.train.std(axis=0)[: fit.nfac] * fit.features.scale[: fit.nfac] / 4
    steps = np.where(steps > 0, steps, 1.0)
    up, down = (fit.predict(fit.test_weights + sign * np.diag(steps)[..., None]) for sign in (1, -1))
    return (up - down) / (2 * steps[:, None, None])


def _by_sums(fit: Fit, test: np.ndarray) -> np.ndarray:
    """Chain the slopes of the predictions, of the weights in the sums, and of the sums in the cells."""
    projection, observed = fit.features.model.projection(test), ~np.isnan(test)
    # The weights are piecewise linear in the sums, so any small step gives the slope.
    steps = np.linalg.norm(projection.patterns, axis=1) * np.nanmax(np.abs(test)) * 1e-5
    steps = np.where(steps > 0, steps, 1.0)
    up, down = (projection.weights(sign * np.diag(steps)[..., None]) for sign in (1, -1))
    by_sum = np.einsum("qrn,rnk->kqn", (up - down) / (2 * steps[:, None, None]), _slopes(fit))
    observed |= ~observed.any(axis=0)
    shares = observed / observed.sum(axis=0)
    return np.array([(each @ shares * projection.patterns).sum(axis=0) for each in by_sum])


def _by_columns(fit: Fit, test: Values, spread: np.ndarray) -> np.ndarray:
    projection, slopes, effects = fit.features.model.slice_projection(test), _slopes(fit), []
    observed = ~np.isnan(np.concatenate(test).reshape(-1, 1, spread.size))
    steps = projection.patterns * np.nan_to_num(spread).ravel() / 20
    for part in chunks(spread.size, max(BLOCK_CELLS // (4 * len(observed) * len(steps)), 1)):
        up, down = (projection.by_columns(sign * observed[..., part] * steps[:, part]) for sign in (1, -1))
        effects.extend(np.einsum("crn,rnk->ck", 10 * (up - down), slopes) / len(test))
    return np.where(np.isnan(spread.ravel()), np.nan, np.transpose(effects))
