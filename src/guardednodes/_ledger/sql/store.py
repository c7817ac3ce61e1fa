"""The store, on any database: all the SQL but the schema's."""

from __future__ import annotations

import asyncio
import contextlib
import json
import queue
import threading
import time
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from itertools import compress
from operator import attrgetter, ne
from typing import Any, TypeVar

from ..._drivers.run import Ahead
from ..._model.changes import HOLDER_GONE, Mark
from ..._model.folding import FOLDED, PAGE_PREFIX_LENGTH, PAGES
from ..._model.predicates import UNDOABLE, UNFINISHED
from ..._model.record import Record, Status
from ..._model.stops import STOPS
from ..forks import ForkAware
from ..patience import Patience, Wait, time_for_a_batch
from ..store import Found, Saving, Selection, Session, Swap
from . import open_entries, sessions
from .annex import ANNEX, COLUMN_COUNT, marks_of, record_of
from .batches import Contents, Ticket
from .database import Database, Row, Statement
from .open_entries import one_of

T = TypeVar("T")

PAGE = 500  # rows that one query of a scan may cover: it bounds both memory and the time a lock is held
_WIDE_PAGE = 10_000  # for a query that gives a few small values
_LARGE = 16_384  # bytes: a scan leaves a larger payload unread
_PRUNED_AT_ONCE = 32_000_000  # bytes
_PAYLOADS = ('"request"', '"result"', '"snapshot"')

_STORED_AS = {"last_sent": "sent", "key_spent": "spent", "may_repeat": "redo", "claim": "rollback"}
_NAMES = tuple(f'"{_STORED_AS.get(name, name)}"' for name in Record._fields[:COLUMN_COUNT])
_UNSTORED = tuple(Record._field_defaults.get(name, object()) for name in Record._fields[:COLUMN_COUNT])


