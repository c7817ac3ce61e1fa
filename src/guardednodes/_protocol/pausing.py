"""Pausing effects, and how a visit heeds a pause.

A worker looks for a pause before its intent. Its driver then starts the effect only while a look that is under `NOTICE`
old shows the same, and `pause` waits that long. A condition on the intent would do worse: it says nothing of a worker
that has written its intent already, and it would have every call lock one row.
"""

from __future__ import annotations

import json
import logging
from typing import Any, Literal

from .._model.changes import Mark, move, to_json
from .._model.errors import EffectPaused, LedgerError
from .._model.machines import Event
from .._model.pauses import EVERYTHING, NOTICE, PAUSES, Pause, pause_of
from .._model.record import Record
from .._model.stops import place
from .journal import replacing
from .ops import LOOK_AGAIN, Act, LookForPause, Next, NotStarted, Outdated, Read, Seen, Sleep, Steps, Write, report
from .policy import Visit
from .requests import stored_request

LOG = "pause log"  # a mark, for people: who paused and unpaused what
_LOG_KEPT = 50
_MOST_LOOKS = 4
_HELD = "its effect was paused, so nothing was sent"


def pause(name: str | None, who: dict[str, Any]) -> Steps[None]:
    """A pause that is there already stays as it is. It is waited out all the same, since it may be new."""
    while True:
        seen: Seen = yield Read(marks=[PAUSES, LOG])
        paused = {name or EVERYTHING: [seen.now, who["by"], who["reason"]], **json.loads(seen.marks.get(PAUSES, "{}"))}
        if (yield _changing(seen, paused, "paused", name, who)) is not None:
            yield Sleep(NOTICE)
            return


def unpause(name: str | None, who: dict[str, Any]) -> Steps[None]:
    """Lift this one pause. That of everything and those by name are lifted each by itself."""
    while True:
        seen: Seen = yield Read(marks=[PAUSES, LOG])
        paused = json.loads(seen.marks.get(PAUSES, "{}"))
        if paused.pop(name or EVERYTHING, None) is None:
            others = ", ".join(repr(it) if it else "everything, with no name" for it in sorted(paused)) or "nothing"
            what = repr(name) if name else "everything"
            raise LedgerError(f"There is no pause of {what}, so nothing was changed. Paused: {others}.")
        if (yield _changing(seen, paused, "unpaused", name, who)) is not None:
            return


def _changing(seen: Seen, paused: dict[str, Any], event: str, name: str | None, who: dict[str, Any]) -> Write:
    log = [*json.loads(seen.marks.get(LOG, "[]")), {"at": seen.now, "event": event, "name": name, **who}]
    mark = Mark(PAUSES, to_json(paused) if paused else None, is_conditional=True, old=seen.marks.get(PAUSES))
    return Write("pause", marks=[mark, replacing(seen, LOG, log[-_LOG_KEPT:], None)])


def heed(visit: Visit, record: Record) -> Steps[str | Literal[Next.LOOK_AGAIN]]:
    """Comes before an intent. Gives the pauses that it saw, if none of them is this effect's."""
    text: str = yield LookForPause()
    if (found := pause_of(visit.policy.name, text)) is None:
        return text
    return (yield from hold(visit, record, _error(visit, found, is_doubt=record.status == "in_doubt")))


def hold(visit: Visit, record: Record, error: EffectPaused) -> Steps[Literal[Next.LOOK_AGAIN]]:
    """Raise the error, once there is an entry on which its thread can be listed."""
    seen: Seen = yield Read([record.id], payloads=False)  # a hopeful read may have missed an entry to replay
    if seen.records.get(record.id, visit.blank()).version != record.version:
        return LOOK_AGAIN
    if not record.version and place((visit.origin or {}).get("thread", visit.thread_id), visit.origin):
        held = move(record, Event.PAUSED, owner=visit.owner, request=stored_request(visit), error=_HELD)
        if not (yield Write("stop", [held])):
            return LOOK_AGAIN
    yield report("paused", record, logging.WARNING, "nothing was sent")
    error._stopped_by = record.id
    raise error


def act_unless_paused(visit: Visit, effect: Act, pauses: str, *, is_doubt: bool = False) -> Steps[Any]:
    """`pauses` is what `heed` gave. What keeps the effect from starting is raised as `NotStarted`.

    A ledger that always takes longer than `NOTICE` to answer would let nothing start. So the last look stands, however
    old it is by then. It came after the intent, so a `pause` that it has missed reports the entry as running.
    """
    for _ in range(_MOST_LOOKS - 1):
        try:
            return (yield effect._replace(pauses=pauses))
        except Outdated:
            pass
        try:
            pauses = yield LookForPause()
        except GeneratorExit:
            raise
        except BaseException as error:
            raise NotStarted(error) from None
        if found := pause_of(visit.policy.name, pauses):
            raise NotStarted(_error(visit, found, is_doubt=is_doubt))
    return (yield effect)


def _error(visit: Visit, found: Pause, *, is_doubt: bool) -> EffectPaused:
    earlier = " An earlier try is in doubt, and may have happened." * is_doubt
    text = f"{visit.told_as} is paused, so nothing was sent now.{earlier}"
    what = found.name or "Every effect"
    how = (
        f"{what} was paused by {found.by} at {found.since:%Y-%m-%d %H:%M} UTC ({found.reason or 'no reason given'}). "
        "Once that is lifted, with `guardednodes unpause`, run the job again or use `guardednodes recover`."
    )
    if visit.is_for_model:  # which must not learn who paused it, or why
        error = EffectPaused(f"{text} Do not retry it now, or do it another way. Tell the user to try again later.")
        error.add_note(how)
    else:
        error = EffectPaused(f"{text} {how}")
    error._stopped_by = visit.id
    return error
