"""What a ledger needs of its storage. One conformance suite holds every store to this."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

from .._drivers.run import Ahead
from .._model.changes import Mark
from .._model.predicates import is_open, opened_at
from .._model.record import Record, Status
from .patience import Wait

T = TypeVar("T")

UNREAD = b"\0"  # stands in for a payload that was left in the store. It is no payload, since it has no type tag.


def is_whole(record: Record) -> bool:
    return UNREAD not in (record.request, record.result, record.snapshot)


class Found(NamedTuple):
    records: dict[str, Record]
    marks: dict[str, str]
    now: float


class Swap(NamedTuple):
    """Put `new` in the place of `old`. With `old` itself it only checks, and with None it removes."""

    old: Record
    new: Record | None


class Saving(NamedTuple):
    swaps: Sequence[Swap]
    marks: Sequence[Mark]
    sync: bool


class Selection(NamedTuple):
    """Which records to scan. Each field that is set narrows it."""

    name: str | None = None
    thread_id: str | None = None
    statuses: Sequence[Status] | None = None
    unchanged_since: float | None = None
    open_since: float | None = None

    def matches(self, record: Record) -> bool:
        return (
            self.name in (None, record.name)
            and self.thread_id in (None, record.thread_id)
            and (self.statuses is None or record.status in self.statuses)
            and (self.unchanged_since is None or record.updated_at <= self.unchanged_since)
            and (self.open_since is None or (is_open(record) and opened_at(record) <= self.open_since))
        )


class Session(Protocol):
    """A transaction that is shared with an effect. Unless it is committed, it is rolled back.

    Its methods are coroutines so that they are written once. For a sync effect they never suspend.
    """

    connection: Any  # the effect's

    async def save(self, swaps: Sequence[Swap], marks: Sequence[Mark], wait: float | None = None) -> bool:
        """False if an `old` is not what is stored, and then it must be rolled back. `wait` is for a rival's lock."""

    async def lend(self, effect: Callable[[], Awaitable[T]]) -> T:
        """Run the effect, which can't commit. If it tries to, or ends the transaction, this raises `Misused`."""

    async def commit(self) -> None:
        """Synced. Raises `Unanswered` if it may or may not have been made."""

    async def nest(self, work: Callable[[Session], Awaitable[T]]) -> T:
        """Run work in a part of this transaction, which it commits or leaves to be rolled back."""


class Misused(Exception):
    """An effect has done to its transaction what only the guard may."""


class Overtaken(Exception):
    """The transaction lost to another, as in a deadlock, and must start again."""


class Locked(Exception):
    """Another transaction held the entry, or on SQLite the file, for all of the wait."""


class Store(Protocol):
    """Safe across threads. Its only error is `LedgerError`, and every wait ends. Times are its own, in epoch seconds.

    `since` is when the caller began to wait for it, on the monotonic clock, if that was before the call.
    """

    where: str  # with no password in it
    threads: int  # how many can use it at once to any gain

    def clock(self) -> float:
        """Its time, carried forward from the last fetch."""

    def date_from_now(self) -> None:
        """If it has yet to be made, it is born then, and not when its program named it."""

    def fetch(
        self, ids: Sequence[str], marks: Sequence[str], since: float | None = None, *, payloads: bool = True
    ) -> Found:
        """Those of these records and marks that it has, as of one moment. With no `payloads`, any may be `UNREAD`."""

    def save(self, swaps: Sequence[Swap], marks: Sequence[Mark], since: float | None = None, *, sync: bool) -> bool:
        """Write all of it, or none if an `old` is not what is stored. Records are compared by version, 0 for none.

        Only the fields that differ are written, so a lease that was renewed meanwhile stays renewed. If a reply is
        lost, it finds out whether the write was made, or else raises with `ReplyLost` as the cause.
        """

    def fetch_ahead(self, ids: Sequence[str], marks: Sequence[str], *, payloads: bool) -> Ahead[Found] | None:
        """Start a `fetch` from an event loop, if that can be done without blocking."""

    def save_ahead(self, prepare: Callable[[], Saving]) -> Ahead[bool] | None:
        """Start a `save` in the same way. `prepare` is called as it is sent. One that never was is not finished."""

    def renew(self, held: Mapping[str, str], seconds: float, version: int, wait: Wait) -> Collection[str]:
        """One try at extending these holders' leases on these entries. It leaves the entries' versions alone.

        A holder that was given up for lost, say in an outage, shows by this that its attempt has not ended. So its
        entry's `ended_at` moves with its lease, and the entry gets this version.

        One locked entry must not hold up the rest. So it may pass over such entries, and gives those of their
        holders that have less than half a lease left.
        """

    def touch(self, ids: Sequence[str], since: float | None = None) -> None:
        """A write to these entries that changes nothing, to learn that they can be written."""

    def ids_from(self, prefix: str, limit: int) -> list[str]:
        """The first ids, in order, that start with `prefix`."""

    def scan(self, selection: Selection) -> Iterator[list[Record]]:
        """The matching records, oldest first, a page at a time. Large payloads are `UNREAD`."""

    def count(self) -> Iterator[tuple[str, Status, int]]:
        """How many entries of a name have a status. A pair may come more than once, and its counts add up."""

    def index_to_add(self) -> str | None:
        """If finding the open entries takes a pass over them all, the SQL that would end that."""

    def prune(self, before: float, version: int, *, dry_run: bool) -> Iterator[tuple[int, float]]:
        """Drop the payloads, error and history of settled records. For each page: how many, and the share covered.

        It passes over what is open, a permitted repeat, a failure that rests on a person's word, undoable work that is
        not committed, and the follow-ups of an entry whose decision is unfinished.
        """

    def transaction_problem(self, source: object, *, is_async: bool) -> str | None:
        """Why an effect of this sort can't have a transaction from this source, if it can't."""

    async def transact(
        self, source: object, work: Callable[[Session], Awaitable[T]], wait: float, *, is_async: bool
    ) -> T:
        """Run work in a transaction, again if it fails in passing before its effect. Raises `Locked` after `wait`."""

    def close(self) -> None:
        """Let go of connections, without waiting for a call that is using one. The next use opens new ones."""
