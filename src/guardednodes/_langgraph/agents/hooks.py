"""Each hook is written once, as a generator. It yields what it must wait for, and these two carry that out."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Generator, Iterator
from typing import Any, NamedTuple, TypeVar

from ..._drivers.run import drive
from ..._drivers.run_async import drive_async
from ..._ledger.backend import Backend
from ..._protocol.ops import Steps
from ..._protocol.stopping import Minder
from .. import context
from ..replay import trace

T = TypeVar("T")


class OnLedger(NamedTuple):
    backend: Backend
    steps: Steps[Any]
    runs_undos: bool = False  # so it may ask, and run the user's code
    minder: Minder | None = None


class Handle(NamedTuple):
    """Pass the request on to the model or the tool, through the middleware that is listed later."""

    request: Any


Hook = Generator[OnLedger | Handle, Any, T]


def _minded(hook: Hook[T]) -> Hook[T]:
    """Only the end of the whole hook shows whether its thread goes on. An error from further in is not its to note."""
    minders: dict[Backend, Minder] = {}
    resume: Callable[[Any], OnLedger | Handle] = hook.send
    value: Any = None
    passed_on: BaseException | None = None
    while True:
        try:
            job = resume(value)
        except StopIteration as end:
            for backend, minder in minders.items():
                yield OnLedger(backend, minder.conclude(None))
            result: T = end.value
            return result
        except Exception as error:
            for backend, minder in minders.items() if error is not passed_on else ():
                yield OnLedger(backend, minder.conclude(error))
            raise
        if isinstance(job, OnLedger):
            job = job._replace(minder=minders.setdefault(job.backend, context.minder(job.backend)))
        try:
            resume, value = hook.send, (yield job)
        except GeneratorExit:
            raise
        except BaseException as error:
            resume, value, passed_on = hook.throw, error, error if isinstance(job, Handle) else passed_on


def run_hook(hook: Hook[T], handler: Callable[[Any], Any] | None = None) -> T:
    hook = _minded(hook)
    resume, value = hook.send, None
    while True:
        try:
            job = resume(value)
        except StopIteration as end:
            result: T = end.value
            return result
        try:
            with _started(job, drive, handler) as value:
                resume = hook.send
        except BaseException as error:
            resume, value = hook.throw, error


async def arun_hook(hook: Hook[T], handler: Callable[[Any], Any] | None = None) -> T:
    hook = _minded(hook)
    resume, value = hook.send, None
    while True:
        try:
            job = resume(value)
        except StopIteration as end:
            result: T = end.value
            return result
        try:
            with _started(job, drive_async, handler) as pending:
                resume, value = hook.send, await pending
        except BaseException as error:
            resume, value = hook.throw, error


@contextlib.contextmanager
def _started(job: OnLedger | Handle, driver: Callable[..., Any], handler: Callable[[Any], Any] | None) -> Iterator[Any]:
    if isinstance(job, Handle):
        assert handler is not None
        yield handler(job.request)
        return
    with contextlib.ExitStack() as stack:
        steps = stack.enter_context(trace.tracing(job.steps)) if job.runs_undos else job.steps
        yield driver(job.minder.follow(steps) if job.minder else steps, job.backend, trace.ask)
