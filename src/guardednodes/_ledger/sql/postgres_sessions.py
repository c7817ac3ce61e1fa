"""Sharing a Postgres transaction with an effect.

While the effect runs, the transaction has a cursor `WITH HOLD` whose query fails. Postgres runs that query at a commit,
so the effect's commit fails, however it is sent. The guard closes the cursor before its own, and that in turn fails if
the transaction is no longer the same.
"""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from typing import Any, TypeVar

from ..._model.errors import GuardError, LedgerError
from ..patience import PATIENCE, TryAgain
from ..store import Misused, Overtaken
from .database import Link, Row, Statement
from .pool import Pool
from .sessions import COMMITS, ENDED, done, misuse_in
from .watchdog import Watch, watchdog

T = TypeVar("T")
Explain = Callable[[Exception], str]

_BAR = "guardednodes_only_the_guard_commits"
_SAVED = "guardednodes.lock_timeout"
_SET_TIMEOUT = f"""SELECT set_config('{_SAVED}', current_setting('lock_timeout'), true),
    set_config('lock_timeout', '{{}}', true)"""
_RESTORE_TIMEOUT = f"SELECT set_config('lock_timeout', current_setting('{_SAVED}'), true)"
SYNCED = "CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END"
# Both last only for the transaction. A server that waits for its replicas goes on doing so for synced writes.
DURABILITY = {False: "set_config('synchronous_commit', 'off', true)", True: SYNCED}
IDENTITY = "SELECT current_database(), date_part('epoch', pg_postmaster_start_time())"
_IN_THE_WAY = ("40001", "40P01")  # a serialisation failure, and a deadlock
_LOCKED, _READ_ONLY = "55P03", "25006"
_OVER = ("25P02", "34000", "3B001", "25P01")  # it is aborted, or lacks the cursor or a savepoint, or is not there


def _state_of(error: BaseException) -> str | None:
    cause = getattr(error, "orig", error)
    state: str | None = getattr(cause, "sqlstate", None) or getattr(cause, "pgcode", None)
    return state


def _is_cut_off(error: Exception) -> bool:
    """It came from the network or a server that is going down, and not from a statement."""
    return (state := _state_of(error)) is None or state[:2] == "08" or state[:3] == "57P" or state == "25P03"


class PsycopgLink:
    """The connection is read-only but for the guard's transaction, so an effect that rolls back can write no more."""

    def __init__(self, connection: Any, loop: asyncio.AbstractEventLoop | None) -> None:
        self.connection = self.native = connection
        self.loop, self._rows = loop, connection.row_factory
        self._is_lent = False

    def close(self) -> None:
        self.native.pgconn.finish()

    async def run(self, sql: str, params: Sequence[Any] = ()) -> tuple[int, list[Row]]:
        import psycopg

        kind = psycopg.AsyncCursor if self.loop else psycopg.Cursor
        cursor: Any = kind(self.native, row_factory=psycopg.rows.tuple_row)
        await done(cursor.execute(sql.replace("?", "%s"), params or None, prepare=None if params else False))
        return cursor.rowcount, []

    async def script(self, *statements: str) -> None:
        await self.run("; ".join(statements))

    async def commit(self) -> None:
        await done(self.native.commit())
        self._is_lent = False

    def fenced(self) -> contextlib.AbstractContextManager[None]:
        self._is_lent = True
        return contextlib.nullcontext()

    @contextlib.asynccontextmanager
    async def lent_from(self, pool: Pool[Any]) -> AsyncIterator[None]:
        """Afterwards it goes back with no transaction, or is closed, which ends one as well.

        An effect that did not commit may have left tasks behind, as `gather` does. They must not write in the next's.
        """
        is_reusable = False
        try:
            yield
            is_reusable = True
        except Exception as error:
            is_reusable = not isinstance(error, TryAgain)
            raise
        finally:
            try:
                if is_reusable:
                    is_reusable = False
                    with contextlib.suppress(Exception), bounded(self, PATIENCE / 4):
                        await done(self.native.rollback())
                        self.native.row_factory = self._rows
                        is_reusable = self.native.read_only and not (self.native.autocommit or self._is_lent)
            finally:
                pool.add(lambda: self) if is_reusable else self.close()


