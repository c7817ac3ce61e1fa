"""`recover` finishes the threads that the guard stopped, whatever kind of guard that was."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt
from support.modes import Mode, attempt, thread
from support.plans import JOB, Job, Refused, World
from support.processes import die, eventually, finish, run_until_killed, start
from support.shop import DAY, Order, chain
from support.stopped import Orders, outcomes, recovering, stopped
from support.travel import Travel

from guardednodes import (
    Applied,
    EffectInDoubt,
    GuardConfigError,
    LedgerError,
    Plan,
    RollbackStuck,
    arecover,
    from_context,
    guarded_function,
    guarded_node,
    recover,
)


def on_disk(far, ledger, work):
    with SqliteSaver.from_conn_string(str(far.path.with_name("threads.db"))) as saver:
        return work(Orders(far, ledger, Mode("sync"), saver))


def test_five_killed_workers_are_listed_once_their_doubts_are_settled_and_recover_finishes_them(far, opener):
    def work(order, faults):
        faults.append(die)
        on_disk(far, opener(), lambda orders: orders.run(orders.graph(), order, durability="sync"))

    for order, faults in zip("ABCDE", [far.after, far.before] * 3, strict=False):
        run_until_killed(work, order, faults)
    ledger = opener()
    assert outcomes(on_disk(far, ledger, lambda it: it.recover(it.graph()))) == dict.fromkeys("ABCDE", "waiting")
    on_disk(far, ledger, Orders.settle)
    assert stopped(ledger) == list("ABCDE")
    assert outcomes(on_disk(far, ledger, lambda it: it.recover(it.graph()))) == dict.fromkeys("ABCDE", "resumed")
    assert sorted(far.effects) == [*"ABCDE", *(f"email {order}" for order in "ABCDE")]
    assert list(ledger.check()) == on_disk(far, ledger, lambda it: it.recover(it.graph())) == []


def test_it_sweeps_first_and_a_dry_run_changes_nothing(orders, far, ledger):
    graph = orders.graph(reconcile=orders.mode.fn(far.reconcile))
    orders.lose_a_reply(graph, "A")
    orders.lose_a_reply(graph, "B", lands=False)
    before = list(ledger.entries())
    assert outcomes(orders.recover(graph, dry_run=True)) == {"A": "waiting", "B": "waiting"}
    assert list(ledger.entries()) == before
    rows = orders.recover(graph, concurrency=1)
    assert [(it.outcome, it.why, it.entries) for it in rows] == [
        ("resumed", "it has finished", (entry.id,)) for entry in before
    ]
    assert far.effects == ["A", "email A", "B", "email B"]


def test_a_doubt_that_can_be_sent_again_needs_no_verdict(orders, far):
    graph = orders.graph(dedupes_for=DAY)
    orders.lose_a_reply(graph)
    assert outcomes(orders.recover(graph, dry_run=True)) == {"A": "ready"}
    far.before.append(ConnectionError("still down"))
    (row,) = orders.recover(graph)
    assert (row.outcome, "still down" in row.why, stopped(orders.ledger)) == ("waiting", True, ["A"])
    assert (outcomes(orders.recover(graph)), far.effects) == ({"A": "resumed"}, ["A", "email A"])


def test_a_waiting_thread_says_on_what_and_why(orders, far):
    graph = orders.graph()
    orders.lose_a_reply(graph)
    (row,) = orders.recover(graph)
    assert row.why == f"shop.charge['A'] (entry {row.entries[0][:13]}) is in doubt: its guard has no reconcile"
    assert far.effects == ["A"]


def test_a_thread_that_stops_again_further_on_stays_listed_there(orders, far, ledger):
    graph = orders.graph()
    orders.lose_a_reply(graph)
    orders.settle()
    far.after.append(ConnectionError())
    assert outcomes(orders.recover(graph)) == {"A": "waiting"}
    assert [(entry.name, entry.stopped_threads) for entry in ledger.check()] == [("shop.email", ("A",))]


def test_a_thread_that_fails_further_on_stays_listed_and_is_given_up_after_five_tries(orders, ledger):
    runs = []

    def ship(state):
        runs.append(1)
        raise ValueError("no address")

    graph = orders.graph(orders.charge(), ship)
    orders.lose_a_reply(graph)
    orders.settle()
    rows = [row for _ in range(7) for row in orders.recover(graph)]
    assert [row.outcome for row in rows] == ["failed"] * 5 + ["redeliver"] * 2
    assert (rows[0].why, len(runs), stopped(ledger)) == ("ValueError: no address", 5, ["A"])


def test_a_thread_that_fails_once_further_on_is_finished_by_the_next_run_or_by_its_queue(orders, ledger, far):
    faults = [ValueError(), ValueError()]

    def ship(state):
        if faults:
            raise faults.pop()

    graph = orders.graph(orders.charge(), ship, orders.email())
    for order in "AB":
        orders.lose_a_reply(graph, order)
    orders.settle()
    assert outcomes(orders.recover(graph)) == {"A": "failed", "B": "failed"}
    orders.resume(graph, "B")
    assert outcomes(orders.recover(graph)) == {"A": "resumed", "B": "gone_on"}
    assert (list(ledger.check()), far.effects) == ([], ["A", "B", "email B", "email A"])


def test_it_leaves_the_graphs_own_question_to_a_person(orders, far, ledger):
    def approve(state):
        interrupt("Send the email?")

    graph = orders.graph(orders.charge(on_doubt="interrupt"), approve, orders.email())
    orders.lose_a_reply(graph)
    assert "__interrupt__" in orders.resume(graph)  # the guard's question
    orders.settle()
    (row,) = orders.recover(graph)
    assert (row.outcome, "paused" in row.why, far.effects, list(ledger.check())) == ("resumed", True, ["A"], [])
    assert [it.value for it in graph.get_state(thread("A")).interrupts] == ["Send the email?"]


@dataclass
class Tenant:
    name: str


@pytest.mark.parametrize("context", [Tenant("of A"), lambda id: Tenant(f"of {id}")], ids=["value", "function"])
def test_the_run_has_its_configurable_and_the_given_context(context, orders):
    seen = []

    def look(state, config, runtime):
        seen.append((config["configurable"]["user"], config["configurable"]["limit"], runtime.context))

    graph = orders.graph(orders.charge(), look)
    orders.lose_a_reply(
        graph, on={"configurable": {"thread_id": "A", "user": "ann", "limit": 3}}, context=Tenant("of A")
    )
    orders.settle()
    orders.recover(graph, context=context)
    assert seen == [("ann", 3, Tenant("of A"))]


def test_a_guard_in_a_subgraph_is_resumed_from_the_outermost_graph(orders, far, checkpointer):
    inner = chain(orders.charge())
    middle = StateGraph(Order).add_node("inner", inner).add_edge(START, "inner").compile()
    builder = StateGraph(Order).add_sequence([("pay", middle), ("email", orders.email())]).add_edge(START, "pay")
    graph = builder.compile(checkpointer)
    orders.lose_a_reply(graph)
    orders.settle()
    assert (outcomes(orders.recover(graph)), far.effects) == ({"A": "resumed"}, ["A", "email A"])


def test_a_killed_workers_thread_is_not_resumed_with_another_key_for_an_earlier_guard(far, opener):
    def paying(orders):
        guards = [orders.charge(key=("order_id", from_context("tenant"))), orders.email()]
        return orders.graph(lambda state: [guard(state) for guard in guards] and None), guards

    def work(orders):
        far.after.extend([lambda: None, die])
        config = thread("A") | {"metadata": {"tenant": "Acme"}}
        orders.run(paying(orders)[0], on=config, context={"tenant": 17}, durability="sync")

    def recover_twice(orders):
        graph, guards = paying(orders)
        eventually(lambda: list(orders.ledger.entries(status="in_doubt")))
        orders.settle()
        return [outcomes(recover(graph, guards=guards, context=context)) for context in (None, {"tenant": 17})]

    run_until_killed(lambda: on_disk(far, opener(), work))
    assert on_disk(far, opener(), recover_twice) == [{"A": "redeliver"}, {"A": "resumed"}]
    assert far.effects == ["A", "email A"]


def two_branches(orders):
    builder = StateGraph(Order).add_node(orders.charge()).add_node(orders.email())
    return builder.add_edge(START, "charge").add_edge(START, "email").compile(orders.checkpointer)


def stopped_in_two_branches(orders, faults):
    both = threading.Barrier(2)

    def lose():
        both.wait(60)
        raise ConnectionError

    graph = two_branches(orders)
    faults.extend([lose, lose])
    orders.run(graph)
    return graph, eventually(lambda: len(found := list(orders.ledger.entries(status="in_doubt"))) == 2 and found)[0]


@pytest.mark.parametrize("thread_id", ["A", None])
def test_a_thread_that_is_dismissed_in_one_branch_is_not_resumed_through_the_other(thread_id, orders, far, ledger):
    graph, first = stopped_in_two_branches(orders, far.before)
    orders.settle()
    ledger.dismiss(first.id, thread_id=thread_id, reason="the order was withdrawn")
    assert (orders.recover(graph), far.effects, list(ledger.check())) == ([], [], [])


@pytest.mark.parametrize("mode", [Mode("sync")], ids=["sync"])  # an async run cancels its other tasks
def test_a_thread_is_not_dismissed_while_another_effect_of_its_step_could_list_it_again(orders, far, ledger):
    both, may_end = threading.Barrier(2), threading.Event()

    def lose(is_slow):
        both.wait(60)
        may_end.wait(60 * is_slow)
        raise ConnectionError

    graph = two_branches(orders)
    far.before.extend(partial(lose, is_slow) for is_slow in (False, True))
    (running := threading.Thread(target=orders.run, args=[graph])).start()
    try:
        first = eventually(lambda: list(ledger.entries(status="in_doubt")))[0]
        with pytest.raises(LedgerError, match="still running"):
            ledger.dismiss(first.id, thread_id="A", reason="the order was withdrawn")
    finally:
        may_end.set(), running.join()
    ledger.dismiss(first.id, thread_id="A", reason="the order was withdrawn")
    orders.settle()
    assert (orders.recover(graph), far.effects, list(ledger.check())) == ([], [], [])


def test_a_thread_that_is_dismissed_while_its_context_is_fetched_is_not_resumed(orders, far, ledger):
    orders.lose_a_reply(graph := orders.graph(), lands=False)
    orders.settle()
    rows = orders.recover(graph, context=lambda id: ledger.dismiss(next(ledger.check()), reason="withdrawn") and None)
    assert (outcomes(rows), far.effects, list(ledger.check())) == ({"A": "waiting"}, [], [])


def test_dismissing_a_threads_old_job_leaves_its_new_one(orders, far, ledger):
    graph = orders.graph()
    for order in "AB":
        orders.lose_a_reply(graph, order, thread("chat"))
    orders.settle()
    ledger.dismiss(next(ledger.check()).id, thread_id="chat", reason="finished by hand")
    assert (outcomes(orders.recover(graph)), far.effects) == ({"chat": "resumed"}, ["A", "B", "email B"])


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_a_thread_that_failed_is_resumed_whatever_its_durability(durability, orders, far):
    orders.lose_a_reply(graph := orders.graph(), durability=durability)
    orders.settle()
    assert (outcomes(orders.recover(graph)), far.effects) == ({"A": "resumed"}, ["A", "email A"])


def test_a_thread_whose_result_could_not_be_stored_is_listed_and_goes_on_once_it_is_given_one(orders, far, ledger):
    def charge(state):
        far.send("A")
        return {"receipt": threading.Lock()}

    graph = orders.graph(
        guarded_node(orders.mode.fn(charge), name="c", key="order_id", request=(), ledger=ledger), orders.email()
    )
    assert isinstance(orders.run(graph), LedgerError)
    (row,) = orders.recover(graph)
    assert (row.outcome, "Give it a result" in row.why, stopped(ledger)) == ("waiting", True, ["A"])
    ledger.resolve(row.entries[0], Applied({"receipt": "by hand"}), reason="looked")
    assert (outcomes(orders.recover(graph)), far.effects) == ({"A": "resumed"}, ["A", "email A"])


def test_a_thread_that_stopped_in_two_branches_waits_for_both(orders, far, ledger):
    graph, first = stopped_in_two_branches(orders, far.after)
    ledger.resolve(first, Applied(), reason="looked")
    assert outcomes(orders.recover(graph)) == {"A": "waiting"}
    orders.settle()
    assert (outcomes(orders.recover(graph)), sorted(far.effects)) == ({"A": "resumed"}, ["A", "email A"])
    assert list(ledger.check()) == []


@pytest.mark.parametrize("shape", ["node", "task"])
def test_a_guarded_function_is_named_in_guards(shape, orders, mode, far, ledger, checkpointer):
    @guarded_function(name="pay", key="order", ledger=ledger)
    def pay(order: str) -> str:
        return far.send(order)

    def node(state):
        return {"receipt": pay(state["order_id"])}

    def flow(state):
        return task(node)(state).result()

    async def aflow(state):
        return await task(mode.fn(node))(state)

    if shape == "node":
        graph = orders.graph(node, orders.email())
    else:
        graph = entrypoint(checkpointer)(aflow if mode.is_async else flow)
    orders.lose_a_reply(graph)
    ledger.resolve(next(ledger.check()), Applied("by hand"), reason="looked")
    if shape == "node":
        (row,) = orders.recover(graph)
        assert (row.outcome, "pay" in row.why and "guards=" in row.why) == ("redeliver", True)
    assert outcomes(orders.recover(graph, guards=[pay])) == {"A": "resumed"}
    assert (graph.get_state(thread("A")).values["receipt"], far.effects.count("A")) == ("by hand", 1)


@pytest.mark.parametrize("fault", [ConnectionError, Refused])
def test_a_stuck_rollback_is_finished(fault, far, ledger, mode, checkpointer):
    world = World(far, ledger, mode)
    graph = Plan(world.steps("ab")).compile(Job, checkpointer=checkpointer)
    world.before |= {"+b": [Refused()], "-a": [fault() for _ in range(9)]}
    assert isinstance(attempt(mode.invoke, graph, JOB, thread()), RollbackStuck)
    assert (outcomes(recovering(mode, graph)), set(stopped(ledger))) == ({"t": "waiting"}, {"t"})
    world.before.clear()
    (row,) = recovering(mode, graph)
    assert (row.outcome, row.why.startswith("RolledBack")) == ("resumed", True)
    assert (world.journal, list(ledger.check())) == ("+a -a", [])


def test_a_mirror_that_dies_in_an_undo_is_listed_by_its_own_thread(far, opener):
    def mirror_on(orders, **faults):
        world = World(far, orders.ledger, orders.mode)
        world.after.update(faults)
        plan = Plan(world.steps("ab"))
        if faults:
            plan.compile(Job, checkpointer=orders.checkpointer).invoke(JOB, thread("order"))
        return plan.mirror().compile(Job, checkpointer=orders.checkpointer)

    def cancel(orders):
        mirror_on(orders, **{"-b": [die]}).invoke(JOB, thread("cancel"), durability="sync")

    run_until_killed(lambda: on_disk(far, opener(), cancel))
    assert stopped(ledger := opener()) == ["cancel"]
    assert outcomes(on_disk(far, ledger, lambda it: it.recover(mirror_on(it)))) == {"cancel": "resumed"}
    assert (far.effects, list(ledger.check())) == (["+a", "+b", "-b", "-a"], [])


@pytest.mark.parametrize("middleware", [{}, {"rollback_on": None}], ids=["middleware", "none"])
def test_an_agent_that_stopped_in_a_tool_finishes_its_turn(middleware, far, ledger, mode):
    trip = Travel(far, ledger, mode)
    agent = trip.agent(**middleware)
    trip.after["hotel"] = [ConnectionError()]
    assert isinstance(attempt(trip.ask, agent, "flight, hotel, car"), ConnectionError | EffectInDoubt)
    ledger.resolve(next(ledger.entries(status="in_doubt")), Applied("booked"), reason="looked")
    assert stopped(ledger) == ["t"]
    assert (outcomes(recovering(mode, agent)), far.effects) == ({"t": "resumed"}, ["flight", "hotel", "car"])
    assert list(ledger.check()) == []


def test_an_agent_whose_turn_is_stuck_in_its_rollback_finishes_that(far, ledger, mode):
    trip = Travel(far, ledger, mode)
    agent = trip.agent()
    trip.sold_out.add("car")
    trip.after["undo flight"] = [ConnectionError()]
    assert isinstance(attempt(trip.ask, agent, "flight, car"), RollbackStuck)
    assert outcomes(recovering(mode, agent)) == {"t": "waiting"}
    ledger.resolve(next(ledger.entries(status="in_doubt")), Applied(), reason="looked")
    assert (outcomes(recovering(mode, agent)), far.effects) == ({"t": "resumed"}, ["flight", "undo flight"])
    assert list(ledger.check()) == []


def test_an_agent_that_is_told_of_a_doubt_has_gone_on(far, ledger, mode):
    trip = Travel(far, ledger, mode)
    agent = trip.agent(tools=trip.tools(on_doubt="reply"))
    trip.after["hotel"] = [ConnectionError()]
    attempt(trip.ask, agent, "hotel")
    trip.ask(agent, None)
    assert [(entry.status, entry.stopped_threads) for entry in ledger.check()] == [("in_doubt", ())]
    ledger.resolve(next(ledger.check()), Applied("booked"), reason="looked")
    assert list(ledger.check()) == []


def test_of_two_recovers_at_once_one_resumes_each_thread(far, opener):
    orders, ids = Orders(far, opener(), Mode("sync"), InMemorySaver()), [f"order {n}" for n in range(30)]

    def graph_on(ledger):
        def unguarded(state):
            far.send(f"ran {state['order_id']}")

        return orders.graph(Orders(far, ledger, orders.mode, None).charge(), unguarded)

    for id in ids:
        orders.lose_a_reply(graph_on(orders.ledger), id)
    orders.settle()
    with ThreadPoolExecutor(2) as pool:
        rows = [row for found in pool.map(recover, [graph_on(opener()), graph_on(opener())]) for row in found]
    assert sorted(row.thread_id for row in rows if row.outcome == "resumed") == sorted(ids)
    assert sorted(far.effects) == sorted([*ids, *(f"ran {id}" for id in ids)])
    assert list(orders.ledger.check()) == []


def test_a_recover_that_is_killed_between_two_effects_leaves_the_thread_listed_until_it_has_finished(far, opener):
    def graph_of(orders, pause=lambda: None):
        def between(state):
            pause()

        return orders.graph(orders.charge(), between, orders.email())

    def stop(orders):
        orders.lose_a_reply(graph_of(orders))
        orders.settle()

    def once_saved(orders):
        eventually(lambda: graph_of(orders).get_state(thread("A")).values.get("charged"))
        die()

    assert finish(start(lambda: on_disk(far, opener(), stop))) == 0
    run_until_killed(lambda: on_disk(far, opener(), lambda it: it.recover(graph_of(it, lambda: once_saved(it)))))
    ledger = opener()
    assert outcomes(on_disk(far, ledger, lambda it: it.recover(graph_of(it)))) == {"A": "redeliver"}
    on_disk(far, ledger, lambda it: it.resume(graph_of(it)))
    assert outcomes(on_disk(far, ledger, lambda it: it.recover(graph_of(it)))) == {"A": "gone_on"}
    assert (far.effects, list(ledger.check())) == (["A", "email A"], [])


def test_cancelling_arecover_cancels_its_runs_and_leaves_their_threads_listed(far, ledger, checkpointer):
    orders, began, ended = Orders(far, ledger, Mode("async"), checkpointer), threading.Event(), threading.Event()

    async def slow(state):
        try:
            began.set()
            await asyncio.sleep(60)
        finally:
            ended.set()

    async def main():
        running = asyncio.ensure_future(arecover(graph))
        await asyncio.to_thread(began.wait, 60)
        running.cancel()
        assert await asyncio.to_thread(ended.wait, 30) and running.cancelled()

    graph = orders.graph(orders.charge(), slow)
    orders.lose_a_reply(graph)
    orders.settle()
    asyncio.run(main())
    assert stopped(ledger) == ["A"]


def test_bad_arguments_are_named(orders):
    graph = orders.graph()
    for bad, options, words in [
        (graph.builder, {}, "a compiled graph, not a StateGraph"),
        (graph.builder.compile(), {}, "no checkpointer"),
        (orders.graph(guarded_node(lambda state: None, flag="charged")), {}, "No guard with a ledger"),
        (graph, {"concurrency": 0}, "concurrency"),
        (graph, {"dry_run": "no"}, "dry_run"),
        (graph, {"config": {"user": "ann"}}, "config must be"),
        (graph, {"guards": ["shop.charge"]}, "is not a guarded"),
    ]:
        with pytest.raises(GuardConfigError, match=words):
            orders.recover(bad, **options)
