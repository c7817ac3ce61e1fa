"""Inside a worker: following a run from place to place, telling of it, and striking where a fault is due."""

from __future__ import annotations

import functools
import inspect
import os
import signal
import threading
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langgraph.graph import START

from guardednodes import LedgerError

from .._drivers import scope
from .._langgraph import internals
from .._model.errors import is_control_flow
from .._model.machines import Event
from .._model.text import summary
from .._protocol.ops import Act, Call, Op, Report, Sleep, Unanswered, Write
from .._protocol.requests import CONFLICT
from ._faults import (
    KILL_AFTER,
    KILL_BEFORE,
    LATE_LANDING,
    LOST_REPLY,
    REDELIVERY,
    SIDE_BY_SIDE,
    TWO_WORKERS,
    Actor,
    Level,
    Place,
    Strike,
)
from ._lockstep import Lockstep
from ._sandbox import Hurry
from ._sends import LateSend, no_reply
from ._story import Entered, Fact, Noted, Raised, Stalled, Waiting
from ._workers import Line

_FACTS: dict[str, Fact] = {
    Event.RESENT: "resent",
    Event.REFUSED: "refused",
    Event.NOT_APPLIED: "denied",
    Event.APPLIED: "confirmed",
}
_DECISIONS: dict[str, Fact] = {
    "skipped": "skipped",
    "replayed": "replayed",
    "undone": "undone",
    "in_doubt": "doubted",
    "acted": "settled",
    "settled": "settled",
}
_ASYNC_ONLY = ("No synchronous function", "only supported for async", "coroutine function synchronously")


class _Open(NamedTuple):
    place: Place
    within: object  # the run or the op of the nearest place around it


