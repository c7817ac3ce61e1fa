"""`PER_TURN`: which turn's entry a tool call belongs to.

A request that the model has not heard the end of must not become a new effect just because the user
spoke again. So for each thread and request, one mark follows its latest entry, and one mark for each
turn pins the entry that the turn was given.
"""

from __future__ import annotations

import json
import logging
from collections.abc import Callable
from typing import NamedTuple

from .._model.changes import Mark
from .._model.errors import LedgerError
from .._model.keys import derive
from .._model.machines import TURN, Event
from .._model.predicates import rests_on_word
from .ops import Read, Report, Seen, Steps, Write


class Turn(NamedTuple):
    name: str
    before: tuple[str, ...]  # the key's other parts, then the thread id
    id: str  # of the last human message
    fingerprint: str

    def parts(self, origin: str) -> tuple[str, ...]:
        return (*self.before, origin, self.fingerprint)

    @property
    def latest(self) -> str:
        return derive(self.name, ["latest", *self.before, self.fingerprint])

    @property
    def pin(self) -> str:
        return derive(self.name, ["turn", *self.parts(self.id)])


class Latest(NamedTuple):
    origin: str  # the turn in the entry's key
    turn: str  # the last turn that visited it
    answered: str | None  # the call to which it gave its result in that turn


def origin_of(turn: Turn, went_unheard: Callable[[str, str], bool]) -> Steps[str]:
    """The turn whose entry this call visits. `went_unheard(turn, call)` looks in the message history."""
    pinned: Seen = yield Read(marks=[turn.pin])
    if turn.pin in pinned.marks:
        origin: str = json.loads(pinned.marks[turn.pin])
        return origin
    origin = turn.id
    if latest := (yield from _latest(turn)):
        id = derive(turn.name, turn.parts(latest.origin))
        record = (yield Read([id])).records.get(id)
        unheard = latest.answered is None or went_unheard(latest.turn, latest.answered)
        still_open = record and (record.status in ("running", "in_doubt") or rests_on_word(record))
        if latest.turn == turn.id or still_open or (record and record.status == "done" and unheard):
            origin = latest.origin
    # Unsynced, since the intent that follows syncs all that came before it.
    event = Event.BEGAN if origin == turn.id else Event.JOINED
    marks = [Mark(turn.pin, json.dumps(origin)), _moved(turn, latest, event, origin)]
    yield Write("mark", marks=marks, sync=False)
    return origin


def note_answer(turn: Turn, origin: str, call_id: str) -> Steps[None]:
    try:
        latest = yield from _latest(turn)
        if latest and latest.origin == origin:
            yield Write("mark", marks=[_moved(turn, latest, Event.ANSWERED, origin, call_id)], sync=False)
    except LedgerError as error:
        yield Report("unrecorded", turn.name, level=logging.ERROR, detail=f"the next turn will replay it: {error}")


def _latest(turn: Turn) -> Steps[Latest | None]:
    seen: Seen = yield Read(marks=[turn.latest])
    return Latest(*json.loads(seen.marks[turn.latest])) if seen.marks else None


def _moved(turn: Turn, latest: Latest | None, event: Event, origin: str, call_id: str | None = None) -> Mark:
    end = TURN.after("unasked" if latest is None else "asked" if latest.answered is None else "answered", event)
    return Mark(turn.latest, json.dumps(Latest(origin, turn.id, call_id if end == "answered" else None)))
