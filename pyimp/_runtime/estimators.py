"""Copies of users' estimators that leave the originals, and the global random state, alone."""

from typing import Any

from sklearn.base import clone


def parameters_named(estimator: Any, name: str) -> dict[str, Any]:
    """Return the parameters of that name, those of nested estimators included."""
    parameters = estimator.get_params() if hasattr(estimator, "get_params") else {}
    return {key: value for key, value in parameters.items() if key.rpartition("__")[2] == name}


def seeded(estimator: Any, seed: int) -> Any:
    """Return a clone that takes `seed` wherever it would otherwise draw from the global random state."""
    unset = [key for key, value in parameters_named(estimator, "random_state").items() if value is None]
    copy = clone(estimator, safe=False)
    return copy.set_params(**dict.fromkeys(unset, seed % 2**31)) if unset else copy
