"""What a holder's report does to its entry.

Usually the entry is still running under that attempt, and the report just ends it. But a holder that was given up for
lost can report after a verdict, a newer attempt or a rollback. Whatever it knows is then kept: the entry becomes done,
goes back into doubt, or gets an alert for a person.
"""

from __future__ import annotations

from enum import Enum, auto
from typing import Any, NamedTuple

from .._model.changes import Change, alert_if_rolled_back, move
from .._model.history import quoted
from .._model.machines import GENERATION, SENDS, Event
from .._model.predicates import has_late_result, is_counted, is_taken_back, needs_a_person, rests_on_word
from .._model.record import Cause, Record
from .policy import Visit

PROVES_NOTHING = ", which proves nothing: "  # in a doubt's error, before the exception that refused a later send


class Ending(Enum):
    SUCCEEDED = auto()
    LOST = auto()  # it may have happened
    REFUSED = auto()
    NOT_SENT = auto()


class Attempt(NamedTuple):
    """An attempt that has ended. `held` is its entry as its intent left it."""

    visit: Visit
    held: Record
    resent: bool
    ending: Ending
    error: str | None = None
    result: bytes | None = None
    raised: tuple[str, ...] = ()
    had_key: bool = False  # it read its key, or has one of its own
    was_cancelled: bool = False


class Moment(NamedTuple):
    """The attempt's entry when its report is written, and for a follow-up, the entry that it is about."""

    record: Record
    parent: Record | None
    now: float


def change_for(attempt: Attempt, moment: Moment) -> Change:
    if attempt.ending is Ending.SUCCEEDED:
        change = _success(attempt, moment)
    elif attempt.ending is Ending.LOST:
        change = _loss(attempt, moment)
    else:
        change = _refusal(attempt, moment.record)
    status = change.fields.get("status", moment.record.status)
    is_unsettled = status in ("running", "in_doubt") and attempt.ending in (Ending.LOST, Ending.SUCCEEDED)
    if "error" in change.fields:
        change.fields.update(cause=_cause(attempt), raised=attempt.raised if status == "in_doubt" else ())
    if is_unsettled and moment.record.key == attempt.held.key and (event := _against_resend(attempt, moment.record)):
        change.fields.update(move(moment.record, event).fields)
    if moment.record.strays:
        change.fields["strays"] = _other_strays(attempt, moment.record)
    return change


def _cause(attempt: Attempt) -> Cause:
    if attempt.ending is Ending.LOST:
        return "cancelled" if attempt.was_cancelled else "raised"
    if any(name.endswith(".GraphInterrupt") for name in attempt.raised):
        return "asked"
    return "" if attempt.ending is Ending.SUCCEEDED else "refused"


def _against_resend(attempt: Attempt, record: Record) -> Event | None:
    """What a send that may have landed says of its entry's `SENDS`."""
    policy = attempt.visit.policy
    if not attempt.had_key and policy.reconcile is None:
        return Event.KEYLESS
    return Event.UNKEYED if SENDS.read(record) == "keyed" and not (attempt.had_key and policy.dedupes_for) else None


def _success(attempt: Attempt, moment: Moment) -> Change:
    held, record = attempt.held, moment.record
    is_own, alert = record.attempts == held.attempts, _if_suspect(attempt, moment)
    can_decide = record.status in ("failed", "in_doubt") or (is_own and record.status == "running")
    if can_decide and record.key == held.key:
        alert = alert or (alert_if_rolled_back(record, held.attempts) if record.status != "running" else [])
        fields = {"result": attempt.result, "error": attempt.error, "last_sent": max(record.last_sent, held.attempts)}
        return move(record, Event.SUCCEEDED, *alert, details=None if is_own else _whose(held), **fields)
    details = {**_whose(held), "result": quoted(attempt.result) if attempt.result else None}
    if can_decide:  # the entry now has another key, and perhaps another request, so this result is not its own
        error = f"attempt {held.attempts} succeeded late, under the earlier key {held.key}"
        return _dispute(attempt, moment, Event.LOST, details, error=error)
    if record.status != "running":
        return move(record, Event.LATE_SUCCESS, *alert, details=details)
    if record.key == held.key and attempt.result:  # the live holder is left to finish, and will find this
        return move(record, Event.LATE_SUCCESS, *alert, details=details, result=attempt.result)
    return _dispute(attempt, moment, Event.LATE_SUCCESS, details)


