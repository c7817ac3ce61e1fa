"""Who races with whom. Each cast is searched against each far end, up to its bound of disturbances."""

from datetime import timedelta
from itertools import product
from typing import NamedTuple

from guardednodes import Flags, Isolated, Plan, Reversible, commit_node, rollback_node
from guardednodes._model.machines import Event

from .agents import Agent
from .books import memory_ledger
from .calls import CallsJob, shell
from .jobs import Shop, TurnJob, chain, plan_job, resumed_on_a_younger_ledger, rewording
from .operators import dismiss, dismiss_thread, erase, give_results, pause, person, prune, prune_with_marks, redo, sweep
from .system import (
    CANCELLED,
    CRASH,
    CRASH_AFTER,
    DROPPED,
    FAULTS,
    FREEZE,
    LANDS_LATE,
    LONG_WHILE,
    OF_LEDGER,
    OF_SENDS,
    OUTAGE,
    POWER_CUT,
    REFUSED,
    REPLY_LOST,
    STEP,
    TURNED_AWAY,
    WHILE,
    WRITE_FAILS,
)
from .threads import checkpointed
from .world import EXPIRY, FarEnd

FAR_ENDS = [FarEnd(*options) for options in product([False, True], repeat=2)]
WITH_UNDOS = [FarEnd(*options) for options in product([False, True], repeat=3)]
DEDUPING = [far for far in FAR_ENDS if far.dedupes]
SCENARIOS = {}
NO_AMOUNT = float("nan")


class Cast(NamedTuple):
    """`given` jobs run first, one by one, each with a script of faults. One that is paused then races too."""

    racing: list
    given: list = ()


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


def scenario(far_ends, bound=1, faults=FAULTS):
    def register(cast):
        SCENARIOS.update({str(made): made for made in (Scenario(cast, far, bound, faults) for far in far_ends)})
        return cast

    return register


def settler(shop):
    return sweep(shop) if shop.far.looks_up else person(shop)


def frozen(job):
    return job, FREEZE, "pause"


def refusal(shop):
    return TURNED_AWAY if shop.far.dedupes else REFUSED


# Nodes.


@scenario([*FAR_ENDS, FarEnd(asks=True)], 2)
def three_deliveries(shop):
    return Cast([chain("node", shop.node("a"))] * 3)


@scenario(FAR_ENDS, 2)
def deliveries_and_a_person(shop):
    return Cast([chain("node", shop.node("a"))] * 2 + [person(shop)])


@scenario(FAR_ENDS, 2, (OUTAGE, REPLY_LOST))
def a_live_holder_in_an_outage(shop):
    job = chain("node", shop.node("a"))
    return Cast([job, person(shop)], given=[(job, STEP, STEP, "pause")])


@scenario(WITH_UNDOS, faults=(OUTAGE,))
def a_rollback_in_an_outage(shop):
    node = shop.node("a", Reversible)
    return Cast([chain("rollback", rollback_node(node))], given=[(chain("node", node), STEP, STEP, "pause")])


@scenario(FAR_ENDS)
def a_holder_is_given_up(shop):
    job = chain("node", shop.node("a"))
    return Cast([job, job], given=[frozen(job), (settler(shop), WHILE)])


@scenario(FAR_ENDS, faults=OF_SENDS)
def two_holders_are_given_up(shop):
    job = chain("node", shop.node("a", Reversible))
    return Cast([person(shop), job], given=[frozen(job), (person(shop),), frozen(job)])


@scenario(FAR_ENDS)
def two_holders_with_two_keys(shop):
    job = chain("node", shop.node("a", Reversible))
    given_up = [frozen(job), (settler(shop), WHILE), (settler(shop),)]
    return Cast([], given=[*given_up, (redo(shop, "a"),), *given_up])


@scenario(FAR_ENDS)
def a_refusal_while_a_holder_is_out(shop):
    node = shop.node("a")
    job = chain("node", node)
    given = [frozen(job), (person(shop),), (job, refusal(shop))]
    return Cast([chain("node", node, amount=6), redo(shop, "a")], given)


@scenario(FAR_ENDS)
def a_changed_request(shop):
    node = shop.node("a")
    return Cast([chain("node", node), chain("node", node, amount=6), settler(shop)])


