"""The fields of a record that format 1 has no column for.

A new column would break released workers, and a new table needs rights that a worker may lack. So they are JSON in a
mark, which is written in the transaction that writes the entry's row. Few entries ever have one. A second mark lets
`check` find the alerts without reading the others.
"""

from __future__ import annotations

import json

from ..._model.changes import Mark
from ..._model.record import Record
from .database import Row

ANNEX, ALERTS = "annex/", "alert/"  # the marks' ids are these, then the entry's
COLUMN_COUNT = Record._fields.index("strays")
_DEFAULTS = {name: Record._field_defaults[name] for name in Record._fields[COLUMN_COUNT:]}
_EMPTY = tuple(_DEFAULTS.values())


def record_of(row: Row) -> Record:
    """From the columns, and then the annex or None."""
    if row[-1] is None:
        return Record._make(row[:-1] + _EMPTY)
    stored = _DEFAULTS | json.loads(row[-1])
    stored["strays"] = tuple(stored["strays"])
    return Record._make(row[:-1] + tuple(stored[name] for name in _DEFAULTS))


def marks_of(old: Record, new: Record | None) -> list[Mark]:
    if new is None or old[COLUMN_COUNT:] == new[COLUMN_COUNT:]:
        return []
    annex = Mark(ANNEX + new.id, json.dumps(dict(zip(_DEFAULTS, new[COLUMN_COUNT:], strict=True))))
    return [annex] if old.alert == new.alert else [annex, Mark(ALERTS + new.id, new.alert)]
