"""One protocol under way, and the sync driver."""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import contextvars
import inspect
import os
import time
import uuid
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

from .._model.errors import LedgerError
from .._model.record import Record
from .._protocol.ops import (
    Act,
    Ask,
    Call,
    LookForPause,
    NewToken,
    NotStarted,
    Op,
    Outdated,
    Read,
    Report,
    Sleep,
    Steps,
    Write,
    unwrapped,
)
from . import scope
from .future import Future
from .telemetry import publish
from .timers import aside, timers

T = TypeVar("T")
Asker = Callable[[Ask], Any]
OF_THE_LEDGER = (Read, Write, LookForPause)


class Owner(Protocol):
    """What is carrying an attempt out. Its lease is renewed only while it exists and is not abandoned."""

    def is_abandoned(self) -> bool: ...


class Lease(Protocol):
    """One attempt's hold on its entry. `intent` is the record that it has sent to the store, if it has."""

    intent: Record | None

    def has_lapsed(self) -> bool: ...
    def hand_over(self, owner: Owner) -> None: ...
    def end(self) -> None: ...


class LedgerBackend(Protocol):
    """What a driver needs of a ledger."""

    where: str
    closings: int

    def clock(self) -> float: ...
    def new_lease(self, owner: Owner) -> Lease: ...
    def start(self, op: Read | Write | LookForPause, lease: Any = None) -> Future[Any]:
        """It never blocks. An intent is written in the name of its `lease`."""

    def may_start(self, op: Act) -> bool:
        """Whether its look for a pause still holds. A transaction asks for itself, once it has its lock."""

    def transact(self, op: Act) -> Any:
        """Carry out an `Act` that has a transaction. For an async one this gives an awaitable."""

    def catch_up(self, *, is_async: bool) -> Any:
        """Comes before a run that is inside a transactional effect, and is awaited by an async one."""


class Hook(Protocol):
    """Sees every op of every run in the process. It is how faults are injected: it may raise, or die."""

    def before(self, op: Op) -> Op | None:
        """It may give another op of the same kind, to be carried out instead."""

    def after(self, op: Op, failed: bool) -> None: ...


hook: Hook | None = None

# Runs that have a `rescue`, kept from the garbage collector until it is known whether they need it.
kept: dict[Run[Any], float] = {}  # each with when it began to wait
KEPT_FOR = 10.0  # seconds, if its loop has stopped. One that is dropped unclosed would otherwise live for ever.
_winding_up: set[Future[None]] = set()


