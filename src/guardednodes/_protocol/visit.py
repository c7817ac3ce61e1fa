"""One visit to a guarded effect: the protocol for nodes, tools and undos, sync and async."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Literal

from .._model.beside import parted
from .._model.errors import LedgerError, StaleFlag
from .._model.predicates import has_expired, is_taken, needs_a_person
from .._model.record import BORN, Record
from .._model.search import REPLAYED, visitors_mark
from .._model.sizes import require_small
from .._model.text import label
from .._model.verdicts import NotApplied
from . import gate
from .attempt import attempt, intent, is_key_held, resend, resend_by
from .doubt import await_holder, confirm_failure, consult, escalate, wait_out
from .marks import has_unexplained_flag, marks_for, state_has_update
from .ops import GO_ON, LOOK_AGAIN, Act, Next, NotStarted, Read, Report, Seen, Steps, Write, call, report
from .outcome import accepted, lacks_result
from .pausing import heed
from .policy import Outcome, Policy, Resumed, Visit
from .questions import about_gate
from .requests import anothers, conflict, is_changed, stored_request
from .standing import require_needs, require_standing
from .transactional import attempt_in_transaction, minding_lost_commits


def skip_unrecorded(policy: Policy, key: str | None) -> Steps[Outcome]:
    yield Report("skipped", policy.name, key)
    return Outcome("skipped", None, None)


def visit_unrecorded(policy: Policy, effect: Act, state: object, parts: Sequence[str]) -> Steps[Outcome]:
    """A visit with no ledger, whose flag is clear."""
    if policy.check:
        yield from gate.check(policy, state, label(policy.name, parts))
    try:
        result = yield effect
    except NotStarted as stopped:
        assert stopped.reason is not None  # it has no `start_by`
        raise stopped.reason from None
    except Exception as error:
        if (result := policy.result_in(error)) is None:
            raise
    refused = isinstance(result, NotApplied)
    yield Report("failed" if refused else "acted", policy.name, effect.key)
    if type(result) is not dict:
        result = accepted(label(policy.name, parts), policy.accept, result.update if refused else result)
    return Outcome("refused" if refused else "acted", result, effect.key)


def visit_recorded(visit: Visit) -> Steps[Outcome]:
    if visit.policy.transaction:
        return minding_lost_commits(visit, _rounds(visit, attempt_in_transaction))
    return _rounds(visit, attempt)


def _rounds(visit: Visit, attempt: Callable[..., Steps[Outcome | Literal[Next.LOOK_AGAIN]]]) -> Steps[Outcome]:
    """A visit with a ledger. Each round looks at the entry, and every write is conditional on that look."""
    policy, witness = visit.policy, visit.witness
    ids, marks = (visit.id, *(visit.needs or ())), witness.marks if witness else (visit.mark,) if visit.mark else ()
    gated = policy.check or policy.confirm or visit.after_gate
    # With no user code before the intent, the first look can assume a new key: if that is wrong, the intent fails.
    hopeful = not (visit.flag or visit.held or visit.needs or gated or policy.snapshot or witness or policy.transaction)
    if visit.resumed:
        marks, hopeful = (*marks, BORN), False
    while True:
        seen: Seen = yield Read(ids, marks, hopeful)
        hopeful = False
        record = seen.records.get(visit.id) or visit.blank()
        taken = is_taken(record) and not has_expired(record, policy.expires_after, seen.now)
        if not visit.may_see(record) and (taken or record.status == "undoing" or is_key_held(policy, record, seen.now)):
            raise anothers(visit, record)
        if witness and (yield from witness.look(record, seen)) is LOOK_AGAIN:
            continue
        require_standing(record)
        needs = require_needs(visit.needs, seen) if visit.needs else []
        changed = taken and is_changed(visit, record)
        if changed and policy.on_change == "raise":
            raise conflict(visit, record)

        if record.status == "done" and taken:
            noted = witness.on_replay(record, seen) if witness else ()
            if noted and (yield Write("mark", unchanged=[record], marks=noted)) is None:
                continue
            return (yield from _replay(visit, record, seen))
        if record.status == "running":
            yield from await_holder(visit, record, seen)
            continue
        if record.status == "in_doubt":
            may_resend = not changed and _may_resend(visit, record, seen.now)
            if (yield from consult(visit, record, seen.now, patient=not may_resend)) is LOOK_AGAIN:
                continue
            if not may_resend:
                yield from escalate(visit, record)
                continue
            if refusal := (yield from gate.refusal(policy, visit.state)):
                visit.gate_refusal, visit.consulted = refusal, None  # `reconcile` is worth waiting for now
                continue
            change = resend(visit, record, seen.now)
        else:
            if has_unexplained_flag(visit, seen, record):
                return (yield from _unexplained_flag(visit, record))
            if visit.resumed and not record.attempts:
                yield from _require_older_ledger(visit, visit.resumed, seen)
            if is_key_held(policy, record, seen.now) and is_changed(visit, record):
                raise conflict(visit, record)
            if record.version and (yield from _hold_back(visit, record, seen.now)) is LOOK_AGAIN:
                continue
            if gated and (yield from _pass_gate(visit, record)) is LOOK_AGAIN:
                continue
            snapshot = None
            if policy.snapshot:
                taken_now = yield call(policy.snapshot, visit.state)
                require_small(taken_now, what := f"{visit.label} did not start: its snapshot")
                snapshot = visit.codec.encode(taken_now, what)
            change = intent(visit, record, seen.now, snapshot, stored_request(visit))

        if (pauses := (yield from heed(visit, record))) is LOOK_AGAIN:
            continue
        key = change.fields.get("key", record.key)
        noted = witness.on_intent(change, seen) if witness else marks_for(visit, seen, key)
        if (outcome := (yield from attempt(visit, change, needs, noted, pauses))) is not LOOK_AGAIN:
            # If its outcome was lost after the state had it, a re-send brings the same update again.
            is_held = visit.held and outcome.how == "acted" and visit.held.get(key)
            return outcome._replace(how="skipped") if is_held else outcome


def _may_resend(visit: Visit, record: Record, now: float) -> bool:
    is_first_request_known = record.fingerprint is not None or visit.fingerprint is None
    if visit.gate_refusal or needs_a_person(record) or not is_first_request_known:
        return False
    return now < resend_by(visit.policy, record)


def _require_older_ledger(visit: Visit, step: Resumed, seen: Seen) -> Steps[None]:
    is_younger = float(seen.marks.get(BORN, 0)) > step.began
    if is_younger and (step.is_confirmed is None or (yield call(step.is_confirmed))):
        where = "" if visit.is_for_model else f" ({visit.policy.ledger()})"
        raise LedgerError(
            f"{visit.label} has no entry, but its step is being resumed after an error or a kill, and this ledger"
            f"{where} is younger than that step. It may have been done on another ledger, or before it had a "
            "guard, so nothing was done. Check the ledger's location: a relative path depends on the working folder. "
            "If there is no older ledger, look at the far end, and only if it did not happen, submit the job's input "
            "again in place of the resume."
        )


def _replay(visit: Visit, record: Record, seen: Seen) -> Steps[Outcome]:
    skip = state_has_update(visit, seen, record.key)
    if record.result is None and not visit.parent and (visit.needs_result_to_skip or not skip):
        if record.erased:  # to list the thread would put its id back
            news = f"{visit.told_as} was already done, and was not repeated, but its result was erased."
            if visit.if_erased is None:
                raise LedgerError(news)
            yield report("replayed", record)
            return Outcome("replayed", visit.if_erased(news), record.key)
        why = "its result was pruned" if record.pruned else "its result could not be recorded"
        raise lacks_result(record, LedgerError, f"{visit.label} was already done, and was not repeated, but {why}.")
    result = visit.codec.decode(record.result, record)
    if marks := marks_for(visit, seen, record.key):
        yield Write("mark", marks=marks, sync=False)
    if visit.thread_id not in (None, record.thread_id) and not record.erased:
        with contextlib.suppress(LedgerError):  # it is only for a search
            yield Write("mark", marks=[visitors_mark(record, visit.thread_id or "", REPLAYED)], sync=False)
    how: Literal["skipped", "replayed"] = "skipped" if skip else "replayed"
    yield Report(how, record.name, record.key, record.id)
    return Outcome(how, result, record.key, parted(record.result or b"")[1])


def _unexplained_flag(visit: Visit, record: Record) -> Steps[Outcome]:
    could_predate_ledger = visit.flag_for(visit.id) and not record.attempts
    if visit.held is not None and not (visit.policy.trust_flag and could_predate_ledger):
        raise StaleFlag(
            f"{visit.label} has a key in its Flags that this ledger has no entry for. Acting could repeat the effect, "
            "so nothing was done. Check that this is the right ledger, and that it was not restored from a backup. "
            "For threads from before the ledger, pass trust_flag=True."
        )
    if not visit.policy.trust_flag:
        raise StaleFlag(
            f"{visit.label} has its flag set, but this ledger has no entry for it and no earlier key on this "
            "thread. Acting could repeat the effect and skipping could lose it, so nothing was done. "
            "Check that this is the right ledger, and that each new job starts with the flag False. "
            "For threads from before the ledger, pass trust_flag=True."
        )
    yield report("skipped", record)
    return Outcome("skipped", None, None)


def _hold_back(visit: Visit, record: Record, now: float) -> Steps[Next]:
    """Wait until nothing from before can still land."""
    if record.not_before > now and visit.waited_out != record.as_of and not record.parent:
        yield from wait_out(visit, record, record.not_before - now)
        return LOOK_AGAIN
    return (yield from confirm_failure(visit, record, now))


def _pass_gate(visit: Visit, record: Record) -> Steps[Next]:
    if visit.passed_gate == record.attempts:
        return GO_ON
    yield from gate.check(visit.policy, visit.state, visit.told_as)
    if visit.policy.confirm:
        yield from gate.confirm(visit, about_gate(visit, record))
    visit.passed_gate = record.attempts
    if visit.after_gate is None:
        return GO_ON
    yield from visit.after_gate()
    return LOOK_AGAIN
