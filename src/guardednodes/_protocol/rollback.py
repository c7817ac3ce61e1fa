"""Rolling back: the decision on all the entries in one transaction, then one undo after another.

While the decision stands, no visit can write an intent for those entries. Each rollback has a token,
and works only on entries that carry it. So a slow worker whose rollback others have finished leaves
alone what a later run has done since.
"""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from .._model.changes import Change, Mark, move
from .._model.errors import (
    CannotUndo,
    EffectPaused,
    EffectUndone,
    GuardError,
    LedgerError,
    RollbackStuck,
    is_control_flow,
)
from .._model.machines import DECISION, Event
from .._model.predicates import (
    UNDOABLE,
    is_at_rest,
    is_claimed_by,
    is_committed,
    is_mirrored,
    is_waited_on,
    needs_a_person,
)
from .._model.record import Record, follow_up, reversal
from .._model.text import summary
from .attempt import last_copy_lands
from .commit import past_return
from .doubt import await_holder, confirm_failure, consult, escalate, in_flight, wait_out
from .ops import GO_ON, LOOK_AGAIN, NewToken, Next, Read, Seen, Steps, Write, report
from .standing import require_standing
from .targets import Target, look, run_follow_up

Tokens = Mapping[str, str]  # entry id: the rollback that it is part of
_NO_PAYLOADS = "was pruned, or for another reason lacks what its undo needs"


class Reverted(NamedTuple):
    """An entry that a rollback is through with. `fresh` says that this run saw to its undo."""

    target: Target
    record: Record
    update: dict[str, Any] | None
    fresh: bool


def decide_found(targets: Sequence[Target]) -> Steps[tuple[list[Target], Tokens]]:
    """For a hand-built graph: claim the entries that are not committed. Gives them newest first."""
    while True:
        records, _ = yield from look(targets)
        pairs = [(t, r) for t, r in zip(targets, records, strict=True) if r.decision in ("", "rolling_back")]
        if (tokens := (yield from claim([record for _, record in pairs], Event.ROLLING_BACK))) is not LOOK_AGAIN:
            return [target for target, _ in sorted(pairs, key=lambda pair: pair[1].started_at)[::-1]], tokens


def decide_plan(undoable: Sequence[Target], others: Sequence[Target]) -> Steps[Tokens | None]:
    """For a plan: claim its undoable entries, or give None if it has committed."""
    while True:
        records, _ = yield from look([*undoable, *others])
        for record in records:
            if is_mirrored(record):
                require_standing(record)
        if past_return(records):
            return None
        ours = [record for record in records[: len(undoable)] if not is_committed(record)]
        if (tokens := (yield from claim(ours, Event.ROLLING_BACK))) is not LOOK_AGAIN:
            return tokens


def decide_mirror(targets: Sequence[Target]) -> Steps[Tokens]:
    """Claim all the entries for good, committed or not, run or not."""
    while True:
        records, seen = yield from look(targets)
        if (yield from _confirm_irreversible(targets, records, seen.now)) is LOOK_AGAIN:
            continue
        if reasons := [
            f"{r.label} {why}" for t, r in zip(targets, records, strict=True) if (why := _no_way_back(t, r))
        ]:
            raise CannotUndo(
                f"The mirror undid nothing: {'; '.join(reasons)}. Put it right with a new effect of its own, "
                "or mirror a plan of the other steps."
            )
        if (tokens := (yield from claim(records, Event.MIRRORING))) is not LOOK_AGAIN:
            return tokens


def _confirm_irreversible(targets: Sequence[Target], records: Sequence[Record], now: float) -> Steps[Next]:
    """A send with no undo that could still land must do so before anything else is undone."""
    for target, record in zip(targets, records, strict=True):
        if not target.follow_ups and (yield from confirm_failure(target.visit, record, now)) is LOOK_AGAIN:
            return LOOK_AGAIN
    return GO_ON


def _no_way_back(target: Target, record: Record) -> str | None:
    if record.decision == "mirroring":
        return None  # that mirror has begun to undo, so it must be finished
    if record.repeats:
        return "was redone, and the ledger keeps what an undo needs only for the repeat"
    if is_at_rest(record):
        return None
    if record.kind not in UNDOABLE:
        return f"is irreversible, and {'has' if record.status == 'done' else 'may have'} run"
    if record.kind == "isolated" and is_committed(record):
        return "was promoted"
    return _NO_PAYLOADS if _lacks_payloads(target, record) else None


