"""`GuardMiddleware`: its arguments, and what each of its hooks does."""

from __future__ import annotations

import dataclasses
import functools
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import EllipsisType
from typing import Any, Unpack

from langchain.agents.middleware.types import (
    AgentMiddleware,
    ExtendedModelResponse,
    ModelRequest,
    ToolCallRequest,
    hook_config,
)
from langchain_core.messages import AIMessage, RemoveMessage
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool
from langgraph.errors import is_invalid_resume
from langgraph.types import Command

from ..._guard.guard import made_from
from ..._guard.signatures import ToolDefaults, spelled_out
from ..._ledger.ledger import Ledger
from ..._model.errors import GuardConfigError, is_control_flow
from ..handoffs import command_in
from ..tools import messages
from ..tools.coverage import ONE_LINE, Coverage, Unguarded
from ..tools.undo import Undoer
from . import pin, shape, telling
from .call import AgentCall
from .hooks import Handle, Hook, arun_hook, run_hook
from .roster import Roster, guards_within
from .turn import AgentTurn
from .watcher import Classes

_THREADS_KEPT = 4096
_ROLL_CALL = "guardednodes_roll_call"


@spelled_out(ToolDefaults, **ONE_LINE)
class GuardMiddleware(AgentMiddleware[pin.PinState, Any]):
    """Guard the tools of a `create_agent` agent, and roll a failed turn back. List it first in `middleware=`.

    Any guard argument applies to every tool that it guards.

    Args:
        rollback_on: The exceptions that fail a turn, and undo its reversible calls.
        guards: Guarded tools, or agents, that act in the same turn and can't be seen from this agent's tools.
        ledger: Where the calls are recorded. Without it, only the tools that have their own guards are guarded.
        unguarded: The names of the tools that are safe to repeat, such as reads, or a predicate on a tool.
        tools: Some tools' own guard arguments, by name.
        name: Each effect is named `<name>.<the tool's name>`.

    Example:
        from guardednodes import open_ledger
        from guardednodes.agents import GuardMiddleware

        guard = GuardMiddleware(ledger=open_ledger(), unguarded=["search"], tools={"refund": {"key": "order_id"}})
    """

    state_schema = pin.PinState

    def __init__(
        self,
        rollback_on: type[Exception] | Sequence[type[Exception]] = (),
        *,
        guards: Sequence[Runnable[Any, Any] | Callable[..., Any]] = (),
        ledger: Ledger | EllipsisType = ...,
        unguarded: Unguarded = (),
        tools: Mapping[str, Mapping[str, Any]] | None = None,
        name: str = "tool",
        **defaults: Unpack[ToolDefaults],
    ) -> None:
        self._classes = _exception_classes(rollback_on)
        if not isinstance(guards, list | tuple) or not all(next(guards_within([item]), None) for item in guards):
            raise GuardConfigError(f"guards must be a list of guarded tools, or of agents that have some: {guards!r}.")
        self._guards = list(guards_within(guards))
        self._roster_of: Callable[[str], Roster] = functools.lru_cache(_THREADS_KEPT)(Roster)
        self.__guardednodes__: Coverage | None = None
        if ledger is not ...:
            self.__guardednodes__ = Coverage(ledger, unguarded, {} if tools is None else tools, name, defaults)
        elif unguarded or tools or defaults or name != "tool":
            raise GuardConfigError(
                "GuardMiddleware guards no tool without ledger=, so it has no use for any argument but rollback_on= "
                "and guards=. Pass ledger=open_ledger()."
            )

    def before_agent(self, state: pin.PinState, runtime: Any) -> dict[str, Any]:
        return pin.at_start(state).update()

    async def abefore_agent(self, state: pin.PinState, runtime: Any) -> dict[str, Any]:
        return self.before_agent(state, runtime)

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[[Any], Any]) -> Any:
        return run_hook(self._around_model(request), handler)

    async def awrap_model_call(self, request: ModelRequest[Any], handler: Callable[[Any], Any]) -> Any:
        return await arun_hook(self._around_model(request), handler)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[Any], Any]) -> Any:
        return run_hook(self._around_tool(request), handler)

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Callable[[Any], Any]) -> Any:
        return await arun_hook(self._around_tool(request), handler)

    @hook_config(can_jump_to=["tools"])
    def after_agent(self, state: pin.PinState, runtime: Any) -> dict[str, Any]:
        return run_hook(self._at_end(state))

    async def aafter_agent(self, state: pin.PinState, runtime: Any) -> dict[str, Any]:
        return await arun_hook(self._at_end(state))

    def _covered(self, tools: Iterable[object]) -> list[object]:
        coverage = self.__guardednodes__
        return [coverage.cover(it) if coverage and isinstance(it, BaseTool) else it for it in tools]

    def _turn(self, state: Mapping[str, Any], tools: Iterable[object] | None) -> AgentTurn:
        turn = AgentTurn(state, self._roster_of)
        turn.roster.rolls_back |= bool(self._classes)
        turn.roster.meet(*self._guards, *guards_within(tools or ()))
        turn.roster.has_seen_tools |= tools is not None
        return turn

    def _around_model(self, request: ModelRequest[Any]) -> Hook[ExtendedModelResponse]:
        turn = self._turn(request.state, tools := self._covered(request.tools))
        yield from turn.enter()
        history = yield from turn.settle(turn.history, is_ending=False)
        guards = {it.name: made_from(it) for it in tools if isinstance(it, BaseTool) and made_from(it)}
        history = yield from turn.answer_late(history, [name for name, it in guards.items() if isinstance(it, Undoer)])
        if edits := telling.edits(turn.history, history):
            shown = telling.as_shown(request.messages, turn.history, history)
            request = request.override(messages=shown, state={**request.state, "messages": history})
        try:
            response = yield Handle(request)
        except Exception as error:
            turn.note_failure(error)
            raise
        asked = next((it for it in reversed(response.result) if isinstance(it, AIMessage) and it.tool_calls), None)
        if asked is not None:
            asked.id = asked.id or uuid.uuid4().hex
        guarded = [call["id"] or "" for call in (asked.tool_calls if asked else ()) if call["name"] in guards]
        update = turn.pin._replace(asked=asked.id if asked else None, guarded=guarded).update()
        update |= shape.route_with_no_tools(request, response) if self.__guardednodes__ else {}
        response = dataclasses.replace(response, result=[*edits, *response.result])
        return ExtendedModelResponse(response, Command(update=update))

    def _at_end(self, state: Mapping[str, Any]) -> Hook[dict[str, Any]]:
        turn = self._turn(state, None)
        if not turn.roster.has_seen_tools and telling.failures_in(turn.history, turn.pin.asked):
            # A new process has resumed here, and only a call is shown the agent's tools. This one is taken out again.
            call = {"name": _ROLL_CALL, "args": {}, "id": _ROLL_CALL}
            return {"messages": [AIMessage("", id=_ROLL_CALL, tool_calls=[call])], "jump_to": "tools"}
        history = yield from turn.settle(turn.history, is_ending=True)
        yield from turn.end()
        ended = turn.pin._replace(ended=history[-1].id if history else None)
        edits = telling.edits(turn.history, history)
        return {**ended.update(), **({"messages": edits} if edits else {})}

    def _around_tool(self, request: ToolCallRequest) -> Hook[Any]:
        turn = self._turn(request.state, self._covered([*request.runtime.tools, request.tool]))
        if (call_id := request.tool_call["id"] or "") == _ROLL_CALL:
            return Command(update={"messages": [RemoveMessage(_ROLL_CALL)]})
        asked = messages.asking(turn.history, request.tool_call["id"])
        message = (asked and asked.id) or turn.pin.turn
        answered = messages.replies_to(turn.history, message) or {}
        awaited = [id for call in (asked.tool_calls if asked else ()) if (id := call["id"] or "") not in answered]
        call = AgentCall(turn, request, message, self._classes, self.__guardednodes__, awaited.count(call_id) > 1)
        round, result, ended = turn.roster.rounds.begin_call(message), None, None
        try:
            result, ended = (yield from call.answer(round)), call_id
        except Exception as error:
            turn.note_failure(error)
            if (result := command_in(error)) is not None or not (is_control_flow(error) or is_invalid_resume(error)):
                round.is_leaving, ended = True, call_id
            raise
        finally:
            if _hands_off(result):
                round.is_leaving = True
                round.handed_on += filter(None, [messages.reply_in(result, call_id)])
                yield from turn.end()
            if turn.roster.rounds.end_call(round, ended, awaited):
                yield from turn.finish_now(message, round.handed_on)
        return telling.vouched_for(result, call_id) if turn.roster.has_guards else result


def _hands_off(result: Any) -> bool:
    items = result if isinstance(result, list) else [result]
    return any(isinstance(item, Command) and item.graph is not None for item in items)


def _exception_classes(given: Any) -> Classes:
    classes = tuple(given) if isinstance(given, tuple | list | set) else (given,)
    if not all(isinstance(item, type) and issubclass(item, Exception) for item in classes):
        raise GuardConfigError(f"rollback_on must be an exception class, or several, not {given!r}.")
    return classes
