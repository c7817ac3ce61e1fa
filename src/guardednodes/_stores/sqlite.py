"""The ledger in a SQLite file."""

from __future__ import annotations

import contextlib
import logging
import os
import shlex
import sqlite3
import threading
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from .._drivers.forks import ForkAware
from .._ledger import gateway
from .._ledger.ledger import DEFAULT_LEASE, Ledger
from .._ledger.store import Commit, Found, Head, Index, Locked, Opening, Outcome, Session, Try, TryAgain, Unfit
from .._model.changes import StoredMark
from .._model.errors import GuardConfigError, LedgerError
from .._model.keys import FromContext
from .._model.search import Place
from .._model.sizes import LARGEST
from . import engines, migration, schema, sql
from .idle import Idle
from .sqlite_files import Connection, KnownFile, changed_under_us, wait_for_closes
from .sqlite_sessions import DIALECT, SqliteLink, SqliteSession, begin_on_engine, explained, settings
from .sqlite_wiping import rewrite_tables, wipe_free_pages
from .urls import Setting, may_hold_a_secret, unwrapped

if TYPE_CHECKING:
    from langgraph.checkpoint.serde.base import SerializerProtocol

T = TypeVar("T")

_BUSY_SECONDS = 0.25  # for one try. While SQLite itself waits, no signal is handled and no reader gets a turn.
_SMALLEST_DATABASE = 512
_READ = sql.read_query(DIALECT)
_STATEMENTS = {name: (DIALECT.fill(it.sql), it.is_required) for name, it in sql.STATEMENTS.items()}
_creating = threading.RLock()


class SQLiteLedger(Ledger):
    """A ledger in one file, for any number of threads and processes on one host."""

    def __init__(
        self,
        path: str | os.PathLike[str] | Setting,
        *,
        lease: timedelta = DEFAULT_LEASE,
        serde: SerializerProtocol | None = None,
        create: bool = True,
        owner: FromContext | None = None,
    ) -> None:
        store = SQLiteStore(_absolute(unwrapped(path)), Opening(create))
        super().__init__(store, lease, serde, owner, store.opening)
        self._options = store.on_command_line


def _absolute(path: object) -> Path:
    text = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(text, str) or not text.strip() or "\0" in text:
        given = repr(path) if not path else f"this {type(path).__name__}"
        raise GuardConfigError(f"A SQLite ledger needs the path of a file, such as 'effects.db', not {given}.")
    if text == ":memory:":
        raise GuardConfigError("A ledger in memory would forget its entries in a crash. Give it a file.")
    if not text.strip("*"):
        raise GuardConfigError("That is the mask of a secret, not a path. Pass the SecretStr itself, without str().")
    if may_hold_a_secret(text):
        raise GuardConfigError(
            "That looks like a URL or a connection string, not a path. open_ledger takes sqlite:///path, and "
            "postgresql://, mongodb:// and redis:// URLs."
        )
    if text.endswith(("/", os.sep)):
        raise LedgerError(f"The ledger path {text} is a folder. Name a file, such as {text}effects.db.")
    return Path(os.path.expanduser(text)).absolute()


class _Seat:
    """One connection, for one user at a time."""

    def __init__(self) -> None:
        self.lock, self.idle = threading.RLock(), Idle[Connection]()


