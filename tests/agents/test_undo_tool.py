"""Cancelling, and booking again, through `undo_tool`."""

import pytest
from langchain_core.messages import AIMessage
from langgraph.graph import START, StateGraph
from langgraph.types import Command
from support.agents import call, replies, tool_node
from support.modes import thread
from support.processes import die, run_until_killed
from support.travel import SoldOut, do
from typing_extensions import TypedDict

from guardednodes import (
    PER_THREAD,
    PER_TURN,
    Applied,
    GuardConfigError,
    RollbackStuck,
    SQLiteLedger,
    commit_node,
    from_context,
    rollback_node,
    undo_tool,
)

with_and_without_middleware = pytest.mark.parametrize("rollback_on", [None, SoldOut], ids=["bare", "middleware"])


def test_it_undoes_newest_first_and_says_what_it_found(trip, far):
    agent = trip.agent(rollback_on=None)
    trip.ask(agent, "hotel, flight, hotel:B")
    assert trip.ask(agent, "cancel").splitlines() == [
        "Undone: flight(trip=A), hotel(trip=A).",
        "No record of it, so nothing was undone: car(trip=A).",
    ]
    assert trip.ask(agent, "cancel").startswith("Already undone before this call: flight(trip=A), hotel(trip=A).")
    assert far.effects == ["hotel", "flight", "hotel B", "undo flight", "undo hotel"]


@with_and_without_middleware
@pytest.mark.parametrize("turns", [["hotel, cancel, hotel"], ["hotel", "cancel", "hotel"]], ids=["one turn", "three"])
def test_what_was_cancelled_can_be_booked_again(trip, far, turns, rollback_on):
    agent = trip.agent(rollback_on=rollback_on)
    assert [trip.ask(agent, text) for text in turns][-1] == "hotel booked"
    assert far.effects == ["hotel", "undo hotel", "hotel"] and len(set(far.keys)) == 3


def calls_in(agent):
    return [point.config for point in agent.get_state_history(thread()) if point.next == ("tools",)][::-1]


@with_and_without_middleware
def test_time_travel_to_a_cancel_leaves_a_new_booking_alone(trip, rollback_on):
    agent = trip.agent(rollback_on=rollback_on)
    for text in ["hotel", "cancel", "hotel"]:
        trip.ask(agent, text)
    assert "Still stands, as a later call asked for it: hotel(trip=A)." in trip.ask(
        agent, None, config=calls_in(agent)[1]
    )
    assert trip.far.effects == ["hotel", "undo hotel", "hotel"]


@with_and_without_middleware
def test_time_travel_to_a_booking_that_was_cancelled_says_so(trip, rollback_on):
    agent = trip.agent(rollback_on=rollback_on)
    trip.ask(agent, "hotel, cancel")
    assert "was undone after this call was first made" in trip.ask(agent, None, config=calls_in(agent)[0])
    assert trip.stands == []


def test_a_tool_node_that_runs_old_calls_again_changes_nothing(trip, mode):
    graph = tool_node(trip.tools())

    def run(name, id):
        asked = AIMessage("", id=id, tool_calls=[call("c1", name, trip="A")])
        return replies(mode.invoke(graph, {"messages": [asked]}, thread()))[-1]

    run("hotel", "first"), run("cancel", "second")
    assert run("hotel", "first").status == "error" and trip.stands == []
    run("hotel", "third"), run("cancel", "second")
    assert "A later call has done it again" in run("hotel", "first").text
    assert trip.far.effects == ["hotel", "undo hotel", "hotel"]


