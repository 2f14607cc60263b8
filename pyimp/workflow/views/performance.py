"""Tables of test performance, the choice among models, and the printout."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_curve

from pyimp._runtime.wording import either
from pyimp.workflow._measures import balanced_accuracy
from pyimp.workflow._measures import confusion as count_pairs
from pyimp.workflow._replication import fit_problems
from pyimp.workflow.task import Classes
from pyimp.workflow.views.hints import order_hints

if TYPE_CHECKING:
    from pyimp.workflow._result import CPFAResult

_UNEQUAL_CLASSES = 1.25  # The largest class over the smallest.


def best(result: "CPFAResult", metric: str, statistic: str) -> tuple[int, str]:
    """Return the choice of `CPFAResult.best`."""
    table = result.summary()
    table = table[(table["metric"] == metric) & table[statistic].notna()]
    if table.empty:
        raise ValueError(
            f"{metric} is undefined in every replication. Choose another measure, such as "
            f"{result.task.lead!r}."
        )
    values = table[statistic] * (-1 if metric in result.task.lower_is_better else 1)
    unit = values.abs().max() or 1
    values = (values / unit).round(12)
    winner = table.loc[values.idxmax()]
    if result.rules.prefer_sound and len(result.nfac) > 1:
        margin = np.nan_to_num(winner["sd"] * np.sqrt(1 / winner["nvalid"] + result.test_ratio) / unit)
        counts = table.loc[values >= values.max() - margin, "nfac"]
        faults = counts.map({nfac: _gravity(result.flags(nfac)) for nfac in counts.unique()})
        winner = table.loc[values[faults.index[faults == faults.min()]].idxmax()]
    return int(winner["nfac"]), winner["method"]


def _gravity(flags: list[str]) -> int:
    return 2 if any("degenerate" in each for each in flags) else int(any(flags))


def chosen(result: "CPFAResult", nfac: Any, method: Any) -> list[tuple[int, int]]:
    """Return each replication's positions of nfac and method: those given, or its own choice."""
    return [
        (result.nfac.index(count), result.methods.index(name)) for count, name in result.choices(nfac, method)
    ]


