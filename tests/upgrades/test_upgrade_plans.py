"""A release leaves a plan or its mirror part of the way, and today's code carries it on after a migration."""

import pytest

from guardednodes import idempotency_key


@pytest.fixture(params=["resumed", "delivered_again"])
def carry_on(request, upgraded):
    """From the checkpoint, or from the ledger alone."""
    return upgraded.resume if request.param == "resumed" else lambda graph: upgraded.deliver(graph, "other")


def test_a_plan_killed_in_its_rollback_finishes_the_rollback(released, carry_on, final_journal):
    assert released.deliver("plan", before={"+c": "refuse"}, after={"-b": "kill"}) == "killed"
    assert carry_on("plan") == "RolledBack"
    assert final_journal() == "+a +b -b -a"


def test_a_plan_that_was_rolled_back_is_tried_again_under_new_keys(released, upgraded, far, final_journal):
    assert released.deliver("plan", before={"+c": "refuse"}) == "RolledBack"
    assert upgraded.resume("plan") == "RolledBack"
    assert upgraded.deliver("plan")["c"] is True
    assert final_journal() == "+a +b -b -a +a +b +c"
    assert far.keys[4:] == [idempotency_key(name, "1", generation=1) for name in "abc"]


def test_an_unfinished_commit_makes_the_promote_that_it_owes(released, upgraded, carry_on, final_journal):
    assert released.deliver("staging plan", before={"!b": "kill"}) == "killed"
    assert "b" in upgraded.survey()["open"]
    assert carry_on("staging plan")["c"] is True
    assert final_journal() == "+a +b !b +c"


def test_a_plan_interrupted_between_steps_goes_on(released, upgraded, final_journal):
    assert released.deliver("pausing plan") == {"question": "go on?"}
    assert upgraded.resume("pausing plan", True)["receipts"] == ["rcpt-1", "rcpt-2"]
    assert final_journal() == "+a +b"


def test_a_plan_that_fails_after_an_interrupt_undoes_the_releases_steps(released, upgraded, final_journal):
    assert released.deliver("pausing plan") == {"question": "go on?"}
    assert upgraded.resume("pausing plan", True, before={"+b": "refuse"}) == "RolledBack"
    assert final_journal() == "+a -a"


def test_a_mirror_killed_midway_is_resumed_from_its_checkpoint(released, upgraded, final_journal):
    released.deliver("plan")
    assert released.deliver("mirror", "cancel", after={"-b": "kill"}) == "killed"
    state = upgraded.resume("mirror", thread="cancel")
    assert [state[flag] for flag in "abc"] == [False] * 3
    assert upgraded.deliver("plan", "late") == "EffectUndone"
    assert final_journal() == "+a +b +c -c -b -a"


def test_a_mirrored_plan_stays_cancelled_until_a_redo(released, upgraded, far, final_journal):
    released.deliver("plan")
    released.deliver("mirror", "cancel")
    assert upgraded.deliver("plan", "late") == "EffectUndone"
    assert upgraded.redo(*far.keys[:3]) == ["undone"] * 3
    assert upgraded.deliver("plan", "again")["c"] is True
    assert final_journal() == "+a +b +c -c -b -a +a +b +c"
    assert far.keys[6:] == [idempotency_key(name, "1", generation=1) for name in "abc"]
