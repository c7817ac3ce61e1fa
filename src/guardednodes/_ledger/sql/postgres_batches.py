"""Batches on Postgres. An event loop carries its own, and so does a lone thread. A courier carries those of several."""

from __future__ import annotations

import asyncio
import itertools
import select
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from ..._model.errors import LedgerError
from ..forks import ForkAware
from ..patience import time_for_a_batch
from ..threads import Aside
from .batches import Courier, Ticket, next_of, turn_away, wake
from .pool import Pool
from .postgres_connections import Connections, is_direct
from .postgres_sessions import DURABILITY
from .watchdog import watchdog
from .wire import Command, Exchange, Refused, Wire

# A batch soon gives way to a lock, which may be on only one of its rows. One that freezes loses its own locks.
_LIMITS = "set_config('lock_timeout', '100ms', {0}), set_config('idle_in_transaction_session_timeout', '4s', {0})"
_REST_AFTER_REFUSAL, _REST = 0.25, 5.0  # seconds without batches, after one has failed


class PostgresBatches(ForkAware):
    def __init__(self, connections: Connections) -> None:
        from psycopg import capabilities

        self._connections, self._courier = connections, Courier(self._carry)
        self._is_possible = bool(connections.for_batches and capabilities.has_pipeline() and hasattr(select, "poll"))
        self.may_start = False  # the tables have been checked
        self._reset()
        super().__init__()

    def _reset(self) -> None:
        self._lanes: dict[asyncio.AbstractEventLoop, _Lane] = {}  # those that are busy
        self._rests_until = self._connects_at = 0.0

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:
            self._reset()

    def _is_ready(self) -> bool:
        is_resting = time.monotonic() < self._rests_until or self._connections.has_had_to_give_up()
        return self._is_possible and self.may_start and not is_resting

    def carry_alone(self, ticket: Ticket) -> None:
        if self._is_ready() and ticket.board():
            self._carry([ticket])

    def send(self, ticket: Ticket, loop: asyncio.AbstractEventLoop | None) -> bool:
        if not self._is_ready():
            return False
        if loop is None:
            return self._courier.send(ticket)
        if lane := self._lanes.get(loop):
            lane.waiting.append(ticket)
            return True
        for closed in [other for other in list(self._lanes) if other.is_closed()]:
            if lane := self._lanes.pop(closed, None):
                lane.abandon()
        _Lane(loop, self._lanes, self._trip).start(ticket)
        return True

    def _trip(self, batch: list[Ticket]) -> tuple[int, Exchange[bool]] | None:
        """A socket, and the exchange that settles the batch on it. None if no connection is ready."""
        pool = self._connections.for_batches
        assert pool is not None
        if (lent := pool.lend()) is None:
            self._connect_aside()
            for ticket in batch:
                ticket.is_harmless = True
            return None
        return lent[0].socket, self._using(*lent, batch)

    def _using(self, wire: Wire, give_back: Callable[[], None], batch: list[Ticket]) -> Exchange[bool]:
        try:
            yield from _settle(wire, batch)
        except BaseException as error:
            wire.close()
            if not isinstance(error, Exception):
                raise
            for ticket in batch:
                ticket.is_harmless |= isinstance(error, Refused)
            self._rests_until = time.monotonic() + (_REST_AFTER_REFUSAL if isinstance(error, Refused) else _REST)
            return False
        give_back()
        return True

    def _connect_aside(self) -> None:
        """Meanwhile, calls go alone."""

        def add(pool: Pool[Wire]) -> None:
            try:
                pool.add(self._open)
                watchdog.trim(pool)
                self._connects_at = 0.0
            except Exception:  # the calls' own connections explain it
                self._rests_until = time.monotonic() + _REST

        if (pool := self._connections.for_batches) and time.monotonic() >= self._connects_at:
            self._connects_at = time.monotonic() + _REST
            try:
                Aside(partial(add, pool))
            except LedgerError:
                self._rests_until = self._connects_at

    def _open(self) -> Wire:
        connection = self._connections.open()
        try:
            if has_session := is_direct(connection):
                connection.execute(f"SELECT {_LIMITS.format('false')}".encode(), prepare=False)
            return Wire(connection, has_session=has_session)
        except BaseException:
            connection.close()
            raise

    def _carry(self, batch: list[Ticket]) -> bool:
        if (trip := self._trip(batch)) is None:
            return False
        (socket, exchange), poll = trip, select.poll()
        try:
            has_more = next(exchange)
            while True:
                poll.register(socket, select.POLLIN | select.POLLOUT * has_more)
                is_ready = poll.poll(time_for_a_batch() * 1000)
                has_more = next(exchange) if is_ready else exchange.throw(TimeoutError)
        except StopIteration as end:
            return bool(end.value)
        finally:
            exchange.close()  # after an interrupt


