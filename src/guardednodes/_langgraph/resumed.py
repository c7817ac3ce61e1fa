"""Whether the running step is being run again after an error or a kill, and not after a pause.

Such a step may have made its effects on another ledger, if this one is younger than it.
"""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from functools import partial

from langgraph.types import Command

from .._protocol.policy import Resumed
from . import internals
from .internals import Level


def resumed(levels: Sequence[Level]) -> Resumed | None:
    root = levels[-1]
    began, failed = _ending(root)
    if root.is_edited and not failed:
        first = root.edited_step_began()
        return Resumed(first, is_confirmed=partial(_failed_before_edit, root)) if first else None
    if began is None:
        return None
    if not failed:
        return None if any(level.may_have_paused() for level in levels) else Resumed(began)
    if any(level.has_moved_on() for level in levels[:-1]):  # a subgraph has got past the step that failed
        return None
    return Resumed(began, own_task_failed=levels[0].task_id in _ending(levels[0])[1])


def _ending(level: Level) -> tuple[float | None, set[str]]:
    """When its step began, unless that is new or is known to have paused, and the tasks that saved an error."""
    if level.notes.get("loaded", (None,))[0] != level.step:  # a task of this run may yet save an error beside those
        level.notes["loaded"] = level.step, _as_loaded(level)
    ending: tuple[float | None, set[str]] = level.notes["loaded"][1]
    return ending


def _as_loaded(level: Level) -> tuple[float | None, set[str]]:
    """A kill saves nothing."""
    if (step := level.loaded_step()) is None:
        return None, set()
    tasks = internals.saved_tasks(step.writes)
    if failed := {id for id, task in tasks.items() if task.error}:
        return step.began, failed
    is_answered = internals.saved_bare_answer(step.writes) is not None or any(it.answers for it in tasks.values())
    is_waiting = any(task.questions for task in tasks.values()) and not is_answered
    return None if is_waiting or isinstance(level.graph_input, Command) else step.began, set()


def _failed_before_edit(root: Level) -> bool:
    try:
        writes = root.writes_before_edit()
    except (NotImplementedError, asyncio.InvalidStateError):  # an async checkpointer can't be asked from here
        return False
    return any(task.error for task in internals.saved_tasks(writes).values())
