"""Calls that come at once share a transaction, and each still gets its own result."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from support.processes import eventually
from support.shop import chain, charge_node

from guardednodes import PostgresLedger, guarded_node
from guardednodes._ledger.sql import postgres_batches, sqlite
from guardednodes._ledger.sql.batches import Ticket
from guardednodes._ledger.sql.database import Statement
from guardednodes._ledger.sql.wire import Wire


@pytest.fixture
def commits(monkeypatch):
    """The count of writes in each batch, and whether that batch was synced. Each takes a while, as on a slow disk."""
    seen, write, settle = [], sqlite._write, postgres_batches._settle

    def on_sqlite(connection, writes, *, sync):
        seen.append((len(writes), sync))
        time.sleep(0.02)
        return write(connection, writes, sync=sync)

    def on_postgres(wire, batch):
        seen.append((sum(it.sync is not None for it in batch), any(it.sync for it in batch)))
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


def warm(ledger):
    """Until a batch has a connection."""

    async def is_answered():
        if ahead := ledger._backend.store.fetch_ahead([], [], payloads=False):
            await ahead.trip.arrival
        return ahead and ahead.trip.reply is not None

    ledger.get("0")
    eventually(lambda: asyncio.run(is_answered()))
    return ledger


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

    started, node = [], guarded_node(mode.fn(effect), name="many", key="n", ledger=ledger)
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

    @guarded_node(name="many", key="n", ledger=ledger)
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
    node = guarded_node(mode.fn(lambda state: results[len(state["id"]) - 3]), name="?", key="id", ledger=warm(opener()))
    states = [{"id": "é'" + "?" * size} for size in (1, 2, 3)]
    assert at_once(mode, node, states) == at_once(mode, node, states) == results
