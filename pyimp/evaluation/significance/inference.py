"""One-sided tests of importance, with intervals and corrections for multiple testing."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from pyimp._input.options import check_choice, check_number

CORRECTIONS = (
    *("holm", "bonferroni", "sidak", "holm-sidak", "simes-hochberg", "hommel"),
    *("fdr_bh", "fdr_by", "fdr_tsbh", "fdr_tsbky", None),
)


def describe(values: np.ndarray) -> dict[str, np.ndarray]:
    """Return the mean, median, sd and count over the first axis, skipping NaN, each flattened."""
    table = values.reshape(len(values), -1)
    count = (is_known := table == table).sum(axis=0)
    ordered, columns = np.sort(table, axis=0), np.arange(table.shape[1])
    with np.errstate(invalid="ignore"):
        mean = table.sum(axis=0, where=is_known) / count
        sd = np.sqrt(((table - mean) ** 2).sum(axis=0, where=is_known) / np.maximum(count - 1, 0))
    median = (ordered[(count - 1) // 2, columns] + ordered[count // 2, columns]) / 2
    return {"mean": mean, "median": median, "sd": sd, "nvalid": count}


def permutation_p_values(observed: np.ndarray, null: np.ndarray) -> np.ndarray:
    """Return ``(1 + null draws at least as large) / (1 + null draws)``, the draws being on the last axis."""
    return (1 + (null >= observed[..., None] - 1e-12).sum(axis=-1)) / (1 + null.shape[-1])


def replication_errors(values: np.ndarray, test_ratio: float) -> dict[str, Any]:
    """Return Nadeau and Bengio's ``se`` and ``df`` for the mean over refits on overlapping splits.

    With J values of variance s^2, ``se^2 = (1 / J + test_ratio) s^2``, on J - 1 degrees of freedom.

    Parameters
    ----------
    values : ndarray of shape (n_tests, n_replications)
        NaN is left out; fewer than two values give NaN.
    test_ratio : float
        The number of test rows over the number of training rows.

    Examples
    --------
    >>> replication_errors(np.array([[1.0, 2.0, 3.0, np.nan]]), 2 / 3)
    {'se': array([1.]), 'df': array([2])}
    """
    summary = describe(values.T)
    count = np.maximum(summary["nvalid"], 1)
    return {"se": summary["sd"] * np.sqrt(1 / count + test_ratio), "df": count - 1}


def t_test(importance: np.ndarray, se: np.ndarray, df: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return t and its one-sided p-value, which is 1 where values are equal but for rounding."""
    is_flat = se <= 1e-12 * np.abs(importance)
    t = np.divide(importance, se, out=np.full(len(se), np.nan), where=~is_flat)
    return t, np.where(is_flat, 1.0, stdtr(df, -t))


def corrected(p_value: np.ndarray, correction: str | None, level: float = 0.95) -> np.ndarray:
    """Return p-values corrected for multiple testing. NaN is no test."""
    adjusted, has_p = p_value.copy(), ~np.isnan(p_value)
    if correction == "holm":
        # statsmodels collects the garbage here, which can take longer than the shuffles.
        order = np.argsort(p_value)[: has_p.sum()]
        adjusted[order] = np.maximum.accumulate(p_value[order] * np.arange(len(order), 0, -1)).clip(max=1)
    elif correction and has_p.any():
        from statsmodels.stats.multitest import multipletests

        with np.errstate(divide="ignore"):  # Sidak's corrections take the logarithm of 1 - p.
            adjusted[has_p] = multipletests(p_value[has_p], alpha=1 - level, method=correction)[1]
    return adjusted


def _stretched(reach: np.ndarray, skew: np.ndarray) -> np.ndarray:
    """Move an upper limit out by Hall's (1992) transformation, if the long tail is on its side.

    A sample that lacks the rare large values has both a low mean and a low standard error.
    """
    k = np.maximum(skew, 1e-6)
    return np.where(skew > 1e-6, 3 / k * (1 - np.cbrt(1 - k * (reach + k / 6))), 0).clip(min=reach)


def verdicts(
    importance: np.ndarray,
    se: Any,
    df: Any,
    p_value: np.ndarray | None,
    level: float,
    correction: str | None,
    skew: np.ndarray | None = None,
) -> pd.DataFrame:
    """Test that each importance exceeds 0, by t unless `p_value` is given. Without any spread p is 1."""
    level = check_number(level, "level", 0, 1, ends="()")
    correction = check_choice(correction, "correction", CORRECTIONS)
    se, df = (np.full(len(importance), np.nan) if each is None else np.asarray(each) for each in (se, df))
    t, p_value = t_test(importance, se, df) if p_value is None else (np.full(len(se), np.nan), p_value)
    reach, skew = stdtrit(df, (1 + level) / 2), np.zeros(len(se)) if skew is None else skew
    return pd.DataFrame(
        {
            "importance": importance,
            "se": se,
            "lower": importance - se * _stretched(reach, -skew),
            "upper": importance + se * _stretched(reach, skew),
            "t": t,
            "df": df,
            "p_value": p_value,
            "p_adjusted": corrected(p_value, correction, level),
        }
    )
