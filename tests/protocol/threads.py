"""Jobs that run as tasks of a checkpointed thread, and the invariant that none of them waits unseen."""

import copy
from types import SimpleNamespace

from guardednodes import EffectInDoubt, EffectPaused, RollbackStuck
from guardednodes._langgraph import context

from .world import Broken, NoReply


def checkpointed(job):
    """Its guards know their task, so they note where they stop it."""
    job, protocol = copy.copy(job), job.protocol
    job.protocol = lambda node, values: context.minder(SimpleNamespace(owner=None)).mind(protocol(node, values))
    job.is_checkpointed = True
    return job


def configurable(job, nodes, node):
    origin = {"task": node, "checkpoint": f"before {', '.join(nodes)}"} if job.is_checkpointed else None
    return {"thread_id": job.thread, "origin": origin}


def origin(has_thread):
    """Stands in for `context.origin`, which reads a real task."""
    return context.configured("origin")


def after_ending(state, w, is_waiting):
    """A thread waits if a run was stopped by the guard, or died with an effect in hand, and none has gone on since that
    run began.
    """
    world, job = state.world, state.workers[w].job
    if not job.is_checkpointed:
        return world
    if is_waiting:
        world = world if w in world.overtaken else world.plus("waiting", job.thread)
    else:
        twins = {n for n, it in enumerate(state.workers) if _is_at_work(it) and it.job.thread == job.thread}
        world = world._replace(waiting=world.waiting - {job.thread}, overtaken=world.overtaken | twins)
    return world._replace(overtaken=world.overtaken - {w})


def _is_at_work(worker):
    return worker.job.is_checkpointed and worker.checkpoint and not worker.ending


def was_stopped(point):
    """A run that met a failing ledger may have been unable to say so."""
    is_stopped = isinstance(
        point.error, EffectInDoubt | EffectPaused | RollbackStuck | NoReply
    ) or "Give it a result" in str(point.error)
    while point and point.key != "error":
        point = point.parent
    return is_stopped and point is None


def after_dismissal(world, change):
    return world._replace(waiting=world.waiting - set(change.details.get("threads", ())))


def none_waits_unseen(system, state):
    at_work = {worker.job.thread for worker in state.workers if _is_at_work(worker)}
    if waiting := state.world.waiting - at_work:
        for thread in waiting - {thread for entry in system.listed(state) for thread in entry.stopped_threads}:
            raise Broken("nothing hidden", f"the guard has stopped thread {thread}, and check does not list it")
