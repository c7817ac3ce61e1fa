"""Asking `reconcile` about doubts from outside any run."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Sequence
from typing import NamedTuple

from .._model.entry import Entry
from .._model.errors import LedgerError
from .._model.predicates import needs_a_person
from .._model.record import Record
from .._model.views import Codec, alert_of, to_entry, without_payloads
from .doubt import consult, in_flight
from .lapse import give_up
from .ops import GO_ON, Read, Seen, Sleep, Steps
from .policy import Policy, Visit
from .targets import follow_up_visit


class Swept(NamedTuple):
    entry: Entry
    ripe_at: float | None = None  # when its last send can no longer land, if only that keeps it in doubt


def give_up_together(ids: Sequence[str]) -> Steps[None]:
    """One watch serves for all these entries' leases."""
    seen: Seen = yield Read(ids, payloads=False)
    yield from give_up([seen.records[id] for id in seen.gone], seen)


def wait_until(moment: float) -> Steps[None]:
    while (left := moment - (yield Read()).now) > 0:
        yield Sleep(left)


def sweep_entry(policy: Policy, codec: Codec, doubt: Record) -> Steps[Swept]:
    """Gives the entry as it is afterwards. It sends nothing, and does not wait out `in_flight_for`."""
    visit = Visit(policy, codec, doubt.id, tuple(json.loads(doubt.parts)))
    if doubt.parent:
        visit = follow_up_visit(policy, codec, (yield Read([doubt.parent])).records[doubt.parent])
    while True:
        seen: Seen = yield Read([doubt.id])
        record = seen.records[doubt.id]
        if doubt.id in seen.gone:
            yield from give_up([record], seen)
            continue
        try:
            entry, _ = to_entry(record, codec), visit.entry(record)
        except LedgerError as error:  # one payload that can't be read must not keep the other doubts waiting
            return _left(to_entry(without_payloads(record), codec), str(error))
        if record.status != "in_doubt":
            return Swept(entry)
        if (yield from consult(visit, record, seen.now, patient=False)) is GO_ON:
            return _why_left(visit, record, entry, seen.now)


def _why_left(visit: Visit, record: Record, entry: Entry, now: float) -> Swept:
    if needs_a_person(record):
        return _left(entry, f"only a person can settle it. {alert_of(record)}")
    if visit.policy.reconcile is None:
        return _left(entry, "its guard has no reconcile")
    if visit.no_verdict:
        return _left(entry, visit.no_verdict)
    left = in_flight(visit, record, now)
    return _left(entry, f"reconcile found nothing, but the last send could still land for {left:.0f} s", now + left)


def _left(entry: Entry, why: str, ripe_at: float | None = None) -> Swept:
    return Swept(dataclasses.replace(entry, why_left=why), ripe_at)