@scenario(DEDUPING)
def a_changed_request_is_kept_out(shop):
    node = shop.node("a", on_change="keep")
    changed = chain("node", node, amount=6).unless(lambda intent: Event.RESENT in intent.events)
    return Cast([chain("node", node), changed])


@scenario(DEDUPING, 2, (REPLY_LOST, LANDS_LATE, WHILE, LONG_WHILE))
def the_window_runs_out(shop):
    job = chain("node", shop.node("a"))
    return Cast([job, job], given=[(job, DROPPED), (person(shop), WHILE)])


@scenario(FAR_ENDS, 2)
def redo_and_prune(shop):
    job = chain("node", shop.node("a"))
    return Cast([job, redo(shop, "a"), prune(shop)], given=[(job,)])


@scenario(FAR_ENDS)
def flags(shop):
    node = shop.node("a", flag=True)
    set_already = [chain("node", node, a_flag=True, thread=thread) for thread in "tu"]
    return Cast([chain("node", node), *set_already, redo(shop, "a")])


@scenario(FAR_ENDS)
def a_flag_for_each_key(shop):
    node = shop.node("a", Reversible, flag=Flags)
    return Cast([chain("node", node, node, node), chain("rollback", rollback_node(node), thread="u")])


@scenario(FAR_ENDS[:1], faults=tuple(fault for fault in FAULTS if fault != POWER_CUT))
def keys_through_a_rollback(shop):
    """A power cut could reopen the rollback, and a resume from the node after it would not come back to that."""
    node = shop.node("a", Reversible, flag=Flags)
    return Cast([chain("commit", node, rollback_node(node), node, node, commit_node(node))])


@scenario(FAR_ENDS, 2, (*OF_SENDS, FREEZE, POWER_CUT, WHILE, LONG_WHILE))
def an_effect_expires(shop):
    job = shop.function(expires_after=timedelta(seconds=EXPIRY))
    return Cast([job, job, prune(shop)], given=[(job, WHILE)])


# The obvious code.


def with_no_key(shop):
    return chain("node", shop.node("a", has_key=False, dedupes_for=None, reconcile=None))


@scenario([FarEnd(dedupes=True)], 2)
def dedupes_for_is_added(shop):
    return Cast([with_no_key(shop), chain("node", shop.node("a"))])


@scenario([FarEnd(looks_up=True), FarEnd(dedupes=True, looks_up=True)], 2, OF_SENDS)
def a_look_up_by_key_is_added(shop):
    """A holder that is killed can't say that it sent no key, so there the look-up is a false declaration."""
    return Cast([with_no_key(shop), chain("node", shop.node("a"))])


@scenario([FarEnd(dedupes=True)], 2, OF_SENDS)
def the_key_is_never_read(shop):
    return Cast([chain("node", shop.node("a", has_key=False))] * 2)


@scenario(DEDUPING)
def a_request_is_added(shop):
    later = chain("node", shop.node("a")).unless(lambda intent: Event.RESENT in intent.events)
    return Cast([later], given=[(chain("node", shop.node("a", request=())), REPLY_LOST)])


@scenario(DEDUPING, 2)
def the_gate_closes(shop):
    closed = chain("node", shop.node("a", check=lambda state: False)).unless(lambda intent: True)
    return Cast([chain("node", shop.node("a")), closed])


@scenario(FAR_ENDS, 2, (*OF_SENDS, CRASH, FREEZE, OUTAGE))
def two_people_give_bare_verdicts(shop):
    job = chain("node", shop.node("a"))
    return Cast([person(shop, bare=True), job], given=[(job, DROPPED), (person(shop, bare=True), STEP, "pause")])


@scenario(FAR_ENDS, 2, (OUTAGE, REPLY_LOST, LANDS_LATE))
def a_bare_verdict_on_a_holder_that_is_at_work(shop):
    return Cast([person(shop, bare=True)], given=[(chain("node", shop.node("a")), STEP, STEP, "pause")])


@scenario(FAR_ENDS[:1])
def a_ledger_is_lost(shop):
    job = chain("node", shop.node("a"))
    return Cast([resumed_on_a_younger_ledger(shop.guards["a"]), job])


@scenario(FAR_ENDS, 2, (*OF_SENDS, POWER_CUT))
def a_model_rewords_its_call(shop):
    return Cast([rewording(shop.tool()), person(shop)])


