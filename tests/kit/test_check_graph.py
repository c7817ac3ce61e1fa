import operator
from dataclasses import dataclass
from typing import Annotated, TypedDict

import pytest
from langchain.agents.middleware import ToolRetryMiddleware, after_model, before_agent, wrap_model_call
from langchain_core.runnables import RunnableLambda
from langgraph.graph import END, START, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import CachePolicy, Command, Send
from support.agents import agent, call, refund_tool
from support.plans import Job, World
from support.shop import Order, chain

from guardednodes import (
    Flag,
    Flags,
    GuardConfigError,
    Irreversible,
    Isolated,
    Plan,
    SQLiteLedger,
    commit_node,
    guarded_function,
    guarded_node,
    rollback_node,
    sweep,
)
from guardednodes.agents import GuardMiddleware
from guardednodes.testing import check_graph


@pytest.fixture
def world(far, ledger, mode):
    return World(far, ledger, mode)


def found(*nodes, **options):
    return [(finding.code, finding.node) for finding in check_graph(chain(*nodes, schema=Job, **options))]


def codes(graph):
    return [finding.code for finding in check_graph(graph)]


def test_sound_graphs_have_no_findings_and_are_not_run(world):
    a, b, e = world.step("a"), world.step("b", Isolated), world.step("e", Irreversible)
    builder = StateGraph(Job).add_sequence([a, b]).add_node(rollback_node(a, b)).add_sequence([commit_node(a, b), e])
    builder.add_edge(START, "a").add_conditional_edges("b", lambda state: "commit", ["commit", "rollback"]).add_edge(
        "rollback", "a"
    )
    plan = Plan([e, a, b])
    assert [
        check_graph(graph) for graph in (builder.add_edge("e", END), plan.compile(Job), plan.mirror().compile(Job))
    ] == [[]] * 3
    assert world.journal == ""


def test_each_mistake_is_found(world):
    a, b, e = world.step("a"), world.step("b", Isolated), world.step("e", Irreversible)
    assert codes(chain(guarded_node(lambda state: None, flag="charged"))) == ["crash-window"]
    assert codes(chain(guarded_node(lambda state: None, flag="charged", name="n", key="order_id"))) == ["crash-window"]
    assert found(e, a, rollback_node(a)) == [("rollback-after", "e")]
    assert found(b) == found(commit_node(b), b) == found(b, commit_node(a)) == [("never-committed", "b")]
    beside_its_mirror = StateGraph(Job).add_sequence([b, ("cancel", Plan([b]).mirror().compile(Job))])
    assert [finding.code for finding in check_graph(beside_its_mirror.add_edge(START, "b"))] == ["never-committed"]
    assert found(world.step("a", flag="typo")) == [("missing-flag", "a")]
    assert found(a, world.step("c", flag="a")) == [("shared-flag", "c")]
    assert found(a, guarded_node(lambda state: None, name="a", key="order_id", request=(), ledger=world.ledger)) == [
        ("shared-name", "<lambda>")
    ]
    assert found(a, cache_policy=CachePolicy()) == [("cached", "a")]


def test_it_follows_routers_and_looks_into_subgraphs_and_tool_nodes(world, far, ledger, mode):
    a, e = world.step("a"), world.step("e", Irreversible)
    builder = (
        StateGraph(Job).add_node(e).add_node(rollback_node(a)).add_conditional_edges("e", lambda state: "rollback")
    )
    builder.add_node("inner", chain(a, schema=Job)).add_node(
        "agent", agent([], [refund_tool(far, ledger, mode, name="a")])
    )
    assert [str(finding).split(": ")[:2] for finding in check_graph(builder)] == [
        ["rollback-after", "e"],
        ["shared-name", "agent/tools"],
    ]
    with pytest.raises(GuardConfigError, match="StateGraph"):
        check_graph(a)


def test_what_a_parent_does_to_the_guards_in_its_subgraph(world):
    a = world.step("a")
    inner = chain(world.step("e", Irreversible, flag="a"), schema=Job).with_retry()
    builder = StateGraph(Job).add_node(a).add_node("inner", inner, cache_policy=CachePolicy())
    builder.add_node(rollback_node(a)).add_edge("inner", "rollback")
    assert [finding.code for finding in check_graph(builder)] == ["cached", "rollback-after", "shared-flag"]


@pytest.mark.parametrize(
    "wrap",
    [
        lambda node: node.with_fallbacks([RunnableLambda(lambda state: {})], exception_key="error"),
        lambda node: RunnableLambda(lambda state: {}).with_fallbacks([node.with_retry()]),
        lambda node: node.with_fallbacks([RunnableLambda(lambda state: {})]).with_config(tags=["a"]),
        lambda node: node.with_config(tags=["a"]) | RunnableLambda(lambda update: update),
    ],
)
def test_guards_are_found_inside_a_wrapped_tool_node(wrap, far, ledger, mode):
    refund = refund_tool(far, ledger, mode, reconcile=far.reconcile)
    graph = StateGraph(Order).add_node("tools", wrap(ToolNode([refund])), cache_policy=CachePolicy())
    assert codes(graph) == ["cached"]
    far.after = [TimeoutError()]
    with pytest.raises(TimeoutError):
        mode.invoke(refund, call())
    assert [entry.name for entry in sweep(graph)] == ["shop.refund"]


