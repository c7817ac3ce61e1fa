"""Where a thread stands in its checkpointer: the step that a resume would run, in every namespace."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple
from langgraph.types import StateSnapshot

from ..._model.record import Stop
from .. import internals
from .calls import Calls


class Step:
    """One checkpoint, and what the tasks that start from it have saved."""

    def __init__(self, saved: CheckpointTuple) -> None:
        self.id: str = saved.checkpoint["id"]
        self.namespace: str = saved.config["configurable"].get("checkpoint_ns", "")
        self.parents: dict[str, str] = saved.metadata.get("parents") or {}  # by namespace, the steps that it is inside
        self.tasks = internals.saved_tasks(saved.pending_writes or ())
        self.bare_answer = internals.saved_bare_answer(saved.pending_writes or ())
        self.has_steps_left = internals.has_steps_left(saved.checkpoint)


class Position:
    def __init__(self, graph: Any, thread: str, calls: Calls) -> None:
        self.graph, self.thread, self._calls = graph, thread, calls
        self._config = {"configurable": {"thread_id": thread}}
        self.saved = self._load(self._config)
        self.state: StateSnapshot = calls.method(graph, "get_state", self.saved.config if self.saved else self._config)
        self.checkpoint: str = self.saved.checkpoint["id"] if self.saved else ""

    def _load(self, config: Any) -> CheckpointTuple | None:
        saved: CheckpointTuple | None = self._calls.method(self.graph.checkpointer, "get_tuple", config)
        return saved

    @cached_property
    def steps(self) -> list[Step]:
        """The outermost graph's last, and all that subgraphs have saved since. `get_state` shows only some of those."""
        assert self.saved is not None
        found = self._calls.items(self.graph.checkpointer, "list", self._config)
        inner = (
            it for it in found if it.checkpoint["id"] > self.checkpoint and it.config["configurable"]["checkpoint_ns"]
        )
        return [Step(self.saved), *map(Step, inner)]

    @cached_property
    def open_steps(self) -> list[Step]:
        """Those that a resume would load: the last of each namespace, unless a task or a step around it has ended."""
        last = {step.namespace: step for step in sorted(self.steps, key=lambda step: step.id)}
        ended = {id for step in self.steps for id, task in step.tasks.items() if task.has_output and not task.error}
        return [
            step
            for step in last.values()
            if all(last[namespace].id == id for namespace, id in step.parents.items() if namespace in last)
            and ended.isdisjoint(id for _, id in internals.path_of(step.namespace))
        ]

    def strike_out_bare_answer(self) -> None:
        """A resume would hand it to the next question, though it has been used."""
        if self.saved and self.steps[0].bare_answer is not None:
            self._calls.method(self.graph.checkpointer, "put_writes", self.saved.config, *internals.no_bare_answer())

    def has_gone_on(self, stop: Stop) -> bool:
        """The step that it stopped in was finished, and the thread has come to rest since."""
        if not self._is_at_rest():
            return False
        saved = self.saved
        while saved and saved.parent_config and saved.checkpoint["id"] > stop.root_checkpoint:
            if saved.parent_config["configurable"]["checkpoint_id"] == stop.root_checkpoint:
                return saved.metadata.get("source") == "loop" and self._was_handled(stop, saved.parent_config)
            saved = self._load(saved.parent_config)
        return False

    def _was_handled(self, stop: Stop, config: Any) -> bool:
        """LangGraph ends a step even if its error handler raises the node's error again, so look for a result."""
        if not any(internals.has_handler(self.graph, name) for name, _ in internals.path_of(stop.namespace)[:1]):
            return True
        tasks = Step(saved).tasks if (saved := self._load(config)) else {}
        own = tasks.get(stop.root_task, internals.SavedTask())
        unhandled = (task for task in tasks.values() if task.error and not (task.has_handler or task.has_output))
        return own.has_output or (own.has_handler and not any(unhandled))

    def _is_at_rest(self) -> bool:
        return not self.state.tasks or (bool(self.state.interrupts) and not any(it.error for it in self.state.tasks))
