"""The invariants, as they bear on tool calls that are taken back. They read none of the marks that they check.

`world.facts` has what they must remember, as tuples that begin with a word.
"""

from guardednodes._model.machines import Event

from .agents import CANCEL, MODEL, fates_in, receipts_in
from .world import Broken

_GONE = ("Undone", "Already undone", "Cancelled", "Did not happen", "No record")


def _facts(world, word):
    return [fact[1:] for fact in world.facts if fact[0] == word]


def _is_loose(world, effect):
    return effect in world.excused | world.unreported or world.has_strays(effect)


def _is_later(world, thread, turn, than):
    order = [name for on, name in world.turns if on == thread]
    return turn in order and than in order and order.index(turn) > order.index(than)


def _told_of(world, key):
    """The turns that were told that this key's effect is done."""
    return {turn for turn, _, told in _facts(world, "told") if told == key}


def after_write(world, worker, point, written):
    (step,) = [step for step, task in zip(worker.checkpoint.nodes, worker.tasks, strict=True) if task.point is point]
    thread = worker.job.thread
    if step.turn and (thread, step.turn) not in world.turns:
        world = world._replace(turns=(*world.turns, (thread, step.turn)))
    if step.what in worker.job.effects:
        world = world.plus("facts", ("asked for", step.what, step.turn))
    if point.op.step == "decision" and step.what not in (MODEL, CANCEL):
        return world.plus("facts", ("failed", step.turn, step.message.partition("/")[0]))
    for change, record in zip(point.op.changes, written, strict=True):
        if record.name not in worker.job.effects:
            continue
        if Event.PASSED_OVER in change.events:
            world = world.plus("passed_over", (record.id, record.attempts)).plus("facts", ("passed over", record.key))
        elif point.op.step == "intent":
            _require_current(world, thread, step, record)
            world = world.plus("facts", ("sent", step, record.key))
        elif point.op.step == "decision":
            (_require_covered if step.what == CANCEL else _require_own)(world, thread, step, record)
            world = world.plus("facts", ("claimed", step.what, step.turn, record.name))
            if step.what == MODEL and world.under(record.key):
                world = world.plus("facts", ("rolled back", record.key))
    return world


def _require_current(world, thread, step, record):
    """A call that is out of date sends nothing."""
    if _is_loose(world, record.name):
        return
    met = [key for by, key in _facts(world, "sent") if by == step]
    met += [key for _, by, key in _facts(world, "told") if by == step]
    if any((landing := world.under(key)) and not world.stands(landing.receipt) for key in met):
        raise Broken("once", f"the call {step.message} brings back its {record.name}, which was undone")
    for what, turn, effect in _facts(world, "claimed"):
        if (what, effect) == (CANCEL, record.name) and _is_later(world, thread, turn, step.turn):
            raise Broken("once", f"{step.turn} brings back {effect}, which {turn} took back")


def _require_owner(world, step, key, does):
    owners = {by.owner for by, sent in _facts(world, "sent") if sent == key}
    if step.owner and owners and step.owner not in owners:
        raise Broken("safe as typed", f"thread {step.owner} {does} what another has made")


def _require_covered(world, thread, step, record):
    _require_owner(world, step, record.key, "claims")
    keys = [key for key, _ in world.first_sent]
    if any(by == step and record.key in keys[count:] for by, count in _facts(world, "cancelled")):
        raise Broken("no wrong undo", f"the cancel {step.message} claims a {record.name} that was made after it")
    if any(_is_later(world, thread, turn, step.turn) for turn in _told_of(world, record.key)):
        raise Broken("no wrong undo", f"{step.turn} claims the {record.name} of a later turn")


def _require_own(world, thread, step, record):
    senders = {by.turn for by, key in _facts(world, "sent") if key == record.key}
    failed = {turn for turn, _ in _facts(world, "failed")}
    if senders and not senders & failed:
        raise Broken("no wrong undo", f"a turn's rollback claims {record.name}, which no failed turn made")
    if len(senders & failed | _told_of(world, record.key)) > 1 and len(senders) == 1:
        raise Broken("no wrong undo", f"a turn's rollback claims {record.name}, which another turn relies on")


def after_round(world, steps, results):
    """What the model is told is so."""
    for step, text in zip(steps, results, strict=True):
        for receipt in receipts_in(text):
            if not (found := [it for it in world.landed if it.receipt == receipt]):
                raise Broken("no false done", f"{step.message} was told of {receipt}, which never happened")
            world = _relying(world, step, found[0].send.key)
        for heading, effect in fates_in(text) if step.what in (MODEL, CANCEL) else ():
            is_false = bool(world.of(effect)) == heading.startswith(_GONE)
            if is_false and heading.startswith((*_GONE, "Still stands")) and not _is_loose(world, effect):
                raise Broken("no false done", f"{step.message} was told {heading!r} of {effect}, and that is not so")
        if step.what == CANCEL and all(by != step for by, _ in _facts(world, "cancelled")):
            world = world.plus("facts", ("cancelled", step, len(world.first_sent)))
    return world


def _relying(world, step, key):
    _require_owner(world, step, key, "is told of")
    senders = {by.turn for by, sent in _facts(world, "sent") if sent == key}
    if ("rolled back", key) in world.facts and step.turn not in senders and not _is_loose(world, step.what):
        raise Broken("no false done", f"{step.turn} relies on {step.what}, which another turn's rollback has claimed")
    return world.plus("facts", ("told", step.turn, step, key))


def at_the_end(world):
    """Nothing stands of a delivery that failed, unless it was in doubt, redone or erased, or another may rely on it."""
    for receipt, send in world.standing:
        effect = send.wish.effect
        turns = {turn for name, turn in _facts(world, "asked for") if name == effect}
        senders = {(by.turn, by.message.partition("/")[0]) for by, key in _facts(world, "sent") if key == send.key}
        is_spared = len(turns) > 1 or (send.key,) in _facts(world, "passed over") or _is_loose(world, effect)
        is_spared = is_spared or ("erased", send.key) in world.facts
        if senders and senders <= set(_facts(world, "failed")) and not (is_spared or effect in world.permits):
            raise Broken("progress", f"{receipt} stands, though its turn has failed")
