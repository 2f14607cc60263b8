"""The keywords that `cpfa`, `tunecpfa` and the estimators share, and the options checked from them."""

import contextlib
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, ParamSpec, TypeVar

import numpy as np
from sklearn.base import clone

from pyimp._input.cells import take
from pyimp._input.classes import check_prior, weighting_rule, weights_by_class
from pyimp._input.options import as_list, check_choice, check_count, check_flag, check_number
from pyimp._input.samples import Samples
from pyimp.multiway import NPLS, PCA, Decomposition, Parafac, Parafac2, match_constraints, solver_kind
from pyimp.workflow._methods import Method, check_methods
from pyimp.workflow._preprocess import check_steps, fit_steps
from pyimp.workflow._study import Study, read_study
from pyimp.workflow.task import Classes, Task

Parameters = ParamSpec("Parameters")
Arguments = TypeVar("Arguments")
Returned = TypeVar("Returned")
_MODELS: dict[str, Any] = {"parafac": Parafac, "parafac2": Parafac2, "pca": PCA, "npls": NPLS}
# The most components tried if nfac is left out. Those that aim at the response cost little, and never cancel.
_MOST_NFAC, _MOST_SUPERVISED_NFAC = 4, 8


@dataclass(frozen=True)
class CPFARules:
    """What ``r_compatible`` resolves to, beyond the settings of the component models.

    Attributes
    ----------
    r_stream : bool
        Draw from R's random stream.
    stratify : bool
        Keep the class shares in splits and folds.
    rarest_first : bool
        Let the built-in methods number the classes by size. Ties go to the first class, so in sorted order
        the result would depend on what the classes are called.
    weighted_sigmoid : bool
        Let the SVM's probabilities follow the class weights.
    centred_start : bool
        Start the network's outputs near the class shares.
    condition_on_training : bool
        Fit the model of conditional importance on the training samples, not on the test samples.
    screen_all_modes : bool
        Let ``safealign`` look at every shared mode, not at B alone.
    prefer_sound : bool
        Let a model whose components can be read win over one that predicts no clearly better.
    weigh_errors : bool
        Tune and choose all methods by the class-weighted error. The plain one would favour whatever
        settings undo the weights, such as a kernel so narrow that it always answers with the largest class.
    narrow_grids : bool
        With many samples, try a default grid on parts of them, and cross-validate only its best values.
    """

    r_stream: bool = False
    stratify: bool = True
    rarest_first: bool = True
    weighted_sigmoid: bool = True
    centred_start: bool = True
    condition_on_training: bool = True
    screen_all_modes: bool = True
    prefer_sound: bool = True
    weigh_errors: bool = True
    narrow_grids: bool = True


@dataclass(frozen=True, eq=False)
class CPFAOptions:
    """The checked options of a run, which with its data suffice to repeat it.

    Attributes
    ----------
    steps, models, methods
        What to fit on each training set, unfitted. `models` holds a component model for each nfac.
    class_weights, prior : ndarray of shape (n_classes,), or None
        Given weights, or given shares to weight against. With neither, the training shares serve.
    seeds, splits, foldid : list
        An entry for each replication. `splits` is empty, and an entry of `foldid` None, if they are drawn.
    in_order : bool
        Whether samples follow each other, so that folds are blocks of neighbours.
    """

    steps: list[Any]
    models: dict[int, Decomposition]
    compscale: bool
    methods: list[Method]
    class_weights: np.ndarray | None
    prior: np.ndarray | None
    nfolds: int
    rules: CPFARules
    ratio: float = 1.0
    seeds: list[int] = field(default_factory=list)
    splits: list[tuple[np.ndarray, np.ndarray]] = field(default_factory=list)
    foldid: list[np.ndarray | None] = field(default_factory=list)
    in_order: bool = False


