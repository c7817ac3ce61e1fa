"""The graph run around a guard, if there is one: its thread, and how a protocol is carried out in it."""

from __future__ import annotations

import contextlib
import contextvars
import functools
from typing import Any, TypeVar

from .._drivers.run import drive
from .._drivers.run_async import drive_async
from .._guard.selectors import NOWHERE, Where
from .._guard.state import MISSING, read
from .._ledger.backend import Backend
from .._model.errors import InvalidKey
from .._model.keys import Absent, FromContext, as_text
from .._model.stops import place
from .._model.text import storable
from .._protocol.ops import Steps
from .._protocol.stopping import Caller, Minder
from . import internals
from .replay import trace
from .resumed import resumed
from .runs import run_of

T = TypeVar("T")

KEEPER = "__guardednodes_keeper"  # in `configurable`. LangGraph stores no name that starts so.


def where() -> Where:
    if not internals.config():
        return NOWHERE
    thread = internals.thread_id()
    found = origin(has_thread=thread is not None)
    again = resumed(task.frame.levels) if thread is not None and (task := trace.running_task()) else None
    return Where(thread, found, functools.partial(_look_up, found), again)


def origin(*, has_thread: bool) -> dict[str, Any] | None:
    """The running task, and what a resume of its thread would need."""
    if (task := trace.running_task()) is None:
        return None
    frame, config = task.frame, internals.config()
    step = config.get("metadata", {}).get("langgraph_step")
    found: dict[str, Any] = {"task": frame.info.task_id, "checkpoint": frame.info.checkpoint_id, "step": step}
    if len(path := internals.path_of(frame.namespace)) > 1:
        found["root"] = [config["configurable"].get("checkpoint_map", {}).get("", ""), path[0][1] or path[0][0]]
    if has_thread:
        found |= {"namespace": frame.namespace, "run": run_of(frame.outermost()).text}
    return found


def run(steps: Steps[T], backend: Backend | None) -> T:
    """Carry a guard's protocol out, for the thread that is running."""
    with trace.tracing(steps) as traced:
        result: T = drive(minder(backend).mind(traced) if backend else traced, backend, trace.ask)
    return result


async def arun(steps: Steps[T], backend: Backend | None) -> T:
    with trace.tracing(steps) as traced:
        result: T = await drive_async(minder(backend).mind(traced) if backend else traced, backend, trace.ask)
    return result


def minder(backend: Backend) -> Minder:
    here = contextvars.copy_context().run
    whose = functools.partial(here, _whose, backend.owner) if backend.owner else None
    return Minder(functools.partial(here, _caller), whose)


def _whose(owner: FromContext) -> tuple[str, str] | None:
    with contextlib.suppress(Absent, InvalidKey):  # a guard says what is wrong with it
        if (thread := internals.thread_id()) is not None:
            return storable(as_text(_look_up(None, owner.field), "The owner")), thread
    return None


def _caller() -> Caller:
    here = where()
    return Caller(place(here.thread_id, here.origin), configured(KEEPER))


def configured(name: str) -> Any:
    return internals.configurable().get(name)


def _look_up(origin: dict[str, Any] | None, name: str) -> Any:
    """For `from_context`. What it finds is noted, so that `recover` can tell that a resume would make the same key."""
    context = found.context if (found := internals.runtime()) else None
    if (value := read(context, name)) is MISSING or value is None:
        return configured(name)
    if origin and "run" in origin and (task := trace.running_task()):
        (run := run_of(task.frame.outermost())).note_key_part(context, name, value)
        origin["run"] = run.text
    return value


def state_types() -> list[Any]:
    channels = internals.channels().values()
    return [getattr(channel, name, None) for channel in channels for name in ("ValueType", "UpdateType")]
