"""`check` lists a thread from when the guard stops it until it has gone on or been dismissed."""

import threading
from datetime import timedelta

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from support.modes import attempt, thread
from support.processes import eventually
from support.shop import DAY, NOW, RETRY, chain, only
from support.stopped import Orders, outcomes, stopped
from support.tables import run_sql

from guardednodes import Applied, EffectInDoubt, EffectRunning, LedgerError, SQLiteLedger, answer


@pytest.fixture
def ledger(opener):
    return opener()


@pytest.mark.parametrize("lands", [True, False])
def test_a_thread_stays_listed_after_its_doubt_is_settled_until_it_goes_on(lands, orders, ledger, far):
    graph = orders.graph()
    orders.lose_a_reply(graph, lands=lands)
    assert stopped(ledger) == ["A"]
    orders.settle()
    assert stopped(ledger) == ["A"] and ledger.prune(NOW) == 0
    orders.resume(graph)
    assert (list(ledger.check()), far.effects, ledger.prune(NOW)) == ([], ["A", "email A"], 2)


def test_each_thread_that_meets_the_doubt_is_listed_by_itself(orders, ledger):
    graph = orders.graph()
    orders.lose_a_reply(graph)
    assert all(isinstance(orders.run(graph, on=thread(id)), EffectInDoubt) for id in "BBC")
    orders.settle()
    assert stopped(ledger) == ["A", "B", "C"]
    orders.resume(graph, "B")
    assert stopped(ledger) == ["A", "C"]
    orders.run(graph)  # its queue submits the input again
    assert stopped(ledger) == ["C"]


def test_a_thread_that_is_paused_on_the_guards_question_is_listed_until_that_is_answered(orders, ledger):
    graph = orders.graph(on_doubt="interrupt")
    orders.lose_a_reply(graph)
    (question,) = orders.run(graph, on=thread("B"))["__interrupt__"]
    assert stopped(ledger) == ["A", "B"]
    orders.mode.invoke(graph, Command(resume=answer(question, Applied())), thread("B"))
    assert stopped(ledger) == ["A"]


def test_a_thread_that_gives_up_on_a_live_holder_is_listed_unless_that_is_its_own_other_delivery(orders, ledger, far):
    graph, release = orders.graph(wait=NOW), threading.Event()
    far.before.append(lambda: release.wait(60))
    holder = threading.Thread(target=orders.run, args=[graph])
    holder.start()
    eventually(lambda: list(ledger.entries()))
    refusals = [orders.run(graph, on=thread(id)) for id in "AB"]
    listed = stopped(ledger)
    release.set()
    holder.join()
    assert [type(it) for it in refusals] == [EffectRunning] * 2
    assert listed == stopped(ledger) == ["B"]


def test_a_doubt_that_a_retry_settles_leaves_nothing_listed(orders, ledger, far, checkpointer):
    graph = chain(orders.charge(reconcile=far.reconcile), checkpointer=checkpointer, retry_policy=RETRY)
    far.after.append(ConnectionError())
    assert orders.run(graph)["receipt"] == "rcpt-1"
    assert list(ledger.check()) == []


def test_a_thread_that_goes_on_while_the_ledger_is_away_is_listed_until_recover_sees_that(mode, far, tmp_path):
    def rename(old, new):
        run_sql({"path_or_url": tmp_path / "l.db"}, f"ALTER TABLE {old} RENAME TO {new}")

    with SQLiteLedger(tmp_path / "l.db") as ledger:
        orders = Orders(far, ledger, mode, InMemorySaver())
        graph = orders.graph(orders.charge())
        far.after.append(lambda: rename("guardednodes_entries_v2", "away"))
        assert orders.run(graph)["receipt"] == "rcpt-1"
        rename("away", "guardednodes_entries_v2")
        assert isinstance(orders.run(graph, on=thread("B")), EffectInDoubt)
        orders.settle()
        orders.resume(graph, "B")
        assert ([line["event"] for line in only(ledger).history], stopped(ledger)) == (
            ["intent", "lost", "applied"],
            ["A"],
        )
        assert (outcomes(orders.recover(graph)), list(ledger.check()), far.effects) == ({"A": "gone_on"}, [], ["A"])


def test_a_refusal_is_the_graphs_own_error_and_stops_nothing(orders, ledger, far):
    graph = orders.graph(not_applied=PermissionError)
    orders.lose_a_reply(graph, lands=False)
    orders.settle()
    far.before.append(PermissionError())
    assert isinstance(orders.resume(graph), PermissionError)
    assert list(ledger.check()) == []


def test_a_call_outside_any_thread_leaves_only_its_doubt(orders, ledger, far):
    far.after.append(ConnectionError())
    attempt(orders.mode.call, orders.charge(), {"order_id": "A"})
    assert only(ledger).stopped_threads == ()
    orders.settle()
    assert list(ledger.check()) == []


def test_a_verdict_does_not_make_a_waiting_thread_young_again(orders, ledger):
    orders.lose_a_reply(orders.graph())
    age = timedelta(seconds=0.5)
    eventually(lambda: list(ledger.check(age)))
    orders.settle()
    assert (len(list(ledger.check(age))), list(ledger.check(DAY))) == (1, [])


def test_dismiss_closes_one_thread_or_all_and_never_a_doubt(orders, ledger):
    graph = orders.graph()
    orders.lose_a_reply(graph)
    for id in "BC":
        orders.run(graph, on=thread(id))
    id = only(ledger).id
    with pytest.raises(LedgerError, match="only resolve can close"):
        ledger.dismiss(id, reason="x")
    with pytest.raises(LedgerError, match=r"'D' is not stopped .* \['A', 'B', 'C'\]"):
        ledger.dismiss(id, thread_id="D", reason="x")
    left = ledger.dismiss(id, thread_id="A", reason="the order was withdrawn")
    assert (left.status, left.stopped_threads) == ("in_doubt", ("B", "C"))
    orders.settle()
    assert stopped(ledger) == ["B", "C"]
    last = ledger.dismiss(id, reason="finished by hand").history[-1]
    assert (last["threads"], last["reason"], list(ledger.check())) == (["B", "C"], "finished by hand", [])
    with pytest.raises(LedgerError, match="no stopped thread"):
        ledger.dismiss(id, reason="x")
