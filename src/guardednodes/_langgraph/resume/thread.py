"""Seeing to one stopped thread."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from langchain_core.runnables import RunnableConfig

from ..._drivers.run import drive
from ..._ledger.claims import claiming
from ..._model.errors import RolledBack
from ..._model.record import Stop
from ..._model.text import summary
from ..._protocol.resuming import Wait, move_on, waits_of
from ..._protocol.stopping import Keeper
from ..context import KEEPER
from ..schemas import made_into
from ..sweep import Desk
from . import plain
from .calls import Calls
from .position import Position
from .settings import NotTheSame, arguments_for, checked_config

MOST_TRIES = 5  # resumes that fail for a reason of the graph's own

Outcome = Literal["resumed", "gone_on", "ready", "waiting", "redeliver", "failed"]
Verdict = tuple[Outcome, str]


@dataclass(frozen=True)
class StoppedThread:
    """What `recover` made of one thread, and why. `entries` has the ids of the entries that it had stopped on."""

    thread_id: str
    outcome: Outcome
    why: str
    entries: tuple[str, ...]


@dataclass(frozen=True)
class Setting:
    graph: Any
    context: object
    config: object
    calls: Calls
    dry_run: bool
    why_left: Mapping[str, str | None]  # by entry, from the sweep


class Case:
    def __init__(self, setting: Setting, thread: str, stopped_on: Sequence[tuple[Desk, list[str]]]) -> None:
        self._setting, self._thread, self._stopped_on = setting, thread, stopped_on
        self._ids = tuple(id for _, ids in stopped_on for id in ids)

    def see_to(self, claims_on: Desk) -> StoppedThread:
        try:
            if self._setting.dry_run:
                verdict = self._decide()
            else:
                with claiming(claims_on.backend, self._thread) as is_ours:
                    verdict = self._decide() if is_ours else ("waiting", "another recover is resuming it")
        except Exception as error:  # of the ledger, the checkpointer, `context` or `config`
            verdict = "failed", summary(error)
        return StoppedThread(self._thread, *verdict, self._ids)

    def _decide(self) -> Verdict:
        if not (waits := self._waits()):
            return "gone_on", "another run has got to it"
        if unknown := [wait.record.name for desk, wait in waits if wait.record.name not in desk.names]:
            return "redeliver", f"this graph is not known to hold {unknown[0]}. If it does, name that in guards="
        stops = [wait.stop for _, wait in waits]
        position = Position(self._setting.graph, self._thread, self._setting.calls)
        if problem := plain.of_another_graph(position, stops):
            return "redeliver", problem
        if all(map(position.has_gone_on, stops)):
            if not self._setting.dry_run:
                self._move_on(self._ids, None)
            return "gone_on", "it has got past that step by itself"
        for _, wait in waits:
            if wait.held_up_by:
                return "waiting", self._waiting_on(wait)
        return self._resume_if_plain(position, stops)

    def _resume_if_plain(self, position: Position, stops: Sequence[Stop]) -> Verdict:
        if problem := plain.open_question(position, stops, self._ids):
            return "waiting", problem
        if problem := plain.unaccounted_for(position, stops):
            return "redeliver", problem
        if (tries := max(stop.tries for stop in stops)) >= MOST_TRIES:
            return "redeliver", f"it has been resumed {tries} times, and has failed each time"
        try:
            arguments = arguments_for(position, stops, self._context(), self._config())
        except NotTheSame as lacking:
            return "redeliver", str(lacking)
        if self._setting.dry_run:
            return "ready", "it would be resumed"
        if [wait.stop for _, wait in self._waits()] != stops:
            return "waiting", "it has just been dismissed, or another run has got to it"
        return self._resume(position, stops, arguments)

    def _context(self) -> object:
        """As the run would see it."""
        context = self._for_this_thread(self._setting.context)
        return made_into(self._setting.graph.context_schema, context) if isinstance(context, dict) else context

    def _config(self) -> RunnableConfig:
        return checked_config(self._for_this_thread(self._setting.config))

    def _for_this_thread(self, given: object) -> object:
        return self._setting.calls.function(given, self._thread) if callable(given) else given

    def _waits(self) -> list[tuple[Desk, Wait]]:
        found = []
        for desk, ids in self._stopped_on:
            policies = {name: policy for name, (_, policy) in desk.names.items()}
            found += [(desk, wait) for wait in drive(waits_of(self._thread, ids, policies), desk.backend)]
        return found

    def _waiting_on(self, wait: Wait) -> str:
        assert wait.held_up_by is not None
        named = f"{wait.held_up_by.label} (entry {wait.held_up_by.id[:13]})"
        why = self._setting.why_left.get(wait.held_up_by.id)
        return f"{named} is {wait.why}{f': {why}' if why and wait.why == 'in doubt' else ''}"

    def _resume(self, position: Position, stops: Sequence[Stop], arguments: dict[str, Any]) -> Verdict:
        graph, calls = self._setting.graph, self._setting.calls
        keeper = Keeper(self._thread, self._ids)
        arguments["config"]["configurable"][KEEPER] = keeper
        expected = [position.checkpoint]
        position.strike_out_bare_answer()

        def watch(event: Mapping[str, Any]) -> None:
            """The first event names the checkpoint that the run has loaded, and comes before any task starts."""
            if expected and expected.pop() != event["config"]["configurable"]["checkpoint_id"]:
                raise _Overtaken

        error = None
        try:
            calls.stream(graph, watch, None, **arguments, durability="sync", stream_mode="checkpoints")
        except _Overtaken:
            return "waiting", "another run has just moved it on"
        except Exception as raised:
            error = raised
        passed = [id for id in self._ids if id not in keeper.stopped_on]
        after = Position(graph, self._thread, calls)
        if error is not None and not keeper.stopped_on and not isinstance(error, RolledBack):
            self._move_on(passed, _after_failing(stops, after.checkpoint))
            return "failed", summary(error)
        self._move_on(passed, None)
        if keeper.stopped_on:
            return "waiting", f"it was resumed, and the guard stopped it again{f': {summary(error)}' if error else ''}"
        if error is not None:
            return "resumed", summary(error)
        return "resumed", "it has paused, for an answer or at a breakpoint" if after.state.tasks else "it has finished"

    def _move_on(self, ids: Sequence[str], to: Stop | None) -> None:
        for desk, own in self._stopped_on:
            drive(move_on([id for id in own if id in ids], self._thread, to), desk.backend)


class _Overtaken(Exception):
    """The thread is no longer at the checkpoint that was judged safe to resume."""


def _after_failing(stops: Sequence[Stop], checkpoint: str) -> Stop:
    """Where a thread stands when its resume has failed."""
    return Stop(stops[0].thread, "", "", checkpoint, "")._replace(
        tries=max(stop.tries for stop in stops) + 1,
        is_reported=any(stop.is_reported or stop.root_checkpoint != checkpoint for stop in stops),
        namespace=stops[0].namespace if stops[0].root_checkpoint == checkpoint else "",
        run=stops[0].run,
    )
