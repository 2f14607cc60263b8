"""What is found out about a `cpfa` result. None of it existed in version 1."""

from typing import Any

from pyimp._input.samples import Axis
from pyimp.storage._schema import Floats, Schema
from pyimp.workflow.findings import CellEffects

SCHEMAS = {
    "cell_effects": Schema(
        CellEffects, {"effects": Floats, "responses": list, "axes": list[Axis], "quantity title": str}
    ),
}
FROM_VERSION_1: dict[str, Any] = {}
