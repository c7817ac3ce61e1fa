"""An entry of format 1, as a record.

Beside a row of columns, that format kept an entry's state in its history, in the wording of its error, in its holder's
name, and in marks: an *annex* of later fields, and one for each stopped thread. The first release wrote none of those
marks.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .._model.changes import HOLDER_GONE, carry_out, move, to_json
from .._model.history import FOLDED, Line, events
from .._model.machines import Event
from .._model.predicates import UNDOABLE
from .._model.record import Cause, Record, Stop
from .._model.stops import place
from .._protocol.journal import JOURNALS

ANNEX, ALERTS, STOPS = "annex/", "alert/", "stop/"  # such a mark's id is this, the entry's id, and for a stop a suffix
_RENAMED = {"sent": "last_sent", "spent": "key_spent", "redo": "may_repeat", '"rollback"': "claim"}
_AS_NAMED = """id name parts kind key parent status generation attempts unconfirmed repeats pruned decision holder
    thread_id fingerprint error created_at updated_at started_at first_sent_at ended_at lease_until not_before version
    history""".split()  # noqa: SIM905
COLUMNS = (*_AS_NAMED, *_RENAMED)  # all but the payloads
_DEFAULT_LEASE = 30.0
_AFTER_DONE = (Event.REPEAT, Event.EXPIRED)
_REFUSED = ("a re-send ", "a retry ")


def record_of(row: Sequence[Any], annex: str | None, stops: Iterable[str]) -> Record:
    """From its `COLUMNS`, and the values of its marks."""
    fields = dict(zip((*_AS_NAMED, *_RENAMED.values()), row, strict=True))
    fields |= {name: tuple(it) if type(it) is list else it for name, it in json.loads(annex or "{}").items()}
    holder, _, lease = (fields["holder"] or "").partition("/")
    if holder:
        fields |= {"holder": holder, "lease": float(lease or _DEFAULT_LEASE)}
    record = Record(**fields, stops=tuple(sorted(_stop_of(json.loads(stop)) for stop in stops)))
    lines = events(record)
    record = record._replace(**fields_in_history(record, lines))
    return _in_doubt_if_late(record, _since_intent(lines)) if record.status == "failed" else record


def effects_if_journal(text: str) -> list[str] | None:
    """A mark's id does not say what it is, but a journal's shape does: a rank, its effects, and its rollbacks."""
    match json.loads(text):
        case [int() | float(), dict(effects), dict()]:
            return list(effects)
    return None


def renamed_if_custody(text: str) -> str | None:
    """The value of a custody mark that names a journal, with that journal's new id."""
    match json.loads(text):
        case [int(made), int(undos), str(maker), wanted, unwanted]:
            return to_json([made, undos, JOURNALS + maker, wanted, unwanted])
    return None


def _stop_of(stored: Mapping[str, Any]) -> Stop:
    return Stop(**{name: stored[name] for name in Stop._fields if name in stored})


def _since_intent(lines: list[Line]) -> list[Line]:
    starts = [n for n, line in enumerate(lines) if line["event"] in (Event.INTENT, *_AFTER_DONE)]
    return lines[max(starts, default=0) :]


def fields_in_history(record: Record, lines: list[Line]) -> dict[str, Any]:
    """A folded history kept the latest line of each kind, and the order of those."""
    latest = {line["event"]: line for line in lines}
    attempts = {event: line["attempt"] for event, line in latest.items()}
    lately, is_lost = _since_intent(lines), record.pruned and record.kind in UNDOABLE
    start = next((it for it in reversed(lines) if it["event"] in (Event.INTENT, Event.RESENT, *_AFTER_DONE)), None)
    fields = {
        "revision": len(lines),
        "pages": latest.get(FOLDED, {}).get("pages", 0),
        "cause": _cause_of(record),
        "holder_at": start and place(start.get("thread", record.thread_id), start, start["at"]),
        "repeated_in": max(attempts.get(event, -1) for event in _AFTER_DONE),
        "undone_in": attempts.get(Event.UNDONE, -1),
        "rolled_back_in": record.attempts if is_lost else attempts.get(Event.ROLLED_BACK, -1),
        "passed_over_in": attempts.get(Event.PASSED_OVER, -1),
        "doubts": sum((line["event"] == Event.LOST) + ("outlasted_lease" in line) for line in lately),
        "was_denied": int(Event.NOT_APPLIED in latest),
        "answered": tuple(f"{line['event']} {line['seen']}" for line in lines if "seen" in line),
    }
    for revision, line in enumerate(lately, len(lines) - len(lately) + 1):
        if line["event"] == Event.APPLIED:
            by_person = line["by"] != "reconcile" or "reason" in line
            fields |= {"applied_by": "person" if by_person else "reconcile", "applied_in": revision}
    return fields


def _cause_of(record: Record) -> Cause:
    if record.status != "in_doubt" or not (error := record.error):
        return ""
    if error.startswith(("CancelledError", "KeyboardInterrupt")):
        return "cancelled"
    return "holder_gone" if error == HOLDER_GONE else "refused" if error.startswith(_REFUSED) else "raised"


def _in_doubt_if_late(record: Record, lately: list[Line]) -> Record:
    """The first release only noted a late success beside a refusal, and left the entry failed. It is a doubt."""
    found = [line for line in lately if line["event"] in (Event.LATE_SUCCESS, Event.NOT_APPLIED)]
    if not found or found[-1]["event"] == Event.NOT_APPLIED or record.repeated_in > found[-1]["of_attempt"]:
        return record
    key, at = found[-1]["key"], record.updated_at
    error = f"an attempt succeeded late, under key {key}"
    change = move(record, Event.LOST, Event.DISPUTED, details={"error": error}, disputed=key, error=error, ended_at=at)
    return carry_out(change, at, record.version + 1) or record
