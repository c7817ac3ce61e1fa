"""The marks by which entries are found, beside the indexes that every store has.

Each has an id of the form `find/<digest of what is sought>/<the entry's age>/<the entry's id>`, so a scan of the marks
that start alike gives entries oldest first. They are written with the entry, and no rule reads them.
"""

from __future__ import annotations

import hashlib
import json
import struct
from typing import Literal, NamedTuple

from .changes import Mark
from .keys import derive
from .predicates import OF_TOOLS
from .record import Record

FIND, THREADS = "find/", "threads/"
REPLAYED, TOUCHED = "replayed", "touched"  # what another thread has done to an entry. Only the second leaves a trace.


class Place(NamedTuple):
    """Where an entry stands in the order of age."""

    created_at: float
    id: str


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:20]


def start_of(what: Literal["key", "thread", "owner"], text: str) -> str:
    return f"{FIND}{digest(f'{what} {text}')}/"


def id_at(start: str, place: Place | Record) -> str:
    return f"{start}{struct.pack('>d', place.created_at).hex()}/{place.id}"


def place_in(mark_id: str) -> Place:
    _, _, age, id, *_ = mark_id.split("/")
    return Place(struct.unpack(">d", bytes.fromhex(age))[0], id)


def threads_of(owner: str) -> str:
    """The start of the marks that say on which threads this owner has written to the ledger."""
    return f"{THREADS}{digest(owner)}/"


def owners_mark(owner: str, thread: str) -> Mark:
    return Mark(threads_of(owner) + digest(thread), "", thread)


def made_for(thread: str) -> str:
    """The start of the marks of the entries that this thread's sub-agents have visited on threads of their own."""
    return f"inside/{digest(thread)}/"


def sub_agents_mark(thread: str, own_thread: str, id: str) -> Mark:
    return Mark(made_for(thread) + id, digest(own_thread))


def visitors_mark(record: Record, thread: str, how: str) -> Mark:
    return Mark(f"{id_at(start_of('thread', thread), record)}/{how}", how, thread)


def keys_mark(record: Record, text: str, *, is_kept: bool = True) -> Mark:
    return Mark(id_at(start_of("key", text), record), "" if is_kept else None)


def marks_after(old: Record, new: Record | None) -> list[Mark]:
    """Those that this change adds and removes. A key that was sent is never removed, and the first is the id itself."""
    marks = []
    if new is None or not old.version or (old.parts, old.pruned) != (new.parts, new.pruned):
        before, after = _parts_to_find(old) if old.version else set(), _parts_to_find(new) if new else set()
        marks += [keys_mark(new or old, part, is_kept=part in after) for part in sorted(before ^ after)]
    if new is None or new.erased:
        return marks
    if new.key != old.key:
        marks.append(keys_mark(new, new.key))
    if old.owner not in (None, new.owner):
        marks.append(Mark(f"{id_at(start_of('owner', old.owner or ''), new)}/{TOUCHED}", TOUCHED))
    known = threads_in(old) - {old.thread_id}
    others = (threads_in(old) | threads_in(new)) - known - {new.thread_id}
    return [*marks, *(visitors_mark(new, thread, TOUCHED) for thread in sorted(others))]


def threads_in(record: Record) -> set[str]:
    """Its own, the one that made its last attempt, and those that have stopped on it."""
    named = record.thread_id, record.holder_at and record.holder_at.thread, *(stop.thread for stop in record.stops)
    return {thread for thread in named if isinstance(thread, str)}


def _parts_to_find(record: Record) -> set[str]:
    """The thread, the turn and the digest in the key of an agent's call are pruned from here, since chats are busy."""
    parts: list[str] = json.loads(record.parts)
    is_in_turn = record.kind in OF_TOOLS and parts[-3:-2] == [record.thread_id] and len(parts[-1]) == 64
    return set(parts[:-3] if record.pruned and is_in_turn else parts)


def keys_of(record: Record) -> list[str]:
    """Those of all its generations. A follow-up's are made from a key that it does not keep, so it has only two."""
    parts = json.loads(record.parts)
    between = [] if record.parent else [derive(record.name, parts, it) for it in range(1, record.generation)]
    return list(dict.fromkeys([record.id, *between, record.key]))


def has_key(record: Record, text: str) -> bool:
    return text in json.loads(record.parts) or (len(text) == len(record.id) and text in keys_of(record))
