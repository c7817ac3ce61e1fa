"""Where a resume could do harm, `recover` says to redeliver."""

import asyncio
import threading
from dataclasses import dataclass

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import task
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt
from support.modes import Mode, attempt, thread
from support.shop import NOW, Order, chain
from support.stopped import Orders, assert_asks_next, assert_refused, outcomes

from guardednodes import EffectInDoubt, Irreversible, Plan, answer, from_context, guarded_node


def test_a_thread_that_this_checkpointer_lacks(orders):
    graph = orders.graph()
    orders.lose_a_reply(graph)
    orders.settle()
    assert_refused(orders, graph.builder.compile(InMemorySaver()), "no such thread")


def test_a_thread_of_another_graph_on_the_same_ledger(orders):
    orders.lose_a_reply(orders.graph())
    orders.settle()
    assert_refused(orders, orders.graph(orders.email()), "not known to hold shop.charge")


def test_a_thread_of_another_graph_with_the_same_guard_and_checkpointer(orders, far):
    def renew(state):
        far.send("renewed")

    orders.lose_a_reply(graph := orders.graph())
    orders.settle()
    assert_refused(orders, orders.graph(orders.charge(), renew), "other nodes")
    assert (outcomes(orders.recover(graph)), far.effects) == ({"A": "resumed"}, ["A", "email A"])


@pytest.mark.parametrize("label", ["graph_id", "lc_agent_name"])
def test_graphs_with_the_same_nodes_are_told_apart_by_their_metadata(label, orders):
    shop, club = (orders.graph().with_config(metadata={label: name}) for name in ("shop", "club"))
    orders.lose_a_reply(shop)
    orders.settle()
    for other in (club, orders.graph()):
        assert_refused(orders, other, f"{label} 'shop'")
    assert outcomes(orders.recover(shop)) == {"A": "resumed"}


@pytest.mark.parametrize("as_function", [False, True], ids=["fields", "function"])
@pytest.mark.parametrize("saved", ["stale", "metadata", "nothing"])
def test_a_resume_that_would_make_another_key(saved, as_function, orders, far):
    tenant = from_context("tenant")
    charge = orders.charge(key=(lambda state: (state["order_id"], tenant)) if as_function else ("order_id", tenant))
    graph = orders.graph(charge, orders.email())
    if saved == "stale":  # the checkpoint has the configurable of the run that made it, and a later run charged
        orders.run(graph, on={"configurable": {"thread_id": "A", "tenant": "16"}}, interrupt_before=["charge"])
        far.after.append(ConnectionError())
        attempt(orders.mode.invoke, graph, None, {"configurable": {"thread_id": "A", "tenant": 17}})
    else:
        metadata = {"tenant": "Acme"} if saved == "metadata" else {}
        orders.lose_a_reply(graph, on=thread("A") | {"metadata": metadata}, context={"tenant": 17})
    orders.settle()
    given, wrap = ("config", lambda it: {"configurable": it}) if saved == "stale" else ("context", lambda it: it)
    for wrong in (None, wrap({"tenant": 18})):
        assert_refused(orders, graph, f"{given}=", **{given: wrong})
    assert outcomes(orders.recover(graph, **{given: wrap({"tenant": 17})})) == {"A": "resumed"}
    assert far.effects == ["A", "email A"]


def test_a_resume_that_would_make_another_key_for_a_guard_outside_the_subgraph_that_stopped(orders, far):
    charge, email = orders.charge(key=("order_id", from_context("tenant"))), orders.email()
    subgraph = chain(email).builder.compile()

    def pay(state):
        orders.mode.call(charge, state)
        far.after.extend(faults.pop() for _ in list(faults))
        orders.mode.invoke(subgraph, state)

    graph, faults = orders.graph(pay), [ConnectionError()]
    orders.run(graph, on=thread("A") | {"metadata": {"tenant": "Acme"}}, context={"tenant": 17})
    orders.settle()
    assert_refused(orders, graph, "context=", guards=[charge, email])
    assert outcomes(orders.recover(graph, guards=[charge, email], context={"tenant": 17})) == {"A": "resumed"}
    assert far.effects == ["A", "email A"]


