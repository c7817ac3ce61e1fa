"""The seeded simulation: long histories on a virtual clock, in which jobs keep arriving. A seed replays exactly."""

import random
from collections import Counter
from datetime import timedelta
from functools import cache, wraps
from typing import NamedTuple

from guardednodes import Flags, Isolated, Reversible, commit_node, rollback_node

from .agents import Agent
from .books import memory_ledger
from .calls import CallsJob, shell
from .jobs import Shop, TurnJob, chain, plan_job
from .operators import dismiss, erase, give_results, person, prune_with_marks, redo, sweep
from .points import checking
from .recovery import recover
from .scenarios import parallel_plan, shipped_plan, undoable_plan
from .story import Counterexample
from .system import (
    CRASH,
    CRASH_AFTER,
    FAULTS,
    FREEZE,
    IDLE,
    LAND,
    NO_FAULTS,
    OF_LEDGER,
    OF_SENDS,
    Move,
    System,
    Worker,
)
from .threads import checkpointed
from .world import EXPIRY, Broken, FarEnd

STEPS, AT_ONCE = 500, 4
STILL = 25  # a history ends early once the ledger has stood still for this many steps, as it does after a commit
# Against other faults that could strike at the same step. Crashes have the most chances, and end a worker's story.
_LIKELIHOOD = {FREEZE: 4, CRASH: 0.15, **dict.fromkeys([CRASH_AFTER, *OF_LEDGER], 0.3), **dict.fromkeys(OF_SENDS, 3)}


def nodes(shop):
    node = shop.node("a", flag=True)
    return [chain("node", node)] * 4 + [chain("node", node, a_flag=True), chain("node", node, amount=6)]


def by_hand_graphs(shop, kind=Reversible):
    node = shop.node("a", kind, flag=True)
    jobs = [chain("node", node), chain("rollback", rollback_node(node)), chain("node", node, thread="u")]
    return [*jobs * 3, chain("commit", node, commit_node(node))]


def stages(shop):
    return by_hand_graphs(shop, Isolated)


def _with_mirror(make_plan):
    @wraps(make_plan)
    def troupe(shop):
        plan = make_plan(shop)
        return [plan_job(plan), plan_job(plan, thread="u"), plan_job(plan), plan_job(plan.mirror(), "mirror")]

    return troupe


def turns(shop):
    shop.tool()
    return []


def keyed_flags(shop):
    node = shop.node("a", Reversible, flag=Flags)
    return [chain("node", node, node), chain("node", node, thread="u"), chain("rollback", rollback_node(node))]


def expiring(shop):
    return [shop.function(expires_after=timedelta(seconds=EXPIRY))]


def transactions(shop):
    return by_hand_graphs(shop.use_transactions())


def checkpointed_threads(shop):
    return [checkpointed(job) for job in by_hand_graphs(shop)]


def cancels(shop):
    agent = Agent(shop)
    return [agent.bare(script, n) for n, script in enumerate(["a", "cancel", "a, cancel, a", "a", "cancel"])]


def agents_turns(shop):
    agent = Agent(shop, "ab")
    scripts = ["a, b fail", "a", "cancel", "b a, fail"]
    jobs = [agent.turn(n, script, delivery) for n, script in enumerate(scripts, 1) for delivery in (1, 2)]
    return [*jobs, agent.turn(5, "a fail", thread="u")]


def counted_calls(shop):
    guard = shell(shop)
    return [CallsJob(guard, (1, 2, 1), delivery=delivery) for delivery in (1, 2, 3)]


PLANS = map(_with_mirror, [undoable_plan, parallel_plan, shipped_plan])
TROUPES = [nodes, by_hand_graphs, stages, *PLANS, turns, keyed_flags, expiring, transactions, cancels, agents_turns]
TROUPES += [checkpointed_threads, counted_calls]


class Simulated(NamedTuple):
    faults: Counter
    arrows: set
    trace: list
    is_excused: bool  # one of the stated exceptions happened, after which that effect was checked for less
    ledgers: set  # each snapshot that it went through


@cache
def _build(troupe, far):
    shop = Shop(memory_ledger(), far)
    jobs, effects = troupe(shop), "".join(shop.guards)
    operators = [person(shop), person(shop, bare=True), sweep(shop), dismiss(shop), give_results(shop)]
    operators += [prune_with_marks(shop), erase(shop)]
    return shop, jobs, operators if troupe in (turns, counted_calls) else [*operators, redo(shop, effects)]


