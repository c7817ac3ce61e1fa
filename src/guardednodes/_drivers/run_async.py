"""The async driver. Ledger I/O and sync callbacks leave the event loop, and cancellation can't cut them short."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import threading
from typing import Any, TypeVar

from .._protocol.ops import Act, Call, Read, Sleep, Steps, Write
from .run import Asker, LedgerBackend, Run

T = TypeVar("T")
_BOOKKEEPING = (Read, Write)


async def drive_async(steps: Steps[T], backend: LedgerBackend | None, ask: Asker | None = None) -> T:
    run = Run(steps, backend, ask)
    while (op := run.pending) is not None:
        if isinstance(op, _BOOKKEEPING):
            await _on_thread(run, is_callback=False)
        elif isinstance(op, (Act, Call)) and not op.is_async and run.awaitable is None:
            await _on_thread(run, is_callback=True)
        elif isinstance(op, (Act, Call, Sleep)):
            await run.step_on_loop()
        else:
            run.step()
    return run.outcome()


async def _on_thread(run: Run[Any], *, is_callback: bool) -> None:
    """Do the pending op, and the bookkeeping after it, in one trip to a thread.

    A thread can't be stopped. So on cancellation, whichever side reaches `baton` second winds the protocol
    up: an effect that finished is recorded as done, and one that had not started as not sent.
    """
    loop = asyncio.get_running_loop()
    arrived: asyncio.Future[None] = loop.create_future()
    baton = threading.Lock()

    def work() -> None:
        if not baton.locked():  # it may have waited for a thread
            run.step(leave_awaitable=True)
        while isinstance(run.pending, _BOOKKEEPING):
            run.step()
        if not baton.acquire(blocking=False):
            _wind_up(run)
        with contextlib.suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(wake)

    def wake() -> None:
        if not arrived.done():
            arrived.set_result(None)

    ledger_threads = run.backend.threads if run.backend else None
    in_context = contextvars.copy_context().run
    job: Any
    if is_callback or ledger_threads is None:
        job = loop.run_in_executor(None, in_context, work)
    else:
        job = ledger_threads.submit(in_context, work)
    try:
        await arrived
    except asyncio.CancelledError:
        if not baton.acquire(blocking=False):
            job = loop.run_in_executor(ledger_threads, contextvars.copy_context().run, _wind_up, run)
        elif is_callback:
            raise  # the callback may take long, and its thread will record how it ended
        await asyncio.shield(asyncio.wrap_future(job))
        raise


def _wind_up(run: Run[Any]) -> None:
    while run.pending is not None:
        if isinstance(run.pending, _BOOKKEEPING):
            run.step()
        else:
            run.resume(None, asyncio.CancelledError())
