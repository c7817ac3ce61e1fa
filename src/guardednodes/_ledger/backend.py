"""A store as the drivers use it: a protocol's reads and writes, and who is alive."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from .._model.changes import carry_out
from .._model.history import OUTLASTED_LEASE
from .._model.record import Absence, Record
from .._model.views import Codec
from .._protocol.ops import Read, Seen, Write
from . import holders
from .forks import ForkAware
from .leases import Leases
from .store import Selection, Store, Swap

_CLOCK_LASTS = 1.0  # seconds for which the time of one read is carried forward with no other


class Backend(ForkAware):
    def __init__(self, store: Store, lease: float, codec: Codec) -> None:
        self.store = store
        self.codec = codec
        self.clock = store.clock
        self.leases = Leases(lease, self._renew)
        self.take, self.release = self.leases.take, self.leases.release
        self._hopeful_until = 0.0
        self._start_threads()
        super().__init__()

    def _start_threads(self) -> None:
        """For the async driver. No user code runs on them, so effects can't starve the ledger."""
        self.threads = ThreadPoolExecutor(self.store.threads, "guardednodes-ledger")

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:
            self._start_threads()

    def now(self) -> float:
        return self.store.fetch((), ()).now

    def new_version(self) -> int:
        """Random, so that a record which was removed and made again can't be taken for the old one."""
        return int.from_bytes(os.urandom(8)) >> 2 | 1 << 62

    def absence(self, record: Record, now: float) -> Absence | None:
        """How the holder of a running entry is known to be gone, if it is."""
        if record.status != "running" or holders.is_ours(record.holder or ""):
            return None
        return "dead" if holders.is_dead(record.holder or "") else "lapsed" if record.lease_until < now else None

    def may_have_lapsed(self, record: Record, now: float) -> bool:
        """A renewal leaves no trace of the lapse that it ends, so only an attempt's length can tell."""
        return record.status == "running" and now - record.started_at > self.leases.seconds

    def read(self, op: Read) -> Seen:
        """Most visits are first ones. While the last was, a hopeful read skips its trip to the store."""
        if op.hopeful and time.monotonic() < self._hopeful_until:
            return Seen({}, {}, {}, self.clock())
        records, marks, now = self.store.fetch(op.ids, op.marks)
        if op.hopeful and not records:
            self._hopeful_until = time.monotonic() + _CLOCK_LASTS
        return Seen(
            records, {id: how for id, record in records.items() if (how := self.absence(record, now))}, marks, now
        )

    def write(self, op: Write, holder: str | None = None) -> list[Record] | None:
        """`holder` takes the entry that the write sets running."""
        now = self.clock()
        lease = {"holder": holder, "lease_until": now + self.leases.seconds} if holder else {}
        changes, sync = op.changes, op.sync
        if op.step == "outcome" and self.may_have_lapsed(changes[0].old, now):
            # Somebody may have seen a doubt, and be about to give a verdict on it.
            changes, sync = [changes[0]._replace(details={**(changes[0].details or {}), OUTLASTED_LEASE: True})], True
        swaps = [Swap(change.old, carry_out(change, now, self.new_version(), **lease)) for change in changes]
        if not self.store.save([*swaps, *map(Swap, op.unchanged, op.unchanged)], op.marks, sync=sync):
            self._hopeful_until = 0.0
            return None
        return [new or old for old, new in swaps]

    def _renew(self, held: dict[str, str]) -> None:
        self.store.renew(held, self.now() + self.leases.seconds, self.new_version())

    def scan(self, selection: Selection) -> Iterator[tuple[Record, Absence | None]]:
        """The matching records, oldest first, each with its holder's absence."""
        for page in self.store.scan(selection):
            now = self.clock()
            for record in page:
                if not self.absence(record, now):
                    yield record, None
                # Its holder may only have finished since the page was read, which is no doubt.
                elif (again := self.store.fetch([record.id], ()).records.get(record.id)) and selection.matches(again):
                    yield again, self.absence(again, now) if again.holder == record.holder else None
