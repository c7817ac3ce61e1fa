"""Going through the ledger a page at a time, which bounds both memory and the time for which a lock is held."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, groupby, islice
from typing import NamedTuple, TypeVar

from .._model import history, search
from .._model.changes import StoredMark
from .._model.predicates import is_open, opened_at
from .._model.record import Absence, Record, Status
from .._model.search import Place
from .._model.text import storable
from .._protocol.ops import Read, is_whole
from .backend import Backend
from .store import Head, Index

T = TypeVar("T")
PAGE = 500
Wanted = Callable[[Record, Absence | None], bool]


class Selection(NamedTuple):
    """Which records to scan, and in which order. Each field that is set narrows it."""

    name: str | None = None
    thread_id: str | None = None  # its own, or one that has come to it
    owner: str | None = None
    key: str | None = None  # a part, or one that was sent
    statuses: Sequence[Status] | None = None
    unchanged_since: float | None = None
    changed_since: float | None = None
    open_since: float | None = None
    is_reversed: bool = False
    after: Place | None = None

    def may_match(self, head: Head | Record) -> bool:
        return (
            self.name in (None, head.name)
            and (self.statuses is None or head.status in self.statuses)
            and (self.unchanged_since is None or head.updated_at <= self.unchanged_since)
            and (self.changed_since is None or head.updated_at >= self.changed_since)
        )

    def matches(self, record: Record) -> bool:
        """For a record that its index has given. That of a thread comes first, and then that of a key."""
        is_open_enough = self.open_since is None or (is_open(record) and opened_at(record) <= self.open_since)
        has_key = self.key is None or self.thread_id is None or search.has_key(record, self.key)
        return self.may_match(record) and self.owner in (None, record.owner) and is_open_enough and has_key


def batches(items: Iterable[T], size: int | None = None) -> Iterator[list[T]]:
    rest = iter(items)
    while batch := list(islice(rest, size or PAGE)):
        yield batch


def pages(backend: Backend, index: Index, size: int | None = None, after: Place | None = None) -> Iterator[list[Head]]:
    """It ends soon after the entry that was the newest when it began, however many come meanwhile."""
    size = size or PAGE
    page = backend.gateway.scan(index, after, size)
    is_growing = len(page) == size and not index.is_reversed
    newest = backend.gateway.scan(index._replace(is_reversed=True), None, 1) if is_growing else []
    yield page
    while len(page) == size and (index.is_reversed or (newest and page[-1].created_at <= newest[0].created_at)):
        yield (page := backend.gateway.scan(index, Place(page[-1].created_at, page[-1].id), size))


def marks(backend: Backend, index: Index, size: int | None = None, after: str | None = None) -> Iterator[StoredMark]:
    size = size or PAGE
    while page := backend.gateway.scan_marks(index, after, size):
        yield from page
        if len(page) < size:
            return
        after = page[-1].id


def _places(backend: Backend, selection: Selection, size: int | None) -> Iterator[Place]:
    """Those that may match, from the narrowest index."""
    is_reversed, after = selection.is_reversed, selection.after

    def indexed(index: Index) -> Iterator[Place]:
        heads = chain.from_iterable(pages(backend, index._replace(is_reversed=is_reversed), size, after))
        return (Place(head.created_at, head.id) for head in heads if selection.may_match(head))

    def marked(start: str) -> Iterator[Place]:
        found = marks(backend, Index("id", start, is_reversed), size, after and search.id_at(start, after))
        return (search.place_in(mark.id) for mark in found)

    if selection.thread_id is not None:
        sources = [
            indexed(Index("thread", selection.thread_id)),
            marked(search.start_of("thread", selection.thread_id)),
        ]
    elif (key := selection.key) is not None:
        with_id = backend.read(Read([storable(key)], payloads=False)).records.values()
        sources = [marked(search.start_of("key", key)), iter([Place(it.created_at, it.id) for it in with_id])]
    elif selection.owner is not None:
        sources = [indexed(Index("owner", selection.owner))]
    else:
        sources = [indexed(Index("age" if selection.open_since is None else "open"))]
    merged = (place for place, _ in groupby(heapq.merge(*sources, reverse=is_reversed)))
    return (place for place in merged if after is None or (place < after if is_reversed else place > after))


def scan(
    backend: Backend,
    selection: Selection,
    is_wanted: Wanted = lambda *_: True,
    *,
    payloads: bool = False,
    size: int | None = None,
) -> Iterator[tuple[Record, Absence | None]]:
    """The records that match and are wanted, each with its holder's absence. It reads `size` at a time.

    Large payloads are read an entry at a time, and only with `payloads`.
    """

    def as_it_is(record: Record, now: float) -> tuple[Record, Absence | None] | None:
        gone = backend.absence(record, now)
        # A holder that seems gone may only have finished since the page was read, which is no doubt.
        if gone or (payloads and not is_whole(record) and is_wanted(record, gone)):
            again = backend.read(Read([record.id], payloads=payloads)).records.get(record.id)
            if again is None or not selection.matches(again):
                return None
            record, gone = again, backend.absence(again, now) if gone and again.holder == record.holder else None
        return (record, gone) if is_wanted(record, gone) else None

    for ids in batches((place.id for place in _places(backend, selection, size)), size):
        seen = backend.read(Read(ids, payloads=False))
        records = filter(selection.matches, filter(None, map(seen.records.get, ids)))
        yield from filter(None, map(as_it_is, records, [seen.now] * len(ids)))


def has_had(backend: Backend, name: str) -> bool:
    """Whether an entry has this name. An undo that has never been needed has no entry, so its effect's will do."""
    effect, _, kind = name.rpartition(":")
    names = {name, effect} if kind in ("undo", "discard", "promote") else {name}
    return any(head.name in names for page in pages(backend, Index("age", is_reversed=True), 5000) for head in page)


def with_history(backend: Backend, record: Record) -> Record:
    """With the lines that were moved to pages, to be shown."""
    if not record.pages:
        return record
    return history.with_pages(record, backend.read(Read(marks=history.page_ids(record))).marks.values())
