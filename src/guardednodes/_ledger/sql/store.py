"""Records in and out of any database: all the SQL but the schema's."""

from __future__ import annotations

import functools
import json
import os
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import compress
from operator import is_not
from typing import Any

from ..._model.record import HOLDER_GONE, UNFINISHED, Change, Record
from ..._protocol.ops import Read, Seen, Write
from .. import holders
from ..forks import ForkAware
from ..leases import Leases
from ..payloads import Payloads
from .database import Database, Statement

PAGE = 500  # rows that one query of a scan may cover: it bounds both memory and the time a lock is held

_CLOCK_LASTS = 1.0  # seconds for which the time of one read is carried forward with no other

_POSITION = {name: index for index, name in enumerate(Record._fields)}
_NAMES = tuple(f'"{name}"' for name in Record._fields)
_COLUMNS = ", ".join(_NAMES)
_UNSTORED = tuple(Record._field_defaults.get(name, object()) for name in Record._fields)
_UNFINISHED = ", ".join(f"'{decision}'" for decision in UNFINISHED)
OPEN = f"(status IN ('running', 'in_doubt', 'undoing') OR decision IN ({_UNFINISHED}))"
_to_json = json.JSONEncoder(separators=(",", ":"), default=str).encode


class Store(ForkAware):
    def __init__(self, database: Database, lease: float, codec: Payloads) -> None:
        self.database = database
        self.codec = codec
        self.leases = Leases(lease, self._renew)
        self._entries = f"{database.dialect.prefix}entries"
        self._marks = f"{database.dialect.prefix}marks"
        self._offset: float | None = None  # from the monotonic clock to the database's, where it has its own
        self._set_mark = (
            f"INSERT INTO {self._marks} VALUES (?, ?) ON CONFLICT (id) DO UPDATE SET value = excluded.value"
        )
        self._hopeful_until = 0.0
        self._start_threads()
        super().__init__()

    def _start_threads(self) -> None:
        """For the async driver. No user code runs on them, so effects can't starve the ledger."""
        self.threads = ThreadPoolExecutor(self.database.threads, "guardednodes-ledger")

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:
            self._start_threads()

    def clock(self) -> float:
        """The database's time, carried forward from the last read."""
        return time.time() if self._offset is None else time.monotonic() + self._offset

    def now(self) -> float:
        return self.read(Read([""])).now

    def is_gone(self, record: Record, now: float) -> bool:
        if record.status != "running" or holders.is_ours(record.holder or ""):
            return False
        return record.lease_until < now or holders.is_dead(record.holder or "")

    def read(self, op: Read) -> Seen:
        """Most visits are first ones. While the last was, a hopeful read skips its trip to the database."""
        if op.hopeful and time.monotonic() < self._hopeful_until:
            return Seen({}, (), None, self.clock())
        sql = _select(self._entries, self._marks, self.database.dialect.now, len(op.ids), op.mark is not None)
        rows = self.database.query(sql, op.ids if op.mark is None else (op.mark, *op.ids))
        now, mark = rows[0][:2] if rows else (None, None)
        if now is None:
            now = self.clock()
        else:
            self._offset = now - time.monotonic()
        records, gone = {}, []
        for row in rows:
            if row[2] is not None:
                record = records[row[2]] = tuple.__new__(Record, row[2:])
                if record.status == "running" and self.is_gone(record, now):
                    gone.append(record.id)
        if op.hopeful and not records:
            self._hopeful_until = time.monotonic() + _CLOCK_LASTS
        return Seen(records, gone, mark, now)

    def write(self, op: Write, holder: str | None = None) -> list[Record] | None:
        """`holder` takes the entry that the write sets running."""
        now, written, by_id = self.clock(), [], []
        for change in op.changes:
            record, statement = self._carry_out(change, now, holder)
            written.append(record)
            by_id.append((record.id, statement))
        for record in op.unchanged:  # an update that changes nothing checks the row, and locks it
            sql = f"UPDATE {self._entries} SET version = version WHERE id = ? AND version = ?"
            by_id.append((record.id, Statement(sql, (record.id, record.version))))
        by_id.sort()  # everyone locks rows in the same order
        statements = [statement for _, statement in by_id]
        for mark in sorted(op.marks):
            statements.append(Statement(self._set_mark, mark))
        if self.database.apply(statements, sync=op.sync) is None:
            self._hopeful_until = 0.0
            return None
        return written

    def _carry_out(self, change: Change, now: float, holder: str | None) -> tuple[Record, Statement]:
        """Only the changed columns are written, so a lease that was renewed meanwhile stays renewed."""
        old, fields, event, details = change
        if not fields:
            return old, Statement(f"DELETE FROM {self._entries} WHERE id = ? AND version = ?", (old.id, old.version))
        attempt, more = fields.get("attempts", old.attempts), f",{_to_json(details)[1:-1]}" if details else ""
        line = f'{{"at":{now:.6f},"event":"{event}","status":"{fields["status"]}","attempt":{attempt}{more}}}\n'
        fields = {**fields, "updated_at": now, "history": old.history + line, "version": _new_version()}
        if holder:
            fields["holder"], fields["lease_until"] = holder, now + self.leases.seconds
        if not old.version:
            fields["created_at"] = now
        row = list(old)
        for name, value in fields.items():
            row[_POSITION[name]] = value
        new = tuple.__new__(Record, row)
        changed = tuple(map(is_not, old if old.version else _UNSTORED, row))
        if old.version:
            return new, Statement(_update(self._entries, changed), (*compress(row, changed), old.id, old.version))
        return new, Statement(_insert(self._entries, changed), tuple(compress(row, changed)))

    def _renew(self, held: dict[str, str]) -> None:
        """A holder that was given up, say in an outage, can still show that its attempt has not ended."""
        until = self.now() + self.leases.seconds
        sql = f"""UPDATE {self._entries} SET lease_until = ?,
            ended_at = CASE status WHEN 'running' THEN ended_at ELSE ? END,
            version = CASE status WHEN 'running' THEN version ELSE ? END
            WHERE id = ? AND holder = ? AND (status = 'running' OR (status = 'in_doubt' AND error = ?))"""
        rows = sorted((id, holder) for holder, id in held.items())
        statements = [Statement(sql, (until, until, _new_version(), *row, HOLDER_GONE), False) for row in rows]
        self.database.apply(statements, sync=False)

    def ids_from(self, prefix: str, limit: int) -> list[str]:
        sql = f"SELECT id FROM {self._entries} WHERE id >= ? AND id < ? ORDER BY id LIMIT {limit}"
        return [row[0] for row in self.database.query(sql, (prefix, prefix + "~"))]

    def scan(self, conditions: Sequence[str], params: Sequence[Any]) -> Iterator[tuple[Record, bool]]:
        """The matching records, oldest first, each with whether its holder is gone."""
        where = " AND ".join(["seq > ? AND seq <= ?", *conditions])
        sql = f"SELECT {_COLUMNS} FROM {self._entries} WHERE {where} ORDER BY seq"
        one = f"SELECT {_COLUMNS} FROM {self._entries} WHERE {where} AND id = ?"
        for start, end, _ in self._pages():
            now = self.clock()
            for record in map(Record._make, self.database.query(sql, (start, end, *params))):
                if not self.is_gone(record, now):
                    yield record, False
                # Its holder may only have finished since the page was read, which is no doubt.
                elif row := next(iter(self.database.query(one, (start, end, *params, record.id))), None):
                    again = Record._make(row)
                    yield again, again.holder == record.holder and self.is_gone(again, now)

    def prune(self, before: float, *, dry_run: bool) -> Iterator[tuple[int, float]]:
        """Drop the payloads of settled entries. For each page: how many, and the share of the ledger covered."""
        where = f"""seq > ? AND seq <= ? AND updated_at < ? AND pruned = 0 AND redo = 0 AND NOT {OPEN}
            AND NOT (status = 'done' AND decision = '' AND kind IN ('reversible', 'isolated'))
            AND (parent IS NULL OR NOT EXISTS (SELECT 1 FROM {self._entries} AS above
                WHERE above.id = guardednodes_entries.parent AND above.decision IN ({_UNFINISHED})))"""
        drop = f"""UPDATE {self._entries} SET request = NULL, result = NULL, snapshot = NULL, error = NULL,
            history = '', pruned = 1, version = ? WHERE {where}"""
        for start, end, share in self._pages():
            params = (start, end, before)
            count = self.database.query(f"SELECT count(*) FROM {self._entries} WHERE {where}", params)[0][0]
            if count and not dry_run:
                began = time.monotonic()
                count = self.database.apply([Statement(drop, (_new_version(), *params), False)], sync=False)
                time.sleep(time.monotonic() - began)  # SQLite has one writer and no queue: leave it free
            yield count or 0, share

    def _pages(self) -> Iterator[tuple[int, int, float]]:
        self.now()
        last = self.database.query(f"SELECT max(seq) FROM {self._entries}")[0][0] or 0
        for start in range(0, last, PAGE):
            yield start, start + PAGE, min(1.0, (start + PAGE) / last)


