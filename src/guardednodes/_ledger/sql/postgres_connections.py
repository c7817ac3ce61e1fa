"""Running work on some connection to Postgres, within a time limit, and saying what went wrong with no secret in it."""

from __future__ import annotations

import asyncio
import contextlib
import queue
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from ..._model.errors import LedgerError
from ..forks import ForkAware
from ..patience import TryAgain, Wait
from ..threads import Aside
from . import urls
from .pool import Pool
from .postgres_sessions import PsycopgLink
from .sessions import done
from .watchdog import Watch, watchdog

if TYPE_CHECKING:
    from psycopg import Connection
    from psycopg_pool import ConnectionPool

T = TypeVar("T")
Work = Callable[["Connection[Any]", Watch], T]

POOL_SIZE = 8
_MOST_TRANSACTIONS = 16
_WARY_FOR = 10.0  # seconds
_CONNECTION_DEFAULTS = {
    "connect_timeout": 4,  # for each host of several
    "tcp_user_timeout": 10_000,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "application_name": "guardednodes",
    "client_encoding": "UTF8",
}
_NO_ANSWER = "it did not answer in time, so it is unreachable, overloaded or locked"
_inherited: list[object] = []  # a parent's connections: closing one in a child would cut the parent off


class CalledOff(Exception):
    """Raised by work to roll its transaction back. The connection is none the worse."""


def is_direct(connection: Connection[Any]) -> bool:
    """Whether it has a session of its own. A pooler gives itself away by the process id that it makes up."""
    from psycopg import Cursor, rows

    pid = Cursor(connection, row_factory=rows.scalar_row).execute("SELECT pg_backend_pid()", prepare=False).fetchone()
    return pid == connection.info.backend_pid


