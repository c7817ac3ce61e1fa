"""`sandbox`: every guard on a throwaway ledger."""

from __future__ import annotations

import contextlib
import functools
import os
import tempfile
import threading
import weakref
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

from guardednodes import GuardConfigError, Ledger

from .._drivers import run as drivers
from .._ledger import ledger as ledgers
from .._ledger.backend import Backend
from .._model.arguments import seconds
from .._protocol.ops import Op, Sleep
from ._children import passing_on
from ._throwaway import ENDED, Clock, Throwaway, require_database

_stragglers: weakref.WeakSet[threading.Thread] = weakref.WeakSet()  # they have outlived the sandbox that they began in


class Sandbox:
    """`ledger` is the throwaway one."""

    def __init__(self, throwaway: Throwaway) -> None:
        self.ledger: Ledger = throwaway.ledger
        self._clock = throwaway.clock

    def advance(self, by: timedelta) -> None:
        """Move the guards' clock forward. The program's own does not move."""
        self._clock.advance(seconds(by, "advance's argument"))


@contextlib.contextmanager
def sandbox(database: str | os.PathLike[str] | None = None) -> Iterator[Sandbox]:
    """Send every guard in the process, and in those that it starts, to a throwaway ledger, inside a `with` block.

    Waits for `in_flight_for` pass at once. It gives an object with that `ledger`, and with `advance(timedelta)`, which
    moves the guards' clock.

    Args:
        database: For effects with `transaction=`, a SQLite file or a Postgres URL that has their tables. On Postgres
            the ledger takes a schema of its own, and drops it at the end. An engine is replaced by a plain one.
    """
    require_database(database)
    with tempfile.TemporaryDirectory(prefix="guardednodes-sandbox-") as folder:
        throwaway = Throwaway.create(Path(folder), database)
        if next(throwaway.ledger.entries(), None):
            throwaway.close()
            raise GuardConfigError(f"{database} holds a ledger with entries, so it is no throwaway. Name a new file.")
        with contextlib.closing(throwaway), diverted(throwaway):
            older = set(threading.enumerate())
            try:
                yield Sandbox(throwaway)
            finally:
                _stragglers.update(filter(_has_one_job, set(threading.enumerate()) - older))


def _has_one_job(thread: threading.Thread) -> bool:
    """A daemon or an executor's thread may be there to serve whoever comes later."""
    is_executors = str(getattr(getattr(thread, "_target", None) or thread, "__module__", "")).startswith("concurrent.")
    return isinstance(thread, threading.Timer) or not (thread.daemon or is_executors)


def _backend_in(throwaway: Throwaway | None, real: Backend) -> Backend:
    if threading.current_thread() in _stragglers:
        raise GuardConfigError(ENDED)
    if throwaway is None and (home := os.environ.get(ledgers.SANDBOX_VARIABLE)):
        throwaway = join(home)
    return throwaway.standing_in_for(real) if throwaway else real


@contextlib.contextmanager
def diverted(throwaway: Throwaway, hook: drivers.Hook | None = None) -> Iterator[None]:
    stand_in, usual = ledgers.stand_in, drivers.hook
    ledgers.stand_in, drivers.hook = functools.partial(_backend_in, throwaway), hook or Hurry(throwaway.clock)
    try:
        with passing_on(throwaway.home):
            yield
    finally:
        ledgers.stand_in = stand_in or (functools.partial(_backend_in, None) if _stragglers else None)
        drivers.hook = usual


@functools.cache
def join(home: str) -> Throwaway:
    """Open the throwaway of the test that started this interpreter. `Ledger._backend` calls this by name."""
    throwaway = Throwaway(Path(home))
    drivers.hook = Hurry(throwaway.clock)
    return throwaway


class Hurry:
    """Moves the clock in place of each wait, but those for a live holder."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock

    def before(self, op: Op) -> Op | None:
        if isinstance(op, Sleep) and not op.for_holder:
            self._clock.advance(op.seconds)
            return Sleep(0)
        return None

    def after(self, op: Op, failed: bool) -> None:
        pass
