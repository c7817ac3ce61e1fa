"""The guard of a tool: a call's arguments in, and its answer out."""

from __future__ import annotations

import dataclasses
import inspect
import warnings
from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import partial
from typing import Any, Literal, NamedTuple

from langchain_core.messages import ToolMessage
from langchain_core.tools import ToolException
from langgraph.errors import GraphInterrupt, ParentCommand

from ..._guard.options import Results
from ..._model.beside import parted
from ..._model.errors import EffectInDoubt, EffectPaused, InvalidKey, LedgerError, NoVerdict, class_names
from ..._model.record import Record
from ..._model.views import with_text
from ..._protocol.attempt import proves_not_applied
from ..._protocol.ops import Steps
from ..._protocol.policy import Outcome, Visit
from .. import context, handoffs
from ..replay.faithful import Faithful
from . import defaults, failures, messages, replay
from .answering import Answerer, hiding_context
from .call_guard import CallGuard
from .caller import ToolCall
from .failures import ReportedFailure
from .inner import Inner
from .labels import spelt, unknown
from .results import HANDOFF, Shape, is_handoff


class Recorded(NamedTuple):
    """The reply in an entry's result."""

    content: Any
    artifact: Any
    status: Literal["success", "error"]
    had_more: bool  # the result also changed the state, or routed the run


