"""What the running agent's graph shows of its other middleware and its tools."""

from __future__ import annotations

from typing import Any

from langchain.agents.middleware import PIIMiddleware
from langchain.agents.middleware.types import ModelRequest, ModelResponse
from langchain.agents.structured_output import ProviderStrategy

from .. import internals
from ..replay import trace


def _nodes() -> dict[str, Any]:
    return task.frame.levels[0].nodes() if (task := trace.running_task()) else {}


def redacts() -> bool:
    found = (
        it for name, node in _nodes().items() if name.endswith(".before_model") for it in internals.middleware_in(node)
    )
    return any(isinstance(it, PIIMiddleware) and it.apply_to_tool_results for it in found)


def route_with_no_tools(request: ModelRequest[Any], response: ModelResponse[Any]) -> dict[str, str]:
    """An agent with no tools has a tool node only because `GuardMiddleware` wraps calls. This routes it as without."""
    node = _nodes().get("tools")
    if node is None or node.tools_by_name or len(internals.middleware_in(node)) > 1:
        return {}
    asks_again = request.response_format is not None and not isinstance(request.response_format, ProviderStrategy)
    if asks_again and response.structured_response is None:
        return {"jump_to": "model"}
    return {"jump_to": "end"} if any(getattr(it, "tool_calls", None) for it in response.result) else {}
