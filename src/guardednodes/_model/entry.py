"""An entry as people see it."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal, Protocol

from .record import Record

EntryStatus = Literal["running", "in_doubt", "done", "failed", "undoing", "undone"]


class Codec(Protocol):
    """Turns payloads into a record's bytes and back. Both raise `LedgerError`."""

    def encode(self, value: Any, what: str) -> bytes: ...
    def decode(self, data: bytes | None, record: Record) -> Any: ...


@dataclass(frozen=True)
class Entry:
    """What the ledger knows of one effect. Its repr leaves the payloads out."""

    id: str
    key: str
    name: str
    parts: tuple[str, ...]
    status: EntryStatus
    generation: int
    attempts: int
    thread_id: str | None
    decision: str | None
    parent: str | None
    pruned: bool
    created_at: datetime
    updated_at: datetime
    first_sent_at: datetime | None
    error: str | None = field(repr=False)
    request: Any = field(repr=False)
    update: Any = field(repr=False)
    snapshot: Any = field(repr=False)
    history: tuple[dict[str, Any], ...] = field(repr=False)


def shown_status(record: Record, gone: bool = False) -> EntryStatus:
    if record.status == "none":
        return "failed"
    return "in_doubt" if gone else record.status


def to_entry(record: Record, codec: Codec, gone: bool = False) -> Entry:
    events = [json.loads(line) for line in record.history.splitlines()]
    return Entry(
        id=record.id,
        key=record.key,
        name=record.name,
        parts=tuple(json.loads(record.parts)),
        status=shown_status(record, gone),
        generation=record.generation,
        attempts=record.attempts,
        thread_id=record.thread_id,
        decision=record.decision or None,
        parent=record.parent,
        pruned=bool(record.pruned),
        created_at=_moment(record.created_at),
        updated_at=_moment(record.updated_at),
        first_sent_at=_moment(record.first_sent_at) if record.first_sent_at else None,
        error=record.error,
        request=codec.decode(record.request, record),
        update=codec.decode(record.result, record),
        snapshot=codec.decode(record.snapshot, record),
        history=tuple({**event, "at": _moment(event["at"])} for event in events),
    )


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
