"""The flag mark: which key turned a thread's flag on. A bool can't say that itself."""

from __future__ import annotations

from .._model.changes import Mark
from .._model.machines import FLAG_MARK, Event, FlagState
from .._model.record import Record
from .ops import Seen
from .policy import Visit

_NO_KEY = ""
_GENERATIONS_AHEAD = 4  # a key that was refused is never held, so the next one is not enough


def flag_state(visit: Visit, seen: Seen, key: str) -> FlagState:
    marked = seen.marks.get(visit.mark or "")
    if marked is None:
        return "unmarked"
    return "this_key" if marked == key else "no_key" if marked == _NO_KEY else "other_key"


def state_has_update(visit: Visit, seen: Seen, key: str) -> bool:
    """Whether the flag is on because of this key. With no thread there is no mark, and the flag is believed."""
    if visit.held is not None:
        return visit.held.get(key) is True
    return bool(visit.flag) and (visit.mark is None or flag_state(visit, seen, key) == "this_key")


def has_unexplained_flag(visit: Visit, seen: Seen, record: Record) -> bool:
    """Whether the state speaks of an effect that this ledger, which is about to send, has never heard of."""
    if visit.held:
        first = record.generation + bool(record.attempts)
        return any(visit.key(generation) in visit.held for generation in range(first, first + _GENERATIONS_AHEAD))
    return bool(visit.flag) and record.status == "none" and flag_state(visit, seen, record.key) == "unmarked"


def marks_for(visit: Visit, seen: Seen, key: str) -> list[Mark]:
    """What to remember of a visit that will leave the flag on."""
    if visit.mark is None:
        return []
    start = flag_state(visit, seen, key)
    end = FLAG_MARK.after(start, Event.FOUND_ON if visit.flag else Event.TURNED_ON)
    return [] if end == start else [Mark(visit.mark, key if end == "this_key" else _NO_KEY, visit.thread_id)]
