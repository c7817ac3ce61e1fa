"""The Postgres dialect. psycopg is imported only when a `PostgresLedger` is made."""

from __future__ import annotations

import asyncio
import functools
import re
import time
from collections.abc import Awaitable, Callable, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TypeVar

from langgraph.checkpoint.serde.base import SerializerProtocol

from ..._model.errors import GuardConfigError, LedgerError
from ..._model.keys import FromContext
from ..ledger import DEFAULT_LEASE, Ledger
from ..patience import PATIENCE, Wait
from . import engines
from . import schema as tables
from .batches import Ticket
from .database import Dialect, Row, Shared, Statement
from .postgres_batches import PostgresBatches
from .postgres_connections import POOL_SIZE, CalledOff, Connections, Work, is_direct
from .postgres_sessions import DURABILITY, IDENTITY, SharedPostgres, bounded, explained
from .sessions import done
from .store import SqlStore
from .watchdog import Watch

if TYPE_CHECKING:
    from psycopg import Connection, Cursor
    from psycopg_pool import ConnectionPool

T = TypeVar("T")

_MIGRATION_LOCK = 0x6775617264  # an advisory lock's number, the same in every release
# A worker that freezes inside a transaction loses its row locks, and nobody waits on a lock for ever.
_TIMEOUTS = "set_config('idle_in_transaction_session_timeout', '4s', true), set_config('lock_timeout', '6s', true)"


class PostgresLedger(Ledger):
    """A ledger in Postgres, for workers on any number of hosts. Takes a URL, or a psycopg `ConnectionPool`."""

    def __init__(
        self,
        url: str | ConnectionPool[Any],
        *,
        schema: str = "public",
        lease: timedelta = DEFAULT_LEASE,
        serde: SerializerProtocol | None = None,
        create: bool = True,
        owner: FromContext | None = None,
    ) -> None:
        super().__init__(SqlStore(_Postgres(url, schema, create)), lease, serde, owner)
        # Its URL may hold a password, so no message has it.
        self._on_command_line = f'--ledger "${{GUARDEDNODES_LEDGER:?set it to the Postgres URL}}" --schema {schema}'


