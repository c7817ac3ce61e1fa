"""With no ledger, a guard remembers its tries for as long as the run lasts."""

import asyncio
import operator
import uuid
from typing import Annotated, TypedDict

import pytest
from langgraph.graph import END, START, StateGraph
from langgraph.graph.ui import push_ui_message, ui_message_reducer
from langgraph.types import Command, RetryPolicy, Send, interrupt
from support.modes import attempt, thread

from guardednodes import EffectInDoubt, Flag, GateRefused, Irreversible, current_key, guarded_node

RETRY = RetryPolicy(initial_interval=0, jitter=False, retry_on=lambda error: not isinstance(error, EffectInDoubt))


class Order(TypedDict, total=False):
    order_id: str
    note: str
    charged: Flag
    receipts: Annotated[list, operator.add]
    ui: Annotated[list, ui_message_reducer]


class Declined(Exception):
    pass


@pytest.fixture
def charge(mode, far):
    def make(sends_key=False, **guard):
        def charge(state):
            key = current_key() if sends_key else None
            return {"receipts": [f"{state['order_id']} {far.send(state['order_id'], key, dedupe=sends_key)}"]}

        return guarded_node(mode.fn(charge), flag="charged", **guard)

    return make


def failing_once(result=None):
    errors = [ConnectionError("a look-up failed")]

    def node(state):
        if errors:
            raise errors.pop()
        return result

    return node


def line(*nodes, **options):
    builder = StateGraph(Order).add_edge(START, "n0")
    for number, node in enumerate(nodes):
        builder.add_node(f"n{number}", node, **options)
        builder.add_edge(f"n{number}", f"n{number + 1}" if number + 1 < len(nodes) else END)
    return builder


def draft(state):
    return {"note": uuid.uuid4().hex}


@pytest.mark.parametrize("retried", ["the node", "its parent"])
def test_a_retry_after_a_lost_reply_is_a_doubt(retried, charge, mode, far):
    far.after.append(ConnectionError("the reply was lost"))
    node = charge() if retried == "the node" else line(draft, charge()).compile()
    with pytest.raises(EffectInDoubt, match=r"the reply was lost.*not_applied=.*current_key") as raised:
        mode.invoke(line(node, retry_policy=RETRY).compile(), {"order_id": "A"})
    assert (far.effects, raised.value.entry.status) == (["A"], "in_doubt")


def test_a_retry_goes_ahead_after_an_error_that_proves_nothing_happened(charge, mode, far):
    far.before += [Declined(), ExceptionGroup("a session", [Declined()])]
    mode.invoke(line(charge(not_applied=Declined), retry_policy=RETRY).compile(), {"order_id": "A"})
    assert far.effects == ["A"]


@pytest.mark.parametrize("sends_key", [True, False])
def test_a_retry_goes_ahead_only_if_the_try_has_read_its_key(sends_key, charge, mode, far):
    far.after.append(ConnectionError("the reply was lost"))
    graph = line(charge(sends_key, name="c", key="order_id"), retry_policy=RETRY).compile()
    assert isinstance(attempt(mode.invoke, graph, {"order_id": "A"}), dict if sends_key else EffectInDoubt)
    assert far.effects == ["A"]


def test_a_retry_goes_ahead_after_its_gate_has_refused(charge, mode, far):
    verdicts = iter(["not yet", True])
    node = charge(recovery=Irreversible(check=lambda state: next(verdicts)))
    mode.invoke(line(node, retry_policy=RETRY._replace(retry_on=GateRefused)).compile(), {"order_id": "A"})
    assert far.effects == ["A"]


def test_a_retry_after_a_router_raised_gets_the_update_the_side_writes_and_its_own_answer(mode, far, checkpointer):
    def charge(state):
        push_ui_message("receipt", {}, id="card")
        return {"receipts": [far.send(interrupt("Which card?"))]}

    fails, heard = failing_once(END), []
    builder = StateGraph(Order).add_node("charge", guarded_node(charge, flag="charged"), retry_policy=RETRY)
    builder.add_conditional_edges("charge", lambda state: heard.append(interrupt("Mail it?")) or fails(state))
    graph = builder.add_edge(START, "charge").compile(checkpointer)
    mode.invoke(graph, {"order_id": "A"}, thread())
    mode.invoke(graph, Command(resume="visa"), thread())
    far.path.write_text("")  # a resume needs a ledger
    state = mode.invoke(graph, Command(resume="no"), thread())
    assert (far.effects, heard, len(state["receipts"]), len(state["ui"])) == (["visa"], ["no", "no"], 1, 1)


