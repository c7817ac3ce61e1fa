"""Workers, a ledger and a far end as one value, and every move that can be made from it."""

import asyncio
import math
from functools import cache, partial
from typing import NamedTuple

from guardednodes import Applied, LedgerError, NotApplied
from guardednodes._langgraph.plans.graph import CAUSE
from guardednodes._model.pauses import NOTICE, PAUSES
from guardednodes._protocol.ops import (
    LOOK_AGAIN,
    Act,
    Ask,
    Call,
    LookForPause,
    NewToken,
    NotStarted,
    Outdated,
    Read,
    Sleep,
    Transacted,
    Unanswered,
    Write,
)

from . import agent_invariants, calls, invariants, threads
from .books import Books
from .operators import PAUSE_RETURNS, Inspect, applied, person, truth, undo_by_hand
from .points import Point
from .world import IN_FLIGHT, LEASE, WINDOW, Broken, NoReply, Refused, Send, Wish, World, arrive, result_of

# What can become of a send, and of a trip to the ledger.
# A send that is turned away is refused with nothing stored under its key.
REFUSED, TURNED_AWAY, DROPPED, REPLY_LOST = "refused", "turned away", "dropped", "reply lost"
LANDS_LATE, CANCELLED = "lands late", "cancelled"
READ_FAILS, WRITE_FAILS, ACK_LOST = OF_LEDGER = "read fails", "write fails", "ack lost"
# What can strike a worker. One that dies elsewhere is known to be gone only by its lease.
CRASH, CRASH_ELSEWHERE, CRASH_AFTER, FREEZE = "crash", "crash elsewhere", "crash after", "freeze"
# What can strike everyone. In an outage the ledger is locked until leases run out, and then until someone writes.
POWER_CUT, OUTAGE, WHILE, LONG_WHILE = "power cut", "outage", "a while passes", "a long while passes"
OF_SENDS = (REFUSED, TURNED_AWAY, DROPPED, REPLY_LOST, LANDS_LATE, CANCELLED)
FAULTS = (*OF_SENDS, *OF_LEDGER, CRASH, CRASH_ELSEWHERE, CRASH_AFTER, FREEZE, POWER_CUT, OUTAGE, WHILE, LONG_WHILE)
# These are no faults. Time runs on by itself only when every worker is waiting.
STEP, LAND, IDLE = NO_FAULTS = "step", "land", "idle"


class Cancelled(asyncio.CancelledError):
    pass


class Checkpoint:
    """A job's state between two rounds of nodes. Equal ones are one object."""

    def __init__(self, job, values, nodes):
        self.values, self.nodes = values, nodes
        self.points = [
            Point(partial(job.protocol, node, values), threads.configurable(job, nodes, node)) for node in nodes
        ]


class Task(NamedTuple):
    point: Point
    holder: str | None = None
    lapsed: bool = False  # it froze, and renews no more
    overdue: bool = False  # it is well, but an outage has kept it from renewing
    was_overdue: bool = False


class Worker(NamedTuple):
    job: object
    checkpoint: Checkpoint | None = None  # None until it starts
    tasks: tuple = ()
    ending: str | None = None  # "done", "dead", "stopped" by an error that names the fix, or "failed" for now
    error: str | None = None
    owed: tuple = ()  # for a rollback or a mirror, what stood when it started


class State(NamedTuple):
    ledger: object
    unsynced: tuple  # the earlier snapshots to which a power cut could take the ledger back
    world: World
    now: float
    workers: tuple
    current: tuple | None = None  # the (worker, task) that goes on unless it is preempted
    renews_at: float | None = (
        None  # when overdue holders get through at the latest: infinite while the ledger is locked
    )


class Move(NamedTuple):
    kind: str
    worker: int | None = None
    task: int = 0  # or which send lands, or which snapshot is left by a power cut


