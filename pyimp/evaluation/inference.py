"""One-sided t tests of importance, with intervals and corrections for multiple testing."""

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from pyimp._input.options import check_choice, check_number

CORRECTIONS = (
    *("holm", "bonferroni", "sidak", "holm-sidak", "simes-hochberg", "hommel"),
    *("fdr_bh", "fdr_by", "fdr_tsbh", "fdr_tsbky", None),
)


def t_test(
    importance: np.ndarray, se: np.ndarray, df: np.ndarray, level: float, correction: str | None
) -> pd.DataFrame:
    """Test that each importance exceeds 0. Without any spread there is no evidence, so p is 1."""
    level = check_number(level, "level", 0, 1, ends="()")
    correction = check_choice(correction, "correction", CORRECTIONS)
    # Values that are equal but for rounding have no spread.
    se = np.where(se <= 1e-12 * np.abs(importance), 0.0, se)
    t = np.divide(importance, se, out=np.full(len(se), np.nan), where=se > 0)
    p_value = np.where(se == 0, 1.0, stdtr(df, -t))
    adjusted, tested = p_value.copy(), ~np.isnan(p_value)
    if correction and tested.any():
        from statsmodels.stats.multitest import multipletests

        with np.errstate(divide="ignore"):  # Sidak's corrections take the logarithm of 1 - p.
            adjusted[tested] = multipletests(p_value[tested], alpha=1 - level, method=correction)[1]
    margin = stdtrit(df, (1 + level) / 2) * se
    return pd.DataFrame(
        {
            "importance": importance,
            "se": se,
            "lower": importance - margin,
            "upper": importance + margin,
            "t": t,
            "df": df,
            "p_value": p_value,
            "p_adjusted": adjusted,
        }
    )


def replication_test(
    values: np.ndarray, test_ratio: float, *, level: float = 0.95, correction: str | None = "holm"
) -> pd.DataFrame:
    """Test importance over refits on overlapping splits, with Nadeau and Bengio's corrected variance.

    With J values of variance s^2, ``se^2 = (1 / J + test_ratio) s^2``, on J - 1 degrees of freedom.

    Parameters
    ----------
    values : ndarray of shape (n_tests, n_replications)
        Importance, larger meaning more important. NaN is left out; fewer than two values give NaN.
    test_ratio : float
        The number of test rows over the number of training rows.
    level : float
        Coverage of the two-sided intervals, which are not adjusted for multiple testing.
    correction : str or None
        A method of statsmodels' ``multipletests``. The family is all rows of `values`.

    Returns
    -------
    DataFrame
        importance, se, lower, upper, t, df, p_value (one-sided; 1 when the spread is 0) and p_adjusted.

    Examples
    --------
    >>> replication_test(np.array([[0.2, 0.3, 0.25], [0.0, 0.0, 0.0]]), 0.25).p_value.round(3).tolist()
    [0.011, 1.0]
    """
    count = np.sum(~np.isnan(values), axis=1)
    df = np.maximum(count - 1, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = np.nansum(values, axis=1) / count
        variance = np.nansum((values - mean[:, None]) ** 2, axis=1) / df
        se = np.sqrt((1 / count + test_ratio) * variance)
    return t_test(mean, se, df, level, correction)