@scenario(FAR_ENDS[:3])
def two_users_name_one_trip(shop):
    agent = Agent(shop, shared=False)
    return Cast([agent.turn(1, "a"), agent.turn(2, "a, cancel", thread="u")])


@scenario(FAR_ENDS[:1], faults=())
def a_delivery_of_a_plan_has_another_request(shop):
    plan = undoable_plan(shop)
    other = plan_job(plan, amount=6)
    other.may_decide = False
    return Cast([other], given=[(plan_job(plan), *[STEP] * 5, "pause")])


# Transactions.


@scenario(FAR_ENDS[:1], 2)
def three_transactions(shop):
    return Cast([shop.use_transactions().function()] * 3 + [redo(shop, "a")])


@scenario(FAR_ENDS[:1])
def a_transaction_against_its_rollback(shop):
    node = shop.use_transactions().node("a", Reversible, flag=True)
    return Cast([chain("node", node)] + [chain("rollback", rollback_node(node))] * 2)


@scenario(FAR_ENDS[:1])
def a_plan_of_transactions_is_overtaken(shop):
    plan = undoable_plan(shop.use_transactions())
    return Cast([plan_job(plan)] * 2 + [plan_job(plan, amount=NO_AMOUNT)])


# Tools.


@scenario(FAR_ENDS)
def three_turns(shop):
    guard = shop.tool()
    return Cast([TurnJob(guard, 1), TurnJob(guard, 2), TurnJob(guard, 3)])


@scenario(FAR_ENDS, faults=tuple(fault for fault in FAULTS if fault not in OF_LEDGER))
def trimmed_turns(shop):
    """With a ledger that fails as a result is returned, a trimmed turn leaves no trace: a stated limit."""
    guard = shop.tool()
    return Cast([TurnJob(guard, 1), TurnJob(guard, 2, trims=True), settler(shop)])


@scenario(FAR_ENDS[:1], 2, faults=(POWER_CUT, CRASH_AFTER, REPLY_LOST))
def two_turns(shop):
    guard = shop.tool()
    return Cast([TurnJob(guard, 1), TurnJob(guard, 2)])


@scenario(FAR_ENDS[:1])
def a_refused_turn_comes_again_after_the_next(shop):
    guard = shop.tool()
    return Cast([TurnJob(guard, 1, is_late=True)], given=[(TurnJob(guard, 1), REFUSED), (TurnJob(guard, 2),)])


@scenario(FAR_ENDS[:1], 2, faults=(CRASH,))
def twin_calls_before_a_trimmed_turn(shop):
    guard = shop.tool()
    return Cast([TurnJob(guard, 1)] * 2 + [TurnJob(guard, 2, trims=True)])


@scenario(FAR_ENDS, 2, faults=())
def twin_calls_after_a_doubt(shop):
    guard = shop.tool()
    return Cast([TurnJob(guard, 2)] * 2 + [settler(shop)], given=[(TurnJob(guard, 1), DROPPED, WHILE)])


@scenario(FAR_ENDS)
def a_request_is_made_twice_and_redelivered(shop):
    guard = shell(shop)
    return Cast([CallsJob(guard, (1, 1), delivery=n, notes_failures=False) for n in (1, 2)])


@scenario(FAR_ENDS[:1])
def twins_are_redelivered(shop):
    guard = shell(shop)
    return Cast([CallsJob(guard, (2,), delivery=2)], given=[(CallsJob(guard, (2,)), REPLY_LOST)])


@scenario(FAR_ENDS[:1])
def one_call_is_run_twice(shop):
    return Cast([CallsJob(shell(shop), (1, 1))] * 2)


@scenario(DEDUPING[1:], faults=OF_LEDGER)
def a_frozen_call_is_told_a_result_that_was_replaced(shop):
    guard, waits = shell(shop), (settler(shop), WHILE)
    refused = (CallsJob(guard, (1,), delivery=2), REFUSED, STEP, STEP, "pause")
    under_a_new_key = [*[waits] * 3, (CallsJob(guard, (1,), delivery=3), REPLY_LOST)]
    return Cast([], given=[frozen(CallsJob(guard, (1, 1))), waits, waits, refused, *under_a_new_key])


