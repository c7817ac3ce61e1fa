"""The SQLite dialect."""

from __future__ import annotations

import asyncio
import contextlib
import os
import shlex
import sqlite3
import threading
import time
import weakref
from collections.abc import Awaitable, Callable, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

from langgraph.checkpoint.serde.base import SerializerProtocol

from ..._drivers.run import loop_is_running
from ..._model.errors import GuardConfigError, LedgerError
from ..._model.keys import FromContext
from ..forks import ForkAware
from ..ledger import DEFAULT_LEASE, Ledger
from ..patience import PATIENCE, TryAgain, Wait, time_for_a_batch
from ..transactions import run_now
from . import engines, schema
from .batches import Courier, Ticket
from .database import Dialect, Row, Shared, Statement
from .pool import Pool
from .sqlite_files import Connection, KnownFile, changed_under_us, wait_for_closes
from .sqlite_sessions import SharedSqlite, SqliteLink, begin_on_engine, explained, settings
from .store import SqlStore
from .urls import may_hold_a_secret

T = TypeVar("T")

_BUSY_SECONDS = 0.25  # for one try. While SQLite itself waits, no signal is handled and no reader gets a turn.
_USES = ("calls", "renewals", "transactions")
_SMALLEST_DATABASE = 512
_creating = threading.RLock()


