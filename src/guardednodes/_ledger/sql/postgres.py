"""The Postgres dialect. psycopg is imported only when a `PostgresLedger` is made."""

from __future__ import annotations

import functools
import re
import threading
import weakref
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TypeVar

from langgraph.checkpoint.serde.base import SerializerProtocol

from ..._model.errors import GuardConfigError, LedgerError
from ..forks import ForkAware
from ..ledger import DEFAULT_LEASE, Ledger
from . import schema as tables
from .database import Dialect, Row, Statement
from .store import SqlStore
from .urls import checked_url, without_secrets

if TYPE_CHECKING:
    from psycopg import Connection, Cursor
    from psycopg_pool import ConnectionPool

T = TypeVar("T")

PATIENCE_SECONDS = 4
POOL_SIZE = 8
_CONNECTION_DEFAULTS = {
    "connect_timeout": PATIENCE_SECONDS,
    "tcp_user_timeout": 10_000,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "application_name": "guardednodes",
    "client_encoding": "UTF8",
}
_MIGRATION_LOCK = 0x6775617264  # an advisory lock's number, the same in every release
# Both last only for the transaction. A server that waits for its replicas goes on doing so for synced writes.
_DURABILITY = {
    False: "set_config('synchronous_commit', 'off', true)",
    True: "CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END",
}
# A worker that freezes inside a transaction loses its row locks, and nobody waits on a lock for ever.
_TIMEOUTS = "set_config('idle_in_transaction_session_timeout', '4s', true), set_config('lock_timeout', '6s', true)"
_inherited: list[object] = []  # a parent's pools: closing one in a child would cut the parent's connections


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
    ) -> None:
        super().__init__(SqlStore(_Postgres(url, schema, create)), lease, serde)


class _Postgres(ForkAware):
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
        self._theirs: ConnectionPool[Any] | None = None
        if isinstance(source, psycopg_pool.ConnectionPool):
            self._theirs = source
            self._url = source.conninfo if isinstance(source.conninfo, str) else ""
        elif isinstance(source, str):
            self._url = checked_url(source)
        else:
            raise GuardConfigError(
                f"PostgresLedger takes a URL or a psycopg_pool.ConnectionPool, not a {type(source).__name__}. "
                "It keeps its I/O off the event loop itself, so async graphs use the same two."
            )
        self.where = f"{without_secrets(self._url, self._url) or repr(source)} (schema {schema})"
        self.dialect = Dialect(
            f'"{schema}".guardednodes_',
            now="date_part('epoch', clock_timestamp())",
            serial="BIGINT GENERATED ALWAYS AS IDENTITY",
            id='TEXT COLLATE "C"',
            blob="BYTEA",
            clustered="",
        )
        self._schema = schema
        self._create = create
        self._prepare = False
        self._pool: ConnectionPool[Any] | None = None
        self._close_pool: weakref.finalize[Any, Any] | None = None
        self._lock = threading.Lock()
        super().__init__()

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:
            if self._close_pool:
                _inherited.append(self._close_pool.detach())
            self._lock, self._pool, self._close_pool = threading.Lock(), None, None

    def close(self) -> None:
        with self._lock:
            if self._close_pool:
                self._close_pool()
            self._pool = self._close_pool = None

    def query(self, sql: str, params: Sequence[Any] = ()) -> list[Row]:
        return self._use(lambda connection: self._fetch(connection, _native(sql), params), atomic=False)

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

    def apply(self, statements: Sequence[Statement], *, sync: bool) -> int | None:
        def work(connection: Connection[Any]) -> int:
            total = 0
            for sql, params, required in statements:
                count: int = self._fetch(connection, _counted(sql, sync), params)[0][-1]
                if required and not count:
                    raise _CalledOff
                total += count
            return total

        try:
            return self._use(work, atomic=len(statements) > 1)
        except _CalledOff:
            return None

    def _use(self, work: Callable[[Connection[Any]], T], *, atomic: bool) -> T:
        """Work whose connection broke is tried on another: every write is conditional, so none lands twice."""
        errors = self._psycopg.errors
        try:
            pool = self._pool or self._open()
            tries = pool.max_size + 2  # after a restart, every pooled connection is dead
            while True:
                connection = pool.getconn(PATIENCE_SECONDS)
                try:
                    return self._on(connection, work, atomic=atomic)
                except errors.Error as error:
                    raced = isinstance(error, errors.SerializationFailure | errors.DeadlockDetected)
                    if not (tries := tries - 1) or not (connection.broken or raced):
                        raise
                finally:
                    pool.putconn(connection)
        except (errors.Error, UnicodeError) as error:
            reason = without_secrets(str(error).partition("\n")[0], self._url)
        # Raised out here, so that the driver's own exception, which may quote the URL, is not attached.
        raise LedgerError(
            f"The ledger at {self.where} can't be used: {reason}. Check that the database is up and "
            "that this user may use it, then run again."
        )

    def _on(self, connection: Connection[Any], work: Callable[[Connection[Any]], T], *, atomic: bool) -> T:
        if connection.autocommit and not atomic:
            return work(connection)
        with connection.transaction():
            return work(connection)

    def _open(self) -> ConnectionPool[Any]:
        from psycopg_pool import ConnectionPool, PoolTimeout

        if not self._lock.acquire(timeout=3 * PATIENCE_SECONDS):
            raise PoolTimeout("another thread is still trying to connect")
        try:
            if self._pool is None and self._theirs is not None:
                with self._theirs.connection(PATIENCE_SECONDS) as connection:
                    self._on(connection, self._set_up, atomic=True)
                self._pool = self._theirs
            elif self._pool is None:
                given = self._psycopg.conninfo.conninfo_to_dict(self._url)
                options: dict[str, Any] = {**_CONNECTION_DEFAULTS, **given, "autocommit": True}
                # Not through the pool, which would hide why it can't connect behind a timeout.
                with self._psycopg.connect(**options) as connection:
                    self._on(connection, self._set_up, atomic=True)
                self._pool = ConnectionPool(
                    kwargs=options,
                    min_size=1,
                    max_size=POOL_SIZE,
                    reconnect_timeout=PATIENCE_SECONDS,
                    num_workers=1,
                    open=True,
                )
                self._close_pool = weakref.finalize(self, self._pool.close, 1.0)
            return self._pool
        finally:
            self._lock.release()

    def _set_up(self, connection: Connection[Any]) -> None:
        cursor = self._cursor(connection)

        def execute(sql: str, params: Sequence[Any] | None = None) -> list[Row]:
            cursor.execute(sql.encode(), params, prepare=False)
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
            tables.migrate(execute, self.dialect, stored_format())
        # Prepared statements live in a session. A pooler gives itself away by the process id it makes up.
        direct = execute("SELECT pg_backend_pid()")[0][0] == connection.info.backend_pid
        self._prepare = direct and connection.prepare_threshold is not None


class _CalledOff(Exception):
    pass


@functools.lru_cache(maxsize=512)
def _native(sql: str) -> bytes:
    return sql.replace("?", "%s").encode()


@functools.lru_cache(maxsize=512)
def _counted(sql: str, sync: bool) -> bytes:
    """The write, its settings and its count in one round trip. The write runs when the count is reached."""
    count = "(SELECT count(*) FROM touched)"
    return _native(f"WITH touched AS ({sql} RETURNING 1) SELECT {_TIMEOUTS}, {_DURABILITY[sync]}, {count}")
