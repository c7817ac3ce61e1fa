"""Putting a rollback into the conversation, where the model will read it."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, RemoveMessage, ToolMessage
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from ..._protocol.journal import Failure
from ..._protocol.take_back import Told
from ..tools import messages
from ..tools.fates import account

# Keys in a message's `response_metadata`.
_FAILED = "guardednodes_failed"  # of a reply whose call matched `rollback_on`
_TOLD = "guardednodes_told"  # the AI messages whose rollbacks it reports
_NO_RESULT = "guardednodes_no_result"  # of a reply that stands for an exception, or that a guard gave instead
REAL = "guardednodes_real"  # of a reply that its call gave: whether that was with no error
EFFECT = "guardednodes_effect"  # for a UI: how the call ended, and its entry's id


def failed_reply(call_id: str, failure: Failure) -> ToolMessage:
    text = f"{failure.error}: {failure.text}".removesuffix(": ")
    return ToolMessage(text, tool_call_id=call_id, name=failure.tool, status="error")


def marked(result: Any, call_id: str, failure: Failure) -> Any:
    """The state then shows the failure, in case no ledger was known yet to store it in."""
    if reply := messages.reply_in(result, call_id):
        reply.status = "error"
        reply.response_metadata = {**reply.response_metadata, _FAILED: [failure.tool, failure.error]}
    return result


def vouched_for(result: Any, call_id: str) -> Any:
    """An app may patch a call that lost its reply with one that looks alike."""
    if reply := messages.reply_in(result, call_id):
        reply.response_metadata = {**reply.response_metadata, REAL: reply.status != "error"}
    return result


def stamp(reply: ToolMessage | None, outcome: str, entry_id: str) -> None:
    if reply:
        reply.response_metadata = {**reply.response_metadata, EFFECT: {"outcome": outcome, "id": entry_id}}


def note_no_result(reply: ToolMessage | None) -> None:
    if reply:
        reply.response_metadata = {**reply.response_metadata, _NO_RESULT: True}


def gave_no_result(reply: ToolMessage) -> bool:
    return _NO_RESULT in reply.response_metadata


def failures_in(history: Sequence[AnyMessage], message: str | None) -> dict[str, Failure]:
    """By call id, those of this AI message's calls."""
    replies = (messages.replies_to(history, message) if message else None) or {}
    found = {call: reply.response_metadata.get(_FAILED) for call, reply in replies.items()}
    return {call: Failure(about[0], about[1], "") for call, about in found.items() if about}


def reported(history: Sequence[AnyMessage]) -> set[str]:
    return {message for item in history for message in item.response_metadata.get(_TOLD, ())}


def tell(history: Sequence[AnyMessage], told: Told, message: str | None) -> list[AnyMessage] | None:
    """The history with the report added to this AI message's last reply, or None if it lacks that message.

    Middleware that saves room clears the oldest replies first.
    """
    at = next((n for n, item in enumerate(history) if item.id == message and getattr(item, "tool_calls", None)), None)
    if at is None or message is None:
        return None
    history = _with_every_reply(history, at, told)
    *_, reply = (messages.replies_to(history, message) or {}).values()
    add_report(edited := reply.model_copy(), told)
    return [edited if item is reply else item for item in history]


def add_report(reply: ToolMessage, told: Told) -> None:
    text, content, metadata = _report(told), reply.content, reply.response_metadata
    reply.content = f"{content}\n\n{text}" if isinstance(content, str) else [*content, {"type": "text", "text": text}]
    reply.response_metadata = {**metadata, _TOLD: [*metadata.get(_TOLD, ()), told.message]}


def notice(told: Told) -> HumanMessage:
    """For a rollback whose call is no longer in the history. Some models take a system message only at the start."""
    metadata = {messages.NOTICE: True, _TOLD: [told.message]}
    return HumanMessage(f"A notice from the system, and not from the user. {_report(told)}", response_metadata=metadata)


def edits(old: Sequence[AnyMessage], new: Sequence[AnyMessage]) -> list[Any]:
    """The update that makes the state's messages the new ones. It can replace and append, but not insert."""
    if len(old) == len(new) and all(map(operator.is_, old, new)):
        return []
    if any(was.id != now.id for was, now in zip(old, new, strict=False)):
        return [RemoveMessage(REMOVE_ALL_MESSAGES), *new]
    return [now for n, now in enumerate(new) if n >= len(old) or now is not old[n]]


def as_shown(shown: Sequence[AnyMessage], old: Sequence[AnyMessage], new: Sequence[AnyMessage]) -> list[AnyMessage]:
    """The same change, in the messages for the model, of which a framework's own middleware may have made a summary."""
    before = {it.id: it for it in old}
    edited = {it.id: it for it in new if before.get(it.id, it) is not it}
    added: dict[str | None, list[AnyMessage]] = {}  # by the id of the message that they follow
    last = None
    for message in new:
        if message.id in before:
            last = message.id
        else:
            added.setdefault(last, []).append(message)
    found = [it for message in shown for it in (edited.get(message.id, message), *added.pop(message.id, ()))]
    return found + [it for rest in added.values() for it in rest if not isinstance(it, ToolMessage)]


def _with_every_reply(history: Sequence[AnyMessage], at: int, told: Told) -> list[AnyMessage]:
    """A run that died leaves calls with no reply, and a model's provider would refuse that history."""
    asked = history[at]
    assert isinstance(asked, AIMessage) and asked.id is not None
    answered = messages.replies_to(history, asked.id) or {}
    failures = told.rollback.failures if asked.id == told.message else {}
    missing = [
        failed_reply(id, failures.get(id) or Failure(call["name"], "The run stopped before this call replied.", ""))
        for call in asked.tool_calls
        if (id := call["id"] or "") not in answered
    ]
    return [*history[: at + 1], *missing, *history[at + 1 :]]


def _report(told: Told) -> str:
    failed = " and ".join(dict.fromkeys(f"{it.tool} failed with {it.error}" for it in told.rollback.failures.values()))
    lines = account(told.fates) or ["There was nothing to undo."]
    return "\n".join([f"{failed}, so that turn was rolled back.", *lines])
