"""The threads that wait on an entry.

A holder that dies can't write its stop. So while an entry is in doubt, its holder counts as stopped where it made the
attempt, and whichever change ends the doubt writes that down. A holder that goes on all the same leaves a stop in the
state "none", to say so.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .machines import STOP, Event
from .record import Absence, Record, Stop


def place(thread: str | None, origin: Mapping[str, Any] | None, since: float = 0.0) -> Stop | None:
    """Where a visit is, as a stop that is about no entry yet. Only a graph's thread can be resumed."""
    if thread is None or not origin or not origin.get("task"):
        return None
    own, namespace, run = (origin["checkpoint"], origin["task"]), origin.get("namespace", ""), origin.get("run", "")
    root_checkpoint, root_task = origin.get("root", own)
    return Stop(thread, *own, root_checkpoint, root_task, since=since, namespace=namespace, run=run)


def holders_stop(record: Record) -> Stop | None:
    """Where the last attempt was made."""
    was_cancelled = record.status == "in_doubt" and record.cause == "cancelled"
    at = record.holder_at
    return at and at._replace(state="cancelled" if was_cancelled else "stopped", attempt=record.attempts)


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


def stops_after(record: Record, gone: Absence | None, at: Stop, event: Event, now: float) -> tuple[Stop, ...]:
    """The entry's stops, once this has happened to the thread that is `at` it."""
    old = stops_on(record, gone).get(at.thread)
    state = STOP.after(old.state if old else "none", event)
    new = at._replace(state=state, attempt=record.attempts, since=old.since if old else now)
    if new == old or (old is None and state == "none"):
        return record.stops
    held = holders_stop(record) if gone or record.status == "in_doubt" else None
    must_say_so = held is not None and held.thread == at.thread
    others = [stop for stop in record.stops if stop.thread != at.thread]
    return tuple(sorted([*others, new] if state != "none" or must_say_so else others))


def outlasting(record: Record) -> tuple[Stop, ...]:
    """The stops of an entry whose doubt is ending, with its holder's written down."""
    return tuple(sorted(stops_on(record, "dead").values()))