class System:
    def __init__(self, shop):
        self.shop, self.far, self.books = shop, shop.far, Books(shop.ledger)
        self.person, self.by_hand = person(shop), undo_by_hand(shop)  # for the recovery
        self.arrows = set()  # those that have been taken
        self._checkpoints = {}
        self._after_round = cache(self._after_round)

    def start(self, jobs):
        return State(self.books.empty, (), World(), 1000.0, tuple(map(Worker, jobs)))

    # Which moves there are.

    def runnable(self, state):
        """The (worker, task) pairs that can take a step. Twins start in order, and turns one after the other."""
        found, unstarted = [], []
        turn = min(
            (it.job.turn for it in state.workers if it.job.turn and not (it.ending or it.job.is_late)), default=0
        )
        for w, worker in enumerate(state.workers):
            if worker.checkpoint:
                found += [
                    (w, t) for t, task in enumerate(worker.tasks) if task.point.op and not self._waits(state, task)
                ]
            elif worker.job not in unstarted and (worker.job.turn <= turn or worker.job.is_late):
                unstarted.append(worker.job)
                found.append((w, 0))
        return found

    def is_over(self, state):
        return all(worker.ending for worker in state.workers)

    def _waits(self, state, task):
        """It is waiting for a live holder, and another look would show nothing new."""
        point = task.point
        is_waiting = type(point.op) is Sleep and point.op.for_holder
        return is_waiting and self._read(state, point.parent)[0] == point.key

    def moves_of(self, state, w, t, faults):
        """The task's next step, and what may strike it instead."""
        worker, kinds = state.workers[w], []
        if not worker.checkpoint:
            return [Move(STEP, w, t)]
        task = worker.tasks[t]
        if type(task.point.op) is Act:
            kinds += [kind for kind in OF_SENDS if self.far.dedupes or kind != TURNED_AWAY]
            kinds += [CRASH_AFTER] * bool(task.point.op.transaction)
        elif type(task.point.op) is Write:
            kinds += [WRITE_FAILS, ACK_LOST, CRASH_AFTER]
        elif type(task.point.op) is LookForPause or (type(task.point.op) is Read and not task.point.op.hopeful):
            kinds.append(READ_FAILS)
        kinds.append(CRASH)
        if task.holder in state.ledger.holders and not task.overdue:  # or it would have outlived its lease after all
            kinds += [CRASH_ELSEWHERE] * self.far.dedupes + [FREEZE] * (not task.lapsed)
        return [Move(STEP, w, t), *(Move(kind, w, t) for kind in kinds if kind in faults)]

    def moves_of_the_world(self, state, faults):
        moves = [Move(LAND, task=n) for n in range(len(state.world.flying))]
        if POWER_CUT in faults:
            moves += [Move(POWER_CUT, task=n) for n in range(len(state.unsynced))]
        if OUTAGE in faults and any(_is_renewing(state, task) for worker in state.workers for task in worker.tasks):
            moves.append(Move(OUTAGE))
        if state.ledger.records:
            moves += [Move(kind) for kind in (WHILE, LONG_WHILE) if kind in faults]
        return moves

    # What they do.

    def apply(self, state, move):
        """The state after a move. Raises `Broken` if an invariant does not hold."""
        state = self._apply(state, move)
        if state.world.waiting:
            threads.none_waits_unseen(self, state)
        return state

    def _apply(self, state, move):
        kind, w, t = move
        if kind == LAND:
            return self._land(state, t, state.now)
        if kind == POWER_CUT:
            return state._replace(ledger=state.unsynced[t], unsynced=())
        if kind == OUTAGE:
            state = self.pass_time(state._replace(renews_at=math.inf), 1.2 * LEASE)
            return _with_holders(state, overdue=True, was_overdue=True)
        if kind in (IDLE, WHILE, LONG_WHILE):
            return self.pass_time(state, WINDOW + 1 if kind == LONG_WHILE else IN_FLIGHT + 10)
        worker = state.workers[w]
        if not worker.checkpoint:
            owed = state.world.standing if worker.job.role in ("rollback", "mirror") else ()
            checkpoint = self._checkpoint(worker.job, worker.job.input(state.world), worker.job.first)
            state = self._enter(state, w, worker._replace(owed=owed), checkpoint)
            return self.apply(state, move) if state.workers[w].tasks else state
        if kind in (CRASH, CRASH_ELSEWHERE):
            return self._die(state, w, silently=kind == CRASH_ELSEWHERE)
        task = worker.tasks[t]
        if kind == FREEZE:
            return _with_task(state, w, t, task._replace(lapsed=True))._replace(current=None)
        may_dawdle = type(task.point.op) in (Sleep, Inspect) and not _is_watching(task.point)
        if type(task.point.op) is Inspect and task.point.op.what == PAUSE_RETURNS:
            paused = tuple((name, at, True) for name, at, _ in state.world.paused)
            state = state._replace(world=state.world._replace(paused=paused))
        if type(task.point.op) is Write and kind != WRITE_FAILS and state.renews_at == math.inf:
            state = state._replace(renews_at=state.now + LEASE / 4)
        state, task = self._perform(state, w, task, kind)
        state = _with_task(state, w, t, self._run_on(state, w, task))
        if kind == CRASH_AFTER:
            return self._die(state, w)
        return self._settle(state._replace(current=None if may_dawdle else (w, t)), w)

    def resume(self, state, w):
        """Its queue runs an unfinished job again, from its last checkpoint."""
        worker = state.workers[w]
        values = {field: value for field, value in worker.checkpoint.values.items() if field != CAUSE}
        checkpoint = self._checkpoint(worker.job, values, worker.checkpoint.nodes)
        return self._enter(state, w, worker._replace(ending=None, error=None), checkpoint)

    def pass_time(self, state, seconds):
        end = state.now + seconds
        while state.world.flying and state.world.flying[0][0] <= end:
            state = self._land(state, 0, state.world.flying[0][0])
        if state.renews_at is not None and state.renews_at <= end:
            overdue = [task.holder for worker in state.workers for task in worker.tasks if task.overdue]
            ledger = self.books.renew(state.ledger, end, overdue)
            state = _with_holders(_with_ledger(state, ledger, sync=bool(overdue)), overdue=False)
            state = state._replace(renews_at=None)
        return state._replace(now=end)

    def absent(self, state):
        """The holders of running entries that are gone, each with how that is known."""
        if not state.ledger.holders:
            return ()
        known = dict.fromkeys(state.world.silent, "lapsed")
        tasks = (task for worker in state.workers for task in worker.tasks)
        known.update((task.holder, "lapsed" if task.lapsed or task.overdue else None) for task in tasks)
        return tuple((holder, how) for holder in state.ledger.holders if (how := known.get(holder, "dead")))

    def listed(self, state):
        return self.books.listed(state.ledger, state.now, self.absent(state))

    def _land(self, state, n, when):
        flying = state.world.flying
        world = state.world._replace(flying=flying[:n] + flying[n + 1 :])
        return state._replace(world=arrive(world, self.far, flying[n][1], when)[0])

    def _die(self, state, w, silently=False):
        worker, world = state.workers[w], state.world
        has_a_hold = any(task.holder in state.ledger.holders for task in worker.tasks)
        for task in worker.tasks:
            world = invariants.after_silence(world, task)
            if silently and task.holder:
                world = world.plus("silent", task.holder)
        world = threads.after_ending(state._replace(world=world), w, has_a_hold)
        return _with_worker(state._replace(world=world, current=None), w, worker._replace(tasks=(), ending="dead"))

    def _checkpoint(self, job, values, nodes):
        key = job, repr(sorted(values.items())), nodes
        if key not in self._checkpoints:
            self._checkpoints[key] = Checkpoint(job, values, nodes)
        return self._checkpoints[key]

    def _after_round(self, job, checkpoint, points):
        return self._checkpoint(job, *job.after(checkpoint.nodes, checkpoint.values, [point.value for point in points]))

    def _enter(self, state, w, worker, checkpoint):
        tasks = tuple(self._run_on(state, w, Task(point)) for point in checkpoint.points)
        return self._settle(_with_worker(state, w, worker._replace(checkpoint=checkpoint, tasks=tasks)), w)

    def _settle(self, state, w):
        """Once all of a round's tasks have ended, go on to the next round, or end the job."""
        worker = state.workers[w]
        if waiting := [t for t, task in enumerate(worker.tasks) if task.point.op]:
            is_through = state.current and state.current[0] == w and state.current[1] not in waiting
            return state._replace(current=(w, waiting[0])) if is_through else state
        points = tuple(task.point for task in worker.tasks)
        if errors := [point.error for point in points if point.error]:
            ending = invariants.ending_of(worker, errors[0], (Refused, NoReply, Cancelled))
            worker = worker._replace(tasks=(), ending=ending, error=type(errors[0]).__name__)
            world = threads.after_ending(state, w, any(map(threads.was_stopped, points)))
            return _with_worker(state._replace(world=world, current=None), w, worker)
        if worker.job.role == "agent":
            told = [point.value for point in points]
            state = state._replace(world=agent_invariants.after_round(state.world, worker.checkpoint.nodes, told))
        elif worker.job.role == "calls":
            calls.after_round(state.world, worker, [point.value for point in points])
        checkpoint = self._after_round(worker.job, worker.checkpoint, points)
        if checkpoint.nodes:
            return self._enter(state, w, worker, checkpoint)
        world = invariants.after_success(state, worker, checkpoint.values, points[-1])
        world = threads.after_ending(state._replace(world=world), w, is_waiting=False)
        finished = Worker(worker.job, self._checkpoint(worker.job, {}, ()), ending="done")
        return _with_worker(state._replace(world=world, current=None), w, finished)

    def _run_on(self, state, w, task):
        """Carry out the ops that nobody else can see."""
        point = task.point
        while True:
            if type(point.op) is NewToken:
                token = f"token {state.world.claims} of worker {w}"
                point = point.after(token, token)
            elif type(point.op) is LookForPause and not self.shop.may_pause:
                point = point.after("", "")
            elif type(point.op) is Call and not isinstance(point.wish, Wish):
                point = point.after(None, point.wish)
            else:
                return task._replace(point=point) if point.op else Task(point)

    def _read(self, state, point):
        return self.books.read(state.ledger, point, state.now, self.absent(state))

    def _perform(self, state, w, task, kind):
        point, op = task.point, task.point.op
        if kind == READ_FAILS:
            state, point = _ledger_fails(state, task)
        elif type(op) is Read:
            point = point.after(*self._read(state, point))
        elif type(op) is LookForPause:
            point = point.after(text := state.ledger.marks.get(PAUSES, ""), text)
        elif type(op) is Act and _is_outdated(state, op):
            point = point.after("outdated", Outdated(None))
        elif type(op) is Write:
            return self._write(state, w, task, kind)
        elif type(op) is Act and op.transaction:
            state, point = self._transact(state, state.workers[w].job, point, kind)
        elif type(op) is Act:
            state, point = self._act(state, state.workers[w].job, task, kind)
        elif type(op) is Call:
            found = state.world.under(point.wish.of_key)
            point = point.after(found, applied(point.wish.effect, found) if found else NotApplied())
        elif type(op) is Sleep:
            state, point = state if op.for_holder else self.pass_time(state, op.seconds), point.after(None)
        else:
            point = self._inspect(state, point)
        return state, task._replace(point=point)

    def _inspect(self, state, point):
        self.books.load(state.ledger, state.now, self.absent(state))
        if type(point.op) is not Ask:
            found = point.op.function(state.world)
            return point.after((repr(found), state.ledger, self.absent(state)) if found else None, found)
        entry = self.shop.ledger.get(point.op.question["id"])
        verdict = truth(state.world, self.far, entry) if entry.status == "in_doubt" else None
        reply = verdict and point.op.read({"applied": isinstance(verdict, Applied), "update": verdict.update})
        return point.after(repr(reply), reply)

    def _write(self, state, w, task, kind):
        point, op, holder = task.point, task.point.op, None
        if op.step == "intent":
            (change,) = op.changes
            holder = f"{change.old.name}, attempt {change.fields['attempts']}, worker {w}"
        written, lapsed = (
            None,
            ((task.holder, "lapsed"),) * ((task.lapsed or task.was_overdue) and op.step == "outcome"),
        )
        if kind != WRITE_FAILS:
            ledger, is_synced, key, written = self.books.write(state.ledger, point, state.now, holder, lapsed)
        if written is not None:
            self.arrows |= point.arrows
            before, state = state, _with_ledger(state, ledger, sync=is_synced)
            world = invariants.after_write(self, before, state, state.workers[w], point, written, kind)
            state = state._replace(world=world)
        if kind in (WRITE_FAILS, ACK_LOST):
            silenced, point = _ledger_fails(state, task)
            return state if written else silenced, Task(point) if op.step == "outcome" else task._replace(point=point)
        point = point.after(key, written)
        if (
            written
            and op.step == "outcome"
            and written[0].alert not in ("", op.changes[0].old.alert)
            and not point.alarms
        ):
            raise Broken("nothing hidden", "a late report raised an alert, and logged no error")
        takes_or_ends_a_hold = written and op.step in ("intent", "outcome")
        return state, Task(point, holder) if takes_or_ends_a_hold else task._replace(point=point)

    def _act(self, state, job, task, kind):
        point, world, key = task.point, state.world, task.point.op.key
        if kind == CANCELLED:
            return state, point.after(kind, NotStarted(Cancelled()))
        if point.op.start_by is not None and state.now >= point.op.start_by and not task.lapsed:
            return state, point.after("too late", NotStarted(None))  # a holder can freeze after this look at the clock
        send, reply = Send(point.wish, key, task.lapsed, job.turn), NoReply
        invariants.before_send(self, state, send)
        if kind in (REFUSED, TURNED_AWAY):
            world, reply = world.plus("refused", key) if kind == REFUSED and self.far.dedupes else world, Refused
        elif kind == LANDS_LATE:
            world = world._replace(flying=(*world.flying, (state.now + IN_FLIGHT - 0.5, send)))
        elif kind != DROPPED:
            world, reply = arrive(world, self.far, send, state.now)
            reply = NoReply if kind == REPLY_LOST else reply
        result = reply() if isinstance(reply, type) else result_of(point.wish, reply)
        return state._replace(world=world), point.after(reply, result)

    def _transact(self, state, job, point, kind):
        """It takes no time, since its entry is locked throughout. A commit that lands late is waited for."""
        if kind == CANCELLED:
            return state, point.after(kind, NotStarted(Cancelled()))
        if kind == DROPPED:
            return state, point.after("unanswered", Unanswered("the connection was lost"))
        if self.books.transact(state.ledger, point, state.now, "")[0] is None:
            return state, point.after(LOOK_AGAIN, LOOK_AGAIN)
        send = Send(point.wish, point.op.key, False, job.turn)
        invariants.before_send(self, state, send)
        if kind == REFUSED:
            return state, point.after(Refused, Refused())
        world = invariants.after_intent(state, point.op.transaction.intent, send.key)
        world, reply = arrive(world, self.far, send, state.now)
        ledger, arrows = self.books.transact(state.ledger, point, state.now, reply)
        self.arrows |= point.arrows | arrows
        state = _with_ledger(
            state._replace(world=invariants.now_done(self, world, send.wish.effect, state.now)), ledger, sync=True
        )
        if kind in (REPLY_LOST, LANDS_LATE):
            return state, point.after("unanswered", Unanswered("the reply was lost"))
        return state, point.after(reply, Transacted(result_of(point.wish, reply)))


