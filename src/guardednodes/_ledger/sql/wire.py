"""Many statements to Postgres in one round trip, through libpq's pipeline mode, without ever blocking.

An exchange is a generator, which yields whenever it must wait for its socket: True if it has more to write. So a thread
and an event loop drive the same code.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Generator, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from .database import Row

if TYPE_CHECKING:
    from psycopg import Connection
    from psycopg.pq.abc import PGresult

T = TypeVar("T")
Exchange: TypeAlias = Generator[bool, None, T]
Command: TypeAlias = tuple[str, Sequence[Any]]
_MOST_PREPARED = 256
_BINARY = 1


class Refused(Exception):
    """The server answered with an error, so nothing of that transaction is committed."""


class Wire:
    """A connection that is used for nothing else. After any exception it must be closed.

    Through a pooler it has no session of its own, so it prepares nothing.
    """

    def __init__(self, connection: Connection[Any], *, has_session: bool) -> None:
        from psycopg import adapt, pq

        self._connection, self._pq, self.has_session = connection, connection.pgconn, has_session
        self.socket = connection.fileno()
        self._status, self._loader = pq.ExecStatus, adapt.Transformer(connection)
        self._loaded: str | None = None  # the query whose columns the loader knows
        self._names: dict[str, bytes] = {}
        self._pq.enter_pipeline_mode()

    def close(self) -> None:
        self._pq.finish()

    def exchange(self, commands: Sequence[Command]) -> Exchange[list[PGresult]]:
        """They are one transaction, unless they say otherwise."""
        is_wanted = [it for command in commands for it in self._send(*command)]
        self._pq.pipeline_sync()
        while self._pq.flush():
            yield True
            self._pq.consume_input()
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
        if any(result.status == self._status.FATAL_ERROR for result in results):
            raise Refused
        return list(itertools.compress(results, is_wanted))

    def _send(self, sql: str, params: Sequence[Any]) -> tuple[bool, ...]:
        """For each result that this will have, whether it is the statement's own."""
        formats = [isinstance(value, str | bytes) for value in params]  # as text, a NUL would cut one short
        values = [value if value is None or type(value) is bytes else _spelt(value) for value in params]
        is_new = sql not in self._names
        if is_new and not (self.has_session and len(self._names) < _MOST_PREPARED):
            self._pq.send_query_params(_numbered(sql), values, None, formats, _BINARY)
            return (True,)
        if is_new:
            self._names[sql] = b"guardednodes_%d" % len(self._names)
            self._pq.send_prepare(self._names[sql], _numbered(sql))
        self._pq.send_query_prepared(self._names[sql], values, formats, _BINARY)
        return (False, True) if is_new else (True,)

    def rows(self, sql: str, result: PGresult) -> list[Row]:
        self._loader.set_pgresult(result, set_loaders=sql != self._loaded)
        self._loaded = sql
        return self._loader.load_rows(0, result.ntuples, tuple)


def _spelt(value: object) -> bytes:
    return (value if isinstance(value, str) else repr(value)).encode()


def _numbered(sql: str) -> bytes:
    numbers = itertools.count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", sql).encode()
