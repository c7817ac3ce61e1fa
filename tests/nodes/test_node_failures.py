"""Ways that a node's effect gets repeated or lost in the field."""

import asyncio
import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, RetryPolicy, Send, interrupt
from support.modes import history, thread
from support.processes import die, eventually, run_until_killed
from support.shop import DAY, NOW, ORDER, RETRY, Order, chain, charge_node, only
from support.tables import run_sql

from guardednodes import (
    EffectInDoubt,
    EffectRunning,
    InvalidKey,
    LedgerError,
    SQLiteLedger,
    StaleFlag,
    guarded_node,
)


def test_a_later_node_interrupts_and_the_run_is_resumed(mode, far, ledger, checkpointer):
    def approve(state):
        interrupt("ship it?")

    graph = chain(charge_node(far, ledger, mode), approve, checkpointer=checkpointer)
    mode.invoke(graph, ORDER, thread())
    assert mode.invoke(graph, Command(resume=True), thread())["receipt"] == "rcpt-1"
    assert far.effects == ["A"]


@pytest.mark.parametrize("second_thread", ["t", "other"])
@pytest.mark.parametrize("dies", ["in the effect", "after the node"])
def test_death_before_the_first_checkpoint_then_submitted_again(dies, second_thread, mode, far, ledger, tmp_path):
    doom = []

    def later(state):
        return doom and die()

    def build(saver):
        return chain(
            charge_node(far, ledger, mode, dedupes_for=DAY), lambda state: later(state) or None, checkpointer=saver
        )

    def first():
        (far.after if dies == "in the effect" else doom).append(die)
        mode.on_disk(tmp_path / "s.db", build, ORDER, thread(), durability="exit")

    run_until_killed(first)
    assert history(tmp_path / "s.db", build, thread()) == []
    assert mode.on_disk(tmp_path / "s.db", build, ORDER, thread(second_thread))["receipt"] == "rcpt-1"
    assert far.effects == ["A"]


@pytest.mark.usefixtures("as_other_processes")
@pytest.mark.slow_except("^async-postgres")
def test_a_slow_node_is_dispatched_again_while_the_first_is_alive(mode, far, opener):
    started = threading.Event()
    far.before.append(lambda: (started.set(), time.sleep(2.5)))  # for longer than its lease
    graph = chain(charge_node(far, opener(lease=timedelta(seconds=2)), mode))
    with ThreadPoolExecutor() as pool:
        first = pool.submit(mode.invoke, graph, ORDER)
        started.wait()
        assert mode.invoke(graph, ORDER)["receipt"] == first.result()["receipt"] == "rcpt-1"
    assert far.effects == ["A"]


def test_two_resumes_at_once_and_the_loser_does_not_spoil_the_entry(mode, far, ledger, checkpointer):
    both, release = threading.Barrier(2), threading.Event()

    def approve(state):
        interrupt("charge?")
        both.wait(30)

    far.before.append(lambda: release.wait(30))
    graph = chain(approve, charge_node(far, ledger, mode, wait=NOW), checkpointer=checkpointer)
    mode.invoke(graph, ORDER, thread())
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(mode.invoke, graph, Command(resume=True), thread()) for _ in range(2)]
        loser = eventually(lambda: next((run for run in runs if run.done()), None))
        release.set()
    assert isinstance(loser.exception(), EffectRunning)
    assert [run.result()["receipt"] for run in runs if run is not loser] == ["rcpt-1"]
    assert (far.effects, only(ledger).status, only(ledger).attempts) == (["A"], "done", 1)


def test_the_router_after_the_node_raises_once(mode, far, ledger):
    errors = [ConnectionError()]

    def route(state):
        if errors:
            raise errors.pop()
        return END

    builder = StateGraph(Order).add_node(charge_node(far, ledger, mode), retry_policy=RETRY)
    graph = builder.add_edge(START, "charge").add_conditional_edges("charge", route).compile()
    assert mode.invoke(graph, ORDER, thread())["receipt"] == "rcpt-1"
    assert (far.effects, errors) == (["A"], [])


