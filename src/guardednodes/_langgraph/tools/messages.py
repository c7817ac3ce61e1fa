"""What a guarded tool reads from the conversation, and the replies in its result."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import dropwhile, takewhile
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage, convert_to_messages
from langgraph.types import Command, Send

from ..._guard.state import read
from ..._protocol.turns import Reply
from .. import internals

# Keys in a message's `response_metadata`.
TAG = "guardednodes"  # of a reply that gave a `PER_TURN` or `PER_CALL` result
RAISED = "guardednodes_raised"  # of a reply that stands for a handled error: the names of its classes
NOTICE = "guardednodes_notice"  # of a human message in which the middleware speaks


def history(state: Any, call_id: str | None) -> list[Any]:
    """The conversation that holds this call, as the state has it. A `ToolNode` may have its own `messages_key`."""
    if isinstance(state, list):
        return state
    values = state.values() if isinstance(state, Mapping) else getattr(state, "__dict__", {}).values()
    usual = read(state, "messages")
    lists = [value for value in (usual, *values) if isinstance(value, list)]
    found = next((items for items in lists if asking(items, call_id)), usual)
    return found if isinstance(found, list) else []


def asking(messages: Sequence[Any], call_id: str | None) -> AIMessage | None:
    """The latest message with this call in it."""
    spoken = (message for message in reversed(messages) if isinstance(message, AIMessage))
    return next((message for message in spoken if any(call["id"] == call_id for call in message.tool_calls)), None)


def replies_to(messages: Sequence[Any], message_id: str) -> dict[str, ToolMessage] | None:
    """By call id, or None if that AI message is not there."""
    at = next((n for n in reversed(range(len(messages))) if getattr(messages[n], "id", None) == message_id), None)
    if at is None:
        return None
    rest = takewhile(lambda message: not isinstance(message, AIMessage), messages[at + 1 :])
    return {message.tool_call_id: message for message in rest if isinstance(message, ToolMessage)}


def tagged(output: Any, tag: str | None, call_id: str | None = None) -> Any:
    """Mark a reply as the guard's own: an app may patch a call that lost its reply with one that looks alike."""
    if tag and (reply := reply_in(output, call_id)):
        reply.response_metadata = {**reply.response_metadata, TAG: tag}
    return output


def _is_from_user(message: BaseMessage) -> bool:
    return isinstance(message, HumanMessage) and NOTICE not in message.response_metadata


def turn_id(messages: Sequence[BaseMessage]) -> str | None:
    return message.id if (message := last_from_user(messages)) else None


def last_from_user(messages: Sequence[BaseMessage]) -> BaseMessage | None:
    others = (message for message in reversed(messages) if type(message) not in (AIMessage, ToolMessage))  # for speed
    return next((message for message in others if _is_from_user(message)), None)


def was_answered(messages: Sequence[BaseMessage]) -> bool:
    """Whether the model had finished before the last human message, as it has in a chat that loops within one run."""
    before = dropwhile(lambda message: not _is_from_user(message), reversed(messages))
    last = next(dropwhile(_is_from_user, before), None)
    return isinstance(last, AIMessage) and not last.tool_calls


def ends_in_call_of(value: Any, tool: str) -> bool:
    """Whether this is a conversation in which the model has just called that tool."""
    items = reversed(value) if isinstance(value, list) else iter(())
    last = next(dropwhile(lambda item: isinstance(item, ToolMessage), items), None)
    return isinstance(last, AIMessage) and any(call["name"] == tool for call in last.tool_calls)


def is_summarised(messages: Sequence[BaseMessage]) -> bool:
    """Whether a summary has taken the place of the user's last message."""
    return any(map(internals.is_summary, [message for message in messages if _is_from_user(message)][-1:]))


