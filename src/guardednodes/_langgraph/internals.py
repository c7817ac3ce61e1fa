"""Every private or internal name of LangGraph and LangChain that the library uses.

No other module may use one, and tests/test_internals.py pins each. If one has gone, the guard raises an error that
says so. It never goes on without the check that needed it.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import threading
import traceback
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from importlib.metadata import version
from types import SimpleNamespace
from typing import Any, NamedTuple, ParamSpec, TypeVar, cast

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import BaseTool
from langchain_core.tools.base import FILTERED_ARGS, TOOL_MESSAGE_BLOCK_TYPES
from langgraph.channels import BaseChannel
from langgraph.checkpoint.base.id import UUID as CheckpointId
from langgraph.graph.message import add_messages
from langgraph.runtime import ExecutionInfo, Runtime
from langgraph.types import Command, Interrupt, Overwrite

from .._model.errors import GateRefused, GuardConfigError, is_a
from .._model.text import storable

P = ParamSpec("P")
T = TypeVar("T")
Channels = Mapping[str, BaseChannel[Any, Any, Any]]
StateWrite = tuple[str, Any]

WHOLE_STATE = "__root__"  # the one channel of a state that has no fields
GRAPH_LABELS = ("graph_id", "lc_agent_name")  # in a run's metadata, as LangGraph Server and create_agent name a graph
CONTENT_BLOCKS = TOOL_MESSAGE_BLOCK_TYPES

_SEND, _READ, _CALL, _RUNTIME = "__pregel_send", "__pregel_read", "__pregel_call", "__pregel_runtime"
_SCRATCHPAD, _TASK_ID, _CHECKPOINTER = "__pregel_scratchpad", "__pregel_task_id", "__pregel_checkpointer"
_RESUME, _INTERRUPT, _ERROR, _ROUTED = "__resume__", "__interrupt__", "__error__", "__error_source_node__"
_CONTROL = (_RESUME, _INTERRUPT, _ERROR, _ROUTED)
_ANY_TASK = "00000000-0000-0000-0000-000000000000"
_NOTE = "__guardednodes__"
_OVERWRITE = "__overwrite__"
_COORDINATES = ("checkpoint_id", "checkpoint_ns", "checkpoint_map")
_patching = threading.Lock()


def pinned(function: Callable[P, T]) -> Callable[P, T]:
    """Turns the error from a private name that has gone into one that says what to do."""

    @functools.wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return function(*args, **kwargs)
        except (AttributeError, LookupError, ImportError) as error:
            installed = ", ".join(f"{name} {version(name)}" for name in ("langgraph", "langchain-core"))
            raise GuardConfigError(
                f"guardednodes needs a part of LangGraph or LangChain that is not in {installed} ({error!r}), so it "
                "stopped. Upgrade guardednodes, or go back to the versions that it last ran on."
            ) from error

    return checked


# The running task


def config() -> RunnableConfig:
    """What `get_config` gives, or an empty one outside a run."""
    return var_child_runnable_config.get() or {}


def configurable() -> dict[str, Any]:
    return (var_child_runnable_config.get() or {}).get("configurable", {})


def thread_id() -> str | None:
    """As the ledger stores it."""
    thread = configurable().get("thread_id")
    return None if thread is None else storable(str(getattr(thread, "value", thread)))


@pinned
def runtime() -> Runtime[Any] | None:
    found = configurable()
    return found[_RUNTIME] if _RUNTIME in found or _CALL in found else None


def execution_info() -> ExecutionInfo | None:
    return found.execution_info if (found := runtime()) else None


@pinned
def channels() -> Channels:
    """The running graph's, by field."""
    found = configurable()
    by_field: Channels = found[_READ].args[1] if _READ in found or execution_info() else {}
    return by_field


def agent_name() -> str | None:
    name: str | None = config().get("metadata", {}).get("lc_agent_name")
    return name


def is_sent() -> bool:
    """Whether the running node is a `Send`'s target, and so is given an argument in place of the state."""
    return "__pregel_push" in config().get("metadata", {}).get("langgraph_triggers", ())


@pinned
def has_own_checkpointer() -> bool:
    """Whether the running graph's state lasts from one run to the next. A subgraph's starts empty each time."""
    found = configurable()
    return bool(execution_info() and found[_CHECKPOINTER]) and "|" not in found["checkpoint_ns"]


