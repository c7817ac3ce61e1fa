"""Ways that a tool's effect gets repeated or lost in the field."""

import itertools

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware, ToolRetryMiddleware, before_model
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, ToolMessage
from langchain_core.tools import ToolException, tool
from langgraph.graph import MessagesState
from langgraph.types import Command, interrupt
from support.agents import agent, asks, call, refund_tool, replies, say, tool_node
from support.modes import attempt, thread
from support.processes import die, eventually, run_until_killed
from support.shop import DAY, NOW, only

from guardednodes import (
    PER_TURN,
    Applied,
    EffectInDoubt,
    InvalidKey,
    Irreversible,
    NotApplied,
    answer,
    guarded_tool,
)


def retrying(times=2):
    return ToolRetryMiddleware(max_retries=times, initial_delay=0, jitter=False)


def test_two_calls_in_one_message_and_one_interrupts(mode, far, ledger, checkpointer):
    @tool
    def ask(text: str) -> str:
        """Ask the user."""
        eventually(lambda: far.effects)
        return far.send(interrupt(text))

    graph = tool_node([refund_tool(far, ledger, mode, dedupes_for=DAY), ask], checkpointer)
    mode.invoke(graph, {"messages": [asks(call(), call("c2", "ask", text="?"))]}, thread())
    state = mode.invoke(graph, Command(resume="answered"), thread())
    assert far.effects == ["A:5", "answered"]
    assert [(reply.tool_call_id, reply.status) for reply in replies(state)] == [("c1", "success"), ("c2", "success")]


@pytest.mark.parametrize("far_end", ["dedupes", "has no keys"])
def test_a_timeout_after_acting_under_retry_middleware(far_end, mode, far, ledger):
    far.after.append(TimeoutError())
    refund = refund_tool(far, ledger, mode, **({"dedupes_for": DAY} if far_end == "dedupes" else {}))
    (reply,) = replies(mode.invoke(agent([asks(call()), "ok"], [refund], None, retrying()), say()))
    assert ("rcpt-1" if far_end == "dedupes" else "Do not retry") in reply.content
    assert far.effects == ["A:5"]


@pytest.mark.parametrize("key", ["order_id", PER_TURN])
@pytest.mark.parametrize("first", ["done", "in doubt"])
def test_the_model_reissues_a_call_under_a_new_id(first, key, mode, far, ledger):
    far.after.extend([TimeoutError()] * (first == "in doubt"))
    script = [asks(call("c1")), asks(call("c2", order_id="A")), "ok"]  # the second leans on the default
    graph = agent(script, [refund_tool(far, ledger, mode, key=key)], None, retrying(0))
    second = replies(mode.invoke(graph, say(), thread()))[1]
    assert second.tool_call_id == "c2"
    assert all(
        text in second.content for text in (["already been done", "rcpt-1"] if first == "done" else ["in doubt"])
    )
    assert far.effects == ["A:5"]


def test_a_doubt_stops_an_agent_with_no_middleware(mode, far, ledger, checkpointer):
    far.after.append(TimeoutError())
    graph = agent([asks(call())], [refund_tool(far, ledger, mode)], checkpointer)
    assert [type(attempt(mode.invoke, graph, input, thread())) for input in (say(), None)] == [
        TimeoutError,
        EffectInDoubt,
    ]
    assert far.effects == ["A:5"]


def test_a_doubt_interrupts_through_retry_middleware(mode, far, ledger, checkpointer):
    far.after.append(TimeoutError())
    graph = agent(
        [asks(call()), "ok"], [refund_tool(far, ledger, mode, on_doubt="interrupt")], checkpointer, retrying()
    )
    (question,) = mode.invoke(graph, say(), thread())["__interrupt__"]
    (reply,) = replies(mode.invoke(graph, Command(resume=answer(question, Applied("found it"))), thread()))
    assert (reply.content.endswith("found it"), far.effects) == (True, ["A:5"])


@pytest.mark.parametrize("key", ["order_id", PER_TURN])
def test_a_call_is_in_doubt_and_the_user_says_try_again(key, mode, far, ledger, checkpointer):
    far.after.append(TimeoutError())
    script = [asks(call()), "it failed"] * 2 + [asks(call()), asks(call("c2")), "done"] + [asks(call()), "done"]
    graph = agent(
        [item.model_copy() if isinstance(item, AIMessage) else item for item in script],
        [refund_tool(far, ledger, mode, key=key)],
        checkpointer,
        retrying(0),
    )
    for text in ("refund it", "try again"):
        mode.invoke(graph, say(text), thread())
    ledger.resolve(only(ledger).id, Applied("rcpt-1"))
    told = replies(mode.invoke(graph, say("and again"), thread()))[-2:]
    assert (far.effects, ["rcpt-1" in reply.content for reply in told]) == (["A:5"], [True, True])
    mode.invoke(graph, say("now one more, on purpose"), thread())
    assert len(far.effects) == (2 if key is PER_TURN else 1)


