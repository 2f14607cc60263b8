"""The simulation of Parafac, Parafac2 and PCA models."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyimp._input.cells import Values
from pyimp._input.classes import check_prior
from pyimp._input.options import as_list, check_choice, check_count, check_number, random_source
from pyimp._runtime.display import Report
from pyimp._runtime.memory import check_memory
from pyimp.simulate._distributions import Sampler, sampler
from pyimp.simulate._labels import correlations, latent_labels, logistic_labels

# Parafac2 cannot tell the sign of a sample's weight, so by default the weights keep clear of 0.
_PARAFAC2_MEAN = 3.0
_NEAR_ENOUGH = 0.05


@dataclass(frozen=True, eq=False, repr=False)
class Simulation(Report):
    """What `simcpfa` returns.

    Attributes
    ----------
    X, noise : ndarray with samples first, or list of slices
    y : int ndarray of shape (n_samples,)
    model : str
    weights : dict
        The true weights under "A", "B", "C", "G" and "samples", as far as the model has them. Parafac2's
        "A" is a list with one matrix for each sample.
    """

    X: Values
    y: np.ndarray
    model: str
    weights: dict[str, Any]
    noise: Values

    def _report(self) -> tuple[str, pd.DataFrame]:
        reached = correlations(self.weights["samples"], self.y)
        text = (
            f"Simulated {self.model} data: {len(self.y)} samples in classes of {np.bincount(self.y).tolist()}"
        )
        return text, pd.DataFrame({"component": np.arange(len(reached)) + 1, "correlation with y": reached})


def simcpfa(
    arraydim: Any = None,
    *,
    model: str = "parafac",
    nfac: int = 2,
    nclass: int = 2,
    smethod: str = "logistic",
    nreps: int = 100,
    onreps: int = 10,
    props: Any = None,
    corresp: Any = 0.5,
    meanpred: Any = None,
    modes: int | None = None,
    corrpred: Any = 0.2,
    pf2num: Any = None,
    Amat: Any = None,
    Bmat: Any = None,
    Cmat: Any = None,
    Dmat: Any = None,
    Gmat: Any = None,
    Emat: Any = None,
    technical: Any = None,
    random_state: Any = None,
) -> Simulation:
    """Simulate a component model plus noise, with class labels tied to the sample weights.

    The arguments are in R's order, samples last, but the `X` that comes out has samples first and goes
    straight into `cpfa`. A target correlation that is missed gives a warning.

    Parameters
    ----------
    arraydim : list of int, optional
        Sizes of the modes, samples last: (10, 10, 100) by default. Parafac2 ignores the first. For PCA,
        samples by variables: (100, 10) by default.
    model : {"parafac", "parafac2", "pca"}
    nfac, nclass : int
    smethod : {"logistic", "eigende"}
        Draw the labels from a logistic (softmax) model whose slopes are searched to meet `corresp`, or
        cut a normal variable that is correlated with the weights.
    nreps, onreps : int
        For "logistic": draws of labels for each set of sample weights, and the number of such sets.
    props : list of float, optional
        Class shares; equal by default.
    corresp, meanpred : float or list of float
        Each component's target correlation with the class codes, and the mean of its normal sample
        weights: 0 by default, or 3 for Parafac2, which cannot recover their signs.
    modes : {2, 3, 4}, optional
        Only needed for the default `arraydim`.
    corrpred : float or array of shape (nfac, nfac)
        Correlations between the components' sample weights.
    pf2num : list of int, optional
        Rows of each Parafac2 slice; by default nfac + 1, nfac + 2, nfac + 3 in turn.
    Amat, Bmat, Cmat, Dmat, Gmat : arrays of shape (levels, nfac), optional
        Weights to use instead of drawn ones, the last mode's being the samples'. For Parafac2 `Amat` is
        a list; for PCA it holds the loadings, and `Bmat` the scores.
    Emat : optional
        Noise to use, shaped like `X`.
    technical : dict, optional
        Distributions other than N(0, 1) under the keys distA, distB, distC, distG and distE, such as
        ``{"distA": {"dname": "poisson", "lambda": 3}}``. With R's parameters: normal, uniform, gamma,
        beta, binomial, poisson, exponential, geometric, negbinomial, hypergeo, lognormal, cauchy.
    random_state : int or numpy Generator, optional

    Returns
    -------
    Simulation

    Examples
    --------
    >>> import pyimp
    >>> pyimp.simcpfa((6, 5, 40), random_state=0).X.shape
    (40, 6, 5)
    """
    model, nfac = check_choice(model, "model", ["parafac", "parafac2", "pca"]), check_count(nfac, "nfac")
    *sizes, n = _check_shape(arraydim, model, modes)
    check_memory(24.0 * n * np.prod(sizes, dtype=float), f"arraydim={arraydim}", "Simulate a smaller array.")
    given = _by_mode(dict(zip("ABCDG", (Amat, Bmat, Cmat, Dmat, Gmat), strict=True)), len(sizes), model)
    rng = np.random.default_rng(random_source(random_state).seed())
    draw = _samplers({} if technical is None else technical, rng)
    nclass = check_count(nclass, "nclass", least=2)
    targets = _Targets(
        corresp=_per_component(corresp, "corresp", nfac, limit=1),
        meanpred=_per_component(
            _PARAFAC2_MEAN * (model == "parafac2") if meanpred is None else meanpred, "meanpred", nfac
        ),
        corrpred=_check_corrpred(corrpred, nfac),
        props=np.full(nclass, 1 / nclass)
        if props is None
        else check_prior(props, list(range(nclass)), name="props"),
    )
    tries = check_count(nreps, "nreps"), check_count(onreps, "onreps")
    logistic = check_choice(smethod, "smethod", ["logistic", "eigende"]) == "logistic"

    def matrix(mode: str, levels: int) -> np.ndarray:
        return (
            _checked(given[mode], f"The given weights of {mode}", (levels, nfac))
            if mode in given
            else draw[mode]((levels, nfac))
        )

    scores, y = targets.draw(
        n, matrix("samples", n) if "samples" in given else None, tries if logistic else None, rng
    )
    weights: dict[str, Any] = {"samples": scores}
    weights |= {
        mode: matrix(mode, size)
        for mode, size in zip("ABC", sizes, strict=False)
        if (mode, model) != ("A", "parafac2")
    }
    if model == "parafac2":
        weights |= _parafac2_first_mode(given.get("A"), matrix("G", nfac), pf2num, n, draw["A"])
        _warn_of_signs(scores)
    X, noise = _compose(weights, Emat, draw["E"])
    return Simulation(X, y, model, weights, noise)


@dataclass(frozen=True, eq=False)
class _Targets:
    corresp: np.ndarray
    meanpred: np.ndarray
    corrpred: np.ndarray
    props: np.ndarray

    def draw(
        self, n: int, given: np.ndarray | None, tries: tuple[int, int] | None, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return sample weights and labels: by the logistic search if `tries` is given, else by cutting."""
        sets = (
            [given]
            if given is not None
            else rng.multivariate_normal(
                self.meanpred, self.corrpred, (tries[1] if tries else 1, n), method="cholesky"
            )
        )
        if tries:
            pairs = [(each, logistic_labels(each, self.corresp, self.props, tries[0], rng)) for each in sets]
        else:
            between = self.corrpred if given is None else np.atleast_2d(np.corrcoef(given.T))
            pairs = [(sets[0], latent_labels(sets[0], between, self.corresp, self.props, rng))]
        weights, y = min(pairs, key=lambda pair: np.abs(correlations(*pair) - self.corresp).sum())
        reached = correlations(weights, y)
        # Cutting meets the target on average, so it is allowed its sampling error.
        if np.abs(reached - self.corresp).max() > _NEAR_ENOUGH + (0 if tries else 3 / np.sqrt(n)):
            warnings.warn(
                f"The labels correlate {reached.round(2).tolist()} with the components, short of "
                f"corresp={self.corresp.tolist()}. Lower corresp, or raise corrpred.",
                stacklevel=3,
            )
        return weights, y


