"""The SQL that SQLite and Postgres share: a write as statements, a read, and a scan."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from .._ledger.store import LARGE, Commit, Found, Head, Index, Unfit
from .._model.changes import Mark, to_json
from .._model.record import Record
from .._model.search import Place
from .rows import CHANGING, COLUMNS, PAYLOADS, changing_of, columns_of, record_of, worked_out

Row = tuple[Any, ...]
Step = tuple[Any, ...]  # the name of a statement, and then its parameters
INDEXED_LENGTH = 200  # characters of a thread's id or an owner. Postgres can't index a long text whole.


class Dialect(NamedTuple):
    """The words in which databases differ."""

    prefix: str  # of every table's name
    id: str
    blob: str
    nul: str  # a blob of one zero byte
    clustered: str  # for a table that is only ever reached by its key
    among: str  # tests a value against the texts in `{}`, a parameter that is a JSON array
    named: str  # makes `{}` the name of a parameter

    def fill(self, sql: str) -> str:
        return sql.format(entries=f"{self.prefix}entries_v2", marks=f"{self.prefix}marks_v2", **self._asdict())


class Statement(NamedTuple):
    """SQL with `?` for each parameter. Their `types` are text, integer, float, boolean, or x for bytes."""

    sql: str
    types: str
    is_required: bool = True  # if it touches no row, its write is stale


_WORKED_OUT = ("fields", "is_open", "is_bare")
_INSERT_MARK = "INSERT INTO {marks} VALUES (?, ?, ?, ?) ON CONFLICT (id) DO"
STATEMENTS = {
    "insert": Statement(
        f"INSERT INTO {{entries}} ({', '.join(COLUMNS + _WORKED_OUT)}) VALUES ({', '.join('?' * 16)}) "
        "ON CONFLICT (id) DO NOTHING",
        "ttfitttfftxxxtbb",
    ),
    "update": Statement(
        f"UPDATE {{entries}} SET {', '.join(f'{name} = ?' for name in CHANGING + _WORKED_OUT)}, "
        "lease_until = coalesce(?, lease_until), history = coalesce(?, history), "
        f"{', '.join(f'{name} = CASE WHEN ? THEN ? ELSE {name} END' for name in PAYLOADS)} "
        "WHERE id = ? AND version = ?",
        "itttftbbftbxbxbxti",
    ),
    "hold": Statement(
        "UPDATE {entries} SET lease_until = coalesce(?, lease_until) WHERE id = ? AND version = ?", "fti"
    ),
    "delete": Statement("DELETE FROM {entries} WHERE id = ? AND version = ?", "ti"),
    "add mark": Statement(f"{_INSERT_MARK} NOTHING", "tttf"),
    "put mark": Statement(
        f"{_INSERT_MARK} UPDATE SET value = excluded.value, thread_id = excluded.thread_id, "
        "updated_at = excluded.updated_at",
        "tttf",
    ),
    "swap mark": Statement(
        "UPDATE {marks} SET value = ?, thread_id = ?, updated_at = ? WHERE id = ? AND value = ?", "ttftt"
    ),
    "take mark": Statement("DELETE FROM {marks} WHERE id = ? AND value = ?", "tt"),
    "drop mark": Statement("DELETE FROM {marks} WHERE id = ?", "t", is_required=False),
}


def steps_of(commit: Commit) -> list[Step]:
    """Everyone locks rows in the same order. What must be absent is held by being inserted, and then deleted."""
    steps = [step for swap in sorted(commit.swaps, key=attrgetter("old.id")) for step in _of_swap(*swap)]
    for mark in sorted(commit.marks, key=attrgetter("id")):
        steps += _of_mark(mark, commit.at)
    return steps


def _of_swap(old: Record, new: Record | None) -> list[Step]:
    if not old.version:
        insert = ("insert", *columns_of(new or old), *worked_out(new or old))
        return [insert] if new and new.version else [insert, ("delete", old.id, 0)]
    if new is None:
        return [("delete", old.id, old.version)]
    lease_until = None if new.lease_until == old.lease_until else new.lease_until
    if new.version == old.version:
        return [("hold", lease_until, old.id, old.version)]
    rest: list[Any] = [lease_until, None if new.history == old.history else new.history]
    for before, after in ((old.request, new.request), (old.result, new.result), (old.snapshot, new.snapshot)):
        rest += (False, None) if after == before else (True, after)
    return [("update", *changing_of(new), *worked_out(new), *rest, old.id, old.version)]


def _of_mark(mark: Mark, at: float) -> list[Step]:
    id, value, thread, is_conditional, old = mark
    if not is_conditional:
        return [("drop mark", id) if value is None else ("put mark", id, value, thread, at)]
    if old is not None:
        return [("take mark", id, old) if value is None else ("swap mark", value, thread, at, id, old)]
    return [("add mark", id, value or "", thread, at), *[("drop mark", id)] * (value is None)]


def read_query(dialect: Dialect) -> str:
    """One statement, so it is of one moment. A mark comes as a row with no `fields`, and its value for a name."""
    ids, marks, largest = map(dialect.named.format, ("ids", "marks", "largest"))
    payloads = {name: f"CASE WHEN length({name}) > {largest} THEN {dialect.nul} ELSE {name} END" for name in PAYLOADS}
    return dialect.fill(
        f"SELECT {', '.join(payloads.get(name, name) for name in COLUMNS)}, fields FROM {{entries}} "
        f"WHERE id {dialect.among.format(ids)} UNION ALL "
        f"SELECT id, value{', NULL' * (len(COLUMNS) - 1)} FROM {{marks}} WHERE id {dialect.among.format(marks)}"
    )


def read_parameters(ids: Sequence[str], marks: Sequence[str], *, payloads: bool) -> dict[str, Any]:
    return {"ids": to_json(ids), "marks": to_json(marks), "largest": 2**31 - 1 if payloads else LARGE}


def found_in(rows: Iterable[Row], now: float | None) -> Found:
    found = Found({}, {}, now)
    for row in rows:
        if row[-1] is None:
            found.marks[row[0]] = row[1]
        else:
            try:
                found.records[row[0]] = record_of(row)
            except (ValueError, TypeError) as error:
                raise Unfit(f"Entry {row[0]} of the ledger is damaged ({error}). Mend its row from a backup.") from None
    return found


def scan_query(dialect: Dialect, index: Index, after: Place | None, limit: int) -> tuple[str, list[Any]]:
    order = ["id"] if index.by == "id" else ["created_at", "id"]
    start = after and [getattr(after, name) for name in order]
    return _scan(dialect, f"SELECT {', '.join(Head._fields)} FROM {{entries}}", index, order, start, limit)


def marks_query(dialect: Dialect, index: Index, after: str | None, limit: int) -> tuple[str, list[Any]]:
    select = "SELECT id, value, thread_id, updated_at FROM {marks}"
    return _scan(dialect, select, index, ["id"], None if after is None else [after], limit)


def _scan(
    dialect: Dialect, select: str, index: Index, order: Sequence[str], after: Sequence[Any] | None, limit: int
) -> tuple[str, list[Any]]:
    by, value, is_reversed = index
    params: list[Any]
    if by == "id":  # given two bounds on one side, SQLite may seek to the wider
        low, high = value, f"{value}~"
        if after:
            low, high = (low, min(high, after[0])) if is_reversed else (max(low, after[0]), high)
        where, params = "id >= ? AND id < ?", [low, high]
    elif by in ("thread", "owner"):
        column = "thread_id" if by == "thread" else by
        start = f"substr({column}, 1, {INDEXED_LENGTH}) = substr(?, 1, {INDEXED_LENGTH})"
        # With a bare `=`, SQLite would put the value in for the column, and no longer see that the index fits.
        where, params = f"{column} IS NOT NULL AND {start} AND {column} || '' = ?", [value, value]
    else:
        where, params = "is_open" if by == "open" else "TRUE", []
    if after:
        where += f" AND ({', '.join(order)}) {'<' if is_reversed else '>'} ({', '.join('?' * len(order))})"
        params += after
    ordered = ", ".join(f"{name} DESC" if is_reversed else name for name in order)
    return dialect.fill(f"{select} WHERE {where} ORDER BY {ordered} LIMIT {limit}"), params
