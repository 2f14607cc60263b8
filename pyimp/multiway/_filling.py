"""Missing cells predicted from a sample's other cells, as probabilistic principal components would."""

from typing import Any

import numpy as np

from pyimp.multiway._observed import own_grams, separate

RANK, ROUNDS = 10, 10
# The rounds end once the filling changes by less than this share of the noise, in squares.
SETTLED = 0.01


def learn_filling(centred: np.ndarray) -> np.ndarray:
    """Return the leading directions of a centred matrix with gaps, (rank, cells), in units of its noise.

    The first direction left out sets the noise, so that directions no stronger than it fill in nothing.
    """
    gaps = np.isnan(centred)
    filled, gapped = np.where(gaps, 0, centred), np.flatnonzero(gaps.any(axis=1))
    rank = min(RANK, min(filled.shape) // 2)
    # A fixed start, whose subspace iteration runs along with the filling.
    scores = np.random.default_rng(0).normal(size=(filled.shape[1], min(rank + 5, *filled.shape)))
    scores = filled @ (filled.T @ np.linalg.qr(filled @ scores)[0])
    for _ in range(ROUNDS):
        small = np.linalg.qr(scores)[0].T @ filled
        squares, turn = (each[..., ::-1] for each in np.linalg.eigh(small @ small.T))
        directions, noise = turn.T @ small, max(squares[rank], 1e-10 * squares[0])
        signal = np.maximum(squares[:rank] - noise, 0) / np.maximum(squares[:rank], noise)
        patterns = directions[:rank] * np.sqrt(signal / noise)[:, None]
        change = fill(centred[gapped], patterns) - filled[gapped]
        if np.vdot(change, change) <= SETTLED * noise:
            break
        filled[gapped] += change
        scores = filled @ directions.T
    return patterns


def filling_grams(seen: Any, patterns: np.ndarray) -> np.ndarray:
    """Return the precision of each row's weights on `patterns`, given its observed cells."""
    return own_grams(patterns[None], seen)[0] + np.eye(len(patterns))


def fill(centred: np.ndarray, patterns: np.ndarray) -> np.ndarray:
    """Return the rows with each gap set to its expectation, given the row's other cells."""
    gapped = np.flatnonzero(np.isnan(centred.sum(axis=1)))
    if not len(gapped):
        return centred
    filled, (values, seen) = centred.copy(), separate(rows := centred[gapped])
    if len(patterns):
        weights = np.linalg.solve(filling_grams(seen, patterns), (values @ patterns.T)[..., None])[..., 0]
        np.copyto(values, weights @ patterns, where=np.isnan(rows))
    filled[gapped] = values
    return filled
