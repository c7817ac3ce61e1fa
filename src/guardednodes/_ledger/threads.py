"""The ledger's background threads."""

from __future__ import annotations

import contextlib
import os
import queue
import threading
from collections.abc import Callable
from functools import partial
from typing import Generic, TypeVar

from .._model.errors import LedgerError

T = TypeVar("T")
Inbox = queue.SimpleQueue[Callable[[], None]]

_LINGER = 10.0  # seconds for which a thread waits for another call to make aside
_idle: list[Inbox] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def start(name: str, work: Callable[[], object]) -> threading.Thread:
    """A daemon, so that it never keeps a program from ending."""
    try:
        (thread := threading.Thread(target=work, name=f"guardednodes-{name}", daemon=True)).start()
        return thread
    except RuntimeError as error:
        if error.__context__ and "unlocked lock" in str(error):  # what `threading` makes of a KeyboardInterrupt
            raise error.__context__ from None
        raise LedgerError(
            f"The ledger can't start a thread that it needs ({error}). Call guards before the interpreter "
            "exits, not from atexit, and check the process's limit on threads."
        ) from None


def holding(lock: threading.RLock, work: Callable[[], T]) -> T:
    """For where a `KeyboardInterrupt` may strike: on Python 3.14, one can make a `with` keep its lock."""
    try:
        lock.acquire()
        return work()
    finally:
        try:  # noqa: SIM105 (a context manager would add steps before the release)
            lock.release()
        except RuntimeError:  # it was never ours
            pass


class Aside(Generic[T]):
    """A call on another thread, which nobody has to wait for. Unlike a `Future`, it is safe from signals."""

    def __init__(self, function: Callable[[], T]) -> None:
        self._ended: queue.SimpleQueue[tuple[T] | BaseException] = queue.SimpleQueue()
        try:
            inbox = _idle.pop()
        except IndexError:
            inbox = queue.SimpleQueue()
            start("aside", partial(_serve, inbox))
        inbox.put(partial(self._run, function))

    def _run(self, function: Callable[[], T]) -> None:
        try:
            self._ended.put((function(),))
        except BaseException as error:
            self._ended.put(error)

    def result(self, seconds: float) -> T:
        """Raises `queue.Empty` if it has not ended by then."""
        if isinstance(ended := self._ended.get(timeout=max(seconds, 0.0)), BaseException):
            raise ended
        return ended[0]


def _serve(inbox: Inbox) -> None:
    while True:
        try:
            inbox.get(timeout=_LINGER)()
            _idle.append(inbox)
        except queue.Empty:
            with contextlib.suppress(ValueError):
                return _idle.remove(inbox)
            with contextlib.suppress(queue.Empty):  # somebody has just taken it
                inbox.get(timeout=_LINGER)()
            return
