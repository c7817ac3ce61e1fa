"""Going through the ledger a page at a time, which bounds both memory and the time for which a lock is held."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from .._drivers.run import drive
from .._model import history
from .._model.predicates import is_open, opened_at
from .._model.record import Absence, Record, Status
from .._protocol import pruning
from .._protocol.ops import Read, is_whole
from .backend import Backend
from .store import Head, Index

PAGE = 500
Wanted = Callable[[Record, Absence | None], bool]


class Selection(NamedTuple):
    """Which records to scan. Each field that is set narrows it."""

    name: str | None = None
    thread_id: str | None = None
    statuses: Sequence[Status] | None = None
    unchanged_since: float | None = None
    open_since: float | None = None

    @property
    def through(self) -> Index:
        if self.thread_id is not None:
            return Index("thread", self.thread_id)
        return Index("age" if self.open_since is None else "open")

    def may_match(self, head: Head | Record) -> bool:
        return (
            self.name in (None, head.name)
            and (self.statuses is None or head.status in self.statuses)
            and (self.unchanged_since is None or head.updated_at <= self.unchanged_since)
        )

    def matches(self, record: Record) -> bool:
        is_open_enough = self.open_since is None or (is_open(record) and opened_at(record) <= self.open_since)
        return self.may_match(record) and self.thread_id in (None, record.thread_id) and is_open_enough


def pages(backend: Backend, index: Index, size: int | None = None) -> Iterator[list[Head]]:
    """It ends soon after the entry that was the newest when it began, however many come meanwhile."""
    size = size or PAGE
    page = backend.gateway.scan(index, None, size)
    newest = backend.gateway.scan(index._replace(is_reversed=True), None, 1) if len(page) == size else []
    yield page
    while len(page) == size and newest and page[-1].created_at <= newest[0].created_at:
        yield (page := backend.gateway.scan(index, page[-1], size))


def scan(
    backend: Backend, selection: Selection, is_wanted: Wanted = lambda *_: True, *, payloads: bool = False
) -> Iterator[tuple[Record, Absence | None]]:
    """The records that match and are wanted, oldest first, each with its holder's absence.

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

    for page in pages(backend, selection.through):
        if ids := [head.id for head in page if selection.may_match(head)]:
            seen = backend.read(Read(ids, payloads=False))
            records = filter(selection.matches, filter(None, map(seen.records.get, ids)))
            yield from filter(None, map(as_it_is, records, [seen.now] * len(ids)))


def prune(backend: Backend, before: float, *, dry_run: bool) -> Iterator[tuple[int, float]]:
    """For each page: how many entries were pruned, and the share of the time before `before` that is covered."""
    oldest = None
    for page in pages(backend, Index("age")):
        heads, began = list(takewhile(lambda head: head.created_at < before, page)), time.monotonic()
        ids = [head.id for head in heads if head.updated_at < before and not head.is_bare]
        count = drive(pruning.prune(ids, before, dry_run=dry_run), backend)
        if len(heads) < PAGE:
            yield count, 1.0
            return
        oldest = heads[0].created_at if oldest is None else oldest
        yield count, min((heads[-1].created_at - oldest) / (before - oldest), 0.99)
        if backend.store.concurrency == 1 and not dry_run:  # it has one writer and no queue, so leave it free a while
            time.sleep((time.monotonic() - began) / 4)
    yield 0, 1.0


def with_history(backend: Backend, record: Record) -> Record:
    """With the lines that were moved to pages, to be shown."""
    if not record.pages:
        return record
    return history.with_pages(record, backend.read(Read(marks=history.page_ids(record))).marks.values())
