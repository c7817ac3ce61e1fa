"""From format 1 to format 2, a page at a time, in one transaction that its caller holds with the tables locked.

Payloads go from table to table inside the database, so this needs no serializer or key, and little memory.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from .._ledger import holders
from .._model import history, search
from .._model.changes import Mark
from .._model.errors import LedgerError
from .._model.record import Record
from .._protocol.journal import JOURNALS
from . import format_1, schema
from .format_1 import ALERTS, ANNEX, STOPS
from .rows import COLUMNS, PAYLOADS, columns_of, worked_out
from .sql import STATEMENTS, Dialect, Row

Progress = Callable[[int, int], object]  # entries so far, and in all
_PAGE = 500
_COPY = (
    f"INSERT INTO {{entries}} ({', '.join(COLUMNS)}, fields, is_open, is_bare) "
    f"SELECT {', '.join(name if name in PAYLOADS else '?' for name in COLUMNS)}, ?, ?, ? "
    "FROM {prefix}entries WHERE seq = ?"
)


class Execute(Protocol):
    def __call__(self, text: str, params: Sequence[Any] = ()) -> list[Row]: ...


class Database(NamedTuple):
    dialect: Dialect
    where: str
    execute: Execute
    execute_many: Callable[[str, list[Any]], object]


class Migrated(NamedTuple):
    entries: int
    doubts: int
    not_resent: int  # of those doubts, since nothing says that their sends carried a key
    unheard: int  # of those doubts, with a holder that has gone silent and is not known to be dead
    under_way: int = 0  # which only a dry run allows

    def report(self, *, dry_run: bool) -> str:
        entries = f"{self.entries:,} {'entry' if self.entries == 1 else 'entries'}"
        how = "first, with the old release, or afterwards" if dry_run else "that `guardednodes check` lists"
        notes = {
            "Effects that are under way: {:,}. Stop the workers before you migrate.": self.under_way,
            f"Doubts that can no longer be re-sent under dedupes_for: {{:,}}. Settle those {how}, with a reconcile or "
            "`guardednodes resolve`.": self.not_resent,
            "Attempts whose worker went silent on another host: {:,}. Make sure that it is dead: once the ledger is "
            "migrated, it can no longer report what it sends.": self.unheard,
        }
        done = f"{'Would migrate' if dry_run else 'Migrated'} {entries} to format {schema.FORMAT}."
        return "\n".join([done, *(note.format(count) for note, count in notes.items() if count)])


class Migrates(Protocol):
    def migrate(self, progress: Progress, *, dry_run: bool) -> Migrated | None: ...


def migrate(database: Database, now: float, progress: Progress, *, dry_run: bool) -> Migrated:
    """`now` is from before the wait for the locks, which has held up renewals."""

    def run(*statements: str) -> None:
        for statement in () if dry_run else statements:
            database.execute(database.dialect.fill(statement))

    unheard = under_way = 0
    for page in _pages(database, "status IN ('running', 'in_doubt')"):
        for record in (record for _, record in page if _may_still_act(record)):
            if (why := _sign_of_life(record, now)) and not dry_run:
                raise LedgerError(
                    f"The ledger at {database.where} was not migrated, since a worker may still be doing "
                    f"{record.label}: {why}. Stop every worker, letting its effects end. Then try again."
                )
            unheard, under_way = unheard + (not why), under_way + bool(why)
    [(total,)] = database.execute(f"SELECT count(*) FROM {database.dialect.prefix}entries")
    run(*schema.TABLES)
    entries = doubts = not_resent = 0
    for page in _pages(database, "TRUE"):
        if not dry_run:
            rows = [(*columns_of(record)[: -len(PAYLOADS)], *worked_out(record), seq) for seq, record in page]
            database.execute_many(database.dialect.fill(_COPY), rows)
            _add_marks(database, [mark for _, record in page for mark in _to_find(record)], now)
        unsettled = [record.sends for _, record in page if record.status in ("running", "in_doubt")]
        entries, doubts = entries + len(page), doubts + len(unsettled)
        not_resent += len(unsettled) - unsettled.count("keyed")
        progress(entries, total)
    # A mark's id is a digest, so its thread can't be told. Its age counts from now.
    lasting = " AND ".join(f"substr(id, 1, {len(start)}) <> '{start}'" for start in (ANNEX, ALERTS, STOPS))
    run(f"INSERT INTO {{marks}} SELECT id, value, NULL, {now!r} FROM {{prefix}}marks WHERE {lasting}")
    if not dry_run:
        _rename_journals(database, now)
    # The old names go for good, which stops an old worker that is running. The version stops one that starts.
    run("DROP TABLE {prefix}entries", "DROP TABLE {prefix}marks", *schema.INDEXES)
    run(f"UPDATE {{prefix}}format SET version = {schema.FORMAT}")
    return Migrated(entries, doubts, not_resent, unheard, under_way)


def _to_find(record: Record) -> list[Mark]:
    sent = {*search.keys_of(record), *(line["key"] for line in history.events(record) if "key" in line)} - {record.id}
    found = search.marks_after(record._replace(version=0, holder_at=None, stops=()), record)
    return list({mark.id: mark for mark in [*found, *(search.keys_mark(record, key) for key in sent)]}.values())


def _add_marks(database: Database, marks: Sequence[Mark], now: float) -> None:
    rows = [(mark.id, mark.value, mark.thread, now) for mark in marks]
    database.execute_many(database.dialect.fill(STATEMENTS["put mark"].sql), rows)


def _rename_journals(database: Database, now: float) -> None:
    """So that pruning and erasure find their labels. A journal takes the thread of its first effect."""
    fill, last = database.dialect.fill, ""
    select = fill(
        f"SELECT id, value FROM {{prefix}}marks WHERE substr(value, 1, 1) = '[' AND id > ? ORDER BY id LIMIT {_PAGE}"
    )
    while rows := database.execute(select, [last]):
        last, marks, renamed = rows[-1][0], [], []
        for id, text in rows:
            if (effects := format_1.effects_if_journal(text)) is not None:
                found = (
                    database.execute(fill("SELECT thread_id FROM {entries} WHERE id = ?"), effects[:1])
                    if effects
                    else []
                )
                marks.append(Mark(JOURNALS + id, text, found[0][0] if found else None))
                renamed.append([id])
            elif custody := format_1.renamed_if_custody(text):
                marks.append(Mark(id, custody))
        _add_marks(database, marks, now)
        database.execute_many(fill(STATEMENTS["drop mark"].sql), renamed)


def _pages(database: Database, condition: str) -> Iterator[list[tuple[int, Record]]]:
    """The entries of which this is true, each with its row's number."""
    prefix, stops = database.dialect.prefix, defaultdict(list)
    for id, value in database.execute(f"SELECT id, value FROM {prefix}marks WHERE id > '{STOPS}' AND id < '{STOPS}~'"):
        stops[id.split("/")[1]].append(value)  # there is one only for each thread that is waiting
    annex = f"(SELECT value FROM {prefix}marks WHERE id = '{ANNEX}' || entry.id)"
    select = f"SELECT seq, {annex}, {', '.join(format_1.COLUMNS)} FROM {prefix}entries AS entry WHERE {condition}"
    last = -1
    while rows := database.execute(f"{select} AND seq > ? ORDER BY seq LIMIT {_PAGE}", [last]):
        yield [(row[0], _record_of(database.where, row, stops.get(row[2], ()))) for row in rows]
        last = rows[-1][0]


def _record_of(where: str, row: Row, stops: Sequence[str]) -> Record:
    try:
        return format_1.record_of(row[2:], row[1], stops)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise LedgerError(
            f"Entry {row[2]} of the ledger at {where} is damaged ({type(error).__name__}: {error}), so nothing was "
            "migrated. Mend its row from a backup, and run this again."
        ) from None


def _may_still_act(record: Record) -> bool:
    """One that was given up for lost may be alive too."""
    return (record.status == "running" or record.cause == "holder_gone") and not holders.is_dead(record.holder or "")


def _sign_of_life(record: Record, now: float) -> str | None:
    """An old worker can't report afterwards, so a lease that has only just run out, as in an outage, is not enough."""
    if holders.is_alive(record.holder or ""):
        return "its process is alive on this host"
    left = record.lease_until + record.lease - now
    return f"it counts as gone after {left:.0f} s more of silence" if left >= 0 else None
