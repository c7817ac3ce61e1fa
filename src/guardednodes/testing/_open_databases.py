"""Stopping a watched node's writes on database connections that were already open.

Their C libraries use no Python file or socket. SQLite is asked to deny writes, and Postgres to run a query read-only.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import re
import sqlite3
import sys
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

from ._watch import Watch, forbidding

_SQLITE_CALLS = ("execute", "executemany", "executescript")
_SQLITE_ROWS = (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE)
_SQLITE_SCHEMA = {
    code for name, code in vars(sqlite3).items() if re.fullmatch(r"SQLITE_(CREATE|DROP|ALTER)_(?!TEMP)\w+", name)
}
_QUOTED = re.compile(r"""--[^\n]*|/\*.*?\*/|'[^']*'|"[^"]*"|\$(\w*)\$.*?\$\1\$""", re.DOTALL)
_QUERY = re.compile(r"[\s(]*(select|with|values|table)\b")
_HARMLESS = re.compile(
    r"\s*($|(begin|start|commit|end|rollback|savepoint|release|set|reset|show|declare|fetch|move|close|deallocate)\b"
    r"|explain\b(?!.*\banaly)|pragma\b[^=]*$|copy\b.*\bto\s+stdout)",
    re.DOTALL,
)
_CHANGES = re.compile(r"\b(insert\s+(or\s+\w+\s+)?into|delete\s+from|merge\s+into|update\s[^;()]*\bset|pg_notify)\b")
_NEEDS_ITS_TRANSACTION = re.compile(r"\bfor\s+(update|share|no\s+key|key)\b|\bset_config\b")


def follow_sqlite(event: str, function: Any) -> None:
    """Given a profiler's events for C functions, keep an authorizer on a connection while the node runs SQL on it."""
    owner = getattr(function, "__self__", None)
    if not issubclass(type(owner), sqlite3.Connection | sqlite3.Cursor) or function.__name__ not in _SQLITE_CALLS:
        return
    connection: Any = owner.connection if isinstance(owner, sqlite3.Cursor) else owner
    if (watch := forbidding("files")) and connection not in watch.own_databases:
        with contextlib.suppress(sqlite3.ProgrammingError):  # it is closed, or another thread's, as the call will say
            connection.set_authorizer(functools.partial(_authorize, watch) if event == "c_call" else None)


def _authorize(watch: Watch, action: int, name: str | None, detail: str | None, database: str | None, _: Any) -> int:
    """Even a read of a virtual table asks to update SQLite's own, so a change of schema is told by its action."""
    is_row = action in _SQLITE_ROWS and database != "temp" and not str(name).startswith("sqlite_")
    if is_row or action in _SQLITE_SCHEMA:
        watch.note("files", f"changes {name!r} in an open SQLite database")
        return sqlite3.SQLITE_DENY
    return sqlite3.SQLITE_OK


@contextlib.contextmanager
def drivers_watched() -> Iterator[None]:
    """Wrap the methods of psycopg and aiosqlite, if they are loaded. aiosqlite's SQL runs on a thread of its own."""
    methods: list[tuple[type, str, Callable[..., Any]]] = []
    if psycopg := sys.modules.get("psycopg"):
        names = ("execute", "executemany", "copy", "stream")
        methods += [(kind, name, _on_postgres) for kind in (psycopg.Cursor, psycopg.AsyncCursor) for name in names]
    if aiosqlite := sys.modules.get("aiosqlite"):
        names_there = (*_SQLITE_CALLS, "execute_insert", "execute_fetchall")
        kinds = (aiosqlite.Connection, aiosqlite.Cursor)
        methods += [(kind, name, _on_aiosqlite) for kind in kinds for name in names_there if hasattr(kind, name)]
    with contextlib.ExitStack() as stack:
        for kind, name, around in methods:
            stack.enter_context(mock.patch.object(kind, name, _wrapped(getattr(kind, name), around)))
        yield


def _wrapped(method: Callable[..., Any], around: Callable[..., Any]) -> Callable[..., Any]:
    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        with around(self, method.__name__, next(iter((*args, *kwargs.values())), "")):
            return method(self, *args, **kwargs)

    async def async_call(self: Any, *args: Any, **kwargs: Any) -> Any:
        with around(self, method.__name__, next(iter((*args, *kwargs.values())), "")):
            return await method(self, *args, **kwargs)

    return async_call if inspect.iscoroutinefunction(method) else call


def _bare(sql: str) -> str:
    return _QUOTED.sub(" ", sql).lower()


def _writes(sql: str) -> bool:
    statements = _bare(sql).split(";")
    return any(_CHANGES.search(it) if _QUERY.match(it) else not _HARMLESS.match(it) for it in statements)


@contextlib.contextmanager
def _on_aiosqlite(owner: Any, method: str, sql: str) -> Iterator[None]:
    if (watch := forbidding("files")) and not watch.own_databases and _writes(sql):
        raise watch.stop("files", f"runs {sql!r:.80} on an open SQLite database")
    yield


@contextlib.contextmanager
def _on_postgres(cursor: Any, method: str, query: Any) -> Iterator[None]:
    if (watch := forbidding("network")) is None:
        yield
        return
    text = query.as_string(cursor) if hasattr(query, "as_string") else query
    sql = text.decode() if isinstance(text, bytes) else "".join(getattr(text, "strings", text))
    what, link = f"runs {sql!r:.80} on an open connection to Postgres", cursor.connection.pgconn
    if _writes(sql):
        raise watch.stop("network", what)
    is_plain = _QUERY.match(bare := _bare(sql)) and not _NEEDS_ITS_TRANSACTION.search(bare)
    try:
        with _read_only(link) if method == "execute" and is_plain else contextlib.nullcontext():
            yield
    except sys.modules["psycopg"].errors.ReadOnlySqlTransaction as error:
        raise watch.stop("network", what) from error


@contextlib.contextmanager
def _read_only(link: Any) -> Iterator[None]:
    """Around a query, which may call a function that writes. `link` is libpq's connection, sync or async."""
    from psycopg.pq import TransactionStatus

    begin, end = {
        TransactionStatus.IDLE: (b"BEGIN READ ONLY", b"ROLLBACK"),
        TransactionStatus.INTRANS: (
            b"SAVEPOINT assert_pure; SET LOCAL transaction_read_only = on",
            b"ROLLBACK TO assert_pure; RELEASE assert_pure",
        ),
    }.get(link.transaction_status, (None, None))
    if begin is None or link.pipeline_status:
        yield
        return
    link.exec_(begin)
    try:
        yield
    finally:
        link.exec_(end)
