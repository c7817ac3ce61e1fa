"""Changes to entries and marks. A state changes only here, and only as the tables allow."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

from .machines import ENTRY_MACHINES, Event, IllegalMove
from .predicates import has_late_result
from .record import Absence, Record
from .stops import outlasting

HOLDER_GONE = "its holder died, or lost its lease, before it recorded an outcome"
VERSIONS_KEPT = 8

_MOVED_BY = {event: [machine for machine in ENTRY_MACHINES if event in machine.events] for event in Event}
_NOTED_IN = {
    Event.REPEAT: "repeated_in",
    Event.EXPIRED: "repeated_in",
    Event.UNDONE: "undone_in",
    Event.ROLLED_BACK: "rolled_back_in",
    Event.PASSED_OVER: "passed_over_in",
}
_POSITION = {name: index for index, name in enumerate(Record._fields)}
to_json = json.JSONEncoder(separators=(",", ":"), default=str).encode


class Change(NamedTuple):
    """Set these fields, if the ledger still holds `old`. The first event, if there is one, goes into its history."""

    old: Record
    fields: dict[str, Any]
    events: tuple[Event, ...] = ()
    details: dict[str, Any] | None = None


class Mark(NamedTuple):
    """A value that the ledger keeps beside its entries. A conditional one is set only if it is still `old`."""

    id: str
    value: str | None  # None removes it
    thread: str | None = None  # the one that it is about
    is_conditional: bool = False
    old: str | None = None


class StoredMark(NamedTuple):
    """As a scan gives it."""

    id: str
    value: str
    thread: str | None
    updated_at: float

    def changed_to(self, value: str | None) -> list[Mark]:
        """The write that gives it this value, if it has another, and is still as it was."""
        return [] if value == self.value else [Mark(self.id, value, self.thread, is_conditional=True, old=self.value)]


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
    if events[0] is Event.LOST:
        moved["doubts"] = record.doubts + 1
    elif field := _NOTED_IN.get(events[0]):
        moved[field] = fields.get("attempts", record.attempts)
    if record.status == "in_doubt" and "status" in moved:
        moved["stops"] = outlasting(record)
    return Change(record, moved | fields, events, details)


def holder_gone(record: Record, absence: Absence, now: float) -> Change:
    """Nobody saw the attempt end, so it counts as ended when it was first missed. One that lapsed may yet send."""
    strays = (*record.strays, record.attempts) if absence == "lapsed" else record.strays
    fields: dict[str, Any] = {"last_sent": record.attempts, "ended_at": now, "strays": strays}
    details = {"error": HOLDER_GONE}
    if has_late_result(record):
        return move(record, Event.SUCCEEDED, details=details, stops=outlasting(record), **fields)
    return move(record, Event.LOST, details=details, error=HOLDER_GONE, cause="holder_gone", raised=(), **fields)


def outlasted(outcome: Change) -> Change:
    """The outcome of an attempt whose lease could have lapsed for a time, so that somebody may have seen a doubt."""
    doubts = outcome.fields.get("doubts", outcome.old.doubts) + 1
    details = {**(outcome.details or {}), "outlasted_lease": True}
    return outcome._replace(fields={**outcome.fields, "doubts": doubts}, details=details)


def renewal(record: Record, holder: str, now: float) -> Change | None:
    """The change that renews this holder's lease, if the entry is still its own.

    A holder that was given up for lost, say in an outage, shows by this that its attempt has not ended.
    """
    until = now + record.lease
    if record.holder == holder and record.status == "running":
        return Change(record, {"lease_until": until})
    if record.holder == holder and record.status == "in_doubt" and record.cause == "holder_gone":
        return Change(record, {"lease_until": until, "ended_at": until})
    return None


def alert_if_rolled_back(record: Record, attempt: int) -> list[Event]:
    """The alert for an attempt that proves to have happened, if a rollback has since gone on without it."""
    was_passed_over = max(record.rolled_back_in, record.passed_over_in) >= attempt
    return [Event.OUTLIVED] if was_passed_over and record.status != "done" else []


def carry_out(change: Change, now: float, version: int, **more: Any) -> Record | None:
    """The record once the change is made, or None if that removes it.

    A lease that is only made longer keeps the version, so that it spoils no other write, its own holder's least of all.
    """
    old, fields, events, details = change
    if Event.REMOVED in events:
        return None
    more.update(fields)
    if events:
        status, attempt = fields.get("status", old.status), fields.get("attempts", old.attempts)
        line = {"at": round(now, 6), "event": events[0], "status": status, "attempt": attempt, **(details or {})}
        history = f"{fields.get('history', old.history)}{to_json(line)}\n"
        more.update(updated_at=fields.get("updated_at", now), history=history, revision=old.revision + 1)
    if not old.version:
        more.update(version=version, created_at=now)
    elif more.keys() != {"lease_until"}:
        more.update(version=version, earlier=(*old.earlier, old.version)[-VERSIONS_KEPT:])
    row = list(old)
    for name, value in more.items():
        row[_POSITION[name]] = value
    return Record._make(row)