class SqlStore(ForkAware):
    def __init__(self, database: Database) -> None:
        self.database = database
        self.where, self.threads = database.where, database.threads
        self._entries = f"{database.dialect.prefix}entries"
        self._marks = f"{database.dialect.prefix}marks"
        self._offset: float | None = None  # from the monotonic clock to the database's, where it has its own
        self._patience = Patience()
        self._callers: set[int] = set()  # the threads that are in `fetch` or `save`
        annex = f"(SELECT value FROM {self._marks} WHERE id = '{ANNEX}' || guardednodes_entries.id)"
        mine = f"'{STOPS}' || guardednodes_entries.id"
        stops = f"""(SELECT {database.dialect.joined}(value, ',') FROM {self._marks}
            WHERE id > ({mine} || '/') AND id < ({mine} || '0'))"""
        small = {it: f"CASE WHEN length({it}) > {_LARGE} THEN {database.dialect.nul} ELSE {it} END" for it in _PAYLOADS}
        self._columns = ", ".join([*_NAMES, annex, stops])
        self._small_columns = ", ".join([*(small.get(name, name) for name in _NAMES), annex, stops])
        self._marked = open_entries.by_mark(database.dialect)
        super().__init__()

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:
            self._callers.clear()

    def close(self) -> None:
        self.database.close()

    def date_from_now(self) -> None:
        self.database.named_at = None

    def clock(self) -> float:
        return time.time() if self._offset is None else time.monotonic() + self._offset

    def query(self, sql: str, params: Sequence[Any] = ()) -> list[Row]:
        return self._patience.call(lambda wait: self.database.query(sql, params, wait))

    def execute(self, sql: str, params: Sequence[Any] = (), since: float | None = None) -> int:
        """An unsynced write that may be made twice. Gives the count of rows that it touched."""
        trip = partial(self.database.apply, [Statement(sql, params, required=False)], sync=False)
        return self._patience.call(trip, since, is_write=True) or 0

    def fetch(
        self, ids: Sequence[str], marks: Sequence[str], since: float | None = None, *, payloads: bool = True
    ) -> Found:
        select = self._select(ids, marks, payloads=payloads)
        return self._from_a_thread(([select], None), partial(self._fetch, select, marks), since)

    def fetch_ahead(self, ids: Sequence[str], marks: Sequence[str], *, payloads: bool) -> Ahead[Found] | None:
        select = self._select(ids, marks, payloads=payloads)
        ticket = Ticket(lambda: ([select], None), loop := asyncio.get_running_loop())
        return Ahead(ticket, partial(self._fetch, select, marks, ticket)) if self.database.send(ticket, loop) else None

    def _select(self, ids: Sequence[str], marks: Sequence[str], *, payloads: bool) -> Statement:
        columns = self._columns if payloads else self._small_columns
        sql = _select(columns, self._entries, self._marks, self.database.dialect.now, len(ids), len(marks))
        return Statement(sql, (*marks, *ids))

    def _fetch(self, select: Statement, marks: Sequence[str], ticket: Ticket | None, since: float | None) -> Found:
        if ticket is None or ticket.reply is None:
            return self._found(self._patience.call(partial(self.database.query, *select[:2]), since), marks)
        self._patience.note_answer(is_write=False)
        return self._found(ticket.reply, marks, ticket.boarded_at)

    def _found(self, rows: list[Row], marks: Sequence[str], asked_at: float | None = None) -> Found:
        start = 1 + len(marks)
        now, *values = rows[0][:start] if rows else [None] * start
        if now is None:
            now = self.clock()
        else:
            self._set_clock(now, asked_at)
        records = {row[start]: record_of(row[start:]) for row in rows if row[start] is not None}
        return Found(records, {id: value for id, value in zip(marks, values, strict=True) if value is not None}, now)

    def _set_clock(self, now: float, asked_at: float | None) -> None:
        """A batch's answer may have lain unread behind a busy event loop, and must not set the clock back by that.

        It was given at some time since `asked_at`, so the clock moves only as far as is needed to agree with it.
        """
        least = now - time.monotonic()
        most = least if asked_at is None else now - asked_at
        self._offset = most if self._offset is None else min(max(self._offset, least), most)

    def save(self, swaps: Sequence[Swap], marks: Sequence[Mark], since: float | None = None, *, sync: bool) -> bool:
        statements = self._to_sql(swaps, marks)
        return self._from_a_thread((statements, sync), partial(self._save, swaps, marks, statements, sync), since)

    def _from_a_thread(
        self, contents: Contents, finish: Callable[[Ticket | None, float | None], T], since: float | None
    ) -> T:
        """A quick try comes first: in a batch if other threads are here too, or alone if that is any quicker."""
        ticket, me, since = None, threading.get_ident(), time.monotonic() if since is None else since
        try:
            has_company = bool(self._callers)
            self._callers.add(me)
            if has_company or self.database.carry_alone:
                ticket = Ticket(lambda: contents, None)
            if ticket and has_company and self.database.send(ticket, None):
                with contextlib.suppress(queue.Empty):
                    ticket.arrival.get(timeout=2 * time_for_a_batch())
            elif ticket and not has_company and self.database.carry_alone:
                self.database.carry_alone(ticket)
            return finish(ticket, since)
        finally:
            self._callers.discard(me)
            if ticket:
                ticket.withdraw()  # if an interrupt ended the wait

    def save_ahead(self, prepare: Callable[[], Saving]) -> Ahead[bool] | None:
        prepared: list[Saving] = []

        def fill() -> Contents:
            prepared.append(saving := prepare())
            return self._to_sql(saving.swaps, saving.marks), saving.sync

        def finish(since: float | None) -> bool:
            swaps, marks, sync = prepared[0]
            return self._save(swaps, marks, ticket.statements, sync, ticket, since)

        ticket = Ticket(fill, loop := asyncio.get_running_loop())
        return Ahead(ticket, finish) if self.database.send(ticket, loop) else None

    def _save(
        self,
        swaps: Sequence[Swap],
        marks: Sequence[Mark],
        statements: Sequence[Statement],
        sync: bool,
        ticket: Ticket | None,
        since: float | None,
    ) -> bool:
        if ticket and ticket.reply is not None:
            self._patience.note_answer(is_write=True)
            return bool(ticket.reply)

        def trip(wait: Wait) -> bool:
            """A change to an entry is conditional, so none lands twice. But a second try is called off by the first."""
            if self.database.apply(statements, wait, sync=sync) is not None:
                return True
            return wait.may_have_landed and self._has_landed(swaps, marks, wait, sync=sync)

        return self._patience.call(trip, since, is_write=True, is_repeat=bool(ticket and not ticket.withdraw()))

    def _to_sql(self, swaps: Sequence[Swap], marks: Sequence[Mark]) -> list[Statement]:
        """Everyone locks rows in the same order."""
        statements = [self._swap(*swap) for swap in sorted(swaps, key=lambda swap: swap.old.id)]
        marks = [*marks, *(mark for swap in swaps for mark in marks_of(*swap))]
        return [*statements, *map(self._set, sorted(marks, key=attrgetter("id")))]

    def transaction_problem(self, source: object, *, is_async: bool) -> str | None:
        return self.database.transaction_problem(source, is_async=is_async)

    async def transact(
        self, source: object, work: Callable[[Session], Awaitable[T]], wait: float, *, is_async: bool
    ) -> T:
        return await sessions.transact(self.database, self._to_sql, source, work, wait, is_async)

    def _has_landed(self, swaps: Sequence[Swap], marks: Sequence[Mark], wait: Wait, *, sync: bool) -> bool:
        mark_ids = [mark.id for mark in marks]
        select = self._select([old.id for old, _ in swaps], mark_ids, payloads=False)
        found = self._found(self.database.query(*select[:2], wait), mark_ids)
        if not (made := _made_by(swaps, marks, found)):
            return False
        if sync:  # its wait for the disk or a replica may have been cut short, and a later write's covers it
            table, column = (self._entries, "version") if made in found.records else (self._marks, "value")
            touch = Statement(f"UPDATE {table} SET {column} = {column} WHERE id = ?", [made], required=False)
            self.database.apply([touch], wait, sync=True)
        return True

    def _set(self, mark: Mark) -> Statement:
        if mark.value is None:
            still = [mark.old] if mark.is_conditional else []
            sql = f"DELETE FROM {self._marks} WHERE id = ?{' AND value = ?' * len(still)}"
            return Statement(sql, (mark.id, *still), required=mark.is_conditional)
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

    def renew(self, held: Mapping[str, str], seconds: float, version: int, wait: Wait) -> Collection[str]:
        dialect = self.database.dialect
        now = f"coalesce({dialect.now}, ?)"
        theirs = f"""FROM {self._entries} WHERE (id, holder) IN (SELECT value, key FROM {dialect.pairs})
            AND (status = 'running' OR (status = 'in_doubt' AND error = ?))"""
        sql = f"""UPDATE {self._entries} SET lease_until = {now} + ?,
            ended_at = CASE status WHEN 'running' THEN ended_at ELSE {now} + ? END,
            version = CASE status WHEN 'running' THEN version ELSE ? END
            WHERE seq IN (SELECT seq {theirs} {dialect.unlocked})"""
        until, whose = (self.clock(), seconds), (json.dumps(held), HOLDER_GONE)
        count = self.database.apply([Statement(sql, (*until, *until, version, *whose), False)], wait, sync=False)
        if count == len(held) or not dialect.unlocked:
            return ()
        urgent = f"SELECT holder {theirs} AND lease_until < {now} + ?"
        return [row[0] for row in self.database.query(urgent, (*whose, self.clock(), seconds / 2), wait)]

    def touch(self, ids: Sequence[str], since: float | None = None) -> None:
        pairs = self.database.dialect.pairs
        sql = f"UPDATE {self._entries} SET version = version WHERE id IN (SELECT key FROM {pairs})"
        self.execute(sql, [json.dumps(dict.fromkeys(ids))], since)

    def ids_from(self, prefix: str, limit: int) -> list[str]:
        sql = f"SELECT id FROM {self._entries} WHERE id >= ? AND id < ? ORDER BY id LIMIT {limit}"
        return [row[0] for row in self.query(sql, (prefix, prefix + "~"))]

    def scan(self, selection: Selection) -> Iterator[list[Record]]:
        filters: dict[str, Any] = {
            "name = ?": selection.name,
            "thread_id = ?": selection.thread_id,
            "updated_at <= ?": selection.unchanged_since,
        }
        filters = {condition: value for condition, value in filters.items() if value is not None}
        statuses = [] if selection.statuses is None else [f"status {one_of(selection.statuses)}"]
        for page, bounds in self._pages_of(selection):
            where = " AND ".join([page, *filters, *statuses])
            sql = f"SELECT {self._small_columns} FROM {self._entries} WHERE {where} ORDER BY seq"
            yield list(filter(selection.matches, map(record_of, self.query(sql, (*bounds, *filters.values())))))

    def _pages_of(self, selection: Selection) -> Iterator[tuple[str, Sequence[int]]]:
        if selection.open_since is None:
            return (("seq > ? AND seq <= ?", page[:2]) for page in self._pages())
        found = self._open_rows()
        pages = (found[start : start + PAGE] for start in range(0, len(found), PAGE))
        return ((f"seq IN ({', '.join('?' * len(page))})", page) for page in pages)

    def _open_rows(self) -> list[int]:
        """The marks come second, since a doubt that is settled meanwhile becomes a stop."""
        sql = f"SELECT seq FROM {self._entries} WHERE {open_entries.BY_ROW}"
        if self.index_to_add():
            pages = self._pages(_WIDE_PAGE)
            rows = [row for page in pages for row in self.query(f"{sql} AND seq > ? AND seq <= ?", page[:2])]
        else:
            rows = self.query(sql)
        rows += self.query(f"SELECT (SELECT seq FROM {self._entries} WHERE id = entry) FROM ({self._marked}) AS marked")
        return sorted({seq for (seq,) in rows if seq is not None})

    def index_to_add(self) -> str | None:
        dialect = self.database.dialect
        return None if self.query(dialect.open_index) else open_entries.index(dialect, in_use=True)

    def count(self) -> Iterator[tuple[str, Status, int]]:
        sql = f"SELECT name, status, count(*) FROM {self._entries} WHERE seq > ? AND seq <= ? GROUP BY name, status"
        for page in self._pages(_WIDE_PAGE):
            yield from self.query(sql, page[:2])

    def prune(self, before: float, version: int, *, dry_run: bool) -> Iterator[tuple[int, float]]:
        where = f"""seq > ? AND seq <= ? AND updated_at < ? AND (pruned = 0 OR history <> '')
            AND redo = 0 AND NOT (status = 'failed' AND unconfirmed = 1)
            AND NOT {open_entries.BY_ROW} AND id NOT IN ({self._marked})
            AND NOT (status = 'done' AND decision = '' AND kind {one_of(UNDOABLE)})
            AND (parent IS NULL OR NOT EXISTS (SELECT 1 FROM {self._entries} AS above
                WHERE above.id = guardednodes_entries.parent AND above.decision {one_of(UNFINISHED)}))"""
        drop = f"""UPDATE {self._entries} SET request = NULL, result = NULL, snapshot = NULL, error = NULL,
            history = '', pruned = 1, version = ? WHERE {where}"""
        size = " + ".join(f"coalesce(length({name}), 0)" for name in _PAYLOADS)
        sizes = f"SELECT seq, {size} FROM {self._entries} WHERE {where} ORDER BY seq"
        for start, end, share in self._pages():
            rows = self.query(sizes, (start, end, before))
            count = len(rows) if dry_run else 0
            for first, last in () if dry_run else _batches(rows):
                count += self._drop(drop, (version, first - 1, last, before))
            if share == 1 and not dry_run:
                self._drop_history_pages()
            yield count, share

    def _drop(self, sql: str, params: Sequence[Any] = ()) -> int:
        began = time.monotonic()
        count = self.execute(sql, params)
        time.sleep(time.monotonic() - began)  # SQLite has one writer and no queue: leave it free
        return count

    def _drop_history_pages(self) -> None:
        """Those of every history that has been pruned, by a released worker too."""
        orphans = f"""SELECT id FROM {self._marks} AS page WHERE id > '{PAGES}' AND id < '{PAGES}:'
            AND NOT EXISTS (SELECT 1 FROM {self._entries} WHERE id = substr(page.id, {PAGE_PREFIX_LENGTH + 1})
                AND replace(history, '"event":"{FOLDED}"', '') <> history) LIMIT {PAGE}"""
        while self.query(orphans):
            self._drop(f"DELETE FROM {self._marks} WHERE id IN ({orphans})")

    def _pages(self, size: int = PAGE) -> Iterator[tuple[int, int, float]]:
        self.fetch((), ())  # sets the clock
        last = self.query(f"SELECT max(seq) FROM {self._entries}")[0][0] or 0
        for start in range(0, last, size):
            yield start, start + size, min(1.0, (start + size) / last)


