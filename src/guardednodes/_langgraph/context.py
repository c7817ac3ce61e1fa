"""The graph run around a guard, if there is one: its thread, and its way to ask a person."""

from __future__ import annotations

import contextvars
import functools
import hashlib
import threading
from collections.abc import Coroutine, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from langchain_core.runnables.config import var_child_runnable_config
from langgraph.channels import BaseChannel
from langgraph.runtime import ExecutionInfo, Runtime, get_runtime
from langgraph.types import interrupt

from .._drivers.run import drive
from .._drivers.run_async import drive_async
from .._guard.selectors import NOWHERE, Where
from .._guard.state import MISSING, read
from .._ledger.backend import Backend
from .._model.errors import InvalidKey
from .._model.keys import Absent, as_text
from .._model.stops import place
from .._model.text import storable
from .._protocol.ops import Ask, Steps
from .._protocol.questions import HINTS
from .._protocol.stopping import Caller, Minder

T = TypeVar("T")

KEEPER = "__guardednodes_keeper"  # in `configurable`. LangGraph stores no name that starts so.


def where() -> Where:
    if not (config := var_child_runnable_config.get()):  # what get_config reads, without its exception
        return NOWHERE
    info = execution_info()
    thread = config.get("configurable", {}).get("thread_id")
    step = config.get("metadata", {}).get("langgraph_step")
    origin: dict[str, Any] | None
    origin = {"task": info.task_id, "checkpoint": info.checkpoint_id, "step": step} if info else None
    if info and origin and "|" in info.checkpoint_ns:
        node, _, task = info.checkpoint_ns.partition("|")[0].partition(":")
        origin["root"] = [config["configurable"].get("checkpoint_map", {}).get("", ""), task or node]
    elif origin and thread is not None:
        origin["shape"] = shape_of(channels())
    thread_id = None if thread is None else storable(str(getattr(thread, "value", thread)))
    if origin is None or thread_id is None:
        return Where(thread_id, origin, functools.partial(_look_up, None, ()))
    whole_step = thread_id, origin["root"][0] if "root" in origin else origin["checkpoint"]
    if known := _looked_up_in(*whole_step):
        origin["from_context"] = sorted(known)
    return Where(thread_id, origin, functools.partial(_look_up, origin, whole_step))


@functools.lru_cache(maxsize=4096)
def _looked_up_in(thread: str, root_checkpoint: str) -> set[tuple[str, str]]:
    """The fields and texts that `from_context` has put in keys in one step, all of which a resume may run again."""
    return set()


def shape_of(channel_names: Iterable[str]) -> str:
    """A digest of a graph's nodes. Each has a channel that triggers it."""
    return _shape_of(tuple(channel_names))


@functools.lru_cache(maxsize=64)
def _shape_of(names: tuple[str, ...]) -> str:
    nodes = sorted(name for name in names if name.startswith("branch:to:"))
    return hashlib.sha256(ascii(nodes).encode()).hexdigest()[:12] if nodes else ""


def run(steps: Steps[T], backend: Backend | None) -> T:
    """Carry a guard's protocol out, for the thread that is running."""
    return drive(minder().mind(steps) if backend else steps, backend, ask)


def arun(steps: Steps[T], backend: Backend | None) -> Coroutine[Any, Any, T]:
    return drive_async(minder().mind(steps) if backend else steps, backend, ask)


def minder() -> Minder:
    return Minder(functools.partial(contextvars.copy_context().run, _caller))


def _caller() -> Caller:
    here = where()
    return Caller(place(here.thread_id, here.origin), configured(KEEPER))


def _configurable() -> Mapping[str, Any]:
    return (var_child_runnable_config.get() or {}).get("configurable", {})


def configured(name: str) -> Any:
    return _configurable().get(name)


def _look_up(origin: dict[str, Any] | None, step: tuple[str, ...], name: str) -> Any:
    """What it finds is noted, so that `recover` can tell whether a resume would make the same keys."""
    sources = found.context if (found := runtime()) else None, _configurable()
    if origin and (text := key_part(name, *sources)):
        known = _looked_up_in(*step)
        if sum(field == name for field, _ in tuple(known)) < 2:  # no one context gives two, so a third adds nothing
            known.add((name, text))
        origin["from_context"] = sorted(known)
    return _value_of(name, *sources)


def _value_of(name: str, context: object, configurable: Mapping[str, Any]) -> Any:
    value = read(context, name)
    return configurable.get(name) if value is MISSING or value is None else value


def key_part(name: str, context: object, configurable: Mapping[str, Any]) -> str | None:
    """What `from_context(name)` puts in a key, in a run that has these."""
    try:
        return as_text(_value_of(name, context, configurable), name)
    except (Absent, InvalidKey):
        return None


def channels() -> Mapping[str, BaseChannel[Any, Any, Any]]:
    """The running graph's, by field. No public call gives them, so tests/nodes/test_langgraph_facts.py pins this."""
    bound: Any = getattr(configured("__pregel_read"), "args", ())
    return bound[1] if len(bound) > 1 and isinstance(bound[1], Mapping) else {}


def state_types() -> list[Any]:
    return [getattr(channel, name, None) for channel in channels().values() for name in ("ValueType", "UpdateType")]


def is_sent() -> bool:
    """Whether the running node is a `Send`'s target, and so is given an argument in place of the state."""
    return "__pregel_push" in (var_child_runnable_config.get() or {}).get("metadata", {}).get("langgraph_triggers", ())


def runtime() -> Runtime[Any] | None:
    try:
        return get_runtime()
    except (RuntimeError, KeyError):
        return None


def execution_info() -> ExecutionInfo | None:
    return found.execution_info if (found := runtime()) else None


@dataclass
class Task:
    """What the guards within one execution of one graph task share, such as the calls in a `ToolNode`."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    replies: list[Any] = field(default_factory=list)
    busy: set[object] = field(default_factory=set)


_tasks_lock = threading.Lock()


def task() -> Task | None:
    if (info := execution_info()) is None:
        return None
    with _tasks_lock:
        return _task(info.task_id, info.node_first_attempt_time, info.node_attempt)


@functools.lru_cache(maxsize=4096)
def _task(*execution: object) -> Task:
    return Task()


def ask(op: Ask) -> Any:
    """Interrupt until a reply echoes the question's token.

    LangGraph gives a task's resume values out by position, to whoever asks first. So each reply that
    is read is kept for the task's other guards.
    """
    if (shared := task()) is None:
        return None
    question = op.question
    with shared.lock:
        while True:
            for reply in shared.replies:
                fits = isinstance(reply, dict) and reply.get("question") == question["question"]
                if fits and (verdict := op.read(reply)) is not None:
                    return verdict
            hint = {"hint": HINTS[question["kind"]]} if shared.replies else {}
            shared.replies.append(interrupt({**question, **hint}, response_schema=op.schema))
