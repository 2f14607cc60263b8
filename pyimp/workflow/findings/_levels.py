"""The importance of the levels of a mode, through the components."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from pyimp._input.cells import Values
from pyimp._input.options import check_count, check_workers, random_source
from pyimp._runtime.parallel import one_thread
from pyimp._runtime.wording import term
from pyimp.evaluation.result import Importance, LossRise, named
from pyimp.evaluation.significance.inference import t_test
from pyimp.evaluation.significance.serial import is_time_series, long_run_variance, memory
from pyimp.workflow._result import CPFAResult
from pyimp.workflow.findings._blocks import level_labels, mode_number, mode_title, read_blocks
from pyimp.workflow.findings._direction import directions
from pyimp.workflow.findings._evidence import (
    Fit,
    chosen_fits,
    describe_fits,
    fitted_values,
    is_numeric,
    tests_one_response,
)
from pyimp.workflow.findings._swaps import passed_on, swaps

# A forest can be certain and wrong, and one such sample should not decide a mean of log losses.
LEAST_PROBABILITY = 1e-3

_SERIAL = "Neighbouring samples are alike, as in a time series. The test allows for serial correlation."


def level_importance(
    result: CPFAResult,
    X: Any,
    mode: Any,
    *,
    nfac: int | None = None,
    method: str | None = None,
    blocks: Any = None,
    n_repeats: int = 10,
    random_state: Any = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Importance:
    """Measure how much the predictions rest on each level of a mode, such as a taxon or a wavelength.

    In each replication the test samples exchange their preprocessed values of one level, are projected on
    the components again, and are predicted. The importance is the rise in log loss, or for numbers in mean
    squared error. Nothing is refitted, and the components need not agree between replications.

    Parameters
    ----------
    result : CPFAResult
    X
        The data that `cpfa` was given.
    mode : "A", "B", "C", or the name of a labelled axis
    nfac, method : optional
        By default each replication uses those that did best on its training samples.
    blocks : optional
        Levels to shuffle together: the name of a block for each level (missing or "" for none), a mapping
        from each block's name to its levels or to a ``slice`` of labels, or the width of consecutive bands.
    n_repeats : int
        Shuffles in each replication.
    random_state : int or numpy Generator, optional
    n_jobs : int, optional
    progress : bool

    Returns
    -------
    Importance
        With a draw for each replication. ``higher_in`` is the class in which the level is highest, or
        "high y" or "low y". ``correlation`` is the mean, over the level's cells, of their correlation with
        that class or with `y`. ``agreement`` is the share of those correlations, by size, that have its sign;
        below 0.75 ``higher_in`` is missing. `Importance.test` asks that the shuffle raises the loss and that
        the components predict `y` at all; it counts each sample, or each of the run's `groups`, once.

    Examples
    --------
    >>> import numpy as np, pyimp
    >>> X, y = np.random.default_rng(0).normal(size=(80, 6, 4)), np.repeat(["ill", "well"], 40)
    >>> X[:40, 2] += 1.5
    >>> result = pyimp.cpfa(X, y, nfac=1, method="RDA")
    >>> tests = pyimp.level_importance(result, X, "A", random_state=0).test()
    >>> tests.loc[tests["p_adjusted"] < 0.05, ["name", "higher_in"]].to_numpy().tolist()
    [[2, 'ill']]
    """
    values = fitted_values(result, X)
    axis, fits = mode_number(mode, result.layout.axes), chosen_fits(result, nfac, method)
    title = mode_title(axis, result.layout.axes)
    if len({each.shape[axis] for each in values}) > 1:
        raise ValueError(
            f"The samples differ in their number of levels of mode {title!r}, so no level is shared. "
            f"Choose mode {mode_title(1, result.layout.axes)!r}."
        )
    if tests_one_response(result):
        raise ValueError(
            f"Most test sets hold one value of {term('y')}, so a shuffle within them shows nothing. "
            f"Run {term('cpfa')} with larger test sets."
        )
    names, members = read_blocks(blocks, level_labels(result.layout.axes[axis], values[0].shape[axis]))
    source, n_repeats = random_source(random_state), check_count(n_repeats, "n_repeats")
    tasks = (
        (fit, result.task.targets(result.y[test]), source.branch(number).permutations(len(test), n_repeats))
        for number, (fit, (_, test)) in enumerate(zip(fits, result.splits, strict=True))
    )
    with one_thread:
        found = check_workers(n_jobs, progress).map(
            _rises, tasks, shared=(values, axis, members), total=len(fits), description="levels"
        )
        rise = _pooled(result, list(found))
    loss = "mse" if is_numeric(result) else "log_loss"
    notes = ["pyimp 0.1.0 did not save groups, so the test takes the samples as independent."]
    return Importance(
        named(names, **directions(result, values, axis, members)),
        {loss: LossRise(quantity=f"Rise in test {loss.replace('_', ' ')}", is_score=False, **rise)},
        title=f"Importance of {'the' if blocks is None else 'blocks of'} levels of mode {title}, through "
        f"{describe_fits(fits)}",
        draws="replications",
        notes=tuple(notes * (result.groups is None) + [_SERIAL] * _follows_time(result)),
    )


def _rises(
    values: Values, axis: int, members: csr_array, fit: Fit, Y: np.ndarray, cycles: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return each block's rise in loss, (n_blocks + 1, n_test), and last the components' link to `Y`.

    With them come the test samples' weights, which add up to 1, and the loss before any shuffle.
    """
    weights = np.ones(len(Y)) if (given := fit.replication.class_weights) is None else Y @ given
    weights, own_truth = weights / weights.sum(), Y[:, 0] if fit.numeric else Y.argmax(axis=1)

    def loss(predicted: np.ndarray, truth: np.ndarray = own_truth) -> np.ndarray:
        if fit.numeric:
            return (predicted[..., 0] - truth) ** 2
        return -np.log(np.maximum(predicted[:, np.arange(len(Y)), truth], LEAST_PROBABILITY))

    def excess(predicted: np.ndarray) -> np.ndarray:
        """Return the loss less that against the mean response, which leaves what depends on the truth."""
        mean = weights @ Y
        if fit.numeric:
            return loss(predicted) - loss(predicted, mean)
        return loss(predicted) + np.log(np.maximum(predicted, LEAST_PROBABILITY)) @ mean

    own, rises = fit.placed(values), np.zeros((members.shape[0] + 1, len(Y)))
    predicted, swapped = fit.predict(own[None]), swaps(fit, values, axis, members)
    intact = loss(predicted)
    for cycle in cycles:
        for part, component_weights in swapped(cycle):
            rises[part] += loss(fit.predict(component_weights)) - intact
        rises[-1:] += excess(fit.predict(np.transpose(passed_on(own.T, cycle))[None])) - excess(predicted)
    # A level that the model does not use still moves the predictions by rounding, which is no evidence.
    rises[np.abs(rises).max(axis=1) <= 1e-10 * intact.max()] = 0
    return rises / len(cycles), weights, float(intact[0] @ weights)


