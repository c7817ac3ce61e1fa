"""A plain `ToolNode` has one queue of answers for all its calls, and an unguarded tool takes whichever comes next."""

from __future__ import annotations

from typing import Any

from langgraph.errors import GraphInterrupt

from ..._guard.guard import made_from
from ..._model.errors import is_a
from .. import internals
from ..tools import messages

ALONE = (
    "This call needs an answer from a person, which can't be asked for while other tools are called in the same "
    "message. So it has no result yet. Make the same call again, with the same arguments, in a message of its own."
)


class MustAskAlone(GraphInterrupt):
    """Raised in place of a question. To the protocol it is one, and the model is told `ALONE`."""


def shares_answers(frame: internals.Frame, tool_call: Any) -> bool:
    """Whether this task runs several tool calls, one of them unguarded. `tool_call` is the guard's, if it has one."""
    node, given = frame.given_to_node()
    calls = internals.calls_sent(given)
    if tool_call and tool_call.runtime:
        tools = {tool.name: tool for tool in tool_call.runtime.tools}
        calls = calls or getattr(messages.asking(tool_call.history, tool_call.id), "tool_calls", [])
    elif is_a(type(node), "ToolNode"):
        tools, calls = node.tools_by_name, internals.calls_of(node, given)
    else:
        return False
    return len(calls) > 1 and any(call["name"] in tools and not made_from(tools[call["name"]]) for call in calls)
