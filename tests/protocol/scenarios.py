"""Who races with whom. Each cast is searched against each far end."""

from itertools import product
from typing import NamedTuple

from guardednodes import Isolated, Plan, Reversible, commit_node, rollback_node

from .books import memory_ledger
from .jobs import Shop, TurnJob, by_hand, chain, person, plan_job, prune, redo, sweep
from .system import (
    ACK_LOST,
    DROPPED,
    FAULTS,
    FREEZE,
    LANDS_LATE,
    LONG_WHILE,
    REPLY_LOST,
    WHILE,
    WRITE_FAILS,
)
from .world import FarEnd

FAR_ENDS = [FarEnd(*options) for options in product([False, True], repeat=2)]
WITH_UNDOS = [FarEnd(*options) for options in product([False, True], repeat=3)]
SCENARIOS = {}


class Cast(NamedTuple):
    racing: list
    given: list = ()  # jobs that run first, one by one, each with a script of faults


class Scenario(NamedTuple):
    cast: object
    far: FarEnd
    bound: int
    faults: tuple

    def __str__(self):
        return f"{self.cast.__name__}[{self.far}]"

    def build(self):
        shop = Shop(memory_ledger(), self.far)
        return shop, self.cast(shop)


def scenario(far_ends, bound=2, faults=FAULTS):
    def register(cast):
        SCENARIOS.update({str(made): made for made in (Scenario(cast, far, bound, faults) for far in far_ends)})
        return cast

    return register


def settler(shop):
    return sweep(shop) if shop.far.looks_up else person(shop)


# Nodes.


@scenario([*FAR_ENDS, FarEnd(asks=True)])
def three_deliveries(shop):
    return Cast([chain("node", shop.node("a"))] * 3)


@scenario(FAR_ENDS)
def deliveries_and_a_person(shop):
    return Cast([chain("node", shop.node("a"))] * 2 + [person(shop)])


@scenario(FAR_ENDS)
def a_holder_frozen_before_its_send(shop):
    job = chain("node", shop.node("a"))
    return Cast([job, job], given=[(job, FREEZE, "pause"), (settler(shop),)])


@scenario(FAR_ENDS)
def a_changed_request(shop):
    node = shop.node("a")
    return Cast([chain("node", node), chain("node", node, amount=6), settler(shop)])


@scenario([FarEnd(dedupes=True), FarEnd(dedupes=True, looks_up=True)], 3, (REPLY_LOST, LANDS_LATE, WHILE, LONG_WHILE))
def the_window_runs_out(shop):
    job = chain("node", shop.node("a"))
    return Cast([job, job], given=[(job, DROPPED), (person(shop),)])


@scenario(FAR_ENDS)
def redo_and_prune(shop):
    job = chain("node", shop.node("a"))
    return Cast([job, redo(shop, "a"), prune()], given=[(job,)])


@scenario(FAR_ENDS)
def flags(shop):
    node = shop.node("a", flag=True)
    return Cast([chain("node", node), chain("node", node, a_flag=True), redo(shop, "a")])


# Tools.


@scenario(FAR_ENDS)
def three_turns(shop):
    guard = shop.tool()
    return Cast([TurnJob(guard, 1), TurnJob(guard, 2), TurnJob(guard, 3)])


@scenario(FAR_ENDS, faults=tuple(fault for fault in FAULTS if fault not in (WRITE_FAILS, ACK_LOST)))
def trimmed_turns(shop):
    guard = shop.tool()
    return Cast([TurnJob(guard, 1), TurnJob(guard, 2, trims=True), settler(shop)])


@scenario(FAR_ENDS)
def twin_calls_after_a_doubt(shop):
    guard = shop.tool()
    return Cast([TurnJob(guard, 2)] * 2 + [settler(shop)], given=[(TurnJob(guard, 1), DROPPED, WHILE)])


# Commit and rollback, by hand.


@scenario(WITH_UNDOS)
def a_rollback_and_a_retry(shop):
    node = shop.node("a", Reversible, flag=True)
    return Cast([chain("node", node)] * 2 + [chain("rollback", rollback_node(node))])


@scenario(WITH_UNDOS)
def a_rollback_and_a_person(shop):
    node = shop.node("a", Reversible)
    return Cast([chain("node", node), chain("rollback", rollback_node(node)), person(shop, bare=True)])


@scenario(WITH_UNDOS)
def a_commit_against_a_rollback(shop):
    node = shop.node("a", Isolated, flag=True)
    return Cast([chain("commit", node, commit_node(node)), chain("rollback", rollback_node(node))])


# Plans and mirrors.


def two_steps(shop, last=Reversible):
    return Plan([shop.node("a", Reversible, flag=True), shop.node("b", last, needs="a")])


@scenario(WITH_UNDOS)
def a_plan_delivered_twice(shop):
    return Cast([plan_job(two_steps(shop))] * 2)


@scenario(WITH_UNDOS)
def a_plan_against_its_mirror(shop):
    plan = Plan([shop.node("a", Reversible), shop.node("b", needs="a")])
    return Cast([plan_job(plan), plan_job(plan.mirror(), "mirror")])


@scenario(FAR_ENDS, 1)
def a_mirrored_job_is_brought_back(shop):
    plan = Plan([shop.node("a", Reversible), shop.node("b", needs="a")])
    mirror = plan_job(plan.mirror(), "mirror")
    return Cast([mirror, redo(shop, "ab"), plan_job(plan)], given=[(mirror,)])


@scenario(FAR_ENDS, 1)
def a_pruned_plan_is_mirrored(shop):
    plan = Plan([shop.node("a", Reversible)])
    return Cast([prune(), by_hand(shop), plan_job(plan.mirror(), "mirror")], given=[(plan_job(plan),)])