@pytest.mark.parametrize("how", ["named", "pinned"])
@pytest.mark.parametrize(
    "turns, stands",
    [(["hotel", "cancel"], []), (["cancel", "hotel"], ["hotel"]), (["hotel", "cancel", "hotel"], ["hotel"])],
)
def test_a_redelivered_turn_neither_undoes_nor_revives_a_later_turns_work(trip, turns, stands, how):
    """With no checkpointer the model is asked afresh, so its calls are new ones."""
    agent = trip.agent(None, rollback_on=None if how == "named" else ())
    for n in [*range(len(turns)), len(turns) - 2]:
        named = {"guardednodes_turn": f"job-{n}"} if how == "named" else {}
        trip.ask(agent, turns[n], f"m{n}", {"configurable": {"thread_id": "t", **named}})
    assert trip.stands == stands and len(trip.far.effects) == len(turns) - (turns[0] == "cancel")


def test_a_message_that_comes_again_after_its_answer_does_not_undo_later_work(trip, mode):
    agent = trip.agent()
    trip.ask(agent, "cancel", "m1"), trip.ask(agent, "hotel, , cancel", "m2")
    # The model sees the history as it was, and now takes the last step of its latest instruction.
    assert "Still stands" in trip.ask(agent, "cancel", "m1")
    assert trip.stands == ["hotel"]


def test_a_doubt_is_reported_and_the_rest_is_undone(trip):
    agent = trip.agent(tools=trip.tools(on_doubt="reply"), rollback_on=None)
    trip.after["car"] = [TimeoutError()]
    with pytest.raises(TimeoutError):
        trip.ask(agent, "flight, car")
    trip.ask(agent, None)
    assert "a person has to check: car(trip=A)" in trip.ask(agent, "cancel")
    assert trip.stands == ["car"] and trip.alerts() == ["travel.car"]
    trip.ledger.resolve(next(trip.ledger.check()), Applied("booked"))
    assert trip.ask(agent, "cancel").startswith("Undone: car(trip=A).") and trip.stands == []


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_cancel_that_is_killed_is_listed_and_a_resume_finishes_it(trip, when):
    def build(saver):
        return trip.agent(saver, tools=trip.tools(undo=trip.reconciling()), rollback_on=None)

    def run():
        getattr(trip, when)["undo hotel"] = [die]
        trip.on_disk("flight, hotel, cancel", build=build)

    run_until_killed(run)
    assert trip.alerts()
    assert trip.on_disk(None, build=build)[-1].text.startswith("Undone: hotel(trip=A), flight(trip=A).")
    assert trip.far.effects == ["flight", "hotel", "undo hotel", "undo flight"] and trip.alerts() == []


def test_a_stuck_undo_stops_the_run_or_with_on_doubt_reply_is_told(trip):
    trip.after["undo flight"] = [TimeoutError()]
    with pytest.raises(RollbackStuck):
        trip.ask(trip.agent(rollback_on=None), "flight, hotel, cancel")
    agent = trip.agent(tools=trip.tools(on_doubt="reply"), rollback_on=None)
    assert "Undone: hotel(trip=A). May still stand: flight(trip=A)." in trip.ask(agent, "cancel")
    assert "is being undone" in trip.ask(agent, "flight")
    assert trip.far.effects == ["flight", "hotel", "undo hotel", "undo flight"]


def test_a_repeat_that_was_refused_leaves_the_first_booking_standing(trip):
    agent = trip.agent(tools=trip.tools(shared=True), rollback_on=None)
    trip.ask(agent, "hotel")
    trip.ledger.redo(next(trip.ledger.entries()).id)
    trip.sold_out.add("hotel")
    with pytest.raises(SoldOut):
        trip.ask(agent, "hotel", config=thread("u"))
    assert trip.ask(agent, "cancel").startswith("Still stands, as it is final: hotel") and trip.stands == ["hotel"]


def test_its_check_sees_the_arguments(trip):
    hotel = trip.tool("hotel")
    cancel = undo_tool(hotel, name="cancel", check=lambda arguments: arguments["trip"] == "B")
    trip.ask(trip.agent(tools=[hotel, cancel]), "hotel hotel:B, cancel cancel:B")
    assert trip.stands == ["hotel"]


