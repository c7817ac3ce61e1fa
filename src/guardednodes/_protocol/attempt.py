"""One attempt: the intent, the effect, and then its outcome."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from .._model.changes import Change, Mark, move
from .._model.errors import LedgerError
from .._model.machines import GENERATION, Event
from .._model.predicates import is_committed
from .._model.record import Record
from .._model.text import summary
from .._model.verdicts import NotApplied
from .doubt import escalate
from .ops import LOOK_AGAIN, Act, Next, NotStarted, Steps, Write
from .outcome import Failure, accepted, record_failure, record_success
from .policy import Outcome, Visit


def intent(visit: Visit, record: Record, now: float, snapshot: bytes | None, request: bytes | None) -> Change:
    """The change that starts a fresh attempt."""
    new_key = _needs_new_key(visit, record)
    generation = record.generation + new_key
    key = visit.key(generation)
    events = [Event.REPEAT if record.status == "done" else Event.INTENT, Event.NEW_KEY if new_key else Event.SAME_KEY]
    if record.kind == "isolated" and is_committed(record):
        events.append(Event.RESTAGED)  # the new stage is owed a promote
    return move(
        record,
        *events,
        details={"key": key, **(visit.origin or {})},
        kind=visit.policy.kind,
        key=key,
        generation=generation,
        attempts=record.attempts + 1,
        repeats=record.repeats + record.may_repeat,
        thread_id=visit.thread_id,
        fingerprint=visit.fingerprint,
        error=None,
        request=request,
        result=None,
        snapshot=snapshot,
        started_at=now,
        first_sent_at=record.first_sent_at if record.attempts and not new_key else now,
        not_before=0.0,
    )


def _needs_new_key(visit: Visit, record: Record) -> bool:
    """A key that the far end has seen is sent again only with a request that is known to be the same."""
    return GENERATION.read(record) != "usable" or (record.attempts > 0 and record.fingerprint != visit.fingerprint)


def resend(visit: Visit, record: Record) -> Change:
    """The change that sends a doubt again, under the same key."""
    # An undo that runs again may have a stray copy under way, which the next do must not run into.
    stray = record.ended_at + visit.policy.in_flight_for if visit.policy.repeatable else 0.0
    return move(record, Event.RESENT, details=dict(visit.origin or {}), attempts=record.attempts + 1, not_before=stray)


def attempt(
    visit: Visit, change: Change, needs: Sequence[Record], marks: Sequence[Mark]
) -> Steps[Outcome | Literal[Next.LOOK_AGAIN]]:
    """Record the intent, act, and record the outcome."""
    assert visit.act is not None
    written = yield Write("intent", [change], needs, marks)
    if not written:
        return LOOK_AGAIN
    held: Record = written[0]
    resent = change.event is Event.RESENT
    try:
        result = yield Act(visit.act, visit.act_is_async, visit.policy.name, held.key)
    except GeneratorExit:
        raise
    except NotStarted as stopped:
        error, how = stopped.reason, Failure.NOT_SENT
    except BaseException as raised:
        error, how = raised, Failure.REFUSED if _proves_not_applied(visit, raised) else Failure.LOST
    else:
        if isinstance(result, NotApplied):
            return (yield from _returned_refusal(visit, held, result, resent))
        return (yield from record_success(visit, held, result))
    ended = yield from record_failure(held, how, summary(error), resent)
    if not (resent and how is not Failure.LOST and ended and isinstance(error, Exception)):
        raise error
    return (yield from _after_refused_resend(visit, ended))


def _returned_refusal(
    visit: Visit, held: Record, refusal: NotApplied, resent: bool
) -> Steps[Outcome | Literal[Next.LOOK_AGAIN]]:
    ended = yield from record_failure(held, Failure.REFUSED, "the effect returned NotApplied", resent)
    if not resent:
        return Outcome("refused", accepted(visit.label, visit.policy.accept, refusal.update), held.key)
    if ended is None:
        raise LedgerError(f"{visit.label} is in doubt, and the ledger can't be written. Run again later.")
    return (yield from _after_refused_resend(visit, ended))


def _after_refused_resend(visit: Visit, record: Record) -> Steps[Literal[Next.LOOK_AGAIN]]:
    """A refused re-send proves nothing about the first send."""
    if record.status == "in_doubt":
        yield from escalate(visit, record)
    return LOOK_AGAIN


def _proves_not_applied(visit: Visit, error: BaseException) -> bool:
    try:
        return bool(visit.policy.proves_not_applied(error))
    except Exception:
        return False  # a predicate that breaks proves nothing
