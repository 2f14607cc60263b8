"""Values to R and back.

rpy2's own converters belong to one thread, strip classes and misread NA, so only its plain vectors are used.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

_NA_INTEGER = -(2**31)


def to_r(value: Any) -> Any:
    """Return `value` as an R object. A list of scalars becomes a vector, and any other list a list."""
    from rpy2 import rinterface as r

    if isinstance(value, r.Sexp):
        return value
    if value is None:
        return r.NULL
    if isinstance(value, pd.DataFrame):
        columns = _with(_list([column for _, column in value.items()]), names=list(map(str, value.columns)))
        return r.baseenv["list2DF"](columns, len(value))
    if isinstance(value, Mapping):
        return _with(_list(list(value.values())), names=list(map(str, value))) if value else _list([])
    if isinstance(value, list | tuple) and not (value and all(map(np.isscalar, value))):
        return _list(value)
    if isinstance(value, np.ndarray) and value.ndim > 1:
        return _with(_vector(pd.Series(value.ravel(order="F"))), dim=value.shape)
    return _vector(pd.Series(value.reshape(-1) if isinstance(value, np.ndarray) else value))


def _list(values: Any) -> Any:
    from rpy2 import rinterface as r

    return r.ListSexpVector([to_r(each) for each in values])


def _with(target: Any, **attributes: Any) -> Any:
    from rpy2 import rinterface as r

    for name, value in attributes.items():
        target = r.baseenv["attr<-"](target, name, to_r(value))
    return target


def _vector(column: pd.Series) -> Any:
    from rpy2 import rinterface as r

    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = column.cat.codes.to_numpy().astype(np.int32)
        levels = r.baseenv["as.character"](_vector(pd.Series(column.cat.categories)))
        kind = ["ordered", "factor"] if column.cat.ordered else "factor"
        factor = r.IntSexpVector(np.where(codes < 0, _NA_INTEGER, codes + 1).tolist())
        return _with(factor, levels=levels, **{"class": kind})
    column = column.convert_dtypes() if column.dtype == object else column
    if column.dtype.kind in "cmM":
        raise ValueError(
            f"Values of type {column.dtype} cannot be sent to R. Turn them into numbers or text."
        )
    if column.dtype.kind not in "biuf":
        texts = zip(column, column.isna(), strict=True)
        return r.StrSexpVector([r.NA_Character if missing else str(each) for each, missing in texts])
    numbers = np.array(column.to_numpy(dtype=np.float64, na_value=np.nan))
    vector = r.FloatSexpVector.from_memoryview(numbers.data) if len(numbers) else r.FloatSexpVector([])
    if column.dtype.kind == "b":
        return r.baseenv["as.logical"](vector)
    is_integer = column.dtype.kind in "iu" and not (np.abs(numbers) >= 2**31).any()
    return r.baseenv["as.integer"](vector) if is_integer else vector


def to_python(value: Any) -> Any:
    """Return an R value in Python's types.

    NULL becomes None, a data frame a DataFrame, a named list a dict, another list a list, a factor a
    Categorical, a vector of length 1 a scalar, and any other vector or array an ndarray that is indexed as
    in R, from 0. NA becomes NaN in numbers and None in text. Names of vectors and dimnames are dropped.
    """
    from rpy2 import rinterface as r

    if value.typeof == r.RTYPES.NILSXP:
        return None
    # The classes of rpy2.robjects would convert each element by the user's own rules.
    value = r.baseenv["identity"](value)
    attributes = {name: value.do_slot(name) for name in value.list_attrs()}
    if value.typeof != r.RTYPES.VECSXP:
        values = _array(value, attributes)
        is_scalar = isinstance(values, np.ndarray) and len(values) == 1 and "dim" not in attributes
        return values.tolist()[0] if is_scalar else values
    if "names" not in attributes:
        return [to_python(each) for each in value]
    named = dict(zip(attributes["names"], value, strict=True))
    if "data.frame" in list(attributes.get("class", [])):
        columns = {name: to_python(each) for name, each in named.items()}
        return pd.DataFrame(columns, index=range(r.baseenv["nrow"](value)[0]))
    return {name: to_python(each) for name, each in named.items()}


def _array(value: Any, attributes: dict[str, Any]) -> Any:
    from rpy2 import rinterface as r

    if value.typeof == r.RTYPES.STRSXP:
        values = np.array([None if each is r.NA_Character else each for each in value], dtype=object)
    elif value.typeof == r.RTYPES.REALSXP:
        values = np.array(value.memoryview() if len(value) else [], dtype=np.float64).ravel(order="F")
    elif value.typeof in (r.RTYPES.INTSXP, r.RTYPES.LGLSXP):
        values = np.array(value.memoryview() if len(value) else [], dtype=np.int64).ravel(order="F")
        missing = values == _NA_INTEGER
        if "levels" in attributes:
            ordered = "ordered" in list(attributes.get("class", []))
            return pd.Categorical.from_codes(np.maximum(values - 1, -1), list(attributes["levels"]), ordered)
        if missing.any():
            values = np.where(missing, np.nan, values)
        elif value.typeof == r.RTYPES.LGLSXP:
            values = values.astype(bool)
    else:
        raise TypeError(f"An R object of type {value.typeof.name} has no Python value. Keep it in R.")
    return values.reshape(list(attributes["dim"]), order="F") if "dim" in attributes else values