def _is_outdated(state, act):
    """Until a pause is `NOTICE` old, a driver may not have seen it."""
    is_news = all(state.now < at + NOTICE for _, at, _ in state.world.paused) and not act.pauses
    return act.pauses not in (None, state.ledger.marks.get(PAUSES, "")) and not is_news


def _is_watching(point):
    """It pauses between two looks at a lease. A switch there counts as a preemption, which keeps the search small."""
    before = point.parent and point.parent.parent
    return bool(before) and type(before.op) is Write and before.op.step == "probe"


def _is_renewing(state, task):
    return task.holder in state.ledger.holders and not task.lapsed


def _with_holders(state, **fields):
    """Sets these fields on each task that is renewing a lease, or trying to."""
    for w, worker in enumerate(state.workers):
        for t, task in enumerate(worker.tasks):
            if _is_renewing(state, task) or task.overdue:
                state = _with_task(state, w, t, task._replace(**fields))
    return state


def _ledger_fails(state, task):
    world = invariants.after_silence(state.world, task)
    return state._replace(world=world), task.point.after("error", LedgerError("the ledger is down"))


def _with_ledger(state, ledger, *, sync):
    if ledger is state.ledger and not sync:
        return state
    return state._replace(ledger=ledger, unsynced=() if sync else (*state.unsynced, state.ledger))


def _with_worker(state, w, worker):
    return state._replace(workers=(*state.workers[:w], worker, *state.workers[w + 1 :]))


def _with_task(state, w, t, task):
    worker = state.workers[w]
    return _with_worker(state, w, worker._replace(tasks=(*worker.tasks[:t], task, *worker.tasks[t + 1 :])))
