"""The guards that an agent can reach on one thread, its sub-agents' included.

An undo needs its guard, and after a crash no call may be left to show it. So they are also looked for in advance.
They are kept for each thread, since tools that are made for one user may carry that user's credentials.
"""

from __future__ import annotations

import inspect
import json
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator

from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool
from langgraph.graph import StateGraph

from ..._guard.guard import one_ledger
from ..._ledger.backend import Backend
from ..._model.errors import GuardConfigError
from ..._model.record import Record
from ..._protocol.targets import Target
from .. import context
from ..tools.call_guard import CallGuard
from ..walk import builders_in, guards_of, named_by, tools_at
from .rounds import Rounds

# By ledger, thread and name. Agents side by side in one graph share a turn, and each has its own middleware.
_of_any_agent: weakref.WeakValueDictionary[tuple[str, str | None, str], CallGuard] = weakref.WeakValueDictionary()


class Roster:
    def __init__(self, thread: str | None = None) -> None:
        self._thread = thread
        self.rounds = Rounds()
        self.rolls_back = False  # an agent on this thread has `rollback_on`
        self.has_seen_tools = False
        self._lock = threading.Lock()
        self._guards: dict[str, CallGuard] = {}

    def meet(self, *guards: CallGuard) -> None:
        with self._lock:
            known = self._guards | {guard.name: guard for guard in guards}
            if self.rolls_back and not one_ledger(known.values()):
                raise GuardConfigError(
                    "GuardMiddleware(rollback_on=...) decides in one transaction, so the agent's guarded tools must "
                    f"share one ledger. These do not: {', '.join(known)}."
                )
            self._guards = known
        if self._thread is not None:
            _of_any_agent.update({(it.backend.where, self._thread, it.name): it for it in guards if it.backend})

    @property
    def has_guards(self) -> bool:
        return bool(self._guards)

    def guard(self, name: str) -> CallGuard | None:
        return self._guards.get(name)

    def has_undo(self, backend: Backend) -> bool:
        return any(guard.follow_ups and guard.backend is backend for guard in self._guards.values())

    def backends(self, of: Callable[[CallGuard], object] | None = None) -> list[Backend]:
        """One for each ledger `of` these guards, or that may know of a turn. Those with an undo are preferred."""
        guards = sorted(filter(of or self._minds_turns, self._guards.values()), key=lambda it: bool(it.follow_ups))
        return list({backend.store.where: backend for it in guards if (backend := it.backend)}.values())

    def _minds_turns(self, guard: CallGuard) -> bool:
        return self.rolls_back or bool(guard.follow_ups) or guard.per_turn or guard.per_call

    def target(self, backend: Backend, record: Record) -> Target | None:
        guard = self._guards.get(record.name) or _of_any_agent.get((backend.store.where, self._thread, record.name))
        return guard.target(tuple(json.loads(record.parts)), context.where()) if guard else None


def guards_within(things: Iterable[object], seen: dict[int, object] | None = None) -> Iterator[CallGuard]:
    """Those of tools, functions and graphs, and of any that a tool's function names."""
    seen = {} if seen is None else seen
    for thing in things:
        if not (isinstance(thing, Runnable | StateGraph) or inspect.isroutine(thing)) or id(thing) in seen:
            continue
        seen[id(thing)] = thing  # which keeps its id from going to another
        yield from (guard for guard in guards_of(thing) if isinstance(guard, CallGuard))
        if isinstance(thing, BaseTool):
            yield from guards_within(named_by(thing), seen)
        for _, builder in builders_in(thing):
            for spec in builder.nodes.values():
                yield from guards_within(tools_at(spec.runnable), seen)
