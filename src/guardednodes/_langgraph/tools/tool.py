"""`guarded_tool`, and the tool that it returns."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any, Self, Unpack, overload

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, Tool

from ..._guard.guard import naming
from ..._guard.options import given
from ..._guard.signatures import TOOL_ARGUMENTS, Identity, Key, ToolOptions, spelled_out
from ..._ledger.ledger import Ledger
from ..._model.errors import GuardConfigError
from .. import context
from ..internals import StandIn
from ..replay import trace
from .answering import Answerer
from .caller import ToolCall
from .guard import ToolGuard
from .inner import Inner
from .messages import tagged

_RUNTIME_ARGUMENT = "guardednodes_runtime"
_BODIES = ("func", "coroutine")
_call: ContextVar[ToolCall] = ContextVar("guardednodes_tool_call")


class GuardedTool(StandIn):
    """The inner tool's face, validation and error handling, with the guard around its body alone."""

    guard: Any
    func: Callable[..., Any] | None = None  # a ToolNode reads the arguments to inject off its hints

    @property
    def __guardednodes__(self) -> Answerer:
        guard: Answerer = self.guard
        return guard

    @property
    def original(self) -> BaseTool:
        return self.__guardednodes__.inner.tool

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _BODIES:
            raise _not_its_body(self.name, name)
        super().__setattr__(name, value)

    def __getattr__(self, name: str) -> Any:
        """Middleware may read the fields of the tool's own class."""
        guard = vars(self).get("guard")
        if guard and name not in _BODIES and name in type(guard.inner.tool).model_fields:
            return getattr(guard.inner.tool, name)
        return super().__getattr__(name)  # type: ignore[misc]

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        if replaced := [name for name in _BODIES if name in (update or ())]:
            raise _not_its_body(self.name, replaced[0])
        return super().model_copy(update=update, deep=deep)

    @property
    def args(self) -> dict[str, Any]:
        return self.original.args

    @property
    def tool_call_schema(self) -> Any:
        return self.original.tool_call_schema

    def get_input_schema(self, config: RunnableConfig | None = None) -> Any:
        return self.original.get_input_schema(config)

    def run(self, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
        with _calling(self, tool_input, kwargs.get("tool_call_id")) as (call, own_input):
            return tagged(super().run(own_input, *args, **kwargs), call.tag, call.id)

    async def arun(self, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
        nested = _call.get(None) is not None
        busy = shared.busy if not nested and (shared := trace.running_task()) else set()
        with _calling(self, tool_input, kwargs.get("tool_call_id")) as (call, own_input):
            busy.add(me := object())
            try:
                return tagged(await super().arun(own_input, *args, **kwargs), call.tag, call.id)
            except Exception:
                # A ToolNode ends at its first exception or interrupt, and abandons the other calls in
                # mid-flight. That would leave them in doubt, so let them finish.
                busy.discard(me)
                while busy:
                    await asyncio.sleep(0.005)
                raise
            finally:
                busy.discard(me)

    def _run(self, /, *args: Any, guardednodes_config: RunnableConfig, run_manager: Any = None, **kwargs: Any) -> Any:
        guard = self.__guardednodes__
        if not guard.inner.has_sync:
            raise NotImplementedError(f"The tool {self.name} is async only. Use ainvoke.")
        steps = guard.run(_call.get(), False, args, kwargs, config=guardednodes_config, run_manager=run_manager)
        return context.run(steps, guard.backend)

    async def _arun(
        self, /, *args: Any, guardednodes_config: RunnableConfig, run_manager: Any = None, **kwargs: Any
    ) -> Any:
        guard = self.__guardednodes__
        use_async = guard.inner.has_async
        if run_manager and not use_async:
            run_manager = run_manager.get_sync()
        steps = guard.run(_call.get(), use_async, args, kwargs, config=guardednodes_config, run_manager=run_manager)
        return await context.arun(steps, guard.backend)


class GuardedSingleInputTool(GuardedTool, Tool):  # type: ignore[misc]
    """LangChain knows a schema-less `Tool` by its class, and describes it to the model in a special way."""

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return await BaseTool.ainvoke(self, input, config, **kwargs)


def _not_its_body(tool: str, field: str) -> GuardConfigError:
    return GuardConfigError(
        f"{tool} is guarded, so it would never run a function that is put in its {field}. Wrap the function first, "
        "and guard the result. Or put the rule in recovery=Irreversible(check=...), or in middleware."
    )


@contextlib.contextmanager
def _calling(tool: BaseTool, tool_input: Any, call_id: str | None) -> Iterator[tuple[ToolCall, Any]]:
    """Note which call this is, and give its input less the runtime that the guard asked for."""
    from langgraph.prebuilt import ToolRuntime

    runtime = None
    if isinstance(tool_input, dict):
        runtime = next((value for value in tool_input.values() if isinstance(value, ToolRuntime)), None)
        tool_input = {name: value for name, value in tool_input.items() if name != _RUNTIME_ARGUMENT}
    call = ToolCall(
        call_id, tool_input if isinstance(tool_input, dict) else (), runtime, handler=tool.handle_tool_error
    )
    if running := call.running:
        call.runtime, running.has_guard = runtime or running.runtime, True
    token = _call.set(call)
    try:
        yield call, tool_input
    finally:
        _call.reset(token)


@overload
def guarded_tool(
    tool: BaseTool | Callable[..., Any],
    *,
    name: str,
    key: Key,
    ledger: Ledger,
    **guard: Unpack[ToolOptions],
) -> BaseTool: ...
@overload
def guarded_tool(
    *, name: str, key: Key, ledger: Ledger, **guard: Unpack[ToolOptions]
) -> Callable[[BaseTool | Callable[..., Any]], BaseTool]: ...
@spelled_out(Identity, ToolOptions)
def guarded_tool(tool: Any = ..., **guard: Any) -> Any:
    """Make a tool whose calls act once for each key. The model sees the same name, description and schema.

    It wraps a function or a LangChain tool. `key`, `request` and `check` see a dict of the arguments that the model
    supplied. With no `request`, all of them count. `key` may also be `PER_TURN` or `PER_CALL`.

    Example:
        from guardednodes import guarded_tool, open_ledger

        @guarded_tool(name="shop.refund", key="order_id", ledger=open_ledger("shop.db"))
        def refund(order_id: str, cents: int) -> str:
            "Refund an order."
            return f"Refunded {cents} cents."
    """
    if tool is ...:
        return lambda function: guarded_tool(function, **guard)
    inner = Inner(tool)
    with naming(inner.tool.name):
        return with_guard(ToolGuard(inner, given(guard, TOOL_ARGUMENTS)))


def with_guard(guard: Answerer) -> BaseTool:
    from langgraph.prebuilt import ToolRuntime

    def func(**arguments: Any) -> Any:
        return guarded.invoke(arguments)

    inner = guard.inner
    func.__annotations__ = dict(inner.hints)
    if not inner.injected.takes_runtime:
        func.__annotations__[_RUNTIME_ARGUMENT] = ToolRuntime
    face = {field: getattr(inner.tool, field) for field in BaseTool.model_fields}
    kind = GuardedSingleInputTool if isinstance(inner.tool, Tool) else GuardedTool
    guarded: BaseTool = kind(**face, guard=guard, func=func)
    return guarded
