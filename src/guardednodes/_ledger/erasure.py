"""Finding all that the ledger has of one person, thread or entry, and erasing it.

The entries go last, since they lead to the rest. So an erasure that is cut short is finished by running it again.
"""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

from .._drivers.run import drive
from .._model import search
from .._model.changes import Mark, StoredMark
from .._model.predicates import UNDOABLE, is_open, is_undecided
from .._model.record import Record, follow_up, reversal
from .._protocol import pruning, tidying
from .._protocol.ops import Read
from . import scans
from .backend import Backend
from .store import Index
from .upkeep import gently


class Subject(NamedTuple):
    """One of these is set."""

    owner: str | None = None
    thread: str | None = None
    id: str | None = None


def erase(backend: Backend, subject: Subject, who: dict[str, Any], *, dry_run: bool) -> tuple[list[str], list[str]]:
    """Gives the ids of the entries that it has erased, and of those that it has left because they are open."""
    return _Erasure(backend, subject, dry_run).run(who)


class _Erasure:
    def __init__(self, backend: Backend, subject: Subject, dry_run: bool) -> None:
        self._backend, self._subject, self._dry_run = backend, subject, dry_run
        self._ids: dict[str, None] = {}  # of the subject's entries
        self._threads = {subject.thread} if subject.thread else set()  # that the subject has used
        self._visitors: set[str] = set()  # threads that may have a label of those entries
        self._undecided: dict[str, str] = {}  # those entries' threads, by id
        self._names = {subject.owner, subject.thread}

    def run(self, who: dict[str, Any]) -> tuple[list[str], list[str]]:
        self._find()
        who = {field: _without(text, {*self._names, *self._threads}) for field, text in who.items()}
        own = {thread for thread in self._threads if thread == self._subject.thread or self._is_only_theirs(thread)}
        if self._subject.id:  # which is no reason to change another entry
            own = {thread for thread in own if not self._others_touched_by(search.start_of("thread", thread))}
        visited = [id for it in sorted(own) for id in self._leave_others_entries(search.start_of("thread", it), it)]
        taken_over = [search.start_of("owner", self._subject.owner)] if self._subject.owner else []
        visited += [id for start in taken_over for id in self._leave_others_entries(start, None)]
        erased = self._erase_entries(who, dry_run=True)
        if not self._dry_run:
            due = set(erased)
            for thread in sorted(self._threads | self._visitors):
                while not self._erase_marks(thread, due, visited, is_own=thread in own):
                    pass
            if self._subject.owner and not visited:
                for start in (*taken_over, search.threads_of(self._subject.owner)):
                    self._drop(self._marks(Index("id", start)))
            erased = self._erase_entries(who, dry_run=False)
            self._backend.gateway.wipe()
        return erased, list(dict.fromkeys([*sorted(self._ids.keys() - erased), *visited]))

    def _find(self) -> None:
        owner, thread, id = self._subject
        if id is not None:
            self._take(self._records([record.parent or id for record in self._records([id])]))
        elif thread is not None:
            self._take(self._records(self._ids_by(Index("thread", thread))))
            self._take(self._of_sub_agents(thread))
        elif owner is not None:
            self._take(self._records(self._ids_by(Index("owner", owner))))
            self._threads |= {it.thread for it in self._marks(Index("id", search.threads_of(owner))) if it.thread}

    def _of_sub_agents(self, thread: str) -> Iterator[Record]:
        """Those that they made on threads of their own, and did not merely replay."""
        start = search.made_for(thread)
        made_on = {mark.id.removeprefix(start): mark.value for mark in self._marks(Index("id", start))}
        return (it for it in self._records(made_on) if search.digest(it.thread_id or "") == made_on[it.id])

    def _take(self, records: Iterable[Record]) -> None:
        follow_ups: list[str] = []
        for record in records:
            self._ids[record.id] = None
            self._threads |= {record.thread_id} if record.thread_id else set()
            self._visitors |= search.threads_in(record)
            self._names.add(record.owner)
            if is_undecided(record) and record.thread_id:
                self._undecided[record.id] = record.thread_id
            for key in search.keys_of(record) if record.kind in UNDOABLE else ():
                follow_ups += [follow_up(record._replace(key=key), kind).id for kind in (reversal(record), "promote")]
        if follow_ups:
            self._take(self._records(follow_ups))

    def _is_only_theirs(self, thread: str) -> bool:
        """In a thread that is shared, such as a group's chat, only the labels of their own entries go."""
        return all(id in self._ids for id in self._ids_by(Index("thread", thread)))

    def _others_touched_by(self, start: str) -> list[str]:
        """The entries of others that a thread or an owner has stopped on or tried."""
        ids = [search.place_in(it.id).id for it in self._marks(Index("id", start)) if it.value == search.TOUCHED]
        return [id for id in ids if id not in self._ids]

    def _leave_others_entries(self, start: str, thread: str | None) -> list[str]:
        """Gives those that are still open."""
        others = self._others_touched_by(start)
        if self._dry_run:
            return [record.id for record in self._records(others) if is_open(record)]
        return [id for id in others if not drive(pruning.erase_visitor(id, thread), self._backend)]

    def _erase_entries(self, who: dict[str, Any], *, dry_run: bool) -> list[str]:
        """A job that has not ended keeps what it would need to roll back."""
        unfinished = scans.scan(self._backend, scans.Selection(open_since=math.inf)) if self._undecided else ()
        busy = {thread for record, _ in unfinished for thread in search.threads_in(record)}
        due = [id for id in self._ids if self._undecided.get(id) not in busy]
        pages = (pruning.erase(ids, who, dry_run=dry_run) for ids in scans.batches(due))
        return [id for steps in pages for id in gently(steps, self._backend)]

    def _erase_marks(self, thread: str, erased: Collection[str], visited: Collection[str], *, is_own: bool) -> bool:
        """Gives False if a worker has changed one meanwhile. What leads to the open entries in `visited` stays."""

        def changes(mark: StoredMark) -> list[Mark]:
            if mark.id.startswith(search.THREADS):
                return mark.changed_to(None) if is_own and not (visited or self._subject.owner) else []
            if mark.id.startswith(search.FIND):
                return mark.changed_to(None) if is_own and search.place_in(mark.id).id not in visited else []
            if is_own:
                return [Mark(mark.id, tidying.erased(mark, lambda id: True), is_conditional=True, old=mark.value)]
            return mark.changed_to(tidying.erased(mark, erased.__contains__))

        pages = scans.batches(chain.from_iterable(map(changes, self._marks(Index("thread", thread)))))
        return all(gently(tidying.rewrite(page), self._backend) for page in pages)

    def _drop(self, marks: Iterable[StoredMark]) -> None:
        for page in scans.batches(marks):
            drive(tidying.rewrite([Mark(mark.id, None) for mark in page]), self._backend)

    def _marks(self, index: Index) -> Iterator[StoredMark]:
        return scans.marks(self._backend, index)

    def _ids_by(self, index: Index) -> Iterator[str]:
        return (head.id for page in scans.pages(self._backend, index) for head in page)

    def _records(self, ids: Iterable[str]) -> Iterator[Record]:
        for page in scans.batches(ids):
            yield from self._backend.read(Read(page, payloads=False)).records.values()


def _without(text: str | None, names: Collection[str | None]) -> str | None:
    """The erasure's own reason is kept, and may well name whom it is for."""
    for name in sorted(filter(None, names), key=len, reverse=True) if text else ():
        text = re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", "[erased]", text or "")
    return text
