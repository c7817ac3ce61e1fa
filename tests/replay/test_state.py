"""A replay leaves the state as a visit that acted would have."""

import copy
import dataclasses
import operator
import threading
from collections import defaultdict
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.runnables import RunnableLambda
from langgraph.channels import UntrackedValue
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.func import task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.ui import push_ui_message, ui_message_reducer
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Command, Send, interrupt
from pydantic import BaseModel
from support.agents import tool_node
from support.modes import attempt, thread
from support.processes import die, run_until_killed
from support.shop import chain

from guardednodes import (
    Applied,
    Flag,
    Flags,
    Plan,
    Reversible,
    StaleFlag,
    guarded_function,
    guarded_node,
    guarded_tool,
    pure_node,
    rollback_node,
)


class State(MessagesState, total=False):
    order_id: str
    address: str
    items: list
    receipt: object
    total: Annotated[int, operator.add]
    log: Annotated[list, operator.add]
    notes: Annotated[dict, operator.or_]
    ui: Annotated[list, ui_message_reducer]
    session: Annotated[object, UntrackedValue]
    charged: Flag
    keys: Flags


A = {"order_id": "A"}


@pytest.fixture
def guard(far, ledger, mode):
    """A guarded node that sends, and then returns what `result` makes of the state."""

    def guard(result, **options):
        def charge(state):
            far.send(state["order_id"] if isinstance(state, dict) else state.order_id)
            return result(state)

        return guarded_node(mode.fn(charge), name="c", key="order_id", request="order_id", ledger=ledger, **options)

    return guard


@pytest.fixture
def line(checkpointer):
    return lambda *nodes, schema=State: chain(*nodes, schema=schema, checkpointer=checkpointer)


def cards(state):
    return [card["name"] for card in state["ui"]]


def calling(id, **state):
    return {"messages": [AIMessage("", tool_calls=[{"name": "pay", "args": {"order": "A"}, "id": id}])], **state}


# Side writes


@pytest.mark.parametrize("how", ["directly", "through its config", "in a guard of its own", "in a @task"])
def test_a_card_that_the_effect_pushed_is_there_after_a_kill(how, far, opener, tmp_path):
    def run(given, then):
        push, ledger = RunnableLambda(lambda name: push_ui_message(name, {}) and None), opener()

        @guarded_node(name="c", key="order_id", request=(), ledger=ledger)
        def charge(state, config):
            far.send("A")
            if how == "in a guard of its own":
                guarded_function(lambda name: push.invoke(name), name="push", key="name", ledger=ledger)("receipt")
            elif how == "in a @task":
                task(lambda: push.invoke("receipt"))().result()
            else:
                push.invoke("receipt", config if how == "through its config" else None)

        def pay(state, config):
            charge(state, config)
            then()

        with SqliteSaver.from_conn_string(str(tmp_path / "threads.db")) as saver:
            return chain(pay, schema=State, checkpointer=saver).invoke(given, thread(), durability="sync")

    run_until_killed(run, A, die)
    assert (cards(run(None, lambda: None)), far.effects) == (["receipt"], ["A"])


def test_each_call_of_a_tool_node_replays_only_its_own_cards(far, ledger, mode):
    both = threading.Barrier(2)

    @guarded_tool(name="pay", key="order", ledger=ledger)
    def pay(order: str) -> str:
        """Pay."""
        both.wait(60), push_ui_message(order, {}), both.wait(60)
        return far.send(order)

    graph = tool_node([pay], schema=State)
    calls = [{"name": "pay", "args": {"order": order}, "id": order} for order in "AB"]
    mode.invoke(graph, {"messages": [AIMessage("", tool_calls=calls)]})
    assert (cards(mode.invoke(graph, calling("again"))), sorted(far.effects)) == (["A"], ["A", "B"])