def _loss(attempt: Attempt, moment: Moment) -> Change:
    held, record = attempt.held, moment.record
    alert, details = _if_suspect(attempt, moment), {"error": attempt.error}
    if record.status not in ("running", "in_doubt", "failed"):
        return move(record, Event.LATE_FAILURE, *alert, details={**details, **_whose(held)})
    if record.attempts != held.attempts:
        event = Event.LATE_FAILURE if record.status == "running" else Event.LOST
        return _dispute(attempt, moment, event, {**details, **_whose(held)}, error=attempt.error)
    if has_late_result(record):
        return move(record, Event.SUCCEEDED, *alert, details=details, ended_at=moment.now)
    fields = {"error": attempt.error, "last_sent": held.attempts, "ended_at": moment.now}
    return move(record, Event.LOST, *alert, details=details, **fields)


def _refusal(attempt: Attempt, record: Record) -> Change:
    """A refusal proves that this send did nothing. It proves nothing about any other."""
    held, details = attempt.held, {"error": attempt.error}
    is_own, others_may_have_landed = record.attempts == held.attempts, attempt.resent or record.disputed
    if is_own and has_late_result(record):
        return move(record, Event.SUCCEEDED, details=details)
    if is_own and record.status == "running" and others_may_have_landed:
        what = "was refused" if attempt.ending is Ending.REFUSED else "did not start"
        error = f"a {'re-send' if attempt.resent else 'retry'} {what}{PROVES_NOTHING}{attempt.error}"
        return move(record, Event.LOST, details=details, error=error)
    if is_own and record.status in ("running", "in_doubt", "failed") and not others_may_have_landed:
        return move(record, Event.REFUSED, *_fate_of_key(attempt, record), details=details, error=attempt.error)
    contradicts_verdict = is_own and record.status == "done" and not held.last_sent
    alert = [Event.SUSPECTED] if contradicts_verdict else []
    return move(record, Event.LATE_FAILURE, *alert, details={**details, **_whose(held)})


def _fate_of_key(attempt: Attempt, record: Record) -> list[Event]:
    """A stray can still send the key, and a far end that dedupes stops that only if the retry sends it too."""
    if attempt.ending is Ending.NOT_SENT:
        return []
    is_needed = attempt.visit.policy.dedupes_for is not None and _other_strays(attempt, record)
    return [Event.KEY_KEPT if is_needed and GENERATION.read(record) != "spent" else Event.KEY_SPENT]


def _dispute(attempt: Attempt, moment: Moment, event: Event, details: dict[str, Any], **fields: Any) -> Change:
    """An earlier attempt landed, or may have, and what the newer one learns can't rule that out."""
    record = moment.record
    if is_counted(record, attempt.held.attempts):
        late = Event.LATE_SUCCESS if attempt.ending is Ending.SUCCEEDED else Event.LATE_FAILURE
        return move(record, late, Event.SUSPECTED, details=details)
    fields |= {"disputed": record.disputed if needs_a_person(record) else attempt.held.key, "ended_at": moment.now}
    return move(record, event, Event.DISPUTED, *_if_suspect(attempt, moment), details=details, **fields)


def _if_suspect(attempt: Attempt, moment: Moment) -> list[Event]:
    """The alert for a send that landed, or may have, after an undo or beside another send."""
    held, record = attempt.held, moment.record
    if is_taken_back(record) or record.disputed not in (None, held.key):
        return [Event.SUSPECTED]
    if record.attempts == held.attempts:
        may_be_done_by_stray = record.status == "done" and bool(held.strays)
        is_only_send = not (attempt.resent or has_late_result(record) or record.disputed or may_be_done_by_stray)
    else:
        is_only_send = record.status == "failed" and not rests_on_word(record)
    return [] if is_only_send or _is_harmless(attempt, moment) else [Event.SUSPECTED]


def _is_harmless(attempt: Attempt, moment: Moment) -> bool:
    """Whether one more copy of this send changes nothing."""
    (visit, held), record, is_lost = attempt[:2], moment.record, attempt.ending is Ending.LOST
    policy = visit.policy
    landed_by = moment.now + (policy.in_flight_for if is_lost else 0.0)
    is_keyed = attempt.had_key and record.key == held.key and SENDS.read(record) == "keyed"
    if policy.dedupes_for and is_keyed and landed_by < held.first_sent_at + policy.dedupes_for:
        return True
    if not (policy.repeatable and visit.parent and moment.parent):
        return False
    # A second undo is harmless only until the effect is done again, and nothing holds that back once it is settled.
    return moment.parent.key == visit.parent.key and not (is_lost and record.status == "done")


def _other_strays(attempt: Attempt, record: Record) -> tuple[int, ...]:
    return tuple(number for number in record.strays if number != attempt.held.attempts)


def _whose(held: Record) -> dict[str, Any]:
    return {"of_attempt": held.attempts, "key": held.key}
