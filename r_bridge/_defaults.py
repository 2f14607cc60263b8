"""How far pyimp's defaults move an answer from R's: all at once, and one at a time."""

import copy
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import pandas as pd
from sklearn.base import clone

from pyimp._input.options import check_workers
from pyimp.multiway import Constraint, FitWarning
from pyimp.stepwise import SCA, SCE, tree_weights, wilks_importance
from pyimp.workflow import CPFAResult, check_methods, cpfa, pficpfa

# Each kind of quantity, with a value for each thing that it is of.
Answer = dict[str, pd.Series]

CHANCE = "none: other seeds, as a yardstick"
_CPFA_RULES = {
    "stratify": "stratified splits and folds",
    "rarest_first": "ties go to the rarest class",
    "weighted_sigmoid": "the SVM's probabilities follow its weights",
    "centred_start": "the network starts at the class shares",
    "weigh_errors": "tuning counts errors by class weight",
    "narrow_grids": "default grids are narrowed",
    "prefer_sound": "sound components win a near tie",
    "condition_on_training": "conditional shuffles take real values",
    "screen_all_modes": "safealign looks at every mode",
}


def shifts(before: Answer, default: Answer, name: str = "r_compatible") -> pd.DataFrame:
    """Return the quantities that two answers share, with the first one's values in the column `name`."""
    tables = {
        kind: pd.concat({name: before[kind], "default": values}, axis="columns", join="inner")
        for kind, values in default.items()
    }
    table = pd.concat(tables, names=["kind", "quantity"]).reset_index()
    return table.assign(
        quantity=[f"{kind} of {of}" for kind, of in zip(table["kind"], table["quantity"], strict=True)],
        change=table["default"] - table[name],
    )


def largest(table: pd.DataFrame) -> pd.DataFrame:
    """Return the row of `shifts` that changes most, for each kind of quantity."""
    return table.loc[table["change"].abs().fillna(-1).groupby(table["kind"], sort=False).idxmax()]


def _one_by_one(pairs: Iterator[tuple[str, Answer, Answer]]) -> pd.DataFrame:
    tables = {name: largest(shifts(undone, default, "undone")) for name, undone, default in pairs}
    return pd.concat(tables, names=["setting"]).reset_index("setting").reset_index(drop=True)


def cpfa_answer(results: list[CPFAResult], shuffling: dict[str, Any]) -> Answer:
    """Return the accuracy and the top importance of each model of the runs."""

    def named(table: pd.DataFrame) -> pd.Series:
        return table["method"] + " with nfac=" + table["nfac"].astype(str)

    measures = pd.concat([each.measures for each in results], ignore_index=True)
    answer = {"accuracy": measures["acc"].groupby(named(measures)).mean()}
    if all(each.aligned for each in results):
        # Two runs may number their components differently, so the largest importances are compared.
        tables = [pficpfa(each, **shuffling).to_frame().query("metric == 'acc'") for each in results]
        table = pd.concat(tables, ignore_index=True)
        answer["top importance"] = table["importance"].groupby(named(table)).max()
    return answer


def each_cpfa_default(
    data: tuple[Any, Any, Any], options: dict[str, Any], shuffling: dict[str, Any]
) -> pd.DataFrame:
    """Run `cpfa` with its defaults, and again with each one that applies set back to R's."""

    def answer(result: CPFAResult) -> Answer:
        found, (nfac, method) = cpfa_answer([result], shuffling), result.best()
        found["accuracy"]["best()"] = found["accuracy"][f"{method} with nfac={nfac}"]
        found["accuracy"]["the selected models"] = result.selected["acc"].mean()
        return found

    with warnings.catch_warnings(action="ignore", category=FitWarning):
        result = cpfa(*data, **options)
        default, workers = answer(result), check_workers(options["n_jobs"], options["progress"])
        return _one_by_one(
            (name, answer(result.repeat(data[0], workers, **changes)), default)
            for name, changes in _cpfa_changes(result, data[0], options, shuffling)
        )


