"""A release leaves an effect in some state, and today's code carries it on after a migration."""

import pytest

from guardednodes import idempotency_key

A = idempotency_key("a", "1")
A_AGAIN = idempotency_key("a", "1", generation=1)


def test_a_done_effect_is_replayed_for_its_own_request_only(released, upgraded, final_journal):
    released.deliver("plain")
    assert upgraded.deliver("plain", "other")["receipts"] == ["rcpt-1"]
    assert upgraded.deliver("plain", "third", basket={"item": "tea"}) == "KeyConflict"
    assert final_journal() == "+a"


def test_a_set_flag_skips_the_key_that_set_it_and_no_other(released, upgraded, final_journal):
    released.deliver("plain")
    assert upgraded.deliver("plain")["receipts"] == ["rcpt-1"]  # a replay would have added it again
    assert upgraded.deliver("plain", order_id="2")["receipts"] == ["rcpt-1", "rcpt-2"]
    assert final_journal() == "+a +a2"


def test_a_failed_effect_is_tried_again_under_a_new_key(released, upgraded, far, final_journal):
    assert released.deliver("plain", before={"+a": "refuse"}) == "Refused"
    assert upgraded.resume("plain")["receipts"] == ["rcpt-1"]
    assert (final_journal(), far.keys) == ("+a", [A_AGAIN])


def test_an_effect_that_failed_on_a_persons_word_is_sent_under_the_same_key(released, upgraded, far, final_journal):
    assert released.deliver("plain", before={"+a": "disconnect"}) == "ConnectionError"
    assert released.say_not_applied(A) == "failed"
    assert upgraded.resume("plain")["receipts"] == ["rcpt-1"]
    assert (final_journal(), far.keys) == ("+a", [A])


def test_a_persons_word_that_it_failed_is_still_checked_at_the_far_end(released, upgraded, final_journal):
    assert released.deliver("looks up", after={"+a": "disconnect"}) == "ConnectionError"
    assert released.say_not_applied(A) == "failed"
    assert upgraded.resume("looks up")["receipts"] == ["rcpt-1"]
    assert final_journal() == "+a"


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_doubt_is_settled_by_reconcile(moment, released, upgraded, final_journal):
    assert released.deliver("looks up", **{moment: {"+a": "disconnect"}}) == "ConnectionError"
    assert upgraded.resume("looks up")["receipts"] == ["rcpt-1"]
    assert final_journal() == "+a"


def test_a_released_doubt_is_not_sent_again_since_nothing_says_that_it_had_its_key(released, upgraded, final_journal):
    assert released.deliver("re-sends", after={"+a": "disconnect"}) == "ConnectionError"
    assert upgraded.resume("re-sends") == "EffectInDoubt"
    upgraded.say_applied(upgraded.entries()[0]["id"], {"receipts": ["by hand"]})
    assert upgraded.resume("re-sends")["receipts"] == ["by hand"]
    assert final_journal() == "+a"


def test_a_doubt_stops_the_run_until_a_person_settles_it(released, upgraded, final_journal):
    assert released.deliver("plain", after={"+a": "disconnect"}) == "ConnectionError"
    assert upgraded.resume("plain") == "EffectInDoubt"
    assert upgraded.say_applied(A, {"receipts": ["by hand"]}) == "done"
    assert upgraded.resume("plain")["receipts"] == ["by hand"]
    assert final_journal() == "+a"


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_killed_holder_is_known_to_be_dead_and_its_effect_is_looked_up(moment, released, upgraded, final_journal):
    assert released.deliver("looks up", **{moment: {"+a": "kill"}}) == "killed"
    assert [entry["status"] for entry in upgraded.entries()] == ["in_doubt"]
    assert upgraded.resume("looks up")["receipts"] == ["rcpt-1"]
    assert final_journal() == "+a"


def test_a_redo_permits_one_repeat_under_a_new_key(released, upgraded, far, final_journal):
    released.deliver("plain")
    assert released.redo(A) == ["done"]
    assert upgraded.deliver("plain", "other")["receipts"] == ["rcpt-2"]
    assert upgraded.deliver("plain", "third")["receipts"] == ["rcpt-2"]
    assert (final_journal(), far.keys) == ("+a +a", [A, A_AGAIN])


def test_a_pruned_effect_still_stops_a_repeat(released, upgraded, final_journal):
    released.deliver("plain")
    assert released.prune() == 1
    assert upgraded.deliver("plain", "other") == "LedgerError"
    assert final_journal() == "+a"


@pytest.mark.parametrize("id_of", ["the effect", "the undo"])
@pytest.mark.parametrize(("moment", "verdict"), [("before", "say_not_applied"), ("after", "say_applied")])
def test_an_undo_in_doubt_is_settled_by_a_person(moment, verdict, id_of, released, upgraded, final_journal):
    released.deliver("reversible")
    assert released.deliver("rollback", **{moment: {"-a": "disconnect"}}) == "RollbackStuck"
    effect, undo = released.entries()
    assert (effect["status"], undo["status"], undo["parent"]) == ("undoing", "in_doubt", A)
    settled = getattr(upgraded, verdict)(A if id_of == "the effect" else undo["id"])
    assert settled == ("done" if moment == "after" else "failed")
    assert upgraded.resume("rollback")["a"] is False
    assert final_journal() == "+a -a"


def test_an_undo_in_doubt_holds_up_the_effect_and_its_rollback(released, upgraded, far):
    released.deliver("reversible")
    assert released.deliver("rollback", after={"-a": "disconnect"}) == "RollbackStuck"
    assert upgraded.deliver("reversible", "other") == "EffectUndone"
    assert upgraded.resume("rollback") == "RollbackStuck"
    assert far.effects == ["+a", "-a"]


@pytest.mark.parametrize("release", ["18bcd07"])
@pytest.mark.parametrize(("graph", "journal"), [("reversible", "+a"), ("rollback", "+a -a"), ("by hand", "+a")])
def test_a_late_success_that_the_first_release_left_as_failed_is_a_doubt(
    graph, journal, released, today, final_journal
):
    assert released.succeed_late() == ["failed"]
    today.command("migrate")
    assert (today.prune(), today.survey()["open"], today.entries()[0]["status"]) == (0, ["a"], "in_doubt")
    if graph == "by hand":
        today.say_applied_as_seen(A, {"receipts": ["by hand"]})
        assert today.deliver("reversible")["receipts"] == ["by hand"]
    else:
        today.deliver(graph)
    assert final_journal() == journal


@pytest.mark.parametrize("release", ["58f53c8"])
def test_threads_that_were_stopped_stay_listed_until_they_go_on(released, upgraded, final_journal):
    assert released.deliver("plain", after={"+a": "kill"}) == "killed"
    assert released.deliver("plain", "other") == "EffectInDoubt"
    assert released.stopped_threads() == upgraded.stopped_threads() == ["other", "t"]
    upgraded.say_applied(A, {"receipts": ["by hand"]})
    upgraded.resume("plain")
    assert upgraded.stopped_threads() == ["other"]
    upgraded.resume("plain", thread="other")
    assert (upgraded.stopped_threads(), final_journal()) == ([], "+a")
