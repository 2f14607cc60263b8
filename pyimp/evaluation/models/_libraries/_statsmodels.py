"""The results of a statsmodels fit."""

import functools
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from pyimp._input.tables import as_pandas
from pyimp.evaluation.models.data import Table
from pyimp.evaluation.models.evaluators import Head, Link, Output
from pyimp.evaluation.models.linear import LinearEvaluator
from pyimp.evaluation.models.model import Model, Training, refuse_strata

_LINEAR: dict[str, Link] = {"OLS": "identity", "WLS": "identity", "GLS": "identity", "Logit": "logistic"}
_EXPANDED = {"OrdinalGEE", "NominalGEE"}  # These are fitted on a row for each observation and threshold.
# A quoted column; other text, to be skipped; or a name, perhaps dotted, that is no keyword.
_VARIABLE = re.compile(
    r"""Q\((["'])(.*?)\1\)|`(.*?)`|'.*?'|".*?"|(?<![\w.])([^\W\d][\w.]*+\(?)(?!\s*=[^=])"""
)
_PLAIN = re.compile(r"""[\w.]+|C\(\w+\)|Q\((["']).*\1\)|`.*`""")  # A response that is a column as it stands.
_MOST_ROWS = 10**6  # That counts of rows are written out to.


@dataclass(eq=False)
class _Inputs:
    """The training rows of every column that a fit's prediction needs, and the part that each plays.

    Attributes
    ----------
    X : DataFrame
    frame : DataFrame or None
        All the columns that a formula was given.
    parts : dict
        The labels of the columns of each matrix; None stands for an intercept.
    """

    X: pd.DataFrame
    frame: pd.DataFrame | None
    parts: dict[str, list[Any]]

    def find(self, values: np.ndarray) -> Any:
        """Return the label of a column that holds these values, or None."""
        columns = [*self.X.items(), *(() if self.frame is None else self.frame.items())]
        return next((label for label, column in columns if np.array_equal(column, values)), None)

    def add(self, part: str, matrix: Any, names: Any) -> None:
        """Trace the columns of a further matrix to the data, so that a feature moves in all of them."""
        self.parts[part] = []
        for name, values in zip(names, np.reshape(matrix, (len(self.X), -1)).T, strict=True):
            label = None
            if not np.all(values == 1):
                label = self.find(values)
                if label is None and self.frame is not None and re.search(r"[(:\[]", str(name)):
                    raise ValueError(
                        f"The term {name!r} in this model's {part} is computed from the data, in a way that "
                        "statsmodels does not keep. Make it a column, or pass a function of X instead."
                    )
                label = (f"{part} {name}" if name in self.X else name) if label is None else label
                self.X[label] = values
            self.parts[part].append(label)


def describe(results: Any) -> Model:
    """Describe fitted results, with the training rows that they keep."""
    fit, kinds = _checked_fit(results)
    inputs, response, is_plain = _main_inputs(fit, kinds)
    n_named = inputs.X.shape[1] if isinstance(_exog(fit, kinds), pd.DataFrame | pd.Series) else 0
    width, fixed = inputs.X.shape[1], _further_inputs(fit, kinds, inputs)
    classes, y = _response(fit, kinds, inputs.frame, response)
    if "PHReg" in kinds:
        event = inputs.find(fit.status)
        y, response = np.column_stack([y, fit.status]), [*response, event] if event and response else []
    predict = functools.partial(_predict, results, kinds, inputs.parts, list(inputs.X))
    X = (
        inputs.X
        if n_named or inputs.X.shape[1] > width or "exog" not in inputs.parts
        else inputs.X.to_numpy()
    )
    output: Output = "risk" if "PHReg" in kinds else "value" if classes is None else "probability"
    link = None if list(inputs.parts) != ["exog"] else _LINEAR.get(type(fit).__name__)
    return Model(
        results,
        {output: predict},
        is_regressor=output == "value",
        classes=classes,
        columns=list(X.columns) if hasattr(X, "columns") else None,
        fixed=tuple(fixed),
        response=tuple(response),
        transforms_response=not is_plain,
        training=_training(fit, X if "exog" in inputs.parts or _is_unedited(predict, X, fit) else None, y),
        insider=functools.partial(_linear, results, link) if link else None,
    )


def _linear(
    results: Any, link: Link, table: Table, wanted: Collection[Output], _: int
) -> LinearEvaluator | None:
    if not table.is_plain():
        return None
    return LinearEvaluator(
        np.array(results.params, dtype=float)[None], np.zeros(1), Head(link, wanted), table
    )