def pooled(result: "CPFAResult", nfac: Any, method: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the encoded truths and predictions of all test sets."""
    predicted = [each[at] for each, at in zip(result.predicted, chosen(result, nfac, method), strict=True)]
    return np.concatenate([result.y[test] for _, test in result.splits]), np.concatenate(predicted)


def _classes(result: "CPFAResult", what: str) -> Classes:
    if not isinstance(result.task, Classes):
        raise ValueError(f"{what} needs classes, but this result predicts numbers. Use plot_predictions.")
    return result.task


def confusion(result: "CPFAResult", nfac: Any, method: Any) -> pd.DataFrame:
    """Return the table of `CPFAResult.confusion`."""
    index = pd.Index(_classes(result, "A confusion matrix").labels.tolist(), tupleize_cols=False)
    counts = count_pairs(*pooled(result, nfac, method), len(index))
    return pd.DataFrame(counts, index=index.rename("truth"), columns=index.rename("predicted"))


def roc(result: "CPFAResult", nfac: Any, method: Any) -> pd.DataFrame:
    """Return the table of `CPFAResult.roc`."""
    task, picks = _classes(result, "An ROC curve"), chosen(result, nfac, method)
    probabilities = [each[at] for each, at in zip(result.probabilities, picks, strict=True)]
    if lacking := [at for at, each in zip(picks, probabilities, strict=True) if np.isnan(each).any()]:
        raise ValueError(
            f"An ROC curve needs probabilities, and {result.methods[lacking[0][1]]} gives none. Name a "
            "method that does."
        )
    frames = []
    for code in np.flatnonzero(task.shares):
        members = [result.y[test] == code for _, test in result.splits]
        curves = [
            roc_curve(inside, each[:, code].round(12))[:2]
            for inside, each in zip(members, probabilities, strict=True)
            if 0 < inside.sum() < len(inside)
        ]
        label = task.labels.tolist()[code]
        if not curves:
            raise ValueError(f"No test set holds both class {label!r} and another. Use larger test sets.")
        fpr, tpr = _mean_curve(curves)
        table = {"class": [label] * len(fpr), "fpr": fpr, "tpr": tpr, "auc": np.trapezoid(tpr, fpr)}
        frames.append(pd.DataFrame(table))
    return pd.concat(frames, ignore_index=True)


def _mean_curve(curves: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """Average curves vertically, keeping the foot and the top of every upright step."""
    grid = np.unique(np.concatenate([fpr for fpr, _ in curves]))
    tops = [np.interp(grid, fpr, tpr) for fpr, tpr in curves]
    feet = [np.interp(-grid, -fpr[::-1], tpr[::-1]) for fpr, tpr in curves]
    return grid.repeat(2), np.column_stack([np.mean(feet, axis=0), np.mean(tops, axis=0)]).ravel()


def printout(result: "CPFAResult") -> tuple[str, pd.DataFrame]:
    """Return the text and the table that a result prints."""
    first, task, summary = result.replications[0], result.task, result.summary()
    table = summary[summary["metric"] == task.lead].reset_index(drop=True)
    lines = [
        f"cpfa with {type(first.features[result.nfac[0]].model).__name__}: {len(result.replications)} "
        f"replication(s), {len(first.train)} training and {len(first.test)} test samples"
        + " in blocks of neighbours"
        * bool(result.options and result.options.in_order),
        _selected_line(result, table[task.reference].iloc[0]),
        *_balanced_line(result),
        task.describe(result.y),
        *hints(result),
        *fit_problems(result.replications),
        *_flag_lines(result),
    ]
    if len(table) > 1:
        lines.append("Each model on the test samples (the best of these is optimistic):")
    name = task.lead_name.lower()
    table = table[["nfac", "method", "mean", "sd", task.reference]].rename(columns={"mean": name})
    if isinstance(task, Classes):
        truth = np.concatenate([result.y[test] for _, test in result.splits])
        balanced = balanced_accuracy(truth, np.concatenate(result.predicted, axis=-1))
        table = table.assign(balanced_accuracy=balanced.ravel()).round(3)
    else:
        table = table.assign(r2=summary.loc[summary["metric"] == "r2", "mean"].to_numpy().round(3))
    return "\n".join(lines), table.sort_values(
        name, ascending=task.lead in task.lower_is_better, kind="stable"
    )


def hints(result: "CPFAResult") -> list[str]:
    """Return advice on a step or a kind of split that seems to be missing."""
    return [
        *result.replications[0].hints,
        *(order_hints(result.y) if _may_follow_order(result) else []),
        *_nfac_hints(result),
    ]


def _nfac_hints(result: "CPFAResult") -> list[str]:
    """Say if most replications chose the largest of three or more nfac, and it is still clearly gaining."""
    if len(result.nfac) < 3:
        return []
    second, last = (
        np.array(
            [min(own.error_rate for own in each.classifiers[nfac].values()) for each in result.replications]
        )
        for nfac in result.nfac[-2:]
    )
    margin = result.task.error_margin(last.mean(), len(result.replications[0].train))
    is_chosen = np.mean([nfac == result.nfac[-1] for nfac, _ in result.choices()]) > 0.5
    return [
        f"The error still falls at nfac={result.nfac[-1]}, the largest tried. Try more components."
    ] * bool(is_chosen and np.mean(second - last) > margin)


def _may_follow_order(result: "CPFAResult") -> bool:
    """Say whether numbers were split at random, with no groups to keep neighbours together."""
    if isinstance(result.task, Classes) or result.options is None:
        return False
    return not result.options.splits and not result.is_grouped


def _selected_line(result: "CPFAResult", reference: float) -> str:
    task, table = result.task, result.selected
    values, picks = table[task.lead], table[["nfac", "method"]].value_counts(sort=False)
    (nfac, method), times = picks.idxmax(), picks.max()
    line = f"Test {task.lead_name} {values.mean():.3g}" + f" (sd {values.std():.2g})" * (len(values) > 1)
    line += f", against {reference:.3g} for the {task.reference_name}"
    if len(result.nfac) * len(result.methods) == 1:
        return line
    commonest = f"nfac={nfac} and {method} in {times} of {len(table)}"
    return f"{line}, with the model chosen on the training samples ({commonest})"


def _balanced_line(result: "CPFAResult") -> list[str]:
    """Give the measure that the default class weights aim at, where plain accuracy would hide their skill."""
    if not isinstance(result.task, Classes):
        return []
    truth, predicted = pooled(result, None, None)
    counts = np.unique(truth, return_counts=True)[1]
    if counts.max() < _UNEQUAL_CLASSES * counts.min():
        return []
    return [
        "With all classes counted alike (balanced accuracy) it is "
        f"{balanced_accuracy(truth, predicted):.3g}, "
        f"against {1 / len(counts):.3g} by chance"
    ]


def _flag_lines(result: "CPFAResult") -> list[str]:
    flagged = {
        nfac: [number for number, flag in enumerate(result.flags(nfac), 1) if "unstable" in flag]
        for nfac in result.nfac
    }
    parts = [
        f"{'all' if len(own) == nfac > 1 else ', '.join(map(str, own))} of nfac={nfac}"
        for nfac, own in flagged.items()
        if own
    ]
    see = either("diagnostics()", "pyimp_diagnostics()")
    return [
        f"Unstable components, which other samples would not give: {'; '.join(parts)}. See {see}."
    ] * bool(parts)
