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
from collections.abc import Callable, Collection, Iterator
from types import BuiltinMethodType, FrameType
from typing import Any
from unittest import mock

from langgraph.store.base import BaseStore, PutOp

from ._watch import Watch, forbidding

_SQLITE_CALLS = ("execute", "executemany", "executescript", "commit")
_SQLITE_STORED = ("user_version", "application_id", "schema_version")  # the pragmas that are values in the file
_COMMITS = "commits rows that were pending in an open SQLite database"
_SQLITE_ROWS = (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE)
_SQLITE_SCHEMA = {
    code for name, code in vars(sqlite3).items() if re.fullmatch(r"SQLITE_(CREATE|DROP|ALTER)_(?!TEMP)\w+", name)
}
_STORE_CALLS = ("put", "aput", "delete", "adelete", "batch", "abatch")
_QUOTED = re.compile(r"""--[^\n]*|/\*.*?\*/|'[^']*'|"[^"]*"|\$(\w*)\$.*?\$\1\$""", re.DOTALL)
_QUERY = re.compile(r"[\s(]*(select|with|values|table)\b")
_HARMLESS = re.compile(
    r"\s*($|(begin|start|commit|end|rollback|savepoint|release|set|reset|show|declare|fetch|move|close|deallocate)\b"
    r"|explain\b(?!.*\banaly)|pragma\b[^=]*$|copy\b.*\bto\s+stdout)",
    re.DOTALL,
)
_CHANGES = re.compile(r"\b(insert\s+(or\s+\w+\s+)?into|delete\s+from|merge\s+into|update\s[^;()]*\bset|pg_notify)\b")
_NEEDS_ITS_TRANSACTION = re.compile(r"\bfor\s+(update|share|no\s+key|key)\b|\bset_config\b")


def follow_sqlite(frame: FrameType, event: str, function: Any) -> None:
    """Given a profiler's events, put an authorizer on each connection that the node calls, or that its code names.

    A call from C, as by a partial, is no event. Each one that is renews the authorizer, to expire prepared statements.
    """
    if event == "call" and frame.f_code.co_flags & inspect.CO_OPTIMIZED:  # a function's
        values = [*frame.f_locals.values(), *map(frame.f_globals.get, frame.f_code.co_names)]
    elif event == "c_call" and getattr(function, "__name__", "") in _SQLITE_CALLS:
        values = [function]
    else:
        return
    for connection in filter(None, map(_connection_of, values)):
        watch = forbidding("files")
        if watch and connection not in watch.own_databases and (event == "c_call" or connection not in watch.databases):
            with contextlib.suppress(sqlite3.ProgrammingError):  # it is closed, or another thread's, as a call will say
                connection.set_authorizer(functools.partial(_authorize, connection))
                _was_pending(watch, connection)


def release_sqlite(watch: Watch) -> None:
    """An authorizer on another thread's connection has to stay, and permits all."""
    for connection in list(watch.databases):
        with contextlib.suppress(sqlite3.ProgrammingError):
            connection.set_authorizer(None)


def _connection_of(value: Any) -> sqlite3.Connection | None:
    """Only types are asked about, since a lazy proxy may do anything when it is touched."""
    if (kind := type(value)) is functools.partial:
        return next(filter(None, map(_connection_of, (value.func, *value.args))), None)
    if kind is BuiltinMethodType:
        return _connection_of(value.__self__)
    if issubclass(kind, sqlite3.Cursor):
        return _connection_of(value.connection)
    return value if issubclass(kind, sqlite3.Connection) else None


def _was_pending(watch: Watch, connection: sqlite3.Connection) -> bool:
    """When the node first met it. With `autocommit=False` a transaction is always open, which shows nothing."""
    is_pending = connection.in_transaction
    with contextlib.suppress(sqlite3.ProgrammingError):  # only its own thread may ask, and aiosqlite has one
        is_pending = is_pending and getattr(connection, "autocommit", None) is not False
    return watch.databases.setdefault(connection, is_pending and connection.total_changes > 0)


def _authorize(connection: Any, action: int, name: str | None, detail: str | None, database: str | None, _: Any) -> int:
    """Even a read of a virtual table asks to update SQLite's own, so a change of schema is told by its action."""
    if (watch := forbidding("files")) is None:
        return sqlite3.SQLITE_OK
    is_row = action in _SQLITE_ROWS and database != "temp" and not str(name).startswith("sqlite_")
    is_stored = action == sqlite3.SQLITE_PRAGMA and str(name).lower() in _SQLITE_STORED and detail is not None
    if is_row or is_stored or action in _SQLITE_SCHEMA:
        watch.note("files", f"changes {name!r} in an open SQLite database")
    elif (action, name) == (sqlite3.SQLITE_TRANSACTION, "COMMIT") and watch.databases.get(connection):
        watch.note("files", _COMMITS)
    else:
        return sqlite3.SQLITE_OK
    return sqlite3.SQLITE_DENY


@contextlib.contextmanager
def drivers_watched(arguments: Collection[object]) -> Iterator[None]:
    """Wrap the methods of psycopg and aiosqlite, if they are loaded, and of the stores in the node's `arguments`.

    aiosqlite's SQL runs on a thread of its own.
    """
    methods: list[tuple[type, str, Callable[..., Any]]] = []
    for store in (getattr(it, "store", it) for it in arguments):
        if isinstance(store, BaseStore):
            methods += [(type(store), name, functools.partial(_on_store, store)) for name in _STORE_CALLS]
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
def _on_store(store: BaseStore, owner: BaseStore, method: str, first: Any) -> Iterator[None]:
    writes = not method.endswith("batch") or (isinstance(first, Collection) and PutOp in map(type, first))
    if writes and owner is store and (watch := forbidding("mutation")):
        raise watch.stop("mutation", f"changes the store that it is given, with {method}()")
    yield


@contextlib.contextmanager
def _on_aiosqlite(owner: Any, method: str, sql: str) -> Iterator[None]:
    while not isinstance(owner, sqlite3.Connection):  # a cursor has its connection there, and that has SQLite's
        owner = owner._conn
    if (watch := forbidding("files")) and owner not in watch.own_databases:
        if _was_pending(watch, owner) and method == "commit":
            raise watch.stop("files", _COMMITS)
        if _writes(sql):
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
