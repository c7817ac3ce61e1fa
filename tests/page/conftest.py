import pytest
from langgraph.checkpoint.memory import InMemorySaver
from support.modes import attempt
from support.shop import NOW, chain, charge_node

from guardednodes import from_context, recover


class Shop:
    def __init__(self, far, ledger):
        node = charge_node(far, ledger, request="amount", in_flight_for=NOW)
        self.far, self.graph = far, chain(node, checkpointer=InMemorySaver())

    def order(self, id, user="zelda", amount=4900):
        config = {"configurable": {"thread_id": f"order {id}", "user": user}}
        return attempt(self.graph.invoke, {"order_id": id, "amount": amount}, config)

    def doubt(self, id, *args, lands=True, error="no reply"):
        (self.far.after if lands else self.far.before).append(TimeoutError(error))
        self.order(id, *args)

    def recover(self):
        return {row.outcome for row in recover(self.graph)}


@pytest.fixture
def ledger(opener):
    return opener(owner=from_context("user"))


@pytest.fixture
def shop(far, ledger):
    return Shop(far, ledger)