def _cpfa_changes(
    result: CPFAResult, X: Any, given: dict[str, Any], shuffling: dict[str, Any]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each default that plays a part in the run, with the changes of options that undo it."""
    plan, model = result.study(X)[1], result.layout.model

    def models(**settings: Any) -> dict[str, Any]:
        return {"models": {nfac: clone(each).set_params(**settings) for nfac, each in plan.models.items()}}

    if given["nfac"] is None:
        yield "nfac is chosen from 1 to 4", {"models": {1: plan.models[1]}}
    if model != "pca" and given["ctol"] is None:
        yield "fits run to convergence", models(tol=1e-4, max_iter=given["maxit"] or 500)
    constraints = plan.models[result.nfac[0]].get_params().get("constraints") or {}
    if model == "parafac2" and "samples" not in constraints:
        yield "sample weights are non-negative", models(constraints=constraints | {"samples": Constraint()})
    applies = {
        "weighted_sigmoid": "SVM" in result.methods,
        "centred_start": "NN" in result.methods,
        "narrow_grids": any(each.narrows for each in plan.methods),
        "prefer_sound": len(result.nfac) > 1,
        "condition_on_training": shuffling.get("type") == "conditional" or shuffling.get("conditional_model"),
        "screen_all_modes": shuffling.get("safealign"),
    }
    for rule, name in _CPFA_RULES.items():
        if applies.get(rule, True):
            rules = replace(plan.rules, **{rule: False})
            methods = check_methods(
                given["method"], given["parameters"], result.task, rules, weights_given=False
            )
            yield name, {"rules": rules, "methods": methods}
    yield CHANCE, {"seeds": [max(plan.seeds) + 1 + number for number in range(len(plan.seeds))]}


def stepwise_answer(model: SCA | SCE) -> Answer:
    """Return the R2 of each response, out of bag for an ensemble, and each predictor's importance."""
    kind, own = (
        ("out-of-bag R2", model.oob_prediction_)
        if isinstance(model, SCE)
        else ("training R2", model.training_prediction_)
    )
    errors, observed = pd.DataFrame(own - model.y_train_), pd.DataFrame(model.y_train_)
    return {
        kind: (1 - (errors**2).mean() / observed.var(ddof=0)).set_axis(model.response_names_),
        "importance": wilks_importance(model).to_frame().set_index("name")["importance"],
    }


def each_stepwise_default(default: SCA | SCE, X: Any, Y: Any) -> pd.DataFrame:
    """Refit a model that has pyimp's defaults, with each one that applies set back to R's."""

    def refit(**settings: Any) -> Any:
        return clone(default).set_params(**settings).fit(X, Y)

    return _one_by_one(
        (name, stepwise_answer(undone), stepwise_answer(kept))
        for name, undone, kept in _stepwise_pairs(default, refit)
    )


def _stepwise_pairs(default: SCA | SCE, refit: Callable[..., Any]) -> Iterator[tuple[str, Any, Any]]:
    """Yield each default with a model that lacks it and one that has it."""
    cuts = "the rules for cuts and their credit"
    if not isinstance(default, SCE):
        yield cuts, refit(r_compatible=True), default
        return
    if default.max_features is None:
        yield "trees get all columns", refit(max_features=0.5, node_features=1.0), refit(node_features=1.0)
    yield "each node draws its columns", refit(node_features=1.0), default
    if default.min_samples is None:
        yield "min_samples is 3", refit(min_samples=5), default
    yield "trees are weighted by rank", _weighted_as_in_r(default), default
    if default.block_length_:
        yield "blocks of time are drawn together", refit(time_order=False), default
    # These rules come only with all of R's, so the other defaults are made the same on both sides.
    same = {"max_features": default.max_features or 1.0, "min_samples": default.rules_.min_samples}
    yield (
        cuts,
        refit(r_compatible=True, **same),
        _weighted_as_in_r(refit(node_features=1.0, time_order=False)),
    )
    yield CHANCE, refit(random_state=(default.random_state + 1) % 2**32), default


def _weighted_as_in_r(model: SCE) -> SCE:
    model = copy.copy(model)
    model.weights_ = tree_weights(model.oob_scores_)
    return model