class SQLiteLedger(Ledger):
    """A ledger in one file, for any number of threads and processes on one host."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        lease: timedelta = DEFAULT_LEASE,
        serde: SerializerProtocol | None = None,
        create: bool = True,
        owner: FromContext | None = None,
    ) -> None:
        super().__init__(SqlStore(_SQLite(_absolute(path), create)), lease, serde, owner)
        self._on_command_line = shlex.join(["--ledger", self._own.where])


def _absolute(path: object) -> Path:
    text = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(text, str) or not text.strip() or "\0" in text:
        given = repr(path) if not path else f"this {type(path).__name__}"
        raise GuardConfigError(f"A SQLite ledger needs the path of a file, such as 'effects.db', not {given}.")
    if text == ":memory:":
        raise GuardConfigError("A ledger in memory would forget its entries in a crash. Give it a file.")
    if may_hold_a_secret(text):
        raise GuardConfigError(
            "That looks like a URL or a connection string, not a path. open_ledger takes sqlite:///path, and "
            "postgresql://user:password@host:5432/database."
        )
    if text.endswith(("/", os.sep)):
        raise LedgerError(f"The ledger path {text} is a folder. Name a file, such as {text}effects.db.")
    return Path(os.path.expanduser(text)).absolute()


class _SQLite(ForkAware):
    """One connection for calls, since SQLite has one writer anyway and queues badly. And one for each other use."""

    dialect = Dialect(
        "guardednodes_",
        now="NULL",
        serial="INTEGER",
        id="TEXT",
        blob="BLOB",
        nul="x'00'",
        clustered="WITHOUT ROWID",
        pairs="json_each(?)",
        unlocked="",
        joined="group_concat",
        concurrently="",
        open_index="SELECT 1 FROM sqlite_master WHERE name = 'guardednodes_open'",
    )
    threads = 1
    carry_alone: Callable[[Ticket], None] | None = None

    def __init__(self, path: Path, create: bool) -> None:
        self.where = str(path)
        self._path = path
        self._create = create
        self.named_at: float | None = time.time()
        self._file: KnownFile | None = None
        self._courier = Courier(self._carry)
        crowded = f"The ledger at {path} can't be used: it is locked, or its disk has stalled. Run again later."
        self._pools: list[Pool[Connection]] = [Pool(1, crowded, keeps=_is_harmless) for _ in _USES]
        self._turns_for_fork: list[list[None]] = [[] for _ in _USES]
        for pool in self._pools:
            weakref.finalize(self, pool.close)
        super().__init__()

    def before_fork(self) -> None:
        """A child that inherits an open connection believes that it holds file locks which it doesn't."""
        for pool, turn in zip(self._pools, self._turns_for_fork, strict=True):
            with contextlib.suppress(TryAgain):  # the child will then refuse the file
                pool.take_turn(turn, Wait(time.monotonic() + PATIENCE))
            pool.close()
        wait_for_closes()

    def after_fork(self, *, in_child: bool) -> None:
        for pool, turn in zip(self._pools, self._turns_for_fork, strict=True):
            pool.end_turn(turn, in_child=in_child)

    def close(self) -> None:
        if (file := self._file) and file.is_in_place():  # or it must go on refusing
            self._file = None
        for pool in self._pools:
            pool.close()

    def query(self, sql: str, params: Sequence[Any], wait: Wait) -> list[Row]:
        def work(connection: Connection) -> list[Row]:
            connection.check()
            return connection.sqlite.execute(sql, params).fetchall()

        return self._use(work, wait)

    def apply(self, statements: Sequence[Statement], wait: Wait, *, sync: bool) -> int | None:
        return self._use(lambda connection: _write(connection, [statements], sync=sync)[0], wait)

    def send(self, ticket: Ticket, loop: asyncio.AbstractEventLoop | None) -> bool:
        return self._courier.send(ticket)

    def _carry(self, batch: list[Ticket]) -> bool:
        def work(connection: Connection) -> None:
            if queries := [ticket for ticket in batch if ticket.is_query]:
                connection.check()
                for ticket in queries:
                    ticket.reply = connection.sqlite.execute(*ticket.statements[0][:2]).fetchall()
            if writes := [ticket for ticket in batch if not ticket.is_query]:
                counts = _write(connection, [it.statements for it in writes], sync=any(it.sync for it in writes))
                for ticket, count in zip(writes, counts, strict=True):
                    ticket.reply = count is not None

        try:
            self._use(work, Wait(time.monotonic() + time_for_a_batch()))
        except LedgerError:
            for ticket in batch:
                ticket.is_harmless = True
            return False
        return True

    def transaction_problem(self, source: object, *, is_async: bool) -> str | None:
        if is_async:
            return "on SQLite a transaction blocks every other write, so its effect must be sync. Drop the async."
        return None if source is True else engines.engine_problem(source, "sqlite", is_async=False)

    async def transact(self, source: Any, work: Callable[[Shared], Awaitable[T]], *, is_async: bool) -> T:
        if source is not True:
            return await self._transact_on(source, work)

        def connect() -> Connection:
            with explained(self._explain):
                return self._connect()

        def on(connection: Connection) -> T:
            has_turn.append(True)
            connection.check()
            with settings(connection.sqlite, _BUSY_SECONDS, self._explain):
                with explained(self._explain):
                    connection.sqlite.execute("BEGIN IMMEDIATE")
                return run_now(
                    _awaiting(work(SharedSqlite(SqliteLink(connection.sqlite), self._explain, connection.check)))
                )

        has_turn: list[bool] = []
        try:
            return self._pools[-1].use(on, connect, Wait(time.monotonic() + _BUSY_SECONDS))
        except TryAgain as error:
            error.lost_race |= not has_turn  # another thread's transaction has the connection
            raise

    async def _transact_on(self, engine: Any, work: Callable[[Shared], Awaitable[T]]) -> T:
        def check() -> None:
            if self._file and not self._file.is_in_place():
                raise changed_under_us(self.where)

        with explained(self._explain):
            connection = engine.connect()
        async with engines.borrowed(connection) as link:
            with settings(link.native, _BUSY_SECONDS, self._explain):
                with explained(self._explain):
                    await begin_on_engine(link, self.where)
                return await work(SharedSqlite(link, self._explain, check))

    def _use(self, work: Callable[[Connection], T], wait: Wait) -> T:
        try:
            return self._pools[wait.is_renewal].use(work, self._connect, wait)
        except (sqlite3.Error, OSError, OverflowError) as error:
            raise self._explain(error) from error

    def _connect(self) -> Connection:
        if (file := self._file) and not file.is_in_place():
            raise changed_under_us(self.where)
        self._prepare_file()
        connection = Connection(self.where, self._open)
        self._file = file or KnownFile(self.where)
        return connection

    def _open(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        try:
            self._set_up(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def _prepare_file(self) -> None:
        """An existing file is never opened here: closing it would drop this process's SQLite locks on it."""
        path = self._path.resolve()
        if path.is_dir():
            raise LedgerError(f"The ledger path {path} is a folder. Name a file, such as {path / 'effects.db'}.")
        with _creating:
            if not path.exists():
                if not self._create:
                    raise schema.no_ledger(self.where)
                path.parent.mkdir(parents=True, exist_ok=True)
                os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
        status = path.stat()
        if not path.is_file() or 0 < status.st_size < _SMALLEST_DATABASE:
            raise self._explain(sqlite3.DatabaseError("file is not a database"))
        if self._create and not status.st_size and status.st_mode & 0o077 and status.st_mode & 0o200:
            path.chmod(0o600)

    def _set_up(self, connection: sqlite3.Connection) -> None:
        def execute(sql: str) -> list[Row]:
            return connection.execute(sql).fetchall()

        def stored_format() -> int:
            exists = bool(execute("SELECT 1 FROM sqlite_master WHERE name = 'guardednodes_format'"))
            return schema.stored_format(execute, self.dialect, self.where, exists=exists, create=self._create)

        version = stored_format()
        execute("PRAGMA journal_mode = WAL")
        execute("PRAGMA synchronous = FULL")
        execute("PRAGMA fullfsync = ON")  # without it, macOS leaves a sync in the drive's cache
        if version < schema.FORMAT:
            execute("BEGIN IMMEDIATE")
            schema.migrate(execute, self.dialect, stored_format(), self.named_at or time.time())
            execute("COMMIT")
        stored_format()  # a read opens the log, if the switch to WAL has only just been made
        self.named_at = None

    def _explain(self, error: Exception) -> LedgerError:
        if type(error) is sqlite3.DatabaseError:
            advice = "It is corrupt, or not a ledger, and was left as it is. Check the path, or restore a backup."
        elif _is_busy(error) and loop_is_running():
            advice = (
                "This sync call is blocking an event loop, so if the lock is AsyncSqliteSaver's, it can't be let go. "
                "Give the ledger a file of its own, or make the guarded function async, or call it in a thread."
            )
        elif _is_busy(error):
            advice = "Another connection is holding a write transaction open on it. Run again once that ends."
        else:
            advice = "Check that the file and its folder are writable, and that the disk has room."
        message = f"The ledger at {self.where} can't be used: {error}. {advice}"
        return TryAgain(message, lost_race=True) if _is_busy(error) else LedgerError(message)


async def _awaiting(pending: Awaitable[T]) -> T:
    return await pending


def _is_harmless(error: BaseException) -> bool:
    return _is_busy(error) or isinstance(error, TryAgain)


def _is_busy(error: BaseException) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY


def _write(connection: Connection, writes: Sequence[Sequence[Statement]], *, sync: bool) -> list[int | None]:
    connection.check()
    if sync != connection.is_synced:
        connection.sqlite.execute("PRAGMA synchronous = FULL" if sync else "PRAGMA synchronous = NORMAL")
        connection.is_synced = sync
    counts = _transact(connection.sqlite, writes)
    if sync:  # an effect may follow
        connection.check()
    return counts


def _transact(connection: sqlite3.Connection, writes: Sequence[Sequence[Statement]]) -> list[int | None]:
    """For each write, the count of rows that it touched, or None if it was called off."""
    try:
        if len(writes) == len(writes[0]) == 1:
            return [_run(connection, writes[0])]
        connection.execute("BEGIN IMMEDIATE")
        counts = [(_run if len(write) == 1 else _run_all_or_none)(connection, write) for write in writes]
        connection.execute("COMMIT")
        return counts
    finally:
        if connection.in_transaction:
            connection.rollback()


def _run_all_or_none(connection: sqlite3.Connection, statements: Sequence[Statement]) -> int | None:
    connection.execute("SAVEPOINT write")
    if (count := _run(connection, statements)) is None:
        connection.execute("ROLLBACK TO write")
    connection.execute("RELEASE write")
    return count


def _run(connection: sqlite3.Connection, statements: Sequence[Statement]) -> int | None:
    total = 0
    for sql, params, required in statements:
        count = connection.execute(sql, params).rowcount
        if required and not count:
            return None
        total += count
    return total
