"""Connections to Postgres: ending the waits on them, and saying what went wrong with no secret in it."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
import os
import socket
import weakref
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from .._drivers.forks import ForkAware
from .._drivers.timers import start_thread, timers
from .._ledger.store import NO_ANSWER, Try, TryAgain, Unfit
from .._model.errors import LedgerError
from . import urls
from .idle import Idle

if TYPE_CHECKING:
    from psycopg import Connection
    from psycopg_pool import ConnectionPool

T = TypeVar("T")

IN_THE_WAY = ("40001", "40P01")  # a serialisation failure, and a deadlock
LOCKED, CANCELLED, READ_ONLY = "55P03", "57014", "25006"
_OF_THE_DATA = ("22", "23", "54", "P0")  # classes of errors: a bad value, a constraint, a limit, a trigger
_TIME_TO_CANCEL = 0.25
_CONNECTION_DEFAULTS = {
    "connect_timeout": 4,  # for each host of several
    "tcp_user_timeout": 10_000,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "application_name": "guardednodes",
    "client_encoding": "UTF8",
}

sockets: weakref.WeakSet[Any] = weakref.WeakSet()  # whatever has a `fileno` that only this process may keep open
_inherited: list[object] = []  # a parent's connections, which a child must neither use nor close


def _let_go_of_sockets() -> None:
    """While a child has its parent's socket, the server does not see that parent die, and keeps its locks."""
    nowhere = os.open(os.devnull, os.O_RDWR)
    _inherited.extend(sockets)
    for holder in sockets:
        with contextlib.suppress(Exception):  # it is closed
            os.dup2(nowhere, holder.fileno(), inheritable=False)
    sockets.clear()
    os.close(nowhere)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_let_go_of_sockets)


@contextlib.contextmanager
def cut_off_after(seconds: float, connection: Any, message: str) -> Iterator[None]:
    """End the wait for any driver's statements. Afterwards, that connection must be closed.

    A peer that goes silent but still acknowledges packets defeats every timeout in libpq and the kernel. So a timer
    asks the server to cancel, which frees a backend that waits for a standby, and then shuts the socket down.
    """
    if not hasattr(connection, "fileno"):
        return (yield)
    # libpq closes a broken socket by itself, and its number may then go to another.
    sockets.add(copy := socket.fromfd(connection.fileno(), socket.AF_INET, socket.SOCK_STREAM))
    try:
        timers.set(copy, seconds, partial(_give_up, connection, copy))
        yield
    except Exception:
        if timers.cancel(copy):
            raise
    else:
        if timers.cancel(copy):
            return
    finally:
        timers.cancel(copy)
        copy.close()
    raise TryAgain(message, may_land=True)  # even if it ended well: a cancel cuts a commit's wait for its standby short


def _give_up(connection: Any, copy: socket.socket) -> None:
    def shut_down() -> None:
        with contextlib.suppress(OSError):
            copy.shutdown(socket.SHUT_RDWR)

    def cancel() -> None:
        from psycopg import capabilities

        with contextlib.suppress(Exception):
            if capabilities.has_cancel_safe() and inspect.iscoroutine(pending := connection.cancel_safe(timeout=4)):
                asyncio.run(pending)

    timers.set(object(), _TIME_TO_CANCEL, shut_down)
    if hasattr(connection, "cancel_safe"):  # the older way can hang
        start_thread("cancel", cancel)


