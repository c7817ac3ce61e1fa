"""One protocol under way, and the sync driver."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import inspect
import time
import uuid
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

from .._model.errors import LedgerError
from .._model.record import Record
from .._protocol.ops import Act, Ask, Call, NewToken, NotStarted, Op, Read, Report, Seen, Sleep, Steps, Write, unwrapped
from . import scope
from .telemetry import publish

T = TypeVar("T")
Asker = Callable[[Ask], Any]
BOOKKEEPING = (Read, Write)


class Owner(Protocol):
    """What is carrying an attempt out. Its lease is renewed only while it exists and is not abandoned."""

    def is_abandoned(self) -> bool: ...


class Trip(Protocol):
    """A quick try at the ledger. `arrival` is done when it has ended, and `reply` is then None if it failed."""

    arrival: asyncio.Future[None]
    reply: object

    def withdraw(self) -> bool:
        """Stop it if it has not been sent. Gives True if nothing of it has been written, or will be."""


class Ahead(Generic[T]):
    """A read or a write that an event loop has started.

    `finish` gives its result. That blocks if the trip failed, or if `is_overdue` says that its reply is too old.
    """

    __slots__ = ("finish", "is_overdue", "trip")

    def __init__(
        self, trip: Trip | None, finish: Callable[[float | None], T], is_overdue: Callable[[], bool] = lambda: False
    ) -> None:
        self.trip, self.finish, self.is_overdue = trip, finish, is_overdue


class LedgerBackend(Protocol):
    """What a driver needs of a ledger. `since` is when the caller began to wait for it, on the monotonic clock."""

    threads: ThreadPoolExecutor
    where: str

    def take(self, id: str, owner: Owner) -> str:
        """A new holder for this entry, whose lease is kept alive until it is released."""

    def release(self, holder: str, owner: Owner) -> None: ...
    def clock(self) -> float: ...
    def read(self, op: Read, since: float | None = None) -> Seen: ...
    def write(self, op: Write, holder: str | None = None, since: float | None = None) -> list[Record] | None: ...
    def read_ahead(self, op: Read) -> Ahead[Seen] | None: ...
    def write_ahead(self, op: Write, holder: str | None) -> Ahead[list[Record] | None] | None: ...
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
kept: set[Run[Any]] = set()
KEPT_FOR = 10.0  # seconds into its wait, if its loop has stopped. One dropped unclosed would otherwise live for ever.


class Run(Generic[T]):
    """`pending` is the op that the protocol waits on, or None once it has ended.

    `awaitable` is what a pending call's sync function returned, if that has yet to be awaited. `loop` is the event
    loop that must take its next step, if any must. `ahead` is set if the pending op has been started.

    While a run with a lease awaits that, its effect has ended or has not begun, so it need leave no doubt. `rescue`
    then holds what will finish it if its loop is closed, for one taker.
    """

    pending: Op | None
    awaitable: Awaitable[Any] | None
    loop: asyncio.AbstractEventLoop | None = None
    ahead: Ahead[Any] | None = None
    rescue: list[Callable[[], None]] | None = None
    _result: T
    _started: bool

    def __init__(self, steps: Steps[T], backend: LedgerBackend | None, ask: Asker | None) -> None:
        self._steps = steps
        self.backend = backend
        self._ask = ask
        self._holder: str | None = None
        self._lapsed = False
        self._error: BaseException | None = None
        self._since = time.time_ns()
        self.pending = None
        self.resume(None)

    @property
    def has_holder(self) -> bool:
        return self._holder is not None

    def is_abandoned(self) -> bool:
        """Whether its loop has closed. If it has a rescue, asking starts that instead."""
        if (loop := self.loop) is None or loop.is_running():
            return False
        if not loop.is_closed():
            if time.monotonic() - self._waiting_since > KEPT_FOR:
                kept.discard(self)
            return False
        kept.discard(self)
        if rescue := self.rescue:
            self.loop = None
            with contextlib.suppress(IndexError):  # another thread has taken it
                rescue.pop()()
        return self.loop is not None

    def resume(self, value: Any, error: BaseException | None = None) -> None:
        """Hand the pending op's result, or its exception, to the protocol. Never raises."""
        if error is not None and type(self.pending) is Act and not self._started:
            error, self._lapsed = error if isinstance(error, NotStarted) else NotStarted(error), False
        self._started, self.awaitable, self.ahead = False, None, None
        try:
            op = self._steps.send(value) if error is None else self._steps.throw(error)
            while isinstance(op, (Report, NewToken)):  # these need no thread, so no driver sees them
                op = self._steps.send(self._report(op) if isinstance(op, Report) else uuid.uuid4().hex)
            if not isinstance(self.pending, BOOKKEEPING):  # trips to the ledger in a row are one wait
                self._waiting_since = time.monotonic()
            self.pending = op
            return
        except StopIteration as end:
            self._result = end.value
        except BaseException as raised:
            self._error = unwrapped(raised)
        self.pending = None
        if self._holder:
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
        if self._holder is not None and self.backend is not None:
            self.backend.release(self._holder, self)
            self._holder = None

    def step(self, *, leave_awaitable: bool = False) -> None:
        """Carry out the pending op on this thread."""
        try:
            op = self._begin()
            value = self._perform(op)
            if type(value) is not dict and isinstance(op, (Act, Call)) and inspect.isawaitable(value):
                self.awaitable = value
                if leave_awaitable:
                    return
                value = _on_a_loop_of_its_own(self._await(op))
        except BaseException as error:
            self._complete(None, error)
        else:
            self._complete(value)

    def send_ahead(self) -> Ahead[Any] | None:
        """Start the pending read or write from the running event loop, if it can be. `step` then finishes it."""
        op, backend = self.pending, self.backend
        if backend is None or hook or scope.open_transaction():
            return None
        try:
            if type(op) is Write:
                self.ahead = backend.write_ahead(op, self._holder_for(op))
            elif type(op) is Read:
                self.ahead = backend.read_ahead(op)
        except Exception:  # `step` meets it again, and hands it to the protocol
            return None
        return self.ahead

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

    def _begin(self) -> Op:
        """The op to carry out now."""
        assert self.pending is not None
        if hook:
            self.pending = hook.before(self.pending) or self.pending
        if self._lapsed:  # others may have given the attempt up already
            self._lapsed = False
            raise LedgerError("Writing the intent took longer than the lease, so nothing was sent. Run again.")
        op = self.pending
        if type(op) is Act and op.start_by is not None and self.backend and self.backend.clock() >= op.start_by:
            raise NotStarted(None)
        self._started = True
        return op

    def _complete(self, value: Any, error: BaseException | None = None) -> None:
        if hook and self.pending:
            try:
                hook.after(self.pending, error is not None)
            except BaseException as injected:
                error = injected
        self.resume(value, error)

    def _perform(self, op: Op) -> Any:
        if type(op) is Act or type(op) is Call:
            token = scope.running.set(op)
            try:
                return self._call(op)
            finally:
                scope.running.reset(token)
        if type(op) is Read:
            assert self.backend is not None
            if self.ahead:
                return self.ahead.finish(self._waiting_since)
            seen = self.backend.read(op, self._waiting_since)
            return inside.with_own_writes(op, seen) if (inside := self._transaction()) else seen
        if type(op) is Write:
            return inside.defer(op) if (inside := self._transaction()) else self._write(op)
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

    def _holder_for(self, op: Write) -> str | None:
        """A new one for each intent."""
        assert self.backend is not None
        if op.step != "intent":
            return None
        self.release()
        self._holder = self.backend.take(op.changes[0].old.id, self)
        return self._holder

    def _write(self, op: Write) -> Any:
        assert self.backend is not None
        write = self.ahead.finish if self.ahead else partial(self.backend.write, op, self._holder_for(op))
        if op.step not in ("intent", "outcome"):
            return write(self._waiting_since)
        keeps_lease = False
        try:
            written = write(self._waiting_since)
            keeps_lease = bool(written) == (op.step == "intent")  # the intent is in, or the outcome must be tried again
        finally:
            if not keeps_lease:
                self.release()
        if written and keeps_lease:
            self._lapsed = written[0].lease_until < self.backend.clock()
        return written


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
