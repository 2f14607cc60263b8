"""Checks of options. Each error names the argument, the value received and the way out."""

import math
from collections.abc import Collection
from numbers import Real
from typing import Any, TypeVar

import numpy as np

Choice = TypeVar("Choice")


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def check_count(value: Any, name: str, *, least: int = 1) -> int:
    """Return `value` as an int of at least `least`. Whole floats pass, since R sends 10 as 10.0."""
    if not (_is_number(value) and value >= least and float(value).is_integer()):
        raise ValueError(f"{name} must be a whole number of at least {least}; got {value!r}.")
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
            f"{name} must be a finite number in {ends[0]}{low:g}, {high:g}{ends[1]}; got {value!r}."
        )
    return float(value)


def check_flag(value: Any, name: str) -> bool:
    """Return `value` as a bool; text such as "False" would read as true, so it is refused."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False; got {value!r}.")
    return bool(value)


def check_choice(value: Any, name: str, choices: Collection[Choice]) -> Choice:
    """Return the one of `choices` that equals `value`."""
    try:
        return {choice: choice for choice in choices}[value]
    except (KeyError, TypeError):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.") from None


def as_list(value: Any) -> list[Any]:
    """Return a list, tuple, range or array as a list, and anything else as a list of one."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    return list(value) if isinstance(value, list | tuple | range) else [value]
