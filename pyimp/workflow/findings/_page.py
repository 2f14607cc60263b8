"""A self-contained HTML page. All text is escaped here, so no label can become markup."""

import base64
import contextlib
import io
from collections.abc import Iterable, Iterator
from html import escape
from typing import TYPE_CHECKING, Any

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DOTS_PER_INCH, _PIXELS_PER_INCH = 120, 80
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #ccc }
li { margin: .35rem 0 }
p, li, td { overflow-wrap: break-word }
figure { margin: 1rem 0 }
img { max-width: 100% }
figcaption, .note { color: #555; font-size: .88rem }
.table { overflow-x: auto }
table { border-collapse: collapse; font-size: .88rem; margin: .8rem 0 }
th, td { padding: .15rem .7rem; border-bottom: 1px solid #ddd; text-align: left; max-width: 26rem }
"""


def listing(items: Iterable[Any], most: int = 6) -> str:
    """Join items as a sentence does, counting those beyond the `most`."""
    texts = [f"{each:.10g}" if isinstance(each, float) else str(each) for each in items]
    texts = texts if len(texts) <= most else [*texts[:most], f"{len(texts) - most} more"]
    return " and ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


def counted(count: int, noun: str) -> str:
    """Return "1 sample", "2 samples" and the like."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


class Page:
    """Sections, whose findings are repeated in a summary at the top."""

    def __init__(self, title: str) -> None:
        self.title, self.findings, self.parts = title, list[str](), list[str]()

    def heading(self, text: str) -> None:
        self.parts.append(f"<h2>{escape(text)}</h2>")

    def text(self, text: str) -> None:
        self.parts.append(f"<p>{escape(text)}</p>")

    def note(self, text: str) -> None:
        self.parts.append(f'<p class="note">{escape(text)}</p>')

    def finding(self, text: str) -> None:
        self.findings.append(f'<li>{escape(text)} <a href="#f{len(self.findings)}">Details</a></li>')
        self.parts.append(f'<p id="f{len(self.findings) - 1}"><strong>{escape(text)}</strong></p>')

    def table(self, table: pd.DataFrame) -> None:
        """Add a table, with three digits for its figures. The labels in a column ``name`` stay whole."""
        table = table.assign(name=[listing([each]) for each in table["name"]]) if "name" in table else table
        cells = table.to_html(index=False, border=0, na_rep="", float_format="{:.3g}".format, escape=True)
        self.parts.append(f'<div class="table">{cells}</div>')

    def figure(self, figure: "Figure", caption: str) -> None:
        """Embed a figure, and close it."""
        import matplotlib.pyplot as plt

        image = io.BytesIO()
        try:
            figure.savefig(image, format="png", dpi=_DOTS_PER_INCH)
        finally:
            plt.close(figure)
        source = f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
        width, text = round(figure.get_figwidth() * _PIXELS_PER_INCH), escape(caption)
        self.parts.append(
            f'<figure><img src="{source}" width="{width}" alt="{text}">'
            f"<figcaption>{text}</figcaption></figure>"
        )

    @contextlib.contextmanager
    def if_possible(self, what: str) -> Iterator[None]:
        """Put the reason on the page if the result does not allow some part of it."""
        try:
            yield
        except ValueError as error:
            self.note(f"{what} had to be left out. {error}")

    def html(self) -> str:
        title = escape(self.title)
        head = (
            f'<meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>{title}</title>'
        )
        body = [f"<h1>{title}</h1>", "<h2>Findings</h2>", "<ul>", *self.findings, "</ul>", *self.parts]
        lines = [
            "<!DOCTYPE html>",
            '<html lang="en">',
            f"<head>{head}<style>{_STYLE}</style></head>",
            "<body>",
        ]
        return "\n".join([*lines, *body, "</body>", "</html>", ""])