@pytest.mark.parametrize("approve", [True, False])
def test_confirm_asks_a_person_about_what_it_would_undo(trip, mode, approve):
    hotel = trip.tool("hotel")
    agent = trip.agent(tools=[hotel, undo_tool(hotel, name="cancel", confirm=True)])
    (asked,) = mode.invoke(agent, do("hotel, cancel"), thread())["__interrupt__"]
    assert "travel.hotel" in str(asked.value) and trip.stands == ["hotel"]
    mode.invoke(agent, Command(resume={"question": asked.value["question"], "approve": approve}), thread())
    assert trip.stands == ["hotel"] * (not approve)


def test_the_model_supplies_only_what_the_keys_name_and_cancels_only_its_own(trip):
    hotel = trip.tool("hotel", key=(from_context("tenant"), PER_THREAD, "trip"))
    cancel = undo_tool(hotel, name="cancel", description="Cancel a trip.")
    assert (cancel.description, cancel.args) == ("Cancel a trip.", {"trip": {"type": "string"}})
    agent = trip.agent(None, tools=[hotel, cancel])
    acme, other = ({"configurable": {"thread_id": "t", "tenant": name}} for name in ("acme", "other"))
    trip.ask(agent, "hotel", config=acme)
    assert trip.ask(agent, "cancel", config=other).startswith("No record") and trip.stands == ["hotel"]
    assert trip.ask(agent, "cancel", config=acme) == "Undone: hotel(trip=A)."


def test_a_program_can_call_it_with_plain_arguments(trip, mode):
    hotel = trip.tool("hotel")
    for tool in [hotel, undo_tool(hotel), hotel]:
        mode.invoke(tool, {"trip": "A"})
    assert trip.far.effects == ["hotel", "undo hotel", "hotel"]


def test_wrong_arguments_from_the_model_undo_nothing(trip, mode):
    hotel = trip.tool("hotel")
    mode.invoke(hotel, {"trip": "A"})
    for arguments in [{"trip": 7}, {"trips": "A"}]:
        assert mode.invoke(undo_tool(hotel), call("c1", "undo", **arguments)).status == "error"
    assert trip.stands == ["hotel"]


@pytest.mark.parametrize(
    "make, says",
    [
        (lambda trip: undo_tool(), "needs the guarded tools"),
        (lambda trip: undo_tool([trip.tool("car")]), "one argument each"),
        (lambda trip: undo_tool(trip.tool("car", recovery=None)), "has no undo"),
        (lambda trip: undo_tool(trip.tool("car", key=PER_TURN)), "business key"),
        (lambda trip: undo_tool(trip.tool("car", key=lambda arguments: "x")), "business key"),
        (lambda trip: undo_tool(trip.tool("car"), trip.tool("car")), "two guards"),
        (lambda trip: undo_tool(trip.tool("car"), name=" "), "name must be text"),
        (lambda trip: undo_tool(trip.tool("car"), confirm="yes"), "True or False"),
        (lambda trip: undo_tool(trip.tool("car"), trip.tool("x", ledger=SQLiteLedger("x.db"))), "one ledger"),
        (lambda trip: rollback_node(trip.tool("car", key=PER_TURN)), "PER_TURN"),
    ],
)
def test_what_could_not_work_is_refused(trip, make, says, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(GuardConfigError, match=says):
        make(trip)


class State(TypedDict):
    trip: str


def test_a_graphs_own_nodes_commit_and_roll_back_tools_by_its_state(trip, mode):
    flight, hotel, _, cancel = trip.tools()

    def run(node, name):
        mode.invoke(StateGraph(State).add_node("it", node).add_edge(START, "it").compile(), {"trip": name})

    for name in "AB":
        mode.invoke(flight, {"trip": name}), mode.invoke(hotel, {"trip": name})
    run(commit_node(flight, hotel), "B")
    run(rollback_node(flight, hotel), "A"), run(rollback_node(flight, hotel), "B")
    assert mode.invoke(cancel, {"trip": "B"}).startswith("Still stands, as it is final")
    assert trip.far.effects[4:] == ["undo hotel", "undo flight"]
