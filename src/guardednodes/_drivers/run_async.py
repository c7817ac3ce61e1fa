"""The async driver. It never blocks the event loop, and cancellation can't cut a write or a sync callback short."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import threading
import time
from functools import partial
from typing import Any, TypeVar

from .._protocol.ops import Act, Call, Sleep, Steps
from . import scope
from .future import Future
from .run import OF_THE_LEDGER, Asker, LedgerBackend, Run, kept

T = TypeVar("T")
GRACE = 0.5  # seconds for which a cancelled call waits for its entry to be written. The write goes on after that.


async def drive_async(steps: Steps[T], backend: LedgerBackend | None, ask: Asker | None = None) -> T:
    if backend and scope.open_transaction():
        await backend.catch_up(is_async=True)
    run = Run(steps, backend, ask)
    run.loop = asyncio.get_running_loop()
    while (op := run.pending) is not None:
        if isinstance(op, OF_THE_LEDGER):
            if request := run.send():
                await _answer_to(request, run)
                run.step()
        elif _is_for_a_thread(run):
            await _on_thread(run)
        elif not isinstance(op, (Act, Call, Sleep)):
            run.step()
        elif (cancelled := await run.step_on_loop()) and run.pending is not None:
            await _wind_up(run)
            raise cancelled
    return run.outcome()


def _is_for_a_thread(run: Run[Any]) -> bool:
    return isinstance(run.pending, (Act, Call)) and not run.pending.is_async and run.awaitable is None


async def _answer_to(request: Future[Any], run: Run[Any]) -> None:
    if request.is_done:
        return
    if run.lease:
        run.rescue, kept[run] = [partial(contextvars.copy_context().run, run.wind_up)], time.monotonic()
    try:
        await request.arrival()
    except asyncio.CancelledError:
        _call_off_rescue(run)
        await _wind_up(run)
        raise
    _call_off_rescue(run)  # but not if its task is destroyed, since only the rescue can finish it then


def _call_off_rescue(run: Run[Any]) -> None:
    run.rescue = None
    kept.pop(run, None)


async def _wind_up(run: Run[Any]) -> None:
    await asyncio.wait([run.wind_up().arrival()], timeout=GRACE)


async def _on_thread(run: Run[Any]) -> None:
    """Run a sync callback, and the reads, writes and sync callbacks after it, on a thread.

    A thread can't be stopped. So on cancellation, whichever side reaches `baton` second winds the protocol
    up: an effect that finished is recorded as done, and one that had not started as not sent.
    """
    loop, run.loop = asyncio.get_running_loop(), None
    baton, once, ended = threading.Lock(), threading.Lock(), loop.create_future()

    def is_awaited() -> bool:
        return not (baton.locked() or loop.is_closed())

    def work() -> None:
        if not once.acquire(blocking=False):
            return
        # It may have waited so long for a thread that it must look for a pause again. Then it must not queue again.
        while (isinstance(run.pending, OF_THE_LEDGER) or _is_for_a_thread(run)) and is_awaited():
            run.step(leave_awaitable=True)
        if baton.acquire(blocking=False) and not loop.is_closed():
            run.loop = loop
        else:
            run.wind_up().wait()
        with contextlib.suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(ended.set_result, None)

    try:
        loop.run_in_executor(None, contextvars.copy_context().run, work)
    except RuntimeError:  # the interpreter is exiting, or no thread can start. Then the pool has kept the job too.
        contextvars.copy_context().run(work)
    try:
        await asyncio.shield(ended)
    except asyncio.CancelledError:
        if not baton.acquire(blocking=False):
            await _wind_up(run)
        raise