def _checked_fit(results: Any) -> tuple[Any, set[str]]:
    """Return the model behind the results, and the names of its classes and of its family."""
    if not hasattr(results, "params") or not hasattr(results, "model"):
        raise ValueError(f"This {type(results).__name__} is not fitted. Pass the result of its fit().")
    fit = results.model
    kinds = {kind.__name__ for kind in (*type(fit).__mro__, type(getattr(fit, "family", None)))}
    if "TimeSeriesModel" in kinds or getattr(fit, "exog", None) is None:
        raise ValueError(
            f"This {type(fit).__name__} holds no table of predictors to predict from: it is a time-series "
            "model, or its data were removed. Pass a function of X instead."
        )
    refuse_strata(fit, "PHReg" in kinds and fit.surv.nstrat > 1)
    if getattr(fit, "k_vc", 0):
        raise ValueError(
            f"This {type(fit).__name__} has variance components, which its predict leaves out. Pass a "
            "function of X that adds them, or its predict method to judge the fixed effects alone."
        )
    return fit, kinds


def _exog(fit: Any, kinds: set[str]) -> Any:
    """Return the main matrix, or what labels its columns, as the fit was given it."""
    if kinds & _EXPANDED:
        return fit.exog_orig
    return fit.data_linear.orig_exog if "GLMGam" in kinds else fit.data.orig_exog


def _main_inputs(fit: Any, kinds: set[str]) -> tuple[_Inputs, list[str], bool]:
    """Return the inputs of the main matrix, the response's columns, and whether it is one as it stands."""
    formula = getattr(fit, "formula", getattr(fit, "formula_linear", None))
    given = _exog(fit, kinds)
    if not isinstance(formula, str):
        # The user may have edited what was given since, and the fit's own numbers are safer.
        values = given if kinds & (_EXPANDED | {"GLMGam"}) else fit.exog
        X = pd.DataFrame(np.array(values) if given is not None else np.empty((len(fit.endog), 0)))
        names = pd.DataFrame(given).columns if hasattr(given, "iloc") else fit.exog_names[-X.shape[1] :]
        X = X.set_axis(list(names)[: X.shape[1]], axis=1)
        return _Inputs(X, None, {"exog": list(X)}), [], True
    frame = as_pandas(fit.data.frame) if hasattr(fit.data.frame, "columns") else pd.DataFrame(fit.data.frame)
    used = np.setdiff1d(np.arange(len(frame)), fit.data.missing_row_idx if len(frame) > len(given) else [])
    # An edited frame is found out later. Until then it only has to be of the right length.
    frame = frame.take(np.resize(used, len(given))).reset_index(drop=True)
    left, _, right = formula.partition("~")
    response = _variables(left, frame, [])
    inputs = _Inputs(frame[_variables(right, frame, response)].copy(), frame, {})
    if kinds & (_EXPANDED | {"GLMGam"}):  # These cannot apply their formula to new rows.
        inputs.add("exog", given.to_numpy(), given.columns)
    return inputs, response, bool(_PLAIN.fullmatch(left.strip())) and len(response) == 1


def _variables(side: str, frame: pd.DataFrame, response: list[str]) -> list[str]:
    """Return the columns that one side of a formula uses."""
    if re.search(r"(?<![\w)\]])\.(?!\w)", side):  # A lone dot stands for all other columns.
        return [label for label in frame.columns if label not in response]
    names = []
    for groups in _VARIABLE.findall(side):
        name = "".join(groups[1:])
        while name not in frame and "." in name:  # It ends in an attribute.
            name = name.rpartition(".")[0]
        names += [name] * (name in frame)
    return list(dict.fromkeys(names))


def _further_inputs(fit: Any, kinds: set[str], inputs: _Inputs) -> list[Any]:
    """Add what the prediction needs beside the main matrix; return the columns that are no features."""
    if "GenericZeroInflated" in kinds:
        names = [name.removeprefix("inflate_") for name in fit.exog_names[: fit.k_inflate]]
        inputs.add("exog_infl", fit.exog_infl, names)
    if "GLMGam" in kinds:
        inputs.add("exog_smooth", fit.smoother.x, fit.smoother.variable_names)
    if "MixedLM" in kinds:
        inputs.add("exog_re", fit.exog_re, fit.data.exog_re_names)
    features = set(inputs.X)
    if "MixedLM" in kinds:
        inputs.add("groups", fit.groups, ["groups"])
    for name in ("offset", "exposure"):  # Unless predict is given them, it takes them as 0 and 1.
        if (values := getattr(fit, f"{name}_orig" if kinds & _EXPANDED else name, None)) is not None:
            if name in features:
                raise ValueError(f"The model has both an offset and a predictor named {name!r}. Rename it.")
            inputs.X[name] = np.exp(np.asarray(values)) if name == "exposure" else np.asarray(values)
            inputs.parts[name] = [name]
    return [label for label in inputs.X if label not in features]


