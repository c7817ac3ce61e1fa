"""A reducer gets an effect's update once.

`Flags` says exactly whether a state has one. Without that, a mark lists the tasks that have given the update to the
thread, each with the fields as it found them, and a later task works out from those whether its state can have it.
"""

from __future__ import annotations

import contextlib
import copy
import hashlib
import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from langgraph.types import Command

from ..._model.changes import Mark, to_json
from ..._model.errors import InvalidKey, LedgerError
from ..._model.fingerprint import fingerprint
from ..._model.stops import place
from ..._protocol.ops import Read, Seen, Steps, Write, call
from ..._protocol.policy import Visit
from .. import internals
from ..flag import FlagChannel, FlagsChannel
from ..internals import Frame, StateWrite
from ..runs import run_of
from ..schemas import takes_several
from ..updates import PARENTS
from .trace import Trace, within

GIVEN = "given/"  # a mark's id is this, the entry's id, and a digest of the key and the thread


class Giver(NamedTuple):
    task: str  # with the tool call's id, if there is one
    checkpoint: str
    is_certain: bool  # to give it, if its step is ever finished. A `@task`, or an effect around it, may not run again.
    root_checkpoint: str
    root_task: str
    run: str
    found: Mapping[str, str | None]  # a digest of each field, unless it had `Flags`, which say whether a state has it


class Held(NamedTuple):
    """Fields that must not be given the update: as a sibling gives it, or as they may have had it."""

    fields: Collection[str] = ()
    is_sure: bool = True


def channel_of(frame: Frame, field: str) -> Any:
    if field.startswith(PARENTS):
        return frame.parents_channels().get(field.removeprefix(PARENTS))
    return frame.channels.get(field)


def adding_up(frame: Frame, writes: Sequence[StateWrite]) -> dict[str, list[Any]]:
    """The writes that would count twice if they were made twice, by field. Messages have ids, which prevent that."""
    found: dict[str, list[Any]] = {}
    for field, value in writes:
        channel = channel_of(frame, field)
        if channel is None or not takes_several(channel) or isinstance(channel, FlagChannel | FlagsChannel):
            continue
        if not internals.merges_messages(channel):
            found.setdefault(field, []).append(value)
    return found


def give(
    visit: Visit, key: str, trace: Trace, writes: Mapping[str, list[Any]], call_id: str, *, has_acted: bool
) -> Steps[Held]:
    """Decide whether this task may give these writes to the state, and if so, note that it does."""
    frame = trace.task.frame
    loop, info = frame.outermost(), frame.info
    is_certain = not (frame.is_a_call or any(it.effect for it in within(trace.task, trace.outer)))
    run, at = run_of(loop), place("", visit.origin)
    assert at is not None
    found = {field: _digest(channel_of(frame, field)) for field in writes} if visit.held is None else {}
    root = at.root_checkpoint, at.root_task
    me = Giver(f"{info.task_id} {call_id}", info.checkpoint_id, is_certain, *root, run.token, found)
    id = f"{GIVEN}{visit.id}/{hashlib.sha256(ascii([key, visit.thread_id or run.token]).encode()).hexdigest()[:32]}"
    is_hopeful = has_acted
    try:
        while True:
            seen: Seen | None = None if is_hopeful else (yield Read(marks=[id]))
            is_hopeful, old = False, seen.marks.get(id) if seen else None
            givers = [Giver(*it) for it in json.loads(old or "[]")]
            if any(it.task == me.task for it in givers):
                return Held()
            if is_certain and any(it.is_certain and it.checkpoint == me.checkpoint for it in givers):
                return Held(writes.keys())
            if suspect := (yield from _may_have(givers, me, writes, frame, loop)):
                return Held([it for it in suspect if _counts_twice(channel_of(frame, it), writes[it])], is_sure=False)
            kept = [it for it in givers if it.found or it.root_checkpoint == me.root_checkpoint]
            mark = Mark(id, to_json([*kept, me]), visit.thread_id, is_conditional=True, old=old)
            if (yield Write("mark", marks=[mark], sync=False)) is not None:
                return Held()
    except LedgerError:
        if has_acted:  # the caller must still get the result, as when its outcome can't be written
            return Held()
        raise


def _may_have(
    givers: Sequence[Giver], me: Giver, fields: Collection[str], frame: Frame, loop: internals.Loop
) -> Steps[list[str]]:
    """The fields that may have the update already."""
    beside = [it for it in givers if it.root_checkpoint == me.root_checkpoint and it.root_task != me.root_task]
    if not (givers := [it for it in givers if it.found and it not in beside]):
        return []
    found = me.found or {name: _digest(channel_of(frame, name)) for name in fields}
    changed = [name for name, now in found.items() if not now or all(it.found.get(name) != now for it in givers)]
    if not changed:
        return []
    keeps_own_state = not all(id for _, id in internals.path_of(frame.namespace))
    if keeps_own_state or not loop.checkpointer or any(it.run == me.run for it in givers):
        return changed
    return [] if (yield call(were_left_behind, loop, [it.root_checkpoint for it in givers])) else changed


def were_left_behind(loop: internals.Loop, steps: Sequence[str]) -> bool:
    """Whether the thread's history shows that none of these steps led to this run, as after a resubmit or a fork.

    Ids rise with time. So a step is left behind if the history goes from it, or from before it, straight to something
    other than the end of a step. The end of a later step proves nothing, since not every checkpoint is saved.
    """
    is_resumed = loop.input is None or isinstance(loop.input, Command)
    at, then, later = loop.began_at, "resume" if is_resumed else "input", ""

    def load(id: str) -> Any:
        thread_id = str(loop.config["configurable"]["thread_id"])
        return loop.checkpointer.get_tuple(
            {"configurable": {"thread_id": thread_id, "checkpoint_id": id, "checkpoint_ns": ""}}
        )

    try:
        for step in sorted(steps, reverse=True):
            while at > step:
                saved = load(at)
                then, later = saved.metadata["source"], then
                at = saved.parent_config["configurable"]["checkpoint_id"] if saved.parent_config else ""
                if at == step and then == "loop" and internals.had_input_between(load(at).checkpoint, saved.checkpoint):
                    then = "input"  # `durability="exit"` saves only the end of the run that it began
            is_edited = then == "update" and later in ("resume", "loop")  # one as END ends the step, and needs an input
            if not (then in ("input", "fork") or is_edited or (then in ("update", "resume") and at < step)):
                return False
    except Exception:  # a checkpoint has been deleted, or the checkpointer is only async
        return False
    return True


def _digest(channel: Any) -> str | None:
    with contextlib.suppress(InvalidKey):
        return fingerprint([channel.get()] if channel.is_available() else [])[:16]
    return None


def _counts_twice(channel: Any, values: list[Any]) -> bool:
    """A second copy does no harm where it changes nothing, as when dicts are merged."""
    return not changes_nothing(channel, values, after=values)


def changes_nothing(channel: Any, values: list[Any], *, after: Sequence[Any] = ()) -> bool:
    """Whether these writes leave the field as it is, or as it is `after` those. A reducer may work in place."""
    with contextlib.suppress(Exception):
        trial = channel.from_checkpoint(copy.deepcopy(channel.get())) if channel.is_available() else channel.copy()
        trial.update(copy.deepcopy(list(after)))
        before = copy.deepcopy(trial.get())
        trial.update(copy.deepcopy(values))
        return bool(trial.get() == before)
    return False
