"""A ledger that stands in for every other, on a clock that can be moved."""

from __future__ import annotations

import json
import mmap
import os
import threading
import time
import uuid
import weakref
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

from .._drivers.forks import ForkAware
from .._ledger.backend import Backend
from .._ledger.ledger import Ledger
from .._ledger.payloads import Payloads
from .._ledger.store import Commit, Found, Head, Index, Opening, Outcome, Session, Try
from .._model.changes import StoredMark
from .._model.errors import GuardConfigError, is_a
from .._model.search import Place
from .._stores import urls
from .._stores.migration import Progress
from .._stores.opening import open_ledger
from .._stores.postgres import PostgresStore
from .._stores.sqlite import SQLiteStore

T = TypeVar("T")
_SqlStore = SQLiteStore | PostgresStore
# As a lease. A leap of the clock must not take an entry from a live holder. One that dies is noticed by its pid.
_CENTURY = 100 * 365 * 86400.0
_SETTINGS, _CLOCK = "throwaway.json", "clock"  # the files in a throwaway's home
ENDED = (
    "This sandbox has ended, and its ledger is gone. Use it inside the with block, and end the threads and processes "
    "that were started there before you leave it."
)


class Clock:
    """How far the guards' time is ahead of the real one. Processes share it through the file."""

    def __init__(self, path: Path) -> None:
        with path.open("r+b") as file:
            self._ahead = memoryview(mmap.mmap(file.fileno(), 8)).cast("d")

    @property
    def ahead(self) -> float:
        return self._ahead[0]

    def advance(self, seconds: float) -> None:
        self._ahead[0] += seconds


class Throwaway(ForkAware):
    """Any process can open it by its `home`, a private folder, until its maker closes it. It connects on first use."""

    @classmethod
    def create(cls, home: Path, database: str | os.PathLike[str] | None, spared: Path | None = None) -> Self:
        """`database` is a Postgres URL, where it takes a schema of its own, or a SQLite file.

        A ledger in the folder `spared` is a throwaway already, and is not replaced.
        """
        settings = {
            "database": database
            if is_url(database)
            else str(Path(database or home / "ledger.db").expanduser().absolute()),
            "schema": f"sandbox_{uuid.uuid4().hex}" if is_url(database) else None,
            "born": time.time(),
            "spared": spared and str(spared),
        }
        (home / _CLOCK).write_bytes(bytes(8))
        (home / _SETTINGS).write_text(json.dumps(settings))
        return cls(home)

    def __init__(self, home: Path) -> None:
        self.home, self._database = home, _Database(home)
        self._spared, self._born = self._database.settings["spared"], self._database.settings["born"]
        self.clock = Clock(home / _CLOCK)
        self._backdate(self._database.store)
        self.ledger = _ItsLedger(self._backend(None, Payloads(None)))
        self._stand_ins: weakref.WeakKeyDictionary[Backend, Backend] = weakref.WeakKeyDictionary()
        self._lock = threading.RLock()
        super().__init__()

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:
            self._lock = threading.RLock()

    def standing_in_for(self, real: Backend) -> Backend:
        """Each ledger keeps its serializer, and `ledger` takes that of the last one met that has its own."""
        store = real.store if isinstance(real.store, _SqlStore) else None  # a ledger that is bound late has none
        if store and self._spared and Path(real.where).is_relative_to(self._spared):
            self._backdate(store)
            return real
        with self._lock:
            if real not in self._stand_ins:
                self._stand_ins[real] = self._backend(store, real.codec)
                if real.codec.is_custom:
                    self.ledger._own.codec = real.codec
            return self._stand_ins[real]

    def _backdate(self, store: _SqlStore) -> None:
        """A process that names a new ledger after a kill would otherwise take it for one that replaces a lost one."""
        store.opening.named_at = store.opening.named_at and self._born

    def _backend(self, real: _SqlStore | None, codec: Payloads) -> Backend:
        return _Backend(_Store(self._database, real), self.clock, codec)

    def close(self) -> None:
        self._database.close()


