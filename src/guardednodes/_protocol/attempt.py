"""One attempt: the intent, the effect, and the outcome."""

from __future__ import annotations

import base64
import logging
from collections.abc import Callable, Sequence
from typing import Any

from .._model.errors import EffectUndone, GuardConfigError, GuardError, LedgerError, summary
from .._model.record import MIRRORED, TRANSITIONS, Change, Record, move, note
from .._model.verdicts import NotApplied
from .doubt import escalate
from .ops import Call, Read, Seen, Steps, Write, report
from .policy import Outcome, Visit


def intent(visit: Visit, record: Record, now: float, snapshot: bytes | None, request: bytes | None) -> Change:
    """The change that starts a fresh attempt."""
    # Far ends replay what they stored under a key: a refusal, or a result that has since been undone.
    changed = record.attempts and record.fingerprint != visit.fingerprint
    generation = record.generation + bool(record.spent or record.redo or changed)
    same_key = record.attempts and generation == record.generation
    key = visit.key(generation)
    return move(
        record,
        "repeat" if record.status == "done" else "intent",
        {"key": key, **(visit.origin or {})},
        kind=visit.policy.kind,
        key=key,
        generation=generation,
        attempts=record.attempts + 1,
        spent=0,
        unconfirmed=0,
        redo=0,
        pruned=0,
        repeats=record.repeats + record.redo,
        decision="committing" if record.decision and record.kind == "isolated" else record.decision,  # a new stage
        thread_id=visit.thread_id,
        fingerprint=visit.fingerprint,
        error=None,
        request=request,
        result=None,
        snapshot=snapshot,
        started_at=now,
        first_sent_at=record.first_sent_at if same_key else now,
        not_before=0.0,
    )


def resend(visit: Visit, record: Record) -> Change:
    """The change that sends a doubt again, under the same key."""
    # An undo that runs again may have a stray copy under way, which the next do must not run into.
    stray = record.ended_at + visit.policy.in_flight_for if visit.policy.repeatable else 0.0
    return move(record, "resent", dict(visit.origin or {}), attempts=record.attempts + 1, not_before=stray)


def attempt(
    visit: Visit, change: Change, needs: Sequence[Record], marks: Sequence[tuple[str, str]]
) -> Steps[Outcome | None]:
    """Record the intent, act, and record the outcome. None if the caller should look again."""
    assert visit.act is not None
    written = yield Write("intent", [change], needs, marks)
    if not written:
        return None
    held: Record = written[0]
    resent = change.old.status == "in_doubt"
    effect = Call(visit.act, visit.act_is_async, visit.policy.name, held.key)
    try:
        result = yield effect
    except GeneratorExit:
        raise
    except BaseException as error:
        refused = not effect.started or _proves_not_applied(visit, error)
        ended = yield from _failed(held, summary(error), refused, resent, spent=effect.started)
        if not (refused and resent and ended and isinstance(error, Exception)):
            raise
        yield from _refused_again(visit, ended)
        return None
    if not isinstance(result, NotApplied):
        return (yield from _succeeded(visit, held, result))
    ended = yield from _failed(held, "the effect returned NotApplied", True, resent, spent=True)
    if not resent:
        return Outcome("refused", accepted(visit.label, visit.policy.accept, result.update), held.key)
    if ended is None:
        raise LedgerError(f"{visit.label} is in doubt, and the ledger can't be written. Run again later.")
    yield from _refused_again(visit, ended)
    return None


def accepted(label: str, accept: Callable[[Any], Any], result: Any) -> Any:
    try:
        return accept(result)
    except TypeError as problem:
        raise GuardConfigError(f"{label} ran, but {problem}") from None


def _refused_again(visit: Visit, record: Record) -> Steps[None]:
    """A refused re-send proves nothing about the first send."""
    if record.status == "in_doubt":
        yield from escalate(visit, record)


def _proves_not_applied(visit: Visit, error: BaseException) -> bool:
    try:
        return bool(visit.policy.proves_not_applied(error))
    except Exception:
        return False  # a predicate that breaks proves nothing