@pytest.mark.parametrize("had", ["the default", "configurable"])
def test_a_context_gets_its_schemas_defaults_before_its_keys_are_judged(had, orders, far):
    @dataclass
    class Context:
        user: str
        tenant: str = "main"

    builder = StateGraph(Order, Context).add_node(orders.charge(key=("order_id", from_context("tenant"))))
    graph, context = builder.add_edge(START, "charge").compile(orders.checkpointer), {"user": "ann"}
    if had == "configurable":
        orders.lose_a_reply(graph, on={"configurable": {"thread_id": "A", "tenant": "17"}})
        orders.settle()
        assert_refused(orders, graph, "leave context= out", context=context)
        context = None
    else:
        orders.lose_a_reply(graph, context=context)
        orders.settle()
    assert (outcomes(orders.recover(graph, context=context)), far.effects) == ({"A": "resumed"}, ["A"])


def test_a_thread_that_has_been_given_other_work(orders):
    graph = orders.graph()
    orders.lose_a_reply(graph)
    orders.settle()
    orders.run(graph, "B", thread("A"))
    assert_refused(orders, graph, "no longer pending")


def test_a_thread_whose_state_was_edited(orders):
    graph = orders.graph()
    orders.lose_a_reply(graph)
    orders.settle()
    graph.update_state(thread("A"), {"order_id": "B"})
    assert_refused(orders, graph, "no longer pending")


def test_a_bare_resume_value_is_not_handed_to_the_next_question(orders):
    charge = orders.charge()

    def charge_then_ask(state):
        orders.mode.call(charge, state)
        orders.far.send(f"answered {interrupt('Refund it?')}")

    builder = StateGraph(Order).add_node(charge_then_ask)
    graph = builder.add_edge(START, "charge_then_ask").compile(orders.checkpointer)
    orders.lose_a_reply(graph)
    attempt(orders.mode.invoke, graph, Command(resume="yes"), thread("A"))  # meant for the doubt
    orders.settle()
    (row,) = orders.recover(graph, guards=[charge])
    assert (row.outcome, "bare resume value" in row.why, orders.far.effects) == ("redeliver", True, ["A"])


@pytest.mark.parametrize("fits", [False, True], ids=["asked again", "taken"])
def test_a_reply_to_the_guards_question_is_not_handed_to_the_next_one(fits, orders):
    charge = orders.charge(on_doubt="interrupt")

    def charge_then_ask(state):
        orders.mode.call(charge, state)
        orders.far.send(f"answered {interrupt('Refund it?')}")

    graph = orders.graph(charge_then_ask)
    orders.lose_a_reply(graph)
    (question,) = orders.resume(graph)["__interrupt__"]
    if fits:
        orders.far.before.append(ConnectionError())
    attempt(
        orders.mode.invoke,
        graph,
        Command(resume={question.id: answer(question, False) if fits else "yes"}),
        thread("A"),
    )
    orders.settle()
    assert_asks_next(orders, graph, "Refund it?", ["A"], guards=[charge])


@pytest.mark.parametrize("where", ["a node", "a plan", "a subgraph", "a node with a router"])
@pytest.mark.parametrize("is_bare", [False, True], ids=["by id", "bare"])
def test_an_approval_that_the_guard_uses_up_does_not_hold_a_resume_up(is_bare, where, orders, far):
    charge = orders.charge(recovery=Irreversible(confirm=True), request="order_id")
    builder = StateGraph(Order).add_node("charge", chain(charge).builder.compile() if where == "a subgraph" else charge)
    if where == "a node with a router":
        builder.add_conditional_edges("charge", lambda state: interrupt("Where next?"))
    graph = builder.add_edge(START, "charge").compile(orders.checkpointer)
    if where == "a plan":
        graph = Plan([charge]).compile(Order, checkpointer=orders.checkpointer)
    (question,) = orders.run(graph)["__interrupt__"]
    far.after.append(ConnectionError())
    reply = answer(question, True)
    attempt(orders.mode.invoke, graph, Command(resume=reply if is_bare else {question.id: reply}), thread("A"))
    orders.settle()
    if where == "a node with a router":
        assert_asks_next(orders, graph, "Where next?", ["A"])
    else:
        assert (outcomes(orders.recover(graph)), far.effects) == ({"A": "resumed"}, ["A"])


