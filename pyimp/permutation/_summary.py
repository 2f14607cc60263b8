"""What the engine measured, as an `Importance`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pyimp.evaluation.engine import Measured
from pyimp.evaluation.jackknife import Later
from pyimp.evaluation.losses import Loss, RowLoss, SampleLoss
from pyimp.evaluation.response import Response
from pyimp.evaluation.result import Importance, LossRise, named
from pyimp.evaluation.tally import Design


def summarised(
    names: Sequence[Any],
    losses: Mapping[str, Loss],
    baselines: Sequence[float],
    measured: Sequence[Measured],
    design: Design,
    response: Response,
    notes: Sequence[str],
    **fields: Any,
) -> Importance:
    """Return the result. `fields` are further attributes of it."""
    rises = {}
    for index, (name, loss) in enumerate(losses.items()):
        by_class, se, df, _ = map(list, zip(*(each.rises[index] for each in measured), strict=True))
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
        )
    if serial := [
        name for name, each in zip(names, measured, strict=True) if any(own.is_serial for own in each.rises)
    ]:
        shown = ", ".join(map(str, serial[:5])) + f" and {len(serial) - 5} more" * (len(serial) > 5)
        notes = [
            *notes,
            f"Neighbouring rows are alike, as in a time series. The test allows for serial correlation "
            f"in {shown}.",
        ]
    truth, explained = response.truth, {"explained": [each.explained for each in measured]}
    return Importance(
        named(names, **explained if fields.get("conditional") else {}),
        rises,
        notes=tuple(notes),
        classes=None if truth.classes is None else truth.classes.copy(),
        prior=response.prior,
        prior_source=None if response.prior is None else response.origin,
        n_units=design.n_units,
        **fields,
    )