def test_a_result_that_never_reached_the_model_is_the_same_effect_in_the_next_turn(mode, far, ledger, checkpointer):
    @tool
    def broken() -> str:
        """Fails, and takes its sibling's result with it."""
        eventually(lambda: list(ledger.entries(status="done")))
        raise ValueError

    graph = tool_node([refund_tool(far, ledger, mode, key=PER_TURN), broken], checkpointer)
    with pytest.raises(ValueError):
        mode.invoke(graph, {"messages": [HumanMessage("go"), asks(call(), call("c2", "broken", x=1))]}, thread())
    state = mode.invoke(graph, {"messages": [HumanMessage("try again"), asks(call("c3"))]}, thread())
    assert ("already been done" in replies(state)[-1].content, far.effects) == (True, ["A:5"])


@pytest.mark.parametrize("key", ["order_id", PER_TURN])
def test_the_model_reuses_a_call_id_in_a_later_turn(key, mode, far, ledger, checkpointer):
    script = [asks(call("same", order_id="A")), "ok", asks(call("same", order_id="B")), "ok"]
    graph = agent(script, [refund_tool(far, ledger, mode, key=key)], checkpointer)
    for _ in range(2):
        mode.invoke(graph, say(), thread())
    assert far.effects == ["A:5", "B:5"]


@pytest.mark.parametrize("history", ["kept", "trimmed"])
def test_the_user_really_asks_for_the_same_thing_again(history, mode, far, ledger, checkpointer):
    @before_model
    def trim(state, runtime):
        if history == "trimmed" and isinstance(state["messages"][-1], HumanMessage):
            return {"messages": [RemoveMessage(message.id) for message in state["messages"][:-1]]}

    graph = agent(
        [asks(call()), "ok", asks(call()), "ok"], [refund_tool(far, ledger, mode, key=PER_TURN)], checkpointer, trim
    )
    for _ in range(2):
        mode.invoke(graph, say(), thread())
    assert far.effects == ["A:5", "A:5"]


def test_a_message_that_is_delivered_twice_under_one_id_is_one_turn(mode, far, ledger):
    for _ in range(2):
        mode.invoke(agent([asks(call()), "ok"], [refund_tool(far, ledger, mode, key=PER_TURN)]), say(id="m1"), thread())
    assert far.effects == ["A:5"]


def test_per_turn_needs_a_thread_and_a_human_message(mode, far, ledger):
    refund = refund_tool(far, ledger, mode, key=PER_TURN)
    with pytest.raises(InvalidKey, match="thread_id"):
        mode.invoke(agent([asks(call())], [refund]), say())
    with pytest.raises(InvalidKey, match="human message"):
        mode.invoke(tool_node([refund]), {"messages": [asks(call())]}, thread())
    with pytest.raises(InvalidKey, match="human message"):
        mode.invoke(refund, call(), thread())
    assert far.effects == []


@pytest.mark.parametrize(("guard", "status"), [({}, "in_doubt"), ({"not_applied": ToolException}, "failed")])
def test_a_tool_with_handle_tool_error_is_not_recorded_as_done(guard, status, mode, ledger):
    def refund(order_id: str) -> str:
        """Refund an order."""
        raise ToolException("closed")

    inner = tool(mode.fn(refund))
    inner.handle_tool_error = True
    reply = mode.invoke(guarded_tool(inner, name="r", key="order_id", ledger=ledger, **guard), call(order_id="A"))
    assert (reply.content, reply.status, only(ledger).status) == ("closed", "error", status)


def test_the_model_repeats_a_business_key_with_another_amount(mode, far, ledger):
    script = [asks(call()), asks(call("c2", order_id="A", cents=9)), "ok"]
    told = replies(mode.invoke(agent(script, [refund_tool(far, ledger, mode)], None, retrying()), say()))[1]
    assert (told.status, told.tool_call_id, far.effects) == ("error", "c2", ["A:5"])
    assert all(text in told.content for text in ("already done", "differ in cents", "'cents': 5"))