def test_a_flag_that_may_be_unset(ledger):
    @dataclass
    class WithDefault:
        charged: bool = False

    charge = guarded_node(lambda state: None, flag="charged")
    plain = TypedDict("plain", {"order_id": str, "charged": bool})  # noqa: UP013
    assert codes(chain(charge, schema=plain)) == ["crash-window", "unset-flag"]
    assert codes(chain(charge, schema=WithDefault)) == codes(chain(charge)) == ["crash-window"]

    def without(state):
        return [Send("charge", {"order_id": id}) for id in "AB"]

    def carrying(state):
        return [Send("charge", {"order_id": "A", "charged": False}), Send("charge", {**state})]

    def sending(node, router):
        return codes(StateGraph(Order).add_node("charge", node).add_conditional_edges(START, router, ["charge"]))

    keyed = guarded_node(lambda state: None, flag="keys", name="n", key="order_id")
    with_flags = StateGraph(TypedDict("keyed", {"order_id": str, "keys": Flags})).add_node("charge", keyed)
    assert "unset-flag" not in codes(with_flags.add_conditional_edges(START, without, ["charge"]))
    assert (sending(charge, without), sending(charge, carrying)) == (["crash-window", "unset-flag"], ["crash-window"])
    assert (
        sending(
            guarded_node(lambda state: None, flag="charged", name="n", key="order_id", request=(), ledger=ledger),
            without,
        )
        == []
    )


def next_month(state):
    return Command(update={"month": state["month"] + 1}) if state["month"] else dict(tries=1)  # noqa: C408


@pytest.mark.parametrize(
    ("step", "flag", "month", "is_found"),
    [
        (next_month, Flag, int, True),
        (lambda state: {"month": state["month"] + 1}, Flag, int, True),
        (lambda state: {"month": 1}, Flag, Annotated[int, operator.add], True),
        (next_month, Flags, int, False),
        (lambda state: {"month": state["month"] + 1, "charged": False}, Flag, int, False),
        (lambda state: {"month": state["month"], "tries": state["tries"] + 1}, Flag, int, False),
        (lambda state: {"tries": {"month": state["tries"]}}, Flag, int, False),
    ],
)
def test_a_flag_whose_key_changes_in_a_loop(step, flag, month, is_found, ledger):
    charge = guarded_node(lambda state: None, flag="charged", name="dues", key="month", request=(), ledger=ledger)
    builder = StateGraph(TypedDict("state", {"month": month, "tries": int, "charged": flag}))
    builder.add_sequence([("step", step), ("charge", charge)])
    assert codes(builder) == []
    builder.add_conditional_edges("charge", RunnableLambda(lambda state: END, name="onwards"))
    assert codes(builder) == []
    builder.add_conditional_edges("charge", lambda state: END if state["tries"] else "step")
    assert codes(builder) == ["changing-key"] * is_found


def test_two_guards_may_share_a_flags(ledger):
    nodes = [
        (it, guarded_node(lambda state: None, flag="done", name=it, key="id", request=(), ledger=ledger)) for it in "ab"
    ]
    assert codes(StateGraph(TypedDict("state", {"id": str, "done": Flags})).add_sequence(nodes)) == []


class Lazy:
    @property
    def __class__(self):
        raise RuntimeError("it is not configured yet")


settings = Lazy()
refund = guarded_function(lambda id: None, name="refund", key="id", ledger=SQLiteLedger("never-opened.db"))


def test_a_method_is_not_taken_for_the_function_of_its_name():
    assert found(lambda state: settings.refund(), cache_policy=CachePolicy()) == []
    assert found(lambda state: refund("A"), cache_policy=CachePolicy()) == [("cached", "<lambda>")]


def test_the_functions_that_a_node_calls_are_seen(world):
    pay = guarded_function(lambda id: None, name="a", key="id", ledger=world.ledger)

    def helper(ids):
        return [pay(id) for id in ids]

    def checkout(state):
        helper("AB")

    a = world.step("a")
    assert found(a, checkout, rollback_node(a)) == [("rollback-after", "checkout"), ("shared-name", "checkout")]


@pytest.mark.parametrize(
    "other",
    [
        ToolRetryMiddleware(),
        before_agent(lambda state, runtime: None),
        after_model(lambda state, runtime: None),
        wrap_model_call(lambda request, handler: handler(request)),
    ],
)
def test_guard_middleware_that_is_not_listed_first(other, far, ledger, mode):
    def agent_with(*middleware):
        return agent([], [refund_tool(far, ledger, mode)], None, *middleware)

    [finding] = check_graph(agent_with(other, GuardMiddleware()))
    assert (finding.code, finding.message.split()[0]) == ("middleware-order", other.name)
    assert (
        codes(agent_with(GuardMiddleware(), other))
        == codes(agent_with(GuardMiddleware()))
        == codes(agent_with(other))
        == []
    )
