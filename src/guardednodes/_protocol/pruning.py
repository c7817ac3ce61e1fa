"""Dropping the payloads and history of settled entries, or all that they say of anyone. What stops a repeat stays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from .._model import history
from .._model.changes import Change, Mark, move
from .._model.machines import Event
from .._model.predicates import is_erasable, is_open, is_prunable
from .._model.record import Record
from .ops import Read, Seen, Step, Steps, Write, is_whole

_DROPPED: dict[str, Any] = dict.fromkeys(["request", "result", "snapshot", "error", "holder_at"])
_DROPPED |= {"history": "", "pages": 0, "stops": ()}


def prune(ids: Sequence[str], before: float, *, dry_run: bool = False) -> Steps[list[str]]:
    """Prune those of these entries that may be, and that last changed before that time. Gives their ids."""

    def is_due(record: Record, parent: Record | None) -> bool:
        return record.updated_at < before and is_prunable(record, parent)

    def pruned(record: Record) -> Change:
        return Change(record, {**move(record, Event.PRUNED).fields, **_DROPPED})

    return _strip("prune", ids, is_due, pruned, dry_run=dry_run)


def erase(ids: Sequence[str], who: dict[str, Any], *, dry_run: bool = False) -> Steps[list[str]]:
    """Erase those of these entries that nobody has yet to finish. Gives their ids."""

    def erased(record: Record) -> Change:
        nobodys = {"parts": "[]", "thread_id": None, "owner": None, **_DROPPED}
        return move(record, Event.ERASED, details=who, updated_at=record.updated_at, **nobodys)  # or it expires later

    return _strip("erase", ids, is_erasable, erased, dry_run=dry_run)


def _strip(
    step: Step,
    ids: Sequence[str],
    is_due: Callable[[Record, Record | None], bool],
    change: Callable[[Record], Change],
    *,
    dry_run: bool,
) -> Steps[list[str]]:
    done: list[str] = []
    while ids:
        seen: Seen = yield Read(ids, payloads=False)
        above = [record.parent for record in seen.records.values() if record.parent]
        parents = (yield Read(above, payloads=False)).records if above else {}
        chosen = [record for record in seen.records.values() if is_due(record, parents.get(record.parent or ""))]
        ids = [record.id for record in chosen]
        if dry_run or not chosen:
            return [*done, *ids]
        # Large payloads take long to wipe, so they go a few at a time.
        large = [record for record in chosen if not is_whole(record)][:4]
        chosen = [*filter(is_whole, chosen), *large]
        taken = {record.id: None for record in chosen}
        unchanged = [parents[id] for id in {record.parent or "" for record in chosen} & parents.keys() - taken]
        pages = [Mark(id, None) for record in chosen for id in history.page_ids(record)]
        if (yield Write(step, list(map(change, chosen)), unchanged, pages, sync=step == "erase")):
            done, ids = [*done, *taken], [id for id in ids if id not in taken]
    return done


def erase_visitor(id: str, thread: str | None) -> Steps[bool]:
    """Take out of somebody else's entry what this thread, or an earlier owner, has left. Gives False if it is open.

    An entry knows only who made its last attempt, so what is said of the earlier ones goes too.
    """
    while True:
        seen: Seen = yield Read([id], payloads=False)
        if (record := seen.records.get(id)) is None or is_open(record):
            return record is None
        pages: Seen = yield Read(marks=history.page_ids(record))
        made_last = record.holder_at is not None and record.holder_at.thread == thread
        strip = partial(history.without_words, thread=thread, before_attempt=record.attempts + made_last)
        marks = [Mark(page, strip(text)) for page, text in pages.marks.items()]
        fields = {"history": strip(record.history), "stops": (), **dict.fromkeys(["error", "holder_at"] * made_last)}
        if (yield Write("erase", [Change(record, fields)], marks=marks)):
            return True
