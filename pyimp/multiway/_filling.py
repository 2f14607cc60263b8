"""Missing cells predicted from a sample's other cells, as probabilistic principal components would."""

import numpy as np

RANK, ROUNDS = 10, 10


def learn_filling(centred: np.ndarray) -> np.ndarray:
    """Return the leading directions of a centred matrix with gaps, (rank, cells), in units of its noise.

    The first direction left out sets the noise, so that directions no stronger than it fill in nothing.
    """
    filled = np.nan_to_num(centred)
    rank = min(RANK, min(filled.shape) // 2)
    # A fixed start, whose subspace iteration runs along with the filling.
    scores = np.random.default_rng(0).normal(size=(filled.shape[1], min(rank + 5, *filled.shape)))
    scores = filled @ (filled.T @ np.linalg.qr(filled @ scores)[0])
    is_complete = not np.isnan(centred).any()
    for _ in range(1 if is_complete else ROUNDS):
        small = np.linalg.qr(scores)[0].T @ filled
        squares, turn = (each[..., ::-1] for each in np.linalg.eigh(small @ small.T))
        directions, noise = turn.T @ small, max(squares[rank], 1e-10 * squares[0])
        signal = np.maximum(squares[:rank] - noise, 0) / np.maximum(squares[:rank], noise)
        patterns = directions[:rank] * np.sqrt(signal / noise)[:, None]
        filled = fill(centred, patterns)
        scores = filled @ directions.T
    return patterns


def filling_grams(gaps: np.ndarray, patterns: np.ndarray) -> np.ndarray:
    """Return the precision of each row's weights on `patterns`, given its observed cells."""
    observed = 1.0 - gaps
    grams = np.array([observed @ (each * patterns).T for each in patterns])
    return grams.reshape(len(patterns), len(gaps), len(patterns)).swapaxes(0, 1) + np.eye(len(patterns))


def fill(centred: np.ndarray, patterns: np.ndarray) -> np.ndarray:
    """Return the rows with each gap set to its expectation, given the row's other cells."""
    gaps = np.isnan(centred)
    if not gaps.any():
        return centred
    filled = np.where(gaps, 0, centred)
    weights = np.linalg.solve(filling_grams(gaps, patterns), (filled @ patterns.T)[..., None])[..., 0]
    return filled + gaps * (weights @ patterns)