class Connections(ForkAware):
    """Calls use the user's pool, or else one of the ledger's own. Renewals always have a connection to themselves."""

    def __init__(self, source: str | ConnectionPool[Any], schema: str) -> None:
        import psycopg

        self._psycopg = psycopg
        self._theirs = None if isinstance(source, str) else source
        self._parameters = urls.parse(source) if isinstance(source, str) else self._parameters_of(source)
        self.where = f"{urls.describe(self._parameters) if self._parameters else repr(source)} (schema {schema})"
        self._has_connected = False
        self._wary_until = 0.0
        self._make_pools()
        super().__init__()

    def _parameters_of(self, pool: ConnectionPool[Any]) -> dict[str, Any]:
        """Those that a pool has as constants."""
        parameters: dict[str, Any] = {}
        with contextlib.suppress(Exception):
            parameters |= urls.parse(pool.conninfo) if isinstance(pool.conninfo, str) else {}
        return parameters | (pool.kwargs if isinstance(pool.kwargs, dict) else {})

    def _make_pools(self) -> None:
        crowded = self._message(_NO_ANSWER)
        self._pools: list[
            Pool[Any]
        ] = [  # for calls and renewals; idle ones for sync and async transactions, and batches
            Pool(size, crowded, keeps=lambda error: isinstance(error, CalledOff))
            for size in (POOL_SIZE, 1, POOL_SIZE, POOL_SIZE, POOL_SIZE)
        ]
        self._places = threading.Semaphore(_MOST_TRANSACTIONS)
        self._finalizers = [weakref.finalize(self, pool.close) for pool in self._pools]

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:
            _inherited.extend(finalizer.detach() for finalizer in self._finalizers)
            self._make_pools()

    def close(self) -> None:
        self._has_connected = False
        for pool in self._pools:
            pool.close()

    def has_had_to_give_up(self) -> bool:
        """On some statement, lately."""
        return time.monotonic() < self._wary_until

    def use(self, work: Work[T], wait: Wait) -> T:
        errors, pool = self._psycopg.errors, self._pools[wait.is_renewal]
        try:
            if self._theirs is None or wait.is_renewal:
                connect = partial(self._connect, wait)
                return pool.use(lambda it: self._watched(work, it, Watch(wait.try_ends())), connect, wait)
            return self._on_theirs(self._theirs, work, wait)
        except (errors.Error, UnicodeError, OSError) as error:
            # Before anything has worked, a refusal is more likely a wrong URL than a restart.
            is_passing = self._has_connected or isinstance(error, errors.ConnectionTimeout)
            is_passing = is_passing and isinstance(error, errors.OperationalError) and error.sqlstate is None
            is_passing = is_passing and not (self._theirs and self._theirs.closed)
            failure = (TryAgain if is_passing else LedgerError)(self._message(self._reason(error)))
        raise failure  # out here, so that the driver's own exception, which may quote the URL, is not attached

    def _watched(self, work: Work[T], connection: Connection[Any], watch: Watch) -> T:
        errors, self._has_connected = self._psycopg.errors, True
        try:
            result = watchdog.run(partial(work, connection, watch), connection, watch)
            if not watch.has_fired:
                return result
            reason, may_land = _NO_ANSWER, True  # a cancel can cut a commit's wait for its replica short
        except CalledOff:
            if not watch.has_fired:
                raise
            reason, may_land = _NO_ANSWER, False
        except errors.Error as error:
            was_in_the_way = errors.SerializationFailure | errors.DeadlockDetected | errors.LockNotAvailable
            was_rolled_back = isinstance(error, was_in_the_way | errors.QueryCanceled) and not connection.closed
            if isinstance(error, errors.ReadOnlySqlTransaction) or connection.closed:
                self._forget_idle()
            if not (was_rolled_back or connection.closed or watch.has_fired):
                raise
            reason, may_land = _NO_ANSWER if watch.has_fired else self._reason(error), not was_rolled_back
        if watch.has_fired:  # the cancel could yet hit its next statement
            connection.pgconn.finish()  # `close` may only give it back to its pool
            self._wary_until = time.monotonic() + _WARY_FOR
        raise TryAgain(self._message(reason), may_land=may_land)

    def _forget_idle(self) -> None:
        """What broke or silenced one connection, or made its server a replica, has probably done so to them all."""
        for pool in self._pools:
            pool.close_idle()

    def _connect(self, wait: Wait) -> Connection[Any]:
        """On another thread, since neither a name look-up nor a list of hosts can be given one time limit."""
        pool = self._pools[wait.is_renewal]
        watchdog.trim(pool)
        ends = wait.ends
        with contextlib.suppress(queue.Empty):
            while (left := min(wait.left(), ends - time.monotonic())) > 0:
                Aside(partial(pool.add, self.open)).result(min(left, wait.longest_connect))
                connection: Connection[Any] | None = pool.take_idle() if wait.left() > 0 else None
                if connection:  # unless another call has taken it
                    return connection
        raise TryAgain(self._message(_NO_ANSWER))

    def open(self) -> Connection[Any]:
        connection: Connection[Any] = self._open_as(None, autocommit=True)
        return connection

    def _open_as(self, kind: Any, **more: Any) -> Any:
        if (pool := self._theirs) is None:
            return (kind or self._psycopg).connect(**{**_CONNECTION_DEFAULTS, **self._parameters, **more})
        url = pool.conninfo() if callable(pool.conninfo) else pool.conninfo
        options = (pool.kwargs() if callable(pool.kwargs) else pool.kwargs) or {}
        return (kind or pool.connection_class).connect(url, **{**options, **more})

    @property
    def configure(self) -> Callable[[Any], None] | None:
        """What the user's pool does to each new connection. It has no public name, so a test pins this one."""
        return getattr(self._theirs, "_configure", None)

    @contextlib.contextmanager
    def place_for_transaction(self) -> Iterator[None]:
        """Or else a burst of effects would take every connection that the server allows."""
        if not (places := self._places).acquire(blocking=False):
            raise TryAgain(self._message("its transactions are all in use"), lost_race=True)
        try:
            yield
        finally:
            places.release()

    async def for_transaction(self, *, is_async: bool, is_direct: bool) -> tuple[PsycopgLink, Pool[Any]]:
        """A connection, and where to put it back. It is not one of the calls', so a long effect holds none up."""
        pool, loop = self._pools[2 + is_async], asyncio.get_running_loop() if is_async else None
        while link := pool.take_idle():
            if link.loop is loop:
                return link, pool
            link.close()
        watchdog.trim(pool)
        more = {} if is_direct else {"prepare_threshold": None}
        connection = await done(self._open_as(self._psycopg.AsyncConnection if is_async else None, **more))
        if self.configure:
            self.configure(connection)
        await done(connection.set_autocommit(False))
        await done(connection.set_read_only(True))
        return PsycopgLink(connection, loop), pool

    @property
    def for_batches(self) -> Pool[Any] | None:
        """None with the user's pool, which is there to decide how many connections are made, and how."""
        return None if self._theirs else self._pools[4]

    def explain(self, error: Exception) -> str:
        for pool in self._pools[2:]:  # what broke one has probably broken the rest
            pool.close_idle()
        return self._message(self._reason(error))

    def _on_theirs(self, pool: ConnectionPool[Any], work: Work[T], wait: Wait) -> T:
        """On another thread, where its `check` may hang, and no `KeyboardInterrupt` can lose it a connection."""
        from psycopg_pool import PoolTimeout

        watch = Watch(wait.try_ends())

        def borrow() -> T:
            connection = pool.getconn(watch.cancel_at - time.monotonic())
            try:
                if time.monotonic() >= watch.cancel_at:
                    raise PoolTimeout
                return self._watched(work, connection, watch)
            finally:
                pool.putconn(connection)

        borrowing, may_land = Aside(borrow), True
        while may_land and (left := watch.ends + 0.25 - time.monotonic()) > 0:
            try:
                return borrowing.result(left)
            except (PoolTimeout, queue.Empty) as error:
                may_land = isinstance(error, queue.Empty)
        raise TryAgain(self._message("the pool that it was given had no working connection in time"), may_land=may_land)

    def _reason(self, error: Exception) -> str:
        return urls.without_secrets(str(error).partition("\n")[0], self._parameters)

    def _message(self, reason: str) -> str:
        return (
            f"The ledger at {self.where} can't be used: {reason}. Check that the database is up and "
            "that this user may use it, then run again."
        )
