"""The cpfa workflow through pyimp and through R's cpfa package."""

import functools
import inspect
import time
import warnings
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np

from pyimp._input.options import as_list, check_count
from pyimp.multiway import Constraint, FitWarning
from pyimp.workflow import (
    DEFAULT_METHODS,
    CPFAKeywords,
    CPFAOptions,
    CPFAResult,
    Study,
    cpfa,
    grid_key,
    pficpfa,
)
from r_bridge._cpfa_checks import check_workflow
from r_bridge._defaults import cpfa_answer, each_cpfa_default, shifts
from r_bridge._replay import EXACT_METHODS, Pair
from r_bridge._report import KNOWN, Check, Comparison, with_pyimp
from r_bridge._session import fetch, require

_NOT_IN_R = {
    "groups": "R splits single samples",
    "splits": "R draws its own, from seeds",
    "preprocess": "apply the steps to X first",
    "class_weight": "R has only prior",
    "solver": "R has its own",
    "family": "R predicts only classes",
    "positive": "in R the second of the sorted labels is positive",
}
_WORKFLOW = {name: each.default for name, each in list(inspect.signature(cpfa).parameters.items())[3:]}
_IMPORTANCE = set(list(inspect.signature(pficpfa).parameters)[1:]) - set(_WORKFLOW)
_OTHER_SPLITS = "The defaults also draw other splits, so part of that is chance."
_APART = "The random methods ran apart, one nfac at a time, so that both sides had the same starts."
_R_GRIDS = {"rda_alpha": "rda.alpha", "max_depth": "max.depth"}


def compare_cpfa(X: Any, y: Any, z: Any = None, *, n_refits: int = 20, **keywords: Any) -> Comparison:
    """Run `cpfa` and `pficpfa` with ``r_compatible=True`` and in R, and compare them stage by stage.

    The stages are splits, weights, tuning, measures, alignment and importance. SVM, RF, NN and GBM draw
    from R's stream in ways that pyimp does not follow, which would move the starts of every later `nfac`.
    So on both sides they run apart from PLR and RDA, one `nfac` at a time, on the same splits and folds.

    Parameters
    ----------
    X, y, z
        As for `pyimp.cpfa`, without missing cells.
    n_refits : int
        How often pyimp repeats whatever is random, to learn its distribution. At least 10; more refits give
        narrower intervals.
    **keywords
        Those of `pyimp.cpfa` and `pyimp.pficpfa`. `random_state` is R's seed for the shuffles, 1 by
        default. What R lacks is refused.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> compare_cpfa(X, y, nfac=2, method=["PLR", "RDA"], nshuffles=5).agrees  # doctest: +SKIP
    True
    """
    n_refits = check_count(n_refits, "n_refits", least=10)
    options, shuffling = _split_keywords(keywords)
    shared = CPFAKeywords(**{each.name: options[each.name] for each in fields(CPFAKeywords)})
    study, plan = shared.prepare(X, y, z, None, "multinomial")
    r_options = _r_options(study, plan, options)
    versions = require(
        "cpfa", "multiway", "CMLS", "glmnet", "e1071", "randomForest", "nnet", "rda", "xgboost"
    )
    checks, results, seconds = [], [], {"pyimp": 0.0, "R": 0.0}
    for part in _parts(plan):
        start = time.perf_counter()
        result = cpfa(X, y, z, **options | part)
        obstacle = _no_importance_in_r(result)
        importance = None if obstacle else pficpfa(result, **shuffling)
        seconds["pyimp"] += time.perf_counter() - start
        record = _run_in_r(study, result, r_options | part, None if obstacle else shuffling)
        seconds["R"] += record["seconds"]
        jittered = functools.cache(functools.partial(_run_jittered, study, result, r_options | part))
        pair = Pair(
            result, record, study.samples.values, r_options, shuffling, importance, n_refits, jittered
        )
        checks += check_workflow(pair)
        if obstacle:
            checks += [
                Check(stage, "all", KNOWN, np.nan, np.nan, obstacle) for stage in ("alignment", "importance")
            ]
        results.append(result)
    with warnings.catch_warnings(action="ignore", category=FitWarning):
        options.update(r_compatible=False, seeds=[seed % 2**32 for seed in r_options["seeds"]], foldid=None)
        same_models: dict[str, Any] = options | {"nfac": list(plan.models)}
        default = cpfa(X, y, z, **same_models)
    return Comparison(
        f"cpfa with {study.layout.model} on {len(study.y)} samples",
        checks,
        seconds,
        with_pyimp(versions),
        shifts(cpfa_answer(results, shuffling), cpfa_answer([default], shuffling)),
        [_OTHER_SPLITS, _APART] if len(results) > 1 else [_OTHER_SPLITS],
        functools.partial(each_cpfa_default, (X, y, z), options, shuffling),
    )


