"""No answer, `@task` result or subgraph that was a guard's, or its effect's, reaches the code after it."""

import asyncio
import threading

import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.errors import GraphInterrupt
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt
from support.agents import agent, tool_node
from support.modes import attempt, thread
from support.processes import die, run_until_killed
from support.shop import NOW, ORDER, Order, chain, charge_node

from guardednodes import Applied, Irreversible, Reversible, answer, guarded_function, guarded_tool
from guardednodes.agents import GuardMiddleware

GATE = {"recovery": Irreversible(confirm=True)}


def calling(*calls):
    made = [{"name": name, "args": args, "id": f"call {n}"} for n, (name, args) in enumerate(calls)]
    return AIMessage("", tool_calls=made)


@pytest.fixture(params=["by id", "bare"])
def reply(request, mode):
    """Answers the one question on which a run has paused."""

    def reply(graph, paused, value, config=None):
        (question,) = paused["__interrupt__"]
        value = answer(question, value) if isinstance(question.value, dict) else value
        command = Command(resume=value if request.param == "bare" else {question.id: value})
        return attempt(mode.invoke, graph, command, config or thread())

    return reply


@pytest.fixture(params=["a node", "a router", "a tool"])
def closing(request, far, ledger, checkpointer):
    """A graph that charges behind a gate and then, in the same task, asks about the account. Also its input."""
    charge = guarded_function(lambda order: far.send("charged"), name="c", key="order", ledger=ledger, **GATE)

    def ask():
        far.send(f"close: {interrupt('Close the account?')}")
        return []

    def settle_up(state):
        charge("A")
        ask()

    if request.param == "a node":
        return chain(settle_up, checkpointer=checkpointer), ORDER
    if request.param == "a tool":
        calls = [calling(("settle_up", {"state": 1})) for _ in "12"]
        graph = agent([*calls, "Done.", "Done."], [tool(settle_up, description="Settle up.")], checkpointer)
        return graph, {"messages": "Go."}
    node = charge_node(far, ledger, request="order_id", **GATE)
    builder = StateGraph(Order).add_node(node).add_edge(START, "charge")
    return builder.add_conditional_edges("charge", lambda state: ask()).compile(checkpointer), {"order_id": "charged"}


def test_a_no_after_an_approved_gate_stays_a_no(closing, reply, mode, far):
    graph, given = closing
    reply(graph, reply(graph, mode.invoke(graph, given, thread()), True), "no")
    assert far.effects == ["charged", "close: no"]


@pytest.mark.parametrize("meanwhile", ["nothing", "a resume with no answer"])
def test_an_approval_is_used_up_though_another_thread_has_acted_first(meanwhile, closing, reply, mode, far):
    graph, given = closing
    waiting, rival = (mode.invoke(graph, given, thread(id)) for id in ("t", "rival"))
    reply(graph, rival, True, thread("rival"))
    paused = reply(graph, waiting, True) if meanwhile == "nothing" else mode.invoke(graph, None, thread())
    reply(graph, paused, "no")
    assert far.effects == ["charged", "close: no"]


def test_a_question_that_is_still_shown_keeps_its_place_when_its_guard_has_gone_on(
    reply, mode, far, ledger, checkpointer
):
    charge, faults = charge_node(far, ledger, on_doubt="interrupt"), [LookupError()]

    def settle_up(state):
        charge(state)
        if faults:
            raise faults.pop()
        far.send(f"close: {interrupt('Close the account?')}")

    graph = chain(settle_up, checkpointer=checkpointer)
    far.after.append(ConnectionError())
    attempt(mode.invoke, graph, ORDER, thread())
    doubt = mode.invoke(graph, None, thread())
    ledger.resolve(next(ledger.check()), Applied(), reason="looked")
    assert isinstance(attempt(mode.invoke, graph, None, thread()), LookupError)
    reply(graph, reply(graph, doubt, True), "no")
    assert far.effects == ["A", "close: no"]


def test_a_bare_approval_is_not_offered_again_after_an_error(mode, far, ledger, checkpointer):
    charge, faults = charge_node(far, ledger, request="order_id", **GATE), [LookupError()]
    paying = chain(charge)

    def settle_up(state):
        paying.invoke(state)
        if faults:
            raise faults.pop()
        far.send(f"close: {interrupt('Close the account?')}")

    graph = chain(settle_up, checkpointer=checkpointer)
    (gate,) = graph.invoke(ORDER, thread())["__interrupt__"]
    attempt(graph.invoke, Command(resume=answer(gate, True)), thread())
    assert (graph.invoke(None, thread())["__interrupt__"][0].value, far.effects) == ("Close the account?", ["A"])


