"""What a user can ask of a mode, and the reading of the `constraints` option."""

import copy
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pyimp._input.labels import check_unique, keyed, row_labels
from pyimp._input.options import as_list, check_choice, check_count, check_flag
from pyimp._input.samples import LETTERS, Samples, mode_letter
from pyimp._runtime.wording import either, term

# Non-negative, Periodic, Smooth, Orthogonal, Monotone, Unimodal.
INGREDIENTS = {
    "uncons": "",
    "nonneg": "N",
    "period": "P",
    "pernon": "PN",
    "smooth": "S",
    "smonon": "SN",
    "smoper": "SP",
    "smpeno": "SPN",
    "orthog": "O",
    "ortnon": "ON",
    "ortsmo": "OS",
    "orsmpe": "OSP",
    "moninc": "M",
    "monnon": "MN",
    "monsmo": "MS",
    "mosmno": "MSN",
    "unimod": "U",
    "uninon": "UN",
    "uniper": "UP",
    "unpeno": "UPN",
    "unismo": "US",
    "unsmno": "USN",
    "unsmpe": "USP",
    "unsmpn": "USPN",
}
NUMBERED_CODES = ("uncons", "orthog", "nonneg", "unismo", "monsmo", "smoper", "smooth")
ORDER_FREE_CODES = ("uncons", "nonneg", "orthog", "ortnon")


@dataclass(frozen=True, eq=False)
class Constraint:
    """A constraint code for one mode, with its settings.

    Parameters
    ----------
    code : str, default "uncons"
        One of the 24 codes of R's multiway, such as "nonneg", "orthog", "smooth" or "unimod".
    fixed : array-like of shape (levels, n_components), optional
        Weights that are never updated. Here and in the next two, labelled rows are matched to the levels.
    start : array-like of shape (levels, n_components), optional
        Weights that replace the random start.
    structure : array-like of bool, shape (levels, n_components), optional
        False holds a weight at 0. A shape binds the whole component, these zeros included.
    peak_range : array-like of shape (2, n_components), optional
        For unimodal codes, the first and last level, counting from 0, where each component may peak.
    df : int, default 7
        For smooth codes, the number of B-splines; at most one fewer than the levels are used.
    degree : int, default 3
        Degree of the B-splines.
    intercept : bool, default True
        False makes a smooth component start at 0.

    Examples
    --------
    >>> Constraint("unsmno", df=5, peak_range=[[0, 4], [3, 9]]).code
    'unsmno'
    """

    code: str = "uncons"
    _: KW_ONLY
    fixed: Any = None
    start: Any = None
    structure: Any = None
    peak_range: Any = None
    df: int = 7
    degree: int = 3
    intercept: bool = True

    def __post_init__(self) -> None:
        code: Any = self.code
        if isinstance(code, Real):
            code = NUMBERED_CODES[check_choice(code, "A numbered constraint", range(len(NUMBERED_CODES)))]
        code = check_choice(code, "A constraint code", INGREDIENTS)
        degree, intercept = check_count(self.degree, "degree"), check_flag(self.intercept, "intercept")
        df = check_count(self.df, "df", least=degree + intercept)
        if self.peak_range is not None and "U" not in INGREDIENTS[code]:
            raise ValueError(f"peak_range needs a unimodal code such as 'unimod'; got {code!r}.")
        if (df, degree, intercept) != (7, 3, True) and "S" not in INGREDIENTS[code]:
            raise ValueError(f"df, degree and intercept need a smooth code such as 'smooth'; got {code!r}.")
        names = [
            each for each in ("fixed", "start", "structure", "peak_range") if vars(self)[each] is not None
        ]
        if "fixed" in names and len(names) > 1:
            raise ValueError("A mode with fixed weights takes no start, structure or peak_range. Drop one.")
        matrices = {name: _matrix(getattr(self, name), name) for name in names}
        vars(self).update(matrices, code=code, df=df, degree=degree, intercept=intercept)


def _matrix(value: Any, name: str) -> np.ndarray | pd.DataFrame:
    """Return a matrix of numbers, as a frame if its rows are labelled levels."""
    try:
        matrix = np.array(value := keyed(value), dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a matrix of numbers ({error}).") from None
    if matrix.ndim not in (1, 2) or not np.isfinite(matrix).all():
        raise ValueError(f"{name} must be a matrix of finite numbers, one column to a component.")
    if name == "structure" and not np.isin(matrix, (0, 1)).all():
        raise ValueError(f"structure must hold {term('True')} (free) and {term('False')} (held at 0) only.")
    matrix, levels = matrix[:, None] if matrix.ndim == 1 else matrix, row_labels(value)
    return matrix if levels is None or name == "peak_range" else pd.DataFrame(matrix, levels)


def match_constraints(
    constraints: Any, samples: Samples, *, ragged: bool, name: str = "constraints"
) -> dict[str, Constraint]:
    """Return the given constraints keyed by letter, and with their matrices in the order of the levels."""
    modes = [*LETTERS[: len(samples.axes)], "samples"]
    if constraints is None:
        return {}
    if isinstance(constraints, Mapping) or row_labels(constraints) is not None:
        keys = [
            check_choice(mode_letter(key, samples.axes), f"A key of {name}", modes)
            for key in dict(constraints)
        ]
        check_unique(keys, f"The modes in {name}")
        given = dict(zip(keys, dict(constraints).values(), strict=True))
    elif len(as_list(constraints)) == len(modes):
        given = dict(zip(modes, as_list(constraints), strict=True))
    else:
        raise ValueError(
            f"{name} must list one code for each of {modes}, or be a mapping such as "
            f"{{'samples': 'nonneg'}}; got {constraints!r}."
        )
    return {mode: _matched(each, mode, samples, ragged) for mode, each in given.items()}


def _matched(given: Any, mode: str, samples: Samples, ragged: bool) -> Constraint:
    constraint = copy.copy(given) if isinstance(given, Constraint) else Constraint(given)
    if mode == "samples" and constraint.code not in ORDER_FREE_CODES:
        raise ValueError(
            f"The constraint {constraint.code!r} depends on the order of the samples, so a new sample "
            f"could not be placed. On the sample mode use one of {', '.join(ORDER_FREE_CODES)}."
        )
    if mode in samples.alphabetical and constraint.code not in ORDER_FREE_CODES:
        raise ValueError(
            f"The constraint {constraint.code!r} depends on the order of the levels of "
            f"{samples.axes[LETTERS.index(mode)].name or mode!r}, which are text in alphabetical order. "
            + either(
                "Make them numbers, or an ordered categorical.",
                "Put them in order. If they are, drop an array's names for them, or make a long table's "
                "column an ordered factor.",
            )
        )
    for name in ("fixed", "start", "structure"):
        if isinstance(matrix := getattr(constraint, name), pd.DataFrame):
            # In Parafac2 the matrices of mode A apply to G, whose rows are components.
            rows = matrix if ragged and mode == "A" else samples.match_levels(mode, matrix, name)
            vars(constraint)[name] = rows.to_numpy()
    return constraint
