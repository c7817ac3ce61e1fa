"""A call that a stopped run left with no reply gets a true one when the user writes again."""

import operator
from pathlib import Path
from typing import Annotated

import pytest
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, PIIMiddleware
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import StructuredTool
from langgraph.types import Command, interrupt
from support.chat import Obedient, StopsOnce, outcomes, script
from support.modes import thread
from support.processes import die, run_until_killed
from support.shop import DAY

from guardednodes import PER_CALL, PER_TURN, Applied, Reversible, current_key, guarded_tool, undo_tool
from guardednodes.agents import GuardMiddleware
from guardednodes.testing import crash_test


def stop(chat, *messages, error=InterruptedError, **options):
    with pytest.raises(error):
        chat.say(*messages, **options)


def kinds(messages):
    return [it.type for it in messages]


@pytest.mark.parametrize("key", [PER_CALL, PER_TURN])
def test_try_again_replays_until_a_turn_has_ended_with_the_reply_in_view(key, chat):
    chat.agent(None, StopsOnce(), key=key)
    stop(chat, "pay")
    late, again = chat.say("pay")
    assert late.text == "The run stopped before sh(command=pay) replied. It was done. Its result: rcpt-1"
    assert kinds(chat.model.heard[1]) == ["human", "ai", "tool", "human"] == kinds(chat.state["messages"][:4])
    assert (late.status, outcomes([late, again]), chat.far.effects) == ("success", ["replayed"] * 2, ["pay"])
    assert outcomes(chat.say("pay"))[-1] == "acted"

    chat.agent(None, StopsOnce(), key=key)
    stop(chat, "test", config=thread("u"))
    chat.say("fix", config=thread("u"))
    assert outcomes(chat.say("test", config=thread("u")))[-1] == "acted"


def test_in_its_own_turn_the_reply_counts_at_once(chat):
    chat.agent(None, StopsOnce())
    stop(chat, "test", "mend", "test", id="m1")
    assert outcomes(chat.say("test", "mend", "test", id="m1")) == ["replayed", "acted", "acted"]


@pytest.mark.parametrize("is_answered", [False, True])
def test_a_tool_that_had_asked_is_not_said_to_have_done_nothing(is_answered, chat):
    chat.agent([chat.tool(lambda command: chat.far.send(command) and interrupt("And then?"), "sh")])
    chat.say("pay")
    answer = ToolMessage("savings", tool_call_id=chat.state["messages"][-1].tool_calls[0]["id"])
    (reply,) = chat.run({"messages": [*[answer] * is_answered, HumanMessage(script())]})
    assert reply.text.endswith("savings" if is_answered else "before it asked still stands.")


def test_a_call_that_ran_before_its_tool_was_guarded_is_not_said_to_be_safe(chat):
    middleware = [GuardMiddleware(), StopsOnce()]
    chat.graph = create_agent(chat.model, [chat.shell()], middleware=middleware, checkpointer=chat.saver)
    stop(chat, "pay")
    chat.agent()
    assert [it.text for it in chat.say()] == ["The run stopped before sh(command=pay) replied."]


def test_a_result_does_not_go_round_redaction(chat):
    redacts = PIIMiddleware("email", apply_to_input=False, apply_to_tool_results=True)
    chat.agent([chat.tool(lambda command: chat.far.send(command) and "ann@example.com", "sh")], redacts, StopsOnce())
    stop(chat, "issue")
    assert "REDACTED" in chat.say("issue")[-1].text and chat.far.effects == ["issue"]
    assert "ann@" not in str(chat.model.heard)


def test_what_the_model_had_read_before_the_stop_is_not_replayed(chat):
    chat.agent(None, StopsOnce(2))
    stop(chat, "test", "pay")
    assert outcomes(chat.say("test", "pay"))[-2:] == ["acted", "replayed"]


