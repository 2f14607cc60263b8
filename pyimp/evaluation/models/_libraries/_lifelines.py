"""The survival regressions of lifelines."""

from typing import Any

from pyimp._input.tables import as_pandas
from pyimp.evaluation.models.model import Model, refuse_strata


def describe(fitter: Any) -> Model:
    """Describe a fitter by its hazard ratio if it has one, and otherwise by its median time."""
    if not hasattr(fitter, "duration_col"):
        raise ValueError(
            f"This {type(fitter).__name__} is no fitted regression of one duration on features. Fit one, or "
            "pass a function of X that returns each row's risk."
        )
    refuse_strata(fitter, getattr(fitter, "strata", None) is not None)
    is_cox = hasattr(fitter, "predict_partial_hazard")

    def risk(data: Any) -> Any:
        rows = as_pandas(data).reset_index(drop=True)
        return fitter.predict_log_partial_hazard(rows) if is_cox else -fitter.predict_median(rows)

    return Model(
        fitter, {"risk": risk}, response=(fitter.duration_col, fitter.event_col) if fitter.event_col else ()
    )
