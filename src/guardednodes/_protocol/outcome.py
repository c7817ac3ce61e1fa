"""Recording how an attempt ended."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import Any

from .._model.errors import EffectUndone, GuardConfigError, GuardError, LedgerError
from .._model.machines import Event
from .._model.predicates import is_mirrored, is_taken_back
from .._model.record import Record
from .._model.text import summary
from .._model.views import alert_of, how_to_search
from .ops import Read, Seen, Steps, Write, report
from .policy import Outcome
from .reports import Attempt, Ending, Moment, change_for

_ALARMING = {Event.SUSPECTED, Event.OUTLIVED, Event.DISPUTED}


def accepted(label: str, accept: Callable[[Any], Any], result: Any) -> Any:
    try:
        return accept(result)
    except TypeError as problem:
        raise GuardConfigError(f"{label} ran, but {problem}") from None


def lacks_result(record: Record, kind: type[GuardError], problem: str) -> GuardError:
    error = kind(f"{problem} Give it a result with ledger.resolve({record.id!r}, Applied(update)).")
    error._stopped_by = record.id
    return error


def record_failure(attempt: Attempt) -> Steps[Record | None]:
    """Gives the entry afterwards, or None if the ledger failed."""
    ended = yield from _record(attempt, None)
    if attempt.ending is Ending.LOST:
        yield report("in_doubt", attempt.held, logging.WARNING, "it ended with no outcome, and may have happened")
    elif not attempt.resent:
        yield report("failed", attempt.held)
    return ended


def record_success(attempt: Attempt, result: Any) -> Steps[Outcome]:
    visit, held, resent = attempt[:3]
    problem: GuardError | None = None
    data: bytes | None = None
    try:
        result = accepted("", visit.policy.accept, result)
        data = visit.encode_result(result, " happened, but its result")
    except GuardError as error:
        problem = lacks_result(
            held, type(error), f"{visit.label}{error} It is recorded as done, and won't be repeated."
        )
    attempt = attempt._replace(error=summary(problem) if problem else None, result=data)
    # A first send needs no second look if its entry is unchanged. For a re-send, the time matters.
    ended = yield from _record(attempt, None if resent else Moment(held, visit.parent, held.updated_at))
    yield report("acted", held)
    if ended and (is_taken_back(ended) or (ended.key != held.key and ended.undone_in >= held.attempts)):
        raise EffectUndone(
            f"{visit.label} finished late, after it had been rolled back. "
            f"Look for it at the far end, in case it landed after its undo. {how_to_search(held)}",
            by_mirror=is_mirrored(ended),
        )
    if problem:
        raise problem
    return Outcome("acted", result, held.key)


def _record(attempt: Attempt, moment: Moment | None) -> Steps[Record | None]:
    held = attempt.held
    try:
        while True:
            moment = moment or (yield from _look(held))
            change = change_for(attempt, moment)
            is_alarming = not _ALARMING.isdisjoint(change.events)
            # Losing an ordinary outcome only makes a doubt. Losing a late one would hide what it says.
            is_ordinary = moment.record.status == "running" and moment.record.attempts == held.attempts
            if written := (yield Write("outcome", [change], sync=is_alarming or not is_ordinary)):
                break
            moment = None
    except LedgerError as error:
        yield report("unrecorded", held, logging.ERROR, f"its outcome was not written, so is in doubt: {error}")
        return None
    ended: Record = written[0]
    if is_alarming and (alert := alert_of(ended)):
        decision = "late_success" if attempt.ending is Ending.SUCCEEDED else "late_failure"
        yield report(decision, held, logging.ERROR, f"attempt {held.attempts} reported late. {alert}")
    return ended


def _look(held: Record) -> Steps[Moment]:
    seen: Seen = yield Read([held.id, held.parent] if held.parent else [held.id])
    if held.id not in seen.records:
        raise LedgerError("its entry is no longer in the ledger")
    return Moment(seen.records[held.id], seen.records.get(held.parent or ""), seen.now)
