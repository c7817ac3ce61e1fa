"""The invariants that compare the world with what workers report, and with the ledger.

Those that the far end's books show alone are in `world.py`. None of this uses the predicates that it checks.
"""

from guardednodes import (
    CannotUndo,
    EffectUndone,
    GateRefused,
    GuardError,
    InvalidKey,
    KeyConflict,
    LedgerError,
    RolledBack,
    StaleFlag,
)
from guardednodes._model.machines import Event, IllegalMove
from guardednodes._model.pauses import PAUSES, pauses_in
from guardednodes._protocol.ops import Write

from . import agent_invariants, calls, threads
from .jobs import NAMES, entry_id
from .operators import doubt_id
from .world import EXPIRY, Broken


def _effect(record):
    return record.name.partition(":")[0]


def before_send(system, state, send):
    """Nothing that is paused leaves, and no wrong undo."""
    verb, effect, of_key = send.wish[:3]
    if any(
        has_returned and name in (None, effect if verb == "do" else f"{effect}:{verb}")
        for name, _, has_returned in state.world.paused
    ):
        raise Broken("paused", f"{verb} {effect} is sent, though its pause has returned")
    world, record = state.world, state.ledger.records.get(entry_id(effect))
    if verb != "undo" or send.stray or effect in world.excused:
        return
    target = next((landing.receipt for landing in world.of(effect) if landing.send.key == of_key), None)
    left_alone = {*world.excused, *world.permits}  # what a redo repeated is permanent
    others = [it for it in world.standing if not (it.send.stray or it.send.wish.effect in left_alone)]
    faults = {
        "it was not claimed": record.decision not in ("rolling_back", "mirroring") or record.key != of_key,
        "it lacks its payloads": not send.wish.has_payloads,
        "it was committed": record.decision == "rolling_back" and target in world.committed,
        "it was promoted": world.is_promoted(of_key),
        "a step that needs it stands": any(target in landing.send.wish.built_on for landing in others),
    }
    for fault, is_so in faults.items():
        if is_so:
            raise Broken("no wrong undo", f"{effect} is being undone, though {fault}")


def after_write(system, before, state, worker, point, written, kind):
    """Note what a write permits or promises, and check that it hides nothing."""
    step = point.op.step
    if step == "decision" and not worker.job.may_decide:
        raise Broken("safe as typed", f"{worker.job.name} decides on a job that is not its own")
    world = state.world._replace(claims=state.world.claims + 1) if step == "decision" else state.world
    if step == "pause":
        (mark,) = [it for it in point.op.marks if it.id == PAUSES]
        world = world._replace(paused=tuple((it.name, state.now, False) for it in pauses_in(mark.value or "")))
    if any(Event.ROLLING_BACK in change.events for change in point.op.changes) and worker.job.never_fails:
        raise Broken("paused", f"{worker.job.name} rolls back, though nothing has failed")
    for change, record in zip(point.op.changes, written, strict=True):
        old, effect = change.old, _effect(record)
        if step == "intent":
            if worker.job.must_not(change):
                raise Broken("safe as typed", f"{worker.job.name} sends {effect}")
            world = after_intent(state._replace(world=world), change, record.key)
        may_be_undone = (old.status, old.decision) == ("done", "") and old.snapshot
        if step == "prune" and (may_be_undone or old.decision in ("rolling_back", "mirroring")):
            raise Broken("no wrong undo", f"{effect} is pruned, though an undo may yet need it")
        if step == "erase":
            world = world.plus("facts", ("erased", record.key))
        if step == "erase" and record.id in [entry.id for entry in system.listed(before)]:
            raise Broken("nothing hidden", f"{effect} is erased, though check lists it")
        if step == "erase" and any(
            [
                record.request,
                record.result,
                record.snapshot,
                record.error,
                record.thread_id,
                record.holder_at,
                record.parts != "[]",
            ]
        ):
            raise Broken("erased", f"{effect} still says something of somebody")
        if old.status != "done" == record.status:
            world = now_done(system, world, effect, state.now)
        if step == "redo" or (record.decision == "mirrored" and change.events):
            permit = (effect,) if step == "redo" and old.status == "done" and not old.may_repeat else ()
            world = world._replace(permits=world.permits + permit).plus("reopened", effect)
        if step == "close" and old.decision == "rolling_back" and record.status == "failed":
            world = world.plus("passed_over", (record.id, record.attempts))
        if step == "dismiss" and "threads" in change.details:
            world = threads.after_dismissal(world, change)
        elif step == "dismiss":  # the person has taken the difference upon themselves
            world = world.plus("unreported", effect).plus("excused", effect)
        if step == "verdict" and old.disputed not in (None, old.key):  # a stray landed with a key that had moved on
            world = world.plus("excused", effect)
        if step == "verdict" and worker.job.name.startswith("person") and kind == "step":
            world = world.plus("verdicts", doubt_id(old))
        outlived = old.status != "done" == record.status and (record.id, record.attempts) in world.passed_over
        if outlived and record.id not in [entry.id for entry in system.listed(state)]:
            raise Broken("nothing hidden", f"{effect} succeeded after its rollback had closed, and check is silent")
    if worker.job.role == "calls":
        return calls.after_write(world, worker)
    return agent_invariants.after_write(world, worker, point, written) if worker.job.role == "agent" else world