class Connections(ForkAware):
    """Calls use the user's pool, or else connections of the ledger's own."""

    def __init__(self, source: str | ConnectionPool[Any], schema: str) -> None:
        import psycopg

        self._psycopg = psycopg
        self._theirs = None if isinstance(source, str) else source
        self._parameters = urls.parse(source) if isinstance(source, str) else self._parameters_of(source)
        self.where = f"{urls.describe(self._parameters) if self._parameters else repr(source)} (schema {schema})"
        self.no_answer = self._message(NO_ANSWER)
        self._has_connected = False
        self.after_fork(in_child=True)
        super().__init__()

    def _parameters_of(self, pool: ConnectionPool[Any]) -> dict[str, Any]:
        """Those that a pool has as constants."""
        parameters: dict[str, Any] = {}
        with contextlib.suppress(Exception):
            parameters |= urls.parse(pool.conninfo) if isinstance(pool.conninfo, str) else {}
        return parameters | (pool.kwargs if isinstance(pool.kwargs, dict) else {})

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:
            self._idle = Idle[Any]()
            self.for_transactions = {is_async: Idle[Any]() for is_async in (False, True)}

    def close(self) -> None:
        self._has_connected = False
        self._forget_idle()

    def _forget_idle(self) -> None:
        """What broke or silenced one connection, or made its server read-only, has probably done so to them all."""
        for idle in (self._idle, *self.for_transactions.values()):
            idle.close()

    def use(self, work: Callable[[Connection[Any]], T], attempt: Try) -> T:
        """Run work on a connection in autocommit. A renewal turns to the user's pool only if it can open none."""
        try:
            if self._theirs is None:
                return self._on_own(work, attempt)
            with contextlib.suppress(self._psycopg.Error):
                if attempt.is_renewal:
                    return self._on_own(work, attempt)
            return self._on_theirs(self._theirs, work, attempt)
        except (self._psycopg.Error, UnicodeError, OSError) as error:
            failure = self.explain(error)
        raise failure  # out here, so that the driver's own exception, which may quote the URL, is not attached

    def _on_own(self, work: Callable[[Connection[Any]], T], attempt: Try) -> T:
        closings, connection = self._idle.closings, self._idle.take() or self.open(autocommit=True)
        try:
            result = self._in_time(work, connection, attempt)
        except BaseException as error:
            is_sound = isinstance(error, TryAgain) and not connection.closed
            self._idle.give_back(connection, closings) if is_sound else connection.close()
            raise
        self._idle.give_back(connection, closings)
        return result

    def _on_theirs(self, pool: ConnectionPool[Any], work: Callable[[Connection[Any]], T], attempt: Try) -> T:
        from psycopg_pool import PoolTimeout

        try:
            connection = pool.getconn(attempt.seconds)
        except PoolTimeout:
            raise TryAgain(self._message("the pool that it was given had no working connection in time")) from None
        was_autocommit = connection.autocommit
        try:
            connection.autocommit = True
            return self._in_time(work, connection, attempt)
        finally:
            with contextlib.suppress(self._psycopg.Error):  # it is broken, so the pool will replace it
                connection.autocommit = was_autocommit
            pool.putconn(connection)

    def _in_time(self, work: Callable[[Connection[Any]], T], connection: Connection[Any], attempt: Try) -> T:
        """If it raises `TryAgain`, the connection is either closed or as good as before."""
        self._has_connected = True
        try:
            with cut_off_after(attempt.seconds, connection, self.no_answer):
                return work(connection)
        except TryAgain as error:
            failure = error
        except self._psycopg.Error as error:
            if not (connection.closed or error.sqlstate in (*IN_THE_WAY, LOCKED, CANCELLED, READ_ONLY)):
                raise
            failure = TryAgain(self.say(error), may_land=connection.closed or error.sqlstate == CANCELLED)
            if not (connection.closed or error.sqlstate == READ_ONLY):
                raise failure from None
        connection.pgconn.finish()  # `close` may only give it back to its pool
        self._forget_idle()
        raise failure

    def open(self, kind: Any = None, **more: Any) -> Any:
        """A new connection, or for an async `kind` an awaitable of one. It prepares nothing, so it suits any pooler."""
        more["prepare_threshold"] = None
        if (pool := self._theirs) is None:
            opened = (kind or self._psycopg).connect(**{**_CONNECTION_DEFAULTS, **self._parameters, **more})
        else:
            url = pool.conninfo() if callable(pool.conninfo) else pool.conninfo
            options = (pool.kwargs() if callable(pool.kwargs) else pool.kwargs) or {}
            opened = (kind or pool.connection_class).connect(url, **{"connect_timeout": 4, **options, **more})
        if not kind:
            sockets.add(opened)
        return opened

    @property
    def configure(self) -> Callable[[Any], None] | None:
        """What the user's pool does to each new connection. It has no public name, so a test pins this one."""
        return getattr(self._theirs, "_configure", None)

    def explain(self, error: Exception) -> LedgerError:
        errors, state = self._psycopg.errors, getattr(error, "sqlstate", None)
        if isinstance(error, errors.DataError | UnicodeError) or (state or "").startswith(_OF_THE_DATA):
            return Unfit(self._message(self._reason(error), "It can't store something of this call's."))
        # Before anything has worked, a refusal is more likely a wrong URL than a restart.
        is_passing = self._has_connected or isinstance(error, errors.ConnectionTimeout)
        is_passing = is_passing and isinstance(error, errors.OperationalError) and state is None
        return (TryAgain if is_passing and not (self._theirs and self._theirs.closed) else LedgerError)(self.say(error))

    def say(self, error: Exception, advice: str = "") -> str:
        return self._message(self._reason(error), advice)

    def _reason(self, error: Exception) -> str:
        return urls.without_secrets(str(error).partition("\n")[0], self._parameters)

    def _message(self, reason: str, advice: str = "") -> str:
        advice = advice or "Check that the database is up and that this user may use it, then run again."
        return f"The ledger at {self.where} can't be used: {reason}. {advice}"
