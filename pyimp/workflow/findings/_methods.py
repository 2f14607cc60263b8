"""The methods paragraph of a report: the data, the settings and the versions."""

import math
import platform
from importlib.metadata import version
from typing import Any

import numpy as np

from pyimp import __version__
from pyimp._input.cells import Values
from pyimp.workflow._preprocess import ModeStep
from pyimp.workflow._result import CPFAResult
from pyimp.workflow.findings._blocks import mode_title
from pyimp.workflow.findings._chance import ChanceTest
from pyimp.workflow.findings._evidence import is_numeric
from pyimp.workflow.findings._page import counted, listing

_LIBRARIES = ("TensorLy", "scikit-learn", "NumPy", "SciPy", "pandas")
_METHODS = {
    "PLR": "elastic net",
    "SVM": "support vector machine",
    "RF": "random forest",
    "NN": "neural network",
    "RDA": "regularised discriminant analysis",
    "GBM": "boosted trees",
    "SCE": "stepwise cluster ensemble",
}


def methods_paragraph(result: CPFAResult, values: Values, test: ChanceTest | None, seed: int) -> str:
    """Return what a reader needs to repeat the analysis."""
    versions = listing([f"{name} {version(name)}" for name in _LIBRARIES])
    made = f"The page was made by pyimp {__version__} on Python {platform.python_version()}, with {versions}."
    return " ".join(
        [*_data(result, values), _splits(result), *_models(result), *_checks(result, test, seed), made]
    )


def _data(result: CPFAResult, values: Values) -> list[str]:
    layout, sizes = result.layout, []
    for axis in range(len(layout.axes)):
        counts = [each.shape[axis] for each in values]
        span = " to ".join(map(str, sorted({min(counts), max(counts)})))
        sizes.append(f"{span} levels of {mode_title(axis, layout.axes)}")
    missing = sum(np.isnan(each).sum() for each in values) / sum(each.size for each in values)
    gaps = f", with {100 * missing:.3g}% of the cells missing" * bool(missing)
    lines = [
        f"The data were {len(values):,} samples by {' by '.join(sizes)}{gaps}.",
        f"{result.task.describe(result.y)}.",
    ]
    if layout.covariates:
        lines.append(f"Covariates beside the components: {listing(layout.covariates, 20)}.")
    if result.is_grouped:
        lines.append(
            f"The samples formed {result.units.max() + 1} groups, which splits and folds kept whole."
        )
    elif result.groups is not None:
        lines.append("No groups of samples were declared.")
    return lines


def _splits(result: CPFAResult) -> str:
    options, how = result.options, ""
    if options and options.splits:
        how = " in blocks of neighbours" if options.in_order else " as given"
    elif options:
        how = " at random" + ", stratified by class," * (result.rules.stratify and not is_numeric(result))
    train, test = (round(np.mean([len(each[side]) for each in result.splits])) for side in (0, 1))
    seeds = f" (seeds {listing(options.seeds, 20)})" if options else ""
    return (
        f"In {counted(len(result.splits), 'replication')}{seeds}, the samples were split{how} into {train} "
        f"for training and {test} for testing."
    )


def _models(result: CPFAResult) -> list[str]:
    first, options = result.replications[0], result.options
    steps, model = ", then ".join(map(_step, first.preprocessor.steps)), first.features[result.nfac[0]].model
    methods = [f"{each} ({_METHODS[each]})" if each in _METHODS else each for each in result.methods]
    choices = ["the number of components"] * (len(result.nfac) > 1) + ["the method"] * (len(methods) > 1)
    lines = [
        f"Preprocessing, fitted to each training set alone, was {steps}."
        if steps
        else "No preprocessing was used.",
        f"{_call(model)} was fitted to the training samples with {listing(result.nfac, 20)} "
        f"component{'s' * (result.nfac != [1])}, and the test samples were projected on it.",
        f"The response was predicted from the scores by {listing(methods, 20)}, tuned by "
        f"{first.folds.max() + 1}-fold cross-validation within the training samples"
        f"{f', which also chose {listing(choices)}' * bool(choices)}.",
        *_grids(result),
    ]
    if options and first.class_weights is not None:
        is_given = options.class_weights is not None or options.prior is not None
        weights = listing([f"{each:.3g}" for each in first.class_weights], 20)
        lines.append(f"Class weights were {weights if is_given else 'balanced in the built-in methods'}.")
    return lines


def _grids(result: CPFAResult) -> list[str]:
    grids, learners = [], result.replications[0].classifiers[result.nfac[-1]]
    for name, learner in learners.items():
        tried = {key: list(dict.fromkeys(map(_setting, column))) for key, column in learner.grid.items()}
        grids += [
            f"{name} {key} {', '.join(values) if len(values) <= 8 else f'on a path of {len(values)} values'}"
            for key, values in tried.items()
            if key != "cv_error"
        ]
    lead = "The settings tried were"
    if narrowed := [
        each.name
        for each in (result.options.methods if result.options else [])
        if each.narrows and len(learners[each.name].grid) < math.prod(map(len, each.grid.values()))
    ]:
        lead = (
            f"The default grids of {listing(narrowed)} were first narrowed by successive halving on parts "
            "of the "
            "training samples. The settings cross-validated in the first replication were"
        )
    return [f"{lead}: {'; '.join(grids)}."] * bool(grids)


def _setting(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else " ".join(repr(value).split())


def _step(step: Any) -> str:
    function = getattr(getattr(step, "func", None), "__name__", None)
    return function or (_call(step) if isinstance(step, ModeStep) else _setting(step))


def _call(estimator: Any) -> str:
    """Write one of pyimp's estimators with its settings, the defaults too, which its repr leaves out."""
    settings = [
        f"{key}={_setting(value)}"
        for key, value in estimator.get_params(deep=False).items()
        if key not in ("n_components", "family") and value is not None and value is not False
    ]
    return type(estimator).__name__ + f"({', '.join(settings)})" * bool(settings)


def _checks(result: CPFAResult, test: ChanceTest | None, seed: int) -> list[str]:
    loss = "squared error" if is_numeric(result) else "log loss"
    simple = "ridge regression, PLS" if is_numeric(result) else "ridge logistic regression, PLS-DA"
    lines = [
        f"The baselines were {simple} and a random forest on the unfolded array, with the same splits and "
        "preprocessing; paired intervals use Nadeau and Bengio's variance.",
        f"The importance of a level is the rise in test {loss} when the test samples exchange its "
        "preprocessed values (10 shuffles in each replication), with a one-sided t test over samples or "
        "groups, and Holm's correction within each mode.",
        f"These checks used the seed {seed}.",
    ]
    if test is None:
        return lines
    chance = (
        f"To test against chance, every step that sees the response was repeated {len(test.null)} times with "
        f"the response {test.shuffling}, and the test {test.metric_name} compared; a repeat far below the "
        "result skipped its remaining replications, and drawing would stop once p was sure to exceed 0.1."
    )
    return [chance, *lines]
