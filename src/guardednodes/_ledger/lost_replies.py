"""Finding out whether a write was made, when its reply was lost.

The write is sent again as it was. It is conditional, so it can't land twice. But if it now comes back stale, what made
it so may be its own first copy.
"""

from __future__ import annotations

import uuid
from collections.abc import Sequence

from .._model.changes import VERSIONS_KEPT, Mark
from .._model.errors import LedgerError
from .store import Commit, Found, Outcome, Store, Try


def barrier() -> Commit:
    """A synced write of no meaning. All that was committed before it is then durable too."""
    return Commit(marks=[Mark("synced", uuid.uuid4().hex)])


def confirmed(
    store: Store, commits: Sequence[Commit], outcomes: Sequence[Outcome], repeats: Sequence[bool], attempt: Try
) -> list[Outcome | LedgerError]:
    """The true outcomes of these writes, of which the `repeats` had been sent before."""
    suspects = {n: commits[n] for n, outcome in enumerate(outcomes) if repeats[n] and outcome is Outcome.STALE}
    if not suspects:
        return list(outcomes)
    try:
        ids = [swap.old.id for commit in suspects.values() for swap in commit.swaps]
        marks = [mark.id for commit in suspects.values() for mark in commit.marks]
        found = store.read(ids, marks, attempt, payloads=False)
        verdicts = {n: _verdict(commit, found) for n, commit in suspects.items()}
        # The first copy's wait for the disk or for a standby may have been cut short.
        needs_sync = any(verdicts[n] is Outcome.MADE and commit.sync for n, commit in suspects.items())
        if needs_sync and store.commit([barrier()], attempt) != [Outcome.MADE]:
            verdicts = dict.fromkeys(suspects, Outcome.LOCKED)
    except LedgerError as error:  # the other writes have been made all the same
        verdicts = dict.fromkeys(suspects, error)
    return [verdicts.get(n, outcome) for n, outcome in enumerate(outcomes)]


def _verdict(commit: Commit, found: Found) -> Outcome | LedgerError:
    for old, new in commit.swaps:
        if new and new.version != old.version:
            if (stored := found.records.get(new.id)) is None:
                return Outcome.STALE
            versions = (*stored.earlier, stored.version)
            if new.version in versions or old.version in versions or len(stored.earlier) < VERSIONS_KEPT:
                return Outcome.MADE if new.version in versions else Outcome.STALE
            return LedgerError(f"A write to {new.label} got no reply, and it has changed often since. Run again.")
    removed = [old.id for old, new in commit.swaps if new is None]
    is_as_written = all(found.marks.get(mark.id) == mark.value for mark in commit.marks)
    is_made = (removed or commit.marks) and is_as_written and found.records.keys().isdisjoint(removed)
    return Outcome.MADE if is_made else Outcome.STALE
