"""Calls that come at once share a transaction, and each still gets its own result."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import psycopg
import pytest
from langgraph.checkpoint.memory import InMemorySaver
from support.modes import Mode, attempt, thread
from support.processes import eventually
from support.shop import NOW, ORDER, chain, charge_node, only
from support.tables import connected, run_sql

from guardednodes import EffectInDoubt, LedgerError, PostgresLedger, guarded_node
from guardednodes._ledger.store import TryAgain
from guardednodes._model.changes import VERSIONS_KEPT


def warm(ledger):
    ledger.get("0")
    return ledger


def watched(ledger, monkeypatch):
    """The count of writes in each batch, and whether that batch was synced. Each takes a while, as on a slow disk."""
    seen, commit = [], ledger._backend.store.commit

    def slowly(commits, attempt):
        time.sleep(0.02)
        outcomes = commit(commits, attempt)
        seen.append((len(commits), any(it.sync for it in commits)))
        return outcomes

    monkeypatch.setattr(ledger._backend.store, "commit", slowly)
    return seen


def at_once(mode, call, items):
    async def together():
        return await asyncio.gather(*map(call, items))

    if mode.is_async:
        return asyncio.run(together())
    with ThreadPoolExecutor(len(items)) as threads:
        return list(threads.map(call, items))


def test_duplicates_among_many_calls_act_once_and_fail_no_neighbour(mode, far, opener, monkeypatch):
    """With a thread and a flag, each intent is two statements."""
    commits = watched(ledger := opener(), monkeypatch)
    graph = chain(charge_node(far, ledger, mode))
    invoke = graph.ainvoke if mode.is_async else graph.invoke
    orders = [str(n % 30) for n in range(60)]
    states = at_once(mode, lambda n: invoke({"order_id": orders[n]}, {"configurable": {"thread_id": n}}), range(60))
    assert sorted(far.effects) == sorted(set(orders))
    assert [far.effects[int(state["receipt"][5:]) - 1] for state in states] == orders
    assert max(size for size, _ in commits) > 1


def test_no_effect_starts_before_a_synced_commit_has_its_intent(mode, opener, monkeypatch):
    ledger, reader, early = warm(opener()), opener(), []
    commits = watched(ledger, monkeypatch)

    def effect(state):
        synced = sum(size for size, sync in commits if sync)
        started.append(state["n"])
        early.append(len(started) > synced or not list(reader.entries(status="running")))

    started, node = [], guarded_node(mode.fn(effect), name="many", key="n", request=(), ledger=ledger)
    at_once(mode, node, [{"n": n} for n in range(40)])
    assert not any(early)
    assert sum(sync for _, sync in commits) < 20
    assert sorted(started) == list(range(40))


@pytest.mark.parametrize("opener", ["sqlite", "postgres", "pgbouncer"], indirect=True)
def test_a_call_that_the_store_refuses_fails_no_neighbour(mode, far, opener, monkeypatch):
    commits = watched(ledger := warm(opener()), monkeypatch)
    rule = "ALTER TABLE guardednodes_entries_v2 ADD CHECK (thread_id <> '7')"
    if "schema" not in opener.where:
        rule = """CREATE TRIGGER odd BEFORE INSERT ON guardednodes_entries_v2 WHEN new.thread_id = '7'
            BEGIN SELECT raise(ABORT, 'odd'); END"""
    run_sql(opener.where, rule)
    graph = chain(charge_node(far, ledger, mode))

    async def invoke(n):
        return (await asyncio.gather(graph.ainvoke({"order_id": n}, thread(n)), return_exceptions=True))[0]

    ended = at_once(
        mode, invoke if mode.is_async else lambda n: attempt(graph.invoke, {"order_id": n}, thread(n)), range(40)
    )
    assert [(n, type(it)) for n, it in enumerate(ended) if type(it) is not dict] == [(7, LedgerError)]
    assert (sorted(far.effects), max(commits)[0] > 1) == ([n for n in range(40) if n != 7], True)


def test_any_error_is_stored_in_a_database_whose_encoding_lacks_its_text(far, own_postgres):
    with psycopg.connect(own_postgres.url, autocommit=True) as connection:
        connection.execute("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")
    with PostgresLedger(own_postgres.url.removesuffix("postgres") + "latin") as ledger:
        far.before.append(PermissionError("支払い \0 \ud800"))
        graph = chain(charge_node(far, ledger, not_applied=PermissionError))
        assert type(attempt(graph.invoke, {"order_id": "注文"}, thread("é"))) is PermissionError
        assert (only(ledger).status, only(ledger).error) == ("failed", r"PermissionError: 支払い \x00 \ud800")
        with pytest.raises(LedgerError, match="can't store something of this call's"):
            graph.invoke(ORDER, thread("注文"))
    assert far.effects == []


@pytest.mark.parametrize("writes", [1, VERSIONS_KEPT + 1], ids=["it can tell", "it can't"])
def test_an_intent_whose_reply_is_lost_while_others_write_to_its_entry_is_sent_once(writes, far, opener, monkeypatch):
    ledger, other = opener(), opener()
    commit, waiter = (
        ledger._backend.store.commit,
        chain(charge_node(far, other, wait=NOW), checkpointer=InMemorySaver()),
    )

    def unanswered(*args):
        monkeypatch.undo()
        commit(*args)
        for n in range(writes):  # each stops on the entry
            attempt(waiter.invoke, ORDER, thread(n))
        raise TryAgain("the connection was lost", may_land=True)

    monkeypatch.setattr(ledger._backend.store, "commit", unanswered)
    assert type(attempt(charge_node(far, ledger), ORDER)) is (dict if writes == 1 else LedgerError)
    charge_node(far, other)(ORDER)
    assert (far.effects, len(only(other).stopped_threads)) == (["A"], writes)


@pytest.mark.parametrize("opener", ["postgres", "pgbouncer"], indirect=True)
def test_a_locked_entry_holds_up_only_its_own_call(far, opener, mode):
    ledger = warm(opener())
    node, far.before = charge_node(far, ledger, mode, not_applied=KeyError), [KeyError()]
    with pytest.raises(KeyError):
        mode.call(node, {"order_id": "locked"})
    with connected(opener.where) as rival:
        rival.execute("SELECT 1 FROM guardednodes_entries_v2 FOR UPDATE")
        with ThreadPoolExecutor(1) as elsewhere:
            calls = elsewhere.submit(at_once, mode, node, [{"order_id": id} for id in ["0", "locked", *"123456"]])
            eventually(lambda: sorted(far.effects) == list("0123456"))
            rival.rollback()
            calls.result()
    assert far.effects[7:] == ["locked"]


@pytest.mark.parametrize("turns", range(1, 5))
def test_a_call_that_is_cancelled_on_its_way_to_the_ledger_leaves_no_doubt(turns, opener):
    ledger, sent = warm(opener()), []

    @guarded_node(name="many", key="n", request=(), ledger=ledger)
    async def effect(state):
        sent.append(state["n"])

    async def main():
        tasks = [asyncio.create_task(effect({"n": n})) for n in range(20)]
        for _ in range(turns):
            await asyncio.sleep(0.001 * (turns - 1))
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        await asyncio.gather(*(effect({"n": n}) for n in range(20)))

    asyncio.run(main())
    assert (sorted(sent), list(ledger.check())) == (list(range(20)), [])


def test_text_and_bytes_of_any_kind_come_back_as_they_went(opener, mode):
    results = [{"text": "é\U0001f600 ? $1 %s \\", "data": bytes(range(256)) * size} for size in (1, 200, 1000)]
    node = guarded_node(
        mode.fn(lambda state: results[len(state["id"]) - 3]), name="?", key="id", request=(), ledger=warm(opener())
    )
    states = [{"id": "é'" + "?" * size} for size in (1, 2, 3)]
    assert at_once(mode, node, states) == at_once(mode, node, states) == results


ASYNC = Mode("async")
on_postgres = pytest.mark.parametrize("opener", ["postgres"], indirect=True)


async def beside(call, blocking):
    """The call's result. The loop is blocked as soon as the call has sent something."""

    async def block():
        blocking()

    return (await asyncio.gather(call, block(), return_exceptions=True))[0]


