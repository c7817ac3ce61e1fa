"""Sharing a SQLite transaction with an effect. An authorizer keeps the effect from ending it and writing on."""

from __future__ import annotations

import contextlib
import os
import sqlite3
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any, TypeVar

from .._ledger.store import Commit, Misused
from .._model.errors import LedgerError
from . import engines
from .sessions import COMMITS, ENDED, Link, misuse_in, write
from .sql import Dialect, Row

T = TypeVar("T")
Explain = Callable[[Exception], LedgerError]
DIALECT = Dialect(
    "guardednodes_", "TEXT", "BLOB", "x'00'", "WITHOUT ROWID", "IN (SELECT value FROM json_each({}))", ":{}"
)
_FULL = 2  # of PRAGMA synchronous


class SqliteLink:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = self.native = connection

    async def run(self, sql: str, params: Sequence[Any] = ()) -> tuple[int, list[Row]]:
        return self.native.execute(sql, params).rowcount, []

    async def script(self, *statements: str) -> None:
        for statement in statements:
            self.native.execute(statement)

    async def commit(self) -> None:
        self.native.commit()

    def fenced(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()


class SqliteSession:
    """`check` raises if the ledger's files have been replaced."""

    def __init__(self, link: Link, explain: Explain, check: Callable[[], None]) -> None:
        self.link, self._explain, self._check = link, explain, check
        self.connection = link.connection
        self._refused: str | None = None

    async def save(self, commit: Commit, wait: float | None = None) -> bool:
        with self._own():
            return await write(self.link, DIALECT, commit)

    async def savepoint(self, verb: str) -> None:
        with self._own():
            await self.link.script(f"{verb} SAVEPOINT guardednodes")

    def _own(self) -> contextlib.AbstractContextManager[None]:
        if not self._is_open():
            raise Misused(ENDED)
        return explained(self._explain)

    async def lend(self, effect: Callable[[], Awaitable[T]]) -> T:
        native = self.link.native
        # Then sqlite3 sends a BEGIN before a write that has no transaction, even one that it prepared earlier.
        native.isolation_level = native.isolation_level or "DEFERRED"
        native.set_authorizer(self._authorize)
        try:
            with self.link.fenced():
                result = await effect()
        except Exception as error:
            if misuse := misuse_in(error, lambda _: self._refused):
                raise misuse from error
            raise
        finally:
            with contextlib.suppress(sqlite3.ProgrammingError):  # the effect has closed it
                native.set_authorizer(None)
        if self._refused or not self._is_open():
            raise Misused(self._refused or ENDED)
        return result

    def _authorize(self, action: int, verb: str | None, *_: Any) -> int:
        if not self.link.native.in_transaction:
            self._refused = self._refused or ENDED
        elif action == sqlite3.SQLITE_TRANSACTION and verb != "ROLLBACK":
            self._refused = self._refused or COMMITS
        else:
            return sqlite3.SQLITE_OK
        return sqlite3.SQLITE_DENY

    def _is_open(self) -> bool:
        with contextlib.suppress(sqlite3.ProgrammingError):
            return bool(self.link.native.in_transaction)
        return False

    async def commit(self) -> None:
        self._check()
        with explained(self._explain):
            await self.link.commit()
        self._check()


@contextlib.contextmanager
def explained(explain: Explain) -> Iterator[None]:
    """For the guard's own statements. A deferred constraint that fails at the commit is the effect's error."""
    try:
        yield
    except Exception as error:
        cause = getattr(error, "orig", error)
        if isinstance(cause, sqlite3.Error | OSError) and not isinstance(cause, sqlite3.IntegrityError):
            raise explain(cause) from error
        raise


@contextlib.contextmanager
def settings(native: sqlite3.Connection, busy_seconds: float) -> Iterator[None]:
    """A synced commit, short waits, and no old copy of a row. The connection's own settings are put back afterwards."""
    own = {name: _pragma(native, name)[0][0] for name in ("busy_timeout", "synchronous", "secure_delete")}
    wanted = {"busy_timeout": round(busy_seconds * 1000), "synchronous": max(own["synchronous"], _FULL)}
    changed = {name: value for name, value in {**wanted, "secure_delete": 1}.items() if value != own[name]}
    undo = [f"{name} = {'FAST' if (name, own[name]) == ('secure_delete', 2) else own[name]}" for name in changed]
    for name, value in changed.items():
        _pragma(native, f"{name} = {value}")
    level, rows = native.isolation_level, native.row_factory
    try:
        yield
    finally:
        with contextlib.suppress(sqlite3.Error):
            native.rollback()
            native.isolation_level, native.row_factory = level, rows
            for setting in undo:
                _pragma(native, setting)


def _pragma(native: sqlite3.Connection, text: str) -> list[Row]:
    cursor = native.cursor()
    cursor.row_factory = None
    return cursor.execute(f"PRAGMA {text}").fetchall()


async def begin_on_engine(link: engines.EngineLink, path: str) -> None:
    """SQLAlchemy's `begin` sends nothing to SQLite, unless the program has added an event that does."""
    native = link.native
    file = _pragma(native, "database_list")[0][2]
    if not (file and os.path.samefile(file, path)):
        raise engines.wrong_database(path)
    await link.begin()
    if not native.in_transaction:
        if native.isolation_level is None or getattr(native, "autocommit", False) is True:
            raise engines.autocommits()
        native.execute("BEGIN IMMEDIATE")
