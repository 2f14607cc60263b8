"""Class labels drawn to have given correlations with given sample weights."""

import numpy as np
from scipy.special import ndtri

_GAIN = 3.0  # Roughly the change in a logistic slope that moves a correlation by one.


def _standardised(columns: np.ndarray) -> np.ndarray:
    spread = columns.std(axis=0)
    return (columns - columns.mean(axis=0)) / np.where(spread > 0, spread, 1)


def correlations(weights: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the correlation of each column with the class codes."""
    return _standardised(y) @ _standardised(weights) / len(y)


def logistic_labels(
    weights: np.ndarray, corresp: np.ndarray, props: np.ndarray, tries: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw labels from softmax models with scores ``a_k + k w'b``, and return the draw nearest the targets.

    Each try moves the slopes toward the correlations that it missed, and the intercepts toward `props`.
    """
    scaled, steps = _standardised(weights), np.arange(len(props)) - props @ np.arange(len(props))
    solve = _GAIN * np.linalg.pinv(scaled.T @ scaled / len(scaled)) / np.sqrt(props @ steps**2) / 2
    slopes, intercepts, draws = solve @ corresp, np.log(props), []
    for _ in range(tries):
        y = (
            np.outer(scaled @ slopes, steps) + intercepts + rng.gumbel(size=(len(scaled), len(props)))
        ).argmax(axis=1)
        shares = (np.bincount(y, minlength=len(props)) + 0.5) / (len(y) + 0.5 * len(props))
        missed = corresp - _standardised(y) @ scaled / len(y)
        draws.append((np.abs(missed).sum() + np.abs(shares - props).sum(), y))
        slopes, intercepts = slopes + solve @ missed, intercepts + np.log(props / shares)
    return min(draws, key=lambda draw: draw[0])[1]


def latent_labels(
    weights: np.ndarray,
    corrpred: np.ndarray,
    corresp: np.ndarray,
    props: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Cut, at its quantiles, a normal variable whose correlations allow for what the cutting loses."""
    codes, cuts = np.arange(len(props)), np.cumsum(props)[:-1]
    kappa = np.sqrt(props @ (codes - props @ codes) ** 2 * 2 * np.pi) / np.exp(-(ndtri(cuts) ** 2) / 2).sum()
    latent = np.clip(corresp * kappa, -0.99, 0.99)
    slopes = np.linalg.pinv(corrpred) @ latent
    explained = slopes @ latent
    if explained > 1:
        raise ValueError(
            f"corresp={corresp.tolist()} cannot hold together with the correlations between the components. "
            f"Multiply it by {np.floor(100 / np.sqrt(explained)) / 100} or less, or raise corrpred."
        )
    variable = _standardised(weights) @ slopes + np.sqrt(1 - explained) * rng.standard_normal(len(weights))
    return np.searchsorted(np.quantile(variable, cuts), variable)
