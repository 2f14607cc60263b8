"""Steps that run on each training split before the components are fitted."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin, clone
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from pyimp._input.cells import Values, mode_sizes
from pyimp._input.containers import check_samples, read_samples
from pyimp._input.options import as_list, check_choice, check_count, check_number
from pyimp._input.responses import label_vector, numeric_responses
from pyimp._input.samples import LETTERS, Axis, Samples, mode_letter
from pyimp._runtime.estimators import seeded
from pyimp._runtime.memory import check_memory
from pyimp._runtime.wording import term
from pyimp.workflow.task import holds_numbers

_BLIND_PACKAGES = ("sklearn.preprocessing.", "sklearn.impute.", "sklearn.decomposition.")


def _observed_mean(values: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    """Average the observed cells, keeping the axes; NaN where there are none."""
    observed = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return values.sum(axes, where=observed, keepdims=True) / observed.sum(axes, keepdims=True)


def _all_but(values: np.ndarray, *axes: int) -> tuple[int, ...]:
    return tuple(axis for axis in range(values.ndim) if axis not in axes)


def _pooled(values: Values) -> np.ndarray:
    """Return ragged slices as a single sample with all their rows, and an array as it is."""
    return values if isinstance(values, np.ndarray) else np.concatenate(values)[None]


class ModeStep(TransformerMixin, BaseEstimator, ABC):
    """A step that acts along one mode of an array with samples first, or of a list of slices."""

    mode: Any

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn what the step needs from training samples."""
        samples = read_samples(X, ragged=isinstance(X, list), unstack=False)
        self.sizes_, self.axes_ = mode_sizes(samples.values), samples.axes
        mode = mode_letter(self.mode, samples.axes)
        modes = ["samples", *LETTERS[: len(self.sizes_)]]
        self.axis_ = modes.index(check_choice(mode, f"The mode of {type(self).__name__}", modes))
        self._check_memory(samples)
        self._learn(samples.values, samples.match(y=y)[0])
        return self

    def transform(self, X: Any) -> Values:
        """Apply the step to any samples, each on its own. Labelled levels come out in the fitted order."""
        check_is_fitted(self)
        samples = read_samples(X, ragged=isinstance(X, list), like=self.axes_, unstack=False)
        samples.check_order()
        self._check_memory(samples)
        values = samples.values
        pairs = zip(self.sizes_, mode_sizes(values), strict=False)
        if len(mode_sizes(values)) != len(self.sizes_) or any(old and old != new for old, new in pairs):
            raise ValueError(
                f"X has samples of shape {values[0].shape}, unlike those that {self!r} was fitted on."
            )
        if isinstance(values, np.ndarray):
            return self._apply(values)
        return [self._apply(each[None])[0] for each in values]

    def _check_memory(self, samples: Samples) -> None:
        check_memory(2.2 * samples.nbytes, type(self).__name__, "Use fewer samples or levels.")

    def _check_shared(self) -> None:
        if self.axis_ == 1 and not self.sizes_[0]:
            raise ValueError(
                f"{self!r} acts on the ragged mode, whose levels samples do not share. Use mode B."
            )

    def _learn(self, values: Values, y: Any) -> None:
        """Learn nothing, unless a step says otherwise."""

    @abstractmethod
    def _apply(self, values: np.ndarray) -> np.ndarray: ...


@dataclass(eq=False, repr=False)
class Center(ModeStep):
    """Centre across a mode: subtract the mean over its levels from each fibre.

    Parameters
    ----------
    mode : "samples", "A", "B", "C", or the name of a labelled axis
        Across samples, the training means are subtracted from all samples; for ragged slices they are
        taken over the rows of all slices.

    Examples
    --------
    >>> import numpy as np, pyimp
    >>> pyimp.Center().fit_transform(np.array([[[1.0, 2.0]], [[3.0, 8.0]]])).tolist()
    [[[-1.0, -3.0]], [[1.0, 3.0]]]
    """

    mode: Any = "samples"

    def _learn(self, values: Values, y: Any) -> None:
        if self.axis_ == 0:
            self.mean_ = _observed_mean(_pooled(values), (0,) if self.sizes_[0] else (0, 1))

    def _apply(self, values: np.ndarray) -> np.ndarray:
        return values - (_observed_mean(values, (self.axis_,)) if self.axis_ else self.mean_)