class Injector(BaseCallbackHandler):
    """It follows nodes and tools through LangGraph's callbacks, and guards through the drivers' hook.

    `look` is called with the actor of each call that has been running, whenever those change. `keyless` names the
    effects that do not read their key.
    """

    raise_error = True
    run_inline = True

    def __init__(
        self,
        line: Line,
        strikes: Sequence[Strike],
        hurry: Hurry,
        late_send: LateSend,
        look: Callable[[list[Actor]], None],
        lockstep: Lockstep | None,
        keyless: Collection[str],
    ) -> None:
        self.is_following = self.needs_a_loop = False
        self.doubts: set[str | None] = set()
        self._line, self._strikes, self._hurry = line, list(strikes), hurry
        self._late_send, self._look, self._lockstep = late_send, look, lockstep
        self._keyless = keyless
        self._counts: Counter[str] = Counter()
        self._open: dict[object, _Open] = {}
        self._parents: dict[object, object] = {}
        self._tasks: dict[object, str | None] = {}  # the one that each run is part of
        self._origins: dict[BaseException, str] = {}
        self._in_step: object = None
        self._lock = threading.RLock()

    def node_that_raised(self, error: BaseException) -> str:
        return self._origins.get(error, "")

    def on_chain_start(self, serialized: Any, inputs: Any, *, run_id: UUID, **kwargs: Any) -> None:
        self._parents[run_id], metadata = kwargs.get("parent_run_id"), kwargs.get("metadata") or {}
        task = self._tasks[run_id] = metadata.get("langgraph_checkpoint_ns")
        is_node = task and task != self._tasks.get(self._parents[run_id])  # or a @task, which is run in the same way
        if is_node and kwargs.get("name") == metadata.get("langgraph_node") != START:
            node = _node(metadata)
            step = None if "/" in node else metadata.get("langgraph_step")
            self._enter(run_id, Place(node, "node", self._effect_around() or Actor(node), step), run_id)

    def on_return(self, run_id: UUID | None) -> None:
        """A node has returned, and none of its update is written yet."""
        if (found := self._open.get(run_id)) and self._is_due(found.place, LOST_REPLY):
            raise no_reply(ConnectionError, found.place)

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **kwargs: Any) -> None:
        self._leave(run_id, failed=False)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        if found := self._open.get(run_id):
            self._origins.setdefault(error, found.place.actor.node)
        self.on_tool_error(error, run_id=run_id)

    def on_tool_start(self, serialized: Any, input_str: str, *, run_id: UUID, **kwargs: Any) -> None:
        self._parents[run_id] = kwargs.get("parent_run_id")
        if self._effect_around() is None:
            actor = Actor(_node(kwargs.get("metadata") or {}), serialized["name"])
            self._enter(run_id, Place(f"tool {actor.name}", "tool", actor), run_id)

    def on_tool_end(self, output: Any, *, run_id: UUID, **kwargs: Any) -> None:
        found, text = self._open.get(run_id), str(getattr(output, "content", ""))
        if found and getattr(output, "status", None) == "error" and CONFLICT in text:  # the model is told of it
            self._line.tell(Noted(found.place.actor.name, found.place.actor.node, "conflict", text))
        if (place := self._leave(run_id, failed=False)) and self._is_due(place, LOST_REPLY):
            raise no_reply(ConnectionError, place)

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        self.needs_a_loop |= needs_a_loop(error)
        self._leave(run_id, failed=True, error="" if is_control_flow(error) else summary(error))

    def before(self, op: Op) -> Op | None:
        if isinstance(op, Sleep):
            if op.for_holder:
                self._fall_out_of_step()
                self._line.tell(Waiting())
            return self._hurry.before(op)
        if not self.is_following:
            return None
        if isinstance(op, Report):
            self._note_decision(op)
        elif isinstance(op, Write) and op.changes and op.changes[0].events:
            self._begin_write(op)
        elif isinstance(op, Act):
            return self._begin_effect(op)
        return self._late_send.ahead_of(op) if isinstance(op, Call) else None

    def after(self, op: Op, failed: bool) -> None:
        if self.is_following and isinstance(op, Act) and op.key_use and not op.key_use.was_read:
            self._note(op.name, "keyless", op.key)
        if not ((place := self._leave(id(op), failed=failed)) and not failed and self._is_due(place, LOST_REPLY)):
            return
        if isinstance(op, Act) and not op.transaction:
            raise no_reply(ConnectionError, place, op.not_applied)
        raise no_reply(Unanswered if isinstance(op, Act) else LedgerError, place)

    def _note(self, guard: str, fact: Fact, id: str | None) -> None:
        self._line.tell(Noted(guard, _current_node(), fact, id))

    def _note_decision(self, op: Report) -> None:
        if op.decision == "unsettled":
            self._note(op.name, "no verdict", op.detail)
        elif fact := _DECISIONS.get(op.decision):
            self._note(op.name, fact, op.id or op.key)
            self.doubts.add(op.id) if fact == "doubted" else self.doubts.discard(op.id)

    def _begin_write(self, op: Write) -> None:
        record, events = op.changes[0].old, op.changes[0].events
        actor = Actor(_current_node(), record.name, "ledger")
        self._enter(id(op), Place(f"{record.name} {op.step}", "write", actor), _current_run())
        if events[0] is Event.INTENT:
            self._note(record.name, "requested", op.changes[0].fields.get("fingerprint"))
        if fact := "sent" if events[0] is Event.INTENT else _FACTS.get(events[0]):
            is_early = fact == "denied" and self._late_send.is_under_way
            self._note(record.name, "denied early" if is_early else fact, record.id)

    def _begin_effect(self, op: Act) -> Act:
        actor = Actor(_current_node(), op.name, _level(op))
        if op.not_applied is None:  # there was no intent to tell of it
            sent = op.transaction.intent.old.id if op.transaction else op.key
            self._note(op.name, "sent", sent)
        function = self._late_send.ahead_of(op).function
        if op.transaction:
            self._note(op.name, "requested", op.transaction.intent.fields.get("fingerprint"))
            function = functools.partial(_followed_by, function, functools.partial(self._pass_commit, actor))

        def send() -> Any:
            if place and self._is_due(place, LATE_LANDING):
                self._late_send.hold(function, functools.partial(self._look, [actor]))
                if op.key_use:  # a real send reads its key before it times out
                    op.key_use.was_read = op.name not in self._keyless
                raise no_reply(TimeoutError, place, op.not_applied)
            return function()

        real = op._replace(function=send)
        place = self._enter(id(real), Place(f"{op.name} effect", "effect", actor), _current_run())
        return real

    def _pass_commit(self, actor: Actor) -> None:
        self._enter(run := object(), Place(f"{actor.name} commit", "commit", actor), _current_run())
        self._open.pop(run)

    def _effect_around(self) -> Actor | None:
        found = self._open.get(id(scope.running.get()))
        return found.place.actor if found else None

    def _enter(self, run: object, place: Place, inside: object) -> Place | None:
        """`place` has no number yet. `inside` is the run to start from, in finding the place around it."""
        if not self.is_following:
            return None
        with self._lock:
            self._look_around(place)
            inside = id(scope.running.get()) if self._effect_around() and place.kind != "node" else inside
            while inside is not None and inside not in self._open:
                inside = self._parents.get(inside)
            self._counts[place.name] += 1
            place = place._replace(name=f"{place.name} #{self._counts[place.name]}")
            self._line.tell(Entered(place, None if inside is None else self._open[inside].place.actor))
            self._open[run] = _Open(place, inside)
        if self._is_due(place, KILL_BEFORE):
            os.kill(os.getpid(), signal.SIGKILL)
        if self._lockstep and self._is_due(place, SIDE_BY_SIDE):
            self._line.ask(Stalled())
            self._in_step = run
            self._lockstep.join()
        return place

    def _leave(self, run: object, *, failed: bool, error: str = "") -> Place | None:
        with self._lock:
            if run not in self._open:
                return None
            self._look_around(place := self._open[run].place)
            del self._open[run]
        if failed:
            self._line.tell(Raised(place, error))
        if run == self._in_step:
            self._fall_out_of_step()
        if self._is_due(place, TWO_WORKERS):
            self._line.ask(Stalled())
        elif self._is_due(place, KILL_AFTER, REDELIVERY):
            os.kill(os.getpid(), signal.SIGKILL)
        return place

    def _look_around(self, place: Place) -> None:
        """Only the innermost places run code. Nothing outside a transaction can see what it has written."""
        if place.kind not in ("write", "commit") and not scope.open_transaction():
            running = {run: it for run, it in self._open.items() if it.place.kind != "write"}
            outer = {it.within for it in running.values()}
            if actors := [it.place.actor for run, it in running.items() if run not in outer]:
                self._look(actors)

    def _is_due(self, place: Place, *faults: str) -> bool:
        """If it is, it has struck."""
        with self._lock:
            if not (self._strikes and self._strikes[0].at == place.name and self._strikes[0].fault in faults):
                return False
            self._line.tell(self._strikes.pop(0))
            self._counts.clear()
            for run, it in self._open.items():  # their numbers will be given out again
                self._open[run] = it._replace(place=it.place._replace(name=""))
            return True

    def _fall_out_of_step(self) -> None:
        if self._lockstep and self._in_step:
            self._lockstep.leave()