class _Postgres:
    """Keeps nothing in a session, so any connection of any pooler will do for the next transaction."""

    threads = POOL_SIZE

    def __init__(self, source: str | ConnectionPool[Any], schema: str, create: bool) -> None:
        try:
            import psycopg.rows
            import psycopg_pool
        except ImportError as error:
            raise LedgerError(
                'PostgresLedger needs the postgres extra. Run pip install ".[postgres]" in a clone of '
                f'guardednodes, or pip install "psycopg[binary]" psycopg-pool. ({error})'
            ) from None
        if not isinstance(schema, str) or not re.fullmatch(r"[\w-]+", schema) or len(schema.encode()) > 63:
            raise GuardConfigError(f"schema must be up to 63 letters, digits, '_' or '-', not {schema!r}.")
        self._psycopg = psycopg
        if not isinstance(source, str | psycopg_pool.ConnectionPool):
            raise GuardConfigError(
                f"PostgresLedger takes a URL or a psycopg_pool.ConnectionPool, not a {type(source).__name__}. "
                "It never blocks an event loop, so async graphs use the same two."
            )
        self._connections = Connections(source, schema)
        self._batches = PostgresBatches(self._connections)
        self.carry_alone: Callable[[Ticket], None] | None = self._batches.carry_alone
        self.where = self._connections.where
        self.dialect = Dialect(
            f'"{schema}".guardednodes_',
            now="date_part('epoch', clock_timestamp())",
            serial="BIGINT GENERATED ALWAYS AS IDENTITY",
            id='TEXT COLLATE "C"',
            blob="BYTEA",
            nul="decode('00', 'hex')",
            clustered="",
            pairs="json_each_text(CAST(? AS json))",
            unlocked="FOR NO KEY UPDATE SKIP LOCKED",
            joined="string_agg",
            concurrently="CONCURRENTLY",
            open_index=f"""SELECT 1 FROM pg_index
                WHERE indexrelid = to_regclass('"{schema}".guardednodes_open') AND indisvalid""",
        )
        self._schema = schema
        self._create = create
        self.named_at: float | None = time.time()
        self._prepare = self._is_direct = False
        self._is_set_up = False
        self._identity: list[Row] = []  # of the server and the database, to compare an engine's with

    def close(self) -> None:
        self._is_set_up = self._batches.may_start = False
        self._connections.close()

    def query(self, sql: str, params: Sequence[Any], wait: Wait) -> list[Row]:
        return self._use(lambda connection, _: self._fetch(connection, _native(sql), params), wait, atomic=False)

    def _fetch(self, connection: Connection[Any], sql: bytes, params: Sequence[Any]) -> list[Row]:
        """A cursor that runs one query over and over keeps its adapters, which are slow to set up."""
        cursors = vars(connection).setdefault("_guardednodes_cursors", {})
        if sql not in cursors:
            if len(cursors) > 64:
                cursors.clear()
            cursors[sql] = self._cursor(connection)
        rows: list[Row] = cursors[sql].execute(sql, params, prepare=self._prepare, binary=True).fetchall()
        return rows

    def _cursor(self, connection: Connection[Any]) -> Cursor[Row]:
        return self._psycopg.Cursor(connection, row_factory=self._psycopg.rows.tuple_row)

    def apply(self, statements: Sequence[Statement], wait: Wait, *, sync: bool) -> int | None:
        def work(connection: Connection[Any], watch: Watch) -> int:
            total = 0
            for sql, params, required in statements:
                count: int = self._fetch(connection, _counted(sql, sync), params)[0][-1]
                if required and not count:
                    raise CalledOff
                total += count
                watch.note_answer()
            return total

        try:
            return self._use(work, wait, atomic=len(statements) > 1)
        except CalledOff:
            return None

    def send(self, ticket: Ticket, loop: asyncio.AbstractEventLoop | None) -> bool:
        return self._batches.send(ticket, loop)

    def transaction_problem(self, source: object, *, is_async: bool) -> str | None:
        if source is not True:
            return engines.engine_problem(source, "postgresql", is_async=is_async)
        if is_async and self._connections.configure:
            return (
                "its pool's configure can't set an async connection up. Give the ledger a URL, or use an AsyncEngine."
            )
        return None

    async def transact(self, source: Any, work: Callable[[Shared], Awaitable[T]], *, is_async: bool) -> T:
        explain = self._connections.explain
        if source is True:
            with self._connections.place_for_transaction():
                with explained(explain):
                    own, pool = await self._connections.for_transaction(is_async=is_async, is_direct=self._is_direct)
                async with own.lent_from(pool):
                    return await work(SharedPostgres(own, explain, ["SET TRANSACTION READ WRITE"]))
        with explained(explain):
            connection = await done(source.connect())
        async with engines.borrowed(connection) as link:
            shared = SharedPostgres(link, explain)
            with explained(explain), bounded(link, PATIENCE / 4):
                await link.begin()
                is_in_transaction, (_, identity) = await shared.is_in_transaction(), await link.run(IDENTITY)
            if not is_in_transaction:
                raise engines.autocommits()
            if identity != self._identity:  # as after a restart
                ask = functools.partial(self.query, IDENTITY, (), Wait(time.monotonic() + PATIENCE / 2))
                self._identity = await done(asyncio.to_thread(ask) if is_async else ask())
            if identity != self._identity:
                with explained(explain):
                    await link.run(IDENTITY)  # which fails, if the restart was only just now
                raise engines.wrong_database(self.where)
            return await work(shared)

    def _use(self, work: Work[T], wait: Wait, *, atomic: bool) -> T:
        def on(connection: Connection[Any], watch: Watch) -> T:
            if not self._is_set_up:
                with connection.transaction():
                    self._set_up(connection, watch)
                self._is_set_up = self._batches.may_start = True
            is_wary = not self._is_direct and self._connections.has_had_to_give_up()
            if connection.autocommit and not (atomic or is_wary):
                return work(connection, watch)
            with connection.transaction():
                if is_wary:  # a pooler can lose a cancel, and backends would then pile up behind a table's lock
                    self._cursor(connection).execute(f"SELECT {_TIMEOUTS}".encode(), prepare=False)
                return work(connection, watch)

        return self._connections.use(on, wait)

    def _set_up(self, connection: Connection[Any], watch: Watch) -> None:
        cursor = self._cursor(connection)

        def execute(sql: str, params: Sequence[Any] | None = None) -> list[Row]:
            cursor.execute(sql.encode(), params, prepare=False)
            watch.note_answer()
            return cursor.fetchall() if cursor.description else []

        def stored_format() -> int:
            sql = "SELECT 1 FROM pg_tables WHERE schemaname = %s AND tablename = 'guardednodes_format'"
            exists = bool(execute(sql, [self._schema]))
            return tables.stored_format(execute, self.dialect, self.where, exists=exists, create=self._create)

        if connection.info.encoding != "utf-8":
            raise LedgerError(f"The ledger at {self.where} needs connections with client_encoding=UTF8.")
        execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")  # to see what others migrated meanwhile
        if stored_format() < tables.FORMAT:
            execute("SELECT pg_advisory_xact_lock(%s)", [_MIGRATION_LOCK])
            if not execute("SELECT 1 FROM pg_namespace WHERE nspname = %s", [self._schema]):
                execute(f'CREATE SCHEMA "{self._schema}"')
            tables.migrate(execute, self.dialect, stored_format(), self.named_at or time.time())
        self._is_direct = is_direct(connection)
        self.named_at = None
        self._prepare = self._is_direct and connection.prepare_threshold is not None


@functools.lru_cache(maxsize=512)
def _native(sql: str) -> bytes:
    return sql.replace("?", "%s").encode()


@functools.lru_cache(maxsize=512)
def _counted(sql: str, sync: bool) -> bytes:
    """The write, its settings and its count in one round trip. The write runs when the count is reached."""
    count = "(SELECT count(*) FROM touched)"
    return _native(f"WITH touched AS ({sql} RETURNING 1) SELECT {_TIMEOUTS}, {DURABILITY[sync]}, {count}")
