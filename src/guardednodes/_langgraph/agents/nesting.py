"""Which run of an agent this is, where it is part of a graph or of a tool call. Each run counts its calls by itself.

Runs that stand at the same nodes and were given the same message are numbered, as identical calls are. So a retry, a
fork or a redelivery finds its run in whatever order they start.
"""

from __future__ import annotations

import json
import uuid
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from ..._guard.state import MISSING, read
from ..._model.changes import to_json
from ..._protocol.counting import Asker, Order, digest
from .. import internals
from ..internals import Level
from ..replay import trace
from ..replay.once import were_left_behind
from ..runs import run_of
from ..tools import messages
from ..tools.caller import Running
from .lines import event_in


class Step(NamedTuple):
    """One of the tasks around a run."""

    task: str
    checkpoint: str
    graph_run: str  # a token of the run of that task's graph, which a resume does not keep
    retries: list[int]  # of the task in that run, and of its tool call
    number: int  # which of the graphs that the task has run leads to the agent


class Nesting(NamedTuple):
    """It is all "" for an agent that is outermost."""

    place: str = ""  # a digest of the nodes around it
    request: str = ""  # of those and its message's text
    name: str = ""  # of those and its message's id
    id: str = ""  # JSON: a digest of the outermost graph's input, and a `Step` for each task, from the outermost


def at_start(history: Sequence[Any], inside: Running | None) -> Nesting:
    levels, steps, names = _levels(), [], []
    for inner, outer in pairwise(levels):
        if inside and outer.task_id == inside.task:
            steps.append(_step(outer, inner.graph_number, inside.retries))
            break
        steps.append(_step(outer, inner.graph_number))
        names.append([outer.name, *outer.numbers])
    else:
        if inside and levels:  # with a thread of its own, it is no part of the call's task
            number = inside.notes.setdefault(_token(levels[-1]), len(inside.notes))
            steps.append(Step(inside.task or "", "", inside.token, [0, inside.retries], number))
    if not steps:
        return Nesting()
    place = digest(ascii([names, internals.agent_name()]))
    message = messages.last_from_user(history)
    request, name = (digest(place, ascii(getattr(message, it, ""))) for it in ("content", "id"))
    own = Nesting(place, request, name, to_json([_input_of(levels[-1]), steps[::-1]]))
    # One that follows a failed run in the same try of a task, as under `with_retry`, goes on with that.
    return _failed(inside).pop(_key_of(own), own)


def note_failure(own: Nesting, inside: Running | None) -> None:
    if own.id:
        _failed(inside)[_key_of(own)] = own


def _failed(inside: Running | None) -> dict[object, Nesting]:
    failed: dict[object, Nesting] = (inside.notes if inside else _levels()[-1].notes).setdefault("failed agents", {})
    return failed


def _key_of(own: Nesting) -> object:
    parent = _parsed(own.id)[1][-1]
    return own.request, parent.task, *parent.retries


def asker(own: Nesting, *, is_in_call: bool) -> Asker | None:
    if not own.id or (task := trace.running_task()) is None:
        return None
    own_input, steps = _parsed(own.id)
    around = task.frame.levels[1 : len(steps) + 1][::-1]
    loop = task.frame.outermost()

    def led_here(other: Step, its_input: str, depth: int) -> bool:
        """For a task of an earlier run of that graph."""
        if depth:
            return depth >= len(steps) - len(around) and other.checkpoint < around[depth - len(steps)].began_at
        is_forked = around[0].is_edited and other.checkpoint == loop.began_at  # this very step, as it first ran
        return its_input == own_input and not is_forked and not were_left_behind(loop, [other.checkpoint])

    def order_of(id: str) -> Order:
        its_input, its_steps = _parsed(id)
        for depth, (other, mine) in enumerate(zip(its_steps, steps, strict=False)):
            is_same_run = other.graph_run == mine.graph_run
            if other.task != mine.task and is_in_call and not depth:  # the calls were found to be one
                break
            if other.task != mine.task:
                return Order.BEFORE if is_same_run or led_here(other, its_input, depth) else Order.APART
            if other.retries != mine.retries or (any(mine.retries) and not is_same_run):
                break
            if other.number != mine.number:
                return Order.BEFORE
        return Order.APART

    return Asker(own.id, order_of, own.request, may_block=not is_in_call, is_run=True)


def turn_around() -> str:
    """What the outermost graph shows of the turn, for a node that makes its agent's message afresh each time."""
    root = _levels()[-1]
    is_given = root.is_resumed or read(root.graph_input, "messages") is not MISSING
    history = root.value_of("messages") if is_given and not root.is_older_than_input("messages") else None
    return (isinstance(history, list) and (event_in(history) or messages.turn_id(history))) or _input_of(root)


def token_of_run() -> str | None:
    """It stands in for the thread of a run that has none, in all the agents of one graph."""
    return run_of(task.frame.outermost()).token if (task := trace.running_task()) else None


def _step(level: Level, number: int, retries: int = 0) -> Step:
    return Step(level.task_id, level.step, _token(level), [level.attempt - 1, retries], number)


def _token(level: Level) -> str:
    token: str = level.notes.setdefault("token", uuid.uuid4().hex[:12])
    return token


def _input_of(root: Level) -> str:
    """It tells the graph's latest input from its others, and lasts through resumes and forks."""
    return digest(str(root.input_version)) if root.has_checkpointer else _token(root)


def _parsed(id: str) -> tuple[str, list[Step]]:
    of_input, steps = json.loads(id)
    return of_input, [Step(*step) for step in steps]


def _levels() -> list[Level]:
    return task.frame.levels if (task := trace.running_task()) else []