class Run(Generic[T]):
    """`pending` is the op that the protocol waits on, or None once it has ended. `request` is set once a pending read
    or write has been sent.

    `awaitable` is what a pending call's sync function returned, if that has yet to be awaited. `loop` is the event
    loop that must take its next step, if any must.

    While a run with a lease awaits the ledger, its effect has ended or has not begun, so it need leave no doubt.
    `rescue` then holds what will finish it if its loop is closed, for one taker.
    """

    pending: Op | None = None
    request: Future[Any] | None
    awaitable: Awaitable[Any] | None
    loop: asyncio.AbstractEventLoop | None = None
    rescue: list[Callable[[], object]] | None = None
    lease: Lease | None = None
    _lapsed = False
    _error: BaseException | None = None
    _result: T
    _started: bool

    def __init__(self, steps: Steps[T], backend: LedgerBackend | None, ask: Asker | None) -> None:
        self._steps, self.backend, self._ask = steps, backend, ask
        self._since = time.time_ns()
        self.resume(None)

    def is_abandoned(self) -> bool:
        """Whether its loop has closed. If it has a rescue, asking starts that instead."""
        if (loop := self.loop) is None or loop.is_running():
            return False
        if not loop.is_closed():
            if time.monotonic() - kept.get(self, 0.0) > KEPT_FOR:
                kept.pop(self, None)
            return False
        kept.pop(self, None)
        if rescue := self.rescue:
            self.loop = None
            with contextlib.suppress(IndexError):  # another thread has taken it
                timers.set(self, 0, partial(aside, rescue.pop()))
        return self.loop is not None

    def resume(self, value: Any, error: BaseException | None = None) -> None:
        """Hand the pending op's result, or its exception, to the protocol. Never raises."""
        if error is not None and type(self.pending) is Act and not self._started:
            error, self._lapsed = error if isinstance(error, NotStarted) else NotStarted(error), False
        self._started, self.awaitable, self.request = False, None, None
        try:
            op = self._steps.send(value) if error is None else self._steps.throw(error)
            while isinstance(op, (Report, NewToken)):  # these need no waiting, so no driver sees them
                op = self._steps.send(self._report(op) if isinstance(op, Report) else uuid.uuid4().hex)
            self.pending = op
            return
        except StopIteration as end:
            self._result = end.value
        except BaseException as raised:
            self._error = unwrapped(raised)
        self.pending = None
        self.release()

    def _report(self, op: Report) -> Any:
        if hook:
            hook.before(op)
        publish(op, self._since)

    def outcome(self) -> T:
        if (error := self._error) is None:
            return self._result
        self._error = None
        raise error

    def release(self) -> None:
        if self.lease:
            self.lease.end()
            self.lease, self._lapsed = None, False

    def send(self) -> Future[Any] | None:
        """Start the pending read or write, which `step` then finishes. Gives None if it has failed already."""
        assert self.backend is not None
        try:
            op = self._begin()
            assert isinstance(op, OF_THE_LEDGER)
            if type(op) is Write and (inside := self._transaction()):
                self.request = Future[Any]().finish(inside.defer(op))
            elif type(op) is Write and op.step == "intent":
                self.release()
                self.lease = self.backend.new_lease(self)
                self.request = self.backend.start(op, self.lease)
            else:
                self.request = self.backend.start(op)
        except BaseException as error:
            self._complete(None, error)
        return self.request

    def step(self, *, leave_awaitable: bool = False) -> None:
        """Carry out the pending op on this thread."""
        if isinstance(self.pending, OF_THE_LEDGER) and not (self.request or self.send()):
            return
        try:
            value = self._receive(self.request) if self.request else self._perform(self._begin())
            if type(value) is not dict and isinstance(op := self.pending, (Act, Call)) and inspect.isawaitable(value):
                self.awaitable = value
                if leave_awaitable:
                    return
                value = _on_a_loop_of_its_own(self._await(op))
        except BaseException as error:
            self._complete(None, error)
        else:
            self._complete(value)

    async def step_on_loop(self) -> asyncio.CancelledError | None:
        """Carry out the pending call or sleep on the running event loop. Gives any cancellation that ended it."""
        try:
            op = self.pending if self.awaitable is not None else self._begin()
            assert isinstance(op, (Act, Call, Sleep))
            value = await (asyncio.sleep(op.seconds) if isinstance(op, Sleep) else self._await(op))
        except GeneratorExit:  # its task was destroyed, so nothing more can be awaited
            self.release()
            raise
        except BaseException as error:
            self._complete(None, error)
            return error if isinstance(error, asyncio.CancelledError) else None
        self._complete(value)
        return None

    def wind_up(self) -> Future[None]:
        """With nobody waiting for it: record what has happened, and start nothing. The interpreter waits for this."""
        self.loop, ended = None, Future[None]()
        _winding_up.add(ended)
        ended.then(partial(_winding_up.discard, ended))
        self._go_on_unattended(ended, may_sleep=lambda: False)
        return ended

    def _go_on_unattended(self, ended: Future[None], may_sleep: Callable[[], bool]) -> None:
        """It needs no thread, since each wait ends in a callback."""
        again = partial(contextvars.copy_context().run, self._go_on_unattended, ended, may_sleep)
        while (op := self.pending) is not None:
            if self.request and not self.request.is_done:
                return self.request.then(again)
            if self.request and (type(op) is not Sleep or may_sleep()):
                self.step()
            elif type(op) is Read or (type(op) is Write and op.step != "intent"):
                self.send()
            elif type(op) is Sleep and may_sleep():
                self.request = Future[None]()
                timers.set(self.request, op.seconds, partial(aside, partial(self.request.finish, None)))
            else:
                self.resume(None, asyncio.CancelledError())
        ended.finish(None)

    def _begin(self) -> Op:
        """The op to carry out now."""
        assert self.pending is not None
        if (
            type(op := self.pending) is Act
            and self.backend
            and not (self._lapsed or op.transaction or self.backend.may_start(op))
        ):
            raise Outdated(None)
        if hook:
            self.pending = hook.before(self.pending) or self.pending
        if self._lapsed and type(self.pending) is Act:  # others may have given the attempt up already
            self._lapsed = False
            raise LedgerError("Writing the intent took longer than the lease, so nothing was sent. Run again.")
        op = self.pending
        if type(op) is Act and op.start_by is not None and self.backend and self.backend.clock() >= op.start_by:
            raise NotStarted(None)
        self._started = True
        return op

    def _complete(self, value: Any, error: BaseException | None = None) -> None:
        if hook and self.pending and (self._started or type(error) is not Outdated):
            try:
                hook.after(self.pending, error is not None)
            except BaseException as injected:
                error = injected
        self.resume(value, error)

    def _receive(self, request: Future[Any]) -> Any:
        op = self.pending
        if type(op) is Read and (inside := self._transaction()):
            return inside.with_own_writes(op, request.result())
        if type(op) is LookForPause and self.lease:
            pauses, self._lapsed = request.result(), self.lease.has_lapsed()
            return pauses
        if type(op) is not Write or op.step not in ("intent", "outcome") or not (lease := self.lease):
            return request.result()
        try:
            written = request.result()
        except BaseException:  # after an interrupt the write goes on, and the lease must last as long
            self.lease = None
            request.then(partial(self._let_go, lease, op, request))
            raise
        if op.step == "intent" and written:
            self._lapsed = lease.has_lapsed()
        elif op.step == "intent" or written:  # an outcome that lost a race is tried again
            self.release()
        return written

    def _let_go(self, lease: Lease, op: Write, request: Future[Any]) -> None:
        """An intent that may have been written passes its lease to its withdrawal, which a `close` ends."""
        if not (op.withdraw and lease.intent and request.may_have_landed and (backend := self.backend)):
            return lease.end()
        withdrawal, closings = Run(op.withdraw(lease.intent), backend, None), backend.closings
        withdrawal.lease = lease
        lease.hand_over(withdrawal)
        contextvars.Context().run(withdrawal._go_on_unattended, Future(), lambda: backend.closings == closings)

    def _perform(self, op: Op) -> Any:
        if type(op) is Act or type(op) is Call:
            token = scope.running.set(op)
            try:
                return self._call(op)
            finally:
                scope.running.reset(token)
        if type(op) is Sleep:
            return time.sleep(op.seconds)
        assert type(op) is Ask
        return self._ask(op) if self._ask else None

    def _call(self, op: Act | Call) -> Any:
        return self.backend.transact(op) if type(op) is Act and op.transaction and self.backend else op.function()

    def _transaction(self) -> scope.OpenTransaction | None:
        """The one that this run is inside of, if that is on its ledger."""
        found = scope.open_transaction()
        return found if found and self.backend and found.where == self.backend.where else None

    async def _await(self, op: Act | Call) -> Any:
        token = scope.running.set(op)
        try:
            return await (self._call(op) if self.awaitable is None else self.awaitable)
        finally:
            with contextlib.suppress(ValueError):  # a task that is destroyed ends in another context
                scope.running.reset(token)


def drive(steps: Steps[T], backend: LedgerBackend | None, ask: Asker | None = None) -> T:
    if backend and scope.open_transaction():
        backend.catch_up(is_async=False)
    run = Run(steps, backend, ask)
    try:
        while run.pending is not None:
            run.step()
    except BaseException:  # a KeyboardInterrupt between two ops
        run.release()
        raise
    return run.outcome()


def loop_is_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _on_a_loop_of_its_own(coroutine: Any) -> Any:
    """For an async callback of a sync run."""
    if not loop_is_running():
        return asyncio.run(coroutine)
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(contextvars.copy_context().run, asyncio.run, coroutine).result()


@atexit.register
def _wait_for_wind_ups() -> None:
    ends = time.monotonic() + 10
    for ended in _winding_up.copy():
        ended.wait(max(0.0, ends - time.monotonic()))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_winding_up.clear)
