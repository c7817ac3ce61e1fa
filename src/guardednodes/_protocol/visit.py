"""One visit to a guarded effect: the protocol for nodes, tools and undos, sync and async."""

from __future__ import annotations

import reprlib
from collections.abc import Mapping, Sequence
from json.encoder import encode_basestring_ascii
from typing import Literal

from .._model.errors import EffectUndone, KeyConflict, LedgerError, StaleFlag, label
from .._model.fingerprint import differing_fields, plain
from .._model.record import MIRRORED, Record
from .._model.verdicts import NotApplied
from . import gate
from .attempt import accepted, attempt, intent, resend, supply
from .doubt import await_holder, confirm_failure, consult, escalate, wait_out
from .ops import Call, Read, Report, Seen, Steps, Write, call, report
from .policy import Outcome, Policy, Visit

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 120
_brief.maxdict = _brief.maxlist = 12


def visit_unrecorded(policy: Policy, effect: Call, state: object, skip: bool, parts: Sequence[str]) -> Steps[Outcome]:
    """A visit with no ledger, where the flag alone decides."""
    if skip:
        yield Report("skipped", policy.name, effect.key)
        return Outcome("skipped", None, None)
    if policy.check:
        yield from gate.check(policy, state, label(policy.name, parts))
    result = yield effect
    refused = isinstance(result, NotApplied)
    yield Report("failed" if refused else "acted", policy.name, effect.key)
    if type(result) is not dict:
        result = accepted(label(policy.name, parts), policy.accept, result.update if refused else result)
    return Outcome("refused" if refused else "acted", result, effect.key)


def visit_recorded(visit: Visit) -> Steps[Outcome]:
    """A visit with a ledger. Each turn looks at the entry, and every write is conditional on that look."""
    policy, mark = visit.policy, visit.mark
    gated = policy.check or policy.confirm or visit.after_gate
    # Where nothing comes between the look and the intent, the intent's own condition can do the looking.
    hopeful = not (visit.flag or visit.needs or gated or policy.snapshot)
    while True:
        seen: Seen = yield Read((visit.id, *(visit.needs or ())), mark, hopeful)
        hopeful = False
        record = seen.records.get(visit.id) or blank(visit)
        if record.decision:
            require_standing(record)
        needs = require_needs(visit.needs, seen) if visit.needs else ()
        taken = record.status in ("running", "in_doubt", "done") and not record.redo
        changed = taken and record.fingerprint != visit.fingerprint and _comparable(visit, record)
        if changed and policy.on_change == "raise":
            raise _conflict(visit, record)

        if taken and record.status == "done":
            return (yield from _repeat(visit, record, mark, seen))
        if record.status == "running":
            yield from await_holder(visit, record, seen)
            continue
        if record.status == "in_doubt":
            may_resend = not changed and _may_resend(policy, record, seen.now)
            if (yield from consult(visit, record, seen.now, patient=not may_resend)):
                continue
            if not may_resend:
                yield from escalate(visit, record)
                continue
            change = resend(visit, record)
        else:
            if visit.flag and record.status == "none" and seen.mark is None:
                return (yield from _unexplained_flag(visit, record))
            if record.version and (yield from _hold_back(visit, record, seen.now)):
                continue
            if gated and visit.passed_gate != record.attempts and (yield from _pass_gate(visit, record)):
                continue
            snapshot = None
            if policy.snapshot:
                taken_now = yield call(policy.snapshot, visit.state)
                snapshot = visit.codec.encode(taken_now, f"{visit.label} did not start: its snapshot")
            change = intent(visit, record, seen.now, snapshot, _stored_request(visit))

        marks = _marks(visit, mark, seen, change.fields.get("key", record.key)) if mark else ()
        if outcome := (yield from attempt(visit, change, needs, marks)):
            return outcome


def blank(visit: Visit) -> Record:
    """The record of a key that the ledger has never seen."""
    policy, parent = visit.policy, visit.parent.id if visit.parent else None
    parts = f"[{','.join(map(encode_basestring_ascii, visit.parts))}]"
    return Record(visit.id, policy.name, parts, policy.kind, visit.id, parent, thread_id=visit.thread_id)


def require_standing(record: Record) -> None:
    """Raise `EffectUndone` if a rollback or a mirror has claimed the entry."""
    if record.decision in MIRRORED:
        raise EffectUndone(
            f"{record.label} was cancelled by a mirror, so it is not done again. "
            f"To permit it, call ledger.redo({record.id!r}).",
            by_mirror=True,
        )
    if record.decision == "rolling_back":
        raise EffectUndone(f"{record.label} is being rolled back. Run that rollback to its end, then try again.")


