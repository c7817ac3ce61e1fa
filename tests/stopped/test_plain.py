"""`recover` resumes what it can show to be plain, wherever the question, the breakpoint or the setting is."""

import argparse
import asyncio
import contextlib
import functools
import threading
import uuid
from dataclasses import dataclass

import pytest
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.errors import GraphRecursionError, NodeError, NodeTimeoutError
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt
from pydantic import BaseModel, Field, HttpUrl
from support.agents import agent
from support.modes import Mode, attempt, thread
from support.processes import die, eventually, run_until_killed
from support.shop import NOW, Order, chain
from support.stopped import Orders, assert_asks_next, assert_refused, outcomes

from guardednodes import (
    PER_TURN,
    Applied,
    Irreversible,
    answer,
    arecover,
    current_key,
    from_context,
    guarded_node,
    guarded_tool,
    recover,
)

SYNC = pytest.mark.parametrize("mode", ["sync"], indirect=True)


@SYNC
@pytest.mark.parametrize("is_bare", [False, True], ids=["by id", "bare"])
@pytest.mark.parametrize("where", ["a @task", "the functional API", "a hidden subgraph", "a handler"])
def test_the_question_after_an_approved_gate_and_a_doubt_is_asked(where, is_bare, orders, far):
    charge = orders.charge(recovery=Irreversible(confirm=True), request="order_id")

    def settle_up(state):
        charge(state)
        far.send(f"closed: {interrupt('Close the account?')}")

    def fail(state):
        raise LookupError

    hidden = {"graph": chain(settle_up)}

    def outer(state):
        hidden["graph"].invoke(state) if "subgraph" in where else task(settle_up)(state).result()

    graph = entrypoint(orders.checkpointer)(outer) if "API" in where else orders.graph(outer)
    if where == "a handler":
        graph = chain(fail, checkpointer=orders.checkpointer, error_handler=settle_up)
    (gate,) = orders.run(graph)["__interrupt__"]
    far.after.append(ConnectionError())
    attempt(graph.invoke, Command(resume=answer(gate, True) if is_bare else {gate.id: answer(gate, True)}), thread("A"))
    orders.settle()
    if where == "a handler":
        assert_refused(orders, graph, "error handler", guards=[charge])
    else:
        assert_asks_next(orders, graph, "Close the account?", ["A"], guards=[charge])


@pytest.mark.parametrize("raises_it_again", [False, True])
def test_a_settled_charge_is_not_sent_down_its_failure_path(raises_it_again, orders, far):
    def apologise(state, error: NodeError):
        if raises_it_again:
            raise error.error
        far.send("told that it failed")

    builder = StateGraph(Order).add_node(orders.charge(), error_handler=apologise).add_node(orders.email())
    graph = builder.add_edge(START, "charge").add_edge("charge", "email").compile(orders.checkpointer)
    far.before.extend([] if raises_it_again else [None, ConnectionError("the same outage")])
    orders.lose_a_reply(graph)
    orders.settle()
    assert_refused(orders, graph, "no longer pending" if raises_it_again else "error handler")
    orders.run(graph)
    assert (far.effects, list(orders.ledger.check())) == (["A", "email A"], [])


def test_a_thread_whose_handler_has_dealt_with_the_error_has_gone_on(orders):
    graph = chain(orders.charge(), checkpointer=orders.checkpointer, error_handler=lambda state: {"receipt": "none"})
    orders.far.after.append(ConnectionError())
    orders.run(graph)
    orders.settle()
    assert (outcomes(orders.recover(graph)), list(orders.ledger.check())) == ({"A": "gone_on"}, [])


@SYNC
def test_another_tasks_open_question_holds_the_thread(orders, far):
    def review(state):
        interrupt("Ship it?")

    builder = StateGraph(Order).add_node(orders.charge()).add_node(review)
    graph = builder.add_edge(START, "charge").add_edge(START, "review").compile(orders.checkpointer)
    orders.lose_a_reply(graph)
    orders.resume(graph)
    orders.settle()
    assert_refused(orders, graph, "question of its own", "waiting")


