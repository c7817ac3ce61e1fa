"""One attempt: the intent, the effect, and then its outcome."""

from __future__ import annotations

import contextlib
import logging
import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Literal

from .._model.changes import Change, Mark, move
from .._model.errors import EffectPaused, LedgerError, class_names, is_cancellation, leaves
from .._model.machines import GENERATION, SENDS, Event
from .._model.predicates import is_committed, is_taken_back
from .._model.record import Record, Stop
from .._model.stops import place
from .._model.text import summary
from .._model.verdicts import NotApplied
from .doubt import escalate
from .ops import LOOK_AGAIN, Act, KeyUse, Next, NotStarted, Read, Seen, Sleep, Steps, Write, report
from .outcome import accepted, record_failure, record_success
from .pausing import act_unless_paused
from .policy import Outcome, Policy, Visit
from .reports import Attempt, Ending

_WITH_NO_ERROR = {Ending.REFUSED: "the effect returned NotApplied", Ending.NOT_SENT: "dedupes_for had run out"}
_SHOWN = ("thread", "task", "checkpoint", "step", "root")  # of where an attempt was made, in its history
_LOOKS_FOR = 600.0  # seconds for which a write that was held up on its way may still land
_KEY_UNREAD = (
    "it has dedupes_for=, but succeeded without reading current_key(), so a re-send after a crash could repeat it. "
    "Send that key, or pass own_key=True if the far end deduplicates on an id of your own"
)


def intent(visit: Visit, record: Record, now: float, snapshot: bytes | None, request: bytes | None) -> Change:
    """The change that starts a fresh attempt."""
    is_repeat = record.status == "done"
    new_key = is_repeat or _needs_new_key(visit, record, now)
    generation = record.generation + new_key
    key = visit.key(generation)
    start = Event.INTENT if not is_repeat else Event.REPEAT if record.may_repeat else Event.EXPIRED
    events = [start, Event.NEW_KEY if new_key else Event.SAME_KEY]
    if new_key or not record.strays:
        events.append(Event.KEYED if visit.policy.dedupes_for else Event.UNKEYED)
    elif not visit.policy.dedupes_for and SENDS.read(record) == "keyed":  # a stray's send is unsettled too
        events.append(Event.UNKEYED)
    if record.kind == "isolated" and is_committed(record):
        events.append(Event.RESTAGED)  # the new stage is owed a promote
    return move(
        record,
        *events,
        details={"key": key, **_shown(visit.origin)},
        holder_at=_place_of(visit, now),
        parts=visit.blank().parts if record.erased else record.parts,
        kind=visit.policy.kind,
        key=key,
        generation=generation,
        attempts=record.attempts + 1,
        repeats=record.repeats + (is_repeat or record.may_repeat),
        thread_id=visit.thread_id,
        owner=visit.owner or (record.owner if visit.thread_id and visit.thread_id == record.thread_id else None),
        fingerprint=visit.fingerprint,
        error=None,
        doubts=0,
        applied_by="",
        applied_in=0,
        request=request,
        result=None,
        snapshot=snapshot,
        started_at=now,
        first_sent_at=record.first_sent_at if record.attempts and not new_key else now,
        not_before=0.0,
        strays=() if new_key else record.strays,
        disputed=None,
    )


def _place_of(visit: Visit, now: float) -> Stop | None:
    return place((visit.origin or {}).get("thread", visit.thread_id), visit.origin, now)


def _shown(origin: Mapping[str, Any] | None) -> dict[str, Any]:
    return {name: origin[name] for name in _SHOWN if name in origin} if origin else {}


def is_key_held(policy: Policy, record: Record, now: float) -> bool:
    """A stray may still send the key of this failed entry, and the far end would still know it for a repeat."""
    if not record.strays or record.status != "failed" or GENERATION.read(record) == "spent":
        return False
    return policy.dedupes_for is not None and now < record.first_sent_at + policy.dedupes_for


def _needs_new_key(visit: Visit, record: Record, now: float) -> bool:
    """A key that the far end has seen is sent again only with a request that is known to be the same."""
    if not record.attempts or is_key_held(visit.policy, record, now):
        return bool(record.may_repeat)
    return GENERATION.read(record) != "usable" or record.fingerprint != visit.fingerprint


def resend_by(policy: Policy, record: Record) -> float:
    """The time before which a re-send must start, if it is to do no harm."""
    if policy.repeatable or policy.dedupes_for is None or SENDS.read(record) != "keyed":
        return math.inf if policy.repeatable else -math.inf
    return record.first_sent_at + policy.dedupes_for - policy.in_flight_for


def last_copy_lands(policy: Policy, record: Record) -> float:
    """A repeatable undo that ran twice may have a copy under way until this time, and the next do must wait for it."""
    return record.ended_at + policy.in_flight_for if policy.repeatable else 0.0


