"""Failures that a tool reports instead of raising: whether one says how the call ended, or leaves that unknown."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from langchain_core.tools import ToolException

from ..._model.errors import Returned, class_names, is_a, leaves
from . import messages

_AN_ERROR = re.compile(r"\s*(Error\b|ERROR\b|error:)")
_NO_SUCH_CALL = (-32601, -32602)  # JSON-RPC's codes for an unknown method and for wrong parameters
_CUT_OFF_CLASS = re.compile(
    r"Timeout|Disconnected|EndOfStream|(Closed|Broken)(Resource|Pipe)|Connection(Reset|Aborted|Closed|Lost)"
    r"|(Connect|Connection|Transport|Network)Error"
)
_CUT_OFF_TEXT = re.compile(
    r"timed[ -]out|(?<![a-z_])(read|write|gateway)?timeout(error|exception|expired)?(?![a-z_])|deadline.exceeded"
    r"|(lost|closed) (the )?connection|connection ?(was |is )?(lost|closed|reset|aborted|broken|error)|broken pipe"
    r"|gone away|disconnected|hang up"
    r"|e(connreset|connaborted|timedout|pipe)\b|bad gateway|(http|status|code)\W+50[24]\b",
    re.IGNORECASE,
)


class ReportedFailure(ToolException, Returned):
    """The tool returned an error message. To the guard that is an exception."""

    def __init__(self, text: str, result: Any) -> None:
        super().__init__(text)
        self.result = result


def reported_in(content: Any, call_id: str | None) -> str | None:
    """The text of a result that is an error."""
    reply = messages.reply_in(messages.as_objects(content), call_id)
    text = reply.text if reply else content if isinstance(content, str) else ""
    return text if (reply and reply.status == "error") or _AN_ERROR.match(text) else None


def tells_of_a_cut(text: str, arguments: Mapping[str, Any]) -> bool:
    """A timeout or a lost connection. Later lines may be a command's own output, and the first may quote the call."""
    words = [found[0].lower() for found in _CUT_OFF_TEXT.finditer(text.lstrip()[:1000].partition("\n")[0])]
    asked = " ".join(it for it in arguments.values() if isinstance(it, str)).lower() if words else ""
    return any(word not in asked for word in words)


def came_of_a_cut(error: BaseException, arguments: Mapping[str, Any]) -> bool:
    return any(_is_a_cut(it) or tells_of_a_cut(str(it), arguments) for it in _causes(error))


def _is_a_cut(error: BaseException) -> bool:
    """An MCP client has one class for whatever stops a reply. Only its code can say that the call never began."""
    if is_a(type(error), "McpError") or is_a(type(error), "MCPError"):
        return getattr(getattr(error, "error", error), "code", None) not in _NO_SUCH_CALL
    return bool(_CUT_OFF_CLASS.search(" ".join(class_names(error))))


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield from leaves(error)
        error = error.__cause__ or error.__context__


def handled(handler: Any, error: ToolException) -> Any:
    """What LangChain tells the model, for a tool with this `handle_tool_error`."""
    if callable(handler):
        return handler(error)
    return handler if isinstance(handler, str) else next(iter(error.args), "Tool execution error")