def _split_keywords(keywords: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return all the options of `cpfa`, and the given ones of `pficpfa`."""
    if unknown := sorted(set(keywords) - set(_WORKFLOW) - _IMPORTANCE):
        raise TypeError(f"{unknown} is not among the keywords of pyimp.cpfa or pyimp.pficpfa.")
    if "r_compatible" in keywords:
        raise ValueError("compare_cpfa runs pyimp both with and without r_compatible. Leave it out.")
    for name, why in _NOT_IN_R.items():
        if keywords.get(name) is not None:
            raise ValueError(f"R's cpfa has nothing like {name} ({why}). Leave it out to compare.")
    if keywords.get("safealign") == "component":
        raise ValueError('R\'s pficpfa has no safealign="component". Use True or False to compare.')
    methods = DEFAULT_METHODS if keywords.get("method") is None else keywords["method"]
    is_in_r = [isinstance(each, str) and each.upper() in DEFAULT_METHODS for each in as_list(methods)]
    if isinstance(methods, Mapping) or not all(is_in_r):
        raise ValueError(
            f"R has only the methods {list(DEFAULT_METHODS)}; got {methods!r}. List some of those."
        )
    options = _WORKFLOW | {name: keywords[name] for name in keywords if name in _WORKFLOW}
    shuffling = {name: keywords[name] for name in keywords if name in _IMPORTANCE}
    seed = check_count(keywords.get("random_state", 1), "random_state, R's seed,", least=0)
    shared = {"random_state": seed, "n_jobs": options["n_jobs"], "progress": options["progress"]}
    return options | {"r_compatible": True}, shuffling | shared


def _parts(plan: CPFAOptions) -> list[dict[str, Any]]:
    """Return the `nfac` and `method` of each run."""
    names = [name for name in DEFAULT_METHODS if name in [each.name for each in plan.methods]]
    exact, random = ([name for name in names if (name in EXACT_METHODS) == kind] for kind in (True, False))
    parts = [
        {"nfac": list(plan.models), "method": exact},
        *({"nfac": [n], "method": random} for n in plan.models),
    ]
    return [each for each in parts if each["method"]]


def _no_importance_in_r(result: CPFAResult) -> str:
    if result.layout.model == "pca":
        return "R neither aligns PCA nor gives its importance, so these were not compared"
    if len(result.replications) == 1 or not result.aligned:
        return "R's importance needs align=True and two replications, so these were not compared"
    return ""


def _r_options(study: Study, plan: CPFAOptions, options: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments of R's cpfa, for samples in the last mode and labels that are codes."""
    if any(np.isnan(sample).any() for sample in study.samples.values):
        raise ValueError("X has missing cells, which R's cpfa refuses. Drop or fill them to compare.")
    nrep = 5 if options["nrep"] is None else check_count(options["nrep"], "nrep")
    seeds = list(range(1, nrep + 1)) if options["seeds"] is None else as_list(options["seeds"])
    grids = {grid_key(key): grid for key, grid in (options["parameters"] or {}).items()}
    given = {name: options[name] for name in ("ratio", "nfolds", "compscale", "foldid")} | {
        "model": study.layout.model,
        "family": "binomial" if len(study.layout.classes) == 2 else "multinomial",
        "nrep": len(seeds),
        "seeds": [check_count(seed, "Each of seeds", least=1 - 2**31) for seed in seeds],
        "prior": plan.prior,
        "parameters": {
            _R_GRIDS.get(key, key): np.array(list(dict.fromkeys(as_list(grid))), dtype=float)
            for key, grid in grids.items()
            if None not in as_list(grid)
        },
    }
    if study.layout.model == "pca":
        given |= {"pcarot": options["pcarot"]}
    else:
        given |= {name: options[name] for name in ("nstart", "ctol", "maxit")}
        given["const"] = _r_constraints(next(iter(plan.models.values())).get_params()["constraints"], study)
    return {name: value for name, value in given.items() if value is not None}


def _r_constraints(const: Any, study: Study) -> list[str] | None:
    if not const:
        return None
    constraints = [const.get(mode, Constraint()) for mode in [*"ABC"[: len(study.layout.axes)], "samples"]]
    for each in constraints:
        if not all(
            np.array_equal(value, vars(Constraint(each.code))[name]) for name, value in vars(each).items()
        ):
            raise ValueError(
                f"The constraint {each.code!r} has settings, which R's cpfa does not apply to test samples. "
                "Give plain codes to compare."
            )
    return [each.code for each in constraints]


def _run_in_r(
    study: Study, result: CPFAResult, options: dict[str, Any], shuffling: dict[str, Any] | None
) -> dict[str, Any]:
    values: Any = study.samples.values
    if study.layout.ragged:
        values = list(values)
    elif study.layout.unfolded:
        values = values.reshape(len(values), -1, order="F")
    else:
        values = np.moveaxis(values, 0, -1)
    options = options | {"align": shuffling is not None}
    if "foldid" in options:
        folds = [each.folds + 1 for each in result.replications]
        options |= {"foldid": folds, "nfolds": int(folds[0].max())}
    given = shuffling or {}
    importance = {
        name.replace("_", "."): given[name] for name in _IMPORTANCE - {"random_state"} if name in given
    }
    z = study.z if study.z.size else None
    return fetch(
        "run_cpfa", values, study.y, z, options, shuffling and importance, given.get("random_state", 1)
    )


def _run_jittered(study: Study, result: CPFAResult, options: dict[str, Any]) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    values = [each * (1 + 1e-13 * rng.normal(size=each.shape)) for each in study.samples.values]
    return _run_in_r(replace(study, samples=replace(study.samples, values=values)), result, options, None)
