"""The ledger in Postgres. psycopg is imported only when a `PostgresLedger` is made."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Awaitable, Callable, Sequence
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from .._ledger.ledger import DEFAULT_LEASE, Ledger
from .._ledger.store import Commit, Found, Head, Index, Opening, Outcome, Session, Try, TryAgain
from .._model.changes import StoredMark
from .._model.errors import GuardConfigError, LedgerError
from .._model.keys import FromContext
from .._model.search import Place
from .._model.sizes import LARGEST
from . import migration, postgres_routines, schema, sql
from .postgres_connections import LOCKED, Connections
from .postgres_sessions import Transactions
from .schema import checked_name
from .urls import Setting, unwrapped

if TYPE_CHECKING:
    from langgraph.checkpoint.serde.base import SerializerProtocol
    from psycopg import Connection, Cursor
    from psycopg.errors import Diagnostic
    from psycopg_pool import ConnectionPool

T = TypeVar("T")

_FORMAT_LOCK = 0x6775617264  # an advisory lock's number, the same in every release
# Each right on the old table, with its owner's too.
_RIGHTS = """SELECT relowner::regrole::text, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
    privilege_type FROM pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner))) WHERE oid = ?::regclass"""
_MAY_REPLACE = """SELECT pg_has_role(relowner, 'USAGE') AND has_schema_privilege(relnamespace, 'CREATE')
    FROM pg_class WHERE oid = ?::regclass"""
_VIEWS_ON = """SELECT DISTINCT ev_class::regclass::text FROM pg_depend JOIN pg_rewrite ON pg_rewrite.oid = objid
    WHERE classid = 'pg_rewrite'::regclass AND refobjid = ?::regclass"""


class PostgresLedger(Ledger):
    """A ledger in Postgres, for workers on any number of hosts. Takes a URL, or a psycopg `ConnectionPool`."""

    def __init__(
        self,
        url: str | Setting | ConnectionPool[Any],
        *,
        schema: str = "public",
        lease: timedelta = DEFAULT_LEASE,
        serde: SerializerProtocol | None = None,
        create: bool = True,
        owner: FromContext | None = None,
    ) -> None:
        store = PostgresStore(unwrapped(url), schema, Opening(create))
        super().__init__(store, lease, serde, owner, store.opening)
        self._options = store.on_command_line


class PostgresStore:
    concurrency, largest_payload = 8, LARGEST

    def __init__(self, source: str | ConnectionPool[Any], schema: str, opening: Opening) -> None:
        try:
            import psycopg.rows
            import psycopg_pool
        except ImportError as error:
            raise LedgerError(
                'PostgresLedger needs the postgres extra. Run pip install ".[postgres]" in a clone of '
                f'guardednodes, or pip install "psycopg[binary]" psycopg-pool. ({error})'
            ) from None
        checked_name(schema)
        if not isinstance(source, str | psycopg_pool.ConnectionPool):
            raise GuardConfigError(
                f"PostgresLedger takes a URL or a psycopg_pool.ConnectionPool, not a {type(source).__name__}. "
                "It never blocks an event loop, so async graphs use the same two."
            )
        self._psycopg, self._schema, self.opening = psycopg, schema, opening
        self._connections = Connections(source, schema)
        self.where = self._connections.where
        # Its URL may hold a password, so no message has it.
        self.on_command_line = f'--ledger "${{GUARDEDNODES_LEDGER:?set it to the Postgres URL}}" --schema {schema}'
        among = "= ANY(ARRAY(SELECT json_array_elements_text({})))"
        prefix = f'"{schema}".guardednodes_'
        self.dialect = sql.Dialect(prefix, 'TEXT COLLATE "C"', "BYTEA", "decode('00', 'hex')", "", among, "{}")
        self._transactions = Transactions(self._connections, self.dialect)
        self._is_set_up = False

    def close(self) -> None:
        self._is_set_up = False
        self._connections.close()

    def read(self, ids: Sequence[str], marks: Sequence[str], attempt: Try, *, payloads: bool) -> Found:
        params = list(sql.read_parameters(ids, marks, payloads=payloads).values())
        *rows, last = self.query(f"SELECT * FROM {self.dialect.prefix}read_v2(?, ?, ?)", params, attempt)
        return sql.found_in(rows, now=last[2])

    def scan(self, index: Index, after: Place | None, limit: int, attempt: Try) -> list[Head]:
        return list(map(Head._make, self.query(*sql.scan_query(self.dialect, index, after, limit), attempt)))

    def scan_marks(self, index: Index, after: str | None, limit: int, attempt: Try) -> list[StoredMark]:
        return list(map(StoredMark._make, self.query(*sql.marks_query(self.dialect, index, after, limit), attempt)))

    def wipe(self, attempt: Try) -> None:
        """Dead rows are the server's to vacuum. No query or dump shows them."""

    def query(self, text: str, params: Sequence[Any], attempt: Try) -> list[sql.Row]:
        return self._use(lambda connection: self._execute(connection, text, params), attempt)

    def commit(self, commits: Sequence[Commit], attempt: Try) -> list[Outcome]:
        call, sources = f"CALL {self.dialect.prefix}commit_v2(?, ?, ?, NULL)", []

        def note(notice: Diagnostic) -> None:
            sources.append(notice.source_function)

        def work(connection: Connection[Any]) -> list[Outcome]:
            connection.add_notice_handler(note)
            try:
                [(outcomes,)] = self._execute(connection, call, postgres_routines.arguments_for(commits))
            finally:
                connection.remove_notice_handler(note)
            if "SyncRepWaitForLSN" in sources:  # a statement_timeout has ended that wait, with only a warning
                raise TryAgain(self._connections.say(Exception("its standby did not confirm a write")), may_land=True)
            return list(map(Outcome, outcomes))

        return self._use(work, attempt)

    def transaction_problem(self, source: object, *, is_async: bool) -> str | None:
        return self._transactions.problem(source, is_async=is_async)

    async def transact(self, source: Any, work: Callable[[Session], Awaitable[T]], *, is_async: bool) -> T:
        return await self._transactions.run(source, work, is_async=is_async)

    def _use(self, work: Callable[[Connection[Any]], T], attempt: Try) -> T:
        def on(connection: Connection[Any]) -> T:
            if not self._is_set_up:
                self._set_up(connection)
            return work(connection)

        return self._connections.use(on, attempt)

    def _cursor(self, connection: Connection[Any]) -> Cursor[sql.Row]:
        return self._psycopg.Cursor(connection, row_factory=self._psycopg.rows.tuple_row)

    def _execute(self, connection: Connection[Any], text: str, params: Sequence[Any] = ()) -> list[sql.Row]:
        """A cursor that runs one query over and over keeps its adapters, which are slow to set up."""
        known = vars(connection).setdefault("_guardednodes_cursors", {}) if params else {}
        if text not in known:
            if len(known) > 32:
                known.clear()
            known[text] = self._cursor(connection), (text.replace("?", "%s") if params else text).encode()
        cursor, native = known[text]
        cursor.execute(native, params or None, prepare=False, binary=bool(params))
        return cursor.fetchall() if cursor.pgresult.nfields else []

    def _format_of(self, connection: Connection[Any]) -> int:
        if connection.info.encoding != "utf-8":
            raise LedgerError(f"The ledger at {self.where} needs connections with client_encoding=UTF8.")
        execute = partial(self._execute, connection)
        query = "SELECT 1 FROM pg_tables WHERE schemaname = ? AND tablename = 'guardednodes_format'"
        exists = bool(execute(query, [self._schema]))
        return schema.stored_format(execute, self.dialect, self.where, exists=exists, create=self.opening.create)

    def _lock_format(self, connection: Connection[Any], may_idle_for: str) -> int:
        """In a transaction, which loses the lock if its client freezes. Gives the format as it is by then."""
        self._execute(
            connection,
            "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = 0; "
            f"SET LOCAL idle_in_transaction_session_timeout = '{may_idle_for}'; "
            f"SELECT pg_advisory_xact_lock({_FORMAT_LOCK})",
        )
        return self._format_of(connection)

    def _set_up(self, connection: Connection[Any]) -> None:
        if not (version := self._format_of(connection)):
            with connection.transaction():
                if not (version := self._lock_format(connection, "4s")):
                    has_schema = self._execute(
                        connection, "SELECT 1 FROM pg_namespace WHERE nspname = ?", [self._schema]
                    )
                    script = [] if has_schema else [f'CREATE SCHEMA "{self._schema}"']
                    script += schema.creation(self.dialect, self.opening.named_at or time.time())
                    self._execute(connection, "; ".join([*script, *postgres_routines.creation(self.dialect)]))
        if version == 1:
            raise schema.old_format(self.where, self.on_command_line)
        self.opening.named_at, self._is_set_up = None, True

    def migrate(self, progress: migration.Progress, *, dry_run: bool) -> migration.Migrated | None:
        """Gives None if it has the present format already."""
        try:
            with contextlib.closing(self._connections.open(autocommit=True)) as connection, connection.transaction():
                return self._migrate(connection, progress, dry_run=dry_run)
        except self._psycopg.Error as error:
            in_use = "Another connection is using its tables, so nothing was migrated. Stop the workers and any backup."
            failure = LedgerError(self._connections.say(error, in_use if error.sqlstate == LOCKED else ""))
        raise failure

    def _migrate(
        self, connection: Connection[Any], progress: migration.Progress, *, dry_run: bool
    ) -> migration.Migrated | None:
        execute, prefix = partial(self._execute, connection), self.dialect.prefix
        if (self._format_of(connection) if dry_run else self._lock_format(connection, "60s")) != 1:
            return None

        def execute_many(text: str, rows: Sequence[Sequence[Any]]) -> None:
            self._cursor(connection).executemany(text.replace("?", "%s").encode(), rows)

        rights = {name: execute(_RIGHTS, [f"{prefix}{name}"]) for name in ("entries", "marks")}
        for name in rights:
            self._require_replaceable(execute, f"{prefix}{name}")
        [(now,)] = execute(f"SELECT {postgres_routines.NOW}")
        if not dry_run:
            execute(f"SET LOCAL lock_timeout = '10s'; LOCK {prefix}format, {prefix}entries, {prefix}marks")
        database = migration.Database(self.dialect, self.where, execute, execute_many)
        migrated = migration.migrate(database, now, progress, dry_run=dry_run)
        if not dry_run:
            script = [*postgres_routines.creation(self.dialect), f"SELECT {postgres_routines.SYNCED}"]
            for name, rows in rights.items():  # the workers' role may not be the one that migrates
                script += [f"GRANT {right} ON {prefix}{name}_v2 TO {role}" for _, role, right in rows]
                script += [f"ANALYZE {prefix}{name}_v2", f"ALTER TABLE {prefix}{name}_v2 OWNER TO {rows[0][0]}"]
            execute("; ".join(script))
        return migrated

    def _require_replaceable(self, execute: migration.Execute, table: str) -> None:
        refusal = f"The ledger at {self.where} was not migrated."
        if execute(_MAY_REPLACE, [table]) != [(True,)]:
            raise LedgerError(f"{refusal} Run this as the role that owns its tables, with CREATE on their schema.")
        if views := ", ".join(view for (view,) in execute(_VIEWS_ON, [table])):
            raise LedgerError(f"{refusal} Its table {table} is replaced, so first drop the views on it: {views}.")