@pytest.mark.parametrize("option", [{"interrupt_before": ["email"]}, {"interrupt_after": "*"}], ids=["before", "after"])
def test_a_breakpoint_that_was_passed_to_invoke_is_kept(option, orders, far):
    orders.lose_a_reply(graph := orders.graph(), **option)
    orders.settle()
    assert outcomes(orders.recover(graph)) == {"A": "resumed"}
    assert (far.effects, graph.get_state(thread("A")).next) == (["A"], ("email",))


@SYNC
@pytest.mark.parametrize(
    "where", ["checkpointer=True", "in a @task", "a second call", "passed to invoke", "at its end"]
)
def test_a_subgraphs_breakpoint_beside_the_stop_is_never_passed(where, orders, far):
    def wire(state):
        far.send("wired" if where != "at its end" else "looked")

    point = {"interrupt_after" if where == "at its end" else "interrupt_before": ["wire"]}
    passed, paused = point if where == "passed to invoke" else {}, threading.Event()
    hidden = [chain(wire).builder.compile(where == "checkpointer=True" or None, **({} if passed else point))]

    def side(state):
        try:
            if where == "a second call":
                chain(lambda state: None).invoke(state)
            task(lambda: hidden[0].invoke(state))().result() if "@task" in where else hidden[0].invoke(state, **passed)
        finally:
            paused.set()

    def charge(state):
        paused.wait(60)
        raise ConnectionError

    node = guarded_node(charge, name="c", key="order_id", request=(), ledger=orders.ledger, in_flight_for=NOW)
    builder = StateGraph(Order).add_node(node).add_node(side).add_edge(START, "charge").add_edge(START, "side")
    orders.run(graph := builder.compile(orders.checkpointer))
    orders.settle()
    assert_refused(orders, graph, "breakpoint")


@pytest.mark.parametrize("setting", ["a dict", "changed at a resume", "the context"])
def test_a_setting_that_a_checkpoint_lacks_must_be_given_again(setting, orders, far):
    def ship(state, config, runtime):
        far.send(f"to {(runtime.context or config['configurable']).get('to', 'the default')}")

    def on(to):
        return {"configurable": {"thread_id": "A", "to": to}}

    graph, to = orders.graph(orders.charge(), ship), {"city": "Oslo"} if setting == "a dict" else "Oslo"
    given = {"context": {"to": to}} if setting == "the context" else {"config": on(to)}
    if setting == "changed at a resume":
        orders.run(graph, on=on("Bergen"), interrupt_before=["charge"])
    far.after.append(ConnectionError())
    input = None if setting == "changed at a resume" else {"order_id": "A"}
    attempt(orders.mode.invoke, graph, input, **{"config": thread("A"), **given})
    orders.settle()
    assert_refused(orders, graph, f"{next(iter(given))}=")
    assert outcomes(orders.recover(graph, **{name: lambda id, it=it: it for name, it in given.items()})) == {
        "A": "resumed"
    }
    assert far.effects == ["A", f"to {to}"]


def test_a_context_that_holds_a_client_is_known_by_its_other_values(orders, far):
    @dataclass
    class Context:
        tenant: str
        client: object

    orders.lose_a_reply(graph := orders.graph(), context=Context("acme", threading.Lock()))
    orders.settle()
    assert_refused(orders, graph, "context=", context=Context("globex", threading.Lock()))
    assert outcomes(orders.recover(graph, context=Context("acme", threading.Lock()))) == {"A": "resumed"}


@pytest.mark.parametrize("opener", ["sqlite"], indirect=True)
def test_no_setting_is_stored_in_the_ledger(far, opener, mode, tmp_path):
    orders = Orders(far, opener(), mode, InMemorySaver())
    on = {"configurable": {"thread_id": "A", "api_key": "made-up-1"}, "metadata": {"user": "made-up-2"}}
    orders.lose_a_reply(orders.graph(), on=on, context={"token": "made-up-3"})
    stored = b"".join(file.read_bytes() for file in tmp_path.glob("effects.db*"))
    assert b"api_key" in stored and b"made-up" not in stored


