"""Which guard `GuardMiddleware(ledger=...)` gives each tool that has none of its own."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeAlias

from langchain_core.tools import BaseTool

from ..._guard.guard import made_from, naming
from ..._guard.options import Results, check_level, given, make_policy
from ..._guard.signatures import TOOL_ARGUMENTS
from ..._ledger.ledger import Ledger
from ..._model.errors import GuardConfigError
from ..._model.keys import PER_CALL, name_problem
from .guard import ToolGuard
from .inner import Inner
from .tool import with_guard

Unguarded: TypeAlias = Collection[str] | Callable[[BaseTool], bool]

ONE_LINE: dict[str, Any] = {"key": PER_CALL, "on_doubt": "reply"}  # where its defaults differ from a tool's own
_GUARDS_KEPT = 1024  # tools may be made afresh for each request


class Listing:
    """The tools that need no guard: `unguarded=`, and those that an MCP server marks as read-only."""

    def __init__(self, unguarded: Any) -> None:
        is_list = isinstance(unguarded, list | tuple | set | frozenset)
        self._is_chosen = None if is_list or isinstance(unguarded, BaseTool) else unguarded
        items = unguarded if is_list else ()
        if not (callable(self._is_chosen) or (is_list and all(isinstance(it, str | BaseTool) for it in items))):
            raise GuardConfigError(
                "unguarded must be a list of tools' names, such as ['search'], or a function that takes a tool and "
                f"gives True for one that needs no guard, not {unguarded!r:.80}."
            )
        self.names = {it if isinstance(it, str) else it.name for it in items}

    def has(self, tool: BaseTool) -> bool:
        return tool.name in self.names or _is_read_only(tool) or bool(self._is_chosen and self._is_chosen(tool))


def _is_read_only(tool: BaseTool) -> bool:
    """langchain-mcp-adapters spells it one way, and `langchain.mcp` another."""
    found: Any = tool.metadata or {}
    if found.get("readOnlyHint") is True:
        return True
    for name in ("mcp", "tool", "annotations", "read_only_hint"):
        found = found.get(name) if isinstance(found, Mapping) else None
    return found is True


class Coverage:
    def __init__(self, ledger: Ledger, unguarded: Any, tools: Any, name: Any, defaults: Mapping[str, Any]) -> None:
        if not isinstance(tools, Mapping) or not all(
            isinstance(k, str) and isinstance(it, Mapping) for k, it in tools.items()
        ):
            raise GuardConfigError(
                "GuardMiddleware: tools must be a dict of guard arguments for each tool's name, such as "
                "{'refund': {'key': 'order_id'}}. The tools themselves go to create_agent."
            )
        self.ledger, self.listing, self._prefix = ledger, Listing(unguarded), name
        self.own_arguments: dict[str, Mapping[str, Any]] = dict(tools)
        self._defaults = {"ledger": ledger, "key": ONE_LINE["key"], **defaults}
        self._guards: OrderedDict[int, ToolGuard] = OrderedDict()
        self._lock = threading.Lock()
        with naming("GuardMiddleware"):
            if problem := name_problem(name):
                raise GuardConfigError(problem)
            if both := sorted(self.listing.names & self.own_arguments.keys()):
                raise GuardConfigError(f"{both[0]!r} is in both tools= and unguarded=. Leave it in one.")
        for tool in ["", *self.own_arguments]:
            with naming(f"GuardMiddleware, for {tool}" if tool else "GuardMiddleware"):
                check_level({"request": dict, **(options := self._arguments_for(tool))})
                make_policy(name, "tool", Results(str, str), options)

    def __deepcopy__(self, memo: object) -> Coverage:
        return self

    def _arguments_for(self, tool: str) -> dict[str, Any]:
        options = {"name": f"{self._prefix}.{tool}", **self._defaults, **self.own_arguments.get(tool, {})}
        can_doubt = not options.get("transaction") or not getattr(options.get("recovery"), "transaction", True)
        return given({"on_doubt": ONE_LINE["on_doubt"], **options} if can_doubt else options, TOOL_ARGUMENTS)

    def guard_of(self, tool: BaseTool) -> ToolGuard | None:
        """The one that it is given here, if it needs one."""
        if made_from(tool):
            if tool.name in self.own_arguments and not getattr(made_from(tool), "is_given", False):
                raise GuardConfigError(
                    f"{tool.name} has a guard of its own, so GuardMiddleware's tools= would not apply to it. Give "
                    "those arguments to its guarded_tool, or take that off."
                )
            return None
        if tool.name not in self.own_arguments and self.listing.has(tool):
            return None
        with self._lock:
            if (guard := self._guards.get(id(tool))) is None:  # it holds the tool, so no other can get that id
                guard = self._guards[id(tool)] = self._make(tool)
            self._guards.move_to_end(id(tool))
            if len(self._guards) > _GUARDS_KEPT:
                self._guards.popitem(last=False)
        return guard

    def cover(self, tool: BaseTool) -> BaseTool:
        guard = self.guard_of(tool)
        return with_guard(guard) if guard else tool

    def _make(self, tool: BaseTool) -> ToolGuard:
        try:
            return ToolGuard(Inner(tool), self._arguments_for(tool.name), is_given=True)
        except GuardConfigError as error:
            raise GuardConfigError(
                f"GuardMiddleware can't guard {tool.name}: {str(error).removeprefix(f'{tool.name}: ')} If it is safe "
                f"to repeat, list it in unguarded=[{tool.name!r}]."
            ) from None