def _lacks_payloads(target: Target, record: Record) -> bool:
    """The payloads themselves are looked at too, since its guard may have had no `snapshot` when it acted."""
    lacks_snapshot = target.visit.policy.snapshot is not None and record.snapshot is None
    return bool(record.pruned) or lacks_snapshot or (record.fingerprint is not None and record.request is None)


def _is_through(record: Record) -> bool:
    """Nothing is left to undo. An irreversible effect can only have landed under a mirror's claim by a late send."""
    return is_at_rest(record) or (record.status == "done" and record.kind not in UNDOABLE and is_mirrored(record))


def claim(
    records: Sequence[Record], event: Event, also: Sequence[Change] = (), marks: Sequence[Mark] = ()
) -> Steps[Tokens | Literal[Next.LOOK_AGAIN]]:
    """Join the rollback that entries are already in, and start one for the rest, with `also` and `marks`."""
    token: str = yield NewToken()
    joined = [record for record in records if not DECISION.allows(record.decision, event)]
    tokens = {record.id: record.claim for record in joined}
    changes = [move(record, event, claim=token) for record in records if record.id not in tokens]
    if (changes or also or marks) and (yield Write("decision", [*changes, *also], joined, marks)) is None:
        return LOOK_AGAIN
    return {record.id: tokens.get(record.id, token) for record in records}


def roll_back(targets: Sequence[Target], tokens: Tokens, *, mirror: bool = False) -> Steps[list[Reverted]]:
    """Undo the targets in this order, then lift the decision, or for a mirror make it final."""
    reverted: dict[str, Reverted] = {}
    while True:
        for target in targets:
            try:
                latest = yield from revert(target, tokens[target.visit.id], mirror=mirror)
            except Exception as error:
                if not is_failure(error):
                    raise
                raise (yield from stuck(targets, error)) from error
            if latest.fresh or target.visit.id not in reverted:
                reverted[target.visit.id] = latest
        if (yield from _close(targets, tokens)) is GO_ON:
            return list(reverted.values())


def is_failure(error: Exception) -> bool:
    """Interrupts, pauses, the ledger's own trouble and a mirror's claim say nothing about the work at hand."""
    by_mirror = isinstance(error, EffectUndone) and error.by_mirror
    return not (is_control_flow(error) or by_mirror or isinstance(error, LedgerError | EffectPaused))


def revert(target: Target, token: str, *, mirror: bool) -> Steps[Reverted]:
    """Bring one entry to where its effect is known not to stand."""
    visit = target.visit
    fresh = False
    while True:
        (record,), seen = yield from look([target])
        if is_mirrored(record) and not mirror:
            require_standing(record)
        if record.status == "undone":
            undo = yield from _undo_record(record)
            return Reverted(target, record, visit.codec.decode(undo.result, undo), fresh)
        if not is_claimed_by(record, token) or (_is_through(record) and record.status != "failed"):
            return Reverted(target, record, None, fresh)
        if record.status == "failed":
            if (yield from confirm_failure(visit, record, seen.now)) is GO_ON:
                return Reverted(target, record, None, fresh)
        elif record.status == "running":
            yield from await_holder(visit, record, seen)
        elif record.status == "undoing":
            yield from _undo(target, record)
            fresh = True
        elif record.status == "done" or (yield from _settle_for_undo(target, record, seen)) is GO_ON:
            # Synced, or a power cut just now would leave an undo that ran and an entry that does not know of it.
            yield Write("undoing", [move(record, Event.UNDO)])


def _undo(target: Target, record: Record) -> Steps[None]:
    kind = reversal(record)
    if _lacks_payloads(target, record) and (undo := (yield from _undo_record(record))).status != "done":
        raise GuardError(
            f"{record.label} {_NO_PAYLOADS}. Undo it by hand, then call ledger.resolve({undo.id!r}, Applied())."
        )
    outcome = yield from run_follow_up(target, kind, record)
    # Until the undo is recorded as done, another worker may send it again, and would erase a new do.
    if (undo := (yield from _undo_record(record))).status != "done":
        if outcome.how == "acted":
            raise LedgerError(f"{undo.label} ran, but the ledger does not have it as done. Run the rollback again.")
        return
    not_before = last_copy_lands(target.follow_ups[kind].policy, undo) if undo.attempts > 1 else 0.0
    if (
        yield Write("undone", [move(record, Event.UNDONE, Event.KEY_SPENT, not_before=not_before)], [undo], sync=False)
    ):
        if record.repeats:
            yield report("undone", record, logging.WARNING, "only its repeat: what a redo repeated still stands")
        else:
            yield report("undone", record)