def test_a_skip_makes_no_side_write(guard, line, mode):
    graph = line(guard(lambda state: push_ui_message("receipt", {}) and None, flag="keys"))
    mode.invoke(graph, A, thread())
    graph.update_state(thread(), {"ui": {"type": "remove-ui", "id": graph.get_state(thread()).values["ui"][0]["id"]}})
    assert cards(mode.invoke(graph, A, thread())) == []


@pytest.mark.parametrize("level", ["a ledger", "a flag"])
def test_an_effect_that_pushed_a_card_and_then_raised_is_not_taken_for_finished(level, line, far, ledger, mode):
    def charge(state):
        push_ui_message("charging", {})
        far.send("A")

    def ship(state):
        far.send("shipped")

    options = {"name": "c", "key": "order_id", "request": (), "ledger": ledger} if level == "a ledger" else {}
    graph = line(guarded_node(mode.fn(charge), flag="charged", **options), ship)
    (far.after if options else far.before).append(ConnectionError())
    attempt(mode.invoke, graph, A, thread())
    for entry in list(ledger.check()):
        ledger.resolve(entry, Applied(), reason="looked")
    mode.invoke(graph, None, thread())
    assert far.effects == ["A", "shipped"]


def test_a_card_does_not_pass_a_node_off_as_finished_when_a_later_effect_fails(line, far, ledger, mode):
    card = guarded_function(lambda order: push_ui_message("receipt", {}) and None, name="a", key="order", ledger=ledger)
    pay = guarded_function(lambda order: far.send(order), name="b", key="order", ledger=ledger)

    def both(state):
        card("A"), pay("A")

    graph = line(both, lambda state: far.send("shipped") and None)
    far.after.append(ConnectionError())
    attempt(mode.invoke, graph, A, thread())
    ledger.resolve(next(ledger.check()), Applied(), reason="looked")
    assert (cards(mode.invoke(graph, None, thread())), far.effects) == (["receipt"], ["A", "shipped"])


# Only what changed


def in_place(state):
    state["receipt"] = "r-1"
    state["items"].append("gift")
    state["messages"].append(AIMessage("Charged."))
    return state


@pytest.mark.parametrize(
    "result",
    [
        in_place,
        lambda state: {
            **state,
            "receipt": "r-1",
            "items": ["gift"],
            "messages": [*state["messages"], AIMessage("Charged.")],
        },
        lambda state: Command(update=in_place(state)),
    ],
    ids=["in place", "a copy", "a Command"],
)
def test_a_node_that_returns_its_state_neither_stores_nor_replays_its_callers_input(result, guard, line, ledger, mode):
    graph = line(guard(result))
    for who in ("ann", "bob"):
        state = mode.invoke(graph, {**A, "address": who, "items": [], "messages": f"I am {who}"}, thread(who))
    assert (state["address"], state["receipt"], state["items"]) == ("bob", "r-1", ["gift"])
    assert [message.text for message in state["messages"]] == ["I am bob", "Charged."]
    assert "ann" not in repr(next(ledger.entries()).update)


def test_a_conversation_is_not_handed_on_with_a_reply_that_is_added_to_it(guard, mode):
    node = guard(lambda state: {"messages": [*state["messages"], AIMessage("Charged.")]})
    for who in ("ann", "bob"):
        update = mode.call(node, {**A, "messages": [HumanMessage(who)]})
    assert [message.text for message in update["messages"]] == ["bob", "Charged."]


@pytest.mark.parametrize(
    ("result", "texts"),
    [
        (lambda old: [SystemMessage("Rules."), *old], ["Rules.", "bob 1", "bob 2", "bob 3"]),
        (lambda old: [old[-1], AIMessage("New.")], ["bob 3", "New."]),
        (lambda old: [*copy.deepcopy(old), AIMessage("ann 1")], ["bob 1", "bob 2", "bob 3", "ann 1"]),
        (lambda old: [HumanMessage("ann 1")], ["ann 1"]),
    ],
    ids=["after a prompt", "trimmed", "copied", "a new one that reads the same"],
)
@pytest.mark.parametrize("field", ["messages", "history"])
def test_a_replay_lays_its_callers_conversation_out_as_the_effect_did(field, result, texts, guard, mode):
    node = guard(lambda state: {field: result(state["messages"])})
    for who, count in [("ann", 2), ("bob", 3)]:
        update = mode.call(node, {**A, "messages": [HumanMessage(f"{who} {n + 1}") for n in range(count)]})
    assert [message.text for message in update[field]] == texts


