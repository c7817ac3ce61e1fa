"""From the stored record to the entry that people see."""

from __future__ import annotations

import json
from datetime import UTC, datetime
from typing import Any, Protocol

from .entry import Entry, EntryStatus
from .record import Record


class Codec(Protocol):
    """Turns payloads into a record's bytes and back. Both raise `LedgerError`."""

    def encode(self, value: Any, what: str) -> bytes: ...
    def decode(self, data: bytes | None, record: Record) -> Any: ...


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
