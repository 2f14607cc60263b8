"""The checked options of a run, which `cpfa` and `tunecpfa` share."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyimp._input.classes import weighting_rule, weights_by_class
from pyimp._input.options import as_list, check_choice, check_count, check_flag, check_number
from pyimp._input.samples import Samples
from pyimp.multiway import PCA, Parafac, Parafac2, match_constraints
from pyimp.workflow._measures import check_prior
from pyimp.workflow._methods import Method, check_methods
from pyimp.workflow._preprocess import check_steps
from pyimp.workflow._rules import R_RULES, Rules
from pyimp.workflow._splits import Splitter
from pyimp.workflow._study import Study, read_study

MODELS = {"parafac": Parafac, "parafac2": Parafac2, "pca": PCA}


@dataclass(frozen=True, eq=False)
class Weighting:
    """How classes are weighted: by given weights, or inversely to given or observed shares."""

    weights: np.ndarray | None
    prior: np.ndarray | None

    def for_training(self, y: np.ndarray) -> np.ndarray:
        """Return each class's weight, given the training labels."""
        if self.weights is not None:
            return self.weights
        prior = np.bincount(y) / len(y) if self.prior is None else self.prior
        return prior[y].mean() / prior


@dataclass(frozen=True, eq=False)
class Plan:
    """What to fit on each training set. `models` holds an unfitted component model for each nfac."""

    steps: list[Any]
    models: dict[int, Any]
    compscale: bool
    methods: list[Method]
    weighting: Weighting
    nfolds: int
    splitter: Splitter
    rules: Rules


def prepare(X: Any, y: Any, z: Any, options: Mapping[str, Any]) -> tuple[Study, Plan]:
    """Check the data, and those of the caller's `options` that say what to fit on a training set."""
    model = options["model"]
    model = check_choice(model.lower() if isinstance(model, str) else model, "model", MODELS)
    study = read_study(X, y, z, options["groups"], sample_axis=options["sample_axis"], model=model)
    axes, classes = study.layout.axes, study.layout.classes
    rules = R_RULES if check_flag(options["r_compatible"], "r_compatible") else Rules()
    weighting = _check_weighting(options["prior"], options["class_weight"], classes)
    return study, Plan(
        steps=check_steps(options["preprocess"], axes),
        models=_component_models(model, options, study.samples),
        compscale=check_flag(options["compscale"], "compscale"),
        methods=check_methods(
            options["method"],
            options["parameters"],
            classes,
            rules,
            weights_given=weighting.weights is not None,
        ),
        weighting=weighting,
        nfolds=check_count(options["nfolds"], "nfolds", least=2),
        splitter=Splitter(study.y, study.groups, stratify=rules.stratify or options["groups"] is not None),
        rules=rules,
    )


def _component_models(model: str, options: Mapping[str, Any], samples: Samples) -> dict[int, Any]:
    counts = sorted({check_count(each, "nfac") for each in as_list(options["nfac"])})
    if not counts:
        raise ValueError("nfac is empty. Give at least one number of components.")
    const, ctol, maxit = options["const"], options["ctol"], options["maxit"]
    rotation = check_choice(options["pcarot"], "pcarot", ["unrotated", "varimax"])
    if model == "pca":
        if const is not None:
            raise ValueError(f'const={const!r} does not apply to model="pca". Leave it out.')
        return {nfac: PCA(nfac, rotation=rotation) for nfac in counts}
    if rotation != "unrotated":
        raise ValueError(f'pcarot={rotation!r} applies to model="pca" only. Leave it out.')
    settings = {
        "constraints": match_constraints(const, samples, ragged=model == "parafac2"),
        "n_starts": check_count(options["nstart"], "nstart"),
        "tol": None if ctol is None else check_number(ctol, "ctol", 0),
        "max_iter": None if maxit is None else check_count(maxit, "maxit"),
        "r_compatible": options["r_compatible"],
    }
    return {nfac: MODELS[model](nfac, **settings) for nfac in counts}


def _check_weighting(prior: Any, class_weight: Any, classes: np.ndarray) -> Weighting:
    labels = classes.tolist()
    if class_weight is None:
        return Weighting(None, None if prior is None else check_prior(prior, labels))
    if prior is not None:
        raise ValueError("prior and class_weight both set the classes' weights. Give one of them.")
    rule = weighting_rule(class_weight)
    if rule == "given":
        return Weighting(weights_by_class(class_weight, classes), None)
    return Weighting(np.ones(len(labels)) if rule == "none" else None, None)
