import threading
from datetime import timedelta

import pytest
from patterns.fake_stripe import FakeStripe
from patterns.harness import advance_clock, example, ledger_in

from guardednodes import Applied, NotApplied, RollbackStuck, RolledBack
from guardednodes.testing import crash_test

ORDER = {"order_id": "A-1", "cents": 500, "customer": "cus_1", "card": "pm_visa"}
PAID, REFUNDED, DECLINED = ("succeeded", 500, 0), ("succeeded", 500, 500), ("requires_payment_method", 500, 0)


@pytest.fixture
def pattern(monkeypatch):
    pattern = example("stripe_charge", "stripe")
    pattern.IN_FLIGHT_FOR = timedelta(0)  # the fake has finished with a request before the client sees it end
    pattern.RETRY = pattern.RETRY._replace(initial_interval=0, jitter=False)
    monkeypatch.setattr(pattern.stripe, "enable_telemetry", False)
    return pattern


@pytest.fixture
def stripe():
    with FakeStripe() as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


@pytest.fixture
def build(pattern, stripe):
    def build(can_ship, ledger, checkpointer=None):
        address = {"api": f"http://127.0.0.1:{stripe.server_port}"}
        client = pattern.stripe.StripeClient("sk_test_dummy", base_addresses=address, max_network_retries=2)
        return pattern.build(client, can_ship, ledger, checkpointer)

    return build


@pytest.fixture
def graph(build, ledger):
    return build(lambda order: True, ledger)


@pytest.fixture
def rejecting(build, ledger):
    return build(lambda order: False, ledger)


def stops(graph, error, order=ORDER, match=None):
    with pytest.raises(error, match=match):
        graph.invoke(order)


def charge_entry(ledger):
    (entry,) = ledger.entries(name="shop.charge")
    return entry


@pytest.mark.parametrize("can_ship", [True, False], ids=["committed", "refunded"])
@pytest.mark.slow
def test_no_fault_repeats_or_loses_a_payment_or_its_refund(build, rejecting, stripe, can_ship):
    stops(rejecting, RolledBack)  # the SDK imports its parts on first use, which each forked worker would do again
    report = crash_test(
        lambda folder, checkpointer: build(lambda order: can_ship, ledger_in(folder), checkpointer),
        ORDER,
        observe=lambda folder: stripe.kept(),
        reset=stripe.reset,
        raises=() if can_ship else RolledBack,
    )
    report.assert_ok()
    # A send that is still on its way dies with its worker, and a rollback that finds no payment then stops.
    stopped = [case for case in report.cases if case.outcome != "safe"]
    assert all(case.fault == "late landing" and ", then kill" in case.place for case in stopped), report
    assert stripe.kept() == ([500] if can_ship else [])


@pytest.mark.parametrize(
    ("card", "code"), [("pm_declined", "card_declined"), ("pm_needs_authentication", "authentication_required")]
)
def test_a_declined_order_is_paid_with_another_card(build, stripe, ledger, checkpointer, thread_config, card, code):
    graph = build(lambda order: True, ledger, checkpointer)
    with pytest.raises(RolledBack):
        graph.invoke({**ORDER, "card": card}, thread_config)
    declined = graph.get_state(thread_config).values
    assert (declined["paid"], declined["decline_code"]) == (False, code)
    paid = graph.invoke(ORDER, thread_config)
    assert (paid["paid"], paid["decline_code"], paid["payment_id"]) == (True, None, "pi_2")
    assert stripe.payments() == [DECLINED, PAID]


def test_a_declined_card_is_really_tried_again(graph, stripe):
    for _ in range(2):
        stops(graph, RolledBack, {**ORDER, "card": "pm_declined"})
    assert stripe.payments() == [DECLINED, DECLINED]


@pytest.mark.parametrize(("faults", "cents"), [([401], 500), ([403], 500), ([429] * 3, 500), ([], 1)])
def test_a_request_that_stripe_turns_away_leaves_no_doubt(graph, stripe, faults, cents):
    stripe.faults = list(faults)
    stops(graph, RolledBack, {**ORDER, "cents": cents})
    assert graph.invoke(ORDER)["paid"]
    assert stripe.payments() == [PAID]


