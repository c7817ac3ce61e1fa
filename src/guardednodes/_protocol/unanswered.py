"""What became of a tool call whose run stopped before its reply was saved.

A call's *trail* is a mark that lists the last entries that it visited, its sub-agents' included. It is written with
their intents, so a call with no trail has sent nothing.
"""

from __future__ import annotations

import json
import logging
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from .._model.changes import Mark
from .._model.keys import derive
from .._model.predicates import has_other_request, is_anothers, rests_on_word
from .._model.record import Record
from .._model.search import digest, sub_agents_mark
from .._model.views import shown_status
from .journal import replacing
from .ops import Read, Seen, Steps, Write, report
from .policy import Visit

TRAILS = "trail/"  # such a mark's id is this, a digest of its thread, and one of its call
_KEPT = 16
_NAME = "guardednodes.trail"


class Visited(NamedTuple):
    label: str  # as the model may see it, or "" for the call's own entry, whose arguments the model has
    fingerprint: str | None
    own_threads: list[str] | None  # see `Visit`. These three are digests, so that no erasure need change them.
    owner: str | None
    turn: str | None


class Left(NamedTuple):
    """An entry that a call has left behind."""

    label: str
    record: Record
    status: str  # as shown, but a failure on a person's word may yet land, and counts as a doubt


class Trail:
    """One visit's part in the trails of the calls that it is inside. `labels` has one for each, by message and call."""

    def __init__(self, thread: str, turn: str | None, labels: Mapping[tuple[str, str], str], visit: Visit) -> None:
        self._thread, self._id = thread, visit.id
        self._own = {_trail_id(thread, *call): _visited(visit, label, turn) for call, label in labels.items()}
        self.marks, own_thread = list(self._own), visit.thread_id or thread
        self._to_find = [sub_agents_mark(thread, own_thread, visit.id)] if own_thread != thread else []

    def missing(self, seen: Seen) -> list[Mark]:
        trails = ((id, _trail_in(seen, id)) for id in self.marks)
        marks = [
            replacing(seen, id, dict([*trail.items(), (self._id, self._own[id])][-_KEPT:]), self._thread)
            for id, trail in trails
            if self._id not in trail
        ]
        return marks and [*marks, *self._to_find]


def left_by(thread: str, message: str, calls: Collection[str]) -> Steps[dict[str, list[Left]]]:
    """By call id, oldest first. Nothing is given of an entry that now stands for another request or another owner."""
    ids = {call: _trail_id(thread, message, call) for call in calls}
    stored: Seen = yield Read(marks=list(ids.values()))
    trails = {call: trail for call, id in ids.items() if (trail := _trail_in(stored, id))}
    if not trails:
        return {}
    seen: Seen = yield Read(list({id: None for trail in trails.values() for id in trail}))
    found = {
        call: [
            Left(it.label, record, "in_doubt" if rests_on_word(record) else shown_status(record, seen.gone.get(id)))
            for id, it in trail.items()
            if (record := seen.records.get(id)) and _is_as_visited(record, it)
        ]
        for call, trail in trails.items()
    }
    for doubt in (it for entries in found.values() for it in entries if it.status == "in_doubt"):
        yield report("in_doubt", doubt.record, logging.WARNING, "its run stopped before the call replied")
    return found


def is_in_doubt(visit: Visit) -> Steps[bool]:
    """Whether a visit that has just ended with no result has left its entry so."""
    seen: Seen = yield Read([visit.id], payloads=False)
    if (record := seen.records.get(visit.id)) is None or not _is_as_visited(record, _visited(visit, "")):
        return False
    return shown_status(record, seen.gone.get(visit.id)) == "in_doubt"


def read_late(entry_id: str) -> str:
    """The mark of the key whose result a model has read in such a reply, in a turn that has since ended."""
    return derive(_NAME, ["read", entry_id])


def note_read(thread: str, entries: Sequence[Sequence[str]]) -> Steps[None]:
    """`entries` has the id and the key of each."""
    marks = {id: Mark(read_late(id), key, thread) for id, key in entries}
    yield Write("mark", marks=list(marks.values()))


def _visited(visit: Visit, label: str, turn: str | None = None) -> Visited:
    threads = None if visit.own_threads is None else sorted(map(digest, visit.own_threads))
    return Visited(label, visit.fingerprint, threads, _digest_of(visit.owner), _digest_of(turn))


def _digest_of(text: str | None) -> str | None:
    return None if text is None else digest(text)


def _is_as_visited(record: Record, it: Visited) -> bool:
    whose = record._replace(thread_id=_digest_of(record.thread_id), owner=_digest_of(record.owner))
    is_hidden = it.own_threads is not None and is_anothers(whose, it.own_threads, it.owner)
    return not (is_hidden or has_other_request(record, it.fingerprint))


def _trail_in(seen: Seen, id: str) -> dict[str, Visited]:
    return trail_of(seen.marks.get(id, "{}"))


def trail_of(text: str) -> dict[str, Visited]:
    return {entry: Visited(*it) for entry, it in json.loads(text).items()}


def _trail_id(thread: str, message: str, call: str) -> str:
    return f"{TRAILS}{digest(thread)}/{derive(_NAME, [message, call])}"
