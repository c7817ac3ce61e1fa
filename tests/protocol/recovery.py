"""What follows every schedule: faults stop, a person settles the doubts, and the jobs are resumed."""

from guardednodes._model.record import follow_up

from . import invariants
from .operators import notice_gone_on, unpause
from .system import IDLE, STEP, WHILE, Move, Worker
from .world import IN_FLIGHT, WINDOW, Broken

UNFINISHED = ("committing", "rolling_back", "mirroring")
ROUNDS = 5
MOST_STEPS = 300


def run_alone(system, state, w, trace, script=()):
    """Run one worker to its end. Each fault in `script` strikes at its first chance, and "pause" stops it there."""
    script = list(script)
    for _ in range(MOST_STEPS):
        tasks = [t for other, t in system.runnable(state) if other == w]
        if state.workers[w].ending:
            assert script in ([], [WHILE]), f"the script's {script} never struck"
            trace += [(state, Move(WHILE))] * len(script)
            return system.apply(state, Move(WHILE)) if script else state
        move = Move(STEP, w, tasks[0]) if tasks else Move(IDLE)
        if script and script[0] == STEP:
            script.pop(0)
        elif script == ["pause"]:
            return state._replace(current=None)
        elif script and (moves := system.moves_of(state, w, tasks[0], script[:1])[1:]):
            move, script = moves[0], script[1:]
        trace.append((state, move))
        state = system.apply(state, move)
    raise Broken("progress", f"{state.workers[w].job.name} goes round in circles")


def recover(system, state, trace):
    """From a state in which every worker has ended. Raises `Broken` unless all then comes to a good end."""
    state = system.pass_time(state._replace(unsynced=()), IN_FLIGHT)
    for name, _, _ in state.world.paused:
        state = _run_extra(system, state, unpause(name), trace)
    for number in range(ROUNDS):
        state = _finish_open_work(system, _settle_doubts(system, state, trace), trace)
        unfinished = [
            w
            for w, worker in enumerate(state.workers)
            if worker.ending in ("failed", "dead") and invariants.is_owed_a_resume(state, worker)
        ]
        if not unfinished and not _has_open_work(system, state):
            break
        if number:  # by then, a far end has forgotten the refusal that it stored under a kept key
            state = system.pass_time(state, WINDOW)
        for w in unfinished:
            state = run_alone(system, system.resume(state, w), w, trace)
    for entry in system.listed(state):
        if entry.stopped_threads and _is_superseded(state, entry):
            state = _run_extra(system, state, notice_gone_on(entry), trace)
    invariants.at_the_end(system, state)


def _is_superseded(state, entry):
    """It is the undo of an effect that has been tried again since, so no run comes by it any more."""
    parent = state.ledger.records.get(entry.parent)
    return parent is not None and follow_up(parent, "undo").id != entry.id


def _has_open_work(system, state):
    return any(entry.status == "in_doubt" or entry.decision in UNFINISHED for entry in system.listed(state))


def _settle_doubts(system, state, trace):
    for entry in system.listed(state):
        if entry.status == "in_doubt":
            state = _run_extra(system, state, system.person, trace)
        elif entry.status == "undoing" and entry.pruned:
            state = _run_extra(system, state, system.by_hand, trace)
    return state


def _finish_open_work(system, state, trace):
    """A power cut can reopen the commit, rollback or stop of a job that had ended. `check` lists it for a rerun."""
    for job in dict.fromkeys(worker.job for worker in state.workers if worker.ending in ("done", "stopped")):
        decisions = {entry.decision for entry in system.listed(state)}
        finishes = {"commit": {"committing"}, "rollback": {"rolling_back"}, "mirror": {"mirroring"}}
        finishes |= {"plan": {"committing", "rolling_back"}, "agent": {"rolling_back"}}
        is_listed = job.is_checkpointed and any(job.thread in entry.stopped_threads for entry in system.listed(state))
        if is_listed or decisions & finishes.get(job.role, set()):
            state = _run_extra(system, state, job, trace)
    return state


def _run_extra(system, state, job, trace):
    ended = run_alone(system, state._replace(workers=(*state.workers, Worker(job))), len(state.workers), trace)
    return ended._replace(workers=ended.workers[:-1]) if job.role == "operator" else ended