def after_intent(state, change, key):
    """A repeat is permitted once the time is up, whatever the guard calls it."""
    world, old = state.world, change.old
    if all(key != sent for sent, _ in world.first_sent):
        world = world._replace(first_sent=(*world.first_sent, (key, state.now)))
    if old.status == "done" and not old.may_repeat and world.done_at and state.now >= world.done_at + EXPIRY:
        return world._replace(permits=(*world.permits, old.name)).plus("reopened", old.name)
    return world


def now_done(system, world, effect, now):
    expires = effect in system.shop.guards and system.shop.guards[effect].policy.expires_after
    return world._replace(done_at=now) if expires else world


def after_silence(world, task):
    """A stray that dies, or can't write, leaves the ledger no reason to think anything."""
    effect = task.lapsed and task.holder.partition(",")[0].partition(":")[0]
    return world.plus("unreported", effect) if effect and world.has_strays(effect) else world


def ending_of(worker, error, users_own):
    """Only our errors. Gives "stopped" for one that names its fix, and "failed" for one that a resume must get past."""
    if isinstance(error, IllegalMove) or not isinstance(error, (GuardError, *users_own)):
        raise Broken("only our errors", f"{worker.job.name} raised {error!r}") from error
    if isinstance(error, EffectUndone):
        return "stopped" if error.by_mirror or "Run its node again" in str(error) else "failed"
    is_pruned = isinstance(error, LedgerError) and ("pruned" in str(error) or "erased" in str(error))
    is_final = is_pruned or isinstance(error, RolledBack | CannotUndo | GateRefused | KeyConflict | StaleFlag)
    is_final = is_final or (isinstance(error, InvalidKey) and "its request" in str(error))
    return "stopped" if is_final or worker.job.role == "operator" else "failed"


def after_success(state, worker, values, last):
    """What a job's success promises, by its role."""
    role, world = worker.job.role, state.world
    if role in ("rollback", "mirror"):
        _require_undone(state, worker)
    elif role != "operator":
        for effect in NAMES:
            if values.get(effect):
                world = _require_done(state, world, worker.job, effect, values, last)
    return (
        world._replace(told=(*world.told, (worker.job.turn, values["a"], values["tag"]))) if role == "turn" else world
    )


def _require_undone(state, worker):
    world = state.world
    for receipt, send in worker.owed:
        effect = send.wish.effect
        record = state.ledger.records[entry_id(effect)]
        is_left = worker.job.role == "rollback" and (record.decision.startswith(("commit", "mirror")) or record.repeats)
        if world.stands(receipt) and not (is_left or world.has_strays(effect) or effect in world.excused):
            raise Broken("no false done", f"the {worker.job.role} reported success, and {receipt} stands")


