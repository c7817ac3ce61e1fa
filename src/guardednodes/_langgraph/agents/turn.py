"""One agent's part in a turn, as one of its hooks sees it: deciding a rollback, and finishing those that are due."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from langchain_core.messages import AnyMessage, ToolMessage

from ..._ledger.backend import Backend
from ..._protocol import journal
from ..._protocol.journal import Caller, Failure, Rollback
from ..._protocol.take_back import Told, finish
from .. import context, internals
from ..tools import messages
from ..tools.caller import Enclosing, enclosing, named_turn
from . import pin, telling
from .hooks import Hook, OnLedger
from .roster import Roster

_TOLD_KEPT = 16  # more than a thread's mark lists


class AgentTurn:
    """A sub-agent takes its thread, its turn and its roster from the call that it runs in."""

    def __init__(self, state: Mapping[str, Any], roster_of: Callable[[str], Roster]) -> None:
        self.pin, self.history, self._outer = pin.current(state), state["messages"], enclosing.get()
        if outer := self._outer:
            self.thread, self._has_thread = outer.thread, outer.has_thread
            self.pin = self.pin._replace(turn=outer.turn, is_echo=outer.is_echo)
        else:
            thread = context.where().thread_id
            self.thread, self._has_thread = thread or self.pin.token, thread is not None
        if (name := named_turn()) and name != self.pin.turn:
            self.pin = self.pin._replace(turn=name, is_echo=False)
        self.roster: Roster = outer.roster if outer else roster_of(self.thread)
        self._path = [id for call in (outer.calls if outer else ()) for id in call]
        self._state_lasts = outer is None and internals.has_own_checkpointer()

    def around(self, message: str, call: str, answered: Callable[[BaseException], None]) -> Enclosing:
        if outer := self._outer:
            calls = (*outer.calls, (message, call))
            return outer._replace(turn=self.pin.turn, is_echo=self.pin.is_echo, calls=calls, answered=answered)
        hearing = self.pin.hearing if self._state_lasts else None
        turn = (self.thread, self._has_thread, self.pin.turn, self.pin.is_echo)
        return Enclosing(*turn, ((message, call),), self.history, hearing, self.roster, answered)

    def _caller(self, call: tuple[str, str] | None = None) -> Caller:
        return Caller(self.thread, call, self.pin.turn, self.pin.is_echo)

    def enter(self) -> Hook[None]:
        """Before the model is asked. A turn ranks by when it began, however long the model then takes."""
        if self._outer or not self._has_thread:
            return
        human = messages.turn_id(self.history)
        for backend in self.roster.backends():
            nudge = (yield OnLedger(backend, journal.read_thread(self.thread))).nudge
            if nudge and nudge[0] == self.pin.turn:
                self.pin = self.pin._replace(turn=nudge[1])
            if human and human != self.pin.human:
                yield OnLedger(backend, journal.note_nudge(self.thread, human, self.pin.turn))
            if self.roster.has_undo(backend):
                yield OnLedger(backend, journal.enter(self._caller()))
        self.pin = self.pin._replace(human=human)

    def decided(self, message: str) -> Hook[Rollback | None]:
        for backend in self.roster.backends():
            if found := (yield OnLedger(backend, journal.read_rollback(self.thread, self.pin.turn, message))):
                rollback: Rollback = found
                return rollback
        return None

    def decide(self, message: str, call: str, failure: Failure) -> Hook[None]:
        for backend in self.roster.backends():
            steps = journal.decide(self._caller((message, call)), self._path, failure, can_resume=self._has_thread)
            yield OnLedger(backend, steps)

    def finish_now(self, message: str, handed_on: Sequence[ToolMessage]) -> Hook[None]:
        """As the message's last call ends. Whoever is handed these replies may have no middleware to tell it."""
        if (yield from self.decided(message)):
            told = yield from self._finish(self.roster.backends()[0], self.pin.turn, message)
            for reply in handed_on:
                if message not in telling.reported([reply]):
                    telling.add_report(reply, told)

    def settle(self, history: Sequence[AnyMessage], *, is_ending: bool) -> Hook[list[AnyMessage]]:
        """Finish the rollbacks that are due, and give the history with those that the model has not been told of."""
        for call, failure in telling.failures_in(history, self.pin.asked).items():
            yield from self.decide(self.pin.asked or "", call, failure)
        self.pin, new = self.pin.going_on(history), list(history)
        for backend in self.roster.backends():
            for told in (yield from self._due(backend, history)):
                if edited := telling.tell(new, told, self._own_message(told.rollback, told.message)):
                    new = edited
                elif is_ending:  # the last message must be the agent's answer. The next turn has the notice.
                    continue
                else:
                    new.append(telling.notice(told))
                self._be_through_with(told.message)
        return new

    def _be_through_with(self, message: str) -> None:
        self.pin = self.pin._replace(told=[*self.pin.told, message][-_TOLD_KEPT:])

    def _due(self, backend: Backend, history: Sequence[AnyMessage]) -> Hook[list[Told]]:
        due = []
        listed = (yield OnLedger(backend, journal.read_thread(self.thread))).rollbacks
        known = {*self.pin.told, *telling.reported(history)} if listed else set()
        for turn, message in listed:
            if message in known:
                continue
            rollback = yield OnLedger(backend, journal.read_rollback(self.thread, turn, message))
            own = self._own_message(rollback, message)
            if self._outer:  # an agent further out sees to all but those in it, and those that ran beside it
                is_beside = (*rollback.agent, message)[0] == self._path[0] and rollback.finished_in is not None
                is_due = turn == self.pin.turn and (own is not None or is_beside)
            else:  # a state that is new can't say whether the model was told long ago
                is_shown = any(item.id == own for item in history)
                is_due = is_shown or rollback.finished_in in (None, self.pin.turn) or self.pin.follows_another
            if is_due:
                due.append((yield from self._finish(backend, turn, message)))
            elif not self._outer:
                self._be_through_with(message)
        return due

    def _finish(self, backend: Backend, turn: str, message: str) -> Hook[Told]:
        find = partial(self.roster.target, backend)
        told: Told = yield OnLedger(backend, finish(self.thread, turn, message, self.pin.turn, find), runs_undos=True)
        return told

    def _own_message(self, rollback: Rollback, message: str) -> str | None:
        """This agent's AI message whose call failed, or inside whose call one did."""
        depth = len(self._path)
        return (*rollback.agent, message)[depth] if rollback.agent[:depth] == self._path else None
