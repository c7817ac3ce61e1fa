"""What the ledger keeps of a turn that is named or pinned: its rank, its effects, and its rollbacks.

A turn's *journal* is a mark. Every intent of the turn changes it, in the intent's own transaction. So a rollback that
ends on a journal that it has not seen change has missed nothing. The thread's mark leads to the journals that have a
rollback in them. All of these writes are conditional and synced.
"""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from .._model.changes import Change, Mark, move, to_json
from .._model.keys import derive
from .._model.machines import TURN_ROLLBACK, Event, RollbackState
from .._model.record import Record
from .ops import Read, Report, Seen, Steps, Write

NAME = "guardednodes.turn"  # of the entry that carries a turn's decision, so that `check` lists it
JOURNALS = "journal/"  # how their ids start
_FINISHED_KEPT = 4  # rollbacks that a thread remembers, for a model that has yet to be told of them


class Caller(NamedTuple):
    """Who is calling a tool. `thread` is "" where there is none."""

    thread: str
    call: tuple[str, str] | None = None  # the AI message's id, and the call's
    turn: str | None = None  # if it is named or pinned
    is_echo: bool = False  # an input that had been answered came again, and nothing says which. It ranks first.
    inside: tuple[str, ...] = ()  # the AI messages whose calls it is part of, its own included


class Failure(NamedTuple):
    tool: str
    error: str  # the exception's class
    text: str  # dropped when the rollback is finished


class Rollback(NamedTuple):
    """The decision that one AI message's failed calls lead to."""

    agent: list[str]  # the calls that enclose the agent which decided, from the top
    failures: dict[str, Failure]  # by call id
    finished_in: str | None = None  # a turn

    def without_texts(self) -> Rollback:
        return self._replace(failures={id: it._replace(text="") for id, it in self.failures.items()})


class Listed(NamedTuple):
    label: str  # as the model may see it
    attempts: int
    is_cancelled: bool = False  # the last thing that the turn did to it


class Journal(NamedTuple):
    rank: float  # a later turn has a higher one, on any thread
    effects: dict[str, Listed]  # by entry id, oldest first
    rollbacks: dict[str, Rollback]  # by AI message id

    def state(self, message: str) -> RollbackState:
        if (rollback := self.rollbacks.get(message)) is None:
            return "none"
        return "decided" if rollback.finished_in is None else "finished"

    def without_words(self, is_gone: Callable[[str], bool], label: str) -> Journal:
        """With this label for those entries. An error's text could quote any of them."""
        effects = {id: it._replace(label=label) if is_gone(id) else it for id, it in self.effects.items()}
        if not any(map(is_gone, self.effects or [""])):
            return self
        return Journal(self.rank, effects, {id: it.without_texts() for id, it in self.rollbacks.items()})


class Thread(NamedTuple):
    rank: float  # of its latest turn
    rollbacks: list[list[str]]  # turn and message: all that are unfinished, and the last few others
    nudge: list[str]  # a human message that middleware added, and the turn that it was added in


def journal_id(thread: str, turn: str) -> str:
    return JOURNALS + derive(NAME, ["journal", thread, turn])


def thread_id(thread: str) -> str:
    return derive(NAME, ["thread", thread])


def journal_in(seen: Seen, id: str) -> Journal:
    return journal_of(seen.marks[id])


def journal_of(text: str) -> Journal:
    rank, effects, rollbacks = json.loads(text)
    return Journal(
        rank,
        {entry: Listed(*listed) for entry, listed in effects.items()},
        {
            message: Rollback(agent, {call: Failure(*failure) for call, failure in failures.items()}, finished_in)
            for message, (agent, failures, finished_in) in rollbacks.items()
        },
    )


def thread_in(seen: Seen, id: str) -> Thread:
    return Thread(*json.loads(seen.marks[id])) if id in seen.marks else Thread(0.0, [], [])


def replacing(seen: Seen, id: str, value: object, thread: str | None) -> Mark:
    """The mark with this value, if it is still as it was seen."""
    return Mark(id, to_json(value), thread, is_conditional=True, old=seen.marks.get(id))


def enter(caller: Caller) -> Steps[Seen]:
    """Give the turn its rank, if this is the first that is seen of it. Gives a look at its journal and its thread."""
    assert caller.turn is not None
    own, of_thread = journal_id(caller.thread, caller.turn), thread_id(caller.thread)
    while True:
        seen: Seen = yield Read(marks=[own, of_thread])
        if own in seen.marks:
            return seen
        thread = thread_in(seen, of_thread)
        latest = max(seen.now, math.nextafter(thread.rank, math.inf))
        journal = Journal(0.0 if caller.is_echo else latest, {}, {})
        new = {own: journal, of_thread: thread._replace(rank=latest)}
        yield Write("mark", marks=[replacing(seen, id, value, caller.thread) for id, value in new.items()])