@scenario(FAR_ENDS)
def a_call_comes_again_in_later_turns(shop):
    first = CallsJob(guard := shell(shop), (1,), turn=1)
    return Cast([first, CallsJob(guard, (1,), turn=2, follows=first), CallsJob(guard, (1,), turn=3)])


@scenario(FAR_ENDS[:1])
def sub_agents_make_one_request(shop):
    guard = shell(shop)
    return Cast([CallsJob(guard, (2, 1), delegates=True)])


@scenario(FAR_ENDS[:1])
def sub_agents_are_redelivered(shop):
    first, again = (CallsJob(guard, (1, 1), delivery=n, delegates=True) for guard in [shell(shop)] for n in (1, 2))
    return Cast([again], given=[(first,)])


def taken_over(shop, **options):
    """A sub-agent in other words joins what a stopped one has left, and then that one comes too."""
    guard, options = shell(shop), {"delegates": True, **options}
    again = CallsJob(guard, (1, 1), delivery=2, words="ba", **options)
    return Cast([again], given=[(CallsJob(guard, (1,), words="a", **options), REPLY_LOST, CRASH_AFTER)])


@scenario(FAR_ENDS[1:2], faults=OF_SENDS)
def a_sub_agents_effect_is_taken_over(shop):
    return taken_over(shop)


@scenario(FAR_ENDS[1:2], faults=OF_SENDS)
def an_effect_is_taken_over_under_a_middle_agent(shop):
    return taken_over(shop, is_middle=True)


# Tool calls that are taken back.

SOME_UNDOS = [FarEnd(), FarEnd(dedupes=True), FarEnd(looks_up=True), FarEnd(repeatable=True)]


@scenario(SOME_UNDOS)
def old_calls_run_again(shop):
    agent = Agent(shop)
    book, cancel = agent.bare("a", 1), agent.bare("cancel", 2)
    return Cast([book, cancel, agent.bare("a", 3)], given=[(book,), (cancel,)])


@scenario(SOME_UNDOS)
def a_cancel_against_a_booking(shop):
    agent = Agent(shop)
    return Cast([agent.bare("a", 1), agent.bare("cancel", 2)])


@scenario(SOME_UNDOS[:1])
def a_booking_is_redelivered_after_its_cancel(shop):
    agent = Agent(shop)
    return Cast([agent.turn(2, "cancel"), agent.turn(1, "a", delivery=2)], given=[(agent.turn(1, "a"),)])


@scenario(SOME_UNDOS[:1])
def a_cancel_is_redelivered_after_a_new_booking(shop):
    agent = Agent(shop)
    return Cast([agent.turn(2, "a"), agent.turn(1, "cancel", delivery=2)], given=[(agent.turn(1, "a, cancel"),)])


@scenario(SOME_UNDOS)
def a_turn_fails(shop):
    return Cast([Agent(shop, "ab").turn(1, "a, b fail")])


@scenario(DEDUPING[:1])
def a_turn_sends_again_and_fails(shop):
    agent = Agent(shop)
    return Cast([agent.turn(1, "a, a, fail", delivery=2)], given=[(agent.turn(1, "a"), *[STEP] * 9, CRASH)])


@scenario(SOME_UNDOS[:1])
def a_call_fails_after_its_turn_was_rolled_back(shop):
    """Two deliveries share the AI message, and the slower one has yet to report its own failed call."""
    agent = Agent(shop)
    return Cast([], given=[(agent.turn(1, "a"), REFUSED, STEP, STEP, "pause"), (agent.turn(1, "fail"),)])


@scenario(SOME_UNDOS[:1])
def a_turn_fails_with_an_undo_out_of_reach(shop):
    return Cast([Agent(shop, "ab", out_of_reach="b").turn(1, "a, b fail")])


@scenario(SOME_UNDOS[:1])
def a_turn_fails_after_its_cancel(shop):
    agent = Agent(shop)
    return Cast([agent.turn(2, "cancel, fail")], given=[(agent.turn(1, "a"),)])


@scenario(SOME_UNDOS[:1])
def a_failing_turn_is_delivered_twice(shop):
    return Cast([Agent(shop).turn(1, "a fail")] * 2)


@scenario(SOME_UNDOS[:2])
def another_thread_relies_on_a_failing_turn(shop):
    agent = Agent(shop)
    return Cast([agent.turn(1, "a, fail"), agent.turn(2, "a", thread="u")])


