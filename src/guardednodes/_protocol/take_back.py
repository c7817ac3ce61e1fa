"""Undoing tool calls: those that a call of an undo tool names, or those that a failed turn made.

Both are ordinary rollbacks, once they have chosen their entries. But a conversation can be told of a doubt, so they
pass over one that they can't settle, and undo the rest.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto
from typing import Literal, NamedTuple

from .._model.changes import Mark, move, to_json
from .._model.errors import RollbackStuck
from .._model.machines import Event
from .._model.predicates import UNDOABLE, is_at_rest, is_passed_over, rests_on_word
from .._model.record import Record
from .._model.views import shown_status
from . import journal as journals
from .custody import Custody, custody_id, custody_in, pin_id
from .doubt import await_holder, confirm_failure, consult
from .journal import Caller, Listed, Rollback, journal_id, journal_in, replacing
from .ops import GO_ON, LOOK_AGAIN, Next, Read, Seen, Steps, Write
from .rollback import Tokens, claim, may_undo_unsettled, roll_back
from .targets import Target

Covers = Callable[[Record, Custody], bool]
Claimed = tuple[list[Target], Tokens]


class Fate(Enum):
    """What has become of an effect that was to be taken back."""

    UNDONE = auto()
    REPEAT_UNDONE = auto()  # what a redo repeated still stands
    UNDONE_BEFORE = auto()
    STAYS_CANCELLED = auto()
    BEING_UNDONE = auto()
    NOT_DONE = auto()
    NO_RECORD = auto()
    IN_DOUBT = auto()
    NO_UNDO = auto()
    COMMITTED = auto()
    ANOTHER_TURNS = auto()
    WANTED_SINCE = auto()
    LEFT_TO_A_PERSON = auto()
    ANOTHER_OWNERS = auto()


class Told(NamedTuple):
    """A finished rollback, with the label and the fate of each of its turn's effects, newest first."""

    message: str
    rollback: Rollback
    fates: list[tuple[str, Fate]]


def cancel(
    caller: Caller, targets: Sequence[Target], labels: Mapping[str, str], gate: Callable[[list[Record]], Steps[None]]
) -> Steps[dict[str, Fate]]:
    """One call of an undo tool. `gate` sees what it is about to claim. Gives each entry's fate, newest first."""
    rank = None
    if caller.turn:
        rank = journal_in((yield from journals.enter(caller)), journal_id(caller.thread, caller.turn)).rank
    met = yield from _first_met(caller, targets)

    visits = {target.visit.id: target.visit for target in targets}

    def covers(record: Record, custody: Custody) -> bool:
        is_as_met = custody.made == met[record.id][0] and (rank is None or custody.wanted <= rank)
        return is_as_met and visits[record.id].may_see(record)

    records, seen = yield from _look(targets)
    covered = [record for record in records if covers(record, custody_in(seen, record.id))]
    yield from gate([it for it in covered if _is_undoable(it) and not (it.decision or is_at_rest(it))])
    if caller.turn:
        yield from journals.note_cancels(caller, {it.id: labels[it.id] for it in covered if not is_at_rest(it)})
    while (claimed := (yield from _claim(targets, covers, rank or 0.0))) is LOOK_AGAIN:
        pass
    yield from roll_back(*claimed)
    records, seen = yield from _confirm_failures(targets)
    fates = {record.id: _fate(record, seen, Fate.WANTED_SINCE) for record in _newest_first(records)}
    fates = {id: Fate.UNDONE_BEFORE if fate is Fate.UNDONE and met[id][1] else fate for id, fate in fates.items()}
    return fates | {record.id: Fate.ANOTHER_OWNERS for record in records if not visits[record.id].may_see(record)}


def _first_met(caller: Caller, targets: Sequence[Target]) -> Steps[dict[str, tuple[int, bool]]]:
    """For each entry, when this call first ran: how often it had been made, and whether it was undone already."""
    pin = pin_id(caller, ["undo", *(target.visit.id for target in targets)])
    while True:
        records, seen = yield from _look(targets, [pin] if pin else [])
        if pin and pin in seen.marks:
            return {id: (made, was_undone) for id, (made, was_undone) in json.loads(seen.marks[pin]).items()}
        met = {record.id: (custody_in(seen, record.id).made, record.status == "undone") for record in records}
        mark = Mark(pin or "", to_json(met), caller.thread, is_conditional=True)
        if not pin or (yield Write("mark", marks=[mark])) is not None:
            return met


def finish(thread: str, turn: str, message: str, in_turn: str, find: Callable[[Record], Target | None]) -> Steps[Told]:
    """Undo what the turn made, unless that rollback is finished. `find` gives an entry's guard, where it is known."""
    own = journal_id(thread, turn)
    found: dict[str, Target | None] = {}
    confirmed: dict[str, tuple[int, float]] = {}  # each `as_of`, for the failures that it has made sure of

    def covers(record: Record, custody: Custody) -> bool:
        return custody.maker == own

    while True:
        stored: Seen = yield Read(marks=[own])
        journal = journal_in(stored, own)
        seen: Seen = yield Read(list(journal.effects), list(map(custody_id, journal.effects)), payloads=False)
        records = _newest_first([seen.records[id] for id in journal.effects if id in seen.records])
        if journal.state(message) == "finished":
            unsure = [
                record for record in records if rests_on_word(record) and confirmed.get(record.id) != record.as_of
            ]
            if unsure:
                confirmed |= {record.id: record.as_of for record in unsure}
                yield from _confirm_failures([target for target in map(find, unsure) if target])
                continue
            fates = [_fate_in_turn(it, seen, journal.effects[it.id], own) for it in records]
            return Told(message, journal.rollbacks[message], fates)
        made = [record for record in records if _is_undoable(record) and covers(record, custody_in(seen, record.id))]
        found |= {record.id: find(record) for record in made if record.id not in found}
        lacking = [record for record in made if found[record.id] is None and not is_at_rest(record)]
        if (yield from _leave_to_a_person(lacking)) is LOOK_AGAIN:
            continue
        targets = [target for record in made[::-1] if (target := found[record.id])]
        claimed = yield from _claim(targets, covers, journal.rank, [replacing(stored, own, journal, thread)])
        if claimed is LOOK_AGAIN:
            continue
        yield from roll_back(*claimed)
        # It is not over if a power cut has taken its last writes, or another worker has claimed an entry again.
        ended, _ = yield from _look(targets)
        if not any(record.decision == "rolling_back" for record in ended):
            yield from journals.close(thread, turn, message, in_turn, stored.marks[own], ended)


