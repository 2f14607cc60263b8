"""What the engine measured, as an `Importance`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pyimp.evaluation.engine import Measured
from pyimp.evaluation.losses import RowLoss, SampleLoss
from pyimp.evaluation.result import Importance, LossRise, named
from pyimp.evaluation.significance.jackknife import Later
from pyimp.evaluation.significance.tally import Design
from pyimp.permutation._setups import Setup


def summarised(
    setup: Setup,
    design: Design,
    baselines: Sequence[float],
    measured: Sequence[Measured],
    title: str,
    **fields: Any,
) -> Importance:
    """Return the result. `fields` are further attributes of it."""
    names, response, notes, rises = list(setup.features), setup.response, list(setup.notes), {}
    is_used = np.bincount(setup.rows.positions) > 0
    positions, row = np.flatnonzero(is_used), is_used.cumsum()[setup.rows.positions] - 1
    is_in_order = np.array_equal(positions, setup.rows.positions)
    for index, (name, loss) in enumerate(setup.losses.items()):
        by_class, se, df, _, by_row, skew = map(
            list, zip(*(each.rises[index] for each in measured), strict=True)
        )
        rises[name] = LossRise(
            np.sum(by_class, axis=-1),
            f"{'Fall' if loss.sign < 0 else 'Rise'} in {name}",
            is_score=loss.sign < 0,
            baseline=float(loss.sign * baselines[index]),
            per_class=np.array(by_class)
            if isinstance(loss, RowLoss) and response.prior is not None
            else None,
            se=Later(se, name) if isinstance(loss, SampleLoss) else np.array(se),
            df=np.array(df),
            skew=np.array(skew),
            by_row=None
            if by_row[0] is None
            else np.array([each if is_in_order else np.bincount(row, each) for each in by_row], np.float32),
        )
    if serial := [
        name for name, each in zip(names, measured, strict=True) if any(own.is_serial for own in each.rises)
    ]:
        shown = ", ".join(map(str, serial[:5])) + f" and {len(serial) - 5} more" * (len(serial) > 5)
        notes.append(
            "Neighbouring rows are alike, as in a time series. The test allows for serial correlation in "
            f"{shown}."
        )
    keys = named(
        names, **{"explained": [each.explained for each in measured]} if fields.get("conditional") else {}
    )
    has_rows = any(each.by_row is not None for each in rises.values())
    return Importance(
        keys,
        rises,
        f"{title} {setup.what}",
        notes=tuple(notes),
        untestable=setup.untestable,
        classes=None if response.truth.classes is None else response.truth.classes.copy(),
        prior=response.prior,
        prior_source=None if response.prior is None else response.origin,
        n_rows=setup.rows.count,
        n_units=design.n_units,
        in_sample=setup.in_sample,
        row_labels=(pd.Index(positions) if setup.rows.index is None else setup.rows.index[positions])
        if has_rows
        else None,
        **fields,
    )
