"""`PER_TURN` in a turn that is pinned or named: one payment for one request, and another for the next."""

import asyncio
import contextlib
import subprocess
import sys

import pytest
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    SummarizationMiddleware,
    ToolRetryMiddleware,
    before_model,
    wrap_model_call,
)
from langchain_core.messages import HumanMessage, RemoveMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import Command
from support.agents import Model, asks, call
from support.modes import thread
from support.travel import SoldOut, do

from guardednodes import PER_TURN, EffectInDoubt, InvalidKey


@pytest.fixture
def pay(trip):
    return trip.tool("pay", key=PER_TURN, recovery=None)


def named(turn):
    return {"configurable": {"thread_id": "t", "guardednodes_turn": turn}}


def failing(mode, *at):
    """Middleware under which the model fails on these calls, counted from 1."""
    count = iter(range(1, 100))

    def fail(request, handler):
        if next(count) in at:
            raise ConnectionError
        return handler(request)

    async def afail(request, handler):
        return await fail(request, handler)

    return wrap_model_call(afail if mode.is_async else fail)


def nudging(when):
    @before_model
    def nudge(state, runtime):
        if when(state["messages"]):
            return {"messages": [HumanMessage("do pay")]}

    return nudge


def after_one_reply(messages):
    return [message.type for message in messages] == ["human", "ai", "tool"]


def test_each_new_message_pays_again(trip, pay):
    agent = trip.agent(tools=[pay], rollback_on=())
    assert [trip.ask(agent, "pay") for _ in range(3)] == ["pay booked"] * 3
    assert trip.far.effects == ["pay"] * 3


@pytest.mark.parametrize("is_nested", [False, True], ids=["own tool", "sub-agent"])
@pytest.mark.parametrize("earlier", [0, 1], ids=["first turn", "later turn"])
def test_a_turn_that_was_rolled_out_of_the_history_is_unheard(trip, pay, mode, earlier, is_nested):
    tools = [trip.delegate("pay", trip.agent(None, tools=[pay], rollback_on=None), "pay") if is_nested else pay]
    saver = InMemorySaver()
    agent = trip.agent(saver, failing(mode, 2 * earlier + 2), tools=tools, rollback_on=())
    for _ in range(earlier):
        trip.ask(agent, "pay")
    before = agent.get_state(thread()).config
    with pytest.raises(ConnectionError):
        trip.ask(agent, "pay")
    if not earlier:
        saver.delete_thread("t")
    assert "already been done" in trip.ask(agent, "pay", config=before)
    assert len(trip.far.effects) == earlier + 1
    assert trip.ask(agent, "pay") == "pay booked"


@pytest.mark.parametrize("is_nested", [False, True], ids=["own tool", "sub-agent"])
@pytest.mark.parametrize("lasts", [True, False], ids=["trimmed", "no checkpointer"])
def test_an_answered_turn_that_is_gone_from_the_history_was_heard(trip, pay, lasts, is_nested):
    tools = [trip.delegate("pay", trip.agent(None, tools=[pay], rollback_on=None), "pay") if is_nested else pay]
    agent = trip.agent(... if lasts else None, tools=tools, rollback_on=())
    trip.ask(agent, "pay")
    trimmed = [RemoveMessage(REMOVE_ALL_MESSAGES), *do("pay")["messages"]]
    trip.mode.invoke(agent, {"messages": trimmed}, thread())
    assert trip.far.effects == ["pay", "pay"]


def test_an_agent_that_is_a_subgraph_does_not_take_its_empty_state_for_a_rollback(trip, pay):
    agent = trip.agent(None, tools=[pay], rollback_on=())

    def only_the_last(state):
        return {"messages": trip.mode.invoke(agent, {"messages": state["messages"][-1:]})["messages"][-1:]}

    graph = StateGraph(MessagesState).add_node(only_the_last).add_edge(START, "only_the_last").compile(InMemorySaver())
    assert [trip.ask(graph, "pay") for _ in range(2)] == ["pay booked"] * 2


