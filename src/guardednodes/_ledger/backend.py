"""A store as the drivers use it: a protocol's reads and writes, and who is alive."""

from __future__ import annotations

import contextlib
import os
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import repeat
from typing import Any

from .._drivers.run import Ahead
from .._model import folding, stops
from .._model.changes import Mark, carry_out
from .._model.errors import LedgerError
from .._model.history import OUTLASTED_LEASE
from .._model.record import Absence, Record
from .._protocol.ops import Act, Read, Seen, Write
from . import holders
from .forks import ForkAware
from .leases import Leases
from .patience import ReplyLost, Wait
from .payloads import Payloads
from .store import Found, Saving, Selection, Store, Swap, is_whole
from .transactions import catch_up, run_now, transact
from .withdrawal import Withdrawal

_CLOCK_LASTS = 1.0  # seconds for which the time of one read is carried forward with no other
_WRITES_REMEMBERED, _WRITES_APART = 3000, 0.1


class Backend(ForkAware):
    def __init__(self, store: Store, lease: float, codec: Payloads) -> None:
        self.store, self.where = store, store.where
        self.codec = codec
        self.clock = store.clock
        self.leases = Leases(lease, self._renew)
        self.take, self.release = self.leases.take, self.leases.release
        self.closings = 0
        self._hopeful_until = 0.0
        self._written_at: deque[float] = deque([0.0], _WRITES_REMEMBERED)
        self._start_threads()
        super().__init__()

    def _start_threads(self) -> None:
        """For the async driver. No user code runs on them, so effects can't starve the ledger."""
        self.threads = ThreadPoolExecutor(self.store.threads, "guardednodes-ledger")

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:
            self._start_threads()

    def close(self) -> None:
        self.closings += 1
        self.store.close()

    def now(self) -> float:
        return self.store.fetch((), ()).now

    def new_version(self) -> int:
        """Random, so that a record which was removed and made again can't be taken for the old one."""
        return int.from_bytes(os.urandom(8)) >> 2 | 1 << 62

    def absence(self, record: Record, now: float) -> Absence | None:
        """Why the holder of a running entry seems to be gone, if it does."""
        if record.status != "running" or holders.is_ours(record.holder or ""):
            return None
        return "dead" if holders.is_dead(record.holder or "") else "lapsed" if record.lease_until < now else None

    def may_have_lapsed(self, record: Record, now: float) -> bool:
        """A renewal leaves no trace of the lapse that it ends, so only an attempt's length can tell."""
        return record.status == "running" and now - record.started_at > self.leases.seconds

    def read(self, op: Read, since: float | None = None) -> Seen:
        """Most visits are first ones. While the last was, a hopeful read skips its trip to the store."""
        return self._hoped_for(op) or self._seen(op, self.store.fetch(op.ids, op.marks, since, payloads=op.payloads))

    def read_ahead(self, op: Read) -> Ahead[Seen] | None:
        if seen := self._hoped_for(op):
            return Ahead(None, lambda since: seen)
        ahead = self.store.fetch_ahead(op.ids, op.marks, payloads=op.payloads)
        return Ahead(ahead.trip, lambda since: self._seen(op, ahead.finish(since))) if ahead else None

    def _hoped_for(self, op: Read) -> Seen | None:
        return Seen({}, {}, {}, self.clock()) if op.hopeful and time.monotonic() < self._hopeful_until else None

    def _seen(self, op: Read, found: Found) -> Seen:
        records, marks, now = found
        if op.hopeful and not records:
            self._hopeful_until = time.monotonic() + _CLOCK_LASTS
        gone = {id: how for id, record in records.items() if (how := self.absence(record, now))}
        leases = {id: holders.lease_of(records[id].holder or "") or self.leases.seconds for id in gone}
        return Seen(records, gone, marks, now, leases, tuple(self._written_at.copy()) if gone else ())

    def write(self, op: Write, holder: str | None = None, since: float | None = None) -> list[Record] | None:
        """`holder` takes the entry that the write sets running."""
        if op.step == "probe":
            self.store.touch([record.id for record in op.unchanged], since)
            self._note_write()
            return []
        swaps, marks = self.prepare(op := self._minding_the_lease(op), holder)
        return self._save(op, swaps, partial(self.store.save, swaps, marks, sync=op.sync), since)

    def write_ahead(self, op: Write, holder: str | None) -> Ahead[list[Record] | None] | None:
        if op.step == "probe":
            return None
        swaps: list[Swap] = []

        def prepare() -> Saving:
            swaps[:], marks = self.prepare(write := self._minding_the_lease(op), holder)
            return Saving(swaps, marks, write.sync)

        def is_overdue() -> bool:
            return bool(holder and (new := swaps[0].new) and new.lease_until < self.clock())

        def finish(since: float | None) -> list[Record] | None:
            assert ahead is not None and ahead.trip is not None
            if ahead.trip.withdraw():
                return self.write(op, holder, since)
            written = self._save(op, swaps, ahead.finish, since)
            if written and ahead.trip.reply and is_overdue():
                written[0] = self._with_lease_as_it_is(written[0])
            return written

        return Ahead(ahead.trip, finish, is_overdue) if (ahead := self.store.save_ahead(prepare)) else None

    def _with_lease_as_it_is(self, held: Record) -> Record:
        """An intent's reply may have waited out its first lease behind a busy event loop, while renewals went on."""
        with contextlib.suppress(LedgerError):
            stored = self.store.fetch([held.id], (), payloads=False).records.get(held.id)
            if stored and stored.version == held.version:
                return held._replace(lease_until=stored.lease_until)
        return held

    def _note_write(self) -> None:
        if abs((now := self.clock()) - self._written_at[-1]) > _WRITES_APART:
            self._written_at.append(now)

    def transact(self, op: Act) -> Any:
        work = transact(self.store, self.prepare, op)
        return work if op.is_async else run_now(work)

    def catch_up(self, *, is_async: bool) -> Any:
        work = catch_up(self.store, may_await=is_async)
        return work if is_async else run_now(work)

    def prepare(self, op: Write, holder: str | None = None) -> tuple[list[Swap], Sequence[Mark]]:
        """What the store must save for this write: its changes, then its conditions, and its marks."""
        now = self.clock()
        lease = {"holder": holder, "lease_until": now + self.leases.seconds} if holder else {}
        swaps, marks = [], op.marks
        for change in op.changes:
            new = carry_out(change, now, self.new_version(), **lease)
            if new and change.old.version:
                new, kept = stops.outlasting(change, new)
                marks = [*marks, *kept]
            if new and folding.is_long(new):
                new, pages = folding.fold(new)
                marks = [*marks, *pages]
            swaps.append(Swap(change.old, new))
        return [*swaps, *map(Swap, op.unchanged, op.unchanged)], marks

    def _minding_the_lease(self, op: Write) -> Write:
        if op.step == "outcome" and self.may_have_lapsed((change := op.changes[0]).old, self.clock()):
            # Somebody may have seen a doubt, and be about to give a verdict on it.
            change = change._replace(details={**(change.details or {}), OUTLASTED_LEASE: True})
            return op._replace(changes=[change], sync=True)
        return op

    def _save(
        self, op: Write, swaps: list[Swap], save: Callable[[float | None], bool], since: float | None
    ) -> list[Record] | None:
        try:
            is_written = save(since)
        except BaseException as error:
            is_held_up = isinstance(error.__cause__, ReplyLost)
            was_interrupted = not isinstance(error, LedgerError)
            if op.withdraw and (new := swaps[0].new) and (is_held_up or was_interrupted):
                Withdrawal(self, swaps[0].old, new, op.withdraw).start(is_held_up=is_held_up)
            raise
        if not is_written:
            self._hopeful_until = 0.0
            return None
        self._note_write()
        return [new or old for old, new in swaps[: len(op.changes)]]

    def _renew(self, held: Mapping[str, str], wait: Wait) -> Collection[str]:
        return self.store.renew(held, self.leases.seconds, self.new_version(), wait)

    def scan(
        self, selection: Selection, is_wanted: Callable[[Record, Absence | None], bool], *, payloads: bool
    ) -> Iterator[tuple[Record, Absence | None]]:
        """The records that match and are wanted, oldest first, each with its holder's absence.

        Large payloads are read an entry at a time, and only with `payloads`.
        """

        def as_it_is(record: Record, now: float) -> tuple[Record, Absence | None] | None:
            gone = self.absence(record, now)
            # A holder that seems gone may only have finished since the page was read, which is no doubt.
            if gone or (payloads and not is_whole(record) and is_wanted(record, gone)):
                again = self.store.fetch([record.id], (), payloads=payloads).records.get(record.id)
                if again is None or not selection.matches(again):
                    return None
                record, gone = again, self.absence(again, now) if gone and again.holder == record.holder else None
            return (record, gone) if is_wanted(record, gone) else None

        for page in self.store.scan(selection):
            yield from filter(None, map(as_it_is, page, repeat(self.clock())))

    def with_history(self, record: Record) -> Record:
        """With the lines that were moved to pages, to be shown."""
        if not (ids := folding.page_ids(record)):
            return record
        batches = (self.store.fetch((), ids[start : start + 200]).marks for start in range(0, len(ids), 200))
        return folding.with_pages(record, [page for batch in batches for page in batch.values()])
