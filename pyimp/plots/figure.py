"""What all figures share: their layout, their colours, and users' text kept as text."""

import textwrap
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

Drawing = TypeVar("Drawing", bound=Callable[..., Figure])


def drawing(function: Drawing) -> Drawing:
    """Decorate a function that draws, so that LaTeX never reads its labels."""
    return cast(Drawing, mpl.rc_context({"text.usetex": False, "text.parse_math": True})(function))


def _wrapped(text: str, width: int) -> str:
    return textwrap.fill(text, width).replace("$", r"\$")


def literal(label: Any, width: int = 32) -> str:
    """Return a user's label wrapped to `width` and safe from mathtext. A long one loses its middle."""
    text = str(label)
    return _wrapped(text if len(text) <= 2 * width else f"{text[: width - 1]}… …{text[1 - width :]}", width)


def literals(labels: Iterable[Any], width: int = 32) -> list[str]:
    """Apply `literal` to each label, but keep whole those that it would make look alike."""
    texts = [str(label) for label in labels]
    short = {text: literal(text, width) for text in texts}
    alike = Counter(short.values())
    return [short[text] if alike[short[text]] == 1 else _wrapped(text, 2 * width) for text in texts]


def colours(count: int) -> np.ndarray:
    """Return `count` distinct colours as rows of RGBA."""
    if count <= 20:
        return mpl.colormaps["tab10" if count <= 10 else "tab20"](np.arange(count))
    return mpl.colormaps["turbo"](np.linspace(0, 1, count))


def one_panel(ax: Axes | None, width: float, height: float) -> tuple[Figure, Axes]:
    """Return the user's axes, or new ones of this size in inches, with their figure."""
    if ax is None:
        return plt.subplots(figsize=(width, height), layout="constrained")
    return cast(Figure, ax.figure), ax


def panels(rows: int, columns: int, width: float, height: float, **sharing: Any) -> tuple[Figure, np.ndarray]:
    """Return a figure and its grid of axes, each of this size in inches."""
    size = (width * columns, height * rows)
    return plt.subplots(rows, columns, figsize=size, layout="constrained", squeeze=False, **sharing)


def legend_beside(ax: Axes, handles: Iterable[Any], labels: Iterable[Any], title: str | None = None) -> None:
    """Put a legend to the right of `ax`, where it hides no data."""
    names = literals(labels, 24)
    legend = ax.legend(
        list(handles),
        ["-"] * len(names),
        title=title,
        loc="upper left",
        bbox_to_anchor=(1.01, 1),
        frameon=False,
        ncols=1 + (len(names) - 1) // 16,
    )
    # Set afterwards, because a legend drops entries whose labels start with an underscore.
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(name)