def resend(visit: Visit, record: Record, now: float) -> Change:
    """The change that sends a doubt again, under the same key."""
    fields = {"attempts": record.attempts + 1, "not_before": last_copy_lands(visit.policy, record)}
    details = {"thread": visit.thread_id, **_shown(visit.origin)} if visit.origin else {}
    return move(record, Event.RESENT, details=details, holder_at=_place_of(visit, now), **fields)


def attempt(
    visit: Visit, change: Change, needs: Sequence[Record], marks: Sequence[Mark], pauses: str
) -> Steps[Outcome | Literal[Next.LOOK_AGAIN]]:
    """Record the intent, act, and record the outcome."""
    assert visit.act is not None
    policy, resent = visit.policy, Event.RESENT in change.events
    withdraw = partial(_withdraw, visit, change)
    if not (written := (yield Write("intent", [change], needs, marks, withdraw=withdraw))):
        return LOOK_AGAIN
    held: Record = written[0]
    error: BaseException | None = None
    start_by = resend_by(policy, held) if resent else None
    use = KeyUse()
    effect = Act(visit.act, visit.act_is_async, policy.name, held.key, start_by, None, policy.proves_not_applied)

    def ended_as(ending: Ending, text: str | None = None, error: BaseException | None = None) -> Attempt:
        raised, had_key = class_names(error) if error else (), use.was_read or policy.own_key
        return Attempt(visit, held, resent, ending, text, None, raised, had_key, is_cancellation(error))

    try:
        result = yield from act_unless_paused(visit, effect._replace(key_use=use), pauses, is_doubt=resent)
    except GeneratorExit:
        raise
    except NotStarted as stopped:
        error, ending = stopped.reason, Ending.NOT_SENT
    except BaseException as raised:
        if (result := policy.result_in(raised)) is not None:
            return (yield from _succeeded(ended_as(Ending.SUCCEEDED), result))
        error, ending = raised, Ending.REFUSED if proves_not_applied(policy, raised) else Ending.LOST
    else:
        if not isinstance(result, NotApplied):
            return (yield from _succeeded(ended_as(Ending.SUCCEEDED), result))
        ending = Ending.REFUSED

    text = _WITH_NO_ERROR[ending] if error is None else summary(error, visit.secrets)
    ended = yield from record_failure(ended_as(ending, text, error))
    if ending is Ending.LOST or isinstance(error, EffectPaused) or not _may_have_happened_anyway(held, resent, ended):
        if error is not None:
            raise error
        if ending is Ending.REFUSED:
            return Outcome("refused", accepted(visit.label, policy.accept, result.update), held.key)
    if error is not None and not (ended and isinstance(error, Exception)):
        raise error
    if ended is None:
        raise LedgerError(f"{visit.label} is in doubt, and the ledger can't be written. Run again later.")
    # A re-send that merely ran out of time leaves `reconcile` to try. One that was stopped leaves nothing.
    if resent and ended.status == "in_doubt" and (error is not None or ending is Ending.REFUSED):
        yield from escalate(visit, ended)
    return LOOK_AGAIN


def _succeeded(attempt: Attempt, result: Any) -> Steps[Outcome]:
    outcome = yield from record_success(attempt, result)
    if attempt.visit.policy.dedupes_for and not attempt.had_key:
        yield report("key_unread", attempt.held, logging.WARNING, _KEY_UNREAD)
    return outcome


def _withdraw(visit: Visit, intent: Change, held: Record) -> Steps[None]:
    """Take back an intent that may have been written, though its call failed or was interrupted, and sent nothing.

    Left alone, it would become a doubt. A write that was held up on its way can land after a look has missed it, so
    this looks on for a while.
    """
    why = "the ledger failed before anything was sent"
    unsent, ends, pause = Attempt(visit, held, Event.RESENT in intent.events, Ending.NOT_SENT, why), math.inf, 0.05
    while True:
        with contextlib.suppress(LedgerError):
            seen: Seen = yield Read([held.id], payloads=False)
            stored, ends = seen.records.get(held.id, intent.old), min(ends, seen.now + _LOOKS_FOR)
            if stored.holder == held.holder:
                if (yield from record_failure(unsent)):
                    return
            elif stored.version != intent.old.version or seen.now > ends:  # it can no longer land
                return
        yield Sleep(pause := min(1.2 * pause, 1.0))


def _may_have_happened_anyway(held: Record, resent: bool, ended: Record | None) -> bool:
    """This try did nothing. But if an earlier one may stand, the caller must not be told that the effect failed."""
    if ended is None:
        return resent
    is_disputed = ended.attempts == held.attempts and held.last_sent > 0 and ended.status in ("in_doubt", "done")
    return not is_taken_back(ended) and (resent or is_disputed)


def proves_not_applied(policy: Policy, error: BaseException) -> bool:
    """A group proves it if each error in it does."""

    def proves(error: BaseException) -> bool:
        try:
            return bool(policy.proves_not_applied(error))
        except Exception:
            return False  # a predicate that breaks proves nothing

    return proves(error) or (isinstance(error, BaseExceptionGroup) and all(map(proves, leaves(error))))