@pytest.mark.parametrize("faults", [["drop reply"], ["drop request"], [429], ["drop reply", 429], ["drop reply", 401]])
def test_a_retry_charges_once(graph, stripe, faults):
    stripe.faults = list(faults)
    assert graph.invoke(ORDER)["payment_id"] == "pi_1"
    assert stripe.payments() == [PAID]


@pytest.mark.parametrize("faults", [[500], ["lost 500"], ["lost 500"] * 3, ["lost 500", 429]])
def test_a_500_stays_in_doubt_until_stripe_rolls_the_payment_forward(graph, stripe, ledger, faults):
    stripe.faults = list(faults)
    for order in (ORDER, ORDER, {**ORDER, "card": "pm_another"}):
        stops(graph, RollbackStuck, order)
    assert (charge_entry(ledger).status, stripe.payments()) == ("in_doubt", [])
    stripe.roll_forward()
    stops(graph, RolledBack)
    assert graph.invoke(ORDER)["paid"]
    assert stripe.payments() == [REFUNDED, PAID]


def test_a_key_that_another_request_is_using_is_no_refusal(graph, stripe):
    stripe.faults = [409]
    stops(graph, RollbackStuck)
    stripe.roll_forward()
    stops(graph, RolledBack)
    assert stripe.payments() == [REFUNDED]


def test_a_payment_that_only_a_person_can_find_is_refunded(graph, stripe, ledger):
    stripe.faults, stripe.next_intents = [500], [{"metadata": {}}]
    stops(graph, RollbackStuck)
    stripe.roll_forward()
    stops(graph, RollbackStuck)
    ledger.resolve(charge_entry(ledger), Applied({"payment_id": "pi_1"}))
    stops(graph, RolledBack)
    assert stripe.payments() == [REFUNDED]


def test_a_person_who_learns_that_a_500_charged_nothing_frees_the_order(graph, stripe, ledger):
    stripe.faults = [500]
    stops(graph, RollbackStuck)
    ledger.resolve(charge_entry(ledger), NotApplied())
    stops(graph, RolledBack)
    ledger.redo(charge_entry(ledger).id)
    assert graph.invoke(ORDER)["paid"]
    assert stripe.payments() == [PAID]


@pytest.mark.parametrize("status", ["processing", "requires_action", "requires_payment_method", "a_new_status"])
@pytest.mark.parametrize(("ends", "left"), [("succeeded", REFUNDED), ("canceled", ("canceled", 500, 0))])
def test_an_unfinished_payment_is_neither_paid_nor_refused(graph, stripe, status, ends, left):
    stripe.next_intents = [{"status": status}]
    for _ in range(2):
        stops(graph, RollbackStuck)
    assert stripe.payments() == [(status, 500, 0)]
    stripe.intents[0]["status"] = ends
    stops(graph, RolledBack)
    assert stripe.payments() == [left]


def test_a_canceled_payment_is_a_refusal(graph, stripe):
    stripe.next_intents = [{"status": "canceled"}]
    stops(graph, RolledBack)
    assert graph.invoke(ORDER)["paid"]
    assert stripe.kept() == [500]


@pytest.mark.parametrize(("card", "left"), [("pm_visa", REFUNDED), ("pm_declined", DECLINED)])
def test_a_rollback_looks_a_doubt_up_and_refunds_only_that_payment(graph, stripe, card, left):
    stripe.faults, stripe.list_status = ["drop reply"] * 3, 403  # each of the three tries
    stops(graph, RollbackStuck, {**ORDER, "card": card})
    stripe.list_status = 200
    graph.invoke({**ORDER, "order_id": "A-2", "cents": 700})
    stripe.pay({"amount": 900, "customer": "cus_1", "payment_method": "pm_visa", "confirm": "true"})  # with no key
    stops(graph, RolledBack, {**ORDER, "card": card})
    assert stripe.payments() == [left, ("succeeded", 700, 0), ("succeeded", 900, 0)]


def test_an_old_decline_does_not_settle_a_later_send_of_its_key(graph, stripe, monkeypatch):
    stripe.next_intents = [{"status": "processing"}]
    stops(graph, RollbackStuck)
    stripe.intents[0].update(status="requires_payment_method", last_payment_error={"type": "card_error", "code": "x"})
    stops(graph, RolledBack)  # on the look-up's verdict, which leaves the key as it is
    advance_clock(monkeypatch, 2 * 24 * 3600)
    stripe.replies.clear()
    stripe.faults = [500]
    stops(graph, RollbackStuck)
    stripe.roll_forward()
    stops(graph, RolledBack)
    assert stripe.payments() == [DECLINED, REFUNDED]
    assert len({intent["metadata"]["key"] for intent in stripe.intents}) == 1


