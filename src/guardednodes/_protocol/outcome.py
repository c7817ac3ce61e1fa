"""Recording how an attempt ended. Its entry may have moved on meanwhile, if its holder was given up for lost."""

from __future__ import annotations

import base64
import logging
from collections.abc import Callable
from enum import Enum, auto
from typing import Any

from .._model.changes import Change, move
from .._model.errors import EffectUndone, GuardConfigError, GuardError, LedgerError
from .._model.machines import STATUS, Event
from .._model.predicates import is_mirrored, is_taken_back
from .._model.record import Record
from .._model.text import summary
from .ops import Read, Seen, Steps, Write, report
from .policy import Outcome, Visit


class Failure(Enum):
    NOT_SENT = auto()
    REFUSED = auto()
    LOST = auto()


def accepted(label: str, accept: Callable[[Any], Any], result: Any) -> Any:
    try:
        return accept(result)
    except TypeError as problem:
        raise GuardConfigError(f"{label} ran, but {problem}") from None


def how_to_give_result(record: Record) -> str:
    return f"Give it a result with ledger.resolve({record.id!r}, Applied(update))."


def record_failure(held: Record, how: Failure, error: str, resent: bool) -> Steps[Record | None]:
    def outcome(record: Record, now: float) -> Change:
        details = {"error": error}
        late = move(record, Event.LATE_FAILURE, details={**details, "of_attempt": held.attempts})
        if record.attempts != held.attempts or not STATUS.allows(record.status, Event.LOST):
            return late
        if how is Failure.LOST:
            return move(record, Event.LOST, details=details, error=error, last_sent=held.attempts, ended_at=now)
        if not resent:
            spends = [Event.KEY_SPENT] if how is Failure.REFUSED else []
            return move(record, Event.REFUSED, *spends, details=details, error=error)
        if record.status != "running":
            return late
        return move(record, Event.LOST, details=details, error=f"a re-send was refused, which proves nothing: {error}")

    written = yield from _record(held, outcome, known=None)
    if how is Failure.LOST:
        yield report("in_doubt", held, logging.WARNING, "it ended with no outcome, and may have happened")
    elif not resent:
        yield report("failed", held)
    return written and written[1]


def record_success(visit: Visit, held: Record, result: Any) -> Steps[Outcome]:
    problem: GuardError | None = None
    data: bytes | None = None
    try:
        result = accepted("", visit.policy.accept, result)
        data = visit.codec.encode(result, " happened, but its result")
    except GuardError as error:
        problem = type(error)(
            f"{visit.label}{error} It is recorded as done, and won't be repeated. {how_to_give_result(held)}"
        )

    def outcome(record: Record, now: float) -> Change:
        if record.attempts == held.attempts and STATUS.allows(record.status, Event.SUCCEEDED):
            error = summary(problem) if problem else None
            return move(record, Event.SUCCEEDED, result=data, error=error, last_sent=held.attempts)
        kept = base64.b64encode(data).decode() if data else None
        return move(record, Event.LATE_SUCCESS, details={"of_attempt": held.attempts, "key": held.key, "result": kept})

    written = yield from _record(held, outcome, known=held)
    yield report("acted", held)
    if written and written[0].event is Event.LATE_SUCCESS:
        yield from _late(visit, held, written[1])
    if problem:
        raise problem
    return Outcome("acted", result, held.key)


def _late(visit: Visit, held: Record, record: Record) -> Steps[None]:
    """The effect succeeded after its entry had moved on."""
    window = visit.policy.dedupes_for
    deduplicated = window is not None and record.key == held.key and record.updated_at - held.first_sent_at < window
    if record.attempts != held.attempts and not (deduplicated or visit.policy.repeatable):
        detail = f"attempt {held.attempts} succeeded after a newer one began: it may have happened twice"
        yield report("late_success", held, logging.ERROR, detail)
    if is_taken_back(record):
        yield report("late_success", held, logging.ERROR, "it succeeded after its rollback, and may outlive it")
        raise EffectUndone(
            f"{visit.label} finished late, after it had been rolled back. "
            f"Look for key {held.key} at the far end, in case it landed after its undo.",
            by_mirror=is_mirrored(record),
        )


def _record(
    held: Record, outcome: Callable[[Record, float], Change], known: Record | None
) -> Steps[tuple[Change, Record] | None]:
    """Write an outcome, unsynced: losing it only makes a doubt. None if the ledger failed."""
    now = held.updated_at
    try:
        while True:
            if known is None:
                seen: Seen = yield Read([held.id])
                known, now = seen.records.get(held.id), seen.now
                if known is None:
                    raise LedgerError("its entry is no longer in the ledger")
            change = outcome(known, now)
            if written := (yield Write("outcome", [change], sync=False)):
                return change, written[0]
            known = None
    except LedgerError as error:
        yield report("unrecorded", held, logging.ERROR, f"its outcome was not written, so is in doubt: {error}")
        return None
