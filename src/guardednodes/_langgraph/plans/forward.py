"""A plan as a graph: the steps, the commit, and the rollback when one fails."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from langgraph.graph import END
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command

from ..._model.errors import (
    EffectRunning,
    EffectUndone,
    GuardError,
    InvalidKey,
    KeyConflict,
    PlanError,
    RolledBack,
    StaleFlag,
)
from ..._model.keys import derive
from ..._model.predicates import is_mirrored
from ..._protocol.commit import commit_plan, has_committed
from ..._protocol.ops import Call, Steps
from ..._protocol.outcome import accepted
from ..._protocol.rollback import decide_plan, is_failure, labels, roll_back
from ..._protocol.standing import require_needs, require_standing
from ..._protocol.targets import look
from .. import context, updates
from ..dual import injected
from ..node_guard import NodeGuard
from ..recovery_nodes import Covers, state_updates
from .graph import BEGIN, BUILT, CAUSE, FAILED, KEYS, WROTE, PlanGraph, Values, failure
from .ordering import layers, nearest
from .steps import RESERVED_PREFIX

COMMIT, ROLLBACK, ROLLED_BACK = (f"{RESERVED_PREFIX}{name}" for name in ("commit", "rollback", "rolled_back"))


class Forward(PlanGraph):
    def compile(self) -> CompiledStateGraph[Any, Any, Any, Any]:
        layout = self.layout
        # Each step checks only the nearest entries that it builds on. A rollback claims all of a plan's
        # entries at once, so if those still stand, so does everything before them.
        self._builds_on = nearest(layout.needs, layout.recorded)
        self.add(BEGIN, self._begin)
        for name, step in layout.steps.items():
            self.add(name, partial(self._catching, name, partial(self._step, name)), about=step)
        covers = Covers("plan", list(layout.recorded.values()))
        self.add(COMMIT, partial(self._catching, COMMIT, self._finish), about=covers)
        self.add(ROLLBACK, self._rollback)
        self.add(ROLLED_BACK, self._raise)
        rounds = layers(layout.needs)
        self._parallel = {name for names in rounds if len(names) > 1 for name in names}
        self.wire(rounds, COMMIT, ROLLBACK)
        self.branch(COMMIT, [END], ROLLBACK)
        self.branch(ROLLBACK, [BEGIN], ROLLED_BACK)
        return self.finished()

    def _begin(self, values: Values) -> Steps[Any]:
        start = self.start(values)
        if not self.layout.recorded:
            return start
        records, _ = yield from look(self.targets({**values, **start}, self.layout.recorded))
        for record in sorted(records, key=lambda record: not is_mirrored(record)):
            try:
                require_standing(record)
            except EffectUndone as error:
                if error.by_mirror:
                    raise
                return Command(update=[*start.items(), *failure("an earlier run", error).items()])
        return start

    def _catching(self, name: str, protocol: Any, values: Values) -> Steps[Any]:
        """Turn a failure that is for good into a note, unless there is no way back."""
        try:
            return (yield from protocol(values))
        except Exception as error:
            lacks_context = isinstance(error, InvalidKey) and error._of_context
            if not is_failure(error) or isinstance(error, EffectRunning | KeyConflict | StaleFlag) or lacks_context:
                raise
            overtaken = isinstance(error, EffectUndone)
            if not overtaken and name in self.layout.steps and self.will_retry(error):
                raise
            return (yield from self._failed(name, error, values))

    def _failed(self, name: str, error: Exception, values: Values) -> Steps[Values]:
        if not isinstance(error, EffectUndone) and (yield from self._has_committed(values)):
            raise error
        return failure(name, error)

    def _has_committed(self, values: Values) -> Steps[bool]:
        return bool(self.layout.recorded) and (yield from has_committed(self.targets(values, self.layout.recorded)))

    def _step(self, name: str, values: Values) -> Steps[Any]:
        step = self.layout.steps[name]
        state = self.view(step, values)
        if not isinstance(step, NodeGuard):
            result = yield Call(partial(step.node, state, **injected(step.function)), step.function.is_async)
            return self._noted(name, _as_update(name, accepted(name, updates.accept, result)))

        if step.key:
            _require_same_key(name, step, values[KEYS][name], step.key.parts(state, context.where()))
        ids = [self._id(need, values) for need in self._builds_on[name]]
        needs = {id: values[BUILT][id] for id in ids if id in values[BUILT]}
        if step.ledger is None and self.layout.recorded:
            yield from self._require_wanted(name, values, needs)
        promoted: list[list[Values]] = []

        def commit() -> Steps[None]:
            promoted.append((yield from self._commit(values, final=False)))

        commits = name == self.layout.first_irreversible
        act = partial(step.function.call, state, **injected(step.function))
        outcome = yield from step.arrive(state, act, needs, commit if commits else None)
        update = _as_update(name, updates.accept((yield from step.conclude(state, outcome))))
        if outcome.how == "refused":
            refusal = GuardError(f"The step {name} returned NotApplied, so it has failed.")
            return {**update, **(yield from self._failed(name, refusal, values))}
        if commits and not promoted:  # its entry was done already
            yield from commit()
        built = {BUILT: {self._id(name, values): outcome.key}} if step.ledger and outcome.key else {}
        return updates.combined([*(promoted[-1] if promoted else ()), self._noted(name, update), built], self.fields)

    def _noted(self, name: str, update: Values) -> Values:
        return (
            {**update, WROTE: {name: sorted(self.plain_fields & update.keys())}} if name in self._parallel else update
        )

    def join(self, name: str, steps: Sequence[str], values: Values) -> Steps[Any]:
        def check(values: Values) -> Steps[None]:
            yield from ()
            writers: dict[str, str] = {}
            for step in steps:
                for field in values[WROTE].get(step, ()):
                    if (other := writers.setdefault(field, step)) != step:
                        raise PlanError(
                            f"The steps {other} and {step} run in parallel, and both wrote {field!r}. "
                            "Give that field a reducer, or make one step need the other."
                        )

        return self._catching(name, check, values)

    def _require_wanted(self, name: str, values: Values, needs: dict[str, str]) -> Steps[None]:
        """An idempotent step has no entry of its own to say that the job was cancelled or rolled back."""
        witnesses = self._builds_on[name] or [next(iter(self.layout.recorded))]
        records, seen = yield from look(self.targets(values, witnesses))
        for record in records:
            require_standing(record)
        require_needs(needs, seen)

    def _id(self, name: str, values: Values) -> str:
        return derive(self.layout.recorded[name].name, values[KEYS][name])

    def _commit(self, values: Values, *, final: bool) -> Steps[list[Values]]:
        for name, parts in self.take_keys(values).items():
            _require_same_key(name, self.layout.steps[name], values[KEYS][name], parts)
        if not self.layout.recorded:
            return []
        return (yield from commit_plan(self.targets(values, self.layout.recorded), values[BUILT], final=final))

    def _finish(self, values: Values) -> Steps[Any]:
        promoted = yield from self._commit(values, final=True)
        return updates.combined([] if self.layout.first_irreversible else promoted, self.fields)

    def _rollback(self, values: Values) -> Steps[Any]:
        recorded = self.layout.recorded
        if not recorded:
            return {BUILT: None}
        undoable = self.targets(values, [name for name in reversed(recorded) if recorded[name].follow_ups])
        others = self.targets(values, [name for name in recorded if not recorded[name].follow_ups])
        if (tokens := (yield from decide_plan(undoable, others))) is None:
            # Another delivery has committed. Start over with the flags clear, to replay what it did.
            done = [recorded[name] for name in recorded if self._id(name, values) in values[BUILT]]
            return {FAILED: None, **{it.flag: False for it in done if it.flag and it.flag_in(values) is True}}
        reverted = yield from roll_back([target for target in undoable if target.visit.id in tokens], tokens)
        undone = [item.record for item in reverted if item.record.status == "undone"]
        report = {FAILED: {ROLLBACK: {"names": [record.name for record in undone], "labels": labels(undone)}}}
        return updates.combined([*state_updates(reverted, list(recorded.values())), report], self.fields)

    def _raise(self, values: Values) -> Steps[Any]:
        """A node of its own, so that the cleared flags are checkpointed first."""
        yield from ()
        failures = dict(values[FAILED])
        undone = failures.pop(ROLLBACK, {"names": [], "labels": "nothing"})
        why = "; ".join(f"{step}: {text}" for step, text in failures.items())
        raise RolledBack(
            f"The plan failed and was rolled back. Undone: {undone['labels']}. "
            f"Submit its input again to retry. It failed at {why}",
            undone=undone["names"],
        ) from values.get(CAUSE)


def _as_update(name: str, result: Any) -> Values:
    if isinstance(result, list) or any(command.goto or command.graph for command in updates.commands(result)):
        raise PlanError(f"The step {name} returned a route, but the plan decides what runs next. Return a dict.")
    update: Values | None = result.update if updates.commands(result) else result
    return update or {}


def _require_same_key(name: str, step: Any, first: list[str], now: Any) -> None:
    if list(now) != first:
        raise InvalidKey(
            f"The key of the step {name} ({step.name}) was {first} in the plan's input, and is now {list(now)}. "
            "No step may change a key: set it before the plan."
        )
