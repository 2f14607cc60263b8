"""What shortens a library's own fit, and leaves the fitted model as it would be."""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
from joblib import effective_n_jobs

from pyimp.evaluation.models.ensembles import is_exactly

_FORESTS = ["RandomForestClassifier", "RandomForestRegressor", "ExtraTreesClassifier", "ExtraTreesRegressor"]


class _Stream(threading.local):
    def __init__(self) -> None:
        self.state = np.random.RandomState()


@functools.cache
def _lean(kind: Any) -> type:
    """Return a kind of tree that spares a forest five looks at its signature, and two new generators."""
    names = list(kind().get_params())

    class Lean(kind):
        def get_params(self, deep: bool = True) -> dict[str, Any]:
            return {name: vars(self)[name] for name in names}

        @property
        def random_state(self) -> np.random.RandomState:
            """What scikit-learn would make of the seed. It is done with each before it asks for the next."""
            _STREAM.state.seed(vars(self)["random_state"])
            return _STREAM.state

        @random_state.setter
        def random_state(self, seed: int | None) -> None:
            self.__dict__["random_state"] = seed

    return Lean


_STREAM = _Stream()


@contextlib.contextmanager
def hastened(learner: Any) -> Iterator[None]:
    """Prepare a clone for the fit that runs within this block."""
    # On one thread LightGBM's two ways to sum histograms give the same trees, and its trial picks the slower.
    is_serial = is_exactly(learner, "lightgbm", ["LGBMRegressor", "LGBMClassifier"]) and learner.n_jobs == 1
    if is_serial and not hasattr(learner, "force_col_wise"):
        learner.set_params(force_row_wise=True)
    if not is_exactly(learner, "sklearn.ensemble", _FORESTS) or effective_n_jobs(learner.n_jobs) > 1:
        yield
        return
    kind: Any = type(learner.estimator)
    learner.estimator = _lean(kind)()
    yield
    for tree in (learner.estimator, *learner.estimators_):
        tree.__class__ = kind
