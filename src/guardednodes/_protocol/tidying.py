"""What pruning and erasure do to the marks that agents' turns leave.

Some stop repeats, and stay: which entry a turn or a call was given, a turn's rank, and whose an effect is. The others
serve only while an entry is fresh. Journals and trails also have labels, with the start of each argument.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence

from .._model.changes import Mark, StoredMark, to_json
from .._model.predicates import is_bare, is_open, was_doubted
from .._model.record import Record
from . import counting, journal, turns, unanswered
from .ops import Read, Steps, Write

_ERASED, _PRUNED = "a call that has been erased", "an earlier call"  # as labels
Records = Mapping[str, Record]


def rewrite(marks: Sequence[Mark]) -> Steps[bool]:
    """Gives whether all were written. One that a worker has changed meanwhile is left, and spoils no other."""
    if not marks or (yield Write("mark", marks=marks)) is not None:
        return True
    for mark in marks if len(marks) > 1 else ():
        yield Write("mark", marks=[mark])
    return False


def erased(mark: StoredMark, is_erased: Callable[[str], bool]) -> str:
    """Its value, with no label of those entries."""
    if mark.id.startswith(journal.JOURNALS):
        found = journal.journal_of(mark.value).without_words(is_erased, _ERASED)
        return to_json(found)
    if mark.id.startswith(unanswered.TRAILS):
        return to_json(_relabelled(unanswered.trail_of(mark.value), is_erased, _ERASED))
    return mark.value


def prune_journals(marks: Sequence[StoredMark]) -> Steps[bool]:
    """A journal that has a rollback goes on listing its effects, for a model that has yet to be told of them."""
    journals = {mark: journal.journal_of(mark.value) for mark in marks}
    records = yield from _records([id for found in journals.values() for id in found.effects])
    bare = {id for id, record in records.items() if is_bare(record)}
    changes = []
    for mark, found in journals.items():
        if gone := bare.intersection(found.effects):
            rest = {id: it for id, it in found.effects.items() if id not in gone}
            left = found.without_words(gone.__contains__, _PRUNED) if found.rollbacks else found._replace(effects=rest)
            changes += mark.changed_to(to_json(left))
    return (yield from rewrite(changes))


def prune_doubt_holds(marks: Sequence[StoredMark]) -> Steps[bool]:
    """The marks with which a doubt holds other requests have no work to do for an entry that was never in doubt."""
    named = {
        mark: list(json.loads(mark.value)) if mark.id.startswith(turns.ASKED) else [mark.id.removeprefix(counting.TOLD)]
        for mark in marks
    }
    records = yield from _records([id for ids in named.values() for id in ids])
    quiet = {id for id, record in records.items() if is_bare(record) and not was_doubted(record)}
    return (yield from rewrite([it for mark in marks if quiet.issuperset(named[mark]) for it in mark.changed_to(None)]))


def prune_trails(marks: Sequence[StoredMark], before: float) -> Steps[bool]:
    """`marks` are all of one thread's. Only a call of its latest turn can still be owed a late reply."""
    trails = {mark: unanswered.trail_of(mark.value) for mark in marks}
    # One that has been tidied bears the time of that, so it may be of the latest turn or of any before.
    as_left = [it for it in marks if it.thread and not {_ERASED, _PRUNED} & {at.label for at in trails[it].values()}]
    latest = max((mark.updated_at for mark in as_left), default=0.0)
    last_turns = {it.turn for mark in marks if mark.updated_at >= latest for it in trails[mark].values()}
    old = {mark: trail for mark, trail in trails.items() if mark.updated_at < before}
    records = yield from _records([id for trail in old.values() for id in trail])
    bare = {id for id, record in records.items() if is_bare(record)}
    changes = []
    for mark, trail in old.items():
        is_kept = any(it.turn in last_turns or (id in records and is_open(records[id])) for id, it in trail.items())
        changes += mark.changed_to(to_json(_relabelled(trail, bare.__contains__, _PRUNED)) if is_kept else None)
    return (yield from rewrite(changes))


def prune_ends(ends: Sequence[StoredMark], unread: Sequence[StoredMark]) -> Steps[bool]:
    """`unread` are all of one thread's. Once they list nothing that these turns have read, the turns' ends can go."""
    values = {mark.id: mark.value for mark in ends}
    changes = [it for mark in unread for it in mark.changed_to(counting.without_read(mark.id, mark.value, values))]
    if not (yield from rewrite(changes)):
        return False
    return (yield from rewrite([it for mark in ends for it in mark.changed_to(None)]))


def _relabelled(
    trail: Mapping[str, unanswered.Visited], is_gone: Callable[[str], bool], label: str
) -> dict[str, unanswered.Visited]:
    return {id: it._replace(label=label) if it.label and is_gone(id) else it for id, it in trail.items()}


def _records(ids: Sequence[str]) -> Steps[Records]:
    found: dict[str, Record] = {}
    for start in range(0, len(ids), 500):
        found |= (yield Read(ids[start : start + 500], payloads=False)).records
    return found
