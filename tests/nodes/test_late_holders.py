"""A worker freezes, is given up for lost, and wakes after its entry has moved on."""

import time
from datetime import timedelta

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from support.frozen import LEASE
from support.modes import attempt, thread
from support.plans import Refused
from support.processes import die, run_until_killed
from support.shop import DAY, NOW, ORDER, Order, chain, charge_node, only

from guardednodes import (
    Applied,
    EffectInDoubt,
    EffectUndone,
    Irreversible,
    KeyConflict,
    LedgerError,
    Plan,
    Reversible,
    RollbackStuck,
    SQLiteLedger,
    commit_node,
    current_key,
    idempotency_key,
    rollback_node,
    sweep,
)

ID, NEXT_KEY = [idempotency_key("shop.charge", "A", generation=generation) for generation in (0, 1)]


@pytest.fixture
def ledger(tmp_path):
    return SQLiteLedger(tmp_path / "effects.db", lease=LEASE)


@pytest.fixture
def make(far, ledger):
    def make(ledger=ledger, **guard):
        known = {"reconcile": far.reconcile, "in_flight_for": NOW, "not_applied": Refused, "request": "amount"}
        return charge_node(far, ledger, **{**known, **guard})

    return make


@pytest.fixture
def given_up(far, ledger, frozen):
    """A worker that froze just before its send. `sweep` has truthfully found nothing."""

    def given_up(node, ledger=ledger):
        worker = frozen(ledger, far.before, lambda: node(ORDER))
        assert [entry.status for entry in sweep(node)] == ["failed"]
        return worker

    return given_up


def refuse(far, node, order=ORDER):
    """One visit, which the far end turns away. Gives the key that it sent."""
    sent = []

    def turn_away():
        sent.append(current_key())
        raise Refused

    far.before.append(turn_away)
    with pytest.raises(Refused):
        node(order)
    return sent[0]


def test_a_refusal_keeps_the_key_that_a_frozen_worker_can_still_send(far, opener, make, given_up):
    ledger = opener(lease=LEASE)
    node = make(ledger, dedupes_for=DAY)
    worker = given_up(node, ledger=ledger)
    assert [refuse(far, node), refuse(far, node)] == [ID, ID]
    assert node(ORDER)["receipt"] == "rcpt-1"
    assert (worker.wake(), far.effects, list(ledger.check())) == (
        ({"receipt": "rcpt-1", "charged": True}, []),
        ["A"],
        [],
    )


@pytest.mark.parametrize("because", ["a redo", "it reports", "dedupes_for runs out", "it was dead"])
def test_a_kept_key_moves_on(because, far, ledger, make, frozen):
    node = make(dedupes_for=timedelta(seconds=3) if because == "dedupes_for runs out" else DAY)
    if because == "it was dead":
        run_until_killed(lambda: (far.before.append(die), node(ORDER)))
    else:
        worker = frozen(ledger, far.before, lambda: node(ORDER), Refused())
    sweep(node)
    assert refuse(far, node) == ID
    if because == "a redo":
        ledger.redo(ID)
    elif because == "it reports":
        worker.wake()
    elif because == "dedupes_for runs out":
        time.sleep(max(0, only(ledger).first_sent_at.timestamp() + 3 - time.time()))
    node(ORDER)
    assert far.keys == [NEXT_KEY]


@pytest.mark.parametrize("on_change", ["raise", "keep"])
def test_another_request_does_not_move_a_key_that_a_frozen_worker_can_still_send(on_change, far, make, given_up):
    node = make(dedupes_for=DAY, on_change=on_change)
    worker = given_up(node)
    with pytest.raises(KeyConflict, match=r"lost its lease.*redo"):
        node({**ORDER, "amount": 6})
    worker.wake()
    assert far.effects == ["A"]