def _check_shape(arraydim: Any, model: str, modes: Any) -> list[int]:
    """Return the sizes of the modes, samples last."""
    allowed = [2] if model == "pca" else [3, 4]
    if arraydim is None:
        return [10] * (check_choice(modes or allowed[0], f"modes of {model}", allowed) - 1) + [100]
    sizes = [check_count(size, "Each of arraydim", least=2) for size in as_list(arraydim)]
    check_choice(len(sizes), f"The length of arraydim for {model}", allowed)
    check_choice(modes, "modes, given this arraydim,", [None, len(sizes)])
    return sizes[::-1] if model == "pca" else sizes


def _by_mode(matrices: dict[str, Any], n_shared: int, model: str) -> dict[str, Any]:
    names = dict(zip("ABCD", [*"ABC"[:n_shared], "samples"], strict=False)) | (
        {"G": "G"} if model == "parafac2" else {}
    )
    given = {letter: matrix for letter, matrix in matrices.items() if matrix is not None}
    if unused := [letter for letter in given if letter not in names]:
        raise ValueError(f"{unused[0]}mat has no place in a {n_shared + 1}-way {model} model. Leave it out.")
    return {names[letter]: matrix for letter, matrix in given.items()}


def _samplers(technical: Any, rng: np.random.Generator) -> dict[str, Sampler]:
    if not isinstance(technical, Mapping):
        raise ValueError(
            f'technical must be a mapping such as {{"distE": {{"sd": 0.1}}}}; got {technical!r}.'
        )
    keys = {f"dist{letter}": letter for letter in "ABCGE"}
    for key in technical:
        check_choice(key, "A key of technical", keys)
    return {letter: sampler(technical.get(key, {}), key, rng) for key, letter in keys.items()}


