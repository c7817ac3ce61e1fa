"""What is stored with an effect's result, and what a replay makes of that."""

from __future__ import annotations

import contextlib
import itertools
import uuid
from collections.abc import Callable, Collection, Mapping
from typing import Any

from langchain_core.messages import ToolMessage, convert_to_messages
from langgraph.channels import UntrackedValue

from ..._guard.exact import Exact
from ..._model.errors import StaleFlag
from ..._model.predicates import UNDOABLE
from ..._model.sizes import require_small
from ..._protocol.ops import Steps
from ..._protocol.policy import Outcome, Visit
from ..._protocol.visit import visit_recorded
from .. import internals
from ..internals import StateWrite
from ..updates import PARENTS, Change
from . import once, trace
from .changes import Before, Note, Update, is_conversation, put_back, without_fields


class Faithful:
    """A visit with a ledger, whose result may hold updates to the state.

    `each_update` gives a copy of a result with a change made to each of those. `given` is the state that the effect
    sees, if any. A node's visit is its task's whole purpose, and a tool's or a function's is one call among several.
    """

    def __init__(
        self,
        visit: Visit,
        exact: Exact,
        each_update: Callable[[Any, Change], Any] = lambda result, change: result,
        given: Any = None,
        *,
        is_node: bool = False,
        call_id: str | None = None,
        untracked: Collection[str] = (),
    ) -> None:
        self._visit, self._exact, self._each_update, self._given = visit, exact, each_update, given
        self._is_node, self._call_id, self._declared_untracked = is_node, call_id or "", untracked
        self._has_follow_ups = visit.policy.kind in UNDOABLE  # which may read any of the result
        self._trace = trace.current()
        self._channels = self._trace.task.frame.channels if self._trace else {}
        self._before: Before | None = None
        self._kept: tuple[Any, list[Note]] = None, []  # the result as it was last stored, and what was left out

    def run(self) -> Steps[Outcome]:
        visit, act = self._visit, self._visit.act
        assert act is not None

        def act_on_a_known_state() -> Any:
            self._before = Before(self._given, self._channels, self._is_skipped)
            return act()

        visit.keep, visit.act = self._keep, act if self._given is None else act_on_a_known_state
        if self._trace:
            self._trace.effect = visit.policy.name
        outcome = yield from visit_recorded(visit)
        if outcome.how == "refused":
            return outcome
        return outcome._replace(result=(yield from self._give(outcome)))

    def _is_untracked(self, field: str) -> bool:
        channel = self._channels.get(field)
        return field in self._declared_untracked if channel is None else isinstance(channel, UntrackedValue)

    def _is_skipped(self, field: str, value: Any) -> bool:
        """A tool's conversation is replayed as the answer to its call."""
        return self._is_untracked(field) or (not self._is_node and is_conversation(field, value))

    def _keep(self, result: Any) -> tuple[Any, bytes | None]:
        """The result to store, and what goes beside it."""
        notes: list[Note] = []

        def reduce(update: Update, whose: str | None) -> Update:
            note: dict[str, Any] = {}
            if self._before:
                update, note = self._before.left_out_of(update, keeps_fields=self._has_follow_ups)
            notes.append(note)
            return {field: value for field, value in update.items() if not self._is_untracked(field)}

        self._kept = (stored := self._each_update(result, reduce)), notes
        beside: dict[str, Any] = {"left_out": notes if any(notes) else None}
        if own := self._trace:
            for name, writes in (("writes", own.writes), ("task_writes", own.writes_of_tasks())):
                beside[name] = [list(write) for write in writes if not self._is_untracked(write[0])]
            beside["subgraphs"] = own.positions and own.positions.subgraphs
        if not (beside := {name: value for name, value in beside.items() if value}):
            return stored, None
        require_small(beside, what := " happened, but what it wrote to the state")
        return stored, self._exact.encode(self._exact.to_store(beside, self._visit.blank()), what)

    def _give(self, outcome: Outcome) -> Steps[Any]:
        """The result for this task, once its side writes are as they should be."""
        own, result, has_acted = self._trace, outcome.result, outcome.how == "acted"
        beside = self._exact.decode(outcome.beside, self._visit.blank()) if outcome.beside else {}
        if own and not has_acted:
            own.withdraw(own.writes)
            if own.positions:
                own.positions.least_subgraphs = max(own.positions.least_subgraphs, beside.get("subgraphs", 0))
        if outcome.how == "skipped":
            return self._made_whole(result, beside)
        held: Collection[str] = ()
        if own:
            assert outcome.key is not None
            writes = [*own.writes, *own.writes_of_tasks()] if has_acted else self._to_write(own, outcome.key, beside)
            held = yield from self._held(own, outcome, writes, beside)
            own.withdraw([write for write in own.writes if write[0] in held])
            if not has_acted and (writes := [write for write in writes if write[0] not in held]):
                own.write(writes)
            own.task.written.add(outcome.key)
        result = self._made_whole(result, beside)
        if not (held or (self._is_node and own)):
            return result
        named = itertools.count()

        def for_this_state(update: Update, whose: str | None) -> Update:
            if whose is None:
                return update
            kept = {field: value for field, value in update.items() if f"{whose}{field}" not in held}
            return self._with_ids(kept, whose, f"{outcome.key} {next(named)}") if self._is_node else kept

        return self._each_update(result, for_this_state)

    def _to_write(self, own: trace.Trace, key: str, beside: Mapping[str, Any]) -> list[StateWrite]:
        if key in own.task.written:
            return []
        of_tasks = [tuple(write) for write in beside.get("task_writes", ())]
        standing = own.task.frame.writes_of_calls() if of_tasks else []  # a retry leaves those of earlier tries
        recorded = [*beside.get("writes", ()), *(write for write in of_tasks if write not in standing)]
        return [(field, value) for field, value in recorded if field in self._channels]

    def _made_whole(self, result: Any, beside: Mapping[str, Any]) -> Any:
        if not (notes := list(beside.get("left_out", ()))):
            return result
        return self._each_update(result, lambda update, whose: put_back(update, notes.pop(0), self._given))

    def _held(
        self, own: trace.Trace, outcome: Outcome, side_writes: list[StateWrite], beside: Mapping[str, Any]
    ) -> Steps[Collection[str]]:
        """The fields to leave alone. A call that is made again is told so, and a node has no way to say that."""
        visit, writes, has_acted = self._visit, list(side_writes), outcome.how == "acted"
        stored, notes = self._kept if has_acted else (outcome.result, beside.get("left_out", ()))
        of_each = iter(notes)

        def collect(update: Update, whose: str | None) -> Update:
            for field, value in without_fields(update, next(of_each, {})).items():
                if whose is not None and (self._is_node or not _is_reply(value)):
                    writes.append((f"{whose}{field}", value))
            return update

        self._each_update(stored, collect)
        adding = once.adding_up(own.task.frame, writes)
        if not adding or (visit.held is not None and has_acted and not internals.is_sent()):
            return ()
        held = yield from once.give(visit, outcome.key or "", own, adding, self._call_id, has_acted=has_acted)
        if held.fields and not held.is_sure and self._is_node:
            field = min(held.fields).removeprefix(PARENTS)
            raise StaleFlag(
                f"{visit.label} is done, and was not repeated. But this thread may have its update to "
                f"{field!r} already, and that field's reducer would count it twice, so the run stopped. "
                "Add a Flags field to the state, and name it in the guard's flag=. It says exactly which updates a "
                "thread has from then on. To finish this job, run it on a new thread, which replays it."
            )
        return held.fields

    def _with_ids(self, update: Update, whose: str, seed: str) -> Update:
        """Each message gets the same id in every replay, so that a thread which has it already does not get another."""
        assert self._trace is not None
        for field, value in update.items():
            channel = once.channel_of(self._trace.task.frame, f"{whose}{field}")
            if internals.merges_messages(channel) and internals.overwritten_with(value) is value:
                with contextlib.suppress(ValueError, NotImplementedError):  # the reducer will say what is wrong
                    update[field] = _named(value, f"{seed} {field}")
        return update


def _named(value: Any, seed: str) -> Any:
    messages = convert_to_messages(value if isinstance(value, list) else [value])
    for count, place in enumerate([place for place, message in enumerate(messages) if message.id is None]):
        id = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{seed} {count}"))
        messages[place] = messages[place].model_copy(update={"id": id})
    return messages if isinstance(value, list) else messages[0]


def _is_reply(value: Any) -> bool:
    return any(isinstance(item, ToolMessage) for item in (value if isinstance(value, list) else [value]))