@pytest.mark.parametrize("order", ["refusal, then success", "success, then refusal"])
def test_a_late_success_beside_a_newer_refusal_is_done(order, far, ledger, make, given_up):
    node = make()
    worker = given_up(node)
    if order == "refusal, then success":
        refuse(far, node)
        worker.wake()
        assert list(ledger.check()) == []
    else:

        def wake_and_refuse():
            worker.wake()
            raise Refused

        far.before.append(wake_and_refuse)
    assert [node(ORDER)["receipt"] for _ in range(2)] == ["rcpt-1"] * 2
    assert far.effects == ["A"]


@pytest.mark.parametrize("moved_by", ["two refusals", "another request"])
def test_a_late_success_under_an_earlier_key_is_a_doubt_for_a_person(moved_by, far, ledger, make, given_up):
    node = make(recovery=Reversible(lambda entry: far.send("refund")))
    worker = given_up(node)
    order = {**ORDER, "amount": 6} if moved_by == "another request" else ORDER
    assert [refuse(far, node, order) for _ in range(1 + (order is ORDER))][-1] == NEXT_KEY
    assert worker.wake()[1] == ["late_success"]
    with pytest.raises(EffectInDoubt, match=f"earlier key {ID}"):  # reconcile would find nothing under the new key
        node(order)
    assert [ID in entry.alert for entry in ledger.check()] == [True]
    ledger.resolve(only(ledger), Applied({"receipt": "rcpt-1"}))
    assert (node(order)["receipt"], list(ledger.check())) == ("rcpt-1", [])
    with pytest.raises(RollbackStuck, match="by hand"):  # the entry's key and request are not those of the charge
        rollback_node(node)(order)
    assert far.effects == ["A"]


def test_a_late_timeout_after_a_newer_refusal_is_a_doubt(far, ledger, make, frozen):
    node = make()

    def send_and_hear_nothing():
        far.after.append(TimeoutError())
        return node(ORDER)

    worker = frozen(ledger, far.before, send_and_hear_nothing)
    sweep(node)
    refuse(far, node)
    worker.wake()
    assert (only(ledger).status, node(ORDER)["receipt"], far.effects) == ("in_doubt", "rcpt-1", ["A"])


@pytest.mark.parametrize("settled_by", ["dismiss", "rollback", "commit"])
@pytest.mark.slow_except("sqlite")
def test_a_success_after_its_rollback_closed_is_logged_and_listed_until_settled(
    settled_by, far, opener, make, given_up
):
    ledger = opener(lease=LEASE)
    node = make(ledger, recovery=Reversible(lambda entry: far.send("refund")))
    worker = given_up(node, ledger=ledger)
    rollback_node(node)(ORDER)
    assert (worker.wake()[1], ledger.prune(NOW)) == (["late_success"], 0)
    assert [(entry.status, "still stands" in entry.alert) for entry in ledger.check()] == [("done", True)]
    if settled_by == "dismiss":
        assert ledger.dismiss(ID, reason="the customer keeps it").history[-1]["reason"] == "the customer keeps it"
    else:
        (rollback_node if settled_by == "rollback" else commit_node)(node)(ORDER)
    assert (list(ledger.check()), far.effects) == ([], ["A", *["refund"] * (settled_by == "rollback")])


def test_a_repeat_by_a_frozen_worker_is_listed_until_it_is_dismissed(far, ledger, make, given_up):
    node = make()
    worker = given_up(node)
    node(ORDER)
    before = only(ledger)
    assert (worker.wake()[1], far.effects) == (["late_success"], ["A", "A"])
    assert (ledger.prune(NOW), ["twice" in entry.alert for entry in ledger.check()]) == (0, [True])
    with pytest.raises(LedgerError, match="moved on"):
        ledger.dismiss(before, reason="it looked fine")
    ledger.dismiss(only(ledger), reason="refunded one")
    assert list(ledger.check()) == []
    with pytest.raises(LedgerError, match="no alert"):
        ledger.dismiss(ID, reason="again")


def test_a_doubt_cannot_be_dismissed(far, ledger, make):
    far.after.append(TimeoutError())
    attempt(make(), ORDER)
    with pytest.raises(LedgerError, match="resolve"):
        ledger.dismiss(ID, reason="noise")
    assert [entry.status for entry in ledger.check()] == ["in_doubt"]