class Frame:
    """One execution of one task: a node, a `@task` or an error handler. A retry is another."""

    @pinned
    def __init__(self, info: ExecutionInfo) -> None:
        self.info, self._configurable = info, configurable()
        self.id: str = self._configurable[_TASK_ID]  # a handler's `info` is that of the node that failed
        self.namespace: str = self._configurable["checkpoint_ns"]
        self._scratchpad = self._configurable[_SCRATCHPAD]
        self._first_scratchpad, self.channels, _, task = self._configurable[_READ].args  # a retry's is a copy
        self.answers: list[Any] = self._scratchpad.resume
        self.is_a_call = task.path[-1] is True  # a `@task`
        self._writes, self._send = task.writes, self._configurable[_SEND]
        self._loop = _loop_of(self._configurable)

    @staticmethod
    @pinned
    def answer_counter() -> object:
        """What gives each `interrupt` in the running task its place among the task's answers."""
        return configurable()[_SCRATCHPAD].interrupt_counter

    @pinned
    def count_answers_with(self, counter: Callable[[], int]) -> int:
        """Gives the next place that LangGraph's own counter had."""
        place: int = self._scratchpad.interrupt_counter()
        object.__setattr__(self._scratchpad, "interrupt_counter", counter)
        return place

    @pinned
    def wrap_numbers(self, of_tasks: Callable[[Any], Any], of_subgraphs: Callable[[Any], Any]) -> None:
        """Each is given the counter that numbers those, and gives the one to use."""
        first, own = self._first_scratchpad, self._scratchpad
        object.__setattr__(first, "call_counter", of_tasks(first.call_counter))
        object.__setattr__(own, "subgraph_counter", of_subgraphs(own.subgraph_counter))

    def subgraph_counter(self) -> Callable[[], int]:
        counter: Callable[[], int] = self._scratchpad.subgraph_counter
        return counter

    @pinned
    def take_bare_answer(self) -> Any:
        """The value of a `Command(resume=value)` that names no question, or None.

        LangGraph would keep it with the step, and hand it to another question in a later run. So it is struck out.
        """
        holders = [loop for loop in self._loops() if saved_bare_answer(loop.checkpoint_pending_writes) is not None]
        value = self._scratchpad.get_null_resume(True)
        if value is not None and holders:
            writes, task_id = no_bare_answer()
            holders[0].put_writes(task_id, writes)
        return value

    @pinned
    def save_answers(self, count: int) -> None:
        """LangGraph keeps only the answers that a task has written back."""
        self._send([(_RESUME, self.answers[:count])])

    @pinned
    def last_questions(self) -> list[Any]:
        """The values of the interrupts on which this task last paused."""
        own = [write for write in self._loop.checkpoint_pending_writes if write[0] == self.id]
        return [it.value for task in saved_tasks(own).values() for it in task.questions]

    @pinned
    def drop_questions_of_calls(self) -> None:
        """Strike out what its `@task`s asked when it last paused. LangGraph would wait for those answers for ever."""
        tasks = saved_tasks(self._loop.checkpoint_pending_writes)
        own = tasks.pop(self.id, SavedTask()).questions
        for id, task in tasks.items():
            if not task.has_output and any(question in own for question in task.questions):
                self._loop.put_writes(id, [(_INTERRUPT, ())])

    @pinned
    def writes_of_calls(self, numbers: Collection[int] | None = None) -> list[StateWrite]:
        """What its `@task`s with these numbers, or with any, and those that they called, wrote to the state."""

        def is_wanted(path: Any) -> bool:
            return path[-1] is True and (numbers is None or path[2] in numbers or is_wanted(path[1]))

        calls = [task for task in list(self._loop.tasks.values()) if is_wanted(task.path)]
        own = (task for task in calls if task.config["configurable"]["checkpoint_ns"].startswith(self.namespace))
        return [write for task in own for write in task.writes if write[0] in self.channels]

    def withdraw(self, writes: Sequence[StateWrite]) -> None:
        unwanted = set(map(id, writes))
        for place, write in reversed(list(enumerate(self._writes))):
            if id(write) in unwanted:
                del self._writes[place]

    @pinned
    def drop_if_it_fails(self, writes: Sequence[StateWrite]) -> None:
        """Keep these from being saved if the task ends in an error that no handler takes, and has no other output."""
        loop = self._loop
        with _patching:
            if not isinstance(put := loop.checkpointer_put_writes, _PutWrites | None):
                put = loop.checkpointer_put_writes = _PutWrites(put)
            if put:
                put.droppable.setdefault(self.id, []).extend(value for _, value in writes)

    @pinned
    def config_for_calls(self) -> RunnableConfig:
        """The one from which its `@task`s get theirs."""
        task = self._loop.tasks.get(self.id)
        config: RunnableConfig = task.config if task else {}
        return config

    @pinned
    def given_to_node(self) -> tuple[Any, Any]:
        """The runnable of this task's node, if it has one, and the task's input."""
        task = self._loop.tasks.get(self.id)
        node = task and not self.is_a_call and self._loop.nodes.get(task.name)
        return node and node.bound, task and task.input

    @pinned
    def outermost(self) -> Loop:
        return Loop(self._loops()[-1])

    @functools.cached_property
    def levels(self) -> list[Level]:
        """This task, and then those of the graphs around it."""
        levels = [Level(self._configurable)]
        while levels[-1].around:
            levels.append(Level(levels[-1].around))
        return levels

    @pinned
    def parents_channels(self) -> Channels:
        found: Channels = self._loops()[1].channels if self._loop.is_nested else {}
        return found

    def _loops(self) -> list[Any]:
        """The run of this task's graph, and then those around it."""
        loops = [self._loop]
        while loops[-1].is_nested:
            loops.append(_loop_of(loops[-1].config["configurable"]))
        return loops

    @property
    def checkpointer(self) -> Any:
        return self._configurable.get(_CHECKPOINTER)


