"""A record as it is stored: columns for what is searched or is large, and the other fields as one JSON object."""

from __future__ import annotations

import json
from collections.abc import Sequence
from itertools import compress
from operator import attrgetter, ne
from typing import Any

from .._model.changes import to_json
from .._model.predicates import is_bare, is_open
from .._model.record import Record, Stop

PAYLOADS = ("request", "result", "snapshot")
CHANGING = ("version", "status", "thread_id", "owner", "updated_at")
COLUMNS = ("id", "name", "created_at", *CHANGING, "lease_until", "history", *PAYLOADS)
_FIELDS = tuple(name for name in Record._fields if name not in COLUMNS)
_DEFAULTS = tuple(map(Record._field_defaults.get, _FIELDS))
_TUPLES = frozenset(name for name in _FIELDS if Record._field_defaults.get(name) == ())
_fields_of = attrgetter(*_FIELDS)
columns_of, changing_of = attrgetter(*COLUMNS), attrgetter(*CHANGING)


def worked_out(record: Record) -> tuple[str, bool, bool]:
    """Its `fields`, `is_open` and `is_bare`. The JSON leaves defaults out, and is ASCII, so any text can be stored."""
    values = _fields_of(record)
    fields = dict(compress(zip(_FIELDS, values, strict=True), map(ne, values, _DEFAULTS)))
    return to_json(fields), is_open(record), is_bare(record)


def record_of(row: Sequence[Any]) -> Record:
    """From its `COLUMNS`, and then its `fields`."""
    fields = json.loads(row[-1])
    for name in _TUPLES.intersection(fields):
        fields[name] = tuple(map(Stop._make, fields[name]) if name == "stops" else fields[name])
    if "holder_at" in fields:
        fields["holder_at"] = Stop._make(fields["holder_at"])
    fields.update(zip(COLUMNS, row, strict=False))
    return Record(**fields)
