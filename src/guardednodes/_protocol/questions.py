"""The guard's questions to a person, and their answers.

LangGraph hands an old resume value to whichever interrupt comes next. So each question has a token,
and only an answer that echoes it counts.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeGuard

from .._model.errors import GuardConfigError, LedgerError
from .._model.fingerprint import fingerprint, plain
from .._model.predicates import OF_TOOLS
from .._model.record import Record
from .._model.verdicts import Applied, NotApplied
from .._model.views import alert_of, how_to_search
from .ops import Ask
from .policy import Visit

HINTS = {
    "doubt": "Resume with guardednodes.answer(question, Applied(update)) or answer(question, NotApplied()). "
    'As JSON: {"question": <its token>, "applied": true, "update": {...}}, or "applied": false.',
    "gate": "Resume with guardednodes.answer(question, True) or answer(question, False). "
    'As JSON: {"question": <its token>, "approve": true}, or "approve": false.',
}


def is_question(value: object) -> TypeGuard[Mapping[str, Any]]:
    """Whether an interrupt's value is one of the guard's."""
    return isinstance(value, Mapping) and "question" in value and value.get("kind") in tuple(HINTS)


def answer(question: object, verdict: Applied | NotApplied | bool) -> dict[str, Any]:
    """Make the resume value that answers one of the guard's questions.

    `question` is the `Interrupt`, its value, or the SDK's dict. A gate takes True or False, and a doubt a verdict.
    """
    value = question if isinstance(question, Mapping) else getattr(question, "value", None)
    if isinstance(value, Mapping) and "question" not in value:
        value = value.get("value")  # the SDK gives an interrupt as a dict
    if not is_question(value):
        raise GuardConfigError(
            "answer() takes one of the guard's questions, such as result['__interrupt__'][0] or its value. "
            f"This {type(question).__name__} is not one."
        )
    token = value["question"]
    if value["kind"] == "gate" and isinstance(verdict, bool):
        return {"question": token, "approve": verdict}
    if value["kind"] == "doubt" and isinstance(verdict, Applied):
        return {
            "question": token,
            "applied": True,
            "update": {} if verdict.update is None else verdict.update,
        }
    if value["kind"] == "doubt" and isinstance(verdict, NotApplied):
        return {"question": token, "applied": False}
    if value["kind"] == "doubt" and isinstance(verdict, bool):
        return answer(value, Applied() if verdict else NotApplied())
    raise GuardConfigError(f"{verdict!r} does not answer this question. {HINTS[value['kind']]}")


def about_doubt(visit: Visit, record: Record) -> Ask:
    """A re-send that was refused leaves `last_sent` alone, so the answer still fits when the node runs again."""

    def read(reply: dict[str, Any]) -> Applied | NotApplied | None:
        if reply.get("applied") is not True:
            return NotApplied() if reply.get("applied") is False else None
        try:
            update = visit.policy.accept(reply.get("update"))
            visit.encode_result(update, "The answer")
        except (TypeError, LedgerError):
            return None
        return Applied(update)

    request = visit.codec.decode((visit.parent or record).request, record)
    text = f"Did {visit.label} happen at the far end? {how_to_search(record)} {alert_of(record) or ''}".strip()
    tied_to = [record.key, record.last_sent, record.fingerprint]
    if record.disputed:  # an answer from before the late report did not allow for it
        tied_to += [record.disputed, record.ended_at]
    question = _question("doubt", visit, text, request, tied_to)
    update = {"title": "What it would have returned, if it happened"}
    update |= {} if record.kind in OF_TOOLS else {"type": "object"}
    schema = _form(question, "applied", "It happened", update=update)
    return Ask({**question, "key": record.key, "error": record.error}, read, schema)


def about_gate(visit: Visit, record: Record) -> Ask:
    text = f"{visit.label} can't be undone. Go ahead with this request?"
    return _approval(
        _question("gate", visit, text, visit.request, [record.attempts, visit.shown_as or visit.fingerprint])
    )


def about_undo(visit: Visit, records: Sequence[Record]) -> Ask:
    """An approval covers these attempts, and none that comes later."""
    text = f"Undo {', '.join(record.label for record in records)}?"
    return _approval(_question("gate", visit, text, visit.request, [[it.key, it.attempts] for it in records]))


def _approval(question: dict[str, Any]) -> Ask:
    def read(reply: dict[str, Any]) -> bool | None:
        approve = reply.get("approve")
        return approve if isinstance(approve, bool) else None

    return Ask(question, read, _form(question, "approve", "Go ahead"))


def _form(question: dict[str, Any], choice: str, title: str, **more: Any) -> dict[str, Any]:
    """The token is filled in. The choice has no default, so that a form that is sent unread decides nothing."""
    token = {"type": "string", "const": question["question"], "default": question["question"], "readOnly": True}
    return {
        "type": "object",
        "description": question["message"],
        "properties": {"question": token, choice: {"type": "boolean", "title": title}, **more},
        "required": ["question", choice],
    }


def _question(kind: str, visit: Visit, text: str, request: Any, tied_to: list[Any]) -> dict[str, Any]:
    return {
        # The prefix keeps a token from looking like one of LangGraph's interrupt ids.
        "question": f"{kind}-{fingerprint([kind, visit.id, *tied_to])[:24]}",
        "kind": kind,
        "message": text,
        "name": visit.policy.name,
        "parts": list(visit.parts),
        "id": visit.id,
        "request": plain(request),
    }
