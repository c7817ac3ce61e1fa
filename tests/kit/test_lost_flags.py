"""A subgraph's flag is lost between the passes of a parent's loop, unless the parent's state carries it."""

from typing import TypedDict

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, StateGraph
from support.modes import thread

from guardednodes import Flag, guarded_node
from guardednodes.testing import check_graph


class Without(TypedDict):
    order_id: str
    passes: int


class With(Without):
    charged: Flag


def around(inner, schema, **schemas):
    return StateGraph(schema, **schemas).add_node("pay", inner).add_edge(START, "pay")


def looping(inner, schema):
    graph = around(inner, schema).add_node("count", lambda state: {"passes": state["passes"] + 1})
    return graph.add_edge("pay", "count").add_conditional_edges("count", lambda s: "pay" if s["passes"] < 2 else END)


def lost(graph):
    return [finding.node for finding in check_graph(graph) if finding.code == "lost-flag"]


@pytest.mark.parametrize(
    ("make", "charges"),
    [
        (lambda charge: looping(around(charge, With).compile(), Without), 2),
        (lambda charge: looping(around(charge, With).compile(), With), 1),
        (lambda charge: around(around(charge, With).compile(), Without), 1),
        (lambda charge: looping(around(charge, With, output_schema=Without).compile(), With), 2),
        (lambda charge: looping(around(charge, With, input_schema=Without).compile(), With), 2),
        (lambda charge: looping(around(around(charge, With).compile(), Without).compile(), With), 2),
        (lambda charge: looping(around(around(charge, With).compile(), With).compile(), With), 1),
        (lambda charge: around(looping(around(charge, With).compile(), With).compile(), Without), 1),
        (lambda charge: looping(around(charge, With).compile(checkpointer=True), Without), 1),
    ],
)
def test_it_is_reported_just_where_the_charge_repeats(make, charges, far):
    graph = make(guarded_node(lambda state: far.send("A") and None, flag="charged"))
    graph.compile(InMemorySaver()).invoke({"order_id": "A", "passes": 0}, thread())
    assert (len(far.effects), len(lost(graph))) == (charges, charges - 1)


def test_a_ledger_or_a_key_that_each_pass_changes_needs_no_flag_carried(ledger):
    def found(**guard):
        charge = guarded_node(lambda state: None, flag="charged", name="charge", **guard)
        return lost(looping(around(charge, With).compile(), Without))

    assert found(key="order_id") == ["pay/pay"]
    assert found(key="order_id", request=(), ledger=ledger) == found(key=("order_id", "passes")) == []