@dataclass(kw_only=True, eq=False, repr=False)
class CPFAKeywords:
    """The shared keywords as the caller gave them; `cpfa` describes each."""

    model: Any = "parafac"
    nfac: Any = None
    nfolds: int = 10
    method: Any = None
    parameters: Any = None
    const: Any = None
    nstart: int | None = None
    ctol: float | None = None
    maxit: int | None = None
    solver: Any = None
    pcarot: str = "unrotated"
    prior: Any = None
    class_weight: Any = None
    compscale: bool = True
    preprocess: Any = None
    sample_axis: Any = 0
    r_compatible: bool = False
    n_jobs: int | None = None
    progress: bool = True

    def prepare(
        self, X: Any, y: Any, z: Any, groups: Any, family: Any = None, positive: Any = None
    ) -> tuple[Study, CPFAOptions]:
        """Check the data and the keywords against each other."""
        model, as_r = self._template(), check_flag(self.r_compatible, "r_compatible")
        study = read_study(
            X, y, z, groups, sample_axis=self.sample_axis, model=model, family=family, positive=positive
        )
        departures = dict.fromkeys([each.name for each in fields(CPFARules)], not as_r)
        rules = CPFARules(**departures | {"r_stream": as_r, "stratify": groups is not None or not as_r})
        task = study.layout.task
        weights, prior = self._weighting(task)
        steps = check_steps(self.preprocess, study.layout.axes, task.family)
        models = self._models(model, study.samples)
        return study, CPFAOptions(
            steps=steps,
            models=_feasible(models, steps, study) if self.searches_nfac else models,
            compscale=check_flag(self.compscale, "compscale"),
            methods=check_methods(
                self.method, self.parameters, task, rules, weights_given=weights is not None
            ),
            class_weights=weights,
            prior=prior,
            nfolds=check_count(self.nfolds, "nfolds", least=2),
            rules=rules,
        )

    @property
    def searches_nfac(self) -> bool:
        """Whether the number of components is left to the data."""
        return self.nfac is None and isinstance(self.model, str) and not self.r_compatible

    def _template(self) -> Decomposition:
        model = self.model.lower() if isinstance(self.model, str) else self.model
        if isinstance(model, Decomposition):
            return model
        if not isinstance(model, str) and (kind := solver_kind(model)):
            return _MODELS[kind](model.rank, solver=model)
        name = "model" if isinstance(model, str) else "model, unless it is a pyimp or TensorLy decomposition,"
        return _MODELS[check_choice(model, name, _MODELS)](1)

    def _models(self, model: Decomposition, samples: Samples) -> dict[int, Decomposition]:
        """Return a copy of the model for each nfac, with the keywords that were given set on it."""
        own, counts = (
            model.get_params(deep=False),
            as_list(model.n_components if self.nfac is None else self.nfac),
        )
        if self.searches_nfac:
            counts = list(range(1, 1 + (_MOST_SUPERVISED_NFAC if model.supervised else _MOST_NFAC)))
        if not counts:
            raise ValueError("nfac is empty. Give at least one number of components.")
        rotation = check_choice(self.pcarot, "pcarot", ["unrotated", "varimax"])
        given = {
            "constraints": self.const,
            "solver": self.solver,
            "rotation": None if rotation == "unrotated" else rotation,
            "n_starts": None if self.nstart is None else check_count(self.nstart, "nstart"),
            "tol": None if self.ctol is None else check_number(self.ctol, "ctol", 0, 1),
            "max_iter": None if self.maxit is None else check_count(self.maxit, "maxit"),
            "r_compatible": self.r_compatible or None,
        }
        for name, key in {"const": "constraints", "solver": "solver", "pcarot": "rotation"}.items():
            if given[key] is not None and key not in own:
                raise ValueError(
                    f"{name}={given[key]!r} does not apply to {type(model).__name__}. Leave it out."
                )
        settings = own | {key: value for key, value in given.items() if key in own and value is not None}
        if (constraints := settings.get("constraints")) is not None:
            # The models see plain arrays, so labels are resolved here.
            name = "constraints" if self.const is None else "const"
            settings["constraints"] = match_constraints(constraints, samples, ragged=model.ragged, name=name)
        counts = sorted({check_count(each, "nfac") for each in counts})
        return {nfac: clone(type(model)(**settings | {"n_components": nfac})) for nfac in counts}

    def _weighting(self, task: Task) -> tuple[np.ndarray | None, np.ndarray | None]:
        """Return the given weights and the given prior."""
        if not isinstance(task, Classes):
            for name in ("prior", "class_weight"):
                if getattr(self, name) is not None:
                    raise ValueError(f"{name} applies to classes, but y holds numbers. Leave it out.")
            return None, None
        classes = task.labels
        if self.class_weight is None:
            return None, None if self.prior is None else check_prior(self.prior, classes.tolist())
        if self.prior is not None:
            raise ValueError("prior and class_weight both set the classes' weights. Give one of them.")
        if (rule := weighting_rule(self.class_weight)) == "given":
            return weights_by_class(self.class_weight, classes), None
        return np.ones(len(classes)) if rule == "none" else None, None


def _feasible(models: dict[int, Decomposition], steps: list[Any], study: Study) -> dict[int, Decomposition]:
    """Keep the models that even a small fold can carry; if none, the first, which will say why not."""
    values = study.samples.values
    if steps:  # They are fitted only for the shape that they leave.
        everyone, y = take(values, np.arange(len(values))), study.layout.task.decode(study.y)
        values = fit_steps(steps, everyone, y, ragged=study.layout.ragged, seed=0)[1]
    kept = {}
    for nfac, model in models.items():
        with contextlib.suppress(ValueError):
            model.check(values)
            if nfac < len(values) // 3:
                kept[nfac] = model
    return kept or {1: models[1]}


def takes(
    arguments: Callable[Parameters, Arguments],
) -> Callable[[Callable[[Arguments], Returned]], Callable[Parameters, Returned]]:
    """Give a function of one dataclass the signature of that dataclass, for callers and type checkers."""

    def decorate(function: Callable[[Arguments], Returned]) -> Callable[Parameters, Returned]:
        signature = inspect.signature(arguments).replace(return_annotation=function.__annotations__["return"])

        @functools.wraps(function)
        def call(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Returned:
            signature.bind(*args, **kwargs)  # Its errors do not name the dataclass.
            return function(arguments(*args, **kwargs))

        vars(call)["__signature__"] = signature
        return call

    return decorate
