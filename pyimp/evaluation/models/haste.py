"""What shortens a library's own fit, and leaves the fitted model as it would be."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from pyimp.evaluation.models.ensembles import is_exactly

_FORESTS = ["RandomForestClassifier", "RandomForestRegressor", "ExtraTreesClassifier", "ExtraTreesRegressor"]


@functools.cache
def _with_known_parameters(kind: Any) -> type:
    """Return a kind of tree that does not inspect its signature, which a forest does five times a tree."""
    names = list(kind().get_params())

    def get_params(self: Any, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}

    return type(kind.__name__, (kind,), {"get_params": get_params})


@contextlib.contextmanager
def hastened(learner: Any) -> Iterator[None]:
    """Prepare a clone for the fit that runs within this block."""
    # On one thread LightGBM's two ways to sum histograms give the same trees, and its trial picks the slower.
    is_serial = is_exactly(learner, "lightgbm", ["LGBMRegressor", "LGBMClassifier"]) and learner.n_jobs == 1
    if is_serial and not hasattr(learner, "force_col_wise"):
        learner.set_params(force_row_wise=True)
    if not is_exactly(learner, "sklearn.ensemble", _FORESTS):
        yield
        return
    kind: Any = type(learner.estimator)
    learner.estimator = _with_known_parameters(kind)()
    yield
    for tree in (learner.estimator, *learner.estimators_):
        tree.__class__ = kind
