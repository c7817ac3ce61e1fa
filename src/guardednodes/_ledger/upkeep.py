"""Pruning a whole ledger: first its entries, and then the marks that no longer have work to do."""

from __future__ import annotations

import time
from collections.abc import Iterator
from itertools import groupby, takewhile
from typing import TypeVar

from .._drivers.run import drive
from .._model.changes import StoredMark
from .._protocol import counting, journal, pruning, tidying, turns, unanswered
from .._protocol.ops import Steps
from . import scans
from .backend import Backend
from .store import Index

T = TypeVar("T")


def prune(backend: Backend, before: float, *, dry_run: bool) -> Iterator[tuple[int, float]]:
    """For each page: how many entries were pruned, and the share of the time before `before` that is covered."""
    oldest = None
    for page in scans.pages(backend, Index("age")):
        heads = list(takewhile(lambda head: head.created_at < before, page))
        ids = [head.id for head in heads if head.updated_at < before and not head.is_bare]
        steps = pruning.prune(ids, before, dry_run=dry_run)
        count = len(drive(steps, backend) if dry_run else gently(steps, backend))
        if len(heads) < scans.PAGE:
            break
        oldest = heads[0].created_at if oldest is None else oldest
        yield count, min((heads[-1].created_at - oldest) / (before - oldest), 0.99)
        count = 0
    for tidy in () if dry_run else _tidyings(backend, before):
        gently(tidy, backend)
    yield count, 1.0


def gently(steps: Steps[T], backend: Backend) -> T:
    """A store with one writer has no queue for it, so the workers are left some time between two pages."""
    began, result = time.monotonic(), drive(steps, backend)
    if backend.store.concurrency == 1:
        time.sleep((time.monotonic() - began) / 4)
    return result


def _tidyings(backend: Backend, before: float) -> Iterator[Steps[bool]]:
    def old(start: str) -> Iterator[StoredMark]:
        return (mark for mark in scans.marks(backend, Index("id", start)) if mark.updated_at < before)

    yield from map(tidying.prune_journals, scans.batches(old(journal.JOURNALS)))
    for start in (turns.ASKED, counting.TOLD):
        yield from map(tidying.prune_doubt_holds, scans.batches(old(start)))
    for _, trails in groupby(scans.marks(backend, Index("id", unanswered.TRAILS)), _thread_in):
        yield tidying.prune_trails(list(trails), before)
    for thread, ends in groupby(old(counting.ENDED), _thread_in):
        yield tidying.prune_ends(list(ends), list(scans.marks(backend, Index("id", f"{counting.UNREAD}{thread}/"))))


def _thread_in(mark: StoredMark) -> str:
    """Its digest, which outlasts an erasure."""
    return mark.id.split("/")[1]
