"""With no ledger, a bool flag covers one input. A later one stops, and no correct program does."""

import operator
import time
from dataclasses import dataclass
from typing import Annotated, TypedDict

import pytest
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, Send, interrupt
from support.modes import thread

from guardednodes import PER_THREAD, Flag, Flags, NotApplied, StaleFlag, guarded_node

SHAPES = ["node", "subgraph", "nested", "called", "kept", "sent"]


def schema_with(flag):
    return TypedDict("Order", {"order_id": str, "passes": int, "charged": flag, "receipt": str}, total=False)


@pytest.fixture(params=[Flag, bool], ids=["Flag", "bool"])
def schema(request):
    return schema_with(request.param)


@pytest.fixture
def shop(schema, mode, far, checkpointer):
    """Three passes over a guard, which is a node or is inside one."""

    def shop(shape="node", prepare=lambda state: {}, schema=schema, **guard):
        def charge(state):
            return {"receipt": far.send(state["order_id"])}

        def around(node, **options):
            return StateGraph(schema).add_node("inner", node).add_edge(START, "inner").compile(**options)

        node = guarded_node(mode.fn(charge), flag="charged", **guard)
        if shape in ("subgraph", "nested", "called", "kept"):
            node = around(around(node) if shape == "nested" else node, checkpointer=shape == "kept" or None)
        if shape == "called":
            node = calling(node, mode)
        builder = StateGraph(schema).add_node("charge", node).add_edge(START, "prepare")
        builder.add_node("prepare", lambda state: {**prepare(state), "passes": state["passes"] + 1})
        sent = lambda state: Send("charge", {"charged": False, **state})  # noqa: E731
        builder.add_conditional_edges("prepare", sent if shape == "sent" else lambda state: "charge")
        builder.add_node("count", lambda state: {}).add_edge("charge", "count")
        builder.add_conditional_edges("count", lambda state: "prepare" if state["passes"] < 3 else END)
        return builder.compile(checkpointer)

    return shop


def calling(graph, mode):
    async def acall(state):
        return await graph.ainvoke(state)

    return acall if mode.is_async else lambda state: graph.invoke(state)


def order(id, **more):
    return {"order_id": id, "passes": 0, **more}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_a_second_order_stops_and_acts_once_its_flag_is_cleared(shape, durability, shop, mode, far):
    graph = shop(shape)
    mode.invoke(graph, order("A"), thread(), durability=durability)
    with pytest.raises(StaleFlag, match=r"Flags.*PER_THREAD.*'charged': False"):
        mode.invoke(graph, order("B"), thread(), durability=durability)
    assert far.effects == ["A"]
    assert mode.invoke(graph, order("B", charged=False), thread(), durability=durability)["receipt"] == "rcpt-2"
    assert far.effects == ["A", "B"]


@pytest.mark.parametrize("echo", ["a node", "the client"])
def test_a_flag_that_is_only_passed_on_is_still_the_earlier_inputs(echo, shop, mode, far):
    graph = shop(prepare=dict if echo == "a node" else lambda state: {})
    state = mode.invoke(graph, order("A"), thread())
    with pytest.raises(StaleFlag):
        mode.invoke(graph, {**state, **order("B")} if echo == "the client" else order("B"), thread())
    assert far.effects == ["A"]


@pytest.mark.parametrize("shape", SHAPES)
def test_it_lasts_through_its_inputs_resumes_and_time_travel(shape, shop, mode, far):
    graph = shop(shape, prepare=lambda state: interrupt("Go on?") and {})
    for id in "AB":
        state = mode.invoke(graph, order(id, charged=False), thread())
        while "__interrupt__" in state:
            state = mode.invoke(graph, Command(resume=True), thread())
    later = next(it for it in graph.get_state_history(thread()) if it.next == ("charge",))
    assert mode.invoke(graph, None, later.config)["passes"] == 3
    assert mode.invoke(graph, Command(goto="charge"), thread())["receipt"] == "rcpt-2"
    assert far.effects == ["A", "B"]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", [{}, {"name": "welcome"}])
def test_per_thread_skips_in_every_later_turn(shape, name, shop, mode, far):
    graph = shop(shape, key=PER_THREAD, **name)
    for id, on in ["At", "Bt", "Cu"]:
        mode.invoke(graph, order(id), thread(on))
    assert far.effects == ["A", "C"]


def test_a_flag_that_this_input_has_set_skips(shop, mode, far):
    graph = shop(prepare=lambda state: {"charged": True} if state["order_id"] == "prepaid" else {})
    mode.invoke(graph, order("paid", charged=True), thread("u"))
    for id in ["A", "prepaid"]:
        mode.invoke(graph, order(id, charged=False), thread())
    assert far.effects == ["A"]


def test_a_subgraphs_own_flag_lasts_through_its_parents_loop_and_no_longer(mode, far, checkpointer):
    class Outer(TypedDict):
        order_id: str
        passes: int

    charge = guarded_node(mode.fn(lambda state: far.send(state["order_id"]) and {}), flag="charged")
    inner = StateGraph(schema_with(Flag)).add_node("charge", charge).add_edge(START, "charge").compile(True)
    builder = StateGraph(Outer).add_node("inner", inner).add_edge(START, "inner").add_edge("inner", "count")
    builder.add_node("count", lambda state: {"passes": state["passes"] + (state["passes"] != 1 or interrupt("On?"))})
    graph = builder.add_conditional_edges("count", lambda state: "inner" if state["passes"] < 3 else END)
    graph = graph.compile(checkpointer)
    mode.invoke(graph, order("A"), thread())
    assert mode.invoke(graph, Command(resume=1), thread())["passes"] == 3
    with pytest.raises(StaleFlag):
        mode.invoke(graph, order("B"), thread())
    assert far.effects == ["A"]


