"""From the stored record to the entry that people see."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, Protocol

from .changes import HOLDER_GONE
from .entry import Entry, EntryStatus
from .history import events
from .machines import SENDS
from .predicates import needs_a_person
from .record import Absence, Record, awaited_follow_up
from .secrets import as_read
from .stops import stops_on

WITH_TEXT = "guardednodes_result"  # the one field of a tool's result that reads differently once it has been stored
_ALERTS = {
    "outlived": "It happened after all, though its rollback or mirror had finished without it, so it still stands.",
    "suspected": "A late report shows that it may have happened twice, after its undo, or not as a verdict said.",
}


class Codec(Protocol):
    """Turns payloads into a record's bytes and back. Both raise `LedgerError`."""

    def encode(self, value: Any, what: str) -> bytes: ...
    def decode(self, data: bytes | None, record: Record) -> Any: ...


def with_text(stored: Any) -> tuple[Any, Any]:
    """A stored result, and what a model was told of it. They differ only under `WITH_TEXT`."""
    if type(stored) is dict and stored.keys() == {WITH_TEXT}:
        value, told = stored[WITH_TEXT]
        return value, told
    return stored, stored


def shown_status(record: Record, gone: Absence | None = None) -> EntryStatus:
    if record.status == "none":
        return "failed"
    return "in_doubt" if gone else record.status


def alert_of(record: Record) -> str | None:
    """Why a person should look at the far end, whatever the status says."""
    dispute = f"Its earlier key {record.disputed} was sent late, and may have landed." if needs_a_person(record) else ""
    return f"{dispute} {_ALERTS.get(record.alert, '')}".strip() or None


def how_to_search(record: Record) -> str:
    """For a person. The guard can't see whether a key was sent, and one that is missed would pass for "not applied"."""
    by_key = f" The far end has key {record.key} only if the effect sends current_key()."
    return f"Search by what it sends.{'' if SENDS.read(record) == 'keyless' else by_key}"


def seen_token(records: Mapping[str, Record], id: str, gone: Mapping[str, Absence | None]) -> str:
    """A digest of all that a person's verdict on the entry rests on. `records` has the follow-up that it awaits, too.

    It stays the same when the loss of a holder, which was plain to see already, is written down, but not when that
    holder renews its lease. It needs no payload: a result only changes by a verdict, once it is there.
    """

    def facts(record: Record) -> list[object]:
        absence = gone.get(record.id)
        if record.status == "in_doubt" and record.cause == "holder_gone":
            absence = "lapsed" if record.attempts in record.strays else "dead"
        holder = [absence, absence == "lapsed" and record.lease_until]
        outcome = [shown_status(record, gone.get(record.id)), record.result is not None, record.applied_in or None]
        warnings = [record.disputed, record.alert and record.revision]
        return [record.id, record.key, record.attempts, *holder, *outcome, *warnings]

    awaited = awaited_follow_up(records[id])
    about = [facts(records[id]), awaited and facts(records.get(awaited.id, awaited))]
    return hashlib.sha256(repr(about).encode()).hexdigest()[:12]


def without_payloads(record: Record) -> Record:
    return record._replace(request=None, result=None, snapshot=None)


def to_entry(record: Record, codec: Codec, gone: Absence | None = None, seen: str | None = None) -> Entry:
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
        error=HOLDER_GONE if gone else record.error,
        request=as_read(codec.decode(record.request, record)),
        update=with_text(codec.decode(record.result, record))[0],
        snapshot=codec.decode(record.snapshot, record),
        history=tuple({**event, "at": _moment(event["at"])} for event in events(record)),
        alert=alert_of(record),
        seen=seen or seen_token({record.id: record}, record.id, {record.id: gone}),
        stopped_threads=tuple(sorted(stops_on(record, gone))),
        owner=record.owner,
        erased=bool(record.erased),
    )


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
