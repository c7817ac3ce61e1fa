"""A handoff that carries its caller's conversation is replayed with the conversation of whoever calls next."""

import pydantic
import pytest
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Command, Send
from support.agents import agent, asks, call, tool_node
from support.modes import thread

from guardednodes import PER_THREAD, PER_TURN, guarded_tool


class Brief(pydantic.BaseModel):
    messages: list[AnyMessage]


class LooseBrief(pydantic.BaseModel):
    """Its messages come back from a ledger as dicts."""

    messages: list


ROUTES = {
    "update": lambda messages: {"goto": "billing", "update": {"messages": messages}},
    "Send": lambda messages: {"goto": Send("billing", {"messages": messages})},
    "Sends": lambda messages: {"goto": [Send("billing", {"messages": messages})]},
    "Send of a model": lambda messages: {"goto": Send("billing", Brief(messages=messages))},
    "Send of a loose model": lambda messages: {"goto": Send("billing", LooseBrief(messages=messages))},
}


def everything(history, reply):
    return [*history, reply]


class Desk:
    """A front desk that opens a ticket and hands over. `seen` has the conversations that billing was given."""

    def __init__(self, mode, far, ledger, route, carry=everything, host="create_agent", key="order_id"):
        def transfer(order_id: str, runtime: ToolRuntime) -> Command:
            """Open a ticket, and hand over to billing."""
            reply = ToolMessage(far.send(order_id), tool_call_id=runtime.tool_call_id)
            return Command(graph=Command.PARENT, **ROUTES[route](carry(runtime.state["messages"], reply)))

        self.tool = guarded_tool(mode.fn(transfer), name="desk.transfer", key=key, ledger=ledger, shared=True)
        self.mode, self.host, self.seen = mode, host, []

    def visit(self, who, *earlier):
        """What billing sees, when this person is handed over."""
        asked = asks(call(f"{who}-call", "transfer", order_id="A"))
        messages = [*earlier, HumanMessage(f"I am {who}")]
        if self.host == "ToolNode":
            front, messages = tool_node([self.tool]), [*messages, asked]
        else:
            front = agent([asked], [self.tool])
        builder = StateGraph(MessagesState).add_node("front", front).add_edge(START, "front")
        builder.add_node("billing", lambda state: self.seen.append(dict(state)["messages"]))
        self.final = self.mode.invoke(builder.compile(), {"messages": messages}, thread(who))
        return self.seen.pop()


def outline(messages):
    """Each message's text, or the id of the call that it makes or answers."""
    return [
        f"answers {it.tool_call_id}"
        if isinstance(it, ToolMessage)
        else it.content or f"asks {' '.join(one['id'] for one in it.tool_calls)}"
        for it in messages
    ]


def small_talk(who, length):
    return [kind(f"{who} {n}") for n in range(length) for kind in (HumanMessage, AIMessage)]


BOB = ["I am bob", "asks bob-call", "answers bob-call"]


@pytest.mark.parametrize("host", ["create_agent", "ToolNode"])
@pytest.mark.parametrize("route", ROUTES)
def test_another_thread_takes_the_same_route_with_its_own_history(route, host, mode, far, ledger):
    desk = Desk(mode, far, ledger, route, host=host)
    first = desk.visit("ann", *small_talk("ann", 1))
    assert outline(first) == ["ann 0", "ann 0", "I am ann", "asks ann-call", "answers ann-call"]
    second = desk.visit("bob")
    assert (outline(second), "I am ann" in outline(desk.final["messages"])) == (BOB, False)
    assert (second[-1].content.endswith("rcpt-1"), "already been done" in second[-1].content) == (True, True)
    assert outline(desk.visit("bob", *small_talk("bob", 2))) == [*outline(small_talk("bob", 2)), *BOB]
    assert ("guardednodes" in repr([first, second]), far.effects) == (False, ["A"])


CARRIED = {
    "a note after the reply": (
        lambda history, reply: [*history, reply, AIMessage("Over to you")],
        [*BOB, "Over to you"],
    ),
    "the call and its reply": (lambda history, reply: [history[-1], reply], BOB[1:]),
    "a reply as a dict": (
        lambda history, reply: [*history, {"role": "tool", "content": "ok", "tool_call_id": reply.tool_call_id}],
        BOB,
    ),
    "the call, rebuilt": (lambda history, reply: [*history[:-1], asks(*history[-1].tool_calls), reply], BOB),
    "all before the call": (lambda history, reply: history[:-1], BOB[:1]),
    "all before the call, and a note": (lambda history, reply: [*history[:-1], AIMessage("Go")], ["I am bob", "Go"]),
    "a task of its own": (lambda history, reply: [HumanMessage("Refund A")], ["Refund A"]),
}


@pytest.mark.parametrize("carried", CARRIED)
def test_a_replay_carries_as_much_of_the_conversation_as_the_tool_did(carried, mode, far, ledger):
    carry, expected = CARRIED[carried]
    desk = Desk(mode, far, ledger, "Send", carry)
    desk.visit("ann", *small_talk("ann", 1))
    second = desk.visit("bob")
    assert (outline(second), "guardednodes" in repr(second), far.effects) == (expected, False, ["A"])


def test_a_summary_is_replayed_as_it_was_unless_the_key_has_the_thread(mode, far, ledger):
    def summarise(history, reply):
        return [HumanMessage(f"They said: {history[0].content}")]

    for key, said in [("order_id", "ann"), ((PER_THREAD, "order_id"), "bob")]:
        desk = Desk(mode, far, ledger, "Send", summarise, key=key)
        desk.visit("ann")
        assert outline(desk.visit("bob")) == [f"They said: I am {said}"]


def test_a_caller_with_no_history_is_not_given_the_first_ones(mode, far, ledger):
    desk = Desk(mode, far, ledger, "update")
    desk.visit("ann")
    runtime = ToolRuntime(state={}, context=None, config={}, stream_writer=print, tool_call_id="c9", store=None)
    command = mode.invoke(desk.tool, call("c9", "transfer", order_id="A", runtime=runtime))
    assert (command.goto, outline(command.update["messages"]), far.effects) == ("billing", ["answers c9"], ["A"])


def test_an_earlier_calls_error_in_the_history_is_not_this_calls(mode, far, ledger):
    desk = Desk(mode, far, ledger, "Send", lambda history, reply: history[:-1])
    desk.visit("ann", HumanMessage("hi"), asks(call("old")), ToolMessage("no", tool_call_id="old", status="error"))
    assert "I am bob" in outline(desk.visit("bob")) and far.effects == ["A"]


@pytest.mark.parametrize("route", ROUTES)
def test_a_later_turn_knows_that_the_reply_in_any_handoff_was_heard(route, mode, far, ledger):
    desk = Desk(mode, far, ledger, route, key=PER_TURN)
    desk.visit("ann", *desk.visit("ann"))
    assert far.effects == ["A", "A"]