def test_the_resumed_run_has_the_limit_that_the_stopped_one_had(orders, far):
    def poll(state):
        far.send("polled")

    builder = StateGraph(Order).add_sequence([orders.charge(), poll]).add_edge(START, "charge").add_edge("poll", "poll")
    graph = builder.compile(orders.checkpointer)
    orders.lose_a_reply(graph, on=thread("A") | {"recursion_limit": 3})
    orders.settle()
    (row,) = orders.recover(graph)
    assert (row.why.startswith(GraphRecursionError.__name__), far.effects.count("polled") < 6) == (True, True)


def test_a_graph_whose_node_runs_another_function_is_another_graph(orders, far):
    def ship(state):
        far.send("shipped")

    def cancel(state):
        far.send("cancelled")

    shop, other = (
        StateGraph(Order).add_sequence([orders.charge(), ("then", it)]).add_edge(START, "charge")
        for it in (ship, cancel)
    )
    orders.lose_a_reply(shop.compile(orders.checkpointer))
    orders.settle()
    assert_refused(orders, other.compile(orders.checkpointer), "functions")


class KeepsNoConfig(InMemorySaver):
    """As the Redis checkpointers, which copy nothing from a config to a checkpoint's metadata."""

    def put(self, config, *args):
        place = {name: config["configurable"].get(name) for name in ("thread_id", "checkpoint_ns", "checkpoint_id")}
        return super().put({"configurable": place}, *args)


@pytest.mark.parametrize(("saver", "turn"), [(InMemorySaver, uuid.UUID(int=7)), (KeepsNoConfig, "job-7")])
def test_a_named_turn_is_never_lost(saver, turn, far, ledger):
    @guarded_tool(name="pay", key=PER_TURN, ledger=ledger)
    def pay() -> str:
        """Pay."""
        return far.send("paid")

    @guarded_tool(name="mail", key=PER_TURN, ledger=ledger)
    def mail() -> str:
        """Mail."""
        raise ConnectionError

    script = [
        AIMessage("", tool_calls=[{"name": it, "args": {}, "id": it + str(n)}])
        for n, it in enumerate(["pay", "mail", "pay"])
    ]
    graph, config = agent([*script, "Done."], [pay, mail], saver()), {"configurable": {"guardednodes_turn": turn}}
    attempt(graph.invoke, {"messages": "Go."}, {"configurable": {"thread_id": "A", **config["configurable"]}})
    ledger.resolve(next(ledger.check()), Applied("sent"), reason="looked")
    assert [outcomes(recover(graph, config=it)) for it in (None, config)] == [{"A": "redeliver"}, {"A": "resumed"}]
    assert far.effects == ["paid"]


@pytest.mark.parametrize("database", ["memory", "sqlite", "postgres"])
@pytest.mark.parametrize("cancelled_by", ["its timeout", "another guard's stop"])
def test_an_effect_that_its_own_run_cancelled_is_resumed(cancelled_by, database, far, ledger, tmp_path, request):
    """On the async checkpointers."""
    orders, faults = Orders(far, ledger, Mode("async"), None), [ValueError()]

    async def charge(state):
        far.send("A", current_key())
        await asyncio.sleep(60)

    async def side(state):
        await asyncio.to_thread(eventually, lambda: far.effects)
        if faults and cancelled_by != "its timeout":
            raise faults.pop()

    side = guarded_node(side, name="s", key="order_id", request=(), ledger=ledger, in_flight_for=NOW)
    node = guarded_node(charge, name="c", key="order_id", request=(), ledger=ledger)
    builder = StateGraph(Order).add_node(node, timeout=2 if cancelled_by == "its timeout" else None).add_node(side)
    builder.add_node(orders.email()).add_edge(START, "charge").add_edge(START, "side").add_edge("charge", "email")
    savers = {
        "memory": lambda: contextlib.nullcontext(InMemorySaver()),
        "sqlite": lambda: AsyncSqliteSaver.from_conn_string(str(tmp_path / "threads.db")),
        "postgres": lambda: AsyncPostgresSaver.from_conn_string(request.getfixturevalue("threads_url")),
    }

    async def main(opening):
        async with opening as saver:
            graph = builder.compile(saver)
            with pytest.raises((NodeTimeoutError, ValueError)):
                await graph.ainvoke({"order_id": "A"}, thread(cancelled_by))
            await asyncio.to_thread(eventually, lambda: not list(ledger.entries(status="running")))
            await asyncio.to_thread(orders.settle)
            return await arecover(graph)

    assert outcomes(asyncio.run(main(savers[database]()))) == {cancelled_by: "resumed"}
    assert far.effects == ["A", "email A"]