@scenario(SOME_UNDOS[:1])
def a_new_message_follows_a_failing_turn(shop):
    agent = Agent(shop)
    return Cast([agent.turn(1, "a, fail"), agent.turn(2, "a")])


@scenario(SOME_UNDOS[:1], faults=OF_SENDS)
def a_turn_fails_while_a_holder_is_out(shop):
    agent = Agent(shop)
    return Cast([agent.turn(1, "fail", delivery=2), person(shop)], given=[frozen(agent.turn(1, "a"))])


@scenario([FarEnd(looks_up=True)])
def an_old_cancel_meets_a_failure_on_a_persons_word(shop):
    agent = Agent(shop)
    cancel = agent.bare("cancel", 1)
    return Cast([cancel], given=[(cancel,), (agent.bare("a", 2), LANDS_LATE), (person(shop),)])


@scenario(SOME_UNDOS[:1], faults=(CRASH,))
def a_rollback_is_claimed_again_just_before_its_turn_closes(shop):
    agent = Agent(shop, "ab")
    return Cast([agent.turn(2, "b")], given=[(agent.turn(1, "a"), REFUSED, *[STEP] * 13, "pause")])


# Commit and rollback, by hand.


@scenario(WITH_UNDOS)
def a_rollback_and_a_retry(shop):
    node = shop.node("a", Reversible, flag=True)
    return Cast([chain("node", node)] * 2 + [chain("rollback", rollback_node(node))])


@scenario(WITH_UNDOS)
def a_rollback_and_a_person(shop):
    node = shop.node("a", Reversible)
    racing = [chain("rollback", rollback_node(node)), person(shop, bare=True)]
    return Cast(racing, given=[(chain("node", node), REPLY_LOST)])


@scenario(FAR_ENDS, faults=(REFUSED,))
def a_doubt_that_was_never_written_down(shop):
    node = shop.node("a", Reversible)
    racing = [chain("rollback", rollback_node(node)), person(shop, bare=True)]
    return Cast(racing, given=[(chain("node", node), STEP, STEP, STEP, FREEZE, "pause")])


@scenario([FarEnd(repeatable=True)], 2, faults=(POWER_CUT, WRITE_FAILS))
def two_rollbacks(shop):
    node = shop.node("a", Reversible)
    rollback = chain("rollback", rollback_node(node))
    return Cast([rollback, rollback], given=[(chain("node", node),)])


@scenario([FarEnd(repeatable=True)])
def an_undo_is_sent_twice_before_a_retry(shop):
    node = shop.node("a", Reversible)
    job, rollback = chain("node", node), chain("rollback", rollback_node(node))
    return Cast([rollback, job], given=[(job,), (rollback, LANDS_LATE)])


@scenario(FAR_ENDS[:1])
def a_prune_during_a_rollback(shop):
    node = shop.node("a", Reversible)
    return Cast([prune(shop), chain("rollback", rollback_node(node))], given=[(chain("node", node),)])


@scenario(FAR_ENDS[:1])
def a_redo_against_a_rollback(shop):
    return Cast([chain("rollback", rollback_node(shop.node("a", Reversible))), redo(shop, "a")])


@scenario(FAR_ENDS)
def a_commit_then_a_rollback(shop):
    node = shop.node("a", Reversible)
    return Cast([chain("rollback", rollback_node(node))], given=[(chain("commit", node, commit_node(node)),)])


@scenario(WITH_UNDOS)
def a_commit_against_a_rollback(shop):
    node = shop.node("a", Isolated, flag=True)
    return Cast([chain("commit", node, commit_node(node)), chain("rollback", rollback_node(node))])


@scenario(WITH_UNDOS)
def a_rollback_while_a_holder_is_out(shop):
    node = shop.node("a", Reversible)
    given = [frozen(chain("node", node)), (settler(shop), WHILE), (settler(shop),)]
    return Cast([chain("rollback", rollback_node(node)), prune(shop)], given)


@scenario(FAR_ENDS)
def an_effect_outlives_its_rollback(shop):
    node = shop.node("a", Reversible)
    rollback = chain("rollback", rollback_node(node))
    given = [frozen(chain("node", node)), (person(shop),), (rollback,)]
    return Cast([rollback, chain("commit", commit_node(node)), dismiss(shop)], given)


