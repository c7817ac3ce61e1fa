"""`PER_TURN`: which turn's entry a tool call belongs to.

A request that the model has not heard the end of must not become a new effect just because the user spoke again. So for
each thread and request, one mark follows its latest entry, and one mark for each turn pins the entry that the turn was
given. Both are synced, since losing either could repeat a payment or lose one.
"""

from __future__ import annotations

import json
import logging
from collections.abc import Callable, Collection, Sequence
from enum import Enum, auto
from typing import NamedTuple

from .._model.changes import Mark
from .._model.errors import InvalidKey, KeyConflict, LedgerError
from .._model.keys import derive
from .._model.machines import TURN, Event, TurnState
from .._model.predicates import is_taken, may_stand_unknown, rests_on_word
from .custody import CalledOff
from .journal import replacing
from .ops import Read, Report, Seen, Steps, Write
from .unanswered import read_late

ASKED = "asked/"  # how the id of a mark of `hold_for_doubts` starts


class Reply(Enum):
    """What a conversation shows of the guard's reply to a call."""

    HEARD = auto()
    UNHEARD = auto()
    UNKNOWN = auto()  # the turn was trimmed, or summarised away


class Delivery(NamedTuple):
    """Where a success was returned in a turn that is named or pinned, and so is not bounded by human messages."""

    turn: str
    message: str  # the AI message of the outermost call
    call: str
    is_nested: bool  # the tool ran somewhere inside that call
    number: int | None  # how much the agent had heard by then, if it keeps count


Path = Sequence[Sequence[str]]  # the AI message and the id of each call around a call, and then its own
FindReply = Callable[[str, str | None, Delivery | None], Reply]  # of a turn's id, and the call's


class Turn(NamedTuple):
    name: str
    before: tuple[str, ...]  # the key's other parts, then the thread id
    id: str  # its name, or the id of its human message
    fingerprint: str
    is_echo: bool = False  # see `Caller`

    def parts(self, origin: str) -> tuple[str, ...]:
        return (*self.before, origin, self.fingerprint)

    def entry(self, origin: str) -> str:
        return derive(self.name, self.parts(origin))

    @property
    def thread(self) -> str:
        return self.before[-1]

    @property
    def latest(self) -> str:
        return derive(self.name, ["latest", *self.before, self.fingerprint])

    @property
    def pin(self) -> str:
        return derive(self.name, ["turn", *self.parts(self.id)])

    @property
    def told(self) -> str:
        """The mark of the key whose success was last returned."""
        return derive(self.name, ["told", *self.before, self.fingerprint])

    @property
    def delivery(self) -> str:
        return derive(self.name, ["delivery", *self.before, self.fingerprint])


class Latest(NamedTuple):
    origin: str  # the turn in the entry's key
    turn: str  # the last turn that visited it
    answered: str | None  # the call to which it gave its result in that turn


def origin_of(turn: Turn, find_reply: FindReply, may_be_last_turn: bool = False) -> Steps[str]:
    """The turn whose entry this call visits. Of two calls that race, the first to write decides for both."""
    while True:
        seen: Seen = yield Read(marks=[turn.pin, turn.latest])
        if turn.pin in seen.marks:
            pinned: str = json.loads(seen.marks[turn.pin])
            return pinned
        origin, event = turn.id, Event.BEGAN
        if (latest := _latest(turn, seen)) and (yield from _carries_over(turn, latest, find_reply)):
            origin, event = latest.origin, Event.JOINED
        elif latest and turn.is_echo:  # nobody has asked for anything new
            return (yield from _only_to_replay(turn, latest.origin))
        elif latest and may_be_last_turn and (yield from _stands(turn, latest.origin)):
            raise InvalidKey(
                f"{turn.name}: PER_TURN can't tell whether this is a new turn, or the one that has made this request "
                "already, since the last human message is a summary or was added during the run. Nothing was done. "
                "List GuardMiddleware() first in the agent's middleware, or name each turn with "
                "configurable={'guardednodes_turn': ...}."
            )
        marks = [replacing(seen, turn.pin, origin, turn.thread), _moved(turn, seen, event, origin)]
        if (yield Write("mark", marks=marks)) is not None:
            return origin


