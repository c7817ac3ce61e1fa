"""Whether an agent's `GuardMiddleware` is listed first.

An agent does not keep its list. Hooks that are nodes were added in its order, and hooks that wrap a call are nested
in it, which only their closures show.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .._langgraph.internals import wrappers_in
from .._model.errors import is_a

_HOOKS = ("before_agent", "before_model", "after_model", "after_agent")


def middleware_problems(builder: Any, node: str) -> Iterator[tuple[str, str]]:
    if not (node.endswith(".before_agent") and _is_ours(_outermost(builder.nodes[node].runnable))):
        return
    hooks = [spec.runnable for name, spec in builder.nodes.items() if name.rpartition(".")[2] in _HOOKS]
    wrappers = [builder.nodes[name].runnable for name in ("model", "tools") if name in builder.nodes]
    if ahead := [it for it in map(_outermost, [hooks[0], *wrappers]) if it and not _is_ours(it)]:
        yield (
            "middleware-order",
            f"{ahead[0].name} is listed before it, and could skip its hooks or hide what it decides. List it first.",
        )


def _is_ours(middleware: object) -> bool:
    return is_a(type(middleware), "GuardMiddleware")


def _outermost(runnable: Any) -> Any:
    """The middleware whose code this node runs first, if any."""
    owners = (getattr(function, "__self__", None) for function in wrappers_in(runnable))
    return next((owner for owner in owners if is_a(type(owner), "AgentMiddleware")), None)
