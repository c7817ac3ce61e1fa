"""The guard of a tool: a call's arguments in, and its answer out."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import ToolException
from langgraph.errors import ParentCommand

from ..._drivers.scope import require_impure
from ..._guard.guard import Guard
from ..._guard.options import Results
from ..._model.errors import GateRefused, GuardConfigError, InvalidKey, KeyConflict
from ..._model.keys import Absent, as_text
from ..._model.recovery import Irreversible
from ..._model.verdicts import Applied
from ..._protocol.ops import Steps
from ..._protocol.turns import Turn, note_success, origin_of
from ..._protocol.visit import visit_recorded
from .. import context, handoffs
from . import defaults, messages
from .inner import BadArguments, Inner

_HANDOFF = "guardednodes_handoff"  # the one field of a recorded result that was raised, and is raised again on a replay


@dataclass
class ToolCall:
    id: str | None  # None when a program calls the tool with plain arguments
    given: Collection[str]  # the names in its raw input
    runtime: Any  # the ToolRuntime, where a ToolNode gave one
    tag: str | None = None  # set by the guard, for the reply to carry into the history


class _ReportedFailure(ToolException):
    """The tool returned an error message. To the guard that is an exception."""

    def __init__(self, reply: ToolMessage, result: Any) -> None:
        super().__init__(reply.text)
        self.result = result


class ToolGuard(Guard):
    def __init__(self, inner: Inner, options: Mapping[str, Any]) -> None:
        if absent := [name for name in ("name", "key", "ledger") if name not in options]:
            raise GuardConfigError(f"a tool has no flag, so it needs {absent[0]}=.")
        if not isinstance(options.get("recovery", Irreversible()), Irreversible):
            raise GuardConfigError("of the recovery classes, a tool takes only Irreversible(...), for its gate.")
        super().__init__(
            inner.tool.name, "tool", Results(self._accept, lambda error: None), {"request": dict, **options}
        )
        assert self.key is not None and self.request is not None
        self.inner = inner
        self.per_turn = self.key.per_turn
        self._in_pairs = inner.tool.response_format == "content_and_artifact"
        for argument, selector in (("key", self.key), ("request", self.request)):
            if unknown := [field for field in selector.fields if field not in inner.arguments]:
                raise GuardConfigError(
                    f"{argument} names {unknown[0]!r}, which is not an argument that the model supplies. "
                    f"Those are: {', '.join(inner.arguments) or 'none'}."
                )

    def _accept(self, result: Any) -> Any:
        content, artifact = self._split(result.update if isinstance(result, Applied) else result)
        return self._join(messages.as_objects(content), artifact)

    def _split(self, result: Any) -> tuple[Any, Any]:
        """A pair comes back from the ledger as a list, and a verdict may have given only the content."""
        if self._in_pairs and isinstance(result, tuple | list) and len(result) == 2:
            return result[0], result[1]
        return result, None

    def _join(self, content: Any, artifact: Any = None) -> Any:
        return (content, artifact) if self._in_pairs else content

    def run(
        self, call: ToolCall, use_async: bool, args: tuple[Any, ...], kwargs: dict[str, Any], **offered: Any
    ) -> Steps[Any]:
        """The tool's protocol. It gives what the tool's own body would have."""
        require_impure(self.name)
        try:
            supplied = self.inner.supplied(args, kwargs)
            body = self.inner.body(use_async, args, kwargs, **offered)
            return (yield from self._visit(call, supplied, partial(self._act, body, call.id), use_async))
        except _ReportedFailure as failure:
            return failure.result
        except (BadArguments, GateRefused, KeyConflict) as error:
            if call.id is None:
                raise
            reply = ToolMessage(str(error), tool_call_id=call.id, name=self.inner.tool.name, status="error")
            return self._join(reply)

    def _visit(self, call: ToolCall, supplied: dict[str, Any], act: Callable[[], Any], is_async: bool) -> Steps[Any]:
        assert self.key is not None and self.request is not None
        where = context.where()
        declared = self.inner.declared
        left_out = defaults.omitted(declared, call.given)
        tidy = partial(defaults.for_request, declared=declared, left_out=left_out)
        request, fingerprint = self.request.pick(supplied, tidy)
        parts = self.key.parts(defaults.for_key(supplied, declared, left_out), where.thread_id)
        if self.per_turn:
            history = messages.history(call.runtime.state, call.id) if call.runtime else []
            turn = self._turn(parts, where.thread_id, messages.turn_id(history), fingerprint)
            origin = yield from origin_of(turn, partial(messages.find_reply, history, turn.latest))
            parts = turn.parts(origin)
        visit = self.visit(parts, where)
        visit.act, visit.act_is_async, visit.state = act, is_async, supplied
        visit.request, visit.fingerprint = request, fingerprint
        outcome = yield from visit_recorded(visit)
        if self.per_turn and outcome.how != "refused":
            yield from note_success(turn, origin, outcome.key or "", call.id or "")
            call.tag = turn.latest
        content, artifact = self._split(outcome.result)
        if type(content) is dict and content.keys() == {_HANDOFF}:
            command, first_call = content[_HANDOFF]
            if outcome.how == "replayed" and call.id is not None:
                command = messages.replayed(command, call.id, first_call or "")
            raise handoffs.raised_again(messages.tagged(command, call.tag, call.id))
        if outcome.how == "replayed" and call.id is not None:
            content = messages.replayed(content, call.id)
        return self._join(content, artifact)

    def _turn(self, parts: tuple[str, ...], thread_id: str | None, turn_id: str | None, fingerprint: str) -> Turn:
        try:
            thread = as_text(thread_id, "The thread_id")
            return Turn(self.name, (*parts, thread), as_text(turn_id, "The message's id"), fingerprint)
        except Absent:
            missing = "a thread_id in the run's config" if thread_id is None else "a human message with an id"
            raise InvalidKey(
                f"{self.name}: PER_TURN needs {missing}, so nothing was done. Call the tool from an agent or a "
                "ToolNode on a thread, or key it on one of its arguments."
            ) from None

    def _act(self, body: Callable[[], Any], call_id: str | None) -> Any:
        try:
            result = body()
        except ParentCommand as handoff:
            return self._handed_off(handoff, call_id)
        return self._await(result, call_id) if inspect.isawaitable(result) else self._checked(result)

    async def _await(self, pending: Awaitable[Any], call_id: str | None) -> Any:
        try:
            return self._checked(await pending)
        except ParentCommand as handoff:
            return self._handed_off(handoff, call_id)

    def _handed_off(self, handoff: ParentCommand, call_id: str | None) -> Any:
        """It is a doubt if it reports an error, or if no later turn could tell from a reply that this one was heard."""
        command = messages.as_objects(handoffs.command_in(handoff))
        reply = messages.reply_in(command, call_id or "")
        if command is None or (self.per_turn if reply is None else reply.status == "error"):
            raise handoff
        return self._join({_HANDOFF: [command, call_id]})

    def _checked(self, result: Any) -> Any:
        reply = messages.reply_in(messages.as_objects(self._split(result)[0]))
        if reply is not None and reply.status == "error":
            raise _ReportedFailure(reply, result)
        return result
