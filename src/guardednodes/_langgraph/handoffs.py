"""An effect that invokes a subgraph, which ends by handing off to its parent with `Command.PARENT`.

LangGraph delivers that as an exception through the effect. It is a result all the same, so the effect is done.
"""

from __future__ import annotations

import dataclasses
from typing import Any

from langgraph.errors import ParentCommand
from langgraph.types import Command

from . import internals


def command_in(error: BaseException) -> Command[Any] | None:
    """The handoff, as the running node could have returned it. Its address has a task id, which no replay has."""
    if not isinstance(error, ParentCommand):
        return None
    command: Command[Any] = error.args[0]
    if command.graph == Command.PARENT:
        return command
    addressee = (command.graph or "").rpartition("|")[2].partition(":")[0]
    return dataclasses.replace(command, graph=None) if addressee == _running_node() else None


def raised_again(command: Command[Any]) -> ParentCommand:
    """For a tool, which can't return what is meant for its node."""
    return ParentCommand(dataclasses.replace(command, graph=command.graph or _running_node()))


def _running_node() -> str:
    node: str = internals.config().get("metadata", {}).get("langgraph_node", "")
    return node
