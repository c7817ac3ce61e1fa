"""Ending the waits on Postgres that psycopg would never end.

A peer that goes silent but still acknowledges packets defeats every timeout in libpq and the kernel. So one thread, for
the whole process, looks after the statements that are under way. It asks the server to cancel one that is nearly out of
time, which frees a backend that is waiting for a lock, and then shuts its socket down.
"""

from __future__ import annotations

import contextlib
import queue
import socket
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from ..._model.errors import LedgerError
from .. import threads
from ..forks import ForkAware
from .pool import Pool

if TYPE_CHECKING:
    from psycopg import Connection

T = TypeVar("T")

IDLE_SECONDS = 300.0  # after which a pooled connection is closed
_TICK = 0.025
_TIME_TO_CANCEL = 0.5
_PROMPT = 1.5


class Watch:
    """A statement, or a transaction, that must be over by `ends`, or just after if its cancel needs the time."""

    def __init__(self, ends: float) -> None:
        self.ends = ends
        self.cancel_at = ends - min(_TIME_TO_CANCEL, (ends - time.monotonic()) / 4)
        self.has_fired = False
        self._heard_at = time.monotonic()

    def note_answer(self) -> None:
        """A transaction whose statements are answered promptly may be of any length."""
        took, self._heard_at = time.monotonic() - self._heard_at, time.monotonic()
        if took < _PROMPT and not self.has_fired:
            self.ends, self.cancel_at = self.ends + took, self.cancel_at + took


class _Watchdog(ForkAware):
    def __init__(self) -> None:
        self._reset()
        super().__init__()

    def _reset(self) -> None:
        self._watched: dict[Watch, tuple[Connection[Any] | None, socket.socket]] = {}
        self._pools: list[weakref.ref[Pool[Any]]] = []
        self._lock = threading.RLock()
        self._bell: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._is_running = self._is_asleep = False

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:
            for _, copy in self._watched.values():
                copy.close()
            self._reset()

    def trim(self, pool: Pool[Any]) -> None:
        """Close this pool's idle connections from time to time."""

        def add() -> None:
            self._pools = [*(known for known in self._pools if known() not in (None, pool)), weakref.ref(pool)]

        threads.holding(self._lock, add)

    def run(self, work: Callable[[], T], connection: Connection[Any], watch: Watch) -> T:
        copy = _copy_of(connection.fileno())
        try:
            threads.holding(self._lock, partial(self._add, watch, connection, copy))
            return work()
        finally:
            threads.holding(self._lock, partial(self._remove, watch, copy))

    @contextlib.contextmanager
    def cutting_off(self, descriptor: int, watch: Watch) -> Iterator[None]:
        """For any driver's connection. Nothing is cancelled first."""
        copy = _copy_of(descriptor)
        try:
            threads.holding(self._lock, partial(self._add, watch, None, copy))
            yield
        finally:
            threads.holding(self._lock, partial(self._remove, watch, copy))

    def _add(self, watch: Watch, connection: Connection[Any] | None, copy: socket.socket) -> None:
        if not self._is_running:
            threads.start("watchdog", self._look_after)
            self._is_running = True
        self._watched[watch] = connection, copy
        if self._is_asleep:
            self._is_asleep = False
            self._bell.put(None)

    def _remove(self, watch: Watch, copy: socket.socket) -> None:
        self._watched.pop(watch, None)
        copy.close()

    def _look_after(self) -> None:
        while True:
            with self._lock:
                self._fire(time.monotonic())
                self._is_asleep = not self._watched
            self._trim()
            if self._is_asleep:
                with contextlib.suppress(queue.Empty):
                    self._bell.get(timeout=IDLE_SECONDS / 10)
            time.sleep(_TICK)

    def _fire(self, now: float) -> None:
        for watch, (connection, copy) in list(self._watched.items()):
            if now >= watch.cancel_at and not watch.has_fired:
                watch.has_fired, watch.ends = True, max(watch.ends, now + _TIME_TO_CANCEL / 2)
                with contextlib.suppress(LedgerError):
                    threads.Aside(partial(cancel, connection))
            elif now >= watch.ends:
                with contextlib.suppress(OSError):
                    copy.shutdown(socket.SHUT_RDWR)
                del self._watched[watch]

    def _trim(self) -> None:
        for known in self._pools:
            if pool := known():
                pool.close_idle(IDLE_SECONDS)


def _copy_of(descriptor: int) -> socket.socket:
    """libpq closes a broken socket by itself, and its number may then go to another."""
    return socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM)


def cancel(connection: Connection[Any] | None) -> None:
    from psycopg import capabilities

    if connection and capabilities.has_cancel_safe():  # an older libpq's way can hang
        connection.cancel_safe(timeout=2 * _TIME_TO_CANCEL)


watchdog = _Watchdog()
