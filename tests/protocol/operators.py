"""People and scheduled commands, as jobs. They tell the truth, but can take any time between looking and saying."""

import math
import re
from functools import partial
from typing import NamedTuple

from guardednodes import Applied, LedgerError, NotApplied
from guardednodes._model.changes import StoredMark
from guardednodes._model.record import awaited_follow_up
from guardednodes._protocol import operator, pausing, pruning, tidying
from guardednodes._protocol.counting import ENDED, TOLD, UNREAD
from guardednodes._protocol.journal import JOURNALS
from guardednodes._protocol.ops import Act
from guardednodes._protocol.resuming import move_on
from guardednodes._protocol.sweep import sweep_entry
from guardednodes._protocol.turns import ASKED
from guardednodes._protocol.unanswered import TRAILS

from .jobs import Job, entry_id
from .world import Wish

WHO = {"by": "a person", "reason": None}
PAUSE_RETURNS = "the return of pause"


class Inspect(NamedTuple):
    """An op of the checker's own: an operator looks at the ledger and the world, and may then take any time."""

    what: str
    function: object


def applied(name, landing):
    return Applied({} if ":" in name else {name: landing.receipt})


def truth(world, far, entry):
    """What a person finds at the far end. With no `reconcile` to catch it, they wait for a send that is on its way."""
    keys = [entry.key, *re.findall(r"key ([0-9a-f-]{36})", entry.alert or "")]
    found = world.under(entry.key) or next((landing for landing in world.standing if landing.send.key in keys), None)
    if found:
        return applied(entry.name, found)
    is_on_its_way = [send.key for _, send in world.flying if send.key in keys]
    return None if is_on_its_way and (not far.looks_up or is_on_its_way != [entry.key]) else NotApplied()


def doubt_id(record):
    return record.id, record.attempts, record.last_sent, record.error, record.ended_at, record.disputed, record.strays


def person(shop, *, bare=False):
    """Settles the first doubt, by its entry or by its bare id. Nobody answers a question that they have settled."""

    def look(world):
        for entry in shop.ledger.entries(status="in_doubt"):
            record = shop.ledger._backend.store.records[entry.id]
            if doubt_id(record) not in world.verdicts and (verdict := truth(world, shop.far, entry)):
                return entry, verdict, record

    def protocol():
        if found := (yield Inspect("a doubt", look)):
            entry, verdict, _ = found
            yield from operator.resolve(
                entry.id, verdict, shop.ledger._backend.codec, WHO, None if bare else entry.seen
            )

    return Job("person by bare id" if bare else "person", protocol)


def give_results(shop):
    """Does what the errors advise about a pruned entry: gives it a result."""

    def look(world):
        entries = shop.ledger.entries(status="done")
        pruned = [(entry, world.under(entry.key)) for entry in entries if entry.update is None and not entry.parent]
        return [(entry, {entry.name: landing.receipt}) for entry, landing in pruned if landing]

    def protocol():
        for entry, update in (yield Inspect("pruned results", look)):
            yield from operator.resolve(entry.id, Applied(update), shop.ledger._backend.codec, WHO, entry.seen)

    return Job("result giver", protocol)


def undo_by_hand(shop):
    """Does what the error advises about a pruned entry that a rollback is stuck on."""

    def look(world):
        records = shop.ledger._backend.store.records
        stuck = [entry for entry in shop.ledger.entries(status="undoing") if entry.pruned]
        untried = [(entry, id) for entry in stuck if (id := awaited_follow_up(records[entry.id]).id) not in records]
        return [(entry, id, [entry.key, *(it.send.key for it in world.of(entry.name))][-1]) for entry, id in untried]

    def protocol():
        for entry, id, of_key in (yield Inspect("pruned undos", look)):
            yield Act(partial(Wish, "undo", entry.name, of_key), False, entry.name, id)
            yield from operator.resolve(entry.id, Applied(), shop.ledger._backend.codec, WHO, entry.seen)

    return Job("undo by hand", protocol)


def redo(shop, effects):
    def protocol():
        known = yield Inspect("ids", lambda world: [name for name in effects if shop.ledger.get(entry_id(name))])
        for name in known:
            try:
                yield from operator.redo(entry_id(name), WHO)
            except LedgerError:
                continue

    return Job("redo", protocol)


def dismiss(shop):
    def protocol():
        for entry in (yield Inspect("alerts", lambda world: [it for it in shop.ledger.check() if it.alert])):
            yield from operator.dismiss(entry.id, WHO, entry.seen)

    return Job("dismiss", protocol)


def dismiss_thread(shop, thread):
    def look(world):
        return [entry for entry in shop.ledger.check() if thread in entry.stopped_threads]

    def protocol():
        for entry in (yield Inspect("stopped threads", look)):
            yield from operator.dismiss(entry.id, WHO, entry.seen, thread)

    return Job("dismiss a thread", protocol)


def notice_gone_on(entry):
    """What `recover` does for threads that its checkpointer shows to have finished."""

    def protocol():
        for thread in entry.stopped_threads:
            yield from move_on([entry.id], thread, None)

    return Job("recover", protocol)


def sweep(shop):
    def look(world):
        return [shop.ledger._backend.store.records[entry.id] for entry in shop.ledger.entries(status="in_doubt")]

    def protocol():
        policies = [guard.policy for guard in shop.guards.values()]
        policies += [follow_up.policy for guard in shop.guards.values() for follow_up in guard.follow_ups.values()]
        for doubt in (yield Inspect("doubts", look)):
            (policy,) = [policy for policy in policies if policy.name == doubt.name]
            yield from sweep_entry(policy, shop.guards[doubt.name.partition(":")[0]].codec, doubt)

    return Job("sweep", protocol)


def prune(shop):
    def protocol():
        ids = yield Inspect("entries", lambda world: list(shop.ledger._backend.store.records))
        yield from pruning.prune(ids or (), math.inf)

    return Job("prune", protocol)


def _marks(shop, *starts):
    """All are of one age, since a snapshot has no times."""
    store = shop.ledger._backend.store
    return [StoredMark(id, value, "t", 0.0) for id, value in sorted(store.marks.items()) if id.startswith(starts)]


def prune_with_marks(shop):
    def protocol():
        yield from prune(shop).protocol(None, None)
        for tidy, *starts in [(tidying.prune_journals, JOURNALS), (tidying.prune_doubt_holds, ASKED, TOLD)]:
            yield from tidy((yield Inspect("marks", lambda world, starts=starts: _marks(shop, *starts))) or ())
        ends = yield Inspect("turns' ends", lambda world: _marks(shop, ENDED))
        yield from tidying.prune_ends(ends or (), (yield Inspect("unread", lambda world: _marks(shop, UNREAD))) or ())

    return Job("prune with marks", protocol)


def erase(shop):
    """Erases everything, the marks first."""

    def protocol():
        marks = (yield Inspect("marks", lambda world: _marks(shop, JOURNALS, TRAILS))) or ()
        yield from tidying.rewrite([new for it in marks for new in it.changed_to(tidying.erased(it, bool))])
        ids = yield Inspect("entries", lambda world: list(shop.ledger._backend.store.records))
        yield from pruning.erase(ids or (), WHO)

    return Job("erase", protocol)


def pause(shop, name=None):
    """The recovery lifts it."""
    shop.may_pause = True

    def protocol():
        yield from pausing.pause(name, WHO)
        yield Inspect(PAUSE_RETURNS, lambda world: None)

    return Job("pause", protocol)


def unpause(name):
    return Job("unpause", lambda: pausing.unpause(name, WHO))