def test_an_input_whose_class_resets_the_flag_acts(mode, far, checkpointer):
    @dataclass
    class Order:
        order_id: str
        charged: Flag = False

    charge = guarded_node(mode.fn(lambda state: far.send(state.order_id) and {}), flag="charged")
    graph = StateGraph(Order).add_node("charge", charge).add_edge(START, "charge").compile(checkpointer)
    for id in "AB":
        mode.invoke(graph, Order(id), thread())
    assert far.effects == ["A", "B"]


@pytest.mark.parametrize("shape", ["node", "subgraph"])
def test_a_loop_that_changes_the_key_stops_unless_it_clears_the_flag_or_has_flags(shape, shop, mode, far):
    def run(on, clears={}, **options):  # noqa: B006
        prepare = lambda state: {"order_id": f"{on}{state['passes']}", **clears}  # noqa: E731
        mode.invoke(shop(shape, prepare, name="charge", key="order_id", **options), order(""), thread(on))

    with pytest.raises(StaleFlag, match=r"new key.*Flags"):
        run("a")
    run("b", {"charged": False})
    run("c", schema=schema_with(Flags))
    assert far.effects == ["a0", "b0", "b1", "b2", "c0", "c1", "c2"]


def test_two_sends_of_one_key_act_once(mode, far):
    charge = guarded_node(mode.fn(lambda it: far.send(it["order_id"]) and {}), flag="charged", name="c", key="order_id")
    builder = StateGraph(schema_with(Flags)).add_node("charge", charge)
    builder.add_conditional_edges(START, lambda state: [Send("charge", {"order_id": id}) for id in "ABA"])
    assert len(mode.invoke(builder.compile(), {})["charged"]) == 2
    assert sorted(far.effects) == ["A", "B"]


@pytest.mark.parametrize("place", ["Sends", "subgraphs", "nodes"])
@pytest.mark.parametrize("is_refused", [False, True], ids=["the first acts", "the first is refused"])
def test_tasks_of_one_step_wait_for_the_first_with_their_key(place, is_refused, mode, far):
    class Sum(TypedDict):
        order_id: Annotated[str, lambda old, new: new]
        charged: Flags
        receipts: Annotated[set, operator.or_]

    refusals = [NotApplied()] * is_refused

    def charge(state):
        time.sleep(0.05)
        return refusals.pop() if refusals else {"receipts": {far.send("A")}}

    node = guarded_node(mode.fn(charge), flag="charged", name="c", key="order_id")
    if place == "subgraphs":
        node = StateGraph(Sum).add_node(node).add_edge(START, "charge").compile()
    routes = ["a", "b"] if place == "nodes" else [Send("a", {"order_id": "A"})] * 2
    builder = StateGraph(Sum).add_node("a", node).add_node("b", node).add_conditional_edges(START, lambda _: routes)
    assert (mode.invoke(builder.compile(), {"order_id": "A"})["receipts"], far.effects) == ({"rcpt-1"}, ["A"])


def test_a_flag_that_a_subgraph_has_cleared_and_set_again_is_this_inputs(mode, far, checkpointer):
    def reset(state):
        return {"charged": False} if state["passes"] == 0 else {}

    def review(state):
        return {"passes": interrupt("Again?") and state["passes"] + 1}

    schema = schema_with(Flag)
    charge = guarded_node(mode.fn(lambda state: {"receipt": far.send(state["order_id"])}), flag="charged")
    inner = StateGraph(schema).add_sequence([reset, ("charge", charge)]).add_edge(START, "reset").compile()
    builder = StateGraph(schema).add_sequence([("inner", inner), review]).add_edge(START, "inner")
    graph = builder.add_conditional_edges("review", lambda it: "inner" if it["passes"] < 2 else END).compile(
        checkpointer
    )
    for given in (order("A"), *[Command(resume=True)] * 2, order("B"), *[Command(resume=True)] * 2):
        state = mode.invoke(graph, given, thread())
    assert (state["receipt"], far.effects) == ("rcpt-2", ["A", "B"])


def test_with_flags_and_a_ledger_an_order_that_comes_again_has_its_own_receipt(shop, ledger, mode, far):
    graph = shop(schema=schema_with(Flags), name="c", key="order_id", request=(), ledger=ledger)
    receipts = [mode.invoke(graph, order(id), thread())["receipt"] for id in "ABAB"]
    assert (receipts, far.effects) == (["rcpt-1", "rcpt-2"] * 2, ["A", "B"])


def test_and_where_there_is_one_order_a_skip_leaves_a_later_change_alone(shop, ledger, mode):
    graph = shop(schema=schema_with(Flags), name="c", key="order_id", request=(), ledger=ledger)
    mode.invoke(graph, order("A"), thread())
    assert (
        mode.invoke(graph, order("A", receipt="filed", charged={"another guard's": True}), thread())["receipt"]
        == "filed"
    )