@scenario(FAR_ENDS, faults=OF_SENDS)
def two_holders_outlive_a_rollback(shop):
    node = shop.node("a", Reversible)
    given_up = [frozen(chain("node", node)), (person(shop),)]
    return Cast([], given=[*given_up, *given_up, (chain("rollback", rollback_node(node)),)])


@scenario(WITH_UNDOS, faults=OF_SENDS)
def a_rollback_after_a_refused_retry(shop):
    node = shop.node("a", Reversible)
    given = [frozen(chain("node", node)), (person(shop),), (chain("node", node), refusal(shop))]
    return Cast([chain("rollback", rollback_node(node))], given)


@scenario(FAR_ENDS)
def a_committed_effect_is_redone(shop):
    node = shop.node("a", Reversible)
    job = chain("commit", node, commit_node(node))
    return Cast([job, job], given=[(job,), (redo(shop, "a"),)])


@scenario(FAR_ENDS)
def a_redo_before_the_decision(shop):
    node = shop.node("a", Isolated)
    racing = [chain("node", node), chain("commit", commit_node(node)), chain("rollback", rollback_node(node))]
    return Cast(racing, given=[(chain("node", node),), (redo(shop, "a"),)])


@scenario(FAR_ENDS)
def a_stage_is_redone(shop):
    node = shop.node("a", Isolated)
    job = chain("commit", node, commit_node(node))
    return Cast([job, redo(shop, "a")], given=[(job,), (redo(shop, "a"),)])


# Plans and mirrors.


def undoable_plan(shop):
    return Plan([shop.node("a", Reversible, flag=True), shop.node("b", Reversible, needs="a")])


def shipped_plan(shop):
    return Plan([shop.node("a", Reversible), shop.node("b", needs="a", flag=True)])


def parallel_plan(shop):
    a, b, c = shop.node("a", Reversible), shop.node("b", Isolated, flag=True), shop.node("c", needs="ab")
    return Plan({a: [], b: [], c: [a, b]})


@scenario(WITH_UNDOS)
def a_plan_delivered_twice(shop):
    return Cast([plan_job(undoable_plan(shop))] * 2)


@scenario(FAR_ENDS, faults=())
def a_plan_is_overtaken(shop):
    """The delivery with no usable request fails at its first step, and rolls back whatever it finds."""
    plan = undoable_plan(shop)
    return Cast([plan_job(plan)] * 2 + [plan_job(plan, amount=NO_AMOUNT)])


@scenario(WITH_UNDOS)
def a_plan_against_its_mirror(shop):
    plan = shipped_plan(shop)
    return Cast([plan_job(plan), plan_job(plan.mirror(), "mirror")])


@scenario(FAR_ENDS)
def a_parallel_plan_against_its_mirror(shop):
    plan = parallel_plan(shop)
    return Cast([plan_job(plan), plan_job(plan.mirror(), "mirror")])


@scenario(FAR_ENDS)
def a_mirrored_job_is_brought_back(shop):
    plan = shipped_plan(shop)
    mirror = plan_job(plan.mirror(), "mirror")
    return Cast([mirror, redo(shop, "ab"), plan_job(plan)], given=[(mirror,)])


@scenario(FAR_ENDS)
def a_pruned_plan_is_mirrored(shop):
    plan = Plan([shop.node("a", Reversible)])
    return Cast([prune(shop), give_results(shop), plan_job(plan.mirror(), "mirror")], given=[(plan_job(plan),)])


# Stopped threads.


def two_threads(shop):
    node = shop.node("a")
    return [checkpointed(chain("node", node, thread=thread)) for thread in "tu"]


@scenario([FarEnd(), FarEnd(dedupes=True, looks_up=True), FarEnd(asks=True)], 2)
def two_threads_stop_on_one_entry(shop):
    return Cast([*two_threads(shop), settler(shop)])


@scenario(FAR_ENDS[:1], 2)
def a_stopped_thread_is_delivered_twice(shop):
    job, other = two_threads(shop)
    return Cast([job, job, person(shop)], given=[(job, DROPPED), (other,)])


@scenario(FAR_ENDS[:1])
def a_thread_stops_on_a_second_attempt(shop):
    job, other = two_threads(shop)
    return Cast([other, dismiss_thread(shop, "u")], given=[(job, DROPPED), (other,), (person(shop),), (job, DROPPED)])