def _made_by(swaps: Sequence[Swap], marks: Sequence[Mark], found: Found) -> str | None:
    """The id of a record or a mark which shows that this write was made, though others may have written since."""
    changed = [(old, new) for old, new in swaps if new is not None and new is not old]
    for old, new in changed:
        if (stored := found.records.get(new.id)) is None:
            continue
        # A rival could write the very same line in the same microsecond, but not as the same holder or claim.
        has_our_line = bool(new.history) and new.history.splitlines()[-1] in stored.history
        is_in_our_name = new.holder in (old.holder, stored.holder) and new.claim in (old.claim, stored.claim)
        if stored.version == new.version or (has_our_line and is_in_our_name):
            return new.id
    removed = [old.id for old, new in swaps if new is None]
    if changed or any(id in found.records for id in removed) or any(found.marks.get(m.id) != m.value for m in marks):
        return None
    return next(iter([*removed, *(mark.id for mark in marks)]), None)


def _batches(sizes: Sequence[Row]) -> Iterator[tuple[int, int]]:
    """Ranges of these (seq, bytes) that can each be pruned in a moment."""
    first, total = None, 0
    for number, (seq, size) in enumerate(sizes, 1):
        first, total = first or seq, total + size
        if total >= _PRUNED_AT_ONCE or number == len(sizes):
            yield first, seq
            first, total = None, 0


@lru_cache(maxsize=256)
def _select(columns: str, entries: str, marks: str, now: str, id_count: int, mark_count: int) -> str:
    """Where the time or a mark is wanted from the database, one row comes back even with no entry."""
    values = ", ".join([now, *[f"(SELECT value FROM {marks} WHERE id = ?)"] * mark_count])
    source = f"{entries} WHERE" if values == "NULL" else f"(SELECT 1) AS one LEFT JOIN {entries} ON"
    return f"SELECT {values}, {columns} FROM {source} id IN ({', '.join('?' * id_count) or 'NULL'})"


@lru_cache(maxsize=256)
def _insert(entries: str, changed: tuple[bool, ...]) -> str:
    names = list(compress(_NAMES, changed))
    values = ", ".join("?" * len(names))
    return f"INSERT INTO {entries} ({', '.join(names)}) VALUES ({values}) ON CONFLICT (id) DO NOTHING"


@lru_cache(maxsize=256)
def _update(entries: str, changed: tuple[bool, ...]) -> str:
    assignments = ", ".join(f"{name} = ?" for name in compress(_NAMES, changed))
    return f"UPDATE {entries} SET {assignments} WHERE id = ? AND version = ?"