def _new_version() -> int:
    """Random, so that a record which was removed and made again can't be taken for the old one."""
    return int.from_bytes(os.urandom(8)) >> 2 | 1 << 62


@functools.lru_cache(maxsize=256)
def _select(entries: str, marks: str, now: str, ids: int, with_mark: bool) -> str:
    """Where the time or a mark is wanted from the database, one row comes back even with no entry."""
    mark = f"(SELECT value FROM {marks} WHERE id = ?)" if with_mark else "NULL"
    source = f"{entries} WHERE" if now == mark == "NULL" else f"(SELECT 1) AS one LEFT JOIN {entries} ON"
    return f"SELECT {now}, {mark}, {_COLUMNS} FROM {source} id IN ({', '.join('?' * ids)})"


@functools.lru_cache(maxsize=256)
def _insert(entries: str, changed: tuple[bool, ...]) -> str:
    names = list(compress(_NAMES, changed))
    values = ", ".join("?" * len(names))
    return f"INSERT INTO {entries} ({', '.join(names)}) VALUES ({values}) ON CONFLICT (id) DO NOTHING"


@functools.lru_cache(maxsize=256)
def _update(entries: str, changed: tuple[bool, ...]) -> str:
    assignments = ", ".join(f"{name} = ?" for name in compress(_NAMES, changed))
    return f"UPDATE {entries} SET {assignments} WHERE id = ? AND version = ?"