def simulate(seed):
    """Raises `Counterexample` if the seed's history breaks an invariant."""
    with checking():
        return _Simulation(seed).run()


class _Simulation:
    """Each seed has its own far end, jobs, operators and kinds of fault, so that rare mixtures get their turn."""

    def __init__(self, seed):
        rng = self._rng = random.Random(seed)
        troupe, far = rng.choice(TROUPES), FarEnd(*(rng.random() < share for share in (0.5, 0.5, 0.4, 0.2)))
        far = FarEnd() if troupe is transactions else far
        self._name = f"seed {seed} ({troupe.__name__}[{far}])"
        shop, self._jobs, operators = _build(troupe, far)
        self._system, self._turn = System(shop), 1
        self._operators = [job for job in operators if rng.random() < 0.5] or operators[:1]
        self._faults = [fault for fault in FAULTS if rng.random() < (0.8 if fault == FREEZE else 0.6)]
        self._fault_rate, self._patience = rng.choice([0.1, 0.3, 0.6]), rng.choice([0.5, 0.8, 0.95])
        self._thaw = rng.choice([0.003, 0.02, 0.1])
        self._trims = rng.random() < 0.5 and not {*OF_LEDGER} & {*self._faults}

    def run(self):
        system, trace, recovery = self._system, [], []
        state, is_early = system.start([]), True
        try:
            while is_early or not system.is_over(state):
                is_early &= len(trace) < STEPS and (len(trace) < STILL or trace[-STILL][0].ledger is not state.ledger)
                if is_early and self._rng.random() < (0.07 if self._is_busy(state) else 0.9):
                    state = self._deliver(state)
                if not system.is_over(state):
                    trace.append((state, move := self._choose(state, self._faults if is_early else ())))
                    state = system.apply(state, move)
            recover(system, state, recovery)
        except Broken as broken:
            raise Counterexample(self._name, broken, trace, recovery) from broken.__cause__
        moves = [move for _, move in trace]
        faults = Counter(move.kind for move in moves if move.kind not in NO_FAULTS)
        return Simulated(faults, system.arrows, moves, bool(state.world.excused), {it.ledger for it, _ in trace})

    def _is_busy(self, state):
        return any(task.point.op and not task.lapsed for worker in state.workers for task in worker.tasks)

    def _deliver(self, state):
        """Resume a job that has failed, or start another."""
        rng, workers = self._rng, state.workers
        active = [worker.job for worker in workers if not worker.ending]
        failed = [
            w
            for w, worker in enumerate(workers)
            if worker.ending in ("failed", "dead")
            and worker.job.role != "operator"
            and worker.job.turn in (0, self._turn)
        ]
        if len(active) >= AT_ONCE + sum(any(task.lapsed for task in worker.tasks) for worker in workers):
            return state
        if failed and rng.random() < len(failed) / 4:
            return self._system.resume(state, rng.choice(failed))
        if rng.random() < 0.3:
            job = rng.choice(self._operators)
        elif self._jobs:
            job = rng.choice(self._jobs)
        else:
            self._turn += not any(job.turn for job in active) and rng.random() < 0.6
            job = TurnJob(self._system.shop.guards["a"], self._turn, trims=self._trims)
        # It takes the place of one that is through, unless the recovery will have to know of that one.
        kinds = [(worker.job, worker.error) for worker in workers]
        for w, worker in enumerate(workers):
            is_twin = worker.ending in ("done", "stopped") and kinds.count(kinds[w]) > 1
            if is_twin or (worker.ending and (worker.job.role == "operator" or 0 < worker.job.turn < job.turn)):
                return state._replace(workers=(*workers[:w], Worker(job), *workers[w + 1 :]))
        return state._replace(workers=(*workers, Worker(job)))

    def _choose(self, state, faults):
        rng, system = self._rng, self._system
        runnable, of_the_world = system.runnable(state), system.moves_of_the_world(state, faults)
        if of_the_world and rng.random() < 0.08:
            return rng.choice(of_the_world)
        if not runnable:
            return Move(LAND if state.world.flying else IDLE)
        task = state.current
        if task not in runnable or rng.random() > self._patience:
            tasks = [state.workers[w].tasks[t : t + 1] for w, t in runnable]
            task = rng.choices(runnable, [self._thaw if found and found[0].lapsed else 1 for found in tasks])[0]
        step, *others = system.moves_of(state, *task, faults)
        weights = [self._fault_rate * _LIKELIHOOD.get(move.kind, 1) for move in others]
        return rng.choices([step, *others], [1, *weights])[0]
