"""Finding the guards in a graph, without running it."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Iterator
from typing import Any

from langchain_core.runnables import Runnable, RunnableSequence, RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.tools import BaseTool
from langgraph.graph import StateGraph

from .._guard.guard import Guard, made_from
from .internals import StandIn, function_of, middleware_in
from .tools.coverage import Coverage
from .tools.undo import Undoer


def parts_of(runnable: object) -> Iterator[Any]:
    """What runs inside `with_fallbacks`, `with_retry`, `with_config` or `|`, or else the thing itself."""
    if isinstance(runnable, RunnableWithFallbacks):
        inside = [runnable.runnable, *runnable.fallbacks]
    elif isinstance(runnable, RunnableBindingBase):
        inside = [runnable.bound]
    elif isinstance(runnable, RunnableSequence):
        inside = runnable.steps
    else:
        yield runnable
        return
    for part in inside:
        yield from parts_of(part)


def builders_of(graph: object) -> Iterator[Any]:
    """The `StateGraph` of each graph, compiled or not, that this is or wraps."""
    for part in parts_of(graph):
        if isinstance(builder := getattr(part, "builder", part), StateGraph):
            yield builder


def about(runnable: object) -> Any:
    """What this library knows of the node that LangGraph has wrapped in `runnable`, or None."""
    if next(parts_of(runnable)) is not runnable:  # asked for a method, a wrapper evaluates hints that may not resolve
        return None
    return getattr(runnable, "about", None) or made_from(runnable) or made_from(function_of(runnable))


def guards_at(runnable: object) -> list[Guard]:
    """A guarded node's guard, or those of a `ToolNode`'s tools."""
    found = [*map(about, parts_of(runnable)), *(guard for tool in tools_at(runnable) for guard in guards_of(tool))]
    return list(dict.fromkeys(guard for guard in found if isinstance(guard, Guard)))


def tools_at(runnable: object) -> list[Any]:
    """A `ToolNode`'s, with the guards that its agent's middleware gives them."""
    found: list[Any] = []
    for part in parts_of(runnable):
        if tools := getattr(part, "tools_by_name", {}).values():
            found += map(coverage.cover, tools) if (coverage := coverage_at(part)) else tools
    return found


def coverage_at(tool_node: object) -> Coverage | None:
    return next((it for it in map(made_from, middleware_in(tool_node)) if isinstance(it, Coverage)), None)


def named_by(tool: BaseTool) -> Iterator[object]:
    """What a tool holds, or its function refers to, such as a sub-agent."""
    tool = tool.original if isinstance(tool, StandIn) else tool
    yield from (value for value in vars(tool).values() if isinstance(value, Runnable))
    for function in (getattr(tool, "func", None), getattr(tool, "coroutine", None)):
        with contextlib.suppress(TypeError, ValueError):  # it is no plain function, or a name has no value yet
            names = inspect.getclosurevars(inspect.unwrap(function))  # type: ignore[arg-type]
            for value in (*names.nonlocals.values(), *names.globals.values()):
                yield from list(value.values())[:100] if type(value) is dict else [value]


def guards_of(tool: object) -> list[Guard]:
    """A guarded node's or tool's guard, or those that an undo tool covers."""
    made = made_from(tool)
    return [made] if isinstance(made, Guard) else list(made.guards) if isinstance(made, Undoer) else []


def builders_in(graph: object, path: str = "") -> Iterator[tuple[str, Any]]:
    """The graph's builder and those of its subgraphs, each with the prefix for its nodes' names."""
    for builder in builders_of(graph):
        yield path, builder
        for name, spec in builder.nodes.items():
            yield from builders_in(spec.runnable, f"{path}{name}/")


def guards_in(graph: object) -> Iterator[Guard]:
    for _, builder in builders_in(graph):
        for spec in builder.nodes.values():
            yield from guards_at(spec.runnable)


def guards_covered_in(graph: object) -> Iterator[Guard]:
    """Those that its nodes commit or undo. Their effects may be another graph's, as a mirror's are."""
    for _, builder in builders_in(graph):
        for spec in builder.nodes.values():
            for part in parts_of(spec.runnable):
                yield from getattr(about(part), "guards", ())