def test_a_worker_that_was_killed_before_its_last_checkpoint_was_saved_is_not_resumed(far, opener, tmp_path):
    """An earlier node would run again, and might make another key."""

    class Slow(SqliteSaver):
        def put(self, config, checkpoint, metadata, versions):
            if metadata["step"] > 0:
                threading.Event().wait(60)
            return super().put(config, checkpoint, metadata, versions)

    def graph_on(saver):
        orders = Orders(far, opener(), Mode("sync"), saver)

        def prepare(state):
            eventually(lambda: len(list(saver.list(thread("A")))) > 1)

        return orders, orders.graph(prepare, orders.charge(), orders.email())

    def work():
        with Slow.from_conn_string(str(tmp_path / "threads.db")) as saver:
            far.after.append(die)
            graph_on(saver)[1].invoke({"order_id": "A"}, thread("A"))

    run_until_killed(work)
    with SqliteSaver.from_conn_string(str(tmp_path / "threads.db")) as saver:
        orders, graph = graph_on(saver)
        orders.settle()
        assert_refused(orders, graph, "no longer pending")


@pytest.mark.parametrize("sibling", ["sleeps", "raises as it is cancelled"])
@pytest.mark.parametrize("effect", ["sync", "async"])
def test_a_run_that_was_cancelled_is_not_taken_for_one_that_failed(effect, sibling, far, ledger, checkpointer):
    orders, began, cancelled = Orders(far, ledger, Mode(effect), checkpointer), threading.Event(), threading.Event()

    def hang():
        began.set(), cancelled.wait(60)
        raise ConnectionError

    async def side(state):
        try:
            await asyncio.sleep(60)
        finally:
            if sibling != "sleeps" and effect == "async":
                raise ValueError

    async def main():
        running = asyncio.ensure_future(graph.ainvoke({"order_id": "A"}, thread("A")))
        await asyncio.to_thread(began.wait, 60)
        running.cancel()
        await asyncio.gather(running, return_exceptions=True)
        cancelled.set()

    builder = StateGraph(Order).add_node(orders.charge()).add_node(side)
    graph = builder.add_edge(START, "charge").add_edge(START, "side").compile(checkpointer)
    far.before.append(hang)
    asyncio.run(main())
    eventually(lambda: list(ledger.entries(status="in_doubt")))
    orders.settle()
    orders.mode = Mode("async")
    assert_refused(orders, graph, "cancelled")


@SYNC
def test_a_breakpoint_before_a_join_is_not_taken_for_a_subgraphs_end(orders, far):
    def wipe(state):
        far.send("wiped")

    builder = StateGraph(Order).add_node("a", lambda state: None).add_node("b", lambda state: None).add_node(wipe)
    builder.add_edge(START, "a").add_edge(START, "b").add_edge(["a", "b"], "wipe")
    hidden, charge = [builder.compile(interrupt_before=["wipe"])], orders.charge()

    def both(state):
        attempt(hidden[0].invoke, state)  # as in a ToolNode, where another call's error comes first
        charge(state)

    orders.lose_a_reply(graph := orders.graph(both))
    orders.settle()
    assert_refused(orders, graph, "breakpoint", guards=[charge])


def test_a_bare_answer_that_has_been_used_is_not_given_to_the_next_question(orders, far):
    charge = orders.charge()

    def pay(state):
        interrupt("Pay?")
        orders.mode.call(charge, state)
        far.send(f"close: {interrupt('Close the account?')}")

    orders.run(graph := orders.graph(pay))
    far.after.append(ConnectionError())
    attempt(orders.mode.invoke, graph, Command(resume="yes"), thread("A"))
    orders.settle()
    assert_asks_next(orders, graph, "Close the account?", ["A"], guards=[charge])


class Slotted:
    __slots__ = ("tenant",)

    def __init__(self, tenant):
        self.tenant = tenant


