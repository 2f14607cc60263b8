"""Figures of the component weights of a `cpfa` result."""

import itertools
import string
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pyimp._input.cells import take
from pyimp._input.options import as_list, check_choice, check_flag, check_number, random_source
from pyimp._runtime.display import Report
from pyimp._runtime.wording import term
from pyimp.multiway import FitWarning
from pyimp.workflow._components import SAME_COMPONENT, align_fits, weights_frame
from pyimp.workflow._preprocess import fit_steps
from pyimp.workflow._replication import fit_components, model_problems
from pyimp.workflow._result import CPFAResult

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_Modes = dict[Any, pd.DataFrame]


@dataclass(frozen=True, eq=False, repr=False)
class WeightsPlot(Report):
    """What `plotcpfa` returns.

    Attributes
    ----------
    figure : matplotlib Figure
    weights : dict of DataFrame
        By mode: the weights, levels by components.
    """

    figure: "Figure"
    weights: dict[Any, pd.DataFrame]

    def _report(self) -> tuple[str, pd.DataFrame]:
        table = pd.concat(self.weights, names=["mode", "level"]).add_prefix("component ")
        return "Component weights", table.rename_axis(columns=None).reset_index()


def plotcpfa(
    result: CPFAResult,
    X: Any = None,
    *,
    kind: str = "heatmap",
    nfac: int | None = None,
    cmeasure: str | None = None,
    meanvalue: bool = True,
    supNum: bool = False,
    scale_remode: Any = None,
    newscales: Any = 1.0,
    scale_abmode: Any = None,
    sign_remode: Any = None,
    newsigns: Any = 1.0,
    sign_abmode: Any = None,
) -> WeightsPlot:
    """Draw the weights of each shared mode for the best number of components.

    Components are numbered as in `pficpfa`. A level that a replication screened out counts there as 0, and
    one that all of them did is left out.

    Parameters
    ----------
    result : CPFAResult
    X : optional
        The data that `cpfa` was given, which a result does not keep. With it the model is refitted on
        all samples; without it the aligned replications are averaged. A refitted component whose congruence
        with the target replication's is below 0.9 gets no number, but a name such as "new a".
    kind : {"heatmap", "lines", "bars"}
        Lines suit ordered levels, such as times or wavelengths, and bars show each component's largest
        weights; both show the 95% `CPFAResult.weight_intervals`. Of many unordered levels, a heat map shows
        the 40 strongest and lines give way to bars.
    nfac : int, optional
        By default the one that is best by `cmeasure`.
    cmeasure : str, optional
        By default "acc", or "rmse" for numbers.
    meanvalue : bool
        Whether the mean or the median of the measure decides.
    supNum : bool
        Leave the numbers out of the heat maps. Maps of more than 40 levels never have them.
    scale_remode, newscales, scale_abmode : optional
        Give the columns of one mode these root mean squares. Another mode, by default the samples, takes
        up the change. Modes go by the names in the figure.
    sign_remode, newsigns, sign_abmode : optional
        Likewise, give the sum of each column of one mode this sign.

    Returns
    -------
    WeightsPlot

    Examples
    --------
    >>> import pyimp
    >>> data = pyimp.simcpfa((6, 5, 60), random_state=0)
    >>> result = pyimp.cpfa(data.X, data.y, nfac=2, method="RDA")
    >>> pyimp.plotcpfa(result).weights["B"].shape
    (5, 2)
    """
    from pyimp.plots.weights import KINDS, weights_figure

    kind, supNum = check_choice(kind, "kind", KINDS), check_flag(supNum, "supNum")
    scale, sign = (scale_remode, newscales, scale_abmode), (sign_remode, newsigns, sign_abmode)
    mean, low, high, marks = shown_weights(result, X, nfac, cmeasure, meanvalue, scale, sign)
    figure = weights_figure(kind, mean, low, high, numbers=not supNum)
    if marks:
        figure.suptitle("\n".join(marks), color="firebrick", fontsize=10, usetex=False)
    return WeightsPlot(figure, mean)