def find_reply(messages: Sequence[BaseMessage], tag: str, turn: str, call_id: str | None) -> Reply:
    """Whether the history shows that a success, returned after that human message, reached the model."""
    since = list(dropwhile(lambda message: message.id != turn, messages))
    if not since:
        return Reply.UNKNOWN
    rest = list(takewhile(lambda message: not _is_from_user(message), since[1:]))
    if any(message.response_metadata.get(TAG) == tag for message in rest):
        return Reply.HEARD
    ended = rest and isinstance(rest[-1], AIMessage) and not rest[-1].tool_calls
    return Reply.UNHEARD if asking(rest, call_id) or not ended else Reply.UNKNOWN


def reply_in(result: Any, call_id: str | None = None) -> ToolMessage | None:
    """The message in a result that answers this call, or with no id, its last. A handoff may carry others."""
    if isinstance(result, ToolMessage):
        return result
    replies = [reply for reply in _tool_messages(result) if call_id in (None, reply.tool_call_id)]
    return replies[-1] if replies else None


def _tool_messages(value: Any) -> Iterator[ToolMessage]:
    """Those that come after the last AI message of their list: any before it answer an earlier call."""
    if isinstance(value, ToolMessage):
        yield value
    elif isinstance(value, Command):
        for part in (value.goto, value.update):
            yield from _tool_messages(_fields_of(part))
    elif isinstance(value, Send):
        yield from _tool_messages(_fields_of(value.arg))
    elif isinstance(value, list):
        start = max((n for n, item in enumerate(value) if isinstance(item, AIMessage) and item.tool_calls), default=0)
        for item in value[start:]:
            yield from _tool_messages(item)


def _fields_of(state: Any) -> Any:
    fields = vars(state) if _is_model(state) else state
    return list(fields.values()) if isinstance(fields, dict) else fields


def _is_model(value: Any) -> bool:
    has_fields = dataclasses.is_dataclass(value) or hasattr(type(value), "model_fields")
    return has_fields and hasattr(value, "__dict__") and not isinstance(value, BaseMessage | type)


def has_command(result: Any) -> bool:
    return any(isinstance(item, Command) for item in (result if isinstance(result, list) else [result]))


def has_more_than_messages(result: Any) -> bool:
    """Whether a `Command` in it routes the run, or writes to a field that is no conversation."""
    commands = [item for item in (result if isinstance(result, list) else [result]) if isinstance(item, Command)]
    return any(it.goto or not isinstance(it.update, dict) or it.update.keys() - {"messages"} for it in commands)


def with_lists(result: Any, change: Callable[[list[Any]], list[Any]]) -> Any:
    """A copy of a result, with this change to each list that its `Command`s and their `Send`s carry."""

    def of_state(value: Any) -> Any:
        if type(value) is list:
            return change(value)
        if type(value) is dict:
            return {field: of_state(item) for field, item in value.items()}
        if _is_model(value):
            value = copy.copy(value)
            vars(value).update(of_state(dict(vars(value))))
        return value

    def of_route(route: Any) -> Any:
        if isinstance(route, Send):
            route = copy.copy(route)
            route.arg = of_state(route.arg)
        return type(route)(map(of_route, route)) if type(route) in (list, tuple) else route

    if isinstance(result, Command):
        return dataclasses.replace(result, update=of_state(result.update), goto=of_route(result.goto))
    return [with_lists(item, change) for item in result] if type(result) is list and has_command(result) else result


def as_objects(result: Any) -> Any:
    """Tool messages that a `Command` spells as dicts become objects, so that a replay can find them."""
    if type(result) is list and has_command(result):
        return [as_objects(item) for item in result]
    if isinstance(result, Command) and isinstance(result.update, dict):
        result = dataclasses.replace(result, update={field: _convert(it) for field, it in result.update.items()})
    return with_lists(result, lambda items: [_convert(item) for item in items])


def _convert(value: Any) -> Any:
    is_reply = isinstance(value, dict) and "tool_call_id" in value and "tool" in (value.get("role"), value.get("type"))
    return convert_to_messages([value])[0] if is_reply else value
