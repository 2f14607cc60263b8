"""The eleven measures of a confusion matrix."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyimp._input.classes import check_prior
from pyimp._input.labels import check_spelling, check_unique, is_categorical, match_rows
from pyimp._input.options import as_list, check_choice, check_number
from pyimp._input.responses import label_vector
from pyimp._runtime.display import Report
from pyimp._runtime.kernels import kernel, subroutine
from pyimp._runtime.memory import check_memory

MEASURES = ("err", "acc", "tpr", "fpr", "tnr", "fnr", "ppv", "npv", "fdr", "fom", "fs")
LOWER_IS_BETTER = ("err", "fpr", "fnr", "fdr", "fom")


def confusion(truth: np.ndarray, predicted: np.ndarray, n_classes: int) -> np.ndarray:
    """Count pairs of class codes, with the truth in rows."""
    return np.bincount(truth * n_classes + predicted, minlength=n_classes**2).reshape(n_classes, n_classes)


def balanced_accuracy(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Return the mean accuracy of the classes that occur, for stacked predictions."""
    hits = predicted == truth
    return np.mean([hits[..., truth == code].mean(axis=-1) for code in np.unique(truth)], axis=0)


def class_shares(n_classes: int, positive: int = 1) -> np.ndarray:
    """Return how much each class's rates count: all alike, or with two classes only the positive one's."""
    return np.eye(2)[positive] if n_classes == 2 else np.full(n_classes, 1 / n_classes)


def measures_of(counts: np.ndarray, shares: np.ndarray, fbeta: float = 1.0) -> np.ndarray:
    """Return the measures of stacked confusion matrices, on the last axis in the order of `MEASURES`."""
    stack = np.array(counts, dtype=np.float64, order="C").reshape(-1, *counts.shape[-2:])
    return _measures(stack, np.array(shares, dtype=np.float64), float(fbeta)).reshape(*counts.shape[:-2], -1)


@subroutine
def _rate(part: float, whole: float) -> float:
    return part / whole if whole > 1e-9 else np.nan  # Expected counts may miss 0 by rounding.


@kernel
def _measures(stack: np.ndarray, shares: np.ndarray, fbeta: float) -> np.ndarray:
    out = np.empty((len(stack), len(MEASURES)))
    for at, counts in enumerate(stack):
        total, right, tpr, fpr, ppv, npv = counts.sum(), 0.0, 0.0, 0.0, 0.0, 0.0
        for k, share in enumerate(shares):
            hits, true, called = counts[k, k], counts[k].sum(), counts[:, k].sum()
            right += hits
            if share > 0:
                tpr += share * _rate(hits, true)
                fpr += share * _rate(called - hits, total - true)
                ppv += share * _rate(hits, called)
                npv += share * _rate(total - true - called + hits, total - called)
        acc, fs = right / total, (1 + fbeta**2) * ppv * tpr / (fbeta**2 * ppv + tpr)
        for place, value in enumerate(
            (1 - acc, acc, tpr, fpr, 1 - fpr, 1 - tpr, ppv, npv, 1 - ppv, 1 - npv, fs)
        ):
            out[at, place] = value
    return out


@dataclass(frozen=True, eq=False, repr=False)
class Performance(Report):
    """What `cpm` returns.

    Attributes
    ----------
    cm : DataFrame
        The confusion matrix, with the truth in rows.
    measures : dict
        The eleven measures by name.
    """

    cm: pd.DataFrame
    measures: dict[str, float]

    def to_frame(self) -> pd.DataFrame:
        """Return the measures as one row."""
        return pd.DataFrame([self.measures])

    def _report(self) -> tuple[str, pd.DataFrame]:
        labels = self.cm.index.tolist()
        scope = f"positive class {labels[1]!r}" if len(labels) == 2 else f"{len(labels)} classes"
        return f"{self.cm.to_numpy().sum()} predictions, {scope}", self.to_frame()


def cpm(
    truth: Any, predicted: Any, *, level: Any = None, fbeta: float = 1.0, prior: Any = None
) -> Performance:
    """Compute a confusion matrix and eleven measures of classification performance.

    With two classes the second is positive. With more, each rate is taken for one class against the
    rest and averaged, and ``fs`` comes from the averaged ``ppv`` and ``tpr``. 0/0 is NaN.

    Parameters
    ----------
    truth, predicted : array-like of shape (n_samples,)
        Labels of any type.
    level : list, optional
        All classes, in order. By default, those that occur, sorted.
    fbeta : float
        How many times more the F-score values ``tpr`` than ``ppv``.
    prior : list or mapping, optional
        The weight of each class in the averages, for three or more classes. Equal by default.

    Examples
    --------
    >>> import pyimp
    >>> scores = pyimp.cpm(["no", "no", "yes", "yes"], ["no", "yes", "yes", "yes"]).measures
    >>> scores["acc"], scores["tpr"], scores["fpr"]
    (0.75, 1.0, 0.5)
    """
    truth, predicted = match_rows(truth=truth, predicted=predicted)
    both = label_vector(truth, "truth").tolist() + label_vector(predicted, "predicted").tolist()
    codes, seen = pd.factorize(label_vector(both, "truth"), sort=True)
    if level is None and not (is_categorical(truth) or is_categorical(predicted)):
        check_spelling(seen, "truth with predicted")
    labels = seen.tolist() if level is None else as_list(level)
    check_unique(labels, "The entries of level")
    if len(labels) < 2 or not both:
        raise ValueError(f"cpm needs predictions and two classes; got {labels}. List all classes in level.")
    if len({str(label) for label in labels}) < len(labels):
        raise ValueError(f"The labels {labels} mix text and numbers. Give truth and predicted the same type.")
    check_memory(
        16 * len(labels) ** 2, f"A table of {len(labels):,} classes", "Check that these are classes."
    )
    places = np.array([labels.index(check_choice(label, "Each label", labels)) for label in seen.tolist()])
    counts = confusion(places[codes[: len(both) // 2]], places[codes[len(both) // 2 :]], len(labels))
    shares = class_shares(len(labels))
    if prior is not None:
        given = check_prior(prior, labels, ends="[]")
        shares = given if len(labels) > 2 else shares
    values = measures_of(counts, shares, check_number(fbeta, "fbeta", 0))
    index = pd.Index(labels, tupleize_cols=False)
    cm = pd.DataFrame(counts, index=index.rename("truth"), columns=index.rename("predicted"))
    return Performance(cm, dict(zip(MEASURES, values.tolist(), strict=True)))
