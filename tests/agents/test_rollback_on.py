"""A turn in which a call fails undoes what it did, and the model is told the truth."""

import asyncio
import threading

import pytest
from langchain.agents.middleware import (
    ClearToolUsesEdit,
    ContextEditingMiddleware,
    ModelCallLimitMiddleware,
    ToolRetryMiddleware,
    before_model,
    wrap_tool_call,
)
from langchain_core.messages import RemoveMessage, SystemMessage, ToolMessage
from langchain_core.tools import ToolException, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from support.modes import thread
from support.processes import eventually
from support.travel import SoldOut, do

from guardednodes import (
    PER_TURN,
    Applied,
    EffectInDoubt,
    GateRefused,
    GuardConfigError,
    Irreversible,
    NotApplied,
    RollbackStuck,
    SQLiteLedger,
)
from guardednodes.agents import GuardMiddleware

pytestmark = pytest.mark.also_on_servers

ROLLED_BACK = "car failed with SoldOut, so that turn was rolled back."


@pytest.fixture(autouse=True)
def no_car(trip):
    trip.sold_out.add("car")


def test_it_undoes_newest_first_before_the_model_speaks(trip, far):
    assert trip.ask(trip.agent(), "flight, hotel, car").splitlines() == [
        "SoldOut: no car left",
        "",
        ROLLED_BACK,
        "Undone: hotel(trip=A), flight(trip=A).",
        "Did not happen: car(trip=A).",
    ]
    assert far.effects == ["flight", "hotel", "undo hotel", "undo flight"]
    assert trip.alerts() == []


def test_a_call_that_has_yet_to_start_when_another_fails_is_undone_too(trip, far):
    @wrap_tool_call
    def late(request, handler):
        if request.tool_call["name"] == "hotel":
            eventually(trip.alerts)
        return handler(request)

    @wrap_tool_call
    async def alate(request, handler):
        while request.tool_call["name"] == "hotel" and not await asyncio.to_thread(trip.alerts):
            await asyncio.sleep(0.01)
        return await handler(request)

    trip.ask(trip.agent(..., alate if trip.mode.is_async else late), "car flight hotel")
    assert "hotel" in far.effects and trip.stands == []


def test_the_model_is_told_once_and_the_next_turn_can_book_again(trip):
    agent = trip.agent()
    trip.ask(agent, "flight, car")
    trip.sold_out.clear()
    assert trip.ask(agent, "flight, car") == "car booked"
    assert trip.stands == ["car", "flight"]
    assert sum(ROLLED_BACK in message.text for message in trip.model.seen[-1] if message.type != "ai") == 1


@pytest.mark.parametrize("saver, config", [(None, {"tags": []}), (None, thread())], ids=["no thread", "no saver"])
def test_it_needs_no_checkpointer(trip, saver, config):
    agent = trip.agent(saver)
    assert ROLLED_BACK in trip.ask(agent, "flight, car", config=config)
    assert trip.ask(agent, "hotel", config=config) == "hotel booked"
    assert trip.stands == ["hotel"] and trip.alerts() == []
    assert len(trip.model.seen[-1]) == 3


def test_what_has_no_undo_or_was_only_replayed_stands(trip):
    agent = trip.agent(tools=[*trip.tools(), trip.tool("email", recovery=None)])
    trip.ask(agent, "flight")
    told = trip.ask(agent, "flight hotel email, car")
    assert trip.stands == ["email", "flight"]
    assert "Still stands, as it has no undo: email(trip=A)." in told
    assert "Still stands, as another turn made it or relies on it: flight(trip=A)." in told


def test_what_another_turn_has_replayed_since_stands(trip):
    agent, told = trip.agent(tools=trip.tools(shared=True)), []
    other = threading.Thread(target=lambda: told.append(trip.ask(agent, "flight", config=thread("other"))))
    trip.before["car"] = [lambda: (other.start(), other.join())]
    trip.ask(agent, "flight hotel, car")
    assert "already been done" in told[0]
    assert trip.stands == ["flight"]


def test_a_doubt_is_reported_and_the_rest_is_undone(trip):
    trip.sold_out.clear()
    trip.after["car"] = [TimeoutError()]
    told = trip.ask(trip.agent(rollback_on=[TimeoutError]), "flight, car")
    assert "Do not retry it; a person has to check: car(trip=A)." in told
    assert trip.stands == ["car"] and trip.alerts() == ["travel.car"]
    trip.ledger.resolve(next(trip.ledger.check()), Applied("booked"))
    assert trip.alerts() == ["travel.car"]  # the turn was rolled back without it
    trip.ask(trip.agent(), "cancel")
    assert trip.stands == trip.alerts() == []


def test_a_turn_that_meets_an_earlier_turns_doubt_is_told_of_it(trip):
    agent = trip.agent(tools=trip.tools(not_applied=None))
    trip.ask(agent, "car")
    told = trip.ask(agent, "flight, car")
    assert ROLLED_BACK in told and "Do not retry it; a person has to check" in told
    assert trip.stands == [] and trip.alerts() == ["travel.car"]