def _per_component(values: Any, name: str, nfac: int, limit: float = np.inf) -> np.ndarray:
    numbers = [check_number(value, name, -limit, limit) for value in as_list(values)]
    check_choice(len(numbers), f"The length of {name}", [1, nfac])
    return np.resize(numbers, nfac)


def _check_corrpred(corrpred: Any, nfac: int) -> np.ndarray:
    matrix = np.where(np.eye(nfac), 1.0, corrpred) if np.ndim(corrpred) == 0 else corrpred
    matrix = _checked(matrix, "corrpred", (nfac, nfac))
    if not (
        np.allclose(matrix, matrix.T)
        and np.allclose(np.diag(matrix), 1)
        and np.linalg.eigvalsh(matrix)[0] > 0
    ):
        raise ValueError(f"corrpred must be a positive definite correlation matrix; got {corrpred!r}.")
    return matrix


def _checked(given: Any, name: str, shape: tuple[int, ...]) -> np.ndarray:
    array = np.array(given, dtype=np.float64)
    if array.shape != shape or not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite and of shape {shape}; got the shape {array.shape}.")
    return array


def _parafac2_first_mode(given: Any, G: np.ndarray, pf2num: Any, n: int, draw: Sampler) -> dict[str, Any]:
    nfac = len(G)
    if given is not None:
        check_choice(len(given), "The length of Amat", [n])
        return {"A": [_checked(each, "Each of Amat", (len(each), nfac)) for each in given]}
    rows = (
        nfac + 1 + np.arange(n) % 3
        if pf2num is None
        else [check_count(each, "Each of pf2num", least=nfac) for each in as_list(pf2num)]
    )
    check_choice(len(rows), "The length of pf2num", [1, n])
    return {
        "A": [np.linalg.svd(draw((count, nfac)), full_matrices=False)[0] @ G for count in np.resize(rows, n)],
        "G": G,
    }


def _warn_of_signs(scores: np.ndarray) -> None:
    negative = (scores < 0).mean(axis=0)
    if np.minimum(negative, 1 - negative).max() > 0.15:
        warnings.warn(
            "The sample weights take both signs, which Parafac2 cannot recover, so the classes will be "
            "hard to predict. Move meanpred away from 0.",
            stacklevel=3,
        )


def _compose(weights: dict[str, Any], given_noise: Any, draw: Sampler) -> tuple[Values, Values]:
    """Return the model plus noise, and the noise."""
    letters = "abc"[: sum(mode in weights for mode in "ABC")]
    others = [weights[mode] for mode in letters.upper()[1:]]
    formula = f"nr,{','.join(letter + 'r' for letter in letters)}->n{letters}"
    if not isinstance(weights["A"], list):
        signal = np.einsum(formula, weights["samples"], weights["A"], *others, optimize=True)
        noise = draw(signal.shape) if given_noise is None else _checked(given_noise, "Emat", signal.shape)
        return np.add(signal, noise, order="C"), noise
    signals = [
        np.einsum(formula, row[None], A, *others)[0]
        for row, A in zip(weights["samples"], weights["A"], strict=True)
    ]
    if given_noise is None:
        noises = [draw(each.shape) for each in signals]
    else:
        check_choice(len(given_noise), "The length of Emat", [len(signals)])
        noises = [
            _checked(noise, "Each of Emat", each.shape)
            for noise, each in zip(given_noise, signals, strict=True)
        ]
    return [each + noise for each, noise in zip(signals, noises, strict=True)], noises