def test_an_amount_that_happens_to_equal_its_total_is_no_field_that_was_passed_on(guard, line, mode):
    class Small(TypedDict):
        order_id: str
        total: Annotated[int, operator.add]
        log: Annotated[list, operator.add]

    graph = line(guard(lambda state: {"order_id": "A", "total": 10, "log": []}), schema=Small)
    states = [
        mode.invoke(graph, {**A, "total": total, "log": log}, thread(total)) for total, log in [(10, []), (500, [1])]
    ]
    assert [(state["total"], state["log"]) for state in states] == [(20, []), (510, [1])]


def test_an_undo_can_read_a_field_that_its_effect_passed_on(guard, line, far, mode):
    charge = guard(in_place, recovery=Reversible(lambda entry: far.send(f"undo {entry.update['address']}")))
    for who in ("ann", "bob"):
        state = mode.invoke(line(charge), {**A, "address": who, "items": []}, thread(who))
    mode.call(rollback_node(charge), A)
    assert (state["address"], far.effects) == ("bob", ["A", "undo ann"])


@dataclasses.dataclass
class AsDataclass:
    order_id: str
    address: str
    receipt: str | None = None


class AsModel(BaseModel):
    order_id: str
    address: str
    receipt: str | None = None


@pytest.mark.parametrize("schema", [AsDataclass, AsModel])
def test_the_same_goes_for_a_state_of_any_class(schema, guard, line, mode):
    graph = line(guard(lambda state: setattr(state, "receipt", "r-1") or state), schema=schema)
    states = [mode.invoke(graph, {**A, "address": who}, thread(who)) for who in ("ann", "bob")]
    assert states[1] == {**A, "address": "bob", "receipt": "r-1"}


def test_what_a_send_gave_a_node_that_returns_it_is_in_the_state_after_a_replay(guard, mode):
    builder = StateGraph(State).add_node(guard(lambda given: {**given, "receipt": "r-1"}))
    graph = builder.add_conditional_edges(START, lambda state: Send("charge", {**A, "total": 5})).compile()
    assert [mode.invoke(graph, {})["total"] for _ in range(2)] == [5, 5]


def test_a_tool_that_hands_its_state_on_does_not_replay_its_first_callers(far, ledger, mode):
    @guarded_tool(name="pay", key="order", ledger=ledger)
    def pay(order: str, runtime: ToolRuntime) -> Command:
        """Pay."""
        reply = ToolMessage(far.send(order), tool_call_id=runtime.tool_call_id)
        return Command(update={**runtime.state, "messages": [*runtime.state["messages"], reply], "receipt": "r-1"})

    graph = tool_node([pay], schema=State)
    state = [mode.invoke(graph, calling(who, address=who)) for who in ("ann", "bob")][1]
    assert (state["address"], state["receipt"], far.effects) == ("bob", "r-1", ["A"])


# The same types


@pytest.mark.parametrize("value", [(1, (2, 3)), {("a", 1)}, 2**70, {1: AsDataclass("A", "B")}], ids=repr)
@pytest.mark.parametrize("shape", ["a dict", "a Command", "a Send"])
def test_an_update_replays_with_the_same_types(shape, value, guard, mode):
    update = {"receipt": value}
    result = {"a dict": update, "a Command": Command(update=update), "a Send": Command(goto=[Send("next", update)])}
    node = guard(lambda state: result[shape])
    assert [mode.call(node, A) for _ in range(2)] == [result[shape]] * 2