def _follows_time(result: CPFAResult) -> bool:
    return is_time_series(np.bincount(result.units, result.y) / np.maximum(np.bincount(result.units), 1))


def _pooled(result: CPFAResult, found: list[tuple[np.ndarray, np.ndarray, float]]) -> dict[str, Any]:
    """Return the fields of a `LossRise`. A sample that several replications test still counts once.

    A model of noise can lean on levels that cancel each other, whose shuffle then raises the loss. So no
    p-value is below that of the components' link to the response.
    """
    units = result.units
    draws = np.column_stack([rises @ weights for rises, weights, _ in found])
    mean, parts = draws.mean(axis=1), np.zeros((units.max() + 1, len(draws)))
    for (rises, weights, _), (_, test) in zip(found, result.splits, strict=True):
        np.add.at(parts, units[test], (rises.T - mean) * weights[:, None] / len(found))
    parts = parts[np.unique(np.concatenate([units[test] for _, test in result.splits]))]
    with np.errstate(divide="ignore", invalid="ignore"):
        se, df = (
            np.hypot.reduce(parts, axis=0) * np.sqrt(np.divide(len(parts), len(parts) - 1)),
            np.full(len(draws), len(parts) - 1),
        )
        for block in np.flatnonzero(se > 0) if _follows_time(result) else []:
            series = parts[:, block] / se[block]
            slow, df[block] = long_run_variance(series, memory(series))
            se[block] *= np.sqrt(max(slow, 1))
    _, p_values = t_test(mean, se, df)
    return {
        "importances": draws[:-1],
        "baseline": float(np.mean([each[2] for each in found])),
        "se": se[:-1],
        "df": df[:-1],
        "p_values": np.maximum(p_values[:-1], p_values[-1]),
    }
