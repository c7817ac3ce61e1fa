"""`PER_CALL`: which entry a tool call belongs to.

In one run of an agent, each request has a row of *slots*, and each slot stands for one entry. A call takes the first
slot that no twin holds and whose result no earlier call of its own line has been given. So a fork or a redelivery,
which is another line, meets the same entries in the same order, and a doubt or a refusal is met again.

A new slot gets a new entry, unless another turn or another run has left one for this request that no model has read.
One mark for each thread and request lists those. From then on two slots stand for that entry, and a mark of its own
lists who visits it. If both runs come in one line, the second gets a new slot in place of its old one, for good. Only
the calls that had the old one go back to it.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

from .._model import search
from .._model.changes import Mark, to_json
from .._model.keys import derive
from .._model.machines import CALL, Event, TurnState
from .._model.predicates import may_stand_unknown
from .journal import replacing
from .ops import Read, Seen, Steps, Write, call
from .turns import Delivery, Turn
from .unanswered import read_late

# How the ids of marks start. After the first two comes a digest of the thread, and after the third an entry's id.
UNREAD, ENDED, TOLD = "unread/", "ended/", "told/"
_NAME = "guardednodes.count"
_READ_KEPT = 32


class Order(Enum):
    """Where another asker stands, as this one sees it."""

    BEFORE = auto()  # in its own line, so its result has been read
    TOLD = auto()  # the same, but from a late reply, so the ledger may not have seen it answered
    BESIDE = auto()
    APART = auto()  # in another line: a fork, an earlier delivery, or a call whose reply was lost


class Asker(NamedTuple):
    """A tool call, or a run of an agent."""

    id: str
    order_of: Callable[[str], Order]
    request: str = ""  # a digest of what it asks for, by which the runs inside it are counted
    may_block: bool = False  # `order_of` reads a checkpointer
    is_run: bool = False  # so one that is `BEFORE` may be running still


class Count(NamedTuple):
    """Where one call is counted."""

    thread: str
    turn: str
    place: str  # a digest of the nodes, tools and agents around the call
    run: Asker | None  # the outermost agent's, if that is part of a graph
    names: Sequence[str]  # that run's: one from its message's id, and one from its text and the graph's own turn
    around: Sequence[Asker]  # the calls and their sub-agents' runs that it is inside, from the outermost
    own: Asker

    @property
    def outermost(self) -> Asker:
        """Of the calls, which may be its own."""
        return self.around[0] if self.around else self.own


class Slot(NamedTuple):
    origin: str  # what stands for it in its entry's key
    askers: dict[str, TurnState]
    is_lost: bool = False  # to another run


class Unread(NamedTuple):
    """An entry, and the last call that visited it."""

    state: TurnState
    place: str
    run: str
    around: Sequence[str]
    asker: str
    delivery: Delivery

    @property
    def outermost(self) -> str:
        return self.around[0] if self.around else self.asker


class Placed(NamedTuple):
    turn: Turn  # with the id that it is counted under
    origin: str
    slots: str  # the id of that mark

    @property
    def told(self) -> str:
        """The mark of the key whose result was last returned."""
        return TOLD + self.turn.entry(self.origin)


def digest(*ids: str) -> str:
    return derive(_NAME, ids)[-12:]


def call_id(message: str, call: str) -> str:
    return f"{digest(message)}.{digest(call)}"


def message_in(call_id: str) -> str:
    """Its digest."""
    return call_id.partition(".")[0]


def place_call(
    turn: Turn, count: Count, delivery: Delivery, was_heard: Callable[[str, Delivery], bool]
) -> Steps[Placed]:
    """Give this call its slot. `was_heard` says what the conversation shows of an entry's reply in another turn."""
    around = list(count.around)
    if count.run:
        first, request = yield from _as_first_known(count, count.run.request)
        turn, around = turn._replace(id=first), [count.run._replace(request=request), *around]
    scope = turn.id
    for run in around:
        scope = f"{scope}/{run.request}.{(yield from _number(count.thread, scope, run))}"
    own, me = derive(turn.name, ["slots", *turn.parts(scope)]), count.own
    while True:
        seen: Seen = yield Read(marks=[own, _unread_id(turn)])
        slots, unread = _slots_in(seen, own), _unread_in(seen, turn)
        number = yield from _first_free(slots, me)
        shared: Seen = (yield Read(marks=[_shared_id(turn, slots[number].origin)])) if number < len(slots) else seen
        is_lost = number < len(slots) and (yield from _was_taken_over(turn, slots[number], shared, count))
        unread, joinable = yield from _sift(turn, count, delivery.turn, unread, was_heard)
        event, joined = Event.JOINED, None
        if number == len(slots) or is_lost:
            if is_lost:
                slots[number], number = slots[number]._replace(is_lost=True), number + 1
            taken = {slot.origin for slot in slots}
            joined = next((origin for origin in joinable if origin not in taken), None)
            event = Event.JOINED if joined else Event.BEGAN
            shared = (yield Read(marks=[_shared_id(turn, joined)])) if joined else shared
            slots.insert(number, Slot(joined or f"{scope}#{len(slots) + 1}", {}))
        origin, askers, _ = slots[number]
        askers[me.id] = state = CALL.after(askers.get(me.id, "unasked"), event)
        inside = [it.id for it in count.around]
        unread[origin] = Unread(state, count.place, count.run.id if count.run else "", inside, me.id, delivery)
        marks = [replacing(seen, own, slots, count.thread), replacing(seen, _unread_id(turn), unread, count.thread)]
        if joined or _shared_id(turn, origin) in shared.marks:
            marks.append(_with_sharer(shared, _shared_id(turn, origin), unread[origin], count.thread))
        if all(it.value == it.old for it in marks) or (yield Write("mark", marks=marks)) is not None:
            return Placed(turn, origin, own)


