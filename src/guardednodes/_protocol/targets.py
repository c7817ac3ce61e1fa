"""The entries that a commit or a rollback covers, and their undos, discards and promotes."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from .._model.entry import Entry
from .._model.errors import GuardError
from .._model.record import Kind, Record, follow_up
from .._model.views import Codec, to_entry
from .ops import Read, Seen, Steps, is_async
from .policy import Outcome, Policy, Visit
from .visit import visit_recorded


class FollowUp(NamedTuple):
    policy: Policy
    function: Callable[[Entry], Any]


class Target(NamedTuple):
    visit: Visit  # it has no `act`: nothing is ever sent in order to undo or commit it
    follow_ups: Mapping[Kind, FollowUp]


def look(targets: Sequence[Target]) -> Steps[tuple[list[Record], Seen]]:
    """Each target's record, as of one moment."""
    seen: Seen = yield Read([target.visit.id for target in targets])
    return [seen.records.get(target.visit.id) or target.visit.blank() for target in targets], seen


def follow_up_visit(policy: Policy, codec: Codec, record: Record) -> Visit:
    id = follow_up(record, policy.kind).id
    return Visit(
        policy, codec, id, tuple(json.loads(record.parts)), record.thread_id, owner=record.owner, parent=record
    )


def run_follow_up(target: Target, kind: Kind, record: Record) -> Steps[Outcome]:
    """Visit the undo, discard or promote of this generation of the entry."""
    if kind not in target.follow_ups:
        raise GuardError(
            f"{record.label} was recorded as {record.kind}, but its guard now has no {kind}. "
            "Finish its job with the recovery that it began with."
        )
    policy, function = target.follow_ups[kind]
    visit = follow_up_visit(policy, target.visit.codec, record)
    visit.act, visit.act_is_async = partial(function, to_entry(record, visit.codec)), is_async(function)
    if target.visit.origin:  # the entry names its effect's thread, which may not be the one that undoes it
        visit.origin = {**target.visit.origin, "thread": target.visit.thread_id}
    outcome = yield from visit_recorded(visit)
    if outcome.how == "refused":
        raise GuardError(f"{visit.label} returned NotApplied. Remove what stops it, then run again.")
    return outcome
