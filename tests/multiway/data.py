"""Simulated multiway samples whose true weights are known."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linear_sum_assignment

from tests.support import shared_file

quiet = pytest.mark.filterwarnings("ignore::pyimp.multiway.FitWarning")


def parafac_data(seed=0, shape=(40, 10, 8), rank=3, noise=0.1, draw="normal"):
    """Return an array with samples first, and its weights in the order of its axes."""
    rng = np.random.default_rng(seed)
    weights = [getattr(rng, draw)(size=(size, rank)) for size in shape]
    X = model_of(weights)
    return X + noise * X.std() * rng.normal(size=shape), weights


def model_of(weights):
    axes = "kijl"[: len(weights)]
    return np.einsum(",".join(f"{axis}r" for axis in axes) + f"->{axes}", *weights)


def parafac2_data(seed=0, count=30, columns=(8,), rank=3, noise=0.05, rows=(8, 14)):
    """Return ragged slices, and their positive sample weights."""
    rng = np.random.default_rng(seed)
    G = np.eye(rank) + 0.3 * rng.normal(size=(rank, rank))
    shared, weights = [rng.normal(size=(size, rank)) for size in columns], rng.uniform(1, 4, (count, rank))
    bases = [np.linalg.qr(rng.normal(size=(n, rank)))[0] for n in rng.integers(*rows, count)]
    slices = [model_of([P @ G * c, *shared]) for P, c in zip(bases, weights, strict=True)]
    return [each + noise * rng.normal(size=each.shape) for each in slices], weights


def with_gaps(X, share, seed=0):
    rng = np.random.default_rng(seed)
    gapped = [np.where(rng.random(each.shape) < share, np.nan, each) for each in X]
    return gapped if isinstance(X, list) else np.array(gapped)


def congruence(found, true):
    """Return the lowest absolute cosine between matched columns."""
    cosines = np.abs((found / np.linalg.norm(found, axis=0)).T @ (true / np.linalg.norm(true, axis=0)))
    return cosines[linear_sum_assignment(-cosines)].min()


def vowels():
    utterances = pd.read_csv(shared_file("data/multiway/japanese_vowels.csv")).groupby("utterance")
    return [each.filter(like="lpc").to_numpy() for _, each in utterances], utterances["speaker"].first()