def _require_done(state, world, job, effect, values, last):
    receipt, record = values[effect], state.ledger.records.get(entry_id(effect))
    if all(landing.receipt != receipt for landing in world.landed):
        raise Broken("no false done", f"{job.name} reported {receipt}, which never happened")
    if effect in world.excused | world.unreported:
        return world
    if any(turn < job.turn and told == receipt for turn, told, _ in world.told):
        raise Broken("no false done", f"{job.name} asked for a new effect, and was given {receipt} again")
    if job.role == "node":  # a rollback may follow at any moment, so only the outcome's own write can tell
        op = last.parent.op
        must_stand = type(op) is Write and op.step == "outcome" and last.key != "error"
    else:
        must_stand = job.role != "turn" and not (effect in world.reopened or record.decision == "mirroring")
        must_stand |= job.role == "plan" and not record.decision.startswith("mirror") and not world.permits
    if must_stand and not world.stands(receipt):
        raise Broken("no false done", f"{job.name} reported {receipt}, which had been undone")
    if job.role in ("commit", "plan") and world.stands(receipt):
        (key,) = [landing.send.key for landing in world.standing if landing.receipt == receipt]
        if record.kind == "isolated" and record.key == key and not world.is_promoted(key):
            raise Broken("no false done", f"{job.name} reported success, and {receipt} was not promoted")
        return world.plus("committed", receipt) if record.kind != "irreversible" else world
    return world


def at_the_end(system, state):
    """Faults have stopped, doubts are settled, and every job has been resumed until it would go no further."""
    world, listed = state.world, system.listed(state)
    for worker in state.workers:
        if worker.ending in ("failed", "dead") and is_owed_a_resume(state, worker):
            raise Broken("progress", f"{worker.job.name} still ends in {worker.error}")
    alerted = {_effect(entry) for entry in listed if entry.alert}
    is_blocked = any(
        w.error in ("LedgerError", "KeyConflict") and w.ending == "stopped" and w.job.role != "operator"
        for w in state.workers
    )
    if (unfinished := [entry for entry in listed if not entry.alert]) and not is_blocked:
        raise Broken("progress", f"{unfinished[0].name} is left {unfinished[0].status} {unfinished[0].decision or ''}")
    for effect in system.shop.guards:
        records = [record for record in state.ledger.records.values() if record.name == effect]
        if system.shop.guards[effect].policy.transaction and any("in_doubt" in it.history for it in records):
            raise Broken("progress", f"{effect} has been in doubt, though it commits with its entry")
        recorded = sum((record.status in ("done", "undoing")) + record.repeats for record in records)
        is_known = effect in alerted or effect in world.unreported
        if recorded != len(world.of(effect)) and not is_known:
            raise Broken("nothing hidden", f"{len(world.of(effect))} of {effect} stand, the ledger has {recorded}")
        for record in records:
            is_owed = (record.kind, record.status, record.decision) == ("isolated", "done", "committed")
            if is_owed and not (world.is_promoted(record.key) or effect in world.excused):
                raise Broken("nothing hidden", f"{effect} is committed, was never promoted, and check is silent")
    agent_invariants.at_the_end(world)
    roles = {worker.job.role for worker in state.workers}
    mirrored = {record.decision == "mirrored" for record in state.ledger.records.values() if not record.parent}
    is_blocked |= len(mirrored) > 1  # only some of its steps have had their redo, and the error names the next
    if "plan" in roles and not (is_blocked or alerted or world.excused or world.unreported or world.permits):
        stands = {bool(world.of(effect)) for effect in system.shop.guards}
        if len(stands) > 1:
            raise Broken("progress", f"the plan is left half done: {[landing.receipt for landing in world.standing]}")


def is_owed_a_resume(state, worker):
    """A turn that a later one has followed is never resumed, and an operator starts afresh."""
    return worker.job.role != "operator" and worker.job.turn == max(other.job.turn for other in state.workers)
