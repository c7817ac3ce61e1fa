"""An effect invokes a subgraph, which acts and then hands off with `Command.PARENT`."""

from typing import Annotated

import pytest
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_core.tools import InjectedToolCallId
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command
from support.agents import asks, call, replies, tool_node
from support.modes import attempt, thread
from support.shop import ORDER, Order, chain, only

from guardednodes import PER_THREAD, PER_TURN, EffectInDoubt, guarded_node, guarded_tool


@pytest.fixture
def subgraph(far):
    def pay(state):
        return Command(graph=Command.PARENT, update={"receipt": far.send("A")}, goto="ship")

    return chain(pay)


def shop(node, checkpointer=None, schema=Order):
    builder = StateGraph(schema).add_node("charge", node).add_edge(START, "charge")
    return builder.add_node("ship", lambda state: {"attempts": state.get("attempts", 0) + 1}).compile(checkpointer)


@pytest.mark.parametrize("nested", [False, True])
def test_it_is_done_with_its_flag_and_is_replayed_with_its_route(nested, mode, far, ledger, subgraph, checkpointer):
    def charge(state):
        subgraph.invoke(state)
        far.send("after the handoff")

    graph = shop(guarded_node(mode.fn(charge), flag="charged", name="c", key="order_id", request=(), ledger=ledger))
    outer = StateGraph(Order).add_node("inner", graph).add_edge(START, "inner") if nested else graph.builder
    graph = outer.compile(checkpointer)
    ends = [mode.invoke(graph, ORDER, thread(id)) for id in "ttu"]
    assert [(end["receipt"], end["charged"], end["attempts"]) for end in ends] == [
        ("rcpt-1", True, n) for n in (1, 2, 1)
    ]
    assert (far.effects, only(ledger).status) == (["A"], "done")


def test_a_flag_alone_stops_its_repeat(mode, far, subgraph, checkpointer):
    node = guarded_node(
        mode.fn(lambda state: subgraph.invoke(state)),
        flag="charged",
        key=PER_THREAD,
        on_skip=lambda state: Command(goto="ship"),
    )
    graph = shop(node, checkpointer)
    assert [mode.invoke(graph, ORDER, thread())["attempts"] for _ in range(2)] == [1, 2]
    assert far.effects == ["A"]


def test_through_a_tool_it_is_raised_again_as_it_would_be_unguarded(mode, far, ledger, subgraph):
    class State(MessagesState):
        receipt: str
        attempts: int

    def refund(order_id: str, cents: int):
        """Pay through a subgraph."""
        return subgraph.invoke({"order_id": order_id})

    tool = guarded_tool(mode.fn(refund), name="c", key="order_id", ledger=ledger)
    ends = [mode.invoke(shop(ToolNode([tool]), schema=State), {"messages": [asks(call(id))]}) for id in ("c1", "c2")]
    assert ([(end["receipt"], end["attempts"]) for end in ends], far.effects) == ([("rcpt-1", 1)] * 2, ["A"])


@pytest.mark.parametrize("key", ["order_id", PER_TURN])
@pytest.mark.parametrize("reply", ["success", "error", None])
def test_a_tools_handoff_answers_each_call_and_no_payment_is_silently_lost(reply, key, mode, far, ledger, checkpointer):
    def refund(order_id: str, cents: int, id: Annotated[str, InjectedToolCallId]):
        """Pay through a subgraph."""

        def pay(state):
            own = ToolMessage(far.send("A"), tool_call_id=id, status=reply or "success")
            messages = [own] * bool(reply) + [ToolMessage("sunny", tool_call_id="another tool's")]
            return Command(graph=Command.PARENT, update={"messages": messages}, goto=END)

        return chain(pay).invoke({})

    graph = tool_node([guarded_tool(mode.fn(refund), name="c", key=key, ledger=ledger)], checkpointer)
    inputs = [{"messages": [HumanMessage("pay"), asks(call(id))]} for id in "123"]
    *_, end = [attempt(mode.invoke, graph, input, thread()) for input in inputs]
    if reply == "error" or (key is PER_TURN and not reply):
        assert (far.effects, type(end)) == (["A"], EffectInDoubt)
    else:
        assert far.effects == ["A"] * (3 if key is PER_TURN else 1)
        assert [it.tool_call_id for it in replies(end) if it.content != "sunny"] == list("123" * bool(reply))
