"""The order that most tests charge for."""

from datetime import timedelta
from typing import TypedDict

from langgraph.graph import START, StateGraph
from langgraph.types import RetryPolicy

from guardednodes import Flag, current_key, guarded_node

DAY, NOW = timedelta(days=1), timedelta(0)
RETRY = RetryPolicy(initial_interval=0.001, jitter=False)
ORDER = {"order_id": "A", "amount": 5}


class Order(TypedDict, total=False):
    order_id: str
    amount: int
    charged: Flag
    receipt: str
    attempts: int


def charge_node(far, ledger, mode=None, **guard):
    """The far end honours keys only if the guard says that it does."""

    def charge(state):
        return {"receipt": far.send(state["order_id"], current_key(), dedupe="dedupes_for" in guard)}

    defaults = {"flag": "charged", "name": "shop.charge", "key": "order_id"}
    defaults |= {"request": (), "ledger": ledger} if ledger else {}
    return guarded_node(mode.fn(charge) if mode else charge, **{**defaults, **guard})


def chain(*nodes, schema=Order, checkpointer=None, **node_options):
    builder, previous = StateGraph(schema), START
    for node in nodes:
        builder.add_node(node, **node_options).add_edge(previous, node.__name__)
        previous = node.__name__
    return builder.compile(checkpointer)


def only(ledger):
    (entry,) = ledger.entries()
    return entry
