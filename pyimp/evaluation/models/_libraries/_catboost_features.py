"""What CatBoost's trees ask about: numbers, flags of single categories, and statistics looked up by a key."""

from typing import Any, NamedTuple

import numpy as np

from pyimp._runtime.kernels import inlined, kernel, pick
from pyimp.evaluation.models.evaluators import writable

ITSELF, EXCEEDS, EQUALS = range(3)
# A column, or how it compares with an operand, NaN counting as the gap. A key is a polynomial in its terms.
TERM = np.dtype([("column", "i8"), ("kind", "i8"), ("operand", "f8"), ("gap", "f8"), ("factor", "u8")])
_ROOM = 16  # Slots for each key: far more than CatBoost has, so that a search seldom takes a second step.


class Features(NamedTuple):
    """Each feature has some `terms`. Without a table it is its one term, and else what their key finds.

    A table is a run of `keys`, of which the last stands for all unseen ones, and a run of `slots`.
    """

    terms: np.ndarray
    first_term: np.ndarray  # Of each feature, and one past the last.
    table: np.ndarray  # Of each feature, or -1.
    first_value: np.ndarray
    values: np.ndarray
    first_key: np.ndarray  # Of each table, and one past the last.
    keys: np.ndarray
    slots: np.ndarray

    def reads(self, n_columns: int) -> np.ndarray:
        """Mark the columns of each feature, in an array of shape (n_columns, n_features)."""
        marks = np.zeros((n_columns, len(self.table)), dtype=bool)
        marks[self.terms["column"], np.repeat(np.arange(len(self.table)), np.diff(self.first_term))] = True
        return marks

    def derive(
        self, wanted: np.ndarray, X: np.ndarray, columns: np.ndarray, values: np.ndarray
    ) -> np.ndarray:
        """Return the `wanted` features by shuffle and row, when some `columns` of X' take other `values`."""
        given = np.full(len(X), -1)
        given[columns] = np.arange(len(columns))
        X, values = writable(X, values)
        return _derive(Features(*writable(*self)), wanted, X, given, values)


@inlined
def _search(wanted: int, slots: np.ndarray, keys: np.ndarray) -> np.uint32:
    """Return the slot that points to the `wanted` key or, being free, to the last."""
    at = np.uint32((wanted >> np.uint64(32)) * np.uint64(len(slots)) >> np.uint64(32))
    while (keys[slots[at]] != wanted) & (slots[at] != len(keys) - 1):
        at = np.uint32(at + 1 if at + 1 < len(slots) else 0)
    return at


@kernel
def slots_of(keys: np.ndarray, first_key: np.ndarray) -> np.ndarray:
    """Return the hash tables of runs of keys."""
    slots = np.empty(_ROOM * len(keys), np.uint32)
    for table in range(len(first_key) - 1):
        start, stop = first_key[table], first_key[table + 1]
        own, room = keys[start:stop], slots[_ROOM * start : _ROOM * stop]
        room[:] = len(own) - 1
        for place in range(len(own) - 1):
            room[_search(own[place], room, own)] = place
    return slots


@inlined
def _single(value: float, gap: float) -> np.float32:
    return np.float32(pick(value == value, value, gap))


@inlined
def _add_term(term: Any, values: np.ndarray, old: np.ndarray, new: np.ndarray) -> None:
    kind, operand, gap, factor = term.kind, term.operand, term.gap, term.factor
    if kind == ITSELF:
        for row in range(len(values)):
            new[row] = old[row] + np.uint64(np.int64(values[row])) * factor
    else:
        for row in range(len(values)):
            holds = pick(kind == EQUALS, values[row] == operand, _single(values[row], gap) > operand)
            new[row] = old[row] + pick(holds, factor, np.uint64(0))


@kernel
def _find(
    terms: np.ndarray,
    slots: np.ndarray,
    keys: np.ndarray,
    X: np.ndarray,
    given: np.ndarray,
    values: np.ndarray,
    places: np.ndarray,
) -> None:
    """Fill `places` with where the key of each shuffle and row is among the `keys`."""
    n_shuffles, n_rows = places.shape
    fixed, hashes, count, last = np.zeros(n_rows, np.uint64), np.empty(n_rows, np.uint64), 0, terms[0]
    for term in terms:
        if given[term.column] < 0:
            _add_term(term, X[term.column], fixed, fixed)
        else:
            count, last = count + 1, term
    if count == 1 and last.kind == EXCEEDS and n_shuffles > 2:  # All shuffles choose between two keys.
        low, high = np.empty(n_rows, np.uint32), np.empty(n_rows, np.uint32)
        operand, gap = last.operand, last.gap
        for row in range(n_rows):
            low[row] = slots[_search(fixed[row], slots, keys)]
            high[row] = slots[_search(fixed[row] + last.factor, slots, keys)]
        for shuffle in range(n_shuffles):
            own, place = values[given[last.column], shuffle], places[shuffle]
            for row in range(n_rows):
                place[row] = pick(_single(own[row], gap) > operand, high[row], low[row])
        return
    for shuffle in range(n_shuffles):
        total = fixed
        for term in terms:
            if given[term.column] >= 0:
                _add_term(term, values[given[term.column], shuffle], total, hashes)
                total = hashes
        for row in range(n_rows):
            places[shuffle, row] = slots[_search(total[row], slots, keys)]


@kernel
def _derive(
    features: Features, wanted: np.ndarray, X: np.ndarray, given: np.ndarray, values: np.ndarray
) -> np.ndarray:
    _, n_shuffles, n_rows = values.shape
    out = np.empty((len(wanted), n_shuffles, n_rows), np.float32)
    places, searched = np.empty((n_shuffles, n_rows), np.uint32), -1
    for at, feature in enumerate(wanted):
        terms = features.terms[features.first_term[feature] : features.first_term[feature + 1]]
        table, term = features.table[feature], terms[0]
        if table >= 0 and table != searched:
            start, stop, searched = features.first_key[table], features.first_key[table + 1], table
            slots = features.slots[_ROOM * start : _ROOM * stop]
            _find(terms, slots, features.keys[start:stop], X, given, values, places)
        for shuffle in range(n_shuffles):
            result, place = out[at, shuffle], places[shuffle]
            if table >= 0:
                found = features.values[features.first_value[feature] :]
                for row in range(n_rows):
                    result[row] = found[place[row]]
            else:
                own = X[term.column] if given[term.column] < 0 else values[given[term.column], shuffle]
                is_flag, operand, gap = term.kind == EQUALS, term.operand, term.gap
                for row in range(n_rows):
                    result[row] = pick(is_flag, np.float32(own[row] == operand), _single(own[row], gap))
    return out