@pytest.mark.parametrize("rollback_on, config", [((), thread()), (None, named("job-1"))], ids=["pinned", "named"])
def test_a_nudge_stays_in_the_turn(trip, pay, rollback_on, config):
    trip.ask(trip.agent(..., nudging(after_one_reply), tools=[pay], rollback_on=rollback_on), "pay", config=config)
    assert trip.far.effects == ["pay"]


@pytest.mark.parametrize("comes_next", [None, "pay"], ids=["resume", "redelivery"])
def test_a_nudge_stays_in_the_turn_when_the_run_stops_after_it(trip, pay, mode, comes_next):
    agent = trip.agent(..., nudging(after_one_reply), failing(mode, 2), tools=[pay], rollback_on=())
    with pytest.raises(ConnectionError):
        trip.ask(agent, "pay", "m1")
    assert "already been done" in trip.ask(agent, comes_next, "m1")
    assert trip.far.effects == ["pay"]


def test_a_summary_stays_in_the_turn(trip, pay, mode):
    class Once(SummarizationMiddleware):
        def _should_summarize(self, messages, total_tokens):
            return messages[0].id == "m1" and len(messages) == 3

    summarise = Once(Model(messages=iter(["paid"])), trigger=("messages", 3), keep=("messages", 1))
    script = [{"name": "pay", "args": {"trip": "A"}, "id": id} for id in ("c1", "c2")]
    trip.model = Model(messages=iter([*(asks(it) for it in script), "done"]))
    trip.ask(trip.agent(..., summarise, tools=[pay], rollback_on=()), "pay", "m1")
    assert trip.far.effects == ["pay"]


@pytest.mark.parametrize("rollback_on, config", [((), thread()), (None, named("job-1"))], ids=["pinned", "named"])
@pytest.mark.parametrize("its_own", [None, ()], ids=["bare", "with middleware"])
def test_a_sub_agent_that_is_restarted_stays_in_the_turn(trip, pay, mode, rollback_on, config, its_own):
    payer = trip.agent(False, failing(mode, 2), tools=[pay], rollback_on=its_own)
    retry = ToolRetryMiddleware(initial_delay=0)
    agent = trip.agent(..., retry, tools=[trip.delegate("payer", payer, "pay")], rollback_on=rollback_on)
    assert "already been done" in trip.ask(agent, "payer", config=config)
    assert trip.ask(agent, "payer", config=named("job-2") if rollback_on is None else config) == "pay booked"
    assert trip.far.effects == ["pay", "pay"]


def test_a_second_text_that_cancels_a_run_in_its_call_does_not_pay_again(trip, pay):
    agent = trip.agent(tools=[pay], rollback_on=())

    async def double_text():
        loop, paid = asyncio.get_running_loop(), asyncio.Event()
        trip.after["pay"] = [lambda: (loop.call_soon_threadsafe(run.cancel), loop.call_soon_threadsafe(paid.set))]
        run = asyncio.create_task(agent.ainvoke(do("pay"), thread()))
        await asyncio.gather(run, paid.wait(), return_exceptions=True)
        dangling = (await agent.aget_state(thread())).values["messages"][1:]
        await agent.ainvoke(
            {"messages": [*(RemoveMessage(it.id) for it in dangling), *do("pay")["messages"]]}, thread()
        )

    with contextlib.suppress(EffectInDoubt):  # an async effect that is cancelled can't say how it ended
        asyncio.run(double_text())
    assert trip.far.effects == ["pay"]


def test_a_message_that_comes_again_after_its_answer_does_not_pay_again(trip, pay):
    agent = trip.agent(tools=[pay], rollback_on=())
    trip.ask(agent, "pay", "m1"), trip.ask(agent, "pay, , pay", "m2")
    assert "already been done" in trip.ask(agent, "pay", "m1")
    assert trip.ask(agent, "pay", "m3") == "pay booked"
    assert len(trip.far.effects) == 3


