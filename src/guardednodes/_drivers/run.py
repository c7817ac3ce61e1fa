"""One protocol under way, and the sync driver."""

from __future__ import annotations

import asyncio
import contextvars
import inspect
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Generic, Protocol, TypeVar

from .._ledger.sql.store import Store
from .._model.errors import LedgerError
from .._protocol.ops import Ask, Call, Op, Read, Report, Sleep, Steps, Write
from . import scope
from .telemetry import publish

T = TypeVar("T")
Asker = Callable[[Ask], Any]


class Hook(Protocol):
    """Sees every op of every run in the process. It is how faults are injected: it may change, raise or die."""

    def before(self, op: Op) -> None: ...
    def after(self, op: Op, failed: bool) -> None: ...


hook: Hook | None = None


class Run(Generic[T]):
    """`pending` is the op that the protocol waits on, or None once it has ended."""

    __slots__ = ("_ask", "_error", "_holder", "_lapsed", "_result", "_since", "_steps", "pending", "store")
    pending: Op | None
    _result: T

    def __init__(self, steps: Steps[T], store: Store | None, ask: Asker) -> None:
        self._steps = steps
        self.store = store
        self._ask = ask
        self._holder: str | None = None
        self._lapsed = False
        self._error: BaseException | None = None
        self._since = time.time_ns()
        self.resume(None)

    def resume(self, value: Any, error: BaseException | None = None) -> None:
        """Hand the pending op's result, or its exception, to the protocol. Never raises."""
        try:
            op = self._steps.send(value) if error is None else self._steps.throw(error)
            while type(op) is Report:  # it needs no thread and has no result, so no driver sees it
                self._report(op)
                op = next(self._steps)
            self.pending = op
            return
        except StopIteration as end:
            self._result = end.value
        except BaseException as raised:
            # A generator turns the user's StopIteration into a RuntimeError.
            wrapped = isinstance(raised.__cause__, StopIteration) and type(raised) is RuntimeError
            self._error = raised.__cause__ if wrapped else raised
        self.pending = None
        if self._holder:
            self.release()

    def _report(self, op: Report) -> None:
        if hook:
            hook.before(op)
        publish(op, self._since)

    def outcome(self) -> T:
        if (error := self._error) is None:
            return self._result
        self._error = None
        raise error

    def release(self) -> None:
        if self._holder is not None and self.store is not None:
            self.store.leases.release(self._holder)
            self._holder = None

    def step(self, *, leave_awaitable: bool = False) -> None:
        """Carry out the pending op on this thread."""
        op = self.pending
        assert op is not None
        try:
            if hook or self._lapsed:
                self.begin(op)
            value = self._perform(op)
            if type(op) is Call and type(value) is not dict and inspect.isawaitable(value):
                awaitable = value
                op.function, op.is_async = lambda: awaitable, True
                if leave_awaitable:
                    return
                value = _await_from_sync(op)
        except BaseException as error:
            self.complete(None, error)
        else:
            (self.complete if hook else self.resume)(value)

    def begin(self, op: Op) -> None:
        """The pending op is about to be carried out."""
        if hook:
            hook.before(op)
        if self._lapsed:  # others may have given the attempt up already
            self._lapsed = False
            raise LedgerError("Writing the intent took longer than the lease, so nothing was sent. Run again.")

    def complete(self, value: Any, error: BaseException | None = None) -> None:
        """The pending op has been carried out."""
        if hook and self.pending:
            try:
                hook.after(self.pending, error is not None)
            except BaseException as injected:
                error = injected
        self.resume(value, error)

    def _perform(self, op: Op) -> Any:
        if type(op) is Call:
            op.started = True
            token = scope.running.set(op)
            try:
                return op.function()
            finally:
                scope.running.reset(token)
        if type(op) is Read:
            assert self.store is not None
            return self.store.read(op)
        if type(op) is Write:
            return self._write(op)
        if type(op) is Sleep:
            return time.sleep(op.seconds)
        assert type(op) is Ask
        return self._ask(op)

    def _write(self, op: Write) -> Any:
        assert self.store is not None
        if op.step != "intent":
            return self.store.write(op)
        self.release()
        self._holder = self.store.leases.take(op.changes[0].old.id)
        written = None
        try:
            written = self.store.write(op, self._holder)
        finally:
            if written is None:
                self.release()
        self._lapsed = written is not None and written[0].lease_until < self.store.clock()
        return written


def drive(steps: Steps[T], store: Store | None, ask: Asker) -> T:
    run = Run(steps, store, ask)
    try:
        while run.pending is not None:
            run.step()
    except BaseException:  # a KeyboardInterrupt between two ops
        run.release()
        raise
    return run.outcome()


async def await_call(call: Call) -> Any:
    call.started = True
    token = scope.running.set(call)
    try:
        result: Awaitable[Any] = call.function()
        return await result
    finally:
        scope.running.reset(token)


def loop_is_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _await_from_sync(call: Call) -> Any:
    """An async callback of a sync run gets an event loop of its own."""
    if not loop_is_running():
        return asyncio.run(await_call(call))
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(contextvars.copy_context().run, asyncio.run, await_call(call)).result()