@pytest.mark.parametrize("first_there", ["scratch", "customers"])
def test_calls_in_a_tool_node_that_each_ask_first_get_their_own_answers(
    first_there, reply, mode, far, ledger, checkpointer
):
    has_asked = threading.Event()

    def drop(table: str) -> str:
        """Drop a table."""
        if table != first_there:
            has_asked.wait(60)
        try:
            said = interrupt(table)
        finally:
            has_asked.set()
        return far.send(table) if said == "yes" else "kept"

    guarded = guarded_tool(drop, name="drop", key="table", ledger=ledger, not_applied=GraphInterrupt)
    graph = tool_node([guarded], checkpointer)
    message = calling(("drop", {"table": "scratch"}), ("drop", {"table": "customers"}))
    state = mode.invoke(graph, {"messages": [message]}, thread())
    for _ in range(2):
        state = reply(graph, state, "yes" if state["__interrupt__"][0].value == "scratch" else "no")
    assert (far.effects, "__interrupt__" in state) == (["scratch"], False)


def test_an_effect_that_asks_first_takes_an_answer_that_is_given_after_an_edit(mode, far, ledger, checkpointer):
    @guarded_function(name="c", key="order", ledger=ledger, not_applied=GraphInterrupt)
    def charge(order):
        far.send(f"{order}: {interrupt('Charge?')}")

    graph = chain(lambda state: charge(state["order_id"]), checkpointer=checkpointer)
    mode.invoke(graph, ORDER, thread())
    graph.update_state(thread(), {"amount": 6}, as_node=START)
    mode.invoke(graph, Command(resume="yes"), thread())
    assert far.effects == ["A: yes"]


@pytest.mark.parametrize("asker", ["a gate", "an effect", "a function in an unguarded tool"])
def test_a_guard_does_not_ask_beside_an_unguarded_tool(asker, reply, mode, far, ledger, checkpointer):
    def refund(order: str) -> str:
        """Refund."""
        if asker == "an effect":
            interrupt("Refund?")
        return far.send("refunded")

    @tool
    def close() -> str:
        """Close the account."""
        return far.send(f"close: {interrupt('Close the account?')}")

    guard = {"name": "r", "key": "order", "ledger": ledger}
    guard |= {"not_applied": GraphInterrupt} if asker == "an effect" else GATE
    guarded = tool(guarded_function(refund, **guard)) if "function" in asker else guarded_tool(refund, **guard)
    graph, call = tool_node([guarded, close], checkpointer), ("refund", {"order": "A"})
    state = reply(graph, mode.invoke(graph, {"messages": [calling(call, ("close", {}))]}, thread()), "no")
    assert (far.effects, "a message of its own" in state["messages"][1].text) == (["close: no"], True)
    reply(graph, mode.invoke(graph, {"messages": [calling(call)]}, thread()), True)
    assert (far.effects, list(ledger.check())) == (["close: no", "refunded"], [])


@task
def draft(topic):
    return f"about {topic}"


def drafting(topic):
    return chain(lambda state: {"receipt": f"about {topic}"}).invoke({})["receipt"]


@pytest.mark.parametrize("is_killed", [False, True], ids=["paused", "killed in the effect"])
@pytest.mark.parametrize("write", [lambda topic: draft(topic).result(), drafting], ids=["@task", "subgraph"])
def test_the_code_after_a_replay_gets_its_own_task_and_subgraph(write, is_killed, far, opener, tmp_path):
    def run(given):
        @guarded_function(name="mail", key="to", ledger=opener(), in_flight_for=NOW)
        def mail(to):
            far.send(f"{to}: {write('our margin')}")

        def job(order):
            mail("supplier")
            text = write("the delivery")
            interrupt("Send it?")
            far.send(f"customer: {text}")

        with SqliteSaver.from_conn_string(str(tmp_path / "threads.db")) as saver:
            entrypoint(saver)(job).invoke(given, thread(), durability="sync")

    if is_killed:
        run_until_killed(lambda: (far.after.append(lambda: (threading.Event().wait(0.2), die())), run("A")))
        opener().resolve(next(opener().check()), Applied(), reason="looked")
    run(None if is_killed else "A")
    run(Command(resume=True))
    assert far.effects == ["supplier: about our margin", "customer: about the delivery"]


def test_a_subgraph_with_a_memory_keeps_it_when_the_effect_before_it_is_replayed(far, ledger, checkpointer):
    def count(state):
        return {"attempts": state.get("attempts", 0) + 1}

    counter = chain(count).builder.compile(checkpointer=True)
    mail = guarded_function(lambda to: far.send(drafting(to)), name="mail", key="to", ledger=ledger)

    def turn(state):
        mail("ann")
        return {"amount": counter.invoke({})["attempts"]}

    graph = chain(turn, checkpointer=checkpointer)
    assert ([graph.invoke(ORDER, thread())["amount"] for _ in range(3)], far.effects) == ([1, 2, 3], ["about ann"])


