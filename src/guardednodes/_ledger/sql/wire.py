"""Many statements to Postgres in one round trip, through libpq's pipeline mode, without ever blocking.

An exchange is a generator, which yields whenever it must wait for its socket: True if it has more to write. So a thread
and an event loop drive the same code.
"""

from __future__ import annotations

import contextlib
import itertools
import re
import time
from collections.abc import Generator, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from ..patience import PATIENCE
from .database import Row
from .watchdog import Watch, cancel, watchdog

if TYPE_CHECKING:
    from psycopg import Connection
    from psycopg.pq.abc import PGresult

T = TypeVar("T")
Exchange: TypeAlias = Generator[bool, None, T]
Command: TypeAlias = tuple[str, Sequence[Any]]
_MOST_PREPARED = 256
_BINARY = 1


class Refused(Exception):
    """The server answered with an error, so nothing of that transaction is committed.

    `results` are those of the statements before it.
    """

    def __init__(self, results: list[PGresult], message: bytes) -> None:
        self.results, self.message = results, message


class Wire:
    """A connection that is used for nothing else. After any exception but `Refused` it must be closed.

    Through a pooler it has no session of its own, so it prepares nothing.
    """

    def __init__(self, connection: Connection[Any], *, has_session: bool) -> None:
        from psycopg import adapt, pq

        self._connection, self._pq, self.has_session = connection, connection.pgconn, has_session
        self.socket = connection.fileno()
        self._status, self._loader = pq.ExecStatus, adapt.Transformer(connection)
        self._loaded: str | None = None  # the query whose columns the loader knows
        self._names: dict[str, bytes] = {}
        self._serials = itertools.count()
        self._pq.enter_pipeline_mode()

    def close(self) -> None:
        self._pq.finish()

    def give_up(self) -> None:
        """Close it, and stop its backend, which may be waiting for a replica and would not notice. This blocks."""
        with contextlib.suppress(Exception):
            cancel(self._connection)
        self.close()

    def exchange(self, commands: Sequence[Command]) -> Exchange[list[PGresult]]:
        """They are one transaction."""
        preparing = [it for command in commands for it in self._send(*command)]
        self._pq.pipeline_sync()
        if self._pq.flush():
            yield from self._write_the_rest()
        results: list[PGresult] = []
        while True:
            while self._pq.is_busy():
                yield False
                self._pq.consume_input()
            if (result := self._pq.get_result()) is None:  # one follows each statement's result
                self._pq.socket  # noqa: B018 (it raises if the connection is lost)
            elif result.status == self._status.PIPELINE_SYNC:
                break
            else:
                results.append(result)
        own: list[PGresult] = []
        for number, result in enumerate(results):
            if result.status == self._status.FATAL_ERROR:
                for sql in filter(None, preparing[number:]):  # the server passed over these
                    del self._names[sql]
                raise Refused(own, result.error_message)
            if not preparing[number]:
                own.append(result)
        return own

    def _write_the_rest(self) -> Exchange[None]:
        """The server holds the locks of what it has had so far, so it is cut off if the rest is long in coming."""
        with watchdog.cutting_off(self.socket, Watch(time.monotonic() + PATIENCE / 2)):
            while self._pq.flush():
                yield True
                self._pq.consume_input()

    def _send(self, sql: str, params: Sequence[Any]) -> tuple[str | None, ...]:
        """For each result that this will have, the SQL that it prepares, or None if it is the statement's own."""
        formats = [isinstance(value, str | bytes) for value in params]  # as text, a NUL would cut one short
        values = [value if value is None or type(value) is bytes else _spelt(value) for value in params]
        is_new = sql not in self._names
        if is_new and not (self.has_session and len(self._names) < _MOST_PREPARED):
            self._pq.send_query_params(_numbered(sql), values, None, formats, _BINARY)
            return (None,)
        if is_new:
            self._names[sql] = b"guardednodes_%d" % next(self._serials)
            self._pq.send_prepare(self._names[sql], _numbered(sql))
        self._pq.send_query_prepared(self._names[sql], values, formats, _BINARY)
        return (sql, None) if is_new else (None,)

    def rows(self, sql: str, result: PGresult) -> list[Row]:
        self._loader.set_pgresult(result, set_loaders=sql != self._loaded)
        self._loaded = sql
        return self._loader.load_rows(0, result.ntuples, tuple)


def _spelt(value: object) -> bytes:
    return (value if isinstance(value, str) else repr(value)).encode()


def _numbered(sql: str) -> bytes:
    numbers = itertools.count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", sql).encode()