@pytest.mark.parametrize("is_settled", [False, True])
def test_a_call_that_timed_out_is_answered_and_its_thread_is_no_longer_listed(is_settled, chat):
    chat.far.after = [TimeoutError()]
    tool = guarded_tool(chat.shell(), name="own", key="command", ledger=chat.ledger)
    chat.graph = create_agent(chat.model, [tool], middleware=[GuardMiddleware()], checkpointer=chat.saver)
    stop(chat, "pay", error=TimeoutError)
    (entry,) = chat.ledger.check()
    assert entry.stopped_threads == ("t",)
    if is_settled:
        chat.ledger.resolve(entry, Applied("paid"), reason="looked")
    (reply,) = chat.say()
    assert reply.text.endswith("Its result: paid" if is_settled else "a person has to check it.")
    assert [it.stopped_threads for it in chat.ledger.check()] == ([] if is_settled else [()])


@pytest.mark.parametrize("key", [PER_CALL, PER_TURN, "command"])
@pytest.mark.parametrize("way", ["dedupes_for", "reconcile"])
def test_a_redelivered_turn_is_told_to_settle_a_doubt_that_its_guard_can(key, way, chat):
    settles = {"dedupes_for": DAY} if way == "dedupes_for" else {"reconcile": lambda entry: Applied("paid")}
    chat.far.after, chat.model.persists = [TimeoutError()], True
    pay = chat.tool(lambda command: chat.far.send(command, current_key(), dedupe=way == "dedupes_for"), "sh")
    chat.agent([pay], key=key, on_doubt="raise", **settles)
    stop(chat, "pay", id="m1", error=TimeoutError)
    late, again = chat.say("pay", id="m1")
    assert "make the same call again" in late.text and "person" not in late.text
    assert (again.status, chat.far.effects, list(chat.ledger.check())) == ("success", ["pay"], [])


@pytest.mark.parametrize("error", [TimeoutError, PermissionError])
def test_a_new_turn_is_not_told_to_call_again_since_its_call_may_have_another_key(error, chat):
    chat.far.before = [error()]
    chat.agent(not_applied=PermissionError, reconcile=lambda entry: None, on_doubt="raise")
    stop(chat, "pay", error=error)
    (late,) = chat.say()
    assert late.text.endswith("a person has to check it." if error is TimeoutError else "It did not happen.")


def test_a_call_that_was_refused_may_be_made_again(chat):
    chat.far.before, chat.model.persists = [PermissionError()], True
    chat.agent(not_applied=PermissionError)
    stop(chat, "pay", id="m1", error=PermissionError)
    late, again = chat.say("pay", id="m1")
    assert late.text.endswith("It did not happen. It is safe to make the call again.")
    assert (outcomes([late, again]), chat.far.effects) == (["not_done", "acted"], ["pay"])


@pytest.mark.parametrize("is_patched", [False, True])
def test_a_cancellation_that_had_acted_is_not_said_to_have_done_nothing(is_patched, chat):
    undo = Reversible(lambda entry: chat.far.send("undo"))
    book = guarded_tool(chat.shell(), name="book", key="command", ledger=chat.ledger, recovery=undo)
    cancel = ("undo", {"command": "book"})
    chat.agent([book, undo_tool(book)], StopsOnce(2))
    stop(chat, "book", cancel)
    patch = ToolMessage(
        "It was cancelled.", tool_call_id=chat.graph.get_state(thread()).values["messages"][-1].tool_calls[0]["id"]
    )
    _, late, again = chat.run({"messages": [*[patch] * is_patched, HumanMessage(script(cancel))]})
    assert "may have undone" in late.text and "no record" not in late.text and "twice" not in late.text
    assert (again.status, chat.far.effects) == ("success", ["book", "undo"])


def test_a_doubt_that_a_late_reply_has_cleared_up_holds_nothing(chat):
    chat.far.after = [TimeoutError()]
    chat.agent(on_doubt="raise")
    stop(chat, "pay", "ls", id="m1", error=TimeoutError)
    chat.ledger.resolve(next(chat.ledger.check()), Applied("paid"), reason="looked")
    assert outcomes(chat.say("pay", "ls", id="m1")) == ["replayed", "acted"]


