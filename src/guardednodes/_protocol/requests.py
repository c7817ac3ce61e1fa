"""A visit's request: how it is stored, and the error when its key is taken by another."""

from __future__ import annotations

import contextlib
import reprlib
from typing import Any

from .._model.errors import InvalidKey, KeyConflict, LedgerError
from .._model.fingerprint import differing_fields, fingerprint, is_spelling_of, plain
from .._model.predicates import has_other_request
from .._model.record import Record
from .policy import Visit

CONFLICT = "with another request, so this one was not sent"
_STANDING = {
    "done": "was already done",
    "running": "is already running",
    "in_doubt": "may already be done",
    "failed": "may still be sent, by a worker that lost its lease,",
}
_FOR_A_MODEL = {
    "done": "The first one stands. If the user wants it changed, tell them so.",
    "failed": "Do not retry it. Tell the user that a person has to check it.",
    **dict.fromkeys(["running", "in_doubt"], "To learn its outcome, make the call again with the first request."),
}
_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 120
_brief.maxdict = _brief.maxlist = 12


def stored_request(visit: Visit) -> bytes | None:
    if visit.parent:
        return visit.parent.request
    if visit.fingerprint is None:
        return None
    what = f"{visit.label} did not start: its request"
    try:
        return visit.codec.encode(visit.request, what)
    except LedgerError:  # such as an integer over 64 bits
        return visit.codec.encode(plain(visit.request), what)


def is_changed(visit: Visit, record: Record) -> bool:
    if not has_other_request(record, visit.fingerprint):
        return False
    with contextlib.suppress(InvalidKey, LedgerError):
        whole = fingerprint(visit.request)  # with any values that a factory made up
        return record.fingerprint != whole and (record.request is None or not _is_respelt(visit, record, whole))
    return True


def _is_respelt(visit: Visit, record: Record, whole: str) -> bool:
    """A checkpoint respells a few values, such as a set of tuples. Either request may have come through one."""
    first = _first_request(visit, record)
    if fingerprint(first) == whole:
        return True
    is_as_it_was = fingerprint(first) == record.fingerprint  # so it lost nothing in being stored
    return is_as_it_was and is_spelling_of(first, visit.request)


def _first_request(visit: Visit, record: Record) -> Any:
    """An entry that the first release made may have injected arguments in it."""
    first = visit.codec.decode(record.request, record)
    return {k: v for k, v in first.items() if k not in visit.injected} if type(first) is dict else first


def conflict(visit: Visit, record: Record) -> KeyConflict:
    advice = visit.advice or "A new effect needs a new key; on_change='keep' lets the first request stand."
    if record.status in ("in_doubt", "running"):  # a new key could make it twice
        advice = "Settle that first: run it again with the first request, which gives its result or says what to do."
    elif record.status == "failed":
        advice = f"Once that worker is known to be dead, ledger.redo({record.id!r}) moves the entry to a new key."
    if visit.call_label:
        advice = _FOR_A_MODEL[record.status]
    if record.request is None:
        detail = f"Its first request has been {'erased' if record.erased else 'pruned'}."
    else:
        first = _first_request(visit, record)
        fields = differing_fields(first, visit.request)
        where = f"They differ in {', '.join(fields)}. " if fields else ""
        values = f"First: {_brief.repr(plain(first))}. Now: {_brief.repr(plain(visit.request))}."
        detail = where + (f"ledger.get({record.id!r}).request is the first." if visit.is_private else values)
    return KeyConflict(f"{visit.told_as} {_STANDING[record.status]} {CONFLICT}. {detail} {advice}")


def anothers(visit: Visit, record: Record) -> KeyConflict:
    """For a model, which learns nothing of the other conversation's request or result."""
    verb = "done" if record.status == "done" else "started"
    error = KeyConflict(f"This was {verb} in another conversation, so nothing was done now. Do not retry it.")
    error.add_note(
        f"To keep users apart, put from_context('user_id') in the key of {visit.policy.name}. To let one user's "
        "conversations share it, give the ledger owner=from_context('user_id'), or for everyone's, pass shared=True."
    )
    return error
