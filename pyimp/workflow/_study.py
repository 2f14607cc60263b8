"""The checked data of a run: samples, labels, covariates and groups."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pyimp._input.cells import mode_sizes
from pyimp._input.containers import read_samples
from pyimp._input.labels import keyed, row_labels
from pyimp._input.responses import encode_labels, read_responses
from pyimp._input.samples import Axis, Samples
from pyimp._input.tables import check_matrix, column_labels, default_names, select_columns
from pyimp._runtime.wording import term
from pyimp.evaluation.significance.serial import is_time_series
from pyimp.multiway import Decomposition
from pyimp.workflow.task import Classes, Task, read_task


@dataclass(frozen=True, eq=False)
class Layout:
    """How the data were given and labelled: what a result needs to name things and to read new samples.

    Attributes
    ----------
    axes : list of Axis
        The modes A, B, C in order.
    covariates : list
        The labels of the columns of ``z``.
    model, ragged, unfolded
        The name of the decomposition, and what it says of itself.
    samples : list or None
        The samples' labels, if the input had any.
    """

    task: Task
    axes: list[Axis]
    covariates: list[Any]
    covariates_named: bool
    sample_axis: Any
    model: str
    ragged: bool
    unfolded: bool
    samples: list[Any] | None

    @property
    def classes(self) -> np.ndarray:
        """The class labels, sorted."""
        if not isinstance(self.task, Classes):
            raise AttributeError("The response holds numbers, so there are no classes.")
        return self.task.labels

    def feature_names(self, nfac: int) -> list[Any]:
        """Name the components, from 1, and then the covariates."""
        return [f"component {number}" for number in range(1, nfac + 1)] + self.covariates

    def read(self, X: Any, z: Any) -> tuple[Samples, np.ndarray]:
        """Read new samples and their covariates, laid out as the training data were."""
        samples = read_samples(X, self.sample_axis, ragged=self.ragged, like=self.axes)
        samples.check_order()
        if (
            z is None
            and self.covariates
            and samples.about is not None
            and set(self.covariates) <= set(samples.about)
        ):
            z = self.covariates
        z = _as_table(samples.match(z=z)[0])
        if self.covariates_named and column_labels(z):
            z = select_columns(z, self.covariates, "z")
        matrix = _covariate_matrix(z, len(samples))
        if matrix.shape[1] != len(self.covariates):
            raise ValueError(
                f"The model was fitted with the covariates {self.covariates}, but {term('z')} has "
                f"{matrix.shape[1]} column(s)."
            )
        return samples, matrix


@dataclass(frozen=True, eq=False)
class Study:
    """Checked data. `y` is encoded by the task, `groups` holds codes, and `z` may have no columns."""

    samples: Samples
    y: np.ndarray
    z: np.ndarray
    groups: np.ndarray
    layout: Layout

    @property
    def strata(self) -> np.ndarray:
        """The codes whose shares splits and folds keep."""
        return self.layout.task.strata(self.y)

    @property
    def is_series(self) -> bool:
        """Whether ungrouped samples have numbers that follow their neighbours'. Random splits leak those."""
        is_grouped = self.groups.max() + 1 < len(self.y)
        return not (isinstance(self.layout.task, Classes) or is_grouped) and is_time_series(self.y)

    def __sizeof__(self) -> int:
        # This is how joblib sees that the object is large, and so sends it to a cluster once.
        return self.samples.nbytes


def _as_table(z: Any) -> Any:
    if hasattr(z, "dims"):
        z = z.to_pandas()
    if isinstance(z, pd.Series) and z.name is not None:
        return z.to_frame()
    is_vector = z is not None and column_labels(z) is None and np.ndim(z) == 1
    return read_responses(z, "z", allow_missing=True)[:, None] if is_vector else z


def _labelled_by(samples: Samples, given: Iterable[Any], matched: list[Any]) -> Samples:
    """Return the samples with what y, z and groups say of their labels and order, for folds and splits."""
    both = [(row_labels(keyed(old)), row_labels(new)) for old, new in zip(given, matched, strict=True)]
    pairs = [(old, new) for old, new in both if old is not None and new is not None]
    about = samples.about
    if pairs and row_labels(about) is None:
        about = pd.DataFrame(index=pairs[0][1]) if about is None else about.set_axis(pairs[0][1])
    is_kept = samples.in_given_order and all(old.equals(new) for old, new in pairs)
    return replace(samples, about=about, in_given_order=is_kept)


def _covariate_matrix(z: Any, n_samples: int) -> np.ndarray:
    return np.empty((n_samples, 0)) if z is None else check_matrix(z, "z")


def read_study(
    X: Any, y: Any, z: Any, groups: Any, *, sample_axis: Any, model: Decomposition, family: Any, positive: Any
) -> Study:
    """Check the data of a run against each other."""
    if y is None:
        raise ValueError(
            "Fitting requires y to be passed, but the target y is None. Give one response for each sample."
        )
    samples = read_samples(X, sample_axis, ragged=model.ragged)
    given = {"y": y, "z": z, "groups": groups}
    y, z, groups = matched = samples.match(**given)
    units = np.arange(len(samples)) if groups is None else encode_labels(groups, "groups")[1]
    task, codes = read_task(y, units, family, positive)
    z = _as_table(z)
    matrix, names = _covariate_matrix(z, len(samples)), column_labels(z)
    axes = [
        Axis(axis.name, axis.labels if size else None)
        for axis, size in zip(samples.axes, mode_sizes(samples.values), strict=True)
    ]
    layout = Layout(
        task=task,
        axes=axes,
        covariates=names or default_names(matrix.shape[1], "z"),
        covariates_named=bool(names),
        sample_axis=sample_axis,
        model=type(model).__name__.lower(),
        ragged=model.ragged,
        unfolded=model.unfolded,
        samples=samples.labels,
    )
    return Study(_labelled_by(samples, given.values(), matched), codes, matrix, units, layout)
