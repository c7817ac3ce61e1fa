"""The guards that an agent can reach on one thread, its sub-agents' included.

An undo needs its guard, and after a crash no call may be left to show it. So they are also looked for in advance.
They are kept for each thread, since tools that are made for one user may carry that user's credentials.
"""

from __future__ import annotations

import contextlib
import inspect
import json
import threading
import weakref
from collections.abc import Iterable, Iterator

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
from ..walk import builders_in, guards_of, tools_at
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
    def has_per_turn(self) -> bool:
        return any(guard.per_turn for guard in self._guards.values())

    def has_undo(self, backend: Backend) -> bool:
        return any(guard.follow_ups and guard.backend is backend for guard in self._guards.values())

    def backends(self) -> list[Backend]:
        """One for each ledger that may have something to say about a turn. Those with an undo are preferred."""
        guards = sorted(self._guards.values(), key=lambda guard: bool(guard.follow_ups))
        concerned = [it.backend for it in guards if it.backend and (self.rolls_back or it.follow_ups or it.per_turn)]
        return list({backend.store.where: backend for backend in concerned}.values())

    def target(self, backend: Backend, record: Record) -> Target | None:
        guard = self._guards.get(record.name) or _of_any_agent.get((backend.store.where, self._thread, record.name))
        return guard.target(tuple(json.loads(record.parts)), context.where()) if guard else None


def guards_within(things: Iterable[object], seen: set[int] | None = None) -> Iterator[CallGuard]:
    """Those of tools, functions and graphs, and of any that a tool's function names."""
    seen = set() if seen is None else seen
    for thing in things:
        if not (isinstance(thing, Runnable | StateGraph) or inspect.isroutine(thing)) or id(thing) in seen:
            continue
        seen.add(id(thing))
        if guards := guards_of(thing):
            yield from (guard for guard in guards if isinstance(guard, CallGuard))
        elif isinstance(thing, BaseTool):
            yield from guards_within(_named_by(thing), seen)
        for _, builder in builders_in(thing):
            for spec in builder.nodes.values():
                yield from guards_within(tools_at(spec.runnable), seen)


def _named_by(tool: BaseTool) -> Iterator[object]:
    for function in (getattr(tool, "func", None), getattr(tool, "coroutine", None)):
        with contextlib.suppress(TypeError, ValueError):  # it is no plain function, or a name has no value yet
            names = inspect.getclosurevars(inspect.unwrap(function))  # type: ignore[arg-type]
            for value in (*names.nonlocals.values(), *names.globals.values()):
                yield from list(value.values())[:100] if type(value) is dict else [value]
