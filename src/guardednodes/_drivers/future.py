"""A result that one thread gives, and that another thread or an event loop waits for."""

from __future__ import annotations

import asyncio
import contextlib
import threading
import weakref
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Generic, Self, TypeVar

from .timers import run_safely

T = TypeVar("T")

# By their loop's id: the waiters that it is about to wake. Only that loop's callback keeps them here.
_waking: weakref.WeakValueDictionary[int, deque[asyncio.Future[None]]] = weakref.WeakValueDictionary()


class Future(Generic[T]):
    """It shares no lock with its waiter, where a `KeyboardInterrupt` can leave that of `concurrent.futures` held."""

    is_done = False
    may_have_landed = False  # it is a write, and was sent with no answer
    _value: T
    _error: BaseException | None = None

    def __init__(self) -> None:
        self._callbacks: list[Callable[[], object]] = []

    def finish(self, value: T) -> Self:
        self._value, self.is_done = value, True
        self._call_back()
        return self

    def fail(self, error: BaseException) -> None:
        self._error, self.is_done = error, True
        self._call_back()

    def then(self, callback: Callable[[], object]) -> None:
        """Call this once it is done, on whichever thread comes second. It must not block."""
        self._callbacks.append(callback)
        if self.is_done:
            self._call_back()

    def _call_back(self) -> None:
        while self._callbacks:
            try:
                callback = self._callbacks.pop()
            except IndexError:  # the other thread has taken it
                return
            run_safely(callback)

    def wait(self, seconds: float = -1) -> None:
        (done := threading.Lock()).acquire()
        self.then(done.release)
        done.acquire(timeout=seconds)

    def result(self) -> T:
        if not self.is_done:
            self.wait()
        if self._error:
            raise self._error
        return self._value

    def arrival(self) -> asyncio.Future[None]:
        """For the running loop to await."""
        waiter = asyncio.get_running_loop().create_future()
        self.then(partial(_wake_soon, waiter))
        return waiter


def _wake_soon(waiter: asyncio.Future[None]) -> None:
    """The waiters of a batch share one callback, since each is a system call."""
    loop = waiter.get_loop()
    if (waiters := _waking.get(id(loop))) is not None:
        waiters.append(waiter)
        if _waking.get(id(loop)) is waiters:
            return
    _waking[id(loop)] = waiters = deque([waiter])
    with contextlib.suppress(RuntimeError):  # it has closed
        loop.call_soon_threadsafe(_wake, id(loop), waiters)


def _wake(loop: int, waiters: deque[asyncio.Future[None]]) -> None:
    _waking.pop(loop, None)
    while waiters:
        if not (waiter := waiters.popleft()).done():
            waiter.set_result(None)
