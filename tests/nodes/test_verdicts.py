"""A person's verdict counts for what they looked at, and for nothing else."""

import re

import pytest
from support.frozen import LEASE
from support.modes import attempt
from support.processes import die, run_until_killed
from support.shop import DAY, NOW, ORDER, charge_node, only

from guardednodes import (
    Applied,
    Isolated,
    LedgerError,
    NotApplied,
    Reversible,
    RollbackStuck,
    SQLiteLedger,
    commit_node,
    idempotency_key,
    rollback_node,
    sweep,
)

ID = idempotency_key("shop.charge", "A")


def in_doubt(far, ledger, faults=None, **guard):
    node = charge_node(far, ledger, in_flight_for=NOW, **guard)
    (far.after if faults is None else faults).append(TimeoutError())
    attempt(node, ORDER)
    return node, ledger.get(ID)


@pytest.mark.parametrize("given", ["id", "entry"])
@pytest.mark.parametrize("way", ["undone unsettled", "settled first"])
def test_a_verdict_on_a_doubt_is_not_filed_on_the_undo_that_came_since(way, given, far, ledger):
    recovery = Reversible(lambda entry: far.send("refund"), repeatable=True, in_flight_for=NOW)
    node, seen = in_doubt(far, ledger, recovery=recovery, reconcile=far.reconcile if way == "settled first" else None)
    far.before.append(ConnectionError())
    assert isinstance(attempt(rollback_node(node), ORDER), RollbackStuck)
    (undo,) = ledger.entries(name="shop.charge:undo")
    with pytest.raises(LedgerError, match=undo.id):
        ledger.resolve(ID if given == "id" else seen, Applied({"receipt": "rcpt-1"}))
    rollback_node(node)(ORDER)
    assert far.effects == ["A", "refund"]


def test_a_verdict_on_a_doubt_is_not_filed_on_the_promote_that_came_since(far, ledger):
    recovery = Isolated(lambda entry: far.send("publish"), print, not_applied=ConnectionError)
    node, _ = in_doubt(far, ledger, recovery=recovery, reconcile=far.reconcile)
    far.before.append(ConnectionError())
    attempt(commit_node(node), ORDER)
    with pytest.raises(LedgerError, match="own id"):
        ledger.resolve(ID, Applied({"receipt": "rcpt-1"}))
    commit_node(node)(ORDER)
    assert far.effects == ["A", "publish"]


@pytest.mark.parametrize("given", ["the undo's id", "the entry, as it is now"])
def test_an_undo_that_was_done_by_hand_can_still_be_settled(given, far, ledger):
    node, _ = in_doubt(far, ledger, recovery=Reversible(lambda entry: 1 / 0), reconcile=far.reconcile)
    stuck = attempt(rollback_node(node), ORDER)
    ledger.resolve(ledger.get(ID) if "entry" in given else re.search(r"get\('(.*?)'", str(stuck))[1], Applied())
    assert (rollback_node(node)(ORDER), list(ledger.check())) == ({"charged": False}, [])


@pytest.mark.parametrize("about", ["the effect", "its undo"])
def test_a_verdict_on_an_entry_is_refused_once_another_attempt_has_been_made(about, far, ledger):
    undo = Reversible(lambda entry: far.send("refund"), repeatable=True)
    if about == "the effect":
        again, _ = in_doubt(far, ledger, far.before, dedupes_for=DAY)
    else:
        (node := charge_node(far, ledger, recovery=undo))(ORDER)
        far.before.append(TimeoutError())
        attempt(again := rollback_node(node), ORDER)
    seen = ledger.get(ID)
    far.after.append(TimeoutError())
    attempt(again, ORDER)
    with pytest.raises(LedgerError, match="moved on"):
        ledger.resolve(seen, NotApplied())
    assert ledger.resolve(ledger.get(ID), Applied()).status == "done"


def test_a_verdict_is_refused_if_the_frozen_holder_has_woken_and_died_since(far, tmp_path, frozen):
    ledger = SQLiteLedger(tmp_path / "l.db", lease=LEASE)
    worker = frozen(ledger, far.before, lambda: charge_node(far, ledger)(ORDER))
    seen = only(ledger)
    worker.kill()
    with pytest.raises(LedgerError, match="moved on"):
        ledger.resolve(seen, NotApplied())