class _Database:
    """Where a throwaway's entries are. It must not refer to a backend, or that one's finalizer keeps both alive."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self.require_open()
        self.settings = json.loads((home / _SETTINGS).read_text())
        database, self._schema = self.settings["database"], self.settings["schema"]
        self.server = urls.parse(database) if is_url(database) else None
        self._under = open_ledger(database, schema=self._schema)  # kept, since dropping it would close its store
        self.store = _store_of(self._under._own)
        self._engines: dict[bool, Any] = {}

    def require_open(self) -> None:
        if not (self.home / _SETTINGS).exists():
            raise GuardConfigError(ENDED)

    def engine_like(self, engine: Any) -> Any:
        """The program's own engine leads to the real ledger's database, so it is never used."""
        import sqlalchemy

        is_async = is_a(type(engine), "AsyncEngine")
        if is_async not in self._engines:
            make: Any = sqlalchemy.create_engine
            if is_async:
                from sqlalchemy.ext.asyncio import create_async_engine as make
            file = sqlalchemy.URL.create("sqlite", database=self.store.where)
            url = "postgresql+psycopg://" if self.server else file
            engine = make(url, connect_args=self.server or {}, poolclass=sqlalchemy.NullPool)
            self._engines.setdefault(is_async, engine)  # of two threads' engines, the first stands
        return self._engines[is_async]

    def close(self) -> None:
        (self.home / _SETTINGS).unlink()
        self.store.close()
        if self.server:
            import psycopg

            with psycopg.connect(**self.server, autocommit=True) as connection:
                connection.execute(f"DROP SCHEMA IF EXISTS {self._schema} CASCADE".encode())


def is_url(database: object) -> bool:
    return isinstance(database, str) and urls.is_postgres(database)


def require_database(database: object) -> None:
    is_path = isinstance(database, str | os.PathLike) and "://" not in str(database)
    if not (database is None or is_path or is_url(database)):
        raise GuardConfigError("database must be the path of a SQLite file, or a postgresql:// URL.")


def _store_of(backend: Backend) -> _SqlStore:
    assert isinstance(backend.store, _SqlStore)
    return backend.store


class _ItsLedger(Ledger):
    """No sandbox stands in for this one."""

    def __init__(self, backend: Backend) -> None:
        self._own, self._lists_payloads, self._opening = backend, True, Opening()

    def __repr__(self) -> str:
        return f"<sandbox ledger {self._own.where}>"

    @property
    def _backend(self) -> Backend:
        return self._own


class _Backend(Backend):
    def __init__(self, store: _Store, clock: Clock, codec: Payloads) -> None:
        super().__init__(store, _CENTURY, codec)
        real = self.clock
        self.clock = self.leases.clock = lambda: real() + clock.ahead


class _Store:
    """The throwaway's, for as long as that lasts."""

    def __init__(self, database: _Database, real: _SqlStore | None) -> None:
        store = database.store
        self.where, self.concurrency, self.largest_payload = store.where, store.concurrency, store.largest_payload
        self._store, self._database, self._is_alike = store, database, real is None or type(real) is type(store)

    def read(self, ids: Sequence[str], marks: Sequence[str], attempt: Try, *, payloads: bool) -> Found:
        self._database.require_open()
        return self._store.read(ids, marks, attempt, payloads=payloads)

    def commit(self, commits: Sequence[Commit], attempt: Try) -> list[Outcome]:
        self._database.require_open()
        return self._store.commit(commits, attempt)

    def scan(self, index: Index, after: Place | None, limit: int, attempt: Try) -> list[Head]:
        self._database.require_open()
        return self._store.scan(index, after, limit, attempt)

    def scan_marks(self, index: Index, after: str | None, limit: int, attempt: Try) -> list[StoredMark]:
        self._database.require_open()
        return self._store.scan_marks(index, after, limit, attempt)

    def wipe(self, attempt: Try) -> None:
        self._store.wipe(attempt)

    def close(self) -> None:
        self._store.close()

    def migrate(self, progress: Progress, *, dry_run: bool) -> None:
        """It is new."""

    def transaction_problem(self, source: object, *, is_async: bool) -> str | None:
        """An engine's SQL suits either database. A driver's own connection does not."""
        if (source is True and not self._is_alike) or (is_async and not self._database.server):
            needs = "a SQLite file" if self._database.server else "the URL of a Postgres for tests"
            return f"to stand in for its ledger's database, sandbox or crash_test needs {needs}, as database=."
        return None

    async def transact(self, source: object, work: Callable[[Session], Awaitable[T]], *, is_async: bool) -> T:
        self._database.require_open()
        source = source if source is True else self._database.engine_like(source)
        return await self._store.transact(source, work, is_async=is_async)
