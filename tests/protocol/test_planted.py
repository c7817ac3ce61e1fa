"""The checker can fail: each of these faults is planted in the real code, one at a time, and is caught."""

import pytest
from support.planting import plant

from guardednodes._langgraph.agents import telling
from guardednodes._langgraph.plans import forward
from guardednodes._model import changes, predicates
from guardednodes._protocol import (
    attempt,
    commit,
    counting,
    custody,
    doubt,
    journal,
    lapse,
    marks,
    operator,
    outcome,
    pausing,
    pruning,
    reports,
    rollback,
    standing,
    stopping,
    take_back,
    tidying,
    transactional,
    turns,
    visit,
)

from .scenarios import SCENARIOS
from .search import search
from .story import Counterexample

DONE, ONCE, UNDO, AS_TYPED = "no false done", "once", "no wrong undo", "safe as typed"

# The function, what is replaced in it and by what, the scenario that shows it, and the invariant that breaks first.
PLANTED = {
    "a re-send needs no keyed sends": (
        attempt.resend_by,
        (' or SENDS.read(record) != "keyed"', ""),
        "dedupes_for_is_added[dedupes]",
        ONCE,
    ),
    "a send that never read its key counts as keyed": (
        reports.change_for,
        ("if is_unsettled and", "if False and"),
        "the_key_is_never_read[dedupes]",
        ONCE,
    ),
    "a look-up by a key that was never sent is believed": (
        doubt._look_up,
        ("and entry.was_key_read", "and False"),
        "a_look_up_by_key_is_added[looks_up]",
        ONCE,
    ),
    "an entry with no request is sent again with one": (
        visit._may_resend,
        (" or not is_first_request_known", ""),
        "a_request_is_added[dedupes]",
        AS_TYPED,
    ),
    "a re-send passes no gate": (
        visit._rounds,
        ("if refusal := ", "if refusal := None and "),
        "the_gate_closes[dedupes]",
        AS_TYPED,
    ),
    "a bare verdict may be about an earlier attempt": (
        predicates.has_had_two_doubts,
        ("record.attempts > 1 or ", ""),
        "two_people_give_bare_verdicts[plain]",
        ONCE,
    ),
    "a bare verdict may be from before its holder ended": (
        predicates.has_had_two_doubts,
        (" or record.doubts > 1", ""),
        "a_bare_verdict_on_a_holder_that_is_at_work[plain]",
        ONCE,
    ),
    "a younger ledger is believed": (
        visit._require_older_ledger,
        ("> step.began", "< 0"),
        "a_ledger_is_lost[plain]",
        AS_TYPED,
    ),
    "a doubt holds no other request": (
        turns.hold_for_doubts,
        ("elif is_doubt and", "elif False and"),
        "a_model_rewords_its_call[plain]",
        ONCE,
    ),
    "a failure on a person's word holds no other request": (
        predicates.may_stand_unknown,
        (" or rests_on_word(record)", ""),
        "a_model_rewords_its_call[looks_up]",
        ONCE,
    ),
    "a call that gave no result uses its slot up": (
        counting._first_free,
        (' and state == "answered"', ""),
        "a_request_is_made_twice_and_redelivered[plain]",
        ONCE,
    ),
    "a result that only a rival got uses its slot up": (
        telling.gave_no_result,
        ("_NO_RESULT in", "'nothing' in"),
        "one_call_is_run_twice[plain]",
        ONCE,
    ),
    "another line's call uses a slot up": (
        counting._first_free,
        ("it is Order.BEFORE and", "True and"),
        "a_request_is_made_twice_and_redelivered[plain]",
        ONCE,
    ),
    "twins share a slot": (
        counting._first_free,
        ("Order.BESIDE, Order.TOLD", "Order.TOLD,"),
        "twins_are_redelivered[plain]",
        "no false done",
    ),
    "a frozen call's result counts as the last that was told": (
        counting.note_result,
        (" and seen.records[id].key == key", ""),
        "a_frozen_call_is_told_a_result_that_was_replaced[dedupes+looks_up]",
        "progress",
    ),
    "a later turn joins nothing": (
        counting._sift,
        ("joinable.append(at)", "pass"),
        "a_call_comes_again_in_later_turns[plain]",
        ONCE,
    ),
    "a finished turn answers for a later one": (
        counting._was_in_view,
        ("message_in(it.outermost) in", "'nothing' in"),
        "a_call_comes_again_in_later_turns[plain]",
        "no false done",
    ),
    "a sub-agent joins the effect of one beside it": (
        counting._sift,
        ("elif not is_beside or", "elif True or"),
        "sub_agents_make_one_request[plain]",
        "no false done",
    ),
    "two sub-agents share what a stopped one left": (
        counting._was_taken_over,
        ("if it.place != count.place or", "if True or"),
        "a_sub_agents_effect_is_taken_over[looks_up]",
        "no false done",
    ),
    "sub-agents are told apart only by their outermost call": (
        counting._was_taken_over,
        ("if it.place != count.place or", "if it.outermost == count.outermost.id or"),
        "an_effect_is_taken_over_under_a_middle_agent[looks_up]",
        "no false done",
    ),
    "a stopped call loses its entry with its slot": (
        counting.place_call,
        ("_replace(is_lost=True)", "_replace(is_lost=True, askers={})"),
        "a_sub_agents_effect_is_taken_over[looks_up]",
        ONCE,
    ),
    "sub-agents' runs share a count": (
        counting._number,
        ("return number + 1", "return 1"),
        "sub_agents_make_one_request[plain]",
        "no false done",
    ),
    "an intent leaves no trail": (
        custody.CallWitness._marks,
        ("self._trail.missing(seen)", "[]"),
        "a_call_comes_again_in_later_turns[plain]",
        "nothing hidden",
    ),
    "a result has no owner": (
        visit._rounds,
        ("if not visit.may_see(record)", "if False"),
        "two_users_name_one_trip[plain]",
        AS_TYPED,
    ),
    "an undo has no owner": (
        take_back.cancel,
        (" and visits[record.id].may_see(record)", ""),
        "two_users_name_one_trip[plain]",
        AS_TYPED,
    ),
    "a changed request is sent again under on_change='keep'": (
        visit._rounds,
        ("not changed and _may_resend", "_may_resend"),
        "a_changed_request_is_kept_out[dedupes]",
        AS_TYPED,
    ),
    "a new do does not wait for an undo's second copy": (
        visit._hold_back,
        ("record.not_before > now", "False"),
        "an_undo_is_sent_twice_before_a_retry[repeatable]",
        UNDO,
    ),
    "a prune takes what a rollback still needs": (
        predicates.is_prunable,
        ("is_open(record) or ", ""),
        "a_prune_during_a_rollback[plain]",
        UNDO,
    ),
    "a conflict fails a plan": (
        forward.Forward._catching,
        ("KeyConflict | ", ""),
        "a_delivery_of_a_plan_has_another_request[plain]",
        AS_TYPED,
    ),
    "a commit's decision is not synced": (
        commit._commit,
        ("not in changed])", "not in changed], sync=False)"),
        "a_commit_then_a_rollback[plain]",
        DONE,
    ),
    "a rollback's decision is not synced": (
        rollback.claim,
        ("joined, marks)", "joined, marks, sync=False)"),
        "a_rollback_and_a_retry[plain]",
        DONE,
    ),
    "a verdict is not synced": (
        operator.resolve,
        ("else [entry])", "else [entry], sync=False)"),
        "deliveries_and_a_person[plain]",
        "progress",
    ),
    "an intent is not conditional on its needs": (
        attempt.attempt,
        ("[change], needs, marks", "[change], (), marks"),
        "a_plan_is_overtaken[plain]",
        DONE,
    ),
    "require_needs ignores the generation": (
        standing.require_needs,
        (" or record.key != key", ""),
        "a_plan_is_overtaken[plain]",
        DONE,
    ),
    "a success after an undo raises nothing": (
        outcome.record_success,
        ("if ended and (", "if False and ("),
        "a_rollback_and_a_retry[repeatable]",
        DONE,
    ),
    "a rollback closes without looking again": (
        rollback._close,
        ("if not all(map(_is_through, ours))", "if False"),
        "a_rollback_while_a_holder_is_out[plain]",
        "progress",
    ),
    "first_sent_at is always reset": (
        attempt.intent,
        ("record.first_sent_at if record.attempts and not new_key else now", "now"),
        "the_window_runs_out[dedupes]",
        ONCE,
    ),
    "a refusal always moves the key": (
        reports._fate_of_key,
        ("Event.KEY_KEPT", "Event.KEY_SPENT"),
        "a_holder_is_given_up[dedupes+looks_up]",
        ONCE,
    ),
    "a success after a rollback has closed raises no alert": (
        changes.alert_if_rolled_back,
        ("[Event.OUTLIVED]", "[]"),
        "an_effect_outlives_its_rollback[plain]",
        "nothing hidden",
    ),
    "an operator is not ready for a removed entry": (
        operator._look_at,
        ("seen.records.get(id)", "seen.records[id]"),
        "a_redo_against_a_rollback[plain]",
        "only our errors",
    ),
    "a dispute about another key is forgotten": (
        reports._if_suspect,
        (" or record.disputed not in (None, held.key)", ""),
        "two_holders_with_two_keys[dedupes+looks_up]",
        "nothing hidden",
    ),
    "a lapse that nobody wrote down is forgotten": (
        changes.outlasted,
        (".doubts) + 1", ".doubts)"),
        "a_doubt_that_was_never_written_down[plain]",
        DONE,
    ),
    "a re-send has no deadline": (
        attempt.attempt,
        ("resend_by(policy, held) if resent else None", "None"),
        "three_deliveries[dedupes]",
        ONCE,
    ),
    "an empty token claims any entry": (
        predicates.is_claimed_by,
        ("bool(token) and ", ""),
        "a_mirrored_job_is_brought_back[plain]",
        "progress",
    ),
    "a bare id is filed on the undo": (
        operator._to_settle,
        ("if as_seen is None and (", "if False and ("),
        "a_rollback_and_a_person[repeatable]",
        DONE,
    ),
    "an undo runs without its payloads": (
        rollback._lacks_payloads,
        ("    lacks_snapshot =", "    return False\n    lacks_snapshot ="),
        "a_pruned_plan_is_mirrored[plain]",
        UNDO,
    ),
    "a turn's marks are not conditional": (
        turns.origin_of,
        ("marks=marks)", "marks=[Mark(*mark[:2]) for mark in marks])"),
        "twin_calls_before_a_trimmed_turn[plain]",
        "no false done",
    ),
    "a later turn does not join a request that was held back": (
        turns._carries_over,
        ("may_stand or is_held_back", "may_stand"),
        "a_refused_turn_comes_again_after_the_next[plain]",
        ONCE,
    ),
    "a turn's marks are not synced": (
        turns.origin_of,
        ("marks=marks)", "marks=marks, sync=False)"),
        "two_turns[plain]",
        ONCE,
    ),
    "a lease lapses as soon as it has run out": (
        lapse._watch,
        ("seen.now - began >= lease / 2", "True"),
        "a_live_holder_in_an_outage[looks_up]",
        ONCE,
    ),
    "a rival takes a ledger that it can read for one that the holder can write": (
        lapse._watch,
        ('yield Write("probe", unchanged=overdue, sync=False)', "[]"),
        "a_live_holder_in_an_outage[looks_up]",
        ONCE,
    ),
    "a watch counts the time of a second outage": (
        lapse._watch,
        ("math.inf if is_late else ", ""),
        "a_live_holder_in_an_outage[plain]",
        ONCE,
    ),
    "an entry moves on before its undo is recorded": (
        rollback._undo,
        ('record))).status != "done":\n        if', 'record))).status == "":\n        if'),
        "two_rollbacks[repeatable]",
        UNDO,
    ),
    "an effect expires at once": (
        predicates.has_expired,
        (" + after", ""),
        "an_effect_expires[plain]",
        ONCE,
    ),
    "a key that the state holds is replayed": (
        marks.state_has_update,
        ("visit.held.get(key) is True", "False"),
        "a_flag_for_each_key[plain]",
        ONCE,
    ),
    "a commit that went unanswered is taken for done": (
        transactional.attempt_in_transaction,
        ("visit.lost_commits += 1", 'return Outcome("acted", {"a": "a#1"}, key)'),
        "three_transactions[plain]",
        DONE,
    ),
    "a transaction is not conditional on its needs": (
        transactional.attempt_in_transaction,
        ("needs, marks)\n\n", "(), marks)\n\n"),
        "a_plan_of_transactions_is_overtaken[plain]",
        DONE,
    ),
    "an old booking revives what was undone": (
        custody.CallWitness._objection,
        ("< custody.epoch(record)", "< 0"),
        "old_calls_run_again[plain]",
        ONCE,
    ),
    "an old cancel covers a new booking": (
        take_back.cancel,
        ("custody.made == met[record.id][0] and ", ""),
        "old_calls_run_again[plain]",
        UNDO,
    ),
    "an earlier turn revives what a later one took back": (
        custody.CallWitness._objection,
        ("custody.unwanted > journal.rank", "False"),
        "a_booking_is_redelivered_after_its_cancel[plain]",
        ONCE,
    ),
    "an earlier turn cancels a later one's booking": (
        take_back.cancel,
        ("custody.wanted <= rank", "True"),
        "a_cancel_is_redelivered_after_a_new_booking[plain]",
        UNDO,
    ),
    "a replay leaves no mark": (
        custody.CallWitness.on_replay,
        ("return marks if", "return [] if"),
        "another_thread_relies_on_a_failing_turn[plain]",
        UNDO,
    ),
    "a turn's rollback closes on entries that a power cut has reopened": (
        journal.close,
        ("changes, ended, marks", "changes, (), marks"),
        "a_turn_fails[plain]",
        "progress",
    ),
    "a turn's rollback closes on an entry that another worker has claimed again": (
        take_back.finish,
        ('record.decision == "rolling_back" for', "record.claim == claimed[1].get(record.id) for"),
        "a_rollback_is_claimed_again_just_before_its_turn_closes[plain]",
        "progress",
    ),
    "a model is told of a failure that rests on a person's word": (
        take_back._confirm_failures,
        ("rests_on_word(record)", "False"),
        "an_old_cancel_meets_a_failure_on_a_persons_word[looks_up]",
        DONE,
    ),
    "a turn's decision is not synced": (
        journal.decide,
        ("marks=marks)", "marks=marks, sync=False)"),
        "a_turn_fails[plain]",
        "only our errors",
    ),
    "a verdict takes a dead holder's thread off the list": (
        changes.move,
        ('record.status == "in_doubt" and "status" in moved', "False"),
        "two_threads_stop_on_one_entry[plain]",
        "nothing hidden",
    ),
    "a holder that was given up, and then meets an error, is taken to have gone on": (
        stopping.Minder.conclude,
        (", *self._doubted,", ","),
        "two_threads_stop_on_one_entry[plain]",
        "nothing hidden",
    ),
    "a result that is lacking is taken for an outage": (
        stopping.Minder.conclude,
        (" and not stopped_by", ""),
        "a_thread_stops_on_a_pruned_result[plain]",
        "nothing hidden",
    ),
    "a stop is not synced": (
        stopping.note,
        ("sync=event is not Event.WENT_ON", "sync=False"),
        "two_threads_stop_on_one_entry[plain]",
        "nothing hidden",
    ),
    "a thread that has gone on stays listed": (
        stopping.Minder.conclude,
        ("record.id in keeper.ids", "True"),
        "a_stopped_thread_is_delivered_twice[plain]",
        "progress",
    ),
    "pause returns at once": (
        pausing.pause,
        ("yield Sleep(NOTICE)", "pass"),
        "a_pause_during_a_delivery[plain]",
        "paused",
    ),
    "a pause is looked for only before the intent": (
        pausing.act_unless_paused,
        ("effect._replace(pauses=pauses)", "effect"),
        "a_pause_during_a_delivery[plain]",
        "paused",
    ),
    "a pause leaves no entry to list its thread on": (
        pausing.hold,
        ("if not record.version and", "if False and"),
        "a_pause_during_a_delivery[plain]",
        "nothing hidden",
    ),
    "a pause is a plan's failure": (
        forward.Forward._catching,
        ("if not is_failure(error) or", "if False or"),
        "a_pause_during_a_plan[plain]",
        "paused",
    ),
    "an open entry is erased": (
        pruning.erase,
        ("ids, is_erasable,", "ids, lambda *_: True,"),
        "an_erasure_among_deliveries[plain]",
        "nothing hidden",
    ),
    "an erasure leaves the key's parts": (
        pruning.erase,
        ('"parts": "[]", ', ""),
        "an_erasure_among_deliveries[plain]",
        "erased",
    ),
    "an erasure forgets what was done": (
        pruning.erase,
        ('"parts": "[]"', '"parts": "[]", "status": "failed"'),
        "an_erasure_among_deliveries[plain]",
        ONCE,
    ),
    "a turn's end is pruned while its results are listed as unread": (
        tidying.prune_ends,
        ("rewrite(changes)", "rewrite([])"),
        "a_turn_is_pruned_before_the_next[plain]",
        DONE,
    ),
}


@pytest.mark.parametrize("name", PLANTED)
@pytest.mark.slow
def test_a_planted_fault_is_caught(name, monkeypatch):
    function, edit, scenario, invariant = PLANTED[name]
    plant(monkeypatch, function, *edit)
    with pytest.raises(Counterexample) as caught:
        search(SCENARIOS[scenario])
    assert caught.value.invariant == invariant, caught.value


def test_a_failure_prints_a_shortest_schedule(monkeypatch):
    function, edit, scenario, _ = PLANTED["a re-send has no deadline"]
    plant(monkeypatch, function, *edit)
    with pytest.raises(Counterexample) as caught:
        search(SCENARIOS[scenario])
    lines = str(caught.value).splitlines()
    assert (lines[0], len(lines[2:])) == ("once: a#2 repeats a#1", 11)
    assert "REPLY LOST" in lines[4] and "a/resent" in lines[-3] and "A LONG WHILE PASSES" in lines[-2]