def test_a_persons_word_is_checked_before_the_model_is_told_that_nothing_happened(trip):
    hotel = trip.tool("hotel", recovery=Irreversible(), judge=lambda result: None, **trip.reconciling())
    trip.before["car"] = [lambda: trip.ledger.resolve(next(trip.ledger.check()), NotApplied())]  # they looked too soon
    told = trip.ask(trip.agent(tools=[hotel, trip.tool("car")]), "hotel, car")
    assert "Still stands, as it has no undo: hotel(trip=A)." in told and trip.stands == ["hotel"]


def test_an_exception_that_it_does_not_name_stops_the_run_and_undoes_nothing(trip):
    with pytest.raises(SoldOut):
        trip.ask(trip.agent(rollback_on=KeyError), "flight, car")
    assert trip.stands == ["flight"]


def test_a_sibling_with_another_exception_does_not_hold_the_rollback_up(trip):
    trip.before["hotel"] = [lambda: eventually(trip.alerts)]
    trip.after["hotel"] = [TimeoutError("secret")]
    told = trip.ask(trip.agent(), "flight, hotel car")
    assert "a person has to check: hotel(trip=A)" in told and "secret" not in told
    assert trip.stands == ["hotel"]


@pytest.mark.parametrize("not_applied", [SoldOut, None], ids=["refused", "in doubt"])
def test_it_sees_through_retry_middleware(trip, not_applied):
    retry = ToolRetryMiddleware(max_retries=2, initial_delay=0)
    assert ROLLED_BACK in trip.ask(trip.agent(..., retry, tools=trip.tools(not_applied=not_applied)), "flight, car")
    assert trip.stands == []


def test_only_the_last_try_counts(trip):
    trip.sold_out.clear()
    trip.before["car"] = [SoldOut()]
    assert trip.ask(trip.agent(..., ToolRetryMiddleware(initial_delay=0)), "flight, car") == "car booked"
    assert trip.stands == ["car", "flight"]


@pytest.mark.parametrize("handle, text", [(True, "full"), ("Sorry", "Sorry"), (lambda error: f"<{error}>", "<full>")])
def test_it_sees_through_handle_tool_error_on_an_unguarded_tool(trip, handle, text):
    @tool
    def car(trip: str):
        """Book it."""
        raise ToolException("full")

    car.handle_tool_error = handle
    told = trip.ask(trip.agent(tools=[trip.tool("flight"), car], rollback_on=ToolException), "flight, car")
    assert told.startswith(f"{text}\n\ncar failed with ToolException") and trip.stands == []


@pytest.mark.parametrize("error", [GateRefused, EffectInDoubt])
def test_it_sees_an_error_that_the_guard_makes_a_reply_of(trip, error):
    gate = Irreversible(check=lambda arguments: error is EffectInDoubt)
    trip.before["pay"] = [TimeoutError()]
    pay = trip.tool("pay", recovery=gate, on_doubt="reply")
    agent = trip.agent(..., ToolRetryMiddleware(initial_delay=0), tools=[trip.tool("flight"), pay], rollback_on=error)
    assert f"pay failed with {error.__name__}" in trip.ask(agent, "flight, pay")
    assert trip.stands == []


def test_arguments_that_the_model_can_correct_fail_no_turn(trip):
    @tool
    def car(days: int):
        """Book it."""

    told = trip.ask(trip.agent(tools=[trip.tool("flight"), car], rollback_on=Exception), "flight, car")
    assert "days" in told and trip.stands == ["flight"]


def test_an_interrupt_fails_no_turn(trip, mode):
    pay = trip.tool("pay", recovery=Irreversible(confirm=True))
    agent = trip.agent(tools=[trip.tool("flight"), pay], rollback_on=Exception)
    (question,) = mode.invoke(agent, do("flight, pay"), thread())["__interrupt__"]
    mode.invoke(agent, Command(resume={"question": question.value["question"], "approve": True}), thread())
    assert trip.stands == ["flight", "pay"]


def test_an_effect_for_each_turn_is_undone_too(trip):
    agent = trip.agent(tools=[trip.tool("flight", key=PER_TURN), trip.tool("car")])
    assert "Undone: flight(trip=A) in call flight." in trip.ask(agent, "flight, car")
    assert trip.ask(agent, "flight") == "flight booked"
    assert trip.stands == ["flight"]


def test_it_undoes_before_an_agent_ends_with_no_model_call(trip):
    agent = trip.agent(tools=[trip.tool("flight"), trip.tool("car", face={"return_direct": True})])
    assert "Undone: flight(trip=A)." in trip.ask(agent, "flight, car")
    assert trip.stands == [] and len(trip.model.seen) == 2