def test_a_kill_inside_a_sub_agent(chat, tmp_path):
    guard = GuardMiddleware(ledger=chat.ledger, unguarded=["task"])
    helper = create_agent(chat.model, [chat.shell()], middleware=[guard])

    def task(todo: str):
        return helper.invoke({"messages": todo})["messages"][-1].text

    async def atask(todo: str):
        return (await helper.ainvoke({"messages": todo}))["messages"][-1].text

    tool = StructuredTool.from_function(task, atask, description="Delegate.")

    def say(*messages):
        def build(saver):
            return create_agent(chat.model, [tool], middleware=[guard], checkpointer=saver)

        given = {"messages": script(*messages)}
        return chat.mode.on_disk(tmp_path / "threads.db", build, given, thread(), durability="sync")["messages"]

    chat.far.after, job = [None, die], ("task", {"todo": script("build", "deploy")})
    run_until_killed(say, job)
    chat.far.after = []
    messages = say(job)
    assert "sh(command=build) is done; sh(command=deploy) is in doubt" in messages[2].text
    assert chat.far.effects == ["build", "deploy"] and [it.stopped_threads for it in chat.ledger.check()] == [()]


def test_calls_that_never_ran_are_answered_too(chat):
    chat.agent([chat.shell(), chat.shell("search")], HumanInTheLoopMiddleware({"sh": True}), unguarded=["search"])
    chat.say(["pay", ("search", {"command": "x"})])
    guarded, read = chat.say()
    assert "safe to make the call again" in guarded.text and read.text.endswith("search(command=x) replied.")


def test_a_reply_that_an_app_made_up_is_replaced_and_a_real_one_is_not(chat):
    chat.agent(None, StopsOnce())
    stop(chat, "pay")
    (call,) = chat.graph.get_state(thread()).values["messages"][-1].tool_calls
    given = [ToolMessage("cancelled", tool_call_id=call["id"]), AIMessage("Sorry."), HumanMessage(script("ls"))]
    assert chat.run({"messages": given})[0].text.endswith("rcpt-1")

    chat.say("ls", interrupt_after=["tools"])
    assert chat.say()[-1].text == "rcpt-3"


def test_the_model_is_told_of_a_lost_update_and_the_same_call_brings_it_back(chat):
    class State(AgentState):
        total: Annotated[int, operator.add]

    def sh(command: str, runtime: ToolRuntime):
        reply = ToolMessage(chat.far.send(command), tool_call_id=runtime.tool_call_id)
        return Command(update={"total": 1, "messages": [reply]})

    middleware = [GuardMiddleware(ledger=chat.ledger), StopsOnce()]
    tools = [chat.tool(sh)]
    chat.graph = create_agent(chat.model, tools, middleware=middleware, state_schema=State, checkpointer=chat.saver)
    stop(chat, "add")
    assert "What it changed in your state was lost" in chat.say("add")[0].text
    assert (chat.state["total"], chat.far.effects) == (1, ["add"])


def test_it_never_gives_what_another_conversation_has_since_made(chat):
    chat.far.before = [PermissionError()]
    chat.agent(key="command", not_applied=PermissionError)
    stop(chat, "book", error=PermissionError)
    chat.say("book", config=thread("another user's"))
    (reply,) = chat.say()
    assert "rcpt" not in reply.text and reply.status == "error"


def test_crash_test_knows_that_a_late_reply_told_of_a_doubt(ledger):
    def sh(command: str):
        """Run it."""
        Path(command).touch()

    agent = create_agent(Obedient(), [sh], middleware=[GuardMiddleware(ledger=ledger)])
    given = {"messages": [HumanMessage(script("paid"), id="m1")]}
    only = "redelivery @ tool.sh intent #1"
    report = crash_test(agent, given, observe=lambda folder: (folder / "paid").exists(), only=only)
    assert [case.outcome for case in report.cases] == ["stopped in doubt"]
