"""Sharing one sync and one round trip among the calls that want the database at the same moment.

A batch holds whatever came while the last one was under way, so nobody waits for one to fill. It is a single quick
try, with no rules of its own. A call that it does not settle goes on alone, under the rules in `patience.py`.
"""

from __future__ import annotations

import asyncio
import contextlib
import math
import queue
import threading
import time
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from ..._model.errors import LedgerError
from .. import threads
from ..forks import ForkAware
from .database import Statement

Contents: TypeAlias = tuple[Sequence[Statement], bool | None]
MOST = 256  # calls in one batch
_MOST_STATEMENTS, _MOST_BYTES = 8, 65_536  # of each
_LINGER = 2.0  # seconds for which the thread waits for another call


class Ticket:
    """One call's place in a batch.

    `fill` gives its statements, and whether to sync them, or None for a query. It is called as the batch is formed,
    so that a lease does not run down in the queue. `reply` is the rows, or whether the write was made, all or none.
    It stays None if the batch did not settle it.
    """

    __slots__ = ("_claims", "_fill", "arrival", "boarded_at", "is_harmless", "reply", "statements", "sync")

    def __init__(self, fill: Callable[[], Contents], loop: asyncio.AbstractEventLoop | None) -> None:
        self.arrival: Any = loop.create_future() if loop else queue.SimpleQueue()
        self.reply: Any = None
        self.is_harmless = False  # it was sent, and it is certain that nothing of it was written
        self._fill = fill
        self._claims: list[str] = []  # the first counts: whoever would send it, or its caller, who has given up

    @property
    def is_query(self) -> bool:
        return self.sync is None

    def board(self) -> bool:
        """False if it must go alone. A long or a large write would hold the others up."""
        with contextlib.suppress(Exception):  # its caller meets that again
            self.statements, self.sync = self._fill()
            sizes = [len(value) for statement in self.statements for value in statement.params if type(value) is bytes]
            if 0 < len(self.statements) <= _MOST_STATEMENTS and sum(sizes) <= _MOST_BYTES:
                self.boarded_at = time.monotonic()
                self._claims.append("sender")
                return self._claims[0] == "sender"
        self.withdraw()
        return False

    def withdraw(self) -> bool:
        """Stop it if it has not been sent. Gives True if nothing of it has been written, or will be."""
        self._claims.append("caller")
        return self._claims[0] == "caller" or self.is_harmless


def _next_of(waiting: Callable[[], Ticket], most: float = MOST) -> list[Ticket]:
    """`waiting` raises when there are no more."""
    tickets: list[Ticket] = []
    with contextlib.suppress(IndexError, queue.Empty):
        while len(tickets) < most:
            tickets.append(waiting())
    return tickets


def _turn_away(waiting: Callable[[], Ticket]) -> list[Ticket]:
    """After a batch has failed. Those behind it would only use their time up in turn."""
    for ticket in (tickets := _next_of(waiting, math.inf)):
        ticket.withdraw()
    return tickets


def wake(arrivals: Iterable[asyncio.Future[None]]) -> None:
    """On their loop."""
    for arrival in arrivals:
        if not arrival.done():
            arrival.set_result(None)


class Courier(ForkAware):
    """A thread that carries batches, so that no signal to a caller can strand the others.

    `carry` sets the tickets' replies, and gives False if the database is in trouble.
    """

    def __init__(self, carry: Callable[[list[Ticket]], bool]) -> None:
        self._carry = weakref.WeakMethod(carry)  # a ledger that is dropped lets go of its database at once
        self._reset()
        super().__init__()

    def _reset(self) -> None:
        self._queue: queue.SimpleQueue[Ticket] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:
            self._reset()

    def send(self, ticket: Ticket) -> bool:
        self._queue.put(ticket)
        if self._thread is None or not self._thread.is_alive():  # a second one would do no harm
            try:
                self._thread = threads.start("batches", self._serve)
            except LedgerError:
                return not ticket.withdraw()
        return True

    def _serve(self) -> None:
        while True:
            try:
                first = self._queue.get(timeout=_LINGER)
            except queue.Empty:
                self._thread = None
                if self._queue.empty():
                    return
                continue
            self._carry_and_deliver([first, *_next_of(self._queue.get_nowait)])
            del first  # it holds payloads

    def _carry_and_deliver(self, tickets: list[Ticket]) -> None:
        is_well, batch = False, list(filter(Ticket.board, tickets))
        try:
            is_well = not batch or ((carry := self._carry()) is not None and carry(batch))
        except Exception:  # each call meets it again alone, and explains it
            is_well = False
        finally:
            _deliver(tickets if is_well else tickets + _turn_away(self._queue.get_nowait))


def _deliver(tickets: Iterable[Ticket]) -> None:
    by_loop = defaultdict(list)
    for ticket in tickets:
        if isinstance(ticket.arrival, queue.SimpleQueue):
            ticket.arrival.put(None)
        else:
            by_loop[ticket.arrival.get_loop()].append(ticket.arrival)
    for loop, arrivals in by_loop.items():
        with contextlib.suppress(RuntimeError):  # it has closed
            loop.call_soon_threadsafe(wake, arrivals)