@on_postgres
def test_an_answer_that_waited_behind_a_blocked_loop_lets_no_key_be_sent_again_too_late(far, opener):
    ledger, second = warm(opener()), timedelta(seconds=1)
    node = charge_node(far, ledger, ASYNC, flag=None, dedupes_for=3 * second, in_flight_for=NOW)
    far.after.append(ConnectionError())
    with pytest.raises(ConnectionError):
        ASYNC.call(node, ORDER)
    ledger._backend._hopeful_until = 0
    assert type(asyncio.run(beside(node(ORDER), lambda: time.sleep(3.1)))) is EffectInDoubt
    assert far.effects == ["A"]


def test_an_intent_whose_reply_waited_out_its_lease_behind_a_blocked_loop_still_acts(far, opener):
    ledger = warm(opener(lease=timedelta(seconds=2)))
    node = charge_node(far, ledger, ASYNC, flag=None)
    ledger._backend._hopeful_until = time.monotonic() + 60  # so the first thing that it sends is the intent
    assert asyncio.run(beside(node(ORDER), lambda: time.sleep(2.5))) == {"receipt": "rcpt-1"}


@pytest.mark.parametrize("fault", ["damaged", "too large to come in time"])
@pytest.mark.parametrize("opener", ["sqlite", "postgres", "pgbouncer"], indirect=True)
def test_an_entry_that_cannot_be_read_fails_no_neighbour(fault, far, opener, monkeypatch):
    node = charge_node(far, ledger := opener(), mode := Mode("async"))
    at_once(mode, node, orders := [{"order_id": str(n)} for n in range(20)])
    odd, read = next(ledger.entries()), ledger._backend.store.read

    def slowly(ids, marks, attempt, **options):
        time.sleep(0.05)
        if odd.id in ids and fault != "damaged":
            time.sleep(attempt.seconds)
            raise TryAgain("no answer")
        return read(ids, marks, attempt, **options)

    async def replay(order):
        return (await asyncio.gather(node(order), return_exceptions=True))[0]

    if fault == "damaged":
        run_sql(opener.where, f"UPDATE guardednodes_entries_v2 SET fields = '{{' WHERE id = '{odd.id}'")
    monkeypatch.setattr("guardednodes._ledger.gateway.DEADLINE", 4.0)
    monkeypatch.setattr(ledger._backend.store, "read", slowly)
    monkeypatch.setattr(ledger._backend.store, "concurrency", 8)
    failed = [type(it) for it in at_once(mode, replay, orders) if type(it) is not dict]
    assert (failed, len(far.effects)) == ([LedgerError], 20)


