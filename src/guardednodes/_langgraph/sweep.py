"""Settling doubts without waiting for their threads to run again."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

from .._drivers.run import drive
from .._guard.guard import Guard, made_from
from .._ledger.backend import Backend
from .._ledger.ledger import Ledger
from .._ledger.scans import Selection, scan
from .._model.arguments import require_bool
from .._model.entry import Entry
from .._model.errors import GuardConfigError
from .._model.record import Record
from .._model.views import shown_status, without_payloads
from .._protocol.ops import Steps
from .._protocol.policy import Policy
from .._protocol.sweep import Swept, give_up_together, sweep_entry, wait_until
from .agents.roster import guards_within
from .nodes import Pure
from .plans.plan import Plan
from .replay import trace
from .walk import builders_of, guards_at, guards_covered_in, guards_in, guards_of

_AT_ONCE = 200  # doubts whose leases are watched together

Driver = Callable[[Steps[Any], Backend], Any]


class Desk(NamedTuple):
    """One ledger, and the guard and the policy behind each name in it."""

    backend: Backend
    names: dict[str, tuple[Guard, Policy]]


def sweep(*guards: object, ledger: Ledger | None = None, wait: bool = False) -> list[Entry]:
    """Ask each guard's `reconcile` about its doubts, and give those entries as they are afterwards. It sends no effect.

    Args:
        guards: Guarded nodes, tools and functions, plans, graphs or their builders, and lists of them.
        ledger: Stands in for a guard's own, where that is somewhere else.
        wait: Wait out `in_flight_for`, where only that keeps a doubt open.
    """
    require_bool(wait, "wait")
    if not (found := desks(guards, ledger)):
        raise GuardConfigError("None of these is a guard with a ledger, so there is nothing to sweep.")
    run = partial(drive, ask=trace.ask)
    return [entry for desk in found for entry in sweep_desk(desk, run, math.inf if wait else 0)]


def desks(guards: Iterable[object], ledger: Ledger | None = None) -> list[Desk]:
    by_place: dict[str, Desk] = {}
    for guard in (guard for item in guards for guard in _flatten(item)):
        if guard.ledger is None:
            continue
        backend = (guard.ledger if ledger is None or repr(ledger) == repr(guard.ledger) else ledger)._backend
        names = by_place.setdefault(backend.where, Desk(backend, {})).names
        for policy in (guard.policy, *(follow_up.policy for follow_up in guard.follow_ups.values())):
            if policy.name not in names or (policy.reconcile and not names[policy.name][1].reconcile):
                names[policy.name] = guard, policy
    return list(by_place.values())


def sweep_desk(desk: Desk, run: Driver, patience: float) -> list[Entry]:
    """`patience` is the longest wait for a last send to land. One wait serves for all the doubts."""
    backend = desk.backend

    def ask_about(doubt: Record) -> Swept:
        guard, policy = desk.names[doubt.name]
        result: Swept = run(sweep_entry(policy, guard.codec_on(backend), doubt), backend)
        return result

    found = scan(
        backend,
        Selection(open_since=math.inf),
        lambda record, gone: record.name in desk.names and shown_status(record, gone) == "in_doubt",
    )
    doubts = [without_payloads(record) for record, _ in found]
    swept: list[Swept] = []
    for start in range(0, len(doubts), _AT_ONCE):
        batch = doubts[start : start + _AT_ONCE]
        run(give_up_together([doubt.id for doubt in batch]), backend)
        swept += map(ask_about, batch)
    latest = backend.clock() + patience if patience else -math.inf
    early = sorted((it.ripe_at, place) for place, it in enumerate(swept) if it.ripe_at and it.ripe_at <= latest)
    for ripe_at, place in early:
        run(wait_until(ripe_at), backend)
        swept[place] = ask_about(doubts[place])
    return [it.entry for it in swept]


def _flatten(item: object) -> Iterator[Guard]:
    if guards := guards_of(item):
        yield from guards
    elif isinstance(item, Plan | list | tuple | set):
        for part in item.steps if isinstance(item, Plan) else item:
            yield from _flatten(part)
    elif any(builders_of(item)) or guards_at(item):
        yield from (*guards_at(item), *guards_in(item), *guards_covered_in(item), *guards_within([item]))
    elif not isinstance(made_from(item), Pure):
        raise GuardConfigError(f"{item!r} is not a guarded node, tool or function, a plan or a graph.")
