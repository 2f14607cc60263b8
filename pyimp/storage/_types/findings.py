"""What is found out about a `cpfa` result. None of it existed in version 1."""

from typing import Any

from pandas import DataFrame

from pyimp._input.samples import Axis
from pyimp.storage._schema import Floats, Matrix, Schema
from pyimp.workflow.findings import Baselines, CellEffects, ChanceTest

SCHEMAS = {
    "baselines": Schema(Baselines, {"measures": DataFrame, "lead": str, "test_ratio": float}),
    "chance_test": Schema(
        ChanceTest, {"p_value observed": float, "metric shuffling": str, "null": Matrix, "n_reached": int}
    ),
    "cell_effects": Schema(
        CellEffects, {"effects": Floats, "responses": list, "axes": list[Axis], "quantity title": str}
    ),
}
FROM_VERSION_1: dict[str, Any] = {}
