"""The fields of a record that format 1 has no column for.

A new column would break released workers, and a new table needs rights that a worker may lack. So they are JSON in a
mark, which is written in the transaction that writes the entry's row. A second mark lets
`check` find the alerts without reading the others.
"""

from __future__ import annotations

import json

from ..._model.changes import Mark
from ..._model.record import Record
from ..._model.stops import stop_of
from .database import Row

ANNEX, ALERTS = "annex/", "alert/"  # the marks' ids are these, then the entry's
COLUMN_COUNT = Record._fields.index("strays")
_DEFAULTS = {name: Record._field_defaults[name] for name in Record._fields[COLUMN_COUNT:-1]}
_EMPTY = (*_DEFAULTS.values(), ())


def record_of(row: Row) -> Record:
    """From the columns, then the annex or None, and then the stops with commas between them or None."""
    annex, stops = row[-2:]
    if annex is None and stops is None:
        return Record._make(row[:-2] + _EMPTY)
    stored = _DEFAULTS | json.loads(annex or "{}")
    stored["strays"], stored["raised"] = tuple(stored["strays"]), tuple(stored["raised"])
    waiting = tuple(sorted(map(stop_of, json.loads(f"[{stops or ''}]"))))
    return Record._make((*row[:-2], *(stored[name] for name in _DEFAULTS), waiting))


def marks_of(old: Record, new: Record | None) -> list[Mark]:
    if new is None or old[COLUMN_COUNT:-1] == new[COLUMN_COUNT:-1]:
        return []
    annex = Mark(ANNEX + new.id, json.dumps(dict(zip(_DEFAULTS, new[COLUMN_COUNT:-1], strict=True))))
    return [annex] if old.alert == new.alert else [annex, Mark(ALERTS + new.id, new.alert or None)]