class _Lane:
    """One event loop's batches, each after the last, until none is waiting. It is no task, so nothing cancels it."""

    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        lanes: dict[asyncio.AbstractEventLoop, _Lane],
        trip: Callable[[list[Ticket]], tuple[int, Exchange[bool]] | None],
    ) -> None:
        self.waiting: deque[Ticket] = deque()
        self._loop, self._lanes, self._trip = loop, lanes, trip

    def start(self, first: Ticket) -> None:
        self.waiting.append(first)
        self._next()

    def abandon(self) -> None:
        self._exchange.close()

    def _next(self) -> None:
        self._lanes.pop(self._loop, None)
        while not (batch := list(filter(Ticket.board, tickets := next_of(self.waiting.popleft)))):
            wake(ticket.arrival for ticket in tickets)
            if not self.waiting:
                return None
        self._tickets = tickets
        if (trip := self._trip(batch)) is None:
            return self._end(is_well=False)
        self._socket, self._exchange = trip
        self._lanes[self._loop] = self
        return self._step()

    def _step(self, error: type[Exception] | None = None) -> None:
        """The loop watches the socket only between steps, since libpq may close it in one."""
        is_well = False
        try:
            has_more = self._exchange.throw(error) if error else next(self._exchange)
        except StopIteration as end:
            is_well = end.value
        except BaseException:  # such as a KeyboardInterrupt
            self._end(is_well=False)
            raise
        else:
            self._timer = self._loop.call_later(time_for_a_batch(), self._ready, has_more, TimeoutError)
            self._loop.add_reader(self._socket, self._ready, has_more)
            if has_more:
                self._loop.add_writer(self._socket, self._ready, has_more)
            return
        self._end(is_well=is_well)

    def _ready(self, had_more: bool, error: type[Exception] | None = None) -> None:
        self._timer.cancel()
        self._loop.remove_reader(self._socket)
        if had_more:
            self._loop.remove_writer(self._socket)
        self._step(error)

    def _end(self, *, is_well: bool) -> None:
        wake(ticket.arrival for ticket in self._tickets + ([] if is_well else turn_away(self.waiting.popleft)))
        self._next()


def _settle(wire: Wire, batch: list[Ticket]) -> Exchange[None]:
    """Its writes are one transaction, in which one that is called off has changed nothing.

    That holds by itself for a single statement. For several it has to be checked, which takes a second round trip.
    """
    queries = [ticket for ticket in batch if ticket.sync is None]
    writes = [ticket for ticket in batch if ticket.sync is not None]
    while queries or writes:
        is_checked = any(len(ticket.statements) > 1 for ticket in writes)
        opening = _opening(wire, writes, is_checked=is_checked)
        statements = [statement[:2] for ticket in (*queries, *writes) for statement in ticket.statements]
        results = iter((yield from wire.exchange([*opening, *statements]))[len(opening) :])
        for ticket in queries:  # they came first, so they saw nothing that may yet be rolled back
            ticket.reply = wire.rows(ticket.statements[0].sql, next(results))
        tried = [(it, *_outcome(it, results)) for it in writes]
        if is_checked:
            is_spoilt = any(has_changed and not is_made for _, is_made, has_changed in tried)
            yield from wire.exchange([("ROLLBACK" if is_spoilt else "COMMIT", ())])
            if is_spoilt and len(writes) > 1:  # one that failed may have lost to a neighbour, so it asks again alone
                for ticket, is_made, _ in tried:
                    ticket.is_harmless = not is_made
                queries, writes = [], [ticket for ticket, is_made, _ in tried if is_made]
                continue
        for ticket, is_made, _ in tried:
            ticket.reply = is_made
        return


def _opening(wire: Wire, writes: list[Ticket], *, is_checked: bool) -> list[Command]:
    settings = [] if wire.has_session else [_LIMITS.format("true")]
    settings += [DURABILITY[any(ticket.sync for ticket in writes)]] if writes else []
    return [(sql, ()) for sql in ["BEGIN"] * is_checked + [f"SELECT {', '.join(settings)}"] * bool(settings)]


def _outcome(ticket: Ticket, results: Any) -> tuple[bool, bool]:
    """Whether each statement that had to touch a row did, and whether any did."""
    counts = [result.command_tuples for result in itertools.islice(results, len(ticket.statements))]
    is_made = all(count or not statement.required for statement, count in zip(ticket.statements, counts, strict=True))
    return is_made, any(counts)