@dataclass(eq=False, repr=False)
class Scale(ModeStep):
    """Scale within a mode: divide the slab of each level by its root mean square on the training samples.

    Parameters
    ----------
    mode : "A", "B", "C", "samples", or the name of a labelled axis
        Within samples, each one is divided by its own root mean square. A slab of zeros is left alone.
    """

    mode: Any = "B"

    def _spread(self, values: np.ndarray) -> np.ndarray:
        spread = np.sqrt(_observed_mean(values**2, _all_but(values, self.axis_)))
        return np.where(spread > 0, spread, 1.0)

    def _learn(self, values: Values, y: Any) -> None:
        self._check_shared()
        if self.axis_:
            self.scale_ = self._spread(_pooled(values))

    def _apply(self, values: np.ndarray) -> np.ndarray:
        return values / (self.scale_ if self.axis_ else self._spread(values))


@dataclass(eq=False, repr=False)
class LogRatio(ModeStep):
    """The centred log-ratio of counts: ``log(x + pseudocount)``, less its mean over the parts.

    Parameters
    ----------
    mode : "A", "B", "C", or the name of a labelled axis
        The mode that lists the parts, such as taxa.
    pseudocount : float
    """

    mode: Any = "A"
    pseudocount: float = field(default=1.0, kw_only=True)

    def _learn(self, values: Values, y: Any) -> None:
        if self.axis_ == 0:
            raise ValueError('LogRatio needs the mode that lists the parts; got "samples".')

    def _apply(self, values: np.ndarray) -> np.ndarray:
        shifted = values + check_number(self.pseudocount, "pseudocount", 0)
        if (shifted <= 0).any():
            raise ValueError(
                f"{term('LogRatio')} needs {term('X')} + pseudocount to be positive, but it falls to "
                f"{np.nanmin(shifted):g}. Put the step before any centring, or raise pseudocount."
            )
        logs = np.log(shifted, out=shifted)
        return logs - _observed_mean(logs, (self.axis_,))


@dataclass(eq=False, repr=False)
class Screen(ModeStep):
    """Keep the levels of a mode that are common enough, and that follow the response most closely.

    Parameters
    ----------
    mode : "A", "B", "C", or the name of a labelled axis
    prevalence : float
        Keep levels that are not zero in at least this share of their observed training cells.
    keep : int, optional
        Of those, keep this many: the ones whose mean per sample has the largest one-way ANOVA F, or for
        a response of numbers the largest F of a straight line.
    family : str, optional
        As in `cpfa`, which sets it.
    """

    mode: Any = "A"
    prevalence: float = field(default=0.0, kw_only=True)
    keep: int | None = field(default=None, kw_only=True)
    family: str | None = field(default=None, kw_only=True)

    def get_support(self) -> np.ndarray:
        """Return the mask of the levels kept."""
        return self.support_

    def _learn(self, values: Values, y: Any) -> None:
        if self.axis_ == 0:
            raise ValueError('Screen drops levels of A, B or C, never samples; got mode="samples".')
        self._check_shared()
        cells = _pooled(values)
        present = _observed_mean(np.abs(np.sign(cells)), _all_but(cells, self.axis_)).ravel()
        self.support_ = present >= check_number(self.prevalence, "prevalence", 0, 1)
        if not self.support_.any():
            raise ValueError(
                f"No level reaches prevalence={self.prevalence}; the highest is {np.nanmax(present):.3g}."
            )
        if self.keep is not None:
            if y is None:
                raise ValueError("Screen with keep= ranks levels by the response, so fit needs y.")
            others = _all_but(cells, 0, self.axis_)
            means = np.array([_observed_mean(each[None], others).ravel() for each in values])
            if holds_numbers(y, self.family):
                scores = _regression_f(means, numeric_responses(label_vector(y, "y"), "y")[0])
            else:
                scores = _anova_f(means, pd.factorize(label_vector(y, "y"), sort=True)[0])
            scores = np.where(self.support_, scores, -np.inf)
            self.support_[np.argsort(-scores, kind="stable")[check_count(self.keep, "keep") :]] = False

    def _apply(self, values: np.ndarray) -> np.ndarray:
        return values.compress(self.support_, axis=self.axis_)


