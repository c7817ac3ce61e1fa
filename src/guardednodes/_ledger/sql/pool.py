"""Lending connections out, for either database.

A signal handler can raise between any two steps of the main thread, or call `close` there. So `close` takes no
lock, and a turn can't be lost: it is counted apart from the connections, and taken and returned by single calls into C.
"""

from __future__ import annotations

import contextlib
import queue
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Generic, Protocol, TypeVar

from ..patience import TryAgain, Wait


class Closable(Protocol):
    def close(self) -> None: ...


C = TypeVar("C", bound=Closable)
T = TypeVar("T")


class Pool(Generic[C]):
    """Up to `size` connections, made as they are needed. One whose work raised is closed, unless `keeps` says not."""

    def __init__(self, size: int, crowded: str, keeps: Callable[[BaseException], bool] = lambda _: False) -> None:
        self._size, self._crowded, self._keeps = size, crowded, keeps
        self._idle: list[tuple[C, float]] = []  # each with when it was last used, oldest first
        self._closings = 0
        self._fill()

    def _fill(self) -> None:
        self._door = threading.RLock()  # or a thread that returns a turn would take it again before any waiter woke
        self._turns: queue.SimpleQueue[None] = queue.SimpleQueue()
        for _ in range(self._size):
            self._turns.put(None)

    def use(self, work: Callable[[C], T], connect: Callable[[], C], wait: Wait) -> T:
        turn: list[None] = []
        try:
            self.take_turn(turn, wait)
            closings, connection = self._closings, self.take_idle() or connect()
            try:
                result = work(connection)
            except BaseException as error:
                self._give_back(connection, closings) if self._keeps(error) else connection.close()
                raise
            self._give_back(connection, closings)
            return result
        finally:
            if turn:
                self._turns.put(None)

    def take_turn(self, turn: list[None], wait: Wait) -> None:
        """Puts it in `turn`, with no step between taking it and having it."""
        while (left := wait.left()) > 0:
            try:
                if self._door.acquire(timeout=left):
                    turn.extend(map(self._turns.get, [True], [max(wait.left(), 0.0)]))
                    wait.left()  # its time may have been moved on while it waited
                    return
            except queue.Empty:
                continue
            finally:
                try:  # noqa: SIM105 (a context manager would add steps before the release)
                    self._door.release()
                except RuntimeError:  # it was never ours
                    pass
        raise TryAgain(self._crowded)

    def end_turn(self, turn: list[None], *, in_child: bool) -> None:
        """After a fork. The threads that were waiting in the parent have no part in the child's queue."""
        while turn:
            self._turns.put(turn.pop())
        if in_child:
            self._fill()

    def add(self, connect: Callable[[], C]) -> None:
        """Make an idle connection, for whoever wants one by then."""
        closings = self._closings
        self._give_back(connect(), closings)

    def take_idle(self) -> C | None:
        """For one who has a turn, or whose pool has no use for turns."""
        return self._pop(-1)

    def lend(self) -> tuple[C, Callable[[], None]] | None:
        """An idle connection, and what gives it back."""
        closings, connection = self._closings, self._pop(-1)
        return None if connection is None else (connection, partial(self._give_back, connection, closings))

    def _give_back(self, connection: C, closings: int) -> None:
        if closings != self._closings or len(self._idle) >= self._size:
            return connection.close()
        self._idle.append((connection, time.monotonic()))
        if closings != self._closings:
            self.close_idle()

    def _pop(self, index: int) -> C | None:
        try:
            return self._idle.pop(index)[0]
        except IndexError:
            return None

    def close_idle(self, for_seconds: float = 0.0) -> None:
        with contextlib.suppress(IndexError):
            while self._idle[0][1] <= time.monotonic() - for_seconds and (connection := self._pop(0)):
                connection.close()

    def close(self) -> None:
        """Those that are in use are closed as they come back."""
        self._closings += 1
        self.close_idle()
