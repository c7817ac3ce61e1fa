"""A store as the protocols see it: their reads and writes, and who is alive."""

from __future__ import annotations

import time
import weakref
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from .._drivers.future import Future
from .._drivers.run import Owner
from .._drivers.timers import timers
from .._model import history, search
from .._model.changes import carry_out, outlasted
from .._model.keys import FromContext
from .._model.record import Absence, Record
from .._protocol.ops import Act, LookForPause, Outdated, Read, Seen, Write
from . import holders
from .gateway import Gateway
from .leases import Lease, Leases
from .lost_replies import barrier
from .pause_watch import PauseWatch
from .payloads import Payloads
from .store import Commit, Found, Store, Swap, new_version
from .transactions import catch_up, run_now, transact

_HOPE_LASTS = 1.0  # seconds for which the time of one read is carried forward with no other
_WRITES_REMEMBERED, _WRITES_APART = 3000, 0.1
_LARGEST_IN_A_BATCH = 65_536  # bytes of payloads. A larger write would hold the others up.


class Backend:
    def __init__(self, store: Store, lease: float, codec: Payloads, owner: FromContext | None = None) -> None:
        self.store, self.where, self.codec, self.owner = store, store.where, codec, owner
        self.gateway = Gateway(store, lease)
        self.clock: Callable[[], float] = self.gateway.clock
        self.leases = Leases(self.gateway, lease, self.clock)
        self.pauses = PauseWatch(self.gateway)
        self.new_version = new_version
        self.closings = 0
        self._hopeful_until = 0.0
        self._written_at: deque[float] = deque([0.0], _WRITES_REMEMBERED)
        weakref.finalize(self, timers.cancel, self.leases).atexit = False  # an exit handler may wait for an effect

    def close(self) -> None:
        self.closings += 1
        self.gateway.close()

    def new_lease(self, owner: Owner) -> Lease:
        return self.leases.take(owner)

    def absence(self, record: Record, now: float) -> Absence | None:
        """Why the holder of a running entry seems to be gone, if it does."""
        if record.status != "running" or holders.is_ours(record.holder or ""):
            return None
        return "dead" if holders.is_dead(record.holder or "") else "lapsed" if record.lease_until < now else None

    def may_have_lapsed(self, record: Record, now: float) -> bool:
        """A renewal leaves no trace of the lapse that it ends, so only an attempt's length can tell."""
        return record.status == "running" and now - record.started_at > self.leases.seconds

    def now(self) -> float:
        return self.read(Read()).now

    def read(self, op: Read) -> Seen:
        seen: Seen = self.start(op).result()
        return seen

    def start(self, op: Read | Write | LookForPause, lease: Lease | None = None) -> Future[Any]:
        """Most visits are first ones. While the last was, a hopeful read skips its trip to the store."""
        if isinstance(op, LookForPause):
            return self.pauses.look()
        if isinstance(op, Write):
            sizes = [len(value) for change in op.changes for value in change.fields.values() if type(value) is bytes]
            prepare, conclude = partial(self.prepare, op, lease), partial(self._written, op)
            return self.gateway.write(prepare, conclude, is_large=sum(sizes) > _LARGEST_IN_A_BATCH)
        if op.hopeful and time.monotonic() < self._hopeful_until:
            return Future[Seen]().finish(Seen({}, {}, {}, self.clock()))
        return self.gateway.read(op.ids, op.marks, partial(self._seen, op), payloads=op.payloads)

    def _seen(self, op: Read, found: Found) -> Seen:
        records, now = found.records, self.clock()
        if op.hopeful and not records:
            self._hopeful_until = time.monotonic() + _HOPE_LASTS
        gone = {id: how for id, record in records.items() if (how := self.absence(record, now))}
        return Seen(records, gone, found.marks, now, tuple(self._written_at.copy()) if gone else ())

    def prepare(self, op: Write, lease: Lease | None = None) -> Commit:
        """What the store must commit for this write. An intent is made in the name of its `lease`."""
        if op.step == "sync":
            return barrier()
        now, seconds, (_, changes, unchanged, marks, sync, _) = self.clock(), self.leases.seconds, op
        if op.step == "outcome" and changes and self.may_have_lapsed(changes[0].old, now):
            changes, sync = [outlasted(changes[0])], True  # somebody may be about to give a verdict on a doubt
        hold = {"holder": lease.holder, "lease": seconds, "lease_until": now + seconds} if lease else {}
        swaps = []
        for change in changes:
            new = carry_out(change, now, self.new_version(), **hold)
            if new and history.is_long(new):
                new, pages = history.fold(new)
                marks = [*marks, *pages]
            marks = [*marks, *search.marks_after(change.old, new)]
            swaps.append(Swap(change.old, new))
        if lease:
            lease.intent = lease.record = swaps[0].new
        return Commit([*swaps, *map(Swap, unchanged, unchanged)], marks, sync, now)

    def _written(self, op: Write, commit: Commit | None) -> list[Record] | None:
        if commit is None:
            self._hopeful_until = 0.0
            return None
        if abs((now := self.clock()) - self._written_at[-1]) > _WRITES_APART:
            self._written_at.append(now)
        return [new or old for old, new in commit.swaps[: len(op.changes)]]

    def may_start(self, op: Act) -> bool:
        return op.pauses is None or self.pauses.shows(op.pauses)

    def transact(self, op: Act) -> Any:
        def once_locked() -> Any:
            if not self.may_start(op):
                raise Outdated(None)
            return op.function()

        work = transact(self.store, self.prepare, op._replace(function=once_locked))
        return work if op.is_async else run_now(work)

    def catch_up(self, *, is_async: bool) -> Any:
        work = catch_up(self.store, may_await=is_async)
        return work if is_async else run_now(work)
