"""Which of a tool's arguments come from the run, and not from the model.

LangChain has one rule for what it hides from callbacks, and `ToolNode` another for what it fills in. A copy of either
would drift, so both are asked.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from langchain_core.tools import BaseTool

from .. import internals


class Injected:
    def __init__(self, tool: BaseTool, hints: Mapping[str, Any]) -> None:
        """`hints` are those of its function that can be resolved. `ToolNode` would fail on any other."""

        def function() -> None: ...

        function.__annotations__ = dict(hints)
        self._tool = tool
        self._filled, self.takes_runtime = internals.filled_by_tool_node(tool, function)

    def among(self, arguments: Mapping[str, Any]) -> set[str]:
        """A runtime is known by its value, since outside a `ToolNode` an argument of that name is an ordinary one."""
        from langgraph.prebuilt import ToolRuntime

        shown = internals.shown_to_callbacks(self._tool, arguments) - self._filled
        return {name for name, value in arguments.items() if name not in shown or isinstance(value, ToolRuntime)}
