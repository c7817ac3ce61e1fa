"""A model is shown, and can undo, only what its own conversation or user has made."""

import pytest
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from support.agents import agent, asks, call, replies, say
from support.modes import attempt
from support.shop import DAY

from guardednodes import (
    GuardConfigError,
    InvalidKey,
    Reversible,
    current_key,
    from_context,
    guarded_tool,
    open_ledger,
    undo_tool,
)
from guardednodes.agents import GuardMiddleware

ELSEWHERE = "in another conversation"


@pytest.fixture
def hotel(mode, far, ledger):
    def hotel(ledger=ledger, key="trip", **guard):
        def book(trip: str, config: RunnableConfig, nights: int = 1) -> str:
            """Book a hotel."""
            user = config["configurable"].get("user_id")
            far.send(f"+{user}", current_key())
            return f"Booked for {user}."

        recovery = Reversible(lambda entry: far.send("undo"))
        book = guarded_tool(mode.fn(book), name="hotel", key=key, ledger=ledger, recovery=recovery, **guard)
        return {"book": book} | ({} if callable(key) else {"undo": undo_tool(book)})

    return hotel


@pytest.fixture
def ask(mode):
    def ask(tools, name, thread, user, **more):
        config = {"configurable": {"thread_id": thread, "user_id": user}}
        return mode.invoke(tools[name], call(f"{thread} {name}", name, trip="Paris", **more), config).text

    return ask


@pytest.mark.parametrize("thread", ["2", None])
@pytest.mark.parametrize("state", ["done", "in doubt"])
def test_another_user_learns_nothing_and_changes_nothing(state, thread, hotel, ask, far):
    tools = hotel(dedupes_for=DAY)
    far.after += [TimeoutError()] * (state == "in doubt")
    attempt(ask, tools, "book", "1", "ada", nights=7)
    told = [ask(tools, name, thread, "bob") for name in ("book", "undo")]
    assert all("another conversation" in it and "ada" not in it and "7" not in it for it in told), told
    assert far.effects == ["+ada"]


def test_its_own_conversation_replays_and_undoes_it_and_then_another_may_book(hotel, ask, far):
    tools = hotel()
    assert ["for ada" in ask(tools, "book", "1", "ada") for _ in range(2)] == [True, True]
    ask(tools, "undo", "1", "ada")
    assert ask(tools, "book", "2", "bob") == "Booked for bob."
    assert "another conversation" in ask(tools, "undo", "1", "ada")
    assert far.effects == ["+ada", "undo", "+bob"]


@pytest.mark.parametrize("key", [(from_context("user_id"), "trip"), lambda it: (from_context("user_id"), it["trip"])])
def test_a_key_with_the_user_in_it_holds_across_their_conversations(key, hotel, ask, far):
    tools = hotel(key=key)
    told = [ask(tools, "book", thread, user) for thread, user in [("1", "ada"), ("2", "bob"), ("3", "ada")]]
    assert (told[2].endswith("Booked for ada."), far.effects) == (True, ["+ada", "+bob"])


def test_a_shared_tool_is_everyones(hotel, ask, far):
    tools = hotel(shared=True)
    ask(tools, "book", "1", "ada")
    assert "for ada" in ask(tools, "book", "2", "bob")
    ask(tools, "undo", "2", "bob")
    assert far.effects == ["+ada", "undo"]


def test_a_ledgers_owner_takes_the_place_of_the_thread(hotel, ask, far, opener):
    tools = hotel(opener(owner=from_context("user_id")))
    ask(tools, "book", "1", "ada")
    assert ELSEWHERE in ask(tools, "book", "ada", "bob")
    with pytest.raises(InvalidKey, match="user_id"):
        ask(tools, "book", "ada", None)
    assert "for ada" in ask(tools, "book", "3", "ada")
    ask(tools, "undo", "4", "ada")
    assert far.effects == ["+ada", "undo"]


def test_an_owner_that_is_not_read_from_the_run_is_refused(tmp_path):
    with pytest.raises(GuardConfigError, match="from_context"):
        open_ledger(tmp_path / "effects.db", owner="user_id")


def test_an_entry_with_no_thread_is_nobodys_and_a_program_sees_any(hotel, ask, mode):
    tools = hotel()
    ask(tools, "book", None, "ada")
    assert "for ada" in ask(tools, "book", "2", "bob")
    mode.invoke(tools["book"], {"trip": "Rome"}, {"configurable": {"thread_id": "1", "user_id": "ada"}})
    assert mode.invoke(tools["book"], {"trip": "Rome"}, {"configurable": {"thread_id": "2"}}) == "Booked for ada."


def test_what_a_sub_agent_makes_on_a_thread_of_its_own_is_its_callers(far, ledger, checkpointer):
    @guarded_tool(name="hotel", key="trip", ledger=ledger)
    def book(trip: str) -> str:
        """Book a hotel."""
        return far.send(trip)

    @tool
    def delegate(to: str) -> str:
        """Have it booked."""
        inner = agent([asks(call(name="book", trip="Paris")), "OK"], [book])
        return replies(inner.invoke(say(), {"configurable": {"thread_id": to}}))[0].text

    def turn(thread, to):
        outer = agent([asks(call(to, "delegate", to=to)), "OK"], [delegate], checkpointer, GuardMiddleware())
        return replies(outer.invoke(say(), {"configurable": {"thread_id": thread}}))[-1].text

    told = [turn("ada", "x"), turn("ada", "y"), turn("bob", "z")]
    assert (["rcpt-1" in it for it in told], far.effects) == ([True, True, False], ["Paris"])


def test_a_hand_written_tool_node_that_passes_on_only_the_arguments(hotel, mode, far):
    tools = hotel()

    def node(state, config):
        (asked,) = state["messages"][-1].tool_calls
        told = attempt(mode.invoke, tools[asked["name"]], asked["args"], config)
        return {"messages": [ToolMessage(str(told), tool_call_id=asked["id"])]}

    def ask(name, user):
        given = {"messages": [asks(call("1", name, trip="Paris"))]}
        graph = StateGraph(MessagesState).add_node(node).add_edge(START, "node").compile()
        return graph.invoke(given, {"configurable": {"thread_id": user, "user_id": user}})["messages"][-1].text

    assert ask("book", "ann") == "Booked for ann."
    assert ["another conversation" in ask(name, "bob") for name in tools] == [True, True]
    assert far.effects == ["+ann"]
