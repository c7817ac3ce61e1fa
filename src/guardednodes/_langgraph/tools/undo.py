"""`undo_tool`: the tool with which a model takes other tools' effects back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool

from ..._guard.guard import made_from, one_ledger
from ..._guard.options import Results, make_policy
from ..._ledger.backend import Backend
from ..._model.arguments import require_bool, require_callable
from ..._model.errors import EffectPaused, GuardConfigError, RollbackStuck
from ..._model.fingerprint import fingerprint
from ..._model.keys import Absent, derive
from ..._model.record import Record
from ..._model.recovery import Irreversible
from ..._protocol import gate
from ..._protocol.ops import Steps
from ..._protocol.policy import Visit
from ..._protocol.questions import about_undo
from ..._protocol.take_back import cancel
from .. import context
from .answering import Answerer, hiding_context
from .caller import ToolCall
from .fates import account
from .guard import ToolGuard
from .inner import BadArguments, Inner
from .results import Shape
from .tool import with_guard

_PAUSED = "Undoing is paused, so some or all of it still stands. Do not retry it now. Tell the user to ask again later."


def undo_tool(
    *tools: BaseTool,
    name: str = "undo",
    description: str | None = None,
    check: Callable[[dict[str, Any]], Any] | None = None,
    confirm: bool = False,
) -> BaseTool:
    """Make a tool that undoes these tools' effects, newest first.

    The model supplies the arguments that their keys name. `check(arguments)` must return True first. With `confirm`, a
    person must approve too.

    Example:
        from guardednodes import Reversible, guarded_tool, open_ledger, undo_tool

        release = Reversible(lambda entry: print("Released", entry.parts))

        @guarded_tool(name="trip.hotel", key="trip", ledger=open_ledger("hotels.db"), recovery=release)
        def book_hotel(trip: str) -> str:
            "Book the trip's hotel."
            return "Room 12."

        tools = [book_hotel, undo_tool(book_hotel, name="cancel_trip")]
    """
    guards = _reversible(tools)
    if description is None:
        description = f"Undo what was done with {', '.join(guard.inner.tool.name for guard in guards)}."
    for argument, text in (("name", name), ("description", description)):
        if not isinstance(text, str) or not text.strip():
            raise GuardConfigError(f"undo_tool's {argument} must be text for the model to read, not {text!r}.")
    require_callable(check, "undo_tool's check", optional=True)
    require_bool(confirm, "undo_tool's confirm")
    face = StructuredTool(name=name, description=description, args_schema=_schema(guards), func=lambda **_: None)
    return with_guard(Undoer(Inner(face), guards, Irreversible(check, confirm)))


class Undoer(Answerer):
    def __init__(self, inner: Inner, guards: Sequence[ToolGuard], its_gate: Irreversible) -> None:
        self.name, self.inner, self.shape = inner.tool.name, inner, Shape(in_pairs=False)
        self.guards = guards
        results = Results(self.shape.accept, lambda error: None)
        self._policy = make_policy(self.name, "tool", results, {"recovery": its_gate})

    @property
    def backend(self) -> Backend | None:
        return self.guards[0].backend

    def answer(self, call: ToolCall, supplied: dict[str, Any], body: Any, is_async: bool) -> Steps[Any]:
        where = context.where()
        keyed, targets, labels, unnamed = [], [], {}, []
        for guard in self.guards:
            assert guard.key is not None
            arguments = guard.inner.read_from({name: value for name, value in supplied.items() if value is not None})
            try:
                targets.append(target := guard.target(guard.key.parts_so_far(arguments, where), where))
            except Absent:
                unnamed.append(f"{guard.inner.tool.name} needs {' and '.join(guard.key.fields)}")
                continue
            guard.note_caller(target.visit, call, arguments, where, self.name)
            keyed.append((guard, arguments))
            labels[target.visit.id] = guard.label(arguments)
        if not targets:
            raise BadArguments(f"{self.name} can't tell what to undo: {'; '.join(unnamed)}. Nothing was done.")

        def pass_gate(records: list[Record]) -> Steps[None]:
            yield from gate.check(self._policy, supplied, self.name)
            if self._policy.confirm and records:
                id, codec = derive(self.name, [fingerprint(supplied)]), targets[0].visit.codec
                visit = Visit(self._policy, codec, id, (), request=supplied)
                yield from gate.confirm(visit, about_undo(visit, records))

        try:
            with hiding_context(keyed, where):
                fates = yield from cancel(call.caller(where.thread_id), targets, labels, pass_gate)
        except (RollbackStuck, EffectPaused) as stuck:
            if call.id is None or any(guard.policy.on_doubt != "reply" for guard, _ in keyed):
                raise
            named = [labels[target.visit.id] for target in targets]
            text = self._stuck(stuck, named, keyed) if isinstance(stuck, RollbackStuck) else _PAUSED
            return self.error_reply(call, stuck, text)
        lines = account((labels[id], fate) for id, fate in fates.items())
        return "\n".join([*lines, *[f"Not looked at: {'; '.join(unnamed)}."] * bool(unnamed)])

    def _stuck(self, stuck: RollbackStuck, labels: Sequence[str], keyed: Sequence[tuple[ToolGuard, Any]]) -> str:
        def among(names: Sequence[str]) -> str:
            found = [label for label, (guard, _) in zip(labels, keyed, strict=True) if guard.name in names]
            return ", ".join(found) or "nothing"

        return (
            f"The undo stopped part way. Undone: {among(stuck.undone)}. May still stand: {among(stuck.remaining)}. "
            "Do not retry it. Tell the user that a person has to check it."
        )


def _reversible(tools: Sequence[object]) -> list[ToolGuard]:
    if not tools:
        raise GuardConfigError("undo_tool needs the guarded tools whose effects it undoes.")
    guards: dict[str, ToolGuard] = {}
    for tool in tools:
        if not isinstance(guard := made_from(tool), ToolGuard):
            raise GuardConfigError(f"undo_tool takes guarded tools, one argument each, and {tool!r:.80} is not one.")
        assert guard.key is not None
        if not guard.follow_ups:
            raise GuardConfigError(f"undo_tool: {guard.name} has no undo. Give it recovery=Reversible(...).")
        if (scope := guard.key.in_turn) or guard.key.function:
            raise GuardConfigError(
                f"undo_tool: {guard.name} is keyed on {scope.name if scope else 'a function'}, so a model "
                "could not say which effect it means. Give it a business key: the names of its arguments."
            )
        if guards.setdefault(guard.name, guard) is not guard:
            raise GuardConfigError(f"undo_tool: two guards are named {guard.name}. Give each its own name=.")
    if not one_ledger(guards.values()):
        raise GuardConfigError("undo_tool decides in one transaction, so its tools must share one ledger.")
    return list(guards.values())


def _schema(guards: Sequence[ToolGuard]) -> dict[str, Any]:
    """The arguments that the keys name. Those that every key needs are required."""
    spellings: dict[str, list[Any]] = {}
    needed = []
    for guard in guards:
        assert guard.key is not None
        parameters = convert_to_openai_tool(guard.inner.tool)["function"]["parameters"]
        for field in guard.key.fields:
            if (about := parameters["properties"].get(field, {})) not in spellings.setdefault(field, []):
                spellings[field].append(about)
        needed.append({field for field in guard.key.fields if field in parameters.get("required", ())})
    return {
        "type": "object",
        "properties": {field: _either(found) for field, found in spellings.items()},
        "required": [field for field in spellings if all(field in fields for fields in needed)],
        "additionalProperties": False,
    }


def _either(spellings: list[dict[str, Any]]) -> dict[str, Any]:
    """With no default: each tool has its own."""
    rules = [{k: v for k, v in about.items() if k not in ("title", "description", "default")} for about in spellings]
    described = next(({"description": about["description"]} for about in spellings if "description" in about), {})
    return (rules[0] if all(rule == rules[0] for rule in rules) else {"anyOf": rules}) | described