def _predict(
    results: Any, kinds: set[str], parts: dict[str, list[Any]], labels: list[Any], data: Any, **given: Any
) -> Any:
    """Predict the mean, the probabilities or the log hazard ratio. `given` overrides the main matrix."""
    if hasattr(data, "columns"):
        # Rows with gaps are put back by their index labels, which must therefore be distinct.
        data = as_pandas(data).reset_index(drop=True)
    elif "exog" not in parts or "offset" in parts or "exposure" in parts:
        raise ValueError("X must be a data frame for a model with a formula, an offset or an exposure.")
    else:
        data = pd.DataFrame(data.toarray() if hasattr(data, "toarray") else data, columns=labels)
    keywords = {"exog": data} | {part: _matrix(data, part, own) for part, own in parts.items()} | given
    if kinds & _EXPANDED:
        return _gee_probabilities(results, kinds, **keywords)
    if "PHReg" in kinds:
        return results.predict(**keywords, pred_type="lhr").predicted_values
    if "GLMGam" in kinds:
        keywords |= {
            "exog_smooth": results.model.smoother.transform(keywords["exog_smooth"]),
            "transform": False,
        }
    if "MixedLM" not in kinds:
        return results.predict(**keywords)
    effects = pd.DataFrame(results.random_effects).T.reindex(keywords.pop("groups"), fill_value=0.0)
    return (effects.to_numpy() * keywords.pop("exog_re")).sum(axis=1) + results.predict(**keywords)


def _matrix(data: pd.DataFrame, part: str, labels: list[Any]) -> np.ndarray:
    if not part.startswith("exog"):
        return data[labels[0]].to_numpy(None if part == "groups" else float)
    matrix = np.ones((len(data), len(labels)))
    matrix[:, [label is not None for label in labels]] = data[
        [label for label in labels if label is not None]
    ].to_numpy(float, na_value=np.nan)
    return matrix


def _gee_probabilities(results: Any, kinds: set[str], exog: np.ndarray, offset: Any = 0.0) -> np.ndarray:
    params, offset = np.asarray(results.params), np.reshape(offset, (-1, 1))
    if "NominalGEE" in kinds:  # The last class is the reference.
        scores = exog @ params.reshape(-1, exog.shape[1]).T + offset
        return softmax(np.pad(scores, [(0, 0), (0, 1)]), axis=1)
    cuts, slopes = np.split(params, [len(params) - exog.shape[1]])
    above = results.model.family.link.inverse(cuts + exog @ slopes[:, None] + offset)
    return -np.diff(above, axis=1, prepend=1, append=0)


def _is_unedited(predict: Any, X: pd.DataFrame, fit: Any) -> bool:
    """Say whether the formula still makes the fitted matrix of `X`, which is the user's own frame."""
    try:
        return np.allclose(predict(X), predict(X, exog=fit.exog, transform=False), rtol=1e-9, atol=0)
    except Exception:  # Formula engines have errors of their own.
        return False


def _response(
    fit: Any, kinds: set[str], frame: pd.DataFrame | None, response: list[str]
) -> tuple[np.ndarray | None, np.ndarray]:
    """Return the classes in the order of their probabilities (None for numbers), and the responses."""
    endog = np.asarray(fit.endog_orig).ravel() if kinds & _EXPANDED else np.asarray(fit.endog)
    given = pd.DataFrame(fit.endog_orig if kinds & _EXPANDED else fit.data.orig_endog)
    is_binary = bool(kinds & {"BinaryModel", "Binomial"}) and np.isin(endog, [0, 1]).all()
    if not is_binary and not kinds & (_EXPANDED | {"MultinomialModel", "OrderedModel"}):
        return None, endog
    first, codes = np.unique(endog, return_index=True, return_inverse=True)[1:]
    labels = given.iloc[first, 0].tolist()
    if given.shape[1] > 1:
        # A formula codes a class in the column "y[class]", and a binomial model takes the first as success.
        labels = given.iloc[first].idxmax(axis=1).tolist()
        if len(response) == 1:
            labels = [re.sub(r"^.*?\[(?:T\.)?(.*)\]$", r"\1", str(label)) for label in labels]
        elif is_binary:
            labels = endog[first].tolist()
    if frame is not None and len(response) == 1:  # The formula has turned them into text or floats.
        held = {
            key: each for each in frame[response[0]].dropna().unique().tolist() for key in (str(each), each)
        }
        labels = [held.get(label, label) for label in labels]
    classes = pd.Series(labels).to_numpy()
    return classes, classes[codes]


def _training(fit: Any, X: Any, y: np.ndarray) -> Training:
    """Return the training rows, a row that counts several being written out as often."""
    # A robust fit's `weights` are its own doing, and no statement about the rows.
    if type(fit).__name__ in ("WLS", "GEE"):
        return Training(X, y, fit.weights)
    if not hasattr(fit, "freq_weights") or len(fit.freq_weights) != len(y):
        return Training(X, y)
    counts = fit.freq_weights * fit.n_trials
    if np.any(counts % 1) or counts.sum() > _MOST_ROWS:
        counts = counts * min(20 / counts.mean(), _MOST_ROWS / counts.sum())
    copies = np.ceil(counts).astype(np.int64)
    rows = np.repeat(np.arange(len(y)), copies)
    weights = (counts * fit.var_weights)[rows] / copies[rows]
    return Training(None if X is None else X.take(rows, axis=0), y[rows], weights)
