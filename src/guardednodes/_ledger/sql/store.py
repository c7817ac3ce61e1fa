"""The store, on any database: all the SQL but the schema's."""

from __future__ import annotations

import functools
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import compress
from operator import ne
from typing import Any

from ..._model.changes import HOLDER_GONE, Mark
from ..._model.predicates import UNDOABLE, UNFINISHED, UNSETTLED
from ..._model.record import Record
from ..store import Found, Selection, Swap
from .annex import ALERTS, ANNEX, COLUMN_COUNT, marks_of, record_of
from .database import Database, Statement

PAGE = 500  # rows that one query of a scan may cover: it bounds both memory and the time a lock is held

_STORED_AS = {"last_sent": "sent", "key_spent": "spent", "may_repeat": "redo", "claim": "rollback"}
_NAMES = tuple(f'"{_STORED_AS.get(name, name)}"' for name in Record._fields[:COLUMN_COUNT])
_COLUMNS = ", ".join(_NAMES)
_UNSTORED = tuple(Record._field_defaults.get(name, object()) for name in Record._fields[:COLUMN_COUNT])


def _one_of(words: Iterable[str]) -> str:
    return "IN ('" + "', '".join(words) + "')"


# A little wider than `unheeded_success`: such an entry is never pruned, and a scan's caller looks at it more closely.
_UNHEEDED = """(status = 'failed' AND replace(history, '"event":"late_success"', '') <> history)"""
_OPENED_AT = "CASE WHEN status IN ('running', 'in_doubt') THEN started_at ELSE updated_at END"


