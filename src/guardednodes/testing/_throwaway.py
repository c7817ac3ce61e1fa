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

from .._ledger.backend import Backend
from .._ledger.forks import ForkAware
from .._ledger.leases import Leases
from .._ledger.ledger import Ledger
from .._ledger.opening import open_ledger
from .._ledger.payloads import Payloads
from .._ledger.sql import urls
from .._ledger.sql.database import Database, Row
from .._ledger.sql.store import SqlStore
from .._ledger.store import Found, Session
from .._model.errors import GuardConfigError, is_a

T = TypeVar("T")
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
        self.home = home
        self.require_open()
        settings = json.loads((home / _SETTINGS).read_text())
        database, self._schema, self._spared = settings["database"], settings["schema"], settings["spared"]
        self.clock = Clock(home / _CLOCK)
        self.server = urls.parse(database) if is_url(database) else None
        self._database = _database_of(open_ledger(database, schema=self._schema)._own)
        self._born: float = settings["born"]
        self._backdate(self._database)
        self.ledger = _ItsLedger(self._backend(None, Payloads(None)))
        self._stand_ins: weakref.WeakKeyDictionary[Backend, Backend] = weakref.WeakKeyDictionary()
        self._engines: dict[bool, Any] = {}
        self._lock = threading.RLock()
        super().__init__()

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:
            self._lock = threading.RLock()

    def require_open(self) -> None:
        if not (self.home / _SETTINGS).exists():
            raise GuardConfigError(ENDED)

    def standing_in_for(self, real: Backend) -> Backend:
        """Each ledger keeps its serializer, and `ledger` takes that of the last one met that has its own."""
        if self._spared and Path(real.where).is_relative_to(self._spared):
            self._backdate(_database_of(real))
            return real
        with self._lock:
            if real not in self._stand_ins:
                self._stand_ins[real] = self._backend(_database_of(real), real.codec)
                if real.codec.is_custom:
                    self.ledger._own.codec = real.codec
            return self._stand_ins[real]

    def _backdate(self, database: Any) -> None:
        """A process that names a new ledger after a kill would otherwise take it for one that replaces a lost one."""
        database.named_at = database.named_at and self._born

    def _backend(self, real: Database | None, codec: Payloads) -> Backend:
        backend = Backend(_Store(self._database, self, real), _CENTURY, codec)
        backend.leases = _ForLife(_CENTURY, lambda held, wait: ())
        backend.take, backend.release = backend.leases.take, backend.leases.release
        return backend

    def engine_like(self, engine: Any) -> Any:
        """The program's own engine leads to the real ledger's database, so it is never used."""
        import sqlalchemy

        is_async = is_a(type(engine), "AsyncEngine")
        with self._lock:
            if is_async not in self._engines:
                make: Any = sqlalchemy.create_engine
                if is_async:
                    from sqlalchemy.ext.asyncio import create_async_engine as make
                file = sqlalchemy.URL.create("sqlite", database=self._database.where)
                url = "postgresql+psycopg://" if self.server else file
                self._engines[is_async] = make(url, connect_args=self.server or {}, poolclass=sqlalchemy.NullPool)
            return self._engines[is_async]

    def close(self) -> None:
        (self.home / _SETTINGS).unlink()
        self._database.close()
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


def _database_of(backend: Backend) -> Database:
    assert isinstance(backend.store, SqlStore)
    return backend.store.database


class _ItsLedger(Ledger):
    """No sandbox stands in for this one."""

    def __init__(self, backend: Backend) -> None:
        self._own, self._lists_payloads = backend, True

    def __repr__(self) -> str:
        return f"<sandbox ledger {self._own.where}>"

    @property
    def _backend(self) -> Backend:
        return self._own


class _ForLife(Leases):
    """A leap of the clock must not take an entry from a live holder. One that dies is still noticed, by its pid."""

    def _beat(self) -> None:
        pass


class _Store(SqlStore):
    def __init__(self, database: Database, box: Throwaway, real: Database | None) -> None:
        super().__init__(database)
        self._box, self._is_alike = box, real is None or type(real) is type(database)

    def clock(self) -> float:
        self._box.require_open()  # every write asks the time first
        return super().clock() + self._box.clock.ahead

    def query(self, sql: str, params: Sequence[Any] = ()) -> list[Row]:
        self._box.require_open()
        return super().query(sql, params)

    def fetch(
        self, ids: Sequence[str], marks: Sequence[str], since: float | None = None, *, payloads: bool = True
    ) -> Found:
        self._box.require_open()
        return super().fetch(ids, marks, since, payloads=payloads)._replace(now=self.clock())

    def transaction_problem(self, source: object, *, is_async: bool) -> str | None:
        """An engine's SQL suits either database. A driver's own connection does not."""
        if (source is True and not self._is_alike) or (is_async and not self._box.server):
            needs = "a SQLite file" if self._box.server else "the URL of a Postgres for tests"
            return f"to stand in for its ledger's database, sandbox or crash_test needs {needs}, as database=."
        return None

    async def transact(
        self, source: object, work: Callable[[Session], Awaitable[T]], wait: float, *, is_async: bool
    ) -> T:
        source = source if source is True else self._box.engine_like(source)
        return await super().transact(source, work, wait, is_async=is_async)
