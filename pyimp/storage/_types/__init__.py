"""The types that a file may hold, and the migrations from older versions of the format.

Each part lists its `SCHEMAS` by the names that files use, which never follow a class that is renamed or
moved. Its `FROM_VERSION_1` gives, for each type of that version, either the new name or a function that
takes the old fields as keywords and returns what stands in their place, usually a `Record`. The records
inside those fields have been migrated by then.

A released format never changes: raise `FORMAT_VERSION`, and add the migration to `_MIGRATIONS`.
"""

from typing import Any

from pyimp.storage._schema import Record, Schema, map_records
from pyimp.storage._types import classifiers, findings, importance, multiway, stepwise, workflow

FORMAT_VERSION = 2

_PARTS: list[Any] = [classifiers, findings, importance, multiway, stepwise, workflow]
SCHEMAS: dict[str, Schema] = {name: schema for part in _PARTS for name, schema in part.SCHEMAS.items()}
_MIGRATIONS = {1: {name: step for part in _PARTS for name, step in part.FROM_VERSION_1.items()}}


def migrate(tree: Any, version: int) -> Any:
    """Turn a tree of this `version` into one of the next. A type without a step stays as it is."""

    def change(record: Record) -> Any:
        step = _MIGRATIONS[version].get(record.type, record.type)
        return Record(step, record.fields) if isinstance(step, str) else step(**record.fields)

    return map_records(tree, change)
