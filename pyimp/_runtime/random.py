"""The source of every random draw: NumPy's generator, or R's stream reproduced draw for draw."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np
from scipy.special import ndtri

from pyimp._runtime.memory import check_memory

Shape = int | tuple[int, ...]


class RandomSource(ABC):
    """A private stream of draws. Callers draw in R's order, so that either kind can be plugged in."""

    def __init__(self, entropy: int, key: tuple[int, ...] = ()) -> None:
        self._entropy, self._key = entropy, key

    def seed(self, *key: int) -> int:
        """Return a 32-bit seed for a kernel or an estimator. It depends on `key` and draws nothing."""
        return int(np.random.SeedSequence(self._entropy, spawn_key=self._key + key).generate_state(1)[0])

    @abstractmethod
    def branch(self, *key: int) -> "RandomSource":
        """Return the source for one piece of work. R has one stream, so use branches in R's order."""

    @abstractmethod
    def uniform(self, shape: Shape) -> np.ndarray:
        """Draw from U(0, 1)."""

    @abstractmethod
    def normal(self, shape: Shape) -> np.ndarray:
        """Draw from N(0, 1)."""

    @abstractmethod
    def resample(self, n: int, size: int) -> np.ndarray:
        """Draw `size` integers below `n` with replacement."""

    @abstractmethod
    def sample(self, n: int, size: int) -> np.ndarray:
        """Draw `size` integers below `n` without replacement, in random order."""

    def permutations(self, n: int, count: int) -> np.ndarray:
        """Draw `count` permutations of range(n), one to a row."""
        return np.array([self.sample(n, n) for _ in range(count)])


class NumpySource(RandomSource):
    """NumPy's default generator, whose branches are independent of each other and of their order."""

    def __init__(self, entropy: int, key: tuple[int, ...] = ()) -> None:
        super().__init__(entropy, key)
        self._generator = np.random.default_rng(np.random.SeedSequence(entropy, spawn_key=key))

    def branch(self, *key: int) -> RandomSource:
        return NumpySource(self._entropy, self._key + key)

    def uniform(self, shape: Shape) -> np.ndarray:
        return self._generator.random(shape)

    def normal(self, shape: Shape) -> np.ndarray:
        return self._generator.standard_normal(shape)

    def resample(self, n: int, size: int) -> np.ndarray:
        return self._generator.integers(n, size=size)

    def sample(self, n: int, size: int) -> np.ndarray:
        return self._generator.permutation(n)[:size]

    def permutations(self, n: int, count: int) -> np.ndarray:
        check_memory(8.0 * n * count, f"Shuffling {n:,} rows {count:,} times", "Ask for fewer shuffles.")
        rows = np.tile(np.arange(n), (count, 1))
        return self._generator.permuted(rows, axis=1, out=rows)


class RSource(RandomSource):
    """What R 3.6 and later draw after ``set.seed(entropy)``. Matrices fill column by column, as in R."""

    def __init__(self, entropy: int) -> None:
        super().__init__(entropy % 2**32)
        words = [self._entropy]
        for _ in range(675):
            words.append((69069 * words[-1] + 1) % 2**32)
        self._bits = np.random.MT19937(0)
        key = np.array(words[-624:], dtype=np.uint32)
        self._bits.state = {"bit_generator": "MT19937", "state": {"key": key, "pos": 624}}

    def branch(self, *key: int) -> RandomSource:
        return self

    def uniform(self, shape: Shape) -> np.ndarray:
        # R keeps clear of 0 by half a step.
        draws = np.maximum(self._bits.random_raw(int(np.prod(shape))), 0.5) / 2**32
        return np.ascontiguousarray(draws.reshape(shape, order="F"))

    def normal(self, shape: Shape) -> np.ndarray:
        coarse, fine = self.uniform((2, int(np.prod(shape))))
        draws = ndtri((np.floor(2**27 * coarse) + fine) / 2**27)
        return np.ascontiguousarray(draws.reshape(shape, order="F"))

    def _tries(self, bits: int, count: int) -> np.ndarray:
        """Draw `count` integers of `bits` bits, each joined from the top halves of successive words."""
        width = bits // 16 + 1
        halves = self._bits.random_raw((count, width)).astype(np.int64) >> 16
        return (halves << 16 * np.arange(width)[::-1]).sum(axis=1) & (2**bits - 1)

    def _indices(self, n: int, size: int) -> Iterator[int]:
        """Yield an index below n, then below n - 1, and so on, using no more words than R does."""
        end = n - size
        while n > end:
            bits = int(n - 1).bit_length()
            for index in self._tries(bits, n - max(end, 2**bits // 2)).tolist():
                if index < n:
                    yield index
                    n -= 1

    def resample(self, n: int, size: int) -> np.ndarray:
        kept = np.empty(0, dtype=np.int64)
        while len(kept) < size:
            tries = self._tries(int(n - 1).bit_length(), size - len(kept))
            kept = np.concatenate([kept, tries[tries < n]])
        return kept

    def sample(self, n: int, size: int) -> np.ndarray:
        pool, drawn = list(range(n)), []
        for index in self._indices(n, size):
            drawn.append(pool[index])
            pool[index] = pool[-1]
            pool.pop()
        return np.array(drawn, dtype=np.int64)
