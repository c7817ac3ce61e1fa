"""Sharing a Postgres transaction with an effect.

While the effect runs, the transaction has a cursor `WITH HOLD` whose query fails. Postgres runs that query at a commit,
so the effect's commit fails, however it is sent. The guard closes the cursor before its own, and that in turn fails if
the transaction is no longer the same.
"""

from __future__ import annotations

import asyncio
import contextlib
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

from .._drivers.forks import ForkAware
from .._ledger import gateway
from .._ledger.store import Commit, Locked, Misused, Overtaken, Session, Try, TryAgain
from .._ledger.transactions import done
from .._model.errors import GuardError, LedgerError
from . import engines
from .postgres_connections import CANCELLED, IN_THE_WAY, LOCKED, READ_ONLY, Connections, cut_off_after, sockets
from .postgres_routines import SYNCED
from .sessions import COMMITS, ENDED, Link, causes_of, misuse_in, write
from .sql import Dialect, Row

T = TypeVar("T")

_MOST_AT_ONCE = 16  # or else a burst of effects would take every connection that the server allows
_BAR = "guardednodes_only_the_guard_commits"
_SAVED = "guardednodes.lock_timeout"
_SET_TIMEOUT = f"""SELECT set_config('{_SAVED}', current_setting('lock_timeout'), true),
    set_config('lock_timeout', '{{}}', true)"""
_RESTORE_TIMEOUT = f"SELECT set_config('lock_timeout', current_setting('{_SAVED}'), true)"
# It lifts only the connection's own setting. A switchover fences the old primary with the server's, which must hold.
_MAY_WRITE = (
    "SET TRANSACTION READ WRITE",
    "SELECT set_config('transaction_read_only', current_setting('default_transaction_read_only'), true)",
)
_IDENTITY = "SELECT current_database(), date_part('epoch', pg_postmaster_start_time())"
_OVER = ("25P02", "34000", "3B001", "25P01")  # it is aborted, or lacks the cursor or a savepoint, or is not there


def _state_of(error: BaseException) -> str | None:
    cause = getattr(error, "orig", error)
    state: str | None = getattr(cause, "sqlstate", None) or getattr(cause, "pgcode", None)
    return state


def _is_cut_off(error: Exception) -> bool:
    """It came from the network or a server that is going down, and not from a statement."""
    return (state := _state_of(error)) is None or state[:2] == "08" or state[:3] == "57P" or state == "25P03"


@contextlib.contextmanager
def _explained(connections: Connections) -> Iterator[None]:
    """For the guard's own statements. The driver's exception is not attached, since it may quote the URL."""
    try:
        return (yield)
    except (GuardError, Misused, Overtaken):
        raise
    except Exception as error:
        state, text = _state_of(error), connections.say(getattr(error, "orig", error))
        failure: Exception = LedgerError(text)
        if state in IN_THE_WAY:
            failure = Overtaken()
        elif state in _OVER:
            failure = Misused(ENDED)
        elif state in (LOCKED, CANCELLED):  # a statement_timeout may be shorter than the wait
            failure = Locked(text)
        elif state == READ_ONLY or _is_cut_off(error):
            failure = TryAgain(text)
            for idle in connections.for_transactions.values():  # but the calls' own may be all that renews a lease
                idle.close()
    raise failure from None


