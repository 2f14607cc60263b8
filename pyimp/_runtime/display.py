"""How results show themselves in a terminal and in a notebook."""

import html
from abc import ABC, abstractmethod

import pandas as pd

MAX_ROWS = 24


class Report(ABC):
    """A result that prints in one screen: a few lines of text over one table."""

    @abstractmethod
    def _report(self) -> tuple[str, pd.DataFrame]:
        """Return the text and the table, the rows that matter most coming first."""

    def _first_screen(self) -> tuple[str, pd.DataFrame, str]:
        text, table = self._report()
        hidden = len(table) - MAX_ROWS
        return text, table.head(MAX_ROWS), f"\n... and {hidden} more rows" if hidden > 0 else ""

    def __repr__(self) -> str:
        text, table, rest = self._first_screen()
        return f"{text}\n{table.to_string(index=False, float_format='{:.4g}'.format, max_colwidth=40)}{rest}"

    def _repr_html_(self) -> str:
        text, table, rest = self._first_screen()
        lines = html.escape(text).replace("\n", "<br>")
        cells = table.to_html(index=False, float_format="{:.4g}".format, escape=True)
        # The classes stop MathJax from reading the dollar signs in users' labels as formulas.
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{lines}</p>{cells}{rest}</div>'
