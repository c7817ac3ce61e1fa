"""What a guarded tool reads from the conversation, and what it says back."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import dropwhile, takewhile
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage, convert_to_messages
from langchain_core.tools.base import TOOL_MESSAGE_BLOCK_TYPES
from langgraph.types import Command

from ..._guard.state import read
from ..._protocol.turns import Reply

_TAG = "guardednodes"
ALREADY_DONE = "This had already been done, so it was not done again. The result at the time:"


def history(state: Any, call_id: str | None) -> list[BaseMessage]:
    """The conversation that holds this call. A `ToolNode` may have its own `messages_key`."""
    if isinstance(state, list):
        return convert_to_messages(state)
    values = state.values() if isinstance(state, Mapping) else getattr(state, "__dict__", {}).values()
    usual = read(state, "messages")
    lists = [value for value in (usual, *values) if isinstance(value, list)]
    found = next((items for items in lists if _asks(items, call_id)), usual)
    return convert_to_messages(found) if isinstance(found, list) else []


def _asks(messages: Sequence[Any], call_id: str | None) -> bool:
    calls = (call for message in messages if isinstance(message, AIMessage) for call in message.tool_calls)
    return any(call["id"] == call_id for call in calls)


def tagged(output: Any, tag: str | None, call_id: str | None = None) -> Any:
    """Mark a reply as the guard's own: an app may patch a call that lost its reply with one that looks alike."""
    if tag and (reply := reply_in(output, call_id)):
        reply.response_metadata = {**reply.response_metadata, _TAG: tag}
    return output


def turn_id(messages: Sequence[BaseMessage]) -> str | None:
    return next((message.id for message in reversed(messages) if isinstance(message, HumanMessage)), None)


def find_reply(messages: Sequence[BaseMessage], tag: str, turn: str, call_id: str | None) -> Reply:
    """Whether the history shows that a success, returned in that turn, reached the model."""
    since = list(dropwhile(lambda message: message.id != turn, messages))
    if not since:
        return Reply.UNKNOWN
    rest = list(takewhile(lambda message: not isinstance(message, HumanMessage), since[1:]))
    if any(message.response_metadata.get(_TAG) == tag for message in rest):
        return Reply.HEARD
    ended = rest and isinstance(rest[-1], AIMessage) and not rest[-1].tool_calls
    return Reply.UNHEARD if _asks(rest, call_id) or not ended else Reply.UNKNOWN


def reply_in(result: Any, call_id: str | None = None) -> ToolMessage | None:
    """The message in a result that answers this call, or with no id, its last. A handoff may carry others."""
    replies = [reply for reply in _tool_messages(result) if call_id in (None, reply.tool_call_id)]
    return replies[-1] if replies else None


def _tool_messages(value: Any) -> Iterator[ToolMessage]:
    if isinstance(value, ToolMessage):
        yield value
    elif isinstance(value, Command):
        yield from _tool_messages(list(value.update.values()) if isinstance(value.update, dict) else value.update)
    elif isinstance(value, list):
        for item in value:
            yield from _tool_messages(item)


def as_objects(result: Any) -> Any:
    """Tool messages that a `Command` spells as dicts become objects, so that a replay can find them."""
    if isinstance(result, Command) and isinstance(result.update, dict):
        update = {field: _convert(value) for field, value in result.update.items()}
        return dataclasses.replace(result, update=update)
    return [as_objects(item) for item in result] if type(result) is list else result


def _convert(value: Any) -> Any:
    if type(value) is list:
        return [_convert(item) for item in value]
    is_reply = isinstance(value, dict) and "tool_call_id" in value and "tool" in (value.get("role"), value.get("type"))
    return convert_to_messages([value])[0] if is_reply else value


def replayed(content: Any, call_id: str, first_call: str | None = None) -> Any:
    """A recorded result, as the answer to this call. `content` is fresh from the ledger, so it may be changed."""
    if reply := reply_in(content, first_call):
        reply.tool_call_id, reply.id, reply.content = call_id, None, _noted(reply.content)
        return content
    if isinstance(content, Command) or (isinstance(content, list) and any(isinstance(c, Command) for c in content)):
        return content
    return _noted(content)


def _noted(content: Any) -> Any:
    blocks = isinstance(content, list) and content and all(isinstance(b, dict) and _is_block(b) for b in content)
    if blocks:
        return [{"type": "text", "text": ALREADY_DONE}, *content]
    if not isinstance(content, str):
        try:
            content = json.dumps(content, ensure_ascii=False)
        except (TypeError, ValueError):
            content = str(content)
    return f"{ALREADY_DONE} {content}"


def _is_block(item: dict[str, Any]) -> bool:
    return item.get("type") in TOOL_MESSAGE_BLOCK_TYPES