def test_it_undoes_before_a_call_limit_ends_the_agent(trip):
    trip.ask(trip.agent(..., ModelCallLimitMiddleware(run_limit=2)), "flight, car")
    assert trip.stands == []


def test_a_reply_that_was_summarised_away_gives_way_to_a_notice(trip):
    @before_model
    def forget(state, runtime):
        if getattr(state["messages"][-1], "status", "") == "error":
            return {"messages": [RemoveMessage(message.id) for message in state["messages"][-2:]]}

    trip.before["car"] = [None, trip.sold_out.clear]
    trip.ask(trip.agent(..., forget), "flight, car")
    notice = trip.model.seen[2][-1]
    assert notice.type == "human" and "Undone: flight(trip=A)." in notice.text
    assert trip.stands == ["car"]


def test_a_reply_in_blocks_gains_a_block(trip):
    def blocks(request):
        return ToolMessage([{"type": "text", "text": "No."}], tool_call_id=request.tool_call["id"])

    def catch(request, handler):
        try:
            return handler(request)
        except SoldOut:
            return blocks(request)

    async def acatch(request, handler):
        try:
            return await handler(request)
        except SoldOut:
            return blocks(request)

    trip.ask(trip.agent(..., wrap_tool_call(acatch if trip.mode.is_async else catch)), "flight, car")
    reply = trip.model.seen[-1][-1]
    assert reply.status == "error" and [block["text"][:10] for block in reply.content] == ["No.", "car failed"]


def test_a_stuck_undo_stops_the_run_and_a_resume_goes_on(trip):
    agent = trip.agent(tools=trip.tools(undo={"not_applied": ConnectionError}))
    trip.before["undo flight"] = [ConnectionError()]
    with pytest.raises(RollbackStuck):
        trip.ask(agent, "flight, hotel, car")
    assert trip.stands == ["flight"] and "guardednodes.turn" in trip.alerts()
    assert "Undone: hotel(trip=A), flight(trip=A)." in trip.ask(agent, None)
    assert trip.stands == [] and trip.alerts() == []


def test_time_travel_into_a_turn_that_was_rolled_back_books_nothing(trip, mode):
    agent = trip.agent()
    trip.ask(agent, "flight, hotel car")
    trip.sold_out.clear()
    for point in [point for point in agent.get_state_history(thread()) if point.next[:1] == ("tools",)]:
        told = trip.ask(agent, None, config=point.config)
        assert ROLLED_BACK in told and trip.stands == []


def test_what_the_turn_cancelled_is_said_to_stay_cancelled(trip):
    agent = trip.agent()
    trip.ask(agent, "hotel")
    assert "Cancelled in that turn, and not brought back: hotel(trip=A)." in trip.ask(agent, "cancel, car:B")


def test_middleware_that_clears_old_replies_leaves_the_report(trip):
    clearing = ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=1, keep=1)])
    assert ROLLED_BACK in trip.ask(trip.agent(..., clearing), "car flight hotel")


def test_it_undoes_though_other_middleware_then_raises(trip):
    with pytest.raises(Exception, match="limit"):
        trip.ask(trip.agent(..., ModelCallLimitMiddleware(run_limit=2, exit_behavior="error")), "flight, hotel car")
    assert trip.stands == trip.alerts() == []


def test_an_event_after_a_finished_turn_is_a_turn_of_its_own(trip, mode):
    agent = trip.agent()
    trip.ask(agent, "flight, , car")
    assert (
        ROLLED_BACK in mode.invoke(agent, {"messages": [SystemMessage("A day later.")]}, thread())["messages"][-1].text
    )
    assert trip.stands == ["flight"]


def test_a_new_conversation_on_a_deleted_threads_id_hears_nothing_of_it(trip):
    agent = trip.agent(saver := InMemorySaver())
    trip.ask(agent, "flight, car")
    saver.delete_thread("t")
    trip.ask(agent, "hotel"), trip.ask(agent, " ")
    assert not any(ROLLED_BACK in message.text for message in trip.model.seen[-1])


# Wrong arguments


@pytest.mark.parametrize(
    "arguments, says",
    [
        ({"rollback_on": "SoldOut"}, "exception class"),
        ({"rollback_on": SoldOut()}, "exception class"),
        ({"rollback_on": [KeyboardInterrupt]}, "exception class"),
        ({"guards": [print]}, "guarded tools"),
        ({"guards": "book"}, "guarded tools"),
    ],
)
def test_a_wrong_argument_is_refused(arguments, says):
    with pytest.raises(GuardConfigError, match=says):
        GuardMiddleware(**arguments)


def test_tools_on_two_ledgers_are_refused_before_any_acts(trip, tmp_path):
    tools = [trip.tool("flight"), trip.tool("car", ledger=SQLiteLedger(tmp_path / "other.db"))]
    with pytest.raises(GuardConfigError, match="one ledger"):
        trip.ask(trip.agent(tools=tools), "flight, car")
    assert trip.stands == []
