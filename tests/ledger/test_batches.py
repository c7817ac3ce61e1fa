"""Calls that come at once share a transaction, and each still gets its own result."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import psycopg
import pytest
from support.batches import warm
from support.modes import Mode
from support.processes import eventually
from support.shop import NOW, ORDER, chain, charge_node

from guardednodes import EffectInDoubt, PostgresLedger, guarded_node
from guardednodes._ledger.sql import postgres_batches, sqlite
from guardednodes._ledger.sql.batches import Ticket
from guardednodes._ledger.sql.database import Statement
from guardednodes._ledger.sql.wire import Wire
from guardednodes._ledger.store import Saving
from guardednodes._model.changes import Mark


@pytest.fixture
def commits(monkeypatch):
    """The count of writes in each batch, and whether that batch was synced. Each takes a while, as on a slow disk."""
    seen, write, settle = [], sqlite._write, postgres_batches._settle

    def on_sqlite(connection, writes, *, sync):
        seen.append((len(writes), sync))
        time.sleep(0.02)
        return write(connection, writes, sync=sync)

    def on_postgres(wire, batch):
        seen.append((sum(not it.is_query for it in batch), any(it.sync for it in batch)))
        time.sleep(0.02)
        return settle(wire, batch)

    monkeypatch.setattr(sqlite, "_write", on_sqlite)
    monkeypatch.setattr(postgres_batches, "_settle", on_postgres)
    return seen


def at_once(mode, call, items):
    async def together():
        return await asyncio.gather(*map(call, items))

    if mode.is_async:
        return asyncio.run(together())
    with ThreadPoolExecutor(len(items)) as threads:
        return list(threads.map(call, items))


def test_duplicates_among_many_calls_act_once_and_fail_no_neighbour(mode, far, opener, commits):
    """With a thread and a flag, each intent is two statements."""
    graph = chain(charge_node(far, warm(opener()), mode))
    invoke = graph.ainvoke if mode.is_async else graph.invoke
    orders = [str(n % 30) for n in range(60)]
    states = at_once(mode, lambda n: invoke({"order_id": orders[n]}, {"configurable": {"thread_id": n}}), range(60))
    assert sorted(far.effects) == sorted(set(orders))
    assert [far.effects[int(state["receipt"][5:]) - 1] for state in states] == orders
    assert max(size for size, _ in commits) > 1


def test_no_effect_starts_before_a_synced_commit_has_its_intent(mode, opener, commits):
    ledger, reader, early = warm(opener()), opener(), []

    def effect(state):
        synced = sum(size for size, sync in commits if sync)
        started.append(state["n"])
        early.append(len(started) > synced or not list(reader.entries(status="running")))

    started, node = [], guarded_node(mode.fn(effect), name="many", key="n", request=(), ledger=ledger)
    at_once(mode, node, [{"n": n} for n in range(40)])
    if mode.is_async or "sqlite" in repr(ledger).lower():  # on Postgres, threads may go alone while it connects again
        assert not any(early)
        assert sum(sync for _, sync in commits) < 20
    assert sorted(started) == list(range(40))


def test_a_write_that_is_called_off_half_way_leaves_nothing_and_its_neighbours_are_made(opener):
    store = warm(opener())._backend.store

    def mark(id):
        return Statement(f"INSERT INTO {store._marks} VALUES (?, 'x') ON CONFLICT (id) DO NOTHING", [id])

    writes = [[mark("a")], [mark("b"), mark("a")], [mark("c"), mark("d")], [mark("a")]]
    tickets = [Ticket(lambda it=it: (it, True), None) for it in writes]
    carrier = getattr(store.database, "_batches", store.database)
    assert all(map(Ticket.board, tickets)) and carrier._carry(tickets)
    assert [bool(ticket.reply) for ticket in tickets] == [True, False, True, False]
    assert sorted(store.fetch((), list("abcd")).marks) == ["a", "c", "d"]


def test_a_lone_call_on_postgres_uses_no_other_thread(postgres_url, far, mode, monkeypatch):
    with warm(PostgresLedger(postgres_url, schema=f"no_thread_{mode.is_async}_{time.time_ns()}")) as ledger:
        threads, exchange = set(), Wire.exchange
        monkeypatch.setattr(Wire, "exchange", lambda *args: threads.add(threading.get_ident()) or exchange(*args))
        monkeypatch.setattr("guardednodes._ledger.sql.postgres_batches.time_for_a_batch", lambda: 60)
        ledger._backend.threads = ledger._backend.store.database._use = None
        node = charge_node(far, ledger, mode)
        assert mode.call(node, {"order_id": "A"}) == mode.call(node, {"order_id": "A"})
        assert (far.effects, threads) == (["A"], {threading.get_ident()})


@pytest.mark.parametrize("opener", ["postgres", "pgbouncer"], indirect=True)
def test_a_locked_entry_holds_up_only_its_own_call(far, opener, mode):
    ledger = warm(opener())
    node, far.before = charge_node(far, ledger, mode, not_applied=KeyError), [KeyError()]
    with pytest.raises(KeyError):
        mode.call(node, {"order_id": "locked"})
    with psycopg.connect(opener.where["path_or_url"]) as rival:
        rival.execute(f"SELECT 1 FROM {ledger._backend.store._entries} FOR UPDATE")
        with ThreadPoolExecutor(1) as thread:
            calls = thread.submit(at_once, mode, node, [{"order_id": id} for id in ["0", "locked", *"123456"]])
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


@on_postgres
def test_a_blocked_loop_holds_no_lock_on_a_write_of_several_statements(opener):
    store, reader = warm(opener())._backend.store, opener()._backend.store
    marks = [Mark(id, "x") for id in "ab"]

    async def main():
        store.save_ahead(lambda: Saving([], marks, True))
        eventually(lambda: reader.fetch((), "ab").marks == {"a": "x", "b": "x"})

    asyncio.run(main())


@on_postgres
def test_a_batch_that_stalls_half_sent_lets_go_of_its_locks(opener, monkeypatch):
    store = warm(opener())._backend.store
    monkeypatch.setattr("guardednodes._ledger.sql.wire.PATIENCE", 6.0)
    writes = [store._to_sql([], [Mark(str(n), "x" * 60_000)]) for n in range(200)]
    writes.insert(1, [Statement("SELECT pg_sleep(2)", [])])  # or a quick server would take it all at once
    tickets = [Ticket(lambda it=it: (it, True), None) for it in writes]
    assert all(map(Ticket.board, tickets))
    _, exchange = store.database._batches._trip(tickets)
    assert next(exchange), "there is more to write"
    with psycopg.connect(opener.where["path_or_url"]) as rival:
        rival.execute("SET lock_timeout = '30s'")
        rival.execute(f"LOCK {store._marks}")
    exchange.close()
    assert store.fetch((), ["0"]).marks == {}


@on_postgres
def test_a_batch_that_many_races_spoil_says_of_each_write_only_what_is_true(opener):
    store = warm(opener())._backend.store
    writes = [[Mark(f"{n}a", "x"), Mark(f"{n // 2}b", "x", is_conditional=True)] for n in range(12)]
    tickets = [Ticket(lambda it=it: (store._to_sql([], it), True), None) for it in writes]
    for batch in (tickets[:4], tickets[4:]):
        assert all(map(Ticket.board, batch)) and store.database._batches._carry(batch)
    stored = store.fetch((), [marks[0].id for marks in writes]).marks
    assert sorted(stored) == ["0a", "2a"]
    assert [(it.reply, it.withdraw()) for it in tickets] == [(True, False), (None, True)] * 2 + [(None, True)] * 8


@on_postgres
@pytest.mark.parametrize("step", ["_next", "_is_waiting_after_a_step", "_stop_watching", "_deliver", "_end"])
def test_an_interrupt_in_a_loops_batch_hangs_no_later_call(step, far, opener, monkeypatch):
    node, real = charge_node(far, warm(opener()), ASYNC), getattr(postgres_batches._Lane, step)

    def interrupt(*args, **kwargs):
        monkeypatch.setattr(postgres_batches._Lane, step, real)
        raise KeyboardInterrupt

    monkeypatch.setattr(postgres_batches._Lane, step, interrupt)
    with asyncio.Runner() as runner:
        with pytest.raises(KeyboardInterrupt):
            runner.run(node({"order_id": "interrupted"}))
        runner.run(asyncio.wait_for(node(ORDER), 60))
    assert far.effects.count("A") == 1