_EDITS = ("update", "fork")  # the sources of a checkpoint that is a copy of its parent
_TICKS_BEFORE_1970 = 0x01B21DD213814000  # a checkpoint's id is a UUID with a time in it


class Level:
    """One try of one task that the running code is inside, and the run of its graph."""

    @pinned
    def __init__(self, configurable: Mapping[str, Any]) -> None:
        self._loop = loop = _loop_of(configurable)
        self.task_id: str = configurable[_TASK_ID]
        self.attempt: int = configurable[_RUNTIME].execution_info.node_attempt
        written = configurable[_READ].args[3]
        self.name, self.path = written.name, written.path
        self.is_sent = self.path[0] == "__pregel_push"
        task = loop.tasks.get(self.task_id)
        self.input: Any = task and task.input
        self.is_alone = len(loop.tasks) == 1
        self.is_cached = bool(task and task.cache_key and loop.cache is not None)
        self.around: Mapping[str, Any] | None = loop.config["configurable"] if loop.is_nested else None
        self.graph: str = loop.config["configurable"].get(
            "checkpoint_ns", ""
        )  # the same in each call that shares state
        self.graph_input, self.channels = loop.input, loop.channels
        self.notes: dict[str, Any] = vars(loop).setdefault("_guardednodes", {})  # they last as long as the graph's run
        self.step: str = loop.checkpoint["id"]

    @property
    def is_resumed(self) -> bool:
        return self.graph_input is None or isinstance(self.graph_input, Command)

    @property
    @pinned
    def began_at(self) -> str:
        """The checkpoint from which its graph was resumed, if it was."""
        return self._loop._initial_checkpoint_config["configurable"].get("checkpoint_id") or ""

    @property
    @pinned
    def has_checkpointer(self) -> bool:
        return self._loop.checkpointer is not None

    @pinned
    def nodes(self) -> dict[str, Any]:
        """What each of its graph's nodes runs."""
        return {name: node.bound for name, node in self._loop.nodes.items()}

    @property
    def numbers(self) -> list[int]:
        """Which of its step's `Send`s or `@task`s this is."""
        return [part for part in self.path if type(part) is int]

    @property
    def graph_number(self) -> int:
        """Which of the graphs that the task around it has run this one is."""
        last = self.graph.rpartition("|")[2]
        return int(last) if last.isdecimal() else 0

    def value_of(self, field: str) -> Any:
        channel = self.channels.get(field)
        return channel.get() if channel is not None and channel.is_available() else None

    @pinned
    def save_note(self, note: Any) -> None:
        """Keep it with this step, as a write of no real task. It is not put in the run's list, which has no lock."""
        loop = self._loop
        if loop.checkpointer_put_writes:
            at = {**loop.checkpoint_config["configurable"], "checkpoint_ns": self.graph, "checkpoint_id": self.step}
            config = {**loop.checkpoint_config, "configurable": at}
            loop.submit(loop.checkpointer_put_writes, config, [(_NOTE, note)], str(uuid.uuid4()))

    @pinned
    def saved_notes(self) -> list[Any]:
        """Those of earlier runs."""
        return [value for _, channel, value in self._loop.checkpoint_pending_writes if channel == _NOTE]

    @pinned
    def version_of(self, field: str) -> Any:
        return self._loop.checkpoint["channel_versions"].get(field)

    def is_older_than_input(self, field: str) -> bool:
        return self._is_before_input(self.version_of(field))

    @property
    def last_ran_before_input(self) -> bool:
        return self._is_before_input(self._last_seen(self.name))

    @property
    def has_run(self) -> bool:
        """Whether its node has ended a step since the graph's latest input."""
        return self._last_seen(self.name) is not None and not self.last_ran_before_input

    @property
    def input_version(self) -> Any:
        """It tells the graph's latest input from its others, and lasts through resumes and forks."""
        return self._last_seen("__start__")

    def _is_before_input(self, version: Any) -> bool:
        return version is not None and (start := self.input_version) is not None and bool(version < start)

    @pinned
    def _last_seen(self, node: str) -> Any:
        return max(self._loop.checkpoint["versions_seen"].get(node, {}).values(), default=None)

    @pinned
    def may_have_paused(self) -> bool:
        """Whether a breakpoint could have stopped its graph here, which leaves no trace."""
        loop, before = self._loop, self._loop.interrupt_before
        is_before = before and (loop.is_nested or before == "*" or any(it.name in before for it in loop.tasks.values()))
        after = loop.interrupt_after
        has_run = after == "*" or any(self._last_seen(node) is not None for node in after)
        return bool(is_before or (after and (loop.is_nested or has_run)))

    @pinned
    def has_moved_on(self) -> bool:
        """Whether its graph was resumed from a checkpoint, and has ended a step since."""
        loop = self._loop
        first_step = loop.stop - loop.config["recursion_limit"] - 1
        return bool(first_step >= 0 and loop.step > first_step)

    @pinned
    def edited_step_began(self) -> float | None:
        """If this step is a copy of another, from `update_state` or a fork, when that one began."""
        loop = self._loop
        if not self.is_edited or not loop.prev_checkpoint_config:
            return None
        ticks = CheckpointId(loop.prev_checkpoint_config["configurable"]["checkpoint_id"]).time
        return (ticks - _TICKS_BEFORE_1970) / 1e7

    @pinned
    def writes_before_edit(self) -> Sequence[tuple[str, str, Any]]:
        """What the step that this is a copy of had saved, if this node was due in it. It reads the checkpointer."""
        saver, config = self._loop.checkpointer, self._loop.prev_checkpoint_config
        while (saved := config and saver.get_tuple(config)) and saved.metadata.get("source") in _EDITS:
            if saved.pending_writes:
                break
            config = saved.parent_config
        is_due = saved and (self.is_sent or f"branch:to:{self.name}" in saved.checkpoint["channel_values"])
        return saved.pending_writes or () if is_due else ()

    @property
    @pinned
    def is_edited(self) -> bool:
        return self._loop.checkpoint_metadata.get("source") in _EDITS

    @pinned
    def loaded_step(self) -> LoadedStep | None:
        """The step that is running, if an earlier run began it."""
        loop = self._loop
        is_loaded = loop._initial_checkpoint_config["configurable"].get("checkpoint_id") == self.step
        if not is_loaded:
            return None
        began = datetime.fromisoformat(loop.checkpoint["ts"]).timestamp()
        return LoadedStep(began, list(loop.checkpoint_pending_writes))


