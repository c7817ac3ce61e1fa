"""What an entry's history says. Released workers write these events too, so the answers hold in a mixed fleet.

An answer may rest only on the latest event of each kind, since `folding.py` drops the others.
"""

from __future__ import annotations

import json
from typing import Any

from .machines import Event
from .record import Record

RECONCILE = "reconcile"  # the `by` of a verdict that no person gave
OUTLASTED_LEASE = "outlasted_lease"  # on an outcome: its lease could have lapsed for a time, with nobody noting that
_AFTER_DONE = (Event.REPEAT, Event.EXPIRED)


def events(record: Record) -> list[dict[str, Any]]:
    return [json.loads(line) for line in record.history.splitlines()]


def _since_intent(record: Record) -> list[dict[str, Any]]:
    found = events(record)
    starts = [index for index, event in enumerate(found) if event["event"] in (Event.INTENT, *_AFTER_DONE)]
    return found[max(starts, default=0) :]


def last_start(record: Record) -> dict[str, Any] | None:
    """The line with which the present attempt began."""
    starts = (Event.INTENT, Event.RESENT, *_AFTER_DONE)
    return next((event for event in reversed(events(record)) if event["event"] in starts), None)


def was_doubted(record: Record) -> bool:
    """Somebody may have seen its effect in doubt."""
    return any(event["status"] == "in_doubt" or OUTLASTED_LEASE in event for event in _since_intent(record))


def has_had_two_doubts(record: Record) -> bool:
    """A look at the far end for an earlier doubt may be out of date: it was sent again, or has ended since."""
    reports = [event for event in _since_intent(record) if event["event"] == Event.LOST]
    return record.attempts > 1 or len(reports) > 1 or any(OUTLASTED_LEASE in event for event in reports)


def unheeded_success(record: Record) -> str | None:
    """The key of a late success that a released worker noted beside a refusal, and that no verdict has covered."""
    if record.status != "failed" or Event.LATE_SUCCESS not in record.history:
        return None
    found = [event for event in _since_intent(record) if event["event"] in (Event.LATE_SUCCESS, Event.NOT_APPLIED)]
    if not found or found[-1]["event"] == Event.NOT_APPLIED or is_counted(record, found[-1]["of_attempt"]):
        return None
    key: str = found[-1]["key"]
    return key


def is_counted(record: Record, attempt: int) -> bool:
    """That attempt's effect was recorded as done, and a redo or an expiry has started another since."""
    return has_had(record, _AFTER_DONE, attempt + 1)


def is_done_on_word(record: Record) -> bool:
    """It is done because a person said so, and its result is the one that they gave."""
    verdict = last_applied(record)
    return record.status == "done" and verdict is not None and (verdict["by"] != RECONCILE or "reason" in verdict)


def last_applied(record: Record) -> dict[str, Any] | None:
    """The latest verdict that the present attempt was applied."""
    found = _since_intent(record) if Event.APPLIED in record.history else []
    return next((event for event in reversed(found) if event["event"] == Event.APPLIED), None)


def has_had(record: Record, kinds: tuple[Event, ...], since_attempt: int) -> bool:
    return any(event["event"] in kinds and event["attempt"] >= since_attempt for event in events(record))
