"""A ledger as the page sees it: the same methods, but no payload is ever made into an object."""

from __future__ import annotations

import json
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from guardednodes import Entry, Ledger

from .._drivers.run import drive
from .._ledger import scans
from .._ledger.backend import Backend
from .._ledger.inert import InertSerializer
from .._ledger.ledger import has_status
from .._ledger.payloads import Payloads
from .._ledger.scans import Selection
from .._ledger.store import Index
from .._model.entry import EntryStatus
from .._model.predicates import needs_attention
from .._model.record import Absence, Record, awaited_follow_up
from .._model.search import Place
from .._model.stops import stops_on
from .._model.views import shown_status, without_payloads
from .._protocol import pausing
from .._protocol.ops import UNREAD, Read
from .._protocol.sweep import give_up_together

_RECENT = 300  # entries, from which the effects that have nothing open are named
_MOST_LISTED = 100  # for each effect


@dataclass
class Effect:
    """What is open under one name. `entries` are the first of those that need attention."""

    counts: Counter[str] = field(default_factory=Counter)
    threads: set[str] = field(default_factory=set)
    entries: list[Entry] = field(default_factory=list)


class LedgerView(Ledger):
    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._own, self._lists_payloads = ledger, ledger._own, False
        self._inert = Payloads(InertSerializer(ledger._own.codec.given))

    @property
    def _backend(self) -> Backend:
        return self._ledger._backend

    @property
    def _codec(self) -> Payloads:
        return self._inert

    def _in_brief(self, record: Record) -> Record:
        return without_payloads(record)._replace(request=None if record.request == UNREAD else record.request)

    @property
    def where(self) -> str:
        return self._backend.where

    def effects(self) -> dict[str, Effect]:
        """Those that have something open, or have been used lately. It costs what is open."""
        effects = {head.name: Effect() for head in self._backend.gateway.scan(Index("age", "", True), None, _RECENT)}
        for record, gone in scans.scan(self._backend, Selection(open_since=math.inf)):
            effect, status = effects.setdefault(record.name, Effect()), shown_status(record, gone)
            effect.threads.update(stops_on(record, gone))
            effect.counts[status] += 1
            if needs_attention(record, gone):
                effect.counts["attention"] += 1
                if len(effect.entries) < _MOST_LISTED:
                    effect.entries.append(self._entry(record, gone, in_full=False))
        return dict(sorted(effects.items()))

    def newest(
        self, selection: Selection, status: EntryStatus | None, after: Place | None = None, size: int | None = None
    ) -> Iterator[tuple[Place, Entry]]:
        def is_wanted(record: Record, gone: Absence | None) -> bool:
            return has_status(status, record, gone)

        found = scans.scan(self._backend, selection._replace(is_reversed=True, after=after), is_wanted, size=size)
        for record, gone in islice(found, size):
            yield Place(record.created_at, record.id), self._entry(record, gone, in_full=False)

    def undo_of(self, entry: Entry) -> Entry | None:
        """The undo or the promote that it is waiting on, if that has been tried."""
        record = self._backend.read(Read([entry.id], payloads=False)).records.get(entry.id)
        awaited = record and awaited_follow_up(record)
        return self.get(awaited.id) if awaited else None

    def usual_fields(self, name: str) -> list[str]:
        """Those of a recent result of this effect."""
        heads = self._backend.gateway.scan(Index("age", "", True), None, _RECENT)
        recent = (self.get(it.id) for it in islice((it for it in heads if (it.name, it.status) == (name, "done")), 3))
        return next((list(map(str, it.update)) for it in recent if it and it.update and type(it.update) is dict), [])

    def pause_log(self) -> list[dict[str, Any]]:
        """Newest first."""
        lines: list[dict[str, Any]] = json.loads(
            self._backend.read(Read(marks=[pausing.LOG])).marks.get(pausing.LOG, "[]")
        )
        return lines[::-1]

    def watch_leases(self, ids: Sequence[str]) -> None:
        """One watch serves for all, where each verdict would wait for its own."""
        drive(give_up_together(ids), self._backend)
