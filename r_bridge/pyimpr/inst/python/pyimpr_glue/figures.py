"""Figures as pixels, for R to put on its current device."""

import io
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PIXELS_PER_INCH = 200


def pixels(figure: "Figure", inches: list[float]) -> np.ndarray:
    """Lay a figure out for a region of this size and close it. Return RGBA pixels as (width, height) ints."""
    import matplotlib.pyplot as plt

    # A figure that needs more room than the region is drawn larger and shrunk, so that nothing overlaps.
    scale = max(1.0, *(figure.get_size_inches() / inches))
    dpi = round(_PIXELS_PER_INCH / scale) or 1
    width, height = (round(each * scale * dpi) for each in inches)
    # The half pixel keeps matplotlib's truncation from losing a row or a column.
    figure.set_size_inches((width + 0.5) / dpi, (height + 0.5) / dpi)
    try:
        figure.savefig(content := io.BytesIO(), format="rgba", dpi=dpi, bbox_inches=figure.bbox_inches)
    finally:
        plt.close(figure)
    return np.frombuffer(content.getvalue(), np.int32).reshape(height, width).T


def draw(result: Any, method: str, inches: list[float], **options: Any) -> np.ndarray:
    """Return the pixels of the figure that one of a result's methods draws."""
    return pixels(getattr(result, method)(**options), inches)