@pytest.mark.parametrize("level", ["flag", "ledger"])
def test_uneven_branches_schedule_the_node_twice(level, mode, far, ledger):
    skips = []
    node = charge_node(far, ledger if level == "ledger" else None, mode, on_skip=skips.append)
    builder = StateGraph(Order).add_node(node)
    for name in ("short", "long", "longer"):
        builder.add_node(name, lambda state: None)
    for start, end in [
        (START, "short"),
        (START, "long"),
        ("long", "longer"),
        ("short", "charge"),
        ("longer", "charge"),
    ]:
        builder.add_edge(start, end)
    mode.invoke(builder.compile(), ORDER, thread())
    assert (far.effects, len(skips)) == (["A"], 1)


def test_three_sends_with_three_keys_make_three_effects(mode, far, ledger, checkpointer):
    def charge(item):
        far.send(item["order_id"])

    node = guarded_node(mode.fn(charge), flag="charged", name="c", key="order_id", request=(), ledger=ledger)
    builder = StateGraph(Order).add_node(node)
    builder.add_conditional_edges(START, lambda state: [Send("charge", {"order_id": id}) for id in "ABC"])
    graph = builder.compile(checkpointer)
    for _ in range(2):
        assert mode.invoke(graph, ORDER, thread())["charged"] is True
    assert sorted(far.effects) == ["A", "B", "C"]


async def cancel_when(graph, started):
    task = asyncio.create_task(graph.ainvoke(ORDER))
    while not started.is_set():
        await asyncio.sleep(0.005)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


def test_an_async_effect_that_is_cancelled_in_flight_is_in_doubt(far, ledger):
    started = threading.Event()

    @guarded_node(name="c", key="order_id", request=(), ledger=ledger)
    async def charge(state):
        far.send("A")
        started.set()
        await asyncio.sleep(60)

    asyncio.run(cancel_when(chain(charge), started))
    with pytest.raises(EffectInDoubt, match="CancelledError"):
        asyncio.run(chain(charge).ainvoke(ORDER))
    assert far.effects == ["A"]


def test_a_sync_effect_whose_run_is_cancelled_finishes_and_is_done(far, ledger):
    started = threading.Event()
    far.before.append(lambda: (started.set(), time.sleep(0.2)))
    graph = chain(charge_node(far, ledger))
    asyncio.run(cancel_when(graph, started))
    assert graph.invoke(ORDER)["receipt"] == "rcpt-1"
    assert far.effects == ["A"]


def test_cancellation_at_any_moment_neither_repeats_an_effect_nor_makes_a_doubt_of_an_unsent_one(far, ledger):
    @guarded_node(name="c", key="order_id", request=(), ledger=ledger)
    async def charge(state):
        return {"receipt": far.send(state["order_id"])}

    async def main():
        for ticks in range(60):
            task = asyncio.create_task(charge({"order_id": ticks}))
            for _ in range(ticks):
                await asyncio.sleep(0)
                time.sleep(0.0001)
            task.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await task
            assert await charge({"order_id": ticks}) == {"receipt": f"rcpt-{ticks + 1}"}

    asyncio.run(main())
    assert far.effects == list(range(60))


def test_a_node_timeout_does_not_let_the_retry_send_again(far, ledger):
    @guarded_node(name="c", key="order_id", request=(), ledger=ledger)
    async def charge(state):
        far.send("A")
        await asyncio.sleep(60)

    retry = RetryPolicy(initial_interval=0.001, jitter=False, retry_on=Exception)
    with pytest.raises(EffectInDoubt):
        asyncio.run(chain(charge, timeout=1, retry_policy=retry).ainvoke(ORDER))
    assert far.effects == ["A"]


@pytest.mark.parametrize(
    ("result", "wanted"),
    [
        (None, {"charged": True}),
        ({}, {"charged": True}),
        ({"amount": 0, "receipt": ""}, {"amount": 0, "receipt": "", "charged": True}),
        ({"amount": None}, {"amount": None, "charged": True}),
        (Command(update={"amount": 0}, goto="x"), Command(update={"amount": 0, "charged": True}, goto="x")),
        (Command(update=[("amount", 1)]), Command(update={"amount": 1, "charged": True}, goto=[])),
        (Command(goto=[Send("x", {"a": 1})]), Command(update={"charged": True}, goto=[Send("x", {"a": 1})])),
    ],
)
def test_a_result_is_replayed_as_it_was(result, wanted, mode, far, ledger):
    def charge(state):
        far.send("A")
        return result

    node = guarded_node(mode.fn(charge), flag="charged", name="c", key="order_id", request=(), ledger=ledger)
    for returned in (mode.call(node, ORDER), mode.call(node, ORDER)):
        assert repr(returned) == repr(wanted)
    assert far.effects == ["A"]