def note_result(placed: Placed, count: Count, key: str) -> Steps[None]:
    """The model is about to be given the entry's result, so its next identical request is a new effect."""
    turn, origin, own = placed
    me, id = count.own.id, turn.entry(origin)
    while True:
        seen: Seen = yield Read(
            [id], [own, _unread_id(turn), placed.told, shared := _shared_id(turn, origin)], payloads=False
        )
        slots, unread = _slots_in(seen, own), _unread_in(seen, turn)
        for slot in slots:
            if me in slot.askers:
                slot.askers[me] = CALL.after(slot.askers[me], Event.ANSWERED)
        if origin in unread and unread[origin].asker == me:
            unread[origin] = unread[origin]._replace(state=CALL.after(unread[origin].state, Event.ANSWERED))
        marks = [replacing(seen, own, slots, count.thread), replacing(seen, _unread_id(turn), unread, count.thread)]
        if sharer := _unread_of(seen.marks.get(shared, "{}")).get(me):
            answered = sharer._replace(state=CALL.after(sharer.state, Event.ANSWERED))
            marks.append(_with_sharer(seen, shared, answered, count.thread))
        if id in seen.records and seen.records[id].key == key:  # one that was frozen may have an earlier key's result
            marks.append(Mark(placed.told, key, count.thread, is_conditional=True, old=seen.marks.get(placed.told)))
        if (yield Write("mark", marks=marks)) is not None:
            return


def note_end(thread: str, turn: str, ids: Collection[str]) -> Steps[None]:
    """The turn has ended with the results of the messages among these ids in view, but for the calls among them.

    That stands whatever becomes of its checkpoints.
    """
    while True:
        seen: Seen = yield Read(marks=[id := _ended_id(thread, turn)])
        mark = replacing(seen, id, sorted({*json.loads(seen.marks.get(id, "[]")), *ids}), thread)
        if mark.value == mark.old or (yield Write("mark", marks=[mark])) is not None:
            return


def _as_first_known(count: Count, request: str) -> Steps[list[str]]:
    """A node may give its agent's message a new id each time, or new words. Gives its first turn and request."""
    ids = [derive(_NAME, ["run", count.thread, name]) for name in count.names]
    while True:
        seen: Seen = yield Read(marks=ids)
        first: list[str] = next((json.loads(seen.marks[id]) for id in ids if id in seen.marks), [count.turn, request])
        marks = [replacing(seen, id, first, count.thread) for id in ids if id not in seen.marks]
        if not marks or (yield Write("mark", marks=marks)) is not None:
            return first


def _number(thread: str, scope: str, run: Asker) -> Steps[int]:
    """Each run of a sub-agent counts by itself, so identical runs are numbered as calls are."""
    id = derive(_NAME, ["runs", thread, scope, run.request])
    while True:
        seen: Seen = yield Read(marks=[id])
        slots = _slots_in(seen, id)
        if (number := (yield from _first_free(slots, run))) == len(slots):
            slots.append(Slot("", {}))
        if run.id in slots[number].askers:
            return number + 1
        slots[number].askers[run.id] = "answered"
        yield Write("mark", marks=[replacing(seen, id, slots, thread)])


def _first_free(slots: Sequence[Slot], me: Asker) -> Steps[int]:
    def is_held(slot: Slot) -> bool:
        orders = ((me.order_of(id), state) for id, state in slot.askers.items())
        return any(
            it in (Order.BESIDE, Order.TOLD) or (it is Order.BEFORE and state == "answered") for it, state in orders
        )

    def find() -> int:
        return next((n for n, slot in enumerate(slots) if not (slot.is_lost or is_held(slot))), len(slots))

    if (own := next((n for n, slot in enumerate(slots) if me.id in slot.askers), None)) is not None:
        return own
    number: int = (yield call(find)) if me.may_block and slots else find()
    return number