class Computed:
    def __init__(self, tenant):
        self._account = {"name": tenant}

    tenant = property(lambda self: self._account["name"])


class Hidden(BaseModel):
    tenant: str = Field(exclude=True)


@pytest.mark.parametrize("kind", [Slotted, Computed, Hidden])
def test_a_context_of_any_class_that_would_make_another_key_is_refused(kind, orders, far):
    graph = orders.graph(orders.charge(key=("order_id", from_context("tenant"))))
    orders.lose_a_reply(graph, context=kind(tenant="acme"))
    orders.settle()
    assert_refused(orders, graph, "'tenant'", context=kind(tenant="globex"))
    assert (outcomes(orders.recover(graph, context=kind(tenant="acme"))), far.effects) == ({"A": "resumed"}, ["A"])


@pytest.mark.parametrize(
    "make",
    [
        lambda is_live: HttpUrl("https://live.invalid" if is_live else "https://test.invalid"),
        lambda is_live: attempt if is_live else thread,
        lambda is_live: int if is_live else float,
        lambda is_live: functools.partial(print, is_live),
        lambda is_live: argparse.Namespace(is_live=is_live),
    ],
    ids=["a URL", "a function", "a class", "a partial", "a namespace"],
)
def test_settings_that_differ_have_different_digests(make, orders):
    orders.lose_a_reply(graph := orders.graph(), context={"bank": make(True)})
    orders.settle()
    assert_refused(orders, graph, "'bank'", context={"bank": make(False)})
    assert outcomes(orders.recover(graph, context={"bank": make(True)})) == {"A": "resumed"}


def test_a_digest_calls_nothing_on_a_setting_and_gives_up_on_a_huge_one(orders, far):
    class Remote:
        def __getattr__(self, name):
            far.send(f"called {name}")

    context = {"remote": Remote(), "vectors": [[0.5] * 100] * 100}
    orders.lose_a_reply(graph := orders.graph(), context=context)
    orders.settle()
    assert_refused(orders, graph, "'vectors' of its run's context was too large", context=context)
    assert far.effects == ["A"]


@pytest.mark.parametrize("id", [7, uuid.UUID(int=7)])
def test_the_resumed_run_has_each_setting_as_it_was_passed_and_its_metadata_need_not_match(id, orders):
    seen, settings = [], {"thread_id": id, "task_id": "T-1", "__api_key": "made-up"}

    def look(state, config):
        seen.append(({name: config["configurable"][name] for name in settings}, config["metadata"].get("user")))

    graph = orders.graph(orders.charge(), look)
    orders.lose_a_reply(graph, on={"configurable": settings, "metadata": {"user": "ann", "tags": ["a"]}})
    orders.settle()
    rows = [orders.recover(graph, config=it) for it in (None, {"configurable": {"__api_key": "made-up"}})]
    assert ([row.outcome for (row,) in rows], seen) == (["redeliver", "resumed"], [(settings, "ann")])


def test_a_bare_approval_is_the_guards_though_a_kill_kept_that_from_being_saved(far, opener, tmp_path):
    class Slow(SqliteSaver):
        def put_writes(self, config, writes, *args):
            if [value for _, value in writes] != [None]:
                super().put_writes(config, writes, *args)

    def graph_on(saver):
        orders = Orders(far, opener(), Mode("sync"), saver)
        charge = orders.charge(recovery=Irreversible(confirm=True), request="order_id")
        return orders, charge, orders.graph(lambda state: charge(state) and far.send(interrupt("Close the account?")))

    def work():
        with Slow.from_conn_string(str(tmp_path / "threads.db")) as saver:
            graph = graph_on(saver)[2]
            (gate,) = graph.invoke({"order_id": "A"}, thread("A"))["__interrupt__"]
            far.before.append(lambda: eventually(lambda: len(saver.get_tuple(thread("A")).pending_writes) > 1))
            far.after.append(die)
            graph.invoke(Command(resume=answer(gate, True)), thread("A"))

    run_until_killed(work)
    with SqliteSaver.from_conn_string(str(tmp_path / "threads.db")) as saver:
        orders, charge, graph = graph_on(saver)
        orders.settle()
        assert_asks_next(orders, graph, "Close the account?", ["A"], guards=[charge])