def test_a_worker_whose_effect_was_undone_and_done_again_does_not_report_its_old_result(far, ledger, make, frozen):
    node = make(recovery=Reversible(lambda entry: far.send("refund")))
    worker = frozen(ledger, far.after, lambda: node(ORDER))
    rollback_node(node)(ORDER)
    node(ORDER)
    assert (type(worker.wake()[0]), far.effects) == (EffectUndone, ["A", "refund", "A"])


def test_an_irreversible_step_that_lands_during_its_mirror_is_listed_and_the_mirror_ends(far, ledger, make, frozen):
    reserve = make(name="reserve", flag=None, recovery=Reversible(lambda entry: (worker.wake(), far.send("release"))))
    reserve.__name__ = "reserve"
    plan = Plan([reserve, ship := make(recovery=Irreversible())])
    worker = frozen(ledger, far.before, lambda: ship(ORDER))
    reserve(ORDER)
    sweep(ship)
    plan.mirror().compile(Order).invoke(ORDER)
    assert far.effects == ["A", "A", "release"]
    assert [(entry.id, entry.status, bool(entry.alert)) for entry in ledger.check()] == [(ID, "done", True)]


def test_an_undo_does_not_run_for_a_late_success_whose_snapshot_was_pruned(far, ledger, make, given_up):
    node = make(recovery=Reversible(lambda entry: far.send(f"restore {entry.snapshot}"), lambda state: "before"))
    worker = given_up(node)
    assert ledger.prune(NOW) == 1
    worker.wake()
    with pytest.raises(RollbackStuck, match="by hand") as stuck:
        rollback_node(node)(ORDER)
    ledger.resolve(str(stuck.value).split("resolve('")[1][:36], Applied())
    assert (rollback_node(node)(ORDER), far.effects, list(ledger.check())) == ({"charged": False}, ["A"], [])


def test_two_frozen_workers_that_land_under_two_keys_are_listed(far, ledger, make, given_up):
    node = make(dedupes_for=DAY)
    first = given_up(node)
    ledger.redo(ID)
    second = given_up(node)
    first.wake()
    second.wake()
    assert (far.keys, ["twice" in entry.alert for entry in ledger.check()]) == ([ID, NEXT_KEY], [True])


@pytest.mark.parametrize("meanwhile", ["a rollback", "a mistaken verdict"])
def test_a_late_refusal_of_the_only_send_passes_on(meanwhile, far, ledger, make, frozen):
    node = make(reconcile=None, recovery=Reversible(lambda entry: None, repeatable=True))
    worker = frozen(ledger, far.before, lambda: node(ORDER), Refused())
    rollback_node(node)(ORDER) if meanwhile == "a rollback" else ledger.resolve(ID, Applied())
    assert (type(worker.wake()[0]), far.effects) == (Refused, [])
    assert [entry.status for entry in ledger.check()] == ["done"] * (meanwhile == "a mistaken verdict")


def test_a_dismissal_is_refused_if_another_worker_has_reported_since(far, ledger, make, given_up):
    node = make()
    first, second = given_up(node), given_up(node)
    node(ORDER)
    first.wake()
    seen = only(ledger)
    second.wake()
    with pytest.raises(LedgerError, match="moved on"):
        ledger.dismiss(seen, reason="refunded one")
    assert (far.effects, len(list(ledger.check()))) == (["A"] * 3, 1)


def test_an_entry_whose_frozen_holders_thread_was_dismissed_is_pruned_once_it_has_finished(far, opener, frozen):
    ledger = opener(lease=LEASE)
    graph = chain(charge_node(far, ledger), checkpointer=InMemorySaver())
    holder = frozen(ledger, far.before, lambda: graph.invoke(ORDER, thread("t")))
    ledger.dismiss(only(ledger).id, thread_id="t")
    holder.wake()
    assert (far.effects, ledger.prune(NOW), only(ledger).update) == (["A"], 1, None)