def test_a_message_that_is_a_tuple_replays_as_that_message(guard, line, mode):
    graph = line(guard(lambda state: {"messages": ("assistant", "Charged."), "receipt": defaultdict(list, a=[1])}))
    for id in "121":
        state = mode.invoke(graph, A, thread(id))
        assert ([(it.type, it.text) for it in state["messages"]], state["receipt"]) == (
            [("ai", "Charged.")],
            {"a": [1]},
        )


def test_an_untracked_value_passes_through_and_is_not_stored(guard, line, far, ledger, mode):
    handle, seen = threading.Lock(), []
    graph = line(
        guard(lambda state: {"receipt": "r-1", "session": handle}), lambda state: seen.append(state.get("session"))
    )
    assert [mode.invoke(graph, A, thread(id))["receipt"] for id in "12"] == ["r-1", "r-1"]
    assert (seen, next(ledger.entries()).update, far.effects) == ([handle, None], {"receipt": "r-1"}, ["A"])


# Once in the state


@pytest.mark.parametrize("flag", [None, "charged"])
def test_a_reducer_that_has_the_update_is_not_given_it_again(flag, guard, line, far, mode):
    graph = line(guard(lambda state: {"total": 10}, flag=flag))
    for order in "AB":
        mode.invoke(graph, {"order_id": order}, thread())
    with pytest.raises(StaleFlag, match=r"'total'.*Flags.*new thread"):
        mode.invoke(graph, {"order_id": "B"}, thread())
    assert graph.get_state(thread()).values["total"] == 10 * len(far.effects) == 20
    assert (mode.invoke(graph, {"order_id": "B"}, thread("new"))["total"], far.effects) == (10, ["A", "B"])


def test_flags_that_are_added_later_do_not_let_an_earlier_update_in_again(guard, line, mode):
    mode.invoke(line(guard(lambda state: {"total": 10})), A, thread())
    graph = line(guard(lambda state: {"total": 10}, flag="keys"))
    with pytest.raises(StaleFlag):
        mode.invoke(graph, A, thread())
    assert [mode.invoke(graph, {"order_id": "B"}, thread())["total"] for _ in range(2)] == [20, 20]


def test_so_it_is_for_an_update_to_the_parent_graph(guard, checkpointer, mode):
    inner = chain(guard(lambda state: Command(graph=Command.PARENT, update={"total": 10})), schema=State)
    graph = StateGraph(State).add_node("inner", inner).add_edge(START, "inner").compile(checkpointer)
    mode.invoke(graph, A, thread())
    with pytest.raises(StaleFlag, match="'total'"):
        mode.invoke(graph, A, thread())
    assert (graph.get_state(thread()).values["total"], mode.invoke(graph, A, thread("new"))["total"]) == (10, 10)


def test_so_it_is_in_a_loop_with_no_thread(guard, mode):
    builder = StateGraph(State).add_node(guard(lambda state: {"total": 10})).add_edge(START, "charge")
    with pytest.raises(StaleFlag):
        mode.invoke(builder.add_edge("charge", "charge").compile(), A)


def test_an_update_that_changes_nothing_twice_is_replayed_in_every_turn(guard, line, far, mode):
    graph = line(guard(lambda state: {"messages": [AIMessage("Charged.")], "notes": {"paid": True}}))
    for turn in "123":
        state = mode.invoke(graph, {**A, "messages": turn, "notes": {turn: 1}}, thread())
    assert ([it.text for it in state["messages"]], far.effects) == (["1", "Charged.", "2", "3"], ["A"])


