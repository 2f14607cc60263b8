"""The Python half of the R package pyimpr. R calls `run`, and nothing else."""

import importlib
import warnings
from typing import Any

import pyimp
from pyimp._runtime.wording import speaking_r
from pyimpr_glue.crossing import SessionStream, from_r, to_r
from pyimpr_glue.results import described

# R's words for what messages mention besides the arguments of the call.
TERMS = {
    "True": "TRUE",
    "False": "FALSE",
    "NaN": "NA",
    "n_components": "nfac",
    "max_iter": "maxit",
    "cpfa": "pyimp_cpfa()",
    "tunecpfa": "pyimp_tunecpfa()",
    "wilks_importance": "pyimp_importance()",
    "LogRatio": "pyimp_log_ratio()",
}


def run(task: str, positional: list[Any], named: dict[str, Any], r_names: dict[str, Any]) -> dict[str, Any]:
    """Run a function, and return its value, warnings and error as data for R.

    The `task` is one of pyimp's, such as "baselines", or one of this package's, such as "workflow.fit".
    `r_names` gives R's name for each Python argument that a message may mention.
    """
    module, _, name = task.rpartition(".")
    answer = {}
    with warnings.catch_warnings(record=True) as caught, speaking_r(TERMS | from_r(r_names)):
        # Python shows a warning once in a session; R users expect it from every call.
        warnings.filterwarnings("always", category=UserWarning)
        try:
            function = getattr(importlib.import_module(f"{__name__}.{module}") if module else pyimp, name)
            keywords = from_r(named)
            answer["value"] = to_r(described(function(*from_r(positional), **keywords)))
            if isinstance(stream := keywords.get("random_state"), SessionStream):
                answer["stream"] = stream.state()
        except Exception as error:
            answer["error"] = {"message": str(error), "type": type(error).__name__}
    said = dict.fromkeys((str(each.message), each.category.__name__) for each in caught)
    return answer | {"warnings": [{"message": text, "type": kind} for text, kind in said]}
