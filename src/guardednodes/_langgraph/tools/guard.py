"""The guard of a tool: a call's arguments in, and its answer out."""

from __future__ import annotations

import dataclasses
import inspect
import re
import warnings
from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import partial
from typing import Any

from langchain_core.tools import ToolException
from langgraph.errors import ParentCommand

from ..._guard.options import Results
from ..._model.errors import EffectInDoubt, NoVerdict, Returned
from ..._model.keys import as_text
from ..._model.views import with_text
from ..._protocol.ops import Steps
from ..._protocol.policy import Outcome, Visit
from .. import context, handoffs
from ..replay.faithful import Faithful
from . import defaults, messages, replay
from .answering import Answerer, hiding_context
from .call_guard import CallGuard
from .caller import ToolCall
from .inner import Inner
from .results import HANDOFF, Shape, is_handoff

_AN_ERROR = re.compile(r"\s*(Error\b|ERROR\b|error:)")


class ReportedFailure(ToolException, Returned):
    """The tool returned an error message. To the guard that is an exception."""

    def __init__(self, text: str, result: Any) -> None:
        super().__init__(text)
        self.result = result


class ToolGuard(CallGuard, Answerer):
    noun, _its_arguments = "tool", "an argument that the model supplies"

    def __init__(self, inner: Inner, options: Mapping[str, Any]) -> None:
        self.inner, self.shape = inner, Shape(inner.tool.response_format == "content_and_artifact")
        results = Results(self.shape.accept, lambda error: None, self.shape.to_store)
        super().__init__(inner.tool.name, inner.function or inner.tool, results, inner.arguments, options, dict)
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
        assert self.key is not None
        shown = ", ".join(f"{field}={as_text(arguments[field], field)}" for field in self.key.fields)
        is_vague = call_id and (self.per_turn or self.key.function)
        return f"{self.inner.tool.name}({shown}){f' in call {call_id}' if is_vague else ''}"

    def arguments_in(self, state: Any) -> dict[str, Any]:
        return self.inner.read_from(state)

    def hints_of_payloads(self) -> Iterable[Any]:
        arguments = [field.annotation for field in self.inner.declared.values()]
        return [*arguments, self.inner.hints.get("return"), *context.state_types()]

    def answer(self, call: ToolCall, supplied: dict[str, Any], body: Any, is_async: bool) -> Steps[Any]:
        assert self.request is not None
        declared = self.inner.declared
        left_out = defaults.omitted(declared, call.given)
        picked = self.request.pick(supplied, partial(defaults.for_request, declared=declared, left_out=left_out))
        keyed = defaults.for_key(supplied, declared, left_out)

        def to_store(result: Any, visit: Visit) -> Any:
            return self.shape.to_store(result, visit, lambda content: replay.marked(content, call.id, call.history))

        def fill_in(visit: Visit) -> Faithful:
            visit.policy, visit.injected = dataclasses.replace(self.policy, to_store=to_store), call.injected
            visit.act, visit.act_is_async, visit.state = partial(self._act, body, call.id), is_async, supplied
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
            return self.error_reply(
                call,
                doubt,
                f"The outcome of {self.label(keyed)} is unknown: it may or may not have happened. Do not retry it. "
                "Tell the user that a person has to check it.",
            )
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

    def _act(self, body: Callable[[], Any], call_id: str | None) -> Any:
        try:
            result = body()
        except ParentCommand as handoff:
            return self._handed_off(handoff, call_id)
        return self._await(result, call_id) if inspect.isawaitable(result) else self._checked(result, call_id)

    async def _await(self, pending: Awaitable[Any], call_id: str | None) -> Any:
        try:
            return self._checked(await pending, call_id)
        except ParentCommand as handoff:
            return self._handed_off(handoff, call_id)

    def _handed_off(self, handoff: ParentCommand, call_id: str | None) -> Any:
        """It is a doubt if it reports an error, or if no later turn could tell from a reply that this one was heard."""
        command = messages.as_objects(handoffs.command_in(handoff))
        reply = messages.reply_in(command, call_id or "")
        if command is None or (self.per_turn if reply is None else reply.status == "error"):
            raise handoff
        return self.shape.join({HANDOFF: [command, call_id]})

    def _checked(self, result: Any, call_id: str | None) -> Any:
        if self.judge.function is None:
            content = self.shape.split(result)[0]
            reply = messages.reply_in(messages.as_objects(content), call_id)
            text = reply.text if reply else content if isinstance(content, str) else ""
            if (reply and reply.status == "error") or _AN_ERROR.match(text):
                raise ReportedFailure(text, result)
        return self.judge(result)
