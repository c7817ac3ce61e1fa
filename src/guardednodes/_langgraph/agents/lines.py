"""What `PER_CALL` must know of an agent's run: which calls came before this one."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Mapping, Sequence
from itertools import dropwhile
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, convert_to_messages

from ..._guard.state import read
from ..._protocol.counting import Asker, Order, digest, message_in
from ..replay import trace
from ..tools.messages import turn_id


def spoken_since(history: Sequence[Any], known: str, start: str | None) -> list[str]:
    """The digests of the AI messages with calls that this line has added since those that are `known`, oldest first."""
    found = []
    for message in reversed(history):
        if isinstance(message, HumanMessage) or message.id == start:
            break
        if isinstance(message, AIMessage):
            if not message.tool_calls or (own := digest(message.id or "")) in known:
                break
            found.append(own)
    return found[::-1]


def asker(id: str, request: str, spoken: Collection[str], unheard: Collection[str], told: Collection[str]) -> Asker:
    """One call of a line that has gone on from the messages in `spoken`, but had no result from calls `unheard`.

    The calls in `told` had theirs from late replies in their own turns.
    """

    def order_of(other: str) -> Order:
        if message_in(other) == message_in(id):
            return Order.BESIDE
        if other in told:
            return Order.TOLD
        return Order.BEFORE if message_in(other) in spoken and other not in unheard else Order.APART

    return Asker(id, order_of, request)


def event_in(history: Sequence[Any]) -> str | None:
    """The id of a system message that has come after the agent's last word, and so asks for something new."""
    rest = dropwhile(lambda message: isinstance(message, SystemMessage), reversed(history))
    before = next(rest, None)
    is_event = isinstance(before, AIMessage) and not before.tool_calls and before is not history[-1]
    return history[-1].id if is_event else None


def message_given() -> str | None:
    """The id of the last human message in the running agent's input."""
    given: Any = read(task.frame.levels[0].graph_input, "messages") if (task := trace.running_task()) else None
    with contextlib.suppress(ValueError, NotImplementedError):
        return turn_id(convert_to_messages(given if isinstance(given, list) else [given]))
    return None


def request_of(tool_call: Mapping[str, Any]) -> str:
    return digest(ascii([tool_call["name"], _sorted(tool_call["args"])]))


def _sorted(value: Any) -> Any:
    if isinstance(value, dict):
        return sorted((str(name), _sorted(it)) for name, it in value.items())
    return [_sorted(it) for it in value] if isinstance(value, list) else value
