"""One page that takes a `cpfa` result to its findings."""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pyimp._input.cells import Values
from pyimp._input.options import check_choice, check_count, check_workers, random_source
from pyimp._runtime.wording import term
from pyimp.workflow._result import CPFAResult
from pyimp.workflow.findings import _sections
from pyimp.workflow.findings._baselines import baselines
from pyimp.workflow.findings._blocks import level_labels, mode_number, mode_title, read_blocks
from pyimp.workflow.findings._chance import chance_test
from pyimp.workflow.findings._effects import cell_effects
from pyimp.workflow.findings._evidence import fitted_values
from pyimp.workflow.findings._levels import level_importance
from pyimp.workflow.findings._methods import methods_paragraph
from pyimp.workflow.findings._page import Page

_BANDS, _LEAST_BANDED = 20, 41


def report(
    result: CPFAResult,
    X: Any,
    path: str | os.PathLike[str],
    *,
    title: str = "Multiway analysis",
    nfac: int | None = None,
    blocks: Mapping[Any, Any] | None = None,
    n_permutations: int = 99,
    random_state: Any = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Path:
    """Write one self-contained HTML page that says in plain sentences what a run found.

    It holds the test performance, `chance_test`, `baselines`, `level_importance` of each mode,
    `cell_effects`, the components with their scores and weights, the outliers, and a methods paragraph.
    A part that the result does not allow is replaced by the reason.

    Parameters
    ----------
    result : CPFAResult
    X
        The data that `cpfa` was given.
    path : str or path
        The file to write, or to replace.
    title : str
    nfac : int, optional
        The model whose components and outliers are shown. By default, that most often in ``result.selected``.
    blocks : mapping, optional
        For any mode, `blocks` as `level_importance` takes them. A long mode of neighbouring numbers, such as
        wavelengths, is cut into about 20 bands unless it has an entry here, which may be None.
    n_permutations : int
        For `chance_test`; 0 leaves it out.
    random_state : int or numpy Generator, optional
    n_jobs : int, optional
    progress : bool

    Returns
    -------
    pathlib.Path
    """
    values, path, axes = fitted_values(result, X), Path(path).expanduser(), result.layout.axes
    if path.is_dir() or not path.parent.is_dir():
        raise ValueError(f"{term('path')} must name a file in a folder that exists; got {str(path)!r}.")
    nfac = int(result.selected["nfac"].mode()[0]) if nfac is None else check_choice(nfac, "nfac", result.nfac)
    count, modes = check_count(n_permutations, "n_permutations", least=0), _modes(result, values, blocks)
    check_workers(n_jobs, progress)
    seed = random_state if isinstance(random_state, int) else random_source(random_state).seed()
    running: dict[str, Any] = {
        "random_state": check_count(seed, "random_state", least=0),
        "n_jobs": n_jobs,
        "progress": progress,
    }
    page, test = Page(str(title)), None
    _sections.performance(page, result)
    if count:
        page.heading("Is it more than chance?")
        with page.if_possible("The test"):
            _sections.chance(page, test := chance_test(result, X, n_permutations=count, **running))
    page.heading("Would a model without components do as well?")
    _sections.comparison(page, result, baselines(result, X, **running))
    for axis, own in modes.items():
        name = f"mode {mode_title(axis, axes)}" if axes[axis].name is None else axes[axis].name
        noun = "level" if own is None else "band" if np.isscalar(own) else "block"
        page.heading(f"Which {noun}s of {name} matter?")
        with page.if_possible("Their importance"):
            found = level_importance(result, X, mode_title(axis, axes), blocks=own, **running)
            _sections.levels(page, result, found, name, noun)
    page.heading("Which way does each cell push the prediction?")
    with page.if_possible("The map"):
        caption = "Red raises the prediction and blue lowers it, all other cells held. Grey is unused."
        page.figure(cell_effects(result, X).plot(), caption)
    _sections.components(page, result, nfac, running)
    page.heading("Are any samples unusual?")
    with page.if_possible("The search for outliers"):
        _sections.outliers(page, result, nfac)
    page.heading("Methods")
    page.text(methods_paragraph(result, values, test, seed))
    path.write_text(page.html(), encoding="utf-8", errors="xmlcharrefreplace")
    return path


def _modes(result: CPFAResult, values: Values, blocks: Any) -> dict[int, Any]:
    """Return the checked blocks of each mode whose levels correspond between samples."""
    if blocks is not None and not isinstance(blocks, Mapping):
        raise ValueError(
            f'{term("blocks")} must map modes to their blocks, as in {{"A": 5}}; got {blocks!r:.80}.'
        )
    axes, shape = result.layout.axes, values[0].shape
    given = {mode_number(mode, axes): each for mode, each in (blocks or {}).items()}
    for axis, each in given.items():
        read_blocks(each, level_labels(axes[axis], shape[axis]))
    shared = [axis for axis in range(result.layout.ragged, len(axes)) if shape[axis] > 1]
    return {axis: _band_width(values, axis, axes[axis].labels) for axis in shared} | given


def _band_width(values: Values, axis: int, labels: list[Any] | None) -> int | None:
    from pyimp.plots.levels import is_ordered, scale_of

    if labels is None or len(labels) < _LEAST_BANDED or scale_of(pd.Index(labels)) is None:
        return None
    fibres = np.hstack([np.moveaxis(each, axis, 0).reshape(len(labels), -1) for each in values[:20]])
    return math.ceil(len(labels) / _BANDS) if is_ordered(pd.DataFrame(fibres, labels)) else None