@pytest.mark.parametrize("order", list(itertools.permutations(range(2))))
@pytest.mark.parametrize(
    ("decision", "effects"),
    [
        ({"type": "edit", "edited_action": {"name": "refund", "args": {"order_id": "A", "cents": 2}}}, ["A:2"]),
        ({"type": "reject"}, []),
    ],
)
def test_a_human_edits_or_rejects_the_call(decision, effects, order, mode, far, ledger, checkpointer):
    far.after.append(TimeoutError())
    middleware = [HumanInTheLoopMiddleware({"refund": True}), retrying()]
    refund = refund_tool(far, ledger, mode, dedupes_for=DAY)
    graph = agent([asks(call()), "ok"], [refund], checkpointer, *(middleware[n] for n in order))
    mode.invoke(graph, say(), thread())
    assert mode.invoke(graph, Command(resume={"decisions": [decision]}), thread())["messages"][-1].content == "ok"
    assert far.effects == effects


@pytest.mark.parametrize("by_id", [True, False])
@pytest.mark.parametrize("host", ["ToolNode", "create_agent"])
def test_with_several_gates_in_one_message_each_answer_opens_only_its_own(host, by_id, mode, far, ledger, checkpointer):
    gate = Irreversible(check=lambda args: args["cents"] < 100 or "too much", confirm=True)
    refund = refund_tool(far, ledger, mode, recovery=gate)
    message = asks(*(call(id, order_id=id) for id in "ABC"), call("D", order_id="D", cents=500))
    if host == "ToolNode":
        graph, input = tool_node([refund], checkpointer), {"messages": [message]}
    else:
        graph, input = agent([message, "ok"], [refund], checkpointer, retrying()), say()
    approved = set()
    state = mode.invoke(graph, input, thread())
    for _ in range(3):
        question = state["__interrupt__"][-1]
        order = question.value["request"]["order_id"]
        approved |= {f"{order}:5"} - {"B:5"}
        reply = answer(question, order != "B")
        by_id = by_id or host == "create_agent"  # LangGraph's rule, with several pending
        state = mode.invoke(graph, Command(resume={question.id: reply} if by_id else reply), thread())
        assert sorted(far.effects) == sorted(approved)
    told = {reply.tool_call_id: reply for reply in replies(state)}
    assert [told[id].status for id in "ABCD"] == ["success", "error", "success", "error"]
    assert ("said no" in told["B"].content, "too much" in told["D"].content) == (True, True)


@pytest.mark.parametrize("key", ["order_id", PER_TURN])
@pytest.mark.parametrize("settled_by", ["dedupes_for", "reconcile"])
def test_an_agent_is_killed_right_after_its_tool_acted(settled_by, key, mode, far, ledger, tmp_path):
    def reconcile(entry):
        return Applied("rcpt-1") if entry.key in far.keys else NotApplied()

    guard = {"dedupes_for": DAY} if settled_by == "dedupes_for" else {"reconcile": reconcile, "in_flight_for": NOW}
    tools = [refund_tool(far, ledger, mode, key=key, **guard)]

    def run(script, input):
        return mode.on_disk(
            tmp_path / "s.db", lambda saver: agent(script, tools, saver), input, thread(), durability="sync"
        )

    run_until_killed(lambda: (far.after.append(die), run([asks(call())], say())))
    human, asked, reply, last = run(["refunded"], None)["messages"]
    assert [message.type for message in (human, asked, reply, last)] == ["human", "ai", "tool", "ai"]
    assert (reply.tool_call_id, reply.status, "rcpt-1" in reply.content) == (asked.tool_calls[0]["id"], "success", True)
    assert far.effects == ["A:5"]


@pytest.mark.parametrize(
    "patch",
    [[AIMessage("Sorry, that broke.")], [ToolMessage("cancelled", tool_call_id="c1"), AIMessage("Sorry.")]],
    ids=["an apology", "a stand-in reply"],
)
def test_a_reply_that_the_app_patched_in_does_not_count_as_telling_the_model(patch, mode, far, ledger):
    graph = tool_node([refund_tool(far, ledger, mode, key=PER_TURN)])
    first = [HumanMessage("go", id="m1"), asks(call())]
    mode.invoke(graph, {"messages": first}, thread())
    mode.invoke(graph, {"messages": [*first, *patch, HumanMessage("try again"), asks(call("c2"))]}, thread())
    assert far.effects == ["A:5"]


def test_per_turn_reads_the_conversation_that_holds_the_call(mode, far, ledger):
    class State(MessagesState):
        inner: list

    graph = tool_node([refund_tool(far, ledger, mode, key=PER_TURN)], schema=State, messages_key="inner")
    for id in ("m1", "m1", "m2"):
        mode.invoke(
            graph,
            {"messages": [HumanMessage("other", id="m0")], "inner": [HumanMessage("go", id=id), asks(call())]},
            thread(),
        )
    assert far.effects == ["A:5"] * 2