class SqlStore:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.where, self.threads = database.where, database.threads
        self._entries = f"{database.dialect.prefix}entries"
        self._marks = f"{database.dialect.prefix}marks"
        self._offset: float | None = None  # from the monotonic clock to the database's, where it has its own
        self._columns = f"{_COLUMNS}, (SELECT value FROM {self._marks} WHERE id = '{ANNEX}' || guardednodes_entries.id)"
        alerts = f"""SELECT substr(id, {len(ALERTS) + 1}) FROM {self._marks}
            WHERE value <> '' AND id > '{ALERTS}' AND id < '{ALERTS}~'"""
        unfinished = f"status {_one_of(UNSETTLED)} OR decision {_one_of(UNFINISHED)}"
        self._open = f"({unfinished} OR id IN ({alerts}) OR {_UNHEEDED})"

    def close(self) -> None:
        self.database.close()

    def clock(self) -> float:
        return time.time() if self._offset is None else time.monotonic() + self._offset

    def fetch(self, ids: Sequence[str], marks: Sequence[str]) -> Found:
        sql = _select(self._columns, self._entries, self._marks, self.database.dialect.now, len(ids), len(marks))
        rows = self.database.query(sql, (*marks, *ids))
        start = 1 + len(marks)
        now, *values = rows[0][:start] if rows else [None] * start
        if now is None:
            now = self.clock()
        else:
            self._offset = now - time.monotonic()
        records = {row[start]: record_of(row[start:]) for row in rows if row[start] is not None}
        return Found(records, {id: value for id, value in zip(marks, values, strict=True) if value is not None}, now)

    def save(self, swaps: Sequence[Swap], marks: Sequence[Mark], *, sync: bool) -> bool:
        # Everyone locks rows in the same order.
        statements = [self._swap(*swap) for swap in sorted(swaps, key=lambda swap: swap.old.id)]
        statements += map(self._set, sorted([*marks, *(mark for swap in swaps for mark in marks_of(*swap))]))
        return self.database.apply(statements, sync=sync) is not None

    def _set(self, mark: Mark) -> Statement:
        if mark.is_conditional and mark.old is not None:
            sql = f"UPDATE {self._marks} SET value = ? WHERE id = ? AND value = ?"
            return Statement(sql, (mark.value, mark.id, mark.old))
        otherwise = "NOTHING" if mark.is_conditional else "UPDATE SET value = excluded.value"
        return Statement(f"INSERT INTO {self._marks} VALUES (?, ?) ON CONFLICT (id) DO {otherwise}", mark[:2])

    def _swap(self, old: Record, new: Record | None) -> Statement:
        seen = (old.id, old.version)
        if new is None:
            return Statement(f"DELETE FROM {self._entries} WHERE id = ? AND version = ?", seen)
        if new is old:  # an update that changes nothing checks the row, and locks it
            return Statement(f"UPDATE {self._entries} SET version = version WHERE id = ? AND version = ?", seen)
        changed = tuple(map(ne, old[:COLUMN_COUNT] if old.version else _UNSTORED, new))
        if old.version:
            return Statement(_update(self._entries, changed), (*compress(new, changed), *seen))
        return Statement(_insert(self._entries, changed), tuple(compress(new, changed)))

    def renew(self, held: Mapping[str, str], until: float, version: int) -> None:
        sql = f"""UPDATE {self._entries} SET lease_until = ?,
            ended_at = CASE status WHEN 'running' THEN ended_at ELSE ? END,
            version = CASE status WHEN 'running' THEN version ELSE ? END
            WHERE id = ? AND holder = ? AND (status = 'running' OR (status = 'in_doubt' AND error = ?))"""
        rows = sorted((id, holder) for holder, id in held.items())
        statements = [Statement(sql, (until, until, version, *row, HOLDER_GONE), False) for row in rows]
        self.database.apply(statements, sync=False)

    def ids_from(self, prefix: str, limit: int) -> list[str]:
        sql = f"SELECT id FROM {self._entries} WHERE id >= ? AND id < ? ORDER BY id LIMIT {limit}"
        return [row[0] for row in self.database.query(sql, (prefix, prefix + "~"))]

    def scan(self, selection: Selection) -> Iterator[list[Record]]:
        filters: dict[str, Any] = {
            "name = ?": selection.name,
            "thread_id = ?": selection.thread_id,
            "updated_at <= ?": selection.unchanged_since,
            f"{self._open} AND {_OPENED_AT} <= ?": selection.open_since,
        }
        filters = {condition: value for condition, value in filters.items() if value is not None}
        statuses = [] if selection.statuses is None else [f"status {_one_of(selection.statuses)}"]
        where = " AND ".join(["seq > ? AND seq <= ?", *filters, *statuses])
        sql = f"SELECT {self._columns} FROM {self._entries} WHERE {where} ORDER BY seq"
        for start, end, _ in self._pages():
            yield list(map(record_of, self.database.query(sql, (start, end, *filters.values()))))

    def prune(self, before: float, version: int, *, dry_run: bool) -> Iterator[tuple[int, float]]:
        where = f"""seq > ? AND seq <= ? AND updated_at < ? AND (pruned = 0 OR history <> '')
            AND redo = 0 AND NOT (status = 'failed' AND unconfirmed = 1) AND NOT {self._open}
            AND NOT (status = 'done' AND decision = '' AND kind {_one_of(UNDOABLE)})
            AND (parent IS NULL OR NOT EXISTS (SELECT 1 FROM {self._entries} AS above
                WHERE above.id = guardednodes_entries.parent AND above.decision {_one_of(UNFINISHED)}))"""
        drop = f"""UPDATE {self._entries} SET request = NULL, result = NULL, snapshot = NULL, error = NULL,
            history = '', pruned = 1, version = ? WHERE {where}"""
        for start, end, share in self._pages():
            params = (start, end, before)
            count = self.database.query(f"SELECT count(*) FROM {self._entries} WHERE {where}", params)[0][0]
            if count and not dry_run:
                began = time.monotonic()
                count = self.database.apply([Statement(drop, (version, *params), False)], sync=False)
                time.sleep(time.monotonic() - began)  # SQLite has one writer and no queue: leave it free
            yield count or 0, share

    def _pages(self) -> Iterator[tuple[int, int, float]]:
        self.fetch((), ())  # sets the clock
        last = self.database.query(f"SELECT max(seq) FROM {self._entries}")[0][0] or 0
        for start in range(0, last, PAGE):
            yield start, start + PAGE, min(1.0, (start + PAGE) / last)


@functools.lru_cache(maxsize=256)
def _select(columns: str, entries: str, marks: str, now: str, id_count: int, mark_count: int) -> str:
    """Where the time or a mark is wanted from the database, one row comes back even with no entry."""
    values = ", ".join([now, *[f"(SELECT value FROM {marks} WHERE id = ?)"] * mark_count])
    source = f"{entries} WHERE" if values == "NULL" else f"(SELECT 1) AS one LEFT JOIN {entries} ON"
    return f"SELECT {values}, {columns} FROM {source} id IN ({', '.join('?' * id_count) or 'NULL'})"


@functools.lru_cache(maxsize=256)
def _insert(entries: str, changed: tuple[bool, ...]) -> str:
    names = list(compress(_NAMES, changed))
    values = ", ".join("?" * len(names))
    return f"INSERT INTO {entries} ({', '.join(names)}) VALUES ({values}) ON CONFLICT (id) DO NOTHING"


@functools.lru_cache(maxsize=256)
def _update(entries: str, changed: tuple[bool, ...]) -> str:
    assignments = ", ".join(f"{name} = ?" for name in compress(_NAMES, changed))
    return f"UPDATE {entries} SET {assignments} WHERE id = ? AND version = ?"