def note_nudge(thread: str, message: str, turn: str) -> Steps[None]:
    """If the input is delivered again, this message will be the last human one, and must not pass for a new turn."""
    while True:
        seen: Seen = yield Read(marks=[id := thread_id(thread)])
        if (found := thread_in(seen, id)).nudge == [message, turn]:
            return
        yield Write("mark", marks=[replacing(seen, id, found._replace(nudge=[message, turn]), thread)])


def note_cancels(caller: Caller, labels: Mapping[str, str]) -> Steps[None]:
    """If the turn then fails, its model must not think that these came back."""
    assert caller.turn is not None
    while labels:
        seen = yield from enter(caller)
        journal = journal_in(seen, own := journal_id(caller.thread, caller.turn))
        for id, label in labels.items():
            journal.effects[id] = journal.effects.get(id, Listed(label, 0))._replace(is_cancelled=True)
        mark = replacing(seen, own, journal, caller.thread)
        if mark.value == mark.old or (yield Write("mark", marks=[mark])) is not None:
            return


def read_thread(thread: str) -> Steps[Thread]:
    return thread_in((yield Read(marks=[thread_id(thread)])), thread_id(thread))


def read_rollback(thread: str, turn: str, message: str) -> Steps[Rollback | None]:
    seen: Seen = yield Read(marks=[id := journal_id(thread, turn)])
    return journal_in(seen, id).rollbacks.get(message) if id in seen.marks else None


def carrier(thread: str, turn: str, message: str) -> Record:
    """The blank record of the entry that stands for an unfinished rollback."""
    id = derive(NAME, [thread, turn, message])
    return Record(id, NAME, to_json([thread, turn]), "tool", id, thread_id=thread)


def decide(caller: Caller, agent: list[str], failure: Failure, *, can_resume: bool = True) -> Steps[None]:
    """Store that this call has failed, and so that its turn is to be rolled back.

    A run with no thread can't be resumed, so nobody could close an entry for it.
    """
    assert caller.turn is not None and caller.call is not None
    (message, call), own, of_thread = caller.call, journal_id(caller.thread, caller.turn), thread_id(caller.thread)
    while True:
        seen = yield from enter(caller)
        journal, thread = journal_in(seen, own), thread_in(seen, of_thread)
        rollback = journal.rollbacks.get(message, Rollback(agent, {}))
        if call in rollback.failures:
            return
        is_new = journal.state(message) == "none"
        is_open = TURN_ROLLBACK.after(journal.state(message), Event.CALL_FAILED) == "decided"
        rollback.failures[call] = failure if is_open else failure._replace(text="")
        journal.rollbacks[message] = rollback
        marks, changes = [replacing(seen, own, journal, caller.thread)], []
        if is_new:
            listed = thread._replace(rollbacks=[*thread.rollbacks, [caller.turn, message]])
            marks.append(replacing(seen, of_thread, listed, caller.thread))
            changes = [move(carrier(caller.thread, caller.turn, message), Event.ROLLING_BACK)] * can_resume
        if (yield Write("decision", changes, marks=marks)) is not None:
            yield Report("rolling_back", NAME, detail=f"{failure.tool} raised {failure.error}")
            return


def close(thread: str, turn: str, message: str, in_turn: str, worked_from: str, ended: Sequence[Record]) -> Steps[None]:
    """Finish the rollback, unless its journal is no longer `worked_from`, or its entries no longer as they `ended`."""
    own, blank = journal_id(thread, turn), carrier(thread, turn, message)
    seen: Seen = yield Read([blank.id], [own, thread_id(thread)])
    if seen.marks[own] != worked_from:
        return
    journal = journal_in(seen, own)
    TURN_ROLLBACK.after(journal.state(message), Event.TURN_UNDONE)
    journal.rollbacks[message] = journal.rollbacks[message].without_texts()._replace(finished_in=in_turn)
    changes: list[Change] = [move(record, Event.REMOVED) for record in seen.records.values()]
    marks = [replacing(seen, own, journal, thread), (yield from _without_old_rollbacks(thread, seen))]
    yield Write("close", changes, ended, marks)


def _without_old_rollbacks(thread: str, seen: Seen) -> Steps[Mark]:
    found = thread_in(seen, thread_id(thread))
    kept = []
    for turn, message in found.rollbacks[:-_FINISHED_KEPT]:
        if (rollback := (yield from read_rollback(thread, turn, message))) and rollback.finished_in is None:
            kept.append([turn, message])
    found = found._replace(rollbacks=kept + found.rollbacks[-_FINISHED_KEPT:])
    return replacing(seen, thread_id(thread), found, thread)
