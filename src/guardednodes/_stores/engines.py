"""Transactions on a SQLAlchemy engine, sync or async. SQLAlchemy is imported only once there is one."""

from __future__ import annotations

import contextlib
import itertools
import re
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any

from .._ledger.store import Locked, Misused, TryAgain
from .._ledger.transactions import done
from .._model.errors import GuardConfigError, is_a
from .orm import Sessions
from .sessions import COMMITS, ENDED
from .sql import Row


def engine_problem(engine: Any, dialect: str, *, is_async: bool) -> str | None:
    if engine.dialect.name != dialect:
        return f"its engine is for {engine.dialect.name}, and must be on the ledger's own database."
    if is_a(type(engine), "AsyncEngine") != is_async:
        return "an async effect needs an AsyncEngine, and a sync one an Engine."
    if (pool := type(engine.pool).__name__) in ("StaticPool", "SingletonThreadPool"):
        return f"its engine's {pool} shares a connection between callers, so each could commit the other's writes."
    return None


def wrong_database(where: str) -> GuardConfigError:
    return GuardConfigError(
        f"The engine in transaction= is on another database than the ledger at {where}, so the two could not commit "
        "together. Nothing was done. Put the ledger in the engine's database."
    )


def autocommits() -> GuardConfigError:
    return GuardConfigError(
        "The engine in transaction= is in autocommit, so its writes could not wait for the entry. Nothing was done. "
        "Pass an engine with another isolation_level."
    )


class EngineLink:
    def __init__(self, connection: Any) -> None:
        self.connection, self._sync = connection, getattr(connection, "sync_connection", connection)
        self.native = self._sync.connection.driver_connection
        self.has_committed, self._sessions = False, Sessions()

    async def begin(self) -> None:
        await done(self.connection.begin())

    async def run(self, sql: str, params: Sequence[Any] = ()) -> tuple[int, list[Row]]:
        from sqlalchemy import text

        numbers = itertools.count()
        statement = text(re.sub(r"\?", lambda _: f":p{next(numbers)}", sql))
        result = await done(self.connection.execute(statement, {f"p{n}": it for n, it in enumerate(params)}))
        return result.rowcount, list(map(tuple, result)) if result.returns_rows else []

    async def script(self, *statements: str) -> None:
        for statement in statements:
            await self.run(statement)

    async def commit(self) -> None:
        self._sessions.require_flushed()
        await done(self.connection.commit())
        self.has_committed = True

    @contextlib.contextmanager
    def fenced(self) -> Iterator[None]:
        from sqlalchemy import event

        def refuse_commit(connection: Any) -> None:
            raise Misused(COMMITS)

        def refuse_begin(connection: Any) -> None:
            raise Misused(ENDED)

        listeners = [("commit", refuse_commit), ("begin", refuse_begin)]
        for name, listener in listeners:
            event.listen(self._sync, name, listener)
        try:
            with self._sessions.on(self._sync):
                yield
            if not self._sync.in_transaction():
                raise Misused(ENDED)
        finally:
            for name, listener in listeners:
                event.remove(self._sync, name, listener)

    async def roll_back(self) -> None:
        """At the driver, since after a commit that was refused SQLAlchemy thinks that nothing is open."""
        if self.has_committed or self._sync.closed or self._sync.invalidated:
            return
        if self.connection is not self._sync:  # the effect may have left tasks behind, which would write on in the pool
            await self.connection.invalidate()
            return
        try:
            self.native.rollback()
        except Exception:
            self.connection.invalidate()


@contextlib.asynccontextmanager
async def borrowed(connection: Any) -> AsyncIterator[EngineLink]:
    link = EngineLink(connection)
    try:
        yield link
    except TryAgain as error:
        if not isinstance(error, Locked):  # it has been cut off, or is on a server that no longer takes writes
            await done(connection.invalidate())
        raise
    finally:
        try:
            await link.roll_back()
        finally:
            with contextlib.suppress(Exception):
                await done(connection.close())