class LoadedStep(NamedTuple):
    began: float
    writes: Sequence[tuple[str, str, Any]]


class _PutWrites:
    """What a run saves its tasks' writes with."""

    def __init__(self, put: Callable[..., Any]) -> None:
        self._put = put
        self.droppable: dict[str, list[Any]] = {}

    def __call__(self, config: RunnableConfig, writes: Sequence[StateWrite], task_id: str, *path: str) -> Any:
        unwanted, channels = set(map(id, self.droppable.get(task_id, ()))), {channel for channel, _ in writes}
        rest = [write for write in writes if id(write[1]) not in unwanted or write[0] in _CONTROL]
        is_dropped = _ERROR in channels and _ROUTED not in channels and not to_state(rest)
        return self._put(config, rest if is_dropped else writes, task_id, *path)


def _loop_of(configurable: Mapping[str, Any]) -> Any:
    call = configurable[_CALL]
    while inspect.isfunction(call):  # as under a node's `timeout=`
        call = inspect.getclosurevars(call).nonlocals["call"]
    return call.keywords["schedule_task"].__self__


@pinned
def wrap_writes_and_runtime(
    configurable: dict[str, Any], of_writes: Callable[[Any], Any], of_runtime: Callable[[Any], Any]
) -> None:
    """Change a task's config in place, since code may hold it and pass it on."""
    configurable[_SEND] = of_writes(configurable[_SEND])
    configurable[_RUNTIME] = of_runtime(configurable[_RUNTIME])