@scenario(FAR_ENDS[:1])
def a_stopped_thread_is_resumed_and_cancelled(shop):
    job, _ = two_threads(shop)
    return Cast([job, dismiss_thread(shop, "t")], given=[(job, DROPPED), (person(shop),), (job, CANCELLED)])


@scenario(FAR_ENDS[:1])
def a_thread_stops_on_a_pruned_result(shop):
    job, other = two_threads(shop)
    return Cast([other, prune(shop), give_results(shop)], given=[(job,)])


@scenario(WITH_UNDOS[:2])
def a_thread_stops_in_its_rollback(shop):
    node = shop.node("a", Reversible)
    rollback = checkpointed(chain("rollback", rollback_node(node)))
    return Cast([rollback, person(shop)], given=[(checkpointed(chain("node", node)),)])


# Pauses.


@scenario(FAR_ENDS, 2, (REPLY_LOST, CRASH, FREEZE, *OF_LEDGER))
def a_pause_during_a_delivery(shop):
    return Cast([checkpointed(chain("node", shop.node("a"))), pause(shop, "a")])


@scenario(DEDUPING, 2, (REPLY_LOST, POWER_CUT))
def a_pause_during_a_resend(shop):
    job = checkpointed(chain("node", shop.node("a")))
    return Cast([job, pause(shop)], given=[(job, DROPPED)])


@scenario(FAR_ENDS[:1], 2, (DROPPED, REPLY_LOST))
def a_pause_during_a_transaction(shop):
    return Cast([checkpointed(chain("node", shop.use_transactions().node("a"))), pause(shop, "a")])


@scenario(FAR_ENDS[:1], 2, ())
def a_pause_during_a_plan(shop):
    job = checkpointed(plan_job(Plan([shop.node("a", Reversible), shop.node("b", Reversible, needs="a")])))
    job.never_fails = True
    return Cast([job, pause(shop, "b")])


@scenario(WITH_UNDOS[:2], 2, (REPLY_LOST, CRASH))
def a_pause_during_a_rollback(shop):
    node = shop.node("a", Reversible)
    return Cast([checkpointed(chain("rollback", rollback_node(node))), pause(shop, "a:undo")], [(chain("node", node),)])


@scenario(FAR_ENDS[:1])
def a_tool_call_is_paused(shop):
    return Cast([CallsJob(shell(shop), (1, 1)), pause(shop, "a")])


# Erasure, and the pruning of marks.


@scenario(FAR_ENDS, 2)
def an_erasure_among_deliveries(shop):
    job = chain("node", shop.node("a", flag=True))
    return Cast([job, job, erase(shop)])


@scenario(FAR_ENDS[:1], 2, (REFUSED, CRASH, POWER_CUT))
def an_erasure_a_prune_and_a_redo(shop):
    job = chain("node", shop.node("a"))
    return Cast([prune(shop), erase(shop), redo(shop, "a"), job], given=[(job,)])


@scenario(FAR_ENDS[:1], 2, (WHILE,))
def an_erased_effect_expires(shop):
    job = shop.function(expires_after=timedelta(seconds=EXPIRY))
    return Cast([job], given=[(job,), (erase(shop), WHILE)])


@scenario(FAR_ENDS[:1])
def an_erasure_during_a_rollback(shop):
    node = shop.node("a", Reversible)
    return Cast([erase(shop), chain("rollback", rollback_node(node))], given=[(chain("node", node),)])


@scenario(FAR_ENDS[:1])
def a_turn_is_erased_and_redelivered(shop):
    first, again = (CallsJob(guard, (1, 1), delivery=n) for guard in [shell(shop)] for n in (1, 2))
    return Cast([erase(shop), again], given=[(first,)])


@scenario(FAR_ENDS[:1])
def a_turn_is_pruned_and_redelivered(shop):
    first, again = (CallsJob(guard, (1, 1), delivery=n) for guard in [shell(shop)] for n in (1, 2))
    return Cast([prune_with_marks(shop), again], given=[(first,)])


@scenario(FAR_ENDS[:1])
def a_turn_is_pruned_before_the_next(shop):
    first, later = (CallsJob(guard, (1,), turn=n) for guard in [shell(shop)] for n in (1, 2))
    return Cast([prune_with_marks(shop), later], given=[(first,)])
