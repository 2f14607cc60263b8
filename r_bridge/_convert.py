"""Values to R and back.

rpy2's own converters belong to one thread, strip classes and misread NA, so only its plain vectors are used.
"""

import datetime
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

_NA_INTEGER = -(2**31)
_SECONDS = {"secs": 1, "mins": 60, "hours": 3600, "days": 86400, "weeks": 604800}


def to_r(value: Any) -> Any:
    """Return `value` as an R object. A list of scalars becomes a vector, and any other list a list."""
    from rpy2 import rinterface as r

    if isinstance(value, r.Sexp):
        return value
    if value is None:
        return r.NULL
    if sparse.issparse(value):
        cells = value.tocoo()
        parts = {"i": cells.row + 1, "j": cells.col + 1, "x": cells.data.astype(float), "dims": cells.shape}
        return r.baseenv["do.call"](r.baseenv["getExportedValue"]("Matrix", "sparseMatrix"), to_r(parts))
    if isinstance(value, pd.DataFrame):
        columns = _with(_list([column for _, column in value.items()]), names=list(map(str, value.columns)))
        return r.baseenv["list2DF"](columns, len(value))
    if isinstance(value, Mapping):
        return _with(_list(list(value.values())), names=list(map(str, value))) if value else _list([])
    if isinstance(value, list | tuple) and not (value and all(map(_is_scalar, value))):
        return _list(value)
    if isinstance(value, np.ndarray) and value.ndim > 1:
        return _with(_vector(pd.Series(value.ravel(order="F"))), dim=value.shape)
    return _vector(pd.Series(value.reshape(-1) if isinstance(value, np.ndarray) else value))


def _is_scalar(value: Any) -> bool:
    return np.isscalar(value) or isinstance(value, datetime.date | datetime.timedelta)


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
    if column.dtype.kind in "mM" or pd.api.types.infer_dtype(column) in ("date", "datetime"):
        return _times(column)
    if column.dtype.kind == "c":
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


def _times(column: pd.Series) -> Any:
    """Return dates as R's Date, date-times as POSIXct (in UTC if they have no zone), spans as difftime."""
    if column.dtype.kind == "m":
        return _with(_vector(column.dt.total_seconds()), units="secs", **{"class": "difftime"})
    instants = pd.to_datetime(column, utc=True).dt.tz_localize(None).to_numpy("datetime64[us]")
    seconds = pd.Series((instants - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
    if pd.api.types.infer_dtype(column) == "date":
        return _with(_vector(seconds / _SECONDS["days"]), **{"class": "Date"})
    zone = str(column.dt.tz) if column.dtype.kind == "M" else ""
    # R reads an offset such as UTC+01:00 with the opposite sign, so only named zones cross.
    return _with(_vector(seconds), tzone=zone if "/" in zone else "UTC", **{"class": ["POSIXct", "POSIXt"]})


def to_python(value: Any) -> Any:
    """Return an R value in Python's types.

    NULL becomes None, a data frame a DataFrame, a named list a dict, another list a list, a factor a
    Categorical, a vector of length 1 a scalar, and any other vector or array an ndarray that is indexed as
    in R, from 0. NA becomes NaN in numbers and None in text. Names of vectors and dimnames are dropped.
    A Date becomes `datetime.date`, a date-time a pandas one with its zone (else UTC), a difftime a
    timedelta, and a sparse matrix of the package Matrix a `scipy.sparse.csc_array`.
    """
    from rpy2 import rinterface as r

    if value.typeof == r.RTYPES.NILSXP:
        return None
    # The classes of rpy2.robjects would convert each element by the user's own rules.
    value = r.baseenv["identity"](value)
    if r.baseenv["inherits"](value, "sparseMatrix")[0]:
        return _sparse(value)
    if r.baseenv["inherits"](value, "POSIXlt")[0]:
        value = r.baseenv["as.POSIXct"](value)
    attributes = {name: value.do_slot(name) for name in value.list_attrs()}
    if value.typeof != r.RTYPES.VECSXP:
        values = _with_time(_array(value, attributes), attributes)
        is_scalar = not isinstance(values, pd.Categorical) and len(values) == 1 and "dim" not in attributes
        return values.tolist()[0] if is_scalar else values
    if "names" not in attributes:
        return [to_python(each) for each in value]
    named = dict(zip(attributes["names"], value, strict=True))
    if "data.frame" in list(attributes.get("class", [])):
        columns = {name: to_python(each) for name, each in named.items()}
        return pd.DataFrame(columns, index=range(r.baseenv["nrow"](value)[0]))
    return {name: to_python(each) for name, each in named.items()}


def _sparse(value: Any) -> Any:
    from rpy2 import rinterface as r

    # Symmetric, triangular and pattern matrices store only part of what they hold.
    for kind in ("dMatrix", "generalMatrix", "CsparseMatrix"):
        value = r.baseenv["getExportedValue"]("methods", "as")(value, kind)
    *parts, shape = (_array(value.do_slot(name), {}) for name in ("x", "i", "p", "Dim"))
    return sparse.csc_array(tuple(parts), shape=tuple(shape))


def _with_time(values: Any, attributes: dict[str, Any]) -> Any:
    kinds = list(attributes.get("class", []))
    if "difftime" in kinds:
        return pd.to_timedelta(values * _SECONDS[attributes["units"][0]], unit="s").array
    if "Date" not in kinds and "POSIXct" not in kinds:
        return values
    if "Date" in kinds:
        return np.floor(values).astype("datetime64[D]").astype(object)
    instants = pd.DatetimeIndex(np.round(values * 1e6).astype("datetime64[us]"), tz="UTC")
    return instants.tz_convert(next(iter(attributes.get("tzone", [])), "") or "UTC").array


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
