"""Connections that are not in use.

Few tries are under way at once, so this needs no limit and no queue. It takes no lock either, since a signal handler
may call `close`.
"""

from __future__ import annotations

import contextlib
from functools import partial
from typing import Generic, Protocol, TypeVar

from .._drivers.timers import aside, timers


class Closable(Protocol):
    def close(self) -> None: ...


C = TypeVar("C", bound=Closable)

IDLE_SECONDS = 300.0  # after which one is closed


class Idle(Generic[C]):
    """Whoever takes a connection, or opens one, notes `closings` first, and gives it back with that."""

    def __init__(self) -> None:
        self.connections: list[C] = []
        self.closings = 0

    def take(self) -> C | None:
        with contextlib.suppress(IndexError):
            timers.cancel(connection := self.connections.pop())
            return connection
        return None

    def give_back(self, connection: C, closings: int) -> None:
        timers.set(connection, IDLE_SECONDS, partial(aside, partial(self._close, connection)))
        self.connections.append(connection)
        if closings != self.closings:
            self._close(connection)

    def _close(self, connection: C) -> None:
        try:
            self.connections.remove(connection)
        except ValueError:  # somebody has taken it
            return
        timers.cancel(connection)
        connection.close()

    def close(self) -> None:
        """Those that are in use are closed as they come back."""
        self.closings += 1
        while connection := self.take():
            connection.close()
