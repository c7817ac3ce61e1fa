"""What a ledger needs of its storage. One test sends the same random operations to every store, and they agree."""

from __future__ import annotations

import os
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

from .._model.changes import Mark, StoredMark
from .._model.errors import LedgerError
from .._model.record import Record, Status
from .._model.search import Place

T = TypeVar("T")

LARGE = 16_384  # bytes: a read with no `payloads` leaves a larger one `UNREAD`
NO_ANSWER = "it did not answer in time, so it is unreachable, overloaded or locked"


def new_version() -> int:
    """Random, so that a record which was removed and made again can't be taken for the old one."""
    return int.from_bytes(os.urandom(8)) >> 2 | 1 << 62


@dataclass
class Opening:
    """What a store does about a ledger that is not there yet, or that is in an older format."""

    create: bool = True
    may_migrate: bool = False  # a guard has asked for it, and not only something that reads
    # A ledger is made only when it is first used, but counts as born when its program named it. None means "now".
    named_at: float | None = field(default_factory=time.time)


class Try(NamedTuple):
    """The terms of one call to a store, which should end within `seconds` of having a connection."""

    seconds: float
    is_renewal: bool = False  # so it must not depend on a pool that the program can use up
    on_progress: Callable[[], None] = lambda: None  # for work that rightly takes longer, as a migration does


class Found(NamedTuple):
    records: dict[str, Record]
    marks: dict[str, str]
    now: float | None  # the store's time in epoch seconds, or None if its clock is this host's
    asked_at: float = 0.0  # on this host's monotonic clock. The gateway fills it in.

    def part(self, ids: Sequence[str], marks: Sequence[str]) -> Found:
        records = {id: self.records[id] for id in ids if id in self.records}
        return Found(records, {id: self.marks[id] for id in marks if id in self.marks}, self.now, self.asked_at)


class Swap(NamedTuple):
    """Put `new` in the place of `old`. With `old` itself it only checks, and with None it removes.

    Records are compared by version, 0 for none. One that keeps its version differs only in `lease_until`. That, and a
    payload, is written only if it differs, so a renewed lease stays renewed and `UNREAD` is never stored.
    """

    old: Record
    new: Record | None


class Commit(NamedTuple):
    """One write, which is made whole, or not at all if an `old` is not what is stored. `at` is its marks' time."""

    swaps: Sequence[Swap] = ()
    marks: Sequence[Mark] = ()
    sync: bool = True
    at: float = 0.0


class Outcome(StrEnum):
    MADE = "m"
    STALE = "s"
    LOCKED = "l"  # somebody else holds one of its records, so nothing of it was written


class Index(NamedTuple):
    """Some of the entries, oldest first: all, the open ones, or a thread's or an owner's. Or by the start of an id."""

    by: Literal["age", "open", "thread", "owner", "id"]
    value: str = ""
    is_reversed: bool = False


class Head(NamedTuple):
    """What a scan gives of an entry. Two of one age are in the order of their ids."""

    id: str
    name: str
    status: Status
    created_at: float
    updated_at: float
    is_bare: bool


class TryAgain(LedgerError):
    """Another try may get through. The message is the one to give if none does."""

    def __init__(self, message: str, *, may_land: bool = False) -> None:
        super().__init__(message)
        self.may_land = may_land


class Locked(TryAgain):
    """Another transaction holds what this one needs."""


class Unfit(LedgerError):
    """The store refuses something that one of these calls holds, and would take the others."""


class Store(Protocol):
    """Each method is one blocking try, on any thread. It may raise `TryAgain`, `Unfit` or another `LedgerError`."""

    where: str  # with no password in it
    concurrency: int  # how many tries can be under way at once to any gain
    largest_payload: int  # bytes of a request, a result or a snapshot

    def read(self, ids: Sequence[str], marks: Sequence[str], attempt: Try, *, payloads: bool) -> Found:
        """Those of these records and marks that it has, as of one moment."""

    def commit(self, commits: Sequence[Commit], attempt: Try) -> list[Outcome]:
        """Make these writes in order, each by itself. If any is `sync`, all are durable when it returns."""

    def scan(self, index: Index, after: Place | None, limit: int, attempt: Try) -> list[Head]:
        """The next entries in this index."""

    def scan_marks(self, index: Index, after: str | None, limit: int, attempt: Try) -> list[StoredMark]:
        """The next marks of this thread, or whose ids start so, in the order of their ids."""

    def wipe(self, attempt: Try) -> None:
        """Make what has been removed leave the store's files too, as far as a client can."""

    def transaction_problem(self, source: object, *, is_async: bool) -> str | None:
        """Why an effect of this sort can't have a transaction from this source. With none, it `SharesTransactions`."""

    def close(self) -> None:
        """Let go of connections, without waiting for a try that is using one. The next use opens new ones."""


class Session(Protocol):
    """A transaction that is shared with an effect. Unless it is committed, it is rolled back.

    Its methods are coroutines so that they are written once. For a sync effect they never suspend.
    """

    connection: Any  # the effect's

    async def save(self, commit: Commit, wait: float | None = None) -> bool:
        """False if it is stale, and then it must be rolled back. `wait` is for a rival's lock."""

    async def lend(self, effect: Callable[[], Awaitable[T]]) -> T:
        """Run the effect, which can't commit. If it tries to, or ends the transaction, this raises `Misused`."""

    async def savepoint(self, verb: Literal["", "RELEASE", "ROLLBACK TO"]) -> None: ...
    async def commit(self) -> None:
        """Synced."""


class Misused(Exception):
    """An effect has done to its transaction what only the guard may."""


class Overtaken(Exception):
    """The transaction lost to another, as in a deadlock, and must start again."""


class SharesTransactions(Protocol):
    """A store on a database that the program's own tables can be in."""

    async def transact(self, source: object, work: Callable[[Session], Awaitable[T]], *, is_async: bool) -> T:
        """One try at running work in a transaction."""