def hold_for_doubts(
    turn: Turn, origin: str, told: str, path: Path, label: str, told_late: Collection[str]
) -> Steps[None]:
    """A model rewords what it retries. So a doubt holds the tool's other requests in later messages of the turn.

    One mark lists the turn's entries that may yet be in doubt, each with its `told` mark and its call's `path`.
    `told_late` has the keys whose results the model has had in late replies.
    """
    mark, own_id = ASKED + derive(turn.name, ["asked", *turn.before, turn.id]), turn.entry(origin)
    while True:
        stored: Seen = yield Read(marks=[mark])
        asked: dict[str, tuple[str, Path]] = json.loads(stored.marks.get(mark, "{}"))
        asked.setdefault(own_id, (told, path))
        seen: Seen = yield Read(list(asked), [its_told for its_told, _ in asked.values()], payloads=False)
        own = seen.records.get(own_id)
        is_retry = own is not None and (is_taken(own) or rests_on_word(own))
        for record in [it for it in seen.records.values() if it is not own]:
            is_doubt, (its_told, its_path) = may_stand_unknown(record, seen.gone.get(record.id)), asked[record.id]
            if record.key in (seen.marks.get(its_told), *told_late) or not (is_doubt or record.status == "running"):
                del asked[record.id]
            elif is_doubt and not _is_beside(its_path, path) and not is_retry:
                raise KeyConflict(
                    f"An earlier call of this tool in this turn may have happened, and {label} could repeat it in "
                    "other words, so nothing was done. To ask after the earlier call, make it again with exactly the "
                    "same arguments, which will not do it twice. If its outcome is still unknown, tell the user that a "
                    "person has to check it."
                )
        new = replacing(stored, mark, asked, turn.thread)
        if new.value == new.old or (yield Write("mark", marks=[new])) is not None:
            return


def _is_beside(one: Path, other: Path) -> bool:
    """They go back to one message, so neither can be a retry of the other."""
    return next((a[0] == b[0] for a, b in zip(one, other, strict=False) if list(a) != list(b)), True)


def _stands(turn: Turn, origin: str) -> Steps[bool]:
    seen: Seen = yield Read([id := turn.entry(origin)], payloads=False)
    return id in seen.records and is_taken(seen.records[id])


def _only_to_replay(turn: Turn, origin: str) -> Steps[str]:
    if not (yield from _stands(turn, origin)):
        raise CalledOff(f"{turn.name} did nothing: this message was answered before, and nothing new was asked for.")
    return origin


def _carries_over(turn: Turn, latest: Latest, find_reply: FindReply) -> Steps[bool]:
    """Whether the model has not been told that the latest entry has happened, and no rollback has taken that back.

    One that a pause or a refusal held back counts, since its own turn may yet be delivered again, and make it.
    """
    id = turn.entry(latest.origin)
    seen: Seen = yield Read([id], [turn.told, turn.delivery, read_late(id)])
    if latest.turn == turn.id or (record := seen.records.get(id)) is None:
        return latest.turn == turn.id
    if record.status == "done" and seen.marks.get(read_late(id)) == record.key:
        return False
    delivery = Delivery(*json.loads(seen.marks[turn.delivery])) if turn.delivery in seen.marks else None
    reply = find_reply(latest.turn, latest.answered, delivery if delivery and delivery.turn == latest.turn else None)
    if latest.answered is None:  # the ledger may have failed just as the result was returned
        is_told = reply is Reply.HEARD
    else:
        is_told = reply is not Reply.UNHEARD and (record.status == "done" or seen.marks.get(turn.told) == record.key)
    is_held_back = record.status in ("none", "failed") and not (record.decision or turn.is_echo)
    may_stand = record.status == "done" or is_taken(record) or rests_on_word(record) or bool(record.strays)
    return not is_told and (may_stand or is_held_back)


def note_success(turn: Turn, origin: str, key: str, call_id: str, delivery: Delivery | None) -> Steps[None]:
    """The model is about to be told that the effect happened."""
    while True:
        seen: Seen = yield Read(marks=[turn.latest])
        if (latest := _latest(turn, seen)) is None or latest.origin != origin:
            return
        if turn.is_echo and latest.turn != turn.id:
            return
        marks = [_moved(turn, seen, Event.ANSWERED, origin, call_id), Mark(turn.told, key, turn.thread)]
        marks += [Mark(turn.delivery, json.dumps(delivery), turn.thread)] if delivery else []
        if (yield Write("mark", marks=marks)) is not None:
            return


def or_reported(name: str, noting: Steps[None]) -> Steps[None]:
    """The model must still get its result, or its turn end, if the ledger fails to note that."""
    try:
        yield from noting
    except LedgerError as error:
        detail = f"the same request may be replayed when it next comes: {error}"
        yield Report("unrecorded", name, level=logging.ERROR, detail=detail)


def _latest(turn: Turn, seen: Seen) -> Latest | None:
    return Latest(*json.loads(seen.marks[turn.latest])) if turn.latest in seen.marks else None


def _moved(turn: Turn, seen: Seen, event: Event, origin: str, call_id: str | None = None) -> Mark:
    latest = _latest(turn, seen)
    start: TurnState = "unasked" if latest is None else "asked" if latest.answered is None else "answered"
    moved = Latest(origin, turn.id, call_id if TURN.after(start, event) == "answered" else None)
    return Mark(turn.latest, json.dumps(moved), turn.thread, is_conditional=True, old=seen.marks.get(turn.latest))
