"""The cpfa workflow, and the decompositions on their own."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

import pyimp
from pyimp._input.containers import read_samples
from pyimp._input.samples import LETTERS, Axis, Samples, mode_letter
from pyimp.multiway import NPLS, match_constraints
from pyimp.workflow import CPFAResult, TunedCPFA
from pyimp.workflow.task import holds_numbers
from pyimpr_glue.crossing import packed, text
from pyimpr_glue.figures import matrices
from pyimpr_glue.results import levels, printout

_FIT = ["r2", "sse", "gcv", "core_consistency", "triple_cosine", "converged", "n_iter"]


def is_amount(y: np.ndarray, family: str | None = None) -> bool:
    """Say whether a numeric response stands for amounts, and not for classes."""
    return holds_numbers(y, family)


def _constraints(const: Any, settings: dict[str, Any] | None, samples: Samples, ragged: bool) -> Any:
    """Join the codes in `const` and the `settings` of each mode, by letter, from arguments such as Bfixed."""
    if not settings:
        return const
    modes = match_constraints(const, samples, ragged=ragged, name="const")
    modes |= {mode: replace(modes.get(mode, pyimp.Constraint()), **own) for mode, own in settings.items()}
    names = {letter: axis.name for letter, axis in zip(LETTERS, samples.axes, strict=False)}
    return {names.get(mode) or mode: each for mode, each in modes.items()}


def fit(function: str, X: Any, ragged: bool, const: Any = None, settings: Any = None, **options: Any) -> Any:
    """Run `pyimp.cpfa` or `pyimp.tunecpfa`."""
    samples = read_samples(X, ragged=ragged)
    return getattr(pyimp, function)(samples, const=_constraints(const, settings, samples, ragged), **options)


def predict(
    tuned: TunedCPFA,
    X: Any,
    kind: str,
    models: list[list[Any]],
    z: Any = None,
    threshold: float | None = None,
    second: str | None = None,
) -> list[Any]:
    """Return features, probabilities or predictions for each pair of nfac and method.

    `threshold` is for R's `second` class, which need not be the second in sorted order.
    """
    chosen = [tuned.best(*each) for each in models]
    if kind == "response" and threshold is not None:
        if (
            second
            and second != tuned.classes[1]
            and isinstance(threshold, int | float)
            and 0 <= threshold <= 1
        ):
            threshold = max(1 - threshold - 1e-12, 0)  # A tie still goes to R's first class.
        return [tuned.predict(X, z, nfac=nfac, method=method, threshold=threshold) for nfac, method in chosen]
    features = {nfac: tuned.transform(X, z, nfac=nfac) for nfac in dict(chosen)}
    if kind == "classify.weights":
        return [
            pd.DataFrame(each, columns=tuned.layout.feature_names(nfac)) for nfac, each in features.items()
        ]
    fitted = [(tuned.fit.classifiers[nfac][method], features[nfac]) for nfac, method in chosen]
    if kind == "prob":
        classes = tuned.classes
        return [pd.DataFrame(model.predict_proba(own), columns=classes) for model, own in fitted]
    return [tuned.layout.task.decode(model.predict(own)) for model, own in fitted]


def _numbered(axis: Axis) -> Axis:
    """Return an axis with its labels as numbers, if all of them are: dimnames are always text."""
    numbers = pd.to_numeric(pd.Series(axis.labels, dtype=object), errors="coerce")
    return (
        replace(axis, labels=numbers.tolist())
        if axis.labels and numbers.notna().all() and numbers.is_unique
        else axis
    )


def report(result: CPFAResult, X: Any, blocks: Any = None, **options: Any) -> Any:
    """Run `pyimp.report`, which cuts a long mode of numbers into bands and names samples by their labels."""
    samples, layout = result.samples(X), result.layout
    given = [mode_letter(mode, layout.axes) for mode in blocks] if isinstance(blocks, dict) else []
    axes = [
        axis if mode in given else _numbered(axis) for mode, axis in zip(LETTERS, layout.axes, strict=False)
    ]
    layout = replace(layout, axes=axes, samples=layout.samples or list(range(1, len(samples) + 1)))
    return pyimp.report(replace(result, layout=layout), samples, blocks=blocks, **options)


def decompose(
    estimator: str, X: Any, y: Any = None, constraints: Any = None, settings: Any = None, **options: Any
) -> dict[str, Any]:
    """Fit Parafac, Parafac2, PCA or NPLS."""
    kind = getattr(pyimp, estimator)
    samples = read_samples(X, ragged=kind.ragged)
    if constraints := _constraints(constraints, settings, samples, kind.ragged):
        options["constraints"] = constraints
    model = kind(**options).fit(samples, samples.match(y=y)[0])
    if "random_state" in options:
        # A fitted model has no use for R's stream, which cannot be saved.
        model.set_params(random_state=None)
    table = pd.DataFrame([{"nfac": model.n_components} | {name: getattr(model, f"{name}_") for name in _FIT}])
    table = table.assign(y_r2=model.y_r2_[-1]) if isinstance(model, NPLS) else table
    heading = f"{estimator} of {len(samples)} samples, with {model.n_components} component(s)"
    return {
        "fit": table,
        "weights": matrices(model.weight_tables()),
        "scores": model.weights_["samples"],
        **_own_parts(model),
        "levels": levels(model.axes_),
        "printout": printout(
            "\n".join([heading, *(f"It {each}" for each in model.faults().values())]), table.dropna(axis=1)
        ),
        "state": packed(model),
    }


def _own_parts(model: Any) -> dict[str, Any]:
    if model.ragged:
        return {"rows": [each @ model.weights_["G"] for each in model.projections_]}
    if not isinstance(model, NPLS):
        return {}
    return {
        "vip": [model.vip_[mode] for mode in model.shared_modes_],
        "coefficients": np.moveaxis(model.coef_, 0, -1),
        "y_r2": model.y_r2_,
        "classes": None if model.classes_ is None else text(model.classes_),
    }


def simcpfa(Emat: Any = None, **options: Any) -> dict[str, Any]:
    """Run `pyimp.simcpfa`, with the samples of arrays last and weights under R's names."""

    def moved(values: Any, source: int, destination: int) -> Any:
        return np.moveaxis(values, source, destination) if getattr(values, "ndim", 0) > 2 else values

    data = pyimp.simcpfa(Emat=moved(Emat, -1, 0), **options)
    shared = [mode for mode in "ABC" if mode in data.weights]
    letters = dict(zip([*shared, "samples"], "ABCD", strict=False)) | {"G": "G"}
    weights = {f"{letter}mat": data.weights[mode] for mode, letter in letters.items() if mode in data.weights}
    return {
        "X": moved(data.X, 0, -1),
        "y": data.y,
        "model": data.model,
        **weights,
        "Emat": moved(data.noise, 0, -1),
    }