@pytest.mark.parametrize("durability", ["sync", "exit"])
@pytest.mark.parametrize("pauses", [False, True], ids=["at once", "after a pause"])
def test_a_resubmit_of_a_step_that_never_ended_replays_though_its_input_has_changed_the_field(
    pauses, durability, guard, line, far, mode
):
    charge, faults = guard(lambda state: {"log": ["charged"]}), [LookupError()]

    def review(state):
        return interrupt("Go on?") and None if pauses and not faults else None

    def pay(state):
        update = mode.call(charge, state)
        if faults:
            raise faults.pop()
        return update

    graph = line(review, pay)
    attempt(mode.invoke, graph, {**A, "log": ["in"]}, thread(), durability=durability)
    state = mode.invoke(graph, {**A, "log": ["in"]}, thread(), durability=durability)
    state = mode.invoke(graph, Command(resume=True), thread(), durability=durability) if pauses else state
    assert (state["log"], far.effects) == (["in", "in", "charged"], ["A"])


@pytest.mark.parametrize("durability", ["sync", "exit"])
@pytest.mark.parametrize("fails", [False, True], ids=["at once", "on a resume"])
def test_a_step_that_ended_is_not_taken_for_one_that_a_later_input_left_behind(fails, durability, guard, line, mode):
    charge, faults = guard(lambda state: {"total": 10}), [LookupError()] * fails

    def pay(state):
        update = mode.call(charge, state)
        if faults:
            raise faults.pop()
        return update

    graph = line(lambda state: interrupt("Go on?") and None if state.get("total") else None, pay)
    for input in [A, *[None] * fails, A]:
        attempt(mode.invoke, graph, input, thread(), durability=durability)
    with pytest.raises(StaleFlag):
        mode.invoke(graph, Command(resume=True), thread(), durability=durability)
    assert graph.get_state(thread()).values["total"] == 10


def test_a_fork_from_before_the_effect_replays_and_one_from_after_it_does_not(guard, checkpointer, far, mode):
    charge = guard(lambda state: {"log": ["charged"]})
    builder = StateGraph(State).add_sequence([("first", lambda state: None), charge]).add_edge(START, "first")
    graph = builder.compile(checkpointer)
    mode.invoke(graph, A, thread())
    end, before, *_ = graph.get_state_history(thread())
    edited = graph.update_state(before.config, {"log": ["edited"]}, as_node="first")
    assert mode.invoke(graph, None, edited)["log"] == ["edited", "charged"]
    with pytest.raises(StaleFlag):
        mode.invoke(graph, A, end.config)
    assert far.effects == ["A"]


@pytest.mark.parametrize("flag", [None, "keys"])
def test_two_sends_of_one_key_give_its_update_once(flag, guard, checkpointer, far, mode):
    builder = StateGraph(State).add_node(guard(lambda state: {"total": 10}, flag=flag))
    builder.add_conditional_edges(START, lambda state: [Send("charge", {"order_id": order}) for order in "AAB"])
    assert (mode.invoke(builder.compile(checkpointer), {}, thread())["total"], sorted(far.effects)) == (20, ["A", "B"])


def test_a_tool_that_is_called_again_does_not_add_its_update_again(far, ledger, checkpointer, mode):
    @guarded_tool(name="pay", key="order", ledger=ledger, shared=True)
    def pay(order: str, runtime: ToolRuntime) -> Command:
        """Pay."""
        return Command(
            update={"total": 10, "messages": [ToolMessage(far.send(order), tool_call_id=runtime.tool_call_id)]}
        )

    graph = tool_node([pay], checkpointer, schema=State)
    states = [mode.invoke(graph, calling(call), thread(id)) for call, id in ["1a", "2a", "3b"]]
    assert ([it["total"] for it in states], states[1]["messages"][-1].tool_call_id, far.effects) == (
        [10] * 3,
        "2",
        ["A"],
    )


def test_a_plan_that_stops_for_this_undoes_nothing(guard, checkpointer, far, mode):
    def review(state):
        interrupt("Ship it?")

    charge = guard(lambda state: {"total": 10}, recovery=Reversible(lambda entry: far.send("refunded")))
    graph = Plan([charge, pure_node(review)]).compile(State, checkpointer=checkpointer)
    mode.invoke(graph, A, thread())
    with pytest.raises(StaleFlag):
        mode.invoke(graph, A, thread())
    assert far.effects == ["A"]