@pytest.fixture
def within(nested, mode):
    """Gives a function that runs this node from inside another."""

    def wrap(node):
        subgraph = chain(node).builder.compile()

        @task
        def in_a_task(state):
            return mode.call(node, state)

        def call(state):
            if nested == "in a task":
                return in_a_task(state).result()
            return mode.call(node, state) if nested == "directly" else mode.invoke(subgraph, state)

        return call

    return wrap


@pytest.mark.parametrize(
    ("nested", "mode"),
    [
        *((nested, mode) for nested in ("directly", "in a subgraph") for mode in ("sync", "async")),
        ("in a task", "sync"),  # a sync node can't wait for a task in an async run
    ],
    indirect=["mode"],
)
class TestQuestionsOfItsOwn:
    def test_one_that_follows_the_guards_error_is_left_for_a_person(self, within, orders, far):
        call = within(charge := orders.charge())

        def pay(state):
            if isinstance(attempt(call, state), Exception):
                interrupt("That failed. Try again?")

        far.before.append(ConnectionError())
        orders.run(graph := orders.graph(pay))
        orders.settle()
        assert_refused(orders, graph, "question of its own", "waiting", guards=[charge])

    @pytest.mark.parametrize("asks", ["outside", "inside"])
    def test_one_that_was_answered_holds_nothing_up(self, asks, within, orders, far):
        def ask(state):
            interrupt("Pay?")

        steps = [within(ask) if asks == "inside" else ask, within(charge := orders.charge())]

        def pay(state):
            for step in steps:
                step(state)

        (question,) = orders.run(graph := orders.graph(pay))["__interrupt__"]
        far.before.append(ConnectionError())
        reply = {"question": "Pay?", "answer": "yes"}
        attempt(orders.mode.invoke, graph, Command(resume={question.id: reply}), thread("A"))
        orders.settle()
        assert (outcomes(orders.recover(graph, guards=[charge])), far.effects) == ({"A": "resumed"}, ["A"])

    def test_a_second_one_is_not_taken_for_the_first(self, within, orders, far):
        call = within(charge := orders.charge())

        def pay(state):
            interrupt("Pay?")
            try:
                call(state)
            except EffectInDoubt:
                interrupt("It is in doubt. Do you still want it?")

        (question,) = orders.run(graph := orders.graph(pay))["__interrupt__"]
        far.before.append(ConnectionError())
        attempt(orders.mode.invoke, graph, Command(resume={question.id: "yes"}), thread("A"))
        orders.resume(graph)
        orders.settle()
        assert_refused(orders, graph, "question of its own", "waiting", guards=[charge])


def test_a_compiled_breakpoint_further_on_is_not_passed(orders, far):
    graph = orders.graph().builder.compile(orders.checkpointer, interrupt_before=["email"])
    orders.lose_a_reply(graph)
    orders.settle()
    assert (outcomes(orders.recover(graph)), orders.recover(graph)) == ({"A": "resumed"}, [])
    assert (far.effects, graph.get_state(thread("A")).next) == (["A"], ("email",))


def test_a_breakpoint_that_a_failed_resume_reached_is_not_passed(orders):
    class LosesAReply(InMemorySaver):
        def put(self, *args):
            saved = super().put(*args)
            if faults:
                raise faults.pop()
            return saved

    faults = []
    graph = orders.graph().builder.compile(LosesAReply(), interrupt_before=["email"])
    orders.lose_a_reply(graph)
    orders.settle()
    faults.append(ConnectionError())
    assert outcomes(orders.recover(graph)) == {"A": "failed"}
    assert_refused(orders, graph, "breakpoint")


