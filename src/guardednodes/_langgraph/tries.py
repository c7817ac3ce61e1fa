"""With no ledger, a guard remembers its tries for as long as the run lasts.

A flag is saved only when its node has ended. So a retry, of the node or of a graph around it, finds it clear. It is
given the earlier try's update, or stopped if that try raised and may have happened.
"""

from __future__ import annotations

import contextlib
import json
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from .._ledger.payloads import Payloads
from .._model.errors import EffectInDoubt, EffectRunning, StaleFlag, is_control_flow
from .._model.record import Record
from .._model.text import label, summary
from .._model.views import to_entry
from .._protocol.attempt import proves_not_applied
from .._protocol.ops import Act, KeyUse, Report, Sleep, Steps, call
from .._protocol.policy import Outcome, Policy
from .._protocol.visit import skip_unrecorded, visit_unrecorded
from . import twins
from .internals import Level, StateWrite
from .replay.trace import Trace

_lock = threading.Lock()


@dataclass(eq=False)
class Try:
    """One call of an effect. Until it has an outcome, it may have happened."""

    effect: tuple[Any, ...]  # its key, or with none, its place in the graph
    is_keyed: bool
    state: Any
    levels: Sequence[Level]
    flag: str
    flag_version: Any
    key_use: KeyUse = field(default_factory=KeyUse)
    outcome: Outcome | None = None
    error: str | None = None
    side_writes: Sequence[StateWrite] = ()
    answers_used: int = 0
    has_failed: bool = False  # it has ended, and not in a success

    def is_retried_by(self, other: Try) -> bool:
        attempts = {level.task_id: level.attempt for level in self.levels}
        return any(level.attempt > attempts.get(level.task_id, level.attempt) for level in other.levels)

    def is_followed_by(self, other: Try) -> bool:
        return twins.was_taken_out(self.effect[0], other.flag, twins.places_of(self.levels), other.levels)

    def is_in_place_of(self, other: Try) -> bool:
        return [level.path for level in self.levels] == [level.path for level in other.levels]

    def is_same_job(self, other: Try) -> bool:
        """For two tries with no key, whose states differ, as when the pure half has run again between them."""
        own, theirs = self.levels[0], other.levels[0]
        is_node = all(it.state is it.levels[0].input and not it.levels[0].is_sent for it in (self, other))
        if not (is_node and self.is_in_place_of(other)):
            return False
        if own.notes is theirs.notes:  # one run of one graph, where only a write to the flag asks for another effect
            return bool(self.flag_version == other.flag_version)
        return _are_equal(own.graph_input, theirs.graph_input)


class Tries:
    """Those of one run. A try that did nothing is forgotten, and so is a success once no retry can reach it."""

    def __init__(self) -> None:
        self._step = ""
        self._in_task: dict[str, dict[Try, None]] = defaultdict(dict)  # by each task around them
        self._raised: dict[Try, None] = {}
        self._takers: dict[tuple[Any, ...], Try] = {}  # by key, under `Flags`

    def _enter(self, new: Try) -> None:
        if (step := new.levels[-1].step) != self._step:
            self._step = step
            self._in_task.clear()
            self._takers.clear()

    def take(self, new: Try) -> Try | None:
        """Tasks of one step all find a key missing from their `Flags`. Gives the one that has taken it, if another."""
        with _lock:
            self._enter(new)
            taker = self._takers.get(new.effect)
            if taker and not (taker.has_failed or taker.is_retried_by(new) or taker.is_followed_by(new)):
                return taker
            self._takers[new.effect] = new
            return None

    def add(self, new: Try) -> None:
        with _lock:
            self._enter(new)
            for level in new.levels:
                self._in_task[level.task_id][new] = None

    def note_raised(self, failed: Try) -> None:
        with _lock:
            self._raised[failed] = None

    def forget(self, old: Try) -> None:
        with _lock:
            self._raised.pop(old, None)
            for level in old.levels:
                self._in_task[level.task_id].pop(old, None)

    def earlier(self, now: Try) -> tuple[Try | None, bool]:
        """The try that this one repeats, if any, and whether it is sure to be that."""
        with _lock:
            retried = [it for level in now.levels if level.attempt > 1 for it in self._in_task[level.task_id]]
            raised = list(self._raised)
        retried = [it for it in retried if it.effect == now.effect and it.is_retried_by(now)]
        found = [*retried, *(it for it in raised if it.effect == now.effect)]
        equal = (it for it in found if now.is_keyed or _are_equal(it.state, now.state))
        if same := next(equal, None) or next((it for it in found if it.is_same_job(now)), None):
            return same, True
        return next((it for it in retried if it.is_in_place_of(now)), None), False