def _undo_record(record: Record) -> Steps[Record]:
    undo = follow_up(record, reversal(record))
    seen: Seen = yield Read([undo.id])
    return seen.records.get(undo.id, undo)


def may_undo_unsettled(target: Target, record: Record) -> bool:
    """Its undo is harmless whether or not the effect happened."""
    undo = target.follow_ups.get(reversal(record))
    return undo is not None and undo.policy.repeatable and not needs_a_person(record)


def _settle_for_undo(target: Target, record: Record, seen: Seen) -> Steps[Next]:
    """One round of settling a doubt. It goes on only if the undo needs no more."""
    visit = target.visit
    if (yield from consult(visit, record, seen.now)) is LOOK_AGAIN:
        return LOOK_AGAIN
    if not may_undo_unsettled(target, record):
        yield from escalate(visit, record)
        return LOOK_AGAIN
    if left := in_flight(visit, record, seen.now):
        yield from wait_out(visit, record, left)
        return LOOK_AGAIN
    return GO_ON


def _close(targets: Sequence[Target], tokens: Tokens) -> Steps[Next]:
    """There is more to undo if a send has landed since the rollback passed its entry."""
    records, _ = yield from look(targets)
    ours = [record for record in records if record.claim and is_claimed_by(record, tokens[record.id])]
    if not all(map(_is_through, ours)):
        return LOOK_AGAIN
    if ours and not (yield Write("close", [_closed(record) for record in ours], sync=False)):
        return LOOK_AGAIN
    for record in ours:
        if record.status == "done":
            yield report("late_success", record, logging.ERROR, "it landed during its mirror, and has no undo")
    return GO_ON


def _closed(record: Record) -> Change:
    if record.decision != "mirroring":
        is_blank = record.status == "none" and not is_waited_on(record)
        return move(record, Event.REMOVED if is_blank else Event.ROLLED_BACK, claim="")
    if record.status == "done":
        return move(record, Event.MIRRORED, Event.OUTLIVED, claim="")
    event = Event.MIRRORED if record.status == "undone" else Event.CANCELLED
    return move(record, event, *[Event.KEY_SPENT] * (record.attempts > 0), claim="")


def stuck(targets: Sequence[Target], error: BaseException) -> Steps[RollbackStuck]:
    records, _ = yield from look(targets)
    undone = [record for record in records if record.status == "undone"]
    remaining = [record for record in records if not is_at_rest(record)]
    fix = str(error)
    undos = [it.policy for target in targets for it in target.follow_ups.values()]
    if not isinstance(error, GuardError) and all(undo.transaction for undo in undos):
        fix = f"An undo raised {summary(error)}, so its transaction was rolled back. The next run tries it again."
    elif not isinstance(error, GuardError):
        id = next((follow_up(r, reversal(r)).id for r in remaining if r.status == "undoing"), "the undo's id")
        fix = (
            f"An undo raised {summary(error)}. The next run sends it again only if the recovery's not_applied=, "
            "repeatable=True, dedupes_for= or reconcile= shows that to be safe. Otherwise look at the far end, "
            f"and settle it with ledger.resolve(ledger.get({id!r}), Applied()) if the undo happened, or else with "
            f"ledger.resolve(ledger.get({id!r}), NotApplied())."
        )
    return RollbackStuck(
        f"The rollback is stuck, and goes on from here on the next run. Undone: {labels(undone)}. "
        f"Not undone: {labels(remaining)}. {fix}",
        undone=[record.name for record in undone],
        remaining=[record.name for record in remaining],
    )


def labels(records: Sequence[Record]) -> str:
    more = f" and {len(records) - 10} more" if len(records) > 10 else ""
    return ", ".join(record.label for record in records[:10]) + more or "nothing"