def _leave_to_a_person(lacking: Sequence[Record]) -> Steps[Next]:
    """Their guards are not known here. So `check` is made to list them, unless they are in the middle of something."""
    if names := sorted({it.name for it in lacking if it.decision or it.status == "running"}):
        raise RollbackStuck(
            f"A turn is being rolled back, but the agent can't find the guard {', '.join(names)}, so nothing more was "
            "undone. Pass the tool or the agent that has it as GuardMiddleware(guards=[...]), and run again.",
            remaining=names,
        )
    new = [it for it in lacking if not is_passed_over(it)]
    if not new:
        return GO_ON
    yield Write("decision", [move(it, Event.PASSED_OVER, *[Event.OUTLIVED] * (it.status == "done")) for it in new])
    return LOOK_AGAIN


def _fate_in_turn(record: Record, seen: Seen, listed: Listed, journal: str) -> tuple[str, Fate]:
    is_own = custody_in(seen, record.id).maker == journal
    if_left = Fate.LEFT_TO_A_PERSON if record.alert else Fate.WANTED_SINCE if is_own else Fate.ANOTHER_TURNS
    fate = _fate(record, seen, if_left)
    return listed.label, Fate.STAYS_CANCELLED if listed.is_cancelled and fate is Fate.UNDONE else fate


def _look(targets: Sequence[Target], marks: Sequence[str] = ()) -> Steps[tuple[list[Record], Seen]]:
    ids = [target.visit.id for target in targets]
    seen: Seen = yield Read(ids, [*map(custody_id, ids), *marks])
    return [seen.records.get(target.visit.id) or target.visit.blank() for target in targets], seen


def _confirm_failures(targets: Sequence[Target]) -> Steps[tuple[list[Record], Seen]]:
    """A look that a model can be told of. A person may have said that nothing happened just before a send landed."""
    while True:
        records, seen = yield from _look(targets)
        for target, record in zip(targets, records, strict=True):
            if rests_on_word(record) and (yield from confirm_failure(target.visit, record, seen.now)) is LOOK_AGAIN:
                break
        else:
            return records, seen


def _claim(
    targets: Sequence[Target], covers: Covers, rank: float, unchanged: Sequence[Mark] = ()
) -> Steps[Claimed | Literal[Next.LOOK_AGAIN]]:
    """Claim the covered entries, on condition that no other turn has come to rely on one. Gives them newest first."""
    records, seen = yield from _look(targets)
    target_of = {target.visit.id: target for target in targets}
    covered = _newest_first([it for it in records if _is_undoable(it) and covers(it, custody_in(seen, it.id))])
    marks, ours, doubts = list(unchanged), [], []
    for record in covered:
        target, custody = target_of[record.id], custody_in(seen, record.id)
        if not record.decision and (yield from _settle(target, record, seen)) is LOOK_AGAIN:
            return LOOK_AGAIN
        marks.append(
            replacing(seen, custody_id(record.id), custody._replace(unwanted=max(custody.unwanted, rank)), None)
        )
        if not record.decision and record.status == "in_doubt" and not may_undo_unsettled(target, record):
            doubts.append(record)
        elif record.decision or record.status not in ("none", "undone"):
            ours.append(record)
    passed = [move(it, Event.PASSED_OVER) for it in doubts if not is_passed_over(it)]
    if (tokens := (yield from claim(ours, Event.ROLLING_BACK, passed, marks))) is LOOK_AGAIN:
        return LOOK_AGAIN
    return [target_of[record.id] for record in ours], tokens


def _settle(target: Target, record: Record, seen: Seen) -> Steps[Next]:
    if record.status == "running":
        yield from await_holder(target.visit, record, seen)
        return LOOK_AGAIN
    return (yield from consult(target.visit, record, seen.now)) if record.status == "in_doubt" else GO_ON


def _is_undoable(record: Record) -> bool:
    return record.kind in UNDOABLE and (record.decision == "rolling_back" or not (record.decision or record.erased))


def _newest_first(records: Sequence[Record]) -> list[Record]:
    return sorted(records, key=lambda record: record.started_at)[::-1]


def _fate(record: Record, seen: Seen, if_left: Fate) -> Fate:
    if record.status == "undone":
        return Fate.REPEAT_UNDONE if record.repeats else Fate.UNDONE
    if record.status == "undoing" or (record.decision == "rolling_back" and not is_at_rest(record)):
        return Fate.BEING_UNDONE
    if shown_status(record, seen.gone.get(record.id)) in ("running", "in_doubt"):
        return Fate.IN_DOUBT
    if record.status != "done" and record.repeats and record.kind in UNDOABLE:  # what a redo was to repeat stands
        return Fate.COMMITTED
    if record.status != "done":
        return Fate.NOT_DONE if record.attempts else Fate.NO_RECORD
    if record.kind not in UNDOABLE:
        return Fate.NO_UNDO
    return Fate.COMMITTED if record.decision or record.erased else if_left
