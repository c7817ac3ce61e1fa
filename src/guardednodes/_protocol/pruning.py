"""Dropping the payloads and the history of settled entries. All that stops a repeat stays."""

from __future__ import annotations

from collections.abc import Sequence

from .._model.changes import Change, Mark, move
from .._model.history import page_ids
from .._model.machines import Event
from .._model.predicates import is_prunable
from .._model.record import Record
from .ops import Read, Seen, Steps, Write, is_whole


def prune(ids: Sequence[str], before: float, *, dry_run: bool = False) -> Steps[int]:
    """Prune those of these entries that may be, and that last changed before that time. Gives their count."""
    count = 0
    while ids:
        seen: Seen = yield Read(ids, payloads=False)
        old = [record for record in seen.records.values() if record.updated_at < before]
        above = [record.parent for record in old if record.parent]
        parents = (yield Read(above, payloads=False)).records if above else {}
        chosen = [record for record in old if is_prunable(record, parents.get(record.parent or ""))]
        if dry_run or not chosen:
            return count + len(chosen)
        ids = [record.id for record in chosen]
        # Large payloads take long to wipe, so they go a few at a time.
        large = [record for record in chosen if not is_whole(record)][:4]
        chosen = [*filter(is_whole, chosen), *large]
        taken = {record.id for record in chosen}
        unchanged = [parents[id] for id in {record.parent or "" for record in chosen} & parents.keys() - taken]
        pages = [Mark(id, None) for record in chosen for id in page_ids(record)]
        if (yield Write("prune", list(map(_pruned, chosen)), unchanged, pages, sync=False)):
            count, ids = count + len(chosen), [id for id in ids if id not in taken]
    return count


def _pruned(record: Record) -> Change:
    dropped = dict.fromkeys(["request", "result", "snapshot", "error", "holder_at"])
    return Change(record, {**move(record, Event.PRUNED).fields, **dropped, "history": "", "pages": 0, "stops": ()})
