"""The results of a statsmodels fit as a `Model`."""

import functools
import re
from typing import Any

import numpy as np
import pandas as pd

from pyimp._input.tables import as_pandas
from pyimp.evaluation.models.evaluators import Link, Output
from pyimp.evaluation.models.model import Model, Training

_LINEAR: dict[tuple[str, str], Link] = {
    ("statsmodels.regression.linear_model", "OLS"): "identity",
    ("statsmodels.regression.linear_model", "WLS"): "identity",
    ("statsmodels.regression.linear_model", "GLS"): "identity",
    ("statsmodels.discrete.discrete_model", "Logit"): "logistic",
}
# A quoted column, or a name that is no attribute, function or keyword.
_VARIABLE = re.compile(r"""Q\((["'])(.*?)\1\)|`(.*?)`|(?<![\w.])([^\W\d]\w*)(?![\w(]|\s*=[^=])""")
_PLAIN = re.compile(r"""\w+|C\(\w+\)|Q\((["']).*\1\)|`.*`""")  # A response that is a column as it stands.


def linear_link(results: Any) -> Link | None:
    """Return the link of results that are linear in the columns passed to them, else None."""
    fit = getattr(results, "model", None)
    if not type(results).__module__.startswith("statsmodels.") or hasattr(fit, "formula") or _offsets(fit):
        return None
    return _LINEAR.get((type(fit).__module__, type(fit).__name__))


def statsmodels_model(results: Any) -> Model:
    """Describe fitted results, with the training rows that they keep."""
    if not hasattr(results, "params") or not hasattr(results, "model"):
        raise ValueError(f"This {type(results).__name__} is not fitted. Pass the result of its fit().")
    fit = results.model
    if ".tsa." in type(fit).__module__ or getattr(fit, "exog", None) is None:
        raise ValueError(
            f"This {type(fit).__name__} holds no table of predictors to predict from: it is a time-series "
            "model, or its data were removed. Pass a function of X instead."
        )
    X, labels, response, is_plain = fit.data.orig_exog, fit.data.orig_endog, [], True
    if hasattr(fit, "formula"):
        (left, _, right), frame = fit.formula.partition("~"), _formula_rows(fit)
        response, is_plain = _variables(left, frame, []), bool(_PLAIN.fullmatch(left.strip()))
        is_plain &= len(response) == 1
        X, labels = frame[_variables(right, frame, response)], frame[response[0]] if is_plain else labels
    classes, y = _response(fit, labels)
    X = X.to_frame() if isinstance(X, pd.Series) else X if hasattr(X, "columns") else fit.exog
    if offsets := _offsets(fit):
        if shared := set(offsets).intersection(getattr(X, "columns", [])):
            raise ValueError(
                f"The model has both an offset and a predictor named {shared.pop()!r}. Rename it."
            )
        X = (X if hasattr(X, "columns") else pd.DataFrame(X, columns=fit.exog_names)).assign(**offsets)
    output: Output = "value" if classes is None else "probability"
    return Model(
        results,
        {output: functools.partial(_predict, results, tuple(offsets))},
        is_regressor=classes is None,
        classes=classes,
        columns=list(X.columns) if hasattr(X, "columns") else None,
        fixed=tuple(offsets),
        response=tuple(response),
        transforms_response=not is_plain,
        training=Training(X, y, _weights(fit)),
    )


def _predict(results: Any, offsets: tuple[str, ...], data: Any) -> Any:
    if not hasattr(data, "columns"):
        if offsets or hasattr(results.model, "formula"):
            raise ValueError("X must be a data frame for a model with a formula, an offset or an exposure.")
        return results.predict(data)
    # Rows with gaps are put back by their index labels, which must therefore be distinct.
    data = as_pandas(data).reset_index(drop=True)
    keywords = {name: data.pop(name).to_numpy(float) for name in offsets}
    return results.predict(data if hasattr(results.model, "formula") else data.to_numpy(float), **keywords)


def _formula_rows(fit: Any) -> pd.DataFrame:
    """Return the rows that the fit used."""
    frame = as_pandas(fit.data.frame) if hasattr(fit.data.frame, "columns") else pd.DataFrame(fit.data.frame)
    if len(frame) > len(fit.endog):
        frame = frame.take(np.delete(np.arange(len(frame)), fit.data.missing_row_idx))
    return frame


def _variables(side: str, frame: Any, response: list[str]) -> list[str]:
    """Return the columns that one side of a formula uses."""
    if re.search(r"(?<![\w)\]])\.(?!\w)", side):  # A lone dot stands for all other columns.
        return [label for label in frame.columns if label not in response]
    names = dict.fromkeys("".join(groups[1:]) for groups in _VARIABLE.findall(side))
    return [name for name in names if name in frame]


def _response(fit: Any, labels: Any) -> tuple[np.ndarray | None, np.ndarray]:
    """Return the classes in the order of their probabilities (None for numbers), and the responses."""
    endog = np.asarray(fit.endog)
    kinds = {kind.__name__ for kind in type(fit).__mro__} | {type(getattr(fit, "family", None)).__name__}
    is_binary = bool(kinds & {"BinaryModel", "Binomial"}) and np.isin(endog, [0, 1]).all()
    if not is_binary and not kinds & {"MultinomialModel", "OrderedModel"}:
        return None, endog
    if isinstance(labels, pd.DataFrame) and labels.shape[1] > 1 and not is_binary:
        labels = labels.idxmax(axis=1)
    labels = np.asarray(labels).reshape(len(endog), -1)
    y = labels[:, 0] if labels.shape[1] == 1 else endog
    return y[np.unique(endog, return_index=True)[1]], y


def _offsets(fit: Any) -> dict[str, np.ndarray]:
    """Return the offset and the exposure, which ``predict`` takes as 0 and 1 unless it is given them."""
    stored = {name: getattr(fit, name, None) for name in ("offset", "exposure")}
    return {
        name: np.exp(np.asarray(values)) if name == "exposure" else np.asarray(values)
        for name, values in stored.items()
        if values is not None
    }


def _weights(fit: Any) -> np.ndarray | None:
    # A robust fit's `weights` are its own doing, and no statement about the rows.
    if type(fit).__name__ in ("WLS", "GEE"):
        return fit.weights
    return fit.freq_weights * fit.var_weights * fit.n_trials if hasattr(fit, "freq_weights") else None
