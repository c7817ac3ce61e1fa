"""True replies for the calls that a stopped run left unanswered."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, AnyMessage, ToolMessage

from ..._model.record import Record
from ..._protocol.counting import call_id
from ..._protocol.unanswered import Left, left_by
from ..tools import messages
from ..tools.guard import ToolGuard
from ..tools.labels import spelt, unknown
from ..tools.replay import noted
from . import shape, telling
from .hooks import Hook, OnLedger
from .roster import Roster

_OWN = {
    "done": "It was done.",
    "in_doubt": unknown("that call"),
    "running": "It is still running. To learn its outcome, make the same call again, which is safe.",
    "failed": "It did not happen.",
    "undoing": "It is being undone.",
    "undone": "It has been undone.",
}
_AT_A_QUESTION = "It had asked a question, and got no answer. Whatever it did before it asked still stands."
_INSIDE = {"in_doubt": "is in doubt, so do not retry it", "running": "is still running", "failed": "did not finish"}
_AGAIN = "make the same call again now, which will not do it twice."
_TO_SETTLE = f"Its outcome is unknown: it may or may not have happened. To try to settle it, {_AGAIN}"
_NO_RECORD = "There is no record that it acted, so it is safe to make the call again."
_OF_AN_UNDO = "It may have undone everything, a part or nothing. Making the call again undoes whatever stands then."


class Late(NamedTuple):
    history: list[AnyMessage]
    told: list[str]  # the calls that got their results in their own turn, by the ids under which they are counted
    unheard: list[str]  # the others. A new message may say "try again", so its turn replays them.
    done: list[list[str]]  # the id and the key of each entry whose success the model will read


def answer(
    history: Sequence[AnyMessage],
    left: str | None,
    thread: str,
    roster: Roster,
    guarded: Collection[str],
    undoers: Collection[str],
) -> Hook[Late]:
    """`left` is the AI message that the last run is known to have stopped at, and `guarded` its calls that had guards.

    `undoers` has the names of the undo tools, whose calls leave no trail.

    An app may have patched such a call with a reply that it made up. Where the ledger knows better, that is replaced.
    """
    late = Late(list(history), [], [], [])
    spoken = (n for n in reversed(range(len(history))) if isinstance(history[n], AIMessage))
    at = next((n for n in spoken if left in (None, history[n].id)), None)
    if at is None or not isinstance(asked := history[at], AIMessage) or asked.id is None:
        return late
    replies = messages.replies_to(history, asked.id) or {}
    is_left = asked.id == left and asked.id not in telling.reported(history[at:])
    calls = {
        id: call
        for call in asked.tool_calls
        if (id := call["id"] or "") not in replies or (is_left and telling.REAL not in replies[id].response_metadata)
    }
    found: dict[str, list[Left]] = {}
    for backend in roster.backends(bool) if calls else ():
        for id, entries in (yield OnLedger(backend, left_by(thread, asked.id, calls))).items():
            found.setdefault(id, []).extend(entries)
    is_own_turn, missing = messages.last_from_user(history[at:]) is None, []
    for id, call in calls.items():
        entries = found.get(id, [])
        is_undo = call["name"] in undoers
        reply = _reply(call, entries, roster, _OF_AN_UNDO if is_undo else _NO_RECORD * (id in guarded), is_own_turn)
        if id not in replies and (is_left or found):
            missing.append(reply)
        elif id in replies and (is_undo or any(it.status != "failed" for it in entries)):
            reply.id = replies[id].id
            late.history[next(n for n in range(at, len(history)) if history[n] is replies[id])] = reply
        has_result = any(it.status == "done" and not it.label for it in entries) and _AGAIN not in reply.text
        (late.told if has_result and is_own_turn else late.unheard).extend([call_id(asked.id, id)] * bool(entries))
        late.done.extend([it.record.id, it.record.key] for it in entries if it.status == "done")
    end = next((n for n in range(at + 1, len(history)) if not isinstance(history[n], ToolMessage)), len(history))
    late.history[end:end] = missing
    return late


def _reply(
    call: Mapping[str, Any], entries: Sequence[Left], roster: Roster, no_trail: str, is_own_turn: bool
) -> ToolMessage:
    """`no_trail` is what to say of a call that has left no entry."""
    own = next((it for it in reversed(entries) if not it.label), None)
    sentences = [f"The run stopped before {spelt(call['name'], call['args'])} replied."]
    if own:
        sentences.append(_state_of(own, roster, is_own_turn))
    if steps := [f"{it.label} {_INSIDE.get(it.status, f'is {it.status}')}" for it in entries if it.label]:
        sentences.append(f"Of its last steps, {'; '.join(steps)}.")
    elif no_trail and not own:
        sentences.append(no_trail)
    reply = ToolMessage(" ".join(sentences), tool_call_id=call["id"], name=call["name"], status="error")
    if own is None:
        return reply
    if own.status == "done":
        _add_result(reply, own.record, roster)
    outcome = {"done": "replayed", "in_doubt": "in_doubt", "running": "in_doubt"}.get(own.status, "not_done")
    telling.stamp(reply, outcome, own.record.id)
    return reply


def _state_of(own: Left, roster: Roster, is_own_turn: bool) -> str:
    """Only in its own turn is the same call sure to come to the same entry, so only there is it asked for."""
    if own.status == "failed" and own.record.cause == "asked":
        return _AT_A_QUESTION
    if is_own_turn and own.status == "failed":
        return f"{_OWN['failed']} It is safe to make the call again."
    guard = roster.guard(own.record.name)
    if is_own_turn and own.status == "in_doubt" and guard and (guard.policy.dedupes_for or guard.policy.reconcile):
        return _TO_SETTLE
    return _OWN[own.status]


def _add_result(reply: ToolMessage, record: Record, roster: Roster) -> None:
    """A late reply comes after `PIIMiddleware` has had its look, so there the model must fetch the result."""
    guard = roster.guard(record.name)
    if not isinstance(guard, ToolGuard) or shape.redacts() or (recorded := guard.recorded(record)) is None:
        reply.content, reply.status = f"{reply.text} To get its result, {_AGAIN}", "success"
        return
    lost = f" What it changed in your state was lost. To get that back, {_AGAIN}" * recorded.had_more
    reply.content = noted(recorded.content, f"{reply.text}{lost} Its result:")
    reply.artifact, reply.status = recorded.artifact, recorded.status
