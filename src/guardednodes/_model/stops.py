"""The threads that wait on an entry.

A stop is a mark. A holder that dies can't write one, so while an entry is in doubt its holder's stop is read from the
history, and it is written down by whichever change ends the doubt. A holder that goes on all the same leaves a stop in
the state "none", to say so.
"""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from typing import Any

from .changes import HOLDER_GONE, Change, Mark, to_json
from .errors import CANCELLATIONS
from .history import last_start
from .machines import STOP, Event
from .record import Absence, Record, Stop

STOPS = "stop/"  # a stop's id is this, the entry's id, and a suffix
SUFFIX_LENGTH = 33


def place(thread: str | None, origin: Mapping[str, Any] | None) -> Stop | None:
    """Where a visit is, as a stop that is about no entry yet. Only a graph's thread can be resumed."""
    if thread is None or not origin or not origin.get("task"):
        return None
    own = origin["checkpoint"], origin["task"]
    at = Stop(thread, *own, *origin.get("root", own))
    return at._replace(namespace=origin.get("namespace", ""), run=origin.get("run", ""))


def holders_stop(record: Record) -> Stop | None:
    """Where the last attempt was made."""
    if not (line := last_start(record)) or not (stop := place(line.get("thread", record.thread_id), line)):
        return None
    was_cancelled = record.status == "in_doubt" and (record.error or "").startswith(CANCELLATIONS)
    return stop._replace(state="cancelled" if was_cancelled else "stopped", attempt=record.attempts, since=line["at"])


def stops_on(record: Record, gone: Absence | None = None) -> dict[str, Stop]:
    """By thread."""
    found = {stop.thread: stop for stop in record.stops}
    if (gone or record.status == "in_doubt") and (held := holders_stop(record)):
        stored = found.get(held.thread)
        if stored is None or stored.attempt < held.attempt:
            found[held.thread] = held._replace(since=(stored or held).since)
    return {thread: stop for thread, stop in found.items() if stop.state != "none"}


def in_hand(record: Record, gone: Absence | None) -> Stop | None:
    """Where its live holder is."""
    return holders_stop(record) if record.status == "running" and not gone else None


def threads_on(record: Record, gone: Absence | None) -> set[str]:
    """Those that are stopped on it, or may be about to be."""
    return {*stops_on(record, gone), *([held.thread] if (held := in_hand(record, gone)) else [])}


def marks_for_stop(record: Record, gone: Absence | None, at: Stop, event: Event, now: float) -> list[Mark]:
    """What to write when this happens to the thread that is `at` the entry. Nothing, if the ledger says so already."""
    old = stops_on(record, gone).get(at.thread)
    state = STOP.after(old.state if old else "none", event)
    new = at._replace(state=state, attempt=record.attempts, since=old.since if old else now)
    if new == old or (old is None and state == "none"):
        return []
    held = holders_stop(record) if gone or record.status == "in_doubt" else None
    must_say_so = held is not None and held.thread == at.thread
    return [Mark(_id(record, at.thread), _text(new if state != "none" or must_say_so else None))]


def outlasting(change: Change, new: Record) -> tuple[Record, list[Mark]]:
    """If the change ends a doubt: the record with its holder's stop written down, and the marks that do it."""
    old = change.old
    was_lost = old.status == "running" and (change.details or {}).get("error") == HOLDER_GONE
    if new.status == "in_doubt" or not (was_lost or old.status == "in_doubt"):
        return new, []
    stops = stops_on(old, "dead")
    stored = {stop.thread: stop for stop in old.stops}
    marks = [  # a thread can stop, or go on, with no change to the entry's version
        Mark(_id(old, thread), _text(stops.get(thread)), is_conditional=True, old=_text(stored.get(thread)))
        for thread in stops | stored
        if stops.get(thread) != stored.get(thread)
    ]
    return new._replace(stops=tuple(sorted(stops.values()))), marks


def stop_of(stored: Mapping[str, Any]) -> Stop:
    return Stop(**{name: stored[name] for name in Stop._fields if name in stored})


def _id(record: Record, thread: str) -> str:
    return STOPS + record.id + f"/{hashlib.sha256(thread.encode()).hexdigest()}"[:SUFFIX_LENGTH]


def _text(stop: Stop | None) -> str | None:
    return None if stop is None else to_json(stop._asdict())
