"""The distributions that `simcpfa` draws weights and noise from, under R's names and parameters."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pyimp._input.options import check_choice, check_number

Sampler = Callable[[tuple[int, ...]], np.ndarray]

# For each: its parameters with their defaults, and the draw, given a generator, those and a shape.
_DISTRIBUTIONS: dict[str, tuple[dict[str, float], Callable[..., np.ndarray]]] = {
    "normal": ({"mean": 0, "sd": 1}, np.random.Generator.normal),
    "uniform": ({"min": 0, "max": 1}, np.random.Generator.uniform),
    "gamma": ({"shape": 1, "scale": 1}, np.random.Generator.gamma),
    "beta": ({"shape1": 1, "shape2": 1}, np.random.Generator.beta),
    "binomial": ({"size": 1, "prob": 0.5}, np.random.Generator.binomial),
    "poisson": ({"lambda": 1}, np.random.Generator.poisson),
    "exponential": ({"rate": 1}, lambda rng, rate, shape: rng.exponential(1 / rate, shape)),
    # R counts the failures before the first success; NumPy counts the trials.
    "geometric": ({"prob": 0.5}, lambda rng, prob, shape: rng.geometric(prob, shape) - 1),
    "negbinomial": ({"size": 1, "prob": 0.5}, np.random.Generator.negative_binomial),
    "hypergeo": ({"m": 1, "n": 1, "k": 1}, np.random.Generator.hypergeometric),
    "lognormal": ({"meanlog": 0, "sdlog": 1}, np.random.Generator.lognormal),
    "cauchy": (
        {"location": 0, "scale": 1},
        lambda rng, at, scale, shape: at + scale * rng.standard_cauchy(shape),
    ),
}


def sampler(options: Any, name: str, rng: np.random.Generator) -> Sampler:
    """Return a function of a shape that draws from a distribution such as ``{"dname": "poisson"}``."""
    if not isinstance(options, Mapping):
        raise ValueError(
            f'{name} must be a mapping such as {{"dname": "gamma", "shape": 2}}; got {options!r}.'
        )
    given = dict(options)
    defaults, draw = _DISTRIBUTIONS[
        check_choice(given.pop("dname", "normal"), f"dname in {name}", _DISTRIBUTIONS)
    ]
    given = {
        check_choice(key, f"A key of {name}", defaults): check_number(value, f"{key} in {name}")
        for key, value in given.items()
    }
    # NumPy wants counts as integers, and R sends them as floats.
    parameters = [int(value) if float(value).is_integer() else value for value in (defaults | given).values()]
    try:
        draw(rng, *parameters, (1,))
    except (TypeError, ValueError, ZeroDivisionError) as error:
        raise ValueError(f"{name}={dict(options)} is not a valid distribution: {error}.") from None
    return lambda shape: draw(rng, *parameters, shape).astype(np.float64)