def is_of_task(configurable: Mapping[str, Any], frame: Frame) -> bool:
    return configurable.get(_TASK_ID) == frame.id


@pinned
def write_state(writes: Sequence[StateWrite]) -> None:
    """Write beside the running node's return value, as `push_ui_message` does."""
    configurable()[_SEND](writes)


def to_state(writes: Iterable[StateWrite]) -> list[StateWrite]:
    """Without those in which LangGraph notes a task's answers and errors."""
    return [write for write in writes if write[0] not in _CONTROL]


class Loop:
    """One run of the outermost graph."""

    @pinned
    def __init__(self, loop: Any) -> None:
        self.notes: dict[str, Any] = vars(loop).setdefault("_guardednodes", {})  # they last as long as the run
        self.config: RunnableConfig = loop.config
        self.nodes: Mapping[str, Any] = loop.nodes
        self.breakpoints: tuple[Any, Any] = loop.interrupt_before, loop.interrupt_after
        self.checkpointer: Any = loop.checkpointer
        self.input: Any = loop.input
        self.context: Any = loop.config["configurable"][_RUNTIME].context
        self.began_at: str = loop._initial_checkpoint_config["configurable"].get("checkpoint_id") or ""
        self.saved_writes: Sequence[tuple[str, str, Any]] = loop.checkpoint_pending_writes


def settings_in(config: Mapping[str, Any]) -> dict[str, Any]:
    """Its `configurable`, less what LangGraph and `recover` put there."""
    found = (config.get("configurable") or {}).items()
    return {k: v for k, v in found if not (k in _COORDINATES or str(k).startswith(("__pregel_", "__guardednodes_")))}


def own_metadata(saved: Mapping[str, Any], *, but: Collection[str]) -> dict[str, Any]:
    """What a checkpoint's metadata has of its run's."""
    theirs = ("source", "step", "run_id", "thread_id", *_COORDINATES, *but)
    return {name: value for name, value in saved.items() if name not in theirs and isinstance(value, str | int | float)}


@pinned
def runnable_of(node: Any) -> Any:
    """What a compiled graph's node runs."""
    return node.bound


@pinned
def has_handler(graph: Any, node: str) -> bool:
    return node in graph.node_error_handler_map


def function_of(runnable: object) -> Any:
    """The function that LangGraph has wrapped in this runnable, or None."""
    found = getattr(runnable, "__dict__", {})  # asked for a name, a wrapper evaluates hints that may not resolve
    return found.get("func") or found.get("afunc")


# What a checkpointer holds


class SavedTask(NamedTuple):
    """What a step has saved of one task. A question or an error stays there when the task has got past it."""

    questions: Sequence[Interrupt] = ()
    answers: Sequence[Any] = ()
    error: str | None = None
    has_handler: bool = False  # its error has been routed to one
    has_output: bool = False  # so LangGraph takes it for finished