@pytest.mark.parametrize("opener", ["sqlite"], indirect=True)
def test_reads_that_go_on_alone_after_a_silence_have_time_while_their_queue_moves(far, opener, monkeypatch):
    node = charge_node(far, ledger := opener(), mode := Mode("async"))
    first, read = at_once(mode, node, orders := [{"order_id": str(n)} for n in range(60)]), ledger._backend.store.read

    def silent_to_a_batch(ids, marks, attempt, **options):
        time.sleep(attempt.seconds if len(ids) > 1 else 0.05)
        if len(ids) > 1:
            raise TryAgain("no answer")
        return read(ids, marks, attempt, **options)

    monkeypatch.setattr("guardednodes._ledger.gateway.DEADLINE", 3.0)
    monkeypatch.setattr(ledger._backend.store, "read", silent_to_a_batch)
    assert at_once(mode, node, orders) == first


@pytest.mark.parametrize("is_cancelled", [False, True])
@pytest.mark.slow_except("sqlite|postgres-True")
def test_threads_that_stop_on_one_doubt_ask_its_reconcile_once_each_and_are_all_listed(
    is_cancelled, far, opener, monkeypatch
):
    asked = []

    async def reconcile(entry):
        asked.append(await asyncio.sleep(0.05))
        raise ConnectionError

    async def invoke(n):
        run = asyncio.ensure_future(graph.ainvoke(ORDER, thread(n)))
        while is_cancelled and not run.done():
            await asyncio.sleep(0.01)
            if len(commits) > 5:  # by now the losers are backing off
                run.cancel()
                break
        await asyncio.gather(run, return_exceptions=True)

    far.after.append(TimeoutError())
    attempt(charge_node(far, ledger := opener()), ORDER)
    graph = chain(charge_node(far, ledger, mode := Mode("async"), reconcile=reconcile))
    commits = watched(ledger, monkeypatch)
    at_once(mode, invoke, range(50))
    eventually(lambda: len(only(ledger).stopped_threads) == 50)
    assert len(asked) == 50
    assert is_cancelled or sum(size for size, _ in commits) < 50 * 50 / 4
