"""Who is calling a tool: its thread, its turn, and the calls that it is part of."""

from __future__ import annotations

import uuid
from collections.abc import Collection, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage, convert_to_messages

from ..._model.errors import InvalidKey
from ..._model.keys import Absent, as_text, derive
from ..._protocol.counting import Count
from ..._protocol.journal import Caller
from ..._protocol.policy import Visit
from ..._protocol.turns import Delivery, Reply
from .. import context, internals
from . import messages

TURN = "guardednodes_turn"
_REMEMBERED = 256


def named_turn() -> str | None:
    if (name := context.configured(TURN)) is None:
        return None
    try:
        return as_text(name, f"The configurable {TURN}")
    except Absent as absent:
        raise InvalidKey(f"{absent} Nothing was done.") from None


class Hearing(NamedTuple):
    """The AI messages whose replies an agent has gone on from, and the calls among them that gave an error.

    It is in the agent's state. So it goes back with a run that is rolled back, and stays when messages are trimmed.
    """

    total: int = 0
    recent: Sequence[str] = ()

    def plus(self, message: str, failed: Collection[str]) -> Hearing:
        new = [*(_digest(message, call) for call in failed), _digest(message)]
        return Hearing(self.total + len(new), [*self.recent, *new][-_REMEMBERED:])

    def of(self, message: str, call: str, total_then: int) -> Reply:
        if total_then < self.total - len(self.recent):
            return Reply.UNKNOWN
        is_heard = _digest(message) in self.recent and _digest(message, call) not in self.recent
        return Reply.HEARD if is_heard else Reply.UNHEARD


def _digest(*ids: str) -> str:
    return derive(TURN, ids)[-12:]


@dataclass
class Running:
    """One call in the hands of `GuardMiddleware`, and what that and the tool's guard tell each other of it."""

    task: str | None = None
    runtime: Any = None  # its `ToolRuntime`, which a `ToolNode` gives only to a tool that was made to take one
    token: str = field(default_factory=lambda: uuid.uuid4().hex[:12])
    retries: int = -1  # before its first try
    notes: dict[str, Any] = field(default_factory=dict)  # of the agents that this try runs
    answered: BaseException | None = None  # an error that this try is making a reply of
    has_arrived: bool = False  # at its guard, which may have stopped it short of any entry
    visit: Visit | None = None  # the guard's last
    how: str | None = None  # how that ended, if it gave a result
    # Why the ledger could not count that result, so that the same request would be given it again. The middleware ends
    # the run with this. Raised any further in, it could become a reply, on which the model would ask again.
    uncounted: Exception | None = None
    has_guard: bool = False  # the tool that is being run has one


class Enclosing(NamedTuple):
    """What `GuardMiddleware` tells the tools, and the sub-agents, that run inside one of its calls."""

    thread: str  # the outermost agent's, or for a run that has none, a token
    has_thread: bool
    turn: str
    is_echo: bool
    calls: tuple[tuple[str, str], ...]  # AI message and call, from the outermost
    history: Sequence[BaseMessage]  # the outermost agent's
    hearing: Hearing | None  # the same, if it lasts from one turn to the next
    roster: Any  # its `meet` is given each guard that is about to run
    told_late: Sequence[str]  # see `hold_for_doubts`
    tool: str  # the innermost call's
    counted: Count
    running: Running  # the innermost call


enclosing: ContextVar[Enclosing | None] = ContextVar("guardednodes_enclosing", default=None)


