"""Whose a tool's effect is, and whether a call may still act on it.

A node's rollback finds its entries in a state. A tool's has only the ledger, so each entry of a reversible tool has a
*custody* mark, which says which turn made it and which turns wanted it done or undone. And each call *pins* what it
first met, so that running it again can't reach a later generation.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import NamedTuple

from .._model.changes import Change, Mark
from .._model.errors import EffectUndone
from .._model.keys import derive
from .._model.machines import CUSTODY, CustodyState, Event
from .._model.predicates import is_taken
from .._model.record import Record
from .journal import Caller, Listed, enter, journal_id, journal_in, replacing
from .ops import GO_ON, LOOK_AGAIN, Next, Seen, Steps, Write
from .unanswered import Trail


class Custody(NamedTuple):
    made: int = 0  # fresh intents
    undos: int = 0  # before the last of those
    maker: str | None = None  # the journal of the turn that made it, while no other has relied on it
    wanted: float = 0.0  # the rank of the latest turn that asked for it
    unwanted: float = 0.0  # and of the latest that took it back

    def epoch(self, record: Record) -> int:
        """How often it has been undone."""
        return self.undos + (record.status == "undone")


class CalledOff(EffectUndone):
    """This call is out of date, and did nothing."""


def custody_id(entry_id: str) -> str:
    return derive("guardednodes.custody", [entry_id])


def custody_in(seen: Seen, entry_id: str) -> Custody:
    stored = seen.marks.get(custody_id(entry_id))
    return Custody(*json.loads(stored)) if stored else Custody()


def pin_id(caller: Caller, about: Sequence[str]) -> str | None:
    return derive("guardednodes.call", [caller.thread, *caller.call, *about]) if caller.call else None


class CallWitness:
    """The marks of one tool call's visit. `label` names the effect as the model may see it."""

    def __init__(self, caller: Caller, entry_id: str, label: str, trail: Trail, *, is_reversible: bool) -> None:
        self._caller, self._label, self._trail = caller, label, trail
        self._journal = journal_id(caller.thread, caller.turn) if caller.turn else None
        self._custody = custody_id(entry_id) if is_reversible else None
        self._pin = pin_id(caller, [entry_id]) if is_reversible else None
        self.marks = [id for id in (self._journal, self._custody, self._pin, *trail.marks) if id]

    def look(self, record: Record, seen: Seen) -> Steps[Next]:
        if self._journal and self._journal not in seen.marks:
            yield from enter(self._caller)
            return LOOK_AGAIN
        custody = custody_in(seen, record.id)
        if self._pin and self._pin not in seen.marks:
            yield Write("mark", marks=[replacing(seen, self._pin, custody.epoch(record), self._caller.thread)])
            return LOOK_AGAIN
        if why := self._objection(record, custody, seen):
            raise CalledOff(f"{self._label} {why}")
        if is_taken(record) and (missing := self._trail.missing(seen)):
            yield Write("mark", marks=missing)
            return LOOK_AGAIN
        return GO_ON

    def _objection(self, record: Record, custody: Custody, seen: Seen) -> str | None:
        if record.decision == "rolling_back":
            return "is being undone, so this call did nothing. Finish undoing it, and then make a new call."
        if self._pin and json.loads(seen.marks[self._pin]) < custody.epoch(record):
            now = "A later call has done it again." if record.status == "done" else "A new call can do it again."
            return f"was undone after this call was first made, so this call did nothing. {now}"
        if self._journal is None or (record.status == "done" and is_taken(record)):
            return None
        journal = journal_in(seen, self._journal)
        if custody.unwanted > journal.rank:
            return "has been taken back since this was first asked for, so this call did nothing."
        if any(journal.state(message) == "finished" for message in self._caller.inside):
            return "is part of a step that has been rolled back, so this call did nothing."
        return None

    def on_intent(self, change: Change, seen: Seen) -> list[Mark]:
        record, custody = change.old, custody_in(seen, change.old.id)
        if Event.RESENT in change.events:
            return self._marks(record.id, change.fields["attempts"], custody, Event.MET, seen)
        custody = custody._replace(made=custody.made + 1, undos=custody.epoch(record))
        return self._marks(record.id, change.fields["attempts"], custody, Event.MADE, seen)

    def on_replay(self, record: Record, seen: Seen) -> list[Mark]:
        marks = self._marks(record.id, record.attempts, custody_in(seen, record.id), Event.MET, seen)
        return marks if any(mark.value != mark.old for mark in marks) else []

    def _marks(self, id: str, attempts: int, custody: Custody, event: Event, seen: Seen) -> list[Mark]:
        marks = self._trail.missing(seen)
        if self._journal:
            journal = journal_in(seen, self._journal)
            journal.effects[id] = Listed(self._label, attempts)
            marks.append(replacing(seen, self._journal, journal, self._caller.thread))
            custody = custody._replace(wanted=max(custody.wanted, journal.rank))
        if self._custody:
            is_ours = CUSTODY.after(self._state(custody), event) == "this_turn"
            custody = custody._replace(maker=self._journal if is_ours else None)
            marks.append(replacing(seen, self._custody, custody, None))
        return marks

    def _state(self, custody: Custody) -> CustodyState:
        return "nobody" if custody.maker is None else "this_turn" if custody.maker == self._journal else "other_turn"