def test_gated_functions_that_are_gathered_each_get_their_own_answer(far, ledger, checkpointer):
    @guarded_function(name="c", key="order", ledger=ledger, **GATE)
    async def charge(order):
        far.send(order)

    async def settle_up(state):
        for error in await asyncio.gather(charge("A"), charge("B"), return_exceptions=True):
            if isinstance(error, GraphInterrupt):
                raise error
        far.send(f"close: {interrupt('Close the account?')}")

    async def main():
        state = await graph.ainvoke(ORDER, thread())
        for _ in range(3):
            (question,) = state["__interrupt__"]
            said = answer(question, question.value["parts"] == ["A"]) if isinstance(question.value, dict) else "no"
            state = await graph.ainvoke(Command(resume=said), thread())

    graph = chain(settle_up, checkpointer=checkpointer)
    asyncio.run(main())
    assert far.effects == ["A", "close: no"]


def test_calls_that_ask_in_the_same_words_do_not_share_an_answer(reply, mode, far, ledger, checkpointer):
    @guarded_tool(name="drop", key="table", ledger=ledger, not_applied=GraphInterrupt)
    def drop(table: str) -> str:
        """Drop a table."""
        has_asked.wait(60 * (table == order[-1]))
        try:
            said = interrupt("Are you sure?")
        finally:
            has_asked.set()
        return far.send(f"{table}: {said}")

    graph, has_asked, order = tool_node([drop], checkpointer), threading.Event(), ["a", "b"]
    state = mode.invoke(graph, {"messages": [calling(("drop", {"table": "a"}), ("drop", {"table": "b"}))]}, thread())
    has_asked.clear(), order.reverse()
    reply(graph, reply(graph, state, "yes"), "no")
    assert sorted(far.effects) in (["a: yes", "b: no"], ["a: no", "b: yes"])  # whichever was first to ask


def test_a_question_from_an_effects_task_goes_when_another_thread_has_acted(reply, far, ledger, checkpointer):
    @guarded_function(name="c", key="order", ledger=ledger, not_applied=GraphInterrupt)
    def charge(order):
        far.send(task(lambda: interrupt("Charge?"))().result())

    def settle_up(state):
        charge("A")
        far.send(f"close: {interrupt('Close the account?')}")

    graph = chain(settle_up, checkpointer=checkpointer)
    waiting, rival = (graph.invoke(ORDER, thread(id)) for id in ("t", "rival"))
    reply(graph, rival, "yes", thread("rival"))
    reply(graph, reply(graph, waiting, "yes"), "no")
    assert far.effects == ["yes", "close: no"]


@pytest.mark.parametrize("undo_uses", ["a @task", "a question"])
def test_two_undos_of_one_tool_each_get_their_own(undo_uses, far, ledger, checkpointer):
    class Busy(Exception): ...

    def cancel(entry):
        trip = entry.request["trip"]
        if undo_uses == "a question":
            far.send(f"{trip}: {interrupt(trip)}")
        else:
            task(far.send)(f"{trip}: {trip}").result()

    recovery = Reversible(cancel, not_applied=(Busy, GraphInterrupt))

    @guarded_tool(name="hotel", key="trip", ledger=ledger, recovery=recovery)
    def hotel(trip: str) -> str:
        """Book."""
        return "Booked."

    @tool
    def car() -> str:
        """Book."""
        raise LookupError

    script = [calling(("hotel", {"trip": "A"})), calling(("hotel", {"trip": "B"})), calling(("car", {})), "Sorry."]
    graph = agent(script, [hotel, car], checkpointer, GuardMiddleware(rollback_on=LookupError))
    far.before.extend([None, Busy()] if undo_uses == "a @task" else [])
    state = attempt(graph.invoke, {"messages": "Go."}, thread())
    for _ in range(2 if undo_uses == "a question" else 1):
        given = Command(resume=state["__interrupt__"][0].value) if undo_uses == "a question" else None
        state = graph.invoke(given, thread())
    assert (far.effects, list(ledger.check())) == (["B: B", "A: A"], [])


def test_questions_inside_a_transaction_keep_their_places_though_it_is_rolled_back(reply, far, ledger, checkpointer):
    options = {"key": "order", "ledger": ledger, "transaction": True}
    gated = guarded_function(lambda order: None, name="gated", **options, **GATE)
    asking = guarded_function(lambda order: interrupt("Which account?"), name="asking", **options)
    pay = guarded_function(lambda order: gated(order) or asking(order), name="pay", **options)

    def settle_up(state):
        far.send(f"{pay('A')}, close: {interrupt('Close the account?')}")

    graph = chain(settle_up, checkpointer=checkpointer)
    state = graph.invoke(ORDER, thread())
    for said in (True, "savings", "no"):
        state = reply(graph, state, said)
    assert far.effects == ["savings, close: no"]