def shown_weights(
    result: CPFAResult,
    X: Any,
    nfac: int | None,
    cmeasure: str | None,
    meanvalue: bool,
    scale: tuple[Any, Any, Any],
    sign: tuple[Any, Any, Any],
) -> tuple[_Modes, _Modes, _Modes, list[str]]:
    """Return what `plotcpfa` draws: the weights, their lower and upper bounds, and a line for each flag."""
    (scale_remode, newscales, scale_abmode), (sign_remode, newsigns, sign_abmode) = scale, sign
    statistic = "mean" if check_flag(meanvalue, "meanvalue") else "median"
    nfac = result.best(cmeasure, statistic=statistic)[0] if nfac is None else result.check_nfac(nfac)
    table = result.weights(nfac) if X is None else _refitted(result, X, nfac)
    is_used = table.groupby(["mode", "level"], sort=False)["weight"].transform("count") > 0
    table = table[is_used].fillna({"weight": 0.0})
    table = table.assign(lower=table["weight"], upper=table["weight"])
    if X is None and result.aligned and len({frozenset(train.tolist()) for train, _ in result.splits}) > 1:
        table = result.weight_intervals(nfac).dropna(subset="weight")
    cells = {
        mode: rows.groupby(["level", "component"], sort=False)
        for mode, rows in table.groupby("mode", sort=False)
    }
    mean, low, high = (
        {mode: each[column].mean().unstack(sort=False) for mode, each in cells.items()}
        for column in ("weight", "lower", "upper")
    )
    factors = {mode: np.ones(nfac) for mode in mean}
    if scale_remode is not None:
        size = np.sqrt((mean[check_choice(scale_remode, "scale_remode", mean)] ** 2).mean().to_numpy())
        _move(factors, _per_column(newscales, "newscales", nfac) / size, scale_remode, scale_abmode, "scale")
    if sign_remode is not None:
        total = mean[check_choice(sign_remode, "sign_remode", mean)].sum().to_numpy() * factors[sign_remode]
        _move(
            factors,
            np.where(total * _per_column(newsigns, "newsigns", nfac) < 0, -1, 1),
            sign_remode,
            sign_abmode,
            "sign",
        )
    mean, low, high = ({mode: each[mode] * factors[mode] for mode in each} for each in (mean, low, high))
    drawn = zip(next(iter(mean.values())).columns, result.flags(nfac), strict=True)
    return mean, low, high, [f"Component {name}: {flag}" for name, flag in drawn if flag]


def _per_column(values: Any, name: str, nfac: int) -> np.ndarray:
    numbers = [check_number(value, name) for value in as_list(values)]
    if len(numbers) not in (1, nfac) or not all(numbers):
        raise ValueError(f"{name} must be one number other than 0, or {nfac} of them; got {values!r}.")
    return np.array(numbers)


def _move(factors: dict[Any, np.ndarray], factor: np.ndarray, mode: Any, absorbing: Any, what: str) -> None:
    factors[mode] *= factor
    if absorbing not in (None, "samples"):
        factors[check_choice(absorbing, f"{what}_abmode", [other for other in factors if other != mode])] /= (
            factor
        )


def _refitted(result: CPFAResult, X: Any, nfac: int) -> pd.DataFrame:
    """Return the weights of a fit to all samples, aligned with the target replication."""
    layout, target = result.layout, result.replications[result.alignment[nfac].target]
    values, source = take(result.samples(X).values, np.arange(len(result.y))), random_source(0)
    steps, values = fit_steps(
        target.preprocessor.steps,
        values,
        result.task.decode(result.y),
        ragged=layout.ragged,
        seed=source.seed(),
    )
    model = fit_components(target.features[nfac].model, values, source, result.task.targets(result.y))
    for problem in model_problems(nfac, [model]):
        warnings.warn(f"The model of all samples, {problem}", FitWarning, stacklevel=4)
    scores = [target.sample_weights(nfac, len(values)), model.weights_["samples"]]
    fits = [(target.preprocessor, target.features[nfac].model), (steps, model)]
    alignment = align_fits(fits, scores, reorder=True, target=0)
    table, congruence = weights_frame(fits, alignment, layout), alignment.least_congruence[1]
    table, strays = table[table["replication"] == 1], np.flatnonzero(congruence < SAME_COMPONENT) + 1
    if not len(strays):
        return table
    names = {number: f"new {letter}" for number, letter in zip(strays.tolist(), _letters(), strict=False)}
    warnings.warn(
        f"The model of all samples has nothing like component(s) {strays.tolist()} of the replications "
        f"(congruence {', '.join(f'{each:.2f}' for each in congruence[strays - 1])}). What it has instead is "
        f"drawn as {list(names.values())}, to which no importance applies. Leave out {term('X')} to see the "
        "replications' own.",
        FitWarning,
        stacklevel=4,
    )
    return table.assign(component=[names.get(number, number) for number in table["component"]])


def _letters() -> Iterator[str]:
    return (letter * count for count in itertools.count(1) for letter in string.ascii_lowercase)