def require_needs(needs: Mapping[str, str], seen: Seen) -> list[Record]:
    """The entries that a run has built on, if they are all still done under the keys that it saw."""
    records = []
    for id, key in needs.items():
        record = seen.records.get(id)
        if record is None:
            raise LedgerError(f"This run built on entry {id}, which is not in this ledger. Is it the right one?")
        require_standing(record)
        if record.status != "done" or record.key != key:
            raise EffectUndone(f"{record.label}, which this run built on, was rolled back by another delivery.")
        records.append(record)
    return records


def _comparable(visit: Visit, record: Record) -> bool:
    """A request that only one side has can't be compared: `request=` was added or dropped since."""
    return None not in (record.fingerprint, visit.fingerprint)


def _conflict(visit: Visit, record: Record) -> KeyConflict:
    what = {"done": "was already done", "running": "is already running", "in_doubt": "may already be done"}
    if record.request is None:
        detail = "Its first request has been pruned."
    else:
        first = visit.codec.decode(record.request, record)
        fields = differing_fields(first, visit.request)
        where = f"They differ in {', '.join(fields)}. " if fields else ""
        detail = f"{where}First: {_brief.repr(plain(first))}. Now: {_brief.repr(plain(visit.request))}."
    return KeyConflict(
        f"{visit.label} {what[record.status]} with another request, so this one was not sent. {detail} "
        "A new effect needs a new key; on_change='keep' lets the first request stand."
    )


def _may_resend(policy: Policy, record: Record, now: float) -> bool:
    if policy.dedupes_for is None:
        return policy.repeatable
    return policy.repeatable or record.first_sent_at + policy.dedupes_for - now > policy.in_flight_for


def _marks(visit: Visit, mark: str, seen: Seen, key: str) -> list[tuple[str, str]]:
    """What to remember of a visit that is about to turn the flag on."""
    owner = "" if visit.flag and seen.mark != key else key
    return [(mark, owner)] if seen.mark != owner else []


def _repeat(visit: Visit, record: Record, mark: str | None, seen: Seen) -> Steps[Outcome]:
    skip = bool(visit.flag) and (mark is None or seen.mark == record.key)
    if record.result is None and not visit.parent and (visit.needs_result_to_skip or not skip):
        why = "its result was pruned" if record.pruned else "its result could not be recorded"
        raise LedgerError(f"{visit.label} was already done, and was not repeated, but {why}. {supply(record)}")
    result = visit.codec.decode(record.result, record)
    if mark and (marks := _marks(visit, mark, seen, record.key)):
        yield Write("mark", marks=marks, sync=False)
    how: Literal["skipped", "replayed"] = "skipped" if skip else "replayed"
    yield Report(how, record.name, record.key, record.id)
    return Outcome(how, result, record.key)


def _unexplained_flag(visit: Visit, record: Record) -> Steps[Outcome]:
    if not visit.policy.trust_flag:
        raise StaleFlag(
            f"{visit.label} has its flag set, but this ledger has no entry for it and no earlier key on this "
            "thread. Acting could repeat the effect and skipping could lose it, so nothing was done. "
            "Check that this is the right ledger, and that each new job starts with the flag False. "
            "For threads from before the ledger, pass trust_flag=True."
        )
    yield report("skipped", record)
    return Outcome("skipped", None, None)


def _hold_back(visit: Visit, record: Record, now: float) -> Steps[bool]:
    """Wait until nothing from before can still land. True if the caller should look again."""
    if record.not_before > now and visit.waited_out != record.version and not record.parent:
        yield from wait_out(visit, record, record.not_before - now)
        return True
    return (yield from confirm_failure(visit, record, now))


def _pass_gate(visit: Visit, record: Record) -> Steps[bool]:
    """True if the caller should look again."""
    yield from gate.check(visit.policy, visit.state, visit.label)
    yield from gate.confirm(visit, record)
    visit.passed_gate = record.attempts
    if visit.after_gate is None:
        return False
    yield from visit.after_gate()
    return True


def _stored_request(visit: Visit) -> bytes | None:
    if visit.parent:
        return visit.parent.request
    if visit.fingerprint is None:
        return None
    what = f"{visit.label} did not start: its request"
    try:
        return visit.codec.encode(visit.request, what)
    except LedgerError:  # such as an integer over 64 bits
        return visit.codec.encode(plain(visit.request), what)
