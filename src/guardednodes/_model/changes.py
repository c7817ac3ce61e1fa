"""Changes to entries and marks. A state changes only here, and only as the tables allow."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

from .machines import ENTRY_MACHINES, Event, IllegalMove
from .record import Record

HOLDER_GONE = "its holder died, or lost its lease, before it recorded an outcome"

_MOVED_BY = {event: [machine for machine in ENTRY_MACHINES if event in machine.events] for event in Event}
_POSITION = {name: index for index, name in enumerate(Record._fields)}
_to_json = json.JSONEncoder(separators=(",", ":"), default=str).encode


class Change(NamedTuple):
    """Set these fields, if the ledger still holds `old`, and add the event to its history."""

    old: Record
    fields: dict[str, Any]
    event: Event
    details: dict[str, Any] | None = None


class Mark(NamedTuple):
    """A value that the ledger keeps beside its entries."""

    id: str
    value: str


def move(record: Record, *events: Event, details: dict[str, Any] | None = None, **fields: Any) -> Change:
    """The change that these events make, with other fields beside. The first event is the one for the history."""
    try:
        for event in events:
            for machine in _MOVED_BY[event]:
                if (end := machine.after(start := machine.read(record), event)) != start:
                    fields.update(machine.write(end))
    except IllegalMove as error:
        raise IllegalMove(f"{record.label}: {error}") from None
    return Change(record, fields, events[0], details)


def holder_gone(record: Record, now: float) -> Change:
    """Nobody saw the attempt end, so it counts as ended when it was first missed."""
    details = {"error": HOLDER_GONE}
    return move(record, Event.LOST, details=details, error=HOLDER_GONE, last_sent=record.attempts, ended_at=now)


def carry_out(change: Change, now: float, version: int, **more: Any) -> Record | None:
    """The record once the change is made, or None if that removes it."""
    old, fields, event, details = change
    if event is Event.REMOVED:
        return None
    status, attempt = fields.get("status", old.status), fields.get("attempts", old.attempts)
    line = _to_json({"at": round(now, 6), "event": event, "status": status, "attempt": attempt, **(details or {})})
    more.update(fields, updated_at=now, history=f"{old.history}{line}\n", version=version)
    if not old.version:
        more["created_at"] = now
    row = list(old)
    for name, value in more.items():
        row[_POSITION[name]] = value
    return Record._make(row)
