"""A store in memory, for the checker. It passes the same conformance suite as SQLite and Postgres."""

import json

from guardednodes._ledger.store import Found
from guardednodes._model.changes import HOLDER_GONE
from guardednodes._model.machines import PAYLOADS, Event
from guardednodes._model.predicates import UNDOABLE, UNFINISHED, is_open, rests_on_word
from guardednodes._model.stops import STOPS, stop_of


def _without_stops(record):
    return record._replace(stops=()) if record and record.stops else record


class MemoryStore:
    """For one thread. Its clock stands at `now` until that is moved."""

    where, threads = "memory", 1

    def __init__(self):
        self.records, self.marks, self.now = {}, {}, 1000.0
        self.was_synced = False  # the last write

    def transaction_problem(self, source, *, is_async):
        return None  # the checker carries transactions out itself

    def clock(self):
        return self.now

    def fetch(self, ids, marks, since=None, *, payloads=True):
        records = {id: self.with_stops(self.records[id]) for id in ids if id in self.records}
        return Found(records, {id: self.marks[id] for id in marks if id in self.marks}, self.now)

    def fetch_ahead(self, *args, **kwargs):
        return None

    save_ahead = fetch_ahead

    def with_stops(self, record):
        start = f"{STOPS}{record.id}/"
        stops = [stop_of(json.loads(value)) for id, value in self.marks.items() if id.startswith(start)]
        return record._replace(stops=tuple(sorted(stops))) if stops else record

    def save(self, swaps, marks, since=None, *, sync):
        if any(getattr(self.records.get(old.id), "version", 0) != old.version for old, _ in swaps):
            return False
        if any(mark.is_conditional and self.marks.get(mark.id) != mark.old for mark in marks):
            return False
        for old, new in (map(_without_stops, swap) for swap in swaps):
            if new is None:
                del self.records[old.id]
            elif (stored := self.records.get(old.id, old)) == old:
                self.records[old.id] = new
            else:
                self.records[old.id] = old._make(s if o == n else n for s, o, n in zip(stored, old, new, strict=True))
        self.was_synced = sync
        for mark in marks:
            self.marks[mark.id] = mark.value
            if mark.value is None:
                del self.marks[mark.id]
        return True

    def renew(self, held, seconds, version, wait=None):
        until = self.now + seconds
        for holder, id in held.items():
            record = self.records.get(id)
            if record and record.holder == holder and record.status == "running":
                self.records[id] = record._replace(lease_until=until)
            elif record and (record.holder, record.status, record.error) == (holder, "in_doubt", HOLDER_GONE):
                self.records[id] = record._replace(lease_until=until, ended_at=until, version=version)
        return ()

    def touch(self, ids, since=None):
        self.was_synced = False

    def ids_from(self, prefix, limit):
        return sorted(id for id in self.records if id.startswith(prefix))[:limit]

    def scan(self, selection):
        yield list(filter(selection.matches, map(self.with_stops, self.records.values())))

    def count(self):
        return ((record.name, record.status, 1) for record in self.records.values())

    def index_to_add(self):
        return None

    def prune(self, before, version, *, dry_run):
        chosen = [record for record in self.records.values() if record.updated_at < before and self._prunable(record)]
        for record in [] if dry_run else chosen:
            state = PAYLOADS.write(PAYLOADS.after(PAYLOADS.read(record), Event.PRUNED))
            dropped = dict.fromkeys(["request", "result", "snapshot", "error"])
            self.records[record.id] = record._replace(**dropped, **state, history="", version=version)
        yield len(chosen), 1.0

    def _prunable(self, record):
        record = self.with_stops(record)
        uncommitted = record.status == "done" and not record.decision and record.kind in UNDOABLE
        awaited = record.parent in self.records and self.records[record.parent].decision in UNFINISHED
        is_bare = record.pruned and not record.history
        return not (is_bare or record.may_repeat or rests_on_word(record) or is_open(record) or uncommitted or awaited)

    def close(self):
        pass
