"""Once `pause` returns, no worker calls the effect. Nothing fails or rolls back, and `recover` finishes the jobs."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from support.agents import agent, asks, call, refund_tool, replies, say
from support.chat import outcomes as told_as
from support.modes import attempt, thread
from support.shop import DAY, ORDER, RETRY, Order, chain, charge_node
from support.stopped import outcomes, stopped

from guardednodes import (
    PER_TURN,
    EffectPaused,
    GuardConfigError,
    Isolated,
    LedgerError,
    Plan,
    Reversible,
    RolledBack,
    commit_node,
    guarded_function,
    guarded_node,
    recover,
    rollback_node,
    undo_tool,
)
from guardednodes._drivers import run as drivers
from guardednodes._protocol.ops import Write

pytestmark = [pytest.mark.usefixtures("short_notice"), pytest.mark.also_on_servers]


def test_a_paused_effect_stops_its_thread_until_it_is_unpaused_and_recovered(orders, far, ledger):
    graph = orders.graph()
    assert ledger.pause("shop.email", reason="a bad template", by="ann") == []
    error = orders.run(graph)
    assert isinstance(error, EffectPaused) and "ann" in str(error) and "a bad template" in str(error)
    assert (far.effects, stopped(ledger)) == (["A"], ["A"])
    assert [(it.name, it.by, it.reason) for it in ledger.pauses()] == [("shop.email", "ann", "a bad template")]
    (row,) = orders.recover(graph)
    assert (row.outcome, "is paused" in row.why) == ("waiting", True)

    ledger.unpause("shop.email")
    assert outcomes(orders.recover(graph)) == {"A": "resumed"}
    assert (far.effects, list(ledger.check()), ledger.pauses()) == (["A", "email A"], [], [])
    assert far.keys[1] == next(ledger.entries(name="shop.email")).id, "the pause has used no key up"


def test_replays_and_reconcile_go_on_but_a_resend_does_not(orders, far, ledger):
    orders.run(orders.graph())
    orders.lose_a_reply(looks_up := orders.graph(orders.charge(reconcile=far.reconcile)), "B")
    orders.lose_a_reply(resends := orders.graph(orders.charge(dedupes_for=DAY)), "C", lands=False)
    ledger.pause()
    far.send("a new entry makes the next look a hopeful one")
    assert orders.run(orders.graph(), on=thread("again"))["receipt"] == "rcpt-1"
    assert orders.resume(looks_up, "B")["receipt"] == "rcpt-3"
    assert "in doubt" in str(error := orders.resume(resends, "C")) and isinstance(error, EffectPaused)
    assert "C" not in far.effects
    ledger.unpause()
    assert outcomes(orders.recover(resends)) == {"C": "resumed"} and far.effects.count("C") == 1


def test_a_call_outside_a_graph_is_refused_or_replayed_and_leaves_no_entry(far, ledger):
    pay = guarded_function(lambda order: far.send(order), name="pay", key="order", ledger=ledger)
    receipt = pay("A")
    ledger.pause("pay")
    assert isinstance(attempt(pay, "B"), EffectPaused) and pay("A") == receipt
    assert (far.effects, len(list(ledger.entries()))) == (["A"], 1)


def test_a_retry_policy_does_not_retry_it(far, ledger, caplog):
    ledger.pause()
    with pytest.raises(EffectPaused):
        chain(charge_node(far, ledger), retry_policy=RETRY).invoke(ORDER)
    assert [record.decision for record in caplog.records] == ["paused"]


@pytest.mark.parametrize("is_resend", [False, True])
def test_a_pause_that_comes_after_the_intent_stops_the_effect(is_resend, orders, far, ledger, monkeypatch):
    graph, running = orders.graph(orders.charge(dedupes_for=DAY)), []
    if is_resend:
        orders.lose_a_reply(graph, lands=False)

    class PauseAfterTheIntent:
        def before(self, op):
            pass

        def after(self, op, failed):
            if type(op) is Write and op.step == "intent" and bool(op.changes[0].old.version) == is_resend:
                monkeypatch.setattr(drivers, "hook", None)
                running.extend(ledger.pause("shop.charge"))

    monkeypatch.setattr(drivers, "hook", PauseAfterTheIntent())
    assert isinstance(orders.run(graph), EffectPaused)
    assert (far.effects, [it.status for it in running]) == ([], ["running"])
    assert [it.status for it in ledger.check()] == ["in_doubt" if is_resend else "failed"]
    ledger.unpause("shop.charge")
    assert (outcomes(orders.recover(graph)), far.effects) == ({"A": "resumed"}, ["A"])


def test_calls_that_queue_for_a_thread_heed_a_pause_that_came_meanwhile(far, ledger):
    released = threading.Event()
    node = guarded_node(
        lambda state: released.wait(30) and {"receipt": far.send(state["order_id"])},
        name="n",
        key="order_id",
        request=(),
        ledger=ledger,
    )

    async def main():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        graph = chain(node)
        calls = [asyncio.create_task(graph.ainvoke({"order_id": f"A{n}"})) for n in range(5)]
        while not list(ledger.entries(status="running")):
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.2)
        ledger.pause()
        released.set()
        return await asyncio.gather(*calls, return_exceptions=True)

    assert [type(it) for it in asyncio.run(main())].count(EffectPaused) == 4 and len(far.effects) == 1


def test_a_ledger_that_is_slower_than_the_notice_still_lets_effects_through(orders, far, ledger, monkeypatch):
    store = ledger._backend.store
    monkeypatch.setattr(store, "read", lambda *args, read=store.read, **kw: time.sleep(0.15) or read(*args, **kw))
    orders.run(orders.graph(orders.charge()))
    assert far.effects == ["A"]


class TestPlans:
    @pytest.fixture
    def plan(self, far, ledger, mode):
        def step(name):
            def act(state):
                far.send(name) if name != "c" or state["amount"] else 1 / 0

            act.__name__, undo = name, Reversible(lambda entry: far.send(f"undo {name}") and None)
            options = {"key": "order_id", "request": (), "recovery": undo, "not_applied": ZeroDivisionError}
            return guarded_node(mode.fn(act), name=name, ledger=ledger, **options)

        return Plan(list(map(step, "abc"))).compile(Order, checkpointer=InMemorySaver())

    def test_nothing_rolls_back(self, plan, orders, far, ledger, mode):
        ledger.pause("b")
        assert isinstance(attempt(mode.invoke, plan, ORDER, thread()), EffectPaused) and far.effects == ["a"]
        ledger.unpause("b")
        assert (outcomes(orders.recover(plan)), far.effects) == ({"t": "resumed"}, ["a", "b", "c"])

    def test_an_undo_goes_on_while_its_effect_is_paused(self, plan, far, ledger, mode):
        far.after += [None, lambda: ledger.pause("a")]
        assert isinstance(attempt(mode.invoke, plan, {**ORDER, "amount": 0}, thread()), RolledBack)
        assert far.effects == ["a", "b", "undo b", "undo a"]

    @pytest.mark.parametrize("name", ["a:undo", None])
    def test_an_undo_stops_under_its_own_name_or_with_all(self, name, plan, orders, far, ledger, mode):
        far.after += [None, None, lambda: ledger.pause(name)]
        assert isinstance(attempt(mode.invoke, plan, {**ORDER, "amount": 0}, thread()), EffectPaused)
        assert (outcomes(orders.recover(plan)), far.effects) == ({"t": "waiting"}, ["a", "b", "undo b"])
        ledger.unpause(name)
        assert (outcomes(orders.recover(plan)), far.effects[3:]) == ({"t": "resumed"}, ["undo a"])
        assert list(ledger.check()) == []


@pytest.mark.parametrize("opener", ["sqlite", "postgres"], indirect=True)
@pytest.mark.parametrize("name", ["outer", "inner"])
def test_a_transaction_is_rolled_back_whole_and_its_thread_is_listed(name, far, opener):
    ledger = opener()
    inner = guarded_function(lambda order: far.send(order), name="inner", key="order", ledger=ledger, transaction=True)
    options = {"name": "outer", "key": "order_id", "request": (), "ledger": ledger, "transaction": True}
    graph = chain(guarded_node(lambda state: {"receipt": inner("A")}, **options), checkpointer=InMemorySaver())
    ledger.pause(name)
    assert isinstance(attempt(graph.invoke, ORDER, thread()), EffectPaused) and stopped(ledger) == ["t"]
    ledger.unpause(name)
    assert (outcomes(recover(graph)), far.effects) == ({"t": "resumed"}, ["A"])


@pytest.mark.parametrize("opener", ["sqlite"], indirect=True)
def test_a_transaction_that_waited_for_its_lock_looks_again(far, opener, monkeypatch):
    ledger = opener()
    pay = guarded_function(lambda order: far.send(order), name="pay", key="order", ledger=ledger, transaction=True)
    store, waits = ledger._backend.store, [opener().pause]

    def once_paused(*args, transact=store.transact, **kwargs):
        waits and waits.pop()()
        return transact(*args, **kwargs)

    monkeypatch.setattr(store, "transact", once_paused)
    assert isinstance(attempt(pay, "A"), EffectPaused) and far.effects == []


class TestAgents:
    def test_the_model_is_told_and_a_later_call_acts(self, chat, far, ledger):
        chat.agent()
        ledger.pause("tool.sh", reason="a secret incident")
        (reply,) = chat.say("ls")
        assert "paused" in reply.text and "secret" not in reply.text and told_as([reply]) == ["not_done"]
        assert (far.effects, list(ledger.check())) == ([], [])
        ledger.unpause("tool.sh")
        assert (told_as(chat.say("ls"))[1:], far.effects) == (["acted"], ["ls"])

    def test_rollback_on_does_not_take_it_for_a_failure(self, chat, orders, far, ledger):
        undo = {"first": {"key": "command", "recovery": Reversible(lambda entry: far.send("undo") and None)}}
        graph = chat.agent([chat.shell("first"), chat.shell()], rollback_on=Exception, on_doubt="raise", tools=undo)
        ledger.pause("tool.sh")
        with pytest.raises(EffectPaused):
            chat.say(("first", {"command": "book"}), "ls")
        ledger.unpause("tool.sh")
        assert (outcomes(orders.recover(graph)), far.effects) == ({"t": "resumed"}, ["book", "ls"])

    def test_a_pause_inside_a_tool_is_not_passed_off_as_nothing_done(self, chat, far, ledger):
        inner = guarded_function(lambda what: far.send(what), name="inner", key="what", ledger=ledger)

        def both(command: str):
            return far.send("first half") + inner(command)

        chat.agent([chat.tool(both, "sh")])
        ledger.pause("inner")
        assert isinstance(attempt(chat.say, "ls"), EffectPaused) and far.effects == ["first half"]
        assert [it.name for it in ledger.entries(status="in_doubt")] == ["tool.sh"]
        assert told_as(chat.say()) == ["in_doubt"]

    def test_an_undo_tool_says_that_it_is_paused_and_can_be_called_again(self, far, ledger, mode):
        undo = Reversible(lambda entry: far.send("undone") and None)
        refund = refund_tool(far, ledger, mode, recovery=undo, on_doubt="reply")
        script = [
            asks(call()),
            asks(call("c2", "undo", order_id="A")),
            "ok",
            asks(call("c3", "undo", order_id="A")),
            "ok",
        ]
        graph = agent(script, [refund, undo_tool(refund)], InMemorySaver())
        ledger.pause("shop.refund:undo")
        assert "paused" in replies(mode.invoke(graph, say(), thread()))[-1].text and far.effects == ["A:5"]
        ledger.unpause("shop.refund:undo")
        assert "Undone" in replies(mode.invoke(graph, say(), thread()))[-1].text and far.effects == ["A:5", "undone"]


def test_each_pause_is_lifted_by_itself_and_the_first_reason_stands(ledger):
    for name, reason in [("a", "first"), (None, "all"), ("a", "second")]:
        ledger.pause(name, reason=reason)
    assert [(it.name, it.reason) for it in ledger.pauses()] == [("a", "first"), (None, "all")]
    with pytest.raises(LedgerError, match=r"no pause of 'b'.*Paused: everything.*'a'"):
        ledger.unpause("b")
    ledger.unpause()
    assert [it.name for it in ledger.pauses()] == ["a"]


@pytest.mark.parametrize("name", ["", " ", print])
def test_a_name_that_is_none_does_not_mean_everything(name, ledger):
    with pytest.raises(GuardConfigError, match="Leave it out"):
        ledger.pause(name)
    assert ledger.pauses() == []


def test_a_promote_stops_with_its_effect(far, ledger):
    node = charge_node(far, ledger, recovery=Isolated(lambda entry: far.send("promoted") and None, print))
    chain(node).invoke(ORDER)
    ledger.pause("shop.charge")
    graph = chain(commit_node(node), checkpointer=InMemorySaver())
    assert isinstance(attempt(graph.invoke, ORDER, thread()), EffectPaused)
    assert (outcomes(recover(graph)), far.effects) == ({"t": "waiting"}, ["A"])
    ledger.unpause("shop.charge")
    assert (outcomes(recover(graph)), far.effects) == ({"t": "resumed"}, ["A", "promoted"])


def test_a_paused_thread_stays_listed_when_another_rolls_its_key_back(orders, ledger):
    node = orders.charge(recovery=Reversible(print))
    ledger.pause("shop.charge")
    orders.run(orders.graph(node))
    assert orders.run(orders.graph(rollback_node(node)), on=thread("other"))["order_id"] == "A"
    assert stopped(ledger) == ["A"]


@pytest.mark.parametrize("key", [{}, {"key": PER_TURN}])
def test_a_request_that_is_made_again_after_a_pause_is_not_repeated_by_its_first_turn(key, chat, far, ledger):
    chat.agent(tools={"sh": key} if key else None)
    ledger.pause()
    chat.say("pay", id="m1")
    ledger.unpause()
    chat.say("pay", id="m2")
    chat.saver.delete_thread("t")
    chat.say("pay", id="m1")
    assert far.effects == ["pay"]