@pytest.mark.parametrize("level", ["key", "ledger"])
@pytest.mark.parametrize("state", [{}, {"order_id": None}, {"order_id": " "}, {"order_id": 1.5}])
def test_a_missing_key_is_refused(state, level, mode, far, ledger):
    with pytest.raises(InvalidKey, match=r"shop\.charge.*order_id"):
        mode.invoke(chain(charge_node(far, ledger if level == "ledger" else None, mode)), {"amount": 1, **state})
    assert far.effects == []


def test_the_function_is_renamed_between_crash_and_resume(mode, far, ledger):
    run_until_killed(lambda: (far.after.append(die), mode.call(charge_node(far, ledger, mode), ORDER)))

    def take_payment(state):
        return {"receipt": far.send("again")}

    renamed = guarded_node(
        mode.fn(take_payment), name="shop.charge", key="order_id", request=(), ledger=ledger, reconcile=far.reconcile
    )
    assert mode.invoke(chain(renamed), ORDER)["receipt"] == "rcpt-1"
    assert far.effects == ["A"]


@pytest.mark.parametrize("in_flight_for", [0, 0.25])
def test_a_doubt_older_than_dedupes_for_is_not_sent_again(in_flight_for, mode, far, ledger):
    window = timedelta(seconds=0.1 + in_flight_for)
    node = charge_node(far, ledger, mode, dedupes_for=window, in_flight_for=timedelta(seconds=in_flight_for))
    far.after.append(ConnectionError())
    with pytest.raises(ConnectionError):
        mode.call(node, ORDER)
    time.sleep(0.11)
    far.before.append(AssertionError("it was sent again"))
    with pytest.raises(EffectInDoubt):
        mode.call(node, ORDER)
    assert (far.effects, len(far.before)) == (["A"], 1)


def test_a_send_lands_late_while_reconcile_finds_nothing_yet(mode, far, ledger):
    def reconcile(entry):
        verdict = far.reconcile(entry)
        if not far.effects:
            far.send("A", entry.key)  # the first send lands just after this look-up
        return verdict

    far.before.append(ConnectionError("timed out"))
    node = charge_node(far, ledger, mode, reconcile=reconcile, in_flight_for=timedelta(seconds=1.5))
    assert mode.invoke(chain(node, retry_policy=RETRY), ORDER)["receipt"] == "rcpt-1"
    assert far.effects == ["A"]


def test_the_flag_is_set_but_the_ledger_is_new(mode, far, ledger, tmp_path, checkpointer):
    mode.invoke(chain(charge_node(far, ledger, mode), checkpointer=checkpointer), ORDER, thread())
    other = SQLiteLedger(tmp_path / "new.db")
    with pytest.raises(StaleFlag, match=r"shop\.charge\['A'\].*trust_flag"):
        mode.invoke(chain(charge_node(far, other, mode), checkpointer=checkpointer), ORDER, thread())
    assert (far.effects, list(other.entries())) == (["A"], [])


def test_the_ledger_fails_after_the_effect(mode, far, tmp_path, caplog):
    def alter(old, new):
        run_sql({"path_or_url": tmp_path / "l.db"}, f"ALTER TABLE {old} RENAME TO {new}")

    far.after.append(lambda: alter("guardednodes_entries_v2", "away"))
    graph = chain(charge_node(far, SQLiteLedger(tmp_path / "l.db"), mode))
    assert mode.invoke(graph, ORDER)["receipt"] == "rcpt-1"
    assert [record.decision for record in caplog.records if record.levelname == "ERROR"] == ["unrecorded"]
    with pytest.raises(LedgerError):
        mode.invoke(graph, ORDER)
    alter("away", "guardednodes_entries_v2")
    with pytest.raises(EffectInDoubt):
        mode.invoke(graph, ORDER)
    assert far.effects == ["A"]