class Transactions(ForkAware):
    """Their connections are not the calls', so a long effect holds none of those up."""

    def __init__(self, connections: Connections, dialect: Dialect) -> None:
        self._connections, self._dialect = connections, dialect
        self._identity: list[Row] = []  # of the server and the database, to compare an engine's with
        self.after_fork(in_child=True)
        super().__init__()

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:
            self._places = threading.Semaphore(_MOST_AT_ONCE)

    def problem(self, source: object, *, is_async: bool) -> str | None:
        if source is not True:
            return engines.engine_problem(source, "postgresql", is_async=is_async)
        if is_async and self._connections.configure:
            return (
                "its pool's configure can't set an async connection up. Give the ledger a URL, or use an AsyncEngine."
            )
        return None

    async def run(self, source: Any, work: Callable[[Session], Awaitable[T]], *, is_async: bool) -> T:
        async with self._own(is_async) if source is True else self._on_engine(source, is_async) as session:
            return await work(session)

    @contextlib.asynccontextmanager
    async def _own(self, is_async: bool) -> AsyncIterator[Session]:
        """Afterwards the connection goes back with no transaction, or is closed, which ends one as well."""
        if not (places := self._places).acquire(blocking=False):
            raise Locked("its transactions are all in use")
        idle, link, is_sound = self._connections.for_transactions[is_async], None, False
        try:
            closings, loop = idle.closings, asyncio.get_running_loop() if is_async else None
            while (link := idle.take()) and link.loop is not loop:
                link.close()
            with _explained(self._connections):
                link = link or await self._open(loop)
            yield (session := PostgresSession(link, self._connections, self._dialect, _MAY_WRITE))
            is_sound = True
        except Exception as error:
            is_sound = link is not None and not isinstance(error, TryAgain)
            raise
        finally:
            try:
                if link and is_sound:
                    is_sound = False
                    with contextlib.suppress(Exception), session.own(gateway.DEADLINE / 4):
                        is_sound = await link.reset()
            finally:
                places.release()
                if link:
                    idle.give_back(link, closings) if is_sound else link.close()

    async def _open(self, loop: asyncio.AbstractEventLoop | None) -> PsycopgLink:
        import psycopg

        sockets.add(connection := await done(self._connections.open(psycopg.AsyncConnection if loop else None)))
        if self._connections.configure:
            self._connections.configure(connection)
        await done(connection.set_autocommit(False))
        await done(connection.set_read_only(True))
        return PsycopgLink(connection, loop)

    @contextlib.asynccontextmanager
    async def _on_engine(self, engine: Any, is_async: bool) -> AsyncIterator[Session]:
        with _explained(self._connections):
            connection = await done(engine.connect())
        async with engines.borrowed(connection) as link, contextlib.AsyncExitStack() as stack:
            if hasattr(link.native, "fileno"):
                sockets.add(link.native)
                stack.callback(sockets.discard, link.native)
            session = PostgresSession(link, self._connections, self._dialect)
            with session.own(gateway.DEADLINE / 4):
                await link.begin()
                # A setting that is made for one transaction is gone by the next statement, if that is in another.
                await link.run(f"SELECT set_config('{_SAVED}', 'kept', true)")
                [(*identity, kept)] = (await link.run(f"{_IDENTITY}, current_setting('{_SAVED}')"))[1]
            if kept != "kept":
                raise engines.autocommits()
            if [tuple(identity)] != self._identity:  # as after a restart
                ask = partial(self._connections.use, _identity_of, Try(gateway.DEADLINE / 2))
                self._identity = await done(asyncio.to_thread(ask) if is_async else ask())
            if [tuple(identity)] != self._identity:
                with session.own(gateway.DEADLINE / 4):  # which fails, if the restart was only just now
                    is_fenced = (await link.run("SHOW transaction_read_only"))[1] == [("on",)]
                if is_fenced:  # its pool's next connection may reach the new primary
                    raise TryAgain(self._connections.say(Exception("the engine's server is read-only")))
                raise engines.wrong_database(self._connections.where)
            yield session


def _identity_of(connection: Any) -> list[Row]:
    from psycopg import Cursor, rows

    return Cursor(connection, row_factory=rows.tuple_row).execute(_IDENTITY, prepare=False).fetchall()