def _anova_f(table: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return each column's F, up to a common factor, from its observed rows; 0 where it is undefined."""
    class_means = np.vstack([_observed_mean(table[codes == k], (0,)) for k in range(codes.max() + 1)])
    fitted = np.where(np.isnan(table), np.nan, class_means[codes])
    between = np.nansum((fitted - _observed_mean(table, (0,))) ** 2, axis=0)
    spare = (~np.isnan(table)).sum(axis=0) - (~np.isnan(class_means)).sum(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.nan_to_num(between * spare / np.nansum((table - fitted) ** 2, axis=0))


def _regression_f(table: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return each column's F against numbers, from its observed rows; 0 where it is undefined."""
    both = table, np.where(np.isnan(table), np.nan, y[:, None] / (np.abs(y).max() or 1))
    x, y = (np.nan_to_num(each - _observed_mean(each, (0,))) for each in both)
    with np.errstate(divide="ignore", invalid="ignore"):
        r2 = np.minimum((x * y).sum(axis=0) ** 2 / (x**2).sum(axis=0) / (y**2).sum(axis=0), 1)
        return np.nan_to_num(((~np.isnan(table)).sum(axis=0) - 2) * r2 / (1 - r2))


def sees_response(step: Any) -> bool:
    """Say whether a step may learn from y. One that is not known to ignore it is taken to."""
    if isinstance(step, Screen):
        return step.keep is not None
    if type(step) in (Center, Scale, LogRatio):
        return False
    # Tags alone would not do: SelectKBest does not declare that it needs y.
    return not type(step).__module__.startswith(_BLIND_PACKAGES) or get_tags(step).target_tags.required


def check_steps(preprocess: Any, axes: list[Axis], family: str) -> list[Any]:
    """Return `preprocess` as a flat list of unfitted transformers, their modes given by letter."""
    steps = []
    for step in [] if preprocess is None else as_list(preprocess):
        if isinstance(step, Pipeline):
            steps += check_steps(
                [each for _, each in step.steps if each not in (None, "passthrough")], axes, family
            )
        elif isinstance(step, ModeStep):
            known = {"family": family} if isinstance(step, Screen) else {}
            steps.append(clone(step).set_params(mode=mode_letter(step.mode, axes), **known))
        elif hasattr(step, "fit") and hasattr(step, "transform") and not isinstance(step, type):
            steps.append(clone(step, safe=False))
        elif callable(step) and not isinstance(step, type):
            steps.append(FunctionTransformer(step))
        else:
            raise ValueError(
                "preprocess takes transformers such as pyimp.Center(), functions, or a list of them; "
                f"got {step!r}."
            )
    return steps


def _as_rows(step: Any, values: Values) -> Values:
    """Unfold the samples for scikit-learn's column-wise transformers, which take only matrices."""
    if not isinstance(step, OneToOneFeatureMixin):
        return values
    rows = values if isinstance(values, np.ndarray) else np.concatenate(values)
    return rows.reshape(len(rows), -1)


def _apply_step(step: Any, values: Values, ragged: bool) -> Values:
    done = step.transform(_as_rows(step, values))
    if isinstance(step, OneToOneFeatureMixin):
        done = np.asarray(done).reshape(-1, *values[0].shape[1:])
        done = (
            done.reshape(np.shape(values))
            if isinstance(values, np.ndarray)
            else np.split(done, np.cumsum([len(each) for each in values])[:-1])
        )
    if len(done) != len(values):
        raise ValueError(f"The preprocess step {step!r} turned {len(values)} samples into {len(done)}.")
    return check_samples(done, ragged=ragged)


@dataclass(frozen=True, eq=False)
class Preprocessor:
    """Fitted steps.

    Attributes
    ----------
    levels : list
        For each mode that comes out, the mask of the input's levels that it holds, or None if a step
        changed the mode without saying how.
    """

    steps: list[Any]
    levels: list[np.ndarray | None]
    ragged: bool

    def transform(self, values: Values) -> Values:
        """Apply the steps in turn."""
        for step in self.steps:
            values = _apply_step(step, values, self.ragged)
        return values


def fit_steps(
    steps: list[Any], values: Values, y: np.ndarray, *, ragged: bool, seed: int
) -> tuple[Preprocessor, Values]:
    """Fit a clone of each step on the training samples, and return what they make of them."""
    levels: list[np.ndarray | None] = [np.ones(size, dtype=bool) for size in mode_sizes(values)]
    fitted = [seeded(step, seed) for step in steps]
    for step in fitted:
        before, rows = mode_sizes(values), _as_rows(step, values)
        step.fit(rows, y if len(rows) == len(y) else None)
        values = _apply_step(step, values, ragged)
        levels = _trace(levels, step, before, mode_sizes(values))
    return Preprocessor(fitted, levels, ragged), values


def _trace(
    levels: list[np.ndarray | None], step: Any, before: list[int], after: list[int]
) -> list[np.ndarray | None]:
    """Follow the levels of each mode through one step."""
    if len(before) != len(after):
        return [None] * len(after)
    support = np.asarray(step.get_support() if hasattr(step, "get_support") else [], dtype=bool)
    traced: list[np.ndarray | None] = []
    for mask, old, new in zip(levels, before, after, strict=True):
        if mask is None or old == new:
            traced.append(mask)
        elif (len(support), support.sum()) == (old, new):
            traced.append(np.isin(np.arange(len(mask)), np.flatnonzero(mask)[support]))
        else:
            traced.append(None)
    return traced