def test_a_breakpoint_that_another_run_reaches_meanwhile_is_not_passed(orders, far):
    def slow_context(id):
        delivery = threading.Thread(target=orders.resume, args=[graph])
        delivery.start()
        delivery.join()

    graph = orders.graph().builder.compile(orders.checkpointer, interrupt_before=["email"])
    orders.lose_a_reply(graph)
    orders.settle()
    assert outcomes(orders.recover(graph, context=slow_context)) == {"A": "waiting"}
    assert (far.effects, graph.get_state(thread("A")).next) == (["A"], ("email",))


@pytest.mark.parametrize("is_hidden", [False, True], ids=["as a node", "from a registry"])
def test_a_breakpoint_in_a_subgraph_beside_it_is_not_passed(is_hidden, orders, far):
    flows = {"mail": chain(orders.email()).builder.compile(interrupt_before=["email"])}

    paused = threading.Event()

    def look_it_up(state):
        try:
            orders.mode.invoke(flows.get("mail"), state)
        finally:
            paused.set()

    def lose_it_once_paused():
        paused.wait(60)
        raise ConnectionError

    builder = StateGraph(Order).add_node(orders.charge()).add_node("mail", look_it_up if is_hidden else flows["mail"])
    graph = builder.add_edge(START, "charge").add_edge(START, "mail").compile(orders.checkpointer)
    far.after.append(lose_it_once_paused if is_hidden else ConnectionError())
    orders.run(graph)
    orders.settle()
    assert_refused(orders, graph, "breakpoint")


def test_a_router_that_raised_is_not_skipped_over(orders, far):
    faults = [ConnectionError()]

    def route(state):
        if faults:
            raise faults.pop()
        return "email"

    builder = StateGraph(Order).add_node(orders.charge()).add_node(orders.email()).add_edge(START, "charge")
    graph = builder.add_conditional_edges("charge", route).compile(orders.checkpointer)
    orders.lose_a_reply(graph)
    orders.settle()
    assert outcomes(orders.recover(graph)) == {"A": "failed"}
    assert_refused(orders, graph, "router")
    orders.run(graph)
    assert (far.effects, list(orders.ledger.check())) == (["A", "email A"], [])


@pytest.mark.parametrize("when", ["in its effect", "once it had stopped"])
def test_a_run_that_was_cancelled_is_not_resumed(when, far, ledger, checkpointer):
    orders, faults = Orders(far, ledger, Mode("async"), checkpointer), [ConnectionError()] * (when != "in its effect")

    async def cancel_a_run(input):
        began = asyncio.Event()
        hang.append(began)
        running = asyncio.ensure_future(graph.ainvoke(input, thread("A")))
        await began.wait()
        running.cancel()
        await asyncio.gather(running, return_exceptions=True)

    async def charge(state):
        if faults:
            raise faults.pop()
        hang.pop().set()
        await asyncio.sleep(60)

    hang = []
    graph = orders.graph(guarded_node(charge, name="c", key="order_id", request=(), ledger=ledger, in_flight_for=NOW))
    if faults:
        orders.run(graph)
        orders.settle()
    asyncio.run(cancel_a_run({"order_id": "A"} if when == "in its effect" else None))
    orders.settle()
    assert_refused(orders, graph, "cancelled")


def test_a_run_that_was_cancelled_while_a_sync_effect_hung_is_not_resumed(far, ledger, checkpointer):
    orders, began, cancelled = Orders(far, ledger, Mode("sync"), checkpointer), threading.Event(), threading.Event()

    def hang():
        began.set()
        cancelled.wait(60)
        raise ConnectionError

    async def cancel_a_run():
        running = asyncio.ensure_future(graph.ainvoke({"order_id": "A"}, thread("A")))
        await asyncio.to_thread(began.wait, 60)
        running.cancel()
        await asyncio.gather(running, return_exceptions=True)
        cancelled.set()

    graph = orders.graph()
    far.before.append(hang)
    asyncio.run(cancel_a_run())  # which waits for the effect's thread
    orders.settle()
    assert_refused(orders, graph, "cancelled")
