"""Batches on Postgres. An event loop carries its own, and so does a lone thread. A courier carries those of several."""

from __future__ import annotations

import asyncio
import contextlib
import select
import time
from collections import deque
from collections.abc import Callable
from functools import lru_cache, partial
from itertools import islice
from typing import TypeAlias
from weakref import WeakValueDictionary

from ..._model.errors import LedgerError
from ..forks import ForkAware
from ..patience import time_for_a_batch
from ..threads import Aside
from .batches import MOST, Courier, Ticket, wake
from .pool import Pool
from .postgres_connections import Connections, is_direct
from .postgres_sessions import DURABILITY
from .watchdog import watchdog
from .wire import Command, Exchange, Refused, Wire

# A batch soon gives way to a lock, which may be on only one of its rows.
_LIMITS = "set_config('lock_timeout', '100ms', {0})"
_LOST_RACE = "guardednodes: another worker came first, so this one will look again"
_MOST_SENDINGS = 4  # of one batch, each without the write that spoilt the last
_REST_AFTER_REFUSAL, _REST = 0.25, 5.0  # seconds without batches, after one has failed
# The busy ones, by their loop's id. Only its loop keeps a lane alive, so one that is closed or dropped takes it along.
_Lanes: TypeAlias = "WeakValueDictionary[int, _Lane]"


class PostgresBatches(ForkAware):
    def __init__(self, connections: Connections) -> None:
        from psycopg import capabilities

        self._connections, self._courier = connections, Courier(self._carry)
        self._is_possible = bool(connections.for_batches and capabilities.has_pipeline() and hasattr(select, "poll"))
        self.may_start = False  # the tables have been checked
        self._reset()
        super().__init__()

    def _reset(self) -> None:
        self._lanes: _Lanes = WeakValueDictionary()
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
        if lane := self._lanes.get(id(loop)):
            lane.waiting.append(ticket)
            return True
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
            self._close(wire, is_silent=isinstance(error, TimeoutError))
            if not isinstance(error, Exception):
                raise
            for ticket in batch:
                ticket.is_harmless |= isinstance(error, Refused)
            self._rests_until = time.monotonic() + (_REST_AFTER_REFUSAL if isinstance(error, Refused) else _REST)
            return False
        give_back()
        return True

    def _close(self, wire: Wire, *, is_silent: bool) -> None:
        if is_silent:
            with contextlib.suppress(LedgerError):
                Aside(wire.give_up)
                return
        wire.close()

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
        socket, exchange = trip
        try:
            has_more = next(exchange)
            while True:
                is_ready = _is_ready_within(time_for_a_batch(), socket, has_more=has_more)
                has_more = next(exchange) if is_ready else exchange.throw(TimeoutError)
        except StopIteration as end:
            return bool(end.value)
        finally:
            exchange.close()  # after an interrupt


def _is_ready_within(seconds: float, socket: int, *, has_more: bool) -> bool:
    poll = select.poll()
    poll.register(socket, select.POLLIN | select.POLLOUT * has_more)
    return bool(poll.poll(seconds * 1000))