def needs_a_loop(error: BaseException) -> bool:
    return isinstance(error, NotImplementedError) or any(text in summary(error) for text in _ASYNC_ONLY)


def report_returns(graph: Any, injector: Injector) -> None:
    """LangGraph takes a node for done once its update is written, and no callback comes before that."""
    internals.before_each_update(graph, lambda config: injector.on_return(_run_of(config)))


def _followed_by(function: Callable[[], Any], then: Callable[[], None]) -> Any:
    async def later(pending: Any) -> Any:
        result = await pending
        then()
        return result

    if inspect.isawaitable(result := function()):
        return later(result)
    then()
    return result


def _level(op: Act) -> Level:
    if op.transaction or op.not_applied:
        return "transaction" if op.transaction else "ledger"
    return "idempotent" if op.is_idempotent else "key" if op.key else "flag"


def _node(metadata: dict[str, Any]) -> str:
    """The node's path through subgraphs, without the task ids, which differ in every run."""
    return "/".join(name for name, _ in internals.path_of(metadata.get("langgraph_checkpoint_ns", "")))


def _current_node() -> str:
    return _node(internals.config().get("metadata", {}))


def _current_run() -> UUID | None:
    return _run_of(internals.config())


def _run_of(config: Any) -> UUID | None:
    return getattr(config.get("callbacks"), "parent_run_id", None)
