"""What the middleware keeps in an agent's state: the turn, and what the model has heard."""

from __future__ import annotations

import uuid
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple, NotRequired

from langchain.agents.middleware.types import AgentState, PrivateStateAttr
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from ..._protocol.counting import call_id, digest
from ..tools import messages
from ..tools.caller import Hearing, enclosing, named_turn
from . import lines, nesting
from .nesting import Nesting
from .telling import REAL, gave_no_result

FIELD = "guardednodes_pin"


class PinState(AgentState[Any]):
    guardednodes_pin: NotRequired[Annotated[dict[str, Any], PrivateStateAttr]]


class Pin(NamedTuple):
    turn: str
    token: str  # stands in for the thread of a run that has none
    human: str | None  # the last human message that the turn has seen, a nudge included
    is_echo: bool = False  # see `Caller`
    ended: str | None = None  # the last message when the agent ended
    asked: str | None = None  # the AI message whose replies the agent has yet to go on from
    hearing: Hearing = Hearing()
    told: Sequence[str] = ()  # the AI messages whose rollbacks the model has been told of
    follows_another: bool = False  # the state has lasted from an earlier run
    left: str | None = None  # the AI message at which the last run stopped
    guarded: Sequence[str] = ()  # the calls of that message, or of `asked`, that went to guarded tools
    # These three last until a turn ends.
    unheard: Sequence[str] = ()  # the calls whose own replies gave no result, or were lost
    told_late: Sequence[str] = ()  # and those whose results came in late replies, in their own turns
    read_late: Sequence[Sequence[str]] = ()  # the entries whose successes late replies gave, each with its key

    # For `PER_CALL`.
    spoken: str = ""  # a digest of each AI message whose calls this line of the turn has gone on from
    start: str | None = None  # the last message of the run before
    counts_in: str | None = None  # the turn that an echo delivers again, or an event
    nested: Nesting = Nesting()

    def update(self) -> dict[str, Any]:
        """In plain types, which any serializer takes."""
        return {FIELD: {**self._asdict(), "hearing": list(self.hearing), "nested": list(self.nested)}}

    def going_on(self, history: Sequence[BaseMessage]) -> Pin:
        """Once the replies that it was waiting for are in."""
        new = lines.spoken_since(history, self.spoken, self.start) or ([digest(self.asked)] if self.asked else [])
        pin = self._replace(spoken=" ".join([self.spoken, *new]))
        if self.asked is None:
            return pin
        replies = messages.replies_to(history, self.asked) or {}
        failed = [call for call, reply in replies.items() if reply.status == "error"]
        unheard = [call_id(self.asked, call) for call, reply in replies.items() if gave_no_result(reply)]
        return pin._replace(
            asked=None, unheard=[*self.unheard, *unheard], hearing=self.hearing.plus(self.asked, failed)
        )


def at_start(state: Mapping[str, Any]) -> Pin:
    """The turn that an input begins, or goes on with. A resume has no input, and does not come here."""
    history, old = state["messages"], _stored(state)
    newest = history[-1] if history else None
    human, last = messages.turn_id(history), newest.id if newest else None
    token = old.token if old else uuid.uuid4().hex
    if name := named_turn():
        turn, is_echo = name, False
    elif old is None or (old.human != human and last != old.ended):
        turn, is_echo = human or last or token, False
    elif old.ended is None or (last != old.ended and isinstance(newest, ToolMessage)):
        turn, is_echo = (old.turn, old.is_echo) if human else (last or token, False)
    elif last == old.ended or isinstance(newest, AIMessage):  # its message was there already
        turn, is_echo = f"echo:{last}", True
    else:  # an event, say, in a system message
        turn, is_echo = last or token, False
    outer = enclosing.get()
    pin = Pin(turn, token, human, is_echo, nested=nesting.at_start(history, outer.running if outer else None))
    if old is None:
        return pin._replace(counts_in=None if name else lines.event_in(history))
    pin = pin._replace(follows_another=True, hearing=_with_late_replies(old, history), told=old.told)
    pin = pin._replace(
        left=old.asked or old.left, unheard=old.unheard, read_late=old.read_late, start=old.ended or old.start
    )
    pin = pin._replace(guarded=old.guarded, told_late=old.told_late)
    given = lines.message_given()
    if (old.turn, old.human) == (turn, human) and not (given and old.ended == last):
        return pin._replace(spoken=old.spoken, counts_in=old.counts_in)
    return pin._replace(counts_in=given if is_echo else None)


def _with_late_replies(old: Pin, history: Sequence[BaseMessage]) -> Hearing:
    """The last run stopped before it went on from its replies. The model will now read those that are there."""
    asked = next((item for item in history if isinstance(item, AIMessage) and item.id == old.asked), None)
    if asked is None or old.asked is None:
        return old.hearing
    replies = messages.replies_to(history, old.asked) or {}
    heard = {call for call, reply in replies.items() if reply.response_metadata.get(REAL)}
    return old.hearing.plus(old.asked, [call["id"] or "" for call in asked.tool_calls if call["id"] not in heard])


def current(state: Mapping[str, Any]) -> Pin:
    """A run has passed `at_start` by, if it began before the middleware was added or other middleware jumped."""
    pin = _stored(state)
    return pin if pin and pin.ended is None else at_start(state)


def _stored(state: Mapping[str, Any]) -> Pin | None:
    found = state.get(FIELD)
    if not found:
        return None
    return Pin(**{**found, "hearing": Hearing(*found["hearing"]), "nested": Nesting(*found.get("nested", ()))})
