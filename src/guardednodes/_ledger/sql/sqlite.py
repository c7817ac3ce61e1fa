"""The SQLite dialect."""

from __future__ import annotations

import os
import re
import sqlite3
import threading
import time
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

from langgraph.checkpoint.serde.base import SerializerProtocol

from ..._model.errors import GuardConfigError, LedgerError
from ..forks import ForkAware
from ..ledger import DEFAULT_LEASE, Ledger
from . import schema
from .database import Dialect, Row, Statement
from .store import SqlStore

BUSY_SECONDS = 10.0
_SMALLEST_DATABASE = 512
_creating = threading.Lock()


class SQLiteLedger(Ledger):
    """A ledger in one file, for any number of threads and processes on one host."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        lease: timedelta = DEFAULT_LEASE,
        serde: SerializerProtocol | None = None,
        create: bool = True,
    ) -> None:
        super().__init__(SqlStore(_SQLite(_absolute(path), create)), lease, serde)


def _absolute(path: object) -> Path:
    text = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(text, str) or not text.strip() or "\0" in text:
        raise GuardConfigError(f"A SQLite ledger needs the path of a file, such as 'effects.db', not {path!r}.")
    if text == ":memory:":
        raise GuardConfigError("A ledger in memory would forget its entries in a crash. Give it a file.")
    if "://" in text or re.search(r"\w:[^/\\]*@", text):  # a mistyped URL, with a password in it
        raise GuardConfigError("That looks like a URL, not a path. For Postgres, give open_ledger a postgresql:// URL.")
    if text.endswith(("/", os.sep)):
        raise LedgerError(f"The ledger path {text} is a folder. Name a file, such as {text}effects.db.")
    return Path(os.path.expanduser(text)).absolute()


class _SQLite(ForkAware):
    """One connection under a lock: SQLite has one writer anyway, and a lock queues better than it does."""

    dialect = Dialect("guardednodes_", now="NULL", serial="INTEGER", id="TEXT", blob="BLOB", clustered="WITHOUT ROWID")
    threads = 1

    def __init__(self, path: Path, create: bool) -> None:
        self.where = str(path)
        self._path = path
        self._create = create
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self._synced = True
        super().__init__()

    def __del__(self) -> None:
        self._disconnect()

    def before_fork(self) -> None:
        """A child that inherits an open connection believes that it holds file locks which it doesn't."""
        self._lock.acquire()
        self._disconnect()

    def after_fork(self, *, in_child: bool) -> None:
        self._lock.release()

    def close(self) -> None:
        with self._lock:
            self._disconnect()

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def query(self, sql: str, params: Sequence[Any] = ()) -> list[Row]:
        with self._lock:
            try:
                return (self._connection or self._connect()).execute(sql, params).fetchall()
            except (sqlite3.Error, OSError) as error:
                raise self._explain(error) from error

    def apply(self, statements: Sequence[Statement], *, sync: bool) -> int | None:
        with self._lock:
            try:
                connection = self._connection or self._connect()
                if sync != self._synced:
                    connection.execute("PRAGMA synchronous = FULL" if sync else "PRAGMA synchronous = NORMAL")
                    self._synced = sync
                return _transact(connection, statements)
            except (sqlite3.Error, OSError, OverflowError) as error:
                raise self._explain(error) from error

    def _connect(self) -> sqlite3.Connection:
        self._prepare_file()
        connection = sqlite3.connect(self._path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        deadline = time.monotonic() + BUSY_SECONDS
        try:
            while True:
                try:
                    self._set_up(connection)
                    break
                except sqlite3.OperationalError as error:
                    # Switching to WAL does not wait for others, and many may open a new file at once.
                    if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                        raise
                    connection.rollback()
                    time.sleep(0.01)
        except BaseException:
            connection.close()
            raise
        self._connection, self._synced = connection, True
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
            schema.migrate(execute, self.dialect, stored_format())
            execute("COMMIT")

    def _explain(self, error: Exception) -> LedgerError:
        if type(error) is sqlite3.DatabaseError:
            advice = "It is corrupt, or not a ledger, and was left as it is. Check the path, or restore a backup."
        elif "locked" in str(error):
            advice = "Another connection is holding a write transaction open on it. Run again once that ends."
        else:
            advice = "Check that the file and its folder are writable, and that the disk has room."
        return LedgerError(f"The ledger at {self.where} can't be used: {error}. {advice}")


def _transact(connection: sqlite3.Connection, statements: Sequence[Statement]) -> int | None:
    several = len(statements) > 1
    total = 0
    try:
        if several:
            connection.execute("BEGIN IMMEDIATE")
        for sql, params, required in statements:
            count = connection.execute(sql, params).rowcount
            if required and not count:
                return None
            total += count
        if several:
            connection.execute("COMMIT")
        return total
    finally:
        if connection.in_transaction:
            connection.rollback()
