"""One node that serves both `invoke` and `ainvoke`."""

from __future__ import annotations

from collections.abc import Callable
from types import MethodType
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.config import get_config

from .._drivers.run import loop_is_running
from .._guard.guard import Guard
from .._protocol.ops import Steps
from . import context, internals
from .functions import Function


class DualNode(Runnable[Any, Any]):
    """Runs a protocol on the driver that suits the graph. `about` is what the node stands for.

    It uses the ledger of the guard `beside`.
    """

    def __init__(
        self,
        name: str,
        protocol: Callable[[Any], Steps[Any]],
        beside: Guard | None,
        *,
        about: object = None,
        awaits: bool = False,
        input_schema: object = None,
    ) -> None:
        self.name = self.__name__ = name
        self.about = about
        self._protocol = protocol
        self._beside = beside
        self._awaits = awaits
        if input_schema:  # LangGraph reads it off the hints of the object's __call__

            def hinted(self: DualNode, state: Any) -> Any:
                return self(state)

            hinted.__annotations__ = {"state": input_schema}
            vars(self)["__call__"] = MethodType(hinted, self)

    def __call__(self, state: Any) -> Any:
        """With async callbacks, and inside an event loop, this gives an awaitable."""
        return self.ainvoke(state) if self._awaits and loop_is_running() else self.invoke(state)

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return context.run(self._protocol(input), self._beside.backend if self._beside else None)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return await context.arun(self._protocol(input), self._beside.backend if self._beside else None)


def injected(function: Function) -> dict[str, Any]:
    """The arguments that LangGraph would pass to `function` if it were the running node."""
    wanted = list(function.signature.parameters.values())[1:]
    if not wanted or (runtime := internals.runtime()) is None:
        return {}
    offered = {
        "config": get_config(),
        "runtime": runtime,
        "store": runtime.store,
        "writer": runtime.stream_writer,
        "previous": runtime.previous,
    }
    # One with a default of its own, such as a partial's, is the user's argument and not LangGraph's.
    return {p.name: offered[p.name] for p in wanted if p.name in offered and p.default in (p.empty, None)}
