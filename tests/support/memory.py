"""A store in memory, for the checker. A test holds it to the same answers as SQLite and Postgres."""

from guardednodes._ledger.store import LARGE, Found, Head, Outcome
from guardednodes._model.changes import StoredMark
from guardednodes._model.predicates import is_bare, is_open
from guardednodes._model.sizes import LARGEST
from guardednodes._protocol.ops import UNREAD

PAYLOADS = ("request", "result", "snapshot")


def _glance_at(record):
    large = [name for name in PAYLOADS if len(getattr(record, name) or b"") > LARGE]
    return record._replace(**dict.fromkeys(large, UNREAD)) if large else record


class MemoryStore:
    """For one thread. Its clock stands at `now` until that is moved."""

    where, concurrency, largest_payload = "memory", 1, LARGEST

    def __init__(self):
        self.records, self.marks, self.now = {}, {}, 1000.0
        self.about = {}  # each mark's thread and age
        self.was_synced = False  # the last write that was made

    def transaction_problem(self, source, *, is_async):
        return None  # the checker carries transactions out itself

    def read(self, ids, marks, attempt, *, payloads):
        found = Found(self.records, self.marks, self.now).part(ids, marks)
        return found if payloads else found._replace(records={id: _glance_at(it) for id, it in found.records.items()})

    def commit(self, commits, attempt):
        return [Outcome.MADE if self._is_fresh(it) and self._make(it) else Outcome.STALE for it in commits]

    def _is_fresh(self, commit):
        return all(getattr(self.records.get(old.id), "version", 0) == old.version for old, _ in commit.swaps) and all(
            self.marks.get(mark.id) == mark.old for mark in commit.marks if mark.is_conditional
        )

    def _make(self, commit):
        for old, new in commit.swaps:
            if new is None or not new.version:
                self.records.pop(old.id, None)
            elif (stored := self.records.get(old.id, old)) == old:
                self.records[old.id] = new
            else:
                kept = [name for name in (*PAYLOADS, "lease_until") if getattr(new, name) == getattr(old, name)]
                self.records[old.id] = new._replace(**{name: getattr(stored, name) for name in kept})
        for mark in commit.marks:
            self.marks[mark.id], self.about[mark.id] = mark.value, (mark.thread, commit.at)
            if mark.value is None:
                del self.marks[mark.id]
        self.was_synced = commit.sync
        return True

    def scan(self, index, after, limit, attempt):
        def is_in_index(record):
            by, value = index[:2]
            return {
                "age": True,
                "open": by == "open" and is_open(record),
                "thread": record.thread_id == value,
                "owner": record.owner == value,
                "id": record.id.startswith(value),
            }[by]

        def place(it):
            return it.id if index.by == "id" else (it.created_at, it.id)

        found = sorted(filter(is_in_index, self.records.values()), key=place, reverse=index.is_reversed)
        if after:
            found = [
                it for it in found if (place(it) < place(after) if index.is_reversed else place(it) > place(after))
            ]
        return [Head(it.id, it.name, it.status, it.created_at, it.updated_at, is_bare(it)) for it in found[:limit]]

    def scan_marks(self, index, after, limit, attempt):
        found = [
            StoredMark(id, self.marks[id], *self.about[id]) for id in sorted(self.marks, reverse=index.is_reversed)
        ]
        found = [
            it for it in found if (it.id.startswith(index.value) if index.by == "id" else it.thread == index.value)
        ]
        return [it for it in found if after is None or (it.id < after if index.is_reversed else it.id > after)][:limit]

    def wipe(self, attempt):
        pass

    def close(self):
        pass
