"""A recorded result, as the answer to another call.

A handoff often carries its caller's conversation. When it is recorded, the AI message that asked for it is marked with
how much of its list was that conversation, so that a replay can put its own caller's there instead. If the list
stops short of that message, the mark is on the one before.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage, convert_to_messages

from ..internals import CONTENT_BLOCKS
from . import messages

ALREADY_DONE = "This had already been done, so it was not done again. The result at the time:"
_ASKED = "guardednodes_asked"  # in `response_metadata`: the call's id, and the length of the history in this list
_BEFORE = "guardednodes_before"  # the same, of the last message before the call


def marked(result: Any, call_id: str | None, history: Sequence[Any]) -> Any:
    """A copy of the result, to record."""
    if (asked := messages.asking(history, call_id)) is None:
        return result

    def mark(items: list[Any]) -> list[Any]:
        if (found := messages.asking(items, call_id)) is None:
            before = _before(asked, history)
            is_before = before and _starts_with(items, before) and isinstance(items[len(before) - 1], BaseMessage)
            return _with_mark(items, items[len(before) - 1], _BEFORE, [call_id, len(before)]) if is_before else items
        is_rebased = _starts_with(items, history)
        if not (is_rebased or _is_same(found, asked)):
            return items
        return _with_mark(items, found, _ASKED, [call_id, len(history) * is_rebased])

    return messages.with_lists(result, mark)


def _with_mark(items: list[Any], message: BaseMessage, name: str, mark: list[Any]) -> list[Any]:
    metadata = {**message.response_metadata, name: mark}
    return [message.model_copy(update={"response_metadata": metadata}) if it is message else it for it in items]


def _before(asked: AIMessage | None, history: Sequence[Any]) -> list[Any]:
    return list(takewhile(lambda message: message is not asked, history))


def _starts_with(items: Sequence[Any], start: Sequence[Any]) -> bool:
    return len(items) >= len(start) and all(map(_is_same, items, start))


def _is_same(one: Any, other: Any) -> bool:
    """A tool may have edited a message that it passes on."""
    id = getattr(one, "id", None)
    return bool(id == getattr(other, "id", None) if id else one == other)


def replayed(content: Any, call_id: str, history: Sequence[Any], first_call: str | None = None) -> Any:
    """`content` is fresh from the ledger, so it may be changed."""
    reply = messages.reply_in(content, first_call)
    if not (reply or messages.has_command(content)):
        return noted(content)
    first_call = reply.tool_call_id if reply else first_call
    asked = messages.asking(history, call_id)

    def answering(item: Any, old_id: str | None = first_call) -> Any:
        if isinstance(item, ToolMessage) and item.tool_call_id == old_id and id(item) not in answered:
            item.tool_call_id, item.id, item.content = call_id, None, noted(item.content)
            answered.add(id(item))
        return item

    def rebase(items: list[Any]) -> list[Any]:
        items = _as_messages(items)
        for item in items:
            if isinstance(item, BaseMessage) and (mark := item.response_metadata.get(_BEFORE)):
                return [*_before(asked, history), *(answering(it, mark[0]) for it in items[mark[1] :])]
        if (found := _first_asker(items, first_call)) is None:
            return [answering(item) for item in items]
        at, old_id, length = found
        rest = [answering(item, old_id) for item in items[max(length, at + 1) :]]
        if asked is None:  # no history was given, and the first caller's is not this one's to see
            return rest if length else [*items[: at + 1], *rest]
        return [*history, *rest] if length else [*items[:at], asked, *rest]

    answered: set[int] = set()
    content = messages.with_lists(content, rebase)
    answering(reply)
    return content


def _as_messages(items: list[Any]) -> list[Any]:
    """In a Pydantic model's field that is just a `list`, messages come back from the ledger as dicts."""
    dumped = [item for item in items if isinstance(item, dict) and isinstance(item.get("response_metadata"), dict)]
    if not any({_ASKED, _BEFORE} & item["response_metadata"].keys() for item in dumped):
        return items
    return [convert_to_messages([item])[0] if item in dumped else item for item in items]


def _first_asker(items: Sequence[Any], first_call: str | None) -> tuple[int, str | None, int] | None:
    """Where the list has the message that first asked, its call, and how much is history. A release marked nothing."""
    for at, item in reversed(list(enumerate(items))):
        if isinstance(item, AIMessage) and _ASKED in item.response_metadata:
            return at, *item.response_metadata.pop(_ASKED)
        if messages.asking([item], first_call):
            return at, first_call, at + 1 if at else 0
    return None


def rendered(content: Any) -> Any:
    """What LangChain gives a model for a tool's result."""
    if isinstance(content, str):
        return content
    if isinstance(content, list | tuple) and all(map(_is_block, content)):
        return list(content)
    try:
        return json.dumps(content, ensure_ascii=False)
    except Exception:
        return str(content)


def noted(content: Any, note: str = ALREADY_DONE) -> Any:
    if isinstance(told := rendered(content), str) or not any(isinstance(block, dict) for block in told):
        return f"{note} {told if isinstance(told, str) else json.dumps(told, ensure_ascii=False)}"
    return [{"type": "text", "text": note}, *told]


def _is_block(item: Any) -> bool:
    return isinstance(item, str) or (isinstance(item, dict) and item.get("type") in CONTENT_BLOCKS)
