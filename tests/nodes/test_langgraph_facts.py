"""What the library relies on in LangGraph. If an upgrade changes one of these, the guard needs a new look."""

import asyncio
import operator
from typing import Annotated, TypedDict

import pytest
from langgraph.errors import GraphBubbleUp, GraphInterrupt, ParentCommand
from langgraph.graph import START, StateGraph
from langgraph.runtime import get_runtime
from langgraph.types import Command, RetryPolicy, Send, interrupt
from support.modes import thread
from support.shop import ORDER, RETRY, Order, chain

from guardednodes import GuardError
from guardednodes._langgraph import internals
from guardednodes._model.errors import is_control_flow


def test_the_default_retry_policy_leaves_guard_errors_alone():
    assert (RetryPolicy().retry_on(GuardError()), RetryPolicy().retry_on(ConnectionError())) == (False, True)


def test_control_flow_is_known_by_its_base_class():
    assert all(map(is_control_flow, [GraphBubbleUp(), GraphInterrupt(), ParentCommand(Command())]))
    assert not is_control_flow(RuntimeError())


def test_an_update_key_that_the_schema_lacks_is_dropped_silently():
    assert "chraged" not in chain(lambda state: {"chraged": True}).invoke(ORDER)


def test_attempts_count_from_one_and_each_is_handed_the_same_answers(checkpointer):
    seen = []

    def node(state):
        seen.append((interrupt("?"), get_runtime().execution_info.node_attempt))
        if len(seen) < 2:
            raise ConnectionError

    graph = chain(node, checkpointer=checkpointer, retry_policy=RETRY)
    graph.invoke(ORDER, thread())
    graph.invoke(Command(resume="yes"), thread())
    assert seen == [("yes", 1), ("yes", 2)]


def test_a_node_that_raises_cancels_its_async_siblings():
    ends = []

    async def fails(state):
        await asyncio.sleep(0.01)
        raise ValueError

    async def slow(state):
        try:
            await asyncio.sleep(30)
        except asyncio.CancelledError:
            ends.append("cancelled")
            raise

    builder = StateGraph(Order).add_node(fails).add_node(slow).add_edge(START, "fails").add_edge(START, "slow")
    with pytest.raises(ValueError):
        asyncio.run(builder.compile().ainvoke(ORDER))
    assert ends == ["cancelled"]


def test_a_running_node_can_find_its_graphs_channels_and_whether_it_was_sent():
    class Declared(TypedDict):
        total: Annotated[int, operator.add]
        unset: bool

    seen = []

    def look(state):
        channels = internals.channels()
        seen.append((type(channels["total"]).__name__, channels["unset"].is_available(), internals.is_sent()))

    builder = StateGraph(Declared).add_node(look).add_conditional_edges(START, lambda state: ["look", Send("look", {})])
    builder.compile().invoke({"total": 1})
    assert sorted(seen) == [("BinaryOperatorAggregate", False, False), ("BinaryOperatorAggregate", False, True)]
    assert internals.channels() == {}