class PsycopgLink:
    """The connection is read-only but for the guard's transaction, so an effect that rolls back can write no more."""

    def __init__(self, connection: Any, loop: asyncio.AbstractEventLoop | None) -> None:
        self.connection = self.native = connection
        self.loop, self._rows = loop, connection.row_factory
        self._is_lent = False

    def close(self) -> None:
        self.native.pgconn.finish()

    async def run(self, sql: str, params: Sequence[Any] = ()) -> tuple[int, list[Row]]:
        import psycopg

        kind = psycopg.AsyncCursor if self.loop else psycopg.Cursor
        cursor: Any = kind(self.native, row_factory=psycopg.rows.tuple_row)
        await done(cursor.execute(sql.replace("?", "%s"), params or None, prepare=False))
        return cursor.rowcount, []

    async def script(self, *statements: str) -> None:
        await self.run("; ".join(statements))

    async def commit(self) -> None:
        await done(self.native.commit())
        self._is_lent = False

    def fenced(self) -> contextlib.AbstractContextManager[None]:
        self._is_lent = True
        return contextlib.nullcontext()

    async def reset(self) -> bool:
        """Gives whether it can be used again. An effect that did not commit may have left tasks that would write."""
        await done(self.native.rollback())
        self.native.row_factory = self._rows
        return bool(self.native.read_only) and not (self.native.autocommit or self._is_lent)


class PostgresSession:
    def __init__(self, link: Link, connections: Connections, dialect: Dialect, opening: Sequence[str] = ()) -> None:
        self._link, self._connections, self._dialect, self._opening = link, connections, dialect, opening
        self.connection = link.connection

    @contextlib.contextmanager
    def own(self, seconds: float) -> Iterator[None]:
        """Around the guard's own statements."""
        with _explained(self._connections), cut_off_after(seconds, self._link.native, self._connections.no_answer):
            yield

    async def save(self, commit: Commit, wait: float | None = None) -> bool:
        """With a `wait`, it comes before an effect, which must then have the session's own timeout."""
        if wait is not None:
            with self.own(gateway.DEADLINE / 4):  # a timeout of zero would mean for ever
                await self._link.script(*self._opening, _SET_TIMEOUT.format(min(round(wait * 1000) + 1, 2**31 - 1)))
            self._opening = ()
        with self.own((wait or 0) + gateway.DEADLINE / 2):
            if (is_made := await write(self._link, self._dialect, commit)) and wait is not None:
                await self._link.script(_RESTORE_TIMEOUT)
        return is_made

    async def savepoint(self, verb: str) -> None:
        with self.own(gateway.DEADLINE / 2):
            await self._link.script(f"{verb} SAVEPOINT guardednodes")

    async def lend(self, effect: Callable[[], Awaitable[T]]) -> T:
        with self.own(gateway.DEADLINE / 4):
            await self._link.script(f"DECLARE {_BAR} NO SCROLL CURSOR WITH HOLD FOR SELECT current_setting('{_BAR}')")
        try:
            with self._link.fenced():
                result = await effect()
        except Exception as error:
            if misuse := misuse_in(error, _misuse):
                raise misuse from error
            if any(_state_of(cause) in IN_THE_WAY for cause in causes_of(error)):  # its entry may be the cause
                raise Overtaken from error
            raise
        with self.own(gateway.DEADLINE / 2):
            await self._link.script(f"CLOSE {_BAR}", f"SELECT {SYNCED}")
        await self._as_the_effects(self._link.script("SET CONSTRAINTS ALL IMMEDIATE"))  # they may take any time
        return result

    async def commit(self) -> None:
        with cut_off_after(gateway.DEADLINE / 2, self._link.native, self._connections.no_answer):
            await self._as_the_effects(self._link.commit())

    async def _as_the_effects(self, pending: Awaitable[None]) -> None:
        """What the server refuses here is the effect's SQL, so that error passes on as it is."""
        try:
            await pending
        except Exception as error:
            if not (_is_cut_off(error) or _state_of(error) in IN_THE_WAY):
                raise
            with _explained(self._connections):
                raise


def _misuse(error: BaseException) -> str | None:
    state = _state_of(error)
    return COMMITS if state and _BAR in str(error) else ENDED if state == READ_ONLY else None