def _failed(held: Record, error: str, refused: bool, resent: bool, *, spent: bool) -> Steps[Record | None]:
    def outcome(record: Record, now: float) -> Change:
        details = {"error": error}
        if record.attempts != held.attempts or (record.status, "lost") not in TRANSITIONS:
            return note(record, "late_failure", {**details, "of_attempt": held.attempts})
        if not refused:
            return move(record, "lost", details, error=error, sent=held.attempts, ended_at=now, unconfirmed=0)
        if not resent:
            return move(record, "refused", details, error=error, spent=int(spent), unconfirmed=0)
        if record.status != "running":
            return note(record, "late_failure", {**details, "of_attempt": held.attempts})
        return move(record, "lost", details, error=f"a re-send was refused, which proves nothing: {error}")

    ended = yield from _record(held, outcome, known=None)
    if refused and not resent:
        yield report("failed", held)
    elif not refused:
        yield report("in_doubt", held, logging.WARNING, "it ended with no outcome, and may have happened")
    return ended


def _succeeded(visit: Visit, held: Record, result: Any) -> Steps[Outcome]:
    problem: GuardError | None = None
    data: bytes | None = None
    try:
        result = accepted("", visit.policy.accept, result)
        data = visit.codec.encode(result, " happened, but its result")
    except GuardError as error:
        problem = type(error)(f"{visit.label}{error} It is recorded as done, and won't be repeated. {supply(held)}")
    late_at: list[float] = []

    def outcome(record: Record, now: float) -> Change:
        if record.attempts == held.attempts and (record.status, "succeeded") in TRANSITIONS:
            error = summary(problem) if problem else None
            return move(record, "succeeded", result=data, error=error, sent=held.attempts, unconfirmed=0)
        late_at.append(now)
        kept = base64.b64encode(data).decode() if data else None
        return note(record, "late_success", {"of_attempt": held.attempts, "key": held.key, "result": kept})

    ended = yield from _record(held, outcome, known=held)
    yield report("acted", held)
    if ended and late_at:
        yield from _late(visit, held, ended, late_at[-1])
    if problem:
        raise problem
    return Outcome("acted", result, held.key)


def supply(record: Record) -> str:
    return f"Give it a result with ledger.resolve({record.id!r}, Applied(update))."


def _late(visit: Visit, held: Record, record: Record, now: float) -> Steps[None]:
    """The effect succeeded after its entry had moved on."""
    window = visit.policy.dedupes_for
    deduplicated = window is not None and record.key == held.key and now - held.first_sent_at < window
    if record.attempts != held.attempts and not (deduplicated or visit.policy.repeatable):
        detail = f"attempt {held.attempts} succeeded after a newer one began: it may have happened twice"
        yield report("late_success", held, logging.ERROR, detail)
    if record.status in ("undoing", "undone"):
        yield report("late_success", held, logging.ERROR, "it succeeded after its rollback, and may outlive it")
        raise EffectUndone(
            f"{visit.label} finished late, after it had been rolled back. "
            f"Look for key {held.key} at the far end, in case it landed after its undo.",
            by_mirror=record.decision in MIRRORED,
        )


def _record(held: Record, outcome: Callable[[Record, float], Change], known: Record | None) -> Steps[Record | None]:
    """Write an outcome, unsynced: losing it only makes a doubt. None if the ledger failed."""
    now = held.updated_at
    try:
        while True:
            if known is None:
                seen: Seen = yield Read([held.id])
                known, now = seen.records.get(held.id), seen.now
                if known is None:
                    raise LedgerError("its entry is no longer in the ledger")
            if written := (yield Write("outcome", [outcome(known, now)], sync=False)):
                ended: Record = written[0]
                return ended
            known = None
    except LedgerError as error:
        yield report("unrecorded", held, logging.ERROR, f"its outcome was not written, so is in doubt: {error}")
        return None
