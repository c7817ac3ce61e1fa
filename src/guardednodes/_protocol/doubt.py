"""Finding out what became of an attempt, without sending anything."""

from __future__ import annotations

import logging
from typing import Any

from .._model.changes import Change, alert_if_rolled_back, move
from .._model.entry import Entry
from .._model.errors import EffectRunning, is_control_flow
from .._model.machines import SENDS, Event
from .._model.predicates import UNDOABLE, needs_a_person, rests_on_word
from .._model.record import Record
from .._model.verdicts import Applied, NotApplied
from .advice import in_doubt
from .lapse import NOTICED, give_up, waiting
from .ops import GO_ON, LOOK_AGAIN, Next, Seen, Sleep, Steps, Write, call, report
from .policy import Visit
from .questions import about_doubt
from .requests import stored_request

RECONCILE = "reconcile"  # the `by` of a verdict that no person gave
_ANSWERS_KEPT = 8


def await_holder(visit: Visit, record: Record, seen: Seen) -> Steps[None]:
    """One round of waiting on a running entry. The caller then looks again."""
    if record.id in seen.gone:
        return (yield from give_up([record], seen))
    if visit.holder is None or visit.holder[0] != record.holder:
        visit.holder = (record.holder, seen.now)
    waited = seen.now - visit.holder[1]
    if waited >= visit.policy.wait:
        again = "Make the same call again later" if visit.call_label else "Run again later, or raise wait=,"
        raise EffectRunning(
            f"{visit.told_as} is being done by another worker, which has not finished after {waited:.1f} s. "
            f"Nothing was sent from here. {again} to get its result."
        )
    if waited > NOTICED and not visit.has_told_of_wait:
        visit.has_told_of_wait = True
        yield waiting(record, visit.policy.wait - waited, "at most, for another worker that is doing it")
    yield Sleep(min(0.005 + waited / 4, 0.25, visit.policy.wait - waited), for_holder=True)


def in_flight(visit: Visit, record: Record, now: float) -> float:
    """For how much longer the last send could still land."""
    if visit.waited_out == record.as_of:
        return 0.0
    return max(0.0, record.ended_at + visit.policy.in_flight_for - now)


def wait_out(visit: Visit, record: Record, seconds: float) -> Steps[None]:
    yield waiting(record, seconds, "while an earlier send could still land, which is in_flight_for")
    yield Sleep(seconds)
    visit.waited_out = record.as_of


def consult(visit: Visit, record: Record, now: float, *, patient: bool = True) -> Steps[Next]:
    """Ask `reconcile` about a doubt, once."""
    if visit.policy.reconcile is None or visit.consulted == record.as_of or needs_a_person(record):
        return GO_ON
    verdict = yield from _look_up(visit, record)
    left = in_flight(visit, record, now)
    if isinstance(verdict, Applied) or (verdict and not left):
        yield from _record_verdict(visit, record, verdict, RECONCILE)
    elif verdict and patient:
        yield from wait_out(visit, record, left)
    else:
        visit.consulted = record.as_of
    return LOOK_AGAIN


def confirm_failure(visit: Visit, record: Record, now: float) -> Steps[Next]:
    """Make sure of a failure. For one on a person's word, wait for the last send, and ask any `reconcile`."""
    if not rests_on_word(record) or visit.consulted == record.as_of:
        return GO_ON
    if left := in_flight(visit, record, now):
        yield from wait_out(visit, record, left)
        return LOOK_AGAIN
    visit.consulted = record.as_of
    verdict = yield from _look_up(visit, record)
    if isinstance(verdict, Applied):  # it landed after the person looked
        yield from _record_verdict(visit, record, verdict, RECONCILE)
    return LOOK_AGAIN


def escalate(visit: Visit, record: Record) -> Steps[None]:
    """`on_doubt`: the last resort. If it returns, the caller looks at the entry again."""
    yield report("in_doubt", record, logging.WARNING, "the guard can't settle it, so a person must")
    if visit.policy.on_doubt == "interrupt" and (verdict := (yield about_doubt(visit, record))):
        yield from _record_verdict(visit, record, verdict, "an answer to the question")
        return
    raise in_doubt(visit, record)


def settled(record: Record, result: bytes | None, details: dict[str, Any], *, by_person: bool) -> Change:
    """The change that a verdict makes: applied with this result, or with none, not applied."""
    answer = [f"{Event.APPLIED if result else Event.NOT_APPLIED} {details['seen']}"] if "seen" in details else []
    fields: dict[str, Any] = {"details": details, "answered": (*record.answered, *answer)[-_ANSWERS_KEPT:]}
    if result is None:
        return move(record, Event.NOT_APPLIED, *([Event.ON_WORD] if by_person else []), was_denied=1, **fields)
    fields |= {"applied_by": "person" if by_person else RECONCILE, "applied_in": record.revision + 1}
    events = [Event.APPLIED, *alert_if_rolled_back(record, record.attempts)]
    if needs_a_person(record) and record.kind in UNDOABLE:  # its key and payloads may not be those of what happened
        events.append(Event.PRUNED)
    return move(record, *events, result=result, error=None, **fields)


def _record_verdict(visit: Visit, record: Record, verdict: Applied | NotApplied, by: str) -> Steps[None]:
    applied = isinstance(verdict, Applied)
    result = visit.encode_result(verdict.update, f"The update of {visit.label}") if applied else None
    if (yield Write("verdict", [settled(record, result, {"by": by}, by_person=by != RECONCILE)])):
        yield report("settled", record, detail=f"{'applied' if applied else 'not applied'}, by {by}")


class _Watched(Entry):
    """An entry that notes whether its key is read."""

    was_key_read = False

    def __getattribute__(self, name: str) -> Any:
        if name in ("key", "id"):
            object.__setattr__(self, "was_key_read", True)
        return super().__getattribute__(name)


def _as_before_erasure(visit: Visit, record: Record) -> Record:
    """A visit with the same request has it all."""
    whose = record._replace(thread_id=visit.thread_id, owner=visit.owner)
    return whose._replace(parts=visit.blank().parts, request=stored_request(visit))


def _look_up(visit: Visit, record: Record) -> Steps[Applied | NotApplied | None]:
    if visit.policy.reconcile is None:
        return None
    visit.no_verdict = None
    if record.erased and not (visit.parts and visit.fingerprint == record.fingerprint):
        visit.no_verdict = "what reconcile would look for has been erased"
        return None
    entry = visit.entry(_as_before_erasure(visit, record) if record.erased else record)
    if SENDS.read(record) == "keyless":
        entry = _Watched(**vars(entry))
    try:
        verdict = yield call(visit.policy.reconcile, entry)
        if isinstance(verdict, Applied):
            return Applied(visit.policy.accept(verdict.update))
    except Exception as error:
        if is_control_flow(error):
            raise
        problem = f"reconcile ended in {type(error).__name__}"
    else:
        if not isinstance(verdict, NotApplied):
            problem = f"reconcile returned {type(verdict).__name__}, not Applied or NotApplied"
        elif isinstance(entry, _Watched) and entry.was_key_read:
            problem = "reconcile looked for its key, but it was sent without current_key(), before it had a reconcile"
        else:
            return verdict
    visit.no_verdict = problem
    yield report("unsettled", record, logging.WARNING, problem)
    return None
