import shutil
from datetime import timedelta
from pathlib import Path

import pytest
from patterns.harness import assert_all_safe, example, ledger_in, lose_next_reply, peer
from support import missing

from guardednodes import RolledBack
from guardednodes.testing import crash_test

HERE = Path(__file__).parent
ORDER = {"order_id": "A-1", "cents": 500, "card": "tok_visa"}
# The mock's own command would listen on every interface.
SERVE = """
require("loglevel").setLevel("silent");
const server = require("stripe-stateful-mock").createExpressApp()
  .listen(0, "127.0.0.1", () => console.log(String(server.address().port)));
"""


class Account:
    """One account at the mock, with its own charges and keys."""

    def __init__(self, stripe, address):
        self.stripe, self.address = stripe, address
        self.reset()

    def reset(self):
        self.id = None
        self.id = self.client().v1.accounts.create({"type": "custom"}).id

    def client(self):
        return self.stripe.StripeClient(
            "sk_test_dummy", stripe_account=self.id, base_addresses={"api": self.address}, max_network_retries=0
        )

    def charges(self):
        """Each as its status, and the cents that were charged and refunded."""
        listed = self.client().v1.charges.list({"limit": 100}).data
        return sorted((charge.status, charge.amount, charge.amount_refunded) for charge in listed)

    def kept(self):
        return [cents - back for status, cents, back in self.charges() if status == "succeeded" and cents != back]


@pytest.fixture(scope="module")
def pattern():
    pattern = example("stripe_charge", "stripe")
    pattern.IN_FLIGHT_FOR = timedelta(milliseconds=50)
    return pattern


@pytest.fixture(scope="module")
def address():
    if not (shutil.which("node") and (HERE / "node_modules" / "stripe-stateful-mock").is_dir()):
        missing("the Stripe mock needs Node.js and `npm install --prefix tests/patterns`")
    with peer("node", "-e", SERVE, cwd=HERE) as address:
        yield address


@pytest.fixture
def account(pattern, address, monkeypatch):
    monkeypatch.setattr(pattern.stripe, "enable_telemetry", False)
    return Account(pattern.stripe, address)


@pytest.fixture
def client(account):
    return account.client()


@pytest.fixture
def graph(pattern, client, ledger):
    return pattern.build(client, lambda order: True, ledger)


@pytest.mark.parametrize("can_ship", [True, False], ids=["committed", "refunded"])
def test_no_fault_repeats_or_loses_a_charge_or_its_refund(pattern, account, can_ship):
    def build(folder, checkpointer):
        return pattern.build(account.client(), lambda order: can_ship, ledger_in(folder), checkpointer)

    raises = () if can_ship else RolledBack
    assert_all_safe(crash_test(build, ORDER, observe=lambda folder: account.kept(), reset=account.reset, raises=raises))
    assert account.kept() == ([500] if can_ship else [])


def test_a_declined_order_is_paid_with_another_card_under_a_new_key(
    pattern, account, client, ledger, checkpointer, thread_config
):
    graph = pattern.build(client, lambda order: True, ledger, checkpointer)
    with pytest.raises(RolledBack):
        graph.invoke({**ORDER, "card": "tok_chargeDeclined"}, thread_config)
    declined = graph.get_state(thread_config).values
    assert (declined["paid"], declined["decline_code"]) == (False, "card_declined")
    paid = graph.invoke(ORDER, thread_config)
    assert (paid["paid"], paid["decline_code"]) == (True, None)
    assert account.charges() == [("failed", 500, 0), ("succeeded", 500, 0)]
    assert len({charge.metadata["key"] for charge in client.v1.charges.list().data}) == 2


def test_a_declined_card_is_really_tried_again(graph, account):
    order = {**ORDER, "card": "tok_chargeDeclinedInsufficientFunds|tok_visa"}  # the mock takes these in turn
    with pytest.raises(RolledBack):
        graph.invoke(order)
    assert graph.invoke(order)["paid"]
    assert account.kept() == [500]


def test_a_lost_reply_is_retried_with_no_second_charge(pattern, graph, account, client, monkeypatch):
    lose_next_reply(monkeypatch, client.v1.charges, "create", pattern.stripe.APIConnectionError)
    assert graph.invoke(ORDER)["charge_id"] == client.v1.charges.list().data[0].id
    assert account.charges() == [("succeeded", 500, 0)]


def test_a_stored_500_comes_back_until_the_request_changes(pattern, graph, account):
    order = {**ORDER, "card": "tok_500|tok_visa"}  # a second try under a new key would succeed
    for _ in range(2):
        with pytest.raises(RolledBack, match="APIError"):
            graph.invoke(order)
    assert account.charges() == []
    assert graph.invoke(ORDER)["paid"]
    assert account.kept() == [500]


def test_a_rejected_order_is_refunded_and_can_be_paid_again(pattern, graph, account, client, ledger):
    with pytest.raises(RolledBack, match="can't ship"):
        pattern.build(client, lambda order: False, ledger).invoke(ORDER)
    assert account.charges() == [("succeeded", 500, 500)]
    graph.invoke(ORDER)
    assert account.charges() == [("succeeded", 500, 0), ("succeeded", 500, 500)]


@pytest.mark.parametrize(
    ("card", "left"), [("tok_visa", ("succeeded", 500, 500)), ("tok_chargeDeclined", ("failed", 500, 0))]
)
def test_a_rollback_looks_a_doubt_up_and_refunds_only_that_charge(graph, account, client, monkeypatch, card, left):
    graph.invoke({**ORDER, "order_id": "A-0", "cents": 700})
    client.v1.charges.create({"amount": 900, "currency": "usd", "source": "tok_visa"})  # one with no key
    lose_next_reply(monkeypatch, client.v1.charges, "create")  # with an error that the plan does not retry
    with pytest.raises(RolledBack):
        graph.invoke({**ORDER, "card": card})
    assert account.charges() == [left, ("succeeded", 700, 0), ("succeeded", 900, 0)]
