"""The ledger as a value. The real `Ledger` and `Backend` run on a memory store, into which any snapshot is loaded."""

from collections import deque
from datetime import timedelta
from functools import cache
from itertools import count
from types import SimpleNamespace

from support.memory import MemoryStore

from guardednodes import Ledger
from guardednodes._ledger.backend import Backend
from guardednodes._ledger.gateway import Gateway, Request
from guardednodes._ledger.store import Try
from guardednodes._model.changes import renewal
from guardednodes._protocol.ops import Seen, Write

from .points import arrows_since
from .world import LEASE, result_of


class _Backend(Backend):
    """Liveness and versions come from the schedule, not from this process and from chance."""

    absent, versions = {}, iter(())

    def absence(self, record, now):
        return self.absent.get(record.holder) if record.status == "running" else None

    def may_have_lapsed(self, record, now):
        return self.absence(record, now) is not None

    def write(self, op, holder=None):
        return self.start(op, holder and SimpleNamespace(holder=holder)).result()


class _Gateway(Gateway):
    """Each request is a batch of its own, on its caller's thread, and time stands still."""

    def _submit(self, lane, asked, conclude):
        request = Request(lane, asked, conclude, 0)
        self._unfinished[request] = True
        self._make_ready(request)
        self._settle(request, *self._call_store(lane.kind, [request], Try(0), set()))
        return request


def memory_ledger():
    ledger = Ledger(MemoryStore(), timedelta(seconds=LEASE), None)
    backend = ledger._backend
    backend.__class__, backend.gateway.__class__ = _Backend, _Gateway
    backend.clock = backend.leases.clock = lambda: backend.store.now
    backend.new_version = lambda: next(backend.versions)
    return ledger


class Snapshot:
    """What the store holds. Equal ones are one object."""

    __slots__ = ("holders", "marks", "records")

    def __init__(self, records, marks):
        self.records, self.marks = records, marks
        self.holders = [record.holder for record in records.values() if record.status == "running"]


def _identity(record):
    return record.id, record.version, record.lease_until  # a renewal leaves the version alone


class Books:
    def __init__(self, ledger):
        self._ledger, self._backend, self._store = ledger, ledger._backend, ledger._backend.store
        self._snapshots, self._versions = {}, {}
        self.read, self.write, self.listed = cache(self._read), cache(self._write), cache(self._listed)
        self.transact = cache(self._transact)
        self._store.records, self._store.marks = {}, {}
        self.empty = self._snapshot()

    def load(self, snapshot, now, absent=()):
        """`absent` has the holders that are gone, each with how that is known."""
        self._store.records, self._store.marks, self._store.now = dict(snapshot.records), dict(snapshot.marks), now
        self._backend.absent = dict(absent)
        self._backend._written_at = deque([0.0])  # a rival is the only writer in its process

    def _snapshot(self):
        records, marks = self._store.records, self._store.marks
        key = tuple(sorted(map(_identity, records.values()))), tuple(sorted(marks.items()))
        if key not in self._snapshots:
            self._snapshots[key] = Snapshot(dict(sorted(records.items())), dict(marks))
        return self._snapshots[key]

    def _version(self, *content):
        """The same change to the same record gives the same version, so that schedules can meet again."""
        return self._versions.setdefault(content, len(self._versions) + 1)

    def _read(self, snapshot, point, now, absent):
        """A key for what is seen, and that itself. A hopeful read is always told that nothing is there."""
        if point.op.hopeful:
            return now, Seen({}, {}, {}, now)
        self.load(snapshot, now, absent)
        seen = self._backend.read(point.op)
        versions = tuple(map(_identity, seen.records.values()))
        return (versions, str(seen.gone), tuple(seen.marks.items()), now), seen

    def _write(self, snapshot, point, now, holder, absent):
        """The snapshot afterwards, whether that is synced, a key for the result, and the result."""
        self.load(snapshot, now, absent)
        self._backend.versions = (
            self._version(old.id, old.version, repr(rest), now, holder, absent) for old, *rest in point.op.changes
        )
        written = self._backend.write(point.op, holder)
        key = None if written is None else tuple(record.version for record in written)
        return self._snapshot(), self._store.was_synced, key, written

    def _transact(self, snapshot, point, now, reply):
        """The snapshot once an effect with this reply commits, or None if it is out of date, and the arrows."""
        transaction = point.op.transaction
        self.load(snapshot, now)
        self._backend.versions = (self._version(snapshot, point, now, reply, stage) for stage in count())
        arrows_since()
        if not (written := self._backend.write(Write("intent", [transaction.intent]))):
            return None, frozenset()
        is_made = self._backend.write(transaction.conclude(written[0], result_of(point.wish, reply)))
        return self._snapshot() if is_made else None, arrows_since()

    def renew(self, snapshot, now, holders):
        self.load(snapshot, now)
        self._backend.versions = (self._version("renewed", snapshot, now, number) for number in count())
        for record in snapshot.records.values():
            if record.holder in holders and (change := renewal(record, record.holder, now)):
                self._backend.write(Write("mark", [change], sync=False))
        return self._snapshot()

    def _listed(self, snapshot, now, absent):
        """The entries that `check` lists."""
        self.load(snapshot, now, absent)
        return list(self._ledger.check())