@pytest.mark.parametrize("depth", [1, 2])
def test_a_parents_retry_gets_the_update_though_the_pure_half_gave_another_state(depth, charge, mode, far):
    node = line(draft, charge(), failing_once(), failing_once()).compile()
    node = line(node).compile() if depth == 2 else node
    state = mode.invoke(line(node, retry_policy=RETRY).compile(), {"order_id": "A"})
    assert (far.effects, state["receipts"]) == (["A"], ["A rcpt-1"])


def test_each_order_of_a_retried_fan_out_gets_its_own_update_in_any_order(charge, mode, far):
    orders = iter(["ABB", "BCAB"])
    builder = StateGraph(Order).add_node("charge", charge()).add_node("then", failing_once())
    builder.add_conditional_edges(
        START, lambda state: [Send("charge", {"order_id": id, "charged": False}) for id in next(orders)]
    )
    inner = builder.add_edge("charge", "then").compile()
    state = attempt(mode.invoke, line(inner, retry_policy=RETRY).compile(), {}, {"max_concurrency": 1})
    assert sorted(far.effects) == ["A", "B", "B", "C"]
    assert sorted(state["receipts"]) == sorted(f"{id} rcpt-{n}" for n, id in enumerate(far.effects, 1))


def test_a_node_that_runs_a_subgraph_for_each_order_is_retried(charge, far):
    inner, fails = line(draft, charge()).compile(), failing_once()

    async def each(state):
        receipts = []
        for id in "ABC":
            receipts += (await inner.ainvoke({"order_id": id}))["receipts"]
            fails(state) if id == "B" else None
        return {"receipts": receipts}

    state = asyncio.run(line(each, retry_policy=RETRY).compile().ainvoke({}))
    assert (far.effects, state["receipts"]) == (["A", "B", "C"], ["A rcpt-1", "B rcpt-2", "C rcpt-3"])


def test_a_retry_that_may_be_for_another_order_stops(charge, far):
    inner, fails, ids = line(charge()).compile(), failing_once(), iter("AB")

    async def each(state):
        return fails(await inner.ainvoke({"order_id": next(ids)}))

    with pytest.raises(EffectInDoubt, match="no key to tell"):
        asyncio.run(line(each, retry_policy=RETRY).compile().ainvoke({}))
    assert far.effects == ["A"]


@pytest.mark.parametrize("update", [{"note": "again"}, {"order_id": "B", "charged": False}], ids=["again", "the next"])
def test_a_handler_that_goes_back_is_a_retry_unless_it_clears_the_flag(update, charge, mode, far):
    far.after.append(ConnectionError("the reply was lost"))
    errors = []

    def handle(state):
        errors.append(state)
        return Command(update=update, goto="n0" if len(errors) == 1 else END)

    mode.invoke(line(charge(), error_handler=handle).compile(), {"order_id": "A"})
    assert far.effects == (["A", "B"] if "charged" in update else ["A"])


def test_a_retry_does_not_overlap_a_try_that_timed_out(far):
    async def charge(state):
        far.send("A")
        await asyncio.sleep(30)

    graph = line(guarded_node(charge, flag="charged"), retry_policy=RETRY, timeout=0.05).compile()
    with pytest.raises(EffectInDoubt):
        asyncio.run(graph.ainvoke({}))
    assert far.effects == ["A"]


def test_another_run_remembers_nothing(charge, mode, far):
    far.before.append(ConnectionError("it never left"))
    graph = line(charge()).compile()
    attempt(mode.invoke, graph, {"order_id": "A"})
    mode.invoke(graph, {"order_id": "A"})
    assert far.effects == ["A"]
