"""Checks of options. Each error names the argument, the value received and the way out."""

import math
from collections.abc import Collection
from numbers import Real
from typing import Any, TypeVar

import numpy as np
from joblib import effective_n_jobs

from pyimp._runtime.parallel import Workers
from pyimp._runtime.random import NumpySource, RandomSource, RSource
from pyimp._runtime.wording import either, term

Choice = TypeVar("Choice")


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def check_count(value: Any, name: str, *, least: int = 1) -> int:
    """Return `value` as an int of at least `least`. Whole floats pass, since R sends 10 as 10.0."""
    if not (_is_number(value) and value >= least and float(value).is_integer()):
        raise ValueError(f"{term(name)} must be a whole number of at least {least}; got {value!r}.")
    return int(value)


def check_number(
    value: Any, name: str, low: float = -math.inf, high: float = math.inf, *, ends: str = "[]"
) -> float:
    """Return `value` as a finite float between `low` and `high`; `ends` such as "(]" says which count."""
    inside = (
        _is_number(value)
        and math.isfinite(value)
        and (value >= low if ends[0] == "[" else value > low)
        and (value <= high if ends[1] == "]" else value < high)
    )
    if not inside:
        raise ValueError(
            f"{term(name)} must be a finite number in {ends[0]}{low:g}, {high:g}{ends[1]}; got {value!r}."
        )
    return float(value)


def check_flag(value: Any, name: str) -> bool:
    """Return `value` as a bool; text such as "False" would read as true, so it is refused."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{term(name)} must be {either('True or False', 'TRUE or FALSE')}; got {value!r}.")
    return bool(value)


def check_choice(value: Any, name: str, choices: Collection[Choice]) -> Choice:
    """Return the one of `choices` that equals `value`."""
    try:
        return {choice: choice for choice in choices}[value]
    except (KeyError, TypeError):
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{term(name)} must be one of {listed}; got {value!r}.") from None


def as_list(value: Any) -> list[Any]:
    """Return a list, tuple, range or array as a list, and anything else as a list of one."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    return list(value) if isinstance(value, list | tuple | range) else [value]


def random_source(random_state: Any, *, r_compatible: bool = False) -> RandomSource:
    """Resolve None, a seed or a NumPy generator to a source. The global random state is never touched."""
    if isinstance(random_state, RandomSource):
        return random_state
    if random_state is None:
        random_state = np.random.default_rng()
    if isinstance(random_state, np.random.Generator | np.random.RandomState):
        random_state = int.from_bytes(random_state.bytes(4), "little")
    if r_compatible:
        return RSource(check_count(random_state, "random_state", least=1 - 2**31))
    return NumpySource(check_count(random_state, "random_state", least=0))


def check_workers(n_jobs: Any, progress: Any) -> Workers:
    """Resolve `n_jobs` and `progress`, counting a cluster set by ``joblib.parallel_config``."""
    if n_jobs == 0:
        raise ValueError("n_jobs must be a positive count, -1 for all cores, or None; got 0.")
    count = effective_n_jobs(None if n_jobs is None else check_count(n_jobs, "n_jobs", least=-1024))
    return Workers(int(count), check_flag(progress, "progress"))