class ToolGuard(CallGuard, Answerer):
    noun, _its_arguments = "tool", "an argument that the model supplies"

    def __init__(self, inner: Inner, options: Mapping[str, Any], *, is_given: bool = False) -> None:
        """One that `is_given` by the middleware is on a tool whose author knew of no guard, and which may ask."""
        self.is_given = is_given
        self.inner, self.shape = inner, Shape(inner.tool.response_format == "content_and_artifact")
        results = Results(self.shape.accept, lambda error: None, self.shape.to_store)
        super().__init__(inner.tool.name, inner.function or inner.tool, results, inner.arguments, options, dict)
        if is_given:
            proves = self.policy.proves_not_applied
            self.policy = dataclasses.replace(
                self.policy, proves_not_applied=lambda error: isinstance(error, GraphInterrupt) or proves(error)
            )
        self._takes_errors = self.per_call and not self.follow_ups  # as outcomes. An undo must not run on one.
        inner.checks_json = not self._takes_errors
        self.transaction = self.policy.transaction
        if inner.has_sync and self.transaction_problem(is_async=True):
            inner.has_async = False  # its sync body serves for both
        self.require_fit_for_transaction(inner.has_async)
        if self.per_turn and (unfilled := inner.unfilled_defaults()) and "request" not in options:
            warnings.warn(
                f"{self.name}: a call that leaves {unfilled[0]!r} out and one that spells its default are two "
                "requests, so under PER_TURN both would act. Give the tool an args_schema, which fills defaults in.",
                stacklevel=3,
            )

    def label(self, arguments: Mapping[str, Any], call_id: str | None = None) -> str:
        """It has nothing from the run's context."""
        assert self.key is not None and self.request is not None
        names = list(self.key.fields)
        if self.key.in_turn or not names:  # it may be stored, so it has only what the request has
            picked = self.request.function(arguments) if self.request.function else dict.fromkeys(self.request.fields)
            names += picked if isinstance(picked, Mapping) else ()
        shown = spelt(self.inner.tool.name, {name: arguments[name] for name in names if name in arguments})
        return f"{shown} in call {call_id}" if call_id and (self.key.in_turn or self.key.function) else shown

    def arguments_in(self, state: Any) -> dict[str, Any]:
        return self.inner.read_from(state)

    def hints_of_payloads(self) -> Iterable[Any]:
        arguments = [field.annotation for field in self.inner.declared.values()]
        return [*arguments, self.inner.hints.get("return"), *context.state_types()]

    def answer(self, call: ToolCall, supplied: dict[str, Any], body: Any, is_async: bool) -> Steps[Any]:
        assert self.request is not None
        declared = self.inner.declared
        left_out = defaults.omitted(declared, call.given)
        tidy = partial(defaults.for_request, declared=declared, left_out=left_out)
        try:
            picked = self.request.pick(supplied, tidy)
        except InvalidKey:  # its schema has made an object that has no fingerprint, so the model's own words stand in
            if not (self.is_given and isinstance(call.given, Mapping)) or self._names_request or self.follow_ups:
                raise
            picked = self.request.pick({k: ascii(it) for k, it in call.given.items() if k not in call.injected})
        keyed = defaults.for_key(supplied, declared, left_out)

        def to_store(result: Any, visit: Visit) -> Any:
            return self.shape.to_store(result, visit, lambda content: replay.marked(content, call.id, call.history))

        visits: list[str] = []

        def fill_in(visit: Visit) -> Faithful:
            visits.append(visit.id)
            visit.policy, visit.injected = dataclasses.replace(self.policy, to_store=to_store), call.injected
            visit.act, visit.act_is_async, visit.state = partial(self._act, body, call), is_async, supplied
            visit.if_erased = self.shape.join if call.id and self.policy.on_doubt == "reply" else None
            return Faithful(visit, self.exact, self.shape.each_update, call.state_given(), call_id=call.id)

        try:
            with hiding_context([(self, keyed)], context.where()):
                outcome = yield from self.arrive(call, keyed, picked, fill_in)
        except ReportedFailure as failure:
            return failure.result
        except NoVerdict as unsure:
            return unsure.outcome()
        except EffectInDoubt as doubt:
            if self.policy.on_doubt != "reply" or call.id is None:
                raise
            return self.error_reply(call, doubt, unknown(self.label(keyed)))
        except EffectPaused as paused:  # that of a guard inside the tool says nothing of what the tool has done
            if self.policy.on_doubt != "reply" or call.id is None or paused._stopped_by not in visits:
                raise
            return self.error_reply(call, paused, str(paused))
        return self._result(call, outcome)

    def _result(self, call: ToolCall, outcome: Outcome) -> Any:
        replays_for = call.id if outcome.how == "replayed" else None
        value, told = with_text(outcome.result)
        content, artifact = self.shape.split(value if replays_for is None else told)
        if is_handoff(content):
            command, first_call = content[HANDOFF]
            if replays_for is not None:
                command = replay.replayed(command, replays_for, call.history, first_call or "")
            raise handoffs.raised_again(messages.tagged(command, call.tag, call.id))
        if replays_for is not None:
            content = replay.replayed(content, replays_for, call.history)
        return self.shape.join(content, artifact)

    def recorded(self, record: Record) -> Recorded | None:
        try:
            content, artifact = self.shape.split(with_text(self.codec.decode(record.result, record))[1])
            beside = self.exact.decode(data, record) if (data := parted(record.result or b"")[1]) else {}
        except LedgerError:
            return None
        result = content[HANDOFF][0] if is_handoff(content) else content
        had_more = bool(beside.get("writes") or beside.get("task_writes")) or messages.has_more_than_messages(result)
        if reply := messages.reply_in(result):
            return Recorded(reply.content, reply.artifact, reply.status, had_more)
        is_plain = record.result is not None and not messages.has_command(result)
        return Recorded(content, artifact, "success", had_more) if is_plain else None

    def _act(self, body: Callable[[], Any], call: ToolCall) -> Any:
        try:
            result = body()
        except (ParentCommand, ToolException) as error:
            return self._result_in(error, call)
        return self._await(result, call) if inspect.isawaitable(result) else self._checked(result, call)

    async def _await(self, pending: Awaitable[Any], call: ToolCall) -> Any:
        try:
            result = await pending
        except (ParentCommand, ToolException) as error:
            return self._result_in(error, call)
        return self._checked(result, call)

    def _result_in(self, error: ParentCommand | ToolException, call: ToolCall) -> Any:
        return self._handed_off(error, call) if isinstance(error, ParentCommand) else self._answered(error, call)

    def _handed_off(self, handoff: ParentCommand, call: ToolCall) -> Any:
        """It is a doubt if it reports an error, or if no later turn could tell from a reply that this one was heard."""
        command = messages.as_objects(handoffs.command_in(handoff))
        reply = messages.reply_in(command, call.id or "")
        is_error = reply is not None and reply.status == "error" and self._is_unknown(reply, call)
        if command is None or is_error or (self.per_turn and reply is None):
            raise handoff
        return self.shape.join({HANDOFF: [command, call.id]})

    def _answered(self, error: ToolException, call: ToolCall) -> Any:
        """Under `PER_CALL`, an error that the tool's `handle_tool_error` answers is its result."""
        is_known = self.judge.function or (self._takes_errors and not failures.came_of_a_cut(error, call.arguments))
        if not (self.per_call and call.handler and is_known) or proves_not_applied(self.policy, error):
            raise error
        reply = told = failures.handled(call.handler, error)
        if not isinstance(reply, ToolMessage):
            reply = ToolMessage(replay.rendered(told), tool_call_id=call.id, name=self.inner.tool.name, status="error")
        reply.response_metadata = {**reply.response_metadata, messages.RAISED: list(class_names(error))}
        return self.judge(self.shape.join(reply), self.shape.join(told))

    def _checked(self, result: Any, call: ToolCall) -> Any:
        if self.judge.function is None and self._is_unknown(content := self.shape.split(result)[0], call):
            raise ReportedFailure(failures.reported_in(content, call.id) or "", result)
        return self.judge(result)

    def _is_unknown(self, content: Any, call: ToolCall) -> bool:
        text = failures.reported_in(content, call.id)
        return text is not None and (not self._takes_errors or failures.tells_of_a_cut(text, call.arguments))
