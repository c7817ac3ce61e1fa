"""Changes to entries and marks. A state changes only here, and only as the tables allow."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

from .history import has_had
from .machines import ENTRY_MACHINES, Event, IllegalMove
from .predicates import UNDOABLE, has_late_result
from .record import Absence, Record

HOLDER_GONE = "its holder died, or lost its lease, before it recorded an outcome"

_MOVED_BY = {event: [machine for machine in ENTRY_MACHINES if event in machine.events] for event in Event}
_POSITION = {name: index for index, name in enumerate(Record._fields)}
to_json = json.JSONEncoder(separators=(",", ":"), default=str).encode


class Change(NamedTuple):
    """Set these fields, if the ledger still holds `old`, and add the first event to its history."""

    old: Record
    fields: dict[str, Any]
    events: tuple[Event, ...]
    details: dict[str, Any] | None = None


class Mark(NamedTuple):
    """A value that the ledger keeps beside its entries. A conditional one is set only if it is still `old`."""

    id: str
    value: str | None  # None removes it
    is_conditional: bool = False
    old: str | None = None


def move(record: Record, *events: Event, details: dict[str, Any] | None = None, **fields: Any) -> Change:
    """The change that these events make, with other fields beside. Where two move one machine, the later decides."""
    moved: dict[str, Any] = {}
    try:
        for event in events:
            for machine in _MOVED_BY[event]:
                if (end := machine.after(start := machine.read(record), event)) != start:
                    moved.update(machine.write(end))
    except IllegalMove as error:
        raise IllegalMove(f"{record.label}: {error}") from None
    return Change(record, moved | fields, events, details)


def holder_gone(record: Record, absence: Absence, now: float) -> Change:
    """Nobody saw the attempt end, so it counts as ended when it was first missed. One that lapsed may yet send."""
    strays = (*record.strays, record.attempts) if absence == "lapsed" else record.strays
    fields: dict[str, Any] = {"last_sent": record.attempts, "ended_at": now, "strays": strays}
    if has_late_result(record):
        return move(record, Event.SUCCEEDED, details={"error": HOLDER_GONE}, **fields)
    return move(record, Event.LOST, details={"error": HOLDER_GONE}, error=HOLDER_GONE, raised=(), **fields)


def alert_if_rolled_back(record: Record, attempt: int) -> list[Event]:
    """The alert for an attempt that proves to have happened, if a rollback has since gone on without it."""
    history_is_lost = record.pruned and record.kind in UNDOABLE
    was_passed_over = history_is_lost or has_had(record, (Event.ROLLED_BACK, Event.PASSED_OVER), attempt)
    return [Event.OUTLIVED] if was_passed_over and record.status != "done" else []


def carry_out(change: Change, now: float, version: int, **more: Any) -> Record | None:
    """The record once the change is made, or None if that removes it."""
    old, fields, (event, *_), details = change
    if event is Event.REMOVED:
        return None
    status, attempt = fields.get("status", old.status), fields.get("attempts", old.attempts)
    line = to_json({"at": round(now, 6), "event": event, "status": status, "attempt": attempt, **(details or {})})
    more.update(fields, updated_at=now, history=f"{old.history}{line}\n", version=version)
    if not old.version:
        more["created_at"] = now
    row = list(old)
    for name, value in more.items():
        row[_POSITION[name]] = value
    return Record._make(row)
