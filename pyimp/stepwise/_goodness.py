"""The measures of fit that hydrologists report."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from pyimp._input.labels import match_rows
from pyimp._input.responses import match_responses, numeric_responses
from pyimp._input.tables import column_labels
from pyimp._runtime.display import Report
from pyimp.stepwise._regressors import SCE, StepwiseRegressor

MEASURES = ("mae", "rmse", "nse", "log_nse", "r2", "kge")


@dataclass(frozen=True, eq=False, repr=False)
class GoodnessOfFit(Report):
    """Six measures of fit, for each response and each set of rows.

    Attributes
    ----------
    measures : DataFrame
        `response`; `rows` ("training", "out-of-bag", "test", or "given" without a model); `n`, the number
        of pairs used; and `mae`, `rmse`, `nse`, `log_nse`, `r2` and `kge`, NaN where undefined.
    """

    measures: pd.DataFrame

    def to_frame(self) -> pd.DataFrame:
        """Return the measures, one row for each response and set of rows."""
        return self.measures.copy()

    def _report(self) -> tuple[str, pd.DataFrame]:
        return "Goodness of fit (nse is 1 - SSE/SST; r2 is the squared correlation)", self.measures


def goodness_of_fit(model: Any, X: Any = None, y: Any = None) -> GoodnessOfFit:
    """Measure how well a model predicts its training rows, its out-of-bag rows, and test rows if given.

    Called as ``goodness_of_fit(observed, predicted)``, it compares any two vectors or tables instead.

    With o observed, s predicted and c their correlation, ``nse = 1 - mean((o - s)**2) / var(o)``,
    `log_nse` is that of the logarithms, ``r2 = c**2``, and
    ``kge = 1 - sqrt((c - 1)**2 + (sd(s) / sd(o) - 1)**2 + (mean(s) / mean(o) - 1)**2)``.
    Pairs with a NaN are left out. R replaces values up to 0 by 0.0001 in all six measures; here they stand,
    and make only `log_nse` NaN.

    Parameters
    ----------
    model : fitted SCA or SCE
    X : array or frame of shape (n_test, n_features), optional
    y : array or frame of shape (n_test,) or (n_test, n_responses), optional
        The test rows. The columns of frames are matched by name.

    Returns
    -------
    GoodnessOfFit

    Examples
    --------
    >>> fit = goodness_of_fit([-3, -2, -1, 1, 2], [-1, -2, -3, 1, 2])
    >>> fit.to_frame()[["n", "mae", "nse", "log_nse"]].round(3)
       n  mae    nse  log_nse
    0  5  0.8  0.535      NaN
    """
    if isinstance(model, BaseEstimator):
        names, pairs = _pairs_of_model(model, X, y)
    elif X is None or y is not None:
        raise TypeError("Call goodness_of_fit(model), (model, X, y) or (observed, predicted).")
    else:
        model, X = match_rows(observed=model, predicted=X)
        observed, names = numeric_responses(model, "observed", allow_missing=True)
        pairs = {
            "given": (observed, match_responses(X, "predicted", names, by_name=bool(column_labels(model))))
        }
    table = [
        (name, rows, *_measures(*(each.reshape(len(each), -1)[:, column] for each in pair)))
        for column, name in enumerate(names)
        for rows, pair in pairs.items()
    ]
    return GoodnessOfFit(pd.DataFrame(table, columns=["response", "rows", "n", *MEASURES]))


def _pairs_of_model(model: Any, X: Any, y: Any) -> tuple[list[str], dict[str, tuple[np.ndarray, np.ndarray]]]:
    if not isinstance(model, StepwiseRegressor):
        raise TypeError(
            f"model must be a fitted SCA or SCE; got a {type(model).__name__}. For another regressor, call "
            "goodness_of_fit(observed, predicted); for classes, cpm."
        )
    check_is_fitted(model)
    if (X is None) != (y is None):
        raise ValueError(f"Test rows need both X and y, but {'X' if X is None else 'y'} is None.")
    pairs = {"training": (model.y_train_, model.training_prediction_)}
    if isinstance(model, SCE):
        pairs["out-of-bag"] = (model.y_train_, model.oob_prediction_)
    if X is not None:
        y = match_rows(X=X, y=y)[1]
        pairs["test"] = (
            match_responses(y, "y", model.response_names_, by_name=model.named_responses_),
            model.predict(X),
        )
    return model.response_names_, pairs


def _nse(observed: np.ndarray, predicted: np.ndarray) -> float:
    return 1 - np.mean((observed - predicted) ** 2) / observed.var() if np.ptp(observed) else np.nan


def _measures(observed: np.ndarray, predicted: np.ndarray) -> tuple[float, ...]:
    """Return the number of complete pairs, and then the `MEASURES`."""
    pair = np.array([observed, predicted])
    pair = pair[:, ~np.isnan(pair).any(axis=0)]
    if not pair.size:
        return 0, *[np.nan] * len(MEASURES)
    # Squares of very large or small units would overflow or vanish.
    unit = np.ldexp(1.0, np.frexp(np.abs(pair).max())[1] - 1)
    o, s = pair / unit
    correlation = np.corrcoef(o, s)[0, 1] if np.ptp(o) and np.ptp(s) else np.nan
    ratios = [s.std() / o.std(), s.mean() / o.mean()] if np.ptp(o) and o.mean() else [np.nan, np.nan]
    return (
        len(o),
        unit * np.abs(o - s).mean(),
        unit * np.sqrt(np.mean((o - s) ** 2)),
        _nse(o, s),
        _nse(*np.log(pair)) if pair.min() > 0 else np.nan,
        correlation**2,
        1 - np.linalg.norm(np.array([correlation, *ratios]) - 1),
    )
