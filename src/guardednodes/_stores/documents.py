"""A write as edits to documents, for the stores that have no SQL. A document is flat, and leaves out what is None."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from .._ledger.store import Commit, Found, Unfit
from .._model.changes import Mark
from .._model.record import Record
from .rows import COLUMNS, PAYLOADS, record_of, worked_out

ENTRY, MARK = "e/", "m/"  # how a document's name starts. The rest is its id.
Document = Mapping[str, Any]
_KEPT_IF_SAME = ("lease_until", "history", *PAYLOADS)


class Edit(NamedTuple):
    name: str
    expects: tuple[str, Any] | None  # a field, and its value. A value of None says that there is no such document.
    fields: dict[str, Any] | None  # to set, or with None to clear. With no dict, the document is removed.


def edits_of(commit: Commit) -> list[Edit]:
    return [*(_of_swap(*swap) for swap in commit.swaps), *(_of_mark(mark, commit.at) for mark in commit.marks)]


def _of_swap(old: Record, new: Record | None) -> Edit:
    name, expects = ENTRY + old.id, ("version", old.version or None)
    if new is None or not new.version:
        return Edit(name, expects, None)
    kept = [it for it in _KEPT_IF_SAME if old.version and getattr(new, it) == getattr(old, it)]
    if new.version == old.version:
        return Edit(name, expects, {} if "lease_until" in kept else {"lease_until": new.lease_until})
    fields = {column: getattr(new, column) for column in COLUMNS if column not in kept}
    return Edit(name, expects, fields | dict(zip(("fields", "is_open", "is_bare"), worked_out(new), strict=True)))


def _of_mark(mark: Mark, at: float) -> Edit:
    fields = None if mark.value is None else {"value": mark.value, "of_thread": mark.thread, "updated_at": at}
    return Edit(MARK + mark.id, ("value", mark.old) if mark.is_conditional else None, fields)


def names_of(ids: Sequence[str], marks: Sequence[str]) -> list[str]:
    return [*(ENTRY + id for id in ids), *(MARK + id for id in marks)]


def found_in(documents: Iterable[tuple[str, Document]], now: float) -> Found:
    found = Found({}, {}, now)
    for name, document in documents:
        try:
            if name.startswith(MARK):
                found.marks[name.removeprefix(MARK)] = document["value"]
            else:
                found.records[document["id"]] = record_of([*map(document.get, COLUMNS), document["fields"]])
        except (KeyError, ValueError, TypeError) as error:
            raise Unfit(f"The ledger's record {name} is damaged ({error}). Mend it from a backup.") from None
    return found