class _Lane:
    """One event loop's batches, each after the last, until none is waiting. It is no task, so nothing cancels it."""

    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        lanes: _Lanes,
        trip: Callable[[list[Ticket]], tuple[int, Exchange[bool]] | None],
    ) -> None:
        self.waiting: deque[Ticket] = deque()  # each stays until it is woken, so that an interrupt strands none
        self._loop, self._lanes, self._trip = loop, lanes, trip
        self._taken = 0  # how many of the first of those are in the batch
        self._exchange: Exchange[bool] | None = None
        self._watched: int | None = None
        self._has_more, self._heard_at = False, time.monotonic()

    def start(self, first: Ticket) -> None:
        self._look_in_later()
        self._lanes[id(self._loop)] = self
        self.waiting.append(first)
        self._next()

    def _next(self) -> None:
        while self.waiting:
            self._taken = min(len(self.waiting), MOST)
            if not (batch := list(filter(Ticket.board, list(islice(self.waiting, self._taken))))):
                self._deliver(is_well=True)
            elif (trip := self._trip(batch)) is None:
                self._deliver(is_well=False)
            else:
                self._socket, self._exchange = trip
                if self._is_waiting_after_a_step():
                    return
        self._end()

    def _is_waiting_after_a_step(self) -> bool:
        """The loop watches the socket only between steps, since libpq may close it in one."""
        assert self._exchange is not None
        try:
            self._has_more = next(self._exchange)
        except StopIteration as end:
            self._deliver(is_well=end.value)
            return False
        self._watched, self._heard_at = self._socket, time.monotonic()
        self._loop.add_reader(self._socket, self._ready)
        if self._has_more:
            self._loop.add_writer(self._socket, self._ready)
        return True

    def _ready(self) -> None:
        self._stop_watching()
        if not self._is_waiting_after_a_step():
            self._next()

    def _stop_watching(self) -> None:
        if self._watched is not None:
            self._loop.remove_reader(self._watched)
            if self._has_more:
                self._loop.remove_writer(self._watched)
            self._watched = None

    def _look_in_later(self) -> None:
        self._timer = self._loop.call_later(time_for_a_batch() / 4, self._look_in)

    def _look_in(self) -> None:
        """It ends a lane that has gone silent, whether its server has or an interrupt cut one of its steps short."""
        self._look_in_later()
        if self._watched is not None and _is_ready_within(0, self._watched, has_more=self._has_more):
            self._ready()  # it was the loop that was slow
        if self._lanes.get(id(self._loop)) is not self:
            self._timer.cancel()
            return
        if time.monotonic() < self._heard_at + time_for_a_batch():
            return
        self._stop_watching()
        if self._exchange:
            with contextlib.suppress(StopIteration, TimeoutError):
                self._exchange.throw(TimeoutError)
        self._deliver(is_well=False)
        self._end()

    def _deliver(self, *, is_well: bool) -> None:
        """After a failure, those behind the batch are turned away, since they would only use their time up in turn."""
        tickets = list(islice(self.waiting, self._taken if is_well else None))
        wake(ticket.arrival for ticket in tickets)
        for _ in tickets:
            self.waiting.popleft().withdraw()

    def _end(self) -> None:
        self._lanes.pop(id(self._loop), None)
        self._timer.cancel()


def _settle(wire: Wire, batch: list[Ticket]) -> Exchange[None]:
    """Its writes are one transaction, in one round trip, so no lock is held while an event loop is busy elsewhere.

    A single statement that is called off has changed nothing. One of several has to fail the whole transaction. Its
    call then goes on alone, and the rest are sent again.
    """
    queries = [ticket for ticket in batch if ticket.is_query]
    writes = [ticket for ticket in batch if not ticket.is_query]
    for _ in range(_MOST_SENDINGS):
        opening = _opening(wire, writes)
        owned = [(ticket, command) for ticket in (*queries, *writes) for command in _commands(ticket)]
        loser = None
        try:
            results = (yield from wire.exchange([*opening, *(command for _, command in owned)]))[len(opening) :]
        except Refused as refusal:
            if _LOST_RACE.encode() not in refusal.message:
                raise
            results = refusal.results[len(opening) :]
            loser = owned[len(results)][0]
        for ticket, result in zip(queries, results, strict=False):  # they came first, so saw nothing uncommitted
            ticket.reply = wire.rows(ticket.statements[0].sql, result)
        if loser is None:
            for (ticket, _), result in zip(owned[len(queries) :], results[len(queries) :], strict=True):
                first, *more = ticket.statements
                is_unchecked = first.required and not more  # the server checks only one of several
                ticket.reply = not is_unchecked or bool(result.command_tuples)
            return
        loser.is_harmless, queries = True, []
        if not (writes := [ticket for ticket in writes if ticket is not loser]):
            return
    for ticket in writes:
        ticket.is_harmless = True


def _opening(wire: Wire, writes: list[Ticket]) -> list[Command]:
    settings = [] if wire.has_session else [_LIMITS.format("true")]
    settings += [DURABILITY[any(ticket.sync for ticket in writes)]] if writes else []
    return [(f"SELECT {', '.join(settings)}", ())] if settings else []


def _commands(ticket: Ticket) -> list[Command]:
    is_one_of_several = len(ticket.statements) > 1
    return [(_or_fail(it.sql) if is_one_of_several and it.required else it.sql, it.params) for it in ticket.statements]


@lru_cache(maxsize=512)
def _or_fail(sql: str) -> str:
    """Plain SQL can raise no error of its own, so this makes one that explains itself in the server's log."""
    check = f"CAST(CASE count(*) WHEN 0 THEN '{_LOST_RACE}' ELSE '1' END AS int)"
    return f"WITH touched AS ({sql} RETURNING 1) SELECT {check} FROM touched"