def saved_tasks(writes: Iterable[tuple[str, str, Any]]) -> dict[str, SavedTask]:
    tasks: dict[str, SavedTask] = {}
    for id, channel, value in writes:
        several = list(value) if isinstance(value, list | tuple) else [value]
        facts: dict[str, dict[str, Any]] = {
            _INTERRUPT: {"questions": several},
            _RESUME: {"answers": several},
            _ERROR: {"error": repr(value) if isinstance(value, BaseException) else value},
            _ROUTED: {"has_handler": True},
        }
        if id != _ANY_TASK:
            tasks[id] = tasks.get(id, SavedTask())._replace(**facts.get(channel, {"has_output": True}))
    return tasks


def saved_bare_answer(writes: Iterable[tuple[str, str, Any]]) -> Any:
    """It stays when it has been used, and a later run hands it to the next question."""
    return next((value for id, channel, value in writes if (id, channel) == (_ANY_TASK, _RESUME)), None)


def no_bare_answer() -> tuple[list[StateWrite], str]:
    """The writes that strike one out, and the task to save them for."""
    return [(_RESUME, None)], _ANY_TASK


def question_id(task_namespace: str, answered: int) -> str:
    """The id of the question that a task asks once it has had so many answers."""
    return Interrupt.from_ns(None, task_namespace + (f"|{answered}" if answered else "")).id


def has_steps_left(checkpoint: Mapping[str, Any]) -> bool:
    """Whether anything in it could set a node off."""
    values = checkpoint["channel_values"]
    joins = (value for name, value in values.items() if name.startswith("join:"))  # a deferred one's is a pair
    has_join = any(any(value) if isinstance(value, list | tuple) else value for value in joins)
    return (
        has_join
        or bool(values.get("__pregel_tasks"))
        or any(it.startswith(("branch:to:", "__start__")) for it in values)
    )


def had_input_between(earlier: Mapping[str, Any], later: Mapping[str, Any]) -> bool:
    """Whether the later checkpoint has taken an input that came after the earlier one."""
    before = earlier["channel_versions"].get("__start__")
    taken = later["versions_seen"].get("__start__", {}).get("__start__")
    return before is not None and taken is not None and bool(taken > before)


def path_of(namespace: str) -> list[tuple[str, str]]:
    """The name and the id of each task that a namespace is inside. A `checkpointer=True` subgraph's has no ids."""
    parts = (part.partition(":") for part in namespace.split("|") if part and not part.isdecimal())
    return [(name, id) for name, _, id in parts]


def subgraph_namespaces(task_namespace: str, number: int) -> tuple[str, str]:
    """Where a task's subgraph with this number is saved: as usual, and with `checkpointer=True`."""
    suffix = f"|{number}" if number else ""
    return task_namespace + suffix, "|".join(it.partition(":")[0] for it in task_namespace.split("|")) + suffix


# Channels and graphs


def overwritten_with(value: Any) -> Any:
    """What an `Overwrite` holds, in any of its forms, or else the value itself."""
    if isinstance(value, Overwrite):
        return value.value
    if type(value) is dict and _OVERWRITE in value and len(value) == 1:
        return value[_OVERWRITE]
    return value["value"] if type(value) is dict and value.get("type") == _OVERWRITE and "value" in value else value


@pinned
def merges_messages(channel: object) -> bool:
    """Whether it is one of LangGraph's own that keep a list of messages, one for each id."""
    reducer = getattr(channel, "operator", None) or getattr(channel, "reducer", None)
    with_options = cast(Any, add_messages)()
    is_own = reducer is add_messages or getattr(reducer, "func", None) is with_options.func
    is_delta = getattr(reducer, "__name__", None) == "_messages_delta_reducer"
    return is_own or is_delta or is_a(type(channel), "TranscriptChannel")


@pinned
def route_on_its_update(graph: Any, node: str) -> None:
    """To show a router the state, LangGraph copies a channel for every node, which makes a long plan quadratic."""
    for name, branch in graph.builder.branches[node].items():
        graph.nodes[node].writers.pop()  # compiling attaches the router last
        graph.attach_branch(node, name, branch, with_reader=False)