def test_a_message_that_comes_again_does_not_send_what_a_later_one_was_refused(trip, pay):
    script = [item for n in range(3) for item in (asks(call(f"c{n}", "pay", trip="A")), "done")]
    trip.model, trip.before["pay"] = Model(messages=iter(script)), [None, SoldOut()]
    agent = trip.agent(tools=[pay])
    for id in ["m1", "m2", "m1"]:
        trip.ask(agent, "pay", id)
    assert trip.far.effects == ["pay"]


@pytest.mark.parametrize("is_patched", [False, True], ids=["its own reply", "a patch"])
def test_a_reply_that_the_model_reads_only_in_a_later_turn_is_heard_then(trip, pay, mode, is_patched):
    tools = [trip.delegate("pay", trip.agent(None, tools=[pay], rollback_on=None), "pay")]
    agent = trip.agent(..., failing(mode, 2), tools=tools, rollback_on=())
    with pytest.raises(ConnectionError):
        trip.ask(agent, "pay")
    reply = agent.get_state(thread()).values["messages"][-1]
    patch = [ToolMessage("Cancelled.", tool_call_id=reply.tool_call_id, id=reply.id)] * is_patched
    messages = mode.invoke(agent, {"messages": [*patch, *do(" ")["messages"]]}, thread())["messages"]
    assert ("pay(trip=A) is done" in messages[2].text) == is_patched
    trip.ask(agent, "pay")
    assert len(trip.far.effects) == 2


def test_an_approval_and_an_edit_stay_in_the_turn(trip, pay, mode):
    agent = trip.agent(..., HumanInTheLoopMiddleware({"pay": True}), tools=[pay], rollback_on=())
    edit = {"type": "edit", "edited_action": {"name": "pay", "args": {"trip": "B"}}}
    mode.invoke(agent, do("pay, pay:B"), thread())
    for decision in [edit, {"type": "approve"}]:
        mode.invoke(agent, Command(resume={"decisions": [decision]}), thread())
    assert trip.far.effects == ["pay B"]


def test_a_thread_that_began_before_the_middleware_was_added_goes_on_in_its_turn(trip, pay, mode):
    saver = InMemorySaver()
    with pytest.raises(ConnectionError):
        trip.ask(trip.agent(saver, failing(mode, 2), tools=[pay], rollback_on=None), "pay, pay")
    assert "already been done" in trip.ask(trip.agent(saver, tools=[pay], rollback_on=()), None)


def test_the_pin_is_neither_input_nor_output(trip, pay, mode):
    agent = trip.agent(tools=[pay], rollback_on=())
    assert list(mode.invoke(agent, {**do("pay"), "guardednodes_pin": {"turn": 1}}, thread())) == ["messages"]


def test_a_hand_written_loop_names_its_turn(trip, pay, mode):
    def loop(state):
        for _ in range(2):
            mode.invoke(pay, {"trip": "A"})

    graph = StateGraph(MessagesState).add_node(loop).add_edge(START, "loop").compile(InMemorySaver())
    with pytest.raises(InvalidKey, match="guardednodes_turn"):
        mode.invoke(graph, do("pay"), thread())
    for turn, paid in [("job-1", 1), ("job-1", 1), (2, 2), ("job-1", 2)]:
        mode.invoke(graph, do("pay"), named(turn))
        assert len(trip.far.effects) == paid


@pytest.mark.parametrize("name", ["", 1.5, {"id": 1}])
def test_a_name_that_could_not_be_a_key_is_refused(trip, pay, mode, name):
    with pytest.raises(InvalidKey, match="guardednodes_turn"):
        mode.invoke(pay, {"trip": "A"}, named(name))
    assert trip.far.effects == []


def test_without_langchain_the_error_says_what_to_install():
    code = "import sys; sys.modules['langchain'] = None; import guardednodes.agents"
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "ImportError: guardednodes.agents needs the agents extra. Run pip install" in error
