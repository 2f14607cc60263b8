"""The embedded R: starting it, and calling it so that it is left as it was."""

import functools
import os
import threading
import warnings
from pathlib import Path
from typing import Any

from r_bridge._convert import to_python, to_r
from r_bridge._locate import cxx_library, find_r

# R has one thread.
_LOCK = threading.RLock()


class RUnavailableError(ImportError):
    """R, rpy2 or an R package is missing. The message says which, and how to install it."""


class RError(RuntimeError):
    """R stopped with an error."""


class RWarning(UserWarning):
    """R gave a warning."""


def _start() -> Any:
    if find_r() is None:
        raise RUnavailableError(
            "R was not found: R_HOME names no folder, and no R is on the PATH. Install it from "
            "https://cran.r-project.org or with `conda install -c conda-forge r-base`, then put it on the "
            "PATH or set R_HOME to what `R RHOME` prints."
        )
    try:
        from rpy2 import rinterface
    except ModuleNotFoundError as error:
        raise RUnavailableError(
            "rpy2 is not installed. With R on the PATH, run `pip install rpy2`."
        ) from error
    except (ImportError, OSError) as error:
        advice = "Run `python -m rpy2.situation` to see why, or install rpy2 again with this R on the PATH."
        if "libstdc++" in str(error):
            advice = (
                "An older C++ library was loaded first, by NumPy or pandas. Restart Python and put "
                "`import r_bridge` before all other imports, or start Python with "
                f"LD_PRELOAD={cxx_library() or '<the libstdc++.so.6 that came with R>'}."
            )
        raise RUnavailableError(f"rpy2 cannot load R. {advice} The error was: {error}") from error
    rinterface.initr()
    return rinterface


@functools.cache
def _helpers() -> Any:
    """Return an R environment with this package's functions, out of reach of the user's own names."""
    base = _start().baseenv
    helpers = base["new.env"](parent=base)
    folder = Path(__file__).parent
    for script in sorted([*folder.glob("*.R"), *folder.glob("pyimpr/R/models*.R")]):
        base["sys.source"](str(script), envir=helpers)
    return helpers


def call(function: str, *arguments: Any) -> Any:
    """Call one of this package's R functions with Python values, and return R's object unconverted."""
    with _LOCK:
        value, error, messages = _helpers()["guarded"](function, to_r(list(arguments)))
        error, messages = list(error), list(messages)
    for message in messages:
        warnings.warn(message, RWarning, stacklevel=3)
    if error:
        raise RError(f"R stopped: {error[0]}")
    return value


def fetch(function: str, *arguments: Any) -> Any:
    """Call one of this package's R functions, and return its value in Python's types."""
    with _LOCK:
        return to_python(call(function, *arguments))


def require(*packages: str) -> dict[str, str]:
    """Return the versions of R and of some R packages, or say what is missing and how to install it.

    Raises
    ------
    RUnavailableError
    """
    versions = fetch("versions", *packages)
    if missing := [name for name, version in versions.items() if version is None]:
        names = ", ".join(f'"{name}"' for name in missing)
        raise RUnavailableError(
            f"R lacks the package(s) {', '.join(missing)}. In R, run `install.packages(c({names}))`."
        )
    return versions


def evaluate(code: str, /, **data: Any) -> Any:
    """Run R code on Python data, and return R's object as it is, class included.

    The code runs in an environment of its own, and R's random state is put back afterwards.

    Parameters
    ----------
    code : str
    **data
        Variables for the code: None, scalars, arrays, lists, dicts, pandas series and frames, or R objects.
        They arrive as values, so names and labels may hold any character.

    Returns
    -------
    rpy2 object
        Pass it on to `wrap_model`, `stepwise_from_r`, `evaluate` or `to_python`. Make and drop such
        objects in one thread only.

    Examples
    --------
    >>> to_python(evaluate("sum(x)", x=[1.5, 2.0]))  # doctest: +SKIP
    3.5
    """
    return call("evaluate", code, data)


def r_object(model: Any) -> Any:
    """Return an rpy2 object as it is, or read one from the path of an .rds file."""
    if isinstance(model, str | os.PathLike):
        if not (path := Path(model).expanduser()).is_file():
            raise FileNotFoundError(f"There is no file {str(model)!r}. In R, write it with saveRDS().")
        return call("read_object", str(path.resolve()))
    if not hasattr(model, "__sexp__"):
        raise TypeError(f"model must be an rpy2 object or the path of an .rds file; got {type(model)}.")
    return model
