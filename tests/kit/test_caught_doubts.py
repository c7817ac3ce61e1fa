"""A graph may catch a doubt. It fails `crash_test` only by carrying on as if the effect had happened."""

import contextlib
import time
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain_core.messages import ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.graph import END, START, StateGraph
from support.agents import Model, asks, call, say
from support.far_end import FarEnd
from support.shop import ORDER, Order, chain

from guardednodes import (
    EffectInDoubt,
    Reversible,
    SQLiteLedger,
    guarded_function,
    guarded_node,
    guarded_tool,
    rollback_node,
)
from guardednodes.testing import crash_test


def send(what):
    return FarEnd(Path("far.jsonl")).send(what)


def outcome(graph, given=ORDER):
    def observe(folder):
        return [*FarEnd(folder / "far.jsonl").effects, *(it.name for it in folder.glob("held"))]

    [case] = crash_test(graph, given, observe=observe, only="kill before @ pay effect #1").cases
    return case.outcome


@pytest.fixture
def ledger(tmp_path):
    return SQLiteLedger(tmp_path / "effects.db")


@pytest.fixture
def pay(ledger):
    return guarded_function(lambda order: send(f"pay {order}"), name="pay", key="order", ledger=ledger)


@pytest.fixture
def label(ledger):
    return guarded_function(lambda order: send(f"label {order}"), name="label", key="order", ledger=ledger)


@pytest.fixture
def try_to_pay(pay):
    def try_to_pay(state):
        with contextlib.suppress(EffectInDoubt):
            return {"receipt": pay("1")}

    return try_to_pay


def test_a_loop_may_set_the_doubtful_order_aside(pay, label):
    def ship(state):
        for order in "12":
            with contextlib.suppress(EffectInDoubt):
                pay(order)
                label(order)

    assert outcome(chain(ship)) == "stopped in doubt"


def test_a_doubt_may_be_routed_to_a_rollback(ledger, try_to_pay):
    release = Reversible(lambda entry: Path("held").unlink(missing_ok=True), repeatable=True)

    @guarded_node(name="hold", key="order_id", request=(), ledger=ledger, recovery=release)
    def hold(state):
        Path("held").touch()

    graph = StateGraph(Order).add_sequence([hold, try_to_pay]).add_edge(START, "hold").add_node(rollback_node(hold))
    graph.add_conditional_edges("try_to_pay", lambda state: END if state.get("receipt") else "rollback")
    assert outcome(graph) == "stopped in doubt"


@pytest.mark.parametrize(("after", "expected"), [(START, "stopped in doubt"), ("try_to_pay", "lost")])
def test_a_node_beside_the_doubt_may_act_and_the_next_one_may_not(after, expected, try_to_pay, label):
    def ship(state):
        time.sleep(0.3)
        label("1")

    graph = StateGraph(Order).add_node(try_to_pay).add_node(ship).add_edge(START, "try_to_pay").add_edge(after, "ship")
    assert outcome(graph) == expected


def test_another_tool_in_the_node_is_no_excuse(try_to_pay, label):
    @tool
    def look_up(order: str) -> str:
        """Find an order."""
        return order

    def ship(state):
        try_to_pay(state)
        label(look_up.invoke({"order": "1"}))

    assert outcome(chain(ship)) == "lost"


def test_a_model_that_is_told_of_the_doubt_may_go_on(ledger):
    class Ships(Model):
        def _generate(self, messages, *args, **kwargs):
            left = ["pay", "label"][sum(isinstance(it, ToolMessage) for it in messages) :]
            reply = asks(*(call(name, name, order_id="1") for name in left[:1]))
            return ChatResult(generations=[ChatGeneration(message=reply)])

    def named(name):
        @guarded_tool(name=name, key="order_id", ledger=ledger, on_doubt="reply")
        @tool(name)
        def act(order_id: str) -> str:
            """Act on an order."""
            return send(name)

        return act

    agent = create_agent(Ships(messages=iter(())), [named("pay"), named("label")])
    assert outcome(agent, say()) == "stopped in doubt"