def bounded(link: Link, seconds: float) -> contextlib.AbstractContextManager[None]:
    if not hasattr(link.native, "fileno"):
        return contextlib.nullcontext()
    return watchdog.cutting_off(link.native.fileno(), Watch(time.monotonic() + seconds))


@contextlib.contextmanager
def explained(explain: Explain) -> Iterator[None]:
    """For the guard's own statements. The driver's exception is not attached, since it may quote the URL."""
    try:
        return (yield)
    except (GuardError, Misused):
        raise
    except Exception as error:
        if (state := _state_of(error)) in _IN_THE_WAY:
            raise Overtaken from None
        text = explain(getattr(error, "orig", error))
        failure: Exception = LedgerError(text)
        if state in _OVER:
            failure = Misused(ENDED)
        elif state == _LOCKED or _is_cut_off(error):
            failure = TryAgain(text, lost_race=state == _LOCKED)
    raise failure from None


class SharedPostgres:
    def __init__(self, link: Link, explain: Explain, opening: Sequence[str] = ()) -> None:
        self.link, self._explain, self._opening = link, explain, opening

    async def is_in_transaction(self) -> bool:
        """A setting that is made for one transaction is gone by the next statement, if that is in another."""
        await self.link.run(f"SELECT set_config('{_SAVED}', 'kept', true)")
        return (await self.link.run(f"SELECT current_setting('{_SAVED}')"))[1] == [("kept",)]

    async def apply(self, statements: Sequence[Statement], wait: float | None) -> bool:
        """With a `wait`, these come before an effect, which must then have the session's own timeout."""
        with explained(self._explain):
            if wait is not None:
                with bounded(self.link, PATIENCE / 4):
                    await self.link.script(*self._opening, _SET_TIMEOUT.format(_milliseconds(wait)))
                self._opening = ()
            with bounded(self.link, (wait or 0) + PATIENCE / 2):
                for sql, params, required in statements:
                    if not (await self.link.run(sql, params))[0] and required:
                        return False
                if wait is not None:
                    await self.link.script(_RESTORE_TIMEOUT)
        return True

    async def lend(self, effect: Callable[[], Awaitable[T]]) -> T:
        with explained(self._explain), bounded(self.link, PATIENCE / 4):
            await self.link.script(f"DECLARE {_BAR} NO SCROLL CURSOR WITH HOLD FOR SELECT current_setting('{_BAR}')")
        try:
            with self.link.fenced():
                result = await effect()
        except Exception as error:
            if misuse := misuse_in(error, _misuse):
                raise misuse from error
            raise
        with explained(self._explain), bounded(self.link, PATIENCE / 2):
            await self.link.script(f"CLOSE {_BAR}", f"SELECT {SYNCED}")
        await self._as_the_effects(self.link.script("SET CONSTRAINTS ALL IMMEDIATE"))  # they may take any time
        return result

    async def commit(self) -> None:
        with explained(self._explain):
            limit = bounded(self.link, PATIENCE / 2)
        with limit:
            await self._as_the_effects(self.link.commit())

    async def _as_the_effects(self, pending: Awaitable[None]) -> None:
        """What the server refuses here is the effect's SQL, so that error passes on as it is."""
        try:
            await pending
        except Exception as error:
            if not _is_cut_off(error):
                raise
            with explained(self._explain):
                raise


def _misuse(error: BaseException) -> str | None:
    state = _state_of(error)
    return COMMITS if state and _BAR in str(error) else ENDED if state == _READ_ONLY else None


def _milliseconds(seconds: float) -> int:
    """Zero would mean for ever."""
    return min(max(1, round(seconds * 1000)), 2**31 - 1)