def _was_taken_over(turn: Turn, slot: Slot, shared: Seen, count: Count) -> Steps[bool]:
    """Another run of this line has had the slot's entry. Both runs are here, so it was not this one reworded."""
    for it in _unread_of(shared.marks.get(_shared_id(turn, slot.origin), "{}")).values():
        if it.place != count.place or {it.asker, count.own.id} & slot.askers.keys():
            continue
        paths = zip([count.run, *count.around, count.own], [it.run, *it.around, it.asker], strict=False)
        own, other = next((own, other) for own, other in paths if own and other and own.id != other)  # where they part
        order = (yield call(own.order_of, other)) if own.may_block else own.order_of(other)
        if order is Order.BESIDE or (order is Order.BEFORE and (own.is_run or it.state == "answered")):
            return True
    return False


def _sift(
    turn: Turn, count: Count, own_turn: str, unread: dict[str, Unread], was_heard: Callable[[str, Delivery], bool]
) -> Steps[tuple[dict[str, Unread], list[str]]]:
    """Those that are still unread, and the origins of those that this call may join."""
    order_of = count.outermost.order_of
    # This line has read these. Only a line that has lost them can join them, and it needs no more than the last few.
    own = [at for at, it in unread.items() if it.state == "answered" and it.delivery.turn == own_turn]
    own = [at for at in own if unread[at].place == count.place and order_of(unread[at].outermost) is not Order.APART]
    kept = {at: it for at, it in unread.items() if at not in own[:-_READ_KEPT]}
    if not (ids := {at: turn.entry(at) for at in kept if at not in own}):
        return kept, []
    ended = {at: _ended_id(count.thread, kept[at].delivery.turn) for at in ids}
    seen: Seen = yield Read(
        list(ids.values()), sorted({*ended.values(), *map(read_late, ids.values())}), payloads=False
    )
    joinable = []
    for at, id in ids.items():
        it, record = kept[at], seen.records.get(id)
        is_read = _was_in_view(it, seen.marks.get(ended[at])) or (
            it.state == "answered" and it.delivery.turn != own_turn and was_heard(id, it.delivery)
        )
        is_read = is_read or order_of(it.asker) is Order.TOLD
        is_doubt = record is not None and (may_stand_unknown(record, seen.gone.get(id)) or record.strays)
        is_beside = it.place != count.place or order_of(it.outermost) is Order.BESIDE
        if count.run and it.run not in ("", count.run.id) and not (is_read or is_beside):
            is_beside = (yield call(count.run.order_of, it.run)) is Order.BEFORE
        if is_read or (record and record.status == "done" and seen.marks.get(read_late(id)) == record.key):
            del kept[at]
        elif not is_beside or (is_doubt and it.state != "answered" and it.delivery.turn != own_turn):
            joinable.append(at)
    return kept, joinable


def _was_in_view(it: Unread, end: str | None) -> bool:
    """At the end of its turn, whose mark this is."""
    at_end = json.loads(end or "[]")
    return it.state == "answered" and message_in(it.outermost) in at_end and it.outermost not in at_end


def without_read(id: str, text: str, ends: Mapping[str, str]) -> str | None:
    """The value of this mark of unread entries, less those that these turns' ends show to have been read."""
    start = f"{ENDED}{id.split('/')[1]}/"
    listed = _unread_of(text).items()
    left = {at: it for at, it in listed if not _was_in_view(it, ends.get(start + search.digest(it.delivery.turn)))}
    return to_json(left) if left else None


def _slots_in(seen: Seen, id: str) -> list[Slot]:
    return [Slot(*slot) for slot in json.loads(seen.marks.get(id, "[]"))]


def _unread_in(seen: Seen, turn: Turn) -> dict[str, Unread]:
    return _unread_of(seen.marks.get(_unread_id(turn), "{}"))


def _unread_of(text: str) -> dict[str, Unread]:
    stored: dict[str, list[Any]] = json.loads(text)
    return {origin: Unread._make([*it[:-1], Delivery(*it[-1])]) for origin, it in stored.items()}


def _unread_id(turn: Turn) -> str:
    return f"{UNREAD}{search.digest(turn.thread)}/{derive(turn.name, [*turn.before, turn.fingerprint])}"


def _shared_id(turn: Turn, origin: str) -> str:
    return derive(_NAME, ["shared", turn.entry(origin)])


def _with_sharer(seen: Seen, id: str, visit: Unread, thread: str) -> Mark:
    sharers = {**_unread_of(seen.marks.get(id, "{}")), visit.asker: visit}
    return replacing(seen, id, dict(list(sharers.items())[-_READ_KEPT:]), thread)


def _ended_id(thread: str, turn: str) -> str:
    return f"{ENDED}{search.digest(thread)}/{search.digest(turn)}"
