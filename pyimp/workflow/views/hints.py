"""Advice for the printout, where the data look as if a step or a kind of split were missing."""

from typing import Any

import numpy as np

from pyimp._input.cells import Values
from pyimp._input.samples import LETTERS, Axis
from pyimp._runtime.wording import either
from pyimp.workflow._preprocess import LogRatio

_CELLS = 2**18  # A look at this many is enough.
_UNEQUAL = 20  # The largest spread of a level, over the median.


def preprocessing_hints(values: Values, axes: list[Axis], steps: list[Any]) -> list[str]:
    """Say what the samples, as they come out of the `steps`, seem to lack."""
    if any(isinstance(step, LogRatio) for step in steps):
        return []  # Log-ratios share one scale, and scaling them would blow up the rarest parts.
    some = values[:: max(1, len(values) // max(30, _CELLS // values[0].size))]
    ragged = not isinstance(some, np.ndarray)
    cube = np.concatenate(some)[:, None] if ragged else np.asarray(some)
    spreads = [_spreads(cube, axis) for axis in range(1, cube.ndim)]
    ratios = [each.max() / np.quantile(each, 0.5, method="lower") if len(each) else 1 for each in spreads]
    mode = int(np.argmax(ratios))
    name = axes[mode].name if len(axes) == len(ratios) and axes[mode].name is not None else LETTERS[mode]
    quoted = f'"{name}"' if isinstance(name, str) else str(name)
    cells, center = cube[~np.isnan(cube)], either("Center()", "pyimp_center()")
    screen = (
        [f"{either('Screen', 'pyimp_screen')}({quoted}, prevalence=0.05)"]
        if np.mean(cells == 0) > 0.5
        else []
    )
    is_whole = (cells == np.floor(cells)).all()
    if _has_long_tail(cells) and (is_whole or screen):
        kind, shift = (
            ("raw counts", "")
            if is_whole
            else ("shares of counts", f", pseudocount={cells[cells > 0].min():.1g}")
        )
        advice = _preprocess([*screen, f"{either('LogRatio', 'pyimp_log_ratio')}({quoted}{shift})", center])
        return [f"The data look like {kind}, whose largest cells rule the fit. Try {advice}."]
    if ratios[mode] > _UNEQUAL:
        advice = _preprocess([*screen, center, f"{either('Scale', 'pyimp_scale')}({quoted})"])
        return [
            f"The levels of mode {name} have very unequal scales (one varies {ratios[mode]:.0f} times as "
            f"much as the median), so the largest rule the fit. Try {advice}."
        ]
    return []


def _preprocess(steps: list[str]) -> str:
    return either(f"preprocess=[{', '.join(steps)}]", f"preprocess = list({', '.join(steps)})")


def _spreads(cube: np.ndarray, axis: int) -> np.ndarray:
    """Return the mean absolute deviation between samples of each level that varies."""
    seen = ~np.isnan(cube)
    gaps = np.abs(cube - cube.sum(axis=0, where=seen) / np.maximum(seen.sum(axis=0), 1))
    others = tuple(each for each in range(cube.ndim) if each != axis)
    spreads = gaps.sum(others, where=seen) / np.maximum(seen.sum(others), 1)
    return spreads[spreads > 1e-12 * spreads.max()]


def _has_long_tail(cells: np.ndarray) -> bool:
    """Say whether the cells start at 0 and have a long tail, unlike ratings or readings."""
    return bool(cells.any() and cells.min() == 0 and cells.max() > _UNEQUAL * np.median(cells[cells > 0]))


def order_hints(y: np.ndarray) -> list[str]:
    """Say if neighbouring samples have similar numbers, which a random split would turn into skill."""
    centred = (y - y.mean()) / np.ptp(y)
    correlation = centred[1:] @ centred[:-1] / (centred @ centred)
    if correlation < max(0.3, 3.5 / np.sqrt(len(y))):
        return []
    return [
        f"Neighbouring samples have similar responses (correlation {correlation:.2f}). If they follow each "
        'other in time, random splits flatter the model: use splits="blocks" or "time".'
    ]
