"""An entry as the ledger stores it, and the one table of how its status may change."""

from __future__ import annotations

import json
from typing import Any, Literal, NamedTuple

from .errors import label
from .keys import derive

Status = Literal["none", "running", "in_doubt", "done", "failed", "undoing", "undone"]
Kind = Literal["irreversible", "reversible", "isolated", "tool", "undo", "discard", "promote"]
Decision = Literal["", "committing", "committed", "rolling_back", "mirroring", "mirrored"]

UNFINISHED: tuple[Decision, ...] = ("committing", "rolling_back", "mirroring")
COMMITTED: tuple[Decision, ...] = ("committing", "committed")
MIRRORED: tuple[Decision, ...] = ("mirroring", "mirrored")

# "none" is a key that was never tried. It is stored only to carry a decision about its whole job.
TRANSITIONS: dict[tuple[Status, str], Status] = {
    ("none", "intent"): "running",
    ("none", "applied"): "done",
    ("none", "cancelled"): "undone",
    ("running", "succeeded"): "done",
    ("running", "refused"): "failed",
    ("running", "lost"): "in_doubt",
    ("in_doubt", "resent"): "running",
    ("in_doubt", "succeeded"): "done",
    ("in_doubt", "applied"): "done",
    ("in_doubt", "refused"): "failed",
    ("in_doubt", "not_applied"): "failed",
    ("in_doubt", "lost"): "in_doubt",
    ("in_doubt", "undo"): "undoing",
    ("failed", "intent"): "running",
    ("failed", "succeeded"): "done",
    ("failed", "applied"): "done",
    ("failed", "refused"): "failed",
    ("failed", "lost"): "in_doubt",
    ("failed", "cancelled"): "undone",
    ("done", "applied"): "done",
    ("done", "repeat"): "running",
    ("done", "undo"): "undoing",
    ("undoing", "undone"): "undone",
    ("undone", "intent"): "running",
}


class Record(NamedTuple):
    """One row of the ledger, a field for each column. Times are the database's, in epoch seconds."""

    id: str
    name: str
    parts: str  # a JSON array
    kind: Kind
    key: str
    parent: str | None = None  # the entry that this one undoes, discards or promotes
    status: Status = "none"
    generation: int = 0
    attempts: int = 0
    sent: int = 0  # the last attempt that may have reached the far end
    spent: int = 0  # the next attempt needs a new generation
    unconfirmed: int = 0  # failed on a person's word, which must still wait out in_flight_for
    redo: int = 0  # a repeat is permitted
    repeats: int = 0  # earlier generations that were done, and still stand
    pruned: int = 0
    decision: Decision = ""
    rollback: str = ""  # tells one rollback of this entry from the next
    holder: str | None = None
    thread_id: str | None = None
    fingerprint: str | None = None
    error: str | None = None
    request: bytes | None = None
    result: bytes | None = None
    snapshot: bytes | None = None
    created_at: float = 0.0
    updated_at: float = 0.0
    started_at: float = 0.0  # of the last intent; a re-send keeps it
    first_sent_at: float = 0.0  # of this key
    ended_at: float = 0.0  # of attempt `sent`
    lease_until: float = 0.0
    not_before: float = 0.0  # until then, a stray copy of an undo may land
    history: str = ""  # a JSON object a line
    version: int = 0  # random, and new with each write; 0 while the record is not stored

    @property
    def label(self) -> str:
        return label(self.name, json.loads(self.parts))


class Change(NamedTuple):
    """Set these fields, if the ledger still holds `old`, and add the event to its history. No fields: remove it."""

    old: Record
    fields: dict[str, Any]
    event: str
    details: dict[str, Any] | None = None


def move(record: Record, event: str, details: dict[str, Any] | None = None, **fields: Any) -> Change:
    """A change of status, by the table."""
    fields["status"] = TRANSITIONS[record.status, event]
    return Change(record, fields, event, details)


def note(record: Record, event: str, details: dict[str, Any] | None = None, **fields: Any) -> Change:
    """A change that keeps the status."""
    fields["status"] = record.status
    return Change(record, fields, event, details)


HOLDER_GONE = "its holder died, or lost its lease, before it recorded an outcome"


def holder_gone(record: Record, now: float) -> Change:
    """Nobody saw the attempt end, so it counts as ended when it was first missed."""
    return move(record, "lost", {"error": HOLDER_GONE}, error=HOLDER_GONE, sent=record.attempts, ended_at=now)


def follow_up(record: Record, kind: Kind) -> Record:
    """The blank record of an entry's undo, discard or promote. Each generation has its own."""
    name = f"{record.name}:{kind}"
    key = derive(name, [record.key])
    return Record(key, name, record.parts, kind, key, record.id, thread_id=record.thread_id)


def reversal(record: Record) -> Kind:
    """The follow-up that takes this entry's effect back."""
    return "discard" if record.kind == "isolated" else "undo"