class SQLiteStore(ForkAware):
    """One connection for calls, since SQLite has one writer anyway and queues badly, and one for transactions."""

    concurrency, largest_payload = 1, LARGEST

    def __init__(self, path: Path, opening: Opening) -> None:
        self.where, self.opening, self._path = str(path), opening, path
        self.on_command_line = shlex.join(["--ledger", self.where])
        self._file: KnownFile | None = None
        self._calls, self._transactions = _Seat(), _Seat()
        self._held_for_fork = contextlib.ExitStack()
        super().__init__()

    def before_fork(self) -> None:
        """A child that inherits an open connection believes that it holds file locks which it doesn't."""
        for seat in (self._calls, self._transactions):
            if seat.lock.acquire(timeout=gateway.DEADLINE):  # or else the child will refuse the file
                self._held_for_fork.callback(seat.lock.release)
            seat.idle.close()
        wait_for_closes()

    def after_fork(self, *, in_child: bool) -> None:
        self._held_for_fork.close()
        if in_child:
            self._calls, self._transactions = _Seat(), _Seat()

    def close(self) -> None:
        if (file := self._file) and file.is_in_place():  # or it must go on refusing
            self._file = None
        self._calls.idle.close()
        self._transactions.idle.close()

    def read(self, ids: Sequence[str], marks: Sequence[str], attempt: Try, *, payloads: bool) -> Found:
        return sql.found_in(self.query(_READ, sql.read_parameters(ids, marks, payloads=payloads), attempt), None)

    def scan(self, index: Index, after: Place | None, limit: int, attempt: Try) -> list[Head]:
        return list(map(Head._make, self.query(*sql.scan_query(DIALECT, index, after, limit), attempt)))

    def scan_marks(self, index: Index, after: str | None, limit: int, attempt: Try) -> list[StoredMark]:
        return list(map(StoredMark._make, self.query(*sql.marks_query(DIALECT, index, after, limit), attempt)))

    def wipe(self, attempt: Try) -> None:
        """`secure_delete` misses the copies that rows leave as they move between pages, and the log's old pages."""
        self._use(lambda connection: rewrite_tables(connection.sqlite, attempt.on_progress), attempt)
        if self.query("PRAGMA wal_checkpoint(TRUNCATE)", (), attempt)[0][0]:
            raise Locked(
                f"The ledger at {self.where} has been changed as asked, but its -wal file still holds the old data, "
                "since another connection keeps a transaction open. Run this again once that has ended."
            )

    def query(self, text: str, params: Any, attempt: Try) -> list[sql.Row]:
        return self._use(lambda connection: connection.sqlite.execute(text, params).fetchall(), attempt)

    def commit(self, commits: Sequence[Commit], attempt: Try) -> list[Outcome]:
        return self._use(partial(_commit, commits), attempt)

    def _use(self, work: Callable[[Connection], T], attempt: Try) -> T:
        try:
            with self._seated(self._calls, attempt) as connection:
                return work(connection)
        except (sqlite3.Error, OSError, OverflowError, UnicodeError) as error:
            raise self._explain(error) from error

    @contextlib.contextmanager
    def _seated(self, seat: _Seat, attempt: Try) -> Iterator[Connection]:
        if not seat.lock.acquire(timeout=_BUSY_SECONDS):
            raise Locked(f"The ledger at {self.where} can't be used: it is locked, or its disk has stalled.")
        try:
            closings, connection = seat.idle.closings, seat.idle.take() or self._connect(attempt)
            try:
                connection.check()
                yield connection
            except BaseException as error:
                is_harmless = isinstance(error, TryAgain) or _is_busy(error)
                seat.idle.give_back(connection, closings) if is_harmless else connection.close()
                raise
            seat.idle.give_back(connection, closings)
        finally:
            seat.lock.release()

    def transaction_problem(self, source: object, *, is_async: bool) -> str | None:
        if is_async:
            return "on SQLite a transaction blocks every other write, so its effect must be sync. Drop the async."
        return None if source is True else engines.engine_problem(source, "sqlite", is_async=False)

    async def transact(self, source: Any, work: Callable[[Session], Awaitable[T]], *, is_async: bool) -> T:
        async with contextlib.AsyncExitStack() as stack:
            with explained(self._explain):
                if source is True:
                    own = stack.enter_context(self._seated(self._transactions, Try(_BUSY_SECONDS)))
                    stack.enter_context(settings(own.sqlite, _BUSY_SECONDS))
                    own.sqlite.execute("BEGIN IMMEDIATE")
                    session = SqliteSession(SqliteLink(own.sqlite), self._explain, own.check)
                else:
                    link = await stack.enter_async_context(engines.borrowed(source.connect()))
                    stack.enter_context(settings(link.native, _BUSY_SECONDS))
                    await begin_on_engine(link, self.where)
                    session = SqliteSession(link, self._explain, self._require_same_file)
            return await work(session)

    def _require_same_file(self) -> None:
        if (file := self._file) and not file.is_in_place():
            raise changed_under_us(self.where)

    def _connect(self, attempt: Try) -> Connection:
        self._require_same_file()
        self._prepare_file()
        try:
            connection = Connection(self.where, self._open)
        except schema.OldFormat as old:
            if not self.opening.may_migrate:
                raise
            self._migrate_if_alone(old, attempt)
            connection = Connection(self.where, self._open)
        self._file = self._file or KnownFile(self.where)
        return connection

    def _open(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        try:
            if (version := self._format_of(connection)) == 1:
                raise schema.old_format(self.where, self.on_command_line)
            _set_pragmas(connection)
            if not version:
                connection.execute("BEGIN IMMEDIATE")
                creation = schema.creation(DIALECT, self.opening.named_at or time.time())
                for statement in () if self._format_of(connection) else creation:
                    connection.execute(statement)
                connection.execute("COMMIT")
            if self._format_of(connection) == 1:  # this read opens the log, if the switch to WAL has just been made
                raise schema.old_format(self.where, self.on_command_line)
        except BaseException:
            connection.close()
            raise
        self.opening.named_at = None
        return connection

    def _prepare_file(self) -> None:
        """An existing file is never opened here: closing it would drop this process's SQLite locks on it."""
        path = self._path.resolve()
        if path.is_dir():
            raise LedgerError(f"The ledger path {path} is a folder. Name a file, such as {path / 'effects.db'}.")
        with _creating:
            if not path.exists():
                if not self.opening.create:
                    raise schema.no_ledger(self.where)
                path.parent.mkdir(parents=True, exist_ok=True)
                os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
        status = path.stat()
        if not path.is_file() or 0 < status.st_size < _SMALLEST_DATABASE:
            raise self._explain(sqlite3.DatabaseError("file is not a database"))
        if self.opening.create and not status.st_size and status.st_mode & 0o077 and status.st_mode & 0o200:
            path.chmod(0o600)

    def _format_of(self, connection: sqlite3.Connection) -> int:
        execute = partial(_execute, connection)
        exists = bool(execute("SELECT 1 FROM sqlite_master WHERE name = 'guardednodes_format'"))
        return schema.stored_format(execute, DIALECT, self.where, exists=exists, create=self.opening.create)

    def migrate(self, progress: migration.Progress, *, dry_run: bool) -> migration.Migrated | None:
        """Gives None if it has the present format already."""
        with explained(self._explain):
            self._prepare_file()
            with contextlib.closing(sqlite3.connect(self._path, timeout=10, isolation_level=None)) as connection:
                return self._migrate(connection, progress, dry_run=dry_run)

    def _migrate_if_alone(self, old: schema.OldFormat, attempt: Try) -> None:
        """The exclusive lock can be had only while no other connection has the file open."""
        try:
            with contextlib.closing(sqlite3.connect(self._path, timeout=0, isolation_level=None)) as connection:
                connection.execute("PRAGMA locking_mode = EXCLUSIVE")
                connection.set_progress_handler(attempt.on_progress, 100_000)
                if migrated := self._migrate(connection, lambda *_: attempt.on_progress(), dry_run=False):
                    logging.getLogger("guardednodes").warning("%s: %s", self.where, migrated.report(dry_run=False))
        except sqlite3.Error as error:
            if _is_busy(error):  # it may only be another new worker, which is starting too
                raise TryAgain(f"{old} It could not migrate itself, since it is open elsewhere.") from None
            raise

    def _migrate(
        self, connection: sqlite3.Connection, progress: migration.Progress, *, dry_run: bool
    ) -> migration.Migrated | None:
        if self._format_of(connection) != 1:
            return None
        if not dry_run:
            _set_pragmas(connection)
        now = time.time()
        connection.execute("BEGIN" if dry_run else "BEGIN IMMEDIATE")
        if self._format_of(connection) != 1:
            return None
        database = migration.Database(DIALECT, self.where, partial(_execute, connection), connection.executemany)
        migrated = migration.migrate(database, now, progress, dry_run=dry_run)
        connection.execute("COMMIT")
        if not dry_run:
            wipe_free_pages(connection)
        return migrated

    def _explain(self, error: Exception) -> LedgerError:
        kind: type[LedgerError] = LedgerError
        if type(error) is sqlite3.DatabaseError or str(error).startswith("no such "):
            advice = "It is corrupt, or not a ledger, and was left as it is. Check the path, or restore a backup."
        elif _is_busy(error):
            kind = Locked
            advice = (
                "Another connection is holding a write transaction open on it. Run again once that ends. If it is "
                "AsyncSqliteSaver's, a sync guard may be blocking its event loop: give the ledger a file of its own."
            )
        elif isinstance(error, sqlite3.DataError | sqlite3.IntegrityError | OverflowError | UnicodeError):
            kind, advice = Unfit, "It can't store something of this call's, such as its thread's id."
        else:
            advice = "Check that the file and its folder are writable, and that the disk has room."
        return kind(f"The ledger at {self.where} can't be used: {error}. {advice}")


def _is_busy(error: BaseException) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY


def _execute(connection: sqlite3.Connection, text: str, params: Sequence[Any] = ()) -> list[sql.Row]:
    return connection.execute(text, params).fetchall()


def _set_pragmas(connection: sqlite3.Connection) -> None:
    # Without fullfsync, macOS leaves a sync in the drive's cache. Without secure_delete, what is pruned stays on disk.
    for pragma in ("journal_mode = WAL", "synchronous = FULL", "fullfsync = ON", "secure_delete = ON"):
        _execute(connection, f"PRAGMA {pragma}")


def _commit(commits: Sequence[Commit], connection: Connection) -> list[Outcome]:
    sqlite, writes = connection.sqlite, list(map(sql.steps_of, commits))
    if (sync := any(commit.sync for commit in commits)) != connection.is_synced:
        sqlite.execute("PRAGMA synchronous = FULL" if sync else "PRAGMA synchronous = NORMAL")
        connection.is_synced = sync
    try:
        sqlite.execute("BEGIN IMMEDIATE")
        outcomes = [_write(sqlite, steps) for steps in writes]
        sqlite.execute("COMMIT")
    finally:
        if sqlite.in_transaction:
            sqlite.rollback()
    if sync:  # an effect may follow
        connection.check()
    return outcomes


def _write(sqlite: sqlite3.Connection, steps: Sequence[sql.Step]) -> Outcome:
    """A lone statement that is stale has changed nothing, so it needs no savepoint."""
    outcome, has_several = Outcome.MADE, len(steps) > 1
    if has_several:
        sqlite.execute("SAVEPOINT write")
    for step in steps:
        text, is_required = _STATEMENTS[step[0]]
        if not sqlite.execute(text, step[1:]).rowcount and is_required:
            outcome = Outcome.STALE
            break
    for verb in ("ROLLBACK TO", "RELEASE")[outcome is Outcome.MADE :] if has_several else ():
        sqlite.execute(f"{verb} write")
    return outcome
