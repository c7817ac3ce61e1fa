"""An agent's mistakes: a `GuardMiddleware` that is not listed first, and tools that have no guard."""

from __future__ import annotations

import difflib
from collections.abc import Iterator
from typing import Any

from .._guard.guard import made_from
from .._langgraph.internals import middleware_in
from .._langgraph.tools.coverage import Coverage, Listing
from .._langgraph.walk import builders_in, coverage_at, named_by, parts_of, tools_at
from .._model.errors import is_a

_HOOKS = ("before_agent", "before_model", "after_model", "after_agent")


def middleware_problems(builder: Any, node: str) -> Iterator[tuple[str, str]]:
    """An agent does not keep its list. Hooks that are nodes were added in its order, and the others are nested."""
    if not (node.endswith(".before_agent") and any(map(_is_ours, middleware_in(builder.nodes[node].runnable)))):
        return
    hooks = [spec.runnable for name, spec in builder.nodes.items() if name.rpartition(".")[2] in _HOOKS]
    orders = [[it for hook in hooks for it in middleware_in(hook)]]
    orders += [middleware_in(builder.nodes[name].runnable) for name in ("model", "tools") if name in builder.nodes]
    firsts = [next((it for it in order if not _is_built_in(it)), None) for order in orders]
    if ahead := [it for it in firsts if it and not _is_ours(it)]:
        yield (
            "middleware-order",
            f"{ahead[0].name} is listed before it, and could skip its hooks or hide what it decides. List it first.",
        )


def _is_ours(middleware: object) -> bool:
    return is_a(type(middleware), "GuardMiddleware")


def _is_built_in(middleware: object) -> bool:
    """deepagents puts its own first, and the guard allows for them."""
    return type(middleware).__module__.startswith("deepagents.")


def coverage_problems(graph: Any, listing: Listing | None) -> Iterator[tuple[str, str, str]]:
    """The code, place and message of each. With no `listing`, it looks only below `GuardMiddleware(ledger=...)`."""
    names: set[str] = set()
    coverages: dict[Coverage, str] = {}
    walked: dict[int, object] = {}

    def walk(graph: object, path: str, is_expected: bool) -> Iterator[tuple[str, str, str]]:
        for at, builder in builders_in(graph, path):
            if id(builder) in walked:
                continue
            walked[id(builder)] = builder
            for node, spec in builder.nodes.items():
                if coverage := next(filter(None, map(coverage_at, parts_of(spec.runnable))), None):
                    coverages.setdefault(coverage, at + node)
                for tool in tools_at(spec.runnable):
                    names.add(tool.name)
                    is_guarded = made_from(tool) is not None
                    if is_expected and not (is_guarded or coverage or (listing or Listing(())).has(tool)):
                        yield "unguarded-tool", at + node, _unguarded(tool.name)
                    is_inside = listing is not None or ((is_expected or coverage is not None) and not is_guarded)
                    for inner in named_by(tool):
                        yield from walk(inner, f"{at}{tool.name}/", is_inside)

    yield from walk(graph, "", listing is not None)
    for coverage, place in coverages.items():
        for name in sorted(coverage.own_arguments.keys() - names):
            hint = "".join(f" Did you mean {it!r}?" for it in difflib.get_close_matches(name, names, 1, 0.4))
            yield "unknown-tool", place, f"tools= names {name!r}, and no tool that can be seen is called that.{hint}"


def _unguarded(tool: str) -> str:
    return (
        f"{tool} has no guard, so a retry or a resume runs it again. Give its agent GuardMiddleware(ledger=...), or if "
        "it is safe to repeat, list it in unguarded=."
    )
