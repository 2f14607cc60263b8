"""The sections of a report, each of which says its finding in a sentence."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pyimp.evaluation.result import Importance
from pyimp.evaluation.significance.inference import corrected
from pyimp.workflow._importance import pficpfa
from pyimp.workflow._plotcpfa import plotcpfa
from pyimp.workflow._replication import fit_problems
from pyimp.workflow._result import CPFAResult
from pyimp.workflow.findings._baselines import Baselines
from pyimp.workflow.findings._chance import ChanceTest
from pyimp.workflow.findings._evidence import is_numeric
from pyimp.workflow.findings._page import Page, counted, listing
from pyimp.workflow.views.performance import hints

ALPHA = 0.05
_MEASURES = {"acc": "accuracy", "balanced_accuracy": "balanced accuracy", "auc": "AUC"}
_MEASURES |= {"log_loss": "log loss", "rmse": "RMSE", "mae": "MAE", "r2": "R²"}
_FAULTS = {"unstable": "other samples would not give", "degenerate": "another component largely cancels"}
_BESIDE_THE_LEAD = ("balanced_accuracy", "auc", "r2")


def performance(page: Page, result: CPFAResult) -> None:
    """Say how well held-out samples are predicted, by the models that were chosen without them."""
    task, chosen = result.task, result.selected
    shown = [each for each in _MEASURES if each in task.measures and chosen[each].notna().any()]
    mean, sd = chosen[shown].mean(), chosen[shown].std()
    plain = result.summary().groupby("metric")[task.reference].first()
    others = ", ".join(f"{_MEASURES[each]} {mean[each]:.2f}" for each in _BESIDE_THE_LEAD if each in shown)
    page.heading("How well are new samples predicted?")
    page.finding(
        f"On held-out samples the {task.lead_name} was {mean[task.lead]:.3g}{f' ({others})' * bool(others)}. "
        f"Always answering with the {task.reference_name} gives {plain[task.lead]:.3g}."
    )
    for hint in hints(result):
        page.finding(f"Caution: {hint}")
    names = [_MEASURES[each] for each in shown]
    table = {"measure": names, "mean": mean, "sd over replications": sd, task.reference_name: plain[shown]}
    page.table(pd.DataFrame(table))
    if is_numeric(result):
        page.figure(
            result.plot_predictions(), "Predicted against observed, for the samples of all test sets."
        )
    else:
        page.figure(
            result.plot_predictions(),
            "The predictions for all test sets. A sample counts once for each set that holds it.",
        )
        with page.if_possible("The ROC curve"):
            page.figure(result.plot_roc(), "ROC curves of the test sets, averaged over replications.")
    if len(result.nfac) * len(result.methods) > 1:
        counts = chosen[["nfac", "method"]].value_counts().items()
        picks = [f"{method} on {counted(nfac, 'component')} ({times})" for (nfac, method), times in counts]
        page.text(f"Judging by their training samples alone, the replications chose {listing(picks)}.")
        page.figure(
            result.plot(), "Every model on the test samples. The best of these owes something to luck."
        )


def chance(page: Page, test: ChanceTest) -> None:
    """Say whether that is more than chance."""
    row, is_real = test.to_frame().iloc[0], test.p_value <= ALPHA
    verdict = "This is more than chance" if is_real else "This cannot be told from chance"
    warning = "" if is_real else " Do not interpret the levels and components below."
    page.finding(
        f"{verdict} (p = {test.p_value:.2g}): {test.n_reached or 'none'} of {row['n_shuffles']} analyses "
        f"with the response {test.shuffling} reached the {test.metric_name} of {test.observed:.2f}; they "
        f"averaged {round(row['null_mean'], 2) + 0:.2f}.{warning}"
    )
    if not test.n_reached:
        page.note(f"No smaller p-value can come from {row['n_shuffles']} shuffles.")


def comparison(page: Page, result: CPFAResult, found: Baselines) -> None:
    """Say whether simple models of the unfolded array do as well."""
    task, table = result.task, found.to_frame()
    sign, others = -1 if task.lead in task.lower_is_better else 1, table.iloc[1:]
    gains, is_clear = sign * others["difference"], others["p_value"] < ALPHA
    top = others.loc[gains.idxmax()]
    if (is_clear & (gains > 0)).any():
        verdict = f"The components were beaten by {listing(others['model'][is_clear & (gains > 0)])}"
    elif (is_clear & (gains < 0)).all():
        verdict = "The components did better than all three models of the unfolded array"
    elif len(result.replications) == 1:
        verdict = "One replication cannot tell whether the components beat a model of the unfolded array"
    else:
        verdict = "The components did not clearly differ from the best model of the unfolded array"
    interval = f", 95% interval {top['lower']:+.2g} to {top['upper']:+.2g}" * bool(np.isfinite(top["lower"]))
    page.finding(
        f"{verdict}: the {task.lead_name} of {top['model']} was {top['mean']:.3g} against their "
        f"{table['mean'][0]:.3g} (difference {top['difference']:+.2g}{interval})."
    )
    table = table.drop(columns=["metric", "se"]).rename(columns={"mean": task.lead_name, "p_value": "p"})
    more = {
        _MEASURES[each]: found.to_frame(each)["mean"] for each in _BESIDE_THE_LEAD if each in task.measures
    }
    page.table(table.assign(**more))
    page.figure(found.plot(), "Differences from the components, paired by replication.")


def levels(page: Page, result: CPFAResult, found: Importance, mode: Any, noun: str) -> None:
    """Say which levels, bands or blocks of one mode the predictions rest on."""
    tests = found.test().sort_values("importance", ascending=False, kind="stable")
    sure, likely = tests[tests["p_adjusted"] < ALPHA], tests[tests["p_value"] < ALPHA]
    among, adjusted = f"the {counted(len(tests), noun)} of {mode}", "after correction for multiple tests"
    if len(sure):
        verb, rest = (
            "matters" if len(sure) == 1 else "matter",
            ". The first five are" if len(sure) > 5 else ":",
        )
        page.finding(f"Of {among}, {len(sure)} {verb} {adjusted}{rest} {_directed(result, sure[:5])}.")
    elif len(likely):
        page.finding(
            f"None of {among} stands out {adjusted}. Without it, {len(likely)} had p below {ALPHA}, led by "
            f"{_directed(result, likely[:3])}."
        )
    else:
        page.finding(f"None of {among} stands out on its own.")
    page.figure(
        found.plot(max_features=20 if len(tests) > 30 else 30),
        f"How much worse the predictions get when test samples exchange one {noun} of {mode}. Where others "
        "carry the same information, each alone can matter little.",
    )
    columns = ["name", "importance", "lower", "upper", "p_value", "p_adjusted", "higher_in", "correlation"]
    names = {"p_value": "p", "p_adjusted": "p (Holm)", "higher_in": "higher in"}
    sides = ["depends on the cell" if pd.isna(each) else each for each in tests["higher_in"]]
    page.table(tests[columns].assign(higher_in=sides).head(10).rename(columns=names))
    for note in found.notes:
        page.note(note)


def _way(result: CPFAResult, side: Any) -> str:
    if pd.isna(side):
        return "in a direction that depends on the cell"
    if is_numeric(result):
        return f"{'rising' if side == 'high y' else 'falling'} with the response"
    return f"{'higher' if len(result.classes) == 2 else 'highest'} in class {side}"


def _directed(result: CPFAResult, tests: pd.DataFrame) -> str:
    """List names, those with the same ``higher_in`` together."""
    ways: dict[str, list[Any]] = {}
    for name, side in zip(tests["name"], tests["higher_in"], strict=True):
        # A bare number would read as a count.
        ways.setdefault(_way(result, side), []).append(
            f"level {name:.10g}" if isinstance(name, Real) else name
        )
    return "; ".join(f"{listing(names, 12)}, {way}" for way, names in ways.items())


def components(page: Page, result: CPFAResult, nfac: int, running: dict[str, Any]) -> None:
    """Say what the components of one model are, whether they recur, and which of them predict."""
    page.heading(f"What {'is the component' if nfac == 1 else f'are the {nfac} components'}?")
    with page.if_possible("The importance of the components"):
        page.finding(_component_finding(result, nfac, _component_tests(result, nfac, running)))
    faults = []
    for fault, meaning in _FAULTS.items():
        if numbers := [number for number, flag in enumerate(result.flags(nfac), 1) if fault in flag]:
            faults.append(f"{meaning} component{'s' * (len(numbers) > 1)} {listing(numbers, 12)}")
    if faults:
        page.finding(
            f"Caution: {', and '.join(faults)}. Such a component can predict, but do not interpret its "
            "weights; use the importance of the levels."
        )
    for problem in fit_problems(result.replications, [nfac]):
        page.note(problem)
    with page.if_possible("The figure of scores"):
        page.figure(
            result.plot_scores(nfac), "Each sample's score, in standard deviations of the training samples."
        )
    with page.if_possible("The figure of weights"):
        _weights(page, result, nfac)
    table = result.diagnostics().dropna(axis=1, how="all")
    page.table(table.drop(columns=[each for each in table if each.startswith(("congruence ", "gcv"))]))
    page.note(
        "split_half estimates how alike the least stable component would be in two disjoint halves of the "
        "samples; below 0.9 it counts as unstable. degenerate and unconverged count fits."
    )


def _component_tests(result: CPFAResult, nfac: int, running: dict[str, Any]) -> pd.DataFrame:
    """Test the features of one nfac under the method most often chosen for it."""
    picks = [method for _, method in result.choices(nfac)]
    method, found = max(result.methods, key=picks.count), pficpfa(result, **running)
    metric = "rmse" if is_numeric(result) else "auc"
    metric = metric if result.measures.query("method == @method")[metric].notna().all() else result.task.lead
    tests = found.test(metric, correction=None)
    tests = tests[(tests["nfac"] == nfac) & (tests["method"] == method)]
    return tests.assign(p_adjusted=corrected(tests["p_value"].fillna(1).to_numpy(), "holm"))


def _component_finding(result: CPFAResult, nfac: int, tests: pd.DataFrame) -> str:
    sides = result.scores(nfac)["high"].tolist()[:nfac]
    tests = tests.assign(higher_in=pd.Series(sides, tests.index[:nfac], dtype=object))
    sure = tests[tests["p_adjusted"] < ALPHA].sort_values("importance", ascending=False, kind="stable")
    is_covariate = sure["feature"] > nfac
    parts = [
        _directed(result, sure[~is_covariate]),
        *(f"the covariate {each}" for each in sure["name"][is_covariate]),
    ]
    if len(sure):
        return f"With {counted(nfac, 'component')}, the predictions rest on {'; '.join(filter(None, parts))}."
    return f"With {counted(nfac, 'component')}, no single one clearly matters to the predictions."


def _weights(page: Page, result: CPFAResult, nfac: int) -> None:
    from pyimp.plots.weights import weights_figure

    if len(result.replications) == 1:
        page.figure(plotcpfa(result, nfac=nfac, kind="lines").figure, "The weights of each mode.")
        return
    table = result.weight_intervals(nfac).dropna(subset="weight")
    sound = table[table["flag"] == ""]
    table, cut = (sound, " Flagged components are left out.") if 0 < len(sound) < len(table) else (table, "")
    mean, low, high = (
        {
            mode: rows.set_index(["level", "component"])[column].unstack(sort=False)
            for mode, rows in table.groupby("mode", sort=False)
        }
        for column in ("weight", "lower", "upper")
    )
    caption = "The weights of each mode, with 95% intervals from resampling the samples, each for one weight."
    page.figure(weights_figure("lines", mean, low, high), caption + cut)


def outliers(page: Page, result: CPFAResult, nfac: int) -> None:
    """Say which samples the components do not describe."""
    table = result.outliers(nfac)
    odd = table[table["outlier"]].sort_values("residual_ratio", ascending=False)
    texts = [
        f"{row.name} ({row.residual_ratio:.0f} times the median residual)"
        if "residual" in row.reason
        else f"{row.name} (extreme scores)"
        for row in odd.itertuples()
    ]
    called = "" if result.layout.samples else ", by position from 0"
    page.finding(
        f"{counted(len(odd), 'sample')} of {len(table)} should be checked{called}: {listing(texts, 4)}."
        if len(odd)
        else "No sample stands out by its residual or its leverage."
    )
    page.figure(result.plot_outliers(nfac), f"Residual against leverage, with {counted(nfac, 'component')}.")
    if len(odd):
        page.table(odd[["name", "truth", "leverage", "residual_ratio", "reason"]].head(20))
