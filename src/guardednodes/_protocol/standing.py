"""Whether work still stands, or a rollback or a mirror has claimed it."""

from __future__ import annotations

from collections.abc import Mapping

from .._model.errors import EffectUndone, LedgerError
from .._model.predicates import is_mirrored
from .._model.record import Record
from .ops import Seen


def require_standing(record: Record) -> None:
    """Raise `EffectUndone` if a rollback or a mirror has claimed the entry."""
    if is_mirrored(record):
        raise EffectUndone(
            f"{record.label} was cancelled by a mirror, so it is not done again. "
            f"To permit it, call ledger.redo({record.id!r}).",
            by_mirror=True,
        )
    if record.decision == "rolling_back":
        raise EffectUndone(f"{record.label} is being rolled back. Run that rollback to its end, then try again.")


def require_needs(needs: Mapping[str, str], seen: Seen) -> list[Record]:
    """The entries that a run has built on, if they are all still done under the keys that it saw."""
    records = []
    for id, key in needs.items():
        record = seen.records.get(id)
        if record is None:
            raise LedgerError(f"This run built on entry {id}, which is not in this ledger. Is it the right one?")
        require_standing(record)
        if record.status != "done" or record.key != key:
            raise EffectUndone(f"{record.label}, which this run built on, was rolled back by another delivery.")
        records.append(record)
    return records
