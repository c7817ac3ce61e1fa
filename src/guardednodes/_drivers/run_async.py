"""The async driver. It never blocks the event loop, and cancellation can't cut a write or a sync callback short.

A read or a write gets one quick try, which the loop awaits. If that fails, a thread sees it through.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from typing import Any, TypeVar

from .._protocol.ops import Act, Call, Sleep, Steps, Write
from . import scope
from .run import BOOKKEEPING, Ahead, Asker, LedgerBackend, Run, kept

T = TypeVar("T")
GRACE = 0.5  # seconds for which a cancelled call waits for its entry to be written. The thread goes on after that.


async def drive_async(steps: Steps[T], backend: LedgerBackend | None, ask: Asker | None = None) -> T:
    if backend and scope.open_transaction():
        await backend.catch_up(is_async=True)
    run = Run(steps, backend, ask)
    run.loop = asyncio.get_running_loop()
    while (op := run.pending) is not None:
        if isinstance(op, BOOKKEEPING):
            if (ahead := run.send_ahead()) and (ahead.trip is None or await _is_answered(run, ahead)):
                run.step()
            else:
                await _on_thread(run, is_callback=False)
        elif isinstance(op, (Act, Call)) and not op.is_async and run.awaitable is None:
            await _on_thread(run, is_callback=True)
        elif not isinstance(op, (Act, Call, Sleep)):
            run.step()
        elif (cancelled := await run.step_on_loop()) and run.pending is not None:
            await _wind_up_on_thread(run)
            raise cancelled
    return run.outcome()


async def _is_answered(run: Run[Any], ahead: Ahead[Any]) -> bool:
    assert ahead.trip is not None
    try:
        if run.has_holder:
            run.rescue = [partial(_rescue, run)]
            kept.add(run)
        await ahead.trip.arrival
        _call_off_rescue(run)
    except GeneratorExit:  # its task was destroyed, so only the rescue can finish it
        raise
    except BaseException as error:
        _call_off_rescue(run)
        if isinstance(error, asyncio.CancelledError):
            await _wind_up_on_thread(run)
        raise
    return ahead.trip.reply is not None and not ahead.is_overdue()


def _call_off_rescue(run: Run[Any]) -> None:
    run.rescue = None
    kept.discard(run)


async def _on_thread(run: Run[Any], *, is_callback: bool) -> None:
    """Do the pending op, and the bookkeeping after it, in one trip to a thread.

    A thread can't be stopped. So on cancellation, whichever side reaches `baton` second winds the protocol
    up: an effect that finished is recorded as done, and one that had not started as not sent.
    """
    loop = asyncio.get_running_loop()
    baton = threading.Lock()

    def is_awaited() -> bool:
        return not (baton.locked() or loop.is_closed())

    def work() -> None:
        if is_awaited():  # it may have waited for a thread
            run.step(leave_awaitable=True)
        while isinstance(run.pending, BOOKKEEPING) and is_awaited():
            run.step()
        if baton.acquire(blocking=False) and not loop.is_closed():
            run.loop = loop
        else:
            _wind_up(run)

    ended = _start(run, work, None if is_callback else _ledger_threads(run))
    try:
        await asyncio.shield(ended)
    except asyncio.CancelledError:
        if not baton.acquire(blocking=False):
            await _wind_up_on_thread(run)
        elif not is_callback:  # a callback may take long, and its thread will record how it ended
            await asyncio.wait([ended], timeout=GRACE)
        raise


async def _wind_up_on_thread(run: Run[Any]) -> None:
    await asyncio.wait([_start(run, lambda: _wind_up(run), _ledger_threads(run))], timeout=GRACE)


def _rescue(run: Run[Any]) -> None:
    assert run.backend is not None
    try:
        run.backend.threads.submit(_wind_up, run)
    except RuntimeError:  # the interpreter is exiting
        run.release()


def _wind_up(run: Run[Any]) -> None:
    """Record what has happened, and start nothing."""
    while (op := run.pending) is not None:
        is_sent = run.ahead and run.ahead.trip and not run.ahead.trip.withdraw()
        if isinstance(op, BOOKKEEPING) and (is_sent or not (isinstance(op, Write) and op.step == "intent")):
            run.step()
        else:
            run.resume(None, asyncio.CancelledError())


def _ledger_threads(run: Run[Any]) -> Executor | None:
    return run.backend.threads if run.backend else None


def _start(run: Run[Any], work: Callable[[], None], threads: Executor | None) -> asyncio.Future[None]:
    """Hand the run to a thread."""
    loop, run.loop = asyncio.get_running_loop(), None
    ended: asyncio.Future[None] = loop.create_future()
    once = threading.Lock()

    def job() -> None:
        if once.acquire(blocking=False):
            try:
                work()
            finally:
                with contextlib.suppress(RuntimeError):  # the loop has closed
                    loop.call_soon_threadsafe(ended.set_result, None)

    in_context = contextvars.copy_context().run
    try:
        threads.submit(in_context, job) if threads else loop.run_in_executor(None, in_context, job)
    except RuntimeError:  # the interpreter is exiting, or no thread can start. Then the pool has kept the job too.
        contextvars.copy_context().run(job)
    return ended