def visit_remembered(
    own: Trace,
    policy: Policy,
    effect: Act,
    state: Any,
    parts: Sequence[str],
    flag: str,
    *,
    has_keys: bool,
    on_skip: Callable[[Any], Any] | None,
) -> Steps[Outcome]:
    """A visit that finds its flag clear. With `has_keys`, that is a `Flags`."""
    levels = own.task.frame.levels
    tries: Tries = levels[-1].notes.get("tries") or levels[-1].notes.setdefault("tries", Tries())
    which = (effect.key,) if effect.key else (policy.name, flag, *(level.name for level in levels))
    now = Try(which, bool(effect.key), state, levels, flag, levels[0].version_of(flag))
    if has_keys and (taken := twins.taken_earlier(which[0], flag, levels)):
        if taken.is_beside(levels):
            return (yield from skip_unrecorded(policy, effect.key))
        if taken.has_update and on_skip is None:
            raise StaleFlag(
                f"{label(policy.name, parts)} was done by another task of this step, in an earlier run, and with no "
                "ledger its update can't be given to this subgraph. Nothing was sent from here. Pass "
                "on_skip=lambda state: {...} with what the subgraph needs in its place, and resume."
            )
        yield from skip_unrecorded(policy, effect.key)
        return Outcome("replayed", (yield call(on_skip, state)) if on_skip else None, effect.key)  # to set its flag
    if has_keys and (taker := (yield from _await_taker(policy, parts, now, tries))):
        theirs = taker.levels[0]
        if theirs.notes is levels[0].notes and theirs.task_id != levels[0].task_id:  # it gives this state the update
            return (yield from skip_unrecorded(policy, effect.key))
        return (yield from _replay(own, policy, taker, now, tries))
    try:
        written = {effect.key: True} if has_keys else True
        outcome = yield from _try(own, policy, effect, parts, {flag: written}, now, tries)
        if has_keys and outcome.how == "acted":
            twins.note_taken(which[0], levels, has_update=bool(outcome.result or now.side_writes))
        return outcome
    finally:
        now.has_failed = now.outcome is None or now.outcome.how == "refused"


def _await_taker(policy: Policy, parts: Sequence[str], now: Try, tries: Tries) -> Steps[Try | None]:
    """The try that has made this effect, or None once this one has the key."""
    deadline = time.monotonic() + policy.wait
    while (taker := tries.take(now)) and not (taker.outcome and taker.outcome.how != "refused"):
        if time.monotonic() > deadline:
            raise EffectRunning(
                f"{label(policy.name, parts)} is being done by another task of this run, which has not finished after "
                f"{policy.wait:.0f} s. Nothing was sent from here. Send each key once."
            )
        yield Sleep(0.005, for_holder=True)
    return taker


def _try(
    own: Trace, policy: Policy, effect: Act, parts: Sequence[str], update: dict[str, Any], now: Try, tries: Tries
) -> Steps[Outcome]:
    """`update` is the one that would set its flag."""
    act, state = effect.function, now.state
    earlier, is_sure = tries.earlier(now)
    if earlier and is_sure and earlier.outcome:
        tries.forget(earlier)
        return (yield from _replay(own, policy, earlier, now, tries))
    if earlier and not (is_sure and earlier.key_use.was_read):
        yield Report("in_doubt", policy.name, effect.key)
        raise _in_doubt(policy, effect, parts, _if_it_happened(now.levels, update), earlier if is_sure else None)
    has_begun = False

    def begin() -> Any:
        nonlocal has_begun
        has_begun = True
        if earlier:
            tries.forget(earlier)
        tries.add(now)
        return act()

    own.effect = policy.name
    try:
        outcome = yield from visit_unrecorded(
            policy, effect._replace(function=begin, key_use=now.key_use), state, parts
        )
    except BaseException as error:
        now.error = summary(error)
        if is_control_flow(error) or proves_not_applied(policy, error):
            tries.forget(now)
        elif has_begun:
            tries.note_raised(now)
        raise
    now.outcome, now.side_writes, now.answers_used = outcome, own.writes, own.task.next
    if outcome.how == "refused":
        tries.forget(now)
    return outcome


def _replay(own: Trace, policy: Policy, earlier: Try, now: Try, tries: Tries) -> Steps[Outcome]:
    assert earlier.outcome is not None
    now.outcome, now.side_writes = earlier.outcome, earlier.side_writes
    if earlier.levels[0].task_id == now.levels[0].task_id:
        now.answers_used = earlier.answers_used
        with own.task.lock:
            own.task.use_up(now.answers_used)
    if now.side_writes:
        own.write(now.side_writes)
    tries.add(now)
    yield Report("replayed", policy.name, now.outcome.key)
    return now.outcome._replace(how="replayed")


def _are_equal(one: Any, other: Any) -> bool:
    with contextlib.suppress(Exception):  # as arrays raise
        return one is other or bool(one == other)
    return False


def _if_it_happened(levels: Sequence[Level], update: dict[str, Any]) -> str:
    """`update_state` reaches no subgraph's state and no `Send`'s, and drops the other tasks of its step."""
    if len(levels) > 1 or levels[0].is_sent or not levels[0].is_alone:
        return "do not resume this thread, and see to the rest of its job by hand"
    return f"call graph.update_state(config, {update!r} | its_result, as_node={levels[0].name!r}) before you resume"


def _in_doubt(policy: Policy, effect: Act, parts: Sequence[str], advice: str, earlier: Try | None) -> EffectInDoubt:
    """Its entry is in no ledger."""
    why = "an earlier try had another state, and it has no key to tell whether that was this job"
    if earlier:
        why = earlier.error or "an earlier try has not ended"
    key, now = effect.key or "", time.time()
    record = Record(key, policy.name, json.dumps(parts), policy.kind, key, status="in_doubt", attempts=1, error=why)
    return EffectInDoubt(
        f"{label(policy.name, parts)} is in doubt: it may or may not have happened ({why}). So this retry did nothing. "
        "It has no ledger, and a resume or a new input would do it again: look at the far end first. If it happened, "
        f"{advice}. For a retry to go ahead, name the errors that prove nothing happened in not_applied=, or pass "
        "name= and key=, and send current_key() to a far end that deduplicates on it.",
        entry=to_entry(record._replace(created_at=now, updated_at=now), Payloads(None)),
    )