@pinned
def before_each_update(graph: Any, notify: Callable[[RunnableConfig], None]) -> None:
    """Call `notify` when a node has returned, before its update is written. It lasts, in every graph of the process."""
    writer = type(next(writer for node in graph.nodes.values() for writer in node.writers))
    do_write = writer.do_write

    def notifying(config: RunnableConfig, *args: Any, **kwargs: Any) -> Any:
        notify(config)
        return do_write(config, *args, **kwargs)

    writer.do_write = staticmethod(notifying)


def middleware_in(runnable: Any) -> list[Any]:
    """The middleware that an agent's node runs, from the outermost. Only closures show how its hooks are nested."""

    def owners(function: Any) -> Iterator[Any]:
        if inspect.ismethod(function := inspect.unwrap(function, stop=inspect.ismethod)):
            yield function.__self__
        elif inspect.isfunction(function):
            cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
            for name in ("wrap_model_call_handler", "single_handler", "outer", "inner"):
                with contextlib.suppress(KeyError, ValueError):  # it has no such name, or that has no value
                    yield from owners(cells[name].cell_contents)

    function = getattr(runnable, "__dict__", {}).get("_wrap_tool_call") or function_of(runnable)
    return [owner for owner in owners(function) if is_a(type(owner), "AgentMiddleware")]


# Tools


class StandIn(BaseTool):
    """A tool that parses its input, and hides what is injected, as `original` does."""

    @property
    def original(self) -> BaseTool:
        raise NotImplementedError

    def _to_args_and_kwargs(self, tool_input: Any, tool_call_id: str | None) -> Any:
        return self.original._to_args_and_kwargs(tool_input, tool_call_id)

    def _filter_injected_args(self, tool_input: dict[str, Any]) -> dict[str, Any]:
        return self.original._filter_injected_args(tool_input)


@pinned
def filled_by_tool_node(tool: BaseTool, function: Callable[..., Any]) -> tuple[set[str], bool]:
    """The arguments that a `ToolNode` would fill in if the tool had this function, and whether one is its runtime."""
    from langgraph.prebuilt import tool_node

    if not hasattr(tool, "_to_args_and_kwargs"):  # `StandIn` would override nothing
        raise AttributeError("_to_args_and_kwargs")
    stand_in: Any = SimpleNamespace(get_input_schema=tool.get_input_schema, func=function)
    found = tool_node._get_all_injected_args(stand_in)
    return {*found.all_injected_keys, *found.state, *filter(None, [found.store])}, found.runtime is not None


@pinned
def shown_to_callbacks(tool: BaseTool, arguments: Mapping[str, Any]) -> set[str]:
    """With the two that LangChain always hides, which are the tool's own if they come with its input."""
    return {*tool._filter_injected_args(dict(arguments)), *FILTERED_ARGS}


def came_from_parsing(error: BaseException) -> bool:
    """Whether a tool raised this as it checked its input, before its body began."""
    frames = {frame.f_code.co_name for frame, _ in traceback.walk_tb(error.__traceback__)}
    return "_to_args_and_kwargs" in frames and not frames & {"_run", "_arun"}


def is_summary(message: Any) -> bool:
    """Whether LangChain's summarization middleware, or deepagents', wrote this human message."""
    return bool(message.additional_kwargs.get("lc_source") == "summarization")


def calls_sent(given: Any) -> list[Any] | None:
    """The tool calls in a task's input, if it was sent those in place of a state."""
    if isinstance(given, dict) and given.get("__type") == "tool_call_with_context":
        return [given["tool_call"]]
    is_calls = isinstance(given, list) and given and isinstance(given[-1], dict)
    return given if is_calls and given[-1].get("type") == "tool_call" else None


@pinned
def calls_of(tool_node: Any, given: Any) -> list[Any]:
    """Those that a `ToolNode` runs for this input."""
    calls: list[Any] = tool_node._parse_input(given)[0]
    return calls


@pinned
def for_the_model(text: str) -> GateRefused:
    """An error that a `ToolNode` makes a reply of by default, as it does of wrong arguments."""
    from langgraph.prebuilt.tool_node import ToolInvocationError

    kind: Any = type("GateRefused", (GateRefused, ToolInvocationError), {"__init__": Exception.__init__})
    error: GateRefused = kind(text)
    vars(error)["message"] = text
    return error
