"""The ledger's side of `recover`: whether an entry still holds a thread up, and what its run does to the stops."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from .._model.machines import Event
from .._model.pauses import PAUSES, pause_of
from .._model.predicates import UNFINISHED, needs_a_person
from .._model.record import Absence, Record, Stop, awaited_follow_up
from .._model.stops import stops_on
from .._model.views import shown_status
from .attempt import resend_by
from .ops import Read, Seen, Steps
from .policy import Policy
from .stopping import note


class Wait(NamedTuple):
    """One thread's stop on one entry."""

    stop: Stop
    record: Record
    held_up_by: Record | None  # the entry, or the follow-up that it awaits, if a run would only stop on that again
    why: Literal["running", "in doubt", "paused"]


def waits_of(thread: str, ids: Sequence[str], policies: Mapping[str, Policy]) -> Steps[list[Wait]]:
    seen: Seen = yield Read(ids, [PAUSES], payloads=False)
    pauses = seen.marks.get(PAUSES, "")
    awaited = {id: found for id, record in seen.records.items() if (found := awaited_follow_up(record))}
    if awaited:
        seen = yield Read(list({*ids, *(it.id for it in awaited.values())}), payloads=False)
    waits = []
    for record in filter(None, map(seen.records.get, ids)):
        if stop := stops_on(record, seen.gone.get(record.id)).get(thread):
            follow_up = (blank := awaited.get(record.id)) and seen.records.get(blank.id, blank)
            both = filter(None, [record, follow_up])
            held = next((it for it in both if _holds_up(it, seen.gone.get(it.id), policies, seen.now)), None)
            is_running = held is not None and shown_status(held, seen.gone.get(held.id)) == "running"
            due = follow_up or record
            if held is None and (due.status != "done" or due.may_repeat) and pause_of(due.name, pauses):
                waits.append(Wait(stop, record, due, "paused"))
            else:
                waits.append(Wait(stop, record, held, "running" if is_running else "in doubt"))
    return waits


def _holds_up(record: Record, gone: Absence | None, policies: Mapping[str, Policy], now: float) -> bool:
    status = shown_status(record, gone)
    if status != "in_doubt":
        return status == "running"
    policy = policies.get(record.name)
    is_sent_by_a_run = record.decision not in UNFINISHED and not needs_a_person(record)
    return not (policy and is_sent_by_a_run and now < resend_by(policy, record))


def move_on(ids: Sequence[str], thread: str, to: Stop | None) -> Steps[None]:
    """The thread has gone on from these entries. With `to`, it is still unfinished there, so it stays listed."""
    seen: Seen = yield Read(ids, payloads=False)
    for record in seen.records.values():
        gone = seen.gone.get(record.id)
        if stop := stops_on(record, gone).get(thread):
            yield from note(record, gone, to or stop, Event.STOPPED if to else Event.WENT_ON, seen.now)