def test_a_rejected_order_is_refunded_and_can_be_paid_again(graph, rejecting, stripe):
    stops(rejecting, RolledBack, match="can't ship")
    graph.invoke(ORDER)
    assert stripe.payments() == [REFUNDED, PAID]


@pytest.mark.parametrize(("cents", "refunds"), [(500, [500]), (200, [200, 300])], ids=["all", "a part"])
def test_a_payment_that_someone_has_refunded_already_is_undone(build, stripe, ledger, cents, refunds):
    def refund_by_hand(order):
        stripe.refund({"payment_intent": order["payment_id"], "amount": cents})
        return False

    stops(build(refund_by_hand, ledger), RolledBack)
    assert [refund["amount"] for refund in stripe.refunds] == refunds
    assert (charge_entry(ledger).status, stripe.kept()) == ("undone", [])


def test_already_refunded_is_not_undone_while_that_refund_is_pending(build, stripe, ledger):
    def refund_by_hand(order):
        stripe.refund({"payment_intent": order["payment_id"]})
        return False

    graph, stripe.next_refunds = build(refund_by_hand, ledger), ["pending"]
    stops(graph, RollbackStuck, match="pending")
    stripe.refunds[0]["status"] = "succeeded"
    stops(graph, RolledBack)
    assert (stripe.payments(), len(stripe.refunds)) == ([REFUNDED], 1)


@pytest.mark.parametrize("status", ["failed", "canceled", "charge_disputed"])
def test_a_refund_that_does_not_go_through_is_not_undone_and_is_tried_again(rejecting, stripe, ledger, status):
    stripe.next_refunds = [status]
    stops(rejecting, RollbackStuck, match="NotRefunded")
    assert (charge_entry(ledger).status, stripe.kept()) == ("undoing", [500])
    stops(rejecting, RolledBack)
    assert stripe.payments() == [REFUNDED]


def test_a_person_who_paid_the_money_back_another_way_ends_the_rollback(rejecting, stripe, ledger):
    stripe.next_refunds = ["failed"]
    stops(rejecting, RollbackStuck)
    (undo,) = ledger.entries(name="shop.charge:undo")
    ledger.resolve(undo, Applied())
    stops(rejecting, RolledBack)
    assert [refund["status"] for refund in stripe.refunds] == ["failed"]


@pytest.mark.parametrize("status", ["pending", "requires_action"])
def test_an_unfinished_refund_holds_the_rollback_until_it_succeeds(rejecting, stripe, status):
    stripe.next_refunds = [status]
    for _ in range(2):
        stops(rejecting, RollbackStuck, match=status)
    stripe.refunds[0]["status"] = "succeeded"
    stops(rejecting, RolledBack)
    assert (stripe.payments(), len(stripe.refunds)) == ([REFUNDED], 1)


@pytest.mark.parametrize(("status", "fault"), [("pending", None), ("succeeded", "drop reply")])
def test_a_refund_that_fails_later_is_not_judged_by_its_replayed_reply(rejecting, stripe, status, fault):
    stripe.next_refunds, stripe.faults = [status], [None, fault]
    stops(rejecting, RollbackStuck)
    stripe.refunds[0]["status"] = "failed"
    stops(rejecting, RollbackStuck, match="NotRefunded")
    assert stripe.kept() == [500]
    stops(rejecting, RolledBack)
    assert stripe.payments() == [REFUNDED]


def test_a_refund_by_hand_ends_a_rollback_that_a_500_holds(rejecting, stripe):
    stripe.faults = [None, 500]
    stops(rejecting, RollbackStuck)
    stripe.refund({"payment_intent": "pi_1"})
    stops(rejecting, RolledBack)
    stripe.roll_forward()
    assert (stripe.payments(), len(stripe.refunds)) == ([REFUNDED], 1)


def test_a_refund_that_answers_500_is_made_once(rejecting, stripe):
    stripe.faults = [None, 500]
    for _ in range(2):
        stops(rejecting, RollbackStuck)
    stripe.roll_forward()
    stops(rejecting, RolledBack)
    assert (stripe.payments(), len(stripe.refunds)) == ([REFUNDED], 1)
