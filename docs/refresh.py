"""Run the code of the guides, and write what it prints and draws into them.

``python docs/refresh.py`` does every guide, and ``python docs/refresh.py docs/cpfa.md`` one. What a Python
block prints becomes the text block under it. Its figures are saved to the image links that follow it, which
the author writes. The tests run the same code, and fail when a page no longer shows what it gives.
"""

import r_bridge  # noqa: F401  First, because conda's R needs its own C++ library to load before NumPy's.

# isort: split
import contextlib
import io
import re
import sys
import tempfile
import textwrap
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure
from PIL import Image

WIDTH = 110
CELL = re.compile(
    r"^```python\n(?P<code>.*?)^```\n"
    r"(?:\n```text\n(?P<printed>.*?)^```\n)?"
    r"(?P<links>(?:\n!\[[^]]*\]\([^)]*\)\n)*)",
    re.MULTILINE | re.DOTALL,
)
GUIDES = [page for page in sorted(Path(__file__).parent.glob("*.md")) if CELL.search(page.read_text("utf-8"))]


@dataclass
class Run:
    """A page's text with fresh output, its figures by path, and the names that its code defined."""

    text: str = ""
    figures: dict[Path, Image.Image] = field(default_factory=dict)
    names: dict[str, Any] = field(default_factory=lambda: {"__name__": "__main__"})


def run_page(page: Path) -> Run:
    """Run the Python blocks of a page from top to bottom, in an empty folder."""
    run, page = Run(), page.resolve()

    def fill(cell: re.Match[str]) -> str:
        above = "\n" * cell.string.count("\n", 0, cell.start("code"))  # So that errors name the page's line.
        with contextlib.redirect_stdout(io.StringIO()) as stream:
            exec(compile(above + cell["code"], page, "exec"), run.names)
        links, numbers = re.findall(r"\]\((.*)\)", cell["links"]), plt.get_fignums()
        if len(links) != len(numbers):
            raise ValueError(
                f"The block at {page.name}:{len(above)} draws {len(numbers)} figure(s), but {len(links)} "
                "image link(s) follow it. Write one for each, with a blank line above it."
            )
        for link, number in zip(links, numbers, strict=True):
            run.figures[page.parent / link] = _image(plt.figure(number))
        plt.close("all")
        lines = stream.getvalue().strip("\n").splitlines()
        printed = "".join(textwrap.fill(line, WIDTH) + "\n" for line in lines)
        return (
            f"```python\n{cell['code']}```\n" + f"\n```text\n{printed}```\n" * bool(printed) + cell["links"]
        )

    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        pd.option_context("display.width", WIDTH, "display.max_columns", None),
    ):
        run.text = CELL.sub(fill, page.read_text("utf-8"))
    return run


def _image(figure: Figure) -> Image.Image:
    figure.savefig(stream := io.BytesIO(), dpi=100)
    return Image.open(stream).convert("RGB").quantize()


if __name__ == "__main__":
    plt.switch_backend("Agg")
    for page in map(Path, sys.argv[1:] or GUIDES):
        fresh = run_page(page)
        page.write_text(fresh.text, "utf-8")
        for path, image in fresh.figures.items():
            image.save(path, optimize=True)