@dataclass
class ToolCall:
    id: str | None  # None when a program calls the tool with plain arguments
    given: Collection[str]  # its raw input, or the names in that
    runtime: Any  # the ToolRuntime, where a ToolNode gave one
    tag: str | None = None  # set by the guard, for the reply to carry into the history
    injected: dict[str, Any] = field(default_factory=dict)
    outer: Enclosing | None = field(default_factory=enclosing.get)
    handler: Any = None  # the tool's `handle_tool_error`

    @property
    def arguments(self) -> Mapping[str, Any]:
        """As they came."""
        return self.given if isinstance(self.given, Mapping) else {}

    @cached_property
    def running(self) -> Running | None:
        """If this is the very call that the middleware is seeing through, and not one inside that."""
        if self.outer is None or self.id is None:
            return None
        info = internals.execution_info()
        is_own = self.outer.calls[-1][1] == self.id and self.outer.running.task == (info and info.task_id)
        return self.outer.running if is_own else None

    @cached_property
    def history(self) -> list[Any]:
        if self.runtime:
            return messages.history(self.runtime.state, self.id)
        found = (messages.history(value, self.id) for value in self.injected.values())
        return next((history for history in found if messages.asking(history, self.id)), [])

    def state_given(self) -> Any:
        """The graph's state, if the tool's own body is handed it."""
        for value in self.injected.values():
            if value is self.runtime or messages.asking(messages.history(value, self.id), self.id):
                return self.runtime.state if value is self.runtime else value
        return None

    @cached_property
    def turn(self) -> str | None:
        """If it is named or pinned."""
        return named_turn() or (self.outer.turn if self.outer else None)

    @property
    def is_echo(self) -> bool:
        return self.outer is not None and self.outer.is_echo and self.turn == self.outer.turn

    @cached_property
    def _ids(self) -> tuple[str, str] | None:
        """Where there is no AI message to be seen, the turn stands in for it."""
        if self.id is None:
            return None
        asked = messages.asking(self.history, self.id)
        if asked is None and self.outer and self.outer.calls[-1][1] == self.id:
            return self.outer.calls[-1]
        return (asked and asked.id) or self.turn or "", self.id

    @property
    def message(self) -> str | None:
        """What tells the model's message that led to this call from its others, if a model's did."""
        if self._ids is None:
            return self.outer.calls[-1][0] if self.outer else None
        message, call = self._ids
        return call if message in ("", self.turn) else message

    def note_answered(self, error: BaseException) -> None:
        if self.running:
            self.running.answered = error

    def caller(self, own_thread: str | None) -> Caller:
        calls = [*(self.outer.calls if self.outer else ()), *filter(None, [self._ids])]
        thread = self.outer.thread if self.outer else own_thread
        inside = tuple(dict.fromkeys(message for message, _ in calls))
        return Caller(thread or "", self._ids, self.turn if thread else None, self.is_echo, inside)

    def delivery(self) -> Delivery | None:
        if self.turn is None:
            return None
        outer = self.outer
        outermost = outer.calls[0] if outer else self._ids or ("", "")
        number = outer.hearing.total if outer and outer.hearing is not None else None
        return Delivery(self.turn, *outermost, outer is not None and outermost != self._ids, number)

    def last_human_message(self) -> str | None:
        return messages.turn_id(convert_to_messages(self.history))

    def follows_summary(self) -> bool:
        return messages.is_summarised(convert_to_messages(self.history))

    def follows_an_answer(self) -> bool:
        return messages.was_answered(convert_to_messages(self.history))

    def was_heard(self, entry_id: str, delivery: Delivery) -> bool:
        """For `PER_CALL`. A state that lasts knows of all but its oldest replies, and any other may know nothing."""
        reply = self.find_reply(entry_id, delivery.turn, None, delivery)
        has_memory = self.outer is not None and self.outer.hearing is not None
        return reply is Reply.HEARD or (reply is Reply.UNKNOWN and has_memory)

    def find_reply(self, tag: str, turn: str, call_id: str | None, delivery: Delivery | None) -> Reply:
        """Whether a success that was returned in an earlier turn reached the model."""
        history = self.outer.history if self.outer else convert_to_messages(self.history)
        shown = messages.find_reply(history, tag, turn, call_id)
        if shown is Reply.HEARD or delivery is None:
            return shown
        replies = messages.replies_to(history, delivery.message)
        reply = (replies or {}).get(delivery.call)
        if reply and not delivery.is_nested:
            return Reply.HEARD if reply.response_metadata.get(messages.TAG) == tag else Reply.UNHEARD
        if delivery.number is not None and self.outer and self.outer.hearing is not None:
            return self.outer.hearing.of(delivery.message, delivery.call, delivery.number)
        if replies is None:
            return shown
        return Reply.HEARD if reply and reply.status != "error" else Reply.UNHEARD