def test_an_entry_has_not_moved_on_because_its_dead_holder_was_noticed(far, ledger):
    node = charge_node(far, ledger)
    run_until_killed(lambda: (far.after.append(die), node(ORDER)))
    seen = only(ledger)
    attempt(node, ORDER)
    ledger.resolve(seen, Applied({"receipt": "r"}))
    assert (node(ORDER)["receipt"], far.effects) == ("r", ["A"])


def test_a_second_applied_amends_a_persons_verdict(far, ledger):
    node, _ = in_doubt(far, ledger)
    ledger.resolve(ID, Applied({"reciept": "r-1"}))
    amended = ledger.resolve(ID, Applied({"receipt": "r-1"}), reason="a typo")
    assert (node(ORDER), far.effects) == ({"receipt": "r-1", "charged": True}, ["A"])
    assert [event["event"] for event in amended.history[-2:]] == ["applied", "applied"]


@pytest.mark.parametrize("by", ["the effect", "reconcile"])
def test_no_other_result_can_be_amended(by, far, ledger):
    far.after.extend([TimeoutError()] * (by == "reconcile"))
    attempt(node := charge_node(far, ledger, reconcile=far.reconcile), ORDER)
    sweep(node)
    with pytest.raises(LedgerError, match="no doubt"):
        ledger.resolve(ID, Applied({"receipt": "other"}))
    assert node(ORDER)["receipt"] == "rcpt-1"


def test_a_prune_leaves_what_reconcile_needs_to_check_a_persons_word(far, ledger):
    def by_request(entry):
        return Applied() if entry.request["amount"] == 5 and far.effects else NotApplied()

    node, _ = in_doubt(far, ledger, request="amount", reconcile=by_request)
    ledger.resolve(ID, NotApplied())  # they looked just before it landed
    ledger.prune(NOW)
    node(ORDER)
    assert far.effects == ["A"]


def test_a_commit_checks_a_persons_word_before_it_passes_a_stage_over(far, ledger):
    node, _ = in_doubt(
        far, ledger, recovery=Isolated(lambda entry: far.send("publish"), print), reconcile=far.reconcile
    )
    ledger.resolve(ID, NotApplied())
    commit_node(node)(ORDER)
    assert far.effects == ["A", "publish"]


def test_a_verdict_on_a_lapse_that_was_never_written_down_is_not_filed_on_the_undo(far, tmp_path, frozen):
    ledger = SQLiteLedger(tmp_path / "l.db", lease=LEASE)
    node = charge_node(far, ledger, recovery=Reversible(lambda entry: far.send("refund"), not_applied=ConnectionError))
    frozen(ledger, far.after, lambda: node(ORDER)).wake()
    far.before.append(ConnectionError())
    attempt(rollback_node(node), ORDER)
    with pytest.raises(LedgerError, match="own id"):
        ledger.resolve(ID, Applied({"receipt": "rcpt-1"}))
    rollback_node(node)(ORDER)
    assert far.effects == ["A", "refund"]


def test_the_entry_in_an_error_about_a_promote_settles_it(far, ledger):
    (node := charge_node(far, ledger, recovery=Isolated(lambda entry: far.send("publish"), print)))(ORDER)
    far.after.append(TimeoutError())
    doubt = [attempt(commit_node(node), ORDER) for _ in range(2)][-1]
    ledger.resolve(doubt.entry, Applied())
    commit_node(node)(ORDER)
    assert (far.effects, list(ledger.check())) == (["A", "publish"], [])


def test_an_empty_verdict_does_not_wipe_a_persons_result(far, ledger):
    node, _ = in_doubt(far, ledger)
    ledger.resolve(ID, Applied({"receipt": "r-1"}))
    with pytest.raises(LedgerError, match="no doubt"):
        ledger.resolve(ID, Applied({}))
    assert node(ORDER)["receipt"] == "r-1"
