"""Whether a thread is *plain*: `invoke(None)` would go on just as its stopped run would have.

`recover` resumes a thread only if everything that its checkpointer holds for that step is accounted for: each task,
question, answer and subgraph. Each function gives the first thing that is not, or None. `settings.py` does the same for
what the checkpointer does not hold.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from langgraph.errors import NodeTimeoutError
from langgraph.pregel import Pregel

from ..._model.record import Stop
from ..._protocol.questions import is_question
from .. import internals
from ..digests import digest
from ..internals import SavedTask
from ..runs import RunFacts, graph_digest
from .position import Position, Step


def of_another_graph(at: Position, stops: Sequence[Stop]) -> str | None:
    if at.saved is None:
        return "this graph's checkpointer has no such thread. Check that it is the workers' own"
    ours = graph_digest(at.graph.nodes, at.graph.config)
    if any(stop.run and RunFacts.from_text(stop.run).graph != ours for stop in stops):
        saved: dict[str, Any] = dict(at.saved.metadata)
        labels = ", ".join(f"{it} {saved[it]!r}" for it in internals.GRAPH_LABELS if it in saved)
        hint = f". It ran with {labels}, which with_config(metadata=...) sets" if labels else ""
        return f"it stopped in a graph with other nodes, functions or name than this one{hint}"
    return None


def open_question(at: Position, stops: Sequence[Stop], entries: Sequence[str]) -> str | None:
    """A task that runs again may take another way this time, and never ask. A guard's own is safe to ask again."""
    answered = set(_answered(at, stops))
    for _, task in _unfinished(at):
        for question in task.questions:
            value = question.value
            is_settled = is_question(value) and (value["kind"] == "doubt" or value.get("id") in entries)
            if question.id not in answered and not is_settled:
                return "it is paused on a question of its own, which is for a person to answer"
    return None


def _answered(at: Position, stops: Sequence[Stop]) -> Iterator[str]:
    """A question stays saved once it is answered, and is saved for each task around the one that asked, too."""
    namespaces = {task.id: f"{task.name}:{task.id}" for task in at.state.tasks}
    for namespace in (*(stop.namespace for stop in stops), *(step.namespace for step in at.steps)):
        parts = namespace.split("|")
        namespaces |= {part.partition(":")[2]: "|".join(parts[: n + 1]) for n, part in enumerate(parts)}
    for step in at.steps:
        for id, task in step.tasks.items():
            if task.has_output or step not in at.open_steps:
                yield from (question.id for question in task.questions)
            elif id in namespaces:
                yield from (internals.question_id(namespaces[id], count) for count in range(len(task.answers)))


def unaccounted_for(at: Position, stops: Sequence[Stop]) -> str | None:
    if not all(stop.run for stop in stops):
        return "its stop was recorded by an earlier version, which did not say what a resume would need"
    if any(stop.state == "cancelled" and not _failed_by_itself(at, stop, stops) for stop in stops):
        return "its run may have been cancelled on purpose"
    tasks = [task for step in at.open_steps for task in step.tasks.values()]
    if any(task.has_handler for task in tasks):
        return "a failure has been routed to an error handler, so a resume would run that, and not the node"
    if any(task.error and task.has_output for task in tasks):
        return "a node failed after it had written to the state, as when its router raises, so a resume would skip it"
    here = [stop for stop in stops if _is_pending(at, stop)]
    if not here:
        return "the task that the guard stopped is no longer pending on this thread"
    if any(stop.is_reported for stop in here) and not any(_has_failed(task) or task.questions for task in tasks):
        # A sync node's thread is not told that its run was cancelled.
        return "its run has saved no error or question, so it may have been cancelled, or be at a breakpoint"
    if any(step.bare_answer is not None and not _is_used(at, step) for step in at.open_steps):
        return "a bare resume value is pending, which a resume could hand to another question"
    if not all(_is_past_breakpoints(at, step, here) for step in at.open_steps if step.namespace):
        return "a subgraph may be waiting at a breakpoint, which a resume would pass"
    return None


def _unfinished(at: Position) -> list[tuple[str, SavedTask]]:
    return [(id, task) for step in at.open_steps for id, task in step.tasks.items() if not task.has_output]


def _has_failed(task: SavedTask) -> bool:
    return task.error is not None and "CancelledError(" not in task.error


def _failed_by_itself(at: Position, stop: Stop, stops: Sequence[Stop]) -> bool:
    """A node's timeout cancels its effects too, as does another guard's stop. The run then saves that error."""
    stopped = {it.root_task for it in stops if it.state == "stopped"}
    earlier = RunFacts.from_text(stop.run).errors
    new = {id: it.error or "" for id, it in at.steps[0].tasks.items() if _has_failed(it)}
    new = {id: error for id, error in new.items() if digest(error, at.thread) not in earlier}
    is_a_cause = (id in stopped or error.startswith(NodeTimeoutError.__name__) for id, error in new.items())
    return stop.root_checkpoint == at.checkpoint and any(is_a_cause)


def _is_pending(at: Position, stop: Stop) -> bool:
    pending = (task for task in at.state.tasks if task.result is None)
    return stop.root_checkpoint == at.checkpoint and any(stop.root_task in ("", it.id, it.name) for it in pending)


def _is_used(at: Position, step: Step) -> bool:
    """Whether a task has had its bare answer, or it is for a guard, which can ask again. `recover` strikes it out."""
    tasks, answer = [task for it in at.steps for task in it.tasks.values()], step.bare_answer
    tokens = [it.value["question"] for task in tasks for it in task.questions if is_question(it.value)]
    is_for_a_guard = isinstance(answer, dict) and answer.get("question") in tokens
    return not step.namespace and (is_for_a_guard or any(answer in task.answers for task in tasks))


def _is_past_breakpoints(at: Position, step: Step, stops: Sequence[Stop]) -> bool:
    """A resume takes every subgraph past the breakpoint at its last checkpoint, if there is one."""
    has_begun = step.tasks or any(step.id == stop.checkpoint for stop in stops)
    if has_begun or any(it.parents.get(step.namespace) == step.id for it in at.steps):
        return True
    path = internals.path_of(step.namespace)
    if not step.has_steps_left and any(_is_within(path, internals.path_of(stop.namespace)) for stop in stops):
        return True  # it was called on the way to the guard, and has ended
    graph = at.graph
    for name, _ in path:  # a graph that is itself a node can be given no breakpoints but its own
        graph = internals.runnable_of(graph.nodes[name]) if name in graph.nodes else None
        if not isinstance(graph, Pregel):
            return False
    return not (graph.interrupt_before_nodes or graph.interrupt_after_nodes)


def _is_within(start: Sequence[tuple[str, str]], path: Sequence[tuple[str, str]]) -> bool:
    pairs = zip(start, path, strict=False)
    return len(start) <= len(path) and all(name == own and id in ("", own_id) for (name, id), (own, own_id) in pairs)
