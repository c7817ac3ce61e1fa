"""One agent's part in a turn, as one of its hooks sees it: deciding a rollback, and finishing those that are due."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

from langchain_core.messages import AnyMessage, ToolMessage

from ..._ledger.backend import Backend
from ..._model.errors import is_control_flow
from ..._protocol import counting, journal, unanswered
from ..._protocol.counting import Count
from ..._protocol.journal import Caller, Failure, Rollback
from ..._protocol.take_back import Told, finish
from ..._protocol.turns import or_reported
from .. import context, internals
from ..tools import messages
from ..tools.caller import Enclosing, Running, enclosing, named_turn
from . import late, lines, nesting, pin, telling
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

    def around(self, message: str, call: Mapping[str, Any], running: Running, twin: str = "") -> Enclosing:
        """`twin` tells apart the calls of one message that share an id."""
        ids, own, outer = (message, call["id"] or ""), self.pin, self._outer
        id = counting.call_id(message, ids[1] + twin)
        me = lines.asker(id, lines.request_of(call), self._spoken(), own.unheard, own.told_late)
        run = nesting.asker(own.nested, is_in_call=outer is not None)
        if outer:
            inside = outer.counted
            place = counting.digest(inside.place, outer.tool, own.nested.place)
            count = inside._replace(place=place, around=[*inside.around, inside.own, *filter(None, [run])], own=me)
            inner = outer._replace(turn=own.turn, is_echo=own.is_echo, calls=(*outer.calls, ids))
            return inner._replace(tool=call["name"], counted=count, running=running)
        counted, nested = own.counts_in or own.turn, own.nested
        names = [f"{counted} {nested.name}"] if run else []
        if run and not (own.counts_in or named_turn()):
            names.append(f"{nesting.turn_around()} {nested.request}")
        count = Count(self._counted_thread, counted, nested.place, run, names, [], me)
        hearing, told_late = own.hearing if self._state_lasts else None, [key for _, key in own.read_late]
        turn = (self.thread, self._has_thread, own.turn, own.is_echo)
        return Enclosing(*turn, (ids,), self.history, hearing, self.roster, told_late, call["name"], count, running)

    def note_failure(self, error: Exception) -> None:
        if not is_control_flow(error):
            nesting.note_failure(self.pin.nested, self._outer.running if self._outer else None)

    def _spoken(self) -> set[str]:
        return {*self.pin.spoken.split(), *lines.spoken_since(self.history, self.pin.spoken, self.pin.start)}

    @property
    def _counted_thread(self) -> str:
        return self.thread if self._has_thread else nesting.token_of_run() or self.thread

    def answer_late(self, history: Sequence[AnyMessage], undoers: Collection[str]) -> Hook[list[AnyMessage]]:
        """Before the model speaks, each call that a stopped run left gets a reply."""
        own = self.pin
        found = yield from late.answer(history, own.left, self.thread, self.roster, own.guarded, undoers)
        self.pin = own._replace(
            left=None,
            unheard=[*own.unheard, *found.unheard],
            told_late=[*own.told_late, *found.told],
            read_late=[*own.read_late, *found.done],
        )
        return found.history

    def end(self) -> Hook[None]:
        """The replies that are in view have now been read. A sub-agent's are read when its caller's are."""
        own, spoken = self.pin, self._spoken()
        self.pin = own._replace(unheard=(), told_late=(), read_late=())
        if self._outer or not (self._has_thread or own.nested.id):
            return
        for backend in self.roster.backends(lambda guard: guard.per_call) if spoken else ():
            noting = counting.note_end(self._counted_thread, own.turn, {*spoken, *own.unheard})
            yield OnLedger(backend, or_reported(journal.NAME, noting))
        for backend in self.roster.backends() if own.read_late else ():
            yield OnLedger(backend, or_reported(journal.NAME, unanswered.note_read(self.thread, own.read_late)))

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
