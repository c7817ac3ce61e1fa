"""One version leaves an effect in some state, and the other carries it on."""

import pytest

from guardednodes import idempotency_key

A = idempotency_key("a", "1")
A_AGAIN = idempotency_key("a", "1", generation=1)


def test_a_done_effect_is_replayed_for_its_own_request_only(first, second, final_journal):
    first.deliver("plain")
    assert second.deliver("plain", "other")["receipts"] == ["rcpt-1"]
    assert second.deliver("plain", "third", basket={"item": "tea"}) == "KeyConflict"
    assert final_journal() == "+a"


def test_a_set_flag_skips_the_key_that_set_it_and_no_other(first, second, final_journal):
    first.deliver("plain")
    assert second.deliver("plain")["receipts"] == ["rcpt-1"]  # a replay would have added it again
    assert second.deliver("plain", order_id="2")["receipts"] == ["rcpt-1", "rcpt-2"]
    assert final_journal() == "+a +a2"


def test_a_failed_effect_is_tried_again_under_a_new_key(first, second, far, final_journal):
    assert first.deliver("plain", before={"+a": "refuse"}) == "Refused"
    assert second.resume("plain")["receipts"] == ["rcpt-1"]
    assert (final_journal(), far.keys) == ("+a", [A_AGAIN])


def test_an_effect_that_failed_on_a_persons_word_is_sent_under_the_same_key(first, second, far, final_journal):
    assert first.deliver("plain", before={"+a": "disconnect"}) == "ConnectionError"
    assert first.say_not_applied(A) == "failed"
    assert second.resume("plain")["receipts"] == ["rcpt-1"]
    assert (final_journal(), far.keys) == ("+a", [A])


def test_a_persons_word_that_it_failed_is_still_checked_at_the_far_end(first, second, final_journal):
    assert first.deliver("looks up", after={"+a": "disconnect"}) == "ConnectionError"
    assert first.say_not_applied(A) == "failed"
    assert second.resume("looks up")["receipts"] == ["rcpt-1"]
    assert final_journal() == "+a"


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_doubt_is_settled_by_reconcile(moment, first, second, final_journal):
    assert first.deliver("looks up", **{moment: {"+a": "disconnect"}}) == "ConnectionError"
    assert second.resume("looks up")["receipts"] == ["rcpt-1"]
    assert final_journal() == "+a"


def test_a_released_doubt_is_not_sent_again_since_nothing_says_that_it_had_its_key(released, today, final_journal):
    assert released.deliver("re-sends", after={"+a": "disconnect"}) == "ConnectionError"
    assert today.resume("re-sends") == "EffectInDoubt"
    today.say_applied(today.entries()[0]["id"], {"receipts": ["by hand"]})
    assert today.resume("re-sends")["receipts"] == ["by hand"]
    assert final_journal() == "+a"


def test_a_doubt_stops_the_run_until_a_person_settles_it(first, second, final_journal):
    assert first.deliver("plain", after={"+a": "disconnect"}) == "ConnectionError"
    assert second.resume("plain") == "EffectInDoubt"
    assert second.say_applied(A, {"receipts": ["by hand"]}) == "done"
    assert second.resume("plain")["receipts"] == ["by hand"]
    assert final_journal() == "+a"


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_killed_holder_is_known_to_be_dead_and_its_effect_is_looked_up(moment, first, second, final_journal):
    assert first.deliver("looks up", **{moment: {"+a": "kill"}}) == "killed"
    assert [entry["status"] for entry in second.entries()] == ["in_doubt"]
    assert second.resume("looks up")["receipts"] == ["rcpt-1"]
    assert final_journal() == "+a"


def test_a_redo_permits_one_repeat_under_a_new_key(first, second, far, final_journal):
    first.deliver("plain")
    assert first.redo(A) == ["done"]
    assert second.deliver("plain", "other")["receipts"] == ["rcpt-2"]
    assert first.deliver("plain", "third")["receipts"] == ["rcpt-2"]
    assert (final_journal(), far.keys) == ("+a +a", [A, A_AGAIN])


def test_a_pruned_effect_still_stops_a_repeat(first, second, final_journal):
    first.deliver("plain")
    assert first.prune() == 1
    assert second.deliver("plain", "other") == "LedgerError"
    assert final_journal() == "+a"


@pytest.mark.parametrize("id_of", ["the effect", "the undo"])
@pytest.mark.parametrize(("moment", "verdict"), [("before", "say_not_applied"), ("after", "say_applied")])
def test_an_undo_in_doubt_is_settled_by_a_person(moment, verdict, id_of, first, second, final_journal):
    first.deliver("reversible")
    assert first.deliver("rollback", **{moment: {"-a": "disconnect"}}) == "RollbackStuck"
    effect, undo = first.entries()
    assert (effect["status"], undo["status"], undo["parent"]) == ("undoing", "in_doubt", A)
    settled = getattr(second, verdict)(A if id_of == "the effect" else undo["id"])
    assert settled == ("done" if moment == "after" else "failed")
    assert second.resume("rollback")["a"] is False
    assert final_journal() == "+a -a"


def test_an_undo_in_doubt_holds_up_the_effect_and_its_rollback(first, second, far):
    first.deliver("reversible")
    assert first.deliver("rollback", after={"-a": "disconnect"}) == "RollbackStuck"
    assert second.deliver("reversible", "other") == "EffectUndone"
    assert second.resume("rollback") == "RollbackStuck"
    assert far.effects == ["+a", "-a"]


@pytest.mark.parametrize(("graph", "journal"), [("reversible", "+a"), ("rollback", "+a -a")])
def test_a_late_success_that_the_released_code_left_as_failed_is_a_doubt(
    graph, journal, released, today, final_journal
):
    assert released.succeed_late() == ["failed"]
    assert (today.prune(), today.survey()["open"], today.entries()[0]["status"]) == (0, ["a"], "in_doubt")
    today.deliver(graph)
    assert final_journal() == journal


def test_a_person_can_settle_a_late_success_that_the_released_code_left_as_failed(released, today, final_journal):
    released.succeed_late()
    today.say_applied_as_seen(today.entries()[0]["id"], {"receipts": ["by hand"]})
    assert (today.deliver("reversible")["receipts"], final_journal()) == (["by hand"], "+a")
